package kubevirtsim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	claimNotFound = "FailedPvcNotFound"
	vmiFinalizer  = "kubevirt.io/foregroundDeleteVirtualMachine"
	podScheduled  = virtv1.VirtualMachineInstanceConditionType(corev1.PodScheduled)
)

// newVMI returns the instance of a VM, with the defaults that only instances get.
func newVMI(vm *virtv1.VirtualMachine, spec *virtv1.VirtualMachineInstanceSpec, config *virtv1.KubeVirtConfiguration, release Release) *virtv1.VirtualMachineInstance {
	template := vm.Spec.Template.ObjectMeta.DeepCopy()
	vmi := &virtv1.VirtualMachineInstance{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: vm.Namespace, Name: vm.Name, Labels: template.Labels, Annotations: template.Annotations,
			OwnerReferences: ownedBy(vm, virtv1.VirtualMachineGroupVersionKind), Finalizers: []string{vmiFinalizer},
		},
		Spec:   *spec.DeepCopy(),
		Status: virtv1.VirtualMachineInstanceStatus{Phase: virtv1.Pending},
	}
	markObserved(&vmi.ObjectMeta)
	vmi.Annotations[virtv1.VirtualMachineGenerationAnnotation] = strconv.FormatInt(vm.Generation, 10)
	if ref := vm.Spec.Instancetype; ref != nil && clusterWide(ref.Kind) {
		vmi.Annotations[virtv1.ClusterInstancetypeAnnotation] = ref.Name
	} else if ref != nil {
		vmi.Annotations[virtv1.InstancetypeAnnotation] = ref.Name
	}
	defaultVMI(&vmi.Spec, config, release)
	return vmi
}

func defaultVMI(spec *virtv1.VirtualMachineInstanceSpec, config *virtv1.KubeVirtConfiguration, release Release) {
	domain := &spec.Domain
	spec.Architecture = cmp.Or(spec.Architecture, "amd64")
	spec.EvictionStrategy = cmp.Or(spec.EvictionStrategy, config.EvictionStrategy, new(virtv1.EvictionStrategyNone))
	domain.Machine = cmp.Or(domain.Machine, &virtv1.Machine{Type: "q35"})
	domain.CPU = cmp.Or(domain.CPU, &virtv1.CPU{})
	domain.CPU.Model = cmp.Or(domain.CPU.Model, config.CPUModel, virtv1.CPUModeHostModel)
	if release == Version16 && domain.Resources.Requests.Memory().IsZero() {
		domain.Resources.Requests = with(domain.Resources.Requests, corev1.ResourceList{corev1.ResourceMemory: bytes(baseMemory(*domain, config))})
	}
	if len(spec.Networks) == 0 && enabled(domain.Devices.AutoattachPodInterface) {
		spec.Networks, domain.Devices.Interfaces = []virtv1.Network{*virtv1.DefaultPodNetwork()}, []virtv1.Interface{*virtv1.DefaultBridgeNetworkInterface()}
	}
}

func (s *Simulator) stepVMI(ctx context.Context, vmi *virtv1.VirtualMachineInstance) (again time.Duration, err error) {
	before := vmi.DeepCopy()
	pod, err := s.launcher(ctx, vmi)
	switch {
	case err != nil:
	case vmi.DeletionTimestamp != nil:
		err = s.shutDown(ctx, vmi, pod)
	case vmi.IsFinal():
	case pod != nil:
		err = s.follow(ctx, vmi, pod)
	case vmi.IsUnprocessed():
		again, err = retry, s.launch(ctx, vmi)
	default:
		vmi.Status.Phase = virtv1.Failed
	}
	if cause, ok := errors.AsType[*failure](err); ok {
		setCondition(vmi, virtv1.VirtualMachineInstanceSynchronized, corev1.ConditionFalse, cause.reason, cause.message)
		err = s.warn(ctx, vmi, cause)
	}
	if err != nil {
		return 0, err
	}
	if vmi.IsRunning() {
		setCondition(vmi, virtv1.VirtualMachineInstanceReady, readiness(pod), "", "")
	} else {
		setCondition(vmi, virtv1.VirtualMachineInstanceReady, corev1.ConditionFalse, virtv1.GuestNotRunningReason, "Guest VM is not reported as running")
	}
	if equality.Semantic.DeepEqual(before, vmi) {
		return again, nil
	}
	return again, client.IgnoreNotFound(s.cluster.Client.Update(ctx, vmi))
}

