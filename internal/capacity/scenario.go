package capacity

import (
	"maps"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// footprint is all that one object takes up.
type footprint struct {
	// stay holds pods that keep their node, and items pods that need one.
	stay  []*model.Holder
	items []item
	// quotaOnly holds pods that count against quota but claim no node.
	quotaOnly []item
	// start is set if new pods will be made, which admission may then refuse.
	start *model.Claim
	// impossible marks a start that no packing could help.
	impossible bool
	// keep is how many of its pods a shrinking pool keeps. It cannot choose which.
	keep    int
	shrinks bool
}

type item struct {
	demand *model.Demand
	shape  *shape
	count  int
	// starting is false for work that was waiting or running before this run.
	starting, hinted bool
}

// scenario is one possible state of the cluster: the snapshot, with the
// footprints of some objects replaced.
type scenario struct {
	*packing
	footprints map[model.ID]footprint
	impossible map[model.ID]bool
	// charged is the change in each quota's use, and starts counts the starts that it applies to.
	charged map[quotaKey]int64
	starts  map[quotaKey]int
}

func newScenario(w *world) *scenario {
	return &scenario{
		packing: newPacking(w), footprints: map[model.ID]footprint{}, impossible: map[model.ID]bool{},
		charged: map[quotaKey]int64{}, starts: map[quotaKey]int{},
	}
}

func (s *scenario) footprint(id model.ID) footprint {
	if fp, ok := s.footprints[id]; ok {
		return fp
	}
	fp := footprint{stay: s.world.holders[id]}
	for _, p := range s.world.waiting[id] {
		if p.Queued {
			fp.quotaOnly = append(fp.quotaOnly, item{demand: &p.Demand, count: 1})
		}
	}
	return fp
}

// set replaces an object's footprint, and returns the one before.
func (s *scenario) set(id model.ID, fp footprint) footprint {
	old := s.footprint(id)
	s.footprints[id] = fp
	// The new claim is added before the old one is removed, so that pods which are in both keep their nodes.
	if !slices.Equal(old.stay, fp.stay) {
		s.hold(old.stay, -1)
		s.hold(fp.stay, 1)
	}
	s.claim(fp, 1)
	s.claim(old, -1)
	delete(s.impossible, id)
	if fp.impossible {
		s.impossible[id] = true
	}
	return old
}

func (s *scenario) hold(holders []*model.Holder, sign int) {
	for _, h := range holders {
		s.pin(h, sign)
		s.charge(&h.Demand, sign)
	}
}

func (s *scenario) claim(fp footprint, sign int) {
	for _, it := range fp.items {
		t := s.add(it.shape, sign*it.count)
		if it.starting {
			t.starting += sign * it.count
		}
		if !it.hinted {
			t.unhinted += sign * it.count
		}
		s.charge(it.demand, sign*it.count)
	}
	for _, it := range fp.quotaOnly {
		s.charge(it.demand, sign*it.count)
	}
	if fp.start != nil {
		for key := range s.world.charges(&fp.start.Demand) {
			s.starts[key] += sign
		}
	}
}

// with runs ask while the given footprints stand in for the real ones.
func (s *scenario) with(footprints map[model.ID]footprint, ask func()) {
	ids := sortedIDs(footprints)
	before := make([]footprint, len(ids))
	for i, id := range ids {
		before[i] = s.set(id, footprints[id])
	}
	ask()
	for i, id := range ids {
		s.set(id, before[i])
	}
}

// check judges the scenario. Where nodes cannot be seen, Fits means only that
// nothing visible stands in the way.
func (s *scenario) check(b *binpack.Budget) model.Outcome {
	if _, over := s.overQuota(); over || len(s.impossible) > 0 {
		return model.DoesNotFit
	}
	if s.world.Blind != "" {
		return model.Fits
	}
	return s.pack(b)
}

func (s *scenario) fitsWith(footprints map[model.ID]footprint, b *binpack.Budget) (fits bool) {
	s.with(footprints, func() { fits = s.check(b) == model.Fits })
	return fits
}

// claimants returns, in order, the objects that have pods in a family.
func (s *scenario) claimants(family []*tally, starting bool) []model.ID {
	shapes := map[*shape]bool{}
	for _, t := range family {
		shapes[t.shape] = true
	}
	var ids []model.ID
	for id := range maps.Keys(s.footprints) {
		inFamily := func(it item) bool { return shapes[it.shape] && it.starting == starting }
		if slices.ContainsFunc(s.footprints[id].items, inFamily) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, compareIDs)
	return ids
}

// startedPods counts the pods that the footprint starts and that need a node.
func (fp footprint) startedPods() (count int) {
	for _, it := range fp.items {
		if it.starting {
			count += it.count
		}
	}
	return count
}

// withoutStart is the footprint as if its new pods were never made.
func (fp footprint) withoutStart() footprint {
	fp.items = slices.DeleteFunc(slices.Clone(fp.items), func(it item) bool { return it.starting })
	fp.quotaOnly = slices.DeleteFunc(slices.Clone(fp.quotaOnly), func(it item) bool { return it.starting })
	fp.start, fp.impossible = nil, false
	return fp
}

// withStart adds count new pods of a claim to a footprint.
func (w *world) withStart(fp footprint, c model.Claim, count int) footprint {
	fp.start, fp.impossible = &c, w.forbidden(c.Demand) != ""
	it := item{demand: &c.Demand, count: count, starting: true, hinted: c.Hinted}
	switch {
	case count <= 0:
	case w.whyUncounted(c.Demand) != "":
		fp.quotaOnly = append(slices.Clip(fp.quotaOnly), it)
	default:
		it.shape = w.shape(c.Demand)
		fp.items = append(slices.Clip(fp.items), it)
	}
	return fp
}

func (s *scenario) setAll(footprints map[model.ID]footprint) *scenario {
	for _, id := range sortedIDs(footprints) {
		s.set(id, footprints[id])
	}
	return s
}
