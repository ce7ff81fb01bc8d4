package nodes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcgpusim"
)

func TestDeletedLinesOfAHostDevice(t *testing.T) {
	r := newRig(t)
	const lines = "pci_id = \"10de:ffff\"\nexternal_resource_provider = false"
	w := r.workspace(acctest.Terraform, fmt.Sprintf("resource \"gpu_host_device\" \"a\" {\nresource_name = %q\n%s\n}", h100VM, lines))
	w.MustApply()
	w.Replace(lines, "").MustApply().MustDo(map[string]string{"gpu_host_device.a": "update"})
	w.MustPlanEmpty()
	entry := r.permitted().PciHostDevices[0]
	if !strings.EqualFold(entry.PCIVendorSelector, "10de:2330") || !entry.ExternalResourceProvider {
		t.Errorf("the entry is %+v", entry)
	}
}

func TestDestroyWhileTheGPUsAreInUse(t *testing.T) {
	r := newRig(t)
	r.join(gdcgpusim.Node("gdc", gdcgpusim.A100, 4))
	w := r.workspace(acctest.Terraform, allocationOf("a", "gdc", "vm = 4"))
	w.MustApply()
	r.AddPods(sandbox.Pod{Name: "llm", Node: "gdc", GPUs: sandbox.GPUs{a100VM: 1}})
	refusal := w.Destroy().MustFail("GPUs are in use", "terraform state rm", "terraform destroy -refresh=false")
	if strings.Contains(refusal.Detail, "GPU_CAPACITY_CHECK") {
		t.Errorf("the refusal offers a setting that does not help: %s", refusal)
	}
	w.Run("state", "rm", "gpu_allocation.a").MustSucceed()
	w.MustDestroy("-refresh=false")
	r.mustOffer("gdc", sandbox.GPUs{a100VM: 4})
}
