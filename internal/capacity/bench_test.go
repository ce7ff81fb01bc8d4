package capacity

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// BenchmarkLedger judges 2,000 claims on 5,000 nodes, from the snapshot to the last verdict.
func BenchmarkLedger(b *testing.B) {
	const claims, nodes = 2000, 5000
	rng := rand.New(rand.NewPCG(1, 0))
	draw := func(sizes ...int64) []model.Change {
		drawn := make([]int64, claims)
		for i := range drawn {
			drawn[i] = sizes[rng.IntN(len(sizes))]
		}
		return creates(drawn...)
	}
	// usedDownTo leaves each node the given GPUs, and an amount of memory of its own.
	usedDownTo := func(free []int64) cluster {
		c := newCluster(slices.Repeat([]int64{8}, nodes)...)
		for i := range c.Nodes {
			d := demand(8)
			d.Requests["memory"] = rng.Int64N(500 * gi)
			if i < len(free) {
				d.GPUs[h100] -= free[i]
			}
			c.Nodes[i].Used = d.Need()
			c.Holders = append(c.Holders, model.Holder{ID: vm(fmt.Sprint("x", i)), Node: c.Nodes[i].Name, Demand: d})
		}
		return c
	}
	empty := newCluster(slices.Repeat([]int64{8}, nodes)...)
	unique := draw(1, 2, 4, 8)
	for i := range unique {
		unique[i].Claim.Demand.Requests["memory"] += int64(i) << 20
	}
	exact, sizes := planted(rng, 1010, []int64{2, 3, 4, 5, 6, 7})
	var free []int64
	for _, n := range exact.Nodes {
		free = append(free, n.Allocatable[h100])
	}
	if len(sizes) < claims {
		b.Fatalf("only %d claims", len(sizes))
	}

	for _, c := range []struct {
		name    string
		cluster cluster
		changes []model.Change
		want    model.Outcome
	}{
		{"sizes 1 2 4 8", empty, draw(1, 2, 4, 8), model.Fits},
		{"sizes 1 to 8", empty, draw(1, 2, 3, 4, 5, 6, 7, 8), model.Fits},
		{"no two alike", empty, unique, model.Fits},
		{"every free GPU", usedDownTo(free), creates(sizes...), model.Fits},
		{"one too many", usedDownTo(free), creates(append(sizes, 2)...), model.DoesNotFit},
	} {
		for i := range c.changes {
			c.changes[i].Claim.Demand.MemorySlack = gi
		}
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if r := record(b, c.cluster.ledger(), c.changes...); r.outcome != c.want {
					b.Fatalf("%v\n%s", r.outcome, r)
				}
			}
		})
	}
}

// BenchmarkPlacer places a foreseen plan of 2,000 VMs on 5,000 nodes.
func BenchmarkPlacer(b *testing.B) {
	c, fleet := newCluster(slices.Repeat([]int64{8}, 5000)...), creates(slices.Repeat([]int64{1, 2, 4, 8}, 500)...)
	for b.Loop() {
		p := newPlacer()
		if p.Foresee(fleet); !placeAll(c, p, fleet, 1) {
			b.Fatal("stranded")
		}
	}
}
