// Package binpack solves vector bin packing exactly, within a budget of steps. It knows no
// cluster: a pod is a vector of needs, a node is a vector of free amounts, and neither has a name.
package binpack

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// Result is what Solve found out.
type Result int

// The results. Impossible is proven.
const (
	Packed Result = iota
	Impossible
	OutOfSteps
)

// Budget counts steps of work rather than time, so that a verdict does not
// depend on the machine. A step is about one operation on a resource vector.
type Budget struct{ Left int }

// Spend takes steps from the budget, and reports whether it had that many.
func (b *Budget) Spend(steps int) bool {
	b.Left -= steps
	return b.Left >= 0
}

// Lend runs work on at most the given part of the budget.
func (b *Budget) Lend(steps int, work func(*Budget)) {
	steps = min(steps, b.Left)
	part := Budget{steps}
	work(&part)
	b.Left -= steps - part.Left
}

// Problem is vector bin packing without names. Equal pods are one kind and
// equal nodes one class, which removes most symmetry before any search.
type Problem struct {
	Kinds   []Kind
	Classes []Class
}

// Kind is a number of pods that each need the same amount of each resource.
type Kind struct {
	Need  []int64
	Count int
}

// Class is a set of nodes that each have the same amounts free. The caller may give each node its own.
type Class struct {
	Free []int64
	// Kinds holds the kinds that these nodes accept, in ascending order.
	Kinds []int
	Nodes []int
}

// Spot puts count pods of one kind on one node.
type Spot struct{ Node, Kind, Count int }

// Copies is how many times need fits into free.
func Copies(free, need []int64) int {
	most := int64(math.MaxInt32)
	for d, n := range need {
		if n > 0 {
			if free[d] < n {
				return 0
			}
			most = min(most, free[d]/n)
		}
	}
	return int(most)
}

// take subtracts count times need from free. A negative count gives it back.
func take(free, need []int64, count int) {
	for d, n := range need {
		free[d] -= n * int64(count)
	}
}

func (p Problem) most(free []int64, k int) int {
	return min(p.Kinds[k].Count, Copies(free, p.Kinds[k].Need))
}

// merged joins the classes that are equal, and orders them from the tightest.
func merged(classes []Class) []Class {
	var result []Class
	index := map[string]int{}
	var key []byte
	for _, c := range classes {
		if len(c.Kinds) == 0 || len(c.Nodes) == 0 {
			continue
		}
		key = key[:0]
		for _, n := range c.Free {
			key = binary.AppendVarint(key, n)
		}
		key = appendInts(key, c.Kinds)
		if i, ok := index[string(key)]; ok {
			result[i].Nodes = append(result[i].Nodes, c.Nodes...)
			continue
		}
		index[string(key)] = len(result)
		c.Nodes = slices.Clip(c.Nodes)
		result = append(result, c)
	}
	slices.SortFunc(result, func(a, b Class) int {
		return cmp.Or(cmp.Compare(len(a.Kinds), len(b.Kinds)),
			slices.Compare(a.Free, b.Free), slices.Compare(a.Kinds, b.Kinds))
	})
	return result
}

func appendInts(key []byte, values []int) []byte {
	for _, v := range values {
		key = binary.AppendUvarint(key, uint64(v))
	}
	return key
}

// tightened lowers each class's free amounts to the most that any filling
// could use. That sharpens every bound, and makes nodes that differ only in
// room that nothing can use equal.
func (p Problem) tightened(b *Budget) Problem {
	const stepsPerClass = 2000
	classes := slices.Clone(p.Classes)
	for i, c := range classes {
		c.Kinds = slices.DeleteFunc(slices.Clone(c.Kinds), func(k int) bool { return p.most(c.Free, k) == 0 })
		least := slices.Clone(c.Free)
		b.Lend(stepsPerClass, func(b *Budget) {
			complete := p.leastLeft(slices.Clone(c.Free), c.Kinds, least, b)
			if complete {
				c.Free = slices.Clone(c.Free)
				take(c.Free, least, 1)
			}
		})
		classes[i] = c
	}
	return Problem{p.Kinds, merged(classes)}
}

// leastLeft tries every filling of a node, and lowers least to the least that any leaves of each
// resource. It reports false if the budget ran out first.
func (p Problem) leastLeft(free []int64, kinds []int, least []int64, b *Budget) bool {
	for d, n := range free {
		least[d] = min(least[d], n)
	}
	if !b.Spend(1 + len(kinds)) {
		return false
	}
	for i, k := range kinds {
		for n := p.most(free, k); n > 0; n-- {
			take(free, p.Kinds[k].Need, n)
			complete := p.leastLeft(free, kinds[i+1:], least, b)
			take(free, p.Kinds[k].Need, -n)
			if !complete {
				return false
			}
		}
	}
	return true
}

// Solve finds a packing or proves that there is none, unless the budget runs out.
func (p Problem) Solve(b *Budget) ([]Spot, Result) {
	p.Classes = merged(p.Classes)
	return p.dive(b, b.Left)
}

// dive tries a short search first. Then the linear relaxation either refutes the problem, or fills most
// nodes and leaves a smaller problem to dive into. If that fails too, it searches for lastSteps.
func (p Problem) dive(b *Budget, lastSteps int) (spots []Spot, result Result) {
	const firstSteps, residualSteps = 5_000, 100_000
	p = p.tightened(b)
	descent := 0
	for _, c := range p.Classes {
		descent += len(c.Nodes) * (len(p.Kinds) + len(c.Kinds))
	}
	b.Lend(firstSteps+2*descent, func(b *Budget) { spots, result = p.search(b) })
	if result != OutOfSteps || b.Left <= 0 {
		return spots, result
	}

	var relaxed relaxation
	b.Lend(b.Left/2, func(b *Budget) { relaxed = p.relax(b) })
	if relaxed.refuted {
		return nil, Impossible
	}
	// Rounding down can leave a rest that does not fit, so try filling fewer nodes too.
	for spare := range 3 {
		fixed, rest := p.rounded(relaxed.fillings, spare)
		if len(fixed) == 0 {
			break
		}
		b.Lend(b.Left*3/4, func(b *Budget) { spots, result = rest.dive(b, residualSteps) })
		if result == Packed {
			return append(fixed, spots...), Packed
		}
	}
	b.Lend(lastSteps, func(b *Budget) { spots, result = p.search(b) })
	return spots, result
}

// rounded fills as many nodes in each way as the relaxation does, less spare,
// and returns the problem that remains.
func (p Problem) rounded(fillings []filling, spare int) (fixed []Spot, rest Problem) {
	rest = Problem{slices.Clone(p.Kinds), slices.Clone(p.Classes)}
	use := func(f filling, times int) {
		c := &rest.Classes[f.class]
		for ; times > 0 && len(c.Nodes) > 0; times-- {
			for k, n := range f.counts {
				n = min(n, rest.Kinds[k].Count)
				if n > 0 {
					rest.Kinds[k].Count -= n
					fixed = append(fixed, Spot{c.Nodes[0], k, n})
				}
			}
			c.Nodes = c.Nodes[1:]
		}
	}
	for _, f := range fillings {
		use(f, int(f.nodes+tolerance)-spare)
	}
	if len(fixed) == 0 && spare == 0 && len(fillings) > 0 {
		use(slices.MaxFunc(fillings, func(a, b filling) int { return cmp.Compare(a.nodes, b.nodes) }), 1)
	}
	return fixed, rest
}
