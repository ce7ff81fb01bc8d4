package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// vmNamedSettings are the attributes that a replacement must not drop unasked.
var vmNamedSettings = slices.Concat(vmEmptyByDefault, []string{"instance_type", "cpu", "memory", "instance_profile", "firmware", "eviction_strategy"})

// replacement plans a replacement if one is needed, and names the attributes that need it.
func (p vmPlanner) replacement() []string {
	before, after, namer := p.prior.vm(), p.model.vm().BootDisk, p.prior.namer()
	candidates := []string{"name", "namespace", "platform", "boot_disk.image", "boot_disk.storage_class"}
	// Another spelling of the same value must not cost the disk.
	for attribute, same := range map[string]bool{
		"boot_disk.data_source": before.BootDisk.DataSource == after.DataSource,
		"boot_disk.clone_pvc":   sameVolume(before.BootDisk.ClonePVC, after.ClonePVC, before.Namespace, namer),
		"boot_disk.pvc":         sameVolume(before.BootDisk.PVC, after.PVC, before.Namespace, namer),
		"boot_disk.ephemeral":   before.BootDisk.Ephemeral == after.Ephemeral,
	} {
		if !same || len(p.unknownAmong(attribute)) > 0 {
			candidates = append(candidates, attribute)
		}
	}
	slices.Sort(candidates)
	return p.replaceIfChanged(candidates...)
}

// planReplace plans the end of the old VM. The lifecycle goes on to plan the new one.
func (p vmPlanner) planReplace(ctx context.Context, causes []string) error {
	var notes vmNotes
	p.recall(ctx, vmNotesKey, &notes)
	// An import that changes nothing is never applied, and shows only in the lines that its plan has noted.
	if notes.Imported && len(p.stored.lines.Attributes) == 0 {
		return &problem{"Import would replace the VM", fmt.Sprintf(
			"%s has just been imported, and its %s is not what the configuration says. Applying that would destroy it. "+
				"Remove that line, or write the value that the VM has, and apply the import first. "+
				"If that has been done, first apply any change in place, such as a label.", p.prior.ref(), strings.Join(causes, " and "))}
	}
	if p.prior.DeletionProtection.ValueBool() {
		return protectedError(p.prior)
	}
	return p.checkCapacity(ctx, p.cluster, capacity.Change{ID: p.plannedID(), Prior: p.prior.vm().ID(), Action: capacity.Stop})
}

// planPredecessor says what the VM that a new one replaces takes with it.
func (p vmPlanner) planPredecessor(ctx context.Context) error {
	// Where the plan is not shown the old VM, it has named no disk of it.
	p.remember(ctx, namedDisksKey, []string{})
	p.requireKnown(slices.Concat(vmClaimAttributes, []string{"name", "boot_disk", "data_disks", "networks", "external"})...)
	if p.predecessor == nil {
		return nil
	}
	if p.predecessor.model.DeletionProtection.ValueBool() {
		return protectedError(p.predecessor.model)
	}
	// Who writes delete_with_vm = false together with the change that replaces the VM means the old disk too.
	old, err := p.giveUpDisks(ctx, p.predecessor, "is replaced", p.model.BootDisk.asksToKeep())
	if err == nil && len(p.unknownAmong("name", "namespace")) == 0 {
		p.noteBlankDisks(old, p.model.vm())
	}
	return err
}

func (p vmPlanner) noteBlankDisks(old, successor workload.VM) {
	left := slices.DeleteFunc(old.OwnDisks(), func(key string) bool { return old.DeletesWithVM(key) || !successor.Owns(key) })
	if old.Ref != successor.Ref && len(left) > 0 {
		p.warn(fmt.Sprintf("VM %s gets new disks", successor.Ref), fmt.Sprintf(
			"A kept disk comes back only to a VM of the same name, so this one does not get %s of %s. To carry a disk over, name its PVC as pvc.",
			describeDisks(old, left), old.Ref))
	}
}

// checkNewVM judges a new VM's name, and what a replacement would drop.
func (p vmPlanner) checkNewVM(ctx context.Context, platform workload.VMPlatform, vm workload.VM) error {
	p.nameTaken = platform.HasVM(ctx, vm.Ref)
	switch {
	case p.predecessor != nil:
		return p.checkCarriedOver(ctx, platform.VMDefaults(vm))
	case p.nameTaken:
		return p.noteNamesake(ctx, platform, vm.Ref)
	default:
		return nil
	}
}

// checkCarriedOver refuses a replacement that would lose settings or data which the plan does not show.
func (p vmPlanner) checkCarriedOver(ctx context.Context, successor workload.VM) error {
	platform, live, err := p.readVM(ctx, p.predecessor.model)
	if err != nil {
		return unlessGone(err)
	}
	held := slices.DeleteFunc(live.Status.DeletedDisks, func(key string) bool { return key == workload.BootKey || !successor.Owns(key) })
	if len(held) > 0 {
		return &problem{"Change could lose a deleted disk's data", deletedDisksDetail(p.predecessor.model.vm(), held)}
	}
	var unmodelled []string
	if inspector, ok := platform.(workload.VMInspector); ok {
		if unmodelled, err = inspector.UnmodelledOfVM(ctx, live); err != nil {
			return unlessGone(err)
		}
	}
	changes := workload.VMChanges(p.predecessor.model.vm(), successor)
	return refuseDropping(live.Ref, p.unnamedAmong(ctx, changes.Among(vmNamedSettings...)), unmodelled)
}

// noteNamesake warns of a VM that has the new one's name. It may be a tainted predecessor that was not refreshed.
func (p vmPlanner) noteNamesake(ctx context.Context, platform workload.VMPlatform, ref workload.Ref) error {
	live, err := platform.ReadVM(ctx, ref, "")
	if err != nil {
		return unlessGone(err)
	}
	p.warn(fmt.Sprintf("VM %s already exists", ref), "Apply fails there and leaves that VM as it is, unless this run destroys it first. To manage it here, import it.")
	doomed := slices.DeleteFunc(live.OwnDisks(), func(key string) bool { return !live.DeletesWithVM(key) })
	if live.Owner == p.owner && len(doomed) > 0 {
		p.remember(ctx, namedDisksKey, doomed)
		p.warn(fmt.Sprintf("Disks of VM %s will be deleted if this run destroys it", ref), "They are "+describeDisks(live, doomed)+".")
	}
	return nil
}

func unlessGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}
