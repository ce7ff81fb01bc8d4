package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// handoverPatience is how long a successor may find no node, once the old VM's GPUs are free, before
// it counts as waiting for those of another VM. Waiting longer could take the slot that frees them.
const handoverPatience = 5 * time.Second

// unconfirmedVM is a VM that apply has made without waiting for it to run.
type unconfirmedVM struct {
	platform workload.VMPlatform
	vm       workload.VM
	// queued says that it waits for GPUs which this state's own objects hold.
	queued bool
}

func (vmKind) delete(ctx context.Context, d *stateCall[vmModel]) error {
	if d.model.DeletionProtection.ValueBool() {
		return protectedError(d.model)
	}
	defer d.releases.begin()()
	platform, err := d.vmPlatform(ctx, d.model.Platform.ValueString())
	if err != nil {
		return err
	}
	if err := d.handOver(ctx, platform, d.model); err != nil {
		return err
	}
	vm, err := d.deletingNamed(ctx, d.model)
	if err != nil {
		return err
	}
	vm.Status.Node = d.model.Node.ValueString()
	err = d.await(ctx, vm.String()+" to be deleted", func(observe workload.Observer) error { return platform.DeleteVM(ctx, vm, observe) })
	if err := unlessGone(err); err != nil {
		return err
	}
	d.placer.Release(vm.ID(), vm.Status.Node)
	return nil
}

// deletingNamed returns the VM with only those disks to go with it that the plan named, and that nothing else uses now.
func (c *call) deletingNamed(ctx context.Context, m *vmModel) (workload.VM, error) {
	vm, err := c.withVolumes(ctx, m)
	if err != nil {
		return vm, err
	}
	named := vm.OwnDisks() // Terraform before 1.3 does not plan a destroy with the provider.
	c.recall(ctx, namedDisksKey, &named)
	unnamed := slices.DeleteFunc(without(vm.OwnDisks(), named), func(key string) bool { return !vm.DeletesWithVM(key) })
	if len(unnamed) > 0 {
		c.warn(fmt.Sprintf("Disks of VM %s were not deleted", vm.Ref), fmt.Sprintf(
			"The plan did not say that it would delete %s, so that stays in namespace %s.", describeDisks(vm, unnamed), vm.Namespace))
	}
	deleted, err := c.unusedAmong(ctx, m, vm, named)
	return vm.DeletingOnly(deleted), err
}

// sparingUsed returns the VM before an update, with delete_with_vm taken off each disk that leaves it and that something uses.
func (c *call) sparingUsed(ctx context.Context, m *vmModel, change vmChange, volumes map[string]string) (workload.VM, error) {
	before := change.before
	before.Volumes = volumes
	leaving := workload.LeavingDisks(before, change.after)
	deleted, err := c.unusedAmong(ctx, m, keepingNeeded(m.namer(), before, change.after), leaving)
	return before.DeletingOnly(append(without(before.OwnDisks(), leaving), deleted...)), err
}

// unusedAmong returns those of the keys whose disks may be deleted now, and warns of the ones that are spared.
func (c *call) unusedAmong(ctx context.Context, m *vmModel, vm workload.VM, keys []string) ([]string, error) {
	fate, err := c.fateOf(ctx, m, vm, keys)
	if err != nil {
		return nil, err
	}
	var unused []string
	for _, key := range fate.Deleted {
		// A value that was unknown at plan may have named the disk, in a VM that is about to be written.
		if user := c.claims.rival(needsVolume+vm.Namespace+"/"+vm.Volumes[key], ""); user != "" {
			fate.Spared[key] = []string{user}
		} else {
			unused = append(unused, key)
		}
	}
	c.noteSparedDisks(vm, fate)
	return unused, nil
}

// handOver is for create_before_destroy, where the successor has been made and is not known to run.
// It fails, with the old VM as it was, unless the successor runs or lacks only room.
func (c *call) handOver(ctx context.Context, platform workload.VMPlatform, old *vmModel) error {
	successors := c.unconfirmedSuccessors(ctx)
	if len(successors) == 0 {
		return nil
	}
	_, live, err := c.readVM(ctx, old)
	if err != nil {
		return unlessGone(err)
	}
	d := vmDriver{call: c, platform: platform, placement: old.Placement.ValueString(), wait: true}
	stopped := live
	stopped.Running = false
	// Only once the old VM has stopped can it be seen whether the successor starts. Not every kind of VM can stop.
	_, stopErr := platform.PlanVM(ctx, &live, stopped)
	queued := slices.ContainsFunc(successors, func(successor unconfirmedVM) bool { return successor.queued })
	stops := queued && live.Running && stopErr == nil
	if stops {
		if err := d.change(ctx, &vmChange{before: live, after: stopped}, powerStop, func() {}); err != nil {
			return err
		}
	}
	var startErr error
	for _, successor := range successors {
		startErr = errors.Join(startErr, c.awaitSuccessor(ctx, successor))
	}
	if startErr == nil {
		return nil
	}
	outcome := "is left as it is"
	if stops {
		outcome = "was stopped to make room, and has been told to start again"
		// The wait may have used up all the time.
		restoreCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		if _, err := platform.UpdateVM(restoreCtx, workload.VMUpdate{Before: stopped, After: live}); err != nil {
			outcome = "was stopped to make room, and could not be started again: " + err.Error()
		}
	}
	return &problem{"Successor does not start", fmt.Sprintf(
		"%s\n\n%s keeps its disks, and %s. Terraform holds it as a deposed object, which the next apply destroys, so correct the successor in that apply.",
		sentence(startErr.Error()), live.Ref, outcome)}
}

// unconfirmedSuccessors returns the successor if it should run and has not been seen to. If it is not known which VM that is, any may be.
func (c *call) unconfirmedSuccessors(ctx context.Context) (successors []unconfirmedVM) {
	var record successorRecord
	c.recall(ctx, successorKey, &record)
	for id, stored := range c.unconfirmed.Range {
		if made, _ := stored.(unconfirmedVM); made.vm.Running && (id == record.ID || (record.Made && record.ID == "")) {
			successors = append(successors, made)
		}
	}
	return successors
}

func (c *call) awaitSuccessor(ctx context.Context, successor unconfirmedVM) error {
	scheduledAt := time.Now()
	return c.await(ctx, successor.vm.String()+" to run", func(observe workload.Observer) error {
		_, err := successor.platform.WaitVM(ctx, successor.vm, "", func(progress workload.Progress) (bool, error) {
			switch {
			case progress.Phase != workload.Unschedulable:
				scheduledAt = time.Now()
			case !strings.Contains(progress.Detail, "Insufficient "):
				// The scheduler names no shortage, so no release will help.
				progress.Phase = workload.Blocked
			case time.Since(scheduledAt) > handoverPatience:
				return true, nil
			}
			return observe(progress)
		})
		return err
	})
}
