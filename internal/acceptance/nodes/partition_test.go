package nodes_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/nvidiasim"
)

func partitionOf(name string, settings ...string) string {
	return resourceOf("gpu_partition", name, strings.Join(settings, "\n"))
}

func on(node string) string { return fmt.Sprintf("nodes = [%q]", node) }

// operatorConfig returns the data of the ConfigMaps that the ClusterPolicy names, and of any that the provider has made.
func (r *rig) operatorConfig() map[string]string {
	r.t.Helper()
	policy := nvidiasim.ClusterPolicy.Object()
	r.Get(nvidiasim.PolicyName, policy)
	type operand struct{ Config struct{ Name string } }
	spec, err := sandbox.Convert[struct{ MIGManager, DevicePlugin operand }](policy.Object["spec"])
	acctest.Must(r.t, err)
	var all corev1.ConfigMapList
	r.List(&all, client.InNamespace(nvidiasim.Namespace))
	config := map[string]string{"migManager": spec.MIGManager.Config.Name, "devicePlugin": spec.DevicePlugin.Config.Name}
	for _, c := range all.Items {
		if c.Name == config["migManager"] || c.Name == config["devicePlugin"] || strings.HasPrefix(c.Name, "gpuplan") {
			config[c.Name] = fmt.Sprint(c.Data, c.Annotations)
		}
	}
	return config
}

func (r *rig) mustHaveConfig(want map[string]string) {
	r.t.Helper()
	if got := r.operatorConfig(); !maps.Equal(got, want) {
		r.t.Errorf("the operator's configuration is\n%v\nwant\n%v", got, want)
	}
}

func TestPartitionRefusals(t *testing.T) {
	r := newRig(t)
	r.join(
		nvidiasim.Node("h100", nvidiasim.H100, 1), nvidiasim.Node("l40s", nvidiasim.L40S, 1), nvidiasim.Node("a10", nvidiasim.A10, 1),
		nvidiasim.Node("v100", nvidiasim.V100, 1), nvidiasim.Node("busy", nvidiasim.H100, 2),
		labelled(nvidiasim.Node("vms", nvidiasim.H100, 1), "nvidia.com/gpu.workload.config", "vm-passthrough"))
	r.AddNodes(sandbox.Node{Name: "cpu"})
	r.AddPods(sandbox.Pod{Name: "llm", Node: "busy", GPUs: sandbox.GPUs{whole: 1}})
	const seven = `mig = { "1g.10gb" = 7 }`

	w := r.Workspace(acctest.Terraform, partitionOf("one", on("h100"), "time_slicing = { replicas = 1 }")+
		partitionOf("billion", on("h100"), "time_slicing = { replicas = 1000000000 }")+
		partitionOf("both", on("h100"), "time_slicing = { replicas = 2 }", "mps = { replicas = 2 }")+
		partitionOf("profile", on("h100"), `mig = { "10gb" = 1 }`)+
		partitionOf("moving", `node_selector = { "nvidia.com/gpu.product" = "NVIDIA-L40S" }`)+
		partitionOf("nowhere", seven)).As(r.planner)
	result := w.Plan()
	for _, text := range []string{"between 2 and 1024", "got: 1000000000", "in one way only", "is not a MIG profile", "Partitioning changes the label", "Set nodes or node_selector"} {
		result.MustFail(text)
	}

	w.Config(partitionOf("l40s", on("l40s"), seven) + partitionOf("a10", on("a10"), seven) +
		partitionOf("lacks", on("h100"), `mig = { "1g.5gb" = 7 }`) +
		partitionOf("many", on("h100"), `mig = { "3g.40gb" = 3 }`) +
		partitionOf("strategy", on("h100"), `mig = { "3g.40gb" = 1, "1g.10gb" = 2 }`) +
		partitionOf("mps_mig", on("h100"), seven, "mps = { replicas = 2 }") +
		partitionOf("mps_old", on("v100"), "mps = { replicas = 17 }") +
		partitionOf("cpu", on("cpu"), seven) + partitionOf("vms", on("vms"), seven) + partitionOf("typo", on("h10"), seven) +
		partitionOf("busy", on("busy"), "time_slicing = { replicas = 4 }"))
	mustRefuseEach(t, w, map[string][]string{
		"gpu_partition.l40s":     {"NVIDIA L40S of node l40s has no MIG"},
		"gpu_partition.a10":      {"NVIDIA A10 of node a10 has no MIG"},
		"gpu_partition.lacks":    {"no profile 1g.5gb", "1g.10gb"},
		"gpu_partition.many":     {"at most 2 × 3g.40gb"},
		"gpu_partition.strategy": {"strategy is single", "mixed"},
		"gpu_partition.mps_mig":  {"MPS does not work on cards in MIG mode"},
		"gpu_partition.mps_old":  {"at most 16 MPS clients"},
		"gpu_partition.cpu":      {"no NVIDIA GPU"},
		"gpu_partition.vms":      {"gives its GPUs to VMs"},
		"gpu_partition.typo":     {"no node h10", "h100"},
		"gpu_partition.busy":     {"GPUs are in use", r.Namespace + "/llm"},
	})

	r.policy("{mig: {strategy: mixed}}")
	result = w.Config(partitionOf("memory", on("h100"), `mig = { "3g.40gb" = 2, "1g.10gb" = 1 }`) + partitionOf("mps", on("l40s"), "mps = { replicas = 2 }") +
		partitionOf("a", on("h100"), seven) + partitionOf("b", `node_selector = { "kubernetes.io/hostname" = "h100" }`) +
		partitionOf("c", on("a10")) + allocationOf("a10", "a10", "pod = 0")).Plan()
	result.MustFail("needs 9 memory slices")
	result.MustFail("refuses MPS while the cluster's MIG strategy is mixed")
	result.MustFail("Two resources manage one setting", "node h100")
	result.MustFail("Two resources manage one setting", "node a10", "gpu_allocation")
	r.policy("{mig: {strategy: none}}")
	w.Config(partitionOf("none", on("h100"), seven)).MustRefuse("strategy is none")
}

