package cozystack

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
)

const (
	l40s = "nvidia.com/AD102GL_L40S"
	a100 = "nvidia.com/GA100_A100_PCIE_80GB"
	h100 = "nvidia.com/H100_94GB"
)

func testHikube(e tenant) {
	e.AddNodes(sandbox.Node{Name: e.Unique("host"), GPUs: sandbox.GPUs{l40s: 4, a100: 8, h100: 4}})
	e.addApp("Kubernetes", "ml", "{}")
	example := func() *acctest.Workspace {
		return e.Example(acctest.Terraform, "guides/hikube").As(e.account).Var("tenant", e.Namespace).Var("cluster", "ml").Var("ssh_key", "ssh-ed25519 AAAA me")
	}
	w := example()
	applied := w.MustApply()
	applied.MustWarn("GPU capacity not checked")
	applied.MustWarn("Cloud-init can be read from the VM", "ai-workstation")
	applied.MustWarn("Pool starts with more nodes than its minimum", "gpu-training")

	e.expect("virtual-machine-ai-workstation", map[string]string{
		"instanceType": `"u1.2xlarge"`, "instanceProfile": `"ubuntu"`, "gpus": gpuList(a100, 1), "running": "true",
		"systemDisk": `{"image":"ubuntu","storage":"200Gi","storageClass":"replicated"}`,
		"external":   "true", "externalMethod": `"WholeIP"`, "sshKeys": `["ssh-ed25519 AAAA me"]`,
		"cloudInit": `"#cloud-config\npackage_update: true\npackages: [ubuntu-drivers-common, ufw]\nruncmd:\n` +
			`  - [ufw, allow, \"22,8888/tcp\"]\n  - [ufw, --force, enable]\n  - [ubuntu-drivers, install]\n  - [modprobe, nvidia]\n"`,
	})
	e.expect("virtual-machine-llm", map[string]string{"instanceType": `"u1.8xlarge"`, "gpus": gpuList(h100, 4), "external": "false"})
	const group = `{"ephemeralStorage":%q,"gpus":%s,"instanceType":%q,"maxReplicas":%d,"minReplicas":%d,"resources":{},"roles":[%q]}`
	md0 := fmt.Sprintf(group, "20Gi", "[]", "u1.medium", 10, 0, "ingress-nginx")
	e.expect("kubernetes-ml", map[string]string{
		"gpu-inference": fmt.Sprintf(group, "100Gi", gpuList(l40s, 1), "u1.large", 10, 2, "inference"),
		"gpu-training":  fmt.Sprintf(group, "200Gi", gpuList(a100, 2), "u1.4xlarge", 3, 1, "training"),
		"md0":           md0,
	}, "nodeGroups")
	e.expectHeld(sandbox.GPUs{l40s: 2, a100: 5, h100: 4})

	var service corev1.Service
	e.Get("virtual-machine-ai-workstation", &service)
	w.Output("workstation_address").Is(service.Status.LoadBalancer.Ingress[0].IP)
	w.Attr("gpu_virtual_machine.llm", "node").Is(e.Unique("host"))
	w.Attr("gpu_virtual_machine.llm", "status").Is("Running")
	w.Attr("gpu_node_pool.training", "guest_node_selector").Is(`{"node-role.kubernetes.io/training":""}`)

	writes := len(cozystack.Writes(e.Namespace))
	w.MustPlanEmpty().MustNotWarn()
	var imports strings.Builder
	for address, id := range map[string]string{
		"gpu_virtual_machine.workstation": "ai-workstation", "gpu_virtual_machine.llm": "llm",
		"gpu_node_pool.inference": "ml/gpu-inference", "gpu_node_pool.training": "ml/gpu-training",
	} {
		fmt.Fprintf(&imports, "import {\n to = %s\n id = \"%s/%s\"\n}\n", address, e.Namespace, id)
	}
	imported := example().Write("imports.tf", imports.String())
	imported.MustPlan().MustDo(map[string]string{
		"gpu_virtual_machine.workstation": "import", "gpu_virtual_machine.llm": "import", "gpu_node_pool.inference": "import", "gpu_node_pool.training": "import",
	})
	query := e.Workspace(acctest.Terraform, "").As(e.account)
	for _, kind := range []string{"gpu_virtual_machine", "gpu_node_pool"} {
		query.Write(kind+".tfquery.hcl", fmt.Sprintf("list %q \"all\" {\nprovider = gpu\nconfig { namespace = %q }\n}", kind, e.Namespace))
	}
	found := query.Run("query", "-no-color").MustSucceed().Stdout
	if strings.Count(found, "namespace="+e.Namespace) != 4 || !strings.Contains(found, "/ml/gpu-training") || !strings.Contains(found, "/llm") {
		e.t.Errorf("want the query to find both VMs and both GPU pools:\n%s", found)
	}
	if now := len(cozystack.Writes(e.Namespace)); now != writes {
		e.t.Errorf("plans made %d writes", now-writes)
	}

	w.MustDestroy()
	e.expectHeld(nil)
	e.expect("kubernetes-ml", map[string]string{"nodeGroups": `{"md0":` + md0 + `}`})
	e.expect("kubernetes-ml", map[string]string{"enabled": "true"}, "addons", "gpuOperator")
}

