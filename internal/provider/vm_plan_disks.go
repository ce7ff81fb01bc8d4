package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// What a plan does to a VM's disks, and says about them.

var bootSources = []string{"boot_disk.image", "boot_disk.data_source", "boot_disk.clone_pvc", "boot_disk.pvc"}

func (p vmPlanner) settleDisks() {
	if slices.ContainsFunc(bootSources, p.given) {
		p.settle(bootSources...)
		p.settle("boot_disk.ephemeral", "boot_disk.delete_with_vm")
	}
	if p.given("boot_disk.pvc") || p.filled("boot_disk.ephemeral") {
		p.settle("boot_disk.size", "boot_disk.storage_class")
	}
	disks := maps.Clone(p.model.DataDisks)
	for name, disk := range disks {
		if attribute := "data_disks." + name; p.given(attribute + ".pvc") {
			disk.StorageClass = types.StringNull()
			disks[name] = disk
			p.settle(attribute + ".storage_class")
		} else if p.written(attribute + ".pvc") {
			p.knownAfterApply(attribute + ".storage_class")
		}
	}
	p.model.DataDisks = disks
}

func (p vmPlanner) checkBootDiskChange(update vmChange) error {
	if boot := update.before.BootDisk; update.changes.Has("boot_disk.size") && (boot.Ephemeral || boot.PVC != "") {
		return workload.Invalid("boot_disk.size", "the boot disk is ephemeral or an existing pvc, so the provider has no volume to grow. Remove size")
	}
	return nil
}

// namedDisksKey lists the disks that a plan has said will be deleted. Delete spares all others.
const namedDisksKey = "named_disks"

const keepDiskAdvice = "To keep a disk, set its delete_with_vm = false and apply that first. volume_names gives the name to use as pvc or clone_pvc."

// giveUpDisks says what becomes of the disks of a VM that goes, and returns the VM with the names of its volumes.
func (p vmPlanner) giveUpDisks(ctx context.Context, old *existing[vmModel], event string, keepBoot bool) (workload.VM, error) {
	vm, err := p.withVolumes(ctx, old.model)
	if err != nil {
		return vm, err
	}
	vm.BootDisk.Keep = vm.BootDisk.Keep || (keepBoot && vm.Owns(workload.BootKey))
	fate, err := p.fateOf(ctx, old.model, vm, vm.OwnDisks())
	if err != nil {
		return vm, err
	}
	if err := p.checkSparedDisks(old.model.namer(), vm, fate); err != nil {
		return vm, err
	}
	p.remember(ctx, namedDisksKey, append([]string{}, fate.Deleted...))
	old.notes.narrow(disksNote, fate.Deleted)
	if len(fate.Deleted) > 0 {
		p.warn(fmt.Sprintf("Disks of VM %s will be deleted", vm.Ref), fmt.Sprintf(
			"%s %s. That deletes %s, with all that was written there. %s", vm.Ref, event, describeDisks(vm, fate.Deleted), keepDiskAdvice))
	}
	p.noteSparedDisks(vm, fate)
	// A successor of the same name gets the kept disks that it asks for back, and its plan says so.
	if p.model != nil && p.model.ref() == vm.Ref {
		fate.Kept = slices.DeleteFunc(fate.Kept, func(key string) bool { return key != workload.BootKey && p.model.vm().Owns(key) })
	}
	p.noteKeptDisks(vm, fate.Kept)
	return vm, p.claimDeletion(ctx, vm, fate.Deleted)
}

// checkSparedDisks refuses to count on a disk that cannot outlive its VM, or whose name the successor needs.
func (p vmPlanner) checkSparedDisks(namer workload.VolumeNamer, vm workload.VM, fate workload.DiskFate) error {
	binder, binds := namer.(workload.DiskBinder)
	if binds && binder.IsInseparable(vm.Volumes[workload.BootKey]) && !slices.Contains(fate.Deleted, workload.BootKey) {
		return &problem{"Disk cannot be kept", fmt.Sprintf("The platform always deletes %s with %s. "+
			"Remove delete_with_vm = false, and stop whatever else uses the disk.", describeDisks(vm, []string{workload.BootKey}), vm.Ref)}
	}
	for _, key := range slices.Sorted(maps.Keys(fate.Spared)) {
		if p.model != nil && p.model.ref() == vm.Ref && key != workload.BootKey && p.model.vm().Owns(key) {
			p.obstacles = append(p.obstacles, fmt.Sprintf("Its %s stays for %s, and so the new one needs another key in data_disks.",
				describeDisks(vm, []string{key}), strings.Join(fate.Spared[key], " and ")))
		}
	}
	return nil
}

// withVolumes reads the names of the volumes where the state lacks them, as that of version 0.1.0 does until it is refreshed.
func (c *call) withVolumes(ctx context.Context, m *vmModel) (workload.VM, error) {
	vm := m.vm()
	if m.VolumeNames != nil || c.offline {
		return vm, nil
	}
	_, live, err := c.readVM(ctx, m)
	if isGone(err) {
		return vm, nil
	}
	vm.Volumes = live.Volumes
	return vm, err
}

func isGone(err error) bool {
	return errors.Is(err, workload.ErrGone) || errors.Is(err, workload.ErrReplaced)
}

