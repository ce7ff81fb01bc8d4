package capacity

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

func TestRefusalReadsAsDesigned(t *testing.T) {
	c := newCluster(8, 8, 8).ours("notebook", "gpu-a", 1).
		run(model.ID{Kind: model.KindVM, Namespace: "research", Name: "llm"}, "research-prod", "gpu-a", demand(4)).
		run(model.ID{Kind: model.KindPool, Namespace: "clusters", Name: "example-gpu"}, "", "gpu-b", demand(6))
	c.node("gpu-c").Cordoned = true
	c.add("gpu-d", a100, 4)

	want := []model.Finding{{Error: true, Summary: "GPU request does not fit", Detail: strings.TrimSpace(`
ml/train needs 4 × nvidia.com/H100_94GB on one node. 5 are free, but at most 3 on any one node.

  gpu-a  ■■■■■□□□  3 free   ml/notebook 1, research/llm 4 (owner research-prod)
  gpu-b  ■■■■■■□□  2 free   clusters/example-gpu 6
  gpu-c  □□□□□□□□  8 free   cordoned

It would fit with 3 GPUs, with gpu-c uncordoned, or as nvidia.com/GA100_A100_PCIE_80GB (4 free on gpu-d).`)}}
	eachOrder([]model.Change{keep("notebook"), create("train", 4)}, func(changes []model.Change) {
		if diff := cmp.Diff(want, record(t, c.ledger(), changes...).findings); diff != "" {
			t.Error(diff)
		}
	})
}

func TestRefusalOnALargeClusterShowsFewNodes(t *testing.T) {
	c := newCluster(slices.Repeat([]int64{8}, 300)...)
	for i := range c.Nodes {
		c.Nodes[i].Cordoned = i >= 290
		if i < 290 {
			c.theirs(fmt.Sprint("x", i), c.Nodes[i].Name, 5)
		}
	}
	text := record(t, c.ledger(), create("a", 4)).String()
	mustContain(t, text, "and 292 more: 285 with at most 3 free and 7 cordoned")
	if rows := strings.Count(text, " free   "); rows != mostRows {
		t.Errorf("%d rows in:\n%s", rows, text)
	}
}

func TestRefusalNamesTheRealCause(t *testing.T) {
	twoModels := func(h100s int64) cluster {
		return newCluster(h100s).with(func(c cluster) { c.add("other", a100, 4) })
	}
	wants := func(gpus model.Resources) func(*model.Change) {
		return func(c *model.Change) { c.Claim.Demand.GPUs = gpus }
	}
	huge := func(c *model.Change) {
		c.Claim.Demand.Requests = model.Resources{"cpu": 100_000, "memory": 600 * gi, "ephemeral-storage": 1}
	}
	for _, c := range []struct {
		name         string
		cluster      cluster
		changes      []model.Change
		says, leaves string
	}{
		{name: "beside work of other GPUs, or of none", cluster: twoModels(8).ours("a", "gpu-a", 4),
			changes: []model.Change{keep("a"), create("w", 2), create("x", 4), create("y", 0), create("z", 1, wants(model.Resources{a100: 1}))},
			says:    "at least 6 × " + h100 + ", for ml/w (2) and ml/x (4). Only 4 are free.", leaves: "ml/y"},
		{name: "the second of two names", cluster: newCluster(4).with(func(c cluster) { c.Nodes[0].Allocatable[a100] = 8 }),
			changes: []model.Change{create("x", 0, wants(model.Resources{a100: 1, h100: 3})), create("y", 0, wants(model.Resources{a100: 1, h100: 3}))},
			says:    "at least 6 × " + h100},
		{name: "CPU and memory at once", cluster: newCluster(8).with(func(c cluster) { c.Nodes[0].Allocatable["ephemeral-storage"] = 9 }),
			changes: []model.Change{create("x", 2, huge), create("y", 4, huge)}, says: "8 are free, but the nodes lack the CPU and memory to go"},
		{name: "memory that work without GPUs takes", cluster: newCluster(8),
			changes: []model.Change{create("x", 2, withMemory(600*gi)), create("y", 0, withMemory(600*gi))},
			says:    "It also starts ml/y on the same nodes. 8 are free, but the nodes lack the memory"},
		{name: "less memory is said in the guest's terms", cluster: newCluster(8), says: "with 12Gi less memory",
			changes: []model.Change{create("a", 1, withMemory(1032*gi), func(c *model.Change) { c.Claim.Demand.Overcommit = 1.5 })}},
		{name: "no supply lifts a quota", cluster: newCluster(8).quota(4, 0), changes: []model.Change{job("j", 1, 8)}, says: "allows 4", leaves: "gpu_allocation"},
		{name: "another GPU has to hold the whole pool", cluster: twoModels(4).pool(2, "gpu-a", "gpu-a"), changes: []model.Change{scale(3, 2)},
			says: "It would fit with 1 GPU.", leaves: a100},
		{name: "a pool has no tolerations", changes: []model.Change{newPool("p", 1, 2)}, says: "tainted team", leaves: "toleration",
			cluster: newCluster(8).with(func(c cluster) {
				c.Nodes[0].Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
			})},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachOrder(c.changes, func(changes []model.Change) {
				found := record(t, c.cluster.ledger(), changes...).findings
				if text := found[len(found)-1].Detail; !strings.Contains(text, c.says) || c.leaves != "" && strings.Contains(text, c.leaves) {
					t.Fatalf("want %q and not %q in:\n%s", c.says, c.leaves, text)
				}
			})
		})
	}
}
