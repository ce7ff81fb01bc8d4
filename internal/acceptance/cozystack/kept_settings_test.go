package cozystack

import (
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
)

func TestKeptSettingsAndTrouble(t *testing.T) {
	scenarios{"kept settings": testKeptSettings, "trouble": testTrouble}.run(t, cozystacksim.V16)
}

func testKeptSettings(e tenant) {
	other := e.GPU + "_PCIE"
	e.AddNodes(sandbox.Node{Name: e.Unique("host"), GPUs: sandbox.GPUs{e.GPU: 2, other: 2}})
	body := "gpus = { (local.gpu) = 1 }\ncpu = 4\nmemory = \"8Gi\"\nrunning = true"
	w := e.Workspace(acctest.Terraform, vm("a", body)+vm("b", body)).As(e.account)
	w.MustApply()
	strategies := map[string]string{"vm-instance-a": `"RerunOnFailure"`, "vm-instance-b": `"Manual"`}
	for release, strategy := range strategies {
		e.drift(release, `{"runStrategy": `+strategy+`, "resources": {"cpu": "2", "sockets": "2"}}`)
	}
	for _, name := range []string{"a", "b"} {
		e.Await("the API to show the change", func() bool {
			object := application("VMInstance")
			e.Get(name, object)
			spec, _ := object.Object["spec"].(map[string]any)
			return spec["runStrategy"] != "Always"
		})
	}

	w.Replace("running = true", "running = false").MustApply()
	e.expectHeld(sandbox.GPUs{})
	w.Replace("running = false", "running = true").Replace("cpu = 4", "cpu = 8")
	w.Replace("(local.gpu)", `"`+other+`"`).MustApply()
	w.MustPlanEmpty()
	e.expectHeld(sandbox.GPUs{other: 2})
	for release, strategy := range strategies {
		e.expect(release, map[string]string{"runStrategy": strategy, "resources": `{"cpu":"4","memory":"8Gi","sockets":"2"}`})
	}
}
