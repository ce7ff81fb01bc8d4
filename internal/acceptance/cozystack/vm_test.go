package cozystack

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// vm is the HCL of a VM with these further lines, which boots Debian unless they say otherwise.
func vm(name string, lines ...string) string {
	body := strings.Join(lines, "\n")
	if !strings.Contains(body, "boot_disk") {
		body += "\nboot_disk = { image = \"debian-13\" }"
	}
	return fmt.Sprintf("resource \"gpu_virtual_machine\" %[1]q {\nname = %[1]q\nnamespace = local.namespace\n%s\n}\n", name, body)
}

func testVM(e tenant) {
	const address, release = "gpu_virtual_machine.a", "vm-instance-a"
	e.addGPUs(2)
	e.addApp("VMDisk", "corpus", "{storage: 1Ti}")
	w := e.Workspace(acctest.Terraform, vm("a", `
gpus       = { (local.gpu) = 1 }
cpu        = 4
memory     = "16Gi"
boot_disk  = { image = "https://example.com/os.qcow2", size = "40Gi" }
data_disks = { keep = { size = "1Gi" }, temp = { size = "2Gi", delete_with_vm = true }, texts = { pvc = "corpus" } }
external   = { whole_ip = true }
labels     = { team = "ml" }
cloud_init_wo         = "#cloud-config\npassword: ${join("", ["swor", "dfish"])}\n"
cloud_init_wo_version = 1
update_policy = "refuse"`)).As(e.account)
	w.MustApply().MustWarn("Cloud-init can be read from the VM", "cloud_init_wo")
	e.expect(release, map[string]string{
		"runStrategy": `"Always"`, "running": "null", "instanceType": `""`, "resources": `{"cpu":"4","memory":"16Gi","sockets":"1"}`,
		"disks":          `[{"name":"a-boot"},{"name":"a-keep"},{"name":"a-temp"},{"name":"corpus"}]`,
		"externalMethod": `"WholeIP"`, "cloudInit": `"#cloud-config\npassword: swordfish\n"`,
	})
	e.expect("vm-disk-a-boot", map[string]string{"source": `{"http":{"url":"https://example.com/os.qcow2"}}`, "storage": `"40Gi"`})
	first := e.guest(release)
	w.Attr(address, "ip_addresses", "0").Is(first.Status.PodIP)
	w.MustPlanEmpty()

	// Drift is undone, and a disk grows, without a restart.
	e.drift(release, `{"external": false}`)
	w.Replace("40Gi", "50Gi").MustApply().MustDo(map[string]string{address: "update"})
	e.expect(release, map[string]string{"external": "true"})
	e.expect("vm-disk-a-boot", map[string]string{"storage": `"50Gi"`})
	if strings.Contains(w.Read("terraform.tfstate"), "swordfish") {
		e.t.Error("write-only cloud-init is in the state")
	}

	w.Replace("= 1 }", "= 2 }").Replace(`"refuse"`, `"next_start"`).MustApply()
	w.Attr(address, "restart_required").Is(true)
	if e.guest(release).UID != first.UID {
		e.t.Fatal("the VM was restarted")
	}
	// The administrator's plan sees the host, where two GPUs fit only as the VM's own is credited.
	w.As(e.Cluster.Identity).Replace(`"next_start"`, `"restart"`).Replace("texts =", `more = { size = "1Gi" }, texts =`).MustApply().MustWarnOnly("will restart")
	w.Attr(address, "restart_required").Is(false)
	e.expectHeld(sandbox.GPUs{e.GPU: 2})
	e.expect(release, map[string]string{
		"runStrategy": `"Always"`, "disks": `[{"name":"a-boot"},{"name":"a-keep"},{"name":"a-temp"},{"name":"corpus"},{"name":"a-more"}]`,
	})

	replaced := w.As(e.account).Replace("https://example.com/os.qcow2", "debian-13").MustApply()
	replaced.MustDo(map[string]string{address: "replace"}).MustWarn("A kept disk comes back", "a-keep")
	e.expect("vm-disk-a-boot", map[string]string{"source": `{"image":{"name":"debian-13"}}`})

	w.MustDestroy().MustWarn("keep")
	e.expectHeld(nil)
	for name, want := range map[string]bool{release: false, "vm-disk-a-boot": false, "vm-disk-a-temp": false, "vm-disk-a-keep": true, "vm-disk-corpus": true} {
		if e.has(name) != want {
			e.t.Errorf("after destroy, %s exists: %t", name, !want)
		}
	}
}

