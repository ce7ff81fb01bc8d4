package nodes_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcgpusim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/nvidiasim"
)

func allocationOf(name, node, settings string) string {
	return resourceOf("gpu_allocation", name, "node = \""+node+"\"\n"+settings)
}

func TestAllocationRefusals(t *testing.T) {
	r := newRig(t)
	r.join(gdcgpusim.Node("gdc", gdcgpusim.A100, 4), gdcgpusim.Node("busy", gdcgpusim.A100, 4), nvidiasim.Node("h100", nvidiasim.H100, 4))
	r.AddNodes(sandbox.Node{Name: "cpu"})
	r.AddPods(sandbox.Pod{Name: "llm", Node: "busy", GPUs: sandbox.GPUs{a100Pod: 3}})

	w := r.Workspace(acctest.Terraform, allocationOf("total", "gdc", "pod = 1\nvm = 2")+
		allocationOf("many", "gdc", "vm = 5")+
		allocationOf("vgpu", "gdc", "vm = 1\nvgpu_type = \"A100-20C\"")+
		allocationOf("cpu", "cpu", "vm = 1")+
		allocationOf("typo", "h10", "vm = 1")+
		allocationOf("split", "h100", "vm = 2")+
		allocationOf("busy", "busy", "vm = 2")).As(r.planner)
	mustRefuseEach(t, w, map[string][]string{
		"gpu_allocation.total": {"pod + vm is 3, but node gdc has 4 GPUs"},
		"gpu_allocation.many":  {"vm is 5, but node gdc has only 4 GPUs"},
		"gpu_allocation.vgpu":  {"whole GPUs only"},
		"gpu_allocation.cpu":   {"node cpu has no GPUs"},
		"gpu_allocation.typo":  {"no node h10", "h100"},
		"gpu_allocation.split": {"cannot split h100 into 2 and 2", "Set vm to 0 or 4"},
		"gpu_allocation.busy":  {"GPUs are in use", r.Namespace + "/llm"},
	})

	r.policy("{sandboxWorkloads: {enabled: false}}")
	result := w.Config(allocationOf("ignored", "h100", "pod = 0") + allocationOf("a", "gdc", "vm = 1") + allocationOf("b", "gdc", "vm = 1")).Plan()
	result.MustFail("would ignore the label", "sandboxWorkloads.enabled is false")
	result.MustFail("Two resources manage one setting", "the split of node gdc")

	// The live check holds whatever capacity_check says, and the one free card may move.
	w.As(r.applier).Config(allocationOf("busy", "busy", "vm = 2\ncapacity_check = \"off\"")).Apply().MustFail("GPUs are in use", r.Namespace+"/llm", "Nothing was changed")
	r.mustOffer("busy", sandbox.GPUs{a100Pod: 4})
	w.Config(allocationOf("busy", "busy", "vm = 1")).MustApply()
	r.mustOffer("busy", sandbox.GPUs{a100Pod: 3, a100VM: 1})
	w.Attr("gpu_allocation.busy", "pod_used").Is(3)
}

func (r *rig) splitByHand(node, spec string) {
	r.Apply("{apiVersion: gpu.cluster.gke.io/v1, kind: GPUAllocation, metadata: {namespace: vm-system, name: " + node + "}, spec: " + spec + "}")
}

func TestAllocationOnGDC(t *testing.T) {
	r := newRig(t)
	r.join(gdcgpusim.Node("n1", gdcgpusim.A100, 4))
	r.splitByHand("n1", "{pod: 3, vm: 1, note: theirs}")
	r.awaitOffer("n1", sandbox.GPUs{a100Pod: 3, a100VM: 1})
	const address = "gpu_allocation.n1"

	w := r.workspace(acctest.OpenTofu, exampleFile(t, "resources/gpu_allocation/resource.tf"))
	w.MustApply().MustNotWarn()
	r.mustOffer("n1", sandbox.GPUs{a100Pod: 2, a100VM: 2})
	w.Output("name_for_vms").Is(a100VM)
	w.Attr(address, "device_model").Is("Tesla A100 SXM4 40GB")
	w.Attr(address, "pod").Is(2)

	w.MustPlan("-replace=" + address)

	other := r.workspace(acctest.Terraform, allocationOf("n1", "n1", "vm = 2"))
	other.Env["GPU_OWNER"] = "other"
	other.MustRefuse("managed by the Terraform state with the owner", r.Owner)
	r.mustImportCleanly(exampleFile(t, "resources/gpu_allocation/import-by-identity.tf"), map[string]string{address: "import"})

	// The conditions of the split before say "fulfilled" all the while.
	r.annotate("n1", gdcgpusim.FaultAnnotation, gdcgpusim.Stalls)
	r.mustBeStuck(w.Config(allocationOf("n1", "n1", "pod = 0")), "has no condition AllocationStatus for generation")
	w.Config(allocationOf("n1", "n1", "pod = 0\ntimeouts = { update = \"1s\" }")).Apply().MustFail("Timed out after 1s")
	r.annotate("n1", gdcgpusim.FaultAnnotation, gdcgpusim.Fails)
	w.Config(allocationOf("n1", "n1", "pod = 0"))
	w.Apply().MustDo(map[string]string{address: "update"}).MustFail("AllocationFailed", "cannot be split as asked")
	r.annotate("n1", gdcgpusim.FaultAnnotation, "")

	r.splitByHand("n1", "{pod: 4, vm: 0}")
	w.MustApply().MustDo(map[string]string{address: "update"})
	r.mustOffer("n1", sandbox.GPUs{a100VM: 4})
	w.MustDestroy()
	r.mustOffer("n1", sandbox.GPUs{a100Pod: 3, a100VM: 1})
	r.mustHaveField(gdcgpusim.GPUAllocation, gdcgpusim.Namespace, "n1", "{node: n1, pod: 3, vm: 1, note: theirs}", "spec")
}

