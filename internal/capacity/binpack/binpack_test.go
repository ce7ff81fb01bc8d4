package binpack

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// bruteForce tries every node for every pod. It shares no code with the solver.
func bruteForce(nodes, pods [][2]int64) bool {
	if len(pods) == 0 {
		return true
	}
	for i, free := range nodes {
		rest := slices.Clone(nodes)
		rest[i] = [2]int64{free[0] - pods[0][0], free[1] - pods[0][1]}
		if rest[i][0] >= 0 && rest[i][1] >= 0 && bruteForce(rest, pods[1:]) {
			return true
		}
	}
	return false
}

// The short first search decides small problems, so each method is tried alone.
func TestEachMethodAgreesWithBruteForce(t *testing.T) {
	const steps = 20_000_000
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			var p Problem
			var nodes, pods [][2]int64
			for range rapid.IntRange(1, 3).Draw(t, "kinds") {
				need := [2]int64{rapid.Int64Range(1, 6).Draw(t, "a"), rapid.Int64Range(0, 6).Draw(t, "b")}
				count := rapid.IntRange(1, 3).Draw(t, "count")
				p.Kinds = append(p.Kinds, Kind{Need: need[:], Count: count})
				pods = append(pods, slices.Repeat([][2]int64{need}, count)...)
			}
			for range rapid.IntRange(1, 2).Draw(t, "classes") {
				free := [2]int64{rapid.Int64Range(3, 12).Draw(t, "a"), rapid.Int64Range(3, 12).Draw(t, "b")}
				c := Class{Free: free[:], Kinds: []int{0, 1, 2}[:len(p.Kinds)]}
				for range rapid.IntRange(1, 3).Draw(t, "nodes") {
					c.Nodes = append(c.Nodes, len(nodes))
					nodes = append(nodes, free)
				}
				p.Classes = append(p.Classes, c)
			}

			fits := bruteForce(nodes, pods)
			if _, result := p.search(&Budget{steps}); (result == Packed) != fits || result == OutOfSteps {
				t.Fatalf("search says %v of %+v", result, p)
			}
			if fits && p.relax(&Budget{steps}).refuted {
				t.Fatalf("the relaxation refutes %+v", p)
			}
		}
	})
}
