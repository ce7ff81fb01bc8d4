// Package gdc runs VMs on VM Runtime of Google Distributed Cloud.
package gdc

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Platform is Google Distributed Cloud.
type Platform struct {
	client    *kube.Client
	launchers *launcher.Cluster
	volumes   *launcher.Volumes

	vms     kube.API[*machine]
	diskAPI kube.API[*disk]
	disks   platform.Disks
	// vmsByVolume holds, for each namespace, the VMs that list each volume.
	vmsByVolume kube.Memos[string, map[string][]string]
	secrets     kube.API[*corev1.Secret]
	guests      *kube.Children[*corev1.Pod]
}

var _ workload.VMPlatform = (*Platform)(nil)

// New returns the platform. It makes no request yet.
func New(client *kube.Client, launchers *launcher.Cluster) *Platform {
	disks := kube.For[*disk](client, virtualMachineDisks)
	p := &Platform{
		client:    client,
		launchers: launchers,
		volumes:   launcher.NewVolumes(client),
		vms:       kube.For[*machine](client, virtualMachines),
		diskAPI:   disks,
		secrets:   kube.For[*corev1.Secret](client, kube.Secrets),
		guests:    kube.NewChildren(kube.For[*corev1.Pod](client, kube.Pods), podLabel, ""),
	}
	p.vmsByVolume.MaxAge = launcher.UsersMaxAge
	p.disks = platform.Disks{
		Store: diskStore{disks}, Client: client, Resource: virtualMachineDisks, Users: p.DiskUsers,
		Fixed: "on gdc a disk keeps the size that it was made with",
	}
	return p
}

// Name implements workload.Platform.
func (*Platform) Name() string { return "gdc" }

// VMSettings implements workload.VMPlatform.
func (*Platform) VMSettings() []string {
	return []string{
		"gpus", "instance_type", "instance_profile", "cpu", "memory", "dedicated_cpus", "hugepages", "firmware",
		"boot_disk.image", "boot_disk.clone_pvc", "boot_disk.pvc", "boot_disk.size", "boot_disk.storage_class", "data_disks",
		"cloud_init", "cloud_init_wo", "networks", "running", "node_selector", "tolerations", "labels", "annotations", "placement",
	}
}

// ServesVMs implements workload.VMPlatform.
func (p *Platform) ServesVMs(ctx context.Context) (bool, error) {
	return p.client.Serves(ctx, virtualMachines)
}

// Census implements workload.Platform. A VM's KubeVirt twin has its name, so the two count once.
func (p *Platform) Census(ctx context.Context, namespace string) (workload.Census, error) {
	if served, err := p.ServesVMs(ctx); !served {
		return workload.Census{}, err
	}
	objects, err := p.vms.List(ctx, namespace, kube.Selector{})
	owners := map[model.ID]string{}
	for _, object := range objects {
		if owner := object.owner(); owner != "" {
			owners[workload.VM{Ref: object.ref()}.ID()] = owner
		}
	}
	return workload.Census{Owners: owners, HolderOf: func(l workload.Launcher) (model.ID, bool) {
		name := l.Labels[podLabel]
		return model.ID{Kind: model.KindVM, Namespace: l.Namespace, Name: name}, name != ""
	}}, err
}

// ListVMs implements workload.VMPlatform.
func (p *Platform) ListVMs(ctx context.Context, namespace string) (refs []workload.Ref, err error) {
	objects, err := p.vms.List(ctx, namespace, kube.Selector{})
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		_, devices, _, err := p.sizeOf(ctx, &object.Spec)
		if err != nil {
			return nil, err
		}
		if devices.Quantity > 0 {
			refs = append(refs, object.ref())
		}
	}
	return refs, nil
}

// sizeOf resolves a VM's type. unknown says why it could not, as a clause.
func (p *Platform) sizeOf(ctx context.Context, spec *machineSpec) (size compute, devices gpu, unknown string, err error) {
	name := spec.Compute.TypeName
	if name == "" {
		return spec.Compute.compute, spec.GPU, "", nil
	}
	object, found, err := kube.For[*machineType](p.client, virtualMachineTypes).FindShared(ctx, "", name)
	switch {
	case found:
		return object.Spec.compute, object.Spec.GPU, "", nil
	case err == nil:
		return size, devices, "the cluster has no VirtualMachineType " + name + " yet", nil
	case apierrors.IsForbidden(err):
		return size, devices, "its size cannot be read: " + err.Error(), nil
	}
	return size, devices, "", err
}
