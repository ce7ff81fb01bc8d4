package capacity

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// The limits on solving, in steps. Ten million take about a fifth of a second.
const (
	// solveSteps is the most that one family gets at a time, and leastSteps what it gets in any case.
	solveSteps = 20_000_000
	leastSteps = 20_000
	// runSteps is what a run starts with, and callSteps what each call adds.
	runSteps  = 60_000_000
	callSteps = 5_000
)

// repack completes the assignment for a whole family, afresh if need be.
func (p *packing) repack(family []*tally, b *binpack.Budget) (outcome model.Outcome) {
	slices.SortFunc(family, func(a, b *tally) int { return largestFirst(a.shape, b.shape) })
	nodes := slices.DeleteFunc(nodesOf(family), func(node int) bool {
		return !slices.ContainsFunc(family, func(t *tally) bool { return p.room.holds(t.shape, node) })
	})
	if p.overflows(family, nodes) {
		return model.DoesNotFit
	}
	var repaired bool
	b.Lend(min(solveSteps, b.Left/4), func(b *binpack.Budget) { repaired = p.repairAll(family, b) })
	if repaired {
		return model.Fits
	}
	b.Left = max(b.Left, 2*leastSteps)
	b.Lend(min(solveSteps, b.Left/2), func(b *binpack.Budget) { outcome = p.solve(family, nodes, b) })
	return outcome
}

// overflows is the bound that needs no budget: a shape has too few slots, or
// the sum of some resource is short.
func (p *packing) overflows(family []*tally, nodes []int) bool {
	total := map[int]int64{}
	for _, t := range family {
		if p.room.slots(t.shape, t.want) < t.want {
			return true
		}
		for _, a := range t.need {
			if _, ok := total[a.dim]; !ok {
				total[a.dim] = p.room.sum(a.dim, nodes)
			}
			total[a.dim] -= a.n * int64(t.want)
			if total[a.dim] < 0 {
				return true
			}
		}
	}
	return false
}

// slots counts the pods of a shape that fit, and stops at enough.
func (r *room) slots(s *shape, enough int) (slots int) {
	for _, node := range s.nodes {
		if slots >= enough {
			break
		}
		slots += r.copies(s, node)
	}
	return slots
}

func (r *room) sum(dim int, nodes []int) (sum int64) {
	column := r.column(dim)
	for _, node := range nodes {
		sum += max(0, column[node])
	}
	return sum
}

// solve first treats each group as one kind. If its largest members would fit,
// or its smallest would not, the differences within the groups do not matter.
func (p *packing) solve(family []*tally, nodes []int, b *binpack.Budget) model.Outcome {
	var apart, together [][]*tally
	index := map[*group]int{}
	for _, t := range family {
		apart = append(apart, []*tally{t})
		if _, ok := index[t.group]; !ok {
			index[t.group], together = len(together), append(together, nil)
		}
		together[index[t.group]] = append(together[index[t.group]], t)
	}
	if len(together) < len(apart) {
		var high, low model.Outcome
		b.Lend(b.Left/4, func(b *binpack.Budget) { high = p.solveAs(together, largest, nodes, b) })
		if high == model.Fits {
			return model.Fits
		}
		b.Lend(b.Left/4, func(b *binpack.Budget) { _, low = p.attempt(together, smallest, nodes, b) })
		if low == model.DoesNotFit {
			return model.DoesNotFit
		}
	}
	return p.solveAs(apart, largest, nodes, b)
}

func largest(a, b int64) int64  { return max(a, b) }
func smallest(a, b int64) int64 { return min(a, b) }

// solveAs is attempt, and makes the solution the assignment if there is one.
func (p *packing) solveAs(kinds [][]*tally, pick func(a, b int64) int64, nodes []int, b *binpack.Budget) model.Outcome {
	spots, outcome := p.attempt(kinds, pick, nodes, b)
	if outcome != model.Fits {
		return outcome
	}
	for _, node := range nodes {
		p.evict(node, func(*tally) bool { return true })
	}
	next := make([]int, len(kinds))
	for _, s := range spots {
		for s.Count > 0 {
			t := kinds[s.Kind][next[s.Kind]]
			n := min(s.Count, t.want-t.placed)
			p.put(t, s.Node, n)
			s.Count -= n
			if t.placed == t.want {
				next[s.Kind]++
			}
		}
	}
	return model.Fits
}

var outcomes = map[binpack.Result]model.Outcome{
	binpack.Packed: model.Fits, binpack.Impossible: model.DoesNotFit, binpack.OutOfSteps: model.NotChecked,
}

// attempt solves the problem in which each list of tallies is one kind, whose
// need is picked from theirs.
func (p *packing) attempt(
	kinds [][]*tally, pick func(a, b int64) int64, nodes []int, b *binpack.Budget,
) ([]binpack.Spot, model.Outcome) {
	if b.Left < len(nodes)*(len(kinds)+4) {
		return nil, model.NotChecked
	}
	b.Spend(len(nodes) * (len(kinds) + 4))
	family := slices.Concat(kinds...)
	dims := p.world.dimensionsOf(family)
	var prob binpack.Problem
	for _, members := range kinds {
		prob.Kinds = append(prob.Kinds, kindOf(members, dims, pick))
	}
	reach := newReach(dims)
	for k, members := range kinds {
		reach.include(members[0].lead, prob.Kinds[k].Need)
	}

	classes := make([]binpack.Class, len(nodes))
	// at holds the index of each node's class plus one, so that zero means none.
	at := make([]int, len(p.world.nodes))
	for i, node := range nodes {
		classes[i], at[node] = binpack.Class{Free: p.room.vector(dims, node), Nodes: nodes[i : i+1]}, i+1
		reach.clamp(classes[i].Free)
	}
	for k, members := range kinds {
		for _, node := range members[0].nodes {
			if i := at[node] - 1; i >= 0 && binpack.Copies(classes[i].Free, prob.Kinds[k].Need) > 0 {
				classes[i].Kinds = append(classes[i].Kinds, k)
			}
		}
	}
	prob.Classes = classes
	spots, result := prob.Solve(b)
	return spots, outcomes[result]
}

