package vm

import (
	"cmp"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// refreshDisks leaves a disk that someone has deleted as it is, for as long as the guest holds its data.
func (m *Model) refreshDisks(live workload.VM, namer workload.VolumeNamer) {
	m.VolumeNames = volumeNames(live.Volumes)
	if m.BootDisk == nil || !slices.Contains(live.Status.DeletedDisks, workload.BootKey) {
		m.BootDisk = tfschema.ContentOf(m.BootDisk).refreshed(live, namer)
	}
	if len(live.DataDisks)+len(m.DataDisks) == 0 {
		return
	}
	disks := make(map[string]dataDiskModel, len(live.DataDisks))
	for name, disk := range live.DataDisks {
		prior, known := m.DataDisks[name]
		if known && slices.Contains(live.Status.DeletedDisks, name) {
			disks[name] = prior
			continue
		}
		disks[name] = dataDiskModel{
			PVC:          refreshVolume(prior.PVC, disk.PVC, live.Namespace, namer),
			Size:         tfschema.RefreshQuantity(prior.Size, disk.Size),
			StorageClass: tfschema.RefreshString(prior.StorageClass, disk.StorageClass),
			ReadOnly:     tfschema.RefreshBool(prior.ReadOnly, disk.ReadOnly),
			DeleteWithVM: tfschema.RefreshBool(prior.DeleteWithVM, disk.DeleteWithVM),
		}
	}
	m.DataDisks = disks
}

func (m bootDiskModel) refreshed(vm workload.VM, namer workload.VolumeNamer) *bootDiskModel {
	live := vm.BootDisk
	m.Image = tfschema.RefreshString(m.Image, live.Image)
	m.PVC = refreshVolume(m.PVC, live.PVC, vm.Namespace, namer)
	m.ClonePVC = refreshVolume(m.ClonePVC, live.ClonePVC, vm.Namespace, namer)
	if workload.Qualify(m.DataSource.ValueString(), vm.Namespace) != workload.Qualify(live.DataSource, vm.Namespace) {
		m.DataSource = tfschema.StringOrNull(live.DataSource)
	}
	m.Size = tfschema.RefreshQuantity(m.Size, live.Size)
	m.StorageClass = tfschema.RefreshString(m.StorageClass, live.StorageClass)
	m.Ephemeral = tfschema.RefreshBool(m.Ephemeral, live.Ephemeral)
	if vm.Owns(workload.BootKey) && m.asksToKeep() != live.Keep {
		m.DeleteWithVM = types.BoolValue(!live.Keep)
	}
	return &m
}

func refreshVolume(prior types.String, live, namespace string, namer workload.VolumeNamer) types.String {
	if sameVolume(prior.ValueString(), live, namespace, namer) {
		return prior
	}
	return tfschema.StringOrNull(live)
}

// sameVolume reports whether two values of pvc or clone_pvc name one disk, or are both empty.
func sameVolume(a, b, namespace string, namer workload.VolumeNamer) bool {
	if a == "" || b == "" {
		return a == b
	}
	first, second := workload.Resolve(a, namespace), workload.Resolve(b, namespace)
	return first.Namespace == second.Namespace && namer.ExistingVolume(first.Name) == namer.ExistingVolume(second.Name)
}

// In volume_names, the boot disk is "boot". An imported VM may have a data disk of that name, which then gives way.
const (
	bootVolumeName      = "boot"
	displacedVolumeName = "data_disks.boot"
)

func volumeNames(volumes map[string]string) map[string]string {
	return withKeysRenamed(volumes, map[string]string{workload.BootKey: bootVolumeName, bootVolumeName: displacedVolumeName})
}

func volumesOf(names map[string]string) map[string]string {
	return withKeysRenamed(names, map[string]string{bootVolumeName: workload.BootKey, displacedVolumeName: bootVolumeName})
}

func withKeysRenamed(entries, newKeys map[string]string) map[string]string {
	renamed := make(map[string]string, len(entries))
	for key, value := range entries {
		renamed[cmp.Or(newKeys[key], key)] = value
	}
	return renamed
}
