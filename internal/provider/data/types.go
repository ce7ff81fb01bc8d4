package data

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/float64validator"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
)

// TypesModel is gpu_types.
type TypesModel struct {
	Usage        types.String      `tfsdk:"usage"`
	MinMemoryGB  types.Float64     `tfsdk:"min_memory_gb"`
	Vendor       types.String      `tfsdk:"vendor"`
	Architecture types.String      `tfsdk:"architecture"`
	MIGCapable   types.Bool        `tfsdk:"mig_capable"`
	NodeSelector map[string]string `tfsdk:"node_selector"`
	Namespace    types.String      `tfsdk:"namespace"`

	Types  []typeModel          `tfsdk:"types"`
	ByName map[string]typeModel `tfsdk:"by_name"`
}

type typeModel struct {
	ResourceName types.String  `tfsdk:"resource_name"`
	Usage        types.String  `tfsdk:"usage"`
	Permitted    types.Bool    `tfsdk:"permitted"`
	Vendor       types.String  `tfsdk:"vendor"`
	Model        types.String  `tfsdk:"model"`
	Models       []string      `tfsdk:"models"`
	Architecture types.String  `tfsdk:"architecture"`
	MemoryGB     types.Int64   `tfsdk:"memory_gb"`
	INT8TOPS     types.Float64 `tfsdk:"int8_tops"`
	MIGCapable   types.Bool    `tfsdk:"mig_capable"`
	MIGProfiles  []string      `tfsdk:"mig_profiles"`
	Shared       types.Bool    `tfsdk:"shared"`

	Total                 types.Int64 `tfsdk:"total"`
	Allocatable           types.Int64 `tfsdk:"allocatable"`
	Used                  types.Int64 `tfsdk:"used"`
	Free                  types.Int64 `tfsdk:"free"`
	Held                  types.Int64 `tfsdk:"held"`
	Available             types.Int64 `tfsdk:"available"`
	MaxFreeOnOneNode      types.Int64 `tfsdk:"max_free_on_one_node"`
	MaxAvailableOnOneNode types.Int64 `tfsdk:"max_available_on_one_node"`
	Nodes                 []string    `tfsdk:"nodes"`
}

// TypesSchema describes TypesModel.
func TypesSchema() schema.Schema {
	gpuType := map[string]schema.Attribute{
		"resource_name": textResult("The name to use as a key of `gpus`."),
		"usage":         textResult("Who can request it: `vm` or `pod`."),
		"permitted":     flagResult("Whether KubeVirt's `permittedHostDevices` lets VMs use it. Always true for pods."),
		"vendor":        textResult("`NVIDIA`, `AMD` or `Intel`."),
		"model":         textResult("The card, such as `NVIDIA L40S`. Null if the name covers several models."),
		"models":        namesResult("Every known model behind the name. `nvidia.com/gpu` can cover several."),
		"architecture":  textResult("Such as `Hopper` or `Ada Lovelace`."),
		"memory_gb":     countResult("The nominal memory of one unit: a card, a MIG instance or a vGPU. Across several models, the least."),
		"int8_tops":     schema.Float64Attribute{Computed: true, MarkdownDescription: "Dense INT8 TOPS of the card, from its datasheet. Null for a part of a card."},
		"mig_capable":   flagResult("Whether the card can be partitioned with MIG."),
		"mig_profiles":  namesResult("The card's MIG profiles, from small to large."),
		"shared":        flagResult("Whether units take turns on a device, through time-slicing or MPS, on any node."),

		"total":                     countResult("Units on all nodes, unhealthy ones included."),
		"allocatable":               countResult("Healthy units on all nodes."),
		"used":                      countResult("Units that unfinished pods and VMs hold."),
		"free":                      countResult("Healthy units that nothing holds, on nodes that are ready and neither cordoned nor in `exclude_nodes`."),
		"held":                      countResult("Units of the provider's `owner`, including work that still waits for a node. Prefer a type with some, and a choice stays put when others free a better one."),
		"available":                 countResult("`free` plus what the provider's `owner` holds on nodes, so this state's own apply does not change it."),
		"max_free_on_one_node":      countResult("The most free units on one node, which bounds one VM or pod."),
		"max_available_on_one_node": countResult("The same for `available`."),
		"nodes":                     namesResult("The nodes that have the type, by name."),
	}
	return schema.Schema{
		MarkdownDescription: "The GPU types that the cluster offers, with what is known of each and how many are free.\n\n" +
			"What the cluster does not reveal is null, and a filter leaves out the types of which it cannot be known. " +
			"An identity that cannot list nodes gets the types that KubeVirt permits, with null counts.",
		Attributes: map[string]schema.Attribute{
			"usage": schema.StringAttribute{
				Optional: true, MarkdownDescription: "Only types for a `vm`, or for a `pod`.",
				Validators: []validator.String{tfschema.OneOf(string(inventory.UsageVM), string(inventory.UsagePod))},
			},
			"min_memory_gb": schema.Float64Attribute{
				Optional: true, MarkdownDescription: "Only types with at least this `memory_gb`.", Validators: []validator.Float64{float64validator.AtLeast(0)},
			},
			"vendor":        schema.StringAttribute{Optional: true, MarkdownDescription: "Only types of this vendor, in any letter case."},
			"architecture":  schema.StringAttribute{Optional: true, MarkdownDescription: "Only types of this architecture, in any letter case: `hopper`, `ada-lovelace`."},
			"mig_capable":   schema.BoolAttribute{Optional: true, MarkdownDescription: "Only cards with MIG, or only those without."},
			"node_selector": nodeSelectorFilter("Count only the nodes with these labels. This tells apart the models behind `nvidia.com/gpu`."),
			"namespace": schema.StringAttribute{
				Optional: true, Validators: tfschema.ValidatedBy(tfschema.CheckName),
				MarkdownDescription: "For an identity confined to a namespace: where to look for `held`, and for Cozystack's list of GPUs.",
			},
			"types":   listResult("The types, in the order of their resource names.", gpuType),
			"by_name": mapResult("The same types, by resource name.", gpuType),
		},
	}
}

