package vm

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/admission"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// driver carries out changes to one VM.
type driver struct {
	*lifecycle.Call
	platform  workload.VMPlatform
	placement string
	wait      bool
	// mustFitNow rules out queueing for GPUs that the rest of an apply would release.
	mustFitNow bool
}

func driverFor(a *lifecycle.ApplyCall[Model], platform workload.VMPlatform) driver {
	return driver{Call: a.Call, platform: platform, placement: a.Model.Placement.ValueString(), wait: a.Model.Wait.ValueBool()}
}

func (kind) Create(ctx context.Context, a *lifecycle.ApplyCall[Model]) error {
	platform, err := vmPlatform(ctx, a.Cluster, a.Model.Platform.ValueString())
	if err != nil {
		return err
	}
	d := driverFor(a, platform)
	a.Model.Platform = types.StringValue(platform.Name())
	vm := a.Model.vm()
	vm.CloudInit.UserData += userDataOf(a.Text("cloud_init_wo"))

	var found admission.Room
	if vm.Running {
		if found, err = d.reserve(ctx, nil, vm); err != nil {
			return err
		}
	}
	vm, err = platform.CreateVM(ctx, vm, d.placementFor(found))
	if vm.UID == "" {
		a.Cluster.Admission.Placer.Release(a.Model.vm().ID(), "")
		return err
	}
	markStored(ctx, a, privateState{})
	a.Model.refresh(vm, platform, a.Session)
	if err != nil || !d.wait || found.Deferred {
		a.Unconfirmed.Store(vm.String(), unconfirmedVM{platform, vm, found.Deferred})
		return err
	}
	err = d.awaitPower(ctx, &vm, "", nil)
	return d.refreshAfter(ctx, a.Model, err, vm.Status)
}

func (kind) Update(ctx context.Context, a *lifecycle.ApplyCall[Model]) error {
	platform, live, err := readVM(ctx, a.Cluster, a.Prior)
	if err != nil {
		return err
	}
	d := driverFor(a, platform)
	var private privateState
	a.LoadPrivate(ctx, privateKey, &private)
	change := newVMChange(a.Prior, a.Model, a.Configuration, private)
	change.Before.Status, change.After.Status = live.Status, live.Status
	// Someone may have stopped or started it since the plan. Only a planned change of power overrules them.
	change.Before.Running = live.Running
	if !change.Changes.Has("running") {
		change.After.Running = live.Running
	}
	if (live.CloudInit.WriteOnly || private.WriteOnly) && a.Written("cloud_init") {
		change.Before.CloudInit = live.CloudInit
	}
	power, err := change.Power(live.Status)
	if err != nil {
		return err
	}

	if change.Before, err = sparingUsed(ctx, a.Call, a.Prior, change, live.Volumes); err != nil {
		return err
	}
	err = d.change(ctx, &change, power, func() { markStored(ctx, a, private) })
	if !a.Stored {
		return err
	}
	return d.refreshAfter(ctx, a.Model, err, change.After.Status)
}

// change stores an update, calls stored, and waits for its effect.
func (d driver) change(ctx context.Context, change *workload.VMChange, power workload.Power, stored func()) (err error) {
	update := workload.VMUpdate{Before: change.Before, After: change.After, Restart: power == workload.PowerRestart}
	id, oldNode := change.After.ID(), change.Before.Status.Node
	if err := d.checkGuestSurvives(ctx, change, power); err != nil {
		return err
	}
	var found admission.Room
	if power == workload.PowerStart || power == workload.PowerRestart {
		if found, err = d.reserve(ctx, &change.Before, change.After); err != nil {
			return err
		}
		update.Placement = new(d.placementFor(found))
	}
	released := func() {}
	if oldNode != "" && (power == workload.PowerStop || power == workload.PowerRestart) {
		released = d.Cluster.Admission.Releases.Begin()
		defer released()
	}

	var ending string
	if len(workload.VMChanges(update.Before, update.After)) > 0 || update.Restart {
		if ending, err = d.platform.UpdateVM(ctx, update); err != nil {
			if update.Placement != nil && oldNode == "" {
				d.Cluster.Admission.Placer.Release(id, "")
			}
			return err
		}
	}
	stored()

	settled := power == workload.PowerKeep || power == workload.PowerLater
	if !d.wait || found.Deferred || (settled && !change.Changes.Has("external")) {
		return nil
	}
	err = d.awaitPower(ctx, &change.After, ending, released)
	if err == nil && power == workload.PowerStop {
		d.Cluster.Admission.Placer.Release(id, oldNode)
	}
	return err
}

