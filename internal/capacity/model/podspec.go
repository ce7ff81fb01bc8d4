package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// RequiredAffinity is the part of a pod's affinity that belongs in Demand.Affinity.
func RequiredAffinity(a *corev1.Affinity) []*corev1.NodeSelector {
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return []*corev1.NodeSelector{a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution}
}

// TraitsOf is the value of Demand.Traits for a pod that has yet to be admitted.
func TraitsOf(pod *corev1.PodSpec) Traits {
	return Traits{
		PriorityClass: pod.PriorityClassName,
		Terminating:   pod.ActiveDeadlineSeconds != nil,
		CrossNamespace: slices.ContainsFunc(podAffinityTerms(pod.Affinity), func(term corev1.PodAffinityTerm) bool {
			return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
		}),
	}
}

func podAffinityTerms(a *corev1.Affinity) (terms []corev1.PodAffinityTerm) {
	if a == nil {
		return nil
	}
	for _, rules := range []*corev1.PodAffinity{a.PodAffinity, (*corev1.PodAffinity)(a.PodAntiAffinity)} {
		if rules != nil {
			terms = append(terms, rules.RequiredDuringSchedulingIgnoredDuringExecution...)
			for _, weighted := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
				terms = append(terms, weighted.PodAffinityTerm)
			}
		}
	}
	return terms
}

// Unmodelled is the value of Demand.Unmodelled for a pod. Preferences cannot keep a pod off a node, so they do not count.
func Unmodelled(pod *corev1.PodSpec) string {
	binding := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable != corev1.ScheduleAnyway }
	switch a := pod.Affinity; {
	case a != nil && a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "pod affinity"
	case a != nil && a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "pod anti-affinity"
	case slices.ContainsFunc(pod.TopologySpreadConstraints, binding):
		return "a topology spread constraint"
	case len(pod.SchedulingGates) > 0:
		return "a scheduling gate"
	case len(pod.ResourceClaims) > 0:
		return "a DRA resource claim"
	case pod.SchedulerName != "" && pod.SchedulerName != corev1.DefaultSchedulerName:
		return "the scheduler " + pod.SchedulerName
	}
	return ""
}
