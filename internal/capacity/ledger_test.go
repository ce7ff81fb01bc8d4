package capacity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

const refusal = "error: " + model.SummaryDoesNotFit

// planCase must give the same findings in every order of its calls.
type planCase struct {
	name    string
	cluster cluster
	changes []model.Change
	// want holds each finding's severity and summary, and says what the details must contain.
	want, says []string
}

func runPlans(t *testing.T, cases []planCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			eachOrder(c.changes, func(changes []model.Change) {
				r := record(t, c.cluster.ledger(), changes...)
				var got []string
				for _, f := range r.findings {
					// What comes before a refusal depends on the order, and no longer matters.
					if f.Error || !slices.Contains(c.want, refusal) {
						got = append(got, map[bool]string{true: "error: ", false: ""}[f.Error]+f.Summary)
					}
				}
				if slices.Sort(got); !slices.Equal(got, c.want) {
					t.Fatalf("got %q, want %q\n%s", got, c.want, r)
				}
			})
			mustContain(t, record(t, c.cluster.ledger(), c.changes...).String(), c.says...)
		})
	}
}

func withMemory(n int64) func(*model.Change) {
	return func(c *model.Change) { c.Claim.Demand.Requests["memory"] = n }
}

func inMode(m model.Mode) func(*model.Change) { return func(c *model.Change) { c.Mode = m } }

func ofPoolQ(c *model.Change) { c.ID, c.Prior = pool("q"), pool("q") }

func twoPools(gpus int64) cluster {
	return newCluster(gpus).pool(4, "gpu-a").run(pool("q"), owner, "gpu-a", demand(4))
}

