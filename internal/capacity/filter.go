package capacity

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// node is a Node as one run sees it: with planned supply and exclude_nodes applied.
type node struct {
	model.Node
	excluded bool
}

// filter is the scheduler's test of a node, apart from room.
type filter struct {
	selector    []label
	affinity    []*nodeaffinity.LazyErrorNodeSelector
	tolerations []corev1.Toleration
	// nodes holds the nodes that pass.
	nodes []int
}

type label struct{ key, value string }

// obstacle is why a node does not pass. The zero value is none.
type obstacle struct {
	cause cause
	label label
}

type cause int

const (
	noCause cause = iota
	causeSelector
	causeAffinity
	causeTaint
	causeExcluded
	causeCordoned
	causeNotReady
)

func (o obstacle) String() string {
	pair := strings.TrimSuffix(o.label.key+"="+o.label.value, "=")
	return [...]string{
		noCause:       "",
		causeSelector: "without label " + pair,
		causeAffinity: "ruled out by node or volume affinity",
		causeTaint:    "tainted " + pair,
		causeExcluded: "in exclude_nodes",
		causeCordoned: "cordoned",
		causeNotReady: "not ready",
	}[o.cause]
}

func newFilter(d model.Demand) *filter {
	f := &filter{tolerations: d.Tolerations}
	for _, key := range slices.Sorted(maps.Keys(d.NodeSelector)) {
		f.selector = append(f.selector, label{key, d.NodeSelector[key]})
	}
	for _, terms := range d.Affinity {
		if terms != nil {
			f.affinity = append(f.affinity, nodeaffinity.NewLazyErrorNodeSelector(terms))
		}
	}
	return f
}

func (f *filter) obstacle(n *node) obstacle {
	if o := f.outage(n); o.cause != noCause {
		return o
	}
	return f.mismatch(n)
}

// outage is what keeps work off a node for the time being.
func (f *filter) outage(n *node) obstacle {
	switch {
	case n.excluded:
		return obstacle{cause: causeExcluded}
	case n.Cordoned && !f.tolerates(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}):
		return obstacle{cause: causeCordoned}
	case !n.Ready:
		return obstacle{cause: causeNotReady}
	}
	return f.taint(n, true)
}

// mismatch is what keeps this work off a node for good.
func (f *filter) mismatch(n *node) obstacle {
	for _, l := range f.selector {
		if value, ok := n.Labels[l.key]; !ok || value != l.value {
			return obstacle{causeSelector, l}
		}
	}
	for _, terms := range f.affinity {
		// Like the scheduler, take a malformed term as one that does not match.
		if ok, _ := terms.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}}); !ok {
			return obstacle{cause: causeAffinity}
		}
	}
	return f.taint(n, false)
}

// taint finds a taint that blocks, among those that report a node's condition or among the others.
func (f *filter) taint(n *node, condition bool) obstacle {
	for _, t := range n.Taints {
		if t.Effect != corev1.TaintEffectPreferNoSchedule && strings.HasPrefix(t.Key, "node.kubernetes.io/") == condition && !f.tolerates(t) {
			return obstacle{causeTaint, label{t.Key, t.Value}}
		}
	}
	return obstacle{}
}

// avoids reports that the scheduler would rather use another node, whatever our hint says.
func (f *filter) avoids(n *node) bool {
	return slices.ContainsFunc(n.Taints, func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectPreferNoSchedule && !f.tolerates(t)
	})
}

func (f *filter) tolerates(t corev1.Taint) bool {
	// A pod can carry the operators Lt and Gt only where the cluster has enabled them.
	return helpers.TolerationsTolerateTaint(logr.Discard(), f.tolerations, &t, true)
}

func (w *world) filter(d model.Demand) *filter { return w.filterAt(constraintsKey(d), d) }

func (w *world) filterAt(key string, d model.Demand) *filter {
	f := w.filters[key]
	if f == nil {
		f = newFilter(d)
		f.nodes = slices.DeleteFunc(w.candidates(d), func(node int) bool { return f.obstacle(&w.nodes[node]).cause != noCause })
		w.filters[key] = f
	}
	return f
}

// candidates returns, in order, the nodes that are worth matching. On a large cluster each
// waiting VM has a shortlist of its own, and matching them all against every node takes seconds.
func (w *world) candidates(d model.Demand) (nodes []int) {
	if hostnames := requiredHostnames(d); hostnames != nil {
		for _, hostname := range hostnames {
			nodes = append(nodes, w.hostIndex[hostname]...)
		}
		slices.Sort(nodes)
		return slices.Compact(nodes)
	}
	for i := range w.nodes {
		nodes = append(nodes, i)
	}
	return nodes
}

func requiredHostnames(d model.Demand) []string {
	for _, selector := range d.Affinity {
		if selector == nil || len(selector.NodeSelectorTerms) != 1 {
			continue
		}
		for _, rule := range selector.NodeSelectorTerms[0].MatchExpressions {
			if rule.Key == corev1.LabelHostname && rule.Operator == corev1.NodeSelectorOpIn {
				return rule.Values
			}
		}
	}
	return nil
}

func constraintsKey(d model.Demand) string {
	var key strings.Builder
	fmt.Fprintf(&key, "%q", d.NodeSelector)
	for _, terms := range d.Affinity {
		if terms != nil {
			encoded, _ := terms.Marshal() // It fails for no value of this type.
			fmt.Fprintf(&key, "%d:%s", len(encoded), encoded)
		}
	}
	for _, t := range d.Tolerations {
		fmt.Fprintf(&key, "%q", []string{t.Key, string(t.Operator), t.Value, string(t.Effect)})
	}
	return key.String()
}
