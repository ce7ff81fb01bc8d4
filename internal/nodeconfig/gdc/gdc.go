// Package gdc splits a node's GPUs through the GPUAllocation of Google Distributed Cloud.
package gdc

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	namespace = "vm-system"
	podPrefix = "nvidia.com/gpu-pod-"
	vmPrefix  = "nvidia.com/gpu-vm-"
)

var gpuAllocations = kube.Resource{Group: "gpu.cluster.gke.io", Version: "v1", Plural: "gpuallocations", Kind: "GPUAllocation"}

// gpuAllocation is made by the platform, one for each GPU node. We only ever edit it.
type gpuAllocation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              nodeconfig.Split `json:"spec"`
	Status            struct {
		DeviceModel string `json:"deviceModel"`
		Consumption struct {
			Pod string `json:"pod"`
			VM  string `json:"vm"`
		} `json:"consumption"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type record = nodeconfig.Record[nodeconfig.Split]

// Allocator implements nodeconfig.Allocator.
type Allocator struct {
	cluster *nodeconfig.Cluster
	api     kube.API[*gpuAllocation]
	all     kube.Memo[[]*gpuAllocation]
}

// New returns an Allocator. It makes no request yet.
func New(cluster *nodeconfig.Cluster) *Allocator {
	a := &Allocator{cluster: cluster, api: kube.For[*gpuAllocation](cluster.Client, gpuAllocations)}
	a.all.MaxAge = nodeconfig.MaxAge
	return a
}

// Name implements nodeconfig.Allocator.
func (*Allocator) Name() string { return "gdc" }

// Manages implements nodeconfig.Allocator.
func (a *Allocator) Manages(ctx context.Context, node *corev1.Node) (bool, error) {
	if served, err := a.cluster.Client.ServesVersion(ctx, gpuAllocations); !served {
		return false, err
	}
	_, err := a.find(ctx, node.Name)
	if nodeconfig.IsNoNode(err) {
		return false, nil
	}
	return err == nil, err
}

func (a *Allocator) find(ctx context.Context, node string) (*gpuAllocation, error) {
	if a.cluster.Client.Applying() {
		return a.api.Get(kube.WithoutCache(ctx), namespace, node)
	}
	all, err := a.all.Get(ctx, func(ctx context.Context) ([]*gpuAllocation, error) {
		return a.api.List(ctx, namespace, kube.Selector{})
	})
	if i := slices.IndexFunc(all, func(g *gpuAllocation) bool { return g.Name == node }); i >= 0 {
		return all[i], nil
	}
	return nil, cmp.Or[error](err, &nodeconfig.NoNodeError{Name: node})
}

// Read implements nodeconfig.Allocator.
func (a *Allocator) Read(ctx context.Context, node *corev1.Node) (nodeconfig.Allocation, error) {
	g, err := a.find(ctx, node.Name)
	if err != nil {
		return nodeconfig.Allocation{}, err
	}
	described := nodeconfig.Describe(node)
	recorded, _ := nodeconfig.ReadAnnotation[record](g, nodeconfig.AllocationAnnotation)
	live := nodeconfig.Allocation{
		Split: g.Spec, DeviceModel: g.Status.DeviceModel, Owner: recorded.Owner, Cause: g.cause(described),
		PodUsed: used(g.Status.Consumption.Pod), VMUsed: used(g.Status.Consumption.VM),
	}
	live.PodResource, live.VMResource = resourceNames(described)
	// Only the sum of a fulfilled split is the node's count.
	if g.unfulfilled() != "" {
		live.Cards = described.PhysicalGPUs
	}
	return live, nil
}

// used reads the first half of "1/2".
func used(consumption string) *int64 {
	text, _, _ := strings.Cut(consumption, "/")
	count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return nil
	}
	return &count
}

// resourceNames predicts the name of a side that has had no GPU yet from the other's.
func resourceNames(node inventory.Node) (pod, vm string) {
	model := func(prefix string, usage inventory.Usage) (model string) {
		for _, name := range nodeconfig.Offered(node, usage) {
			// A name that is listed at 0 may be that of a card that has been swapped.
			if suffix, ok := strings.CutPrefix(name, prefix); ok && (model == "" || node.Total(name) > 0) {
				model = suffix
			}
		}
		return model
	}
	forPods, forVMs := model(podPrefix, inventory.UsagePod), model(vmPrefix, inventory.UsageVM)
	if forPods == "" && forVMs == "" {
		return "", ""
	}
	return podPrefix + cmp.Or(forPods, forVMs), vmPrefix + cmp.Or(forVMs, forPods)
}

// unfulfilled goes by the conditions alone, as `allocated` may be left from the split before.
func (g *gpuAllocation) unfulfilled() string {
	for _, kind := range []string{"AllocationStatus", "DeviceStateUpdated"} {
		switch c := meta.FindStatusCondition(g.Status.Conditions, kind); {
		case c == nil || c.ObservedGeneration < g.Generation:
			return fmt.Sprintf("GPUAllocation %s/%s has no condition %s for generation %d yet", namespace, g.Name, kind, g.Generation)
		case c.Status != metav1.ConditionTrue, kind == "AllocationStatus" && c.Reason != "AllocationFulfilled":
			return strings.TrimSuffix(fmt.Sprintf("GPUAllocation %s/%s reports %s: %s", namespace, g.Name, c.Reason, c.Message), ": ")
		}
	}
	return ""
}

// The platform's reasons are not documented, so only these are taken as final.
var finalReason = regexp.MustCompile(`Fail|Invalid|Error`)

func (g *gpuAllocation) failed() bool {
	return slices.ContainsFunc(g.Status.Conditions, func(c metav1.Condition) bool {
		return c.ObservedGeneration >= g.Generation && c.Status == metav1.ConditionFalse && finalReason.MatchString(c.Reason)
	})
}

func (g *gpuAllocation) cause(node inventory.Node) string {
	pod, vm := resourceNames(node)
	switch cause := g.unfulfilled(); {
	case !node.Ready:
		return nodeconfig.CauseNotReady
	case cause != "":
		return cause
	case pod == "":
		return "it offers no GPU"
	}
	return nodeconfig.OfferMismatch(node, model.Resources{pod: g.Spec.Pod, vm: g.Spec.VM}, inventory.UsagePod)
}

// Plan implements nodeconfig.Allocator.
func (a *Allocator) Plan(ctx context.Context, node *corev1.Node, split nodeconfig.Split) (nodeconfig.Change, error) {
	if split.VGPUType != "" {
		return nodeconfig.Change{}, workload.Invalid("vgpu_type", "Google Distributed Cloud gives VMs whole GPUs only, so node %s cannot offer %s", node.Name, split.VGPUType)
	}
	g, err := a.find(ctx, node.Name)
	if err != nil {
		return nodeconfig.Change{}, err
	}
	return g.changeTo(split, nodeconfig.Describe(node)), nil
}

func (g *gpuAllocation) changeTo(split nodeconfig.Split, node inventory.Node) nodeconfig.Change {
	pod, vm := resourceNames(node)
	change := nodeconfig.Change{PodResource: pod, VMResource: vm, Takes: g.Spec.Pod != split.Pod || g.Spec.VM != split.VM}
	switch {
	case !change.Takes && g.cause(node) == "":
	case pod == "":
		change.Supply = &model.NodeSupply{Node: node.Name, Unknown: []string{model.AnyGPU}}
	default:
		change.Supply = &model.NodeSupply{Node: node.Name, Allocatable: model.Resources{pod: split.Pod, vm: split.VM}}
	}
	return change
}

// Write implements nodeconfig.Allocator.
func (a *Allocator) Write(ctx context.Context, node *corev1.Node, split nodeconfig.Split) (nodeconfig.Wait, error) {
	return a.edit(ctx, node, func(g *gpuAllocation) error {
		recorded, found := nodeconfig.ReadAnnotation[record](g, nodeconfig.AllocationAnnotation)
		if !found {
			recorded.Found = g.Spec
		}
		recorded.Owner, g.Spec = a.cluster.Owner, split
		return nodeconfig.WriteAnnotation(&g.ObjectMeta, nodeconfig.AllocationAnnotation, recorded)
	})
}

// found is the split to go back to. If the recorded one cannot be made, it is the platform's default.
func (g *gpuAllocation) found() (nodeconfig.Split, bool) {
	recorded, found := nodeconfig.ReadAnnotation[record](g, nodeconfig.AllocationAnnotation)
	if recorded.Found.Total() != g.Spec.Total() && g.unfulfilled() == "" {
		return nodeconfig.Split{Pod: g.Spec.Total()}, found
	}
	return recorded.Found, found
}

// PlanRestore implements nodeconfig.Allocator.
func (a *Allocator) PlanRestore(ctx context.Context, node *corev1.Node) (*nodeconfig.Change, error) {
	g, err := a.find(ctx, node.Name)
	if err != nil {
		return nil, err
	}
	if split, found := g.found(); found {
		return new(g.changeTo(split, nodeconfig.Describe(node))), nil
	}
	return nil, nil
}

// Restore implements nodeconfig.Allocator.
func (a *Allocator) Restore(ctx context.Context, node *corev1.Node, skip func() bool) (nodeconfig.Wait, error) {
	return a.edit(ctx, node, func(g *gpuAllocation) error {
		if split, found := g.found(); found && !skip() {
			g.Spec = split
			delete(g.Annotations, nodeconfig.AllocationAnnotation)
		}
		return nil
	})
}

func (a *Allocator) edit(ctx context.Context, node *corev1.Node, change func(*gpuAllocation) error) (nodeconfig.Wait, error) {
	written, err := a.api.Edit(ctx, namespace, node.Name, change)
	if err != nil {
		return nil, fmt.Errorf("changing GPUAllocation %s/%s: %w", namespace, node.Name, err)
	}
	return func(ctx context.Context, enough func(*corev1.Node) bool) error {
		all, err := a.api.Watch(ctx, namespace, kube.Selector{})
		if err != nil {
			return err
		}
		return a.cluster.AwaitNode(ctx, kube.Named(node.Name), node, func(node *corev1.Node) (string, error) {
			switch g, found := all.Get(node.Name); {
			case enough(node):
				return "", nil
			case !found:
				// A shared watch may not have heard of it yet.
				if _, found, err := a.api.Find(ctx, namespace, node.Name); !found {
					return "", cmp.Or(err, fmt.Errorf("someone else deleted GPUAllocation %s/%s", namespace, node.Name))
				}
				return nodeconfig.CauseUnseen, nil
			case nodeconfig.Behind(g, written):
				return nodeconfig.CauseUnseen, nil
			case g.Spec.Pod != written.Spec.Pod || g.Spec.VM != written.Spec.VM:
				return "", fmt.Errorf("someone else changed GPUAllocation %s/%s to pod = %d, vm = %d", namespace, g.Name, g.Spec.Pod, g.Spec.VM)
			case g.failed():
				return "", fmt.Errorf("node %s was not split: %s", node.Name, g.unfulfilled())
			default:
				return g.cause(nodeconfig.Describe(node)), nil
			}
		}, all)
	}, nil
}