func TestPartitionFollowsItsNodes(t *testing.T) {
	r := newRig(t)
	const pool, notebooks = "example.com/pool", "gpu_partition.notebooks"
	r.join(nvidiasim.Node("n2", nvidiasim.H100, 2), nvidiasim.Node("n3", nvidiasim.H100, 1), labelled(nvidiasim.Node("a", nvidiasim.L40S, 2), pool, "notebooks"))
	r.AddNodes(sandbox.Node{Name: "cpu", Labels: map[string]string{pool: "notebooks"}})
	before := r.operatorConfig()

	w := r.workspace(acctest.Terraform, exampleFile(t, "resources/gpu_partition/resource.tf"))
	w.MustApply().MustNotWarn()
	r.mustOffer("n2", sandbox.GPUs{whole: 14})
	r.mustOffer("a", sandbox.GPUs{whole: 8})
	w.Output("units_on_each_node").Is(`{"nvidia.com/gpu":7}`)
	w.Attr("gpu_partition.inference", "node_labels").Is(`{"nvidia.com/mig.config":"all-1g.10gb"}`)
	r.mustImportCleanly(exampleFile(t, "resources/gpu_partition/import-by-identity.tf")+
		"import {\n  to = gpu_partition.notebooks\n  id = \"example.com/pool=notebooks\"\n}",
		map[string]string{"gpu_partition.inference": "import", notebooks: "import"})

	// A node that a pool starts with node_labels is no drift, while a bare one, one that leaves, and an edit by hand are.
	born := labelled(nvidiasim.Node("born", nvidiasim.L40S, 1), pool, "notebooks")
	var labels map[string]string
	w.Attr(notebooks, "node_labels").Decode(&labels)
	maps.Copy(born.Labels, labels)
	r.join(born, labelled(nvidiasim.Node("b", nvidiasim.L40S, 1), pool, "notebooks"))
	r.label("a", pool, "other")
	r.label("n3", "nvidia.com/mig.config", "all-3g.40gb")
	r.awaitOffer("n3", sandbox.GPUs{whole: 2})
	r.AddPods(sandbox.Pod{Name: "undisturbed", Node: "n2", GPUs: sandbox.GPUs{whole: 1}})
	w.As(r.planner).MustPlan().MustDo(map[string]string{notebooks: "update", "gpu_partition.inference": "update"})
	for _, change := range w.SavedPlan().ResourceChanges {
		if got := fmt.Sprint(change.Change.Before.(map[string]any)["out_of_sync_nodes"]); got != map[bool]string{true: "[a b]", false: "[n3]"}[change.Address == notebooks] {
			t.Errorf("%s has %s out of sync", change.Address, got)
		}
	}
	w.As(r.applier).MustApply(acctest.PlanFile)
	r.mustOffer("a", sandbox.GPUs{whole: 2})
	r.mustOffer("b", sandbox.GPUs{whole: 4})
	r.mustOffer("n3", sandbox.GPUs{whole: 7})
	r.Delete("undisturbed", &corev1.Pod{})
	r.Delete("born", &corev1.Node{})

	// MPS offers the same units as time-slicing, so only a label tells that it is in effect. Meanwhile n3 moves to a resource of its own.
	w.Replace("time_slicing ", "mps ").Replace(`["n2", "n3"]`, `["n2"]`)
	w.Write("more.tf", partitionOf("n3", on("n3"), `mig = { "1g.10gb" = 3 }`, "time_slicing = { replicas = 2, rename = true }")).MustApply()
	if strategy := r.node("b").Labels["nvidia.com/gpu.sharing-strategy"]; strategy != "mps" {
		t.Errorf("b shares by %s", strategy)
	}
	r.mustOffer("n3", sandbox.GPUs{whole + ".shared": 6})
	w.MustPlanEmpty()

	w.MustDestroy()
	r.mustOffer("n2", sandbox.GPUs{whole: 2})
	r.mustOffer("n3", sandbox.GPUs{whole: 1})
	r.mustOffer("b", sandbox.GPUs{whole: 1})
	r.mustBeUnmarked("n2", "n3", "a", "b")
	r.mustHaveConfig(before)
}