func TestRefused(t *testing.T) {
	one := func(c model.Change) []model.Change { return []model.Change{c} }
	cases := []planCase{
		{name: "the sum", cluster: newCluster(8), changes: creates(4, 4, 1),
			says: []string{"This plan needs at least 9 × " + h100 + ", for ml/new-0 (4), ml/new-1 (4) and ml/new-2 (1). Only 8 are free.", "without ml/new-2"}},
		{name: "no arrangement", cluster: newCluster(8, 8), changes: creates(5, 5, 5),
			says: []string{"16 are free, but no arrangement", "ml/new-2 would fit with 3 GPUs"}},
		{name: "more than any node has", cluster: newCluster(8, 8), changes: creates(64),
			says: []string{"It can never fit: no node that it may use has more than 8.", "with 8 GPUs"}},
		{name: "an absurd count", cluster: newCluster(8).quota(8, 0), changes: creates(1<<62, 1<<62, 1<<62)},
		{name: "not ready", cluster: newCluster(8).with(func(c cluster) { c.Nodes[0].Ready = false }), changes: creates(1),
			says: []string{"None is free now", "8 free   not ready", "with gpu-a ready again"}},
		{name: "tainted", changes: creates(1), cluster: newCluster(8).with(func(c cluster) {
			c.Nodes[0].Taints = []corev1.Taint{{Key: "team", Value: "x", Effect: corev1.TaintEffectNoSchedule}}
		}), says: []string{"It can never fit", "tainted team=x", "with a toleration for team"}},
		{name: "a selector", cluster: newCluster(8),
			changes: one(create("a", 1, func(c *model.Change) { c.Claim.Demand.NodeSelector = map[string]string{"zone": "x"} })),
			says:    []string{"without label zone=x", "without zone in node_selector"}},
		{name: "unhealthy GPUs", cluster: newCluster(8).with(func(c cluster) { c.Nodes[0].Allocatable[h100] = 6 }), changes: creates(8),
			says: []string{"no node has more than 6 that work", "□□□□□□××  6 free   2 unhealthy"}},
		{name: "memory", cluster: newCluster(8).with(func(c cluster) { c.Nodes[0].Used["memory"] = 924 * gi }), changes: one(create("a", 1, withMemory(128*gi))),
			says: []string{"lack the 128Gi of memory", "only 100Gi of memory free", "with 28Gi less memory"}},
		{name: "memory in sum", cluster: newCluster(8), changes: []model.Change{create("a", 1, withMemory(600*gi)), create("b", 1, withMemory(600*gi))},
			says: []string{"8 are free, but the nodes lack the memory"}},
		{name: "a device that is not permitted", cluster: newCluster(8).with(func(c cluster) { c.Permitted = map[string]bool{a100: true} }), changes: creates(1),
			says: []string{"KubeVirt does not permit " + h100, "gpu_host_device", "depends_on"}},
		{name: "a quota", cluster: newCluster(8).theirs("x", "gpu-a", 2).quota(5, 2), changes: creates(4),
			says: []string{"ResourceQuota ml/team allows 5, and other work counts for 2, which leaves 3.", "with 3 GPUs"}},
		{name: "a quota, blind", cluster: newCluster(8).ours("a", "gpu-a", 2).quota(5, 2).blind(), changes: []model.Change{keep("a"), create("b", 4)}},
		{name: "a restart under an exceeded quota", cluster: newCluster(8).ours("a", "gpu-a", 2).quota(1, 2), changes: one(update("a", 2))},
		{name: "a VM that is importing", cluster: newCluster(8).waiting("importing", "", 6, false), changes: creates(4),
			says: []string{"promised to work that has not started yet: ml/importing (6)", "with 2 GPUs"}},
		{name: "a running VM is not moved", cluster: newCluster(8, 8).ours("a", "gpu-a", 4).ours("b", "gpu-b", 4), changes: []model.Change{keep("a"), keep("b"), create("c", 8)}},
		{name: "nor is a restarted one", cluster: newCluster(8, 8).ours("a", "gpu-a", 4).ours("b", "gpu-b", 4), changes: []model.Change{update("a", 4), create("b", 4), create("c", 8)}},
		{name: "a restart whose room a Pending pod would take", cluster: newCluster(8).ours("a", "gpu-a", 8).waiting("pending", "", 4, true), changes: one(update("a", 8)),
			says: []string{"ml/pending, which is Pending, would take those of ml/a"}},
		{name: "a restart on a cordoned node", cluster: newCluster(8).ours("a", "gpu-a", 2).with(func(c cluster) { c.Nodes[0].Cordoned = true }), changes: one(update("a", 2))},
		{name: "a restart after a GPU has failed", cluster: newCluster(8).ours("a", "gpu-a", 8).with(func(c cluster) { c.Nodes[0].Allocatable[h100] = 7 }), changes: one(update("a", 8))},
		{name: "a pool beside VMs", cluster: newCluster(8), changes: []model.Change{newPool("p", 3, 2), create("a", 4)}},
		{name: "beside a pool that is scaled unchecked", cluster: newCluster(4).pool(2, "gpu-a", "gpu-a"),
			changes: []model.Change{scale(3, 2, inMode(model.ModeOff)), create("a", 2)}},
		{name: "a pool that grows", cluster: newCluster(8).pool(2, "gpu-a", "gpu-a"), changes: one(scale(5, 2)),
			says: []string{"Pool ml/p needs 3 more nodes", "There is room for 2 now.", "with 4 nodes"}},
		{name: "no choice of a shrinking pool helps", cluster: newCluster(4, 4).pool(2, "gpu-a", "gpu-a", "gpu-b", "gpu-b"), changes: []model.Change{scale(3, 2), create("a", 4)}},
		{name: "a rollout without spare GPUs", cluster: newCluster(4).pool(2, "gpu-a", "gpu-a"), changes: one(roll(2, 2, 1, 0)),
			says: []string{"would never finish", "max_surge = 0, max_unavailable = 1"}},
		{name: "a rollout to more and smaller nodes", cluster: newCluster(8, 8).pool(4, "gpu-a", "gpu-a", "gpu-b", "gpu-b"), changes: one(roll(8, 2, 0, 1)),
			says: []string{"stops at 0 new and 4 old", "max_unavailable = 5"}},
		{name: "a rollout under a quota", cluster: newCluster(8).pool(2, "gpu-a", "gpu-a").quota(4, 4).blind(), changes: one(roll(2, 2, 1, 0)),
			says: []string{"ResourceQuota team"}},
		{name: "beside a VM that restarts unchecked", cluster: newCluster(8).ours("a", "gpu-a", 8),
			changes: []model.Change{update("a", 8, inMode(model.ModeOff)), create("b", 8)}},
		{name: "a rollout whose room a Pending pod would take", cluster: newCluster(4).pool(2, "gpu-a", "gpu-a").waiting("pending", "", 2, true), changes: one(roll(2, 2, 0, 1)),
			says: []string{"ml/pending, which is Pending, would take those of ml/p"}},
		{name: "a replaced pool whose room a Pending pod would take", cluster: newCluster(4).pool(2, "gpu-a", "gpu-a").waiting("pending", "", 4, true), changes: one(newPool("p", 2, 2))},
		{name: "a replaced pool on a cordoned node", changes: one(newPool("p", 2, 2)),
			cluster: newCluster(4).pool(2, "gpu-a", "gpu-a").with(func(c cluster) { c.Nodes[0].Cordoned = true })},
		{name: "a replaced pool under an exceeded quota", cluster: newCluster(4).pool(2, "gpu-a", "gpu-a").quota(2, 4), changes: one(newPool("p", 2, 2))},
		{name: "a replaced pool is not moved", cluster: newCluster(8, 8).pool(4, "gpu-a", "gpu-b"), changes: []model.Change{newPool("p", 2, 4), create("a", 8)}},
		{name: "a job that no node can hold", cluster: newCluster(4), changes: one(job("j", 1, 8)), says: []string{"Each pod of job ml/j", "It can never fit"}},
	}
	for i := range cases {
		cases[i].want = []string{refusal}
	}
	runPlans(t, cases)
}

