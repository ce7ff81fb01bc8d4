package binpack

import (
	"cmp"
	"math"
	"slices"
)

const (
	tolerance = 1e-6
	// weightScale turns the simplex method's prices into integer weights.
	weightScale = 1 << 30
	// maxRows bounds the dense matrix of the simplex method.
	maxRows = 500
)

// filling is one way to fill a node of a class, and how many nodes get it.
type filling struct {
	class  int
	counts []int
	nodes  float64
}

// relaxation is the answer to the problem in which a node may be split among
// several fillings (Gilmore and Gomory's linear program).
type relaxation struct {
	refuted  bool
	fillings []filling
}

// simplex maximises the number of pods placed. It has a row for each kind, then
// one for each class, and generates a filling's column only when it would help.
type simplex struct {
	Problem
	budget  *Budget
	inverse [][]float64
	// basis holds each row's variable. A filling without counts is a slack.
	basis  []filling
	prices []float64
	// unplaced is what separates the objective from a complete packing.
	unplaced float64
	next     int
}

// relax solves the linear program. Floating point only guides it: a refutation
// is checked in integers, and a solution is merely a starting point.
func (p Problem) relax(b *Budget) relaxation {
	rows := len(p.Kinds) + len(p.Classes)
	if rows > maxRows {
		return relaxation{}
	}
	s := simplex{Problem: p, budget: b, prices: make([]float64, rows)}
	for _, k := range p.Kinds {
		s.basis = append(s.basis, filling{nodes: float64(k.Count)})
		s.unplaced += float64(k.Count)
	}
	for _, c := range p.Classes {
		s.basis = append(s.basis, filling{nodes: float64(len(c.Nodes))})
	}
	for i := range rows {
		s.inverse = append(s.inverse, make([]float64, rows))
		s.inverse[i][i] = 1
	}
	for improved := true; improved && s.unplaced > tolerance && b.Left >= 0; {
		improved = s.improve()
	}
	if s.unplaced > tolerance {
		return relaxation{refuted: p.refutes(s.weights(), b)}
	}
	return relaxation{fillings: slices.DeleteFunc(s.basis, func(f filling) bool { return f.counts == nil || f.nodes < tolerance })}
}

// refutes reports whether, under these weights, the pods outweigh the heaviest
// fillings of all nodes together. That proves that they do not fit.
func (p Problem) refutes(weights []int64, b *Budget) bool {
	var excess int64
	for k, w := range weights {
		excess += w * int64(p.Kinds[k].Count)
	}
	for _, c := range p.Classes {
		_, weight := p.heaviest(c, weights, b)
		excess -= weight * int64(len(c.Nodes))
		if excess <= 0 || b.Left < 0 {
			return false
		}
	}
	return true
}

func (s *simplex) weights() []int64 {
	weights := make([]int64, len(s.Kinds))
	for k := range weights {
		weights[k] = int64(math.Round(min(1, max(0, 1-s.prices[k])) * weightScale))
	}
	return weights
}

// improve makes one pivot, and reports false at the optimum.
func (s *simplex) improve() bool {
	column := make([]float64, len(s.basis))
	if row := slices.IndexFunc(s.prices, func(price float64) bool { return price < -tolerance }); row >= 0 {
		column[row] = 1
		return s.pivot(filling{}, column, -s.prices[row])
	}
	weights := s.weights()
	for range s.Classes {
		c := s.next
		s.next = (c + 1) % len(s.Classes)
		counts, _ := s.heaviest(s.Classes[c], weights, s.budget)
		gain := -s.prices[len(s.Kinds)+c]
		for k, n := range counts {
			gain += float64(n) * (1 - s.prices[k])
			column[k] = float64(n)
		}
		if gain > tolerance {
			column[len(s.Kinds)+c] = 1
			return s.pivot(filling{class: c, counts: counts}, column, gain)
		}
	}
	return false
}

func (s *simplex) pivot(entering filling, column []float64, gain float64) bool {
	direction := make([]float64, len(column))
	for j, a := range column {
		if a != 0 {
			for i, row := range s.inverse {
				direction[i] += row[j] * a
			}
		}
	}
	leaving := -1
	for i, d := range direction {
		if d > tolerance && (leaving < 0 || s.basis[i].nodes/d < entering.nodes) {
			leaving, entering.nodes = i, s.basis[i].nodes/d
		}
	}
	if leaving < 0 {
		return false
	}
	pivotRow := s.inverse[leaving]
	for j := range pivotRow {
		pivotRow[j] /= direction[leaving]
	}
	for i, d := range direction {
		if i != leaving && d != 0 {
			s.budget.Spend(1 + len(pivotRow)/16)
			addScaled(s.inverse[i], pivotRow, -d)
			s.basis[i].nodes = max(0, s.basis[i].nodes-d*entering.nodes)
		}
	}
	addScaled(s.prices, pivotRow, gain)
	s.basis[leaving] = entering
	s.unplaced -= gain * entering.nodes
	s.budget.Spend(len(column))
	return true
}

func addScaled(to, row []float64, factor float64) {
	for j, v := range row {
		to[j] += factor * v
	}
}

// knapsack finds the heaviest filling of one node by branch and bound.
type knapsack struct {
	Problem
	budget  *Budget
	weights []int64
	order   []int
	// density[i][d] is the most weight that a unit of resource d yields among order[i:].
	density      [][]float64
	counts, best []int
	bestWeight   int64
}

// heaviest is exact unless it overdraws the budget.
func (p Problem) heaviest(c Class, weights []int64, b *Budget) (counts []int, weight int64) {
	s := knapsack{Problem: p, budget: b, weights: weights}
	s.counts, s.best = make([]int, len(p.Kinds)), make([]int, len(p.Kinds))
	s.order = slices.DeleteFunc(slices.Clone(c.Kinds), func(k int) bool { return weights[k] == 0 })
	alone := func(k int) int64 { return weights[k] * int64(Copies(c.Free, p.Kinds[k].Need)) }
	slices.SortStableFunc(s.order, func(a, b int) int { return cmp.Compare(alone(b), alone(a)) })

	s.density = make([][]float64, len(s.order)+1)
	s.density[len(s.order)] = make([]float64, len(c.Free))
	for i, k := range slices.Backward(s.order) {
		s.density[i] = slices.Clone(s.density[i+1])
		for d, n := range p.Kinds[k].Need {
			s.density[i][d] = max(s.density[i][d], float64(weights[k])/float64(n))
		}
	}
	b.Spend(8 * (1 + len(s.order)))
	s.extend(0, slices.Clone(c.Free), 0)
	return s.best, s.bestWeight
}

func (s *knapsack) extend(i int, free []int64, weight int64) {
	if weight > s.bestWeight {
		s.bestWeight = weight
		copy(s.best, s.counts)
	}
	if i == len(s.order) || !s.budget.Spend(1) {
		return
	}
	for d, density := range s.density[i] {
		// Weights are whole numbers, so the margin absorbs rounding and still cuts ties.
		if !math.IsInf(density, 1) && float64(free[d])*density*(1+1e-12) < float64(s.bestWeight-weight)+0.5 {
			return
		}
	}
	k := s.order[i]
	for n := s.most(free, k); n >= 0; n-- {
		s.counts[k] = n
		take(free, s.Kinds[k].Need, n)
		s.extend(i+1, free, weight+int64(n)*s.weights[k])
		take(free, s.Kinds[k].Need, -n)
	}
}
