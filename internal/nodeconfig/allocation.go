package nodeconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// AllocationAnnotation holds the Record of a gpu_allocation.
const AllocationAnnotation = workload.Domain + "allocation"

// Split is how many of a node's cards go to pods and how many to VMs. Both are 0 where the count is not known.
type Split struct {
	Pod int64 `json:"pod"`
	VM  int64 `json:"vm"`
	// ToVMs marks a whole node given to VMs. It tells the side where the counts cannot.
	ToVMs    bool   `json:"-"`
	VGPUType string `json:"-"`
}

// Total counts the node's cards.
func (s Split) Total() int64 { return s.Pod + s.VM }

// Allocation is the state of a node's split. A zero field is not known.
type Allocation struct {
	Split
	// Cards is the node's count, where that may differ from the split's total.
	Cards                   int64
	PodResource, VMResource string
	DeviceModel             string
	PodUsed, VMUsed         *int64
	// Cause says why the split is not in effect yet.
	Cause string
	// Owner is that of the state that has taken the split over.
	Owner string
}

// Change is what a new split does to a node.
type Change struct {
	PodResource, VMResource string
	// Supply is nil if the node already offers that.
	Supply *model.NodeSupply
	// Takes says that the change takes GPUs from pods or from VMs.
	Takes   bool
	Notices []workload.Notice
}

// Allocator is an operator that splits a node's GPUs.
type Allocator interface {
	// Name is the value of the platform attribute.
	Name() string
	// Manages reports whether this operator decides over the node's GPUs.
	Manages(ctx context.Context, node *corev1.Node) (bool, error)
	Read(ctx context.Context, node *corev1.Node) (Allocation, error)
	// Plan refuses a split that the operator cannot make.
	Plan(ctx context.Context, node *corev1.Node, split Split) (Change, error)
	// Write asks for a split, and records the one that it replaces unless there is a record.
	Write(ctx context.Context, node *corev1.Node, split Split) (Wait, error)
	// PlanRestore returns the change back to the recorded split, or nil without a record.
	PlanRestore(ctx context.Context, node *corev1.Node) (*Change, error)
	// Restore asks for the recorded split and removes the record, unless skip says otherwise at the last moment.
	Restore(ctx context.Context, node *corev1.Node, skip func() bool) (Wait, error)
}

// Wait returns once a change is in effect, or once enough says that it no longer matters.
type Wait func(ctx context.Context, enough func(*corev1.Node) bool) error

// SplitRequest is a split as it was written. A nil count is the rest.
type SplitRequest struct {
	Node     string
	Pod, VM  *int64
	VGPUType string
}

// Resolve fills in the rest of a node's cards. With a total of 0, which is not known, it believes the request.
func (r SplitRequest) Resolve(total int64) (Split, error) {
	split := Split{VGPUType: r.VGPUType}
	attribute := "vm"
	if r.Pod != nil {
		split.Pod = *r.Pod
	}
	if r.VM != nil {
		split.VM = *r.VM
	} else {
		attribute = "pod"
	}
	switch rest := total - split.Total(); {
	case total == 0 && split.Total() == 0:
		return split, workload.Invalid(attribute, "node %s does not reveal how many GPUs it has. Set both pod and vm", r.Node)
	case total == 0:
	case rest != 0 && r.Pod != nil && r.VM != nil:
		return split, workload.Invalid(attribute,
			"pod + vm is %d, but node %s has %d GPUs. Every GPU goes to one side; leave either count out to give it the rest", split.Total(), r.Node, total)
	case rest < 0:
		return split, workload.Invalid(attribute, "%s is %d, but node %s has only %d GPUs", attribute, split.Total(), r.Node, total)
	case r.Pod == nil:
		split.Pod = rest
	default:
		split.VM += rest
	}
	split.ToVMs = split.Pod == 0
	if split.VGPUType != "" && split.VM == 0 {
		return split, workload.Invalid("vgpu_type", "vGPUs are for VMs, but node %s gives VMs no GPU. Set vm, or remove vgpu_type", r.Node)
	}
	return split, nil
}

// Allocations splits GPUs with whichever operator manages each node.
type Allocations struct {
	cluster    *Cluster
	allocators []Allocator
}

// NewAllocations asks the allocators in order.
func NewAllocations(cluster *Cluster, allocators ...Allocator) *Allocations {
	return &Allocations{cluster: cluster, allocators: allocators}
}

// ErrUnmanaged is wrapped by the error for a node that no allocator manages.
var ErrUnmanaged = errors.New("nothing can split its GPUs")

