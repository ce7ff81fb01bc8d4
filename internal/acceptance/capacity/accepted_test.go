package capacity_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// applySavedElsewhere applies the saved plan as another machine would, without what the plan left in .terraform.
func (r *run) applySavedElsewhere() *acctest.Result {
	acctest.Must(r, os.RemoveAll(filepath.Join(r.w.Dir, ".terraform")))
	return r.w.Apply(acctest.PlanFile)
}

func TestAccepted(t *testing.T) {
	t.Parallel()
	each(t, "an exact fit beside finished pods and a stopped VM, then no change", func(r *run) {
		r.nodes(8, 8, 8)
		r.hold("neighbour", 2, 1)
		r.AddPods(sandbox.Pod{Node: r.nodeName(0), GPUs: sandbox.GPUs{r.GPU: 8}, Finished: true})
		r.config(fleet("vm", []int{1, 1, 1, 2, 2, 4, 4, 8}), vm("stopped", 8, "running = false"))
		r.w.MustPlan().MustNotWarn()
		r.applySavedElsewhere().MustSucceed().MustNotWarn()
		r.awaitRunning(8)
		r.w.MustPlanEmpty().MustNotWarn()

		r.hold("overcommit", 0, 4)
		r.w.MustPlanEmpty().MustNotWarn()
	})

	each(t, "growth beside stuck VMs and ours on a cordoned node", func(r *run) {
		r.nodes(4)
		stuck := []string{`capacity_check = "off"`, "wait = false"}
		r.otherState(vm("theirs", 16, stuck...)).MustApply()
		r.config(vm("a", 4), vm("ours", 16, stuck...))
		r.applied(1)
		r.patchNode(0, `{"spec": {"unschedulable": true}}`)
		r.AddNodes(r.node(1, 4))
		r.config(vm("a", 4), vm("ours", 16, stuck...), vm("b", 4))
		r.applied(2).MustWarn(model.SummaryStuck, "/ours")
	})

	each(t, "growing into its own GPUs, then shrinking as another grows", func(r *run) {
		r.nodes(8)
		r.quota(8)
		r.config(vm("a", 4), vm("b", 2))
		r.applied(2)
		resize := func(a, b int, linesOfB ...string) *acctest.Result {
			r.config(vm("a", a), vm("b", b, linesOfB...))
			result := r.applied(2)
			r.Await("both to run at their new sizes", func() bool { return r.gpusOf("a") == a && r.gpusOf("b") == b })
			return result
		}
		resize(6, 2)
		resize(2, 6)
		// Here the growth is sure to come first, and has to give way.
		resize(6, 2, "depends_on = [gpu_virtual_machine.a]").MustWarn("still pending", "/a is queued")
	})

	each(t, "replace and taint on a full cluster", func(r *run) {
		r.nodes(8, 8)
		r.config(fleet("vm", []int{5, 3, 6, 2}))
		r.w.MustApply()
		before := r.running()
		r.applied(4, "-replace=gpu_virtual_machine.vm[0]", "-replace=gpu_virtual_machine.vm[3]")
		for _, address := range []string{"gpu_virtual_machine.vm[1]", "gpu_virtual_machine.vm[2]"} {
			r.w.Run("taint", address).MustSucceed()
		}
		r.applied(4)
		if after := r.running(); !maps.Equal(before, after) {
			r.Errorf("the VMs were on %v, and came back on %v", before, after)
		}
	})

	each(t, "renaming 30 equal VMs on a full cluster", func(r *run) {
		r.nodes(slices.Repeat([]int64{6}, 10)...)
		sizes := slices.Repeat([]int{2}, 30)
		r.config(fleet("old", sizes))
		r.applied(30, "-parallelism=30")
		r.config(fleet("new", sizes))
		r.applied(30)
		for name := range r.running() {
			if name[:3] != "new" {
				r.Errorf("%s still runs", name)
			}
		}
	})
}

