package capacity_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

func excluding(name string) string {
	return fmt.Sprintf("provider \"gpu\" {\nexclude_nodes = [%q]\n}", name)
}

func TestExcludedNames(t *testing.T) {
	t.Parallel()
	each(t, "a misspelt name restarts nothing", func(r *run) {
		r.nodes(4)
		r.config(vm("a", 4))
		r.applied(1)
		var before, after kubevirtv1.VirtualMachineInstance
		r.Get("a", &before)

		typo, restarted := r.nodeName(0)+"x", vm("a", 4, `restart_trigger = "leave"`)
		r.config(excluding(typo), restarted)
		r.w.MustRefuse(model.SummaryUnknownNode, fmt.Sprintf("%q", typo), fmt.Sprintf("Did you mean %q?", r.nodeName(0)))

		unknown := fmt.Sprintf("resource \"terraform_data\" \"node\" {\ninput = %q\n}", typo)
		r.config(unknown, excluding("${terraform_data.node.output}"), restarted)
		r.w.MustPlan()
		r.w.Apply(acctest.PlanFile).MustFail(model.SummaryUnknownNode, typo)
		r.Get("a", &after)
		if after.UID != before.UID || after.DeletionTimestamp != nil {
			r.Error("the VM was restarted")
		}
	})

	each(t, "a node that has been removed", func(r *run) {
		r.nodes(4, 4)
		retired := excluding(r.nodeName(1))
		r.config(retired, vm("a", 2))
		r.applied(1)
		r.w.MustPlan("-replace=gpu_virtual_machine.a")
		r.Delete(r.nodeName(1), &corev1.Node{})
		r.w.MustApply(acctest.PlanFile).MustWarn(model.SummaryUnknownNode)
		r.w.MustPlanEmpty().MustNotWarn()
		r.w.MustPlan("-destroy")

		r.config(vm("a", 2), vm("b", 2))
		r.w.MustPlan()
		r.config(retired, vm("a", 2), vm("b", 2))
		r.w.MustRefuse(model.SummaryUnknownNode, "take its name out of exclude_nodes", "GPU_CAPACITY_CHECK=warn")
		r.w.Env["GPU_CAPACITY_CHECK"] = "warn"
		r.w.MustDestroy()
		r.awaitRunning(0)
	})

	each(t, "a node of another of the provider's clusters", func(r *run) {
		r.nodes(4)
		infra := acctest.Private(r.T)
		infra.AddNodes(sandbox.Node{Name: "infra-host"})
		r.config(fmt.Sprintf(`provider "gpu" {
  exclude_nodes  = ["infra-host", "infra-hots"]
  infra_clusters = { hosts = { config_path = %q } }
}`, infra.Cluster.Kubeconfig), vm("a", 2))
		r.w.MustRefuse(`has "infra-hots", and no node has that name. Did you mean "infra-host"?`)
		r.w.Replace(`, "infra-hots"`, "").MustPlan().MustNotWarn()
	})
}