// readiness is the pod's, which Kubernetes takes away when the node stops answering.
func readiness(pod *corev1.Pod) corev1.ConditionStatus {
	if pod != nil {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodReady {
				return c.Status
			}
		}
	}
	return corev1.ConditionFalse
}

// launcher finds the VMI's pod. The cache's word that there is none counts only where nothing ends because of it.
func (s *Simulator) launcher(ctx context.Context, vmi *virtv1.VirtualMachineInstance) (*corev1.Pod, error) {
	pod, err := find[corev1.Pod](ctx, s.cluster.Cached, vmi.Namespace, launcherName(vmi))
	if pod != nil || err != nil || vmi.IsUnprocessed() && vmi.DeletionTimestamp == nil {
		return pod, err
	}
	return find[corev1.Pod](ctx, s.cluster.Client, vmi.Namespace, launcherName(vmi))
}

// shutDown ends the guest at once, but keeps the VMI for as long as its pod is there.
func (s *Simulator) shutDown(ctx context.Context, vmi *virtv1.VirtualMachineInstance, pod *corev1.Pod) (err error) {
	if !vmi.IsFinal() {
		vmi.Status.Phase = virtv1.Succeeded
	}
	if pod == nil && vmi.Status.NodeName == "" {
		if pod, err = find[corev1.Pod](ctx, s.cluster.Client, vmi.Namespace, standInName(vmi)); err != nil {
			return err
		}
	}
	if pod != nil {
		return s.remove(ctx, pod)
	}
	controllerutil.RemoveFinalizer(vmi, vmiFinalizer)
	return nil
}

// launch makes the launcher pod once the disks are there. For a disk that waits for its first
// consumer, a stand-in pod with the same requests comes first, so that the scheduler chooses the disk's node.
func (s *Simulator) launch(ctx context.Context, vmi *virtv1.VirtualMachineInstance) error {
	phases, err := s.unreadyDisks(ctx, vmi)
	if err != nil {
		return err
	}
	standIn, err := find[corev1.Pod](ctx, s.cluster.Cached, vmi.Namespace, standInName(vmi))
	if err != nil {
		return err
	}
	unbound := slices.Contains(phases, cdiv1.WaitForFirstConsumer)
	switch {
	case standIn != nil && unbound:
		s.mirrorScheduling(vmi, standIn)
		return nil
	case standIn != nil:
		dropCondition(vmi, podScheduled)
		return s.remove(ctx, standIn)
	case len(phases) > 0 && !unbound:
		dropCondition(vmi, virtv1.VirtualMachineInstanceSynchronized)
		return nil
	}
	return s.createPod(ctx, vmi, unbound)
}

func (s *Simulator) createPod(ctx context.Context, vmi *virtv1.VirtualMachineInstance, standIn bool) error {
	config, err := s.configuration(ctx)
	if err != nil {
		return err
	}
	if err := checkPermitted(vmi.Spec.Domain.Devices, config.PermittedHostDevices); err != nil {
		return failed("FailedCreate", "failed to render launch manifest", err)
	}
	pod := renderPod(vmi, config, s.options.Version)
	if standIn {
		pod.Name = standInName(vmi)
		pod.Annotations[virtv1.EphemeralProvisioningObject] = "true"
	}
	if err := s.cluster.Client.Create(ctx, pod); err != nil {
		return failed("FailedCreate", "failed to create virtual machine pod", err)
	}
	dropCondition(vmi, virtv1.VirtualMachineInstanceSynchronized)
	if !standIn {
		vmi.Status.Phase = virtv1.Scheduling
	}
	return nil
}