const theirConfig = `
apiVersion: v1
kind: ConfigMap
metadata: {name: their-mig, namespace: gpu-operator}
data:
  config.yaml: |
    # Ask the platform team before you change this.
    version: v1
    mig-configs:
      all-disabled:
        - devices: all
          mig-enabled: false
      halves: # for the research nodes
        - devices: all
          mig-enabled: true
          mig-devices:
            "3g.40gb": 2
---
apiVersion: v1
kind: ConfigMap
metadata: {name: their-sharing, namespace: gpu-operator}
data:
  twice: |
    version: v1
    sharing:
      timeSlicing:
        failRequestsGreaterThanOne: true
        resources: [{name: nvidia.com/gpu, replicas: 2}]
`

func TestPartitionKeepsOtherPeoplesConfiguration(t *testing.T) {
	r := newRig(t)
	r.Apply(theirConfig)
	r.policy("{mig: {strategy: mixed}, migManager: {config: {name: their-mig}}, devicePlugin: {config: {name: their-sharing, default: twice}}}")
	const layout, half = "nvidia.com/mig.config", "nvidia.com/mig-3g.40gb"
	r.AddNodes(labelled(nvidiasim.Node("theirs", nvidiasim.H100, 1), layout, "halves"), labelled(nvidiasim.Node("taken", nvidiasim.H100, 1), layout, "halves"),
		labelled(nvidiasim.Node("same", nvidiasim.H100, 1), layout, "halves"), nvidiasim.Node("plain", nvidiasim.L40S, 1))
	for _, node := range []string{"theirs", "taken", "same"} {
		r.awaitOffer(node, sandbox.GPUs{half: 2})
	}
	r.awaitOffer("plain", sandbox.GPUs{whole: 2})
	r.AddPods(sandbox.Pod{Node: "same", GPUs: sandbox.GPUs{half: 1}})
	before := r.operatorConfig()

	// The manager sees the new name late, and fails at first. A busy node that already has its layout is taken over as it is.
	w := r.workspace(acctest.OpenTofu, partitionOf("taken", on("taken"), `mig = { "1g.10gb" = 3, "4g.40gb" = 1 }`, "time_slicing = { replicas = 3 }")+
		partitionOf("same", on("same"), `mig = { "3g.40gb" = 2 }`)+partitionOf("plain", on("plain")))
	w.MustApply()
	r.mustOffer("taken", sandbox.GPUs{"nvidia.com/mig-1g.10gb": 9, "nvidia.com/mig-4g.40gb": 3})
	r.mustOffer("plain", sandbox.GPUs{whole: 1})
	r.mustOffer("theirs", sandbox.GPUs{half: 2})
	w.Attr("gpu_partition.taken", "resource_name").Is("null")
	w.MustPlanEmpty()

	w.MustDestroy()
	r.mustOffer("taken", sandbox.GPUs{half: 2})
	r.mustOffer("plain", sandbox.GPUs{whole: 2})
	r.mustBeUnmarked("taken", "same", "plain")
	r.mustHaveConfig(before)
}

