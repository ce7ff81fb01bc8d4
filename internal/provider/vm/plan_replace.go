package vm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// vmNamedSettings are the attributes that a replacement must not drop unasked.
var vmNamedSettings = slices.Concat(vmEmptyByDefault, []string{"instance_type", "cpu", "memory", "instance_profile", "firmware", "eviction_strategy"})

// replacement plans a replacement if one is needed, and names the attributes that need it.
func (p planner) replacement() []string {
	before, after, namer := p.Prior.vm(), p.Model.vm().BootDisk, p.Prior.namer()
	candidates := []string{"name", "namespace", "platform", "boot_disk.image", "boot_disk.storage_class"}
	// Another spelling of the same value must not cost the disk.
	for attribute, same := range map[string]bool{
		"boot_disk.data_source": before.BootDisk.DataSource == after.DataSource,
		"boot_disk.clone_pvc":   sameVolume(before.BootDisk.ClonePVC, after.ClonePVC, before.Namespace, namer),
		"boot_disk.pvc":         sameVolume(before.BootDisk.PVC, after.PVC, before.Namespace, namer),
		"boot_disk.ephemeral":   before.BootDisk.Ephemeral == after.Ephemeral,
	} {
		if !same || len(p.UnknownAmong(attribute)) > 0 {
			candidates = append(candidates, attribute)
		}
	}
	slices.Sort(candidates)
	return p.ReplaceIfChanged(candidates...)
}

// planReplace plans the end of the old VM. The lifecycle goes on to plan the new one.
func (p planner) planReplace(ctx context.Context, causes []string) error {
	var private privateState
	p.LoadPrivate(ctx, privateKey, &private)
	// An import that changes nothing is never applied, and shows only in the lines that its plan has noted.
	if private.Imported && len(p.Stored.Lines.Attributes) == 0 {
		return workload.Refuse("Import would replace the VM", fmt.Sprintf(
			"%s has just been imported, and its %s is not what the configuration says. Applying that would destroy it. "+
				"Remove that line, or write the value that the VM has, and apply the import first. "+
				"If that has been done, first apply any change in place, such as a label.", p.Prior.ref(), strings.Join(causes, " and ")))
	}
	if p.Prior.DeletionProtection.ValueBool() {
		return protectedError(p.Prior)
	}
	return p.CheckCapacity(ctx, p.Cluster, model.Change{ID: p.plannedID(), Prior: p.Prior.vm().ID(), Action: model.Stop})
}

// planPredecessor says what the VM that a new one replaces takes with it.
func (p planner) planPredecessor(ctx context.Context) error {
	// Where the plan is not shown the old VM, it has named no disk of it.
	p.StorePrivate(ctx, namedDisksKey, []string{})
	p.RequireKnown(slices.Concat(vmClaimAttributes, []string{"name", "boot_disk", "data_disks", "networks", "external"})...)
	if p.Predecessor == nil {
		return nil
	}
	if p.Predecessor.Model.DeletionProtection.ValueBool() {
		return protectedError(p.Predecessor.Model)
	}
	// Who writes delete_with_vm = false together with the change that replaces the VM means the old disk too.
	old, err := p.giveUpDisks(ctx, p.Predecessor, "is replaced", p.Model.BootDisk.asksToKeep())
	if err == nil && len(p.UnknownAmong("name", "namespace")) == 0 {
		p.warnOfBlankDisks(old, p.Model.vm())
	}
	return err
}

func (p planner) warnOfBlankDisks(old, successor workload.VM) {
	left := slices.DeleteFunc(old.OwnDisks(), func(key string) bool { return old.DeletesWithVM(key) || !successor.Owns(key) })
	if old.Ref != successor.Ref && len(left) > 0 {
		p.Warn(fmt.Sprintf("VM %s gets new disks", successor.Ref), fmt.Sprintf(
			"A kept disk comes back only to a VM of the same name, so this one does not get %s of %s. To carry a disk over, name its PVC as pvc.",
			workload.DescribeDisks(old, left), old.Ref))
	}
}

// checkNewVM judges a new VM's name, and what a replacement would drop.
func (p planner) checkNewVM(ctx context.Context, platform workload.VMPlatform, vm workload.VM) error {
	p.NameTaken = platform.HasVM(ctx, vm.Ref)
	switch {
	case p.Predecessor != nil:
		return p.checkCarriedOver(ctx, platform.VMDefaults(vm))
	case p.NameTaken:
		return p.warnOfExistingVM(ctx, platform, vm.Ref)
	default:
		return nil
	}
}

// checkCarriedOver refuses a replacement that would lose settings or data which the plan does not show.
func (p planner) checkCarriedOver(ctx context.Context, successor workload.VM) error {
	platform, live, err := readVM(ctx, p.Cluster, p.Predecessor.Model)
	if err != nil {
		return workload.UnlessGone(err)
	}
	held := slices.DeleteFunc(live.Status.DeletedDisks, func(key string) bool { return key == workload.BootKey || !successor.Owns(key) })
	if len(held) > 0 {
		return workload.Refuse("Change could lose a deleted disk's data", workload.DeletedDisksDetail(p.Predecessor.Model.vm(), held))
	}
	var unmodelled []string
	if inspector, ok := platform.(workload.VMInspector); ok {
		if unmodelled, err = inspector.UnmodelledOfVM(ctx, live); err != nil {
			return workload.UnlessGone(err)
		}
	}
	changes := workload.VMChanges(p.Predecessor.Model.vm(), successor)
	return lifecycle.RefuseDropping(live.Ref, p.UnnamedAmong(ctx, changes.Among(vmNamedSettings...)), unmodelled)
}

// warnOfExistingVM warns of a VM that has the new one's name. It may be a tainted predecessor that was not refreshed.
func (p planner) warnOfExistingVM(ctx context.Context, platform workload.VMPlatform, ref workload.Ref) error {
	live, err := platform.ReadVM(ctx, ref, "")
	if err != nil {
		return workload.UnlessGone(err)
	}
	p.Warn(fmt.Sprintf("VM %s already exists", ref), "Apply fails there and leaves that VM as it is, unless this run destroys it first. To manage it here, import it.")
	doomed := slices.DeleteFunc(live.OwnDisks(), func(key string) bool { return !live.DeletesWithVM(key) })
	if live.Owner == p.Owner && len(doomed) > 0 {
		p.StorePrivate(ctx, namedDisksKey, doomed)
		p.Warn(fmt.Sprintf("Disks of VM %s will be deleted if this run destroys it", ref), "They are "+workload.DescribeDisks(live, doomed)+".")
	}
	return nil
}
