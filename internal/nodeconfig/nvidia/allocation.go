package nvidia

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// defaultVGPU is the configuration that the vGPU device manager applies to a node that names none.
const defaultVGPU = "default"

// allocationRecord has the labels that were changed, as they were.
type allocationRecord struct {
	nodeconfig.Record[map[string]string]
	cards
}

// Name implements nodeconfig.Allocator.
func (*Operator) Name() string { return "nvidia" }

// Manages implements nodeconfig.Allocator.
func (o *Operator) Manages(ctx context.Context, node *corev1.Node) (bool, error) {
	if !hostOf(node).hasNVIDIA() {
		return false, nil
	}
	p, err := o.policy(ctx)
	return p != nil, err
}

// managingPolicy is policy for a node that the operator manages.
func (o *Operator) managingPolicy(ctx context.Context) (*clusterPolicy, error) {
	p, err := o.policy(ctx)
	if p == nil {
		return nil, cmp.Or(err, errNoOperator)
	}
	return p, nil
}

// Read implements nodeconfig.Allocator.
func (o *Operator) Read(ctx context.Context, node *corev1.Node) (nodeconfig.Allocation, error) {
	p, err := o.managingPolicy(ctx)
	if err != nil {
		return nodeconfig.Allocation{}, err
	}
	h := hostOf(node)
	taken, _ := nodeconfig.ReadAnnotation[allocationRecord](node, nodeconfig.AllocationAnnotation)
	split := p.splitOf(h)
	return nodeconfig.Allocation{
		Split: split, PodResource: inventory.WholeGPU, VMResource: h.vmResource(split.VGPUType),
		DeviceModel: cmp.Or(h.model.Name, h.Product), Cause: p.allocationCause(h), Owner: taken.Owner,
	}, nil
}

func (p *clusterPolicy) splitOf(h *host) nodeconfig.Split {
	switch p.workloadOf(h.Labels) {
	case passthrough:
		return nodeconfig.Split{VM: h.Count, ToVMs: true}
	case vgpu:
		return nodeconfig.Split{VM: h.Count, ToVMs: true, VGPUType: cmp.Or(h.Labels[vgpuLabel], defaultVGPU)}
	default:
		return nodeconfig.Split{Pod: h.Count}
	}
}

