package capacity

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// plan is a ledger's entries laid over one world, under each view that has been asked for.
type plan struct {
	world     *world
	entries   map[model.ID]*entry
	scenarios map[view]*scenario
	// takers holds the Pending pods that a restart would let in, each with the VM or pool whose room it takes.
	takers map[*model.Waiting]model.ID
	// unjudged holds the objects that have not been judged by themselves yet.
	unjudged []model.ID

	// These say what the plan contains. A view is packed only if the plan has something that it changes.
	advisory, jobs, slack, frees bool
	rolling, shrinking, scaling  []model.ID
	// strictest is ModeRequire if any start asks for that.
	strictest model.Mode
	// needsFreed is set once the plan is known not to fit before anything is freed.
	needsFreed bool
}

func newPlan(w *world, entries map[model.ID]*entry) *plan {
	p := &plan{world: w, entries: entries, scenarios: map[view]*scenario{}, takers: map[*model.Waiting]model.ID{}}
	for _, id := range sortedIDs(entries) {
		p.update(id)
	}
	return p
}

// update takes in a new or changed entry.
func (p *plan) update(id model.ID) {
	e, changed := p.entries[id], []model.ID{id}
	p.unjudged = append(p.unjudged, id)
	running := len(p.world.live(id))
	if e.Action == model.Start || e.Action == model.Resize {
		p.classify(id, e, running)
	} else if e.Action != model.Keep && running > 0 {
		p.frees = true
	}
	replacesPods := id.Kind == model.KindVM || id.Kind == model.KindPool && (e.rolls() || e.Prior == model.ID{})
	if e.Action == model.Start && replacesPods {
		for _, taker := range p.world.takersOf(id, !e.rolls()) {
			p.takers[taker], changed = id, append(changed, taker.ID)
		}
	}
	for v, s := range p.scenarios {
		for _, id := range changed {
			s.set(id, p.world.footprintIn(v, id, p.entries[id], p.takers))
		}
	}
}

// classify records which views and warnings a start or a resize calls for.
func (p *plan) classify(id model.ID, e *entry, running int) {
	c := e.Claim
	p.advisory = p.advisory || !e.Mode.Enforced()
	p.jobs = p.jobs || id.Kind == model.KindJob
	p.slack = p.slack || c.Demand.MemorySlack > 0
	p.frees = p.frees || running > 0 && id.Kind != model.KindPool && p.world.podInPlace(id, c.Demand) == nil
	if e.Mode == model.ModeRequire {
		p.strictest = model.ModeRequire
	}
	if id.Kind != model.KindPool {
		return
	}
	withMembership := func(list []model.ID, member bool) []model.ID {
		list = slices.DeleteFunc(list, func(other model.ID) bool { return other == id })
		if member {
			list = append(list, id)
			slices.SortFunc(list, compareIDs)
		}
		return list
	}
	p.rolling = withMembership(p.rolling, e.rolls() && running > 0 && e.size(running) > 0)
	p.shrinking = withMembership(p.shrinking, p.world.resized(view{shrunk: noSurvivors}, id, e).shrinks)
	p.scaling = withMembership(p.scaling, e.Action == model.Start && c.MaxReplicas > e.size(running))
	p.frees = p.frees || e.size(running) < running || e.Prior == model.ID{} && !p.world.keepsHosts(id, c)
}

// scenario returns the plan under a view. From then on it follows each update.
func (p *plan) scenario(v view) *scenario {
	v.advisory = v.advisory && p.advisory
	if len(p.shrinking) == 0 {
		v.shrunk = bestSurvivors
	}
	if p.scenarios[v] == nil {
		p.scenarios[v] = p.build(v)
	}
	return p.scenarios[v]
}

// build returns the plan under a view as it stands now.
func (p *plan) build(v view) *scenario {
	w := p.world
	s := newScenario(w)
	for _, id := range w.ids() {
		unaffected := w.waiting[id] == nil && len(w.live(id)) == len(w.holders[id]) && !w.ours(id)
		if p.entries[id] == nil && !unaffected {
			s.set(id, w.footprintIn(v, id, nil, p.takers))
		}
	}
	for _, id := range sortedIDs(p.entries) {
		s.set(id, w.footprintIn(v, id, p.entries[id], p.takers))
	}
	return s
}

// view is a set of assumptions under which a plan is packed. The zero value
// makes every assumption in the plan's favour, so it alone can prove a refusal,
// and further calls can only make it harder.
type view struct {
	// advisory counts the claims that may only warn, and jobs counts jobs.
	advisory, jobs bool
	// slack takes memory at its highest estimate.
	slack bool
	// maxima takes autoscaling pools at their largest.
	maxima bool
	// unshownStay keeps the objects of our owner that no call has shown yet.
	unshownStay bool
	// nothingFreed keeps all that runs now, as at the start of apply.
	nothingFreed bool
	// unrolled keeps the old nodes of the pools that roll.
	unrolled bool
	shrunk   survivors
}

// survivors says which pods a shrinking pool keeps.
type survivors int

const (
	// bestSurvivors leaves the choice to the packer.
	bestSurvivors survivors = iota
	// allSurvivors keeps on each node as many as could survive there.
	allSurvivors
	noSurvivors
)

