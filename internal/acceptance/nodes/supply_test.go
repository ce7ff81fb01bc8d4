package nodes_test

import (
	"strings"
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcgpusim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/nvidiasim"
)

const (
	doesNotFit = "GPU request does not fit"
	vmAddress  = "gpu_virtual_machine.train"
)

func withoutVM(t *testing.T, w *acctest.Workspace) {
	t.Helper()
	hcl, _, found := strings.Cut(w.Read("main.tf"), `resource "gpu_virtual_machine"`)
	if !found {
		t.Fatal("the example has no VM")
	}
	w.Config(hcl)
}

func TestGPUsAreMovedPermittedAndUsedInOneRun(t *testing.T) {
	r := newRig(t)
	r.permit(`{pciHostDevices: [{pciVendorSelector: "8086:56c0", resourceName: intel.com/flex}]}`)
	r.join(nvidiasim.Node("n1", nvidiasim.H100, 2))
	w := r.Example(acctest.Terraform, "guides/operator-passthrough").Var("node", "n1").Var("namespace", r.Namespace)

	w.Replace("resource_name) = 2", "resource_name) = 3").MustRefuse(doesNotFit, "3 × "+h100VM)
	w.Replace("resource_name) = 3", "resource_name) = 2").MustApply().MustNotWarn()
	w.Attr(vmAddress, "node").Is("n1")
	w.MustPlanEmpty()

	// Terraform changes the node before it stops a VM that refers to it.
	w.Replace("pod  = 0", "pod  = 2").Replace("cpu       = 8", "running = false\ncpu = 8").MustRefuse("GPUs are in use", r.Namespace+"/train", "two applies")
	withoutVM(t, w)
	w.MustApply().MustDo(map[string]string{vmAddress: "delete", "gpu_allocation.node": "update"})
	r.mustOffer("n1", sandbox.GPUs{whole: 2})
	w.MustDestroy()
}

func TestGDCNodeMovesFromPodsToAVM(t *testing.T) {
	r := newRig(t)
	r.join(gdcgpusim.Node("n1", gdcgpusim.A100, 4))
	w := r.Example(acctest.OpenTofu, "guides/gdc-allocation").Var("node", "n1").Var("namespace", r.Namespace)

	w.Replace("vm_resource) = 2", "vm_resource) = 3").MustRefuse(doesNotFit, "3 × "+a100VM)
	w.Replace("vm_resource) = 3", "vm_resource) = 2").MustApply()
	r.mustOffer("n1", sandbox.GPUs{a100Pod: 2, a100VM: 2})
	w.Attr(vmAddress, "platform").Is("gdc")
	w.Attr(vmAddress, "node").Is("n1")
	w.MustApply().MustDo(map[string]string{})
	w.Attr("gpu_allocation.node", "vm_used").Is(2)

	w.Replace("vm   = 2", "vm   = 1").Replace("vm_resource) = 2", "vm_resource) = 1\n}\nupdate_policy = \"restart\"\nlabels = {")
	w.MustRefuse("GPUs are in use", r.Namespace+"/train", "two applies")
	w.Config(exampleFile(t, "guides/gdc-allocation/main.tf")).MustDestroy()
	r.mustOffer("n1", sandbox.GPUs{a100Pod: 4})
}

func TestNodeGoesFromWholeToMIGToTimeSlicingAndBack(t *testing.T) {
	r := newRig(t)
	r.policy("{mig: {strategy: mixed}}")
	r.join(nvidiasim.Node("n1", nvidiasim.H100, 2))
	before := r.operatorConfig()
	const slice = "nvidia.com/mig-1g.10gb"
	w := r.Example(acctest.Terraform, "guides/partitioning").Var("node", "n1").Var("mode", "mig")

	w.Replace("resource_name) = 1", "resource_name) = 15").MustRefuse(doesNotFit, "15 × "+slice)
	w.Replace("resource_name) = 15", "resource_name) = 1")
	for _, step := range []struct {
		mode   string
		offers sandbox.GPUs
	}{{"mig", sandbox.GPUs{slice: 14}}, {"time-slicing", sandbox.GPUs{whole: 8}}, {"whole", sandbox.GPUs{whole: 2}}} {
		result := w.Var("mode", step.mode).MustApply().MustNotWarn()
		if step.mode != "mig" {
			result.MustDo(map[string]string{"gpu_partition.node": "update", "gpu_job.smoke": "replace"})
		}
		r.mustOffer("n1", step.offers)
	}
	r.mustHaveConfig(before)
	w.MustDestroy()
	r.mustBeUnmarked("n1")
}

func TestNodeMovesBetweenVMsAndAPartitionInOneRun(t *testing.T) {
	r := newRig(t)
	r.join(nvidiasim.Node("n1", nvidiasim.H100, 2))
	forVMs := allocationOf("n1", "n1", "pod = 0")
	w := r.workspace(acctest.Terraform, forVMs)
	w.MustApply()
	w.Config(allocationOf("n1", "n1", "vm = 0") + partitionOf("n1", "nodes = [gpu_allocation.n1.node]", `mig = { "3g.40gb" = 2 }`)).MustApply()
	r.mustOffer("n1", sandbox.GPUs{whole: 4})

	// Without `moved`, the old resource's destroy races the new one's create.
	w.Replace(`"gpu_partition" "n1"`, `"gpu_partition" "renamed"`).MustApply()
	w.MustPlanEmpty()
	r.mustOffer("n1", sandbox.GPUs{whole: 4})

	w.Config(forVMs).MustApply()
	r.mustOffer("n1", sandbox.GPUs{h100VM: 2})
	w.MustDestroy()
	r.mustOffer("n1", sandbox.GPUs{whole: 2})
}

func TestUnknownNodeAndAVMThatRefersToNothing(t *testing.T) {
	r := newRig(t)
	r.join(nvidiasim.Node("n1", nvidiasim.H100, 2), nvidiasim.Node("n2", nvidiasim.H100, 2))
	allocation := `resource "terraform_data" "node" { input = "n1" }` + "\n" + allocationOf("a", "${terraform_data.node.output}", "pod = 0")
	w := r.Workspace(acctest.Terraform, allocation+`
		resource "gpu_virtual_machine" "train" {
		  name       = "train"
		  namespace  = local.namespace
		  platform   = "kubevirt"
		  cpu        = 1
		  memory     = "1Gi"
		  gpus       = { "`+h100VM+`" = 2 }
		  boot_disk  = { image = "docker://quay.io/containerdisks/ubuntu:24.04", size = "10Gi" }
		  depends_on = [gpu_allocation.a]
		}`)
	w.MustApply().MustWarn("GPU capacity not checked", "gpu_allocation")
	w.Replace("depends_on = [gpu_allocation.a]", "").MustApply()

	// Nothing orders the VM's destroy before the node's, so the node waits for it.
	w.Config(allocationOf("a", "n2", "pod = 0")).MustApply().
		MustDo(map[string]string{"terraform_data.node": "delete", "gpu_allocation.a": "replace", vmAddress: "delete"})
	r.mustOffer("n1", sandbox.GPUs{whole: 2})
	r.mustOffer("n2", sandbox.GPUs{h100VM: 2})
}
