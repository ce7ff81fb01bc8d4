package tfschema

import (
	"errors"
	"fmt"
	"math"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// TolerationModel is one item of tolerations.
type TolerationModel struct {
	Key      types.String `tfsdk:"key"`
	Operator types.String `tfsdk:"operator"`
	Value    types.String `tfsdk:"value"`
	Effect   types.String `tfsdk:"effect"`
	Seconds  types.Int64  `tfsdk:"toleration_seconds"`
}

// TolerationsAttribute is a list of TolerationModel.
func TolerationsAttribute(description string, computed bool) schema.ListNestedAttribute {
	text := func(description string, validators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description, Validators: validators}
	}
	return schema.ListNestedAttribute{
		Optional: true, Computed: computed, MarkdownDescription: description,
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"key":      text("The taint's key. Unset, with `Exists`, it matches every taint."),
			"operator": text("`Equal` (the default) or `Exists`.", OneOf("Equal", "Exists")),
			"value":    text("The taint's value, for `Equal`."),
			"effect":   text("The taint's effect. Unset, it matches every effect.", OneOf("NoSchedule", "PreferNoSchedule", "NoExecute")),
			"toleration_seconds": schema.Int64Attribute{
				Optional: true, Validators: Between(0, math.MaxInt32), MarkdownDescription: "How long to stay on a node after a `NoExecute` taint appears. Unset means for ever.",
			},
		}},
	}
}

// CheckTolerations refuses what KubeVirt would admit in a VM, and Kubernetes then reject in its pod.
func CheckTolerations(c tfvalue.Configuration, tolerations []corev1.Toleration) error {
	if len(c.UnknownAmong("tolerations")) > 0 {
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

// TolerationsOf converts the attribute for Kubernetes.
func TolerationsOf(models []TolerationModel) (tolerations []corev1.Toleration) {
	for _, m := range models {
		tolerations = append(tolerations, corev1.Toleration{
			Key: m.Key.ValueString(), Operator: corev1.TolerationOperator(m.Operator.ValueString()), Value: m.Value.ValueString(),
			Effect: corev1.TaintEffect(m.Effect.ValueString()), TolerationSeconds: m.Seconds.ValueInt64Pointer(),
		})
	}
	return tolerations
}

// TolerationModels is the reverse of TolerationsOf.
func TolerationModels(tolerations []corev1.Toleration) (models []TolerationModel) {
	for _, t := range tolerations {
		models = append(models, TolerationModel{
			Key: StringOrNull(t.Key), Operator: StringOrNull(string(t.Operator)), Value: StringOrNull(t.Value),
			Effect: StringOrNull(string(t.Effect)), Seconds: types.Int64PointerValue(t.TolerationSeconds),
		})
	}
	return models
}
