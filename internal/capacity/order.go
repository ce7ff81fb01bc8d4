package capacity

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// judgeOrder warns when a packing exists but apply, which meets the claims in
// an order that Terraform chooses, could miss it.
func (p *plan) judgeOrder(r *report) {
	if r.reported[model.SummaryOrder] {
		return
	}
	s := p.scenario(view{advisory: true, shrunk: allSurvivors})
	if p.frees && !p.needsFreed {
		p.needsFreed = p.scenario(view{advisory: true, nothingFreed: true}).pack(&r.solving) != model.Fits
	}
	r.advising.Spend(len(s.all))
	for _, family := range s.families() {
		if !slices.ContainsFunc(family, func(t *tally) bool { return t.starting > 0 }) {
			continue
		}
		if risk := p.orderRisk(s, family, &r.advising); risk != "" {
			r.warn(model.SummaryOrder, model.SummaryOrder,
				fmt.Sprintf("There is room for %s, but %s", listOf(s.claimants(family, true), model.ID.String), risk))
			return
		}
	}
}

func (p *plan) orderRisk(s *scenario, family []*tally, b *binpack.Budget) string {
	const ifStranded = " If one is left without room, apply fails, names it and shows a packing that works."
	if taker := p.takerOfFreedRoom(s, family); taker != nil {
		return fmt.Sprintf("only once this apply has freed it, and %s is already waiting for room and may take it first.",
			taker.ID)
	}
	hinted := !slices.ContainsFunc(family, func(t *tally) bool { return t.unhinted > 0 })
	starting := 0
	for _, t := range family {
		starting += t.starting
	}
	switch {
	case s.room.suitsAnyPlacement(family, b):
		return ""
	case p.needsFreed && starting > 1:
		return "only once this apply has freed it. Their sizes differ, so one that starts early can take the room that a larger one needs." +
			ifStranded + " If these are the same objects at new addresses, use moved blocks. Otherwise free the room in an apply of its own."
	case hinted && s.room.suitsBuddies(family, b), !s.room.strands(family, b):
		return ""
	case hinted:
		return "only in some arrangements. Apply follows this plan's packing if it runs in the same working directory. Otherwise it meets the VMs in an order that Terraform chooses." + ifStranded
	}
	return "only if the work is packed tightly, and some of it is placed by the scheduler, which spreads it. Create the largest first, with depends_on, or keep the sizes on separate nodes with node_selector."
}

// takerOfFreedRoom returns a Pending pod that could take room which the plan frees for its own claims.
func (p *plan) takerOfFreedRoom(s *scenario, family []*tally) *model.Waiting {
	if !p.needsFreed {
		return nil
	}
	for _, pod := range p.world.stuckPods {
		if _, counted := p.takers[pod]; counted || len(s.footprint(pod.ID).quotaOnly) == 0 {
			continue
		}
		shape := p.world.shapeOf(pod)
		if s.room.slots(shape, 1) > 0 && s.root(s.add(shape, 0).group) == s.root(family[0].group) {
			return pod
		}
	}
	return nil
}

// suitsAnyPlacement reports that no pod can be stranded, wherever the others
// go: keeping it off every node would take more pods, or more GPUs, than they have.
func (r *room) suitsAnyPlacement(family []*tally, b *binpack.Budget) bool {
	weight := func(s *shape) int64 { return max(1, s.gpus) }
	var pods int
	var total, step int64
	rates := make([]float64, len(r.world.dimensions))
	// The largest need in each group stands for all of its shapes.
	largestNeeds := map[*group][]int64{}
	for _, t := range family {
		pods, total, step = pods+t.want, total+int64(t.want)*weight(t.shape), gcd(step, weight(t.shape))
		if largestNeeds[t.group] == nil {
			largestNeeds[t.group] = make([]int64, len(rates))
		}
		for _, a := range t.need {
			rates[a.dim] = max(rates[a.dim], float64(a.n)/float64(weight(t.shape)))
			largestNeeds[t.group][a.dim] = max(largestNeeds[t.group][a.dim], a.n)
		}
	}
	b.Spend(len(family))
	for g, need := range largestNeeds {
		otherPods, otherWeight := pods-1, total-max(1, g.gpus)
		for _, node := range g.nodes {
			b.Spend(2)
			if otherPods < 0 || otherWeight < 0 {
				break
			}
			if cost := r.costToBlock(node, need, rates); cost > 0 {
				otherPods--
				// Every weight is a multiple of step, so the cost is rounded up to one.
				otherWeight -= (cost + step - 1) / step * step
			}
		}
		if otherPods >= 0 && otherWeight >= 0 {
			return false
		}
	}
	return true
}

// costToBlock is the least weight of pods that leaves a node without room for need.
func (r *room) costToBlock(node int, need []int64, rates []float64) int64 {
	cost := float64(math.MaxInt32)
	for dim, n := range need {
		if n > 0 {
			cost = min(cost, float64(r.column(dim)[node]-n+1)/rates[dim])
		}
	}
	return int64(math.Ceil(cost))
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// suitsBuddies reports that the buddy rule finds a packing in every order: all
// sizes are 1, 2, 4 or 8 of one GPU, and nothing else limits any node.
func (r *room) suitsBuddies(family []*tally, b *binpack.Budget) bool {
	b.Spend(len(family))
	if slices.Equal(r.suited, family) {
		return true
	}
	dims, nodes := r.world.dimensionsOf(family), nodesOf(family)
	b.Spend(8 * len(nodes))
	reach, seen := newReach(dims), map[*group]bool{}
	for _, t := range family {
		if !t.buddy() || t.lead != dims[0] {
			return false
		}
		reach.include(t.lead, t.vector(dims))
		free := r.column(t.lead)
		if !seen[t.group] && slices.ContainsFunc(nodes, func(node int) bool { return free[node] >= t.size && !t.allows(node) }) {
			return false
		}
		seen[t.group] = true
	}
	limited := slices.ContainsFunc(nodes, func(node int) bool {
		free := r.vector(dims, node)
		for d, n := range free {
			if reach.of(d, free) > float64(n)*(1+1e-9) {
				return true
			}
		}
		// A node that is used last is outside the rule.
		return family[0].filter.avoids(&r.world.nodes[node])
	})
	if !limited {
		r.suited = slices.Clone(family)
	}
	return !limited
}

// strands tries the family in several orders, as apply would place it without
// knowing what is to come. A family too large to try counts as a risk.
func (r *room) strands(family []*tally, b *binpack.Budget) bool {
	const orders, mostSteps = 24, 3_000_000
	slices.SortFunc(family, func(a, b *tally) int { return largestFirst(b.shape, a.shape) })
	var pods []pod
	steps := 0
	for _, t := range family {
		steps += t.want * len(t.nodes)
		if steps > mostSteps {
			return true
		}
		for i := range t.want {
			pods = append(pods, pod{shape: t.shape, spread: i < t.unhinted})
		}
	}
	steps += len(r.columns) * len(r.world.nodes) / 8
	shuffler := rand.New(rand.NewPCG(1, 1))
	for order := range min(orders, 1+mostSteps/(steps+1)) {
		switch order {
		case 0:
		case 1:
			slices.Reverse(pods)
		default:
			shuffler.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
		}
		b.Spend(steps)
		if r.clone().arrange(pods, allBuddies(pods)) == nil {
			return true
		}
	}
	return false
}
