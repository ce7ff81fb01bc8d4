package nvidia

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Target is the nodes of a partition: some names, or else those that a selector matches.
type Target struct {
	Nodes    []string
	Selector map[string]string
	// Token stays the same when a resource's nodes change. It finds what a change that was cut short has done under another id.
	Token string
}

// String is the import ID: "n1,n2" or "pool=a,zone=b".
func (t Target) String() string {
	if len(t.Selector) > 0 {
		return labels.Set(t.Selector).String()
	}
	return strings.Join(slices.Sorted(slices.Values(t.Nodes)), ",")
}

// Abridged is String for a message.
func (t Target) Abridged() string {
	const most = 120
	if text := t.String(); len(text) > most {
		return text[:most] + "… (" + t.id() + ")"
	}
	return t.String()
}

// ParseTarget is the inverse of String.
func ParseTarget(text string) (Target, error) {
	if strings.Contains(text, "=") {
		selector, err := labels.ConvertSelectorToLabelsMap(text)
		if err != nil {
			return Target{}, fmt.Errorf("%.80q is not a selector of the form key=value,key=value: %w", text, err)
		}
		return Target{Selector: selector}, nil
	}
	var t Target
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return Target{}, fmt.Errorf("%.80q is neither a list of nodes, such as n1,n2, nor a selector, such as pool=inference", text)
		}
		t.Nodes = append(t.Nodes, name)
	}
	t.Nodes = slices.Compact(slices.Sorted(slices.Values(t.Nodes)))
	return t, nil
}

// id stands for the partition in annotations.
func (t Target) id() string { return digest(t.String()) }

// members returns the target's nodes in order, and the names that the cluster lacks.
// A selector passes over nodes that have no NVIDIA card to offer to pods.
func (o *Operator) members(s *settings, t Target, nodes map[string]*corev1.Node) (hosts []*host, missing []string) {
	for _, name := range slices.Sorted(slices.Values(t.Nodes)) {
		if nodes[name] == nil {
			missing = append(missing, name)
		} else {
			hosts = append(hosts, s.hostOf(nodes[name]))
		}
	}
	if len(t.Selector) == 0 {
		return hosts, missing
	}
	selector := labels.SelectorFromValidatedSet(t.Selector)
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		if !selector.Matches(labels.Set(nodes[name].Labels)) {
			continue
		}
		if h := s.hostOf(nodes[name]); h.hasNVIDIA() && o.servesPods(s, h) {
			hosts = append(hosts, h)
		}
	}
	return hosts, nil
}

// servesPods reports whether the node's GPUs are for pods, or will be once a gpu_allocation of this plan is applied.
func (o *Operator) servesPods(s *settings, h *host) bool {
	_, returning := o.returning.Load(h.Name)
	return returning || s.workloadOf(h.Labels) == container
}

// CheckSelectorKey refuses a label that partitioning changes: the nodes would leave the group by joining it.
func CheckSelectorKey(key string) error {
	rest, theirs := strings.CutPrefix(key, prefix)
	changes := slices.Contains([]string{"gpu.product", "gpu.count", "gpu.memory", "gpu.replicas", "gpu.sharing-strategy", "mps.capable"}, rest)
	if theirs && changes || strings.HasPrefix(key, migLabel) || strings.HasPrefix(key, prefix+"mig-") || key == sharingLabel {
		return fmt.Errorf("partitioning changes the label %s, so it cannot select the nodes. Use a label of your own, or nvidia.com/gpu.family or nvidia.com/gpu.machine", key)
	}
	return nil
}
