package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/gdc"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/hostdevice"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/nvidia"
)

// What the resources that change the nodes' offer have in common.

// nodeTimeout leaves room for a driver to be built, or for a node to reboot.
const nodeTimeout = 20 * time.Minute

type nodeConfig struct {
	nodes       *nodeconfig.Cluster
	operator    *nvidia.Operator
	allocations *nodeconfig.Allocations
	hostDevices *hostdevice.Devices
}

func newNodeConfig(c *cluster) nodeConfig {
	nodes := nodeconfig.New(c.client, c.inventory, c.options.Owner)
	operator := nvidia.New(nodes)
	return nodeConfig{
		nodes: nodes, operator: operator,
		allocations: nodeconfig.NewAllocations(nodes, gdc.New(nodes), operator),
		hostDevices: hostdevice.New(nodes, c.launchers, operator.ServesVMs),
	}
}

// layoutOfNode is the subject of a partition, and of an allocation that leaves nothing to partition.
func layoutOfNode(node string) string { return "how node " + node + " offers its GPUs" }

// offer is checkSupply for a supply that may be empty.
func (c *call) offer(ctx context.Context, supply capacity.Supply) error {
	if len(supply.Nodes)+len(supply.Unknown)+len(supply.Permit)+len(supply.Forbid) == 0 {
		return nil
	}
	return c.checkSupply(ctx, supply)
}

// offerUnknown keeps a resource that cannot be planned yet from getting the work that depends on it refused.
func (c *call) offerUnknown(ctx context.Context, resource string) error {
	if c.offline {
		return nil
	}
	return c.checkSupply(ctx, capacity.Supply{Source: "a " + resource + " with unknown values", Unknown: []string{capacity.AnyGPU}})
}

// inUse words apply's refusal to touch busy GPUs as the plan's.
func inUse(err error) error {
	if busy, ok := errors.AsType[*nodeconfig.InUseError](err); ok && err == error(busy) { //nolint:errorlint // one among others keeps its context
		return &problem{capacity.SummaryInUse, busy.Detail + "\n\nNothing was changed. " + inUseAdvice}
	}
	return err
}

// warnAbsent is for settings whose node or operator has gone. Dropping them from
// the state would plan a create that must fail, and that would block a destroy.
func (c *call) warnAbsent(resource string, err error) {
	c.warn("Node settings cannot be read", fmt.Sprintf("%s stays in the state as it was, and can be destroyed: %s", resource, sentence(err.Error())))
}
