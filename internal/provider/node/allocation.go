package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

type allocationModel struct {
	Node          types.String   `tfsdk:"node"`
	Pod           types.Int64    `tfsdk:"pod"`
	VM            types.Int64    `tfsdk:"vm"`
	VGPUType      types.String   `tfsdk:"vgpu_type"`
	CapacityCheck types.String   `tfsdk:"capacity_check"`
	Timeouts      timeouts.Value `tfsdk:"timeouts"`

	Platform    types.String `tfsdk:"platform"`
	PodResource types.String `tfsdk:"pod_resource"`
	VMResource  types.String `tfsdk:"vm_resource"`
	DeviceModel types.String `tfsdk:"device_model"`
	PodUsed     types.Int64  `tfsdk:"pod_used"`
	VMUsed      types.Int64  `tfsdk:"vm_used"`
	Fulfilled   types.Bool   `tfsdk:"fulfilled"`
}

type allocationKind struct{}

// Allocation is gpu_allocation.
var Allocation lifecycle.Kind[allocationModel] = allocationKind{}

func (allocationKind) Describe() lifecycle.Description {
	return lifecycle.Description{Name: "allocation", Identity: []lifecycle.IdentityPart{{Name: "node", Description: "The node's name."}}, Timeout: nodeTimeout}
}

func (allocationKind) Schema(ctx context.Context) schema.Schema {
	count := func(side string) schema.Int64Attribute {
		return schema.Int64Attribute{
			Optional: true, Computed: true, Validators: tfschema.Between(0, tfschema.MaxGPUs),
			MarkdownDescription: "How many of the node's cards go to " + side + ". Unset, it is the rest. A change moves cards in place, and is refused while they are in use.",
		}
	}
	used := func(side string) schema.Int64Attribute {
		return schema.Int64Attribute{Computed: true, MarkdownDescription: "How many cards " + side + " use, as Google Distributed Cloud reports it. Null elsewhere."}
	}
	return schema.Schema{
		MarkdownDescription: "Splits a node's GPUs between pods and VMs. Google Distributed Cloud splits by count; the NVIDIA GPU Operator gives the whole node " +
			"to pods, to VMs, or to VMs as vGPUs. It takes over the split that the node has, and destroy puts that back.",
		Attributes: map[string]schema.Attribute{
			"node": schema.StringAttribute{
				Required: true, Validators: tfschema.ValidatedBy(tfschema.CheckObjectName),
				MarkdownDescription: "The node's name. A change restores the old node and splits the new one.",
			},
			"pod": count("pods"),
			"vm":  count("VMs"),
			"vgpu_type": schema.StringAttribute{
				Optional: true, Validators: tfschema.ValidatedBy(checkVGPUType),
				MarkdownDescription: "Offers the cards to VMs as vGPUs of this type, such as `A10-12Q`, and not whole. It may also name a configuration of " +
					"the vGPU device manager. NVIDIA GPU Operator only. A change remakes the node's devices, and is refused while they are in use.",
			},
			"capacity_check": tfschema.CapacityCheckAttribute(),
			"timeouts":       tfschema.TimeoutsAttribute(ctx, nodeTimeout),

			"platform": tfschema.ComputedString("What splits the node: `gdc` or `nvidia`."),
			"pod_resource": tfschema.ComputedString("The resource name under which pods request a card. " +
				"Refer to it in a job's `gpus`, so that the job is planned after this resource."),
			"vm_resource": tfschema.ComputedString("The resource name under which VMs request a card or a vGPU. It is known at plan unless the card is one that the provider " +
				"does not know. Refer to it in a VM's `gpus`, so that the VM is planned after this resource."),
			"device_model": tfschema.ComputedString("The model of the node's cards."),
			"pod_used":     used("pods"),
			"vm_used":      used("VMs"),
			"fulfilled": schema.BoolAttribute{
				Computed: true, MarkdownDescription: "Whether the node offers the split. While a ready node does not, the plan shows an update, which waits for it.",
			},
		},
	}
}

