package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/admission"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func (kind) Create(ctx context.Context, a *lifecycle.ApplyCall[Model]) error {
	return applyPool(ctx, a, workload.PoolStep{After: a.Model.pool()})
}

func (kind) Update(ctx context.Context, a *lifecycle.ApplyCall[Model]) error {
	step := workload.PoolStep{Before: new(storedPool(ctx, a.Call, a.Prior)), After: a.Model.pool()}
	if len(workload.PoolChanges(*step.Before, step.After)) == 0 {
		a.Model.GuestNodeSelector = a.Prior.GuestNodeSelector
		return nil
	}
	return applyPool(ctx, a, step)
}

func applyPool(ctx context.Context, a *lifecycle.ApplyCall[Model], step workload.PoolStep) error {
	platform, err := requirePoolPlatform(ctx, a.Session, a.Model)
	if err != nil {
		return err
	}
	hosts, err := hostsOf(a.Session, a.Model)
	if err != nil {
		return err
	}
	found, err := admitPool(ctx, a.Call, platform, hosts, &step)
	if err != nil {
		return err
	}
	// Only now, or the search for room would have waited for this very change.
	if step.Releases() {
		defer hosts.Admission.Releases.Begin()()
	}

	var stored workload.Pool
	if step.Before == nil {
		stored, err = platform.CreatePool(ctx, step.After)
	} else {
		stored, err = platform.UpdatePool(ctx, *step.Before, step.After)
	}
	if stored.UID == "" {
		hosts.Admission.Placer.Release(step.After.ID(), "")
		return err
	}
	a.Model.refresh(platform.Name(), stored)
	storePoolState(ctx, a.Call, stored)
	a.MarkStored()
	if err != nil || found.Deferred || !a.Model.Wait.ValueBool() || !step.MovesNodes() {
		return err
	}
	return awaitPool(ctx, a.Call, platform, hosts, stored, step.Rollout())
}

// admitPool is the live check, which comes before anything is written. It fills in the step's plan.
func admitPool(ctx context.Context, c *lifecycle.Call, platform workload.PoolPlatform, hosts *connection.Cluster, step *workload.PoolStep) (found admission.Room, err error) {
	if step.Before != nil && !slices.ContainsFunc(workload.PoolChanges(*step.Before, step.After), isNotOwner) {
		return admission.Room{}, nil
	}
	step.Plan, err = platform.PlanPool(ctx, step.Before, step.After)
	if err != nil || !step.Grows() {
		return admission.Room{}, err
	}
	var change model.Change
	if err := claimFor(ctx, c, hosts, *step, &change); err != nil || change.Action != model.Start {
		return admission.Room{}, err
	}
	return hosts.Admission.FindRoom(ctx, c.CapacityPolicy(), step.After.ID(), change.Claim)
}

// awaitPool waits for the nodes, and adds what the scheduler says of them, which no platform reports.
func awaitPool(ctx context.Context, c *lifecycle.Call, platform workload.PoolPlatform, hosts *connection.Cluster, pool workload.Pool, rollout *model.Rollout) error {
	workers, err := watchWorkers(ctx, c, hosts, pool.Status.Workers)
	if err != nil {
		return err
	}
	least, _ := pool.Bounds()
	var last workload.Phase
	err = hosts.Admission.Await(ctx, "the nodes of "+pool.String(), func(observe workload.Observer) error {
		pool.Status, err = platform.WaitPool(ctx, pool, func(progress workload.Progress) (bool, error) {
			if seen := workers.Survey(); seen.Unschedulable != "" && progress.Phase == workload.Working {
				progress.Detail = seen.Unschedulable + " (" + progress.Detail + ")"
				if isStuck(seen, least, rollout) {
					progress.Phase = workload.Unschedulable
				}
			}
			last = progress.Phase
			return observe(progress)
		})
		storePoolState(ctx, c, pool)
		return err
	})
	if err != nil && last == workload.Unschedulable {
		return fmt.Errorf("%w\n\nEach missing node stays queued, and takes the GPUs as soon as they are free. To withdraw them, shrink the pool or destroy it", err)
	}
	return err
}

// isStuck judges a pool that has a node without a host.
func isStuck(seen launcher.Survey, least int, rollout *model.Rollout) bool {
	switch {
	case seen.Leaving > 0:
		return false
	case rollout == nil:
		// Nodes beyond the minimum are the autoscaler's concern.
		return seen.Placed < least
	default:
		// Where several nodes move at once, a new one may rightly wait for the GPUs of an old one that is still draining.
		return rollout.Surge+rollout.Unavailable <= 1
	}
}

// watchWorkers finds none where they are in a cluster to which there is no connection.
func watchWorkers(ctx context.Context, c *lifecycle.Call, hosts *connection.Cluster, workers workload.Workers) (launcher.Workers, error) {
	if workers.External && hosts == c.Cluster {
		return launcher.Workers{}, nil
	}
	return hosts.Launchers.WatchWorkers(ctx, workers)
}

func (kind) Delete(ctx context.Context, d *lifecycle.StateCall[Model]) error {
	platform, err := requirePoolPlatform(ctx, d.Session, d.Model)
	if err != nil {
		return err
	}
	hosts, _ := hostsOf(d.Session, d.Model)
	defer hosts.Admission.Releases.Begin()()
	pool, err := platform.ReadPool(ctx, d.Model.ref(), d.Model.uid())
	switch {
	case errors.Is(err, workload.ErrReplaced):
		return nil
	case errors.Is(err, workload.ErrGone):
		pool = d.Model.pool() // Parts of it may remain.
	case err != nil:
		return err
	}
	workers, err := watchWorkers(ctx, d.Call, hosts, pool.Status.Workers)
	if err != nil {
		return err
	}
	err = hosts.Admission.Await(ctx, "the nodes of "+pool.String()+" to go", func(observe workload.Observer) error {
		if err := platform.DeletePool(ctx, pool, observe); err != nil {
			return err
		}
		return workers.AwaitGone(ctx, observe)
	})
	if err == nil {
		hosts.Admission.Placer.Release(pool.ID(), "")
	}
	return err
}
