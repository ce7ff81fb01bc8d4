package launcher

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	kubevirtv1 "kubevirt.io/api/core/v1"
)

func TestResizingKeepsTopologyAndOvercommit(t *testing.T) {
	spec := decode[kubevirtv1.VirtualMachineInstanceSpec](t,
		`domain: {cpu: {sockets: 2, cores: 2}, memory: {guest: 8Gi}, resources: {requests: {cpu: 1, memory: 4Gi}, limits: {cpu: 4}}}`)
	SetCPUs(spec, 8)
	SetGuestMemory(spec, resource.MustParse("24Gi"))
	cpu, resources := spec.Domain.CPU, spec.Domain.Resources
	if cpu.Sockets != 2 || cpu.Cores != 4 || resources.Requests.Cpu().Value() != 2 || resources.Limits.Cpu().Value() != 8 || resources.Requests.Memory().String() != "12Gi" {
		t.Errorf("got %+v and %v", cpu, resources)
	}
	if SetCPUs(spec, 3); CPUs(spec) != 3 {
		t.Errorf("3 vCPUs became %+v", spec.Domain.CPU)
	}
	spec.Domain.CPU.Model = "host-passthrough"
	if SetCPUs(spec, 0); CPUs(spec) != 0 || spec.Domain.CPU.Model != "host-passthrough" {
		t.Errorf("beside an instance type, the CPU is %+v", spec.Domain.CPU)
	}
}

func TestResizingGivesUpOnlyTheLevelThatDoesNotDivide(t *testing.T) {
	spec := decode[vmiSpec](t, `domain: {cpu: {sockets: 2, cores: 2, threads: 2}}`)
	SetCPUs(spec, 6)
	if cpu := spec.Domain.CPU; CPUs(spec) != 6 || cpu.Threads != 2 {
		t.Errorf("got %+v", cpu)
	}
}

func TestASwappedNetworkKeepsItsInterface(t *testing.T) {
	const kept = `{name: default}, {name: fast, sriov: {}, macAddress: "02:00:00:00:00:01"}, {name: slow, model: e1000}`
	spec := decode[vmiSpec](t, `{domain: {devices: {interfaces: [`+kept+`]}}, networks: [
		{name: default, pod: {}}, {name: fast, multus: {networkName: a}}, {name: slow, multus: {networkName: b}}]}`)
	SetExtraNetworks(spec, []string{"b", "c", "d"})
	want := decode[vmiSpec](t, `{domain: {devices: {interfaces: [`+kept+`, {name: net1, bridge: {}}]}}, networks: [
		{name: default, pod: {}}, {name: slow, multus: {networkName: b}},
		{name: fast, multus: {networkName: c}}, {name: net1, multus: {networkName: d}}]}`)
	if diff := cmp.Diff(want, spec); diff != "" {
		t.Error(diff)
	}
}
