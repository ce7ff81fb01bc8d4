package capacity

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// quotaKey is one limit of one ResourceQuota.
type quotaKey struct {
	quota *model.Quota
	name  string
}

func (k quotaKey) hard() int64 { return k.quota.Hard[k.name] }

// mostCharge keeps the sum of absurd requests from overflowing. It is above any real quota.
const mostCharge = 1 << 56

// indexQuotas counts GPUs by the pods that hold them, where all can be seen. A quota's status goes on
// heldClause a pod for a while after it has gone, and stops counting one whose deletion is overdue.
func (w *world) indexQuotas() {
	for _, q := range w.Quotas {
		q.Used = maps.Clone(q.Used)
		for name := range w.GPUNames {
			if limit := "requests." + name; w.Blind == "" && q.Used[limit] > 0 {
				all, leaving := w.requested(quotaKey{&q, limit})
				q.Used[limit] = min(q.Used[limit]+leaving, all)
			}
		}
		w.quotas[q.Namespace] = append(w.quotas[q.Namespace], &q)
	}
}

func (w *world) requested(key quotaKey) (all, leaving int64) {
	for i := range w.Holders {
		n := w.charge(key, &w.Holders[i].Demand)
		all += n
		if w.Holders[i].Leaving {
			leaving += n
		}
	}
	for i := range w.Waiting {
		if p := &w.Waiting[i]; p.Queued {
			all += w.charge(key, &p.Demand)
		}
	}
	return all, leaving
}

// charge is what one pod is sure to count against a limit.
func (w *world) charge(key quotaKey, d *model.Demand) int64 {
	if w.matches(key.quota, d) != surely {
		return 0
	}
	return quotaUsage(d, key.name)
}

// charges yields what one pod counts against each limit of its namespace.
func (w *world) charges(d *model.Demand) iter.Seq2[quotaKey, int64] {
	return func(yield func(quotaKey, int64) bool) {
		for _, q := range w.quotas[d.Namespace] {
			for name := range q.Hard {
				if n := w.charge(quotaKey{q, name}, d); n > 0 && !yield(quotaKey{q, name}, n) {
					return
				}
			}
		}
	}
}

// quotaUsage is what one pod counts against a limit of a quota that matches it.
func quotaUsage(d *model.Demand, limit string) int64 {
	if limit == resourcePods || limit == "count/pods" {
		return 1
	}
	if name, ok := strings.CutPrefix(limit, "limits."); ok {
		return d.Limits[name]
	}
	name, prefixed := strings.CutPrefix(limit, "requests.")
	if !prefixed && strings.Contains(name, "/") {
		return 0 // Kubernetes counts an extended resource only under "requests.".
	}
	return d.GPUs[name] + d.Requests[name]
}

// times multiplies an amount by a count of either sign, and caps the result at mostCharge.
func times(n int64, count int) int64 {
	return min(n, mostCharge/max(1, int64(count), -int64(count))) * int64(count)
}

func (s *scenario) charge(d *model.Demand, count int) {
	for key, n := range s.world.charges(d) {
		s.charged[key] += times(n, count)
	}
}

// used is the least that a quota will count in this scenario.
func (s *scenario) used(key quotaKey) int64 {
	if key.quota.Opaque {
		return s.charged[key]
	}
	return key.quota.Used[key.name] + s.charged[key]
}

// overQuota returns a limit that would keep a new pod from being made. A limit
// that is already exceeded stops nothing else.
func (s *scenario) overQuota() (first quotaKey, over bool) {
	for key, starts := range s.starts {
		if starts > 0 && s.used(key) > key.hard() && (!over || compareQuotaKeys(key, first) < 0) {
			first, over = key, true
		}
	}
	return first, over
}

// compareQuotaKeys puts limits on devices first, as they say most.
func compareQuotaKeys(a, b quotaKey) int {
	return cmp.Or(
		cmp.Compare(strings.Count(b.name, "/"), strings.Count(a.name, "/")), cmp.Compare(a.name, b.name),
		cmp.Compare(a.quota.Namespace, b.quota.Namespace), cmp.Compare(a.quota.Name, b.quota.Name),
	)
}

