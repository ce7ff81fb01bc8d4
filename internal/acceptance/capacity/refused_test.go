package capacity_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
)

func TestRefused(t *testing.T) {
	t.Parallel()
	each(t, "a sum across count, for_each and modules", func(r *run) {
		r.nodes(8, 8)
		r.w.Write("inner/main.tf", "variable \"namespace\" {}\nvariable \"gpu\" {}\nlocals {\nnamespace = var.namespace\ngpu = var.gpu\n}\n"+vm("inner", 1))
		r.config(
			fleet("counted", []int{4, 4}), vm("keyed", 4, `for_each = toset(["x", "y"])`, `name = each.key`),
			"module \"inner\" {\nsource = \"./inner\"\nnamespace = local.namespace\ngpu = local.gpu\n}",
		)
		r.refused("This plan needs at least 17 × "+r.GPU, "/inner (1)", "/counted-1 (4)", "/y (4)", "Only 16 are free")
	})

	each(t, "thirty too many give one error", func(r *run) {
		r.nodes(2)
		r.config(fleet("many", slices.Repeat([]int{1}, 32)))
		r.refused("at least 3 × ")
	})

	each(t, "enough in total but on no one node", func(r *run) {
		r.nodes(8, 8)
		r.hold("left", 0, 5)
		r.hold("right", 1, 6)
		r.config(vm("train", 4))
		r.refused(
			r.Namespace+"/train needs 4 × "+r.GPU+" on one node. 5 are free, but at most 3 on any one node.",
			r.nodeName(0)+"  ■■■■■□□□  3 free   "+r.Namespace+"/left 5", "It would fit with 3 GPUs")
		r.config(vm("train", 64))
		r.refused("It can never fit", "more than 8")
	})

	each(t, "held by an init container", func(r *run) {
		r.nodes(8)
		r.AddPods(sandbox.Pod{Name: "setup", Node: r.nodeName(0), GPUs: sandbox.GPUs{r.GPU: 1}, InitGPUs: sandbox.GPUs{r.GPU: 6}})
		r.config(vm("a", 4))
		r.refused("Only 2 are free now", "/setup 6")
	})

	each(t, "held by another owner's VMs, running or importing", func(r *run) {
		r.nodes(8)
		defer kubeVirt.HoldImport(r.Namespace, "importing")()
		r.otherState(vm("llm", 3), vm("importing", 3, "wait = false")).MustApply()
		r.config(vm("a", 4))
		r.refused("/llm 3 (owner research)", "has not started yet: "+r.Namespace+"/importing (3)", "with 2 GPUs")
	})

	each(t, "cordoned, not-ready, tainted and excluded nodes", func(r *run) {
		nodes := []sandbox.Node{r.node(0, 8), r.node(1, 8), r.node(2, 8), r.node(3, 8)}
		nodes[0].Cordoned, nodes[1].NotReady = true, true
		nodes[2].Taints = []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}}
		r.AddNodes(nodes...)
		exclude := fmt.Sprintf("provider \"gpu\" {\nexclude_nodes = [%q]\n}", r.nodeName(3))
		r.config(exclude, vm("a", 1))
		r.refused("8 free   cordoned", "8 free   not ready", "8 free   tainted nvidia.com/gpu", "8 free   in exclude_nodes",
			"with "+r.nodeName(0)+" uncordoned", "with a toleration for nvidia.com/gpu")
		r.config(exclude, vm("a", 1, `tolerations = [{ key = "nvidia.com/gpu", operator = "Exists" }]`))
		r.applied(1)
	})

	each(t, "a selector that matches nothing", func(r *run) {
		r.nodes(8)
		r.config(vm("a", 1, `node_selector = { zone = "nowhere" }`))
		r.refused("It can never fit", "without label zone=nowhere", "without zone in node_selector")
	})

	each(t, "unhealthy GPUs", func(r *run) {
		node := r.node(0, 8)
		node.Unhealthy = sandbox.GPUs{r.GPU: 2}
		r.AddNodes(node)
		r.config(vm("a", 8))
		r.refused("6 free   2 unhealthy", "with 6 GPUs")
	})

	each(t, "too little memory, CPU or hugepages", func(r *run) {
		node := r.node(0, 8)
		node.CPU, node.Memory, node.Hugepages = "16", "100Gi", map[string]string{"1Gi": "32Gi"}
		r.AddNodes(node)
		r.AddPods(sandbox.Pod{Node: node.Name, CPU: "10", Memory: "40Gi"})
		// The guest alone would fit. Its pod does not.
		r.config(vm("a", 1, `memory = "60Gi"`))
		r.refused("only 60Gi of memory free", "with 2Gi less memory")
		r.config(vm("a", 1, "cpu = 8", "dedicated_cpus = true"))
		r.refused("only 6 CPU free")
		r.config(vm("a", 1, `memory = "48Gi"`, `hugepages = "1Gi"`))
		r.refused("48Gi of hugepages-1Gi", "more than 32Gi")
	})

	each(t, "a quota, also for a tenant", func(r *run) {
		r.nodes(8)
		r.quota(5)
		r.hold("neighbour", 0, 2)
		r.config(vm("a", 2), vm("b", 2))
		r.refused("at least 4 of requests."+r.GPU, "allows 5, and other work counts for 2")
		r.w.As(r.User("tenant", sandbox.Grant{Namespace: r.Namespace, ClusterRole: "edit"}))
		r.refused("ResourceQuota " + r.Namespace + "/team")
	})

	each(t, "a quota with a scope", func(r *run) {
		r.nodes(8)
		r.quota(5, "scopes: [NotTerminating, NotBestEffort]")
		r.config(vm("a", 6))
		r.refused("ResourceQuota " + r.Namespace + "/team allows only 5")
	})

	each(t, "a VM that lost a race for its GPUs blocks a destroy, and says how to go on", func(r *run) {
		r.nodes(4)
		r.hold("winner", 0, 4)
		r.config(vm("a", 4, `capacity_check = "off"`, "wait = false"))
		r.w.MustApply()
		r.w.Run("taint", "gpu_virtual_machine.a").MustSucceed()
		r.config(vm("a", 4))
		r.oneRefusal(r.w.Apply("-destroy"), "to destroy this configuration, set GPU_CAPACITY_CHECK=warn")
	})

	each(t, "starting a stopped VM whose GPUs are gone", func(r *run) {
		r.nodes(4)
		r.hold("newcomer", 0, 2)
		r.config(vm("a", 4, "running = false"))
		r.applied(0)
		r.config(vm("a", 4, "running = true"))
		r.refused("Only 2 are free now", "/newcomer 2")
	})

	each(t, "a fit that would need a running VM moved", func(r *run) {
		r.nodes(8, 8)
		r.hold("first", 0, 4)
		r.hold("second", 1, 4)
		r.config(fleet("half", []int{4, 4}))
		r.applied(2)
		r.Delete("first", &corev1.Pod{})
		r.Delete("second", &corev1.Pod{})
		r.config(fleet("half", []int{4, 4}), vm("whole", 8))
		r.refused("8 are free, but at most 4 on any one node")
		r.oneRefusal(r.w.Plan("-replace=gpu_virtual_machine.half[0]"))
		r.w.Run("taint", "gpu_virtual_machine.half[1]").MustSucceed()
		r.refused("GPU_CAPACITY_CHECK=warn")

		// Destroy plans the configuration first, so the refusal would block it.
		r.w.Env["GPU_CAPACITY_CHECK"] = "warn"
		r.w.MustDestroy().MustWarn("GPU_CAPACITY_CHECK")
	})

	each(t, "a restart whose GPUs a Pending pod would take", func(r *run) {
		r.nodes(4)
		r.config(vm("a", 4, `restart_trigger = "1"`))
		r.applied(1)
		r.AddPods(sandbox.Pod{Name: "thief", GPUs: sandbox.GPUs{r.GPU: 2}})
		r.config(vm("a", 4, `restart_trigger = "2"`))
		r.refused("/thief, which is Pending")
	})

	each(t, "a misspelt name", func(r *run) {
		r.nodes(4)
		for _, running := range []string{"running = true", "running = false"} {
			r.config(block("a", running, `gpus = { "${local.gpu}x" = 1 }`))
			if found := r.refused(fmt.Sprintf("Did you mean %q?", r.GPU), "GPU_CAPACITY_CHECK=warn"); found.Snippet.Code[:4] != "gpus" {
				r.Errorf("the error is not on gpus: %s", found)
			}
		}
	})

	each(t, "warn lets it through", func(r *run) {
		r.nodes(4)
		r.config(vm("a", 8, `capacity_check = "warn"`, "wait = false"), vm("b", 4))
		r.w.MustApply().MustWarn(model.SummaryDoesNotFit)
		r.Get("a", &kubevirtv1.VirtualMachine{})
	})
}

