package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// vmDriver carries out changes to one VM.
type vmDriver struct {
	*call
	platform  workload.VMPlatform
	placement string
	wait      bool
	// mustFitNow rules out queueing for GPUs that the rest of an apply would release.
	mustFitNow bool
}

func driverFor(a *applyCall[vmModel], platform workload.VMPlatform) vmDriver {
	return vmDriver{call: &a.call, platform: platform, placement: a.model.Placement.ValueString(), wait: a.model.Wait.ValueBool()}
}

func (vmKind) create(ctx context.Context, a *applyCall[vmModel]) error {
	platform, err := a.vmPlatform(ctx, a.model.Platform.ValueString())
	if err != nil {
		return err
	}
	d := driverFor(a, platform)
	a.model.Platform = types.StringValue(platform.Name())
	vm := a.model.vm()
	vm.CloudInit.UserData += userDataOf(a.text("cloud_init_wo"))

	var found room
	if vm.Running {
		if found, err = d.reserve(ctx, nil, vm); err != nil {
			return err
		}
	}
	vm, err = platform.CreateVM(ctx, vm, d.steer(found))
	if vm.UID == "" {
		a.placer.Release(a.model.vm().ID(), "")
		return err
	}
	commitVM(ctx, a, vmNotes{})
	a.model.refresh(vm, platform, a.session)
	if err != nil || !d.wait || found.deferred {
		a.unconfirmed.Store(vm.String(), unconfirmedVM{platform, vm, found.deferred})
		return err
	}
	err = d.awaitPower(ctx, &vm, "", nil)
	return d.refreshAfter(ctx, a.model, err, vm.Status)
}

func (vmKind) update(ctx context.Context, a *applyCall[vmModel]) error {
	platform, live, err := a.readVM(ctx, a.prior)
	if err != nil {
		return err
	}
	d := driverFor(a, platform)
	var notes vmNotes
	a.recall(ctx, vmNotesKey, &notes)
	change := newVMChange(a.prior, a.model, a.configuration, notes)
	change.before.Status, change.after.Status = live.Status, live.Status
	// Someone may have stopped or started it since the plan. Only a planned change of power overrules them.
	if change.before.Running = live.Running; !change.changes.Has("running") {
		change.after.Running = live.Running
	}
	if (live.CloudInit.WriteOnly || notes.WriteOnly) && a.written("cloud_init") {
		change.before.CloudInit = live.CloudInit
	}
	power, err := change.power(live.Status)
	if err != nil {
		return err
	}

	if change.before, err = a.sparingUsed(ctx, a.prior, change, live.Volumes); err != nil {
		return err
	}
	err = d.change(ctx, &change, power, func() { commitVM(ctx, a, notes) })
	if !a.stored {
		return err
	}
	return d.refreshAfter(ctx, a.model, err, change.after.Status)
}

// change stores an update, calls stored, and waits for its effect.
func (d vmDriver) change(ctx context.Context, change *vmChange, power power, stored func()) (err error) {
	update := workload.VMUpdate{Before: change.before, After: change.after, Restart: power == powerRestart}
	id, oldNode := change.after.ID(), change.before.Status.Node
	if err := d.checkGuestSurvives(ctx, change, power); err != nil {
		return err
	}
	var found room
	if power == powerStart || power == powerRestart {
		if found, err = d.reserve(ctx, &change.before, change.after); err != nil {
			return err
		}
		update.Placement = new(d.steer(found))
	}
	released := func() {}
	if oldNode != "" && (power == powerStop || power == powerRestart) {
		released = d.releases.begin()
		defer released()
	}

	var ending string
	if len(workload.VMChanges(update.Before, update.After)) > 0 || update.Restart {
		if ending, err = d.platform.UpdateVM(ctx, update); err != nil {
			if update.Placement != nil && oldNode == "" {
				d.placer.Release(id, "")
			}
			return err
		}
	}
	stored()

	settled := power == powerKeep || power == powerLater
	if !d.wait || found.deferred || (settled && !change.changes.Has("external")) {
		return nil
	}
	if err = d.awaitPower(ctx, &change.after, ending, released); err == nil && power == powerStop {
		d.placer.Release(id, oldNode)
	}
	return err
}

