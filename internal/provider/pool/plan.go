package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const summaryReplacesNodes = "Change would replace the pool's nodes"

var (
	poolIdentityAttributes = []string{"namespace", "cluster", "name"}
	// A change to one of poolKeyAttributes makes another pool.
	poolKeyAttributes = slices.Concat(poolIdentityAttributes, []string{"platform"})
	// poolClaimAttributes must all be known before a pool can be judged.
	poolClaimAttributes = slices.Concat(poolKeyAttributes, []string{
		"infra_cluster", "replicas", "autoscaling", "gpus", "instance_type", "cpu", "memory", "node_selector", "rollout",
		"hypershift.upgrade_type", "hypershift.guaranteed_resources", "cluster_api.openstack.flavor",
	})
)

// planner is one ModifyPlan of a pool that is to exist.
type planner struct {
	*lifecycle.PlanCall[Model]
	change model.Change
}

func (kind) Plan(ctx context.Context, p *lifecycle.PlanCall[Model]) error {
	if p.Model == nil || len(p.ReplaceIfChanged(poolKeyAttributes...)) > 0 {
		return planPoolEnd(ctx, p)
	}
	if err := p.ClaimName(ctx, "pool "+p.Model.ref().String()); err != nil {
		return err
	}
	if p.HasOnlyLeftovers(ctx) {
		p.PlanRecreate()
	}
	hosts, err := hostsOf(p.Session, p.Model)
	if err := errors.Join(err, p.PlanOwner(&p.Model.Owner)); err != nil {
		return err
	}
	planner := planner{PlanCall: p, change: model.Change{ID: p.Model.ref().ID()}}
	if len(p.UnknownAmong(poolIdentityAttributes...)) > 0 {
		planner.change.ID.Name = ""
	} else {
		p.Model.ID = types.StringValue(p.Model.ref().String())
	}
	if p.Prior != nil {
		planner.change.Prior = p.Prior.ref().ID()
	}
	if err := planner.planDefaults(ctx); err != nil {
		return err
	}
	planner.fillModel()
	if err := planner.checkWithPlatform(ctx, hosts); err != nil {
		return err
	}
	if err := planner.checkNewPool(ctx); err != nil {
		return err
	}
	return checkPoolCapacity(ctx, p.Call, hosts, planner.change)
}

// checkPoolCapacity also looks where the pool's object is, which may not be where
// its VMs are: who may list pools only there would otherwise not be credited with their GPUs.
func checkPoolCapacity(ctx context.Context, c *lifecycle.Call, hosts *connection.Cluster, change model.Change) error {
	if hosts != nil && change.Action != model.Keep {
		hosts.Admission.CoverNamespace(cmp.Or(change.ID.Namespace, change.Prior.Namespace))
	}
	return c.CheckCapacity(ctx, hosts, change)
}

// planDefaults fills in what a new pool would get in place of the lines that have been deleted.
func (p *planner) planDefaults(ctx context.Context) error {
	if len(p.Deleted) == 0 {
		return nil
	}
	if p.Offline || !p.Raw.IsFullyKnown() {
		p.KnownAfterApply(p.Deleted...)
		return nil
	}
	platform, err := requirePoolPlatform(ctx, p.Session, p.Model)
	if err != nil {
		return err
	}
	defaults, err := platform.PoolDefaults(ctx, p.Model.pool())
	if err != nil {
		return err
	}
	// The size is left to fillModel.
	fresh := *p.Model
	fresh.refresh(platform.Name(), defaults)
	fresh.Replicas, fresh.Autoscaling = p.Model.Replicas, p.Model.Autoscaling
	p.TakeDefaults(ctx, &fresh)
	return nil
}

// fillModel plans what follows from the configuration alone.
func (p *planner) fillModel() {
	m := p.Model
	p.Exclusive([]string{"replicas"}, []string{"autoscaling"}, func() { m.Autoscaling = nil })
	p.Exclusive([]string{"autoscaling"}, []string{"replicas"}, func() { m.Replicas = types.Int64Null() })
	p.PlanSize(&m.InstanceType, &m.CPU, &m.Memory)
	if m.Replicas.IsNull() && m.Autoscaling == nil && !p.Written("replicas") && !p.Written("autoscaling") {
		m.Replicas = types.Int64Value(1)
		p.PlanNull("autoscaling")
	}
	if p.Prior != nil && !p.Prior.InstanceType.IsNull() && m.InstanceType.IsNull() && (m.CPU.IsNull() || m.Memory.IsNull()) {
		p.KnownAfterApply("cpu", "memory")
	}
}