func TestAccepted(t *testing.T) {
	full := func() cluster { return newCluster(8).ours("a", "gpu-a", 6).ours("b", "gpu-a", 2) }
	runPlans(t, []planCase{
		{name: "an exact fit", cluster: newCluster(8, 8), changes: creates(1, 1, 2, 4, 8)},
		{name: "buddies", cluster: newCluster(3, 2), changes: creates(1, 2, 2)},
		{name: "growing into its own GPUs", cluster: newCluster(8).ours("a", "gpu-a", 4), changes: []model.Change{update("a", 8)}},
		{name: "growing into its own GPUs while a VM without any is importing", changes: []model.Change{update("a", 2)},
			cluster: newCluster(2, 0).ours("a", "gpu-a", 1).waiting("importing", "", 0, false)},
		{name: "shrink one and grow another", cluster: full(), changes: []model.Change{update("a", 2), update("b", 6)}},
		{name: "stop one and start another", cluster: full(), changes: []model.Change{stop("a"), keep("b"), create("c", 6)}},
		{name: "tainted", cluster: full(), changes: []model.Change{create("a", 6), keep("b")}},
		{name: "equal VMs renamed", cluster: newCluster(4, 4).ours("a", "gpu-a", 4).ours("b", "gpu-b", 4), changes: []model.Change{destroy("a"), destroy("b"), create("c", 4), create("d", 4)}},
		{name: "a changed VM moves", cluster: newCluster(8, 4).ours("a", "gpu-a", 2).ours("b", "gpu-a", 6), changes: []model.Change{update("a", 4), keep("b")}},
		{name: "beside a stuck VM", cluster: newCluster(8).waiting("stuck", "", 16, true), changes: creates(8)},
		{name: "beside a pod that a rule of its own keeps Pending", changes: creates(8),
			cluster: newCluster(8).waiting("x", "", 4, true).with(func(c cluster) { c.Waiting[0].Demand.Unmodelled = "pod anti-affinity" })},
		{name: "beside our VM on a cordoned node", cluster: newCluster(8, 8).ours("a", "gpu-a", 8).with(func(c cluster) { c.Nodes[0].Cordoned = true }), changes: []model.Change{keep("a"), create("b", 8)}},
		{name: "beside an overcommitted type", changes: []model.Change{keep("a"), create("b", 8)}, cluster: newCluster(8, 8).ours("a", "gpu-a", 8).with(func(c cluster) { c.Nodes[0].Allocatable[h100] = 0 })},
		{name: "the room of a pod that is being deleted", cluster: newCluster(8).theirs("x", "gpu-a", 8).with(func(c cluster) { c.Holders[0].Leaving = true }), changes: creates(8)},
		{name: "a VM that loses its room but fits elsewhere", changes: []model.Change{update("a", 2)}, cluster: newCluster(4, 2).ours("a", "gpu-a", 2).waiting("pending", "", 4, true)},
		{name: "within a quota, once one has gone", cluster: newCluster(8).ours("a", "gpu-a", 4).quota(4, 4), changes: []model.Change{destroy("a"), create("b", 4)}},
		{name: "no GPUs", cluster: newCluster(0), changes: creates(0, 0)},
		{name: "a pool that shrinks although stuck", cluster: newCluster(2).pool(2, "gpu-a").with(func(c cluster) {
			c.Waiting = slices.Repeat([]model.Waiting{{ID: pool("p"), Owner: owner, Demand: demand(2), Queued: true}}, 3)
		}), changes: []model.Change{scale(3, 2)}},
		{name: "every choice of a shrinking pool", cluster: newCluster(4, 4).pool(2, "gpu-a", "gpu-a", "gpu-b", "gpu-b"), changes: []model.Change{scale(2, 2), create("a", 2), create("b", 1)}},
		{name: "a rollout in its own room", cluster: newCluster(4, 1).pool(2, "gpu-a", "gpu-a"), changes: []model.Change{roll(2, 2, 0, 1)}},
		{name: "8 nodes of 2 to 4 of 4", changes: []model.Change{roll(4, 4, 0, 1)},
			cluster: newCluster(8, 8).pool(2, "gpu-a", "gpu-a", "gpu-a", "gpu-a", "gpu-b", "gpu-b", "gpu-b", "gpu-b")},
		{name: "a rollout beside a Pending pod that one node's room is too small for", changes: []model.Change{roll(2, 2, 0, 1)},
			cluster: newCluster(4).pool(2, "gpu-a", "gpu-a").waiting("large", "", 4, true)},
		{name: "two rollouts, of which one frees room for the other", cluster: twoPools(8), changes: []model.Change{roll(1, 2, 1, 0), roll(1, 2, 0, 1, ofPoolQ)}},
		{name: "a replaced pool on a full cluster", cluster: newCluster(4).pool(2, "gpu-a", "gpu-a"), changes: []model.Change{newPool("p", 2, 2)}},
		{name: "a replaced pool starts at its minimum", cluster: newCluster(4).pool(2, "gpu-a", "gpu-a"), want: []string{model.SummaryAutoscaling},
			changes: []model.Change{newPool("p", 1, 2, func(c *model.Change) { c.Claim.MaxReplicas = 2 }), create("a", 2)}},
		{name: "a job that can run", cluster: newCluster(8), changes: []model.Change{job("j", 2, 4)}},
		{name: "off", cluster: newCluster(8), changes: []model.Change{create("a", 64, inMode(model.ModeOff)), create("b", 8)}},
	})
}

