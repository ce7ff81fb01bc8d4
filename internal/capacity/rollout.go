package capacity

import (
	"fmt"
	"math"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// rollout judges the steps by which a pool replaces its nodes.
//
// Cluster API's controller, which all three platforms use, deletes an old node
// only while size-Unavailable nodes stay ready. So with n new nodes ready,
// size-Unavailable-n old ones remain, and the next new node must fit beside
// them. Surge only lets that node be asked for, and changes no step.
type rollout struct {
	id        model.ID
	claim     model.Claim
	size, old int
	// sure[n] new nodes fit beside n old ones, whichever those are and whatever
	// else the plan starts. possible[n] new nodes fit beside them in the best case.
	sure, possible []int
	// quota names the limit that lowered possible, for each number of old nodes.
	quota map[int]quotaKey
}

// rollout counts the room for each step. The scenario must hold the pool's end state.
func (s *scenario) rollout(id model.ID, c model.Claim) rollout {
	w, live := s.world, s.world.live(id)
	r := rollout{id: id, claim: c, size: sizeAfter(c, len(live)), old: len(live), quota: map[int]quotaKey{}}
	r.sure = slices.Repeat([]int{math.MaxInt}, r.old+1)
	r.possible = slices.Clone(r.sure)
	if r.old == 0 {
		return r
	}
	if w.Blind == "" && w.whyUncounted(c.Demand) == "" {
		r.countSlots(s, w.hosts(live))
	}
	r.applyQuotas(s, live)
	return r
}

func (r *rollout) countSlots(s *scenario, hosts []host) {
	w := s.world
	shape := w.shape(r.claim.Demand)
	// Each other pod that needs a node may take slots before the pool does.
	takenByOthers := -r.size * slotsTaken(shape.need, shape)
	s.add(shape, 0)
	for _, t := range s.family(shape.group) {
		takenByOthers += t.want * slotsTaken(t.need, shape)
	}
	enough := r.size + max(0, takenByOthers)
	for _, h := range hosts {
		enough += h.pods * slotsTaken(w.needOf(h.largest), shape)
	}
	if s.room.slots(shape, enough) >= enough {
		return
	}

	// Other work that fits beside the pool as it is now does not need the GPUs that the old nodes hold.
	own := s.room.clone()
	held := own.column(shape.lead)
	for node, n := range w.spare.column(shape.lead) {
		held[node] = min(0, n)
	}
	for _, h := range hosts {
		gpus := int64(h.pods) * h.smallest.Demand.Need()[w.dimensions[shape.lead]]
		held[h.node] = min(held[h.node]+gpus, s.room.columns[shape.lead][h.node])
	}
	inOwnRoom := own.slotsBeside(shape, hosts, true)
	worst, best := s.room.slotsBeside(shape, hosts, true), s.room.slotsBeside(shape, hosts, false)
	for old := range r.sure {
		placed := min(old, len(worst)-1)
		r.sure[old] = max(worst[placed]-max(0, takenByOthers), inOwnRoom[placed])
		r.possible[old] = best[max(0, old-(r.old-len(best)+1))]
	}
}

// slotsTaken is the most slots of a shape that one other pod can take away.
func slotsTaken(pod []amount, s *shape) int {
	var most int64
	for _, a := range pod {
		if n := s.amountOf(a.dim); n > 0 {
			most = max(most, (a.n+n-1)/n)
		}
	}
	return int(most)
}

func (r *rollout) applyQuotas(s *scenario, live []*model.Holder) {
	low, high := envelope(live, smallest), envelope(live, largest)
	for key, each := range s.world.charges(&r.claim.Demand) {
		atEnd := key.hard() - s.used(key) + times(each, s.footprints[r.id].startedPods())
		atFirst := key.hard() - s.usedBeforeStarts(key)
		for old := range r.sure {
			r.sure[old] = min(r.sure[old], int((atEnd-times(s.world.charge(key, &high), old))/each))
			if n := int((atFirst - times(s.world.charge(key, &low), old)) / each); n < r.possible[old] {
				r.possible[old], r.quota[old] = n, key
			}
		}
	}
}

// usedBeforeStarts is what a quota counts without the pods that the plan starts.
func (s *scenario) usedBeforeStarts(key quotaKey) int64 {
	used := s.used(key)
	for _, fp := range s.footprints {
		for _, it := range slices.Concat(fp.items, fp.quotaOnly) {
			if it.starting {
				used -= times(s.world.charge(key, it.demand), it.count)
			}
		}
	}
	return used
}

// stall returns the first step that does not fit: how many new nodes are ready by then, and how many old ones remain.
func (r rollout) stall(slots []int, unavailable int) (ready, old int, stalls bool) {
	for ready = range r.size {
		old = min(r.old, r.size-unavailable-ready)
		if old > 0 && slots[old] <= ready {
			return ready, old, true
		}
	}
	return 0, 0, false
}

func (r rollout) judge() (model.Outcome, string) {
	settings := r.claim.Rollout
	lead := fmt.Sprintf("Pool %s replaces %s with %s of %s each.",
		r.id, counted(r.old, "node"), counted(r.size, "node"), describe(r.claim.Demand))
	if ready, old, stalls := r.stall(r.possible, settings.Unavailable); stalls {
		where := "no host has room for"
		if key, ok := r.quota[old]; ok {
			where = fmt.Sprintf("ResourceQuota %s (%s) does not allow", key.quota.Name, key.name)
		}
		return model.DoesNotFit, fmt.Sprintf(
			"%s The new nodes fit, but the rollout would never finish. With max_unavailable = %d it stops at %d new and %d old: no more old nodes may go, and %s another new one.\n\n%s",
			lead, settings.Unavailable, ready, old, where, r.remedy())
	}
	if ready, old, stalls := r.stall(r.sure, settings.Unavailable); stalls {
		return model.NotChecked, fmt.Sprintf(
			"%s The new nodes fit, but the rollout may stop at %d new and %d old. That depends on which old nodes the platform deletes first, and on what else starts meanwhile.\n\n%s",
			lead, ready, old, r.remedy())
	}
	return model.Fits, ""
}

func (r rollout) remedy() string {
	if r.claim.Rollout.Fixed {
		return "This platform's rollout cannot be set. Scale the pool down first, or make a new pool in its place."
	}
	// With every node unavailable at once, only the end state counts, and that fits.
	unavailable := r.claim.Rollout.Unavailable + 1
	for ; unavailable < r.size; unavailable++ {
		if _, _, stalls := r.stall(r.sure, unavailable); !stalls {
			break
		}
	}
	return fmt.Sprintf("It would finish with rollout = { max_surge = 0, max_unavailable = %d }.", unavailable)
}
