package kubevirt

import (
	"cmp"
	"crypto/rand"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// How disks appear in a VM's spec.

const (
	bootVolume     = "boot"
	registryScheme = "docker://"
	// maxSerial is what virtio passes on to the guest.
	maxSerial = 20
)

func addBootDisk(object *kubevirtv1.VirtualMachine, vm workload.VM) {
	boot := vm.BootDisk
	var source kubevirtv1.VolumeSource
	switch {
	case boot.PVC != "":
		source = claimSource(boot.PVC, false)
	case boot.Ephemeral:
		source.ContainerDisk = &kubevirtv1.ContainerDiskSource{Image: strings.TrimPrefix(boot.Image, registryScheme)}
	case boot.Keep:
		// KubeVirt deletes with the VM every disk that has a template, so this one is made beside the VM.
		source.DataVolume = &kubevirtv1.DataVolumeSource{Name: cmp.Or(boot.Name, newBootName(vm.Name))}
	default:
		template := kubevirtv1.DataVolumeTemplateSpec{Spec: bootDataVolume(vm)}
		template.Name = newBootName(vm.Name)
		platform.Mark(&template.ObjectMeta, vm)
		object.Spec.DataVolumeTemplates = append(object.Spec.DataVolumeTemplates, template)
		source.DataVolume = &kubevirtv1.DataVolumeSource{Name: template.Name}
	}
	attach(specOf(object), bootVolume, source).BootOrder = new(uint(1))
}

// newBootName is random, because KubeVirt would adopt a disk that already has a template's name, and delete it with the VM.
func newBootName(vm string) string {
	return dependentName(vm, "boot-"+strings.ToLower(rand.Text()[:6]))
}

func bootDataVolume(vm workload.VM) cdiv1.DataVolumeSpec {
	boot := vm.BootDisk
	spec := cdiv1.DataVolumeSpec{Storage: storageOf(boot.Size, boot.StorageClass)}
	switch {
	case boot.DataSource != "":
		from := workload.Resolve(boot.DataSource, vm.Namespace)
		spec.SourceRef = &cdiv1.DataVolumeSourceRef{Kind: cdiv1.DataVolumeDataSource, Namespace: &from.Namespace, Name: from.Name}
	case boot.ClonePVC != "":
		from := workload.Resolve(boot.ClonePVC, vm.Namespace)
		spec.Source = &cdiv1.DataVolumeSource{PVC: &cdiv1.DataVolumeSourcePVC{Namespace: from.Namespace, Name: from.Name}}
	case strings.HasPrefix(boot.Image, registryScheme):
		spec.Source = &cdiv1.DataVolumeSource{Registry: &cdiv1.DataVolumeSourceRegistry{URL: &boot.Image}}
	default:
		spec.Source = &cdiv1.DataVolumeSource{HTTP: &cdiv1.DataVolumeSourceHTTP{URL: boot.Image}}
	}
	return spec
}

func bootSourceOf(spec cdiv1.DataVolumeSpec, namespace string) workload.BootSource {
	source := cmp.Or(spec.Source, &cdiv1.DataVolumeSource{})
	switch {
	case spec.SourceRef != nil:
		return workload.BootSource{DataSource: cmp.Or(*cmp.Or(spec.SourceRef.Namespace, &namespace), namespace) + "/" + spec.SourceRef.Name}
	case source.PVC != nil:
		return workload.BootSource{ClonePVC: cmp.Or(source.PVC.Namespace, namespace) + "/" + source.PVC.Name}
	case source.Registry != nil && source.Registry.URL != nil:
		return workload.BootSource{Image: *source.Registry.URL}
	case source.HTTP != nil:
		return workload.BootSource{Image: source.HTTP.URL}
	default:
		return workload.BootSource{}
	}
}

// storageOf leaves access and volume modes to CDI, which knows the best for each class.
func storageOf(size resource.Quantity, class string) *cdiv1.StorageSpec {
	var storage cdiv1.StorageSpec
	if !size.IsZero() {
		storage.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size}
	}
	if class != "" {
		storage.StorageClassName = &class
	}
	return &storage
}

// requestOf returns what a DataVolume asks for, in whichever of its two forms.
func requestOf(spec cdiv1.DataVolumeSpec) (requests corev1.ResourceList, class string) {
	switch {
	case spec.Storage != nil:
		return spec.Storage.Resources.Requests, *cmp.Or(spec.Storage.StorageClassName, new(""))
	case spec.PVC != nil:
		return spec.PVC.Resources.Requests, *cmp.Or(spec.PVC.StorageClassName, new(""))
	default:
		return nil, ""
	}
}

