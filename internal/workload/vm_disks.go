package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// BootKey stands for the boot disk beside the keys of the data disks, none of which can have an underscore.
const BootKey = "boot_disk"

// VolumeNamer says what a platform calls the PVCs of disks. It makes no request.
type VolumeNamer interface {
	// OwnVolume names the PVC of a disk that the platform makes, or gives "" if that is chosen at create.
	OwnVolume(vm, key string) string
	// ExistingVolume names the PVC that a pvc or clone_pvc setting refers to. It gives a PVC's own name back.
	ExistingVolume(name string) string
}

// ServiceNamer is a platform on which two VMs of different names could need one Service.
type ServiceNamer interface {
	ServiceName(vm string) string
}

// DiskBinder is a platform on which some disks cannot outlive their VM.
type DiskBinder interface {
	IsInseparable(volume string) bool
}

// Owns reports whether the disk is one that the platform made for the VM.
func (vm VM) Owns(key string) bool {
	if boot := vm.BootDisk; key == BootKey {
		return boot.PVC == "" && !boot.Ephemeral && boot != BootDisk{}
	}
	disk, found := vm.DataDisks[key]
	return found && disk.PVC == ""
}

// OwnDisks returns the keys of the disks that the platform made for the VM, the boot disk first.
func (vm VM) OwnDisks() []string {
	keys := append([]string{BootKey}, slices.Sorted(maps.Keys(vm.DataDisks))...)
	return slices.DeleteFunc(keys, func(key string) bool { return !vm.Owns(key) })
}

// DeletesWithVM reports whether one of the VM's own disks goes with it.
func (vm VM) DeletesWithVM(key string) bool {
	if disk, found := vm.DataDisks[key]; found {
		return disk.DeleteWithVM
	}
	return vm.Owns(key) && !vm.BootDisk.Keep
}

// DeletingOnly returns the VM with every disk kept but those of the given keys.
func (vm VM) DeletingOnly(keys []string) VM {
	vm.BootDisk.Keep = vm.BootDisk.Keep || (vm.Owns(BootKey) && !slices.Contains(keys, BootKey))
	vm.DataDisks = maps.Clone(vm.DataDisks)
	for key, disk := range vm.DataDisks {
		disk.DeleteWithVM = disk.DeleteWithVM && slices.Contains(keys, key)
		vm.DataDisks[key] = disk
	}
	return vm
}

// LeavingDisks returns the keys of the VM's own disks that it no longer has as its own after a change.
func LeavingDisks(before, after VM) []string {
	return slices.DeleteFunc(before.OwnDisks(), after.Owns)
}

// NewDisks returns the keys of the own disks that a change makes, or takes back. before is zero for a new VM.
func NewDisks(before, after VM) []string {
	return slices.DeleteFunc(after.OwnDisks(), before.Owns)
}

// VolumesAfter names the PVCs that the VM has after a change, as far as they are known.
func VolumesAfter(namer VolumeNamer, before, after VM) map[string]string {
	volumes := map[string]string{}
	for key, disk := range after.DataDisks {
		if disk.PVC != "" {
			volumes[key] = namer.ExistingVolume(disk.PVC)
		}
		if old, had := before.DataDisks[key]; had && old.PVC == disk.PVC {
			volumes[key] = cmp.Or(before.Volumes[key], volumes[key])
		}
	}
	for _, key := range NewDisks(before, after) {
		volumes[key] = namer.OwnVolume(after.Name, key)
	}
	if before.UID != "" {
		volumes[BootKey] = before.Volumes[BootKey]
	} else if after.BootDisk.PVC != "" {
		volumes[BootKey] = namer.ExistingVolume(after.BootDisk.PVC)
	}
	maps.DeleteFunc(volumes, func(_, volume string) bool { return volume == "" })
	return volumes
}

// NeededVolumes names the existing PVCs that the VM attaches and, if it is new, the one that it clones.
func NeededVolumes(namer VolumeNamer, vm VM) (needed []Ref) {
	references := []string{vm.BootDisk.PVC}
	if vm.UID == "" {
		references = append(references, vm.BootDisk.ClonePVC)
	}
	for _, key := range slices.Sorted(maps.Keys(vm.DataDisks)) {
		references = append(references, vm.DataDisks[key].PVC)
	}
	for _, reference := range references {
		if reference != "" {
			ref := Resolve(reference, vm.Namespace)
			needed = append(needed, Ref{Namespace: ref.Namespace, Name: namer.ExistingVolume(ref.Name)})
		}
	}
	return needed
}

// DiskFate sorts the own disks that a VM gives up, by their keys.
type DiskFate struct {
	Deleted, Kept []string
	// Spared would have been deleted. It holds the VMs and pods that list each.
	Spared map[string][]string
}

// FateOf decides what becomes of the disks with the given keys. users is asked only if one would be deleted.
func FateOf(vm VM, keys []string, users func() (map[string][]string, error)) (DiskFate, error) {
	fate := DiskFate{Spared: map[string][]string{}}
	users = sync.OnceValues(users)
	for _, key := range keys {
		if !vm.DeletesWithVM(key) {
			fate.Kept = append(fate.Kept, key)
			continue
		}
		byVolume, err := users()
		if err != nil {
			return DiskFate{}, fmt.Errorf("finding out whether anything else uses the disks of %s: %w", vm.Ref, err)
		}
		if others := byVolume[vm.Volumes[key]]; len(others) > 0 {
			fate.Spared[key] = others
		} else {
			fate.Deleted = append(fate.Deleted, key)
		}
	}
	return fate, nil
}