func TestWarned(t *testing.T) {
	unknown := model.Change{ID: vm("u"), Action: model.Unknown, Reason: "gpus is not known until apply"}
	runPlans(t, []planCase{
		{name: "first-fit-decreasing misses it", cluster: newCluster(7, 7), changes: creates(3, 3, 2, 2, 2, 2), want: []string{model.SummaryOrder}},
		{name: "different sizes renamed", cluster: newCluster(4, 2).ours("a", "gpu-a", 4).ours("b", "gpu-b", 2),
			changes: []model.Change{destroy("a"), destroy("b"), create("c", 4), create("d", 2)}, want: []string{model.SummaryOrder}, says: []string{"moved"}},
		{name: "pools of mixed sizes", cluster: newCluster(4, 4), changes: []model.Change{newPool("p", 2, 2), newPool("q", 1, 4)}, want: []string{model.SummaryOrder}, says: []string{"spreads"}},
		{name: "freed room that a Pending pod wants", cluster: newCluster(4).ours("a", "gpu-a", 4).waiting("pending", "", 4, true),
			changes: []model.Change{destroy("a"), create("b", 4)}, want: []string{model.SummaryOrder}, says: []string{"ml/pending is already waiting"}},
		{name: "one name at two addresses", cluster: newCluster(4).ours("a", "gpu-a", 4), changes: []model.Change{destroy("a"), create("a", 4)}, want: []string{model.SummaryMoved}},
		{name: "our stuck VM", cluster: newCluster(8).waiting("a", owner, 16, true), changes: []model.Change{keep("a"), create("b", 8)}, want: []string{model.SummaryStuck}},
		{name: "memory between the estimates", cluster: newCluster(8), want: []string{model.SummaryTightMemory},
			changes: []model.Change{create("a", 1, withMemory(1023*gi), func(c *model.Change) { c.Claim.Demand.MemorySlack = 2 * gi })}},
		{name: "blind", cluster: newCluster().blind(), changes: creates(4, 4), want: []string{model.SummaryNotChecked}, says: []string{"may not list nodes"}},
		{name: "blind but required", cluster: newCluster().blind(), changes: []model.Change{create("a", 4, inMode(model.ModeRequire))}, want: []string{"error: " + model.SummaryNotChecked}},
		{name: "a quota whose pods are hidden", changes: []model.Change{update("a", 4)}, want: []string{model.SummaryNotChecked},
			cluster: newCluster().quota(4, 4).blind().with(func(c cluster) { c.Quotas[0].Opaque = true })},
		{name: "unknown", cluster: newCluster(8), changes: []model.Change{unknown, create("b", 8)}, want: []string{model.SummaryNotChecked}, says: []string{unknown.Reason}},
		{name: "dynamic", cluster: newCluster(0).with(func(c cluster) { c.Dynamic = map[string]bool{h100: true} }), changes: creates(1), want: []string{model.SummaryNotChecked}},
		{name: "warn never fails another", cluster: newCluster(8), changes: []model.Change{create("a", 8, inMode(model.ModeWarn)), create("b", 8)}, want: []string{model.SummaryDoesNotFit}},
		{name: "some choices of a shrinking pool", cluster: newCluster(4, 4).pool(2, "gpu-a", "gpu-a", "gpu-b", "gpu-b"),
			changes: []model.Change{scale(2, 2), create("a", 4)}, want: []string{model.SummaryNotChecked}, says: []string{"the platform chooses"}},
		{name: "a rollout whose last step has no room", cluster: newCluster(4, 4, 4).pool(2, "gpu-a", "gpu-a", "gpu-b", "gpu-b", "gpu-c", "gpu-c"),
			changes: []model.Change{roll(3, 4, 1, 0)}, want: []string{refusal}, says: []string{"max_unavailable = 1"}},
		{name: "an autoscaling maximum", cluster: newCluster(8, 8).ours("a", "gpu-a", 5), want: []string{model.SummaryAutoscaling}, says: []string{"room for at most 5"},
			changes: []model.Change{keep("a"), newPool("p", 1, 2, func(c *model.Change) { c.Claim.MaxReplicas = 10 })}},
		{name: "a maximum above a tenant's quota", cluster: newCluster().quota(7, 0).blind(), says: []string{"room for at most 3"},
			changes: []model.Change{newPool("p", 1, 2, func(c *model.Change) { c.Claim.MaxReplicas = 10 })}, want: []string{model.SummaryAutoscaling, model.SummaryNotChecked}},
		{name: "two rollouts that wait for each other", cluster: twoPools(8), changes: []model.Change{roll(1, 2, 1, 0), roll(1, 2, 1, 0, ofPoolQ)},
			want: []string{model.SummaryNotChecked}, says: []string{"the pools ml/p and ml/q"}},
		{name: "a pool replaced by a smaller one, which may stand anywhere", cluster: newCluster(4, 4, 2).pool(2, "gpu-a", "gpu-a", "gpu-b", "gpu-b"),
			changes: []model.Change{newPool("p", 1, 2), create("a", 4), create("b", 4)}, want: []string{model.SummaryOrder}},
		{name: "a VM with a new selector may move", want: []string{model.SummaryOrder},
			cluster: newCluster(8, 8).ours("a", "gpu-a", 4).ours("b", "gpu-b", 4).with(func(c cluster) { c.Nodes[0].Labels["zone"], c.Nodes[1].Labels["zone"] = "x", "x" }),
			changes: []model.Change{update("a", 4, func(c *model.Change) { c.Claim.Demand.NodeSelector = map[string]string{"zone": "x"} }), keep("b"), create("c", 8)}},
		{name: "a job that must queue", cluster: newCluster(8), changes: []model.Change{job("j", 3, 2), create("a", 4)}, want: []string{model.SummaryQueued}},
	})
}