// The list of permitted devices is cluster-wide, so this test has a cluster of its own.
func TestRefusedWhenKubeVirtDoesNotPermitTheDevice(t *testing.T) {
	t.Parallel()
	cluster := acctest.Private(t, kubevirtsim.New(kubevirtsim.Options{}))
	cluster.Apply(`
apiVersion: kubevirt.io/v1
kind: KubeVirt
metadata: {name: kubevirt, namespace: kubevirt}
spec:
  configuration:
    permittedHostDevices:
      pciHostDevices: [{pciVendorSelector: "10de:20b5", resourceName: nvidia.com/GA100_A100_PCIE_80GB}]`)
	eachOn(t, "H100", func(t testing.TB) *acctest.Env { return acctest.On(t, cluster.Cluster) }, func(r *run) {
		r.nodes(8)
		r.config(vm("a", 1))
		r.refused("KubeVirt does not permit "+r.GPU, "only nvidia.com/GA100_A100_PCIE_80GB", "gpu_host_device")
	})
}

func (r *run) quota(gpus int, fields ...string) {
	fields = append(fields, fmt.Sprintf("hard: {requests.%s: %d}", r.GPU, gpus))
	r.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {" + strings.Join(fields, ", ") + "}}")
	r.Await("the quota to be counted", func() bool {
		var quota corev1.ResourceQuota
		r.Get("team", &quota)
		return len(quota.Status.Used) > 0
	})
}
