package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

func listQuotas(ctx context.Context, client *kube.Client, namespace string) ([]model.Quota, error) {
	return kube.Collect(ctx, client, kube.ResourceQuotas, namespace, kube.Selector{},
		func(page *corev1.ResourceQuotaList) (quotas []model.Quota) {
			for _, q := range page.Items {
				// The limits come from the spec, as the status only follows it.
				quotas = append(quotas, model.Quota{
					Namespace: q.Namespace, Name: q.Name, Scopes: scopesOf(q.Spec),
					Hard: amounts(q.Spec.Hard), Used: amounts(q.Status.Used),
				})
			}
			return quotas
		})
}

// scopesOf joins the two ways of writing scopes.
func scopesOf(spec corev1.ResourceQuotaSpec) (scopes []corev1.ScopedResourceSelectorRequirement) {
	for _, name := range spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	return append(scopes, cmp.Or(spec.ScopeSelector, &corev1.ScopeSelector{}).MatchExpressions...)
}

var priorityClasses = kube.Resource{Group: "scheduling.k8s.io", Version: "v1", Plural: "priorityclasses", Kind: "PriorityClass"}

type priorityClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Value             int32 `json:"value"`
	GlobalDefault     bool  `json:"globalDefault"`
}

// addDefaultPriority makes a request only if some quota depends on the answer.
func (inv *Inventory) addDefaultPriority(ctx context.Context, client *kube.Client) error {
	if !slices.ContainsFunc(inv.Quotas, model.Quota.ByPriority) {
		return nil
	}
	classes, err := kube.For[*priorityClass](client, priorityClasses).List(ctx, "", kube.Selector{})
	inv.PrioritiesHidden = apierrors.IsForbidden(err)
	if err != nil && !inv.PrioritiesHidden {
		return fmt.Errorf("listing priority classes: %w", err)
	}
	// A race can leave several defaults, of which admission takes the lowest.
	if defaults := slices.DeleteFunc(classes, func(c *priorityClass) bool { return !c.GlobalDefault }); len(defaults) > 0 {
		inv.DefaultPriority = slices.MinFunc(defaults, func(a, b *priorityClass) int { return cmp.Compare(a.Value, b.Value) }).Name
	}
	return nil
}
