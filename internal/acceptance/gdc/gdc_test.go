package gdc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
)

const address = "gpu_virtual_machine.a"

func TestMain(m *testing.M) { acctest.Main(m, kubevirtsim.New(kubevirtsim.Options{}), gdcsim.New()) }

type site struct {
	*acctest.Env
	t *testing.T
}

// newSite has one node with two GPUs of that name, or of the test's own.
func newSite(t *testing.T, gpu string) site {
	t.Parallel()
	env := acctest.Shared(t)
	env.GPU = cmp.Or(gpu, env.GPU)
	env.AddNodes(sandbox.Node{Name: env.Unique("host"), GPUs: sandbox.GPUs{env.GPU: 2}, Hugepages: map[string]string{"1Gi": "64Gi"}})
	return site{env, t}
}

// expect compares fields of an object's spec with JSON.
func (s site) expect(kind sandbox.CRD, name string, want map[string]string) {
	s.t.Helper()
	object := kind.Object()
	s.Get(name, object)
	for key, value := range want {
		field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", key)
		if got, _ := json.Marshal(field); string(got) != value {
			s.t.Errorf("%s %s has %s = %s, want %s", kind.Kind, name, key, got, value)
		}
	}
}

func (s site) pods(vm string) []corev1.Pod {
	var pods corev1.PodList
	s.List(&pods, client.MatchingLabels{"kubevirt/vm": vm})
	return pods.Items
}

// guest returns the VM's pod, which must run with that many GPUs.
func (s site) guest(vm string, gpus int64) corev1.Pod {
	s.t.Helper()
	pods := s.pods(vm)
	if len(pods) != 1 || pods[0].Status.Phase != corev1.PodRunning {
		s.t.Fatalf("%s has the pods %v, want one that runs", vm, pods)
	}
	if held := pods[0].Spec.Containers[0].Resources.Limits[corev1.ResourceName(s.GPU)]; held.Value() != gpus {
		s.t.Errorf("%s has %d GPUs, want %d", vm, held.Value(), gpus)
	}
	return pods[0]
}

func (s site) importBlock(to, name string) string {
	return fmt.Sprintf("import {\n to = %s\n id = \"%s/%s\"\n}\n", to, s.Namespace, name)
}

// vm is the HCL of a VM with these further lines, and with a size and a boot disk unless they have one.
func vm(name string, lines ...string) string {
	body := strings.Join(lines, "\n")
	if !strings.Contains(body, "boot_disk") {
		body += "\nboot_disk = { image = \"docker://example.com/os\" }"
	}
	if !strings.Contains(body, "instance_type") {
		body += "\ncpu = 2\nmemory = \"8Gi\""
	}
	return fmt.Sprintf("resource \"gpu_virtual_machine\" %[1]q {\nname = %[1]q\nnamespace = local.namespace\n%s\n}\n", name, body)
}

func TestExample(t *testing.T) {
	const inference = "gpu_virtual_machine.inference"
	s := newSite(t, "nvidia.com/gpu-vm-NVIDIA_L4")
	example := func() *acctest.Workspace {
		return s.Example(acctest.Terraform, "guides/google-distributed-cloud").Var("namespace", s.Namespace)
	}
	w := example()
	w.MustApply().MustNotWarn()
	s.expect(gdcsim.VirtualMachines, "inference", map[string]string{
		"osType": `"Linux"`, "compute": `{"cpu":{"vcpus":8},"memory":{"capacity":"32Gi"}}`, "runningState": "null",
		"gpu":        `{"model":"nvidia.com/gpu-vm-NVIDIA_L4","quantity":2}`,
		"disks":      `[{"autoDelete":true,"boot":true,"virtualMachineDiskName":"inference-boot"}]`,
		"interfaces": `[{"default":true,"name":"eth0","networkName":"pod-network"}]`,
		"cloudInit":  `{"noCloud":{"secretRef":{"name":"inference-cloud-init"}}}`,
	})
	s.expect(gdcsim.VirtualMachineDisks, "inference-boot", map[string]string{
		"size": `"100Gi"`, "source": `{"http":{"url":"https://cloud-images.ubuntu.com/noble/current/noble-server-cloudimg-amd64.img"}}`,
	})
	pod := s.guest("inference", 2)
	if pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution == nil {
		t.Error("the VM has no placement hint")
	}
	w.Output("addresses", "0").Is(pod.Status.PodIP)
	w.Attr(inference, "platform").Is("gdc")
	w.Attr(inference, "node").Is(s.Unique("host"))
	w.MustPlanEmpty()
	example().Write("import.tf", s.importBlock(inference, "inference")).MustPlan().MustDo(map[string]string{inference: "import"})

	w.MustDestroy()
	if len(s.pods("inference")) > 0 || s.Exists("inference-boot", gdcsim.VirtualMachineDisks.Object()) || s.Exists("inference-cloud-init", &corev1.Secret{}) {
		t.Error("destroy left the pod, the boot disk or the Secret")
	}
}

