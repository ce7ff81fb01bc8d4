package provider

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

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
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

// poolPlanner is one ModifyPlan of a pool that is to exist.
type poolPlanner struct {
	*planCall[nodePoolModel]
	change capacity.Change
}

func (nodePool) plan(ctx context.Context, p *planCall[nodePoolModel]) error {
	if p.model == nil || len(p.replaceIfChanged(poolKeyAttributes...)) > 0 {
		return planPoolEnd(ctx, p)
	}
	if err := p.claimName(ctx, "pool "+p.model.ref().String()); err != nil {
		return err
	}
	if p.hasOnlyRemains(ctx) {
		p.remake()
	}
	hosts, err := p.hostsOf(p.model)
	if err := errors.Join(err, p.planOwner(&p.model.Owner)); err != nil {
		return err
	}
	planner := poolPlanner{planCall: p, change: capacity.Change{ID: p.model.ref().ID()}}
	if len(p.unknownAmong(poolIdentityAttributes...)) > 0 {
		planner.change.ID.Name = ""
	} else {
		p.model.ID = types.StringValue(p.model.ref().String())
	}
	if p.prior != nil {
		planner.change.Prior = p.prior.ref().ID()
	}
	if err := planner.planDefaults(ctx); err != nil {
		return err
	}
	planner.fillModel()
	if err := planner.judge(ctx, hosts); err != nil {
		return err
	}
	if err := planner.checkNewPool(ctx); err != nil {
		return err
	}
	return p.checkPoolCapacity(ctx, hosts, planner.change)
}

// checkPoolCapacity also looks where the pool's object is, which may not be where
// its VMs are: who may list pools only there would otherwise not be credited with their GPUs.
func (c *call) checkPoolCapacity(ctx context.Context, hosts *cluster, change capacity.Change) error {
	if hosts != nil && change.Action != capacity.Keep && hosts.mustSee(cmp.Or(change.ID.Namespace, change.Prior.Namespace)) {
		hosts.ledger.Forget()
	}
	return c.checkCapacity(ctx, hosts, change)
}

// planDefaults fills in what a new pool would get in place of the lines that have been deleted.
func (p *poolPlanner) planDefaults(ctx context.Context) error {
	if len(p.deleted) == 0 {
		return nil
	}
	if p.offline || !p.raw.IsFullyKnown() {
		p.knownAfterApply(p.deleted...)
		return nil
	}
	platform, err := p.requirePoolPlatform(ctx, p.model)
	if err != nil {
		return err
	}
	defaults, err := platform.PoolDefaults(ctx, p.model.pool())
	if err != nil {
		return err
	}
	// The size is left to fillModel.
	fresh := *p.model
	fresh.refresh(platform.Name(), defaults)
	fresh.Replicas, fresh.Autoscaling = p.model.Replicas, p.model.Autoscaling
	p.takeDefaults(ctx, &fresh)
	return nil
}

// fillModel plans what follows from the configuration alone.
func (p *poolPlanner) fillModel() {
	m := p.model
	p.exclusive([]string{"replicas"}, []string{"autoscaling"}, func() { m.Autoscaling = nil })
	p.exclusive([]string{"autoscaling"}, []string{"replicas"}, func() { m.Replicas = types.Int64Null() })
	p.planSize(&m.InstanceType, &m.CPU, &m.Memory)
	if m.Replicas.IsNull() && m.Autoscaling == nil && !p.written("replicas") && !p.written("autoscaling") {
		m.Replicas = types.Int64Value(1)
		p.settle("autoscaling")
	}
	if p.prior != nil && !p.prior.InstanceType.IsNull() && m.InstanceType.IsNull() && (m.CPU.IsNull() || m.Memory.IsNull()) {
		p.knownAfterApply("cpu", "memory")
	}
}

// judge asks the platform, and leaves in p.change what the pool does to the hosts.
func (p *poolPlanner) judge(ctx context.Context, hosts *cluster) error {
	after := p.model.pool()
	var before *workload.Pool
	if p.prior != nil {
		before = new(p.storedPool(ctx, p.prior))
		if changes := workload.PoolChanges(*before, after); p.raw.IsFullyKnown() && !slices.ContainsFunc(changes, isNotOwner) {
			p.notify(p.recallPool(ctx).Notices...)
			return p.checkSettingsOf(p.model.Platform.ValueString())
		}
	}
	if unknown := p.unknownAmong(poolClaimAttributes...); len(unknown) > 0 || p.offline {
		p.postpone(strings.Join(unknown, " and ") + " will not be known until apply")
		return nil
	}
	platform, err := p.choosePlatform(ctx)
	if platform == nil || err != nil {
		return err
	}
	plan, err := platform.PlanPool(ctx, before, after)
	if blocking := p.warnOfMissing(after.PoolRef, err); blocking != nil {
		return blocking
	}
	if _, missing := errors.AsType[*workload.MissingError](err); err != nil && !missing {
		p.postpone("some of its settings will not be known until apply")
		return nil
	}
	if p.model.GuestNodeSelector = plan.GuestSelector; len(p.unknownAmong("cozystack.roles")) > 0 {
		p.knownAfterApply("guest_node_selector")
	}
	if err := checkPolicy(p.planCall, after.PoolRef, plan.Replacing); err != nil {
		return err
	}
	p.notify(plan.Notices...)
	err = p.claimFor(ctx, hosts, poolStep{before: before, after: after, plan: plan}, &p.change)
	if missing, ok := errors.AsType[*workload.MissingError](err); ok {
		p.change.Reason = "its size cannot be read: " + missing.Cause.Error()
	}
	return p.warnOfMissing(after.PoolRef, err)
}

func isNotOwner(attribute string) bool { return attribute != "owner" }

