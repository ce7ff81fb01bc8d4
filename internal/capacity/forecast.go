package capacity

import (
	"maps"
	"slices"
)

// Terraform does not tell a provider which saved plan it applies. So the placer is
// given each that it could be, and tells them apart by the claims that apply shows.

// mostHedged is the most claims still to come for which several plans are packed for each VM.
const mostHedged = 128

// forecast is a plan that may be the one being applied.
type forecast struct {
	// starts holds the changes that claim room.
	starts map[ID]Change
	// releasing holds the objects whose pods the plan removes.
	releasing map[ID]bool
	// differing holds the objects that apply has shown otherwise than the plan has them.
	differing map[ID]bool
}

func newForecast(plan []Change) *forecast {
	f := &forecast{starts: map[ID]Change{}, releasing: map[ID]bool{}, differing: map[ID]bool{}}
	for _, c := range plan {
		if c.Action == Keep {
			continue
		}
		f.releasing[c.ID], f.releasing[c.Prior] = true, true
		if c.Action == Start || c.Action == Unknown {
			f.starts[c.ID] = c
		}
	}
	return f
}

// compare notes how a claim of apply agrees with the plan, and reports whether it rules the plan out.
// Only other GPUs or replicas do. The rest of a claim can change, as when a disk is bound in between.
func (f *forecast) compare(id ID, c Claim) (ruledOut bool) {
	planned, found := f.starts[id]
	switch {
	case !found:
		_, unnamed := f.starts[ID{Kind: id.Kind, Namespace: id.Namespace}]
		if !unnamed {
			f.differing[id] = true
		}
	case planned.Action == Unknown, planned.Reason != "":
		// The plan did not know the whole claim.
	case !planned.Claim.Demand.GPUs.equal(c.Demand.GPUs), planned.Claim.Replicas != c.Replicas:
		return true
	case !sameClaim(planned.Claim, c):
		f.differing[id] = true
	}
	return false
}

// unshown returns the plan's claims for VMs and pools that apply has not come to.
func (f *forecast) unshown(shown map[ID]Claim) map[ID]Claim {
	claims := map[ID]Claim{}
	for id, change := range f.starts {
		if _, seen := shown[id]; !seen && change.Action == Start && id.Name != "" && id.Kind != KindJob {
			claims[id] = change.Claim
		}
	}
	return claims
}

// Foresee gives the placer the plans that may be the one being applied, newest first. It follows the newest of
// those that agree best with apply: it packs all of its claims together, and counts on no release that it lacks.
func (p *Placer) Foresee(plans ...[]Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forecasts = nil
	for _, plan := range plans {
		p.forecasts = append(p.forecasts, newForecast(plan))
	}
	for id, c := range p.shown {
		p.narrow(id, c)
	}
	p.followLikeliest()
}

// narrow drops the plans that a claim of apply rules out.
func (p *Placer) narrow(id ID, c Claim) {
	var left []*forecast
	for _, f := range p.forecasts {
		ruledOut := f.compare(id, c)
		if !ruledOut {
			left = append(left, f)
		}
	}
	p.forecasts = left
}

// likeliest returns the plans that differ least from what apply has shown, newest first.
func (p *Placer) likeliest() []*forecast {
	var best []*forecast
	for _, f := range p.forecasts {
		switch {
		case len(best) == 0 || len(f.differing) < len(best[0].differing):
			best = []*forecast{f}
		case len(f.differing) == len(best[0].differing):
			best = append(best, f)
		}
	}
	return best
}

func (p *Placer) followLikeliest() {
	var next *forecast
	if best := p.likeliest(); len(best) > 0 {
		next = best[0]
	}
	if next == p.followed {
		return
	}
	p.followed, p.intent, p.releasing = next, nil, nil
	p.expected = p.expectedUnder(next)
	if next != nil {
		p.releasing = next.releasing
	}
}

// expectedUnder returns the claims still to be placed: those that apply has announced, and the rest of a plan, if any.
func (p *Placer) expectedUnder(f *forecast) map[ID]Claim {
	claims := map[ID]Claim{}
	if f != nil {
		claims = f.unshown(p.shown)
	}
	for id, c := range p.expected {
		if _, announced := p.shown[id]; announced {
			claims[id] = c
		}
	}
	return claims
}

// rivals returns the claims still to be placed under each other plan that is as likely as the one followed.
func (p *Placer) rivals() []map[ID]Claim {
	if len(p.expected) > mostHedged {
		return nil
	}
	var rivals []map[ID]Claim
	for _, f := range p.likeliest() {
		if f == p.followed {
			continue
		}
		claims := p.expectedUnder(f)
		if len(claims) <= mostHedged && !maps.EqualFunc(claims, p.expected, sameClaim) {
			rivals = append(rivals, claims)
		}
	}
	return rivals
}

// hedge returns a node for a VM that leaves room for the rest of each likely plan. Failing that, the chosen one stands.
func (p *Placer) hedge(s *scenario, id ID, chosen int, vacant func(int) bool, b *budget) int {
	rivals := p.rivals()
	if len(rivals) == 0 {
		return chosen
	}
	demand := s.prints[id].start.Demand
	futures := []map[ID]footprint{p.coming(s, p.expected)}
	for _, claims := range rivals {
		if future := p.coming(s, claims); s.fitsWith(future, b) {
			futures = append(futures, future)
		}
	}
	spoils := func(node int) bool {
		pinned := map[ID]footprint{id: s.pinned(id, node, demand)}
		return slices.ContainsFunc(futures, func(future map[ID]footprint) bool {
			return !s.fitsWith(overlaid(future, pinned), b)
		})
	}
	if !spoils(chosen) {
		return chosen
	}
	shape := s.world.shape(demand)
	node := s.bestWhere(shape, shape.nodesWhere(vacant), !p.oddSizes, func(node int) bool { return !spoils(node) })
	if node < 0 {
		return chosen
	}
	p.intent = nil
	return node
}
