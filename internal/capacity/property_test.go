package capacity

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// bruteForce tries every node for every pod. It shares no code with the packer.
func bruteForce(nodes []model.Node, free []model.Resources, pods []model.Demand) bool {
	if len(pods) == 0 {
		return true
	}
	need := pods[0].Need()
	for i, n := range nodes {
		zone, picky := pods[0].NodeSelector["zone"]
		fits := !n.Cordoned && (!picky || n.Labels["zone"] == zone)
		for name, amount := range need {
			fits = fits && (amount == 0 || free[i][name] >= amount)
		}
		if !fits {
			continue
		}
		rest := slices.Clone(free)
		rest[i] = without(free[i], pods[0])
		if bruteForce(nodes, rest, pods[1:]) {
			return true
		}
	}
	return false
}

func without(free model.Resources, pod model.Demand) model.Resources {
	free = maps.Clone(free)
	for name, amount := range pod.Need() {
		free[name] -= amount
	}
	return free
}

func freeOf(c cluster) []model.Resources {
	var free []model.Resources
	for _, n := range c.Nodes {
		free = append(free, maps.Clone(n.Allocatable))
	}
	return free
}

func drawCluster(t *rapid.T) cluster {
	c := newCluster()
	for i := range rapid.IntRange(1, 4).Draw(t, "nodes") {
		n := c.add(nodeName(i), rapid.SampledFrom([]string{h100, h100, h100, a100}).Draw(t, "model"), rapid.Int64Range(4, 10).Draw(t, "gpus"))
		n.Allocatable["memory"] = rapid.SampledFrom([]int64{1024, 1024, 200, 130}).Draw(t, "memory") * gi
		n.Labels["zone"] = rapid.SampledFrom([]string{"x", "y"}).Draw(t, "zone")
		n.Cordoned = rapid.IntRange(0, 11).Draw(t, "cordon") == 11
	}
	return c
}

func drawDemand(t *rapid.T) model.Demand {
	d := demand(rapid.Int64Range(1, 5).Draw(t, "size"))
	d.Requests["memory"] = rapid.SampledFrom([]int64{16, 16, 50, 70}).Draw(t, "memory") * gi
	switch rapid.IntRange(0, 15).Draw(t, "twist") {
	case 12:
		d.GPUs = model.Resources{a100: d.GPUs[h100]}
	case 13:
		d.GPUs = model.Resources{}
	case 14, 15:
		d.NodeSelector = map[string]string{"zone": "x"}
	}
	return d
}

func starting(name string, d model.Demand) model.Change {
	return create(name, 0, func(c *model.Change) { c.Claim.Demand = d })
}

// drawRunning puts VMs on the cluster and plans a fate for each. It returns the
// room that those that stay leave, and the pods that the others need.
func drawRunning(t *rapid.T, c cluster) (end []model.Resources, changes []model.Change, pods []model.Demand) {
	now, end := freeOf(c), freeOf(c)
	for i := range rapid.IntRange(0, 4).Draw(t, "running") {
		name, d, node := fmt.Sprint("old-", i), drawDemand(t), rapid.IntRange(0, len(c.Nodes)-1).Draw(t, "node")
		if !bruteForce(c.Nodes[node:node+1], now[node:node+1], []model.Demand{d}) {
			continue
		}
		fate := rapid.SampledFrom([]string{"foreign", "keep", "tainted", "destroy", "stop", "grow"}).Draw(t, "fate")
		c.run(vm(name), map[bool]string{true: owner}[fate != "foreign"], c.Nodes[node].Name, d)
		now[node] = without(now[node], d)
		if fate == "foreign" || fate == "keep" || fate == "tainted" {
			end[node] = without(end[node], d)
		}
		needsCheck := demand(d.GPUs.Total() + 1)
		if fate == "grow" {
			pods = append(pods, needsCheck)
		}
		changes = append(changes, map[string][]model.Change{
			"keep": {keep(name)}, "tainted": {starting(name, d)}, "destroy": {destroy(name)}, "stop": {stop(name)},
			"grow": {update(name, needsCheck.GPUs[h100])},
		}[fate]...)
	}
	return end, changes, pods
}

// A run is refused if any call is, so this also shows that no prefix of a plan that fits is refused.
func TestVerdictAgreesWithBruteForceInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			c := drawCluster(t)
			end, changes, pods := drawRunning(t, c)
			for i := range rapid.IntRange(1, 6).Draw(t, "new") {
				pods = append(pods, drawDemand(t))
				changes = append(changes, starting(fmt.Sprint("new-", i), pods[len(pods)-1]))
			}

			want := map[bool]model.Outcome{true: model.Fits, false: model.DoesNotFit}[bruteForce(c.Nodes, end, pods)]
			for range 3 {
				r := record(t, c.ledger(), rapid.Permutation(changes).Draw(t, "order")...)
				if errors := strings.Count(r.String(), "error: "); r.outcome != want || errors != int(want) {
					t.Fatalf("got %v, want %v\n%s", r.outcome, want, r)
				}
			}
		}
	})
}

