package capacity

import (
	"maps"
	"math"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// sizeAfter is how many nodes a pool has under a claim, given how many it has now.
// An autoscaler keeps any size between its limits.
func sizeAfter(c model.Claim, now int) int { return max(c.Replicas, min(now, c.MaxReplicas)) }

// size is sizeAfter for a change. A pool that is made anew starts at its minimum, whatever the old one has now.
func (e *entry) size(now int) int {
	if e.Prior == (model.ID{}) {
		now = 0
	}
	return sizeAfter(e.Claim, now)
}

// resized is the footprint of a pool that is made, scaled or rolled.
func (w *world) resized(v view, id model.ID, e *entry) footprint {
	c, live := e.Claim, w.live(id)
	size := e.size(len(live))
	if v.maxima {
		size = max(size, c.MaxReplicas)
	}
	asked, anew := len(live)+len(w.waiting[id]), e.Prior == model.ID{}
	switch {
	case size == 0 && !v.nothingFreed:
		return footprint{}
	case (c.Rollout != nil || anew && !w.keepsHosts(id, c)) && !v.nothingFreed:
		return w.withStart(footprint{}, v.estimate(c), size)
	case e.Action != model.Resize && (size > asked || anew):
		return w.withStart(footprint{stay: live}, v.estimate(c), size-len(live))
	case size >= len(live) || v.nothingFreed:
		// Nodes that the pool has already asked for are no growth, even if they are stuck.
		return w.kept(id, nil, max(c.Replicas, c.MaxReplicas)-len(live))
	}

	fp := footprint{shrinks: true, keep: size}
	switch v.shrunk {
	case allSurvivors:
		for _, host := range w.hosts(live) {
			fp.stay = append(fp.stay, slices.Repeat([]*model.Holder{host.largest}, min(host.pods, size))...)
		}
	case bestSurvivors:
		// A pod on an overcommitted node could not be packed back onto it. Leaving it out only favours the plan.
		sound := slices.DeleteFunc(slices.Clone(live), w.overcommitted)
		if count := size - (len(live) - len(sound)); count > 0 {
			d := envelope(sound, smallest)
			fp.items = []item{{demand: &d, shape: w.survivorShape(id, sound, d), count: count}}
		}
	case noSurvivors:
	}
	return fp
}

// keepsHosts reports whether a pool that is made anew would take every place of the one that it replaces.
func (w *world) keepsHosts(id model.ID, c model.Claim) bool {
	live := w.live(id)
	return c.Replicas >= len(live) && len(w.takersOf(id, true)) == 0 &&
		!slices.ContainsFunc(live, func(h *model.Holder) bool { return !w.takesBack(h, c.Demand) })
}

// survivorShape is the shape of the pods that a shrinking pool keeps. They can only be where its pods are now.
// To enforce that, the shape needs a made-up resource, of which a node has one unit for each such pod.
func (w *world) survivorShape(id model.ID, pods []*model.Holder, d model.Demand) *shape {
	key := "a node of pool " + id.String()
	if w.shapes[key] == nil {
		places := map[string]int64{}
		g := *w.group(d.GPUs, nil)
		for _, host := range w.hosts(pods) {
			places[w.nodes[host.node].Name], g.nodes = int64(host.pods), append(g.nodes, host.node)
		}
		place := amount{w.dimensionOf(key, func(n *node) int64 { return places[n.Name] }), 1}
		w.shapes[key] = &shape{group: &g, key: key, filter: &filter{}, need: append(w.amounts(d.Need(), g.lead), place)}
	}
	return w.shapes[key]
}

// host is a node and a pool's pods on it. They can differ in the middle of a
// rollout, so smallest and largest bound them.
type host struct {
	node, pods        int
	smallest, largest *model.Holder
}

func (w *world) hosts(pods []*model.Holder) []host {
	byNode := map[int][]*model.Holder{}
	for _, h := range pods {
		if node, ok := w.nodeIndex[h.Node]; ok {
			byNode[node] = append(byNode[node], h)
		}
	}
	var hosts []host
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		here := byNode[node]
		h := host{node, len(here), here[0], here[0]}
		differs := func(other *model.Holder) bool { return !slices.Equal(w.needOf(other), w.needOf(here[0])) }
		if slices.ContainsFunc(here, differs) {
			h.smallest = &model.Holder{ID: here[0].ID, Node: here[0].Node, Demand: envelope(here, smallest)}
			h.largest = &model.Holder{ID: here[0].ID, Node: here[0].Node, Demand: envelope(here, largest)}
		}
		hosts = append(hosts, h)
	}
	return hosts
}