func TestPlacement(t *testing.T) {
	t.Parallel()
	each(t, "disks that finish importing in another order", func(r *run) {
		r.nodes(8, 8)
		var releases []func()
		sizes := []int{1, 1, 2, 4, 8}
		for i := range sizes {
			releases = append(releases, kubeVirt.HoldImport(r.Namespace, fmt.Sprint("vm-", i)))
		}
		// The second apply knows the first one's VMs only by their hints.
		r.config(fleet("vm", sizes[:3], "wait = false"))
		r.applied(0)
		r.config(fleet("vm", sizes, "wait = false"))
		r.applied(0)
		for running, i := range []int{3, 0, 2, 1, 4} {
			releases[i]()
			r.awaitRunning(running + 1)
		}
	})

	each(t, "more nodes than the scheduler scores", func(r *run) {
		r.AddNodes(sandbox.Nodes(220, sandbox.Node{Name: r.Unique("n"), GPUs: sandbox.GPUs{r.GPU: 8}})...)
		r.config(fleet("vm", []int{1, 1, 2, 4}), vm("free", 1, `placement = "scheduler"`, "depends_on = [gpu_virtual_machine.vm]"))
		r.applied(5)
		running := r.running()
		if delete(running, "free"); len(slices.Compact(slices.Collect(maps.Values(running)))) != 1 {
			r.Errorf("want the VMs packed on one node, got %v", running)
		}
		var free kubevirtv1.VirtualMachine
		if r.Get("free", &free); free.Spec.Template.Spec.Affinity != nil {
			r.Errorf("a VM left to the scheduler has the affinity %v", free.Spec.Template.Spec.Affinity)
		}
		r.w.MustPlanEmpty()
	})
}

// gpusOf counts the GPUs that a VM runs with.
func (r *run) gpusOf(name string) int {
	var instance kubevirtv1.VirtualMachineInstance
	if !r.Exists(name, &instance) || instance.Status.Phase != kubevirtv1.Running {
		return 0
	}
	return len(instance.Spec.Domain.Devices.GPUs) + len(instance.Spec.Domain.Devices.HostDevices)
}

func TestDependsOnOrder(t *testing.T) {
	t.Parallel()
	each(t, "a fit that first-fit-decreasing misses", func(r *run) {
		r.nodes(7, 7)
		r.config(fleet("vm", []int{3, 3, 2, 2, 2, 2}))
		r.w.MustApply().MustWarn(model.SummaryOrder)
		r.awaitRunning(6)
	})

	each(t, "a saved plan beside a newer plan of other sizes", func(r *run) {
		r.nodes(8, 8, 8)
		// The small VMs come first, and the newer plan would put them all on one node.
		config := func(small, large int) {
			r.config(fleet("small", slices.Repeat([]int{small}, 3)),
				fleet("large", slices.Repeat([]int{large}, 6), "depends_on = [gpu_virtual_machine.small]"))
		}
		config(2, 3)
		r.w.MustPlan()
		config(2, 1)
		r.w.Run("plan").MustSucceed()
		config(1, 2)
		r.w.Run("plan").MustSucceed()
		r.w.MustApply("-parallelism=2", acctest.PlanFile)
		r.awaitRunning(9)
	})

	each(t, "a stranded VM is named, with a packing that works", func(r *run) {
		r.nodes(4, 3)
		r.config(vm("first", 2), vm("second", 2, "depends_on = [gpu_virtual_machine.first]"), vm("last", 3, "depends_on = [gpu_virtual_machine.second]"))
		r.w.MustPlan().MustWarn(model.SummaryOrder)
		r.oneRefusal(r.applySavedElsewhere(), "/last needs 3", "This packing works", "/last on "+r.nodeName(1), "/first on "+r.nodeName(0))
		r.mustHaveNoObjects("last")
	})

	each(t, "renaming VMs of different sizes", func(r *run) {
		r.nodes(4, 2)
		r.config(fleet("old", []int{4, 2}))
		r.applied(2)
		r.config(fleet("new", []int{4, 2}))
		r.w.MustPlan().MustWarn(model.SummaryOrder, "moved")
		r.config(block("elsewhere", "count = 2", `name = "old-${count.index}"`, gpus("[4, 2][count.index]")))
		r.w.MustPlan().MustWarn(model.SummaryMoved, "moved block")
	})
}

