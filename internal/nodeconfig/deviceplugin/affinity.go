package deviceplugin

import (
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"
)

// noNode stands in for an empty list of nodes, so that other people's conditions have a term to stay in.
const noNode = "no-node.invalid"

// confine names the pod's nodes, because no label tells a node that needs the plugin. All other affinity stays.
func confine(pod *corev1.PodSpec, nodes []string) {
	if len(nodes) == 0 {
		nodes = []string{noNode}
	}
	theirs := otherTerms(pod)
	if theirs == nil {
		theirs = []corev1.NodeSelectorTerm{{}}
	}
	required := &corev1.NodeSelector{}
	// A field takes one name, so each node has terms of its own.
	for _, name := range nodes {
		for _, term := range theirs {
			term.MatchFields = append(slices.Clone(term.MatchFields), corev1.NodeSelectorRequirement{
				Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{name},
			})
			required.NodeSelectorTerms = append(required.NodeSelectorTerms, term)
		}
	}
	pod.Affinity = new(ptr.Deref(pod.Affinity, corev1.Affinity{}))
	pod.Affinity.NodeAffinity = new(ptr.Deref(pod.Affinity.NodeAffinity, corev1.NodeAffinity{}))
	pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = required
}

// otherTerms returns what a pod requires of a node, apart from the names that confine writes. It is nil for nothing.
func otherTerms(pod *corev1.PodSpec) (terms []corev1.NodeSelectorTerm) {
	affinity := ptr.Deref(ptr.Deref(pod.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
	required := ptr.Deref(affinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{})
	for _, term := range required.NodeSelectorTerms {
		other := corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions}
		for _, field := range term.MatchFields {
			if field.Operator != corev1.NodeSelectorOpIn {
				other.MatchFields = append(other.MatchFields, field)
			}
		}
		known := slices.ContainsFunc(terms, func(t corev1.NodeSelectorTerm) bool { return reflect.DeepEqual(t, other) })
		if !known && len(other.MatchExpressions)+len(other.MatchFields) > 0 {
			terms = append(terms, other)
		}
	}
	return terms
}

// chooseFor is Choose for a DaemonSet that exists. It skips the nodes that its own affinity rules out.
func chooseFor(set *appsv1.DaemonSet, nodes []*corev1.Node, selector map[string]string, current []string) Coverage {
	coverage := Choose(nodes, selector, current)
	theirs := &corev1.NodeSelector{NodeSelectorTerms: otherTerms(&set.Spec.Template.Spec)}
	if len(theirs.NodeSelectorTerms) == 0 {
		return coverage
	}
	for _, node := range nodes {
		// The API server has validated the terms.
		allowed, _ := scheduling.MatchNodeSelectorTerms(node, theirs)
		i, chosen := slices.BinarySearch(coverage.Nodes, node.Name)
		if chosen && !allowed {
			coverage.Nodes = slices.Delete(coverage.Nodes, i, i+1)
			coverage.Skipped[node.Name] = "the DaemonSet's node affinity rules it out"
		}
	}
	return coverage
}