func TestMisspeltName(t *testing.T) {
	const typo = "nvidia.com/H100_94G"
	c := newCluster(8)
	c.add("other", a100, 4)
	r := record(t, c.ledger(), create("a", 1, func(c *model.Change) { c.Claim.Demand.GPUs = model.Resources{typo: 1} }))
	if len(r.findings) != 1 || r.findings[0].GPU != typo {
		t.Fatalf("got %+v", r.findings)
	}
	mustContain(t, r.String(), `Did you mean "`+h100+`"?`)

	stopped := func(name string) model.Change {
		return model.Change{ID: vm("a"), Action: model.Stop, Claim: model.Claim{Demand: model.Demand{GPUs: model.Resources{name: 64}, Passthrough: true}}}
	}
	if r := record(t, c.ledger(), stopped(typo)); len(r.findings) != 1 || r.findings[0].GPU != typo {
		t.Errorf("a stopped VM: got %+v", r.findings)
	}
	if r := record(t, c.ledger(), stopped(h100)); len(r.findings) > 0 {
		t.Errorf("a stopped VM claims nothing: %s", r)
	}

	misspell := func(c *model.Change) { c.Claim.Demand.GPUs, c.Claim.MaxReplicas = model.Resources{typo: 1}, 4 }
	if r := record(t, c.ledger(), newPool("p", 0, 1, misspell)); r.outcome != model.DoesNotFit || r.findings[0].GPU != typo {
		t.Errorf("a pool that scales from zero: got %+v", r.findings)
	}
	if r := record(t, c.ledger(), scale(0, 1, misspell)); r.outcome != model.Fits {
		t.Errorf("a pool may shrink after its GPUs have left the cluster: %s", r)
	}
}

