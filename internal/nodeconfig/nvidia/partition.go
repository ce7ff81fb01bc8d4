package nvidia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// partitionAnnotation holds a node's partitionRecord.
const partitionAnnotation = workload.Domain + "partition"

// partitionRecord has the labels that were changed, as they were.
type partitionRecord struct {
	nodeconfig.Record[map[string]string]
	cards
	// Partition and Token are the id and the token of the Target that has the node.
	Partition string `json:"partition"`
	Token     string `json:"token,omitempty"`
}

// isOf takes the target's id, which is costly for many nodes.
func (r partitionRecord) isOf(id, token string) bool {
	return r.Partition == id || token != "" && r.Token == token
}

// Partition gives a group of nodes one layout.
type Partition struct {
	Target
	Layout
}

// Outcome is what a partition's nodes offer once it is in effect.
type Outcome struct {
	Nodes []string
	// Resources has the units on each node, or on the node with the fewest. It has 0 where no node tells.
	Resources model.Resources
	// Counted says that every node tells.
	Counted bool
	// Labels give a new node the layout.
	Labels map[string]string
}

func (s *settings) outcome(l Layout, hosts []*host) Outcome {
	out := Outcome{Nodes: []string{}, Resources: l.units(s.Spec.MIG.Strategy, 1), Counted: true}
	var fewest int64
	for _, h := range hosts {
		out.Nodes = append(out.Nodes, h.Name)
		out.Counted = out.Counted && h.Count > 0
		fewest = min(cmp.Or(fewest, h.Count), cmp.Or(h.Count, fewest))
	}
	for name := range out.Resources {
		out.Resources[name] *= fewest
	}
	return out
}

// Status is a partition as it is.
type Status struct {
	Outcome
	// Layout is the one that all the nodes have, or else the one that was expected.
	Layout Layout
	// Uniform says that there are nodes, and that their labels all ask for Layout.
	Uniform bool
	// OutOfSync holds the nodes that do not offer Layout, and those that have left the group with it.
	OutOfSync []string
	Missing   []string
}

// ReadPartition compares the nodes with the layout that they are expected to have.
func (o *Operator) ReadPartition(ctx context.Context, expected Partition) (Status, error) {
	s, nodes, err := o.look(ctx)
	if err != nil {
		return Status{}, err
	}
	hosts, missing := o.members(s, expected.Target, nodes)
	status := Status{Layout: expected.Layout, Missing: missing, OutOfSync: []string{}}
	if len(hosts) > 0 {
		first := s.layoutOf(hosts[0])
		status.Uniform = !slices.ContainsFunc(hosts, func(h *host) bool {
			l := s.layoutOf(h)
			return l == nil || first == nil || !l.Equal(*first)
		})
		if status.Uniform {
			status.Layout = *first
		}
	}
	n, err := s.name(status.Layout, hosts)
	for _, h := range hosts {
		if s.stepTo(h, n).needed() {
			status.OutOfSync = append(status.OutOfSync, h.Name)
		}
	}
	for _, h := range s.strays(expected.Target, nodes, hosts) {
		status.OutOfSync = append(status.OutOfSync, h.Name)
	}
	status.Outcome = s.outcome(status.Layout, hosts)
	status.Labels = n.labels()
	if status.Uniform {
		// Names that the nodes already use are sure to be defined.
		for key := range status.Labels {
			status.Labels[key] = hosts[0].Labels[key]
		}
		maps.DeleteFunc(status.Labels, func(_, value string) bool { return value == "" })
	}
	return status, err
}

// IsNoOperator reports whether the error is that the cluster has no GPU Operator.
func IsNoOperator(err error) bool { return errors.Is(err, errNoOperator) }

func (o *Operator) look(ctx context.Context) (*settings, map[string]*corev1.Node, error) {
	s, err := o.readSettings(ctx)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := o.cluster.Nodes(ctx)
	return s, nodes, err
}

