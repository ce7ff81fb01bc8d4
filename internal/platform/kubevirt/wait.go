package kubevirt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/podstatus"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// WaitVM implements workload.VMPlatform.
func (p *Platform) WaitVM(ctx context.Context, vm workload.VM, ending string, observe workload.Observer) (workload.VMStatus, error) {
	var err error
	if vm.Running {
		err = p.waitRunning(ctx, &vm, ending, observe)
	} else {
		err = p.waitStopped(ctx, &vm, observe)
	}
	if err == nil && vm.External.Enabled() {
		err = p.waitAddress(ctx, &vm, observe)
	}
	return vm.Status, kube.AsWorkloadError(err)
}

func (p *Platform) waitRunning(ctx context.Context, vm *workload.VM, ending string, observe workload.Observer) error {
	owned, earlier := p.client.Owned(), vm.Status.Instance
	instanceSelector := owned
	if ending == "" && earlier != "" {
		instanceSelector = kube.Named(vm.Name) // it may date from before the VM was ours
	}
	instances, instanceErr := p.instances.Watch(ctx, vm.Namespace, instanceSelector)
	pods, podErr := p.pods.Watch(ctx, vm.Namespace, owned)
	warnings, warningErr := podstatus.WatchWarnings(ctx, p.client, vm.Namespace)
	if err := cmp.Or(instanceErr, podErr, warningErr); err != nil {
		return err
	}

	// The disks are watched only once one is waited for, as a cluster need not have CDI.
	disks := sync.OnceValues(func() (*kube.Mirror[*cdiv1.DataVolume], error) { return p.dataVolumes.Watch(ctx, vm.Namespace, owned) })
	restores := false
	err := p.vms.Follow(ctx, vm.Namespace, vm.Name, vm.UID, func(object *kubevirtv1.VirtualMachine) (bool, error) {
		instance, _ := instances.Get(vm.Name)
		if instance != nil && string(instance.UID) == ending {
			return observe(workload.Progress{Detail: "the old instance is shutting down"})
		}
		vm.Status = statusOf(object, instance)
		if isUp(object, instance, earlier) {
			restores = platform.AwaitsRestore(object, strategyOf(object))
			return observe(workload.Progress{Phase: workload.Done})
		}
		progress := launcher.StartProgress(object, pods.ControlledBy(vm.Name), warnings)
		if isAboutDisks(object.Status.PrintableStatus) && progress.Phase != workload.Unschedulable {
			if mirror, err := disks(); err == nil {
				progress = diskProgress(object, mirror.Get, progress)
			}
		}
		return observe(progress)
	}, instances, pods)
	if err != nil || !restores {
		return err
	}
	return p.restoreStrategy(ctx, *vm)
}

// isUp also counts the instance from before the change if someone has paused it, as only they can resume it.
func isUp(object *kubevirtv1.VirtualMachine, instance *kubevirtv1.VirtualMachineInstance, earlier string) bool {
	switch state := object.Status.PrintableStatus; {
	case instance == nil:
		return false
	case state == kubevirtv1.VirtualMachineStatusPaused:
		return string(instance.UID) == earlier
	default:
		return state == kubevirtv1.VirtualMachineStatusRunning && launcher.IsReady(instance)
	}
}

func isAboutDisks(state kubevirtv1.VirtualMachinePrintableStatus) bool {
	return state == kubevirtv1.VirtualMachineStatusProvisioning || state == kubevirtv1.VirtualMachineStatusDataVolumeError ||
		state == kubevirtv1.VirtualMachineStatusWaitingForVolumeBinding
}

// diskFailures are CDI's reasons for not making a PVC until a person acts. KubeVirt shows only Provisioning for them.
var diskFailures = []string{"ErrClaimNotValid", "ErrExceededQuota", "CloneWithoutSource", "CloneValidationFailed"}

// diskProgress adds what CDI says of the disks that are not ready.
func diskProgress(object *kubevirtv1.VirtualMachine, find func(name string) (*cdiv1.DataVolume, bool), progress workload.Progress) workload.Progress {
	for _, volume := range specOf(object).Volumes {
		dv, found := find(launcher.ClaimOf(volume))
		if !found || dv.Status.Phase == cdiv1.Succeeded {
			continue
		}
		progress.Detail += fmt.Sprintf("; disk %s: %s", dv.Name, dv.Status.Phase)
		if percent := dv.Status.Progress; percent != "" && percent != "N/A" {
			progress.Detail += " " + string(percent)
		}
		for _, condition := range dv.Status.Conditions {
			if condition.Type != cdiv1.DataVolumeReady && condition.Status != corev1.ConditionTrue && condition.Message != "" {
				progress.Detail += ", " + condition.Message
			}
			if slices.Contains(diskFailures, condition.Reason) {
				progress.Phase = workload.Blocked
			}
		}
	}
	return progress
}

// waitStopped waits for the instance, which goes only after the pod that holds the GPUs.
func (p *Platform) waitStopped(ctx context.Context, vm *workload.VM, observe workload.Observer) error {
	instance, found, err := p.instances.Find(ctx, vm.Namespace, vm.Name)
	// Under some run strategies, the instance of a guest that shut itself down stays.
	if found && (!instance.IsFinal() || instance.DeletionTimestamp != nil) {
		err = p.instances.WaitGone(ctx, vm.Namespace, vm.Name, instance.UID, func(*kubevirtv1.VirtualMachineInstance) error {
			_, err := observe(workload.Progress{Detail: "the guest is shutting down"})
			return err
		})
	}
	if err == nil {
		vm.Status = workload.VMStatus{State: string(kubevirtv1.VirtualMachineStatusStopped)}
	}
	return err
}

func (p *Platform) waitAddress(ctx context.Context, vm *workload.VM, observe workload.Observer) error {
	services, err := p.services.Watch(ctx, vm.Namespace, p.client.Owned())
	if err != nil {
		return err
	}
	name := serviceName(vm.Name)
	return p.vms.Follow(ctx, vm.Namespace, vm.Name, vm.UID, func(*kubevirtv1.VirtualMachine) (bool, error) {
		service, found := services.Get(name)
		if found && belongsTo(service, *vm) && platform.ExternalAddress(service) != "" {
			vm.Status.ExternalAddress = platform.ExternalAddress(service)
			return observe(workload.Progress{Phase: workload.Done})
		}
		return observe(workload.Progress{Detail: "no load balancer has given Service " + name + " an address"})
	}, services)
}