func checkVGPUType(text string) error {
	if text == "" || tfschema.CheckLabelValue(text) != nil {
		return fmt.Errorf(`%.80q is not a vGPU type. Write it without NVIDIA or GRID before it, such as "A10-12Q"`, text)
	}
	return nil
}

func (allocationKind) Identify(m *allocationModel) []string { return []string{m.Node.ValueString()} }

func (allocationKind) ImportAs(identity []string, m *allocationModel) error {
	m.Node = types.StringValue(identity[0])
	return tfschema.CheckObjectName(identity[0])
}

func (allocationKind) Validate(config tfvalue.Configuration) error {
	if !config.Written("pod") && !config.Written("vm") {
		return workload.Invalid("vm", "set vm, pod or both. The one left out gets the rest of the node's GPUs")
	}
	return nil
}

// request leaves out a count that the user left out, whatever the state has for it.
func (m *allocationModel) request(config tfvalue.Configuration) nodeconfig.SplitRequest {
	request := nodeconfig.SplitRequest{Node: m.Node.ValueString(), VGPUType: m.VGPUType.ValueString()}
	if config.Written("pod") {
		request.Pod = m.Pod.ValueInt64Pointer()
	}
	if config.Written("vm") {
		request.VM = m.VM.ValueInt64Pointer()
	}
	return request
}

func (m *allocationModel) sameSplit(other *allocationModel) bool {
	return other != nil && m.Pod.Equal(other.Pod) && m.VM.Equal(other.VM) && m.VGPUType.Equal(other.VGPUType)
}

func (k allocationKind) Plan(ctx context.Context, p *lifecycle.PlanCall[allocationModel]) error {
	if p.Model == nil || len(p.ReplaceIfChanged("node")) > 0 {
		// The new node of a replacement comes in a call of its own.
		if p.Offline {
			return nil
		}
		change, err := p.Cluster.NodeConfig.Allocations.PlanRestore(ctx, p.Prior.Node.ValueString())
		return errors.Join(err, checkOffer(ctx, p.Call, nodeconfig.AllocationSupply(change)))
	}
	unchanged := p.Prior != nil && !slices.ContainsFunc([]string{"pod", "vm", "vgpu_type"}, p.Differs)
	switch {
	case unchanged && p.Offline:
		return nil
	case p.Offline || len(p.UnknownAmong("node", "pod", "vm", "vgpu_type")) > 0:
		p.KnownAfterApply("pod", "vm", "pod_resource", "vm_resource", "device_model", "pod_used", "vm_used", "fulfilled")
		return checkUnknownOffer(ctx, p.Call, "gpu_allocation")
	case unchanged && p.Prior.Fulfilled.ValueBool():
		return k.claimNode(ctx, p)
	}

	node, err := p.Cluster.NodeConfig.Allocations.Read(ctx, p.Model.Node.ValueString())
	switch {
	case unchanged && (isAbsent(err) || err == nil && !node.Ready):
		return k.claimNode(ctx, p)
	case isAbsent(err):
		return workload.Invalid("node", "%v", err)
	case err != nil:
		return err
	}
	return k.planSplit(ctx, p, node)
}

func isAbsent(err error) bool {
	return nodeconfig.IsNoNode(err) || errors.Is(err, nodeconfig.ErrUnmanaged)
}

func (k allocationKind) planSplit(ctx context.Context, p *lifecycle.PlanCall[allocationModel], node *nodeconfig.Managed) error {
	m := p.Model
	if p.Prior == nil {
		if err := p.Cluster.NodeConfig.Nodes.CheckOwner("the split of node "+m.Node.ValueString(), node.Owner); err != nil {
			return err
		}
	}
	split, change, err := node.Plan(ctx, m.request(p.Configuration))
	if err != nil {
		return err
	}
	p.WarnAll(change.Notices...)
	m.Pod, m.VM, m.Platform = types.Int64Value(split.Pod), types.Int64Value(split.VM), types.StringValue(node.Platform)
	m.PodResource, m.VMResource = tfschema.StringOrNull(change.PodResource), tfschema.StringOrNull(change.VMResource)
	p.KnownAfterApply("device_model", "pod_used", "vm_used", "fulfilled")
	for attribute, name := range map[string]string{"pod_resource": change.PodResource, "vm_resource": change.VMResource} {
		if name == "" {
			p.KnownAfterApply(attribute)
		}
	}
	if err := k.claimNode(ctx, p); err != nil {
		return err
	}
	return checkOffer(ctx, p.Call, nodeconfig.AllocationSupply(change))
}

