package clusterapi

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	registryScheme = "docker://"
	rootVolume     = "root"
)

// kubeVirtMachine is what a KubevirtMachineTemplate says of each machine.
type kubeVirtMachine struct {
	InfraClusterSecretRef *corev1.ObjectReference `json:"infraClusterSecretRef,omitempty"`
	VM                    struct {
		metav1.ObjectMeta `json:"metadata,omitzero"`
		Spec              kubevirtv1.VirtualMachineSpec `json:"spec"`
	} `json:"virtualMachineTemplate"`
}

// withKubeVirtDefaults gives a new pool the size of a small worker.
func withKubeVirtDefaults(pool workload.Pool) workload.Pool {
	if pool.InstanceType == "" {
		pool.CPU = cmp.Or(pool.CPU, 2)
		if pool.Memory.IsZero() {
			pool.Memory = resource.MustParse("8Gi")
		}
	}
	return pool
}

func (m *kubeVirtMachine) read(pool *workload.Pool) {
	vm := &m.VM.Spec
	if vm.Template == nil {
		return
	}
	spec := &vm.Template.Spec
	pool.Networks, pool.NodeSelector = launcher.ExtraNetworks(spec), spec.NodeSelector
	if vm.Instancetype != nil {
		pool.InstanceType = vm.Instancetype.Name
	} else {
		pool.CPU, pool.Memory = launcher.CPUs(spec), launcher.GuestMemory(spec)
	}
	pool.Disk = readRootDisk(vm)
	pool.Status.Workers = m.workers(pool.PoolRef, false)
}

// gpus leaves out host devices such as network cards. pool is the metadata of the MachineDeployment.
func (m *kubeVirtMachine) gpus(pool *metav1.ObjectMeta) model.Resources {
	if m.VM.Spec.Template == nil {
		return nil
	}
	spec := m.VM.Spec.Template.Spec
	devices := &spec.Domain.Devices
	devices.HostDevices = slices.DeleteFunc(slices.Clone(devices.HostDevices), func(d kubevirtv1.HostDevice) bool {
		return !platform.IsPoolGPU(pool, d.DeviceName)
	})
	return launcher.Devices(&spec)
}

func (m *kubeVirtMachine) workers(pool workload.PoolRef, externalCluster bool) workload.Workers {
	workers := workload.Workers{External: externalCluster || m.InfraClusterSecretRef != nil, Namespace: m.VM.Namespace}
	// In another cluster the default namespace is in a Secret, which we do not ask to read.
	if !workers.External {
		workers.Namespace = cmp.Or(workers.Namespace, pool.Namespace)
	}
	if template := m.VM.Spec.Template; workers.Namespace != "" && template != nil && template.ObjectMeta.Labels[workload.PoolLabel] == pool.Name {
		workers.Labels = map[string]string{workload.PoolLabel: pool.Name, clusterLabel: pool.Cluster}
	}
	return workers
}

func (m *kubeVirtMachine) write(before, after workload.Pool) error {
	vm, changes := &m.VM.Spec, workload.PoolChanges(before, after)
	if vm.Template == nil {
		vm.RunStrategy = new(kubevirtv1.RunStrategyAlways)
		// A VM with a GPU cannot migrate. On External, Cluster API drains its node and replaces it.
		vm.Template = &kubevirtv1.VirtualMachineInstanceTemplateSpec{Spec: kubevirtv1.VirtualMachineInstanceSpec{
			EvictionStrategy: new(kubevirtv1.EvictionStrategyExternal),
		}}
	}
	// Nothing else on a VM or its pod names the pool.
	metav1.SetMetaDataLabel(&m.VM.ObjectMeta, workload.PoolLabel, after.Name)
	metav1.SetMetaDataLabel(&vm.Template.ObjectMeta, workload.PoolLabel, after.Name)

	spec := &vm.Template.Spec
	if changes.Has("gpus") {
		// The first call changes no device. It records those that count as GPUs, so that the second may remove them.
		var record metav1.ObjectMeta
		launcher.SetGPUs(&record, spec, before.GPUs)
		launcher.SetGPUs(&record, spec, after.GPUs)
	}
	if changes.Has("networks") {
		launcher.SetExtraNetworks(spec, after.Networks)
	}
	spec.NodeSelector = after.NodeSelector
	if changes.Has("instance_type", "cpu", "memory") {
		setSize(vm, withKubeVirtDefaults(after), changes)
	}
	if changes.Has("disk.size", "disk.storage_class", "disk.image") {
		return writeRootDisk(vm, after.Disk)
	}
	return nil
}

