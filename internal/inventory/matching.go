package inventory

import (
	"k8s.io/apimachinery/pkg/labels"
)

// Matching returns the nodes that have all the labels.
func Matching(nodes []Node, selector map[string]string) (matched []Node) {
	matches := labels.SelectorFromValidatedSet(selector)
	for _, node := range nodes {
		if matches.Matches(labels.Set(node.Labels)) {
			matched = append(matched, node)
		}
	}
	return matched
}
