package inventory

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// maxAmount is beyond any node. Anyone may create a pod that asks for more, and sums must not overflow.
const maxAmount = 1 << 52

// amount is a quantity in the unit of model.Resources. It also takes the keys of a quota.
func amount(name corev1.ResourceName, quantity resource.Quantity) int64 {
	millis := name == corev1.ResourceCPU || name == corev1.ResourceRequestsCPU || name == corev1.ResourceLimitsCPU
	switch {
	case quantity.CmpInt64(maxAmount) > 0:
		return maxAmount
	case millis:
		return min(quantity.MilliValue(), maxAmount)
	}
	return quantity.Value()
}

func amounts(list corev1.ResourceList) model.Resources {
	resources := make(model.Resources, len(list))
	for name, quantity := range list {
		resources[string(name)] = amount(name, quantity)
	}
	return resources
}

type nodePage struct {
	metav1.ListMeta
	nodes []*corev1.Node
}

// Unmarshal reads a NodeList.
func (n *nodePage) Unmarshal(list []byte) error {
	var p pruner
	return eachItem(list, &n.ListMeta, func(item []byte) error {
		node := &corev1.Node{}
		n.nodes = append(n.nodes, node)
		return p.decode(item, nodeFields, node)
	})
}

// ListNodes returns nodes, by name, with only their name, labels, spec, capacity,
// allocatable, system information, and the type and status of their conditions.
func ListNodes(ctx context.Context, client *kube.Client, selector kube.Selector) ([]*corev1.Node, error) {
	return kube.Collect(ctx, client, kube.Nodes, "", selector, func(page *nodePage) []*corev1.Node { return page.nodes })
}

func listSchedulerNodes(ctx context.Context, client *kube.Client) ([]model.Node, error) {
	return kube.Collect(ctx, client, kube.Nodes, "", kube.Selector{}, func(page *nodePage) []model.Node {
		nodes := make([]model.Node, len(page.nodes))
		for i, node := range page.nodes {
			nodes[i] = schedulerView(node)
		}
		return nodes
	})
}