func claimSource(name string, readOnly bool) kubevirtv1.VolumeSource {
	return kubevirtv1.VolumeSource{PersistentVolumeClaim: &kubevirtv1.PersistentVolumeClaimVolumeSource{
		PersistentVolumeClaimVolumeSource: corev1.PersistentVolumeClaimVolumeSource{ClaimName: name, ReadOnly: readOnly},
	}}
}

// renderDisks also keeps the templates true to the disks, though KubeVirt reads one only to make a disk anew.
func renderDisks(object *kubevirtv1.VirtualMachine, before, after workload.VM) {
	spec := specOf(object)
	renderBootDisk(object, before, after)
	for name := range before.DataDisks {
		if _, kept := after.DataDisks[name]; !kept {
			dropTemplate(object, name)
			detach(spec, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after.DataDisks)) {
		disk := after.DataDisks[name]
		old, existed := before.DataDisks[name]
		if !existed || old.PVC != disk.PVC {
			dropTemplate(object, name)
			attach(spec, name, dataSource(object.Name, name, disk))
		}
		if !existed || old != disk {
			renderDataDisk(object, name, disk)
		}
	}
	for i := range object.Spec.DataVolumeTemplates {
		if meta := &object.Spec.DataVolumeTemplates[i].ObjectMeta; meta.Labels[workload.OwnerLabel] != "" {
			platform.Mark(meta, after)
		}
	}
}

func renderBootDisk(object *kubevirtv1.VirtualMachine, before, after workload.VM) {
	boot := bootVolumeOf(object)
	switch template := templateOf(object, boot); {
	case boot.Name == "" && len(after.DataDisks) > 0:
		platform.Annotate(object, noBootDiskAnnotation, platform.Flag(true))
	case template == nil:
	case after.BootDisk.Keep:
		dropTemplate(object, boot.Name)
	case before.BootDisk.Size.Cmp(after.BootDisk.Size) != 0:
		resizeTemplate(template, after.BootDisk.Size)
	}
}

func dataSource(vm, name string, disk workload.DataDisk) kubevirtv1.VolumeSource {
	if disk.PVC != "" {
		return claimSource(disk.PVC, disk.ReadOnly)
	}
	return kubevirtv1.VolumeSource{DataVolume: &kubevirtv1.DataVolumeSource{Name: dependentName(vm, name)}}
}

// renderDataDisk changes a disk that is attached, and keeps its bus, its serial and the like.
func renderDataDisk(object *kubevirtv1.VirtualMachine, name string, disk workload.DataDisk) {
	spec := specOf(object)
	volume := volumeNamed(spec, name)
	if volume.PersistentVolumeClaim != nil {
		volume.PersistentVolumeClaim.ReadOnly = disk.ReadOnly
	}
	if device := attach(spec, name, volume.VolumeSource); device.Disk != nil {
		device.Disk.ReadOnly = disk.ReadOnly
	}
	if !disk.DeleteWithVM {
		dropTemplate(object, name)
	} else if template := templateOf(object, volume); template != nil {
		resizeTemplate(template, disk.Size)
	}
}

func resizeTemplate(template *kubevirtv1.DataVolumeTemplateSpec, size resource.Quantity) {
	if requests, _ := requestOf(template.Spec); requests != nil && !size.IsZero() {
		requests[corev1.ResourceStorage] = size
	}
}

// attach sets a volume's source and returns its device, adding either if it is missing.
func attach(spec *kubevirtv1.VirtualMachineInstanceSpec, name string, source kubevirtv1.VolumeSource) *kubevirtv1.Disk {
	if i := slices.IndexFunc(spec.Volumes, func(v kubevirtv1.Volume) bool { return v.Name == name }); i >= 0 {
		spec.Volumes[i].VolumeSource = source
	} else {
		spec.Volumes = append(spec.Volumes, kubevirtv1.Volume{Name: name, VolumeSource: source})
	}
	disks := &spec.Domain.Devices.Disks
	if i := slices.IndexFunc(*disks, func(d kubevirtv1.Disk) bool { return d.Name == name }); i >= 0 {
		return &(*disks)[i]
	}
	// KubeVirt appends the devices that it adds for bare volumes, so a new one would come before, and boot first.
	for _, volume := range spec.Volumes {
		if volume.Name != name && isBare(spec, volume.Name) {
			*disks = append(*disks, kubevirtv1.Disk{Name: volume.Name})
		}
	}
	*disks = append(*disks, kubevirtv1.Disk{
		Name: name, Serial: serialOf(name),
		DiskDevice: kubevirtv1.DiskDevice{Disk: &kubevirtv1.DiskTarget{Bus: kubevirtv1.DiskBusVirtio}},
	})
	return &(*disks)[len(*disks)-1]
}

func serialOf(name string) string { return name[:min(len(name), maxSerial)] }

func isBare(spec *kubevirtv1.VirtualMachineInstanceSpec, volume string) bool {
	return deviceNamed(spec, volume).Name == "" && !isFilesystem(spec, volume)
}

func isFilesystem(spec *kubevirtv1.VirtualMachineInstanceSpec, volume string) bool {
	return slices.ContainsFunc(spec.Domain.Devices.Filesystems, func(f kubevirtv1.Filesystem) bool { return f.Name == volume })
}

func detach(spec *kubevirtv1.VirtualMachineInstanceSpec, name string) {
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v kubevirtv1.Volume) bool { return v.Name == name })
	spec.Domain.Devices.Disks = slices.DeleteFunc(spec.Domain.Devices.Disks, func(d kubevirtv1.Disk) bool { return d.Name == name })
}