// strays returns the nodes that a target has taken over and that are not among its members.
func (s *settings) strays(t Target, nodes map[string]*corev1.Node, members []*host) (strays []*host) {
	stays := map[string]bool{}
	for _, h := range members {
		stays[h.Name] = true
	}
	id := t.id()
	for name, node := range nodes {
		text := node.Annotations[partitionAnnotation]
		mentioned := strings.Contains(text, id) || t.Token != "" && strings.Contains(text, t.Token)
		if mentioned && !stays[name] && recordOf(node).isOf(id, t.Token) {
			strays = append(strays, s.hostOf(node))
		}
	}
	slices.SortFunc(strays, func(a, b *host) int { return strings.Compare(a.Name, b.Name) })
	return strays
}

func recordOf(node *corev1.Node) partitionRecord {
	record, _ := nodeconfig.ReadAnnotation[partitionRecord](node, partitionAnnotation)
	return record
}

// step is what a partition does to one node.
type step struct {
	*host
	// layout is nil where a restored one is not known.
	layout *Layout
	labels map[string]string
	// naming is the node's own, and empty for a release.
	naming naming
	// cause says why a live node does not offer the layout, apart from its labels.
	cause string
	// redefines says that one of the node's labels has lost its meaning, as when Helm resets the ClusterPolicy, and will get it back.
	redefines bool
	// release gives the node back.
	release bool
}

func (s *settings) stepTo(h *host, n naming) step {
	n = n.on(h)
	st := step{host: h, naming: n, layout: &n.Layout, labels: s.relabelling(h, n)}
	_, defined := s.pluginFiles[n.pluginKey]
	st.redefines = n.pluginKey != "" && h.Labels[sharingLabel] == n.pluginKey && !defined ||
		strings.HasPrefix(n.migName, entryPrefix) && h.Labels[migLabel] == n.migName && s.migFile[n.migName] == nil
	if h.Ready {
		st.cause = s.partitionCause(h, &n.Layout)
	}
	return st
}

func (s *settings) stepBack(h *host) step {
	labels := s.restoration(recordOf(h.object).Found)
	maps.DeleteFunc(labels, func(key, value string) bool { return h.Labels[key] == value })
	return step{host: h, layout: s.layoutOf(s.hostOf(relabelled(h.object, labels))), labels: labels, release: true}
}

func (st step) needed() bool { return len(st.labels) > 0 || st.redefines || st.cause != "" }

// disturbs reports whether the step resets the node's GPUs. A layout that has failed is tried again.
func (st step) disturbs() bool {
	return len(st.labels) > 0 || st.redefines || !st.release && st.migState() == stateFailed
}

// PartitionPlan is what applying a partition would do.
type PartitionPlan struct {
	Outcome
	// Supply has no nodes if none changes.
	Supply  model.Supply
	Notices []workload.Notice

	settings *settings
	naming   naming
	steps    []step
}

// PlanPartition checks a change from one target to a partition. prior is nil for a create, and wanted for a destroy.
func (o *Operator) PlanPartition(ctx context.Context, prior *Target, wanted *Partition) (*PartitionPlan, error) {
	s, nodes, err := o.look(ctx)
	if err != nil {
		return nil, err
	}
	plan := &PartitionPlan{settings: s}
	var hosts []*host
	if wanted != nil {
		if hosts, err = o.planMembers(plan, prior, *wanted, nodes); err != nil {
			return nil, err
		}
		plan.Supply.Source = "gpu_partition of " + wanted.Abridged()
	}
	if prior != nil {
		for _, h := range s.strays(*prior, nodes, hosts) {
			plan.steps = append(plan.steps, s.stepBack(h))
		}
		plan.Supply.Source = cmp.Or(plan.Supply.Source, "the removal of gpu_partition of "+prior.Abridged())
	}
	for _, st := range plan.steps {
		// The pods of a dead node linger, and must not hold up its release.
		if st.needed() && (!st.release || st.Ready && s.workloadOf(st.Labels) == container) {
			plan.Supply.Nodes = append(plan.Supply.Nodes, s.supplyOf(st))
		}
	}
	return plan, nil
}

