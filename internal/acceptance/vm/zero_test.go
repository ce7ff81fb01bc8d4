package vm

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	kubevirtplatform "github.com/gpuplan/terraform-provider-gpu/internal/platform/kubevirt"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func TestAZeroValueUndoesEachSetting(t *testing.T) {
	t.Parallel()
	env := acctest.Shared(t)
	client, err := kube.New(env.Cluster.Config, workload.OwnerLabel+"="+env.Owner)
	acctest.Must(t, err)
	platform := kubevirtplatform.New(client, launcher.New(client))
	bare := workload.VM{
		Ref: workload.Ref{Namespace: env.Namespace, Name: "vm"}, Owner: env.Owner, CPU: 2, Memory: resource.MustParse("4Gi"),
		BootDisk: workload.BootDisk{BootSource: workload.BootSource{Image: "docker://example.com/os"}, Ephemeral: true},
	}
	vm := bare
	vm.GPUs, vm.InstanceProfile, vm.DedicatedCPUs = map[string]int64{env.GPU: 1}, "ubuntu", true
	vm.Hugepages, vm.Firmware = resource.MustParse("1Gi"), workload.FirmwareSecureBoot
	vm.CloudInit.UserData, vm.SSHKeys, vm.SSHUser = "#cloud-config\n", []string{"ssh-ed25519 AAAA"}, "ml"
	vm.Networks, vm.External.Ports = []string{"blue"}, []int32{22}
	vm.NodeSelector, vm.Tolerations = map[string]string{"a": "b"}, []corev1.Toleration{{Key: "a"}}
	vm, err = platform.CreateVM(t.Context(), vm, workload.Placement{})
	acctest.Must(t, err)
	env.Patch("vm", &kubevirtv1.VirtualMachine{}, `{"spec":{"template":{"spec":{"domain":{"firmware":{"serial":"s"}}}}}}`)

	bare.UID = vm.UID
	update := func(after workload.VM) {
		t.Helper()
		_, err := platform.UpdateVM(t.Context(), workload.VMUpdate{Before: vm, After: after})
		acctest.Must(t, err)
		vm, err = platform.ReadVM(t.Context(), vm.Ref, vm.UID)
		acctest.Must(t, err)
		vm.Labels, vm.Annotations = nil, nil
		same(t, "what reads back otherwise", workload.VMChanges(after, vm), nil)
	}
	full, userless := vm, vm
	userless.SSHUser = ""
	update(userless)
	update(full)
	update(bare)
	spec := storedVM(env, "vm").Spec.Template.Spec
	same(t, "serial", spec.Domain.Firmware.Serial, "s")
	same(t, "eviction strategy", spec.EvictionStrategy, nil)
}
