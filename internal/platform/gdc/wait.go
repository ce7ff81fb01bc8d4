package gdc

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// errorConfiguration is a state beside KubeVirt's. It can pass by itself, once a dependency appears.
const errorConfiguration = "ErrorConfiguration"

// WaitVM implements workload.VMPlatform.
func (p *Platform) WaitVM(ctx context.Context, vm workload.VM, ending string, observe workload.Observer) (workload.VMStatus, error) {
	pods, podErr := p.guests.Watch(ctx, vm.Namespace)
	disks, diskErr := p.diskAPI.Watch(ctx, vm.Namespace, p.client.Owned())
	if err := cmp.Or(podErr, diskErr); err != nil {
		return vm.Status, err
	}
	err := p.vms.Follow(ctx, vm.Namespace, vm.Name, vm.UID, func(m *machine) (bool, error) {
		guest := platform.Guest(pods.ControlledBy(vm.Name))
		vm.Status = m.status(guest)
		switch {
		case !vm.Running && m.Status.State == stopped && guest.Gone():
			return observe(workload.Progress{Phase: workload.Done})
		case !vm.Running && !guest.Gone(), ending != "" && guest.Instance() == ending:
			return observe(workload.Progress{Detail: "the guest is shutting down"})
		case vm.Running && m.Status.State == running && (guest.Pod() == nil || platform.Runs(guest.Pod())):
			return observe(workload.Progress{Phase: workload.Done})
		}
		if problem, stuck := guest.Problem(); stuck {
			return observe(problem)
		}
		return observe(m.progress(disks))
	}, pods, disks)
	return vm.Status, err
}

// progress grades a VM whose pod, if it has one, has nothing to say.
func (m *machine) progress(disks *kube.Mirror[*disk]) workload.Progress {
	state := cmp.Or(m.Status.State, "the platform has not reported on the VM yet")
	progress := workload.Progress{Detail: strings.Trim(fmt.Sprintf("%s: %s: %s", state, m.Status.Reason, m.Status.Message), ": ")}
	switch {
	case state == string(kubevirtv1.VirtualMachineStatusUnschedulable):
		progress.Phase = workload.Unschedulable
	case strings.Contains(state, "Err"), state == string(kubevirtv1.VirtualMachineStatusImagePullBackOff), strings.Contains(m.Status.Reason, "Failed"):
		progress.Phase = workload.Blocked
	}
	for _, attached := range m.Spec.Disks {
		if d, found := disks.Get(attached.Name); found && d.Status.Phase != "Succeeded" {
			progress.Detail += strings.TrimSpace(fmt.Sprintf("; disk %s: %s %s", d.Name, d.Status.Phase, d.Status.Progress))
			break
		}
	}
	return progress
}