func testBeyondVirtualMachine(e tenant) {
	e.addGPUs(2)
	w := e.Workspace(acctest.OpenTofu, `
resource "gpu_virtual_machine" "parked" {
  name      = "parked"
  namespace = local.namespace
  running   = false
  networks  = ["lab"]
}
resource "gpu_virtual_machine" "plain" {
  name          = "plain"
  namespace     = local.namespace
  gpus          = { (local.gpu) = 1 }
  update_policy = "restart"
}`).As(e.account)
	w.MustApply()
	e.expect("vm-instance-parked", map[string]string{"running": "false", "disks": `[{"name":"parked-boot"}]`, "subnets": `[{"name":"lab"}]`})
	e.expectHeld(sandbox.GPUs{e.GPU: 1})

	const keeping = "boot_disk = { image = \"fedora\", delete_with_vm = false }\nupdate_policy"
	w.Replace("update_policy", keeping).MustRefuse("Disk cannot be kept", "virtual-machine-plain")
	w.Replace(keeping, "update_policy")
	w.Replace("= 1 }", "= 1 }\n running = false").MustRefuse("running", "VirtualMachine", "ignores running = false")

	// The service account may not restart a VirtualMachine. The next apply, with the right, finishes the job.
	w.Replace("= 1 }\n running = false", "= 2 }").Apply().MustFail("The change is stored", "`use` role")
	e.expectHeld(sandbox.GPUs{e.GPU: 1})
	w.As(e.User("user", append(cozystacksim.Tenant(e.Namespace), cozystacksim.UseRole(e.Namespace))...)).MustApply()
	e.expectHeld(sandbox.GPUs{e.GPU: 2})
}

func TestUpgrade(t *testing.T) {
	cozystack.Switch(cozystacksim.V041)
	e := newTenant(t)
	e.addGPUs(8)
	e.addApp("Kubernetes", "ml", "{}")
	w := e.Workspace(acctest.Terraform, `
resource "gpu_virtual_machine" "a" {
  name      = "a"
  namespace = local.namespace
  gpus      = { (local.gpu) = 1 }
  boot_disk = { image = "ubuntu", size = "40Gi" }
}
resource "gpu_node_pool" "p" {
  name      = "p"
  namespace = local.namespace
  cluster   = "ml"
  replicas  = 2
  gpus      = { (local.gpu) = 1 }
  disk      = { size = "50Gi" }
}`).As(e.account)
	w.MustApply()

	cozystack.Switch(cozystacksim.V15)
	w.MustRefuse("The VM stays in the state", "migration")
	acctest.Must(t, cozystack.Upgrade(t.Context(), cozystacksim.V15, e.Namespace))
	w.Replace("40Gi", "60Gi").Replace("replicas  = 2", "replicas  = 3")
	w.MustApply().MustDo(map[string]string{"gpu_virtual_machine.a": "update", "gpu_node_pool.p": "update"})
	e.expect("vm-disk-a", map[string]string{"storage": `"60Gi"`})
	e.expect("kubernetes-ml", map[string]string{"diskSize": `"50Gi"`, "ephemeralStorage": "null", "minReplicas": "3"}, "nodeGroups", "p")

	acctest.Must(t, cozystack.Upgrade(t.Context(), cozystacksim.V17, e.Namespace))
	w.MustPlanEmpty()
	w.Replace("replicas  = 3", "replicas  = 4").MustApply()
	e.expect("kubernetes-nodes-ml-p", map[string]string{"minReplicas": "4"})
	e.expectHeld(sandbox.GPUs{e.GPU: 5})

	w.MustDestroy()
	e.expectHeld(nil)
	e.expect("kubernetes-ml", map[string]string{"p": "null"}, "nodeGroups")
	if e.has("vm-disk-a") || !e.has("kubernetes-nodes-ml-md0") {
		t.Error("want the boot disk gone with its VM, and md0 kept")
	}
}
