package launcher

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// The label of nodes that can pin CPUs was renamed in KubeVirt v1.8.
const (
	cpuManagerLabel    = "kubevirt.io/cpumanager"
	oldCPUManagerLabel = "cpumanager"
)

func (g guest) cpuModel() string {
	return cmp.Or(g.cpu.Model, g.cfg.CPUModel, kubevirtv1.CPUModeHostModel)
}

// nodeSelector is the VM's own with those that KubeVirt adds. A key that an
// unknown version or architecture leaves in doubt is left out, so that it
// cannot cause a refusal.
func (g guest) nodeSelector() map[string]string {
	selector := map[string]string{kubevirtv1.NodeSchedulable: "true"}
	if g.arch != "" {
		selector[corev1.LabelArchStable] = strings.ToLower(g.arch)
	}
	maps.Copy(selector, g.cfg.NodeSelectors)
	maps.Copy(selector, g.NodeSelector)

	require := func(label string, when bool) {
		if when {
			selector[label] = "true"
		}
	}
	model := g.cpuModel()
	machine := cmp.Or(cmp.Or(g.Domain.Machine, &kubevirtv1.Machine{}).Type, g.cfg.MachineTypes[g.arch])
	require(kubevirtv1.CPUModelLabel+model, model != kubevirtv1.CPUModeHostModel && model != kubevirtv1.CPUModeHostPassthrough)
	require(kubevirtv1.SupportedMachineTypeLabel+machine, machine != "" && g.cfg.since(5, 1))
	require(cpuManagerLabel, g.cpu.DedicatedCPUPlacement && g.cfg.since(8, 0))
	require(oldCPUManagerLabel, g.cpu.DedicatedCPUPlacement && g.cfg.Version != nil && !g.cfg.since(8, 0))
	require(kubevirtv1.RealtimeLabel, g.cpu.Realtime != nil)
	require(kubevirtv1.SEVLabel, g.sev())
	for _, feature := range g.cpu.Features {
		require(kubevirtv1.CPUFeatureLabel+feature.Name, feature.Policy == "" || feature.Policy == "require")
	}
	return selector
}

// affinity lists the VM's required node affinity and those that KubeVirt adds.
func (g guest) affinity() []*corev1.NodeSelector {
	required := model.RequiredAffinity(g.Affinity)
	reject := func(label string) {
		required = append(required, anyOf(corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpDoesNotExist}))
	}
	if g.cpuModel() == kubevirtv1.CPUModeHostModel {
		reject(kubevirtv1.NodeHostModelIsObsoleteLabel)
	}
	for _, feature := range g.cpu.Features {
		if feature.Policy == "forbid" {
			reject(kubevirtv1.CPUFeatureLabel + feature.Name)
		}
	}
	if g.cpu.DedicatedCPUPlacement && g.cfg.Version == nil {
		required = append(required, anyOf(
			corev1.NodeSelectorRequirement{Key: cpuManagerLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{"true"}},
			corev1.NodeSelectorRequirement{Key: oldCPUManagerLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{"true"}},
		))
	}
	return required
}

func anyOf(requirements ...corev1.NodeSelectorRequirement) *corev1.NodeSelector {
	selector := &corev1.NodeSelector{}
	for _, r := range requirements {
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{r}})
	}
	return selector
}

// podRules holds the settings that reach the pod as they are.
func podRules(spec *kubevirtv1.VirtualMachineInstanceSpec) *corev1.PodSpec {
	return &corev1.PodSpec{
		PriorityClassName:         spec.PriorityClassName,
		Affinity:                  spec.Affinity,
		TopologySpreadConstraints: spec.TopologySpreadConstraints,
		ResourceClaims:            spec.ResourceClaims,
		SchedulerName:             spec.SchedulerName,
	}
}
