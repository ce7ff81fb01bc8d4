// Package inventory takes one look at a cluster's nodes, pods, VMs and quotas,
// for the capacity check and the data sources alike, and reads what labels and
// resource names reveal of the GPUs.
package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// shareFor is long enough for the data sources of a plan, which Terraform reads in quick
// succession. It is too short to hide the changes that another provider makes in an apply.
const shareFor = 2 * time.Second

// Inventory is one look at the cluster. It may be shared, and must not be changed.
type Inventory struct {
	model.Snapshot
	// GPUNodes holds the nodes that have GPUs, by name. It is filled also when
	// only the pods are hidden; each node's Used is then nil.
	GPUNodes []Node
	// NodesHidden is set without the right to list nodes.
	NodesHidden bool
	Config      launcher.Config

	otherNodes []model.Node
	// partial is set if a cluster-wide list was forbidden. It was then made in each of namespaces.
	namespaces       []string
	partial          bool
	hiddenNamespaces []string
}

// SeesWork reports whether the holders in a namespace are known. The namespace must be
// one that Read was given, or "" for all namespaces.
func (inv *Inventory) SeesWork(namespace string) bool {
	return inv.Blind == "" || namespace != "" && !slices.Contains(inv.hiddenNamespaces, namespace)
}

// Covers reports whether the inventory has all that this identity may see of a namespace.
func (inv *Inventory) Covers(namespace string) bool {
	return !inv.partial || slices.Contains(inv.namespaces, namespace)
}

// NodeNames returns the names of all nodes, with or without GPUs.
func (inv *Inventory) NodeNames() []string {
	names := make([]string, 0, len(inv.GPUNodes)+len(inv.otherNodes))
	for _, node := range inv.GPUNodes {
		names = append(names, node.Name)
	}
	for _, node := range inv.otherNodes {
		names = append(names, node.Name)
	}
	return names
}

// Reader reads one cluster. It is safe for concurrent use.
type Reader struct {
	client       *kube.Client
	launchers    *launcher.Cluster
	platforms    []workload.Platform
	deviceLister workload.DeviceLister

	shared  kube.Memos[string, *Inventory]
	devices kube.Memo[dynamicGPUs]
	supply  kube.Memo[*Inventory]
}

// New returns a Reader, which asks the platforms whose work each VM is. The cluster's own platforms come last.
func New(client *kube.Client, launchers *launcher.Cluster, platforms ...workload.Platform) *Reader {
	r := &Reader{client: client, launchers: launchers, platforms: platforms}
	for _, platform := range platforms {
		if lister, ok := platform.(workload.DeviceLister); ok {
			r.deviceLister = lister
		}
	}
	r.shared.MaxAge, r.devices.MaxAge, r.supply.MaxAge = shareFor, shareFor, shareFor
	return r
}

// Read looks at the cluster afresh. What may not be listed cluster-wide is
// listed in the given namespaces. Any other failure is an error, never less inventory.
func (r *Reader) Read(ctx context.Context, namespaces ...string) (*Inventory, error) {
	ctx = kube.WithoutCache(ctx)
	s, err := r.listClusterWide(ctx)
	if err != nil {
		return nil, err
	}
	namespaces = distinct(namespaces)
	if s.partial() {
		for _, namespace := range namespaces {
			if err := r.listNamespace(ctx, s, namespace); err != nil {
				return nil, err
			}
		}
	}

	inv := &Inventory{
		NodesHidden: s.nodesHidden, Config: s.config,
		namespaces: namespaces, partial: s.partial(), hiddenNamespaces: s.hiddenNamespaces,
	}
	inv.Blind, inv.Quotas, inv.Permitted = s.blind(), s.quotas, s.config.Permitted
	if err := inv.addDefaultPriority(ctx, r.client); err != nil {
		return nil, err
	}
	inv.addNodes(s)
	inv.Dynamic = s.classes.dynamic(inv.GPUNames)
	resolver := newWorkResolver(s)
	inv.addPods(s, resolver)
	waiting, err := r.waitingVMs(ctx, s, resolver)
	if err != nil {
		return nil, err
	}
	inv.Waiting = append(inv.Waiting, waiting...)
	slices.SortStableFunc(inv.Waiting, func(a, b model.Waiting) int { return a.Since.Compare(b.Since) })
	return inv, nil
}

