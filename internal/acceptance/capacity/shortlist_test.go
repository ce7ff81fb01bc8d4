package capacity_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func TestListOfHostnames(t *testing.T) {
	t.Parallel()
	each(t, "a VM whose listed nodes are all cordoned gets a new list", func(r *run) {
		// Above 100 nodes, a VM requires one of 64 hostnames.
		r.AddNodes(sandbox.Nodes(101, sandbox.Node{Name: r.Unique("n"), GPUs: sandbox.GPUs{r.GPU: 1}})...)
		r.config(vm("a", 1, `update_policy = "refuse"`))
		r.applied(1)
		listed, home := r.hostnamesOf("a"), r.running()["a"]
		if len(listed) != 64 || !slices.Contains(listed, home) {
			r.Fatalf("the VM runs on %s, and requires one of %v", home, listed)
		}

		others := slices.DeleteFunc(slices.Clone(listed), func(node string) bool { return node == home })
		last := others[0]
		r.AddPods(sandbox.Pod{Name: "neighbour", Node: last, GPUs: sandbox.GPUs{r.GPU: 1}})
		r.cordon(others[1:]...)
		r.cordon(home)
		r.evictAndAwaitUnschedulable("a")
		// One listed node is only busy, so the VM keeps its place in the queue.
		r.w.MustPlanEmpty()

		r.cordon(last)
		r.w.MustApply().MustDo(map[string]string{"gpu_virtual_machine.a": "update"})
		r.awaitRunning(1)
		renewed, moved := r.hostnamesOf("a"), r.running()["a"]
		if slices.Contains(listed, moved) || slices.Equal(renewed, listed) {
			r.Errorf("the VM runs on %s, and requires one of %v", moved, renewed)
		}
		r.w.MustPlanEmpty()
	})
}

func (r *run) hostnamesOf(name string) []string {
	var stored kubevirtv1.VirtualMachine
	r.Get(name, &stored)
	return workload.ShortlistOf(stored.Spec.Template.Spec.Affinity)
}

func (r *run) cordon(nodes ...string) {
	for _, node := range nodes {
		r.Patch(node, &corev1.Node{}, `{"spec": {"unschedulable": true}}`)
	}
}

// evictAndAwaitUnschedulable ends a VM's instance, and waits until the scheduler has turned its successor down.
func (r *run) evictAndAwaitUnschedulable(name string) {
	r.Delete(name, &kubevirtv1.VirtualMachineInstance{})
	r.Await(name+" to be unschedulable", func() bool {
		var stored kubevirtv1.VirtualMachine
		r.Get(name, &stored)
		return stored.Status.PrintableStatus == kubevirtv1.VirtualMachineStatusUnschedulable
	})
}
