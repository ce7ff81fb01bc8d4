package capacity_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/faultproxy"
)

func TestWaitingForRoom(t *testing.T) {
	t.Parallel()
	each(t, "a create seldom lists the cluster while a pod drains", func(r *run) {
		r.nodes(4)
		r.Cluster.OnPod(func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
			if pod.Namespace == r.Namespace {
				behavior.Grace = time.Hour
			}
		})
		r.hold("draining", 0, 4)
		var pod corev1.Pod
		r.Get("draining", &pod)
		acctest.Must(r, r.Cluster.Client.Delete(r.Context(), &pod))

		proxy := faultproxy.Start(r.T, r.Cluster.Identity)
		r.config(vm("a", 4, `timeouts = { create = "5s" }`))
		r.w.As(proxy.Identity).MustPlan()
		proxy.TakeRequests()
		r.w.Apply(acctest.PlanFile).MustFail("/a", "timed out after 5s")
		var looks int
		for _, request := range proxy.TakeRequests() {
			if request.Path == "/api/v1/nodes" && !request.Query.Has("continue") {
				looks++
			}
		}
		// Pauses that double from 0.2 s leave time for five looks, after that of the apply's own plan.
		if looks == 0 || looks > 6 {
			r.Errorf("the apply listed the nodes %d times", looks)
		}
		r.mustHaveNoObjects("a")
	})
}
