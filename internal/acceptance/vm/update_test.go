package vm

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

func TestRunningVMRestartsOnlyAsPolicyAllows(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.OpenTofu, config(""))
	w.MustApply()
	first, disk := instanceOf(env).UID, bootClaim(env).UID
	firmware := storedVM(env, "vm").Spec.Template.Spec.Domain.Firmware.UUID

	const change = "gpus = { (local.gpu) = 2 }\ncpu = 4\nmemory = \"8Gi\"\nfirmware = \"uefi\"\n"
	w.Config(config(change)).MustRefuse("Change needs a restart", "gpus and cpu and memory and firmware", "update_policy")
	// KubeVirt itself raises no RestartRequired for this one.
	w.Config(config(`tolerations = [{ operator = "Exists" }]`)).MustRefuse("Change needs a restart", "tolerations")

	w.Config(config(change + `update_policy = "next_start"`)).MustApply().MustDo(updates()).MustWarn("Change waits for the next start")
	w.MustPlanEmpty()
	w.Attr(address, "restart_required").Is(true)
	same(t, "instance", instanceOf(env).UID, first)
	same(t, "GPUs held", heldGPUs(env), 1)

	w.Replace("next_start", "restart").MustApply().MustDo(updates())
	w.MustPlanEmpty()
	w.Attr(address, "restart_required").Is(false)
	same(t, "GPUs held", heldGPUs(env), 2)
	same(t, "boot disk", bootClaim(env).UID, disk)
	same(t, "machine uuid", storedVM(env, "vm").Spec.Template.Spec.Domain.Firmware.UUID, firmware)

	second := instanceOf(env).UID
	w.Config(config(change + `restart_trigger = "driver 580"`)).MustApply()
	if instanceOf(env).UID == second {
		t.Fatal("restart_trigger did not restart the VM")
	}

	// A lost state is no reason to restart, although the owner stays the same.
	third := instanceOf(env).UID
	w.Run("state", "rm", address).MustSucceed()
	w.Write("import.tf", fmt.Sprintf("import {\nto = %s\nid = %q\n}", address, env.Namespace+"/vm")).MustApply().MustWarn("Restart trigger is only recorded")
	same(t, "instance", instanceOf(env).UID, third)
}

// Without a refresh, the state does not know that the VM has got a node.
func TestStaleStateDoesNotPermitARestart(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config("wait = false"))
	w.MustApply()
	env.Await("the VM to run", func() bool { return storedVM(env, "vm").Status.Ready })
	w.Config(config("wait = false\ncpu = 8")).Apply("-refresh=false").MustFail("Change needs a restart")

	// Nor does it know that the VM has been stopped, which apply would then wait for in vain.
	env.Patch("vm", &kubevirtv1.VirtualMachine{}, `{"spec":{"runStrategy":"Halted"}}`)
	env.Await("the VM to stop", func() bool { return !storedVM(env, "vm").Status.Created })
	w.Config(config("running = true\ncpu = 8\ntimeouts = { update = \"60s\" }")).MustApply("-refresh=false")
	w.Attr(address, "status").Is("Stopped")
}

func TestPower(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	// A module passes a user on, with or without keys.
	w := env.Workspace(acctest.Terraform, config(`
		running    = false
		ssh_user   = "ml"
		ssh_keys   = []
		data_disks = { external = { size = "7Gi", storage_class = "local" } }`))
	w.MustApply()
	w.MustPlanEmpty()
	// That class makes a volume only for a pod.
	w.Replace("7Gi", "8Gi").MustRefuse("data_disks.external.size", "no volume yet")
	same(t, "GPUs held", heldGPUs(env), 0)

	// A stopped VM takes any change without a policy.
	w.Config(config("running = true\ngpus = { (local.gpu) = 3 }")).MustApply()
	same(t, "GPUs held", heldGPUs(env), 3)

	w.Config(config("running = false")).MustApply()
	same(t, "GPUs held", heldGPUs(env), 0)
	w.Attr(address, "status").Is("Stopped")
	w.Attr(address, "node").Is("null")

	env.Patch("vm", &kubevirtv1.VirtualMachine{}, `{"spec":{"runStrategy":"Always"}}`)
	w.MustPlan().MustDo(updates())
	w.Config(config("")).MustPlanEmpty()
}

