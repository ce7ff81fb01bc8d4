package vm

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// handMade is a VM with this power setting and these devices.
func handMade(name, power, devices string) string {
	return fmt.Sprintf(`{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: %s}, spec: {%s,
  template: {spec: {domain: {cpu: {cores: 2}, memory: {guest: 4Gi}, devices: {%s}},
    volumes: [{name: root, containerDisk: {image: example.com/os}}]}}}}`, name, power, devices)
}

// imported is the configuration that takes these VMs over, each with the same body.
func imported(body string, names ...string) string {
	return fmt.Sprintf(`
import {
  for_each = toset(["%[1]s"])
  to       = gpu_virtual_machine.vm[each.key]
  id       = "${local.namespace}/${each.key}"
}
resource "gpu_virtual_machine" "vm" {
  for_each      = toset(["%[1]s"])
  name          = each.key
  namespace     = local.namespace
  update_policy = "restart"
  %s
}`, strings.Join(names, `", "`), body)
}

func devicesOf(env *acctest.Env, name string) kubevirtv1.Devices {
	return storedVM(env, name).Spec.Template.Spec.Domain.Devices
}

func awaitReady(env *acctest.Env, names ...string) {
	for _, name := range names {
		env.Await(name+" to run", func() bool { return storedVM(env, name).Status.Ready })
	}
}

func TestASwappedGPUKeepsItsSettings(t *testing.T) {
	t.Parallel()
	env := acctest.Shared(t)
	larger := env.GPU + "-12Q"
	env.AddNodes(sandbox.Node{Name: env.Unique("a"), GPUs: sandbox.GPUs{env.GPU: 2, larger: 2}})
	env.Apply(handMade("nodisplay", "runStrategy: Always",
		"gpus: [{name: main, tag: render, deviceName: "+env.GPU+", virtualGPUOptions: {display: {enabled: false}}}]"))
	env.Apply(handMade("hostdev", "runStrategy: Always", "hostDevices: [{name: main, deviceName: "+env.GPU+"}]"))
	awaitReady(env, "nodisplay", "hostdev")
	nodisplay, hostdev := devicesOf(env, "nodisplay"), devicesOf(env, "hostdev")

	w := env.Workspace(acctest.Terraform, imported(fmt.Sprintf("gpus = { %q = 1 }", larger), "nodisplay", "hostdev"))
	w.MustApply()
	w.MustPlanEmpty()
	nodisplay.GPUs[0].DeviceName, hostdev.HostDevices[0].DeviceName = larger, larger
	same(t, "devices", devicesOf(env, "nodisplay"), nodisplay)
	same(t, "devices", devicesOf(env, "hostdev"), hostdev)
}

func TestAHostDeviceThatIsNoGPUIsLeftAlone(t *testing.T) {
	t.Parallel()
	env := acctest.Shared(t)
	nic := "mellanox.com/" + env.Unique("cx7")
	env.AddNodes(
		sandbox.Node{Name: env.Unique("a"), GPUs: sandbox.GPUs{env.GPU: 2, nic: 1}},
		sandbox.Node{Name: env.Unique("b"), GPUs: sandbox.GPUs{env.GPU: 8}},
	)
	w := env.Workspace(acctest.Terraform, config(`update_policy = "restart"`))
	w.MustApply()
	env.Patch("vm", &kubevirtv1.VirtualMachine{},
		`{"spec":{"template":{"spec":{"domain":{"devices":{"hostDevices":[{"name":"ib","deviceName":"`+nic+`"}]}}}}}}`)
	byHand := devicesOf(env, "vm").HostDevices
	w.MustPlanEmpty()

	// The node that has three GPUs lacks the network card.
	w.Replace("= 1 }", "= 3 }").MustRefuse("GPU request does not fit", nic)
	w.Replace("= 3 }", "= 2 }").MustApply()
	same(t, "host devices", devicesOf(env, "vm").HostDevices, byHand)
	same(t, "node", instanceOf(env).Status.NodeName, env.Unique("a"))

	// A configuration may still name the card, and then manages that entry.
	w.Replace("= 2 }", fmt.Sprintf("= 2, %q = 1 }", nic)).MustApply()
	w.MustPlanEmpty()
	same(t, "host devices", devicesOf(env, "vm").HostDevices, byHand)
	same(t, "GPUs", len(devicesOf(env, "vm").GPUs), 2)
}

