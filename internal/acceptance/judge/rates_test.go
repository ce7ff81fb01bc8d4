package judge_test

import (
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// guideCases is the number of cases behind the table of the capacity guide.
const guideCases = 1000

// TestPlacementRates checks how often the placer finds room for a whole fleet without knowing the plan.
// A rate needs many cases but no scheduler, so it takes all of the guide's and starts no cluster.
func TestPlacementRates(t *testing.T) {
	t.Parallel()
	c := &court{T: t, results: newScoreboard()}
	for _, trial := range drawTrials(guideCases) {
		if trial.family.atLeast == 0 {
			continue
		}
		snapshot := trial.plainSnapshot()
		if c.judgePlan(trial, snapshot) {
			c.results[trial.family].wholeByTens += count(len(trial.place(snapshot, 10)) == len(trial.fleet))
		}
	}
	for _, f := range families {
		if f.atLeast == 0 {
			continue
		}
		s := c.results[f]
		t.Logf("%s: %d of %d accepted fleets were placed", f.name, s.wholeByTens, s.accepted)
		if s.accepted < enoughForARate {
			t.Errorf("%s: %d accepted fleets are too few for a rate", f.name, s.accepted)
		}
		s.checkRate(t, f)
	}
}

// plainSnapshot stands in for the inventory where all hosts are healthy and only other people's pods run.
func (t *trial) plainSnapshot() *model.Snapshot {
	gpu := t.gpu(0)
	snapshot := &model.Snapshot{GPUNames: map[string]bool{gpu: true}}
	for i, free := range t.roomAtEnd() {
		h := t.hosts[i]
		total := model.Resources{gpu: h.gpus, "cpu": 1000 * h.cpus, "memory": h.memoryGi << 30, "pods": 250}
		used := model.Resources{
			gpu: h.gpus - free.gpus, "cpu": 1000 * (h.cpus - free.cpus), "memory": (h.memoryGi - free.memoryGi) << 30,
		}
		snapshot.Nodes = append(snapshot.Nodes, model.Node{
			Name: t.nodeName(i), Ready: true, Capacity: total, Allocatable: total, Used: used,
		})
	}
	return snapshot
}
