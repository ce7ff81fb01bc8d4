package vm

import (
	"fmt"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/statecheck"
	"github.com/hashicorp/terraform-plugin-testing/terraform"
	"github.com/hashicorp/terraform-plugin-testing/tfjsonpath"
	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/acctest/inprocess"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// Each step also checks that the next plan is empty.
func TestCycle(t *testing.T) {
	for _, cli := range []acctest.CLI{acctest.Terraform, acctest.OpenTofu} {
		t.Run(string(cli), func(t *testing.T) {
			env := newEnv(t)
			withGPUs := func(count int) string {
				return fmt.Sprintf("locals {\nnamespace = %q\ngpu = %q\n}\n", env.Namespace, env.GPU) + config(fmt.Sprintf(`
					gpus          = { (local.gpu) = %d }
					memory        = "16384Mi"
					update_policy = "restart"`, count))
			}
			holds := func(count int64) resource.TestCheckFunc {
				return func(*terraform.State) error {
					same(t, "GPUs held", heldGPUs(env), count)
					return nil
				}
			}
			inPlace := resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{plancheck.ExpectResourceAction(address, plancheck.ResourceActionUpdate)}}
			is := func(attribute, value string) statecheck.StateCheck {
				return statecheck.ExpectKnownValue(address, tfjsonpath.New(attribute), knownvalue.StringExact(value))
			}
			inprocess.Test(t, env, cli, resource.TestCase{
				CheckDestroy: holds(0),
				Steps: []resource.TestStep{
					{
						Config: withGPUs(2), Check: holds(2),
						ConfigStateChecks: []statecheck.StateCheck{
							is("status", "Running"), is("node", env.Unique("a")), is("platform", "kubevirt"), is("owner", env.Owner), is("memory", "16384Mi"),
						},
					},
					{Config: withGPUs(4), ConfigPlanChecks: inPlace, Check: holds(4)},
					{
						PreConfig: func() {
							env.Patch("vm", &kubevirtv1.VirtualMachine{}, `{"spec":{"template":{"spec":{"domain":{"cpu":{"cores":7}}}}}}`)
						},
						Config: withGPUs(4), ConfigPlanChecks: inPlace,
					},
					{
						ResourceName: address, ImportState: true, ImportStateVerify: true, ImportStateId: env.Namespace + "/vm",
						// The cluster stores neither a spelling nor a policy.
						ImportStateVerifyIgnore: []string{"memory", "update_policy"},
					},
				},
			})
		})
	}
}

