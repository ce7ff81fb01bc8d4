package capacity

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// drawAnything draws a plan with all that has a rule of its own: pools, jobs, quotas, waiting work and modes.
func drawAnything(t *rapid.T) (cluster, []model.Change) {
	c := drawCluster(t)
	_, changes, _ := drawRunning(t, c)
	upTo := func(most int, label string) int { return rapid.IntRange(0, most).Draw(t, label) }
	size := func() int64 { return int64(1 + upTo(3, "size")) }
	for _, id := range []model.ID{pool("p"), pool("q")}[:upTo(2, "pools")] {
		each, pods := size(), 0
		for range upTo(3, "pods") {
			if n := c.Nodes[upTo(len(c.Nodes)-1, "host")]; n.Allocatable[h100]-n.Used[h100] >= each {
				c.run(id, owner, n.Name, demand(each))
				pods++
			}
		}
		change := rapid.SampledFrom([]model.Change{
			{Prior: id}, {Prior: id, Action: model.Destroy}, newPool("", 1+upTo(pods, "replicas"), each), scale(upTo(pods+1, "replicas"), each),
			roll(1+upTo(pods, "replicas"), size(), 1, upTo(1, "unavailable")),
		}).Draw(t, "change")
		change.ID = id
		if change.Prior != (model.ID{}) {
			change.Prior = id
		}
		changes = append(changes, change)
	}
	for i := range upTo(2, "waiting") {
		name := fmt.Sprint("waiting-", i)
		fate := rapid.SampledFrom([][]model.Change{nil, nil, {keep(name)}, {destroy(name)}, {create(name, size())}}).Draw(t, "fate")
		c.waiting(name, map[bool]string{true: owner}[fate != nil], size(), rapid.Bool().Draw(t, "queued"))
		changes = append(changes, fate...)
	}
	if upTo(2, "quota") == 0 {
		var used int64
		for _, h := range c.Holders {
			used += h.Demand.GPUs[h100]
		}
		for _, p := range c.Waiting {
			used += map[bool]int64{true: p.Demand.GPUs[h100]}[p.Queued]
		}
		c.quota(used+int64(upTo(8, "left"))-1, used)
	}
	changes = append(changes, []model.Change{create("new", size()), create("other", size()), job("j", 2, size())}[:1+upTo(2, "new")]...)
	for i := range changes {
		changes[i].Mode = rapid.SampledFrom([]model.Mode{model.ModeError, model.ModeError, model.ModeError, model.ModeWarn, model.ModeOff}).Draw(t, "mode")
	}
	return c, changes
}

func (r result) refusal() string {
	if i := slices.IndexFunc(r.findings, func(f model.Finding) bool { return f.Error }); i >= 0 {
		return r.findings[i].Detail
	}
	return ""
}

func TestNoOrderOfCallsChangesTheVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			c, changes := drawAnything(t)
			first := record(t, c.ledger(), changes...)
			for range 3 {
				again := record(t, c.ledger(), rapid.Permutation(changes).Draw(t, "order")...)
				if again.outcome != first.outcome || (again.refusal() == "") != (first.refusal() == "") {
					t.Fatalf("%v:\n%s\nbut also %v:\n%s", first.outcome, first, again.outcome, again)
				}
			}
		}
	})
}

var fewerGPUs = regexp.MustCompile(`(?:It|so far, (\S+)) would fit with (\d+) GPU`)

func TestASuggestedSizeIsAccepted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			c, changes := drawAnything(t)
			last := &changes[len(changes)-1]
			if last.ID.Kind != model.KindVM || record(t, c.ledger(), changes[:len(changes)-1]...).refusal() != "" {
				continue
			}
			detail := record(t, c.ledger(), changes...).refusal()
			found := fewerGPUs.FindStringSubmatch(detail)
			if found == nil || found[1] != last.ID.String() && !strings.HasPrefix(detail, last.ID.String()) {
				continue
			}
			last.Claim.Demand.GPUs[h100], _ = strconv.ParseInt(found[2], 10, 64)
			if again := record(t, c.ledger(), changes...).refusal(); again != "" {
				t.Fatalf("following\n%s\ngives\n%s", detail, again)
			}
		}
	})
}

// The snapshot stays as it was, as if every release came last. Apply may then queue work, but must not fail it.
func TestApplyRefusesNothingOfAPlanWithoutWarnings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			c, changes := drawAnything(t)
			for i := range changes {
				changes[i].Mode = model.ModeError
			}
			green := len(record(t, c.ledger(), changes...).findings) == 0
			p := newPlacer()
			p.Foresee(changes)
			for _, change := range rapid.Permutation(changes).Draw(t, "order") {
				if change.Action != model.Start || change.ID.Kind == model.KindJob {
					continue
				}
				if change.Prior == (model.ID{}) && len(p.scenarioFor(c.Snapshot).world.live(change.ID)) > 0 {
					p.Release(change.ID, p.world.live(change.ID)[0].Node)
				}
				if found := p.Place(c.Snapshot, change.ID, change.Claim); green && found.Outcome == model.DoesNotFit && !found.OwnHold {
					t.Fatalf("%s", found.Detail)
				}
			}
		}
	})
}
