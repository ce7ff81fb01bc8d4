package capacity

import (
	"math"
	"math/bits"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

const (
	// sampledAbove is the number of feasible nodes beyond which the scheduler scores only some.
	sampledAbove  = 100
	shortlistSize = 64
)

// choose picks a VM's node from those that are vacant, of which there must be
// one. It also reports whether that leaves room for the claims still to come.
func (p *Placer) choose(
	s *scenario, id model.ID, shape *shape, vacant func(int) bool, b *binpack.Budget,
) (node int, leavesRoom bool) {
	former, ok := p.formerNode(s.world, id, *s.footprints[id].start)
	if ok && vacant(former) && s.fitsOn(id, former, b) {
		return former, true
	}
	if node, ok := p.plannedNodes[id]; ok && vacant(node) {
		return p.suitAllMemos(s, id, node, vacant, b), true
	}
	p.plannedNodes = nil

	candidates := shape.nodesWhere(vacant)
	beside := func(footprints map[model.ID]footprint) (node int, fits bool) {
		s.with(footprints, func() {
			b.Lend(b.Left/2, func(b *binpack.Budget) { node, fits = p.arrange(s, id, shape, candidates, b) })
		})
		return node, fits
	}
	coming := p.coming(s, p.expected)
	node, _ = beside(coming)
	if node >= 0 {
		return p.suitAllMemos(s, id, node, vacant, b), true
	}
	// Room that is yet to be freed comes second, as nothing says when it will be.
	node, fitsFinally := beside(overlaid(p.releases(s, id, p.releasing), coming))
	if node >= 0 {
		return node, true
	}
	node, _ = beside(nil)
	if node < 0 {
		node = s.room.best(pod{shape: shape}, candidates, !p.oddSizes)
	}
	return node, !fitsFinally
}

func (s *shape) nodesWhere(test func(node int) bool) []int {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(node int) bool { return !test(node) })
}

// formerNode is the node that a VM returns to when it is restarted unchanged or replaced.
func (p *Placer) formerNode(w *world, id model.ID, c model.Claim) (int, bool) {
	name := p.vacated[id]
	if h := w.podInPlace(id, c.Demand); h != nil && name == "" {
		name = h.Node
	}
	node, ok := w.nodeIndex[name]
	return node, ok
}

// fitsOn reports whether the rest still fits with a VM on this node.
func (s *scenario) fitsOn(id model.ID, node int, b *binpack.Budget) (fits bool) {
	pinned := s.pinned(id, node, s.footprints[id].start.Demand)
	s.with(map[model.ID]footprint{id: pinned}, func() { fits = s.pack(b) == model.Fits })
	return fits
}

func (s *scenario) pinned(id model.ID, node int, d model.Demand) footprint {
	return footprint{stay: []*model.Holder{{ID: id, Node: s.world.nodes[node].Name, Demand: d}}}
}

// coming gives the footprints of the claims that are expected but not placed yet.
func (p *Placer) coming(s *scenario, expected map[model.ID]model.Claim) map[model.ID]footprint {
	w, footprints := s.world, map[model.ID]footprint{}
	for _, id := range p.queued() {
		footprints[id] = p.reserved[id].footprint(w, id, p.running(w, id), true)
	}
	for id, c := range expected {
		if id.Kind != model.KindVM {
			footprints[id] = p.requestFootprints(w, id, c)[id]
			continue
		}
		shape := w.shape(c.Demand)
		switch former, ok := p.formerNode(w, id, c); {
		case ok && p.vacated[id] == "", len(shape.nodes) == 0:
		case ok && shape.allows(former) && s.room.holds(shape, former):
			footprints[id] = s.pinned(id, former, c.Demand)
		default:
			footprints[id] = w.withStart(footprint{}, c, 1)
		}
	}
	return footprints
}

// arrange packs all that competes with a VM, and keeps the nodes of the other VMs in
// plannedNodes. It returns the VM's node, or -1 if no packing has it on a candidate.
func (p *Placer) arrange(
	s *scenario, id model.ID, shape *shape, candidates []int, b *binpack.Budget,
) (node int, fits bool) {
	spots := s.spots(shape.group, !p.oddSizes, b)
	if spots == nil {
		return -1, false
	}
	if i := slices.IndexFunc(spots[shape], func(node int) bool { return slices.Contains(candidates, node) }); i >= 0 {
		node = spots[shape][i]
		spots[shape] = slices.Delete(spots[shape], i, i+1)
		p.plannedNodes = map[model.ID]int{}
		for _, other := range s.claimants(s.family(shape.group), true) {
			if it := s.footprints[other].items[0]; other != id && it.hinted && len(spots[it.shape]) > 0 {
				p.plannedNodes[other], spots[it.shape] = spots[it.shape][0], spots[it.shape][1:]
			}
		}
		return node, true
	}
	return s.bestWhere(shape, candidates, !p.oddSizes, func(node int) bool { return s.fitsOn(id, node, b) }), true
}

// bestWhere returns the best of the candidates that passes a costly test, or -1 if the few that it tries all fail.
func (s *scenario) bestWhere(shape *shape, candidates []int, buddies bool, passes func(node int) bool) int {
	const mostCandidates = 8
	candidates = slices.Clone(candidates)
	for range mostCandidates {
		node := s.room.best(pod{shape: shape}, candidates, buddies)
		if node < 0 || passes(node) {
			return node
		}
		// Nodes with as many GPUs free would most likely fail alike.
		free := s.room.column(shape.lead)
		candidates = slices.DeleteFunc(candidates, func(other int) bool { return free[other] == free[node] })
	}
	return -1
}