func TestEveryAttributeReachesTheCluster(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) {
		env := acctest.Shared(t)
		vgpu := env.GPU + "-12Q"
		env.AddNodes(sandbox.Node{
			Name: env.Unique("a"), GPUs: sandbox.GPUs{env.GPU: 8, vgpu: 2}, Hugepages: map[string]string{"1Gi": "64Gi"},
			Labels: map[string]string{"rack": "r1", "cpumanager": "true", "kubevirt.io/cpumanager": "true"},
			Taints: []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}},
		})
		env.Apply(existingClaim("corpus"))
		w := env.Workspace(cli, config(`
			gpus              = { (local.gpu) = 2, "${local.gpu}-12Q" = 1, "nvidia.com/unused" = 0 }
			instance_profile  = "windows.11"
			dedicated_cpus    = true
			hugepages         = "1Gi"
			firmware          = "uefi_secure_boot"
			boot_disk         = { image = "https://images.example.com/ubuntu.qcow2", size = "204800Mi", storage_class = "replicated" }
			data_disks        = { scratch = { size = "2Ti" }, corpus = { pvc = "corpus", read_only = true } }
			cloud_init        = "#cloud-config\nhostname: $${x}\n"
			ssh_keys          = ["ssh-ed25519 AAAA one\n"]
			networks          = ["storage", "infra/rdma"]
			external          = { ports = [8888, 22], source_ranges = ["192.0.2.0/24"] }
			node_selector     = { rack = "r1" }
			tolerations       = [{ key = "nvidia.com/gpu", operator = "Exists" }]
			eviction_strategy = "none"
			labels            = { team = "ml", absent = null }
			annotations       = { note = "a: b\n\"c\"" }`))
		w.MustApply().MustNotWarn()
		same(t, "drift", w.MustPlanEmpty().Drift, nil)

		vm, vmi := storedVM(env, "vm"), instanceOf(env)
		domain := vmi.Spec.Domain
		same(t, "GPUs", domain.Devices.GPUs, []kubevirtv1.GPU{{Name: "gpu1", DeviceName: env.GPU}, {Name: "gpu2", DeviceName: env.GPU}, {Name: "gpu3", DeviceName: vgpu}})
		same(t, "dedicated, secure boot, SMM", []bool{domain.CPU.DedicatedCPUPlacement, *domain.Firmware.Bootloader.EFI.SecureBoot, *domain.Features.SMM.Enabled}, []bool{true, true, true})
		same(t, "settings",
			[]string{domain.Memory.Hugepages.PageSize, vm.Spec.Preference.Name, string(*vmi.Spec.EvictionStrategy), vmi.Labels["team"], vm.Annotations["note"]},
			[]string{"1Gi", "windows.11", "None", "ml", "a: b\n\"c\""})
		same(t, "the profile's sockets", []uint32{domain.CPU.Sockets, domain.CPU.Cores}, []uint32{2, 1})
		same(t, "the profile's bus", domain.Devices.Disks[0].Disk.Bus, kubevirtv1.DiskBusSATA)
		same(t, "networks", []string{vmi.Spec.Networks[1].Multus.NetworkName, vmi.Spec.Networks[2].Multus.NetworkName}, []string{"storage", "infra/rdma"})
		same(t, "boot source", vm.Spec.DataVolumeTemplates[0].Spec.Source.HTTP.URL, "https://images.example.com/ubuntu.qcow2")
		same(t, "boot class", *bootClaim(env).Spec.StorageClassName, "replicated")
		same(t, "corpus is read-only", domain.Devices.Disks[1].Disk.ReadOnly, true)
		same(t, "cloud-init", secret(env, "vm-cloud-init"), map[string]string{"userdata": "#cloud-config\nhostname: ${x}\n"})
		same(t, "keys", secret(env, "vm-ssh-boot"), map[string]string{"key0000": "ssh-ed25519 AAAA one"})
		same(t, "agent's user", vmi.Spec.AccessCredentials[1].SSHPublicKey.PropagationMethod.QemuGuestAgent.Users, []string{"ubuntu"})

		var service corev1.Service
		env.Get("vm-external", &service)
		same(t, "ports", []int32{service.Spec.Ports[0].Port, service.Spec.Ports[1].Port}, []int32{22, 8888})
		same(t, "sources", service.Spec.LoadBalancerSourceRanges, []string{"192.0.2.0/24"})
		same(t, "the Service selects the pod", service.Spec.Selector["gpuplan.io/vm"], vmi.Labels["gpuplan.io/vm"])
		w.Attr(address, "external_address").Is(service.Status.LoadBalancer.Ingress[0].IP)
		w.Attr(address, "ip_addresses", "0").Is(vmi.Status.Interfaces[0].IP)
		w.Attr(address, "data_disks", "scratch", "storage_class").Is("standard")

		// Each dependent that is lost comes back, without a restart.
		env.Delete("vm-cloud-init", &corev1.Secret{})
		env.Delete("vm-external", &corev1.Service{})
		env.Patch("vm-ssh-agent", &corev1.Secret{}, `{"stringData":{"intruder":"ssh-rsa BBBB"}}`)
		w.MustApply().MustDo(updates())
		w.MustPlanEmpty()
		same(t, "keys", secret(env, "vm-ssh-agent"), map[string]string{"key0000": "ssh-ed25519 AAAA one"})
		same(t, "instance", instanceOf(env).UID, vmi.UID)

		// A new owner changes labels only, on all of the VM's objects.
		w.Env["GPU_OWNER"] = "heir"
		w.MustApply().MustDo(updates())
		w.MustPlanEmpty()
		same(t, "instance", instanceOf(env).UID, vmi.UID)
		same(t, "disk's owner", claim(env, "vm-scratch").Labels["gpuplan.io/owner"], "heir")

		w.MustDestroy().MustWarn("are kept", "scratch (2Ti")
		same(t, "left behind", []bool{env.Exists("vm-cloud-init", &corev1.Secret{}), env.Exists("vm-ssh-agent", &corev1.Secret{}), env.Exists("vm-external", &service)}, make([]bool, 3))
		claim(env, "corpus")
	})
}