func setSize(vm *kubevirtv1.VirtualMachineSpec, pool workload.Pool, changes workload.Changes) {
	if pool.InstanceType == "" {
		vm.Instancetype = nil
	} else if vm.Instancetype == nil || vm.Instancetype.Name != pool.InstanceType {
		kind := ptr.Deref(vm.Instancetype, kubevirtv1.InstancetypeMatcher{}).Kind
		vm.Instancetype = &kubevirtv1.InstancetypeMatcher{Name: pool.InstanceType, Kind: kind}
	}
	if changes.Has("instance_type", "cpu") {
		launcher.SetCPUs(&vm.Template.Spec, pool.CPU)
	}
	if changes.Has("instance_type", "memory") {
		launcher.SetGuestMemory(&vm.Template.Spec, pool.Memory)
	}
}

// rootOf finds the volume that a VM boots from, and the template of its DataVolume. Either may be nil.
func rootOf(vm *kubevirtv1.VirtualMachineSpec) (*kubevirtv1.Volume, *kubevirtv1.DataVolumeTemplateSpec) {
	spec := &vm.Template.Spec
	if len(spec.Domain.Devices.Disks) == 0 {
		return nil, nil
	}
	boot := slices.MinFunc(spec.Domain.Devices.Disks, func(a, b kubevirtv1.Disk) int {
		return cmp.Compare(ptr.Deref(a.BootOrder, ^uint(0)), ptr.Deref(b.BootOrder, ^uint(0)))
	})
	i := slices.IndexFunc(spec.Volumes, func(v kubevirtv1.Volume) bool { return v.Name == boot.Name })
	if i < 0 {
		return nil, nil
	}
	volume := &spec.Volumes[i]
	for j, data := range vm.DataVolumeTemplates {
		if (volume.DataVolume != nil && volume.DataVolume.Name == data.Name) ||
			(volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == data.Name) {
			return volume, &vm.DataVolumeTemplates[j]
		}
	}
	return volume, nil
}

// storageOf gives the size and class of a DataVolume in whichever of its two forms it has.
func storageOf(spec *cdiv1.DataVolumeSpec) (resources *corev1.VolumeResourceRequirements, class **string) {
	if spec.PVC != nil {
		return &spec.PVC.Resources, &spec.PVC.StorageClassName
	}
	spec.Storage = cmp.Or(spec.Storage, &cdiv1.StorageSpec{})
	return &spec.Storage.Resources, &spec.Storage.StorageClassName
}

func readRootDisk(vm *kubevirtv1.VirtualMachineSpec) (disk workload.PoolDisk) {
	volume, data := rootOf(vm)
	if volume != nil && volume.ContainerDisk != nil {
		disk.Image = registryScheme + volume.ContainerDisk.Image
	}
	if data == nil {
		return disk
	}
	resources, class := storageOf(&data.Spec)
	disk.Size, disk.StorageClass = *resources.Requests.Storage(), ptr.Deref(*class, "")
	switch source := ptr.Deref(data.Spec.Source, cdiv1.DataVolumeSource{}); {
	case source.Registry != nil:
		disk.Image = ptr.Deref(source.Registry.URL, "")
	case source.HTTP != nil:
		disk.Image = source.HTTP.URL
	}
	return disk
}