// dimensionsOf lists the dimensions that a family needs, lead ones first and then by name.
func (w *world) dimensionsOf(family []*tally) []int {
	var dims []int
	rank := make([]int, len(w.dimensions))
	for _, t := range family {
		for _, a := range t.need {
			if !slices.Contains(dims, a.dim) {
				dims = append(dims, a.dim)
			}
		}
		if t.gpus > 0 {
			rank[t.lead] = 1
		}
	}
	slices.SortFunc(dims, func(a, b int) int {
		return cmp.Or(cmp.Compare(rank[b], rank[a]), cmp.Compare(w.dimensions[a], w.dimensions[b]))
	})
	return dims
}

func kindOf(members []*tally, dims []int, pick func(a, b int64) int64) binpack.Kind {
	k := binpack.Kind{Need: members[0].vector(dims)}
	for _, t := range members {
		k.Count += t.want
		for d, dim := range dims {
			k.Need[d] = pick(k.Need[d], t.amountOf(dim))
		}
	}
	return k
}

func (s *shape) vector(dims []int) []int64 {
	need := make([]int64, len(dims))
	for d, dim := range dims {
		need[d] = s.amountOf(dim)
	}
	return need
}

func (r *room) vector(dims []int, node int) []int64 {
	free := make([]int64, len(dims))
	for d, dim := range dims {
		free[d] = max(0, r.column(dim)[node])
	}
	return free
}

// reach bounds how much of each resource pods can use before their GPUs run out.
type reach struct {
	dims []int
	// rates[g][d] is the most of d that any pod led by g needs for each unit of g.
	rates [][]float64
}

func newReach(dims []int) reach { return reach{dims, make([][]float64, len(dims))} }

func (r reach) include(lead int, need []int64) {
	g := slices.Index(r.dims, lead)
	if r.rates[g] == nil {
		r.rates[g] = make([]float64, len(need))
	}
	for d, n := range need {
		r.rates[g][d] = max(r.rates[g][d], float64(n)/float64(need[g]))
	}
}

func (r reach) of(d int, free []int64) (most float64) {
	for g, rates := range r.rates {
		if rates != nil {
			most += rates[d] * float64(free[g])
		}
	}
	return most
}

// clamp drops the room that no pods could use. Most nodes then become equal, which the solver gains from.
func (r reach) clamp(free []int64) {
	for d := range free {
		if most := math.Ceil(r.of(d, free) * (1 + 1e-9)); most < float64(free[d]) {
			free[d] = int64(most)
		}
	}
}

// repairAll places a family's unplaced pods without repacking all of its nodes, and reports whether all found room.
func (p *packing) repairAll(family []*tally, b *binpack.Budget) bool {
	for _, t := range family {
		if t.placed < t.want {
			p.insert(t)
		}
		if t.placed < t.want {
			p.repair(t, b)
		}
		if t.placed < t.want {
			return false
		}
	}
	return true
}

// repair places a tally's pods by packing only a few nodes afresh. On a large cluster
// that is far cheaper than packing them all, but its failure proves nothing.
func (p *packing) repair(t *tally, b *binpack.Budget) {
	const leastNodes, rounds, roundSteps = 16, 12, 100_000
	nodes := slices.DeleteFunc(slices.Clone(t.nodes), func(node int) bool { return p.room.column(t.lead)[node] <= 0 })
	shuffler := rand.New(rand.NewPCG(1, 1))
	done := false
	for round := 0; len(nodes) >= leastNodes && round < rounds && !done && b.Spend(len(nodes)); round++ {
		shuffler.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		b.Lend(roundSteps, func(b *binpack.Budget) { done = p.repackOn(p.repairCandidates(t, nodes, 2+round/2), t, b) })
	}
}

// repairCandidates picks the first few nodes. For each scarce resource it adds the few that have most of it left.
func (p *packing) repairCandidates(t *tally, nodes []int, few int) []int {
	picked := slices.Clone(nodes[:few])
	for _, a := range t.need {
		if left := p.left.column(a.dim); slices.ContainsFunc(nodes, func(node int) bool { return left[node] < a.n }) {
			slices.SortFunc(nodes, func(a, b int) int { return cmp.Compare(left[b], left[a]) })
			picked = append(picked, nodes[:few]...)
		}
	}
	slices.Sort(picked)
	return slices.Compact(picked)
}

// repackOn packs what the assignment has on some nodes, with a tally's unplaced pods.
// It changes nothing unless all fit.
func (p *packing) repackOn(nodes []int, t *tally, b *binpack.Budget) bool {
	members, counts := []*tally{t}, map[*tally]int{t: t.want - t.placed}
	for _, node := range nodes {
		for _, part := range p.on[node] {
			if _, known := counts[part.tally]; !known {
				members = append(members, part.tally)
			}
			counts[part.tally] += part.count
		}
	}
	slices.SortFunc(members, func(a, b *tally) int { return largestFirst(a.shape, b.shape) })
	kinds := make([][]*tally, len(members))
	for k, member := range members {
		kinds[k] = []*tally{{shape: member.shape, want: counts[member]}}
	}
	spots, outcome := p.attempt(kinds, largest, nodes, b)
	if outcome != model.Fits {
		return false
	}
	for _, node := range nodes {
		p.evict(node, func(*tally) bool { return true })
	}
	for _, s := range spots {
		p.put(members[s.Kind], s.Node, s.Count)
	}
	return true
}