func TestReplacementCountsOnce(t *testing.T) {
	for _, name := range []string{"a", "renamed", ""} {
		l := newCluster(8).ours("a", "gpu-a", 8).ledger()
		first := create(name, 8, func(c *model.Change) { c.Prior = vm("a") })
		verdict, _ := l.Record(t.Context(), first)
		r := record(t, l, create(name, 8, func(c *model.Change) { c.Token = verdict.Token }))
		if len(verdict.Findings)+len(r.findings) > 0 || r.outcome != model.Fits {
			t.Errorf("replaced as %q: %v %s", name, verdict.Findings, r)
		}
	}
	if r := record(t, newCluster(8).ledger(), create("", 8), create("", 8)); r.outcome != model.DoesNotFit {
		t.Errorf("two VMs of unknown name: %v", r.outcome)
	}
}

func TestLooksOnlyAtGrowthAndOnlyOnce(t *testing.T) {
	looks, failure := 0, errors.New("unreachable")
	l := NewLedger(model.Options{Owner: owner, Exclude: []string{"gpu-b"}}, func(context.Context) (*model.Snapshot, error) {
		looks++
		if looks == 1 {
			return nil, failure
		}
		return newCluster(8, 8).Snapshot, nil
	})
	if record(t, l, keep("a"), stop("b"), destroy("c"), create("d", 1, inMode(model.ModeOff))); looks != 0 {
		t.Fatal("looked without growth")
	}
	if _, err := l.Record(t.Context(), create("e", 1)); !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}

	var wg sync.WaitGroup
	results := make([]result, 32)
	for i := range results {
		wg.Go(func() { results[i] = record(t, l, create(fmt.Sprint("many-", i), 1)) })
	}
	wg.Wait()
	text := fmt.Sprint(results)
	if looks != 2 || strings.Count(text, refusal) != 1 {
		t.Errorf("%d looks, and:\n%s", looks, text)
	}
	mustContain(t, text, "with gpu-b out of exclude_nodes")
}

