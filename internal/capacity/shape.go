package capacity

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// shape stands for all pods that the scheduler cannot tell apart.
type shape struct {
	*group
	key    string
	filter *filter
	// need starts with the lead dimension.
	need []amount
}

// group stands for the shapes that want the same GPUs on the same nodes, and
// so differ at most in CPU, memory and the like.
type group struct {
	nodes []int
	// lead is the dimension by which the group's size is measured: its first
	// GPU name, or pods if it has none. size is the amount of it.
	lead int
	size int64
	gpus int64
}

type amount struct {
	dim int
	n   int64
}

// largestFirst is the order in which shapes are hardest to place.
func largestFirst(a, b *shape) int {
	if c := cmp.Or(cmp.Compare(b.gpus, a.gpus), cmp.Compare(len(a.nodes), len(b.nodes))); c != 0 {
		return c
	}
	return strings.Compare(b.key, a.key)
}

func (s *shape) amountOf(dim int) int64 {
	for _, a := range s.need {
		if a.dim == dim {
			return a.n
		}
	}
	return 0
}

func (s *shape) allows(node int) bool {
	_, ok := slices.BinarySearch(s.nodes, node)
	return ok
}

func (w *world) shape(d model.Demand) *shape {
	constraints, need := constraintsKey(d), d.Need()
	key := resourcesKey(need) + constraints
	if s := w.shapes[key]; s != nil {
		return s
	}
	s := &shape{key: key, filter: w.filterAt(constraints, d)}
	gpus := resourcesKey(d.GPUs)
	s.group = w.groupOf[gpus+constraints]
	if s.group == nil {
		s.group = w.group(d.GPUs, s.filter.nodes)
		w.groupOf[gpus+constraints] = s.group
	}
	s.need = w.amounts(need, s.lead)
	w.shapes[key] = s
	return s
}

// group returns the group that wants these GPUs from those of the nodes that have them.
func (w *world) group(gpus model.Resources, nodes []int) *group {
	g := &group{lead: w.dimension(resourcePods), size: 1, gpus: gpus.Total(), nodes: slices.Clone(nodes)}
	for _, name := range slices.Backward(gpus.Names()) {
		g.lead, g.size = w.dimension(name), gpus[name]
		g.nodes = slices.DeleteFunc(g.nodes, func(i int) bool { return w.nodes[i].Allocatable[name] < g.size })
	}
	encoded := []byte(resourcesKey(gpus))
	for _, node := range g.nodes {
		encoded = binary.AppendUvarint(encoded, uint64(node))
	}
	key := string(encoded)
	if w.groups[key] == nil {
		w.groups[key] = g
	}
	return w.groups[key]
}

func (w *world) amounts(need model.Resources, lead int) []amount {
	amounts := []amount{{lead, need[w.dimensions[lead]]}}
	for _, name := range need.Names() {
		if dim := w.dimension(name); dim != lead {
			amounts = append(amounts, amount{dim, need[name]})
		}
	}
	return amounts
}

// resourcesKey writes the number of digits before each amount, so that keys sort as the amounts do.
func resourcesKey(r model.Resources) string {
	var key []byte
	for _, name := range r.Names() {
		digits := strconv.FormatInt(r[name], 10)
		key = append(append(key, name...), byte(len(digits)))
		key = append(key, digits...)
	}
	return string(append(key, 0))
}

// room holds an amount for each dimension and node. A column is copied from
// the world when it is first used.
type room struct {
	world   *world
	columns [][]int64
	// suited caches the last family that passed suitsBuddies. It holds until the room changes.
	suited []*tally
}

func (r *room) column(dim int) []int64 {
	for dim >= len(r.columns) {
		r.columns = append(r.columns, slices.Clone(r.world.free[len(r.columns)]))
	}
	return r.columns[dim]
}

func (r *room) clone() *room {
	c := &room{world: r.world}
	for _, column := range r.columns {
		c.columns = append(c.columns, slices.Clone(column))
	}
	return c
}

func (r *room) holds(s *shape, node int) bool {
	for _, a := range s.need {
		if r.column(a.dim)[node] < a.n {
			return false
		}
	}
	return true
}

// copies is how many pods of the shape fit on the node.
func (r *room) copies(s *shape, node int) int {
	if !r.holds(s, node) {
		return 0
	}
	most := int64(math.MaxInt32)
	for _, a := range s.need {
		most = min(most, r.columns[a.dim][node]/a.n)
	}
	return int(most)
}

// take uses room for count pods. A negative count gives it back.
func (r *room) take(need []amount, node, count int) {
	r.suited = nil
	for _, a := range need {
		r.column(a.dim)[node] -= a.n * int64(count)
	}
}
