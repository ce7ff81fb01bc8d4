package capacity

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

const (
	resourceCPU    = "cpu"
	resourceMemory = "memory"
	resourcePods   = "pods"
)

// world is a snapshot indexed for packing, with planned supply applied.
type world struct {
	*model.Snapshot
	opts     model.Options
	supplies []model.Supply

	// nodes is ordered by name, and everything else refers to a node by its index.
	nodes     []node
	nodeIndex map[string]int
	// hostIndex goes by the hostname label, which need not be unique.
	hostIndex map[string][]int
	holders   map[model.ID][]*model.Holder
	waiting   map[model.ID][]*model.Waiting
	quotas    map[string][]*model.Quota
	permitted map[string]bool
	// admitted holds the waiting work that fits the snapshot. The rest is stuck.
	admitted map[*model.Waiting]bool
	// stuckPods holds, oldest first, the stuck work that takes room as soon as there is any.
	stuckPods []*model.Waiting
	// spare is the room of the snapshot once the pods that are being deleted are gone.
	spare *room
	// leaving holds those pods, by node.
	leaving map[int][]*model.Holder

	// A dimension is a resource name. free holds each one's room on every node.
	dimensions []string
	dimIndex   map[string]int
	free       [][]int64

	filters map[string]*filter
	groups  map[string]*group
	shapes  map[string]*shape
	// groupOf finds a group by GPUs and constraints, which saves most shapes a pass over the nodes.
	groupOf       map[string]*group
	needs         map[*model.Holder][]amount
	waitingShapes map[*model.Waiting]*shape
}

func newWorld(s *model.Snapshot, opts model.Options, supplies []model.Supply) *world {
	w := &world{
		Snapshot: s, opts: opts, supplies: supplies,
		nodes: make([]node, len(s.Nodes)), nodeIndex: make(map[string]int, len(s.Nodes)), hostIndex: make(map[string][]int, len(s.Nodes)),
		holders: map[model.ID][]*model.Holder{}, waiting: map[model.ID][]*model.Waiting{},
		quotas: map[string][]*model.Quota{}, leaving: map[int][]*model.Holder{},
		permitted: maps.Clone(s.Permitted), dimIndex: map[string]int{},
		filters: map[string]*filter{}, groups: map[string]*group{}, shapes: map[string]*shape{}, groupOf: map[string]*group{},
		needs: map[*model.Holder][]amount{}, waitingShapes: map[*model.Waiting]*shape{},
	}
	for i, n := range s.Nodes {
		w.nodes[i] = node{Node: n}
	}
	slices.SortFunc(w.nodes, func(a, b node) int { return strings.Compare(a.Name, b.Name) })
	for i, n := range w.nodes {
		hostname := n.Labels[corev1.LabelHostname]
		w.nodeIndex[n.Name], w.hostIndex[hostname] = i, append(w.hostIndex[hostname], i)
	}
	for _, name := range opts.Exclude {
		if i, ok := w.nodeIndex[name]; ok {
			w.nodes[i].excluded = true
		}
	}
	for i, h := range s.Holders {
		w.holders[h.ID] = append(w.holders[h.ID], &s.Holders[i])
		if node, ok := w.nodeIndex[h.Node]; ok && h.Leaving {
			w.leaving[node] = append(w.leaving[node], &s.Holders[i])
		}
	}
	for i, pending := range s.Waiting {
		w.waiting[pending.ID] = append(w.waiting[pending.ID], &s.Waiting[i])
	}
	w.indexQuotas()
	w.applySupplies()
	w.admitWaiting()
	return w
}

// dimension returns the index of a resource name.
func (w *world) dimension(name string) int {
	return w.dimensionOf(name, func(n *node) int64 { return n.Allocatable[name] - n.Used[name] })
}

func (w *world) dimensionOf(name string, free func(*node) int64) int {
	d, ok := w.dimIndex[name]
	if !ok {
		d = len(w.dimensions)
		column := make([]int64, len(w.nodes))
		for i := range w.nodes {
			column[i] = free(&w.nodes[i])
		}
		w.dimensions, w.free, w.dimIndex[name] = append(w.dimensions, name), append(w.free, column), d
	}
	return d
}

func (w *world) needOf(h *model.Holder) []amount {
	if w.needs[h] == nil {
		w.needs[h] = w.amounts(h.Demand.Need(), w.dimension(resourcePods))
	}
	return w.needs[h]
}

// ours reports whether an object of the snapshot carries this state's owner.
func (w *world) ours(id model.ID) bool {
	owner := w.opts.Owner
	return owner != "" && (slices.ContainsFunc(w.holders[id], func(h *model.Holder) bool { return h.Owner == owner }) ||
		slices.ContainsFunc(w.waiting[id], func(p *model.Waiting) bool { return p.Owner == owner }))
}

// live returns an object's pods that are not being deleted.
func (w *world) live(id model.ID) []*model.Holder {
	holders := w.holders[id]
	if !slices.ContainsFunc(holders, isLeaving) {
		return holders
	}
	return slices.DeleteFunc(slices.Clone(holders), isLeaving)
}

func isLeaving(h *model.Holder) bool { return h.Leaving }

// ids returns every object of the snapshot once, in a fixed order.
func (w *world) ids() []model.ID {
	ids := make([]model.ID, 0, len(w.holders)+len(w.waiting))
	for i, h := range w.Holders {
		if w.holders[h.ID][0] == &w.Holders[i] {
			ids = append(ids, h.ID)
		}
	}
	for i, p := range w.Waiting {
		if w.waiting[p.ID][0] == &w.Waiting[i] && w.holders[p.ID] == nil {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

// forbidden returns a device of the demand that KubeVirt does not permit.
func (w *world) forbidden(d model.Demand) string {
	if !d.Passthrough || w.permitted == nil {
		return ""
	}
	for _, name := range d.GPUs.Names() {
		if !w.permitted[name] && !w.mayAppear(name) {
			return name
		}
	}
	return ""
}

// canEverHold reports whether some node could run the pod if it were empty and in service.
func (w *world) canEverHold(d model.Demand) bool {
	f, need := w.filter(d), d.Need()
	for i := range w.nodes {
		if n := &w.nodes[i]; n.Allocatable.Covers(need) && f.mismatch(n).cause == noCause {
			return true
		}
	}
	return false
}

func compareIDs(a, b model.ID) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

func sortedIDs[V any](m map[model.ID]V) []model.ID {
	return slices.SortedFunc(maps.Keys(m), compareIDs)
}
