package platform

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The clauses of workload.VMStatus.Trouble. They give the kubelet's reasons without its
// messages, which quote an image's address, and Terraform may hold that as sensitive.

// StillStopping is the trouble of a VM that should be stopped, and still holds its GPUs.
const StillStopping = "it should be stopped, and its guest has not finished stopping"

// Deleting is the trouble of an object that is being deleted.
func Deleting(object metav1.Object) string {
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		return "it is being deleted, and is held by the finalizers " + strings.Join(finalizers, ", ")
	}
	return "it is being deleted"
}

// NotRunning is the trouble of a VM that should run, with what is known of the cause.
func NotRunning(causes ...string) string {
	causes = slices.DeleteFunc(causes, func(cause string) bool { return cause == "" })
	return strings.TrimSuffix("it should run, and does not: "+strings.Join(causes, ": "), ": ")
}

// NotReady is the trouble of a VM whose guest has started, and is no longer known to be well.
func NotReady(node string) string {
	return "it is not ready on node " + node + ", which may be down or cut off"
}

// Failed is the trouble of a VM whose guest has crashed, under a run strategy that does not start it again.
func Failed(node string) string {
	return "its guest failed on node " + node + ", and its run strategy does not start it again"
}

// Trouble is what the pods show to be wrong with a VM. state is the platform's word for the VM.
func (g Guest) Trouble(shouldRun bool, state string) string {
	pod := g.Pod()
	switch {
	case !shouldRun && !g.Gone():
		return StillStopping
	case !shouldRun:
		failed := slices.IndexFunc(g, func(pod *corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodFailed && pod.DeletionTimestamp == nil
		})
		if failed >= 0 {
			return Failed(g[failed].Spec.NodeName)
		}
		return ""
	case pod == nil:
		return NotRunning(state, "it has no pod")
	case Runs(pod), isPaused(pod):
		return ""
	case pod.DeletionTimestamp != nil:
		return NotRunning(state, "its pod is being deleted")
	case pod.Status.Phase == corev1.PodRunning:
		return NotReady(pod.Spec.NodeName)
	}
	problem, _ := g.Problem()
	if problem.Phase == workload.Blocked {
		problem.Detail, _, _ = strings.Cut(problem.Detail, ":")
	}
	return NotRunning(state, problem.Detail)
}

// isPaused reads the readiness gate by which KubeVirt takes a paused guest out of its Services.
func isPaused(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kubevirtv1.VirtualMachineUnpaused && c.Status == corev1.ConditionFalse
	})
}