func TestAllocationWithTheOperator(t *testing.T) {
	r := newRig(t)
	// An older plugin knows this card only by its PCI id.
	oldPlugin := nvidiasim.L40S
	oldPlugin.Passthrough = "26b9"
	unheardOf := nvidiasim.Card{Product: "NVIDIA-RTX-A2000-12GB", Passthrough: "GA106_RTX_A2000_12GB"}
	r.join(nvidiasim.Node("a10", nvidiasim.A10, 2), nvidiasim.Node("new", unheardOf, 1), nvidiasim.Node("l40s", oldPlugin, 1))

	w := r.workspace(acctest.Terraform, allocationOf("a10", "a10", "vm = 2\nvgpu_type = \"A10-12Q\"")+
		allocationOf("new", "new", "pod = 0")+allocationOf("l40s", "l40s", "pod = 0"))
	w.MustApply().MustWarn("as nvidia.com/26b9, and not as the expected nvidia.com/AD102GL_L40S")
	r.mustOffer("a10", sandbox.GPUs{"nvidia.com/NVIDIA_A10-12Q": 4})
	w.Attr("gpu_allocation.a10", "vm_resource").Is("nvidia.com/NVIDIA_A10-12Q")
	w.Attr("gpu_allocation.new", "vm_resource").Is("nvidia.com/GA106_RTX_A2000_12GB")
	r.mustImportCleanly("import {\n  to = gpu_allocation.a10\n  id = \"a10\"\n}", map[string]string{"gpu_allocation.a10": "import"})

	w.Replace("A10-12Q", "A10-4Q").MustApply().MustDo(map[string]string{"gpu_allocation.a10": "update"})
	r.mustOffer("a10", sandbox.GPUs{"nvidia.com/NVIDIA_A10-4Q": 12})
	w.Attr("gpu_allocation.l40s", "vm_resource").Is("nvidia.com/26b9")

	r.annotate("a10", nvidiasim.FaultAnnotation, nvidiasim.PluginDown)
	r.mustBeStuck(w.Replace(`vgpu_type = "A10-4Q"`, ""), "node a10: it offers VMs no nvidia.com/GA102GL_A10")
	r.annotate("a10", nvidiasim.FaultAnnotation, "")
	w.MustDestroy()
	r.mustOffer("a10", sandbox.GPUs{whole: 2})
	r.mustBeUnmarked("a10", "new", "l40s")
	for _, key := range []string{"nvidia.com/gpu.workload.config", "nvidia.com/vgpu.config"} {
		if value, has := r.node("a10").Labels[key]; has {
			t.Errorf("the label %s=%s is left", key, value)
		}
	}
}

func TestDestroyOnDeadAndGoneNodes(t *testing.T) {
	r := newRig(t)
	var hcl strings.Builder
	for _, fate := range []string{"dead", "gone"} {
		r.join(gdcgpusim.Node("gdc-"+fate, gdcgpusim.A100, 2), nvidiasim.Node("vm-"+fate, nvidiasim.H100, 2), nvidiasim.Node("mig-"+fate, nvidiasim.H100, 1))
		hcl.WriteString(allocationOf("gdc_"+fate, "gdc-"+fate, "vm = 2") + allocationOf("vm_"+fate, "vm-"+fate, "vm = 2"))
	}
	w := r.workspace(acctest.Terraform, hcl.String()+partitionOf("mig", `nodes = ["mig-dead", "mig-gone"]`, `mig = { "1g.10gb" = 7 }`))
	w.MustApply()

	r.AddPods(sandbox.Pod{Node: "gdc-dead", GPUs: sandbox.GPUs{a100VM: 1}}, sandbox.Pod{Node: "mig-dead", GPUs: sandbox.GPUs{whole: 1}})
	for _, kind := range []string{"gdc", "vm", "mig"} {
		r.kill(kind + "-dead")
		r.Delete(kind+"-gone", &corev1.Node{})
	}
	w.MustPlanEmpty().MustWarn("stays in the state", "no node vm-gone")
	w.MustDestroy()
	if left := w.State().Resources; len(left) > 0 {
		t.Errorf("the state still has %d resources", len(left))
	}
	r.mustBeUnmarked("vm-dead", "mig-dead")
	if layout := r.node("mig-dead").Labels["nvidia.com/mig.config"]; layout != "all-disabled" {
		t.Errorf("the dead node would come back with the layout %s", layout)
	}
}