func TestChanges(t *testing.T) {
	s := newSite(t, "")
	w := s.Workspace(acctest.OpenTofu, vm("a", `
gpus          = { (local.gpu) = 1 }
boot_disk     = { image = "docker://example.com/os", size = "40Gi" }
data_disks    = { keep = { size = "1Gi" }, temp = { size = "1Gi", delete_with_vm = true } }
cloud_init    = "#cloud-config\nhostname: one\n"
update_policy = "refuse"`))
	w.MustApply()
	first := s.guest("a", 1)

	s.Patch("a-cloud-init", &corev1.Secret{}, `{"stringData": {"userdata": "drift"}}`)
	w.Replace("hostname: one", "hostname: two").MustApply()
	var secret corev1.Secret
	if s.Get("a-cloud-init", &secret); string(secret.Data["userdata"]) != "#cloud-config\nhostname: two\n" || s.guest("a", 1).UID != first.UID {
		t.Errorf("want new cloud-init without a restart, got %q", secret.Data)
	}

	w.Replace("= 1 }", "= 2 }").Replace(`"refuse"`, `"next_start"`).MustRefuse("next_start", "gdc")
	w.Replace(`"next_start"`, `"restart"`).Replace("40Gi", "50Gi").MustRefuse("cannot grow to 50Gi", "gdc")
	// The second GPU is the node's last, so this fits only as the VM's own is credited.
	w.Replace("50Gi", "40Gi").Replace("cpu = 2", "cpu = 2\nnetworks = [\"vlan\"]\nhugepages = \"1Gi\"\nfirmware = \"uefi\"").MustApply()
	s.guest("a", 2)
	s.expect(gdcsim.VirtualMachines, "a", map[string]string{
		"runningState": "null", "firmware": `{"bootloader":{"enableSecureBoot":false,"type":"uefi"}}`,
		"compute":    `{"advancedCompute":{"hugePageSize":"1Gi"},"cpu":{"vcpus":2},"guaranteed":true,"memory":{"capacity":"8Gi"}}`,
		"interfaces": `[{"default":true,"name":"eth0","networkName":"pod-network"},{"name":"eth1","networkName":"vlan"}]`,
	})

	// An unset running leaves the power alone.
	s.Patch("a", gdcsim.VirtualMachines.Object(), `{"spec": {"runningState": "Stopped"}}`)
	s.Await("the VM to stop", func() bool { return len(s.pods("a")) == 0 })
	w.MustPlan().MustDo(map[string]string{})
	w.Replace("cpu = 2", "cpu = 2\nrunning = true").MustApply()
	s.guest("a", 2)

	w.Replace("example.com/os", "example.com/other").MustApply().MustDo(map[string]string{address: "replace"}).MustWarn("A kept disk comes back", "a-keep")
	s.expect(gdcsim.VirtualMachineDisks, "a-boot", map[string]string{"source": `{"registry":{"url":"docker://example.com/other"}}`})
	w.MustDestroy()
	for name, want := range map[string]bool{"a-boot": false, "a-temp": false, "a-keep": true} {
		if s.Exists(name, gdcsim.VirtualMachineDisks.Object()) != want {
			t.Errorf("after destroy, %s exists: %t", name, !want)
		}
	}
}

