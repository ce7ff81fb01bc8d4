package deviceplugin

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const socketDir = "/var/lib/kubelet/device-plugins"

// newDaemonSet has what NVIDIA's manifest needs on a node: the kubelet's socket directory, and no privileges.
func newDaemonSet(p Plugin) *appsv1.DaemonSet {
	podLabels := map[string]string{"name": "nvidia-device-plugin-ds", "app.kubernetes.io/instance": p.Name}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: podLabels},
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
				Type: appsv1.RollingUpdateDaemonSetStrategyType,
				// Every change of nodes restarts the pods, which leaves running work alone. One at a time would take too long.
				RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("50%"))},
			},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels},
				Spec: corev1.PodSpec{
					PriorityClassName:            "system-node-critical",
					AutomountServiceAccountToken: new(false),
					Tolerations:                  []corev1.Toleration{tolerateAll},
					Containers: []corev1.Container{{
						Name: "nvidia-device-plugin-ctr",
						SecurityContext: &corev1.SecurityContext{
							AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
						},
						VolumeMounts: []corev1.VolumeMount{{Name: "device-plugins", MountPath: socketDir}},
					}},
					Volumes: []corev1.Volume{{Name: "device-plugins", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: socketDir}}}},
				},
			},
		},
	}
}

// pluginContainer is the first that mounts the kubelet's socket directory, or nil.
func pluginContainer(pod *corev1.PodSpec) *corev1.Container {
	for i, container := range pod.Containers {
		if slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == socketDir }) {
			return &pod.Containers[i]
		}
	}
	return nil
}

// writeTo sets our fields of a DaemonSet that has a pluginContainer, and keeps all others.
func (p Plugin) writeTo(set *appsv1.DaemonSet) {
	if p.Owner != "" {
		set.Labels = labels.Merge(set.Labels, labels.Set{workload.OwnerLabel: p.Owner})
	}
	pod := &set.Spec.Template.Spec
	pluginContainer(pod).Image = p.Image
	pod.NodeSelector, pod.RuntimeClassName = p.NodeSelector, nil
	if p.RuntimeClass != "" {
		pod.RuntimeClassName = &p.RuntimeClass
	}
	confine(pod, p.Nodes)
}

// tolerateAll is safe because the nodes are named, and right because a tainted node's GPUs need the plugin too.
var tolerateAll = corev1.Toleration{Operator: corev1.TolerationOpExists}

// covered names the nodes on which a DaemonSet wants a pod.
func covered(set *appsv1.DaemonSet, nodes []*corev1.Node) []string {
	pod := &corev1.Pod{Spec: set.Spec.Template.Spec}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	names := []string{}
	for _, node := range nodes {
		// The API server has validated the affinity.
		if matches, _ := affinity.Match(node); matches && !repels(node, pod.Spec.Tolerations) {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return names
}

// repels leaves out the taints of a node's condition, which the pods of every DaemonSet outlast.
func repels(node *corev1.Node, tolerations []corev1.Toleration) bool {
	_, found := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, tolerations, func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(t.Key, "node.kubernetes.io/")
	}, false)
	return found
}