// Shared is Read for the many callers of one plan, who get one result between
// them. Once this provider has changed anything, each caller gets its own.
func (r *Reader) Shared(ctx context.Context, namespaces ...string) (*Inventory, error) {
	if r.client.Applying() {
		return r.Read(ctx, namespaces...)
	}
	inv, err := r.shared.Get(ctx, "", func(ctx context.Context) (*Inventory, error) { return r.Read(ctx, namespaces...) })
	namespaces = distinct(namespaces)
	if err != nil || !slices.ContainsFunc(namespaces, func(namespace string) bool { return !inv.Covers(namespace) }) {
		return inv, err
	}
	return r.shared.Get(ctx, strings.Join(namespaces, ","), func(ctx context.Context) (*Inventory, error) { return r.Read(ctx, namespaces...) })
}

// Supply is the cheap part of an inventory: Config, GPUNodes without their
// use, and GPUNames, here with the permitted GPUs too. It lists no pods.
func (r *Reader) Supply(ctx context.Context) (*Inventory, error) {
	return r.supply.Get(ctx, func(ctx context.Context) (*Inventory, error) {
		cfg, err := r.launchers.Config(ctx)
		if err != nil {
			return nil, err
		}
		nodes, err := listSchedulerNodes(ctx, r.client)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("listing nodes: %w", err)
		}
		inv := &Inventory{NodesHidden: err != nil, Config: cfg}
		inv.addNodes(&listing{config: cfg, nodes: nodes, podsHidden: true})
		for name := range cfg.HostDevices {
			if _, isGPU := usageOf(name, cfg); isGPU {
				inv.GPUNames[name] = true
			}
		}
		return inv, nil
	})
}

func distinct(namespaces []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(namespaces))), func(name string) bool { return name == "" })
}

func (s *listing) blind() string {
	switch {
	case s.nodesHidden:
		return "this identity may not list nodes"
	case s.podsHidden:
		return "this identity may not list the pods of all namespaces"
	}
	return ""
}

func (inv *Inventory) addNodes(s *listing) {
	inv.GPUNames = map[string]bool{}
	slices.SortFunc(s.nodes, func(a, b model.Node) int { return strings.Compare(a.Name, b.Name) })
	for i := range s.nodes {
		if !s.podsHidden {
			s.nodes[i].Used = s.pods.usedOn(s.nodes[i].Name)
		}
		node := describe(s.nodes[i], s.config)
		if node.HasGPUs() {
			inv.GPUNodes = append(inv.GPUNodes, node)
		} else {
			inv.otherNodes = append(inv.otherNodes, node.Node)
		}
		for name, offer := range node.Offers {
			inv.GPUNames[name] = offer.Usage == UsageVM
		}
	}
	if s.blind() == "" {
		inv.Nodes = s.nodes
	}
}

func (inv *Inventory) addPods(s *listing, resolver *workResolver) {
	isGPU := func(name string) bool {
		_, is := inv.GPUNames[name]
		if !is && !strings.HasPrefix(name, "devices.kubevirt.io/") {
			_, is = usageOf(name, s.config)
		}
		return is || s.config.Permitted[name] || inv.Dynamic[name]
	}
	for i := range s.pods.pods {
		pod := &s.pods.pods[i]
		demand := pod.splitDemand(isGPU)
		if len(demand.GPUs) == 0 && !demand.Passthrough {
			continue
		}
		id, owner := resolver.resolve(pod.id, pod.labels)
		switch {
		case pod.node != "":
			inv.Holders = append(inv.Holders, model.Holder{
				ID: id, Owner: owner, Node: pod.node, Demand: demand, Leaving: pod.leaving,
			})
		case !pod.leaving:
			inv.Waiting = append(inv.Waiting, model.Waiting{
				ID: id, Owner: owner, Demand: demand, Since: pod.created, Hint: workload.HintOf(pod.affinity), Queued: true,
			})
		}
	}
}
