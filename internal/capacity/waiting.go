package capacity

import (
	"cmp"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// admitWaiting decides, once and oldest first, which of the waiting work fits
// the snapshot. That work is a claim on room. The rest is stuck and blocks nothing.
func (w *world) admitWaiting() {
	s := newScenario(w)
	var queue []*model.Waiting
	for i := range w.Waiting {
		queue = append(queue, &w.Waiting[i])
	}
	for i := range w.Holders {
		if h := &w.Holders[i]; h.Leaving {
			s.hold([]*model.Holder{h}, -1)
		}
	}
	slices.SortStableFunc(queue, func(a, b *model.Waiting) int {
		return cmp.Or(a.Since.Compare(b.Since), compareIDs(a.ID, b.ID))
	})

	w.spare, w.admitted = s.room, map[*model.Waiting]bool{}
	b := binpack.Budget{Left: runSteps / 4}
	full := map[*shape]bool{}
	for _, p := range queue {
		// A rule that we do not model may be just what it is stuck on.
		if p.Demand.Unmodelled != "" && p.Queued || !p.Queued && (w.forbidden(p.Demand) != "" || !s.admits(&p.Demand)) {
			continue
		}
		shape := w.shapeOf(p)
		if w.Blind == "" && !full[shape] {
			full[shape] = !s.addIfFits(shape, 1, &b)
		}
		if full[shape] {
			if p.Queued {
				w.stuckPods = append(w.stuckPods, p)
			}
			continue
		}
		w.admitted[p] = true
		if !p.Queued {
			s.charge(&p.Demand, 1)
		}
	}
}

// takersOfVM returns the Pending pods that would take the room of a VM in the
// moment between its old pod and its new one.
func (w *world) takersOfVM(id model.ID) []*model.Waiting {
	if id.Kind != model.KindVM {
		return nil
	}
	return w.takersOf(id, true)
}

// takersOf is takersOfVM for any object whose pods are replaced, all together or one by one.
func (w *world) takersOf(id model.ID, together bool) (takers []*model.Waiting) {
	if len(w.stuckPods) == 0 {
		return nil
	}
	for _, h := range w.hosts(w.live(id)) {
		need, atOnce, taken := w.needOf(h.smallest), 1, len(takers)
		if together {
			atOnce = h.pods
		}
		w.spare.take(need, h.node, -atOnce)
		able := slices.DeleteFunc(slices.Clone(w.stuckPods), func(p *model.Waiting) bool {
			return p.ID == id || !w.shapeOf(p).allows(h.node) || !w.spare.holds(w.shapeOf(p), h.node) ||
				slices.Contains(takers, p)
		})
		w.spare.take(need, h.node, atOnce-h.pods)
		for _, p := range able {
			if w.spare.holds(w.shapeOf(p), h.node) {
				w.spare.take(w.shapeOf(p).need, h.node, 1)
				takers = append(takers, p)
			}
		}
		for _, p := range takers[taken:] {
			w.spare.take(w.shapeOf(p).need, h.node, -1)
		}
		w.spare.take(need, h.node, h.pods)
	}
	return takers
}

func (w *world) shapeOf(p *model.Waiting) *shape {
	if w.waitingShapes[p] == nil {
		w.waitingShapes[p] = w.shape(p.Demand)
	}
	return w.waitingShapes[p]
}

// kept is the footprint of an object that nothing changes. Up to limit of its
// waiting pods claim a node: those that fit now, and those among the takers.
func (w *world) kept(id model.ID, takers map[*model.Waiting]model.ID, limit int) footprint {
	fp := footprint{stay: w.live(id)}
	for _, p := range w.waiting[id] {
		it := item{demand: &p.Demand, count: 1, hinted: p.Hint != ""}
		_, takes := takers[p]
		switch {
		case (w.admitted[p] || takes) && len(fp.items) < limit:
			it.shape = w.shapeOf(p)
			fp.items = append(fp.items, it)
		case p.Queued:
			fp.quotaOnly = append(fp.quotaOnly, it)
		}
	}
	return fp
}

// stuck returns a pod of the object that is proven to have no room.
func (w *world) stuck(id model.ID) *model.Waiting {
	for _, p := range w.waiting[id] {
		if !w.admitted[p] && w.whyUncounted(p.Demand) == "" && p.Demand.Unmodelled == "" {
			return p
		}
	}
	return nil
}
