package node

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/nvidia"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

type partitionKind struct{}

// Partition is gpu_partition.
var Partition lifecycle.Kind[partitionModel] = partitionKind{}

var partitionSettings = []string{"nodes", "node_selector", "mig", "time_slicing", "mps"}

func (partitionKind) Describe() lifecycle.Description {
	return lifecycle.Description{
		Name: "partition", Timeout: nodeTimeout, MutableIdentity: true,
		Identity: []lifecycle.IdentityPart{{Name: "nodes", Description: "The nodes' names, such as `n1,n2`, or their selector, such as `pool=inference`."}},
	}
}

func (partitionKind) Identify(m *partitionModel) []string { return []string{m.target().String()} }

func (partitionKind) ImportAs(identity []string, m *partitionModel) error {
	target, err := nvidia.ParseTarget(identity[0])
	m.Nodes, m.NodeSelector = target.Nodes, target.Selector
	return err
}

// partitionTokenKey holds nvidia.Target.Token. A create or an import makes it, so the state has it before any update.
const partitionTokenKey = "partition_token"

// partitionOf returns nil for no model.
func partitionOf(ctx context.Context, c *lifecycle.Call, m *partitionModel) *nvidia.Partition {
	if m == nil {
		return nil
	}
	partition := &nvidia.Partition{Target: m.target(), Layout: m.layout()}
	partition.Token = c.Token(ctx, partitionTokenKey)
	return partition
}

// priorTarget is nil for a create.
func priorTarget(ctx context.Context, c *lifecycle.Call, prior *partitionModel) *nvidia.Target {
	if prior == nil {
		return nil
	}
	return &partitionOf(ctx, c, prior).Target
}

// inEffect reports whether the model asks for nothing that the prior state lacks.
func (m *partitionModel) inEffect(prior *partitionModel) bool {
	return prior != nil && len(prior.OutOfSync) == 0 && m.target().String() == prior.target().String() && m.layout().Equal(prior.layout())
}

func (k partitionKind) Plan(ctx context.Context, p *lifecycle.PlanCall[partitionModel]) error {
	if p.Model == nil {
		return k.planDestroy(ctx, p)
	}
	known := len(p.UnknownAmong(partitionSettings...)) == 0
	switch unchanged := known && p.Model.inEffect(p.Prior); {
	case unchanged && p.Offline:
		return nil
	case unchanged:
		return k.claimNodes(ctx, p, p.Prior.NodeNames)
	case p.Offline || !known:
		p.KnownAfterApply("resources", "resource_name", "node_labels", "node_names", "out_of_sync_nodes")
		return checkUnknownOffer(ctx, p.Call, "gpu_partition")
	}

	plan, err := p.Cluster.NodeConfig.Operator.PlanPartition(ctx, priorTarget(ctx, p.Call, p.Prior), partitionOf(ctx, p.Call, p.Model))
	if err == nil {
		err = k.claimNodes(ctx, p, plan.Nodes)
	}
	if err != nil {
		return err
	}
	p.WarnAll(plan.Notices...)
	p.Model.setOutcome(plan.Outcome)
	p.Model.OutOfSync = []string{}
	p.PlanNull("resource_name")
	// More nodes may match by the time of the apply.
	if selects := len(p.Model.NodeSelector) > 0; selects {
		p.KnownAfterApply("node_names", "resources.*")
	} else if !plan.Counted {
		p.KnownAfterApply("resources.*")
	}
	return checkOffer(ctx, p.Call, plan.Supply)
}

func (partitionKind) planDestroy(ctx context.Context, p *lifecycle.PlanCall[partitionModel]) error {
	if p.Offline {
		return nil
	}
	plan, err := p.Cluster.NodeConfig.Operator.PlanPartition(ctx, priorTarget(ctx, p.Call, p.Prior), nil)
	if err != nil {
		return unlessNoOperator(err)
	}
	return checkOffer(ctx, p.Call, plan.Supply)
}

func unlessNoOperator(err error) error {
	if nvidia.IsNoOperator(err) {
		return nil
	}
	return err
}

func (partitionKind) claimNodes(ctx context.Context, p *lifecycle.PlanCall[partitionModel], nodes []string) error {
	subjects := make([]string, len(nodes))
	for i, node := range nodes {
		subjects[i] = layoutOfNode(node)
	}
	return p.Claim(ctx, "the gpu_partition of "+p.Model.target().Abridged(), subjects...)
}

func (k partitionKind) Create(ctx context.Context, a *lifecycle.ApplyCall[partitionModel]) error {
	return k.Update(ctx, a)
}

func (partitionKind) Update(ctx context.Context, a *lifecycle.ApplyCall[partitionModel]) error {
	if a.Model.inEffect(a.Prior) {
		return nil
	}
	return inUse(a.Cluster.NodeConfig.Operator.ApplyPartition(ctx, priorTarget(ctx, a.Call, a.Prior), partitionOf(ctx, a.Call, a.Model), func(outcome nvidia.Outcome) {
		a.Model.setOutcome(outcome)
		a.MarkStored()
	}))
}

func (partitionKind) Read(ctx context.Context, r *lifecycle.StateCall[partitionModel]) error {
	m := r.Model
	resource := "gpu_partition of " + m.target().Abridged()
	status, err := r.Cluster.NodeConfig.Operator.ReadPartition(ctx, *partitionOf(ctx, r.Call, m))
	switch {
	case nvidia.IsNoOperator(err) && !r.Importing:
		warnAbsent(r.Call, resource, err)
		return nil
	case err != nil:
		return err
	case r.Importing:
		if err := checkImportable(status); err != nil {
			return err
		}
	case len(status.Missing) > 0:
		r.Warn("Node is gone", fmt.Sprintf("%s names nodes that the cluster no longer has, such as %s. Remove them from nodes.", resource, status.Missing[0]))
	}
	// A pool may have been given the labels, and need not be changed while they still mean the same.
	if m.NodeLabels != nil && m.layout().Equal(status.Layout) {
		status.Labels = maps.Clone(m.NodeLabels)
	}
	m.setLayout(status.Layout)
	m.setOutcome(status.Outcome)
	m.OutOfSync = slices.Clone(status.OutOfSync)
	return nil
}

func checkImportable(status nvidia.Status) error {
	switch {
	case len(status.Missing) > 0:
		return &nodeconfig.NoNodeError{Name: status.Missing[0]}
	case len(status.Nodes) == 0:
		return workload.Refuse("Nothing to import", "No node that offers NVIDIA GPUs to pods matches the selector.")
	case !status.Uniform:
		return workload.Refuse("Nodes have no common layout",
			"A gpu_partition gives every card of its nodes the same layout. These nodes differ, or have a layout that varies from card to card or that is not defined. "+
				"Import each group of like nodes by itself, or write the resource and let it take the nodes over.")
	}
	return nil
}

func (partitionKind) Delete(ctx context.Context, d *lifecycle.StateCall[partitionModel]) error {
	return inUse(unlessNoOperator(d.Cluster.NodeConfig.Operator.ApplyPartition(ctx, priorTarget(ctx, d.Call, d.Model), nil, func(nvidia.Outcome) {})))
}
