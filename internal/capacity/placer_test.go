package capacity

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

func newPlacer() *Placer { return NewPlacer(model.Options{Owner: owner}) }

func mustPlace(t *testing.T, p *Placer, c cluster, name string, gpus int64, node string) Placement {
	t.Helper()
	found := p.Place(c.Snapshot, vm(name), claim(gpus))
	if found.Outcome != model.Fits || found.Node != node || found.OwnHold {
		t.Fatalf("%s: want it on %s, got %+v", name, node, found)
	}
	return found
}

func mustNotPlace(t *testing.T, p *Placer, c cluster, name string, gpus int64, ownHold bool) Placement {
	t.Helper()
	found := p.Place(c.Snapshot, vm(name), claim(gpus))
	if found.Outcome != model.DoesNotFit || found.OwnHold != ownHold {
		t.Fatalf("%s: want no room and OwnHold %v, got %+v", name, ownHold, found)
	}
	return found
}

func TestBuddyRule(t *testing.T) {
	p, c := newPlacer(), newCluster(3, 2)
	mustPlace(t, p, c, "one", 1, "gpu-a")
	mustPlace(t, p, c, "two", 2, "gpu-a")
	mustPlace(t, p, c, "three", 2, "gpu-b")
	mustNotPlace(t, p, c, "four", 1, false)
}

func TestReservationsCountOnceInEverySnapshot(t *testing.T) {
	hinted := func(c cluster) { c.Waiting[0].Hint = "gpu-a" }
	for name, next := range map[string]cluster{
		"that is older":      newCluster(4, 8),
		"while it imports":   newCluster(4, 8).waiting("a", owner, 2, false).with(hinted),
		"once it has landed": newCluster(4, 8).ours("a", "gpu-a", 2),
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlacer()
			mustPlace(t, p, newCluster(4, 8), "a", 2, "gpu-a")
			mustPlace(t, p, next, "b", 2, "gpu-a")
			mustPlace(t, p, next, "c", 2, "gpu-b")
		})
	}
	p := newPlacer()
	mustPlace(t, p, newCluster(4, 8), "a", 4, "gpu-a")
	mustPlace(t, p, newCluster(4, 8).ours("a", "gpu-b", 4), "it landed elsewhere", 4, "gpu-a")
	p.Release(vm("it landed elsewhere"), "")
	mustPlace(t, p, newCluster(4, 8).ours("a", "gpu-b", 4), "given back", 4, "gpu-a")
}

func TestWaitingWorkKeepsItsRoom(t *testing.T) {
	mustPlace(t, newPlacer(), newCluster(4, 8).waiting("x", "", 4, false).with(func(c cluster) { c.Waiting[0].Hint = "gpu-a" }), "a", 4, "gpu-b")
	mustNotPlace(t, newPlacer(), newCluster(8).waiting("x", "", 6, false), "a", 4, false)
	mustPlace(t, newPlacer(), newCluster(8).waiting("stuck", "", 16, true), "a", 8, "gpu-a")

	p, c := newPlacer(), newCluster(8)
	if found := p.Place(c.Snapshot, pool("p"), model.Claim{Demand: demand(2), Replicas: 3}); found.Outcome != model.Fits || found.Node != "" {
		t.Fatalf("got %+v", found)
	}
	mustNotPlace(t, p, c, "a", 4, false)
	mustPlace(t, p, newCluster(8).pool(2, "gpu-a", "gpu-a"), "a", 2, "gpu-a")
}

func TestAVMReturnsToItsNode(t *testing.T) {
	p, c := newPlacer(), newCluster(8, 2).ours("a", "gpu-a", 2)
	mustPlace(t, p, c, "a", 2, "gpu-a")

	p = newPlacer()
	p.Release(vm("a"), "gpu-a")
	mustPlace(t, p, c, "a", 2, "gpu-a")
	mustPlace(t, p, c, "b", 6, "gpu-a")
}

func TestExpectedClaimsAreLeftRoom(t *testing.T) {
	p, c := newPlacer(), newCluster(4, 3)
	p.Expect(vm("b"), claim(2))
	p.Expect(vm("c"), claim(3))
	mustPlace(t, p, c, "a", 2, "gpu-a")
	mustPlace(t, p, c, "b", 2, "gpu-a")
	mustPlace(t, p, c, "c", 3, "gpu-b")
}

