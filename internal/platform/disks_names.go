package platform

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// OwnVolume implements workload.VolumeNamer.
func (d Disks) OwnVolume(vm, key string) string { return d.VolumePrefix + DiskName(vm, key) }

// ExistingVolume implements workload.VolumeNamer.
func (d Disks) ExistingVolume(name string) string {
	return d.VolumePrefix + strings.TrimPrefix(name, d.VolumePrefix)
}

// Resolve lets pvc and clone_pvc name a disk by its PVC too, which is how volume_names gives it.
func (d Disks) Resolve(ctx context.Context, vm workload.VM) workload.VM {
	diskOf := func(name string) string {
		disk, prefixed := strings.CutPrefix(name, d.VolumePrefix)
		if !prefixed || disk == name || d.Client.Lookup(ctx, d.Resource, vm.Namespace, name).Exists() {
			return name
		}
		return disk
	}
	vm.BootDisk.PVC = diskOf(vm.BootDisk.PVC)
	if name, local := strings.CutPrefix(vm.BootDisk.ClonePVC, vm.Namespace+"/"); local {
		vm.BootDisk.ClonePVC = workload.Qualify(diskOf(name), vm.Namespace)
	}
	vm.DataDisks = maps.Clone(vm.DataDisks)
	for key, disk := range vm.DataDisks {
		disk.PVC = diskOf(disk.PVC)
		vm.DataDisks[key] = disk
	}
	return vm
}

// NameBootDisk chooses the object for a new VM's boot disk. It passes over each disk that an earlier VM of
// this name kept, unless that one is to come back.
func (d Disks) NameBootDisk(ctx context.Context, vm workload.VM) (workload.VM, error) {
	for number := 1; vm.BootDisk.PVC == ""; number++ {
		vm.BootDisk.Name = DiskName(vm.Name, workload.BootKey)
		if number > 1 {
			vm.BootDisk.Name += "-" + strconv.Itoa(number)
		}
		live, found, err := d.find(ctx, vm.Namespace, vm.BootDisk.Name, false)
		if !found || !IsKept(&live) {
			return vm, err
		}
		if !BelongsTo(&live, vm) || !CanComeBack(vm.BootDisk, live.Source, live.StorageClass) {
			continue
		}
		users, err := d.Users(ctx, vm.Ref)
		if err != nil || IsFree(d, vm, d.VolumePrefix+live.Name, users) {
			return vm, err
		}
	}
	return vm, nil
}

// CanComeBack reports whether a kept boot disk is what a new VM asks for.
func CanComeBack(wanted workload.BootDisk, source workload.BootSource, class string) bool {
	return wanted.Keep && wanted.BootSource == source && cmp.Or(wanted.StorageClass, class) == class
}

// IsFree reports whether nothing else lists a volume, not even the VM itself as an existing disk.
func IsFree(namer workload.VolumeNamer, vm workload.VM, volume string, users map[string][]string) bool {
	return len(users[volume]) == 0 && !slices.Contains(workload.NeededVolumes(namer, vm), workload.Ref{Namespace: vm.Namespace, Name: volume})
}

// TakenNames reports the disks that a change would make, and whose names others have.
func (d Disks) TakenNames(ctx context.Context, before, after workload.VM) (notices []workload.Notice, err error) {
	for _, key := range workload.NewDisks(before, after) {
		taken, err := TakenName(ctx, d.Client, d.Resource, after, DiskName(after.Name, key))
		if err != nil {
			return nil, err
		}
		notices = append(notices, taken...)
	}
	return notices, nil
}

// AddStoppedUsers adds to users the VMs other than vm that list a volume. A stopped VM has no pod that would show it.
func AddStoppedUsers(users map[string][]string, vm workload.Ref, vmsByVolume map[string][]string) {
	for volume, names := range vmsByVolume {
		for _, name := range names {
			if name != vm.Name && len(users[volume]) == 0 {
				users[volume] = []string{"VM " + name}
			}
		}
	}
}