// checkWithPlatform asks the platform, and leaves in p.change what the pool does to the hosts.
func (p *planner) checkWithPlatform(ctx context.Context, hosts *connection.Cluster) error {
	after := p.Model.pool()
	var before *workload.Pool
	if p.Prior != nil {
		before = new(storedPool(ctx, p.Call, p.Prior))
		if changes := workload.PoolChanges(*before, after); p.Raw.IsFullyKnown() && !slices.ContainsFunc(changes, isNotOwner) {
			p.WarnAll(loadPoolState(ctx, p.Call).Notices...)
			return p.checkSettingsOf(p.Model.Platform.ValueString())
		}
	}
	if unknown := p.UnknownAmong(poolClaimAttributes...); len(unknown) > 0 || p.Offline {
		p.postpone(strings.Join(unknown, " and ") + " will not be known until apply")
		return nil
	}
	platform, err := p.choosePlatform(ctx)
	if platform == nil || err != nil {
		return err
	}
	plan, err := platform.PlanPool(ctx, before, after)
	if blocking := p.WarnOfMissing(after.PoolRef, err); blocking != nil {
		return blocking
	}
	if _, missing := errors.AsType[*workload.MissingError](err); err != nil && !missing {
		p.postpone("some of its settings will not be known until apply")
		return nil
	}
	p.Model.GuestNodeSelector = plan.GuestSelector
	if len(p.UnknownAmong("cozystack.roles")) > 0 {
		p.KnownAfterApply("guest_node_selector")
	}
	if err := checkPolicy(p.PlanCall, after.PoolRef, plan.Replacing); err != nil {
		return err
	}
	p.WarnAll(plan.Notices...)
	err = claimFor(ctx, p.Call, hosts, workload.PoolStep{Before: before, After: after, Plan: plan}, &p.change)
	if missing, ok := errors.AsType[*workload.MissingError](err); ok {
		p.change.Reason = "its size cannot be read: " + missing.Cause.Error()
	}
	return p.WarnOfMissing(after.PoolRef, err)
}

func isNotOwner(attribute string) bool { return attribute != "owner" }

// postpone leaves the pool to the plan that Terraform makes again during apply.
func (p *planner) postpone(reason string) {
	p.change.Action, p.change.Reason = model.Unknown, reason
	p.KnownAfterApply("guest_node_selector")
}

// ChoosePlatform returns nil, having postponed the pool, if there is no platform to ask yet.
func (p *planner) choosePlatform(ctx context.Context) (workload.PoolPlatform, error) {
	ref := p.Model.ref()
	platform, err := poolPlatform(ctx, p.Session, p.Model.Platform.ValueString(), ref)
	if err != nil {
		return nil, err
	}
	var served []workload.PoolPlatform
	for _, candidate := range connection.PlatformsOf[workload.PoolPlatform](p.Cluster.Platforms) {
		// Without a cluster, a platform's own settings tell which is meant.
		if platform == nil && p.Filled(candidate.Name()) {
			platform = candidate
		}
		if platform != nil && platform != candidate {
			continue
		}
		if ok, err := candidate.ServesPools(ctx); err != nil {
			return nil, err
		} else if ok {
			served = append(served, candidate)
		}
	}
	if platform == nil && len(served) == 1 {
		platform = served[0]
	}
	switch {
	case platform == nil:
		p.postpone(fmt.Sprintf("cluster %s/%s does not exist yet, and platform is not set", ref.Namespace, ref.Cluster))
		return nil, nil
	case !slices.Contains(served, platform):
		p.postpone(fmt.Sprintf("the API of platform %s is not installed yet", platform.Name()))
		return nil, p.checkSettingsOf(platform.Name())
	}
	p.Model.Platform = types.StringValue(platform.Name())
	p.PlanNull(workload.Without(workload.PoolAttributes, platform.PoolSettings())...)
	return platform, p.checkSettingsOf(platform.Name())
}

