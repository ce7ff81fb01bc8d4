package capacity

import (
	"math"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// reservation is room that this process has promised, whether or not a snapshot shows it yet.
type reservation struct {
	claim model.Claim
	// pod is a hinted VM's pod as it will be, and old the pod that it replaces.
	pod, old *model.Holder
	// queued marks work that has no room yet. Whatever its hint, it takes the first that is freed.
	queued bool
}

func (p *Placer) reserve(w *world, id model.ID, c model.Claim, found Placement) {
	r := &reservation{claim: c, queued: found.Outcome == model.DoesNotFit}
	if found.Node != "" && !r.queued {
		r.pod = &model.Holder{ID: id, Owner: p.opts.Owner, Node: found.Node, Demand: c.Demand}
	}
	if running := p.running(w, id); len(running) > 0 {
		r.old = running[0]
	}
	p.reserved[id] = r
}

func (p *Placer) queued() []model.ID {
	var ids []model.ID
	for id, r := range p.reserved {
		if r.queued {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, compareIDs)
	return ids
}

// running returns an object's pods, unless we have seen them end since the snapshot.
func (p *Placer) running(w *world, id model.ID) []*model.Holder {
	if p.gone[id] {
		return nil
	}
	return w.live(id)
}

// isReservedPod reports that a pod is the reserved one, and not the one that it replaces.
func (r *reservation) isReservedPod(h *model.Holder) bool {
	return h.Demand.GPUs.Equal(r.claim.Demand.GPUs) &&
		(r.old == nil || h.Node != r.old.Node || !h.Demand.Need().Equal(r.old.Demand.Need()))
}

// footprint is what the reservation takes now. If finally is set, the pods that it replaces count as gone.
func (r *reservation) footprint(w *world, id model.ID, running []*model.Holder, finally bool) footprint {
	missing := 1
	switch {
	case id.Kind == model.KindPool && finally && r.claim.Rollout != nil:
		missing, running = sizeAfter(r.claim, len(running)), nil
	case id.Kind == model.KindPool && finally && sizeAfter(r.claim, len(running)) < len(running):
		return w.resized(view{}, id, &entry{Change: model.Change{Prior: id, Claim: r.claim}})
	case id.Kind == model.KindPool:
		missing = sizeAfter(r.claim, len(running)) - len(running)
	case slices.ContainsFunc(running, r.isReservedPod):
		return footprint{stay: running}
	case finally:
		running = nil
	}
	if r.pod == nil {
		fp := w.withStart(footprint{stay: running}, r.claim, missing)
		for i := range fp.items {
			fp.items[i].starting = false
		}
		return footprint{stay: fp.stay, items: fp.items, quotaOnly: fp.quotaOnly}
	}
	// A restart in place never has both pods at once.
	if len(running) == 1 && running[0].Node == r.pod.Node {
		larger := *r.pod
		larger.Demand = envelope([]*model.Holder{r.pod, running[0]}, largest)
		return footprint{stay: []*model.Holder{&larger}}
	}
	return footprint{stay: append(slices.Clip(running), r.pod)}
}

// scenarioFor returns the snapshot with this process's reservations.
func (p *Placer) scenarioFor(snapshot *model.Snapshot) *scenario {
	if p.world == nil || p.world.Snapshot != snapshot {
		p.world, p.now, p.plannedNodes = newWorld(snapshot, p.opts, nil), nil, nil
		for id := range p.gone {
			if len(p.world.live(id)) == 0 {
				delete(p.gone, id)
			}
		}
	}
	if p.now == nil {
		p.now = p.build(p.world)
	}
	return p.now
}

func (p *Placer) build(w *world) *scenario {
	s := newScenario(w)
	open := map[model.ID]bool{}
	for _, id := range w.ids() {
		if w.waiting[id] != nil || len(p.running(w, id)) != len(w.holders[id]) {
			open[id] = true
		}
	}
	for id := range p.reserved {
		open[id] = true
	}
	// Pods that have a node are set first, so that those without one are packed around them.
	ids := sortedIDs(open)
	for _, id := range ids {
		if r := p.reserved[id]; r != nil {
			s.set(id, footprint{stay: r.footprint(w, id, p.running(w, id), false).stay})
		} else {
			s.set(id, footprint{stay: p.running(w, id)})
		}
	}
	for _, id := range ids {
		p.updateFootprint(s, id)
	}
	return s
}

// updateFootprint gives an object its present footprint. If its pods without a node do not fit,
// they count only against quota, so that they cannot make another request fail.
func (p *Placer) updateFootprint(s *scenario, id model.ID) {
	w := s.world
	var fp footprint
	if r := p.reserved[id]; r != nil {
		fp = r.footprint(w, id, p.running(w, id), false)
	} else {
		s.set(id, footprint{stay: p.running(w, id)})
		fp = s.onHints(id, w.kept(id, nil, math.MaxInt), p.running(w, id))
	}
	s.set(id, fp)
	if len(fp.items) > 0 && w.Blind == "" && s.pack(&binpack.Budget{Left: solveSteps / 10}) != model.Fits {
		s.set(id, footprint{stay: fp.stay, quotaOnly: slices.Concat(fp.quotaOnly, fp.items)})
	}
}

// onHints counts a VM that has no pod yet on the node that it was hinted to, if it fits there.
func (s *scenario) onHints(id model.ID, fp footprint, running []*model.Holder) footprint {
	fp.stay = running
	if id.Kind != model.KindVM || len(fp.items) != 1 {
		return fp
	}
	pending, shape := s.world.waiting[id][0], fp.items[0].shape
	if node, ok := s.world.nodeIndex[pending.Hint]; ok && shape.allows(node) && s.room.holds(shape, node) {
		hinted := &model.Holder{ID: id, Owner: pending.Owner, Node: pending.Hint, Demand: pending.Demand}
		fp.stay = append(slices.Clip(running), hinted)
		fp.items = nil
	}
	return fp
}
