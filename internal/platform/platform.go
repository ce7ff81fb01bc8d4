// Package platform holds what the VM platforms have in common: the marks on their
// objects and, for those that wrap KubeVirt in an API of their own, disks that
// are objects beside the VM and a guest that is seen through its launcher pod.
package platform

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Annotations on a VM's object. They are a stored format.
const (
	// RestartPendingAnnotation holds the id of an instance that has yet to get a stored change.
	RestartPendingAnnotation = workload.Domain + "restart-pending"
	// ResumeAnnotation marks a VM that we stopped in order to restart it, and
	// holds its power setting. If that apply is cut short, the next one starts the VM.
	ResumeAnnotation = workload.Domain + "resume"
	// WriteOnlyAnnotation keeps an object's cloud-init out of state.
	WriteOnlyAnnotation = workload.Domain + "write-only"
)

// Annotate sets an annotation, or with "" removes it.
func Annotate(object metav1.Object, key, value string) {
	if value == "" {
		delete(object.GetAnnotations(), key)
	} else {
		object.SetAnnotations(workload.SyncKeys(object.GetAnnotations(), nil, map[string]string{key: value}))
	}
}

// Flag writes a boolean as the value of an annotation. False is "", which Annotate removes.
func Flag(set bool) string {
	if set {
		return "true"
	}
	return ""
}

// Mark labels an object as the VM's and its owner's.
func Mark(object metav1.Object, vm workload.VM) {
	object.SetLabels(workload.SyncKeys(object.GetLabels(), nil, map[string]string{workload.OwnerLabel: vm.Owner, workload.VMLabel: vm.Name}))
}

// BelongsTo reports whether Mark has labelled the object for this VM.
func BelongsTo(object metav1.Object, vm workload.VM) bool {
	labels := object.GetLabels()
	return labels[workload.VMLabel] == vm.Name && labels[workload.OwnerLabel] == vm.Owner
}

// Taken is the error for someone else's object under a name that the VM needs.
func Taken(kind string, vm workload.VM, name string) error {
	return fmt.Errorf("%s %s/%s already exists and is not this VM's, so it was left alone. "+
		"If it belongs to an existing VM, import that VM. To hand it to this one, label it %s=%s and %s=%s",
		kind, vm.Namespace, name, workload.OwnerLabel, vm.Owner, workload.VMLabel, vm.Name)
}

// SetMetadata carries the user's labels and annotations over to the VM's object.
func SetMetadata(object *metav1.ObjectMeta, before, after workload.VM) {
	changes := workload.VMChanges(before, after)
	if changes.Has("labels") {
		object.Labels = workload.SyncKeys(object.Labels, before.Labels, after.Labels)
	}
	if changes.Has("annotations") {
		object.Annotations = workload.SyncKeys(object.Annotations, before.Annotations, after.Annotations)
	}
}