func TestAStrandedVMIsShownAPacking(t *testing.T) {
	p, c := newPlacer(), newCluster(4, 3)
	mustPlace(t, p, c, "a", 2, "gpu-b")
	mustPlace(t, p, c, "b", 2, "gpu-a")
	mustContain(t, mustNotPlace(t, p, c, "c", 3, false).Detail, "ml/c on gpu-b\n  ml/a on gpu-a (now on gpu-b)\n\n")
}

func TestOnlyOurOwnReleasesAreWaitedFor(t *testing.T) {
	c := newCluster(4, 4).ours("old", "gpu-a", 4).theirs("x", "gpu-b", 4)
	p := newPlacer()
	if found := mustNotPlace(t, p, c, "a", 4, true); found.Node != "gpu-a" {
		t.Errorf("hinted to %q", found.Node)
	}
	mustNotPlace(t, p, c, "the room is promised", 4, false)

	p = newPlacer()
	p.Foresee([]model.Change{destroy("old"), create("a", 4)})
	mustNotPlace(t, p, c, "a", 4, true)
	p.Release(vm("old"), "gpu-a")
	mustPlace(t, p, c, "a", 4, "gpu-a")

	p = newPlacer()
	p.Foresee([]model.Change{create("a", 4)})
	mustContain(t, mustNotPlace(t, p, c, "a", 4, false).Detail, "another state")

	c = newCluster(4).theirs("x", "gpu-a", 4)
	c.Holders[0].Leaving = true
	if found := mustNotPlace(t, p, c, "a", 4, false); !found.Leaving {
		t.Errorf("got %+v", found)
	}
}

func TestOnlyWhatIsNotTakenAgainIsWaitedFor(t *testing.T) {
	c := newCluster(8).ours("a", "gpu-a", 8)
	for size, waits := range map[int64]bool{8: false, 6: false, 4: true} {
		p := newPlacer()
		p.Foresee([]model.Change{update("a", size), create("b", 4)})
		mustNotPlace(t, p, c, "b", 4, waits)
	}

	p, c := newPlacer(), newCluster(8).pool(4, "gpu-a", "gpu-a")
	p.Place(c.Snapshot, pool("p"), roll(2, 2, 0, 1).Claim)
	mustNotPlace(t, p, c, "too large", 6, false)
	mustNotPlace(t, p, c, "b", 4, true)
}

func TestQueuedWorkTakesTheFirstRoomThatIsFreed(t *testing.T) {
	p, c := newPlacer(), newCluster(2, 2).ours("old-a", "gpu-a", 2).ours("old-b", "gpu-b", 2)
	hinted := mustNotPlace(t, p, c, "first", 2, true).Node
	other := map[string]string{"gpu-a": "b", "gpu-b": "a"}[hinted]
	p.Release(vm("old-"+other), "gpu-"+other)
	mustNotPlace(t, p, c, "second", 2, true)
	mustNotPlace(t, p, c, "third", 2, false)
}

func TestPreferNoScheduleComesLast(t *testing.T) {
	p, c := newPlacer(), newCluster(2, 4, 8).theirs("x", "gpu-c", 8)
	c.Nodes[0].Taints = []corev1.Taint{{Key: "spare", Effect: corev1.TaintEffectPreferNoSchedule}}
	for _, name := range []string{"a", "b"} {
		if found := mustPlace(t, p, c, name, 2, "gpu-b"); found.Required != nil {
			t.Errorf("%s requires %v", name, found.Required)
		}
	}
	// The scheduler would rather give it gpu-b, if its pod came before the others'.
	if found := mustPlace(t, p, c, "c", 2, "gpu-a"); !slices.Equal(found.Required, []string{"gpu-a", "gpu-c"}) {
		t.Errorf("c requires %v", found.Required)
	}
}

func TestShortlist(t *testing.T) {
	for nodes, want := range map[int]int{100: 0, 101: 64} {
		c := newCluster(slices.Repeat([]int64{8}, nodes)...).theirs("x", nodeName(70), 4)
		c.Nodes[70].Labels[corev1.LabelHostname] = "its-hostname"
		found := mustPlace(t, newPlacer(), c, "a", 4, nodeName(70))
		if len(found.Required) != want || want > 0 && !slices.Contains(found.Required, "its-hostname") {
			t.Errorf("on %d nodes: %v", nodes, found.Required)
		}
	}
}

