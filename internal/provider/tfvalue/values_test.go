package tfvalue

import (
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"pgregory.net/rapid"
)

var (
	diskType = tftypes.Object{AttributeTypes: map[string]tftypes.Type{"size": tftypes.String, "keys": tftypes.List{ElementType: tftypes.String}}}
	// sampleType has each kind of nesting that the schemas have.
	sampleType = tftypes.Object{AttributeTypes: map[string]tftypes.Type{
		"name": tftypes.String, "boot": diskType, "labels": tftypes.Map{ElementType: tftypes.String},
		"disks": tftypes.Map{ElementType: diskType}, "list": tftypes.List{ElementType: diskType},
	}}
)

// drawSample returns a known object, in which anything may be null, empty or, if allowed, unknown.
func drawSample(t *rapid.T, unknowns bool) tftypes.Value { return drawKnown(t, sampleType, unknowns) }

func drawAny(t *rapid.T, of tftypes.Type, unknowns bool) tftypes.Value {
	switch form := rapid.IntRange(0, 4).Draw(t, "form"); {
	case form == 3:
		return tftypes.NewValue(of, nil)
	case form == 4 && unknowns:
		return tftypes.NewValue(of, tftypes.UnknownValue)
	}
	return drawKnown(t, of, unknowns)
}

func drawKnown(t *rapid.T, of tftypes.Type, unknowns bool) tftypes.Value {
	named, items := map[string]tftypes.Value{}, []tftypes.Value{}
	switch container := of.(type) {
	case tftypes.Object:
		for _, name := range slices.Sorted(maps.Keys(container.AttributeTypes)) {
			named[name] = drawAny(t, container.AttributeTypes[name], unknowns)
		}
	case tftypes.Map:
		for _, key := range []string{"a", "b"}[:rapid.IntRange(0, 2).Draw(t, "entries")] {
			named[key] = drawAny(t, container.ElementType, unknowns)
		}
	case tftypes.List:
		for range rapid.IntRange(0, 2).Draw(t, "items") {
			items = append(items, drawAny(t, container.ElementType, unknowns))
		}
		return tftypes.NewValue(of, items)
	default:
		return tftypes.NewValue(of, rapid.SampledFrom([]string{"x", "y"}).Draw(t, "text"))
	}
	return tftypes.NewValue(of, named)
}

// texts returns the known strings in a value, by their dotted attribute.
func texts(value tftypes.Value) map[string]string {
	found := map[string]string{}
	for key, child := range Children(value) {
		var text string
		if child.Type().Is(tftypes.String) && child.IsKnown() && !child.IsNull() && child.As(&text) == nil {
			found[key] = text
		}
		for below, text := range texts(child) {
			found[key+"."+below] = text
		}
	}
	return found
}

func mustKeep(t *rapid.T, what string, kept, in tftypes.Value) {
	for attribute, want := range texts(kept) {
		if got := (Configuration{in}).Text(attribute); got != want {
			t.Fatalf("%s has %s = %q, want %q", what, attribute, got, want)
		}
	}
}

func TestKnownPartFitsAModelAndLosesNoText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := drawSample(t, true)
		known := KnownPart(value)
		if !isPlain(known) || !known.IsFullyKnown() || !KnownPart(known).Equal(known) {
			t.Fatalf("%v is not plain", known)
		}
		if got, want := slices.Sorted(maps.Values(texts(known))), slices.Sorted(maps.Values(texts(value))); !slices.Equal(got, want) {
			t.Fatalf("the texts are %v, want %v", got, want)
		}
	})
}

// Terraform refuses a state with an unknown, or one that differs from what the plan knew.
func TestStateKeepsWhatThePlanPromised(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plan, live := drawSample(t, true), drawSample(t, false)
		state := UnknownToNull(FillUnknown(plan, live))
		if !state.IsFullyKnown() {
			t.Fatalf("%v is not known", state)
		}
		mustKeep(t, "the state", plan, state)
		for attribute, want := range texts(live) {
			if got := (Configuration{state}).Text(attribute); !ValueAt(plan, attribute).IsKnown() && got != want {
				t.Fatalf("the state has %s = %q, and the cluster %q", attribute, got, want)
			}
		}
	})
}

// Terraform refuses a plan that differs from the configuration.
func TestPlanKeepsWhatTheUserWroteAndTheStateElsewhere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config, state, model := drawSample(t, true), drawSample(t, false), drawSample(t, false)
		// The framework proposes an unknown for each computed attribute that is unset.
		proposed := MapChildren(config, func(_ string, child tftypes.Value) tftypes.Value {
			if child.IsNull() {
				return tftypes.NewValue(child.Type(), tftypes.UnknownValue)
			}
			return child
		})
		kept := KeepUnset(proposed, config, state)
		plan := PlanOverlay{Unknown: []string{"name", "labels.*"}}.Apply("", kept, config, model)
		mustKeep(t, "the plan", config, plan)
		for name, written := range Children(config) {
			switch {
			case written.IsNull() && !ValueAt(kept, name).Equal(ValueAt(state, name)):
				t.Fatalf("%s is unset, and became %v", name, ValueAt(kept, name))
			case !written.IsKnown() && ValueAt(plan, name).IsKnown():
				t.Fatalf("%s is unknown, and was planned as %v", name, ValueAt(plan, name))
			}
		}
	})
}

var listIndex = regexp.MustCompile(`\.\d+`)

// unnumbered is texts without the indices of lists, which a null item of the state shifts.
func unnumbered(value tftypes.Value) (lines []string) {
	found := texts(value)
	for _, attribute := range slices.Sorted(maps.Keys(found)) {
		lines = append(lines, listIndex.ReplaceAllString(attribute, "")+"="+found[attribute])
	}
	return lines
}

func TestRefreshHidesNoDriftAndInventsNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		prior, live := drawSample(t, false), drawSample(t, false)
		refreshed := KeepEquivalent(prior, live)
		if !slices.Equal(unnumbered(refreshed), unnumbered(live)) {
			t.Fatalf("got %v, want %v", refreshed, live)
		}
		if alike := Equivalent(prior, live); alike != Equivalent(live, prior) || !Equivalent(live, live) || (alike && !maps.Equal(texts(prior), texts(live))) {
			t.Fatalf("%v and %v are compared wrongly", prior, live)
		}
		// A model reads an empty collection back as null.
		readBack := MapChildren(prior, func(name string, child tftypes.Value) tftypes.Value {
			if name != "name" && len(Children(child)) == 0 {
				return NullOf(child)
			}
			return child
		})
		if got := KeepEquivalent(prior, readBack); !got.Equal(prior) {
			t.Fatalf("got %v, want %v", got, prior)
		}
	})
}