func TestPartitionNamesWhatItWaitsFor(t *testing.T) {
	r := newRig(t)
	faults := []string{nvidiasim.MIGFails, nvidiasim.MIGHangs, nvidiasim.PluginDown}
	for _, fault := range faults {
		r.join(nvidiasim.Node(fault, nvidiasim.H100, 1))
		r.annotate(fault, nvidiasim.FaultAnnotation, fault)
	}
	const seven = `mig = { "1g.10gb" = 7 }`
	w := r.workspace(acctest.Terraform, partitionOf("a", on(nvidiasim.MIGFails), seven))
	w.Apply().MustFail("MIG manager failed on node mig-fails", "nvidia-mig-manager pod")
	w.Run("untaint", "gpu_partition.a").MustSucceed()

	// The label does not change, so the manager would never try again by itself.
	r.annotate(nvidiasim.MIGFails, nvidiasim.FaultAnnotation, "")
	w.MustApply().MustDo(map[string]string{"gpu_partition.a": "update"})
	r.mustOffer(nvidiasim.MIGFails, sandbox.GPUs{whole: 7})

	w.Config(partitionOf("a", fmt.Sprintf("nodes = [%q, %q, %q]", faults[0], faults[1], faults[2]), seven))
	r.mustBeStuck(w, `node mig-hangs: nvidia.com/mig.config.state is "pending"`, "node plugin-down: it offers 0 × nvidia.com/gpu, not 7")
	for _, fault := range faults {
		r.annotate(fault, nvidiasim.FaultAnnotation, "")
	}
	w.MustDestroy()
	for _, fault := range faults {
		r.mustOffer(fault, sandbox.GPUs{whole: 1})
	}
}

func TestPartitionIsRepairedAfterHelmResetsThePolicy(t *testing.T) {
	r := newRig(t)
	// The last node names a key that has had no effect so far, and must not lose its plugin.
	r.join(nvidiasim.Node("n1", nvidiasim.H100, 1), labelled(nvidiasim.Node("stock", nvidiasim.A100, 1), "nvidia.com/mig.config", "all-2g.10gb"),
		labelled(nvidiasim.Node("inert", nvidiasim.L40S, 1), "nvidia.com/device-plugin.config", "forgotten"))
	before := r.operatorConfig()
	w := r.workspace(acctest.Terraform, partitionOf("n1", on("n1"), `mig = { "2g.20gb" = 2 }`, "time_slicing = { replicas = 5 }"))
	w.MustApply()
	r.mustOffer("n1", sandbox.GPUs{whole: 10})
	config := r.operatorConfig()
	if !strings.Contains(config[config["migManager"]], "all-2g.10gb") || !strings.Contains(config[config["devicePlugin"]], "forgotten") {
		t.Errorf("names that other nodes use are missing from %v", config)
	}

	r.policy("{migManager: {config: {name: ''}}, devicePlugin: {config: {name: ''}}}")
	r.awaitOffer("n1", sandbox.GPUs{whole: 2})
	r.AddPods(sandbox.Pod{Name: "llm", Node: "n1", GPUs: sandbox.GPUs{whole: 1}})
	w.MustRefuse("GPUs are in use", r.Namespace+"/llm")
	r.Delete("llm", &corev1.Pod{})
	// The repair restarts the manager, whose success then crosses the provider's retry.
	r.annotate("n1", nvidiasim.FaultAnnotation, nvidiasim.MIGAnswersLate)
	w.MustApply().MustDo(map[string]string{"gpu_partition.n1": "update"})
	r.mustOffer("n1", sandbox.GPUs{whole: 10})

	// There is one ConfigMap for the cluster, so others may come to rely on ours.
	r.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: gpu-operator, name: " + config["devicePlugin"] + "}, data: {all-mine: 'version: v1'}}")
	w.MustDestroy()
	r.awaitOffer("stock", sandbox.GPUs{whole: 3})
	after := r.operatorConfig()
	if left := after[after["devicePlugin"]]; after["migManager"] != before["migManager"] || !strings.Contains(left, "all-mine") || strings.Contains(left, "timeSlicing") {
		t.Errorf("the operator's configuration is %v", after)
	}
}
