package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/nvidia"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Limits past which a value is a mistake.
const (
	maxPartitionNodes = 5000
	maxMIGInstances   = 7
	maxTimeSlices     = 1024
)

type partitionModel struct {
	Nodes         []string          `tfsdk:"nodes"`
	NodeSelector  map[string]string `tfsdk:"node_selector"`
	MIG           map[string]int64  `tfsdk:"mig"`
	TimeSlicing   *sharingModel     `tfsdk:"time_slicing"`
	MPS           *sharingModel     `tfsdk:"mps"`
	CapacityCheck types.String      `tfsdk:"capacity_check"`
	Timeouts      timeouts.Value    `tfsdk:"timeouts"`

	Resources    map[string]int64  `tfsdk:"resources"`
	ResourceName types.String      `tfsdk:"resource_name"`
	NodeLabels   map[string]string `tfsdk:"node_labels"`
	NodeNames    []string          `tfsdk:"node_names"`
	OutOfSync    []string          `tfsdk:"out_of_sync_nodes"`
}

type sharingModel struct {
	Replicas types.Int64 `tfsdk:"replicas"`
	Rename   types.Bool  `tfsdk:"rename"`
}

func (partitionKind) Schema(ctx context.Context) schema.Schema {
	const inPlace = " A change is made in place, and is refused while the GPUs are in use."
	sharing := func(description string, most int64) schema.SingleNestedAttribute {
		return schema.SingleNestedAttribute{
			Optional: true, MarkdownDescription: description + inPlace,
			Attributes: map[string]schema.Attribute{
				"replicas": schema.Int64Attribute{
					Required: true, Validators: tfschema.Between(2, most),
					MarkdownDescription: fmt.Sprintf("How many times each device is offered, from 2 to %d.", most),
				},
				"rename": schema.BoolAttribute{
					Optional: true, MarkdownDescription: "Appends `.shared` to the resource names, so that no pod gets a share by accident. Defaults to `false`.",
				},
			},
		}
	}
	names := func(description string) schema.SetAttribute {
		return schema.SetAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: description}
	}
	selector := tfschema.LabelsAttribute("Selects the nodes by their labels, in place of `nodes`. Nodes without NVIDIA GPUs, and those given to VMs, are passed over. "+
		"A node that starts or stops matching shows as drift, and the next apply partitions or restores it.", false)
	selector.Validators = append(selector.Validators, mapvalidator.SizeAtLeast(1), mapvalidator.NoNullValues(), mapvalidator.KeysAre(tfschema.CheckString(nvidia.CheckSelectorKey)))

	return schema.Schema{
		MarkdownDescription: "Partitions or shares the GPUs of a group of nodes through the NVIDIA GPU Operator: MIG, time-slicing, time-slicing over MIG, or MPS. " +
			"With none of them, the nodes offer whole cards. It takes over the layout that each node has, and destroy puts that back.",
		Attributes: map[string]schema.Attribute{
			"nodes": schema.SetAttribute{
				Optional: true, ElementType: types.StringType,
				Validators: []validator.Set{
					setvalidator.SizeBetween(1, maxPartitionNodes), setvalidator.NoNullValues(), setvalidator.ValueStringsAre(tfschema.CheckString(tfschema.CheckObjectName)),
				},
				MarkdownDescription: fmt.Sprintf("The nodes' names, at most %d. A node that is added is partitioned, one that is removed is restored, "+
					"and the others are not touched.", maxPartitionNodes),
			},
			"node_selector": selector,
			"mig": schema.MapAttribute{
				Optional: true, ElementType: types.Int64Type,
				Validators: []validator.Map{
					mapvalidator.KeysAre(tfschema.CheckString(checkProfile)), mapvalidator.ValueInt64sAre(int64validator.Between(0, maxMIGInstances)),
				},
				MarkdownDescription: "The MIG instances on each card, by profile, such as `{ \"1g.10gb\" = 7 }`. " +
					"Several profiles need the operator's `mixed` strategy." + inPlace,
			},
			"time_slicing":   sharing("Lets pods take turns on each card or MIG instance, with no limit on their memory.", maxTimeSlices),
			"mps":            sharing("Lets pods run side by side on each card, with an equal share of its memory. A container can request one share. It excludes `mig` and `time_slicing`.", nvidia.MaxMPSReplicas),
			"capacity_check": tfschema.CapacityCheckAttribute(),
			"timeouts":       tfschema.TimeoutsAttribute(ctx, nodeTimeout),

			"resources": schema.MapAttribute{
				Computed: true, ElementType: types.Int64Type,
				MarkdownDescription: "The units that each node offers, by resource name. Where nodes differ it is the fewest, and without nodes it is 0. The names are known at plan.",
			},
			"resource_name": tfschema.ComputedString("The only name in `resources`, or null if there are several. " +
				"Refer to it in a job's `gpus`, so that the job is planned after this resource."),
			"node_labels": schema.MapAttribute{
				Computed: true, ElementType: types.StringType,
				MarkdownDescription: "The labels that give a node this layout. Hand them to a node pool, so that its new nodes start out partitioned.",
			},
			"node_names":        names("The nodes of the group."),
			"out_of_sync_nodes": names("The nodes that do not offer the layout, or that have left the group and still do. While there are any, the plan shows an update."),
		},
	}
}