// fateOf sorts the disks that a VM gives up by whether they are deleted. m has the VM's platform.
func (c *call) fateOf(ctx context.Context, m *vmModel, vm workload.VM, keys []string) (workload.DiskFate, error) {
	return workload.FateOf(vm, keys, func() (map[string][]string, error) {
		if c.offline {
			return nil, nil // Apply looks before it deletes.
		}
		platform, err := c.vmPlatform(ctx, m.Platform.ValueString())
		if err != nil {
			return nil, err
		}
		return platform.DiskUsers(ctx, vm.Ref)
	})
}

// planDiskChanges plans the names of an existing VM's volumes, and says what becomes of the disks that it loses.
func (p vmPlanner) planDiskChanges(ctx context.Context, update vmChange) (err error) {
	before, after, namer := update.before, update.after, p.prior.namer()
	unknown := len(p.unknownAmong("data_disks")) > 0
	if unknown || (update.changes.Has("data_disks") && p.prior.VolumeNames == nil) {
		p.knownAfterApply("volume_names")
	} else if update.changes.Has("data_disks") {
		p.model.VolumeNames = volumeNames(workload.VolumesAfter(namer, before, after))
	}
	leaving := workload.LeavingDisks(before, after)
	if len(leaving) == 0 && !unknown {
		return nil
	}
	if before, err = p.withVolumes(ctx, p.prior); err != nil {
		return err
	}
	fate, err := p.fateOf(ctx, p.prior, keepingNeeded(namer, before, after), leaving)
	if err != nil {
		return err
	}
	p.noteDeletedDisks(before, fate)
	p.noteKeptDisks(before, slices.DeleteFunc(fate.Kept, func(key string) bool { return isNeeded(namer, after, before.Volumes[key]) }))
	return p.claimDeletion(ctx, before, fate.Deleted)
}

// noteDeletedDisks also names the disks that an update may delete, as apply decides that anew.
func (p vmPlanner) noteDeletedDisks(vm workload.VM, fate workload.DiskFate) {
	if len(fate.Deleted) > 0 {
		p.warn(fmt.Sprintf("Disks of VM %s will be deleted", vm.Ref), fmt.Sprintf(
			"Its data_disks no longer has %s, whose delete_with_vm is true. %s", describeDisks(vm, fate.Deleted), keepDiskAdvice))
	}
	for _, key := range slices.Sorted(maps.Keys(fate.Spared)) {
		p.warn(fmt.Sprintf("Disk %s of VM %s will be deleted only if nothing uses it", key, vm.Ref), fmt.Sprintf(
			"Apply spares %s if %s still lists it.", describeDisks(vm, []string{key}), strings.Join(fate.Spared[key], " or ")))
	}
	undecided := slices.DeleteFunc(vm.OwnDisks(), func(key string) bool {
		return key == workload.BootKey || !vm.DeletesWithVM(key) || valueAt(p.raw, "data_disks."+key+".pvc").IsKnown()
	})
	if len(undecided) > 0 {
		p.warn(fmt.Sprintf("Disks of VM %s will be deleted if data_disks drops them", vm.Ref), fmt.Sprintf(
			"Whether it still has %s will not be known until apply.", describeDisks(vm, undecided)))
	}
}

// keepingNeeded returns before without delete_with_vm on the disks that after attaches as a pvc.
func keepingNeeded(namer workload.VolumeNamer, before, after workload.VM) workload.VM {
	return before.DeletingOnly(slices.DeleteFunc(before.OwnDisks(), func(key string) bool { return isNeeded(namer, after, before.Volumes[key]) }))
}

func isNeeded(namer workload.VolumeNamer, vm workload.VM, volume string) bool {
	return slices.Contains(workload.NeededVolumes(namer, vm), workload.Ref{Namespace: vm.Namespace, Name: volume})
}

func (c *call) noteSparedDisks(vm workload.VM, fate workload.DiskFate) {
	for _, key := range slices.Sorted(maps.Keys(fate.Spared)) {
		c.warn(fmt.Sprintf("Disk %s of VM %s is spared", key, vm.Ref), fmt.Sprintf(
			"It is not deleted with the VM, because %s lists %s. Delete it by hand once nothing needs it.",
			strings.Join(fate.Spared[key], " and "), describeDisks(vm, []string{key})))
	}
}

func (c *call) noteKeptDisks(vm workload.VM, kept []string) {
	if len(kept) > 0 {
		c.warn(fmt.Sprintf("Disks of VM %s are kept", vm.Ref), fmt.Sprintf(
			"It leaves %s in namespace %s, labelled %s=%s. A VM of the same name and owner that asks for the same disk gets it back, "+
				"and any VM can attach it as a pvc. Otherwise it takes up storage until it is deleted by hand.",
			describeDisks(vm, kept), vm.Namespace, workload.VMLabel, vm.Name))
	}
}

// describeDisks words some of a VM's own disks, such as `data disk scratch (100Gi, PVC "train-scratch")`.
func describeDisks(vm workload.VM, keys []string) string {
	descriptions := make([]string, len(keys))
	for i, key := range keys {
		name, size := "data disk "+key, vm.DataDisks[key].Size
		if key == workload.BootKey {
			name, size = "the boot disk", vm.BootDisk.Size
		}
		var facts []string
		if !size.IsZero() {
			facts = append(facts, size.String())
		}
		if volume := vm.Volumes[key]; volume != "" {
			facts = append(facts, fmt.Sprintf("PVC %q", volume))
		}
		descriptions[i] = strings.TrimSuffix(name+" ("+strings.Join(facts, ", ")+")", " ()")
	}
	return strings.Join(descriptions, " and ")
}