func TestAVMThatTheFirstReleaseImportedKeepsItsHostDevicesUnderGPUs(t *testing.T) {
	t.Parallel()
	env := acctest.Shared(t)
	const devices = "hostDevices: [{name: ib, deviceName: mellanox.com/cx7}]"
	env.Apply(handMade("old", "runStrategy: Halted", devices))
	env.Patch("old", &kubevirtv1.VirtualMachine{}, `{"metadata":{"labels":{"gpuplan.io/owner":"`+env.Owner+`"}}}`)
	env.Apply(handMade("new", "runStrategy: Halted", devices))

	w := env.Workspace(acctest.Terraform, imported(`labels = { a = "b" }`, "old", "new"))
	w.MustApply()
	w.MustPlanEmpty()
	w.Attr(`gpu_virtual_machine.vm["old"]`, "gpus", "mellanox.com/cx7").Is(1)
	for name, note := range map[string]string{"old": "mellanox.com/cx7", "new": ""} {
		same(t, name+"'s host devices", len(devicesOf(env, name).HostDevices), 1)
		same(t, name+"'s note", storedVM(env, name).Annotations["gpuplan.io/gpu-host-devices"], note)
	}
}

func TestStopAndStartKeepTheRunStrategy(t *testing.T) {
	t.Parallel()
	env := acctest.Shared(t)
	env.AddNodes(sandbox.Node{Name: env.Unique("a")})
	powers := map[string]string{
		"rerun": "runStrategy: RerunOnFailure", "once": "runStrategy: Once", "manual": "runStrategy: Manual",
		"legacy": "running: true",
	}
	original := map[string]kubevirtv1.VirtualMachineSpec{}
	for name, power := range powers {
		env.Apply(handMade(name, power, ""))
		original[name] = storedVM(env, name).Spec
	}
	awaitReady(env, "rerun", "once", "legacy")

	// The first start is that of the Manual VM alone, which we have not stopped.
	w := env.Workspace(acctest.Terraform, imported("running = true", "rerun", "once", "manual", "legacy"))
	w.MustApply()
	w.Replace("running = true", "running = false").MustApply()
	var pods corev1.PodList
	env.List(&pods)
	same(t, "pods", len(pods.Items), 0)
	w.Replace("running = false", "running = true").MustApply()
	w.MustPlanEmpty()
	for name, was := range original {
		vm := storedVM(env, name)
		same(t, name+"'s runStrategy", vm.Spec.RunStrategy, was.RunStrategy)
		same(t, name+"'s running", vm.Spec.Running, was.Running)
		same(t, name+" is ready", vm.Status.Ready, true)
		same(t, name+"'s note of its strategy", vm.Annotations["gpuplan.io/power"], "")
	}
}

func TestEditsKeepWhatOthersSetOnNetworksPortsAndSecrets(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config(`
		running    = false
		networks   = ["blue"]
		cloud_init = "#cloud-config\na: 1\n"
		external   = { ports = [53] }`))
	w.MustApply()
	env.Patch("vm", &kubevirtv1.VirtualMachine{}, `{"spec":{"template":{"spec":{"domain":{"devices":{"interfaces":[
		{"name":"default","masquerade":{}}, {"name":"net1","sriov":{},"macAddress":"02:00:00:00:00:01"}]}}}}}}`)
	env.Patch("vm-cloud-init", &corev1.Secret{}, `{"stringData":{"networkdata":"theirs"}}`)
	var before, after corev1.Service
	env.Patch("vm-external", &before, `{"spec":{"ports":[
		{"name":"dns","port":53,"protocol":"UDP","targetPort":5353,"appProtocol":"dns"}, {"name":"tcp-80","port":53}]}}`)
	interfaces := devicesOf(env, "vm").Interfaces

	w.Replace("blue", "green").Replace("a: 1", "a: 2").Replace("[53]", "[53, 80]").MustApply()
	w.MustPlanEmpty()
	same(t, "interfaces", devicesOf(env, "vm").Interfaces, interfaces)
	same(t, "network", storedVM(env, "vm").Spec.Template.Spec.Networks[1].Multus.NetworkName, "green")
	same(t, "Secret", secret(env, "vm-cloud-init"),
		map[string]string{"userdata": "#cloud-config\na: 2\n", "networkdata": "theirs"})
	env.Get("vm-external", &after)
	same(t, "the ports that stay", after.Spec.Ports[:2], before.Spec.Ports)
	same(t, "the new port", after.Spec.Ports[2].TargetPort, intstr.FromInt32(80))
}
