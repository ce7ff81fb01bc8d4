package provider

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// The lifecycle does its bookkeeping of null and unknown here, on whole values,
// so that each resource can work on a plain Go model.

// children returns the attributes of an object or the elements of a map or a
// list, by name, key or index. The result may be shared with the value.
func children(value tftypes.Value) map[string]tftypes.Value {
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

// mapChildren returns the value with each child replaced, and without the
// elements for which change returns the zero Value. Other values come back as they are.
func mapChildren(value tftypes.Value, change func(key string, child tftypes.Value) tftypes.Value) tftypes.Value {
	old := children(value)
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
			if child = change(key, child); child.Type() != nil {
				named[key] = child
			}
		}
		return tftypes.NewValue(value.Type(), named)
	}
}

// valueAt follows a dotted attribute. It stops at an unknown value, and gives the zero Value, which is null, for an absent one.
func valueAt(value tftypes.Value, attribute string) tftypes.Value {
	for rest := attribute; rest != "" && value.IsKnown(); {
		named := children(value)
		if whole, found := named[rest]; found {
			return whole
		}
		var step string
		step, rest, _ = strings.Cut(rest, ".")
		value = named[step]
	}
	return value
}

// withValueAt returns the value with an attribute replaced. It changes nothing where a parent is null or unknown.
func withValueAt(value tftypes.Value, attribute string, replacement tftypes.Value) tftypes.Value {
	step, rest, nested := strings.Cut(attribute, ".")
	return mapChildren(value, func(key string, child tftypes.Value) tftypes.Value {
		switch {
		case key != step:
			return child
		case nested:
			return withValueAt(child, rest, replacement)
		case replacement.IsNull():
			return nullOf(child) // That of an absent attribute has no type.
		default:
			return replacement
		}
	})
}

func nullOf(value tftypes.Value) tftypes.Value { return tftypes.NewValue(value.Type(), nil) }

// knownPart makes a value fit a plain Go model: unknown attributes become null,
// and collections lose their unknown and null elements.
func knownPart(value tftypes.Value) tftypes.Value {
	if isPlain(value) {
		return value
	}
	if !value.IsKnown() {
		return nullOf(value)
	}
	_, isObject := value.Type().(tftypes.Object)
	return mapChildren(value, func(_ string, child tftypes.Value) tftypes.Value {
		if child = knownPart(child); child.IsNull() && !isObject {
			return tftypes.Value{}
		}
		return child
	})
}

func isPlain(value tftypes.Value) bool {
	_, isObject := value.Type().(tftypes.Object)
	for _, child := range children(value) {
		if !isPlain(child) || (child.IsNull() && !isObject) {
			return false
		}
	}
	return value.IsKnown()
}

// fillUnknown returns the value with whatever is unknown in it taken from source, where source has that place.
func fillUnknown(value, source tftypes.Value) tftypes.Value {
	if source.Type() == nil || value.IsFullyKnown() {
		return value
	}
	if !value.IsKnown() {
		return source
	}
	sources := children(source)
	return mapChildren(value, func(key string, child tftypes.Value) tftypes.Value { return fillUnknown(child, sources[key]) })
}

// keepUnset is the rule that an attribute left out of the configuration keeps its live value.
func keepUnset(plan, config, state tftypes.Value) tftypes.Value {
	if config.IsNull() {
		return fillUnknown(plan, state)
	}
	// Terraform proposes an unknown item of a list or map as an object of unknown attributes. They are not unset.
	if !config.IsKnown() || plan.IsFullyKnown() {
		return plan
	}
	configs, states := children(config), children(state)
	return mapChildren(plan, func(key string, child tftypes.Value) tftypes.Value {
		return keepUnset(child, configs[key], states[key])
	})
}

// planOverlay builds the final plan from a resource's model.
type planOverlay struct {
	unknown, settled []string
}

// apply keeps what config says, and takes the rest from model. Where model is
// null, an unknown of plan stays unless it is settled.
func (o planOverlay) apply(attribute string, plan, config, model tftypes.Value) tftypes.Value {
	if !config.IsKnown() {
		return plan
	}
	if !config.IsNull() {
		switch config.Type().(type) {
		case tftypes.List, tftypes.Set:
			// Nothing in a list is computed, and the model's lacks the null and unknown items, so its indices differ.
			return plan
		}
		configs, models := children(config), children(model)
		return mapChildren(plan, func(key string, child tftypes.Value) tftypes.Value {
			return o.apply(strings.TrimPrefix(attribute+"."+key, "."), child, configs[key], models[key])
		})
	}
	switch {
	case slices.Contains(o.unknown, attribute):
		return tftypes.NewValue(plan.Type(), tftypes.UnknownValue)
	case slices.Contains(o.unknown, attribute+".*"):
		return mapChildren(model, func(_ string, child tftypes.Value) tftypes.Value {
			return tftypes.NewValue(child.Type(), tftypes.UnknownValue)
		})
	case model.Type() == nil, model.IsNull() && !plan.IsKnown() && !slices.Contains(o.settled, attribute):
		return plan
	default:
		return keepEquivalent(plan, model)
	}
}

// keepEquivalent returns live, but with prior's own form wherever the two differ only in null against empty, or in null items.
func keepEquivalent(prior, live tftypes.Value) tftypes.Value {
	if prior.Type() == nil || !prior.IsKnown() {
		return live
	}
	if equivalent(prior, live) || (prior.IsFullyKnown() && equivalent(knownPart(prior), live)) {
		return prior
	}
	priors := children(prior)
	return mapChildren(live, func(key string, child tftypes.Value) tftypes.Value { return keepEquivalent(priors[key], child) })
}

func equivalent(a, b tftypes.Value) bool {
	if !a.IsKnown() || !b.IsKnown() {
		return false
	}
	as, bs := children(a), children(b)
	if as == nil && bs == nil {
		return a.IsNull() && b.IsNull() || a.Equal(b)
	}
	for key, child := range as {
		if other, found := bs[key]; found && !equivalent(child, other) || !found && !isDispensable(a, child) {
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
	return child.IsNull() || isObject && equivalent(child, nullOf(child))
}

// unknownToNull is for a state, which can hold no unknown value.
func unknownToNull(value tftypes.Value) tftypes.Value {
	if !value.IsKnown() {
		return nullOf(value)
	}
	if value.IsFullyKnown() {
		return value
	}
	return mapChildren(value, func(_ string, child tftypes.Value) tftypes.Value { return unknownToNull(child) })
}
