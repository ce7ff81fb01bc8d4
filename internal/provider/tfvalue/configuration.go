package tfvalue

import (
	"errors"
	"math/big"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Configuration is what the user wrote. Attributes are dotted, as in workload.SettingError.
type Configuration struct {
	Raw tftypes.Value
}

// Written reports whether the attribute is set, even to a value that is not known yet.
func (c Configuration) Written(attribute string) bool { return !ValueAt(c.Raw, attribute).IsNull() }

// Given reports whether the attribute is set to a known value.
func (c Configuration) Given(attribute string) bool {
	value := ValueAt(c.Raw, attribute)
	return value.IsKnown() && !value.IsNull()
}

// Filled reports whether the attribute is set to a known value other than false, "" or an empty collection.
func (c Configuration) Filled(attribute string) bool {
	if !c.Given(attribute) {
		return false
	}
	value := ValueAt(c.Raw, attribute)
	empties := []tftypes.Value{NullOf(value), tftypes.NewValue(tftypes.Bool, false), tftypes.NewValue(tftypes.String, "")}
	return !slices.ContainsFunc(empties, func(empty tftypes.Value) bool { return Equivalent(value, empty) })
}

// UnknownAmong returns those of the attributes that are not wholly known until apply.
func (c Configuration) UnknownAmong(attributes ...string) []string {
	return slices.DeleteFunc(slices.Clone(attributes), func(attribute string) bool { return ValueAt(c.Raw, attribute).IsFullyKnown() })
}

// Text returns a string attribute, or "" if it is null or unknown. It is the only way to a write-only one.
func (c Configuration) Text(attribute string) (text string) {
	if c.Given(attribute) {
		_ = ValueAt(c.Raw, attribute).As(&text) // the schema has fixed the type
	}
	return text
}

// Number returns a whole number, or 0 if it is null or unknown.
func (c Configuration) Number(attribute string) int64 {
	var number big.Float
	if c.Given(attribute) {
		_ = ValueAt(c.Raw, attribute).As(&number) // the schema has fixed the type
	}
	whole, _ := number.Int64()
	return whole
}

// Conflict refuses more than one of the attributes.
func (c Configuration) Conflict(advice string, attributes ...string) error {
	given := slices.DeleteFunc(slices.Clone(attributes), func(attribute string) bool { return !c.Given(attribute) })
	if len(given) < 2 {
		return nil
	}
	return workload.Invalid(given[1], "%s cannot be set beside %s. %s", given[1], given[0], advice)
}

// Oversized refuses each attribute that holds too much text, however that is spread over its elements.
func (c Configuration) Oversized() error {
	var errs []error
	for attribute, value := range Children(c.Raw) {
		if size := TextBytes(value); size > maxAttributeBytes {
			errs = append(errs, workload.Invalid(attribute, "it holds %d KiB of text, and for any attribute the limit is %d MiB", size>>10, maxAttributeBytes>>20))
		}
	}
	return errors.Join(errs...)
}

// TextBytes adds up the lengths of all strings and keys in a value.
func TextBytes(value tftypes.Value) int {
	var text string
	if value.IsKnown() && value.Type().Is(tftypes.String) {
		_ = value.As(&text) // null leaves it empty
	}
	size := len(text)
	for key, child := range Children(value) {
		size += len(key) + TextBytes(child)
	}
	return size
}

// CheckTimeouts refuses a limit that would end an operation before it began.
func (c Configuration) CheckTimeouts() error {
	var errs []error
	for _, attribute := range []string{"timeouts.create", "timeouts.update", "timeouts.delete"} {
		if timeout, err := time.ParseDuration(c.Text(attribute)); err == nil && timeout <= 0 {
			errs = append(errs, workload.Invalid(attribute, `%q leaves no time for the operation. Write a time above zero, such as "30m"`, c.Text(attribute)))
		}
	}
	return errors.Join(errs...)
}

// maxAttributeBytes is near all that Kubernetes stores of one object.
const maxAttributeBytes = 1 << 20

// RefuseUnsupported refuses what the user wrote among the attributes that a platform has no field for. An empty value asks for nothing.
func (c Configuration) RefuseUnsupported(platform string, unsupported []string) error {
	var errs []error
	for _, attribute := range unsupported {
		if c.Filled(attribute) {
			errs = append(errs, workload.Invalid(attribute, "platform %s cannot honour %s. Remove it", platform, attribute))
		}
	}
	return errors.Join(errs...)
}
