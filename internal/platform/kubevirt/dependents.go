package kubevirt

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// A dependent is a Secret, Service or data disk that we make for a VM. They are
// made after the VM, which waits for them, so that none is ever left without one.

// maxDependentName leaves room for the "-access-cred" that KubeVirt appends to name a pod's volume.
const maxDependentName = 51

// dependentName is a stored format.
func dependentName(vm, suffix string) string {
	name := vm + "-" + suffix
	if len(name) <= maxDependentName && !strings.Contains(name, ".") {
		return name
	}
	digest := fmt.Sprintf("-%x", sha256.Sum256([]byte(name)))[:9]
	name = strings.ReplaceAll(name, ".", "-")
	return name[:min(len(name), maxDependentName-len(digest))] + digest
}

func belongsTo(object metav1.Object, vm workload.VM) bool {
	return isTiedTo(object, vm.UID) || platform.BelongsTo(object, vm)
}

func isTiedTo(object metav1.Object, uid types.UID) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == uid })
}

// tie decides whether the garbage collector deletes the object with the VM.
func tie(object metav1.Object, vm workload.VM, tied bool) {
	if tied && isTiedTo(object, vm.UID) {
		return
	}
	// That also drops an earlier VM of this name.
	refs := slices.DeleteFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.Kind == launcher.VirtualMachines.Kind && ref.Name == vm.Name
	})
	if tied {
		refs = append(refs, metav1.OwnerReference{
			APIVersion: launcher.VirtualMachines.APIVersion(), Kind: launcher.VirtualMachines.Kind, Name: vm.Name, UID: vm.UID,
		})
	}
	object.SetOwnerReferences(refs)
}

// checkFree fails if someone else's object has a name that the VM needs.
func checkFree[T kube.Object](ctx context.Context, api kube.API[T], vm workload.VM, name string) error {
	object, found, err := api.Find(ctx, vm.Namespace, name)
	if found && !belongsTo(object, vm) {
		return platform.Taken(api.Kind, vm, name)
	}
	return err
}

// ensure makes the dependent from fresh, or takes up the VM's own of that name. shape is applied to either.
func ensure[T kube.Object](ctx context.Context, api kube.API[T], vm workload.VM, name string, fresh T, shape func(T)) error {
	fresh.SetNamespace(vm.Namespace)
	fresh.SetName(name)
	platform.Mark(fresh, vm)
	shape(fresh)
	_, err := api.Create(ctx, fresh)
	if apierrors.IsAlreadyExists(err) {
		_, err = api.Edit(ctx, vm.Namespace, name, func(live T) error {
			if !belongsTo(live, vm) {
				return platform.Taken(api.Kind, vm, name)
			}
			platform.Mark(live, vm)
			shape(live)
			return nil
		})
	}
	if err != nil {
		return fmt.Errorf("writing %s %s: %w", api.Kind, name, err)
	}
	return nil
}

// relabel hands an object that we labelled over to the VM's new owner.
func relabel[T kube.Object](ctx context.Context, api kube.API[T], vm workload.VM, name string) error {
	_, err := api.Edit(ctx, vm.Namespace, name, func(live T) error {
		if live.GetLabels()[workload.VMLabel] == vm.Name {
			platform.Mark(live, vm)
		}
		return nil
	})
	if err != nil && !kube.IsGone(err) {
		return fmt.Errorf("labelling %s %s: %w", api.Kind, name, err)
	}
	return nil
}

// remove deletes a dependent that is tied to the VM, and waits for it to go so that its name is free.
func remove[T kube.Object](ctx context.Context, api kube.API[T], vm workload.VM, name string) error {
	object, found, err := api.Find(ctx, vm.Namespace, name)
	if !found || !isTiedTo(object, vm.UID) {
		return err
	}
	err = api.DeleteAndWait(ctx, vm.Namespace, name, object.GetUID(), nil)
	if err != nil {
		return fmt.Errorf("deleting %s %s: %w", api.Kind, name, err)
	}
	return nil
}

// findDependent reads an object that has the same owner label as the one whose labels are given.
func findDependent[T kube.Object](ctx context.Context, client *kube.Client, api kube.API[T], labels map[string]string, namespace, name string) (T, bool, error) {
	if client.SelectorFor(name, labels) == client.Owned() {
		return api.FindOwned(ctx, namespace, name)
	}
	return api.Find(ctx, namespace, name)
}
