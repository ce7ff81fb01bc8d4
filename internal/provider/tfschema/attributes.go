// Package tfschema holds the attributes, validators and conversions that several resources have.
package tfschema

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Limits past which a value is a mistake.
const (
	MaxGPUs = 1024
	MaxCPUs = 1024
)

// CapacityModes are the values of capacity_check.
var CapacityModes = []string{string(model.ModeRequire), string(model.ModeError), string(model.ModeWarn), string(model.ModeOff)}

// LiveString is a string that keeps its live value while it is unset.
func LiveString(description string, validators ...validator.String) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, Computed: true, MarkdownDescription: description, Validators: validators}
}

// LiveBool is LiveString for a bool.
func LiveBool(description string) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, Computed: true, MarkdownDescription: description}
}

// LiveObject is LiveString for an object.
func LiveObject(description string, attributes map[string]schema.Attribute) schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{Optional: true, Computed: true, MarkdownDescription: description, Attributes: attributes}
}

// LiveList is LiveString for a list of strings.
func LiveList(description string, check CheckString) schema.ListAttribute {
	return schema.ListAttribute{
		Optional: true, Computed: true, ElementType: types.StringType, MarkdownDescription: description,
		Validators: []validator.List{listvalidator.NoNullValues(), listvalidator.ValueStringsAre(check)},
	}
}

// RequiredString is a string that must be set, and pass the check.
func RequiredString(description string, check CheckString) schema.StringAttribute {
	return schema.StringAttribute{Required: true, MarkdownDescription: description, Validators: ValidatedBy(check)}
}

// ComputedString is a string that only the provider sets.
func ComputedString(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, MarkdownDescription: description}
}

// ChoiceAttribute is a setting of the provider's own, whose default is the first value.
func ChoiceAttribute(description string, values ...string) schema.StringAttribute {
	return schema.StringAttribute{
		Optional: true, Computed: true, Default: stringdefault.StaticString(values[0]),
		MarkdownDescription: description, Validators: []validator.String{OneOf(values...)},
	}
}

// FlagAttribute is a bool with a default.
func FlagAttribute(description string, fallback bool) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, Computed: true, Default: booldefault.StaticBool(fallback), MarkdownDescription: description}
}

// CapacityCheckAttribute is a resource's capacity_check.
func CapacityCheckAttribute() schema.StringAttribute {
	return schema.StringAttribute{
		Optional: true, Validators: []validator.String{OneOf(CapacityModes...)},
		MarkdownDescription: "Overrides the provider's `capacity_check`: `require`, `error`, `warn` or `off`. A change touches nothing in the cluster.",
	}
}

// OwnerAttribute is a resource's owner.
func OwnerAttribute() schema.StringAttribute {
	return ComputedString("The provider's `owner`, as labelled on the object. Where it differs, as after an import, only metadata is updated.")
}

// GPUsAttribute leaves the names to the capacity check, which can suggest those that the cluster has.
func GPUsAttribute(description string) schema.MapAttribute {
	return schema.MapAttribute{
		Optional: true, Computed: true, MarkdownDescription: description,
		// Int64Type would meet a fraction with an error of its own, which says nothing about GPUs.
		ElementType: types.NumberType,
		Validators:  []validator.Map{mapvalidator.ValueNumbersAre(gpuCount{})},
	}
}

// LabelsAttribute is a map of Kubernetes labels, such as a node selector.
func LabelsAttribute(description string, computed bool) schema.MapAttribute {
	return schema.MapAttribute{
		Optional: true, Computed: computed, ElementType: types.StringType, MarkdownDescription: description,
		Validators: []validator.Map{mapvalidator.KeysAre(CheckString(CheckLabelKey)), mapvalidator.ValueStringsAre(CheckString(CheckLabelValue))},
	}
}

// CheckLabelKey accepts a label's key that is not one of the provider's own.
func CheckLabelKey(key string) error {
	if problems := validation.IsQualifiedName(key); len(problems) > 0 {
		return fmt.Errorf("%.80q is not a valid key: %s", key, problems[0])
	}
	if strings.HasPrefix(key, workload.Domain) {
		return fmt.Errorf("keys under %s are the provider's own. Choose another prefix", workload.Domain)
	}
	return nil
}

// CheckLabelValue accepts a label's value.
func CheckLabelValue(value string) error {
	if problems := validation.IsValidLabelValue(value); len(problems) > 0 {
		return fmt.Errorf("%.80q is not a valid label value: %s", value, problems[0])
	}
	return nil
}

// TimeoutsAttribute is a resource's timeouts.
func TimeoutsAttribute(ctx context.Context, fallback time.Duration) schema.Attribute {
	describe := func(verb string) string {
		return fmt.Sprintf("How long to %s, such as `90s` or `2h`. Defaults to `%.0fm`.", verb, fallback.Minutes())
	}
	attribute, _ := timeouts.Attributes(ctx, timeouts.Opts{
		Create: true, CreateDescription: describe("wait for a create"),
		Update: true, UpdateDescription: describe("wait for an update"),
		Delete: true, DeleteDescription: describe("wait for a delete"),
	}).(schema.SingleNestedAttribute)
	attribute.MarkdownDescription = "Limits on how long apply waits. A change touches nothing in the cluster."
	return attribute
}
