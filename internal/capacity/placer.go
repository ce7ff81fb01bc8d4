package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// Placer chooses nodes during apply. It lays this process's own reservations
// over whichever snapshot it is given, so a snapshot may be older than they
// are. Use one for each provider process and cluster. It is safe for concurrent use.
type Placer struct {
	opts model.Options

	mu sync.Mutex
	// shown holds the claims that apply has come to. expected holds those still to be placed, shown or not.
	shown, expected map[model.ID]model.Claim
	// memos holds the plans that have not been ruled out, newest first. followed is one of them, or nil.
	memos    []*memo
	followed *memo
	// releasing holds the objects whose pods this apply removes. While it is nil, any of ours may go.
	releasing map[model.ID]bool
	reserved  map[model.ID]*reservation
	// vacated holds the node that each deleted VM ran on, and gone those that a snapshot may still show.
	vacated map[model.ID]string
	gone    map[model.ID]bool
	// jobs holds the jobs that this apply starts.
	jobs map[model.ID]bool
	// oddSizes is set once a size other than 1, 2, 4 or 8 has been placed.
	oddSizes bool

	world *world
	// now is the world with the reservations. plannedNodes has a node for each expected VM. Both are caches.
	now          *scenario
	plannedNodes map[model.ID]int
}

// Placement is the answer to a request for room.
type Placement struct {
	Outcome model.Outcome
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
func NewPlacer(opts model.Options) *Placer {
	return &Placer{
		opts: opts, shown: map[model.ID]model.Claim{}, expected: map[model.ID]model.Claim{},
		reserved: map[model.ID]*reservation{},
		vacated:  map[model.ID]string{}, gone: map[model.ID]bool{}, jobs: map[model.ID]bool{},
	}
}

// Expect announces a claim that is about to be placed, so that the claims
// placed before it leave room for it. Call it from ModifyPlan; it reads nothing.
func (p *Placer) Expect(id model.ID, c model.Claim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id.Kind == model.KindJob {
		p.jobs[id] = true
	}
	p.expect(id, c)
}

func (p *Placer) expect(id model.ID, c model.Claim) {
	if id.Name == "" {
		return
	}
	p.shown[id] = c
	p.narrow(id, c)
	p.followLikeliest()
	if id.Kind == model.KindJob {
		return
	}
	if known, ok := p.expected[id]; !ok || !sameClaim(known, c) {
		p.plannedNodes = nil
	}
	p.expected[id] = c
}

// sameClaim reports whether two claims ask the scheduler for the same.
func sameClaim(a, b model.Claim) bool {
	return a.Replicas == b.Replicas && a.Demand.Need().Equal(b.Demand.Need()) &&
		constraintsKey(a.Demand) == constraintsKey(b.Demand)
}

// Release gives back an object's room once its pods are gone, or were never
// made. Node is where a VM ran, if anywhere: its replacement returns there.
func (p *Placer) Release(id model.ID, node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.reserved, id)
	if node != "" {
		p.vacated[id], p.gone[id] = node, true
	}
	if p.now != nil {
		p.updateFootprint(p.now, id)
		for _, other := range p.queued() {
			p.updateFootprint(p.now, other)
		}
	}
	p.plannedNodes = nil
}

// Withdraw forgets a claim whose work will not be started, so that no room is kept for it.
func (p *Placer) Withdraw(id model.ID, c model.Claim) {
	p.mu.Lock()
	p.expect(id, c)
	delete(p.expected, id)
	p.mu.Unlock()
	p.Release(id, "")
}

// Place finds room for a claim, and reserves it if it fits or OwnHold is set.
// The object's own pods count as gone. Placing an ID again replaces its reservation.
func (p *Placer) Place(snapshot *model.Snapshot, id model.ID, c model.Claim) Placement {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expect(id, c)
	delete(p.expected, id)
	delete(p.reserved, id)
	s := p.scenarioFor(snapshot)
	if shape := s.world.shape(c.Demand); shape.gpus > 0 && !shape.buddy() {
		p.oddSizes = true
	}

	var found Placement
	s.with(p.requestFootprints(s.world, id, c), func() { found = p.judge(s, id, c) })
	if id.Kind != model.KindJob && (found.Outcome != model.DoesNotFit || found.OwnHold) {
		p.reserve(s.world, id, c, found)
	}
	p.updateFootprint(s, id)
	found.Restart = id.Kind == model.KindVM && len(p.running(s.world, id)) > 0
	if found.Node != "" {
		found.Required = s.shortlist(s.world.shape(c.Demand), s.world.nodeIndex[found.Node])
	}
	return found
}

// requestFootprints returns the footprint of a claim, and those of the Pending pods that its restart lets in.
func (p *Placer) requestFootprints(w *world, id model.ID, c model.Claim) map[model.ID]footprint {
	if id.Kind != model.KindVM {
		return map[model.ID]footprint{id: w.startedIn(view{}, id, &entry{Change: model.Change{Prior: id, Claim: c}})}
	}
	footprints := map[model.ID]footprint{id: w.withStart(footprint{}, c, 1)}
	takers := p.takers(w, id)
	for taker := range takers {
		footprints[taker.ID] = w.kept(taker.ID, takers, len(w.waiting[taker.ID]))
	}
	return footprints
}

