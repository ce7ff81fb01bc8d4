package acctest

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// AwaitWarning plans until a plan warns in these words, as a simulator takes a moment to show a fault.
func (w *Workspace) AwaitWarning(words ...string) *Result {
	w.t.Helper()
	var plan *Result
	Must(w.t, sandbox.Await(w.t.Context(), func() error {
		plan = w.MustPlan()
		for _, warning := range plan.Warnings {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(warning.String(), word) }) {
				return nil
			}
		}
		return fmt.Errorf("want a warning with %q from %s", words, plan)
	}))
	return plan
}

// CutOff does what Kubernetes does when a node stops answering: it taints the node, and marks the
// namespace's pods on it as not ready.
func (e *Env) CutOff(node string) {
	e.t.Helper()
	e.Patch(node, &corev1.Node{}, `{"spec":{"taints":[{"key":"node.kubernetes.io/unreachable","effect":"NoSchedule"}]}}`)
	notReady := client.RawPatch(types.StrategicMergePatchType,
		[]byte(`{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`))
	for _, pod := range e.podsOn(node) {
		Must(e.t, e.Cluster.Client.Status().Patch(e.t.Context(), &pod, notReady))
	}
}

// Evict deletes the namespace's pods on a node.
func (e *Env) Evict(node string) {
	e.t.Helper()
	for _, pod := range e.podsOn(node) {
		e.Delete(pod.Name, &corev1.Pod{})
	}
}

func (e *Env) podsOn(node string) []corev1.Pod {
	var pods corev1.PodList
	e.List(&pods, client.MatchingFields{"spec.nodeName": node})
	return pods.Items
}
