package gdc

import (
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
)

func TestEditsKeepEnforcedPowerAndInterfaceNames(t *testing.T) {
	s := newSite(t, "")
	w := s.Workspace(acctest.Terraform, vm("a", `gpus = { (local.gpu) = 1 }`, `networks = ["blue"]`, `running = false`))
	w.MustApply()
	s.Patch("a", gdcsim.VirtualMachines.Object(), `{"spec": {"runningState": "Running", "interfaces": [
		{"name": "eth0", "networkName": "pod-network", "default": true},
		{"name": "storage", "networkName": "blue", "ipAddresses": ["10.0.0.9/24"]}]}}`)
	s.Await("the VM to get a pod", func() bool { return len(s.pods("a")) > 0 })

	w.Replace("blue", "green").MustApply()
	s.expect(gdcsim.VirtualMachines, "a", map[string]string{"runningState": `"Stopped"`})
	w.Replace("running = false", "running = true").MustApply()
	s.guest("a", 1)
	// The static address was one of the old network.
	s.expect(gdcsim.VirtualMachines, "a", map[string]string{
		"runningState": `"Running"`,
		"interfaces":   `[{"default":true,"name":"eth0","networkName":"pod-network"},{"name":"storage","networkName":"green"}]`,
	})
}
