// Package faults runs every resource type, on every platform, through a proxy that injects faults.
// One workspace holds them all, so that each scenario costs a few commands and not a few for each.
//
// GPU_FAULTS=all adds more seeds, and kills at every write and not just at the first. `make test-faults` sets it.
package faults

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/clusterapisim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/faultproxy"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcgpusim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hypershiftsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/nvidiasim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/pluginsim"
)

var (
	capi       = clusterapisim.New(clusterapisim.V1Beta2)
	exhaustive = os.Getenv("GPU_FAULTS") == "all"
	startList  sync.Once
)

func TestMain(m *testing.M) {
	acctest.Main(m,
		kubevirtsim.New(kubevirtsim.Options{}), cozystacksim.New(cozystacksim.Options{Release: cozystacksim.V16}), gdcsim.New(),
		hypershiftsim.New(), capi, nvidiasim.New(nvidiasim.Options{SandboxWorkloads: true}), gdcgpusim.New(), pluginsim.New())
}

// site is a subject's namespace, and the node of the same name.
type site struct {
	*acctest.Env
	t *testing.T
}

// member is a subject at its site.
type member struct {
	subject
	site
	// disks are the claims that the last check found.
	disks map[string]types.UID
}

// isAddressedBy reports whether a request's path is the member's own.
func (m *member) isAddressedBy(r faultproxy.Request) bool {
	return slices.Contains(strings.Split(r.Path, "/"), m.Namespace) ||
		slices.ContainsFunc(m.alsoWrites, func(part string) bool { return strings.Contains(r.Path, part) })
}

// fleet is a workspace with some members, behind a proxy.
type fleet struct {
	*acctest.Workspace
	t       *testing.T
	env     *acctest.Env
	proxy   *faultproxy.Proxy
	members []*member
}

// all is for tests that take turns, as the resources that prepare nodes share settings of the whole cluster.
func all(subject) bool { return true }

func hasObject(s subject) bool { return s.object.Kind != "" }

func isNodeGroup(s subject) bool { return s.address() == "gpu_node_pool.cozystack" }

// leavesParts is true where nothing in the cluster deletes the other parts once the object has gone.
func leavesParts(s subject) bool { return s.object.Kind == "VMInstance" || s.template.Kind != "" }

func newFleet(t *testing.T, cli acctest.CLI, include func(subject) bool) *fleet {
	t.Helper()
	env := acctest.Shared(t)
	startList.Do(func() {
		env.Apply(`{apiVersion: kubevirt.io/v1, kind: KubeVirt, metadata: {name: kubevirt, namespace: kubevirt},
			spec: {configuration: {permittedHostDevices: {pciHostDevices: [{pciVendorSelector: "8086:56c0", resourceName: intel.com/flex}]}}}}`)
	})
	var members []*member
	for _, s := range subjects {
		if include(s) {
			m := &member{subject: s, site: site{acctest.Shared(t), t}}
			m.prepare(m.site)
			members = append(members, m)
		}
	}
	return fleetOf(t, env, cli, "a", members)
}

func fleetOf(t *testing.T, env *acctest.Env, cli acctest.CLI, name string, members []*member) *fleet {
	t.Helper()
	var hcl strings.Builder
	fmt.Fprintf(&hcl, "locals {\n  name = %q\n  updated = false\n}\n", name)
	for _, m := range members {
		body := strings.NewReplacer("NAMESPACE", m.Namespace, "RESOURCE", m.GPU).Replace(m.body)
		fmt.Fprintf(&hcl, "resource %q %q {\n%s\n}\n", m.kind, m.label, body)
	}
	proxy := faultproxy.Start(t, env.Cluster.Identity)
	w := env.Workspace(cli, hcl.String()).As(proxy.Identity)
	// A member that is held up must not keep another from starting.
	w.Env["TF_CLI_ARGS_apply"] = fmt.Sprint("-parallelism=", len(members)+1)
	return &fleet{Workspace: w, t: t, env: env, proxy: proxy, members: members}
}

// begin makes the next apply, with the arguments that it returns, go to a stage.
func (f *fleet) begin(stage int) (args []string) {
	switch stage {
	case updated:
		f.Replace("updated = false", "updated = true")
	case destroyed:
		return []string{"-destroy"}
	}
	return nil
}