// checkGuestSurvives keeps a running guest from losing a deleted disk's data, and from being stopped for one that cannot start.
func (d driver) checkGuestSurvives(ctx context.Context, change *workload.VMChange, power workload.Power) error {
	status := change.Before.Status
	if err := change.CheckDeletedDisks(status, power); err != nil || power != workload.PowerRestart || status.Node == "" {
		return err
	}
	obstacles, err := d.platform.Obstacles(kube.WithCache(ctx), change.Before, change.After)
	if len(obstacles) > 0 {
		// The cache may be older than an object that this apply has made.
		obstacles, err = d.platform.Obstacles(ctx, change.Before, change.After)
	}
	if len(obstacles) > 0 {
		return workload.Refuse("VM could not start again", obstacles[0].Detail+" It was left running as it is.")
	}
	return err
}

// reserve makes the live check for a VM that is about to start.
func (d driver) reserve(ctx context.Context, before *workload.VM, after workload.VM) (admission.Room, error) {
	plan, err := d.platform.PlanVM(kube.WithCache(ctx), before, after)
	if err != nil || plan.Unchecked != "" {
		return admission.Room{}, err
	}
	claim := model.Claim{Demand: plan.Demand, Hinted: isHinted(d.platform, d.placement)}
	found, err := d.Cluster.Admission.FindRoom(ctx, d.CapacityPolicy(), after.ID(), claim)
	if found.Deferred && d.mustFitNow {
		d.Cluster.Admission.Placer.Withdraw(after.ID(), claim)
		return admission.Room{}, workload.Refuse(model.SummaryDoesNotFit, found.Detail)
	}
	return found, err
}

func (d driver) placementFor(found admission.Room) workload.Placement {
	if !isHinted(d.platform, d.placement) {
		return workload.Placement{}
	}
	return workload.Placement{Node: found.Node, Hostnames: found.Required}
}

// awaitPower waits for the VM to run or stop, and leaves the last status in it.
// released, if set, is called once a new instance has met the scheduler, as the old one is gone by then.
func (d driver) awaitPower(ctx context.Context, vm *workload.VM, ending string, released func()) error {
	goal := vm.String() + " to stop"
	if vm.Running {
		goal = vm.String() + " to run"
	}
	var last workload.Phase
	err := d.Cluster.Admission.Await(ctx, goal, func(observe workload.Observer) (err error) {
		vm.Status, err = d.platform.WaitVM(ctx, *vm, ending, func(progress workload.Progress) (bool, error) {
			last = progress.Phase
			if last != workload.Working && released != nil {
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
func (d driver) refreshAfter(ctx context.Context, m *Model, waitErr error, last workload.VMStatus) error {
	m.setStatus(last)
	if waitErr != nil {
		return waitErr
	}
	// The work is done, so a failed read must not taint it; the next refresh makes up for it.
	if _, live, err := readVM(ctx, d.Cluster, m); err == nil {
		m.refresh(live, d.platform, d.Session)
	}
	return nil
}

// markStored also renews the private, for a configuration that is now in force.
func markStored(ctx context.Context, a *lifecycle.ApplyCall[Model], before privateState) {
	a.MarkStored()
	a.StorePrivate(ctx, privateKey, privateState{WriteOnly: a.Written("cloud_init_wo") || (before.WriteOnly && !a.Written("cloud_init"))})
}
