package vm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// What a plan does to a VM's disks, and says about them.

var bootSources = []string{"boot_disk.image", "boot_disk.data_source", "boot_disk.clone_pvc", "boot_disk.pvc"}

func (p planner) clearDiskAlternatives() {
	if slices.ContainsFunc(bootSources, p.Given) {
		p.PlanNull(bootSources...)
		p.PlanNull("boot_disk.ephemeral", "boot_disk.delete_with_vm")
	}
	if p.Given("boot_disk.pvc") || p.Filled("boot_disk.ephemeral") {
		p.PlanNull("boot_disk.size", "boot_disk.storage_class")
	}
	disks := maps.Clone(p.Model.DataDisks)
	for name, disk := range disks {
		if attribute := "data_disks." + name; p.Given(attribute + ".pvc") {
			disk.StorageClass = types.StringNull()
			disks[name] = disk
			p.PlanNull(attribute + ".storage_class")
		} else if p.Written(attribute + ".pvc") {
			p.KnownAfterApply(attribute + ".storage_class")
		}
	}
	p.Model.DataDisks = disks
}

func (p planner) checkBootDiskChange(update workload.VMChange) error {
	if boot := update.Before.BootDisk; update.Changes.Has("boot_disk.size") && (boot.Ephemeral || boot.PVC != "") {
		return workload.Invalid("boot_disk.size", "the boot disk is ephemeral or an existing pvc, so the provider has no volume to grow. Remove size")
	}
	return nil
}

// namedDisksKey lists the disks that a plan has said will be deleted. Delete spares all others.
const namedDisksKey = "named_disks"

const keepDiskAdvice = "To keep a disk, set its delete_with_vm = false and apply that first. volume_names gives the name to use as pvc or clone_pvc."

// giveUpDisks says what becomes of the disks of a VM that goes, and returns the VM with the names of its volumes.
func (p planner) giveUpDisks(ctx context.Context, old *lifecycle.Existing[Model], event string, keepBoot bool) (workload.VM, error) {
	vm, err := withVolumes(ctx, p.Call, old.Model)
	if err != nil {
		return vm, err
	}
	vm.BootDisk.Keep = vm.BootDisk.Keep || (keepBoot && vm.Owns(workload.BootKey))
	fate, err := fateOf(ctx, p.Call, old.Model, vm, vm.OwnDisks())
	if err != nil {
		return vm, err
	}
	if err := p.checkSparedDisks(old.Model.namer(), vm, fate); err != nil {
		return vm, err
	}
	p.StorePrivate(ctx, namedDisksKey, append([]string{}, fate.Deleted...))
	old.Notes.Narrow(lifecycle.DisksNote, fate.Deleted)
	if len(fate.Deleted) > 0 {
		p.Warn(fmt.Sprintf("Disks of VM %s will be deleted", vm.Ref), fmt.Sprintf(
			"%s %s. That deletes %s, with all that was written there. %s", vm.Ref, event, workload.DescribeDisks(vm, fate.Deleted), keepDiskAdvice))
	}
	warnOfSparedDisks(p.Call, vm, fate)
	// A successor of the same name gets the kept disks that it asks for back, and its plan says so.
	if p.Model != nil && p.Model.ref() == vm.Ref {
		fate.Kept = slices.DeleteFunc(fate.Kept, func(key string) bool { return key != workload.BootKey && p.Model.vm().Owns(key) })
	}
	warnOfKeptDisks(p.Call, vm, fate.Kept)
	return vm, p.claimDeletion(ctx, vm, fate.Deleted)
}

// checkSparedDisks refuses to count on a disk that cannot outlive its VM, or whose name the successor needs.
func (p planner) checkSparedDisks(namer workload.VolumeNamer, vm workload.VM, fate workload.DiskFate) error {
	binder, binds := namer.(workload.DiskBinder)
	if binds && binder.IsInseparable(vm.Volumes[workload.BootKey]) && !slices.Contains(fate.Deleted, workload.BootKey) {
		return workload.Refuse("Disk cannot be kept", fmt.Sprintf("The platform always deletes %s with %s. "+
			"Remove delete_with_vm = false, and stop whatever else uses the disk.", workload.DescribeDisks(vm, []string{workload.BootKey}), vm.Ref))
	}
	for _, key := range slices.Sorted(maps.Keys(fate.Spared)) {
		if p.Model != nil && p.Model.ref() == vm.Ref && key != workload.BootKey && p.Model.vm().Owns(key) {
			p.Obstacles = append(p.Obstacles, fmt.Sprintf("Its %s stays for %s, and so the new one needs another key in data_disks.",
				workload.DescribeDisks(vm, []string{key}), strings.Join(fate.Spared[key], " and ")))
		}
	}
	return nil
}