func TestRefusalsAndWaits(t *testing.T) {
	s := newSite(t, "")
	s.Apply(fmt.Sprintf(`{apiVersion: vm.cluster.gke.io/v1, kind: VirtualMachineType, metadata: {name: large},
spec: {cpu: {vcpus: 8}, memory: {capacity: 32Gi}, gpu: {model: %s, quantity: 3}}}`, s.GPU))
	w := s.Workspace(acctest.Terraform,
		vm("mixed", `gpus = { (local.gpu) = 1, "nvidia.com/other" = 1 }`)+
			vm("keys", `ssh_keys = ["ssh-ed25519 AAAA"]`)+
			vm("profile", `instance_profile = "ubuntu"`)+
			vm("named", `boot_disk = { image = "ubuntu" }`)+
			vm("beside", `instance_type = "large"`, `gpus = { (local.gpu) = 1 }`)+
			vm("typed", `instance_type = "large"`))
	refused := w.Plan()
	for _, texts := range [][]string{
		{"one model", "nvidia.com/other"}, {"ssh_keys", "gdc"}, {`"ubuntu"`, "osType"}, {"cannot boot such an image"},
		{"GPUs from VirtualMachineType large"}, {"GPU request does not fit", "typed needs 3"},
	} {
		refused.MustFail(texts...)
	}

	const brief = `timeouts = { create = "16s" }`
	failed := w.Config(vm("big", brief, `gpus = { (local.gpu) = 3 }`, `capacity_check = "off"`) + vm("diskless", brief, `boot_disk = { pvc = "missing" }`)).Apply()
	failed.MustFail("big", "Insufficient "+s.GPU)
	failed.MustFail("diskless", "MachineDiskNotFound", `"missing"`)
}

// TestImport also takes over a VM that the platform restarts for any change, a new label included.
func TestImport(t *testing.T) {
	for _, autoRestart := range []string{"false", "true"} {
		t.Run("auto-restart "+autoRestart, func(t *testing.T) {
			s := newSite(t, "")
			manifest, err := os.ReadFile("testdata/virtualmachine.yaml")
			acctest.Must(t, err)
			// No pod can ask for the manifest's model, which has no domain.
			s.Apply(strings.NewReplacer("team-a", s.Namespace, "vm-a100", s.GPU, "Change: false", "Change: "+autoRestart,
				"autoDelete: true", "autoDelete: true, driver: sata", "default: true", "default: true, ipAddresses: [10.0.0.9/24]",
			).Replace(string(manifest)) + "  guestEnvironment: {}\n")
			s.Await("the VM to run", func() bool {
				object := gdcsim.VirtualMachines.Object()
				s.Get("edge", object)
				state, _, _ := unstructured.NestedString(object.Object, "status", "state")
				return state == "Running"
			})
			first := s.guest("edge", 1)

			w := s.Workspace(acctest.Terraform, s.importBlock(address, "edge"))
			w.MustPlan("-generate-config-out=generated.tf")
			w.MustChangeOnly(address, "owner")
			w.MustApply()
			w.MustPlanEmpty()
			if s.guest("edge", 1).UID != first.UID {
				t.Error("the import restarted the VM")
			}

			w.Write("generated.tf", strings.NewReplacer(`GB" = 1`, `GB" = 2`, `"refuse"`, `"restart"`).Replace(w.Read("generated.tf"))).MustApply()
			s.guest("edge", 2)
			s.expect(gdcsim.VirtualMachines, "edge", map[string]string{
				"autoRestartOnConfigurationChange": autoRestart, "guestEnvironment": "{}", "runningState": "null",
				"disks":      `[{"autoDelete":true,"boot":true,"driver":"sata","virtualMachineDiskName":"edge-boot"}]`,
				"interfaces": `[{"default":true,"ipAddresses":["10.0.0.9/24"],"name":"eth0","networkName":"pod-network"}]`,
			})
		})
	}
}

// GPU names are checked only when they change.
func TestImportTakesAModelThatNoNodeHas(t *testing.T) {
	s := newSite(t, "")
	manifest, err := os.ReadFile("testdata/virtualmachine.yaml")
	acctest.Must(t, err)
	s.Apply(strings.ReplaceAll(string(manifest), "team-a", s.Namespace))
	w := s.Workspace(acctest.OpenTofu, s.importBlock(address, "edge"))
	w.MustPlan("-generate-config-out=generated.tf")
	w.MustChangeOnly(address, "owner")
	w.MustApply()
	w.MustPlanEmpty()
	w.Attr(address, "gpus", "vm-a100").Is(1)
}