var importCommand = regexp.MustCompile(`terraform import '(\w+)\.NAME' '(.+)'`)

// finish applies, and if that fails, does what its errors say and applies again.
func (f *fleet) finish(args ...string) {
	f.t.Helper()
	f.proxy.Inject(nil)
	result := f.Apply(args...)
	if result.ExitCode == 0 {
		return
	}
	var imports strings.Builder
	for _, failure := range result.Errors {
		command := importCommand.FindStringSubmatch(failure.Detail)
		if command == nil || !strings.HasPrefix(failure.Address, command[1]+".") {
			f.t.Fatalf("an error names no import: %s", result)
		}
		if exhaustive {
			f.Import(failure.Address, command[2]).MustSucceed()
		} else {
			fmt.Fprintf(&imports, "import {\n  to = %s\n  id = %q\n}\n", failure.Address, command[2])
		}
	}
	f.Write("imports.tf", imports.String())
	for address, action := range f.MustApply(args...).Actions {
		if action == "replace" {
			f.t.Errorf("%s is replaced after its import", address)
		}
	}
	f.Write("imports.tf", "")
}

// check waits for the effect of a stage, which rules out a duplicate and an orphan, and looks for lost disks.
func (f *fleet) check(stage int) {
	f.t.Helper()
	for _, m := range f.members {
		m.awaitEffect(m.want[stage])
		if m.kind == "gpu_virtual_machine" {
			m.checkDisks(stage)
		}
		// After an update that was killed, the old template waits for the next change.
		if m.template.Kind != "" && stage != updated {
			m.checkTemplates(stage)
		}
	}
	want := len(f.members)
	if stage == destroyed {
		want = 0
	}
	if state := f.State(); len(state.Resources) != want {
		f.t.Fatalf("the state has %d resources, want %d", len(state.Resources), want)
	}
}

func (m *member) awaitEffect(want string) {
	m.t.Helper()
	acctest.Must(m.t, sandbox.Await(m.t.Context(), func() error {
		if got := m.effect(m.site); got != want {
			return fmt.Errorf("%s in %s has the effect %q, want %q", m.address(), m.Namespace, got, want)
		}
		return nil
	}))
}

func (m *member) checkDisks(stage int) {
	m.t.Helper()
	want := [...]string{created: "boot, kept", updated: "boot, kept, scratch", destroyed: "kept"}[stage]
	disks := map[string]types.UID{}
	acctest.Must(m.t, sandbox.Await(m.t.Context(), func() error {
		var claims corev1.PersistentVolumeClaimList
		var secrets corev1.SecretList
		var services corev1.ServiceList
		m.List(&claims)
		m.List(&secrets)
		m.List(&services)
		if stage == destroyed && len(secrets.Items)+len(services.Items) > 0 {
			return fmt.Errorf("%s has left %d Secrets and %d Services", m.address(), len(secrets.Items), len(services.Items))
		}
		var keys []string
		for _, claim := range claims.Items {
			key := diskKey.FindString(claim.Name)
			keys, disks[key] = append(keys, key), claim.UID
		}
		if sorted(keys) != want {
			return fmt.Errorf("%s has the disks %q, want %q", m.address(), sorted(keys), want)
		}
		return nil
	}))
	for key, uid := range disks {
		if old := m.disks[key]; old != "" && old != uid {
			m.t.Errorf("%s has lost the data of its disk %s", m.address(), key)
		}
	}
	m.disks = disks
}

func (m *member) checkTemplates(stage int) {
	m.t.Helper()
	templates := m.template.List()
	m.List(templates)
	if want := [...]int{created: 1, destroyed: 0}[stage]; len(templates.Items) != want {
		m.t.Errorf("%s has %d templates, want %d", m.address(), len(templates.Items), want)
	}
}

var diskKey = regexp.MustCompile(`boot|kept|scratch`)

func sorted(items []string) string { return strings.Join(slices.Sorted(slices.Values(items)), ", ") }

// holdUntil passes a request to a fault, or else on, once the channel is closed.
func holdUntil(release <-chan struct{}, fault faultproxy.Fault) faultproxy.Fault {
	return func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		select {
		case <-r.Context().Done():
		case <-release:
			if fault == nil {
				upstream.ServeHTTP(w, r)
			} else {
				fault(w, r, upstream)
			}
		}
	}
}
