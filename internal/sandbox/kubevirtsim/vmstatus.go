package kubevirtsim

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"
)

// describe fills in the VM's status.
func (m *machine) describe(ctx context.Context, cause *failure) error {
	disks, err := m.diskStatus(ctx)
	if err != nil {
		return err
	}
	if disks == virtv1.VirtualMachineStatusProvisioning || disks != "" && m.vmi != nil {
		m.again = retry // The disk may be one that the VM does not own, and so does not watch.
	}
	status := &m.vm.Status
	status.Conditions = slices.Concat(m.mirroredConditions(), m.restartCondition())
	if cause != nil {
		status.Conditions = append(status.Conditions, virtv1.VirtualMachineCondition{
			Type: virtv1.VirtualMachineFailure, Status: corev1.ConditionTrue, Reason: cause.reason, Message: cause.message,
		})
	}
	status.Created = m.vmi != nil
	status.Ready = m.vmi != nil && m.vmi.IsRunning() && m.vmi.DeletionTimestamp == nil
	status.PrintableStatus = m.printableStatus(disks)
	if m.vmi != nil {
		status.DesiredGeneration = m.vm.Generation
		status.ObservedGeneration, err = strconv.ParseInt(m.vmi.Annotations[virtv1.VirtualMachineGenerationAnnotation], 10, 64)
	}
	return err
}

func (m *machine) mirroredConditions() []virtv1.VirtualMachineCondition {
	if m.vmi == nil {
		// KubeVirt leaves the last VMI's scheduling failure behind.
		stale := slices.DeleteFunc(slices.Clone(m.vm.Status.Conditions), func(c virtv1.VirtualMachineCondition) bool {
			return string(c.Type) != string(corev1.PodScheduled)
		})
		return append(stale, virtv1.VirtualMachineCondition{
			Type: virtv1.VirtualMachineReady, Status: corev1.ConditionFalse, Reason: "VMINotExists", Message: "VMI does not exist",
		})
	}
	var conditions []virtv1.VirtualMachineCondition
	for _, c := range m.vmi.Status.Conditions {
		conditions = append(conditions, virtv1.VirtualMachineCondition{
			Type: virtv1.VirtualMachineConditionType(c.Type), Status: c.Status, Reason: c.Reason, Message: c.Message, LastTransitionTime: c.LastTransitionTime,
		})
	}
	return conditions
}

// diskStatus is what the VM's DataVolumes make of its status, if anything.
func (m *machine) diskStatus(ctx context.Context) (status virtv1.VirtualMachinePrintableStatus, _ error) {
	for _, name := range claimNames(&m.vm.Spec.Template.Spec) {
		dv, err := find[cdiv1.DataVolume](ctx, m.cluster.Cached, m.vm.Namespace, name)
		switch {
		case err != nil:
			return "", err
		case dv == nil || dv.Status.Phase == cdiv1.Succeeded:
		case slices.ContainsFunc(dv.Status.Conditions, func(c cdiv1.DataVolumeCondition) bool { return c.Reason == importError }):
			return virtv1.VirtualMachineStatusDataVolumeError, nil
		case dv.Status.Phase != cdiv1.WaitForFirstConsumer:
			status = virtv1.VirtualMachineStatusProvisioning
		case m.vmi != nil && status == "":
			status = virtv1.VirtualMachineStatusWaitingForVolumeBinding
		}
	}
	return status, nil
}

// printableStatus tries the states in KubeVirt's order.
func (m *machine) printableStatus(disks virtv1.VirtualMachinePrintableStatus) virtv1.VirtualMachinePrintableStatus {
	alive := m.vmi != nil && !m.vmi.IsFinal()
	because := func(reason string) bool {
		return alive && slices.ContainsFunc(m.vmi.Status.Conditions, func(c virtv1.VirtualMachineInstanceCondition) bool { return c.Reason == reason })
	}
	switch {
	case m.vm.DeletionTimestamp != nil:
		return virtv1.VirtualMachineStatusTerminating
	case alive && m.vmi.DeletionTimestamp != nil:
		return virtv1.VirtualMachineStatusStopping
	case alive && m.vmi.IsRunning():
		return virtv1.VirtualMachineStatusRunning
	case because(claimNotFound):
		return virtv1.VirtualMachineStatusPvcNotFound
	case disks == virtv1.VirtualMachineStatusDataVolumeError:
		return disks
	case because(corev1.PodReasonUnschedulable):
		return virtv1.VirtualMachineStatusUnschedulable
	case disks != "":
		return disks
	case because("ErrImagePull"):
		return virtv1.VirtualMachineStatusErrImagePull
	case because("ImagePullBackOff"):
		return virtv1.VirtualMachineStatusImagePullBackOff
	case alive:
		return virtv1.VirtualMachineStatusStarting
	case m.vm.Status.StartFailure != nil:
		return virtv1.VirtualMachineStatusCrashLoopBackOff
	}
	return virtv1.VirtualMachineStatusStopped
}