// Managed is a node with its operator.
type Managed struct {
	Allocation
	Platform string
	Ready    bool

	node      *corev1.Node
	allocator Allocator
}

// Read fails with a *NoNodeError for a node that does not exist.
func (a *Allocations) Read(ctx context.Context, name string) (*Managed, error) {
	node, err := a.cluster.Node(ctx, name)
	if err != nil {
		return nil, err
	}
	described := Describe(node)
	for _, allocator := range a.allocators {
		manages, err := allocator.Manages(ctx, node)
		if err != nil {
			return nil, err
		}
		if manages {
			live, err := allocator.Read(ctx, node)
			return &Managed{Allocation: live, Platform: allocator.Name(), Ready: described.Ready, node: node, allocator: allocator}, err
		}
	}
	if !described.HasGPUs() {
		return nil, fmt.Errorf("node %s has no GPUs that its labels or resources show, so %w", name, ErrUnmanaged)
	}
	return nil, fmt.Errorf("node %s has neither a GPUAllocation of Google Distributed Cloud nor the NVIDIA GPU Operator with a ClusterPolicy, so %w. "+
		"On Google Distributed Cloud, set enableGPU in the VMRuntime", name, ErrUnmanaged)
}

// Plan resolves and checks a request.
func (m *Managed) Plan(ctx context.Context, request SplitRequest) (Split, Change, error) {
	split, err := request.Resolve(cmp.Or(m.Cards, m.Total()))
	if err != nil {
		return split, Change{}, err
	}
	change, err := m.allocator.Plan(ctx, m.node, split)
	if !m.Ready {
		change.Notices = append(change.Notices, NotReady(m.node.Name))
	}
	return split, change, err
}

// AllocationSupply is a change as the capacity check takes it.
func AllocationSupply(change Change) model.Supply {
	if change.Supply == nil {
		return model.Supply{}
	}
	return model.Supply{Source: "gpu_allocation of node " + change.Supply.Node, Nodes: []model.NodeSupply{*change.Supply}}
}

func allocationSubject(node string) string { return "allocation/" + node }

// Apply makes a split. It calls written once the cluster has been changed.
func (a *Allocations) Apply(ctx context.Context, request SplitRequest, written func()) error {
	a.cluster.MarkConfigured(allocationSubject(request.Node))
	m, err := a.Read(ctx, request.Node)
	if err != nil {
		return err
	}
	split, change, err := m.Plan(ctx, request)
	if err == nil && change.Takes {
		err = a.cluster.AwaitIdle(ctx, AllocationSupply(change))
	}
	if err != nil {
		return err
	}
	wait, err := m.allocator.Write(ctx, m.node, split)
	if err != nil {
		return err
	}
	written()
	return wait(ctx, func(*corev1.Node) bool { return !m.Ready })
}

// PlanRestore returns what destroy changes. It is empty for a node that is dead or gone.
func (a *Allocations) PlanRestore(ctx context.Context, name string) (Change, error) {
	_, change, err := a.planRestore(ctx, name)
	return change, err
}

// planRestore returns no node if there is nothing to restore.
func (a *Allocations) planRestore(ctx context.Context, name string) (*Managed, Change, error) {
	m, err := a.Read(ctx, name)
	if err != nil {
		if IsNoNode(err) || errors.Is(err, ErrUnmanaged) {
			err = nil
		}
		return nil, Change{}, err
	}
	change, err := m.allocator.PlanRestore(ctx, m.node)
	switch {
	case change == nil || err != nil:
		return nil, Change{}, err
	case !m.Ready:
		// The pods of a dead node linger, and use nothing.
		return m, Change{}, nil
	}
	return m, *change, nil
}

// Restore puts back the split that Apply first found.
func (a *Allocations) Restore(ctx context.Context, name string) error {
	reconfigured := func() bool { return a.cluster.IsConfigured(allocationSubject(name)) }
	m, change, err := a.planRestore(ctx, name)
	if m == nil || reconfigured() {
		return err
	}
	if change.Takes {
		if err := a.cluster.AwaitIdle(ctx, AllocationSupply(change)); err != nil {
			return err
		}
	}
	wait, err := m.allocator.Restore(ctx, m.node, reconfigured)
	if err == nil {
		err = wait(ctx, func(node *corev1.Node) bool { return reconfigured() || !Describe(node).Ready })
	}
	if IsNoNode(err) {
		return nil
	}
	return err
}
