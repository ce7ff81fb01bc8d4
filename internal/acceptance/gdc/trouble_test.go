package gdc

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
)

func TestTroubleShows(t *testing.T) {
	s := newSite(t, "")
	w := s.Workspace(acctest.Terraform, vm("a", `gpus = { (local.gpu) = 1 }`))
	w.MustApply()
	w.MustPlanEmpty().MustNotWarn()

	s.CutOff(s.Unique("host"))
	w.AwaitWarning("needs attention", "not ready on node "+s.Unique("host"))
	s.Evict(s.Unique("host"))
	w.AwaitWarning("needs attention", "untolerated taint").MustDo(map[string]string{})

	object := gdcsim.VirtualMachines.Object()
	s.Patch(s.pods("a")[0].Name, &corev1.Pod{}, `{"metadata":{"finalizers":["example.com/hold"]}}`)
	s.Patch("a", object, `{"spec":{"runningState":"Stopped"}}`)
	w.AwaitWarning("needs attention", "has not finished stopping")

	acctest.Must(t, s.Cluster.Client.Delete(t.Context(), object))
	w.AwaitWarning("needs attention", "being deleted")
}
