package data

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// NodeInventoryModel is gpu_node_inventory.
type NodeInventoryModel struct {
	NodeSelector map[string]string `tfsdk:"node_selector"`
	ResourceName types.String      `tfsdk:"resource_name"`

	Nodes map[string]inventoryNodeModel `tfsdk:"nodes"`
	Table types.String                  `tfsdk:"table"`
}

type inventoryNodeModel struct {
	Schedulable   types.Bool       `tfsdk:"schedulable"`
	Vendor        types.String     `tfsdk:"vendor"`
	Model         types.String     `tfsdk:"model"`
	Architecture  types.String     `tfsdk:"architecture"`
	PhysicalGPUs  types.Int64      `tfsdk:"physical_gpus"`
	PodGPUs       types.Int64      `tfsdk:"pod_gpus"`
	VMGPUs        types.Int64      `tfsdk:"vm_gpus"`
	MemoryGB      types.Int64      `tfsdk:"memory_gb"`
	MemoryMiB     types.Int64      `tfsdk:"memory_mib"`
	DriverVersion types.String     `tfsdk:"driver_version"`
	MIGCapable    types.Bool       `tfsdk:"mig_capable"`
	Strategy      types.String     `tfsdk:"strategy"`
	Sharing       types.String     `tfsdk:"sharing"`
	Replicas      types.Int64      `tfsdk:"replicas"`
	Slices        map[string]int64 `tfsdk:"slices"`

	Resources  map[string]inventoryResourceModel `tfsdk:"resources"`
	Holders    []inventoryHolderModel            `tfsdk:"holders"`
	DRADevices []inventoryDeviceModel            `tfsdk:"dra_devices"`
}

type inventoryResourceModel struct {
	Usage       types.String `tfsdk:"usage"`
	Model       types.String `tfsdk:"model"`
	Profile     types.String `tfsdk:"mig_profile"`
	MemoryGB    types.Int64  `tfsdk:"memory_gb"`
	MemoryMiB   types.Int64  `tfsdk:"memory_mib"`
	Total       int64        `tfsdk:"total"`
	Allocatable int64        `tfsdk:"allocatable"`
	Used        types.Int64  `tfsdk:"used"`
	Free        types.Int64  `tfsdk:"free"`
}

type inventoryHolderModel struct {
	Kind      string           `tfsdk:"kind"`
	Namespace string           `tfsdk:"namespace"`
	Name      string           `tfsdk:"name"`
	Owner     types.String     `tfsdk:"owner"`
	GPUs      map[string]int64 `tfsdk:"gpus"`
}

type inventoryDeviceModel struct {
	Driver    string       `tfsdk:"driver"`
	Pool      string       `tfsdk:"pool"`
	Name      string       `tfsdk:"name"`
	Type      types.String `tfsdk:"type"`
	Model     types.String `tfsdk:"model"`
	Profile   types.String `tfsdk:"mig_profile"`
	MemoryMiB types.Int64  `tfsdk:"memory_mib"`
	Claims    []string     `tfsdk:"claims"`
}

// NodeInventorySchema describes NodeInventoryModel.
func NodeInventorySchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: "The GPUs of each node: the cards, how they are offered, and who holds them. " +
			"`node_gpu_inventory` and `gpu_node_inventory` are the same; only the first needs a `provider = gpu` line.\n\n" +
			"What a node does not reveal is null. So are `used`, `free` and `holders` without the right to list pods in all namespaces, " +
			"and `nodes` without the right to list nodes.",
		Attributes: map[string]schema.Attribute{
			"node_selector": nodeSelectorFilter("Only the nodes with these labels."),
			"resource_name": schema.StringAttribute{
				Optional: true, MarkdownDescription: "Only the nodes that have this GPU resource, and only that entry of their `resources` and `holders`.",
			},
			"nodes": mapResult("The nodes that have GPUs, by name.", inventoryNodeAttributes()),
			"table": textResult("A picture of the same nodes, with a row for each resource, to show in an output."),
		},
	}
}

func inventoryNodeAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"schedulable":    flagResult("Whether the node is ready, and neither cordoned nor in `exclude_nodes`. Taints do not count."),
		"vendor":         textResult("`NVIDIA`, `AMD` or `Intel`."),
		"model":          textResult("The card, such as `NVIDIA H100 80GB HBM3`. Null if the node's resources are of several models."),
		"architecture":   textResult("Such as `Hopper` or `Ada Lovelace`."),
		"physical_gpus":  countResult("How many cards the node has, however they are sliced or shared."),
		"pod_gpus":       countResult("How many of the cards serve pods."),
		"vm_gpus":        countResult("How many of the cards are passed through to VMs."),
		"memory_gb":      countResult("The nominal memory of one card. For a model that the provider does not know, the driver's figure, rounded."),
		"memory_mib":     countResult("The memory of one card as the driver reports it, which is somewhat less."),
		"driver_version": textResult("The version of the GPU driver."),
		"mig_capable":    flagResult("Whether the cards can be partitioned with MIG."),
		"strategy": textResult("How the cards are offered: `whole`, `mig-single`, `mig-mixed`, `time-slicing`, `mps`, `partitioned` (AMD), " +
			"`vm-passthrough`, `vm-vgpu`, `split` (between pods and VMs) or `dra`."),
		"sharing":  textResult("`time-slicing` or `mps` where devices are shared, also on top of MIG."),
		"replicas": countResult("How many units each shared device is offered as."),
		"slices":   countsResult("The node's MIG instances, by profile."),
		"resources": mapResult("The node's GPU resources, by name. One that was withdrawn stays listed, at 0.", map[string]schema.Attribute{
			"usage":       textResult("Who can request it: `vm` or `pod`."),
			"model":       textResult("The card behind the resource."),
			"mig_profile": textResult("The profile, if each unit is a MIG instance."),
			"memory_gb":   countResult("The nominal memory that one unit can address. Shared units have it in common."),
			"memory_mib":  countResult("The same as the driver reports it."),
			"total":       countResult("Units, unhealthy ones included."),
			"allocatable": countResult("Healthy units."),
			"used":        countResult("Units that unfinished pods and VMs hold."),
			"free":        countResult("Healthy units that nothing holds, whether or not the node is schedulable."),
		}),
		"holders": listResult("What holds the node's GPUs, by namespace and name.", map[string]schema.Attribute{
			"kind":      textResult("`vm`, `pool`, `job` or `pod`."),
			"namespace": textResult("The holder's namespace."),
			"name":      textResult("The holder's name."),
			"owner":     textResult("The `owner` of the provider that manages it, if any."),
			"gpus":      countsResult("What it holds on this node, by resource name."),
		}),
		"dra_devices": listResult("The GPUs in the node's ResourceSlices. A driver may list one card as several alternatives, so do not add them up. "+
			"Null without the right to list ResourceSlices.", map[string]schema.Attribute{
			"driver":      textResult("The DRA driver, such as `gpu.nvidia.com`."),
			"pool":        textResult("The driver's pool."),
			"name":        textResult("The device's name in the pool."),
			"type":        textResult("For NVIDIA: `gpu`, `mig` or `vfio`."),
			"model":       textResult("The card."),
			"mig_profile": textResult("The profile, if the device is a MIG instance."),
			"memory_mib":  countResult("The device's memory."),
			"claims":      namesResult("The ResourceClaims that hold it, as `namespace/name`. Null without the right to list them."),
		}),
	}
}