// admits reports whether the quotas have room for one more pod.
func (s *scenario) admits(d *model.Demand) bool {
	for key, n := range s.world.charges(d) {
		if n > key.hard()-s.used(key) {
			return false
		}
	}
	return true
}

// aboveQuota returns a limit that one pod exceeds all by itself.
func (w *world) aboveQuota(d *model.Demand) (first quotaKey, above bool) {
	for key, n := range w.charges(d) {
		if n > key.hard() && (!above || compareQuotaKeys(key, first) < 0) {
			first, above = key, true
		}
	}
	return first, above
}

// match is whether a quota counts a pod, by the rules of Kubernetes' pod evaluator. Only a sure match
// can prove a refusal. The values are ordered, so that min is "and", and surely-m is "not m".
type match int

const (
	never match = iota
	perhaps
	surely
)

func matchIf(condition bool) match {
	if condition {
		return surely
	}
	return never
}

// matches requires all of a quota's scopes.
func (w *world) matches(q *model.Quota, d *model.Demand) match {
	all := matchIf(q.Namespace == d.Namespace)
	for _, scope := range q.Scopes {
		all = min(all, w.inScope(scope, d))
	}
	return all
}

func (w *world) inScope(scope corev1.ScopedResourceSelectorRequirement, d *model.Demand) match {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return matchIf(d.Traits.Terminating)
	case corev1.ResourceQuotaScopeNotTerminating:
		return matchIf(!d.Traits.Terminating)
	case corev1.ResourceQuotaScopeBestEffort:
		return bestEffort(d)
	case corev1.ResourceQuotaScopeNotBestEffort:
		return surely - bestEffort(d)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return matchIf(d.Traits.CrossNamespace)
	case corev1.ResourceQuotaScopePriorityClass:
		return w.inPriorityScope(scope, d)
	default:
		return never // Such as VolumeAttributesClass, which is for disks.
	}
}

// bestEffort is unsure of a pod that has yet to be made, as a LimitRange may give it a size.
func bestEffort(d *model.Demand) match {
	switch {
	case d.Passthrough, d.Requests[resourceCPU] > 0, d.Requests[resourceMemory] > 0, d.Limits.Total() > 0:
		return never
	case d.Traits.Admitted:
		return surely
	}
	return perhaps
}

func (w *world) inPriorityScope(scope corev1.ScopedResourceSelectorRequirement, d *model.Demand) match {
	class := d.Traits.PriorityClass
	if class == "" && !d.Traits.Admitted {
		if w.PrioritiesHidden {
			return perhaps
		}
		class = w.DefaultPriority
	}
	listed := class != "" && slices.Contains(scope.Values, class)
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return matchIf(listed)
	case corev1.ScopeSelectorOpNotIn:
		return matchIf(!listed)
	case corev1.ScopeSelectorOpDoesNotExist:
		return matchIf(class == "")
	default:
		return matchIf(class != "")
	}
}

// whyQuotaUnchecked says, as a clause, why a quota might keep out a new pod although no limit is known to be exceeded.
func (w *world) whyQuotaUnchecked(d *model.Demand) string {
	for _, q := range w.quotas[d.Namespace] {
		matches := w.matches(q, d)
		if matches == never {
			continue
		}
		for _, limit := range slices.Sorted(maps.Keys(q.Hard)) {
			// A quota on these two refuses a pod that does not state them. KubeVirt does so for a VM.
			setting := strings.TrimPrefix(strings.TrimPrefix(limit, "requests."), "limits.")
			unstated := !d.Passthrough && (setting == resourceCPU || setting == resourceMemory) && quotaUsage(d, limit) == 0
			switch {
			case unstated:
				return fmt.Sprintf("ResourceQuota %s/%s counts %s, and so refuses its pods unless the namespace gives them a default. Set %s", q.Namespace, q.Name, limit, setting)
			case matches == surely || quotaUsage(d, limit) == 0:
			case !w.PrioritiesHidden || !q.ByPriority():
				return fmt.Sprintf("whether ResourceQuota %s/%s counts a pod that states no size depends on the namespace's defaults. Set cpu or memory", q.Namespace, q.Name)
			default:
				return fmt.Sprintf("whether ResourceQuota %s/%s counts it depends on the default priority class, and this identity may not list priority classes", q.Namespace, q.Name)
			}
		}
	}
	return ""
}
