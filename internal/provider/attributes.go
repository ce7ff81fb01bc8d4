package provider

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Attributes that several resources have, and their conversions.

// Limits past which a value is a mistake.
const (
	maxGPUs = 1024
	maxCPUs = 1024
	// maxAttributeBytes is near all that Kubernetes stores of one object.
	maxAttributeBytes = 1 << 20
)

var capacityModes = []string{string(capacity.ModeRequire), string(capacity.ModeError), string(capacity.ModeWarn), string(capacity.ModeOff)}

// liveString is a string that keeps its live value while it is unset.
func liveString(description string, validators ...validator.String) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, Computed: true, MarkdownDescription: description, Validators: validators}
}

func liveBool(description string) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, Computed: true, MarkdownDescription: description}
}

func liveObject(description string, attributes map[string]schema.Attribute) schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{Optional: true, Computed: true, MarkdownDescription: description, Attributes: attributes}
}

func liveList(description string, check checkString) schema.ListAttribute {
	return schema.ListAttribute{
		Optional: true, Computed: true, ElementType: types.StringType, MarkdownDescription: description,
		Validators: []validator.List{listvalidator.NoNullValues(), listvalidator.ValueStringsAre(check)},
	}
}

func requiredString(description string, check checkString) schema.StringAttribute {
	return schema.StringAttribute{Required: true, MarkdownDescription: description, Validators: checked(check)}
}

func computedString(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, MarkdownDescription: description}
}

// choice is a setting of the provider's own, whose default is the first value.
func choice(description string, values ...string) schema.StringAttribute {
	return schema.StringAttribute{
		Optional: true, Computed: true, Default: stringdefault.StaticString(values[0]),
		MarkdownDescription: description, Validators: []validator.String{oneOf(values...)},
	}
}

func flag(description string, fallback bool) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, Computed: true, Default: booldefault.StaticBool(fallback), MarkdownDescription: description}
}

func capacityCheckAttribute() schema.StringAttribute {
	return schema.StringAttribute{
		Optional: true, Validators: []validator.String{oneOf(capacityModes...)},
		MarkdownDescription: "Overrides the provider's `capacity_check`: `require`, `error`, `warn` or `off`. A change touches nothing in the cluster.",
	}
}

func ownerAttribute() schema.StringAttribute {
	return computedString("The provider's `owner`, as labelled on the object. Where it differs, as after an import, only metadata is updated.")
}

// gpusAttribute leaves the names to the capacity check, which can suggest those that the cluster has.
func gpusAttribute(description string) schema.MapAttribute {
	return schema.MapAttribute{
		Optional: true, Computed: true, MarkdownDescription: description,
		// Int64Type would meet a fraction with an error of its own, which says nothing about GPUs.
		ElementType: types.NumberType,
		Validators:  []validator.Map{mapvalidator.ValueNumbersAre(gpuCount{})},
	}
}

// labelsAttribute is a map of Kubernetes labels, such as a node selector.
func labelsAttribute(description string, computed bool) schema.MapAttribute {
	return schema.MapAttribute{
		Optional: true, Computed: computed, ElementType: types.StringType, MarkdownDescription: description,
		Validators: []validator.Map{mapvalidator.KeysAre(checkString(checkLabelKey)), mapvalidator.ValueStringsAre(checkString(checkLabelValue))},
	}
}

func checkLabelKey(key string) error {
	if problems := validation.IsQualifiedName(key); len(problems) > 0 {
		return fmt.Errorf("%.80q is not a valid key: %s", key, problems[0])
	}
	if strings.HasPrefix(key, workload.Domain) {
		return fmt.Errorf("keys under %s are the provider's own. Choose another prefix", workload.Domain)
	}
	return nil
}

func checkLabelValue(value string) error {
	if problems := validation.IsValidLabelValue(value); len(problems) > 0 {
		return fmt.Errorf("%.80q is not a valid label value: %s", value, problems[0])
	}
	return nil
}

type tolerationModel struct {
	Key      types.String `tfsdk:"key"`
	Operator types.String `tfsdk:"operator"`
	Value    types.String `tfsdk:"value"`
	Effect   types.String `tfsdk:"effect"`
	Seconds  types.Int64  `tfsdk:"toleration_seconds"`
}