// withVolumes reads the names of the volumes where the state lacks them, as that of version 0.1.0 does until it is refreshed.
func withVolumes(ctx context.Context, c *lifecycle.Call, m *Model) (workload.VM, error) {
	vm := m.vm()
	if m.VolumeNames != nil || c.Offline {
		return vm, nil
	}
	_, live, err := readVM(ctx, c.Cluster, m)
	if workload.IsGone(err) {
		return vm, nil
	}
	vm.Volumes = live.Volumes
	return vm, err
}

// fateOf sorts the disks that a VM gives up by whether they are deleted. m has the VM's platform.
func fateOf(ctx context.Context, c *lifecycle.Call, m *Model, vm workload.VM, keys []string) (workload.DiskFate, error) {
	return workload.FateOf(vm, keys, func() (map[string][]string, error) {
		if c.Offline {
			return nil, nil // Apply looks before it deletes.
		}
		platform, err := vmPlatform(ctx, c.Cluster, m.Platform.ValueString())
		if err != nil {
			return nil, err
		}
		return platform.DiskUsers(ctx, vm.Ref)
	})
}

// planDiskChanges plans the names of an existing VM's volumes, and says what becomes of the disks that it loses.
func (p planner) planDiskChanges(ctx context.Context, update workload.VMChange) (err error) {
	before, after, namer := update.Before, update.After, p.Prior.namer()
	unknown := len(p.UnknownAmong("data_disks")) > 0
	if unknown || (update.Changes.Has("data_disks") && p.Prior.VolumeNames == nil) {
		p.KnownAfterApply("volume_names")
	} else if update.Changes.Has("data_disks") {
		p.Model.VolumeNames = volumeNames(workload.VolumesAfter(namer, before, after))
	}
	leaving := workload.LeavingDisks(before, after)
	if len(leaving) == 0 && !unknown {
		return nil
	}
	if before, err = withVolumes(ctx, p.Call, p.Prior); err != nil {
		return err
	}
	fate, err := fateOf(ctx, p.Call, p.Prior, workload.KeepingNeeded(namer, before, after), leaving)
	if err != nil {
		return err
	}
	p.warnOfDeletedDisks(before, fate)
	warnOfKeptDisks(p.Call, before, slices.DeleteFunc(fate.Kept, func(key string) bool { return workload.IsNeeded(namer, after, before.Volumes[key]) }))
	return p.claimDeletion(ctx, before, fate.Deleted)
}

// warnOfDeletedDisks also names the disks that an update may delete, as apply decides that anew.
func (p planner) warnOfDeletedDisks(vm workload.VM, fate workload.DiskFate) {
	if len(fate.Deleted) > 0 {
		p.Warn(fmt.Sprintf("Disks of VM %s will be deleted", vm.Ref), fmt.Sprintf(
			"Its data_disks no longer has %s, whose delete_with_vm is true. %s", workload.DescribeDisks(vm, fate.Deleted), keepDiskAdvice))
	}
	for _, key := range slices.Sorted(maps.Keys(fate.Spared)) {
		p.Warn(fmt.Sprintf("Disk %s of VM %s will be deleted only if nothing uses it", key, vm.Ref), fmt.Sprintf(
			"Apply spares %s if %s still lists it.", workload.DescribeDisks(vm, []string{key}), strings.Join(fate.Spared[key], " or ")))
	}
	undecided := slices.DeleteFunc(vm.OwnDisks(), func(key string) bool {
		return key == workload.BootKey || !vm.DeletesWithVM(key) || tfvalue.ValueAt(p.Raw, "data_disks."+key+".pvc").IsKnown()
	})
	if len(undecided) > 0 {
		p.Warn(fmt.Sprintf("Disks of VM %s will be deleted if data_disks drops them", vm.Ref), fmt.Sprintf(
			"Whether it still has %s will not be known until apply.", workload.DescribeDisks(vm, undecided)))
	}
}

func warnOfSparedDisks(c *lifecycle.Call, vm workload.VM, fate workload.DiskFate) {
	for _, key := range slices.Sorted(maps.Keys(fate.Spared)) {
		c.Warn(fmt.Sprintf("Disk %s of VM %s is spared", key, vm.Ref), fmt.Sprintf(
			"It is not deleted with the VM, because %s lists %s. Delete it by hand once nothing needs it.",
			strings.Join(fate.Spared[key], " and "), workload.DescribeDisks(vm, []string{key})))
	}
}

func warnOfKeptDisks(c *lifecycle.Call, vm workload.VM, kept []string) {
	if len(kept) > 0 {
		c.Warn(fmt.Sprintf("Disks of VM %s are kept", vm.Ref), fmt.Sprintf(
			"It leaves %s in namespace %s, labelled %s=%s. A VM of the same name and owner that asks for the same disk gets it back, "+
				"and any VM can attach it as a pvc. Otherwise it takes up storage until it is deleted by hand.",
			workload.DescribeDisks(vm, kept), vm.Namespace, workload.VMLabel, vm.Name))
	}
}
