package binpack

import "slices"

// search is the exact method: it fills one node after another, in every way
// that leaves no room for a further pod, and remembers dead ends.
type search struct {
	Problem
	budget *Budget
	// left counts the pods that have no node yet.
	left []int
	// slots and room are what the nodes not yet filled offer: to each kind
	// alone, and of each resource.
	slots []int
	room  []int64
	// offers holds each class's share of slots, for one node.
	offers   [][]int
	deadEnds map[string]struct{}
	spots    []Spot
}

// position is a node in the order of filling.
type position struct{ class, node int }

func (p Problem) search(b *Budget) ([]Spot, Result) {
	s := search{Problem: p, budget: b, slots: make([]int, len(p.Kinds)), deadEnds: map[string]struct{}{}}
	for _, k := range p.Kinds {
		s.left = append(s.left, k.Count)
	}
	s.room = make([]int64, len(p.Kinds[0].Need))
	for i, c := range p.Classes {
		offer := make([]int, len(c.Kinds))
		for j, k := range c.Kinds {
			offer[j] = p.most(c.Free, k)
		}
		s.offers = append(s.offers, offer)
		s.offer(i, len(c.Nodes))
	}
	switch {
	case s.exceedsOffer():
		return nil, Impossible
	case s.fill(position{}):
		return s.spots, Packed
	case b.Left < 0:
		return nil, OutOfSteps
	}
	return nil, Impossible
}

// offer adds nodes of a class to slots and room, or withdraws them.
func (s *search) offer(class, nodes int) {
	c := s.Classes[class]
	take(s.room, c.Free, -nodes)
	for j, k := range c.Kinds {
		s.slots[k] += nodes * s.offers[class][j]
	}
}

// exceedsOffer reports whether the pods that are left need more slots, or more of a resource, than is on offer.
func (s *search) exceedsOffer() bool {
	for k, n := range s.left {
		if n > s.slots[k] {
			return true
		}
	}
	for d, room := range s.room {
		for k, n := range s.left {
			room -= int64(n) * s.Kinds[k].Need[d]
			if room < 0 {
				return true
			}
		}
	}
	return false
}

// fill reports whether the nodes from this one on can take all that is left.
func (s *search) fill(at position) bool {
	if slices.Max(s.left) == 0 {
		return true
	}
	if !s.budget.Spend(len(s.Kinds)) || s.exceedsOffer() {
		return false
	}
	state := string(appendInts(appendInts(nil, []int{at.class, at.node}), s.left))
	if _, dead := s.deadEnds[state]; dead {
		return false
	}
	s.offer(at.class, -1)
	if s.choose(at, 0, slices.Clone(s.Classes[at.class].Free), false) {
		return true
	}
	s.offer(at.class, 1)
	s.deadEnds[state] = struct{}{}
	return false
}

// choose decides how many pods of the class's j-th kind go on this node.
func (s *search) choose(at position, j int, free []int64, symmetryUsed bool) bool {
	c := s.Classes[at.class]
	if j == len(c.Kinds) {
		return s.full(c, free) && s.fill(s.after(at))
	}
	k := c.Kinds[j]
	least := max(0, s.left[k]-s.slots[k])
	// The class's nodes are interchangeable. If they must take some pods of a kind between them, this
	// node can be the one that takes most, so at least their average. That holds for one kind only.
	peers := len(c.Nodes) - at.node
	if share := s.left[k] - s.slots[k] + (peers-1)*s.offers[at.class][j]; share > 0 && !symmetryUsed {
		least, symmetryUsed = max(least, (share+peers-1)/peers), true
	}
	for n := min(s.left[k], Copies(free, s.Kinds[k].Need)); n >= least && s.budget.Spend(1); n-- {
		s.put(k, n, free)
		if s.choose(at, j+1, free, symmetryUsed) {
			if n > 0 {
				s.spots = append(s.spots, Spot{c.Nodes[at.node], k, n})
			}
			return true
		}
		s.put(k, -n, free)
	}
	return false
}

func (s *search) put(k, n int, free []int64) {
	s.left[k] -= n
	take(free, s.Kinds[k].Need, n)
}

// full reports that no pod that is left fits in free. Any packing can be
// turned into one of full nodes by moving pods forward, so no other is tried.
func (s *search) full(c Class, free []int64) bool {
	return !slices.ContainsFunc(c.Kinds, func(k int) bool { return s.left[k] > 0 && Copies(free, s.Kinds[k].Need) > 0 })
}

func (s *search) after(at position) position {
	if at.node+1 < len(s.Classes[at.class].Nodes) {
		return position{at.class, at.node + 1}
	}
	return position{at.class + 1, 0}
}