// checkGuestSurvives keeps a running guest from losing a deleted disk's data, and from being stopped for one that cannot start.
func (d vmDriver) checkGuestSurvives(ctx context.Context, change *vmChange, power power) error {
	status := change.before.Status
	if err := change.checkDeletedDisks(status, power); err != nil || power != powerRestart || status.Node == "" {
		return err
	}
	obstacles, err := d.platform.Obstacles(kube.WithCache(ctx), change.before, change.after)
	if len(obstacles) > 0 {
		// The cache may be older than an object that this apply has made.
		obstacles, err = d.platform.Obstacles(ctx, change.before, change.after)
	}
	if len(obstacles) > 0 {
		return &problem{"VM could not start again", obstacles[0].Detail + " It was left running as it is."}
	}
	return err
}

// reserve makes the live check for a VM that is about to start.
func (d vmDriver) reserve(ctx context.Context, before *workload.VM, after workload.VM) (room, error) {
	plan, err := d.platform.PlanVM(kube.WithCache(ctx), before, after)
	if err != nil || plan.Unchecked != "" {
		return room{}, err
	}
	claim := capacity.Claim{Demand: plan.Demand, Hinted: isHinted(d.platform, d.placement)}
	found, err := d.findRoom(ctx, d.cluster, after.ID(), claim)
	if found.deferred && d.mustFitNow {
		d.placer.Withdraw(after.ID(), claim)
		return room{}, &problem{capacity.SummaryDoesNotFit, found.Detail}
	}
	return found, err
}

func (d vmDriver) steer(found room) workload.Placement {
	if !isHinted(d.platform, d.placement) {
		return workload.Placement{}
	}
	return workload.Placement{Node: found.Node, Hostnames: found.Required}
}

// awaitPower waits for the VM to run or stop, and leaves the last status in it.
// released, if set, is called once a new instance has met the scheduler, as the old one is gone by then.
func (d vmDriver) awaitPower(ctx context.Context, vm *workload.VM, ending string, released func()) error {
	goal := vm.String() + " to stop"
	if vm.Running {
		goal = vm.String() + " to run"
	}
	var last workload.Phase
	err := d.await(ctx, goal, func(observe workload.Observer) (err error) {
		vm.Status, err = d.platform.WaitVM(ctx, *vm, ending, func(progress workload.Progress) (bool, error) {
			if last = progress.Phase; last != workload.Working && released != nil {
				released()
			}
			return observe(progress)
		})
		return err
	})
	if err != nil && last == workload.Unschedulable {
		return fmt.Errorf("%w\n\nThe VM stays queued, and takes the GPUs as soon as they are free. To withdraw it, destroy it or set running = false", err)
	}
	return err
}

// refreshAfter fills in what the plan left unknown, from the cluster unless the wait failed.
func (d vmDriver) refreshAfter(ctx context.Context, m *vmModel, waitErr error, last workload.VMStatus) error {
	m.setStatus(last)
	if waitErr != nil {
		return waitErr
	}
	// The work is done, so a failed read must not taint it; the next refresh makes up for it.
	if _, live, err := d.readVM(ctx, m); err == nil {
		m.refresh(live, d.platform, d.session)
	}
	return nil
}

// commitVM also renews the notes, for a configuration that is now in force.
func commitVM(ctx context.Context, a *applyCall[vmModel], before vmNotes) {
	a.commit()
	a.remember(ctx, vmNotesKey, vmNotes{WriteOnly: a.written("cloud_init_wo") || (before.WriteOnly && !a.written("cloud_init"))})
}