func testRefusals(e tenant) {
	e.addGPUs(1)
	long := strings.Repeat("n", 42)
	refused := e.Workspace(acctest.Terraform,
		vm("selector", `node_selector = { a = "b" }`)+
			vm("ranges", `external = { ports = [22], source_ranges = ["192.0.2.0/24"] }`)+
			vm("registry", `boot_disk = { image = "docker://example.com/os" }`)+
			vm("image", `boot_disk = { image = "ubuntu-2404" }`)+
			vm("type", `instance_type = "u1.xlarg"`)+
			vm("profile", `instance_profile = "ubunt"`)+
			vm("readonly", `data_disks = { d = { pvc = "d", read_only = true } }`)+
			vm("boot", `data_disks = { boot = { size = "1Gi" } }`)+
			vm("big", `gpus = { (local.gpu) = 2 }`)+
			vm(long)).Plan()
	for _, texts := range [][]string{
		{"node_selector", "cozystack"}, {"external.source_ranges", "cozystack"}, {"docker://example.com/os", "Cozystack"},
		{`no image "ubuntu-2404"`, "ubuntu-24.04"}, {`"u1.xlarg"`, "u1.xlarge"}, {`"ubunt"`, "ubuntu"}, {"read_only", "Cozystack"},
		{"name of the boot disk"}, {"GPU request does not fit", e.Namespace + "/big"}, {long, "at most 41"},
	} {
		refused.MustFail(texts...)
	}
}

