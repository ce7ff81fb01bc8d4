package kubevirt

import (
	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
)

// troubleOf takes a nil instance for a VM that has none.
func troubleOf(object *kubevirtv1.VirtualMachine, instance *kubevirtv1.VirtualMachineInstance) string {
	switch {
	case object.DeletionTimestamp != nil:
		return platform.Deleting(object)
	case !shouldRun(object):
		return troubleAtRest(object, instance)
	case instance == nil || !instance.IsRunning() || instance.DeletionTimestamp != nil:
		return platform.NotRunning(string(object.Status.PrintableStatus), causeOf(object, instance))
	case launcher.IsReady(instance), launcher.HasCondition(instance, kubevirtv1.VirtualMachineInstancePaused):
		return ""
	default:
		return platform.NotReady(instance.Status.NodeName)
	}
}

func troubleAtRest(object *kubevirtv1.VirtualMachine, instance *kubevirtv1.VirtualMachineInstance) string {
	switch {
	case instance == nil:
		return ""
	case strategyOf(object) == kubevirtv1.RunStrategyHalted, instance.DeletionTimestamp != nil:
		return platform.StillStopping
	case instance.Status.Phase == kubevirtv1.Failed:
		return platform.Failed(instance.Status.NodeName)
	default:
		return ""
	}
}

// causeOf quotes only the scheduler. Of other failures it gives the reason, as their messages may name an image.
func causeOf(object *kubevirtv1.VirtualMachine, instance *kubevirtv1.VirtualMachineInstance) string {
	if instance != nil {
		for _, c := range instance.Status.Conditions {
			switch {
			case c.Reason == corev1.PodReasonUnschedulable:
				return c.Message
			case c.Type == kubevirtv1.VirtualMachineInstanceSynchronized && c.Status == corev1.ConditionFalse:
				return c.Reason
			}
		}
	}
	for _, c := range object.Status.Conditions {
		if c.Type == kubevirtv1.VirtualMachineFailure && c.Status == corev1.ConditionTrue {
			return c.Reason
		}
	}
	return ""
}
