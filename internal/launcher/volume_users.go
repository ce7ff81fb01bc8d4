package launcher

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// UsersMaxAge lets the deletes of a fleet share one look at who uses its disks.
const UsersMaxAge = 2 * time.Second

// user is a VM or a pod that lists a claim.
type user struct{ kind, name string }

const (
	vmUser  = "VM"
	podUser = "pod"
)

// Users describes, for each claim of a namespace, the KubeVirt VMs and the pods that list it, but for the VMs with
// the given names. What may not be listed is left out.
func (v *Volumes) Users(ctx context.Context, namespace string, except ...string) (map[string][]string, error) {
	byClaim, err := v.users.Get(ctx, namespace, func(ctx context.Context) (map[string][]user, error) { return v.listUsers(ctx, namespace) })
	described := map[string][]string{}
	for claim, users := range byClaim {
		for _, u := range users {
			if u.kind != vmUser || !slices.Contains(except, u.name) {
				described[claim] = append(described[claim], u.kind+" "+u.name)
			}
		}
	}
	return described, err
}

func (v *Volumes) listUsers(ctx context.Context, namespace string) (map[string][]user, error) {
	unfinished := kube.Selector{Fields: "status.phase!=Succeeded,status.phase!=Failed"}
	uses, err := kube.Collect(ctx, v.client, kube.Pods, namespace, unfinished, func(page *corev1.PodList) (uses []pair[user]) {
		for i := range page.Items {
			uses = append(uses, usesOfPod(&page.Items[i])...)
		}
		return uses
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	vms, err := kube.For[*kubevirtv1.VirtualMachine](v.client, VirtualMachines).List(ctx, namespace, kube.Selector{})
	if err != nil && !apierrors.IsForbidden(err) && !kube.IsUnserved(err) {
		return nil, err
	}
	for _, vm := range vms {
		uses = append(uses, usesOfVM(vm)...)
	}
	byClaim := map[string][]user{}
	for _, use := range uses {
		if !slices.Contains(byClaim[use.key], use.value) {
			byClaim[use.key] = append(byClaim[use.key], use.value)
		}
	}
	return byClaim, nil
}

func usesOfVM(vm *kubevirtv1.VirtualMachine) (uses []pair[user]) {
	for _, volume := range templateOf(vm).Volumes {
		claim := ClaimOf(volume)
		if volume.Ephemeral != nil && volume.Ephemeral.PersistentVolumeClaim != nil {
			claim = volume.Ephemeral.PersistentVolumeClaim.ClaimName
		}
		if claim != "" {
			uses = append(uses, pair[user]{claim, user{vmUser, vm.Name}})
		}
	}
	return uses
}

func usesOfPod(pod *corev1.Pod) (uses []pair[user]) {
	by := user{podUser, pod.Name}
	switch controller := cmp.Or(metav1.GetControllerOfNoCopy(pod), &metav1.OwnerReference{}); controller.Kind {
	case VirtualMachineInstances.Kind:
		by = user{vmUser, controller.Name}
	case kube.VolumeClaims.Kind, kube.Pods.Kind:
		// CDI's importer serves the claim itself, and KubeVirt's hotplug pod serves a VM that is counted already.
		return nil
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			uses = append(uses, pair[user]{volume.PersistentVolumeClaim.ClaimName, by})
		}
	}
	return uses
}
