// Package tfvalue reads Terraform's values, and converts them to and from plain Go models.
package tfvalue

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// The lifecycle does its bookkeeping of null and unknown here, on whole values,
// so that each resource can work on a plain Go model.

// Children returns the attributes of an object or the elements of a map or a
// list, by name, key or index. The result may be shared with the value.
func Children(value tftypes.Value) map[string]tftypes.Value {
	if value.Type() == nil || !value.IsKnown() || value.IsNull() {
		return nil
	}
	var named map[string]tftypes.Value
	switch value.Type().(type) {
	case tftypes.Object, tftypes.Map:
		_ = value.As(&named) // cannot fail for these types
	case tftypes.List, tftypes.Set:
		var items []tftypes.Value
		_ = value.As(&items)
		named = make(map[string]tftypes.Value, len(items))
		for i, item := range items {
			named[strconv.Itoa(i)] = item
		}
	}
	return named
}

// MapChildren returns the value with each child replaced, and without the
// elements for which change returns the zero Value. Other values come back as they are.
func MapChildren(value tftypes.Value, change func(key string, child tftypes.Value) tftypes.Value) tftypes.Value {
	old := Children(value)
	if len(old) == 0 {
		return value
	}
	switch value.Type().(type) {
	case tftypes.List, tftypes.Set:
		items := make([]tftypes.Value, 0, len(old))
		for i := range len(old) {
			if item := change(strconv.Itoa(i), old[strconv.Itoa(i)]); item.Type() != nil {
				items = append(items, item)
			}
		}
		return tftypes.NewValue(value.Type(), items)
	default:
		named := make(map[string]tftypes.Value, len(old))
		for key, child := range old {
			child = change(key, child)
			if child.Type() != nil {
				named[key] = child
			}
		}
		return tftypes.NewValue(value.Type(), named)
	}
}

// ValueAt follows a dotted attribute. It stops at an unknown value, and gives the zero Value, which is null, for an absent one.
func ValueAt(value tftypes.Value, attribute string) tftypes.Value {
	for rest := attribute; rest != "" && value.IsKnown(); {
		named := Children(value)
		if whole, found := named[rest]; found {
			return whole
		}
		var step string
		step, rest, _ = strings.Cut(rest, ".")
		value = named[step]
	}
	return value
}

// WithValueAt returns the value with an attribute replaced. It changes nothing where a parent is null or unknown.
func WithValueAt(value tftypes.Value, attribute string, replacement tftypes.Value) tftypes.Value {
	step, rest, nested := strings.Cut(attribute, ".")
	return MapChildren(value, func(key string, child tftypes.Value) tftypes.Value {
		switch {
		case key != step:
			return child
		case nested:
			return WithValueAt(child, rest, replacement)
		case replacement.IsNull():
			return NullOf(child) // That of an absent attribute has no type.
		default:
			return replacement
		}
	})
}

// NullOf returns the null of a value's type.
func NullOf(value tftypes.Value) tftypes.Value { return tftypes.NewValue(value.Type(), nil) }

// KnownPart makes a value fit a plain Go model: unknown attributes become null,
// and collections lose their unknown and null elements.
func KnownPart(value tftypes.Value) tftypes.Value {
	if isPlain(value) {
		return value
	}
	if !value.IsKnown() {
		return NullOf(value)
	}
	_, isObject := value.Type().(tftypes.Object)
	return MapChildren(value, func(_ string, child tftypes.Value) tftypes.Value {
		child = KnownPart(child)
		if child.IsNull() && !isObject {
			return tftypes.Value{}
		}
		return child
	})
}

func isPlain(value tftypes.Value) bool {
	_, isObject := value.Type().(tftypes.Object)
	for _, child := range Children(value) {
		if !isPlain(child) || (child.IsNull() && !isObject) {
			return false
		}
	}
	return value.IsKnown()
}

// FillUnknown returns the value with whatever is unknown in it taken from source, where source has that place.
func FillUnknown(value, source tftypes.Value) tftypes.Value {
	if source.Type() == nil || value.IsFullyKnown() {
		return value
	}
	if !value.IsKnown() {
		return source
	}
	sources := Children(source)
	return MapChildren(value, func(key string, child tftypes.Value) tftypes.Value { return FillUnknown(child, sources[key]) })
}

