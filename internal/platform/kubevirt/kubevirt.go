// Package kubevirt runs VMs as KubeVirt VirtualMachines, with CDI DataVolumes for disks.
package kubevirt

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Annotations that this package puts on objects. They are a stored format.
const (
	// instanceTypeAnnotation and instanceProfileAnnotation, on a VM, outlive
	// KubeVirt's "expand" policy, which inlines a reference and drops it.
	instanceTypeAnnotation    = workload.Domain + "instance-type"
	instanceProfileAnnotation = workload.Domain + "instance-profile"
	// sizeAnnotation, on a PVC that we have grown, holds the size asked for, without storage overhead.
	sizeAnnotation = workload.Domain + "size"
	// noBootDiskAnnotation, on a VM that had no disk, keeps its first data disk from being read as its boot disk.
	noBootDiskAnnotation = workload.Domain + "no-boot-disk"
)

var dataVolumes = kube.Resource{Group: "cdi.kubevirt.io", Version: "v1beta1", Plural: "datavolumes", Kind: "DataVolume"}

var _ workload.VMPlatform = (*Platform)(nil)

// Platform is KubeVirt in one cluster.
type Platform struct {
	client    *kube.Client
	launchers *launcher.Cluster
	volumes   *launcher.Volumes

	vms         kube.API[*kubevirtv1.VirtualMachine]
	instances   kube.API[*kubevirtv1.VirtualMachineInstance]
	dataVolumes kube.API[*cdiv1.DataVolume]
	claims      kube.API[*corev1.PersistentVolumeClaim]
	secrets     kube.API[*corev1.Secret]
	services    kube.API[*corev1.Service]
	pods        kube.API[*corev1.Pod]

	keptBootDisks  *kube.Children[*cdiv1.DataVolume]
	storageClasses kube.Memo[[]*storagev1.StorageClass]
	wholeIPProxy   kube.Memo[bool]
}

// New makes no request yet.
func New(client *kube.Client, launchers *launcher.Cluster) *Platform {
	p := &Platform{
		client:      client,
		launchers:   launchers,
		volumes:     launcher.NewVolumes(client),
		vms:         kube.For[*kubevirtv1.VirtualMachine](client, launcher.VirtualMachines),
		instances:   kube.For[*kubevirtv1.VirtualMachineInstance](client, launcher.VirtualMachineInstances),
		dataVolumes: kube.For[*cdiv1.DataVolume](client, dataVolumes),
		claims:      kube.For[*corev1.PersistentVolumeClaim](client, kube.VolumeClaims),
		secrets:     kube.For[*corev1.Secret](client, kube.Secrets),
		services:    kube.For[*corev1.Service](client, kube.Services),
		pods:        kube.For[*corev1.Pod](client, kube.Pods),
	}
	p.keptBootDisks = kube.NewChildren(p.dataVolumes, workload.VMLabel, workload.KeptBootLabel)
	p.storageClasses.MaxAge = 30 * time.Second
	return p
}

// Name implements workload.Platform.
func (*Platform) Name() string { return "kubevirt" }

// Census is empty, as a launcher that no platform claims counts as a KubeVirt VM.
func (*Platform) Census(context.Context, string) (workload.Census, error) {
	return workload.Census{}, nil
}

// ServesVMs implements workload.VMPlatform.
func (p *Platform) ServesVMs(ctx context.Context) (bool, error) {
	return p.client.ServesVersion(ctx, launcher.VirtualMachines)
}

// VMSettings implements workload.VMPlatform.
func (*Platform) VMSettings() []string { return workload.VMSettings }

// ListVMs leaves out the VMs that another controller makes, such as a pool's nodes.
func (p *Platform) ListVMs(ctx context.Context, namespace string) ([]workload.Ref, error) {
	vms, err := p.vms.List(ctx, namespace, kube.Selector{})
	if err != nil {
		return nil, err
	}
	var refs []workload.Ref
	for _, vm := range vms {
		if isManagedElsewhere(vm) {
			continue
		}
		spec, err := p.launchers.Spec(ctx, vm)
		if _, missing := errors.AsType[*launcher.NotFoundError](err); missing {
			spec = specOf(vm)
		} else if err != nil {
			return nil, err
		}
		if devices := spec.Domain.Devices; len(devices.GPUs)+len(devices.HostDevices) > 0 {
			refs = append(refs, workload.Ref{Namespace: vm.Namespace, Name: vm.Name})
		}
	}
	return refs, nil
}

func isManagedElsewhere(vm *kubevirtv1.VirtualMachine) bool {
	// Neither Cluster API nor Flux, which Cozystack uses, sets an owner reference.
	return len(vm.OwnerReferences) > 0 ||
		vm.Labels["capk.cluster.x-k8s.io/kubevirt-machine-name"] != "" ||
		vm.Labels["apps.cozystack.io/application.kind"] != "" ||
		slices.Contains([]string{"vm-instance", "virtual-machine"}, vm.Labels["app.kubernetes.io/name"])
}

// specOf returns the VM's template for reading.
func specOf(vm *kubevirtv1.VirtualMachine) *kubevirtv1.VirtualMachineInstanceSpec {
	if vm.Spec.Template == nil {
		return &kubevirtv1.VirtualMachineInstanceSpec{}
	}
	return &vm.Spec.Template.Spec
}

// VMDefaults implements workload.VMPlatform.
func (*Platform) VMDefaults(vm workload.VM) workload.VM { return withDefaults(vm) }

// ServiceName implements workload.ServiceNamer.
func (*Platform) ServiceName(vm string) string { return serviceName(vm) }