func TestSupply(t *testing.T) {
	const whole = "nvidia.com/gpu"
	podNode := func() cluster {
		c := newCluster()
		c.add("n1", whole, 4)
		c.GPUNames[whole], c.Permitted = false, map[string]bool{}
		return c
	}
	toVMs := model.Supply{Source: "gpu_allocation of n1", Permit: []string{h100}, Nodes: []model.NodeSupply{{Node: "n1", Allocatable: model.Resources{whole: 2, h100: 2}}}}
	back := model.Supply{Source: "gpu_allocation of gpu-a", Nodes: []model.NodeSupply{{Node: "gpu-a", Allocatable: model.Resources{h100: 0}}}}
	used := func() cluster { return newCluster(8).ours("a", "gpu-a", 2) }
	for _, c := range []struct {
		name          string
		cluster       cluster
		before, after []model.Change
		supply        model.Supply
		want          model.Outcome
		says          string
	}{
		{name: "counts", cluster: podNode(), supply: toVMs, after: creates(2)},
		{name: "is not exceeded", cluster: podNode(), supply: toVMs, after: creates(3), want: model.DoesNotFit, says: "with 2 GPUs"},
		{name: "planned too late", cluster: podNode(), before: creates(2), supply: toVMs, want: model.DoesNotFit, says: "refer to that resource"},
		{name: "unknown", cluster: podNode(), supply: model.Supply{Source: "the plugin", Unknown: []string{model.AnyGPU}}, after: creates(2), want: model.NotChecked, says: "until the plugin is applied"},
		{name: "taken from others", cluster: newCluster(8).theirs("x", "gpu-a", 2), supply: back, want: model.DoesNotFit, says: "in use by ml/x 2"},
		{name: "taken from ours", cluster: used(), supply: back, after: []model.Change{keep("a")}, want: model.DoesNotFit, says: "ml/a 2"},
		{name: "taken from one that stops", cluster: used(), supply: back, after: []model.Change{stop("a")}, want: model.DoesNotFit, says: "two applies"},
		{name: "taken from one that goes", cluster: used(), supply: back, after: []model.Change{destroy("a")}},
		{name: "taken from a claim", cluster: newCluster(8), before: creates(2), supply: back, want: model.DoesNotFit, says: model.SummaryDoesNotFit},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := c.cluster.ledger()
			r := record(t, l, c.before...)
			verdict, _ := l.RecordSupply(t.Context(), c.supply)
			r.outcome, r.findings = verdict.Outcome, append(r.findings, verdict.Findings...)
			if after := record(t, l, c.after...); c.after != nil {
				r.outcome, r.findings = after.outcome, append(r.findings, after.findings...)
			}
			if r.outcome != c.want || c.want == model.Fits && len(r.findings) > 0 {
				t.Errorf("got %v, want %v\n%s", r.outcome, c.want, r)
			}
			mustContain(t, r.String(), c.says)
		})
	}
	mustContain(t, CheckSupply(used().Snapshot, back), "gpu-a  2 × "+h100+" in use by ml/a 2")
}

