package data

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/spelling"
)

func readNodeInventory(ctx context.Context, c *lifecycle.Call, m *NodeInventoryModel) error {
	inv, err := c.Cluster.Inventory.Shared(ctx)
	if err != nil {
		return err
	}
	if inv.Blind != "" {
		m.Table = types.StringValue(fmt.Sprintf("GPU use cannot be shown, because %s.\n", inv.Blind))
		c.Warn("GPU inventory is incomplete", fmt.Sprintf("Some results are null, because %s. gpu_types lists the GPU types without that right.", inv.Blind))
	}
	if inv.NodesHidden {
		return nil
	}
	nodes, devicesSeen, err := c.Cluster.Inventory.WithDevices(ctx, inv)
	if err != nil {
		return err
	}
	only := m.ResourceName.ValueString()
	if _, known := inv.GPUNames[only]; only != "" && !known && len(inv.GPUNames) > 0 {
		c.Warn("No node has that GPU resource", fmt.Sprintf("No node has %s. The nearest name is %s.", only, spelling.Nearest(only, maps.Keys(inv.GPUNames), 1)[0]))
	}
	shown := func(name string) bool { return only == "" || name == only }
	nodes = slices.DeleteFunc(inventory.Matching(nodes, m.NodeSelector), func(node inventory.Node) bool { return only != "" && node.Total(only) == 0 })

	holders := holderModels(inv.Holders, shown)
	m.Nodes = make(map[string]inventoryNodeModel, len(nodes))
	for i := range nodes {
		model := inventoryNodeModelOf(&nodes[i], c.Cluster.Admission.Options, shown)
		if inv.Blind == "" {
			model.Holders = append([]inventoryHolderModel{}, holders[nodes[i].Name]...)
		}
		if !devicesSeen {
			model.DRADevices = nil
		}
		m.Nodes[nodes[i].Name] = model
	}
	if inv.Blind == "" {
		picture := capacity.Picture(&inv.Snapshot, c.Cluster.Admission.Options, func(node, name string) bool { return m.Nodes[node].Resources[name].Total > 0 })
		m.Table = types.StringValue(picture + draRows(nodes))
	}
	return nil
}

func inventoryNodeModelOf(node *inventory.Node, options model.Options, shown func(name string) bool) inventoryNodeModel {
	pods, vms, split := node.Split()
	m := inventoryNodeModel{
		Schedulable: types.BoolValue(node.Schedulable(options)),
		Vendor:      tfschema.StringOrNull(node.Card.Vendor), Model: tfschema.StringOrNull(node.Card.Model), Architecture: tfschema.StringOrNull(node.Card.Architecture),
		PhysicalGPUs: tfschema.Int64OrNull(node.PhysicalGPUs), PodGPUs: countIf(split, pods), VMGPUs: countIf(split, vms),
		MemoryGB: tfschema.Int64OrNull(node.Card.MemoryGB), MemoryMiB: tfschema.Int64OrNull(node.MemoryMiB),
		DriverVersion: tfschema.StringOrNull(node.DriverVersion), MIGCapable: types.BoolPointerValue(node.Card.MIGCapable),
		Strategy: tfschema.StringOrNull(string(node.Strategy)), Sharing: tfschema.StringOrNull(string(node.Sharing)), Replicas: tfschema.Int64OrNull(node.Replicas),
		Slices: node.Slices, Resources: map[string]inventoryResourceModel{}, DRADevices: []inventoryDeviceModel{},
	}
	for name, offer := range node.Offers {
		if shown(name) {
			m.Resources[name] = inventoryResourceModel{
				Usage: types.StringValue(string(offer.Usage)), Model: tfschema.StringOrNull(offer.Card.Model), Profile: tfschema.StringOrNull(offer.Profile),
				MemoryGB: tfschema.Int64OrNull(offer.MemoryGB), MemoryMiB: tfschema.Int64OrNull(offer.MemoryMiB),
				Total: node.Total(name), Allocatable: node.Allocatable[name],
				Used: countIf(node.Used != nil, node.Used[name]), Free: countIf(node.Used != nil, node.Free(name)),
			}
		}
	}
	for _, d := range node.Devices {
		m.DRADevices = append(m.DRADevices, inventoryDeviceModel{
			Driver: d.Driver, Pool: d.Pool, Name: d.Name, Type: tfschema.StringOrNull(d.Type), Model: tfschema.StringOrNull(d.Card.Model),
			Profile: tfschema.StringOrNull(d.Profile), MemoryMiB: tfschema.Int64OrNull(d.MemoryMiB), Claims: d.Claims,
		})
	}
	return m
}

// holderModels lists each node's holders, with the pods of one pool or job as one.
func holderModels(holders []model.Holder, shown func(name string) bool) map[string][]inventoryHolderModel {
	order := func(a, b model.Holder) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID.Namespace, b.ID.Namespace), cmp.Compare(a.ID.Name, b.ID.Name), cmp.Compare(a.ID.Kind, b.ID.Kind))
	}
	byNode := map[string][]inventoryHolderModel{}
	var last model.Holder
	for _, h := range slices.SortedFunc(slices.Values(holders), order) {
		for name, units := range h.Demand.GPUs {
			if !shown(name) {
				continue
			}
			if order(last, h) != 0 {
				last = h
				byNode[h.Node] = append(byNode[h.Node], inventoryHolderModel{
					Kind: string(h.ID.Kind), Namespace: h.ID.Namespace, Name: h.ID.Name, Owner: tfschema.StringOrNull(h.Owner), GPUs: map[string]int64{},
				})
			}
			byNode[h.Node][len(byNode[h.Node])-1].GPUs[name] += units
		}
	}
	return byNode
}

// draRows adds to the picture the devices that no node has allocatable.
func draRows(nodes []inventory.Node) string {
	var rows strings.Builder
	for _, node := range nodes {
		for _, device := range node.Devices {
			use := strings.Join(device.Claims, ", ")
			if device.Claims != nil && use == "" {
				use = "unclaimed"
			}
			fmt.Fprintln(&rows, strings.TrimRight(fmt.Sprintf("  %s  DRA %s  %s", node.Name, device.Name, use), " "))
		}
	}
	return rows.String()
}