// spots returns a node for each pod of a family, or nil. It tries the placement
// rule first, largest first, as that leaves the most useful room for what follows.
func (s *scenario) spots(g *group, buddies bool, b *binpack.Budget) map[*shape][]int {
	family := s.family(g)
	slices.SortFunc(family, func(a, b *tally) int { return largestFirst(a.shape, b.shape) })
	var pods []pod
	for _, t := range family {
		pods = append(pods, slices.Repeat([]pod{{shape: t.shape}}, t.want)...)
	}
	if nodes := s.room.clone().arrange(pods, buddies && allBuddies(pods)); nodes != nil {
		spots := map[*shape][]int{}
		for i, p := range pods {
			spots[p.shape] = append(spots[p.shape], nodes[i])
		}
		return spots
	}
	if s.pack(b) != model.Fits {
		return nil
	}
	return s.assignedNodes()
}

// shortlist returns the hostnames to require, if the hint alone would not hold:
// the chosen node's, and those of the roomiest others.
func (s *scenario) shortlist(shape *shape, chosen int) []string {
	w := s.world
	// A PreferNoSchedule taint outweighs any hint, so the pod would take room that is promised to others.
	avoided := shape.filter.avoids(&w.nodes[chosen])
	nodes := slices.DeleteFunc(slices.Clone(shape.nodes), func(node int) bool {
		return node == chosen || avoided && !shape.filter.avoids(&w.nodes[node]) && w.spare.holds(shape, node)
	})
	if len(shape.nodes) <= sampledAbove && len(nodes) == len(shape.nodes)-1 {
		return nil
	}
	var hostnames []string
	for _, node := range append(roomiest(nodes, s.room.column(shape.lead), shortlistSize-1), chosen) {
		hostname := w.nodes[node].Labels[corev1.LabelHostname]
		switch {
		case hostname != "":
			hostnames = append(hostnames, hostname)
		case node == chosen:
			return nil
		}
	}
	slices.Sort(hostnames)
	return slices.Compact(hostnames)
}

// roomiest returns the count nodes with the most free, the earlier among equals. It runs
// for each VM over all nodes, so it does not sort them.
func roomiest(nodes []int, free []int64, count int) []int {
	best := make([]int, 0, count+1)
	for _, node := range nodes {
		at := len(best)
		for at > 0 && free[best[at-1]] < free[node] {
			at--
		}
		if at < count {
			best = slices.Insert(best, at, node)
			best = best[:min(len(best), count)]
		}
	}
	return best
}

// largestBuddy is the largest size that the buddy rule keeps whole.
const largestBuddy = 8

// pod is one pod to arrange. The scheduler spreads those that we cannot hint.
type pod struct {
	*shape
	spread bool
}

// buddy reports whether the group wants 1, 2, 4 or 8 of one GPU name.
func (g *group) buddy() bool {
	return g.gpus == g.size && g.size <= largestBuddy && bits.OnesCount64(uint64(g.size)) == 1
}

func allBuddies(pods []pod) bool {
	return !slices.ContainsFunc(pods, func(p pod) bool { return p.gpus > 0 && !p.buddy() })
}

// arrange gives each pod in turn its best node and takes the room. It returns nil if one finds none.
func (r *room) arrange(pods []pod, buddies bool) []int {
	nodes := make([]int, len(pods))
	for i, p := range pods {
		nodes[i] = r.best(p, p.nodes, buddies)
		if nodes[i] < 0 {
			return nil
		}
		r.take(p.need, nodes[i], 1)
	}
	return nodes
}

// best returns the candidate that has room and the lowest cost, or -1.
func (r *room) best(p pod, candidates []int, buddies bool) int {
	best, lowest := -1, int64(math.MaxInt64)
	free := r.column(p.lead)
	for _, node := range candidates {
		if free[node] < p.size {
			continue
		}
		if cost := r.cost(p, node, free[node], buddies); cost < lowest && r.holds(p.shape, node) {
			best, lowest = node, cost
		}
	}
	return best
}

// cost ranks a node for a pod, lowest first. It holds three sort keys in one number, so that one
// comparison orders two nodes. From the highest bits down, they are:
//
//   - whether the node has a PreferNoSchedule taint, in one bit;
//   - under the buddy rule, the block of GPUs that the pod would split, in blockBits;
//   - the free GPUs, in amountBits, so that the fullest node wins.
func (r *room) cost(p pod, node int, free int64, buddies bool) int64 {
	const amountBits, blockBits = 40, 8
	n := &r.world.nodes[node]
	cost := min(free, 1<<amountBits-1)
	switch {
	case p.spread:
		// The scheduler prefers the emptiest node.
		cost = 1<<amountBits - 1 - cost
	case p.gpus == 0:
		// It should use up the CPU and memory of nodes without GPUs first.
		cost = r.world.gpusOn(node)
	case buddies:
		cost |= buddyBlock(free, p.size) << amountBits
	}
	if len(n.Taints) > 0 && p.filter.avoids(n) {
		cost |= 1 << (amountBits + blockBits)
	}
	return cost
}

// buddyBlock reads a node's free GPUs as blocks of 1, 2, 4 and 8, as in 7 = 4 + 2 + 1, and returns the smallest
// block that holds size. If every pod splits the smallest such block, no order of claims can spoil a fit.
func buddyBlock(free, size int64) int64 {
	// Each set bit is a block. size is a power of two, so size-1 masks the blocks that are too small.
	blocks := (free % largestBuddy) &^ (size - 1)
	// Where none of those is left, the pod splits a block of 8.
	return 1 << bits.TrailingZeros64(uint64(blocks|largestBuddy))
}

func (w *world) gpusOn(node int) (gpus int64) {
	for name := range w.GPUNames {
		gpus += w.nodes[node].Allocatable[name]
	}
	return gpus
}