var (
	// stockVGPU matches a configuration that fills each card with the type of that name.
	stockVGPU = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*-[0-9]+[ABCQ]$`)
	// gridVGPU matches the types whose full name starts with GRID, not NVIDIA.
	gridVGPU = regexp.MustCompile(`^(M[0-9]|P[0-9]|V100|T4|RTX[68]000P?-|A100)`)
)

// vmResource is the name under which the node offers, or will offer, its cards or a vGPU type to VMs.
func (h *host) vmResource(vgpuType string) string {
	names := slices.DeleteFunc(nodeconfig.Offered(h.Node, inventory.UsageVM), func(name string) bool {
		switch {
		case vgpuType == "":
			return h.Offers[name].Mediated
		case stockVGPU.MatchString(vgpuType):
			return !strings.HasSuffix(name, "_"+vgpuType)
		default:
			return !h.Offers[name].Mediated || h.Labels[vgpuLabel+stateSuffix] != stateSuccess || vgpuType != cmp.Or(h.Labels[vgpuLabel], defaultVGPU)
		}
	})
	if i := slices.IndexFunc(names, func(name string) bool { return h.Allocatable[name] > 0 }); i >= 0 {
		return names[i]
	}
	// A name that is listed at 0 is what this node's plugin called the card last time.
	switch {
	case len(names) == 1:
		return names[0]
	case vgpuType == "":
		return h.model.Passthrough
	case !stockVGPU.MatchString(vgpuType):
		return ""
	case gridVGPU.MatchString(vgpuType):
		return prefix + "GRID_" + vgpuType
	default:
		return prefix + "NVIDIA_" + vgpuType
	}
}

// allocationCause says why a node does not yet offer what its labels ask for. The operator has no label that tells.
func (p *clusterPolicy) allocationCause(h *host) string {
	split := p.splitOf(h)
	if !h.Ready {
		return nodeconfig.CauseNotReady
	}
	if !split.ToVMs {
		offers := slices.ContainsFunc(nodeconfig.Offered(h.Node, inventory.UsagePod), func(name string) bool { return h.Allocatable[name] > 0 })
		if !offers && p.Spec.DevicePlugin.on(true) {
			return "it offers pods no GPU. " + p.lookAt("nvidia-device-plugin-daemonset", h)
		}
		return nodeconfig.OfferMismatch(h.Node, nil, inventory.UsageVM)
	}
	if cause := nodeconfig.OfferMismatch(h.Node, nil, inventory.UsagePod); cause != "" {
		return cause
	}
	// The manager can fail while the driver loads, and succeed later.
	if state := h.Labels[vgpuLabel+stateSuffix]; split.VGPUType != "" && state != stateSuccess && p.Spec.VGPUDeviceManager.on(false) {
		return fmt.Sprintf("%s is %q. %s", vgpuLabel+stateSuffix, state, p.lookAt("nvidia-vgpu-device-manager", h))
	}
	if name := h.vmResource(split.VGPUType); h.Allocatable[name] == 0 && p.Spec.SandboxDevicePlugin.on(false) {
		return fmt.Sprintf("it offers VMs no %s. Is IOMMU on? %s", cmp.Or(name, "GPU"), p.lookAt("nvidia-sandbox-device-plugin-daemonset", h))
	}
	return ""
}

func (p *clusterPolicy) lookAt(app string, h *host) string {
	return fmt.Sprintf("See the log of the %s pod on %s, in the namespace %s", app, h.Name, p.Status.Namespace)
}

// labelsFor returns the labels to change for a split.
func (p *clusterPolicy) labelsFor(h *host, split nodeconfig.Split) map[string]string {
	switch live := p.splitOf(h); {
	case live.ToVMs == split.ToVMs && live.VGPUType == split.VGPUType:
		return nil
	case split.VGPUType != "":
		return map[string]string{workloadLabel: vgpu, vgpuLabel: split.VGPUType}
	case split.ToVMs:
		return map[string]string{workloadLabel: passthrough}
	default:
		return map[string]string{workloadLabel: container}
	}
}

// Plan implements nodeconfig.Allocator.
func (o *Operator) Plan(ctx context.Context, node *corev1.Node, split nodeconfig.Split) (nodeconfig.Change, error) {
	p, err := o.managingPolicy(ctx)
	if err != nil {
		return nodeconfig.Change{}, err
	}
	h := hostOf(node)
	if err := cmp.Or(h.checkOperands(), p.checkSplit(h, split)); err != nil {
		return nodeconfig.Change{}, err
	}
	if partitioned, _ := nodeconfig.ReadAnnotation[partitionRecord](node, partitionAnnotation); split.ToVMs {
		if err := o.cluster.CheckOwner("the partition of node "+h.Name, partitioned.Owner); err != nil {
			return nodeconfig.Change{}, err
		}
	} else {
		o.returning.Store(h.Name, true)
	}
	h.Count = split.Total()
	change := p.changeTo(h, p.labelsFor(h, split))
	if change.Takes {
		change.Notices = p.doubts(h, split)
	}
	return change, nil
}

func (p *clusterPolicy) checkSplit(h *host, split nodeconfig.Split) error {
	switch {
	case split.Pod > 0 && split.VM > 0:
		return workload.Invalid("vm", "the NVIDIA GPU Operator gives all of a node's GPUs to pods or all to VMs, so it cannot split %s into %d and %d. Set vm to 0 or %d",
			h.Name, split.Pod, split.VM, split.Total())
	case !split.ToVMs:
		return nil
	case !p.Spec.SandboxWorkloads.Enabled:
		return fmt.Errorf("the GPU Operator would ignore the label %s on node %s, because sandboxWorkloads.enabled is false in ClusterPolicy %s. Set that Helm value first",
			workloadLabel, h.Name, p.Name)
	case p.Spec.SandboxWorkloads.Mode == "kata":
		return fmt.Errorf("the GPU Operator would give the GPUs of node %s to Kata containers and not to VMs, because sandboxWorkloads.mode is kata in ClusterPolicy %s", h.Name, p.Name)
	case split.VGPUType != "" && !p.Spec.VGPUDeviceManager.on(false):
		return workload.Invalid("vgpu_type", "the GPU Operator would ignore the label %s on node %s, because vgpuDeviceManager.enabled is false in ClusterPolicy %s",
			vgpuLabel, h.Name, p.Name)
	}
	return nil
}

// doubts names a missing operand whose work the host may do by itself.
func (p *clusterPolicy) doubts(h *host, split nodeconfig.Split) []workload.Notice {
	var name, need string
	switch {
	case split.VGPUType != "" && !p.Spec.VGPUManager.on(false):
		name, need = "vgpuManager", "have NVIDIA's vGPU manager installed"
	case split.VGPUType == "" && split.ToVMs && !p.Spec.VFIOManager.on(false):
		name, need = "vfioManager", "bind its GPUs to vfio-pci"
	default:
		return nil
	}
	return []workload.Notice{{
		Summary: "GPU Operator leaves a step to the host",
		Detail:  fmt.Sprintf("%s.enabled is false in ClusterPolicy %s, so node %s must %s by other means, or apply will time out.", name, p.Name, h.Name, need),
	}}
}

func (p *clusterPolicy) changeTo(h *host, labels map[string]string) nodeconfig.Change {
	after := hostOf(relabelled(h.object, labels))
	from, to := p.splitOf(h), p.splitOf(after)
	change := nodeconfig.Change{
		PodResource: inventory.WholeGPU, VMResource: h.vmResource(to.VGPUType), Takes: from.ToVMs != to.ToVMs || from.VGPUType != to.VGPUType,
	}
	if !change.Takes && p.allocationCause(h) == "" {
		return change
	}
	supply := &model.NodeSupply{Node: h.Name, Allocatable: model.Resources{}, Labels: labels}
	change.Supply = supply
	if change.Takes {
		supply.Idle = slices.Concat(nodeconfig.Offered(h.Node, inventory.UsagePod), nodeconfig.Offered(h.Node, inventory.UsageVM))
		for _, name := range supply.Idle {
			supply.Allocatable[name] = 0
		}
	}
	partitioned := cmp.Or(h.Labels[migLabel], allDisabled) != allDisabled || cmp.Or(h.Labels[sharingLabel], p.Spec.DevicePlugin.Config.Default) != ""
	name := change.PodResource
	if to.ToVMs {
		name = change.VMResource
	}
	switch {
	case name == "", to.ToVMs && !p.Spec.SandboxDevicePlugin.on(false), !to.ToVMs && partitioned:
		supply.Unknown = []string{model.AnyGPU}
	case to.VGPUType != "" || h.Count == 0:
		supply.Unknown = []string{name}
	default:
		supply.Allocatable[name] = h.Count
	}
	return change
}

// Write implements nodeconfig.Allocator.
func (o *Operator) Write(ctx context.Context, node *corev1.Node, split nodeconfig.Split) (nodeconfig.Wait, error) {
	p, err := o.managingPolicy(ctx)
	if err == nil && split.ToVMs && p.workloadOf(node.Labels) == container {
		err = o.awaitUnpartitioned(ctx, p, node)
	}
	if err != nil {
		return nil, err
	}
	return o.editWorkload(ctx, p, node.Name, func(node *corev1.Node) error {
		h := hostOf(node)
		taken, _ := nodeconfig.ReadAnnotation[allocationRecord](node, nodeconfig.AllocationAnnotation)
		if taken.Found == nil {
			taken.Found = map[string]string{}
		}
		taken.Owner, taken.cards = o.cluster.Owner, cards{Product: h.Product, Count: split.Total()}
		relabel(node, p.labelsFor(h, split), taken.Found)
		return nodeconfig.WriteAnnotation(&node.ObjectMeta, nodeconfig.AllocationAnnotation, taken)
	})
}

// awaitUnpartitioned lets a gpu_partition that this apply destroys finish: a VM node has no MIG manager to undo it.
func (o *Operator) awaitUnpartitioned(ctx context.Context, p *clusterPolicy, node *corev1.Node) error {
	return o.cluster.AwaitNode(ctx, kube.Named(node.Name), node, func(node *corev1.Node) (string, error) {
		h := hostOf(node)
		if _, partitioned := node.Annotations[partitionAnnotation]; partitioned {
			return "a gpu_partition still has it, as the annotation " + partitionAnnotation + " says", nil
		}
		if h.Ready && h.migChanging() && p.Spec.MIGManager.on(true) {
			return "its MIG layout is changing", nil
		}
		return "", nil
	})
}

// PlanRestore implements nodeconfig.Allocator.
func (o *Operator) PlanRestore(ctx context.Context, node *corev1.Node) (*nodeconfig.Change, error) {
	p, err := o.managingPolicy(ctx)
	taken, found := nodeconfig.ReadAnnotation[allocationRecord](node, nodeconfig.AllocationAnnotation)
	if err != nil || !found {
		return nil, err
	}
	return new(p.changeTo(hostOf(node), taken.Found)), nil
}

// Restore implements nodeconfig.Allocator.
func (o *Operator) Restore(ctx context.Context, node *corev1.Node, skip func() bool) (nodeconfig.Wait, error) {
	p, err := o.managingPolicy(ctx)
	if err != nil {
		return nil, err
	}
	return o.editWorkload(ctx, p, node.Name, func(node *corev1.Node) error {
		if taken, _ := nodeconfig.ReadAnnotation[allocationRecord](node, nodeconfig.AllocationAnnotation); !skip() {
			relabel(node, taken.Found, nil)
			delete(node.Annotations, nodeconfig.AllocationAnnotation)
		}
		return nil
	})
}

func (o *Operator) editWorkload(ctx context.Context, p *clusterPolicy, name string, change func(*corev1.Node) error) (nodeconfig.Wait, error) {
	written, err := o.cluster.NodeAPI().Edit(ctx, "", name, change)
	if err != nil {
		return nil, fmt.Errorf("labelling node %s: %w", name, err)
	}
	return func(ctx context.Context, enough func(*corev1.Node) bool) error {
		return o.cluster.AwaitNode(ctx, kube.Named(name), written, func(node *corev1.Node) (string, error) {
			switch {
			case enough(node):
				return "", nil
			case node.Labels[workloadLabel] != written.Labels[workloadLabel]:
				return "", fmt.Errorf("someone else changed the label %s of node %s to %q", workloadLabel, name, node.Labels[workloadLabel])
			}
			return p.allocationCause(hostOf(node)), nil
		})
	}, nil
}
