package cozystack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// recentEvent is how old a warning may be and still explain the present.
const recentEvent = time.Minute

// status puts what the pods show into KubeVirt's words, as a tenant may not read KubeVirt's objects.
func (m stored) status(guest platform.Guest) workload.VMStatus {
	status, pod := guest.Status(m.Annotations), guest.Pod()
	state := kubevirtv1.VirtualMachineStatusStarting
	switch problem, _ := guest.Problem(); {
	case pod == nil && !m.shouldRun(guest):
		state = kubevirtv1.VirtualMachineStatusStopped
	case pod == nil:
		state = kubevirtv1.VirtualMachineStatusProvisioning
	case pod.DeletionTimestamp != nil:
		state = kubevirtv1.VirtualMachineStatusStopping
	case platform.Runs(pod):
		state = kubevirtv1.VirtualMachineStatusRunning
	case problem.Phase == workload.Unschedulable:
		state = kubevirtv1.VirtualMachineStatusUnschedulable
	}
	status.State, status.Trouble = string(state), m.trouble(guest, string(state))
	if pod != nil {
		// The guest's interface is bridged, so it has the pod's address.
		for _, address := range pod.Status.PodIPs {
			status.IPAddresses = append(status.IPAddresses, address.IP)
		}
		status.RestartRequired = status.RestartRequired || m.lacksGPUs(pod)
	}
	return status
}

func (m stored) trouble(guest platform.Guest, state string) string {
	switch verdict := m.verdict(); {
	case m.DeletionTimestamp != nil:
		return platform.Deleting(m)
	case verdict.Status == metav1.ConditionFalse:
		return "Helm has not been able to give it its settings: " + verdict.Message
	default:
		return guest.Trouble(m.shouldRun(guest), state)
	}
}

// lacksGPUs notices a change by someone else, after which the chart never restarts the VM.
func (m stored) lacksGPUs(pod *corev1.Pod) bool {
	for name, count := range m.Spec.gpus() {
		if !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			limit := c.Resources.Limits[corev1.ResourceName(name)]
			return limit.Value() == count
		}) {
			return true
		}
	}
	return false
}

// WaitVM implements workload.VMPlatform.
func (p *Platform) WaitVM(ctx context.Context, vm workload.VM, ending string, observe workload.Observer) (workload.VMStatus, error) {
	m, err := p.findVM(ctx, vm.Ref, vm.UID)
	if err != nil {
		return vm.Status, err
	}
	pods, podErr := p.guests.Watch(ctx, vm.Namespace)
	services, serviceErr := p.services.Watch(ctx, vm.Namespace)
	warnings, eventErr := kube.For[*corev1.Event](p.client, kube.Events).Watch(ctx, vm.Namespace, kube.Selector{Fields: "type=" + corev1.EventTypeWarning})
	if err := cmp.Or(podErr, serviceErr, eventErr); err != nil {
		return vm.Status, err
	}
	restores := false
	err = m.api.Follow(ctx, m.Namespace, m.Name, m.UID, func(object *machine) (bool, error) {
		live, guest := m.at(object), platform.Guest(pods.ControlledBy(m.release()))
		vm.Status = live.status(guest)
		if service, found := services.Get(m.release()); found && vm.External.Enabled() {
			vm.Status.ExternalAddress = platform.ExternalAddress(service)
		}
		progress := live.progress(vm, guest, ending)
		if progress.Phase == workload.Working && vm.Running && guest.Gone() {
			progress = live.explain(progress, warnings.All())
		}
		restores = progress.Phase == workload.Done && live.awaitsRestore()
		return observe(progress)
	}, pods, services)
	if err == nil && restores {
		err = p.restoreStrategy(ctx, m)
	}
	return vm.Status, kube.AsWorkloadError(err)
}

// restoreStrategy ends a start for which Always stood in.
func (p *Platform) restoreStrategy(ctx context.Context, m stored) error {
	_, err := edit(ctx, m.api, m, func(object *machine) {
		if live := m.at(object); live.awaitsRestore() {
			live.setStrategy(string(platform.Restore(live)))
		}
	})
	if err != nil {
		return fmt.Errorf("giving the VM its run strategy back: %w", err)
	}
	return nil
}

func (m stored) progress(vm workload.VM, guest platform.Guest, ending string) workload.Progress {
	progress, installed := helmProgress(m.verdict())
	problem, stuck := guest.Problem()
	switch {
	case progress.Phase == workload.Blocked:
		return progress
	case !vm.Running && !guest.Gone():
		return workload.Progress{Detail: "the guest is shutting down"}
	case vm.Running && ending != "" && guest.Instance() == ending:
		return workload.Progress{Detail: "the old instance is shutting down"}
	case vm.Running && stuck:
		return problem
	case !installed:
		return progress
	case vm.Running && guest.Pod() == nil:
		return workload.Progress{Detail: "the VM has no pod yet, as while its disks are imported"}
	case vm.Running && !platform.Runs(guest.Pod()):
		return workload.Progress{Detail: "the guest is starting"}
	case vm.Running && vm.External.Enabled() && vm.Status.ExternalAddress == "":
		return workload.Progress{Detail: "no load balancer has given Service " + m.release() + " an address"}
	}
	return workload.Progress{Phase: workload.Done}
}

// explain quotes a warning about a VM that has no pod, or about its disks. Events are all that a tenant sees of either.
func (m stored) explain(progress workload.Progress, warnings []*corev1.Event) workload.Progress {
	subjects := []string{m.release()}
	for _, disk := range m.Spec.Disks {
		subjects = append(subjects, releaseOf(vmDisks, disk.Name))
	}
	for _, event := range slices.Backward(warnings) {
		if !slices.Contains(subjects, event.InvolvedObject.Name) || time.Since(event.LastTimestamp.Time) > recentEvent {
			continue
		}
		progress.Detail = event.Reason + ": " + event.Message
		// Quota and devices that are not permitted show so. Other warnings tend to pass.
		if event.Reason == "FailedCreate" {
			progress.Phase = workload.Blocked
		}
		break
	}
	return progress
}
