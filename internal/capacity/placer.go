package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

const (
	// sampledAbove is the number of feasible nodes beyond which the scheduler scores only some.
	sampledAbove  = 100
	shortlistSize = 64
)

// Placer chooses nodes during apply. It lays this process's own reservations
// over whichever snapshot it is given, so a snapshot may be older than they
// are. Use one for each provider process and cluster. It is safe for concurrent use.
type Placer struct {
	opts Options

	mu sync.Mutex
	// shown holds the claims that apply has come to, and expected those still to be placed, shown or only planned.
	shown, expected map[ID]Claim
	// forecasts holds the plans that have not been ruled out, newest first. followed is one of them, or nil.
	forecasts []*forecast
	followed  *forecast
	// releasing holds the objects whose pods this apply removes. While it is nil, any of ours may go.
	releasing map[ID]bool
	reserved  map[ID]*reservation
	// vacated holds the node that each deleted VM ran on, and gone those that a snapshot may still show.
	vacated map[ID]string
	gone    map[ID]bool
	// jobs holds the jobs that this apply starts.
	jobs map[ID]bool
	// oddSizes is set once a size other than 1, 2, 4 or 8 has been placed.
	oddSizes bool

	world *world
	// now is the world with the reservations, and intent a node for each expected VM. Both are caches.
	now    *scenario
	intent map[ID]int
}

// Placement is the answer to a request for room.
type Placement struct {
	Outcome Outcome
	// Node is the node to prefer. It is set for a hinted VM that fits, or will once OwnHold ends.
	Node string
	// Required, if set, holds the hostnames to require, Node's among them, where
	// the scheduler could pass Node over: on a large cluster it scores only a sample.
	Required []string
	// Detail explains an Outcome other than Fits.
	Detail string
	// OwnHold reports that the claim would fit once objects of our own owner,
	// which this apply may yet stop or delete, were gone. Beside Fits it reports
	// that until then the claim can only take room that a later one needs.
	OwnHold bool
	// Leaving reports that the claim does not fit now, but will once pods that
	// are already being deleted are gone.
	Leaving bool
	// Restart reports that the object is a VM that runs now.
	Restart bool
}

// NewPlacer returns a placer without reservations.
func NewPlacer(opts Options) *Placer {
	return &Placer{
		opts: opts, shown: map[ID]Claim{}, expected: map[ID]Claim{}, reserved: map[ID]*reservation{},
		vacated: map[ID]string{}, gone: map[ID]bool{}, jobs: map[ID]bool{},
	}
}

// Expect announces a claim that is about to be placed, so that the claims
// placed before it leave room for it. Call it from ModifyPlan; it reads nothing.
func (p *Placer) Expect(id ID, c Claim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id.Kind == KindJob {
		p.jobs[id] = true
	}
	p.expect(id, c)
}

func (p *Placer) expect(id ID, c Claim) {
	if id.Name == "" {
		return
	}
	p.shown[id] = c
	p.narrow(id, c)
	p.followLikeliest()
	if id.Kind == KindJob {
		return
	}
	if known, ok := p.expected[id]; !ok || !sameClaim(known, c) {
		p.intent = nil
	}
	p.expected[id] = c
}

// sameClaim reports whether two claims ask the scheduler for the same.
func sameClaim(a, b Claim) bool {
	return a.Replicas == b.Replicas && a.Demand.need().equal(b.Demand.need()) && constraintsKey(a.Demand) == constraintsKey(b.Demand)
}

// Release gives back an object's room once its pods are gone, or were never
// made. Node is where a VM ran, if anywhere: its replacement returns there.
func (p *Placer) Release(id ID, node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.reserved, id)
	if node != "" {
		p.vacated[id], p.gone[id] = node, true
	}
	if p.now != nil {
		p.install(p.now, id)
		for _, other := range p.queued() {
			p.install(p.now, other)
		}
	}
	p.intent = nil
}

// Withdraw forgets a claim whose work will not be started, so that no room is kept for it.
func (p *Placer) Withdraw(id ID, c Claim) {
	p.mu.Lock()
	p.expect(id, c)
	delete(p.expected, id)
	p.mu.Unlock()
	p.Release(id, "")
}

// Place finds room for a claim, and reserves it if it fits or OwnHold is set.
// The object's own pods count as gone. Placing an ID again replaces its reservation.
func (p *Placer) Place(snapshot *Snapshot, id ID, c Claim) Placement {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expect(id, c)
	delete(p.expected, id)
	delete(p.reserved, id)
	s := p.rebase(snapshot)
	if shape := s.world.shape(c.Demand); shape.gpus > 0 && !shape.buddy() {
		p.oddSizes = true
	}

	var found Placement
	s.with(p.asking(s.world, id, c), func() { found = p.judge(s, id, c) })
	if id.Kind != KindJob && (found.Outcome != DoesNotFit || found.OwnHold) {
		p.reserve(s.world, id, c, found)
	}
	p.install(s, id)
	found.Restart = id.Kind == KindVM && len(p.running(s.world, id)) > 0
	if found.Node != "" {
		found.Required = s.shortlist(s.world.shape(c.Demand), s.world.nodeIndex[found.Node])
	}
	return found
}

// asking gives the footprints that a request for room brings about.
func (p *Placer) asking(w *world, id ID, c Claim) map[ID]footprint {
	if id.Kind != KindVM {
		return map[ID]footprint{id: w.startedIn(view{}, id, &entry{Change: Change{Prior: id, Claim: c}})}
	}
	prints := map[ID]footprint{id: w.starting(footprint{}, c, 1)}
	robbers := p.robbers(w, id)
	for robber := range robbers {
		prints[robber.ID] = w.kept(robber.ID, robbers, len(w.waiting[robber.ID]))
	}
	return prints
}

