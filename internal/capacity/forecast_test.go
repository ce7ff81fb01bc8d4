package capacity

import (
	"testing"

	"pgregory.net/rapid"
)

func TestApplyFindsItsOwnPlan(t *testing.T) {
	applied := creates(2, 2, 2, 3, 3, 3, 3, 3, 3)
	hungrier := creates(2, 2, 2, 2, 8, 8)
	for i := range hungrier {
		hungrier[i].Claim.Demand = hungrier[i].Claim.Demand.withRequest(resourceMemory, 1<<20)
	}
	for name, newer := range map[string][]Change{
		"other sizes":         creates(8, 4, 4, 1, 1, 1, 1, 2, 2),
		"some the same sizes": creates(2, 2, 2, 1, 1, 1, 1, 1, 1),
		"only some VMs":       creates(2, 2, 2),
		"other memory":        hungrier,
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			p, c := newPlacer(), newCluster(8, 8, 8)
			p.Foresee(newer, applied)
			for _, change := range rapid.Permutation(applied).Draw(t, "order") {
				if found := p.Place(c.Snapshot, change.ID, change.Claim); found.Outcome != Fits {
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
		if found := p.Place(c.Snapshot, change.ID, change.Claim); found.Outcome != Fits {
			t.Fatal(found.Detail)
		}
	}
}

func TestOnlyAnotherSizeRulesAPlanOut(t *testing.T) {
	// A plan without releases is seen to be followed by this: the VM does not wait for the old one.
	c := newCluster(4).ours("old", "gpu-a", 4)
	unknown := Change{ID: vm("a"), Action: Unknown, Reason: "gpus is not known until apply"}
	selective := create("a", 4)
	selective.Claim.Demand.NodeSelector = map[string]string{"zone": "a"}
	for _, planned := range []Change{unknown, selective, create("a", 2)} {
		p := newPlacer()
		p.Expect(vm("a"), claim(4))
		p.Foresee([]Change{planned})
		ruledOut := planned.Claim.Demand.GPUs.total() == 2
		mustNotPlace(t, p, c, "a", 4, ruledOut)
	}
}
