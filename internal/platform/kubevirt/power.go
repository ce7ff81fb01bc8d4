package kubevirt

import (
	"context"
	"fmt"
	"slices"

	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// strategyOf also reads the older spec.running. KubeVirt admits no VM that has both.
func strategyOf(object *kubevirtv1.VirtualMachine) kubevirtv1.VirtualMachineRunStrategy {
	strategy, _ := object.RunStrategy()
	return strategy
}

func shouldRun(object *kubevirtv1.VirtualMachine) bool {
	switch strategyOf(object) {
	case kubevirtv1.RunStrategyAlways:
		return true
	case kubevirtv1.RunStrategyHalted:
		return false
	}
	// The other strategies leave power to the guest or to a person. After a failure, RerunOnFailure asks for a start.
	status := &object.Status
	starts := slices.ContainsFunc(status.StateChangeRequests, func(r kubevirtv1.VirtualMachineStateChangeRequest) bool {
		return r.Action == kubevirtv1.StartRequest
	})
	return starts || (status.Created && status.PrintableStatus != kubevirtv1.VirtualMachineStatusStopped)
}

func renderPower(object *kubevirtv1.VirtualMachine, running bool) {
	switch current := strategyOf(object); {
	case object.Spec.Running != nil:
		object.Spec.Running = &running
	case running:
		halted := current == kubevirtv1.RunStrategyHalted && !object.Status.Created
		object.Spec.RunStrategy = new(platform.Start(object, current, halted))
	default:
		object.Spec.RunStrategy = new(platform.Halt(object, current))
	}
}

// restoreStrategy ends a start for which Always stood in.
func (p *Platform) restoreStrategy(ctx context.Context, vm workload.VM) error {
	_, err := p.vms.Edit(ctx, vm.Namespace, vm.Name, func(object *kubevirtv1.VirtualMachine) error {
		if object.UID == vm.UID && platform.AwaitsRestore(object, strategyOf(object)) {
			object.Spec.Running, object.Spec.RunStrategy = nil, new(platform.Restore(object))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("giving the VM its run strategy back: %w", err)
	}
	return nil
}
