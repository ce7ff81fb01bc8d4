// Package capacity_test proves the capacity check and placement with the real
// CLIs and the real scheduler.
package capacity_test

import (
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
)

var kubeVirt = kubevirtsim.New(kubevirtsim.Options{})

func TestMain(m *testing.M) { acctest.Main(m, kubeVirt) }

// setting is one cell of the matrix that every case must pass in.
type setting struct {
	cli         acctest.CLI
	parallelism int
}

var matrix = []setting{{acctest.Terraform, 10}, {acctest.OpenTofu, 1}, {acctest.OpenTofu, 10}, {acctest.Terraform, 1}}

// settings returns the whole matrix if GPU_FULL_MATRIX is set, and otherwise one cell. The case's
// name chooses the cell, so a case that failed meets the same one when it is run again by itself.
func settings(name string) []setting {
	if os.Getenv("GPU_FULL_MATRIX") != "" {
		return matrix
	}
	cell := crc32.ChecksumIEEE([]byte(name)) % uint32(len(matrix))
	return []setting{matrix[cell]}
}

// run is one case in one setting, with a namespace, a GPU name and a state of its own.
type run struct {
	*acctest.Env
	*testing.T
	setting
	w *acctest.Workspace
}

// each runs a case in its settings.
func each(t *testing.T, name string, test func(r *run)) { eachOn(t, name, acctest.Shared, test) }

func eachOn(t *testing.T, name string, newEnv func(testing.TB) *acctest.Env, test func(r *run)) {
	for _, s := range settings(name) {
		t.Run(fmt.Sprintf("%s/%s-%d", name, s.cli, s.parallelism), func(t *testing.T) {
			t.Parallel()
			r := &run{Env: newEnv(t), T: t, setting: s}
			r.w = r.workspace()
			test(r)
		})
	}
}

func (r *run) workspace() *acctest.Workspace {
	w := r.Workspace(r.cli, "")
	for _, command := range []string{"plan", "apply"} {
		w.Env["TF_CLI_ARGS_"+command] = fmt.Sprintf("-parallelism=%d", r.parallelism)
	}
	return w
}

func (r *run) nodeName(i int) string { return r.Unique(fmt.Sprint("n", i)) }

func (r *run) node(i int, gpus int64) sandbox.Node {
	return sandbox.Node{Name: r.nodeName(i), GPUs: sandbox.GPUs{r.GPU: gpus}}
}

// nodes adds a node for each count.
func (r *run) nodes(gpus ...int64) {
	for i, n := range gpus {
		r.AddNodes(r.node(i, n))
	}
}

// hold has a plain pod take GPUs on a node.
func (r *run) hold(name string, node int, gpus int64) {
	r.AddPods(sandbox.Pod{Name: name, Node: r.nodeName(node), GPUs: sandbox.GPUs{r.GPU: gpus}})
}

func (r *run) patchNode(i int, patch string) { r.Patch(r.nodeName(i), &corev1.Node{}, patch) }

// block is a VM resource. The lines add attributes, or replace those of the same name.
func block(label string, lines ...string) string {
	for _, line := range []string{
		`name = "` + label + `"`, `namespace = local.namespace`, `cpu = 4`, `memory = "16Gi"`, `update_policy = "restart"`,
		`boot_disk = { image = "docker://quay.io/containerdisks/ubuntu:24.04", size = "10Gi" }`,
	} {
		if attribute, _, _ := strings.Cut(line, "="); !strings.Contains("\n"+strings.Join(lines, "\n"), "\n"+attribute+"=") {
			lines = append(lines, line)
		}
	}
	return fmt.Sprintf("resource \"gpu_virtual_machine\" %q {\n%s\n}\n", label, strings.Join(lines, "\n"))
}

func gpus(count any) string { return fmt.Sprintf("gpus = { (local.gpu) = %v }", count) }

func vm(name string, count int, lines ...string) string {
	return block(name, append(lines, gpus(count))...)
}

// fleet is one VM for each size, named PREFIX-0, PREFIX-1 and so on.
func fleet(prefix string, sizes []int, lines ...string) string {
	list := strings.ReplaceAll(fmt.Sprint(sizes), " ", ", ")
	return block(prefix, append(lines,
		fmt.Sprint("count = ", len(sizes)), `name = "`+prefix+`-${count.index}"`, gpus(list+"[count.index]"))...)
}

func (r *run) config(blocks ...string) { r.w.Config(strings.Join(blocks, "\n")) }

// refused wants the plan to fail with one error for want of room, and returns it.
func (r *run) refused(texts ...string) acctest.Diagnostic {
	r.Helper()
	return r.oneRefusal(r.w.Plan(), texts...)
}

func (r *run) oneRefusal(result *acctest.Result, texts ...string) acctest.Diagnostic {
	r.Helper()
	found := result.MustFail(texts...)
	if len(result.Errors) != 1 || found.Summary != model.SummaryDoesNotFit {
		r.Fatalf("want one refusal from %s", result)
	}
	return found
}

// applied wants the apply to succeed without doubts about capacity, and this many VMs to run in the end.
func (r *run) applied(running int, args ...string) *acctest.Result {
	r.Helper()
	result := r.w.MustApply(args...)
	for _, warning := range result.Warnings {
		if warning.Summary == model.SummaryOrder || warning.Summary == model.SummaryNotChecked {
			r.Fatalf("want no doubt from %s", result)
		}
	}
	r.awaitRunning(running)
	return result
}

func (r *run) awaitRunning(want int) {
	r.Helper()
	r.Await(fmt.Sprint(want, " running VMs"), func() bool { return len(r.running()) == want })
}

// running maps the name of each running VM to its node.
func (r *run) running() map[string]string {
	var instances kubevirtv1.VirtualMachineInstanceList
	r.List(&instances)
	nodes := map[string]string{}
	for _, instance := range instances.Items {
		if instance.Status.Phase == kubevirtv1.Running && instance.DeletionTimestamp == nil {
			nodes[instance.Name] = instance.Status.NodeName
		}
	}
	return nodes
}

// otherState returns a workspace that has another owner.
func (r *run) otherState(blocks ...string) *acctest.Workspace {
	w := r.workspace().Config(strings.Join(blocks, "\n"))
	w.Env["GPU_OWNER"] = "research"
	return w
}