func TestNotChecked(t *testing.T) {
	t.Parallel()
	each(t, "no right to list nodes, or pods", func(r *run) {
		r.nodes(4)
		r.config(vm("a", 2))
		tenant := sandbox.Grant{Namespace: r.Namespace, ClusterRole: "edit"}
		nodes := sandbox.Grant{Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}}}}
		r.w.As(r.User("no-pods", tenant, nodes)).MustPlan().MustWarn(model.SummaryNotChecked, "may not list the pods")
		r.w.As(r.User("no-nodes", tenant)).MustApply().MustWarn(model.SummaryNotChecked, "may not list nodes")
		r.awaitRunning(1)
		r.config(vm("a", 2), vm("b", 2, `capacity_check = "require"`))
		r.w.MustRefuse(model.SummaryNotChecked, `"require"`)
	})

	each(t, "unknown values are checked at apply", func(r *run) {
		r.nodes(4)
		unknown := func(name, count string) string {
			return "resource \"terraform_data\" \"" + name + "\" {\ninput = " + count + "\n}\n" + block(name, gpus("terraform_data."+name+".output"))
		}
		r.config(unknown("small", "2"), unknown("large", "8"))
		r.w.MustPlan().MustWarn(model.SummaryNotChecked, "gpus is not known until apply")
		r.oneRefusal(r.w.Apply(acctest.PlanFile), "/large needs 8")
		r.mustHaveNoObjects("large")
		r.awaitRunning(1)
	})

	each(t, "an instance type and a profile that the same run makes, or misspells", func(r *run) {
		r.nodes(4)
		r.w.UsePeer("hashicorp/kubectl")
		manifest := func(kind, spec string) string {
			return fmt.Sprintf(`resource "kubectl_manifest" %[1]q {
  yaml_body = "{apiVersion: instancetype.kubevirt.io/v1beta1, kind: VirtualMachine%[1]s, metadata: {name: ours, namespace: ${local.namespace}}, spec: %s}"
}`, kind, spec)
		}
		typed := func(name string, count int, lines ...string) string {
			return vm(name, count, append(lines, "cpu = null", "memory = null", `cloud_init = "#cloud-config\n"`)...)
		}
		config := func(count int) {
			r.config(manifest("Instancetype", "{cpu: {guest: 2}, memory: {guest: 8Gi}}"), manifest("Preference", "{devices: {preferredDiskBus: virtio}}"),
				typed("a", count, `instance_type = "ours"`, `instance_profile = "ours"`, "depends_on = [kubectl_manifest.Instancetype, kubectl_manifest.Preference]"),
				typed("typo", 1, `instance_type = "u1.larg"`, `capacity_check = "off"`))
		}
		config(8)
		r.refused("/a needs 8")
		config(2)
		plan := r.w.MustPlan()
		plan.MustWarn(model.SummaryNotChecked, `no instance type "ours"`)
		plan.MustWarn("No such instance_profile", `no preference "ours"`)
		plan.MustWarn("No such instance_type", "/typo", "the nearest names are u1.large")
		r.w.Apply(acctest.PlanFile).MustFail("Invalid value for instance_type", "u1.large", "depends_on")
		r.mustHaveNoObjects("typo")
		r.awaitRunning(1)
	})

	each(t, "a saved plan whose GPUs were taken", func(r *run) {
		r.nodes(4)
		r.config(vm("a", 2, `cloud_init = "#cloud-config\n"`), vm("b", 2, `cloud_init = "#cloud-config\n"`, "depends_on = [gpu_virtual_machine.a]"))
		r.w.MustPlan().MustNotWarn()
		r.hold("newcomer", 0, 2)
		r.oneRefusal(r.applySavedElsewhere(), "/b needs 2", "/newcomer 2")
		r.mustHaveNoObjects("b")
	})

	each(t, "two states share an owner", func(r *run) {
		r.nodes(4)
		r.workspace().Config(vm("a", 4)).MustApply()
		r.config(vm("b", 4, `cloud_init = "#cloud-config\n"`))
		r.w.MustPlan()
		r.oneRefusal(r.w.Apply(acctest.PlanFile), "/b needs 4", "/a 4", "another state")
		r.mustHaveNoObjects("b")
	})
}

func (r *run) mustHaveNoObjects(name string) {
	r.Helper()
	var disks cdiv1.DataVolumeList
	var secrets corev1.SecretList
	r.List(&disks)
	r.List(&secrets)
	ofVM := func(object string) bool {
		return object == name || len(object) > len(name) && object[:len(name)+1] == name+"-"
	}
	if r.Exists(name, &kubevirtv1.VirtualMachine{}) ||
		slices.ContainsFunc(disks.Items, func(d cdiv1.DataVolume) bool { return ofVM(d.Name) }) ||
		slices.ContainsFunc(secrets.Items, func(s corev1.Secret) bool { return ofVM(s.Name) }) {
		r.Errorf("objects of %s were made", name)
	}
}