func testWaits(e tenant) {
	e.addGPUs(1)
	e.addApp("VMDisk", "squatted-boot", "{}")
	e.addApp("VMInstance", "taken", "{runStrategy: Halted}")
	e.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.cpu: "2"}}}`)
	const brief = `timeouts = { create = "20s" }`
	w := e.Workspace(acctest.Terraform,
		vm("big", brief, `gpus = { (local.gpu) = 2 }`, `capacity_check = "off"`)+
			vm("diskless", brief, `boot_disk = { pvc = "missing" }`)+
			vm("dear", brief, `instance_type = "u1.8xlarge"`, `capacity_check = "off"`)+
			vm("typo", `instance_type = "never-made"`, "running = false")+
			vm("squatted")+vm("taken")).As(e.account)
	failed := w.Apply()
	failed.MustFail("big", "Insufficient "+e.GPU)
	failed.MustFail("diskless", "Specified disk not exists in cluster: missing")
	failed.MustFail("dear", "exceeded quota")
	failed.MustFail("typo", "Invalid value for instance_type", "never-made")
	failed.MustFail("VMDisk", "squatted-boot", "is not this VM's")
	failed.MustFail("Object already exists", "terraform import")
	if state := w.State().Resources; len(state) != 3 || !state["gpu_virtual_machine.big"].Tainted {
		e.t.Errorf("want the three VMs that were made in the state, tainted: %v", state)
	}
	if e.has("vm-disk-taken-boot") || e.has("vm-instance-squatted") || e.has("vm-disk-typo-boot") {
		e.t.Error("a refused create left an object behind")
	}

	// The instance that could not get a pod must give way to one of the new size.
	w.Run("untaint", "gpu_virtual_machine.dear").MustSucceed()
	w.Replace("u1.8xlarge", "u1.small").MustApply("-target=gpu_virtual_machine.dear")
	w.Attr("gpu_virtual_machine.dear", "status").Is("Running")
}

func testImport(e tenant) {
	const address, release, a10 = "gpu_virtual_machine.lab", "vm-instance-lab", "nvidia.com/GA102GL_A10"
	manifest, err := os.ReadFile("testdata/vminstance.yaml")
	acctest.Must(e.t, err)
	e.AddNodes(sandbox.Node{Name: e.Unique("host"), GPUs: sandbox.GPUs{a10: 2}})
	e.Apply(strings.ReplaceAll(string(manifest), "tenant-a", e.Namespace) + "  cloudInitSeed: kept\n  externalAllowICMP: false\n")
	e.Await("the VM to run", func() bool {
		pods := e.pods(nil)
		return len(pods) == 1 && pods[0].Status.Phase == corev1.PodRunning
	})
	e.drift(release, `{"disks": [{"name": "lab-root", "bus": "sata"}]}`)
	first := e.guest(release)

	w := e.Workspace(acctest.Terraform, fmt.Sprintf("import {\n to = %s\n id = \"%s/lab\"\n}", address, e.Namespace)).As(e.account)
	w.MustPlan("-generate-config-out=generated.tf")
	w.MustChangeOnly(address, "owner")
	w.MustApply()
	w.MustPlanEmpty()
	if e.guest(release).UID != first.UID {
		e.t.Error("the import restarted the VM")
	}

	generated := strings.NewReplacer(`A10" = 1`, `A10" = 2`, `"refuse"`, `"restart"`).Replace(w.Read("generated.tf"))
	w.Write("generated.tf", generated).MustApply()
	e.expectHeld(sandbox.GPUs{a10: 2})
	e.expect(release, map[string]string{
		"gpus": gpuList(a10, 2), "disks": `[{"bus":"sata","name":"lab-root"}]`, "cloudInitSeed": `"kept"`, "externalAllowICMP": "false",
		"cloudInit": `"#cloud-config\nhostname: lab\n"`, "sshKeys": `["ssh-ed25519 PLACEHOLDER user@example.com"]`, "externalPorts": "[22]",
	})
	w.MustDestroy()
	if !e.has("vm-disk-lab-root") {
		e.t.Error("destroy took a disk that the provider did not make")
	}
}

func testInterruptedRestart(e tenant) {
	const release = "vm-instance-a"
	e.addGPUs(2)
	var slow atomic.Bool
	slow.Store(true)
	e.Cluster.OnPod(func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
		if pod.Namespace == e.Namespace && slow.Load() {
			behavior.Grace = 5 * time.Second
		}
	})
	w := e.Workspace(acctest.Terraform, vm("a", `gpus = { (local.gpu) = 1 }`, `update_policy = "restart"`)).As(e.account)
	w.MustApply()
	apply := w.Replace("= 1 }", "= 2 }").StartApply()
	e.Await("the VM to be halted", func() bool { return e.stored(release, "runStrategy") == `"Halted"` })
	apply.Interrupt()
	apply.Wait().MustFail("halted for a restart", "next apply")
	slow.Store(false)

	w.MustApply()
	e.expect(release, map[string]string{"runStrategy": `"Always"`})
	e.expectHeld(sandbox.GPUs{e.GPU: 2})
}

// testDelete meets a release without its finalizer, and a server that ignores a delete's precondition.
func testDelete(e tenant) {
	e.addGPUs(1)
	w := e.Workspace(acctest.Terraform, vm("a", `gpus = { (local.gpu) = 1 }`)+vm("b", "running = false")).As(e.account)
	w.MustApply()
	e.Delete("b", application("VMInstance"))
	e.addApp("VMInstance", "b", "{runStrategy: Halted, disks: [{name: b-boot}]}")
	e.stall("vm-instance-a")
	e.Patch("a", application("VMInstance"), `{"metadata": {"annotations": {"edited": "by someone else"}}}`)
	w.MustDestroy("-refresh=false")
	e.expectHeld(nil)
	if !e.has("vm-instance-b") || !e.has("vm-disk-b-boot") {
		e.t.Error("destroy took someone else's VM of the same name, or its disk")
	}
}