func TestPicture(t *testing.T) {
	c := newCluster(8, 4).ours("a", "gpu-a", 3)
	c.node("gpu-b").Cordoned = true
	c.add("shared", "nvidia.com/gpu.shared", 64).Used["nvidia.com/gpu.shared"] = 63
	want := strings.TrimSpace(`
gpu-a   nvidia.com/H100_94GB   ■■■□□□□□          5 free   ml/a 3
gpu-b   nvidia.com/H100_94GB   □□□□              4 free   cordoned
shared  nvidia.com/gpu.shared  ■■■■■■■■■■■■■■■□  1 free`)
	if diff := cmp.Diff(want, Picture(c.Snapshot, model.Options{Owner: owner}, func(string, string) bool { return true })); diff != "" {
		t.Error(diff)
	}
}

func TestPoolOfUnknownDemand(t *testing.T) {
	resize := func(replicas int, reason string) model.Change {
		return model.Change{ID: pool("p"), Prior: pool("p"), Action: model.Resize, Claim: model.Claim{Replicas: replicas}, Reason: reason}
	}
	const patched = "a patch can change anything"
	running := func() cluster { return newCluster(8).pool(2, "gpu-a", "gpu-a", "gpu-a") }
	runPlans(t, []planCase{
		{name: "frees what it gives up", cluster: running(), changes: []model.Change{resize(1, ""), create("a", 4), create("b", 2)}},
		{name: "and no more", cluster: running(), changes: []model.Change{resize(2, ""), create("a", 4), create("b", 2)}, want: []string{refusal}},
		{name: "adds nodes unchecked", cluster: running(), changes: []model.Change{resize(9, patched), create("a", 2)}, want: []string{model.SummaryNotChecked}, says: []string{patched}},
		{name: "and keeps those that it has", cluster: running(), changes: []model.Change{resize(4, patched), create("a", 4)}, want: []string{refusal}},
	})
}

func TestWhatIsKnownOfAClaimCounts(t *testing.T) {
	const reason = "its size cannot be read"
	partly := func(c *model.Change) { c.Reason, c.Claim.Demand.Requests = reason, nil }
	runPlans(t, []planCase{
		{name: "a fit is not checked", cluster: newCluster(8), changes: []model.Change{create("a", 8, partly)}, want: []string{model.SummaryNotChecked}, says: []string{reason}},
		{name: "a refusal stands", cluster: newCluster(8), changes: []model.Change{create("a", 8, partly), create("b", 1)}, want: []string{refusal}},
		{name: "the VM may move", cluster: newCluster(8, 8).ours("a", "gpu-a", 4).ours("b", "gpu-b", 4),
			changes: []model.Change{update("a", 4, partly), keep("b"), create("c", 8)}, want: []string{model.SummaryNotChecked, model.SummaryOrder}},
	})
}

func TestFirstPermittedDeviceLocksOutTheOthers(t *testing.T) {
	for name, c := range map[string]struct {
		permit      []string
		passthrough bool
		want        model.Outcome
	}{
		"another device":   {[]string{a100}, true, model.NotChecked},
		"its own too":      {[]string{a100, h100}, true, model.Fits},
		"a container's":    {[]string{a100}, false, model.Fits},
		"without any list": {nil, true, model.Fits},
	} {
		for _, claimFirst := range []bool{false, len(c.permit) == 1} {
			l := newCluster(8).ledger()
			claim := create("a", 1, func(change *model.Change) { change.Claim.Demand.Passthrough = c.passthrough })
			var r result
			if claimFirst {
				r = record(t, l, claim)
			}
			for _, device := range c.permit {
				verdict, _ := l.RecordSupply(t.Context(), model.Supply{Source: "gpu_host_device " + device, Permit: []string{device}})
				r.outcome, r.findings = verdict.Outcome, append(r.findings, verdict.Findings...)
			}
			if !claimFirst {
				r = record(t, l, claim)
			}
			if r.outcome != c.want {
				t.Errorf("%s: got %v, want %v\n%s", name, r.outcome, c.want, r)
			} else if c.want == model.NotChecked {
				mustContain(t, r.String(), "ml/a will never start unless "+h100, "gpu_host_device "+a100)
			}
		}
	}
}
