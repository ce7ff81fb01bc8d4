package tfschema

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/objectvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// CheckString is a validator made of a function whose error says what to write.
type CheckString func(string) error

// Description is empty, as each attribute describes its own rules.
func (CheckString) Description(context.Context) string { return "" }

// MarkdownDescription is as empty as Description.
func (CheckString) MarkdownDescription(context.Context) string { return "" }

// ValidateString leaves null and unknown values alone.
func (check CheckString) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() {
		return
	}
	if err := check(req.ConfigValue.ValueString()); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid value for "+req.Path.String(), tfdiag.DetailOf(req.Config.Raw.Type(), err.Error()))
	}
}

// gpuCount validates a number of GPUs.
type gpuCount struct{ CheckString }

func (gpuCount) ValidateNumber(_ context.Context, req validator.NumberRequest, resp *validator.NumberResponse) {
	count := req.ConfigValue.ValueBigFloat()
	if count == nil || (count.IsInt() && count.Sign() >= 0 && count.Cmp(big.NewFloat(MaxGPUs)) <= 0) {
		return
	}
	detail := fmt.Sprintf("%s is not a number of GPUs. Write a whole number from 0 to %d.", count.Text('g', 12), MaxGPUs)
	if !count.IsInt() {
		detail += " To use part of a card, split it with gpu_partition and ask for whole slices."
	}
	resp.Diagnostics.AddAttributeError(req.Path, "Invalid value for "+req.Path.String(), detail)
}

// ValidatedBy is the list of one validator.
func ValidatedBy(check CheckString) []validator.String { return []validator.String{check} }

// OneOf accepts only the given values.
func OneOf(values ...string) validator.String { return stringvalidator.OneOf(values...) }

// Between accepts the numbers from least to most.
func Between(least, most int64) []validator.Int64 {
	return []validator.Int64{int64validator.Between(least, most)}
}

// OrEmpty also accepts "", which is how an attribute that keeps its live value is cleared.
func OrEmpty(check CheckString) CheckString {
	return func(text string) error {
		if text == "" {
			return nil
		}
		return check(text)
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// CheckName accepts a DNS label. Longer or dotted names are admitted by some APIs, and break what is named after them.
func CheckName(name string) error {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return nil
	}
	advice := "Write at most 63 lower-case letters, digits and '-', with a letter or digit at each end"
	if suggestion := strings.Trim(notInName.ReplaceAllString(strings.ToLower(name), "-"), "-"); len(validation.IsDNS1123Label(suggestion)) == 0 {
		advice += ", such as " + strconv.Quote(suggestion)
	}
	return fmt.Errorf("%.80q is not a valid name. %s", name, advice)
}

// CheckVMName also accepts the dots that an existing VM's name may have. A new VM's name must pass CheckName.
func CheckVMName(name string) error {
	if CheckObjectName(name) == nil && len(name) <= validation.LabelValueMaxLength {
		return nil
	}
	return CheckName(name)
}

// CheckObjectName accepts the name of an object that someone else made.
func CheckObjectName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%.80q is not the name of a Kubernetes object, which has only lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}

// CheckReference accepts "name" or "namespace/name".
func CheckReference(reference string) error {
	if !strings.Contains(reference, "/") {
		return CheckObjectName(reference)
	}
	if ref, err := workload.ParseRef(reference); err != nil || ref.String() != reference {
		return fmt.Errorf("%.80q is neither a name nor namespace/name", reference)
	}
	return nil
}

var (
	sizePattern = regexp.MustCompile(`^\s*(\d{1,19}(?:\.\d{1,9})?)\s*([A-Za-z]*)\s*$`)
	minSize     = resource.MustParse("1Mi")
	maxSize     = resource.MustParse("1Pi")
)

// CheckSize accepts an amount of memory or storage. Kubernetes itself would read "16" as bytes and "16m" as thousandths of one.
func CheckSize(text string) error {
	parts := sizePattern.FindStringSubmatch(text)
	if parts == nil {
		return fmt.Errorf(`%.40q is not a size. Write a number and a unit, such as "16Gi"`, text)
	}
	size, err := resource.ParseQuantity(text)
	switch {
	case err == nil && size.Cmp(maxSize) > 0:
		return fmt.Errorf("%s is above the limit of %s", text, maxSize.String())
	case err == nil && size.Cmp(minSize) >= 0:
		return nil
	}
	number, unit := parts[1], strings.ToUpper(parts[2] + "G")[:1]
	meant, meantErr := resource.ParseQuantity(number + unit + "i")
	plausible := meantErr == nil && meant.Cmp(minSize) >= 0 && meant.Cmp(maxSize) <= 0
	switch {
	case plausible && err == nil && parts[2] == "":
		return fmt.Errorf("%q means %s bytes. Write a unit, such as %q", text, number, number+"Gi")
	case plausible && strings.ContainsAny(unit, "MGT"):
		return fmt.Errorf("%q is not a size as Kubernetes writes them. Write %q", text, number+unit+"i")
	default:
		return errors.New(strconv.Quote(text) + ` is not a size of at least 1Mi. Write a number and one of Mi, Gi and Ti, such as "16Gi"`)
	}
}

// Requiring stands in for Required in the elements of a list or map, where the
// framework would report the attribute as missing from an element that is unknown.
func Requiring(attributes ...string) []validator.Object {
	paths := make([]path.Expression, len(attributes))
	for i, name := range attributes {
		paths[i] = path.MatchRelative().AtName(name)
	}
	return []validator.Object{objectvalidator.AlsoRequires(paths...)}
}

// CheckImage does not quote the image, which may be sensitive.
func CheckImage(image string) error {
	if strings.Contains(image, "://") {
		return errors.New(`a container's image has no scheme. Remove "://" and what comes before it`)
	}
	if image == "" || strings.ContainsFunc(image, unicode.IsSpace) {
		return errors.New(`this is not an image. Write one without spaces, such as "nvcr.io/nvidia/pytorch:25.06-py3"`)
	}
	return nil
}
