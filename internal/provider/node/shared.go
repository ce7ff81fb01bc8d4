// Package node is the resources that change what nodes offer: gpu_allocation, gpu_partition, gpu_host_device and gpu_device_plugin.
package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// nodeTimeout leaves room for a driver to be built, or for a node to reboot.
const nodeTimeout = 20 * time.Minute

// layoutOfNode is the subject of a partition, and of an allocation that leaves nothing to partition.
func layoutOfNode(node string) string { return "how node " + node + " offers its GPUs" }

// checkOffer is CheckSupply for a supply that may be empty.
func checkOffer(ctx context.Context, c *lifecycle.Call, supply model.Supply) error {
	if len(supply.Nodes)+len(supply.Unknown)+len(supply.Permit)+len(supply.Forbid) == 0 {
		return nil
	}
	return c.CheckSupply(ctx, supply)
}

// checkUnknownOffer keeps a resource that cannot be planned yet from getting the work that depends on it refused.
func checkUnknownOffer(ctx context.Context, c *lifecycle.Call, resource string) error {
	if c.Offline {
		return nil
	}
	return c.CheckSupply(ctx, model.Supply{Source: "a " + resource + " with unknown values", Unknown: []string{model.AnyGPU}})
}

// inUse words apply's refusal to touch busy GPUs as the plan's.
func inUse(err error) error {
	if busy, ok := errors.AsType[*nodeconfig.InUseError](err); ok && err == error(busy) { //nolint:errorlint // one among others keeps its context
		return workload.Refuse(model.SummaryInUse, busy.Detail+"\n\nNothing was changed. "+lifecycle.InUseAdvice)
	}
	return err
}

// warnAbsent is for settings whose node or operator has gone. Dropping them from
// the state would plan a create that must fail, and that would block a destroy.
func warnAbsent(c *lifecycle.Call, resource string, err error) {
	c.Warn("Node settings cannot be read", fmt.Sprintf("%s stays in the state as it was, and can be destroyed: %s", resource, tfdiag.Sentence(err.Error())))
}
