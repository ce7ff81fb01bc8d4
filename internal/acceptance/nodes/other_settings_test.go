package nodes_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hcosim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/nvidiasim"
)

const sharingLabel = "nvidia.com/device-plugin.config"

func (r *rig) mustMeanTheSame(what, got, want string) {
	r.t.Helper()
	gotJSON, err := yaml.YAMLToJSON([]byte(got))
	acctest.Must(r.t, err)
	wantJSON, err := yaml.YAMLToJSON([]byte(want))
	acctest.Must(r.t, err)
	if string(gotJSON) != string(wantJSON) {
		r.t.Errorf("%s is\n%s\nwant\n%s", what, gotJSON, wantJSON)
	}
}

// field returns a part of an object as YAML.
func (r *rig) field(kind sandbox.CRD, namespace, name string, path ...string) string {
	r.t.Helper()
	object := kind.Object()
	acctest.Must(r.t, r.Cluster.Client.Get(r.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, object))
	value, _, err := unstructured.NestedFieldNoCopy(object.Object, path...)
	acctest.Must(r.t, err)
	text, err := yaml.Marshal(value)
	acctest.Must(r.t, err)
	return string(text)
}

func (r *rig) mustHaveField(kind sandbox.CRD, namespace, name, want string, path ...string) {
	r.t.Helper()
	r.mustMeanTheSame(name+" "+strings.Join(path, "."), r.field(kind, namespace, name, path...), want)
}

func (r *rig) operatorData(configMap string) map[string]string {
	r.t.Helper()
	object := &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: nvidiasim.Namespace, Name: configMap}
	acctest.Must(r.t, r.Cluster.Client.Get(r.t.Context(), key, object))
	return object.Data
}

func (r *rig) setOperatorData(configMap, key, text string) {
	r.t.Helper()
	const manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: gpu-operator, name: %s}, data: {%s: %q}}"
	r.Apply(fmt.Sprintf(manifest, configMap, key, text))
}

func TestPartitionKeepsEachNodesPluginSettings(t *testing.T) {
	r := newRig(t)
	const theirs = "their-plugin"
	configs := map[string]string{
		"usual": `{version: v1, imex: {required: false}, sharing: {timeSlicing: {failRequestsGreaterThanOne: true,
		  resources: [{name: nvidia.com/gpu, replicas: %d}]}}}`,
		"special": `{version: v1, flags: {plugin: {deviceIDStrategy: index}}, newer: {setting: 1},
		  sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, devices: all, replicas: %d}]}}}`,
	}
	for key, config := range configs {
		r.setOperatorData(theirs, key, fmt.Sprintf(config, 2))
	}
	r.policy("{devicePlugin: {config: {name: their-plugin, default: usual}}}")
	r.join(nvidiasim.Node("usual", nvidiasim.L40S, 1),
		labelled(nvidiasim.Node("special", nvidiasim.L40S, 1), sharingLabel, "special"))
	before := r.operatorConfig()
	mustRead := func(node, want string) {
		t.Helper()
		r.mustMeanTheSame("the key of "+node, r.operatorData(theirs)[r.node(node).Labels[sharingLabel]], want)
	}

	w := r.workspace(acctest.Terraform,
		partitionOf("p", `nodes = ["usual", "special"]`, "time_slicing = { replicas = 3 }"))
	w.MustApply()
	for node, config := range configs {
		mustRead(node, fmt.Sprintf(config, 3))
	}

	// A setting that is added to our own key outlasts a new node, and then a new key.
	configs["usual"] = strings.Replace(configs["usual"], "imex:", "flags: {failOnInitError: false}, imex:", 1)
	r.setOperatorData(theirs, r.node("usual").Labels[sharingLabel], fmt.Sprintf(configs["usual"], 3))
	r.join(nvidiasim.Node("late", nvidiasim.L40S, 1))
	w.Replace(`"special"]`, `"special", "late"]`).MustApply()
	w.Replace("replicas = 3", "replicas = 4").MustApply()
	for node, config := range configs {
		mustRead(node, fmt.Sprintf(config, 4))
		r.mustOffer(node, sandbox.GPUs{whole: 4})
	}

	w.Replace("time_slicing = { replicas = 4 }", "").MustApply()
	mustRead("special", "{version: v1, flags: {plugin: {deviceIDStrategy: index}}, newer: {setting: 1}}")
	w.MustPlanEmpty()
	w.MustDestroy()
	mustRead("special", fmt.Sprintf(configs["special"], 2))
	r.mustHaveConfig(before)
}