// writeRootDisk runs a container image as it is, as upstream's templates do, unless a size or a class asks for a volume.
func writeRootDisk(vm *kubevirtv1.VirtualMachineSpec, disk workload.PoolDisk) error {
	spec, was := &vm.Template.Spec, readRootDisk(vm)
	volume, data := rootOf(vm)
	if volume == nil {
		spec.Domain.Devices.Disks = slices.Insert(spec.Domain.Devices.Disks, 0, kubevirtv1.Disk{
			Name: rootVolume, DiskDevice: kubevirtv1.DiskDevice{Disk: &kubevirtv1.DiskTarget{Bus: kubevirtv1.DiskBusVirtio}},
		})
		spec.Volumes = append(spec.Volumes, kubevirtv1.Volume{Name: rootVolume})
		volume = &spec.Volumes[len(spec.Volumes)-1]
	}
	image, container := strings.CutPrefix(disk.Image, registryScheme)
	switch {
	case disk.Image == "" && (data == nil || was.Image != ""):
		return workload.Invalid("disk.image", "name the image that the nodes boot.")
	case container && disk.Size.IsZero() && disk.StorageClass == "" && (data == nil || !was.Size.IsZero()):
		claim := launcher.ClaimOf(*volume)
		vm.DataVolumeTemplates = slices.DeleteFunc(vm.DataVolumeTemplates, func(t kubevirtv1.DataVolumeTemplateSpec) bool {
			return t.Name == claim
		})
		source := cmp.Or(volume.ContainerDisk, &kubevirtv1.ContainerDiskSource{})
		source.Image = image
		volume.VolumeSource = kubevirtv1.VolumeSource{ContainerDisk: source}
		return nil
	case disk.Size.IsZero() && (data == nil || !was.Size.IsZero()):
		return workload.Invalid("disk.size", `the image is copied to a volume for each node, which needs a size, such as "32Gi".`)
	case data == nil:
		vm.DataVolumeTemplates = append(vm.DataVolumeTemplates, kubevirtv1.DataVolumeTemplateSpec{ObjectMeta: metav1.ObjectMeta{Name: volume.Name}})
		data = &vm.DataVolumeTemplates[len(vm.DataVolumeTemplates)-1]
		volume.VolumeSource = kubevirtv1.VolumeSource{DataVolume: &kubevirtv1.DataVolumeSource{Name: data.Name}}
		was.Image = ""
	}
	writeDataVolume(&data.Spec, was, disk)
	return nil
}

func writeDataVolume(spec *cdiv1.DataVolumeSpec, was, disk workload.PoolDisk) {
	resources, class := storageOf(spec)
	*class = nil
	if disk.StorageClass != "" {
		*class = &disk.StorageClass
	}
	if !disk.Size.IsZero() {
		resources.Requests = corev1.ResourceList{corev1.ResourceStorage: disk.Size}
	}
	if disk.Image == was.Image {
		return
	}
	// A source of the same sort keeps its credentials.
	old := ptr.Deref(spec.Source, cdiv1.DataVolumeSource{})
	spec.SourceRef, spec.Source = nil, &cdiv1.DataVolumeSource{}
	if strings.HasPrefix(disk.Image, registryScheme) {
		spec.Source.Registry = cmp.Or(old.Registry, &cdiv1.DataVolumeSourceRegistry{})
		spec.Source.Registry.URL, spec.Source.Registry.ImageStream = &disk.Image, nil
	} else {
		spec.Source.HTTP = cmp.Or(old.HTTP, &cdiv1.DataVolumeSourceHTTP{})
		spec.Source.HTTP.URL = disk.Image
	}
}

func validateKubeVirt(pool workload.Pool, creating bool) error {
	scheme, _, _ := strings.Cut(pool.Disk.Image, "://")
	switch {
	case pool.Disk.Image == "" && creating:
		return workload.Invalid("disk.image", "Cluster API needs the image that the nodes boot, as a %s or https:// address. For OpenStack, set cluster_api.openstack.", registryScheme)
	case pool.Disk.Image != "" && !slices.Contains([]string{"docker", "http", "https"}, scheme):
		return workload.Invalid("disk.image", "%q must start with %s, http:// or https://.", pool.Disk.Image, registryScheme)
	}
	return nil
}