// planted cuts nodes into claims, so that the claims fill them exactly.
func planted(rng *rand.Rand, nodes int, sizes []int64) (cluster, []int64) {
	var gpus, claims []int64
	for range nodes {
		gpus = append(gpus, 8-max(0, rng.Int64N(10)-5))
		for left := gpus[len(gpus)-1]; left > 0; {
			size := sizes[rng.IntN(len(sizes))]
			if size > left && left >= sizes[0] {
				continue
			}
			claims, left = append(claims, min(size, left)), left-min(size, left)
		}
	}
	rng.Shuffle(len(claims), func(i, j int) { claims[i], claims[j] = claims[j], claims[i] })
	return newCluster(gpus...), claims
}

func mustBeSound(t fataler, s *scenario) {
	t.Helper()
	left, placed := s.room.clone(), map[*tally]int{}
	for node, parts := range s.on {
		for _, part := range parts {
			if !part.allows(node) || left.copies(part.shape, node) < part.count {
				t.Fatalf("the assignment overfills %s", s.world.nodes[node].Name)
			}
			left.take(part.need, node, part.count)
			placed[part.tally] += part.count
		}
	}
	for _, tally := range s.all {
		if placed[tally] != tally.want {
			t.Fatalf("the assignment has %d of %d pods", placed[tally], tally.want)
		}
	}
}

func TestLargeExactFitsAreFound(t *testing.T) {
	for seed := range uint64(6) {
		c, sizes := planted(rand.New(rand.NewPCG(seed, 0)), 300, []int64{2, 3, 4, 5, 6, 7})
		l := c.ledger()
		if r := record(t, l, creates(sizes...)...); r.outcome != model.Fits {
			t.Fatalf("seed %d: %v\n%s", seed, r.outcome, r)
		}
		mustBeSound(t, l.plan.scenario(view{}))
		if r := record(t, l, create("one more", 1)); r.outcome != model.DoesNotFit {
			t.Fatalf("seed %d: one more: %v", seed, r.outcome)
		}
	}
}

// Hardly two VMs are alike, they take every GPU, and each node has a tenth of its memory to spare.
func TestAFullClusterOfManyShapesIsPacked(t *testing.T) {
	for seed := range uint64(3) {
		rng := rand.New(rand.NewPCG(seed, 7))
		c := newCluster(slices.Repeat([]int64{8}, 150)...)
		var changes []model.Change
		for i := range c.Nodes {
			var taken int64
			for left := int64(8); left > 0; {
				gpus := min(left, 1+rng.Int64N(5))
				memory := gpus * (32 + rng.Int64N(128)) * gi
				left, taken = left-gpus, taken+memory
				changes = append(changes, create(fmt.Sprint(i, "-", left), gpus, withMemory(memory)))
			}
			c.Nodes[i].Allocatable["memory"] = taken * 10 / 9
		}
		rng.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
		l := c.ledger()
		if r := record(t, l, changes...); r.outcome != model.Fits {
			t.Fatalf("seed %d: %v\n%s", seed, r.outcome, r)
		}
		mustBeSound(t, l.plan.scenario(view{}))
	}
}

func TestLargeMisfitsAreProvenThoughTheSumsAllowThem(t *testing.T) {
	// A node takes a 5 and a 3, two 3s, or two 4s. That needs 301 nodes, for 2,203 of 2,400 GPUs.
	sizes := slices.Concat(slices.Repeat([]int64{5}, 100), slices.Repeat([]int64{3}, 301), slices.Repeat([]int64{4}, 200))
	c := newCluster(slices.Repeat([]int64{8}, 300)...)
	if r := record(t, c.ledger(), creates(sizes...)...); r.outcome != model.DoesNotFit {
		t.Errorf("%v\n%s", r.outcome, r)
	}
	if r := record(t, c.ledger(), creates(sizes[1:]...)...); r.outcome != model.Fits {
		t.Errorf("with one fewer: %v\n%s", r.outcome, r)
	}
}

// Each node's memory is cut into three at random, which makes a hard instance of 3-partition that fits.
func TestASpentBudgetNeverRefuses(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	c := newCluster(slices.Repeat([]int64{3}, 60)...)
	var changes []model.Change
	for i := range c.Nodes {
		a, b := 256*gi+rng.Int64N(128*gi), 256*gi+rng.Int64N(128*gi)
		for j, memory := range []int64{a, b, 1024*gi - a - b} {
			changes = append(changes, create(fmt.Sprint(i, "-", j), 1, withMemory(memory)))
		}
	}
	rng.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
	l := c.ledger()
	l.report.solving.Left = solveSteps / 10
	r := record(t, l, changes...)
	if r.outcome != model.NotChecked {
		t.Fatalf("%v\n%s", r.outcome, r)
	}
	mustContain(t, r.String(), "reached its limit")
	if r := record(t, l, create("one more", 1)); r.outcome != model.DoesNotFit {
		t.Errorf("a plain excess is still refused, but got %v", r.outcome)
	}
}