func (p *Placer) robbers(w *world, id ID) map[*Waiting]ID {
	robbers := map[*Waiting]ID{}
	for _, robber := range w.robbers(id) {
		if p.reserved[robber.ID] == nil && !p.gone[id] {
			robbers[robber] = id
		}
	}
	return robbers
}

// judge needs a scenario that holds the claim.
func (p *Placer) judge(s *scenario, id ID, c Claim) Placement {
	w, b := s.world, &budget{solveSteps}
	outcome := s.check(b)
	if outcome == DoesNotFit {
		return p.refuse(s, id, c, b)
	}
	if c.Rollout != nil {
		var stall string
		s.with(p.releases(s, id, p.releasing), func() { outcome, stall = s.rollout(id, c).judge() })
		if outcome == DoesNotFit {
			return Placement{Outcome: DoesNotFit, Detail: stall}
		}
	}
	if reason := cmp.Or(w.Blind, w.doubt(c.Demand)); reason != "" {
		return Placement{Outcome: NotChecked, Detail: fmt.Sprintf("Whether %s fits was not checked: %s.", id, reason)}
	}
	if id.Kind != KindVM {
		return Placement{}
	}
	shape := w.shape(c.Demand)
	vacant := w.vacancy(s.room, id, shape)
	if !slices.ContainsFunc(shape.nodes, vacant) {
		return Placement{Outcome: DoesNotFit, Leaving: true, Detail: fmt.Sprintf(
			"%s needs %s on one node. The room for it is held by pods that are being deleted but have not ended.\n\n%s",
			id, c.Demand.describe(), newScenario(w).picture(c.Demand))}
	}
	// A hint would fight a rule that we do not know, and could not be trusted to hold.
	if !c.Hinted || c.Demand.Unmodelled != "" {
		return Placement{}
	}
	node, harmless := p.choose(s, id, shape, vacant, b)
	return Placement{Node: w.nodes[node].Name, OwnHold: !harmless}
}

// vacancy returns the test of whether a node has room for an object at this
// moment, before the pods that are being deleted have ended.
func (w *world) vacancy(r *room, id ID, s *shape) func(node int) bool {
	return func(node int) bool {
		others := slices.DeleteFunc(slices.Clone(w.leaving[node]), func(h *Holder) bool { return h.ID == id })
		for _, h := range others {
			r.take(w.needOf(h), node, 1)
		}
		holds := r.holds(s, node)
		for _, h := range others {
			r.take(w.needOf(h), node, -1)
		}
		return holds && s.allows(node)
	}
}

func (p *Placer) refuse(s *scenario, id ID, c Claim, b *budget) Placement {
	w := s.world
	x := explainer{
		scenario: p.build(w), proof: s, subject: id, robbers: p.robbers(w, id),
		rebuild: func(other *world) *scenario { return p.build(other).holding(p.asking(other, id, c)) },
	}
	x.holding(p.asking(w, id, c))
	found := Placement{Outcome: DoesNotFit}
	found.Detail, _ = x.explain()

	s.with(p.releases(s, id, p.releasing), func() {
		if found.OwnHold = s.check(b) == Fits; found.OwnHold && id.Kind == KindVM && c.Hinted && w.Blind == "" && w.doubt(c.Demand) == "" {
			shape := w.shape(c.Demand)
			node, _ := p.choose(s, id, shape, func(node int) bool { return shape.allows(node) && s.room.holds(shape, node) }, b)
			found.Node = w.nodes[node].Name
		}
	})
	if !found.OwnHold && p.releasing != nil && s.fitsWith(p.releases(s, id, nil), b) {
		found.Detail = paragraphs(found.Detail, fmt.Sprintf(
			"Objects of owner %s hold the room, and this plan does not release it. The plan counted on those that it was not shown being gone. "+
				"That goes wrong with -target, with a removed block that keeps its object, and when another state has the same owner.", p.opts.Owner))
		return found
	}
	if !found.OwnHold && id.Kind == KindVM && w.Blind == "" {
		found.Detail = paragraphs(found.Detail, x.rearranged(id, func(other ID) bool { return p.reserved[other] != nil || w.ours(other) }))
	}
	return found
}

func (s *scenario) holding(prints map[ID]footprint) *scenario {
	for _, id := range sortedIDs(prints) {
		s.set(id, prints[id])
	}
	return s
}

// releases gives the footprints that our objects have once this apply has removed the pods that it may.
// Without the plan's list of them, that is all that it has not placed itself.
func (p *Placer) releases(s *scenario, except ID, planned map[ID]bool) map[ID]footprint {
	w, prints := s.world, map[ID]footprint{}
	for _, id := range w.ids() {
		switch c, returns := p.expected[id]; {
		case !planned[id] && (planned != nil || !w.ours(id)):
		case !returns:
			prints[id] = footprint{}
		case id.Kind != KindVM || w.home(id, c.Demand) == nil:
			prints[id] = p.asking(w, id, c)[id]
		}
	}
	for id, r := range p.reserved {
		prints[id] = r.footprint(w, id, p.running(w, id), true)
	}
	delete(prints, except)
	return prints
}

// shortlist returns the hostnames to require, if the hint alone would not hold:
// the chosen node's, and those of the roomiest others.
func (s *scenario) shortlist(shape *shape, chosen int) []string {
	w := s.world
	// A PreferNoSchedule taint outweighs any hint, so the pod would take room that is promised to others.
	shunned := shape.filter.shuns(&w.nodes[chosen])
	nodes := slices.DeleteFunc(slices.Clone(shape.nodes), func(node int) bool {
		return node == chosen || shunned && !shape.filter.shuns(&w.nodes[node]) && w.spare.holds(shape, node)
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
