package tfschema

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/types"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// GPUsOf drops the zero counts, which a module writes to switch GPUs off.
func GPUsOf(counts map[string]int64) model.Resources {
	gpus := model.Resources(maps.Clone(counts))
	maps.DeleteFunc(gpus, func(_ string, count int64) bool { return count == 0 })
	return gpus
}

// QuantityOf is zero for null and for "". Anything else has passed a validator.
func QuantityOf(text types.String) resource.Quantity {
	quantity, _ := resource.ParseQuantity(text.ValueString())
	return quantity
}

// StringOrNull gives null for "".
func StringOrNull(text string) types.String {
	if text == "" {
		return types.StringNull()
	}
	return types.StringValue(text)
}

// Int64OrNull gives null for 0.
func Int64OrNull(number int64) types.Int64 {
	if number == 0 {
		return types.Int64Null()
	}
	return types.Int64Value(number)
}

// RefreshString returns the live value, in the prior's spelling if it means the same. So do the other refresh functions.
func RefreshString(prior types.String, live string) types.String {
	if prior.ValueString() == live {
		return prior
	}
	return StringOrNull(live)
}

// RefreshBool is RefreshString for a bool, where null means false.
func RefreshBool(prior types.Bool, live bool) types.Bool {
	if prior.ValueBool() == live {
		return prior
	}
	return types.BoolValue(live)
}

// RefreshQuantity is RefreshString for a size.
func RefreshQuantity(prior types.String, live resource.Quantity) types.String {
	switch {
	case live.Cmp(QuantityOf(prior)) == 0:
		return prior
	case live.IsZero():
		return types.StringNull()
	default:
		return types.StringValue(live.String())
	}
}

// RefreshGPUs is RefreshString for GPUs, where a count of 0 means none.
func RefreshGPUs(prior map[string]int64, live model.Resources) map[string]int64 {
	if maps.Equal(GPUsOf(prior), live) {
		return prior
	}
	return live
}

// RefreshKeys follows only the labels or annotations that the configuration has: the others are other people's.
func RefreshKeys(prior, live map[string]string, ignored []*regexp.Regexp) map[string]string {
	refreshed := maps.Clone(prior)
	for key := range prior {
		if slices.ContainsFunc(ignored, func(pattern *regexp.Regexp) bool { return pattern.MatchString(key) }) {
			continue
		}
		if value, found := live[key]; found {
			refreshed[key] = value
		} else {
			delete(refreshed, key)
		}
	}
	return refreshed
}

// ContentOf returns a nested attribute, in which everything is null if it is null itself.
func ContentOf[M any](nested *M) M { return *cmp.Or(nested, new(M)) }