func TestPartitionKeepsThePolicyAndAnEditedLayout(t *testing.T) {
	r := newRig(t)
	const ours = "gpuplan-mig-config"
	r.policy(`{migManager: {env: [{name: WITH_REBOOT, value: "true"}]},
	  devicePlugin: {mps: {root: /run/mps}, config: {name: ""}}}`)
	r.join(nvidiasim.Node("n1", nvidiasim.H100, 1))
	// An empty name is the same as none.
	before := strings.ReplaceAll(r.field(nvidiasim.ClusterPolicy, "", nvidiasim.PolicyName, "spec"), `name: ""`, "name: X")
	w := r.workspace(acctest.OpenTofu,
		partitionOf("p", on("n1"), `mig = { "2g.20gb" = 2 }`, "time_slicing = { replicas = 2 }"))
	w.MustApply()
	during := r.field(nvidiasim.ClusterPolicy, "", nvidiasim.PolicyName, "spec")
	during = strings.NewReplacer(ours, "X", "gpuplan-device-plugin-config", "X").Replace(during)
	r.mustMeanTheSame("the ClusterPolicy", during, before)

	const edit = "1g.10gb: 6"
	file := r.operatorData(ours)["config.yaml"]
	r.setOperatorData(ours, "config.yaml", strings.Replace(file, "1g.10gb: 7", edit, 1))
	w.MustDestroy()
	left := r.operatorConfig()
	file = r.operatorData(ours)["config.yaml"]
	onlyTheirs := strings.Contains(file, edit) && !strings.Contains(file, "gpuplan")
	if left["migManager"] != ours || left["devicePlugin"] != "" || !onlyTheirs {
		t.Errorf("the operator's configuration is %v", left)
	}
}

func TestHostDeviceKeepsFieldsThatItDoesNotKnow(t *testing.T) {
	r := newRig(t)
	kind := hcosim.HyperConverged("v1beta1")
	const hco = `{apiVersion: hco.kubevirt.io/v1beta1, kind: HyperConverged,
	  metadata: {name: kubevirt-hyperconverged, namespace: kubevirt}, spec: {permittedHostDevices: %s}}`
	r.Apply(fmt.Sprintf(hco, "null"))
	w := r.workspace(acctest.Terraform, hostDeviceOf("t4", "nvidia.com/T4", `pci_id = "10de:1eb8"`))
	w.MustApply()

	const list = `{newerDevices: [{resourceName: example.com/new}],
	  pciHostDevices: [{pciDeviceSelector: "%s", resourceName: nvidia.com/T4, newer: {setting: 1}}]}`
	r.Apply(fmt.Sprintf(hco, fmt.Sprintf(list, "10de:1eb8")))
	w.Replace("10de:1eb8", "10de:1eb9").MustApply().MustDo(map[string]string{"gpu_host_device.t4": "update"})
	r.mustHaveField(kind, "kubevirt", hcosim.Name, fmt.Sprintf(list, "10de:1eb9"), "spec", "permittedHostDevices")

	w.MustDestroy()
	const left = "{newerDevices: [{resourceName: example.com/new}]}"
	r.mustHaveField(kind, "kubevirt", hcosim.Name, left, "spec", "permittedHostDevices")
}

const theirPlugin = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: theirs}
spec:
  selector: {matchLabels: {name: theirs}}
  template:
    metadata: {labels: {name: theirs}}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: reserved, operator: DoesNotExist}]}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: zone, operator: Exists}]}}
      volumes: [{name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins}}]
      containers:
        - name: plugin
          image: example.com/plugin:1
          args: [--mig-strategy=single]
          volumeMounts: [{name: sockets, mountPath: /var/lib/kubelet/device-plugins}]
`

func TestDevicePluginChangesOnlyItsImage(t *testing.T) {
	r := newRig(t)
	r.AddNodes(sandbox.Node{Name: "n1", Labels: map[string]string{"nvidia.com/gpu.present": "true"}})
	r.AddNodes(sandbox.Node{Name: "n2", Labels: map[string]string{"nvidia.com/gpu.present": "true", "reserved": "yes"}})
	r.Apply(theirPlugin)
	before, after := &appsv1.DaemonSet{}, &appsv1.DaemonSet{}
	r.Get("theirs", before)

	w := r.Workspace(acctest.Terraform, resourceOf("gpu_device_plugin", "a", `
		namespace = local.namespace
		name      = "theirs"
		image     = "example.com/plugin:2"
		wait      = false`)+fmt.Sprintf("import {\n  to = gpu_device_plugin.a\n  id = \"%s/theirs\"\n}", r.Namespace))
	w.MustApply().MustNotWarn()
	w.Attr("gpu_device_plugin.a", "skipped_nodes", "n2").Is("the DaemonSet's node affinity rules it out")
	// The affinity outlasts a time without any node.
	r.label("n1", "reserved", "yes")
	w.Replace("plugin:2", "plugin:3").MustApply()
	r.Patch("n1", &corev1.Node{}, `{"metadata": {"labels": {"reserved": null}}}`)
	w.Replace("plugin:3", "plugin:2").MustApply().MustWarn("will start on n1.")
	w.MustPlanEmpty()

	r.Get("theirs", after)
	want := &before.Spec.Template.Spec
	want.Containers[0].Image = "example.com/plugin:2"
	named := corev1.NodeSelectorRequirement{Key: "metadata.name", Operator: "In", Values: []string{"n1"}}
	required := want.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	required.NodeSelectorTerms[0].MatchFields = []corev1.NodeSelectorRequirement{named}
	if !reflect.DeepEqual(after.Spec, before.Spec) {
		t.Errorf("the DaemonSet has\n%v\nwant\n%v", &after.Spec, &before.Spec)
	}
}