// KeepUnset is the rule that an attribute left out of the configuration keeps its live value.
func KeepUnset(plan, config, state tftypes.Value) tftypes.Value {
	if config.IsNull() {
		return FillUnknown(plan, state)
	}
	// Terraform proposes an unknown item of a list or map as an object of unknown attributes. They are not unset.
	if !config.IsKnown() || plan.IsFullyKnown() {
		return plan
	}
	configs, states := Children(config), Children(state)
	return MapChildren(plan, func(key string, child tftypes.Value) tftypes.Value {
		return KeepUnset(child, configs[key], states[key])
	})
}

// PlanOverlay builds the final plan from a resource's model.
type PlanOverlay struct {
	Unknown, Null []string
}

// Apply keeps what config says, and takes the rest from model. Where model is
// null, an unknown of plan stays unless Null lists it.
func (o PlanOverlay) Apply(attribute string, plan, config, model tftypes.Value) tftypes.Value {
	if !config.IsKnown() {
		return plan
	}
	if !config.IsNull() {
		switch config.Type().(type) {
		case tftypes.List, tftypes.Set:
			// Nothing in a list is computed, and the model's lacks the null and unknown items, so its indices differ.
			return plan
		}
		configs, models := Children(config), Children(model)
		return MapChildren(plan, func(key string, child tftypes.Value) tftypes.Value {
			return o.Apply(strings.TrimPrefix(attribute+"."+key, "."), child, configs[key], models[key])
		})
	}
	switch {
	case slices.Contains(o.Unknown, attribute):
		return tftypes.NewValue(plan.Type(), tftypes.UnknownValue)
	case slices.Contains(o.Unknown, attribute+".*"):
		return MapChildren(model, func(_ string, child tftypes.Value) tftypes.Value {
			return tftypes.NewValue(child.Type(), tftypes.UnknownValue)
		})
	case model.Type() == nil, model.IsNull() && !plan.IsKnown() && !slices.Contains(o.Null, attribute):
		return plan
	default:
		return KeepEquivalent(plan, model)
	}
}

// KeepEquivalent returns live, but with prior's own form wherever the two differ only in null against empty, or in null items.
func KeepEquivalent(prior, live tftypes.Value) tftypes.Value {
	if prior.Type() == nil || !prior.IsKnown() {
		return live
	}
	if Equivalent(prior, live) || (prior.IsFullyKnown() && Equivalent(KnownPart(prior), live)) {
		return prior
	}
	priors := Children(prior)
	return MapChildren(live, func(key string, child tftypes.Value) tftypes.Value { return KeepEquivalent(priors[key], child) })
}

// Equivalent reports whether two known values differ at most in null against empty.
func Equivalent(a, b tftypes.Value) bool {
	if !a.IsKnown() || !b.IsKnown() {
		return false
	}
	as, bs := Children(a), Children(b)
	if as == nil && bs == nil {
		return a.IsNull() && b.IsNull() || a.Equal(b)
	}
	for key, child := range as {
		if other, found := bs[key]; found && !Equivalent(child, other) || !found && !isDispensable(a, child) {
			return false
		}
	}
	for key, child := range bs {
		if _, compared := as[key]; !compared && !isDispensable(b, child) {
			return false
		}
	}
	return true
}

// isDispensable reports whether a value means the same without a child. An empty attribute says nothing, but an empty element is still one more.
func isDispensable(parent, child tftypes.Value) bool {
	_, isObject := parent.Type().(tftypes.Object)
	return child.IsNull() || isObject && Equivalent(child, NullOf(child))
}

// UnknownToNull is for a state, which can hold no unknown value.
func UnknownToNull(value tftypes.Value) tftypes.Value {
	if !value.IsKnown() {
		return NullOf(value)
	}
	if value.IsFullyKnown() {
		return value
	}
	return MapChildren(value, func(_ string, child tftypes.Value) tftypes.Value { return UnknownToNull(child) })
}
