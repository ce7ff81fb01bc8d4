package vm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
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

func (kind) Delete(ctx context.Context, d *lifecycle.StateCall[Model]) error {
	if d.Model.DeletionProtection.ValueBool() {
		return protectedError(d.Model)
	}
	defer d.Cluster.Admission.Releases.Begin()()
	platform, err := vmPlatform(ctx, d.Cluster, d.Model.Platform.ValueString())
	if err != nil {
		return err
	}
	if err := handOver(ctx, d.Call, platform, d.Model); err != nil {
		return err
	}
	vm, err := deletingNamed(ctx, d.Call, d.Model)
	if err != nil {
		return err
	}
	vm.Status.Node = d.Model.Node.ValueString()
	err = d.Cluster.Admission.Await(ctx, vm.String()+" to be deleted", func(observe workload.Observer) error { return platform.DeleteVM(ctx, vm, observe) })
	if err := workload.UnlessGone(err); err != nil {
		return err
	}
	d.Cluster.Admission.Placer.Release(vm.ID(), vm.Status.Node)
	return nil
}

// deletingNamed returns the VM with only those disks to go with it that the plan named, and that nothing else uses now.
func deletingNamed(ctx context.Context, c *lifecycle.Call, m *Model) (workload.VM, error) {
	vm, err := withVolumes(ctx, c, m)
	if err != nil {
		return vm, err
	}
	named := vm.OwnDisks() // Terraform before 1.3 does not plan a destroy with the provider.
	c.LoadPrivate(ctx, namedDisksKey, &named)
	unnamed := slices.DeleteFunc(workload.Without(vm.OwnDisks(), named), func(key string) bool { return !vm.DeletesWithVM(key) })
	if len(unnamed) > 0 {
		c.Warn(fmt.Sprintf("Disks of VM %s were not deleted", vm.Ref), fmt.Sprintf(
			"The plan did not say that it would delete %s, so that stays in namespace %s.", workload.DescribeDisks(vm, unnamed), vm.Namespace))
	}
	deleted, err := unusedAmong(ctx, c, m, vm, named)
	return vm.DeletingOnly(deleted), err
}

// sparingUsed returns the VM before an update, with delete_with_vm taken off each disk that leaves it and that something uses.
func sparingUsed(ctx context.Context, c *lifecycle.Call, m *Model, change workload.VMChange, volumes map[string]string) (workload.VM, error) {
	before := change.Before
	before.Volumes = volumes
	leaving := workload.LeavingDisks(before, change.After)
	deleted, err := unusedAmong(ctx, c, m, workload.KeepingNeeded(m.namer(), before, change.After), leaving)
	return before.DeletingOnly(append(workload.Without(before.OwnDisks(), leaving), deleted...)), err
}

// unusedAmong returns those of the keys whose disks may be deleted now, and warns of the ones that are spared.
func unusedAmong(ctx context.Context, c *lifecycle.Call, m *Model, vm workload.VM, keys []string) ([]string, error) {
	fate, err := fateOf(ctx, c, m, vm, keys)
	if err != nil {
		return nil, err
	}
	var unused []string
	for _, key := range fate.Deleted {
		// A value that was unknown at plan may have named the disk, in a VM that is about to be written.
		if user := c.Claims.Rival(needsVolume+vm.Namespace+"/"+vm.Volumes[key], ""); user != "" {
			fate.Spared[key] = []string{user}
		} else {
			unused = append(unused, key)
		}
	}
	warnOfSparedDisks(c, vm, fate)
	return unused, nil
}

// handOver is for create_before_destroy, where the successor has been made and is not known to run.
// It fails, with the old VM as it was, unless the successor runs or lacks only room.
func handOver(ctx context.Context, c *lifecycle.Call, platform workload.VMPlatform, old *Model) error {
	successors := unconfirmedSuccessors(ctx, c)
	if len(successors) == 0 {
		return nil
	}
	_, live, err := readVM(ctx, c.Cluster, old)
	if err != nil {
		return workload.UnlessGone(err)
	}
	d := driver{Call: c, platform: platform, placement: old.Placement.ValueString(), wait: true}
	stopped := live
	stopped.Running = false
	// Only once the old VM has stopped can it be seen whether the successor starts. Not every kind of VM can stop.
	_, stopErr := platform.PlanVM(ctx, &live, stopped)
	queued := slices.ContainsFunc(successors, func(successor unconfirmedVM) bool { return successor.queued })
	stops := queued && live.Running && stopErr == nil
	if stops {
		if err := d.change(ctx, &workload.VMChange{Before: live, After: stopped}, workload.PowerStop, func() {}); err != nil {
			return err
		}
	}
	var startErr error
	for _, successor := range successors {
		startErr = errors.Join(startErr, awaitSuccessor(ctx, c, successor))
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
	return workload.Refuse("Successor does not start", fmt.Sprintf(
		"%s\n\n%s keeps its disks, and %s. Terraform holds it as a deposed object, which the next apply destroys, so correct the successor in that apply.",
		tfdiag.Sentence(startErr.Error()), live.Ref, outcome))
}

// unconfirmedSuccessors returns the successor if it should run and has not been seen to. If it is not known which VM that is, any may be.
func unconfirmedSuccessors(ctx context.Context, c *lifecycle.Call) (successors []unconfirmedVM) {
	var record lifecycle.SuccessorRecord
	c.LoadPrivate(ctx, lifecycle.SuccessorKey, &record)
	for id, stored := range c.Unconfirmed.Range {
		if made, _ := stored.(unconfirmedVM); made.vm.Running && (id == record.ID || (record.Made && record.ID == "")) {
			successors = append(successors, made)
		}
	}
	return successors
}

func awaitSuccessor(ctx context.Context, c *lifecycle.Call, successor unconfirmedVM) error {
	scheduledAt := time.Now()
	return c.Cluster.Admission.Await(ctx, successor.vm.String()+" to run", func(observe workload.Observer) error {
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
