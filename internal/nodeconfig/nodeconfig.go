// Package nodeconfig changes what nodes offer. It holds what the operators'
// packages share: reading nodes, keeping off busy GPUs, and waiting.
package nodeconfig

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/spelling"
)

// MaxAge is how long the resources of a plan share a read of nodes or of an operator's settings.
const MaxAge = 5 * time.Second

// Cluster is one cluster, for the length of one plan or apply. It is safe for concurrent use.
type Cluster struct {
	Client *kube.Client
	// Owner is the provider's, and may be empty.
	Owner string

	inventory  *inventory.Reader
	nodes      kube.Memo[map[string]*corev1.Node]
	configured sync.Map // subject → struct{}
}

// New returns a Cluster. It makes no request yet.
func New(client *kube.Client, reader *inventory.Reader, owner string) *Cluster {
	c := &Cluster{Client: client, Owner: owner, inventory: reader}
	c.nodes.MaxAge = MaxAge
	return c
}

// NodeAPI reads and writes nodes.
func (c *Cluster) NodeAPI() kube.API[*corev1.Node] {
	return kube.For[*corev1.Node](c.Client, kube.Nodes)
}

// Nodes returns every node by name. They must not be changed.
func (c *Cluster) Nodes(ctx context.Context) (map[string]*corev1.Node, error) {
	return c.nodes.GetUnlessApplying(ctx, c.Client, func(ctx context.Context) (map[string]*corev1.Node, error) {
		// The inventory's leaner list leaves out the annotations, which hold our records.
		nodes, err := kube.Collect(ctx, c.Client, kube.Nodes, "", kube.Selector{}, func(page *corev1.NodeList) (nodes []*corev1.Node) {
			for _, node := range page.Items {
				node.ManagedFields, node.Status.Images = nil, nil
				nodes = append(nodes, &node)
			}
			return nodes
		})
		if err != nil {
			return nil, fmt.Errorf("listing nodes: %w", err)
		}
		byName := make(map[string]*corev1.Node, len(nodes))
		for _, node := range nodes {
			byName[node.Name] = node
		}
		return byName, nil
	})
}

// Node returns one node, or a *NoNodeError.
func (c *Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	if c.Client.Applying() {
		if node, found, err := c.NodeAPI().Find(kube.WithoutCache(ctx), "", name); found || err != nil {
			return node, err
		}
	}
	nodes, err := c.Nodes(ctx)
	if err == nil && nodes[name] == nil {
		err = NoNode(name, nodes)
	}
	return nodes[name], err
}

// NoNodeError is a node that the cluster does not have.
type NoNodeError struct {
	Name    string
	Nearest []string
}

// NoNode returns the error for a name that is not among the nodes.
func NoNode(name string, nodes map[string]*corev1.Node) error {
	return &NoNodeError{Name: name, Nearest: spelling.Nearest(name, maps.Keys(nodes), 3)}
}

func (e *NoNodeError) Error() string {
	if len(e.Nearest) == 0 {
		return "the cluster has no node " + e.Name
	}
	return fmt.Sprintf("the cluster has no node %s. The nearest names are %s", e.Name, strings.Join(e.Nearest, ", "))
}

// Describe reads what a node reveals of its GPUs.
func Describe(node *corev1.Node) inventory.Node { return inventory.Describe(node, launcher.Config{}) }
