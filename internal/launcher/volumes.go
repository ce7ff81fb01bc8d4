package launcher

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// volumesMaxAge is short because another resource of the same apply may make a claim.
const volumesMaxAge = 10 * time.Second

// Volumes finds out which nodes can reach a disk, and what uses it. Its requests do not grow with the number of disks.
type Volumes struct {
	client *kube.Client
	// bound maps, for each namespace, a claim to its volume.
	bound    kube.Memos[string, map[string]string]
	affinity kube.Memo[map[string]*corev1.NodeSelector]
	// users holds, for each namespace, what lists each claim.
	users kube.Memos[string, map[string][]user]
}

// NewVolumes makes no request yet.
func NewVolumes(client *kube.Client) *Volumes {
	v := &Volumes{client: client}
	v.bound.MaxAge, v.affinity.MaxAge = volumesMaxAge, volumesMaxAge
	v.users.MaxAge = UsersMaxAge
	return v
}

// ClaimOf names the PVC behind a VM's volume, or gives "" if it has none.
func ClaimOf(volume kubevirtv1.Volume) string {
	switch {
	case volume.DataVolume != nil:
		return volume.DataVolume.Name
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	default:
		return ""
	}
}

// Affinity returns the node affinity of the claims' bound volumes. What may not
// be read is left out, which can only make a fit look easier.
func (v *Volumes) Affinity(ctx context.Context, namespace string, claims []string) ([]*corev1.NodeSelector, error) {
	var selectors []*corev1.NodeSelector
	for _, claim := range claims {
		selector, err := v.affinityOf(ctx, namespace, claim)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("finding the nodes that can reach disk %s: %w", claim, err)
		}
		if selector != nil {
			selectors = append(selectors, selector)
		}
	}
	return selectors, nil
}

type pair[V any] struct {
	key   string
	value V
}

func mapOf[V any](pairs []pair[V], err error) (map[string]V, error) {
	result := make(map[string]V, len(pairs))
	for _, p := range pairs {
		result[p.key] = p.value
	}
	return result, err
}

func (v *Volumes) claimsIn(ctx context.Context, namespace string) (map[string]string, error) {
	return v.bound.Get(ctx, namespace, func(ctx context.Context) (map[string]string, error) {
		return mapOf(kube.Collect(ctx, v.client, kube.VolumeClaims, namespace, kube.Selector{}, func(page *corev1.PersistentVolumeClaimList) (kept []pair[string]) {
			for i := range page.Items {
				kept = append(kept, pair[string]{page.Items[i].Name, page.Items[i].Spec.VolumeName})
			}
			return kept
		}))
	})
}

func (v *Volumes) affinityOf(ctx context.Context, namespace, claim string) (*corev1.NodeSelector, error) {
	bound, err := v.claimsIn(ctx, namespace)
	if bound[claim] == "" {
		return nil, err
	}
	affinity, err := v.affinity.Get(ctx, func(ctx context.Context) (map[string]*corev1.NodeSelector, error) {
		return mapOf(kube.Collect(ctx, v.client, kube.PersistentVolumes, "", kube.Selector{}, func(page *corev1.PersistentVolumeList) (kept []pair[*corev1.NodeSelector]) {
			for i := range page.Items {
				if reach := page.Items[i].Spec.NodeAffinity; reach != nil {
					kept = append(kept, pair[*corev1.NodeSelector]{page.Items[i].Name, reach.Required})
				}
			}
			return kept
		}))
	})
	return affinity[bound[claim]], err
}
