package platform

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// PowerAnnotation holds a VM's own power setting while we have put another in its place. It is a stored format.
const PowerAnnotation = workload.Domain + "power"

// RunStrategy is KubeVirt's, which Cozystack passes on.
type RunStrategy = kubevirtv1.VirtualMachineRunStrategy

// Halt returns the run strategy that stops a VM, and has the VM remember its own.
func Halt(vm metav1.Object, current RunStrategy) RunStrategy {
	if leavesPowerAlone(current) {
		Annotate(vm, PowerAnnotation, string(current))
	}
	return kubevirtv1.RunStrategyHalted
}

// Start returns the run strategy that starts a VM. That is its own if KubeVirt would start it so.
// Otherwise it is Always, and Restore gives the VM its own back once it runs. halted says that it is fully stopped.
func Start(vm metav1.Object, current RunStrategy, halted bool) RunStrategy {
	own := RunStrategy(vm.GetAnnotations()[PowerAnnotation])
	if leavesPowerAlone(current) {
		own = current
	}
	// Manual waits for a start request, which not every account may send. The others start a VM only as they are set.
	if own != kubevirtv1.RunStrategyManual && halted {
		Annotate(vm, PowerAnnotation, "")
		return cmp.Or(own, kubevirtv1.RunStrategyAlways)
	}
	Annotate(vm, PowerAnnotation, string(own))
	return kubevirtv1.RunStrategyAlways
}

// AwaitsRestore reports whether Always stands in for the VM's own run strategy.
func AwaitsRestore(vm metav1.Object, current RunStrategy) bool {
	return current == kubevirtv1.RunStrategyAlways && vm.GetAnnotations()[PowerAnnotation] != ""
}

// Restore returns the run strategy for a VM that AwaitsRestore and now runs.
func Restore(vm metav1.Object) RunStrategy {
	own := vm.GetAnnotations()[PowerAnnotation]
	Annotate(vm, PowerAnnotation, "")
	return RunStrategy(own)
}

func leavesPowerAlone(strategy RunStrategy) bool {
	return strategy != "" && strategy != kubevirtv1.RunStrategyAlways && strategy != kubevirtv1.RunStrategyHalted
}