// entry is what the calls so far say about one object.
type entry struct {
	model.Change
	// destroyed and created record a call that deletes it and one that makes it anew.
	destroyed, created bool
}

// rolls reports that the change replaces a pool's nodes step by step.
func (e *entry) rolls() bool {
	return e.Action == model.Start && e.Claim.Rollout != nil && e.Prior != model.ID{}
}

// footprintIn gives an object's footprint under a view. The entry is nil if no call has shown the object.
func (w *world) footprintIn(v view, id model.ID, e *entry, takers map[*model.Waiting]model.ID) footprint {
	switch {
	case e != nil && v.unrolled && e.rolls():
		return footprint{stay: w.live(id)}
	case e != nil && e.Action == model.Start:
		return w.startedIn(v, id, e)
	case e != nil && e.Action == model.Resize:
		return w.resized(v, id, e)
	case v.nothingFreed, e != nil && e.Action == model.Keep, e == nil && (v.unshownStay || !w.ours(id)):
		return w.kept(id, takers, math.MaxInt)
	case e != nil && e.Action == model.Unknown && w.podInPlace(id, e.Claim.Demand) != nil:
		// Checked or not, a VM that restarts unchanged takes its place again.
		return footprint{stay: w.live(id)}
	}
	return footprint{}
}

func (w *world) startedIn(v view, id model.ID, e *entry) footprint {
	c := e.Claim
	var fp footprint
	switch id.Kind {
	case model.KindPool:
		fp = w.resized(v, id, e)
	case model.KindJob:
		fp = w.withStart(fp, v.estimate(c), c.Replicas)
	default:
		if h := w.podInPlace(id, c.Demand); h != nil && len(w.takersOfVM(id)) == 0 {
			fp = w.withStart(footprint{stay: []*model.Holder{h}}, c, 0)
		} else {
			fp = w.withStart(fp, v.estimate(c), 1)
		}
	}
	if v.nothingFreed && id.Kind != model.KindPool {
		fp.stay = w.live(id)
	}

	counted := v.advisory || e.Mode.Enforced()
	if id.Kind == model.KindJob && !v.jobs || !counted {
		fp = fp.withoutStart()
	}
	if id.Kind == model.KindJob && counted && c.Replicas > 0 && w.neverRuns(c.Demand) {
		fp.start, fp.impossible = &c, true
	}
	return fp
}

func (v view) estimate(c model.Claim) model.Claim {
	if v.slack && c.Demand.MemorySlack > 0 {
		c.Demand = withRequest(c.Demand, resourceMemory, c.Demand.Requests[resourceMemory]+c.Demand.MemorySlack)
	}
	return c
}

func withRequest(d model.Demand, name string, n int64) model.Demand {
	requests := model.Resources{}
	maps.Copy(requests, d.Requests)
	requests[name] = n
	d.Requests = requests
	return d
}

// neverRuns reports that waiting would not help a job's pod.
func (w *world) neverRuns(d model.Demand) bool {
	_, above := w.aboveQuota(&d)
	return above || w.Blind == "" && w.whyUncounted(d) == "" && !w.canEverHold(d)
}

// podInPlace returns a VM's running pod if a restart would keep its node. That is so when
// the demand is unchanged and the node would take it back.
func (w *world) podInPlace(id model.ID, d model.Demand) *model.Holder {
	if live := w.live(id); len(live) == 1 && w.takesBack(live[0], d) {
		return live[0]
	}
	return nil
}

// takesBack reports that a demand would make a running pod again, and that its node would accept it.
func (w *world) takesBack(h *model.Holder, d model.Demand) bool {
	node, ok := w.nodeIndex[h.Node]
	return ok && samePod(h.Demand, d) && w.shape(d).allows(node) && !w.overcommitted(h)
}

// overcommitted reports that the pod's node has less than its pods request, as after a GPU has failed.
func (w *world) overcommitted(h *model.Holder) bool {
	node, ok := w.nodeIndex[h.Node]
	return ok && slices.ContainsFunc(w.needOf(h), func(a amount) bool { return w.spare.column(a.dim)[node] < 0 })
}

// samePod reports whether a running pod is what an estimate would make again.
// It passes over what KubeVirt and admission add to a pod on their own.
func samePod(running, estimate model.Demand) bool {
	for name, n := range estimate.Requests {
		above := running.Requests[name] - n
		switch {
		case above < 0, name == resourceMemory && above > estimate.MemorySlack, name == resourceCPU && above > 0:
			return false
		}
	}
	for _, t := range estimate.Tolerations {
		if !slices.ContainsFunc(running.Tolerations, func(had corev1.Toleration) bool { return had.MatchToleration(&t) }) {
			return false
		}
	}
	for key := range overlaid(running.NodeSelector, estimate.NodeSelector) {
		if estimate.NodeSelector[key] != running.NodeSelector[key] && !strings.Contains(key, "kubevirt.io/") && key != "cpumanager" {
			return false
		}
	}
	// A demand whose size is not known may differ.
	return estimate.Requests != nil && running.GPUs.Equal(estimate.GPUs)
}