func existingClaim(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
  spec: {accessModes: [ReadWriteOnce], storageClassName: standard, resources: {requests: {storage: 1Gi}}}}`, name)
}

func TestInstanceTypes(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	env.Apply(fmt.Sprintf(`{apiVersion: instancetype.kubevirt.io/v1beta1, kind: VirtualMachineInstancetype, metadata: {name: big},
  spec: {cpu: {guest: 4}, memory: {guest: 8Gi}, gpus: [{name: a, deviceName: %[1]s}, {name: b, deviceName: %[1]s}]}}`, env.GPU))
	w := env.Workspace(acctest.Terraform, config(`instance_type = "u1.larg"`))
	w.MustRefuse("instance_type", "u1.large")
	w.Config(config(`instance_type = "big"`)).MustRefuse("gpus", "brings its own GPUs")

	w.Config(config("instance_type = \"big\"\ngpus = {}")).MustApply()
	w.MustPlanEmpty()
	same(t, "GPUs held", heldGPUs(env), 2)
	w.Attr(address, "cpu").Is("null")

	w.Config(config("update_policy = \"restart\"")).MustApply()
	w.MustPlanEmpty()
	same(t, "GPUs held", heldGPUs(env), 1)
	w.Attr(address, "instance_type").Is("null")

	env.Patch("vm", &kubevirtv1.VirtualMachine{}, `{"spec":{"template":{"spec":{"domain":{"cpu":{"model":"host-passthrough"}}}}}}`)
	env.Patch(env.Unique("a"), &corev1.Node{}, `{"metadata":{"labels":{"cpumanager":"true","kubevirt.io/cpumanager":"true"}}}`)
	w.Config(config("instance_type = \"u1.large\"\ndedicated_cpus = true\nupdate_policy = \"restart\"")).MustApply()
	domain := instanceOf(env).Spec.Domain
	same(t, "memory and CPU model", []string{domain.Memory.Guest.String(), domain.CPU.Model}, []string{"8Gi", "host-passthrough"})
	same(t, "dedicated", domain.CPU.DedicatedCPUPlacement, true)

	// This is what KubeVirt's "expand" policy does to the VM.
	env.Patch("vm", &kubevirtv1.VirtualMachine{}, `{"spec":{"instancetype":null,"template":{"spec":{"domain":{"cpu":{"sockets":2},"memory":{"guest":"8Gi"}}}}}}`)
	w.MustPlanEmpty()
}

func TestUnknownProviderBlock(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) {
		env := newEnv(t)
		w := env.Workspace(cli, fmt.Sprintf(`
			resource "terraform_data" "cluster" { input = %q }
			provider "gpu" { config_path = terraform_data.cluster.output }
			`, env.Cluster.Kubeconfig)+config(""))
		delete(w.Env, "KUBE_CONFIG_PATH")
		w.MustApply().MustWarn("GPU capacity not checked", "provider block")
		w.Attr(address, "status").Is("Running")
		w.MustPlanEmpty()

		w.MustApply("-replace=terraform_data.cluster").MustDo(map[string]string{"terraform_data.cluster": "replace"}).MustWarn("Not refreshed")
	})
}

func TestNestedValuesMayBeUnknownOrNull(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) {
		env := newEnv(t)
		w := env.Workspace(cli, `
			variable "port" { default = 22 }
			resource "terraform_data" "later" {
				input = {
					boot  = { image = "docker://example.com/fedora:42", size = null }
					disk  = { size = "${var.port}Gi", pvc = null }
					port  = var.port
					key   = "ssh-ed25519 AAAA"
					taint = { key = "first", operator = "Exists" }
				}
			}`+"\n"+config(`
			boot_disk   = terraform_data.later.output.boot
			data_disks  = { a = terraform_data.later.output.disk }
			external    = { ports = [terraform_data.later.output.port], source_ranges = null }
			ssh_keys    = [null, terraform_data.later.output.key]
			networks    = null
			tolerations = [terraform_data.later.output.taint, { key = terraform_data.later.output.taint.key }, { key = "third", value = "x" }]`))
		w.MustApply().MustWarn("GPU capacity not checked", "tolerations")
		w.MustPlanEmpty()
		w.Attr(address, "boot_disk", "size").Is("32Gi")
		w.Attr(address, "ssh_user").Is("fedora")

		// An unknown source may be another one, so the plan says that apply may stop.
		w.Var("port", "2222").MustPlan().MustWarn("Apply may stop", "The boot_disk of")
		before := instanceOf(env).UID
		w.MustApply()
		w.MustPlanEmpty()
		same(t, "instance", instanceOf(env).UID, before)
		w.Attr(address, "external", "ports", "0").Is(2222)
		same(t, "disk", claim(env, "vm-a").Spec.Resources.Requests.Storage().String(), "2222Gi")
	})
}
