package cozystack

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// testTenPools has two states edit one cluster at once, where reads lag and the last writer wins.
func testTenPools(e tenant) {
	e.addApp("Kubernetes", "ml", "{}")
	pools := func(prefix string, count int) *acctest.Workspace {
		w := e.Workspace(acctest.Terraform, fmt.Sprintf(`
resource "gpu_node_pool" "p" {
  count       = %d
  name        = "%s${count.index}"
  namespace   = local.namespace
  cluster     = "ml"
  autoscaling = { min = 0, max = count.index + 1 }
}`, count, prefix)).As(e.account)
		w.Env["GPU_OWNER"] = prefix
		return w
	}
	ours, theirs := pools("ours", 10), pools("theirs", 3)
	first, second := ours.StartApply(), theirs.StartApply()
	first.Wait().MustSucceed()
	second.Wait().MustSucceed()
	expect := func(prefix string, count int) {
		for i := range count {
			e.expect("kubernetes-ml", map[string]string{"maxReplicas": fmt.Sprint(i + 1)}, "nodeGroups", fmt.Sprint(prefix, i))
		}
		e.expect("kubernetes-ml", map[string]string{"roles": `["ingress-nginx"]`, "maxReplicas": "10"}, "nodeGroups", "md0")
	}
	expect("ours", 10)
	expect("theirs", 3)

	ours.MustDestroy()
	expect("theirs", 3)
	for i := range 10 {
		e.expect("kubernetes-ml", map[string]string{fmt.Sprint("ours", i): "null"}, "nodeGroups")
	}
}

const poolHCL = `
resource "gpu_node_pool" "p" {
  name          = "p"
  namespace     = local.namespace
  cluster       = "ml"
  autoscaling   = { min = 2, max = 3 }
  gpus          = { (local.gpu) = 1 }
  cpu           = 2
  memory        = "8Gi"
  update_policy = "refuse"
}`

// testPool is run by the administrator, who sees the hosts.
func testPool(e tenant) {
	const address, release = "gpu_node_pool.p", "kubernetes-ml"
	e.addGPUs(4)
	e.addApp("Kubernetes", "ml", `{nodeGroups: {other: {diskSize: 9Gi, instanceType: u1.nano, minReplicas: 0, maxReplicas: 0}}}`)
	w := e.Workspace(acctest.Terraform, poolHCL)
	w.MustApply().MustWarn("GPU operator is off")
	e.expect(release, map[string]string{
		"p":   `{"diskSize":"20Gi","gpus":` + gpuList(e.GPU, 1) + `,"instanceType":"","maxReplicas":3,"minReplicas":2,"resources":{"cpu":"2","memory":"8Gi"}}`,
		"md0": "null",
	}, "nodeGroups")

	acctest.Must(e.t, cozystack.Scale(e.t.Context(), e.Namespace, "ml", "p", 3))
	e.Await("the autoscaler", func() bool { return len(e.workers("ml-p")) == 3 })
	w.MustPlanEmpty().MustWarn("GPU operator is off")
	acctest.Must(e.t, cozystack.Scale(e.t.Context(), e.Namespace, "ml", "p", 2))
	e.Await("the autoscaler", func() bool { return len(e.workers("ml-p")) == 2 })

	w.Replace("= 1 }", "= 3 }").MustRefuse("would replace the pool's nodes", "gpus")
	w.Replace(`"refuse"`, `"roll"`).MustRefuse("GPU request does not fit")

	// Two nodes of two fit only because the pool is credited with what it holds.
	e.drift(release, `{"nodeGroups": {"p": {"maxReplicas": 9, "maxUnhealthy": "1"}}}`)
	w.Replace("(local.gpu) = 3 }", "(local.gpu) = 2 }").MustApply().MustDo(map[string]string{address: "update"})
	e.expectHeld(sandbox.GPUs{e.GPU: 4})
	e.expect(release, map[string]string{"maxReplicas": "3", "maxUnhealthy": `"1"`}, "nodeGroups", "p")

	w.Replace(`name          = "p"`, `name          = "new"`).MustRefuse("Replacement would drop settings", "maxUnhealthy")
	e.drift(release, `{"nodeGroups": {"p": {"maxUnhealthy": null}}}`)
	w.Replace(`name          = "new"`, `name          = "other"`).MustRefuse("Replacement cannot be made", "Another object has the name")
	w.MustDestroy("-refresh=false")
	w.Apply().MustFail("Object already exists", "other")
	e.expectHeld(nil)
	e.expect(release, map[string]string{"other": `{"diskSize":"9Gi","instanceType":"u1.nano","maxReplicas":0,"minReplicas":0}`, "p": "null"}, "nodeGroups")
}

// testPoolObject makes the cluster in the same run, as another provider's resource would.
func testPoolObject(e tenant) {
	const release = "kubernetes-nodes-ml-p"
	e.addGPUs(2)
	w := e.Workspace(acctest.OpenTofu, poolHCL).As(e.account).Replace(`cpu           = 2`, "cpu = 2\ncozystack = { gpu_operator = true }")
	w.MustPlan()
	e.addApp("Kubernetes", "ml", `{version: v1.32, storageClass: local, talos: {schematicID: with-driver}}`)
	w.MustApply()
	e.expect(release, map[string]string{
		"cluster": `"ml"`, "version": `"v1.32"`, "talos": `{"schematicID":"with-driver","version":"v1.13.6"}`, "storageClass": `"local"`,
		"gpus": gpuList(e.GPU, 1), "minReplicas": "2",
	})
	e.expect("kubernetes-ml", map[string]string{"nodeGroups": "null"})
	e.expect("kubernetes-ml", map[string]string{"enabled": "true"}, "addons", "gpuOperator")
	e.expectHeld(sandbox.GPUs{e.GPU: 2})
	w.MustPlanEmpty().MustNotWarn()

	w.Replace("min = 2, max = 3 }", "min = 3, max = 3 }\ntimeouts = { update = \"14s\" }").Apply().MustFail("Insufficient "+e.GPU, "2 of 3 nodes ready")
	w.MustDestroy()
	e.expectHeld(nil)
}

// testSurplusNode has room for the one node that is asked for, which is slow to start, and not for the chart's second.
func testSurplusNode(e tenant) {
	e.addGPUs(1)
	e.addApp("Kubernetes", "ml", "{}")
	e.Cluster.OnPod(func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
		if pod.Namespace == e.Namespace {
			behavior.Waiting = "ContainerCreating"
		}
	})
	w := e.Workspace(acctest.Terraform, poolHCL).As(e.account).Replace("min = 2, max = 3 }", "min = 1, max = 1 }\ntimeouts = { create = \"12s\" }")
	w.Apply().MustFail("timed out", "0 of 1 nodes ready")
}
