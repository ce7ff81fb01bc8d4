package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// Type is one GPU resource name across the cluster.
type Type struct {
	Name  string
	Usage Usage
	// Card is what all cards behind the name have in common, and Models names those that are known.
	Card   Card
	Models []string
	// Slice marks units that are MIG instances or vGPUs on any node.
	Slice bool
	// Shared marks units that take turns on a device on any node.
	Shared bool
	// MemoryGB is the least that a unit has, if that is known of all.
	MemoryGB int64
	// Nodes holds the nodes that have the name.
	Nodes []string

	// Total counts unhealthy units, and Allocatable does not.
	Total, Allocatable int64
	// The rest need the right to list pods. Used is that of all nodes; Free is that of schedulable ones.
	Used, Free, MaxFreeOnOneNode int64
	// Available is Free plus what this owner's work holds, so that starting that work does not change it.
	Available, MaxAvailableOnOneNode int64
	// Held counts this owner's units, also those of work that still waits for a node.
	Held int64
}

// Schedulable reports whether the node takes new work that tolerates its taints.
func (n *Node) Schedulable(opts model.Options) bool {
	return n.Ready && !n.Cordoned && !slices.Contains(opts.Exclude, n.Name)
}

// Shares reports whether the units of a resource name take turns on the node's devices.
func (n *Node) Shares(name string) bool {
	if replicas, labelled := n.Labels[name+".replicas"]; labelled && n.Sharing != "" {
		return number(replicas) > 1
	}
	return n.Sharing != "" && n.Offers[name].Usage == UsagePod || strings.HasSuffix(name, sharedSuffix)
}

// Types sums up the given nodes, in the order of the resource names. Without the
// right to list nodes it gives the permitted names, and what those reveal.
func (inv *Inventory) Types(nodes []Node, opts model.Options) []Type {
	own, waiting := inv.ownUnits(opts.Owner)
	offers, types := map[string][]Offer{}, map[string]*Type{}
	add := func(name string, offer Offer) *Type {
		offers[name] = append(offers[name], offer)
		if types[name] == nil {
			types[name] = &Type{Name: name, Held: waiting[name]}
		}
		return types[name]
	}
	for i := range nodes {
		node := &nodes[i]
		for _, name := range node.liveNames() {
			add(name, node.Offers[name]).count(node, node.Schedulable(opts), own[node.Name][name])
		}
	}
	if inv.NodesHidden {
		for name := range inv.Config.HostDevices {
			if usage, isGPU := usageOf(name, inv.Config); isGPU {
				t := add(name, offerNamed(name, usage, inv.Config))
				for _, units := range own {
					t.Held += units[name]
				}
			}
		}
	}

	sorted := make([]Type, 0, len(types))
	for _, name := range slices.Sorted(maps.Keys(types)) {
		types[name].describe(offers[name])
		sorted = append(sorted, *types[name])
	}
	return sorted
}

func (inv *Inventory) ownUnits(owner string) (byNode map[string]model.Resources, waiting model.Resources) {
	byNode, waiting = map[string]model.Resources{}, model.Resources{}
	if owner == "" {
		return byNode, waiting
	}
	for _, holder := range inv.Holders {
		if holder.Owner == owner {
			byNode[holder.Node] = sum(byNode[holder.Node], holder.Demand.GPUs)
		}
	}
	for _, work := range inv.Waiting {
		if work.Owner == owner {
			waiting = sum(waiting, work.Demand.GPUs)
		}
	}
	return byNode, waiting
}

// sum adds more to total, which may be nil, and returns it.
func sum(total, more model.Resources) model.Resources {
	if total == nil {
		total = make(model.Resources, len(more))
	}
	for name, amount := range more {
		total[name] += amount
	}
	return total
}

func (t *Type) count(node *Node, schedulable bool, own int64) {
	t.Nodes = append(t.Nodes, node.Name)
	t.Shared = t.Shared || node.Shares(t.Name)
	t.Total += node.Total(t.Name)
	t.Allocatable += node.Allocatable[t.Name]
	t.Used += node.Used[t.Name]
	t.Held += own
	var free int64
	if schedulable {
		free = node.Free(t.Name)
	}
	t.Free += free
	t.MaxFreeOnOneNode = max(t.MaxFreeOnOneNode, free)
	t.Available += free + own
	t.MaxAvailableOnOneNode = max(t.MaxAvailableOnOneNode, free+own)
}

func (t *Type) describe(offers []Offer) {
	cards, models := make([]Card, len(offers)), map[string]bool{}
	for i, offer := range offers {
		cards[i], models[offer.Card.Model] = offer.Card, true
		t.Slice = t.Slice || !offer.wholeCard()
	}
	delete(models, "")
	t.Usage, t.Card, t.Models = offers[0].Usage, common(cards), slices.Sorted(maps.Keys(models))
	t.MemoryGB = slices.MinFunc(offers, func(a, b Offer) int { return cmp.Compare(a.MemoryGB, b.MemoryGB) }).MemoryGB
}