func (o *Operator) planMembers(plan *PartitionPlan, prior *Target, wanted Partition, nodes map[string]*corev1.Node) (hosts []*host, err error) {
	s := plan.settings
	if err := s.checkLayout(wanted.Layout); err != nil {
		return nil, err
	}
	hosts, missing := o.members(s, wanted.Target, nodes)
	for _, name := range missing {
		// A node that has gone since must not block changes to the others.
		if prior == nil || !slices.Contains(prior.Nodes, name) {
			return nil, workload.Invalid("nodes", "%v", nodeconfig.NoNode(name, nodes))
		}
	}
	if plan.naming, err = s.name(wanted.Layout, hosts); err != nil {
		return nil, err
	}
	for _, h := range hosts {
		notices, err := o.checkMember(s, h, prior, wanted.Layout)
		if err != nil {
			return nil, err
		}
		plan.Notices = append(plan.Notices, notices...)
		plan.steps = append(plan.steps, s.stepTo(h, plan.naming))
	}
	plan.Notices = slices.Compact(plan.Notices)
	plan.Outcome = s.outcome(wanted.Layout, hosts)
	plan.Labels = plan.naming.labels()
	if len(hosts) == 0 {
		// The selector may match the nodes of a pool that this apply has yet to make.
		plan.Supply.Unknown = slices.Sorted(maps.Keys(plan.Resources))
		plan.Notices = append(plan.Notices, workload.Notice{
			Summary: "Partition has no nodes", Detail: fmt.Sprintf("No node that offers NVIDIA GPUs to pods matches %s yet.", wanted.Abridged()),
		})
	}
	return hosts, nil
}

func (o *Operator) checkMember(s *settings, h *host, prior *Target, l Layout) ([]workload.Notice, error) {
	if !h.hasNVIDIA() {
		return nil, workload.Invalid("nodes", "node %s has no NVIDIA GPU that its labels or resources show", h.Name)
	}
	if !o.servesPods(s, h) {
		return nil, workload.Invalid("nodes", "node %s gives its GPUs to VMs, and only those of pods can be partitioned. "+
			"If a gpu_allocation gives them back, refer to its node attribute here so that it goes first", h.Name)
	}
	if err := h.checkOperands(); err != nil {
		return nil, err
	}
	if record := recordOf(h.object); prior == nil || !record.isOf(prior.id(), prior.Token) && !slices.Contains(prior.Nodes, h.Name) {
		if err := o.cluster.CheckOwner("the partition of node "+h.Name, record.Owner); err != nil {
			return nil, err
		}
	}
	notices, err := h.checkLayout(l)
	if !h.Ready {
		notices = append(notices, nodeconfig.NotReady(h.Name))
	}
	return notices, err
}

func (s *settings) supplyOf(st step) model.NodeSupply {
	supply := model.NodeSupply{Node: st.Name, Allocatable: model.Resources{inventory.WholeGPU: 0}, Labels: maps.Clone(st.labels)}
	names := nodeconfig.Offered(st.Node, inventory.UsagePod)
	for _, name := range names {
		supply.Allocatable[name] = 0
	}
	if st.disturbs() {
		supply.Idle = names
	}
	if st.layout == nil {
		supply.Unknown = []string{model.AnyGPU}
		return supply
	}
	maps.Copy(supply.Labels, st.discoveryLabels(*st.layout, s.Spec.MIG.Strategy))
	for name, units := range st.layout.units(s.Spec.MIG.Strategy, st.Count) {
		supply.Allocatable[name] = units
		if units == nodeconfig.AnyAmount {
			delete(supply.Allocatable, name)
			supply.Unknown = append(supply.Unknown, name)
		}
	}
	return supply
}