func checkProfile(text string) error {
	_, err := catalog.ParseProfile(text)
	return err
}

func (partitionKind) Validate(config tfvalue.Configuration) error {
	errs := []error{
		config.Conflict("Name the nodes or select them", "nodes", "node_selector"),
		config.Conflict("The device plugin shares a node's GPUs in one way only", "time_slicing", "mps"),
	}
	if !config.Written("nodes") && !config.Written("node_selector") {
		errs = append(errs, workload.Invalid("nodes", "set nodes or node_selector"))
	}
	return errors.Join(errs...)
}

func (m *partitionModel) target() nvidia.Target {
	return nvidia.Target{Nodes: m.Nodes, Selector: m.NodeSelector}
}

func (m *partitionModel) layout() nvidia.Layout {
	layout := nvidia.Layout{MIG: nvidia.MIG{}}
	for text, count := range tfschema.GPUsOf(m.MIG) {
		profile, _ := catalog.ParseProfile(text) // it has passed a validator
		layout.MIG[profile] += count
	}
	for strategy, shared := range map[inventory.Strategy]*sharingModel{inventory.StrategyTimeSlicing: m.TimeSlicing, inventory.StrategyMPS: m.MPS} {
		if shared != nil {
			layout.Sharing = nvidia.Sharing{Strategy: strategy, Replicas: shared.Replicas.ValueInt64(), Rename: shared.Rename.ValueBool()}
		}
	}
	return layout
}

// setLayout keeps the user's spelling of the parts that stay.
func (m *partitionModel) setLayout(live nvidia.Layout) {
	prior := m.layout()
	if !maps.Equal(prior.MIG, live.MIG) {
		m.MIG = map[string]int64{}
		for profile, count := range live.MIG {
			m.MIG[profile.String()] = count
		}
	}
	if prior.Sharing == live.Sharing {
		return
	}
	shared := &sharingModel{Replicas: types.Int64Value(live.Sharing.Replicas), Rename: tfschema.RefreshBool(types.BoolNull(), live.Sharing.Rename)}
	m.TimeSlicing, m.MPS = nil, nil
	switch live.Sharing.Strategy {
	case inventory.StrategyTimeSlicing:
		m.TimeSlicing = shared
	case inventory.StrategyMPS:
		m.MPS = shared
	}
}

func (m *partitionModel) setOutcome(outcome nvidia.Outcome) {
	m.Resources, m.NodeNames, m.NodeLabels, m.ResourceName = outcome.Resources, outcome.Nodes, outcome.Labels, types.StringNull()
	if names := slices.Collect(maps.Keys(outcome.Resources)); len(names) == 1 {
		m.ResourceName = types.StringValue(names[0])
	}
}