func readTypes(ctx context.Context, c *lifecycle.Call, m *TypesModel) error {
	inv, err := c.Cluster.Inventory.Shared(ctx, m.Namespace.ValueString())
	if err != nil {
		return err
	}
	if inv.NodesHidden && inv.Permitted == nil {
		c.Warn("GPU types are hidden", "This identity may not list nodes, and no list of permitted devices is visible, so gpu_types is null. "+
			"On Cozystack, set namespace to your tenant's.")
		return nil
	}
	if inv.NodesHidden && len(m.NodeSelector) > 0 {
		c.Warn("GPU types are hidden", "This identity may not list nodes, so gpu_types is null. Without node_selector it has the permitted types.")
		return nil
	}
	m.Types, m.ByName = []typeModel{}, map[string]typeModel{}
	for _, t := range inv.Types(inventory.Matching(inv.GPUNodes, m.NodeSelector), c.Cluster.Admission.Options) {
		if m.admits(t) {
			m.ByName[t.Name] = typeModelOf(t, inv, m.Namespace.ValueString())
			m.Types = append(m.Types, m.ByName[t.Name])
		}
	}
	return nil
}

func (m *TypesModel) admits(t inventory.Type) bool {
	spelling := strings.NewReplacer(" ", "", "-", "", "_", "")
	is := func(wanted types.String, actual string) bool {
		return wanted.IsNull() || strings.EqualFold(spelling.Replace(wanted.ValueString()), spelling.Replace(actual))
	}
	return is(m.Usage, string(t.Usage)) && is(m.Vendor, t.Card.Vendor) && is(m.Architecture, t.Card.Architecture) &&
		float64(t.MemoryGB) >= m.MinMemoryGB.ValueFloat64() &&
		(m.MIGCapable.IsNull() || m.MIGCapable.Equal(types.BoolPointerValue(t.Card.MIGCapable)))
}

func typeModelOf(t inventory.Type, inv *inventory.Inventory, namespace string) typeModel {
	nodesSeen, podsSeen := !inv.NodesHidden, inv.Blind == ""
	m := typeModel{
		ResourceName: types.StringValue(t.Name), Usage: types.StringValue(string(t.Usage)),
		Permitted: types.BoolValue(t.Usage == inventory.UsagePod || inv.Permitted == nil || inv.Permitted[t.Name]),
		Vendor:    tfschema.StringOrNull(t.Card.Vendor), Model: tfschema.StringOrNull(t.Card.Model), Models: append([]string{}, t.Models...),
		Architecture: tfschema.StringOrNull(t.Card.Architecture), MemoryGB: tfschema.Int64OrNull(t.MemoryGB),
		MIGCapable: types.BoolPointerValue(t.Card.MIGCapable), Shared: types.BoolValue(t.Shared),

		Total: countIf(nodesSeen, t.Total), Allocatable: countIf(nodesSeen, t.Allocatable), Nodes: t.Nodes,
		Used: countIf(podsSeen, t.Used), Free: countIf(podsSeen, t.Free), Available: countIf(podsSeen, t.Available),
		MaxFreeOnOneNode: countIf(podsSeen, t.MaxFreeOnOneNode), MaxAvailableOnOneNode: countIf(podsSeen, t.MaxAvailableOnOneNode),
		Held: countIf(inv.SeesWork(namespace), t.Held),
	}
	if t.Card.INT8TOPS > 0 && !t.Slice {
		m.INT8TOPS = types.Float64Value(t.Card.INT8TOPS)
	}
	switch {
	case t.Card.MIGCapable != nil && !*t.Card.MIGCapable:
		m.MIGProfiles = []string{}
	case t.Card.MIG != nil:
		m.MIGProfiles = t.Card.MIG.Names()
	}
	return m
}
