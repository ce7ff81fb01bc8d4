package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

// podStatus is what a restart would change.
type podStatus struct {
	UID      types.UID
	Phase    corev1.PodPhase
	Deleting bool
}

// pods returns those of the case's VMs, pools and jobs, by name.
func (f fixture) pods() map[string]podStatus {
	var all corev1.PodList
	f.List(&all, client.InNamespace(""))
	pods := map[string]podStatus{}
	for _, pod := range all.Items {
		// HyperShift runs a cluster's VMs in the namespace NAMESPACE-CLUSTER.
		if strings.HasPrefix(pod.Namespace, f.Namespace) {
			pods[pod.Name] = podStatus{pod.UID, pod.Status.Phase, pod.DeletionTimestamp != nil}
		}
	}
	return pods
}

func (f fixture) awaitPods(count int) {
	f.await(func() error {
		pods := f.pods()
		pending := func(pod podStatus) bool { return pod.Phase == corev1.PodPending }
		if len(pods) != count || slices.ContainsFunc(slices.Collect(maps.Values(pods)), pending) {
			return fmt.Errorf("the pods are %v, want %d that have started", pods, count)
		}
		return nil
	})
}

// claimSet holds PVCs by name.
type claimSet map[string]*corev1.PersistentVolumeClaim

func (s claimSet) names() []string { return slices.Sorted(maps.Keys(s)) }

func (f fixture) claims() claimSet {
	var list corev1.PersistentVolumeClaimList
	f.List(&list)
	claims := claimSet{}
	for _, claim := range list.Items {
		claims[claim.Name] = &claim
	}
	return claims
}

// awaitDestroyed checks what a destroy leaves of the pods, of the disks that were there before, and of edited objects.
func (f fixture) awaitDestroyed(before claimSet) {
	f.awaitPods(f.podsLeft)
	f.await(func() error {
		claims := f.claims()
		for name := range claims {
			if !slices.Contains(f.kept, name) {
				return fmt.Errorf("the PVC %s is still there", name)
			}
		}
		return nil
	})
	after := f.claims()
	for _, name := range f.kept {
		claim := after[name]
		if claim == nil || claim.UID != before[name].UID || f.IsGarbage(claim) {
			f.t.Errorf("the PVC %s was not kept", name)
		}
	}
	for _, recorded := range f.recordedObjects() {
		if recorded.GetNamespace() == f.Namespace {
			continue
		}
		live, err := f.live(recorded)
		acctest.Must(f.t, client.IgnoreNotFound(err))
		marks := fmt.Sprint(live.GetLabels(), live.GetAnnotations())
		if err == nil && strings.Contains(marks, "gpuplan") {
			f.t.Errorf("%s %s still has the provider's marks: %s", live.GetKind(), live.GetName(), marks)
		}
	}
}
