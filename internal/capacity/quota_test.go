package capacity

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// scoped gives the latest quota a scope, which selects the values if there are any.
func (c cluster) scoped(name corev1.ResourceQuotaScope, values ...string) cluster {
	scope := corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists, Values: values}
	if len(values) > 0 {
		scope.Operator = corev1.ScopeSelectorOpIn
	}
	q := &c.Quotas[len(c.Quotas)-1]
	q.Scopes = append(q.Scopes, scope)
	return c
}

// Which pods each scope matches is held against the real API server, in the acceptance tests.
func TestQuotas(t *testing.T) {
	admittedAs := func(class string) model.Demand {
		d := demand(4)
		d.Traits = model.Traits{PriorityClass: class, Admitted: true}
		return d
	}
	forBatch := func(c cluster, hard, used int64) cluster {
		c.DefaultPriority = "batch"
		return c.quota(hard, used).scoped(corev1.ResourceQuotaScopePriorityClass, "batch")
	}
	hidden := func(c cluster) { c.PrioritiesHidden = true }
	unsized := job("j", 1, 2, func(c *model.Change) { c.Claim.Demand.Requests = nil })
	onCPU := func(c cluster) { c.Quotas[0].Hard["limits.cpu"] = 64_000 }
	refused, unchecked := []string{refusal}, []string{model.SummaryNotChecked}
	runPlans(t, []planCase{
		{name: "a scope that matches", cluster: newCluster(8).quota(3, 0).scoped(corev1.ResourceQuotaScopeNotTerminating), changes: creates(2, 2), want: refused},
		{name: "a release within the scope", cluster: forBatch(newCluster(8).run(vm("a"), owner, "gpu-a", admittedAs("batch")), 4, 4),
			changes: []model.Change{destroy("a"), create("b", 4)}},
		{name: "a release of a pod that is older than the default class", want: refused, changes: []model.Change{destroy("a"), create("b", 4)},
			cluster: forBatch(newCluster(12).run(vm("a"), owner, "gpu-a", admittedAs("")).run(vm("x"), "", "gpu-a", admittedAs("batch")), 4, 4)},
		{name: "a refusal lists only the work in the scope", cluster: forBatch(newCluster(8), 1, 0), want: refused, says: []string{"ml/b needs 2 of"},
			changes: []model.Change{create("a", 4, func(c *model.Change) { c.Claim.Demand.Traits.PriorityClass = "urgent" }), create("b", 2)}},
		{name: "old nodes outside the scope do not stall a rollout", changes: []model.Change{roll(1, 4, 1, 0)},
			cluster: forBatch(newCluster(8).run(pool("p"), owner, "gpu-a", admittedAs("")), 4, 0)},
		{name: "a default class that is hidden", cluster: forBatch(newCluster(8), 1, 0).with(hidden), changes: creates(2), want: unchecked, says: []string{"may not list priority classes"}},
		{name: "and a quota on something else", cluster: forBatch(newCluster(8), 1, 0).with(hidden), changes: creates(0)},
		{name: "a job that may be best-effort", cluster: newCluster(8).quota(1, 0).scoped(corev1.ResourceQuotaScopeNotBestEffort), changes: []model.Change{unsized},
			want: unchecked, says: []string{"Set cpu or memory."}},
		{name: "a job without the cpu that a quota asks for", cluster: newCluster(8).quota(8, 0).with(onCPU), changes: []model.Change{unsized},
			want: unchecked, says: []string{"counts limits.cpu", "Set cpu."}},
		{name: "a pod on a dead node that the quota no longer counts", changes: creates(4), want: refused,
			cluster: newCluster(8, 8).theirs("dead", "gpu-a", 4).theirs("x", "gpu-b", 4).quota(4, 4).with(func(c cluster) { c.Holders[0].Leaving = true })},
		{name: "a gated pod counts, and claims no node", changes: creates(8), want: refused, says: []string{"allows 9, and other work counts for 2"},
			cluster: newCluster(8).waiting("gated", "", 2, true).quota(9, 2).with(func(c cluster) {
				c.Waiting[0].Demand.Unmodelled = model.Unmodelled(&corev1.PodSpec{SchedulingGates: make([]corev1.PodSchedulingGate, 1)})
			})},
	})
}
