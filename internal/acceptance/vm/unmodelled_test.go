package vm

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	kubevirtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	kubevirtplatform "github.com/gpuplan/terraform-provider-gpu/internal/platform/kubevirt"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func platformOf(env *acctest.Env) *kubevirtplatform.Platform {
	api := env.ProviderClient()
	return kubevirtplatform.New(api, launcher.New(api))
}

// hasUnmodelled takes paths below spec.template.spec.
func hasUnmodelled(t *testing.T, env *acctest.Env, name string, want ...string) {
	t.Helper()
	for i := range want {
		want[i] = "spec.template.spec." + want[i]
	}
	lost, err := platformOf(env).UnmodelledOfVM(t.Context(), workload.VM{Ref: workload.Ref{Namespace: env.Namespace, Name: name}})
	env.MustList(lost, err, want...)
}

func TestOurOwnVMHasNothingUnmodelled(t *testing.T) {
	t.Parallel()
	env := acctest.Shared(t)
	platform := platformOf(env)
	before, err := platform.CreateVM(t.Context(), workload.VM{
		Ref: workload.Ref{Namespace: env.Namespace, Name: "a"}, Owner: env.Owner,
		GPUs: map[string]int64{env.GPU: 2}, CPU: 4, Memory: resource.MustParse("8192Mi"), DedicatedCPUs: true,
		Firmware: workload.FirmwareSecureBoot, Networks: []string{"one", "two"}, Labels: map[string]string{"team": "ml"},
		BootDisk:  workload.BootDisk{BootSource: workload.BootSource{Image: "docker://example.com/ubuntu"}},
		DataDisks: map[string]workload.DataDisk{"data": {Size: resource.MustParse("1Gi")}, "shared": {PVC: "shared", ReadOnly: true}},
		CloudInit: workload.CloudInit{UserData: "#cloud-config\n"}, SSHKeys: []string{"ssh-ed25519 AAAA"},
	}, workload.Placement{Node: "host", Hostnames: []string{"host"}})
	acctest.Must(t, err)
	hasUnmodelled(t, env, "a")

	edit := func(operations string) {
		object := &kubevirtv1.VirtualMachine{}
		object.Namespace, object.Name = env.Namespace, "a"
		acctest.Must(t, env.Cluster.Client.Patch(t.Context(), object, client.RawPatch(types.JSONPatchType, []byte(operations))))
	}
	// These are what KubeMacPool's and KubeVirt's webhooks add. From another writer they force a full comparison.
	edit(`[
		{"op": "add", "path": "/metadata/annotations/kubemacpool.io~1transaction-timestamp", "value": "2026-01-01T00:00:00Z"},
		{"op": "add", "path": "/spec/template/spec/domain/devices/interfaces/0/macAddress", "value": "02:00:00:00:00:01"},
		{"op": "add", "path": "/spec/template/spec/domain/machine", "value": {"type": "pc-q35-rhel9.6.0"}},
		{"op": "add", "path": "/spec/template/metadata/annotations", "value": {"kubevirt.io/pci-topology-version": "v3"}}]`)
	hasUnmodelled(t, env, "a")

	after := before
	after.GPUs, after.DedicatedCPUs, after.Firmware = map[string]int64{env.GPU: 1}, false, workload.FirmwareUEFI
	after.Networks, after.CloudInit, after.SSHKeys = []string{"two"}, workload.CloudInit{}, nil
	after.InstanceType, after.CPU, after.Memory = "u1.large", 0, resource.Quantity{}
	_, err = platform.UpdateVM(t.Context(), workload.VMUpdate{Before: before, After: after})
	acctest.Must(t, err)
	edit(`[{"op": "add", "path": "/spec/template/spec/domain/devices/tpm", "value": {}}]`)
	hasUnmodelled(t, env, "a", "domain.devices.tpm")
}

func TestUnmodelledSettingsOfAnImportedVM(t *testing.T) {
	t.Parallel()
	env := acctest.Shared(t)
	add := func(name, spec string) {
		env.Apply(fmt.Sprintf("{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: %s}, spec: {runStrategy: Halted, template: {spec: {%s}}}}", name, spec))
	}
	add("plain", `
domain: {cpu: {sockets: 1, cores: 2}, resources: {requests: {memory: 4096Mi}}, devices: {
  hostDevices: [{name: card, deviceName: nvidia.com/H100_94GB}],
  disks: [{name: root, disk: {bus: virtio}}, {name: data, disk: {bus: virtio}}], interfaces: [{name: pod, masquerade: {}}]}},
networks: [{name: pod, pod: {}}],
volumes: [{name: root, dataVolume: {name: root}}, {name: data, persistentVolumeClaim: {claimName: data}}]`)
	hasUnmodelled(t, env, "plain")

	add("bare", `domain: {memory: {guest: 1Gi}, devices: {}}, volumes: [{name: root, persistentVolumeClaim: {claimName: root}}]`)
	hasUnmodelled(t, env, "bare", "domain.devices.disks[root].disk.bus")

	add("desk", `
domain: {cpu: {cores: 4}, memory: {guest: 8Gi}, features: {kvm: {hidden: true}}, devices: {
  tpm: {persistent: true},
  hostDevices: [{name: card, deviceName: nvidia.com/H100_94GB}, {name: nic, deviceName: mellanox.com/cx7}],
  interfaces: [{name: lan, bridge: {}, macAddress: "02:00:00:00:00:01"}],
  disks: [{name: root, bootOrder: 1, disk: {bus: sata}}, {name: ci, disk: {bus: virtio}}, {name: iso, cdrom: {bus: sata}}]}},
affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}},
readinessProbe: {guestAgentPing: {}},
networks: [{name: lan, multus: {networkName: ml/lan}}],
volumes: [
  {name: root, persistentVolumeClaim: {claimName: root}}, {name: iso, persistentVolumeClaim: {claimName: iso}},
  {name: ci, cloudInitNoCloud: {userData: "#cloud-config", networkData: "version: 2"}}]`)
	hasUnmodelled(t, env, "desk",
		"affinity", "readinessProbe", "domain.features.kvm", "domain.devices.tpm", "domain.devices.hostDevices[nic]",
		"domain.devices.interfaces[lan].macAddress", "networks (it has no pod network)",
		"domain.devices.disks[root].disk.bus", "domain.devices.disks[iso]", "volumes[iso]",
		"volumes[ci].cloudInitNoCloud.userData", "volumes[ci].cloudInitNoCloud.networkData")
}
