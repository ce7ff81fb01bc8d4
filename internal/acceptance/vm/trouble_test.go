package vm

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

func TestTroubleShows(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config(""))
	w.MustApply()
	w.MustPlanEmpty().MustNotWarn()

	env.CutOff(env.Unique("a"))
	w.AwaitWarning("needs attention", "not ready on node "+env.Unique("a"))
	env.Evict(env.Unique("a"))
	w.AwaitWarning("needs attention", "untolerated taint").MustDo(map[string]string{})

	var pods corev1.PodList
	env.List(&pods)
	env.Patch(pods.Items[0].Name, &corev1.Pod{}, `{"metadata":{"finalizers":["example.com/hold"]}}`)
	env.Patch("vm", &kubevirtv1.VirtualMachine{}, `{"spec":{"runStrategy":"Halted"}}`)
	w.AwaitWarning("needs attention", "has not finished stopping")

	acctest.Must(t, env.Cluster.Client.Delete(t.Context(), storedVM(env, "vm")))
	w.AwaitWarning("needs attention", "being deleted")
}