func TestBlindPlacement(t *testing.T) {
	p, c := newPlacer(), newCluster().quota(4, 0).blind()
	for i, want := range []model.Outcome{model.NotChecked, model.NotChecked, model.DoesNotFit} {
		if found := p.Place(c.Snapshot, vm(fmt.Sprint(i)), claim(2)); found.Outcome != want || found.Node != "" {
			t.Errorf("VM %d: got %+v", i, found)
		}
	}
}

func TestApplyFindsItsOwnPlan(t *testing.T) {
	applied := creates(2, 2, 2, 3, 3, 3, 3, 3, 3)
	hungrier := creates(2, 2, 2, 2, 8, 8)
	for i := range hungrier {
		hungrier[i].Claim.Demand = withRequest(hungrier[i].Claim.Demand, resourceMemory, 1<<20)
	}
	for name, newer := range map[string][]model.Change{
		"other sizes":         creates(8, 4, 4, 1, 1, 1, 1, 2, 2),
		"some the same sizes": creates(2, 2, 2, 1, 1, 1, 1, 1, 1),
		"only some VMs":       creates(2, 2, 2),
		"other memory":        hungrier,
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			p, c := newPlacer(), newCluster(8, 8, 8)
			p.Foresee(newer, applied)
			for _, change := range rapid.Permutation(applied).Draw(t, "order") {
				if found := p.Place(c.Snapshot, change.ID, change.Claim); found.Outcome != model.Fits {
					t.Fatal(found.Detail)
				}
			}
		}))
	}
}

func TestAnOlderPlanNeverCostsTheNewestItsRoom(t *testing.T) {
	newest, older := creates(2, 2, 2, 2, 8, 8), creates(2, 2, 2, 3, 3, 3, 3, 3, 3)
	p, c := newPlacer(), newCluster(8, 8, 8)
	p.Foresee(newest, older)
	for _, change := range newest {
		if found := p.Place(c.Snapshot, change.ID, change.Claim); found.Outcome != model.Fits {
			t.Fatal(found.Detail)
		}
	}
}

func TestOnlyAnotherSizeRulesAPlanOut(t *testing.T) {
	// A plan without releases is seen to be followed by this: the VM does not wait for the old one.
	c := newCluster(4).ours("old", "gpu-a", 4)
	unknown := model.Change{ID: vm("a"), Action: model.Unknown, Reason: "gpus is not known until apply"}
	selective := create("a", 4)
	selective.Claim.Demand.NodeSelector = map[string]string{"zone": "a"}
	for _, planned := range []model.Change{unknown, selective, create("a", 2)} {
		p := newPlacer()
		p.Expect(vm("a"), claim(4))
		p.Foresee([]model.Change{planned})
		ruledOut := planned.Claim.Demand.GPUs.Total() == 2
		mustNotPlace(t, p, c, "a", 4, ruledOut)
	}
}

func TestQueuedJobAwaitsRelease(t *testing.T) {
	queued, sibling := job("queued", 2, 2), job("sibling", 1, 2)
	for name, c := range map[string]struct {
		cluster cluster
		// plan is nil where apply has no memo of it.
		plan []model.Change
		want bool
	}{
		"our VM goes":                {newCluster(2).ours("a", "gpu-a", 2), []model.Change{destroy("a"), queued}, true},
		"our VM stays":               {newCluster(2).ours("a", "gpu-a", 2), []model.Change{keep("a"), queued}, false},
		"our VM may go":              {newCluster(2).ours("a", "gpu-a", 2), nil, true},
		"another's VM":               {newCluster(2).theirs("x", "gpu-a", 2), nil, false},
		"too little is released":     {newCluster(2).ours("a", "gpu-a", 1).theirs("x", "gpu-a", 1), nil, false},
		"a job of this apply":        {newCluster(4).ours("a", "gpu-a", 2).run(sibling.ID, owner, "gpu-a", demand(2)), nil, false},
		"its second pod has to wait": {newCluster(4).ours("a", "gpu-a", 2).run(queued.ID, owner, "gpu-a", demand(2)), []model.Change{destroy("a"), queued}, true},
		"our VM has the quota":       {newCluster(8).ours("a", "gpu-a", 2).quota(2, 2), nil, true},
	} {
		p := NewPlacer(model.Options{Owner: owner})
		if c.plan != nil {
			p.Foresee(c.plan)
		}
		p.Expect(queued.ID, queued.Claim)
		p.Expect(sibling.ID, sibling.Claim)
		if got := p.AwaitsRelease(c.cluster.Snapshot, queued.ID, queued.Claim); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
