package cozystack

import (
	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

func testUnfilteredPorts(e tenant) {
	e.addApp("VirtualMachine", "a", "{external: true, externalMethod: PortList, externalPorts: [22]}")
	const vm = `
resource "gpu_virtual_machine" "a" {
  name      = "a"
  namespace = local.namespace
  external  = { ports = [22] }
}`
	w := e.Workspace(acctest.Terraform, vm).As(e.account)
	w.Replace(`= "a"`, `= "new"`).MustRefuse("external.ports", "opens every port", "whole_ip = true")

	// A VM that has a list keeps it, and every plan says what it does.
	w.Config(vm).Import("gpu_virtual_machine.a", e.Namespace+"/a").MustSucceed()
	w.MustApply()
	w.MustPlanEmpty().MustWarn("Every port of VM "+e.Namespace+"/a may be exposed", "whole_ip = true")
	w.Replace("[22]", "[22, 80]").MustRefuse("external.ports", "opens every port")
	w.Replace("ports = [22, 80]", "whole_ip = true").MustApply()
	w.MustPlanEmpty().MustNotWarn()
}
