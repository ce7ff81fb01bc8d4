package loss

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
)

func TestDeletingALineUndoesIt(t *testing.T) {
	eachPlatform(t, func(s site) {
		lines := []string{"gpus = { (local.gpu) = 1 }", `data_disks = { data = { size = "1Gi" } }`, `cloud_init = "#cloud-config"`, "running = true"}
		lines = append(lines, map[string][]string{
			"kubevirt": {
				`node_selector = { "kubernetes.io/os" = "linux" }`, `eviction_strategy = "none"`, `firmware = "uefi"`,
				`ssh_keys = ["ssh-ed25519 AAAA"]`, `ssh_user = "me"`, "external = { ports = [22] }",
			},
			"cozystack": {`instance_profile = "fedora"`, `ssh_keys = ["ssh-ed25519 AAAA"]`, "external = { ports = [22] }"},
			"gdc":       {`node_selector = { "kubernetes.io/os" = "linux" }`, `instance_profile = "windows"`, `firmware = "uefi"`},
		}[s.platform]...)
		w := s.workspace(s.vm("a", lines...), s.vm("b"))
		w.MustApply()
		data := s.volumeOf(w, "data")

		w.Config(s.vm("a")+s.vm("b")).MustRefuse("Change needs a restart", "gpus", "destroy -refresh=false")
		w.Config(s.vm("a", `update_policy = "restart"`)+s.vm("b")).MustApply().MustWarn("are kept", quoted(data))
		w.MustPlanEmpty()
		w.MustApply("-refresh-only")
		for _, line := range lines {
			attribute, _, _ := strings.Cut(line, " ")
			w.Attr(vmA, attribute).Is(w.Attr(vmB, attribute).String())
		}
		if !s.has(data) {
			s.t.Error("the data disk was not kept")
		}
	})
}

func TestOnlyALineThatWasWrittenIsUndone(t *testing.T) {
	s := onKubeVirt(t)
	const selector = `node_selector = { rack = "a" }`
	w := s.workspace(s.vm("a", "running = false"))
	w.MustApply()
	s.Patch("a", &kubevirtv1.VirtualMachine{}, `{"spec":{"template":{"spec":{"nodeSelector":{"rack":"a"}}}}}`)
	w.MustPlanEmpty()
	w.Replace("os-1", "os-2").MustRefuse("would drop settings", "node_selector")

	// Writing the value down changes nothing, so apply does not call the provider.
	w.Config(s.vm("a", "running = false", selector)).MustApply().MustDo(map[string]string{})
	w.Config(s.vm("a", "running = false")).MustApply().MustDo(map[string]string{vmA: "update"})
	w.Attr(vmA, "node_selector").Is("null")
}

func TestValuesThatApplyWouldRejectOrWiden(t *testing.T) {
	s := onKubeVirt(t)
	cases := map[string]struct{ line, want string }{
		"empty":       {"external = { ports = [22], source_ranges = [] }", "would open the ports to everyone"},
		"null":        {"external = { ports = [22], source_ranges = [null] }", "holds a null"},
		"label":       {`labels = { "kubevirt.io/nodeName" = "a" }`, "KubeVirt sets the label"},
		"annotations": {fmt.Sprintf("annotations = { a = %q }", strings.Repeat("x", 300<<10)), "the limit is 250 KiB"},
		"timeout":     {`timeouts = { create = "0s" }`, "leaves no time"},
		"gzip":        {`cloud_init = substr(base64gzip("#cloud-config\nhostname: a"), 0, 20)`, "cannot be unpacked"},
	}
	var hcl []string
	for name, c := range cases {
		hcl = append(hcl, s.vm(name, c.line))
	}
	result := s.workspace(hcl...).Plan()
	for _, c := range cases {
		result.MustFail(c.want)
	}
}

func TestAllowListThatEmptiesAtApply(t *testing.T) {
	s := onKubeVirt(t)
	w := s.workspace(`resource "terraform_data" "office" { input = ["192.0.2.0/24"] }`,
		s.vm("a", "external = { ports = [22], source_ranges = terraform_data.office.output }"))
	w.MustApply()
	w.Replace(`["192.0.2.0/24"]`, "[]").Apply().MustFail("would open the ports to everyone")
	var service corev1.Service
	if s.Get("a-external", &service); !slices.Equal(service.Spec.LoadBalancerSourceRanges, []string{"192.0.2.0/24"}) {
		t.Errorf("the Service lets in %v", service.Spec.LoadBalancerSourceRanges)
	}
	w.Replace(", source_ranges = terraform_data.office.output", "").MustPlan().MustWarn("will be open to every address")
}

