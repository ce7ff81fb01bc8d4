package provider

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/objectvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// checkString is a validator made of a function whose error says what to write.
type checkString func(string) error

func (checkString) Description(context.Context) string         { return "" }
func (checkString) MarkdownDescription(context.Context) string { return "" }

func (check checkString) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() {
		return
	}
	if err := check(req.ConfigValue.ValueString()); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid value for "+req.Path.String(), detailOf(req.Config.Raw.Type(), err.Error()))
	}
}

// gpuCount validates a number of GPUs.
type gpuCount struct{ checkString }

func (gpuCount) ValidateNumber(_ context.Context, req validator.NumberRequest, resp *validator.NumberResponse) {
	count := req.ConfigValue.ValueBigFloat()
	if count == nil || (count.IsInt() && count.Sign() >= 0 && count.Cmp(big.NewFloat(maxGPUs)) <= 0) {
		return
	}
	detail := fmt.Sprintf("%s is not a number of GPUs. Write a whole number from 0 to %d.", count.Text('g', 12), maxGPUs)
	if !count.IsInt() {
		detail += " To use part of a card, split it with gpu_partition and ask for whole slices."
	}
	resp.Diagnostics.AddAttributeError(req.Path, "Invalid value for "+req.Path.String(), detail)
}

func checked(check checkString) []validator.String { return []validator.String{check} }

func oneOf(values ...string) validator.String { return stringvalidator.OneOf(values...) }

func between(least, most int64) []validator.Int64 {
	return []validator.Int64{int64validator.Between(least, most)}
}

// orEmpty also accepts "", which is how an attribute that keeps its live value is cleared.
func orEmpty(check checkString) checkString {
	return func(text string) error {
		if text == "" {
			return nil
		}
		return check(text)
	}
}

// conflict refuses more than one of the attributes.
func (c configuration) conflict(advice string, attributes ...string) error {
	given := slices.DeleteFunc(slices.Clone(attributes), func(attribute string) bool { return !c.given(attribute) })
	if len(given) < 2 {
		return nil
	}
	return workload.Invalid(given[1], "%s cannot be set beside %s. %s", given[1], given[0], advice)
}

// oversized refuses each attribute that holds too much text, however that is spread over its elements.
func (c configuration) oversized() error {
	var errs []error
	for attribute, value := range children(c.raw) {
		if size := textBytes(value); size > maxAttributeBytes {
			errs = append(errs, workload.Invalid(attribute, "it holds %d KiB of text, and for any attribute the limit is %d MiB", size>>10, maxAttributeBytes>>20))
		}
	}
	return errors.Join(errs...)
}

func textBytes(value tftypes.Value) int {
	var text string
	if value.IsKnown() && value.Type().Is(tftypes.String) {
		_ = value.As(&text) // null leaves it empty
	}
	size := len(text)
	for key, child := range children(value) {
		size += len(key) + textBytes(child)
	}
	return size
}

func checkOwner(owner string) error {
	if len(validation.IsValidLabelValue(owner)) > 0 {
		return fmt.Errorf("%q cannot be a label value. Write at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", owner)
	}
	return nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// checkName accepts a DNS label. Longer or dotted names are admitted by some APIs, and break what is named after them.
func checkName(name string) error {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return nil
	}
	advice := "Write at most 63 lower-case letters, digits and '-', with a letter or digit at each end"
	if suggestion := strings.Trim(notInName.ReplaceAllString(strings.ToLower(name), "-"), "-"); len(validation.IsDNS1123Label(suggestion)) == 0 {
		advice += ", such as " + strconv.Quote(suggestion)
	}
	return fmt.Errorf("%.80q is not a valid name. %s", name, advice)
}

// checkVMName also accepts the dots that an existing VM's name may have. A new VM's name must pass checkName.
func checkVMName(name string) error {
	if checkObjectName(name) == nil && len(name) <= validation.LabelValueMaxLength {
		return nil
	}
	return checkName(name)
}

// checkObjectName accepts the name of an object that someone else made.
func checkObjectName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%.80q is not the name of a Kubernetes object, which has only lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}

// checkReference accepts "name" or "namespace/name".
func checkReference(reference string) error {
	if !strings.Contains(reference, "/") {
		return checkObjectName(reference)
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

// checkSize accepts an amount of memory or storage. Kubernetes itself would read "16" as bytes and "16m" as thousandths of one.
func checkSize(text string) error {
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

// requiring stands in for Required in the elements of a list or map, where the
// framework would report the attribute as missing from an element that is unknown.
func requiring(attributes ...string) []validator.Object {
	paths := make([]path.Expression, len(attributes))
	for i, name := range attributes {
		paths[i] = path.MatchRelative().AtName(name)
	}
	return []validator.Object{objectvalidator.AlsoRequires(paths...)}
}

// checkTimeouts refuses a limit that would end an operation before it began.
func (c configuration) checkTimeouts() error {
	var errs []error
	for _, attribute := range []string{"timeouts.create", "timeouts.update", "timeouts.delete"} {
		if timeout, err := time.ParseDuration(c.text(attribute)); err == nil && timeout <= 0 {
			errs = append(errs, workload.Invalid(attribute, `%q leaves no time for the operation. Write a time above zero, such as "30m"`, c.text(attribute)))
		}
	}
	return errors.Join(errs...)
}
