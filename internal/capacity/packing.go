package capacity

import (
	"maps"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// packing is a set of pods that need a node, with an assignment: one way to place them.
// A new pod usually finds room beside the assignment. Only if it does not is the solver run.
type packing struct {
	world *world
	// room is what the pods that stay leave free, and left what the assignment then leaves.
	room, left *room
	tallies    map[*shape]*tally
	// all holds the tallies in the order of their making, and short those with unplaced pods.
	all, short []*tally
	// on is the assignment: the pods on each node.
	on [][]portion
	// firstGroup and parent are a union-find. It joins the groups that share
	// a node into families, and each family is solved by itself.
	firstGroup []*group
	parent     map[*group]*group
	// cursor is where each group last found room.
	cursor map[*group]int
	// refuted holds a family that is proven not to fit, until something is given back.
	refuted []*tally
}

// tally counts the pods of one shape.
type tally struct {
	*shape
	want, placed int
	// starting counts those that the plan starts, and unhinted those left to the scheduler.
	starting, unhinted int
	queued             bool
}

type portion struct {
	*tally
	count int
}

func newPacking(w *world) *packing {
	return &packing{
		world: w, room: &room{world: w}, left: &room{world: w},
		tallies: map[*shape]*tally{}, on: make([][]portion, len(w.nodes)),
		firstGroup: make([]*group, len(w.nodes)), parent: map[*group]*group{}, cursor: map[*group]int{},
	}
}

// pin puts count pods on a node for good. A negative count takes them off.
func (p *packing) pin(h *model.Holder, count int) {
	node, ok := p.world.nodeIndex[h.Node]
	if !ok {
		return
	}
	need := p.world.needOf(h)
	p.room.take(need, node, count)
	p.left.take(need, node, count)
	if count < 0 {
		p.refuted = nil
	} else if slices.ContainsFunc(need, func(a amount) bool { return p.left.columns[a.dim][node] < 0 }) {
		p.evict(node, func(*tally) bool { return true })
	}
}

// add adds count pods of a shape. A negative count removes them.
func (p *packing) add(s *shape, count int) *tally {
	t := p.tallies[s]
	if t == nil {
		t = &tally{shape: s}
		p.tallies[s], p.all = t, append(p.all, t)
		p.join(s.group)
	}
	t.want += count
	if count < 0 {
		p.refuted = nil
	}
	for i := len(s.nodes) - 1; t.placed > t.want; i-- {
		p.evict(s.nodes[i], func(other *tally) bool { return other == t })
	}
	p.enqueue(t)
	return t
}

func (p *packing) enqueue(t *tally) {
	if !t.queued && t.placed < t.want {
		t.queued, p.short = true, append(p.short, t)
	}
}

func (p *packing) put(t *tally, node, count int) {
	t.placed += count
	p.left.take(t.need, node, count)
	p.on[node] = append(p.on[node], portion{t, count})
}

func (p *packing) evict(node int, which func(*tally) bool) {
	if len(p.on[node]) == 0 {
		return
	}
	p.on[node] = slices.DeleteFunc(p.on[node], func(part portion) bool {
		if !which(part.tally) {
			return false
		}
		part.placed -= part.count
		p.left.take(part.need, node, -part.count)
		p.enqueue(part.tally)
		return true
	})
}

func (p *packing) join(g *group) {
	if p.parent[g] != nil {
		return
	}
	p.parent[g] = g
	var last *group
	for _, node := range g.nodes {
		switch other := p.firstGroup[node]; {
		case other == nil:
			p.firstGroup[node] = g
		case other != last:
			p.parent[p.root(g)], last = p.root(other), other
		}
	}
}

func (p *packing) root(g *group) *group {
	for p.parent[g] != g {
		p.parent[g] = p.parent[p.parent[g]]
		g = p.parent[g]
	}
	return g
}

// family returns the tallies that compete with a group for nodes, directly or not.
func (p *packing) family(g *group) []*tally {
	root := p.root(g)
	var family []*tally
	for _, t := range p.all {
		if t.want > 0 && p.root(t.group) == root {
			family = append(family, t)
		}
	}
	return family
}

// families returns every family once.
func (p *packing) families() [][]*tally {
	var families [][]*tally
	index := map[*group]int{}
	for _, t := range p.all {
		if t.want == 0 {
			continue
		}
		root := p.root(t.group)
		if _, ok := index[root]; !ok {
			index[root], families = len(families), append(families, nil)
		}
		families[index[root]] = append(families[index[root]], t)
	}
	return families
}

func nodesOf(family []*tally) []int {
	groups := map[*group]bool{}
	size := 0
	for _, t := range family {
		groups[t.group] = true
		if len(t.nodes) > 0 {
			size = max(size, t.nodes[len(t.nodes)-1]+1)
		}
	}
	member := make([]bool, size)
	for g := range maps.Keys(groups) {
		for _, node := range g.nodes {
			member[node] = true
		}
	}
	var nodes []int
	for node, ok := range member {
		if ok {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// pack finds a node for every pod that has none, or proves that no assignment exists.
func (p *packing) pack(b *binpack.Budget) model.Outcome {
	if p.refuted != nil {
		return model.DoesNotFit
	}
	outcome := model.Fits
	tried := map[*group]bool{}
	for _, t := range p.short {
		if tried[p.root(t.group)] {
			continue
		}
		inserted := p.insert(t)
		if inserted {
			continue
		}
		tried[p.root(t.group)] = true
		family := p.family(t.group)
		switch p.repack(family, b) {
		case model.DoesNotFit:
			p.refuted = family
			return model.DoesNotFit
		case model.NotChecked:
			outcome = model.NotChecked
		}
	}
	p.short = slices.DeleteFunc(p.short, func(t *tally) bool {
		t.queued = t.placed < t.want
		return !t.queued
	})
	return outcome
}

// insert places a tally's pods without moving others, and reports whether all found room.
func (p *packing) insert(t *tally) bool {
	lead, at := p.left.column(t.lead), p.cursor[t.group]
	for range t.nodes {
		if node := t.nodes[at]; t.placed < t.want && lead[node] >= t.size {
			if n := min(t.want-t.placed, p.left.copies(t.shape, node)); n > 0 {
				p.put(t, node, n)
			}
		}
		if t.placed == t.want {
			break
		}
		at++
		if at == len(t.nodes) {
			at = 0
		}
	}
	p.cursor[t.group] = at
	return t.placed == t.want
}

// assignedNodes returns the node of each pod in the assignment.
func (p *packing) assignedNodes() map[*shape][]int {
	spots := map[*shape][]int{}
	for node := range p.world.nodes {
		for _, part := range p.on[node] {
			spots[part.shape] = append(spots[part.shape], slices.Repeat([]int{node}, part.count)...)
		}
	}
	return spots
}

// addIfFits adds pods to the packing only if they fit.
func (p *packing) addIfFits(s *shape, count int, b *binpack.Budget) bool {
	p.add(s, count)
	if p.pack(b) == model.Fits {
		return true
	}
	p.add(s, -count)
	return false
}