func TestGuestChangesNeverRestart(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config(`
		cloud_init = "#cloud-config\na: 1\n"
		ssh_keys   = ["ssh-ed25519 AAAA"]
		external   = { ports = [22] }
		labels     = { a = "1", b = "2" }`))
	w.MustApply()
	first := instanceOf(env).UID
	env.Patch("vm", &kubevirtv1.VirtualMachine{}, `{"metadata":{"labels":{"theirs":"x"}}}`)

	result := w.Config(config(`
		cloud_init = "#cloud-config\na: 2\n"
		ssh_keys   = ["ssh-ed25519 BBBB"]
		external   = { ports = [22, 443] }
		labels     = { a = "3" }`)).MustApply().MustDo(updates())
	result.MustWarn("Cloud-init change does not reach the running system")
	result.MustWarn("SSH keys may not reach the guest", "no guest agent")
	same(t, "keys", secret(env, "vm-ssh-agent"), map[string]string{"key0000": "ssh-ed25519 BBBB"})
	same(t, "labels", storedVM(env, "vm").Labels, map[string]string{"a": "3", "theirs": "x", "gpuplan.io/owner": env.Owner, "gpuplan.io/vm": "vm"})

	// Deleting the lines takes all of it back.
	w.Config(config("")).MustApply().MustDo(updates())
	w.MustPlanEmpty()
	same(t, "keys", secret(env, "vm-ssh-agent"), nil)
	same(t, "Service exists", env.Exists("vm-external", &corev1.Service{}), false)
	same(t, "cloud-init", secret(env, "vm-cloud-init")["userdata"], "#cloud-config\n# no user data\n")
	same(t, "instance", instanceOf(env).UID, first)
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config("cloud_init = file(\"init.yaml\")\nssh_keys = [file(\"keys.pub\")]\nrunning = false"))
	const text = "#cloud-config\r\nruncmd:\r\n\t- echo '${HOME} %s é' # {{ x }}\r\n\r\n"
	w.Write("init.yaml", "\uFEFF"+text).Write("keys.pub", "\uFEFFssh-ed25519 AAAA a\r\n\r\n# old\r\nssh-rsa BBBB b\r\n")
	w.MustApply()
	w.MustPlanEmpty()
	same(t, "cloud-init", secret(env, "vm-cloud-init")["userdata"], text)
	same(t, "keys", secret(env, "vm-ssh-boot"), map[string]string{"key0000": "ssh-ed25519 AAAA a", "key0001": "ssh-rsa BBBB b"})
}

func TestWholeIP(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config(`external = { whole_ip = true }`))
	w.MustRefuse("external.whole_ip", "cozy-proxy")

	env.Apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: cozy-proxy, labels: {app.kubernetes.io/name: cozy-proxy}},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {absent: x}, containers: [{name: c, image: i}]}}}}`)
	w.MustApply()
	w.MustPlanEmpty()
	var service corev1.Service
	env.Get("vm-external", &service)
	same(t, "marks", []string{service.Labels["service.kubernetes.io/service-proxy-name"], service.Annotations["networking.cozystack.io/wholeIP"]}, []string{"cozy-proxy", "true"})

	w.Config(config(`external = { whole_ip = true, source_ranges = ["192.0.2.0/24"] }`)).MustRefuse("source_ranges", "open to every source")
}

func TestRestartAction(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config("")+`
		action "gpu_restart_virtual_machine" "vm" {
			config {
				namespace = local.namespace
				name      = "vm"
			}
		}`)
	w.MustApply()
	first := instanceOf(env).UID
	const invoke = "-invoke=action.gpu_restart_virtual_machine.vm"
	w.MustApply(invoke)
	second := instanceOf(env)
	if second.UID == first || second.Status.Phase != kubevirtv1.Running {
		t.Fatalf("want a new running instance, got %s in phase %s", second.UID, second.Status.Phase)
	}

	env.Patch(env.Unique("a"), &corev1.Node{}, `{"spec":{"unschedulable":true}}`)
	w.Apply(invoke).MustFail("GPU request does not fit", "cordoned")
	same(t, "instance", instanceOf(env).UID, second.UID)
}