func tolerationsAttribute(description string, computed bool) schema.ListNestedAttribute {
	text := func(description string, validators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description, Validators: validators}
	}
	return schema.ListNestedAttribute{
		Optional: true, Computed: computed, MarkdownDescription: description,
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"key":      text("The taint's key. Unset, with `Exists`, it matches every taint."),
			"operator": text("`Equal` (the default) or `Exists`.", oneOf("Equal", "Exists")),
			"value":    text("The taint's value, for `Equal`."),
			"effect":   text("The taint's effect. Unset, it matches every effect.", oneOf("NoSchedule", "PreferNoSchedule", "NoExecute")),
			"toleration_seconds": schema.Int64Attribute{
				Optional: true, Validators: between(0, math.MaxInt32), MarkdownDescription: "How long to stay on a node after a `NoExecute` taint appears. Unset means for ever.",
			},
		}},
	}
}

// checkTolerations refuses what KubeVirt would admit in a VM, and Kubernetes then reject in its pod.
func (c configuration) checkTolerations(tolerations []corev1.Toleration) error {
	if len(c.unknownAmong("tolerations")) > 0 {
		return nil // Apply plans again.
	}
	var errs []error
	for i, t := range tolerations {
		attribute, exists := fmt.Sprintf("tolerations.%d", i), t.Operator == corev1.TolerationOpExists
		switch {
		case t.Key != "" && len(validation.IsQualifiedName(t.Key)) > 0:
			errs = append(errs, workload.Invalid(attribute, "%.80q cannot be the key of a taint", t.Key))
		case len(validation.IsValidLabelValue(t.Value)) > 0:
			errs = append(errs, workload.Invalid(attribute, "%.80q cannot be the value of a taint", t.Value))
		case exists && t.Value != "":
			errs = append(errs, workload.Invalid(attribute, `operator "Exists" takes no value. Remove one of the two`))
		case !exists && t.Key == "":
			errs = append(errs, workload.Invalid(attribute, `a toleration without a key needs operator = "Exists"`))
		case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
			errs = append(errs, workload.Invalid(attribute, `toleration_seconds needs effect = "NoExecute"`))
		}
	}
	return errors.Join(errs...)
}

func tolerationsOf(models []tolerationModel) (tolerations []corev1.Toleration) {
	for _, m := range models {
		tolerations = append(tolerations, corev1.Toleration{
			Key: m.Key.ValueString(), Operator: corev1.TolerationOperator(m.Operator.ValueString()), Value: m.Value.ValueString(),
			Effect: corev1.TaintEffect(m.Effect.ValueString()), TolerationSeconds: m.Seconds.ValueInt64Pointer(),
		})
	}
	return tolerations
}

func tolerationModels(tolerations []corev1.Toleration) (models []tolerationModel) {
	for _, t := range tolerations {
		models = append(models, tolerationModel{
			Key: stringOrNull(t.Key), Operator: stringOrNull(string(t.Operator)), Value: stringOrNull(t.Value),
			Effect: stringOrNull(string(t.Effect)), Seconds: types.Int64PointerValue(t.TolerationSeconds),
		})
	}
	return models
}

// gpusOf drops the zero counts, which a module writes to switch GPUs off.
func gpusOf(counts map[string]int64) capacity.Resources {
	gpus := capacity.Resources(maps.Clone(counts))
	maps.DeleteFunc(gpus, func(_ string, count int64) bool { return count == 0 })
	return gpus
}

// quantityOf is zero for null and for "". Anything else has passed a validator.
func quantityOf(text types.String) resource.Quantity {
	quantity, _ := resource.ParseQuantity(text.ValueString())
	return quantity
}

func stringOrNull(text string) types.String {
	if text == "" {
		return types.StringNull()
	}
	return types.StringValue(text)
}

func int64OrNull(number int64) types.Int64 {
	if number == 0 {
		return types.Int64Null()
	}
	return types.Int64Value(number)
}

// The refresh functions return the live value, in the prior's spelling if it means the same.

func refreshString(prior types.String, live string) types.String {
	if prior.ValueString() == live {
		return prior
	}
	return stringOrNull(live)
}

func refreshBool(prior types.Bool, live bool) types.Bool {
	if prior.ValueBool() == live {
		return prior
	}
	return types.BoolValue(live)
}

func refreshQuantity(prior types.String, live resource.Quantity) types.String {
	switch {
	case live.Cmp(quantityOf(prior)) == 0:
		return prior
	case live.IsZero():
		return types.StringNull()
	default:
		return types.StringValue(live.String())
	}
}

func refreshGPUs(prior map[string]int64, live capacity.Resources) map[string]int64 {
	if maps.Equal(gpusOf(prior), live) {
		return prior
	}
	return live
}

// refreshKeys follows only the labels or annotations that the configuration has: the others are other people's.
func refreshKeys(prior, live map[string]string, ignored []*regexp.Regexp) map[string]string {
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
