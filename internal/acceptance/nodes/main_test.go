// Package nodes_test runs the resources that prepare nodes. They change settings of the
// whole cluster, so the tests take turns, and the cluster is put back after each.
package nodes_test

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcgpusim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hcosim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/nvidiasim"
)

func TestMain(m *testing.M) {
	acctest.Main(m,
		kubevirtsim.New(kubevirtsim.Options{}), gdcsim.New(), gdcgpusim.New(), hcosim.New("v1beta1"),
		nvidiasim.New(nvidiasim.Options{SandboxWorkloads: true}))
}

const (
	whole   = "nvidia.com/gpu"
	h100VM  = "nvidia.com/GH100_H100_SXM5_80GB"
	a100Pod = "nvidia.com/gpu-pod-NVIDIA_A100_SXM4_40GB"
	a100VM  = "nvidia.com/gpu-vm-NVIDIA_A100_SXM4_40GB"
)

// rig is a test's view of the sandbox.
type rig struct {
	*acctest.Env
	t *testing.T
	// planner and applier have the roles that the guide gives, and no others.
	planner, applier sandbox.Identity
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{Env: acctest.Shared(t), t: t}
	r.Apply(exampleFile(t, "rbac/nodes.yaml"))
	reads := []sandbox.Grant{{ClusterRole: "terraform-gpu-nodes-plan"}, {ClusterRole: "terraform-gpu-partition-plan", Namespace: nvidiasim.Namespace}}
	writes := []sandbox.Grant{{ClusterRole: "terraform-gpu-nodes-apply"}, {ClusterRole: "terraform-gpu-partition-apply", Namespace: nvidiasim.Namespace}}
	r.planner, r.applier = r.User("planner", reads...), r.User("applier", append(writes, reads...)...)
	r.restoreAfterTest()
	return r
}

// resourceOf sets timeouts that end a stuck apply long before the test would, with an error that names the cause.
func resourceOf(kind, name, settings string) string {
	if !strings.Contains(settings, "timeouts") {
		settings += "\n" + `timeouts = { create = "90s", update = "90s", delete = "90s" }`
	}
	return fmt.Sprintf("resource %q %q {\n%s\n}\n", kind, name, settings)
}

// workspace runs as the applier.
func (r *rig) workspace(cli acctest.CLI, hcl string) *acctest.Workspace {
	return r.Workspace(cli, hcl).As(r.applier)
}

// policy merges YAML into the ClusterPolicy's spec.
func (r *rig) policy(spec string) {
	r.Apply("{apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: cluster-policy}, spec: " + spec + "}")
}

// permit merges YAML into the KubeVirt object's list.
func (r *rig) permit(list string) {
	r.Apply("{apiVersion: kubevirt.io/v1, kind: KubeVirt, metadata: {name: kubevirt, namespace: kubevirt}, spec: {configuration: {permittedHostDevices: " + list + "}}}")
}

// join adds nodes, and returns once their operators have them offer GPUs.
func (r *rig) join(nodes ...sandbox.Node) {
	r.t.Helper()
	r.AddNodes(nodes...)
	for _, node := range nodes {
		r.Await(node.Name+" to offer GPUs", func() bool { return len(r.offers(node.Name)) > 0 })
	}
}

func (r *rig) node(name string) *corev1.Node {
	r.t.Helper()
	node := &corev1.Node{}
	r.Get(name, node)
	return node
}

func (r *rig) offers(node string) sandbox.GPUs {
	offered := sandbox.GPUs{}
	for name, amount := range r.node(node).Status.Allocatable {
		if strings.HasPrefix(string(name), "nvidia.com/") && !amount.IsZero() {
			offered[string(name)] = amount.Value()
		}
	}
	return offered
}

// mustOffer does not wait: an apply that has returned is done.
func (r *rig) mustOffer(node string, want sandbox.GPUs) {
	r.t.Helper()
	if got := r.offers(node); !maps.Equal(got, want) {
		r.t.Fatalf("%s offers %v, want %v", node, got, want)
	}
}

func (r *rig) awaitOffer(node string, want sandbox.GPUs) {
	r.t.Helper()
	r.Await(fmt.Sprint(node, " to offer ", want), func() bool { return maps.Equal(r.offers(node), want) })
}

// mustBeUnmarked fails if the provider has left anything on the nodes.
func (r *rig) mustBeUnmarked(nodes ...string) {
	r.t.Helper()
	for _, name := range nodes {
		if node := r.node(name); strings.Contains(fmt.Sprint(node.Labels, node.Annotations), "gpuplan") {
			r.t.Errorf("%s still has the labels %v and the annotations %v", name, node.Labels, node.Annotations)
		}
	}
}

func (r *rig) label(node, key, value string) {
	r.Patch(node, &corev1.Node{}, fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, key, value))
}

func (r *rig) annotate(node, key, value string) {
	r.Patch(node, &corev1.Node{}, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, key, value))
}

func (r *rig) kill(node string) {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`))
	acctest.Must(r.t, r.Cluster.Client.Status().Patch(r.t.Context(), r.node(node), patch))
}

func labelled(node sandbox.Node, key, value string) sandbox.Node {
	node.Labels[key] = value
	return node
}

// mustRefuseEach plans once, and expects of each resource an error with all its texts, and no other error.
func mustRefuseEach(t *testing.T, w *acctest.Workspace, refusals map[string][]string) {
	t.Helper()
	result := w.Plan()
	for address, texts := range refusals {
		result.MustFail(append(texts, address+" ")...)
	}
	if len(result.Errors) != len(refusals) {
		t.Errorf("want %d errors from %s", len(refusals), result)
	}
}

// mustImportCleanly generates the configuration of some import blocks, and expects that to change nothing.
func (r *rig) mustImportCleanly(imports string, actions map[string]string) {
	r.t.Helper()
	w := r.Workspace(acctest.Terraform, imports).As(r.planner)
	w.MustPlan("-generate-config-out=generated.tf").MustDo(actions)
	w.MustApply().MustDo(actions)
}

func exampleFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(acctest.Path(t, "examples/"+path))
	acctest.Must(t, err)
	return string(content)
}

// mustBeStuck applies until the provider has logged each cause, interrupts it, and expects the same causes as errors.
// Unlike a short timeout, that does not depend on the machine's speed.
func (r *rig) mustBeStuck(w *acctest.Workspace, causes ...string) *acctest.Result {
	r.t.Helper()
	w.Env["TF_LOG_PROVIDER"] = "INFO"
	defer delete(w.Env, "TF_LOG_PROVIDER")
	apply := w.StartApply()
	for _, cause := range causes {
		r.Await("the log to say "+cause, func() bool {
			select {
			case <-apply.Done():
				r.t.Fatalf("want a wait from %s", apply.Wait())
			default:
			}
			return strings.Contains(apply.Output(), cause)
		})
	}
	apply.Interrupt()
	result := apply.Wait()
	for _, cause := range causes {
		result.MustFail("Interrupted while waiting", cause)
	}
	return result
}
