package pools_test

import (
	"slices"
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hypershiftsim"
)

func TestPoolsAreCountedHostByHost(t *testing.T) {
	env := hostedEnv(t, 3, 3)
	plan := func(hcl string) *acctest.Result { return env.Workspace(acctest.Terraform, hcl).Plan() }
	const twoEach = "\ngpus = { (local.gpu) = 2 }"

	plan(pool("a", "replicas = 3"+twoEach)).MustFail(doesNotFit, env.Namespace+"/main/a")
	plan(pool("a", "autoscaling = { min = 3, max = 5 }"+twoEach)).MustFail(doesNotFit)
	plan(pool("a", "autoscaling = { min = 1, max = 5 }"+twoEach)).MustSucceed().MustWarn("Autoscaling maximum does not fit", "2")
	plan(pool("a", "replicas = 2"+twoEach) + `
resource "gpu_virtual_machine" "train" {
  name      = "train"
  namespace = local.namespace
  cpu       = 2
  memory    = "8Gi"
  boot_disk = { image = "docker://quay.io/containerdisks/ubuntu:24.04", size = "20Gi" }` + twoEach + "\n}").MustFail(doesNotFit)
	// Two small nodes on one host would strand a large one.
	plan(pool("a", "replicas = 2"+twoEach) + pool("b", "replicas = 2\ngpus = { (local.gpu) = 1 }")).MustSucceed().MustWarn("GPU fit depends on order")

	// A GPU name is checked when it is written, so a pool can be emptied after its GPUs have left the cluster.
	const gone = "\nwait = false\ngpus = { \"nvidia.com/gone\" = 1 }"
	w := env.Workspace(acctest.Terraform, pool("a", "replicas = 1\ncapacity_check = \"off\""+gone))
	w.MustApply()
	w.Config(pool("a", "replicas = 0"+gone)).MustPlan()
}

func TestRolloutOnFullHosts(t *testing.T) {
	env := hostedEnv(t, 4, 4, 4, 4)
	namespace := env.Namespace + "-main"
	w := env.Workspace(acctest.Terraform, pool("a", "replicas = 8\ngpus = { (local.gpu) = 2 }\nmemory = \"8Gi\""))
	// Only the pool's own namespace shows whose the VMs are.
	w.As(env.User("team", sandbox.Grant{Rules: checkRules}, sandbox.Grant{Namespace: env.Namespace, Rules: hyperShiftRules}))
	w.MustApply().MustNotWarn()

	w.Replace("8Gi", "16Gi").MustRefuse("would replace the pool's nodes", "memory", `update_policy = "roll"`)
	w.Replace("replicas = 8", "replicas = 8\nupdate_policy = \"roll\"").MustPlan().MustWarnOnly("will be replaced")
	w.Replace("replicas = 8", "replicas = 8\nrollout = { max_surge = 1, max_unavailable = 0 }").MustRefuse(doesNotFit, "max_unavailable = 1")

	// The end state fits, and what matters is whether each step does.
	w.Replace("replicas = 8", "replicas = 4").Replace("(local.gpu) = 2", "(local.gpu) = 4").MustRefuse(doesNotFit, "rollout")
	w.Replace("max_surge = 1, max_unavailable = 0", "max_surge = 0, max_unavailable = 4").MustApply()
	hasNodes(t, env, namespace, env.GPU, slices.Repeat([]int64{4}, 4)...)

	// One pool hands its GPUs to another in a single apply, even if a patch hides the shape of its next node.
	env.Patch("a", hypershiftsim.NodePool.Object(), `{"metadata": {"annotations": {"hypershift.openshift.io/kubevirt-vm-jsonpatch": "[]"}}}`)
	w.Replace("replicas = 4", "replicas = 3").Config(w.Read("main.tf") + pool("b", "replicas = 2\ngpus = { (local.gpu) = 2 }")).MustApply()
	w.MustPlanEmpty()
}

// The simulator shows that the rollout which plan refuses does deadlock.
func TestDeadlockedRolloutIsNeverDone(t *testing.T) {
	env := hostedEnv(t, 1)
	w := env.Workspace(acctest.Terraform, pool("a", `
gpus           = { (local.gpu) = 1 }
memory         = "8Gi"
rollout        = { max_surge = 1, max_unavailable = 0 }
update_policy  = "roll"
capacity_check = "warn"`))
	w.MustApply()
	stuck := w.Replace("8Gi", "16Gi").Apply()
	stuck.MustWarn(doesNotFit, "never finish")
	stuck.MustFail("Insufficient "+env.GPU, "UpdatingPlatformMachineTemplate")
	w.MustPlanEmpty().MustWarn("has not finished its rollout")

	w.Replace("max_surge = 1, max_unavailable = 0", "max_surge = 0, max_unavailable = 1").MustApply()
	hasNodes(t, env, env.Namespace+"-main", env.GPU, 1)
}
