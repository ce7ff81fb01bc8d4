package cozystack

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
)

const (
	cacheLag  = 200 * time.Millisecond
	fluxDelay = 300 * time.Millisecond
)

var cozystack = cozystacksim.New(cozystacksim.Options{CacheLag: cacheLag, FluxDelay: fluxDelay, Images: []string{"ubuntu-24.04", "debian-13"}})

// audits check each write that the provider has made by the end of a test.
var audits []func(*testing.T, cozystacksim.Write)

func TestMain(m *testing.M) { acctest.Main(m, kubevirtsim.New(kubevirtsim.Options{}), cozystack) }

type scenarios map[string]func(tenant)

// run serves one release, which is cluster-wide, so its caller must not be parallel.
func (s scenarios) run(t *testing.T, release cozystacksim.Release) {
	cozystack.Switch(release)
	for name, scenario := range s {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newTenant(t))
		})
	}
}

func TestV041(t *testing.T) {
	scenarios{"Hikube": testHikube, "beyond VirtualMachine": testBeyondVirtualMachine, "old traps": testOldTraps, "ports": testUnfilteredPorts}.run(t, cozystacksim.V041)
}

func TestV15(t *testing.T) {
	scenarios{"traps": testTraps, "surplus node": testSurplusNode}.run(t, cozystacksim.V15)
}

func TestV16(t *testing.T) {
	scenarios{
		"VM": testVM, "refusals": testRefusals, "waits": testWaits, "import": testImport, "interrupted restart": testInterruptedRestart,
		"delete": testDelete, "ten pools": testTenPools, "pool": testPool,
		"unmodelled VM": testUnmodelledVM, "pool trouble": testPoolTrouble,
		"pool settings": testPoolSettings("kubernetes-ml", `{"nodeGroups": {"p": {"maxUnhealthy": "1"}}}`, "spec.nodeGroups.p.maxUnhealthy"),
	}.run(t, cozystacksim.V16)
}

func TestV17(t *testing.T) {
	scenarios{
		"pool":          testPoolObject,
		"pool settings": testPoolSettings("kubernetes-nodes-ml-p", `{"maxUnhealthy": "1"}`, "spec.maxUnhealthy"),
	}.run(t, cozystacksim.V17)
}

// tenant is a namespace, with the identity of its service account.
type tenant struct {
	*acctest.Env
	t       *testing.T
	account sandbox.Identity
}

func newTenant(t *testing.T) tenant {
	env := acctest.Shared(t)
	t.Cleanup(func() {
		for _, write := range cozystack.Writes(env.Namespace) {
			for _, audit := range audits {
				if write.Manager == "terraform-provider-gpu" {
					audit(t, write)
				}
			}
		}
	})
	return tenant{env, t, env.User("tenant", cozystacksim.Tenant(env.Namespace)...)}
}

func (e tenant) addGPUs(count int64) {
	e.AddNodes(sandbox.Node{Name: e.Unique("host"), GPUs: sandbox.GPUs{e.GPU: count}})
}

func (e tenant) addApp(kind, name, spec string) {
	e.t.Helper()
	e.Apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: %s}", cozystacksim.Apps, kind, name, spec))
	e.Await(name+" to show", func() bool { return e.Exists(name, application(kind)) })
}

func application(kind string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(cozystacksim.Apps.WithKind(kind))
	return object
}

func (e tenant) has(release string) bool {
	return e.Exists(release, cozystacksim.HelmReleases.Object())
}

// stored returns a part of a release's values as JSON, without the defaults that the API adds.
func (e tenant) stored(release string, path ...string) string {
	e.t.Helper()
	object := cozystacksim.HelmReleases.Object()
	e.Get(release, object)
	value, _, err := unstructured.NestedFieldNoCopy(object.Object, append([]string{"spec", "values"}, path...)...)
	acctest.Must(e.t, err)
	text, err := json.Marshal(value)
	acctest.Must(e.t, err)
	return string(text)
}

// expect compares the values of a release under these keys, or below a path, with JSON.
func (e tenant) expect(release string, want map[string]string, below ...string) {
	e.t.Helper()
	for key, value := range want {
		if got := e.stored(release, append(below, key)...); got != value {
			e.t.Errorf("%s has %v %s = %s, want %s", release, below, key, got, value)
		}
	}
}

// drift changes a release's values behind the API's back.
func (e tenant) drift(release, patch string) {
	e.Patch(release, cozystacksim.HelmReleases.Object(), `{"spec":{"values":`+patch+`}}`)
}

func (e tenant) pods(labels map[string]string) []corev1.Pod {
	var pods corev1.PodList
	e.List(&pods, client.MatchingLabels(labels))
	return pods.Items
}

func (e tenant) guest(release string) corev1.Pod {
	e.t.Helper()
	pods := e.pods(map[string]string{"app.kubernetes.io/instance": release})
	if len(pods) != 1 {
		e.t.Fatalf("%s has %d pods, want 1", release, len(pods))
	}
	return pods[0]
}

func (e tenant) workers(deployment string) []corev1.Pod {
	return e.pods(map[string]string{"cluster.x-k8s.io/deployment-name": "kubernetes-" + deployment})
}

// expectHeld checks the NVIDIA devices that the namespace's pods have or wait for.
func (e tenant) expectHeld(want sandbox.GPUs) {
	e.t.Helper()
	held := sandbox.GPUs{}
	for _, pod := range e.pods(nil) {
		for name, count := range pod.Spec.Containers[0].Resources.Limits {
			if strings.HasPrefix(string(name), "nvidia.com/") {
				held[string(name)] += count.Value()
			}
		}
	}
	if !maps.Equal(held, want) {
		e.t.Errorf("the pods hold %v, want %v", held, want)
	}
}

func gpuList(name string, count int) string {
	return "[" + strings.Join(slices.Repeat([]string{`{"name":"` + name + `"}`}, count), ",") + "]"
}