// postpone leaves the pool to the plan that Terraform makes again during apply.
func (p *poolPlanner) postpone(reason string) {
	p.change.Action, p.change.Reason = capacity.Unknown, reason
	p.knownAfterApply("guest_node_selector")
}

// choosePlatform returns nil, having postponed the pool, if there is no platform to ask yet.
func (p *poolPlanner) choosePlatform(ctx context.Context) (workload.PoolPlatform, error) {
	ref := p.model.ref()
	platform, err := p.poolPlatform(ctx, p.model.Platform.ValueString(), ref)
	if err != nil {
		return nil, err
	}
	var served []workload.PoolPlatform
	for _, candidate := range platformsOf[workload.PoolPlatform](p.platforms) {
		// Without a cluster, a platform's own settings tell which is meant.
		if platform == nil && p.filled(candidate.Name()) {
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
	p.model.Platform = types.StringValue(platform.Name())
	p.settle(without(workload.PoolAttributes, platform.PoolSettings())...)
	return platform, p.checkSettingsOf(platform.Name())
}

// checkSettingsOf refuses the attributes that a platform cannot honour.
func (p *poolPlanner) checkSettingsOf(name string) error {
	if p.offline {
		return nil
	}
	for _, platform := range platformsOf[workload.PoolPlatform](p.platforms) {
		if platform.Name() == name {
			return p.refuseUnsupported(name, without(workload.PoolAttributes, platform.PoolSettings()))
		}
	}
	return nil
}

// checkPolicy refuses or announces a change that replaces a pool's nodes. A policy that is not known yet is left to apply.
func checkPolicy(p *planCall[nodePoolModel], pool workload.PoolRef, replacing []string) error {
	changed := strings.Join(replacing, ", ")
	switch {
	case len(replacing) == 0:
		return nil
	case p.text("update_policy") == poolPolicyRoll || len(p.unknownAmong("update_policy")) > 0:
		p.warn(fmt.Sprintf("Nodes of pool %s will be replaced", pool), fmt.Sprintf("The change to %s drains every node, and replaces or restarts it.", changed))
		return nil
	}
	return &problem{summaryReplacesNodes, fmt.Sprintf(
		"The change to %s would drain every node of %s and replace or restart it, and update_policy is \"refuse\". "+
			"Set update_policy = \"roll\" to allow that, or undo the change.", changed, pool)}
}

// poolStep is a create or an update, with the platform's view of it. before is nil for a create.
type poolStep struct {
	before *workload.Pool
	after  workload.Pool
	plan   workload.PoolPlan
}

// rollout is nil unless the step replaces nodes.
func (s poolStep) rollout() *capacity.Rollout {
	if len(s.plan.Replacing) == 0 {
		return nil
	}
	return s.plan.Rollout
}

// sizes returns how much the least and the most number of nodes rise.
func (s poolStep) sizes() (least, most int) {
	least, most = s.after.Bounds()
	if s.before != nil {
		wasLeast, wasMost := s.before.Bounds()
		least, most = least-wasLeast, most-wasMost
	}
	return least, most
}

func (s poolStep) grows() bool {
	least, most := s.sizes()
	return least > 0 || most > 0 || s.rollout() != nil
}

// claimFor fills in the change's Action, with its Claim or Reason.
func (c *call) claimFor(ctx context.Context, hosts *cluster, step poolStep, change *capacity.Change) error {
	least, most := step.after.Bounds()
	if most == 0 {
		// It claims nothing now, but new GPU names are still checked where its hosts are in sight.
		newNames := step.before == nil || !maps.Equal(step.before.GPUs, step.after.GPUs)
		if change.Action = capacity.Stop; newNames && c.outOfSight(hosts, step.plan) == "" {
			change.Claim.Demand = capacity.Demand{GPUs: step.after.GPUs, Namespace: step.plan.Node.Namespace, Passthrough: true}
		}
		return nil
	}
	if moreLeast, moreMost := step.sizes(); moreLeast == 0 && moreMost == 0 && step.rollout() == nil {
		return nil
	}
	demand, unchecked, err := c.nodeDemand(ctx, hosts, step.plan)
	switch {
	case unchecked == "":
		change.Action = capacity.Start
		change.Claim = capacity.Claim{Demand: demand, Replicas: least, MaxReplicas: step.after.Autoscaling.Max, Rollout: step.rollout()}
	case step.before == nil || step.rollout() != nil:
		change.Action, change.Reason = capacity.Unknown, unchecked
	default:
		change.Action, change.Claim = capacity.Resize, capacity.Claim{Replicas: least, MaxReplicas: step.after.Autoscaling.Max}
		if step.grows() {
			change.Reason = unchecked
		}
	}
	return err
}

// outOfSight says why the hosts of a pool cannot be looked at, if they cannot.
func (c *call) outOfSight(hosts *cluster, plan workload.PoolPlan) string {
	if plan.Unchecked == "" && plan.External && hosts == c.cluster {
		return "its nodes run in another cluster. Name a connection to that one in the provider's infra_clusters and the pool's infra_cluster"
	}
	return plan.Unchecked
}

// nodeDemand estimates the launcher pod of one node, or says why it cannot.
func (c *call) nodeDemand(ctx context.Context, hosts *cluster, plan workload.PoolPlan) (demand capacity.Demand, unchecked string, err error) {
	if unchecked := c.outOfSight(hosts, plan); unchecked != "" {
		return demand, unchecked, nil
	}
	demand, err = hosts.launchers.Demand(ctx, plan.Node)
	if missing, ok := errors.AsType[*launcher.NotFoundError](err); ok {
		return demand, "", &workload.MissingError{Attribute: "instance_type", Cause: missing}
	}
	if apierrors.IsForbidden(err) {
		return demand, "its instance type may not be read", nil
	}
	return demand, "", err
}
