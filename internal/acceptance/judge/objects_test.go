package judge_test

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	namespace = "default"
	// roundLabel marks the pods that are made, counted and deleted together.
	roundLabel = "round"
	taintKey   = "reserved"
)

// A trial has GPU names and an owner of its own, so many share one cluster.
func (t *trial) gpu(model int64) string { return fmt.Sprintf("nvidia.com/T%d_MODEL%d", t.id, model) }
func (t *trial) owner() string          { return fmt.Sprint("t", t.id) }
func (t *trial) nodeName(i int) string  { return fmt.Sprintf("t%d-n%d", t.id, i) }

func (t *trial) nodes() []sandbox.Node {
	var nodes []sandbox.Node
	for i, h := range t.hosts {
		node := sandbox.Node{
			Name: t.nodeName(i), GPUs: sandbox.GPUs{t.gpu(h.model): h.gpus}, Unhealthy: sandbox.GPUs{t.gpu(h.model): h.unhealthy},
			CPU: fmt.Sprint(h.cpus), Memory: fmt.Sprint(h.memoryGi, "Gi"), Labels: map[string]string{"zone": h.zone},
			Cordoned: h.cordoned, NotReady: h.notReady, NoKubeVirt: true,
		}
		if h.taint != "" {
			node.Taints = []corev1.Taint{{Key: taintKey, Effect: corev1.TaintEffect(h.taint)}}
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func (t *trial) pod(w want, round string) *corev1.Pod {
	pod := sandbox.Pod{
		Name: w.name + "-" + round, Labels: map[string]string{roundLabel: round},
		GPUs: sandbox.GPUs{t.gpu(w.model): w.gpus}, CPU: fmt.Sprint(w.cpus), Memory: fmt.Sprint(w.memoryGi, "Gi"),
	}.Object()
	if w.zone != "" {
		pod.Spec.NodeSelector = map[string]string{"zone": w.zone}
	}
	if w.notZone != "" {
		require(pod, corev1.NodeSelectorRequirement{Key: "zone", Operator: corev1.NodeSelectorOpNotIn, Values: []string{w.notZone}})
	}
	if w.tolerant {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: taintKey, Operator: corev1.TolerationOpExists}}
	}
	return pod
}

func require(pod *corev1.Pod, requirement corev1.NodeSelectorRequirement) {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)},
		}}
	}
	term := &pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0]
	term.MatchExpressions = append(term.MatchExpressions, requirement)
}

// residents are bound already. Ours look like launcher pods, so that the inventory takes them for VMs.
func (t *trial) residents() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, r := range t.running {
		pod := t.pod(r.want, map[bool]string{false: "stays", true: "leaves"}[r.fate >= destroyed])
		if pod.Spec.NodeName = t.nodeName(r.host); r.fate != foreign {
			pod.Labels[workload.OwnerLabel] = t.owner()
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "kubevirt.io/v1", Kind: "VirtualMachineInstance", Name: r.name, UID: types.UID(r.name)}}
		}
		pods = append(pods, pod)
	}
	return pods
}

// probes asks for each of the first hosts by name.
func (t *trial) probes() []*corev1.Pod {
	var pods []*corev1.Pod
	for i := range min(len(t.hosts), 8) {
		pod := t.pod(t.probe, "probe")
		pod.Name += fmt.Sprint(i)
		require(pod, corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{t.nodeName(i)}})
		pods = append(pods, pod)
	}
	return pods
}

func vmID(name string) model.ID {
	return model.ID{Kind: model.KindVM, Namespace: namespace, Name: name}
}

func (t *trial) start(name string, w want, pod *corev1.Pod) model.Change {
	change := model.Change{ID: vmID(name), Action: model.Start, Claim: model.Claim{Hinted: true, Demand: model.Demand{
		GPUs: model.Resources{t.gpu(w.model): w.gpus}, Requests: model.Resources{"cpu": 1000 * w.cpus, "memory": w.memoryGi << 30},
		NodeSelector: pod.Spec.NodeSelector, Affinity: model.RequiredAffinity(pod.Spec.Affinity), Tolerations: pod.Spec.Tolerations,
		Namespace: namespace, Passthrough: true,
	}}}
	if t.resizes(name) {
		change.Prior = change.ID
	}
	return change
}

// starts follows the order of the fleet.
func (t *trial) starts() []model.Change {
	var changes []model.Change
	for _, w := range t.fleet {
		changes = append(changes, t.start(w.name, w, t.pod(w, "")))
	}
	return changes
}

func (t *trial) keepsAndDestroys() []model.Change {
	var changes []model.Change
	for _, r := range t.running {
		if action, ok := map[fate]model.Action{kept: model.Keep, destroyed: model.Destroy}[r.fate]; ok {
			changes = append(changes, model.Change{ID: vmID(r.name), Prior: vmID(r.name), Action: action})
		}
	}
	return changes
}

func (t *trial) plan() []model.Change {
	return shuffled(t, slices.Concat(t.starts(), t.keepsAndDestroys()))
}

func shuffled[T any](t *trial, values []T) []T {
	t.rng.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
	return values
}

// own cuts a snapshot of the shared cluster down to this trial.
func (t *trial) own(s model.Snapshot) *model.Snapshot {
	foreign := func(node string) bool { return len(node) <= len(t.owner()) || node[:len(t.owner())+1] != t.owner()+"-" }
	s.Nodes = slices.DeleteFunc(slices.Clone(s.Nodes), func(n model.Node) bool { return foreign(n.Name) })
	s.Holders = slices.DeleteFunc(slices.Clone(s.Holders), func(h model.Holder) bool { return foreign(h.Node) })
	return &s
}