// drawPool returns a cluster with a pool, and the node of each of its pods.
func drawPool(t *rapid.T) (c cluster, size int64, on []int) {
	c, size = newCluster(rapid.SliceOfN(rapid.Int64Range(3, 8), 1, 3).Draw(t, "nodes")...), rapid.Int64Range(1, 3).Draw(t, "size")
	for i, n := range c.Nodes {
		for range rapid.Int64Range(1, min(3, n.Allocatable[h100]/size)).Draw(t, "pods") {
			c.pool(size, n.Name)
			on = append(on, i)
		}
	}
	return c, size, on
}

// choices reports whether the pods fit beside some, and beside all, choices of keep of the pool's pods.
func choices(c cluster, size int64, on []int, keep int, pods []model.Demand) (some, all bool) {
	all = true
	for set := range 1 << len(on) {
		free, kept := freeOf(c), 0
		for i, node := range on {
			if set>>i&1 == 1 {
				free[node], kept = without(free[node], demand(size)), kept+1
			}
		}
		if kept == keep {
			fits := bruteForce(c.Nodes, free, pods)
			some, all = some || fits, all && fits
		}
	}
	return some, all
}

func graded(some, all bool) model.Outcome {
	switch {
	case all:
		return model.Fits
	case some:
		return model.NotChecked
	}
	return model.DoesNotFit
}

func TestShrinkAgreesWithEveryChoice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, size, on := drawPool(t)
		keep := rapid.IntRange(0, len(on)-1).Draw(t, "keep")
		sizes := rapid.SliceOfN(rapid.Int64Range(1, 6), 1, 3).Draw(t, "VMs")
		var pods []model.Demand
		for _, n := range sizes {
			pods = append(pods, demand(n))
		}
		want := graded(choices(c, size, on, keep, pods))
		changes := rapid.Permutation(append(creates(sizes...), scale(keep, size))).Draw(t, "order")
		if r := record(t, c.ledger(), changes...); r.outcome != want {
			t.Fatalf("got %v, want %v\n%s", r.outcome, want, r)
		}
	})
}

func TestRolloutAgreesWithEveryStepAndChoice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, size, on := drawPool(t)
		replicas, newSize := rapid.IntRange(1, 5).Draw(t, "replicas"), rapid.Int64Range(1, 4).Draw(t, "new size")
		unavailable := rapid.IntRange(0, 2).Draw(t, "unavailable")
		some, all := choices(c, size, on, 0, slices.Repeat([]model.Demand{demand(newSize)}, replicas))
		for ready := range replicas {
			old := min(len(on), max(0, replicas-unavailable-ready))
			someNow, allNow := choices(c, size, on, old, slices.Repeat([]model.Demand{demand(newSize)}, ready+1))
			some, all = some && someNow, all && allNow
		}
		r := record(t, c.ledger(), roll(replicas, newSize, 1, unavailable))
		if want := graded(some, all); r.outcome != want {
			t.Fatalf("got %v, want %v\n%s", r.outcome, want, r)
		}
		if _, advice, advised := strings.Cut(r.String(), "max_surge = 0, max_unavailable = "); advised {
			if again := record(t, c.ledger(), roll(replicas, newSize, 0, int(advice[0]-'0'))); again.outcome != model.Fits {
				t.Fatalf("the advice of\n%s\ngives\n%s", r, again)
			}
		}
	})
}

// placeAll applies a fleet as Terraform would, with so many claims announced ahead, and reports whether all found room.
func placeAll(c cluster, p *Placer, fleet []model.Change, ahead int) bool {
	for i, change := range fleet {
		for _, coming := range fleet[i:min(len(fleet), i+ahead)] {
			p.Expect(coming.ID, coming.Claim)
		}
		found := p.Place(c.Snapshot, change.ID, change.Claim)
		if found.Outcome != model.Fits {
			return false
		}
	}
	return true
}

func TestBuddySizesRunWholeInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, sizes := planted(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), 8, []int64{1, 2, 4, 8})
		fleet := creates(sizes...)
		if r := record(t, c.ledger(), fleet...); len(r.findings) > 0 {
			t.Fatalf("%s", r)
		}
		if !placeAll(c, newPlacer(), fleet, rapid.SampledFrom([]int{1, 3, 10}).Draw(t, "ahead")) {
			t.Fatalf("stranded one of %v", sizes)
		}
	})
}

func TestAForeseenPlanRunsWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t)
		var fleet []model.Change
		var pods []model.Demand
		for i := range 9 {
			if d := drawDemand(t); bruteForce(c.Nodes, freeOf(c), append(pods, d)) {
				fleet, pods = append(fleet, starting(fmt.Sprint(i), d)), append(pods, d)
			}
		}
		p := newPlacer()
		p.Foresee(fleet)
		if !placeAll(c, p, rapid.Permutation(fleet).Draw(t, "order"), 1) {
			t.Fatalf("stranded one")
		}
	})
}