func dropTemplate(object *kubevirtv1.VirtualMachine, volume string) {
	claim := launcher.ClaimOf(volumeNamed(specOf(object), volume))
	object.Spec.DataVolumeTemplates = slices.DeleteFunc(object.Spec.DataVolumeTemplates,
		func(t kubevirtv1.DataVolumeTemplateSpec) bool { return t.Name == claim })
}

func templateOf(object *kubevirtv1.VirtualMachine, volume kubevirtv1.Volume) *kubevirtv1.DataVolumeTemplateSpec {
	for i, template := range object.Spec.DataVolumeTemplates {
		if template.Name == launcher.ClaimOf(volume) {
			return &object.Spec.DataVolumeTemplates[i]
		}
	}
	return nil
}

// volumeNamed and deviceNamed give the zero value for a name that is absent.
func volumeNamed(spec *kubevirtv1.VirtualMachineInstanceSpec, name string) kubevirtv1.Volume {
	if i := slices.IndexFunc(spec.Volumes, func(v kubevirtv1.Volume) bool { return v.Name == name }); i >= 0 {
		return spec.Volumes[i]
	}
	return kubevirtv1.Volume{}
}

func deviceNamed(spec *kubevirtv1.VirtualMachineInstanceSpec, name string) kubevirtv1.Disk {
	if i := slices.IndexFunc(spec.Domain.Devices.Disks, func(d kubevirtv1.Disk) bool { return d.Name == name }); i >= 0 {
		return spec.Domain.Devices.Disks[i]
	}
	return kubevirtv1.Disk{}
}

// hardDisks returns the volumes that hold a disk's data, in boot order. CD-ROMs and shared folders are not modelled.
func hardDisks(spec *kubevirtv1.VirtualMachineInstanceSpec) []kubevirtv1.Volume {
	disks := slices.DeleteFunc(slices.Clone(spec.Volumes), func(v kubevirtv1.Volume) bool {
		holdsData := launcher.ClaimOf(v) != "" || v.ContainerDisk != nil || v.HostDisk != nil || v.Ephemeral != nil
		return !holdsData || deviceNamed(spec, v.Name).CDRom != nil || isFilesystem(spec, v.Name)
	})
	order := func(v kubevirtv1.Volume) uint {
		return *cmp.Or(deviceNamed(spec, v.Name).BootOrder, new(uint(math.MaxUint)))
	}
	// As unsigned, the -1 of a volume without a device comes last, where KubeVirt puts it.
	position := func(v kubevirtv1.Volume) uint {
		return uint(slices.IndexFunc(spec.Domain.Devices.Disks, func(d kubevirtv1.Disk) bool { return d.Name == v.Name }))
	}
	slices.SortStableFunc(disks, func(a, b kubevirtv1.Volume) int {
		return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(position(a), position(b)))
	})
	return disks
}

// bootVolumeOf gives the zero value for a VM that starts from the network or a CD-ROM.
func bootVolumeOf(object *kubevirtv1.VirtualMachine) kubevirtv1.Volume {
	if disks := hardDisks(specOf(object)); len(disks) > 0 && object.Annotations[noBootDiskAnnotation] == "" {
		return disks[0]
	}
	return kubevirtv1.Volume{}
}