// envelope returns a demand that has, of each resource, the smallest or the largest amount among the pods.
func envelope(pods []*model.Holder, pick func(a, b int64) int64) model.Demand {
	of := func(part func(model.Demand) model.Resources) model.Resources {
		r := model.Resources{}
		for _, h := range pods {
			maps.Copy(r, part(h.Demand))
		}
		for name := range r {
			for _, h := range pods {
				r[name] = pick(r[name], part(h.Demand)[name])
			}
		}
		return r
	}
	return model.Demand{
		Namespace: pods[0].Demand.Namespace,
		Traits:    pods[0].Demand.Traits,
		GPUs:      of(gpusOf),
		Requests:  of(requestsOf),
		Limits:    of(func(d model.Demand) model.Resources { return d.Limits }),
	}
}

// slotsBeside returns, for each number of a pool's pods that remain, how many
// pods of a shape fit beside them: under the worst choice of those that remain,
// or under the best. The room must not count the pool.
func (r *room) slotsBeside(s *shape, hosts []host, worst bool) []int {
	slots := []int{r.slots(s, math.MaxInt)}
	for _, h := range hosts {
		pod, pick := h.smallest, largest
		if worst {
			pod, pick = h.largest, smallest
		}
		next := make([]int, len(slots)+h.pods)
		for remain, lost := range r.losses(s, h, r.world.needOf(pod)) {
			for before, n := range slots {
				if remain == 0 || before == len(slots)-1 {
					next[before+remain] = n - lost
				} else {
					next[before+remain] = int(pick(int64(next[before+remain]), int64(n-lost)))
				}
			}
		}
		slots = next
	}
	return slots
}

// losses returns how many slots of a shape a host loses to each number of pods on it.
func (r *room) losses(s *shape, h host, pod []amount) []int {
	losses := make([]int, h.pods+1)
	if !s.allows(h.node) {
		return losses
	}
	empty := r.copies(s, h.node)
	for n := 1; n <= h.pods; n++ {
		r.take(pod, h.node, 1)
		losses[n] = empty - r.copies(s, h.node)
	}
	r.take(pod, h.node, -h.pods)
	return losses
}

// shrink is a pool that keeps some of its pods.
type shrink struct {
	hosts []host
	keep  int
}

// fitsEveryChoice reports whether the packing, which must not count the
// shrinking pools, holds whichever pods they keep.
func (p *packing) fitsEveryChoice(pools []shrink, b *binpack.Budget) bool {
	const mostChoices = 2000
	if families := p.families(); len(pools) == 1 && len(families) == 1 && len(families[0]) == 1 {
		t, slots := families[0][0], p.room.slotsBeside(families[0][0].shape, pools[0].hosts, true)
		return slots[min(pools[0].keep, len(slots)-1)] >= t.want
	}
	choices := binpack.Budget{Left: mostChoices}
	var choose func(pool int, hosts []host, keep int) bool
	choose = func(pool int, hosts []host, keep int) bool {
		switch {
		case keep > 0 && len(hosts) > 0:
		case pool+1 < len(pools):
			return choose(pool+1, pools[pool+1].hosts, pools[pool+1].keep)
		default:
			return choices.Spend(1) && b.Spend(len(p.world.nodes)) && p.pack(b) == model.Fits
		}
		h, elsewhere := hosts[0], 0
		for _, other := range hosts[1:] {
			elsewhere += other.pods
		}
		for n := min(h.pods, keep); n >= max(0, keep-elsewhere); n-- {
			p.pin(h.largest, n)
			fits := choose(pool, hosts[1:], keep-n)
			p.pin(h.largest, -n)
			if !fits {
				return false
			}
		}
		return true
	}
	return choose(-1, nil, 0)
}