func (p *Placer) takers(w *world, id model.ID) map[*model.Waiting]model.ID {
	takers := map[*model.Waiting]model.ID{}
	for _, taker := range w.takersOfVM(id) {
		if p.reserved[taker.ID] == nil && !p.gone[id] {
			takers[taker] = id
		}
	}
	return takers
}

// judge decides on a claim, which the scenario must hold already.
func (p *Placer) judge(s *scenario, id model.ID, c model.Claim) Placement {
	w, b := s.world, &binpack.Budget{Left: solveSteps}
	outcome := s.check(b)
	if outcome == model.DoesNotFit {
		return p.refuse(s, id, c, b)
	}
	if c.Rollout != nil {
		var stall string
		s.with(p.releases(s, id, p.releasing), func() { outcome, stall = s.rollout(id, c).judge() })
		if outcome == model.DoesNotFit {
			return Placement{Outcome: model.DoesNotFit, Detail: stall}
		}
	}
	if reason := cmp.Or(w.Blind, w.whyUncounted(c.Demand)); reason != "" {
		return Placement{Outcome: model.NotChecked, Detail: fmt.Sprintf("Whether %s fits was not checked: %s.", id, reason)}
	}
	if id.Kind != model.KindVM {
		return Placement{}
	}
	shape := w.shape(c.Demand)
	vacant := w.vacancy(s.room, id, shape)
	if !slices.ContainsFunc(shape.nodes, vacant) {
		return Placement{Outcome: model.DoesNotFit, Leaving: true, Detail: fmt.Sprintf(
			"%s needs %s on one node. The room for it is held by pods that are being deleted but have not ended.\n\n%s",
			id, describe(c.Demand), newScenario(w).picture(c.Demand))}
	}
	// A hint would fight a rule that we do not know, and could not be trusted to hold.
	if !c.Hinted || c.Demand.Unmodelled != "" {
		return Placement{}
	}
	node, leavesRoom := p.choose(s, id, shape, vacant, b)
	return Placement{Node: w.nodes[node].Name, OwnHold: !leavesRoom}
}

// vacancy returns the test of whether a node has room for an object at this
// moment, before the pods that are being deleted have ended.
func (w *world) vacancy(r *room, id model.ID, s *shape) func(node int) bool {
	return func(node int) bool {
		others := slices.DeleteFunc(slices.Clone(w.leaving[node]), func(h *model.Holder) bool { return h.ID == id })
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

func (p *Placer) refuse(s *scenario, id model.ID, c model.Claim, b *binpack.Budget) Placement {
	w := s.world
	x := explainer{
		scenario: p.build(w), proof: s, subject: id, takers: p.takers(w, id),
		rebuild: func(other *world) *scenario { return p.build(other).setAll(p.requestFootprints(other, id, c)) },
	}
	x.setAll(p.requestFootprints(w, id, c))
	found := Placement{Outcome: model.DoesNotFit}
	found.Detail, _ = x.explain()

	s.with(p.releases(s, id, p.releasing), func() {
		found.OwnHold = s.check(b) == model.Fits
		if found.OwnHold && id.Kind == model.KindVM && c.Hinted && w.Blind == "" && w.whyUncounted(c.Demand) == "" {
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
	if !found.OwnHold && id.Kind == model.KindVM && w.Blind == "" {
		movable := func(other model.ID) bool { return p.reserved[other] != nil || w.ours(other) }
		found.Detail = paragraphs(found.Detail, x.rearranged(id, movable))
	}
	return found
}

// releases returns the footprints of our objects after the releases of this apply. planned lists those
// releases. If it is nil, every object of ours that this apply has not placed is taken to go.
func (p *Placer) releases(s *scenario, except model.ID, planned map[model.ID]bool) map[model.ID]footprint {
	w, footprints := s.world, map[model.ID]footprint{}
	for _, id := range w.ids() {
		switch c, returns := p.expected[id]; {
		case !planned[id] && (planned != nil || !w.ours(id)):
		case !returns:
			footprints[id] = footprint{}
		case id.Kind != model.KindVM || w.podInPlace(id, c.Demand) == nil:
			footprints[id] = p.requestFootprints(w, id, c)[id]
		}
	}
	for id, r := range p.reserved {
		footprints[id] = r.footprint(w, id, p.running(w, id), true)
	}
	delete(footprints, except)
	return footprints
}

// AwaitsRelease reports whether a queued job is kept out by pods that this apply
// may yet remove. The jobs that this apply starts are not among them: they end by themselves.
func (p *Placer) AwaitsRelease(snapshot *model.Snapshot, id model.ID, c model.Claim) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, b := p.scenarioFor(snapshot), &binpack.Budget{Left: solveSteps}
	ended := map[model.ID]footprint{}
	for job := range p.jobs {
		ended[job] = footprint{}
	}
	released := overlaid(p.releases(s, id, p.releasing), ended)
	helps := func(pods int) bool {
		ended[id] = s.world.withStart(footprint{}, c, pods)
		released[id] = ended[id]
		return !s.fitsWith(ended, b) && s.fitsWith(released, b)
	}
	// Once one pod of the job runs, it may wait for the others, or end and make room for them.
	// That cannot be told, so room for all of them is awaited only if a memo shows the release.
	return helps(1) || p.releasing != nil && helps(c.Replicas)
}
