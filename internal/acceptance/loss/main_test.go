// Package loss tests that a plan which passes loses nothing that it did not name, on every platform.
package loss

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hypershiftsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
)

const (
	vmA = "gpu_virtual_machine.a"
	vmB = "gpu_virtual_machine.b"

	image      = `image = "https://images.example/os-1.img"`
	cannotMake = "Replacement cannot be made"
)

var kubevirt = kubevirtsim.New(kubevirtsim.Options{})

func TestMain(m *testing.M) {
	acctest.Main(m, kubevirt, cozystacksim.New(cozystacksim.Options{Release: cozystacksim.V16}), gdcsim.New(), hypershiftsim.New())
}

// site is a namespace with one node of two GPUs, and the platform that its VMs use.
type site struct {
	*acctest.Env
	t        *testing.T
	platform string
	cli      acctest.CLI
}

func newSite(t *testing.T, platform string, cli acctest.CLI) site {
	t.Helper()
	env := acctest.Shared(t)
	env.AddNodes(sandbox.Node{Name: env.Unique("host"), GPUs: sandbox.GPUs{env.GPU: 2}})
	return site{env, t, platform, cli}
}

func onKubeVirt(t *testing.T) site {
	t.Parallel()
	return newSite(t, "kubevirt", acctest.Terraform)
}

// eachPlatform also shares the platforms out between the two CLIs.
func eachPlatform(t *testing.T, test func(site)) {
	t.Parallel()
	for platform, cli := range map[string]acctest.CLI{"kubevirt": acctest.OpenTofu, "cozystack": acctest.Terraform, "gdc": acctest.Terraform} {
		t.Run(platform, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, platform, cli))
		})
	}
}

func (s site) workspace(hcl ...string) *acctest.Workspace {
	return s.Workspace(s.cli, strings.Join(hcl, "\n"))
}

// vm is the resource of that name. It has these lines, and usual values for the attributes that they leave out.
func (s site) vm(resource string, lines ...string) string {
	body := "\n" + strings.Join(lines, "\n")
	usual := []string{fmt.Sprintf("name = %q", resource), "namespace = local.namespace", "boot_disk = { " + image + " }",
		`timeouts = { create = "90s", update = "90s", delete = "90s" }`}
	if !strings.Contains(body, "\ninstance_type =") {
		usual = append(usual, "cpu = 2", `memory = "4Gi"`)
	}
	for _, line := range usual {
		if attribute, _, _ := strings.Cut(line, "="); !strings.Contains(body, "\n"+attribute+"=") {
			body += "\n" + line
		}
	}
	return fmt.Sprintf("resource \"gpu_virtual_machine\" %q {\nplatform = %q%s\n}\n", resource, s.platform, body)
}

// volume is a PVC as it was at one time.
type volume struct {
	name string
	uid  types.UID
}

// volumeOf finds a disk of resource a.
func (s site) volumeOf(w *acctest.Workspace, key string) volume {
	s.t.Helper()
	name := w.Attr(vmA, "volume_names", key).String()
	var claim corev1.PersistentVolumeClaim
	s.Await("PVC "+name, func() bool { return s.Exists(name, &claim) })
	return volume{name, claim.UID}
}

func (s site) has(v volume) bool {
	var claim corev1.PersistentVolumeClaim
	return s.Exists(v.name, &claim) && claim.UID == v.uid && claim.DeletionTimestamp == nil
}

// mustKeep first waits for a disk that was deleted at the same time, so that the garbage collector has had its turn.
func (s site) mustKeep(deleted volume, kept ...volume) {
	s.t.Helper()
	s.Await(deleted.name+" to go", func() bool { return !s.has(deleted) })
	for _, v := range kept {
		if !s.has(v) {
			s.t.Fatalf("PVC %s has gone", v.name)
		}
	}
}

func (s site) applyFile(path string) {
	s.t.Helper()
	manifests, err := os.ReadFile(path)
	acctest.Must(s.t, err)
	for manifest := range strings.SplitSeq(strings.ReplaceAll(string(manifests), "nvidia.com/H100_94GB", s.GPU), "\n---\n") {
		s.Apply(manifest)
	}
}

func (s site) importBlock(address, name string) string {
	return fmt.Sprintf("import {\nto = %s\nid = \"%s/%s\"\n}\n", address, s.Namespace, name)
}

func quoted(v volume) string { return fmt.Sprintf("%q", v.name) }

func mustNotSay(t *testing.T, result *acctest.Result, text string) {
	t.Helper()
	if strings.Contains(result.String(), text) {
		t.Fatalf("want no %q from %s", text, result)
	}
}

// mustFailAt finds an error of one resource among those of many.
func mustFailAt(result *acctest.Result, address string, texts ...string) {
	result.MustFail(append(texts, "\n"+address+" ")...)
}
