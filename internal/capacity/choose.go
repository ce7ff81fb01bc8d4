package capacity

import (
	"fmt"
	"slices"
	"strings"
)

// choose picks a VM's node from those that are vacant, of which there must be
// one. It also reports whether that leaves room for the claims still to come.
func (p *Placer) choose(s *scenario, id ID, shape *shape, vacant func(int) bool, b *budget) (node int, harmless bool) {
	if home, ok := p.home(s.world, id, *s.prints[id].start); ok && vacant(home) && s.fitsOn(id, home, b) {
		return home, true
	}
	if node, ok := p.intent[id]; ok && vacant(node) {
		return p.hedge(s, id, node, vacant, b), true
	}
	p.intent = nil

	candidates := shape.nodesWhere(vacant)
	beside := func(prints map[ID]footprint) (node int, fits bool) {
		s.with(prints, func() {
			b.lend(b.left/2, func(b *budget) { node, fits = p.arrange(s, id, shape, candidates, b) })
		})
		return node, fits
	}
	coming := p.coming(s, p.expected)
	if node, _ = beside(coming); node >= 0 {
		return p.hedge(s, id, node, vacant, b), true
	}
	// Room that is yet to be freed comes second, as nothing says when it will be.
	node, fitsFinally := beside(overlaid(p.releases(s, id, p.releasing), coming))
	if node >= 0 {
		return node, true
	}
	if node, _ = beside(nil); node < 0 {
		node = s.room.best(pod{shape: shape}, candidates, !p.oddSizes)
	}
	return node, !fitsFinally
}

func (s *shape) nodesWhere(test func(node int) bool) []int {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(node int) bool { return !test(node) })
}

// home is the node that a VM returns to when it is restarted unchanged or replaced.
func (p *Placer) home(w *world, id ID, c Claim) (int, bool) {
	name := p.vacated[id]
	if h := w.home(id, c.Demand); h != nil && name == "" {
		name = h.Node
	}
	node, ok := w.nodeIndex[name]
	return node, ok
}

// fitsOn reports whether the rest still fits with a VM on this node.
func (s *scenario) fitsOn(id ID, node int, b *budget) (fits bool) {
	s.with(map[ID]footprint{id: s.pinned(id, node, s.prints[id].start.Demand)}, func() { fits = s.settle(b) == Fits })
	return fits
}

func (s *scenario) pinned(id ID, node int, d Demand) footprint {
	return footprint{stay: []*Holder{{ID: id, Node: s.world.nodes[node].Name, Demand: d}}}
}

// coming gives the footprints of the claims that are expected but not placed yet.
func (p *Placer) coming(s *scenario, expected map[ID]Claim) map[ID]footprint {
	w, prints := s.world, map[ID]footprint{}
	for _, id := range p.queued() {
		prints[id] = p.reserved[id].footprint(w, id, p.running(w, id), true)
	}
	for id, c := range expected {
		if id.Kind != KindVM {
			prints[id] = p.asking(w, id, c)[id]
			continue
		}
		shape := w.shape(c.Demand)
		switch home, ok := p.home(w, id, c); {
		case ok && p.vacated[id] == "", len(shape.nodes) == 0:
		case ok && shape.allows(home) && s.room.holds(shape, home):
			prints[id] = s.pinned(id, home, c.Demand)
		default:
			prints[id] = w.starting(footprint{}, c, 1)
		}
	}
	return prints
}

// arrange packs all that competes with a VM, and notes the outcome as the
// intent. It returns the VM's node, or -1 if no packing has it on a candidate.
func (p *Placer) arrange(s *scenario, id ID, shape *shape, candidates []int, b *budget) (node int, fits bool) {
	spots := s.spots(shape.group, !p.oddSizes, b)
	if spots == nil {
		return -1, false
	}
	if i := slices.IndexFunc(spots[shape], func(node int) bool { return slices.Contains(candidates, node) }); i >= 0 {
		node = spots[shape][i]
		spots[shape] = slices.Delete(spots[shape], i, i+1)
		p.intent = map[ID]int{}
		for _, other := range s.claimants(s.family(shape.group), true) {
			if it := s.prints[other].items[0]; other != id && it.hinted && len(spots[it.shape]) > 0 {
				p.intent[other], spots[it.shape] = spots[it.shape][0], spots[it.shape][1:]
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
func (s *scenario) spots(g *group, buddies bool, b *budget) map[*shape][]int {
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
	if s.settle(b) != Fits {
		return nil
	}
	return s.witness()
}

func (p *packing) witness() map[*shape][]int {
	spots := map[*shape][]int{}
	for node := range p.world.nodes {
		for _, part := range p.on[node] {
			spots[part.shape] = append(spots[part.shape], slices.Repeat([]int{node}, part.count)...)
		}
	}
	return spots
}

// rearranged describes a packing that has room for a stranded VM, and moves few of the movable ones.
func (x *explainer) rearranged(id ID, movable func(ID) bool) string {
	w, b := x.world, &budget{solveSteps}
	places := map[ID]footprint{}
	for _, holders := range x.holdersByNode() {
		for _, h := range holders {
			if fp := x.footprint(h.ID); h.ID.Kind == KindVM && len(fp.stay) == 1 && movable(h.ID) && w.doubt(h.Demand) == "" && len(w.shape(h.Demand).nodes) > 0 {
				places[h.ID] = fp
			}
		}
	}
	free := func(other ID) footprint {
		return w.starting(footprint{}, Claim{Demand: places[other].stay[0].Demand}, 1)
	}
	ids := sortedIDs(places)
	for _, other := range ids {
		x.set(other, free(other))
	}
	if len(x.prints[id].items) == 0 || x.check(b) != Fits {
		return ""
	}
	// The largest are pinned first, which leaves the moving to the small ones.
	slices.SortStableFunc(ids, func(a, b ID) int { return int(x.prints[b].gpus() - x.prints[a].gpus()) })
	moved := slices.DeleteFunc(ids, func(other ID) bool {
		if x.set(other, places[other]); x.settle(b) == Fits {
			return true
		}
		x.set(other, free(other))
		return false
	})
	if len(moved) == 0 || x.settle(&budget{solveSteps}) != Fits {
		return ""
	}

	spots := x.witness()
	var lines []string
	for _, other := range append([]ID{id}, moved[:min(len(moved), mostRows)]...) {
		shape := x.prints[other].items[0].shape
		line := fmt.Sprintf("  %s on %s", other, w.nodes[spots[shape][0]].Name)
		if spots[shape] = spots[shape][1:]; other != id {
			line += fmt.Sprintf(" (now on %s)", places[other].stay[0].Node)
		}
		lines = append(lines, line)
	}
	if rest := len(moved) - mostRows; rest > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more moved", rest))
	}
	return paragraphs("It is stranded by where this owner's other VMs are. This packing works:", strings.Join(lines, "\n"),
		"Running VMs are never moved. To get there, stop those that move, then start them in the apply that creates this one.")
}
