package acctest

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// IsGarbage reports whether an object is being deleted, or will be once the garbage collector gets to it.
func (e *Env) IsGarbage(object metav1.Object) bool {
	e.t.Helper()
	if object.GetDeletionTimestamp() != nil {
		return true
	}
	owners := object.GetOwnerReferences()
	stays := func(ref metav1.OwnerReference) bool { return e.ownerStays(object.GetNamespace(), ref) }
	return len(owners) > 0 && !slices.ContainsFunc(owners, stays)
}

func (e *Env) ownerStays(namespace string, ref metav1.OwnerReference) bool {
	e.t.Helper()
	owner := &unstructured.Unstructured{}
	owner.SetAPIVersion(ref.APIVersion)
	owner.SetKind(ref.Kind)
	err := e.Cluster.Client.Get(e.t.Context(), client.ObjectKey{Namespace: namespace, Name: ref.Name}, owner)
	if apierrors.IsNotFound(err) {
		return false
	}
	Must(e.t, err)
	return owner.GetUID() == ref.UID && !e.IsGarbage(owner)
}
