package capacity

import (
	"maps"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// Terraform does not tell a provider which saved plan it applies. So the placer gets the memo
// of every recent plan, and tells them apart by the claims that apply shows.

// mostClaimsForSeveralMemos limits the cost of choosing a node. With more claims
// than this still to come, only the followed memo is packed.
const mostClaimsForSeveralMemos = 128

// memo is the record of a plan that may be the one being applied.
type memo struct {
	// starts holds the changes that claim room.
	starts map[model.ID]model.Change
	// releasing holds the objects whose pods the plan removes.
	releasing map[model.ID]bool
	// differing holds the objects whose claim at apply differs from that in the plan.
	differing map[model.ID]bool
}

func newMemo(plan []model.Change) *memo {
	m := &memo{starts: map[model.ID]model.Change{}, releasing: map[model.ID]bool{}, differing: map[model.ID]bool{}}
	for _, c := range plan {
		if c.Action == model.Keep {
			continue
		}
		m.releasing[c.ID], m.releasing[c.Prior] = true, true
		if c.Action == model.Start || c.Action == model.Unknown {
			m.starts[c.ID] = c
		}
	}
	return m
}

// compare records whether a claim of apply differs from the plan, and reports whether it rules the plan out.
// Only other GPUs or replicas do. The rest of a claim can change, as when a disk is bound in between.
func (m *memo) compare(id model.ID, c model.Claim) (ruledOut bool) {
	planned, found := m.starts[id]
	switch {
	case !found:
		_, unnamed := m.starts[model.ID{Kind: id.Kind, Namespace: id.Namespace}]
		if !unnamed {
			m.differing[id] = true
		}
	case planned.Action == model.Unknown, planned.Reason != "":
		// The plan did not know the whole claim.
	case !planned.Claim.Demand.GPUs.Equal(c.Demand.GPUs), planned.Claim.Replicas != c.Replicas:
		return true
	case !sameClaim(planned.Claim, c):
		m.differing[id] = true
	}
	return false
}

// unshown returns the plan's claims for VMs and pools that apply has not come to.
func (m *memo) unshown(shown map[model.ID]model.Claim) map[model.ID]model.Claim {
	claims := map[model.ID]model.Claim{}
	for id, change := range m.starts {
		if _, seen := shown[id]; !seen && change.Action == model.Start && id.Name != "" && id.Kind != model.KindJob {
			claims[id] = change.Claim
		}
	}
	return claims
}

// Foresee gives the placer the plans that may be the one being applied, newest first. The placer follows the newest
// of those that agree best with apply: it leaves room for that plan's claims, and waits only for its releases.
func (p *Placer) Foresee(plans ...[]model.Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.memos = nil
	for _, plan := range plans {
		p.memos = append(p.memos, newMemo(plan))
	}
	for id, c := range p.shown {
		p.narrow(id, c)
	}
	p.followLikeliest()
}

// narrow drops the plans that a claim of apply rules out.
func (p *Placer) narrow(id model.ID, c model.Claim) {
	var left []*memo
	for _, m := range p.memos {
		ruledOut := m.compare(id, c)
		if !ruledOut {
			left = append(left, m)
		}
	}
	p.memos = left
}

// likeliest returns the plans that differ least from what apply has shown, newest first.
func (p *Placer) likeliest() []*memo {
	var best []*memo
	for _, m := range p.memos {
		switch {
		case len(best) == 0 || len(m.differing) < len(best[0].differing):
			best = []*memo{m}
		case len(m.differing) == len(best[0].differing):
			best = append(best, m)
		}
	}
	return best
}

func (p *Placer) followLikeliest() {
	var next *memo
	if best := p.likeliest(); len(best) > 0 {
		next = best[0]
	}
	if next == p.followed {
		return
	}
	p.followed, p.plannedNodes, p.releasing = next, nil, nil
	p.expected = p.expectedUnder(next)
	if next != nil {
		p.releasing = next.releasing
	}
}

// expectedUnder returns the claims still to be placed: those that apply has announced, and the rest of a plan, if any.
func (p *Placer) expectedUnder(m *memo) map[model.ID]model.Claim {
	claims := map[model.ID]model.Claim{}
	if m != nil {
		claims = m.unshown(p.shown)
	}
	for id, c := range p.expected {
		if _, announced := p.shown[id]; announced {
			claims[id] = c
		}
	}
	return claims
}

// otherMemos returns the claims still to be placed under each other plan that is as likely as the one followed.
func (p *Placer) otherMemos() []map[model.ID]model.Claim {
	if len(p.expected) > mostClaimsForSeveralMemos {
		return nil
	}
	var others []map[model.ID]model.Claim
	for _, m := range p.likeliest() {
		if m == p.followed {
			continue
		}
		claims := p.expectedUnder(m)
		if len(claims) <= mostClaimsForSeveralMemos && !maps.EqualFunc(claims, p.expected, sameClaim) {
			others = append(others, claims)
		}
	}
	return others
}

// suitAllMemos returns a node for a VM that leaves room for the rest of each likely plan, or else chosen.
func (p *Placer) suitAllMemos(s *scenario, id model.ID, chosen int, vacant func(int) bool, b *binpack.Budget) int {
	others := p.otherMemos()
	if len(others) == 0 {
		return chosen
	}
	demand := s.footprints[id].start.Demand
	futures := []map[model.ID]footprint{p.coming(s, p.expected)}
	for _, claims := range others {
		if future := p.coming(s, claims); s.fitsWith(future, b) {
			futures = append(futures, future)
		}
	}
	blocksAMemo := func(node int) bool {
		pinned := map[model.ID]footprint{id: s.pinned(id, node, demand)}
		return slices.ContainsFunc(futures, func(future map[model.ID]footprint) bool {
			return !s.fitsWith(overlaid(future, pinned), b)
		})
	}
	if !blocksAMemo(chosen) {
		return chosen
	}
	shape := s.world.shape(demand)
	node := s.bestWhere(shape, shape.nodesWhere(vacant), !p.oddSizes, func(node int) bool { return !blocksAMemo(node) })
	if node < 0 {
		return chosen
	}
	p.plannedNodes = nil
	return node
}
