package pool

import (
	"context"
	"fmt"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// poolOwnSettings may differ in a replacement although nobody named them: they follow the cluster or the pool's GPUs.
var poolOwnSettings = []string{
	"owner", "hypershift.release_image", "cluster_api.version", "cluster_api.guest_gpu_resource", "cozystack.gpu_operator",
}

// planPoolEnd plans a destroy, or the first half of a replacement. The lifecycle goes on to plan the new pool.
func planPoolEnd(ctx context.Context, p *lifecycle.PlanCall[Model]) error {
	if _, most := p.Prior.pool().Bounds(); p.Model != nil && most > 0 {
		if err := checkPolicy(p, p.Prior.ref(), p.Causes); err != nil {
			return err
		}
		// Apply destroys the pool before it plans again, so the policy cannot be left to it.
		if len(p.UnknownAmong("update_policy")) > 0 {
			return workload.Invalid("update_policy", "it must be known at plan to allow the replacement of %s", p.Prior.ref())
		}
	}
	// A pool whose connection has left the provider block must still be able to go.
	hosts, _ := hostsOf(p.Session, p.Prior)
	return checkPoolCapacity(ctx, p.Call, hosts, model.Change{Prior: p.Prior.ref().ID(), Action: model.Destroy})
}

// checkNewPool finds what would keep a new pool from being made, and what its predecessor has that it would not get.
func (p *planner) checkNewPool(ctx context.Context) error {
	p.RequireKnown(slices.Concat(poolClaimAttributes, []string{"disk", "networks", "hypershift", "cluster_api"})...)
	if p.Prior != nil || p.Offline || p.InApply() || len(p.UnknownAmong(poolKeyAttributes...)) > 0 {
		return nil
	}
	ref := p.Model.ref()
	platform, err := poolPlatform(ctx, p.Session, p.Model.Platform.ValueString(), ref)
	var found bool
	if platform != nil {
		found, err = platform.ServesPools(ctx)
		if found {
			found, err = platform.HasCluster(ctx, workload.Ref{Namespace: ref.Namespace, Name: ref.Cluster})
		}
	}
	switch {
	case err != nil:
		return err
	case !found:
		p.Obstacles = append(p.Obstacles, fmt.Sprintf("There is no cluster %q in namespace %s.", ref.Cluster, ref.Namespace))
		return nil
	case p.Predecessor == nil:
		return nil
	}
	_, err = platform.ReadPool(ctx, ref, "")
	p.NameTaken = err == nil
	if workload.UnlessGone(err) != nil {
		return err
	}
	return p.checkCarriedOver(ctx, platform)
}

// checkCarriedOver refuses a replacement that would lose settings which the plan does not show.
func (p *planner) checkCarriedOver(ctx context.Context, platform workload.PoolPlatform) error {
	old := p.Predecessor.Model
	if old.ref() == p.Model.ref() {
		p.Warn(fmt.Sprintf("Nodes of pool %s will be replaced", old.ref()), "The pool is destroyed with all its nodes, and then made again.")
	}
	// No setting carries over to another platform.
	if old.Platform.ValueString() != platform.Name() {
		return nil
	}
	successor, err := platform.PoolDefaults(ctx, p.Model.pool())
	if err != nil {
		return err
	}
	var unmodelled []string
	if inspector, ok := platform.(workload.PoolInspector); ok {
		if unmodelled, err = inspector.UnmodelledOfPool(ctx, old.pool()); err != nil {
			return workload.UnlessGone(err)
		}
	}
	changes := workload.Without(workload.PoolChanges(old.pool(), successor), poolOwnSettings)
	return lifecycle.RefuseDropping(old.ref(), p.UnnamedAmong(ctx, changes), unmodelled)
}