// unreadyDisks returns the phases of the DataVolumes that are not yet filled.
func (s *Simulator) unreadyDisks(ctx context.Context, vmi *virtv1.VirtualMachineInstance) (phases []cdiv1.DataVolumePhase, _ error) {
	for _, name := range claimNames(&vmi.Spec) {
		dv, err := find[cdiv1.DataVolume](ctx, s.cluster.Cached, vmi.Namespace, name)
		if err != nil {
			return nil, err
		}
		if dv != nil {
			if dv.Status.Phase != cdiv1.Succeeded {
				phases = append(phases, dv.Status.Phase)
			}
			continue
		}
		claim, err := find[corev1.PersistentVolumeClaim](ctx, s.cluster.Cached, vmi.Namespace, name)
		if err != nil {
			return nil, err
		}
		if claim == nil {
			return nil, &failure{claimNotFound, fmt.Sprintf("PVC %s/%s does not exist, waiting for it to appear", vmi.Namespace, name)}
		}
	}
	return phases, nil
}

// follow brings the VMI's status up to date with its pod's.
func (s *Simulator) follow(ctx context.Context, vmi *virtv1.VirtualMachineInstance, pod *corev1.Pod) error {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		vmi.Status.Phase = virtv1.Succeeded
	case pod.Status.Phase == corev1.PodFailed || pod.DeletionTimestamp != nil:
		vmi.Status.Phase = virtv1.Failed
	case pod.Status.Phase == corev1.PodPending:
		vmi.Status.Phase = virtv1.Scheduling
		s.mirrorScheduling(vmi, pod)
		for _, container := range pod.Status.ContainerStatuses {
			if waiting := container.State.Waiting; waiting != nil && (waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff") {
				return &failure{waiting.Reason, waiting.Message}
			}
		}
	case !vmi.IsRunning():
		s.boot(vmi, pod)
		if pod.Labels[virtv1.NodeNameLabel] == "" {
			return s.edit(ctx, pod, func() { pod.Labels[virtv1.NodeNameLabel] = pod.Spec.NodeName })
		}
	}
	return nil
}

// mirrorScheduling copies the scheduler's refusal, which v1.6.0 fails to do on this version of Kubernetes.
func (s *Simulator) mirrorScheduling(vmi *virtv1.VirtualMachineInstance, pod *corev1.Pod) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && s.options.Version != Version16 {
			setCondition(vmi, podScheduled, c.Status, c.Reason, c.Message)
			return
		}
	}
	dropCondition(vmi, podScheduled)
}

// boot does virt-handler's part.
func (s *Simulator) boot(vmi *virtv1.VirtualMachineInstance, pod *corev1.Pod) {
	vmi.Status.Phase, vmi.Status.NodeName = virtv1.Running, pod.Spec.NodeName
	vmi.Status.ActivePods = map[types.UID]string{pod.UID: pod.Spec.NodeName}
	metav1.SetMetaDataLabel(&vmi.ObjectMeta, virtv1.NodeNameLabel, pod.Spec.NodeName)
	for _, network := range vmi.Spec.Networks {
		address := pod.Status.PodIP
		if network.Pod == nil {
			address = s.nextAddress()
		}
		vmi.Status.Interfaces = append(vmi.Status.Interfaces, virtv1.VirtualMachineInstanceNetworkInterface{Name: network.Name, IP: address, IPs: []string{address}})
	}
	dropCondition(vmi, podScheduled)
	dropCondition(vmi, virtv1.VirtualMachineInstanceSynchronized)
	if hasDevices(vmi.Spec.Domain.Devices) {
		setCondition(vmi, virtv1.VirtualMachineInstanceIsMigratable, corev1.ConditionFalse, virtv1.VirtualMachineInstanceReasonHostDeviceNotMigratable, "")
	}
}

func setCondition(vmi *virtv1.VirtualMachineInstance, kind virtv1.VirtualMachineInstanceConditionType, status corev1.ConditionStatus, reason, message string) {
	for _, c := range vmi.Status.Conditions {
		if c.Type == kind && c.Status == status && c.Reason == reason && c.Message == message {
			return
		}
	}
	dropCondition(vmi, kind)
	vmi.Status.Conditions = append(vmi.Status.Conditions, virtv1.VirtualMachineInstanceCondition{
		Type: kind, Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.Now(),
	})
}

func dropCondition(vmi *virtv1.VirtualMachineInstance, kind virtv1.VirtualMachineInstanceConditionType) {
	vmi.Status.Conditions = slices.DeleteFunc(vmi.Status.Conditions, func(c virtv1.VirtualMachineInstanceCondition) bool { return c.Type == kind })
}