func TestUnknownElementsHideNoRefusal(t *testing.T) {
	t.Parallel()
	s := newSite(t, "gdc", acctest.Terraform)
	s.Apply(fmt.Sprintf("{apiVersion: %s, kind: Kubernetes, metadata: {name: main}, spec: {}}", cozystacksim.Apps))
	result := s.workspace(`
resource "terraform_data" "late" { input = "late" }
resource "gpu_node_pool" "a" {
  name        = "a"
  namespace   = local.namespace
  cluster     = "main"
  platform    = "cozystack"
  node_labels = { a = terraform_data.late.output }
}`, s.vm("a", `ssh_keys = ["ssh-ed25519 ${terraform_data.late.output}"]`)).Plan()
	result.MustFail("gdc cannot honour ssh_keys")
	result.MustFail("cozystack cannot honour node_labels")
}

func TestEncodedUserDataReachesTheGuestAsText(t *testing.T) {
	s := onKubeVirt(t)
	const text = "#cloud-config\npackages: [a]\n"
	w := s.workspace(s.vm("a", "running = false", fmt.Sprintf("cloud_init = base64gzip(%q)", text)),
		s.vm("b", "running = false", fmt.Sprintf("cloud_init_wo = base64encode(%q)", text), "cloud_init_wo_version = 1"))
	w.MustApply()
	w.MustPlanEmpty()
	for _, name := range []string{"a-cloud-init", "b-cloud-init"} {
		var secret corev1.Secret
		if s.Get(name, &secret); string(secret.Data["userdata"]) != text {
			t.Errorf("Secret %s holds %q", name, secret.Data["userdata"])
		}
	}
}

func TestImageAddressesAreNeverRepeated(t *testing.T) {
	s := onKubeVirt(t)
	const token = "s3cr3t"
	kubevirt.OnImport(func(dv *cdiv1.DataVolume, outcome *kubevirtsim.Import) {
		if dv.Namespace == s.Namespace {
			outcome.Failure = "cannot get " + dv.Spec.Source.HTTP.URL
		}
	})
	vm := func(platform, address string) string {
		s.platform = platform
		return s.vm(platform, fmt.Sprintf("boot_disk = { image = sensitive(var.%s) }", address), `timeouts = { create = "4s" }`)
	}
	w := s.workspace().Write("variables.tf", fmt.Sprintf(`
variable "spaced" { default = "https://images.example/os?token=%[1]s " }
variable "bare" { default = "images.example/os?token=%[1]s" }
variable "good" { default = "https://images.example/os?token=%[1]s" }`, token))
	for _, hcl := range []string{vm("kubevirt", "spaced"), vm("kubevirt", "bare") + vm("cozystack", "bare") + vm("gdc", "bare")} {
		result := w.Config(hcl).Plan()
		result.MustFail("boot_disk.image")
		mustNotSay(t, result, token)
	}
	result := w.Config(vm("kubevirt", "good")).Apply()
	result.MustFail("cannot get (value not shown)")
	mustNotSay(t, result, token)
}

func TestDestroyPastARefusal(t *testing.T) {
	s := onKubeVirt(t)
	w := s.workspace(s.vm("a"), s.vm("b", `data_disks = { data = { size = "1Gi" } }`))
	w.MustApply()
	s.Patch("b-data", &corev1.PersistentVolumeClaim{}, `{"spec":{"resources":{"requests":{"storage":"1Ti"}}}}`)
	result := w.Config(s.vm("a", "cpu = 4") + s.vm("b", `data_disks = { data = { size = "1Gi" } }`)).Destroy()
	result.MustFail("Change needs a restart", "terraform destroy -refresh=false")
	result.MustFail("cannot shrink", "terraform destroy -refresh=false")
	w.MustDestroy("-refresh=false")
	if s.Exists("a", &kubevirtv1.VirtualMachine{}) || s.Exists("b", &kubevirtv1.VirtualMachine{}) {
		t.Error("a VM is left")
	}
}
