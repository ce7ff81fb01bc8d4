package platform

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/podstatus"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Guest is a VM as its launcher pods show it.
type Guest []*corev1.Pod

// HoldsRoom reports whether the pod has, or is waiting for, its GPUs.
func HoldsRoom(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// Runs reports whether the pod's guest is running, and is to go on.
func Runs(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Pod returns the pod that has the guest, or nil. A guest that is migrating has two.
func (g Guest) Pod() (current *corev1.Pod) {
	for _, pod := range g {
		// A pod that only picks the node of a new volume has no guest.
		if HoldsRoom(pod) && pod.Annotations[kubevirtv1.EphemeralProvisioningObject] == "" && (current == nil || Runs(pod)) {
			current = pod
		}
	}
	return current
}

// Gone reports whether the VM's GPUs are free.
func (g Guest) Gone() bool { return !slices.ContainsFunc(g, HoldsRoom) }

// Instance is the uid of the VirtualMachineInstance, or "" without a pod.
func (g Guest) Instance() string {
	if pod := g.Pod(); pod != nil {
		if instance := metav1.GetControllerOfNoCopy(pod); instance != nil {
			return string(instance.UID)
		}
	}
	return ""
}

// Problem says why the guest is not starting, if a pod knows.
func (g Guest) Problem() (workload.Progress, bool) {
	for _, pod := range g {
		if problem, found := podstatus.Problem(pod); found {
			return problem, true
		}
	}
	return workload.Progress{}, false
}

// Status is what the pods and our own annotations tell of a VM. It has no State.
func (g Guest) Status(annotations map[string]string) workload.VMStatus {
	status := workload.VMStatus{Instance: g.Instance()}
	if pod := g.Pod(); pod != nil {
		status.Node = pod.Spec.NodeName
	}
	status.RestartPending = annotations[ResumeAnnotation] != "" || (status.Instance != "" && annotations[RestartPendingAnnotation] == status.Instance)
	status.RestartRequired = status.RestartPending
	return status
}

// AwaitGone waits until the pods of a deleted KubeVirt VM have freed their GPUs.
func AwaitGone(ctx context.Context, guests *kube.Children[*corev1.Pod], namespace, vm string, observe workload.Observer) error {
	pods, err := guests.Watch(ctx, namespace)
	if err != nil {
		return err
	}
	return kube.Until(ctx, func() (bool, error) {
		if Guest(pods.ControlledBy(vm)).Gone() {
			return true, nil
		}
		return observe(workload.Progress{Detail: "the pod of " + vm + " still holds its GPUs"})
	}, pods)
}

// ExternalAddress is the first address that a load balancer has given to one of a VM's Services, or "".
func ExternalAddress(services ...*corev1.Service) string {
	for _, service := range services {
		if ingress := service.Status.LoadBalancer.Ingress; len(ingress) > 0 {
			return cmp.Or(ingress[0].IP, ingress[0].Hostname)
		}
	}
	return ""
}
