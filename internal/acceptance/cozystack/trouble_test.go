package cozystack

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
)

func testTrouble(e tenant) {
	const release, hold = "vm-instance-a", `{"metadata":{"finalizers":["example.com/hold"]}}`
	e.addGPUs(1)
	w := e.Workspace(acctest.Terraform, vm("a", `gpus = { (local.gpu) = 1 }`)).As(e.account)
	w.MustApply()
	w.MustPlanEmpty().MustNotWarn()

	e.CutOff(e.Unique("host"))
	w.AwaitWarning("needs attention", "not ready on node "+e.Unique("host"))
	e.Evict(e.Unique("host"))
	w.AwaitWarning("needs attention", "untolerated taint").MustDo(map[string]string{})

	e.Patch(e.guest(release).Name, &corev1.Pod{}, hold)
	e.drift(release, `{"runStrategy": "Halted"}`)
	w.AwaitWarning("needs attention", "has not finished stopping")
	e.drift(release, `{"instanceType": "absent"}`)
	w.AwaitWarning("needs attention", "instanceType does not exist")

	object := cozystacksim.HelmReleases.Object()
	e.Patch(release, object, hold)
	acctest.Must(e.t, e.Cluster.Client.Delete(e.t.Context(), object))
	w.AwaitWarning("needs attention", "being deleted")
}