func (allocationKind) claimNode(ctx context.Context, p *lifecycle.PlanCall[allocationModel]) error {
	node := p.Model.Node.ValueString()
	subjects := []string{"the split of node " + node}
	if p.Model.Pod.Equal(types.Int64Value(0)) {
		subjects = append(subjects, layoutOfNode(node))
	}
	return p.Claim(ctx, fmt.Sprintf("a gpu_allocation with vm = %d", p.Model.VM.ValueInt64()), subjects...)
}

func (k allocationKind) Create(ctx context.Context, a *lifecycle.ApplyCall[allocationModel]) error {
	return k.Update(ctx, a)
}

func (allocationKind) Update(ctx context.Context, a *lifecycle.ApplyCall[allocationModel]) error {
	m := a.Model
	if m.sameSplit(a.Prior) && !m.Fulfilled.IsNull() {
		return nil
	}
	if err := a.Cluster.NodeConfig.Allocations.Apply(ctx, m.request(a.Configuration), a.MarkStored); err != nil {
		return inUse(err)
	}
	node, err := a.Cluster.NodeConfig.Allocations.Read(ctx, m.Node.ValueString())
	if err != nil {
		return err
	}
	if planned := m.VMResource.ValueString(); planned != "" && node.VMResource != "" && planned != node.VMResource {
		a.Warn("Node offers another resource name", fmt.Sprintf(
			"Node %s offers its GPUs to VMs as %s, and not as the expected %s. The next plan will use the real name.", m.Node.ValueString(), node.VMResource, planned))
	}
	m.refresh(node)
	return nil
}

func (m *allocationModel) refresh(node *nodeconfig.Managed) {
	switch {
	case node.Total() > 0:
		m.Pod, m.VM = types.Int64Value(node.Pod), types.Int64Value(node.VM)
	// Where the node hides its count, only the side is known.
	case node.ToVMs && m.VM.ValueInt64() == 0:
		m.Pod, m.VM = types.Int64Value(0), types.Int64Null()
	case !node.ToVMs && m.Pod.ValueInt64() == 0:
		m.Pod, m.VM = types.Int64Null(), types.Int64Value(0)
	}
	m.VGPUType, m.Platform, m.DeviceModel = tfschema.StringOrNull(node.VGPUType), types.StringValue(node.Platform), tfschema.StringOrNull(node.DeviceModel)
	m.PodResource, m.VMResource = tfschema.StringOrNull(node.PodResource), tfschema.StringOrNull(node.VMResource)
	m.PodUsed, m.VMUsed = types.Int64PointerValue(node.PodUsed), types.Int64PointerValue(node.VMUsed)
	m.Fulfilled = types.BoolValue(node.Cause == "")
}

func (allocationKind) Read(ctx context.Context, r *lifecycle.StateCall[allocationModel]) error {
	name := r.Model.Node.ValueString()
	node, err := r.Cluster.NodeConfig.Allocations.Read(ctx, name)
	if isAbsent(err) && !r.Importing {
		warnAbsent(r.Call, "gpu_allocation of node "+name, err)
		return nil
	}
	if err == nil {
		r.Model.refresh(node)
	}
	return err
}

func (allocationKind) Delete(ctx context.Context, d *lifecycle.StateCall[allocationModel]) error {
	return inUse(d.Cluster.NodeConfig.Allocations.Restore(ctx, d.Model.Node.ValueString()))
}
