package gdc

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	gdcplatform "github.com/gpuplan/terraform-provider-gpu/internal/platform/gdc"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func TestUnmodelledSettings(t *testing.T) {
	s := newSite(t, "")
	api := s.ProviderClient()
	platform := gdcplatform.New(api, launcher.New(api))
	vm, err := platform.CreateVM(t.Context(), workload.VM{
		Ref: workload.Ref{Namespace: s.Namespace, Name: "a"}, Owner: s.Owner,
		GPUs: map[string]int64{s.GPU: 1}, CPU: 2, Memory: resource.MustParse("4Gi"), DedicatedCPUs: true,
		Firmware: workload.FirmwareUEFI, Networks: []string{"storage"}, CloudInit: workload.CloudInit{UserData: "#cloud-config\n"},
		BootDisk:  workload.BootDisk{BootSource: workload.BootSource{Image: "docker://example.com/ubuntu"}},
		DataDisks: map[string]workload.DataDisk{"data": {Size: resource.MustParse("1Gi")}},
	}, workload.Placement{Node: "host"})
	acctest.Must(t, err)
	lost, err := platform.UnmodelledOfVM(t.Context(), vm)
	s.MustList(lost, err)

	s.Patch("a", gdcsim.VirtualMachines.Object(), `{"spec": {
		"autoRestartOnConfigurationChange": true, "guestEnvironment": {}, "cloudInit": {"noCloud": {"networkData": "version: 2"}},
		"interfaces": [
			{"name": "eth0", "networkName": "pod-network", "default": true},
			{"name": "eth1", "networkName": "storage", "ipAddresses": ["10.0.0.5/24"]}]}}`)
	lost, err = platform.UnmodelledOfVM(t.Context(), vm)
	s.MustList(lost, err, "spec.autoRestartOnConfigurationChange", "spec.guestEnvironment",
		"spec.cloudInit.noCloud.networkData", "spec.interfaces[eth1].ipAddresses[0]")
}