// checkSettingsOf refuses the attributes that a platform cannot honour.
func (p *planner) checkSettingsOf(name string) error {
	if p.Offline {
		return nil
	}
	for _, platform := range connection.PlatformsOf[workload.PoolPlatform](p.Cluster.Platforms) {
		if platform.Name() == name {
			return p.RefuseUnsupported(name, workload.Without(workload.PoolAttributes, platform.PoolSettings()))
		}
	}
	return nil
}

// checkPolicy refuses or announces a change that replaces a pool's nodes. A policy that is not known yet is left to apply.
func checkPolicy(p *lifecycle.PlanCall[Model], pool workload.PoolRef, replacing []string) error {
	changed := strings.Join(replacing, ", ")
	switch {
	case len(replacing) == 0:
		return nil
	case p.Text("update_policy") == poolPolicyRoll || len(p.UnknownAmong("update_policy")) > 0:
		p.Warn(fmt.Sprintf("Nodes of pool %s will be replaced", pool), fmt.Sprintf("The change to %s drains every node, and replaces or restarts it.", changed))
		return nil
	}
	return workload.Refuse(summaryReplacesNodes, fmt.Sprintf(
		"The change to %s would drain every node of %s and replace or restart it, and update_policy is \"refuse\". "+
			"Set update_policy = \"roll\" to allow that, or undo the change.", changed, pool))
}

// claimFor fills in the change's Action, with its Claim or Reason.
func claimFor(ctx context.Context, c *lifecycle.Call, hosts *connection.Cluster, step workload.PoolStep, change *model.Change) error {
	least, most := step.After.Bounds()
	if most == 0 {
		// It claims nothing now, but new GPU names are still checked where its hosts are in sight.
		newNames := step.Before == nil || !maps.Equal(step.Before.GPUs, step.After.GPUs)
		change.Action = model.Stop
		if newNames && outOfSight(c, hosts, step.Plan) == "" {
			change.Claim.Demand = model.Demand{GPUs: step.After.GPUs, Namespace: step.Plan.Node.Namespace, Passthrough: true}
		}
		return nil
	}
	if moreLeast, moreMost := step.Sizes(); moreLeast == 0 && moreMost == 0 && step.Rollout() == nil {
		return nil
	}
	demand, unchecked, err := nodeDemand(ctx, c, hosts, step.Plan)
	switch {
	case unchecked == "":
		change.Action = model.Start
		change.Claim = model.Claim{Demand: demand, Replicas: least, MaxReplicas: step.After.Autoscaling.Max, Rollout: step.Rollout()}
	case step.Before == nil || step.Rollout() != nil:
		change.Action, change.Reason = model.Unknown, unchecked
	default:
		change.Action, change.Claim = model.Resize, model.Claim{Replicas: least, MaxReplicas: step.After.Autoscaling.Max}
		if step.Grows() {
			change.Reason = unchecked
		}
	}
	return err
}

// outOfSight says why the hosts of a pool cannot be looked at, if they cannot.
func outOfSight(c *lifecycle.Call, hosts *connection.Cluster, plan workload.PoolPlan) string {
	if plan.Unchecked == "" && plan.External && hosts == c.Cluster {
		return "its nodes run in another cluster. Name a connection to that one in the provider's infra_clusters and the pool's infra_cluster"
	}
	return plan.Unchecked
}

// nodeDemand estimates the launcher pod of one node, or says why it cannot.
func nodeDemand(ctx context.Context, c *lifecycle.Call, hosts *connection.Cluster, plan workload.PoolPlan) (demand model.Demand, unchecked string, err error) {
	if unchecked := outOfSight(c, hosts, plan); unchecked != "" {
		return demand, unchecked, nil
	}
	demand, err = hosts.Launchers.Demand(ctx, plan.Node)
	if missing, ok := errors.AsType[*launcher.NotFoundError](err); ok {
		return demand, "", &workload.MissingError{Attribute: "instance_type", Cause: missing}
	}
	if apierrors.IsForbidden(err) {
		return demand, "its instance type may not be read", nil
	}
	return demand, "", err
}
