// Package tfdiag turns errors into Terraform's diagnostics.
package tfdiag

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Report is the one place where errors become diagnostics: one for each joined
// error. summary heads those that bring none of their own.
func Report(diags *diag.Diagnostics, summary string, config tftypes.Value, err error) {
	for _, each := range EachError(err) {
		if worded, ok := errors.AsType[*workload.RefusalError](each); ok {
			diags.AddError(worded.Summary, worded.Detail)
		} else if setting, ok := errors.AsType[*workload.SettingError](each); ok {
			diags.AddAttributeError(PathOf(config.Type(), setting.Attribute), "Invalid value for "+setting.Attribute, DetailOf(config.Type(), setting.Reason))
		} else {
			diags.AddError(summary, DetailOf(config.Type(), each.Error()))
		}
	}
}

// ReportWithAdvice is report, with a paragraph below each error.
func ReportWithAdvice(diags *diag.Diagnostics, summary string, config tftypes.Value, err error, advice string) {
	var reported diag.Diagnostics
	Report(&reported, summary, config, err)
	for _, each := range reported {
		diags.Append(WithDetail(each, each.Detail()+"\n\n"+advice))
	}
}

// WithDetail returns the diagnostic with another detail.
func WithDetail(diagnostic diag.Diagnostic, detail string) diag.Diagnostic {
	var changed diag.Diagnostic = diag.NewWarningDiagnostic(diagnostic.Summary(), detail)
	if diagnostic.Severity() == diag.SeverityError {
		changed = diag.NewErrorDiagnostic(diagnostic.Summary(), detail)
	}
	if located, ok := diagnostic.(diag.DiagnosticWithPath); ok {
		return diag.WithPath(located.Path(), changed)
	}
	return changed
}

// WithoutUnknown drops a platform's errors about attributes that are still unknown, as it was shown only a part of them.
func WithoutUnknown(config tftypes.Value, err error) error {
	return errors.Join(slices.DeleteFunc(EachError(err), func(each error) bool {
		setting, ok := errors.AsType[*workload.SettingError](each)
		return ok && !tfvalue.ValueAt(config, setting.Attribute).IsFullyKnown()
	})...)
}

// DetailOf makes a sentence of a Go error's text. A name at its start, such as cpu or ml/train, keeps its case.
func DetailOf(schemaType tftypes.Type, text string) string {
	word, _, _ := strings.Cut(text, " ")
	if word != "" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz") == "" && !hasAttribute(schemaType, word) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return Sentence(text)
}

func hasAttribute(schemaType tftypes.Type, name string) bool {
	object, _ := schemaType.(tftypes.Object)
	for attribute, nested := range object.AttributeTypes {
		if attribute == name || hasAttribute(nested, name) {
			return true
		}
	}
	return false
}

// PathOf resolves a dotted attribute, such as "data_disks.scratch.size", against a schema's type.
func PathOf(schemaType tftypes.Type, attribute string) path.Path {
	resolved := path.Empty()
	for current, rest := schemaType, attribute; rest != ""; {
		step, after, _ := strings.Cut(rest, ".")
		switch container := current.(type) {
		case tftypes.Object:
			resolved, current = resolved.AtName(step), container.AttributeTypes[step]
		case tftypes.Map:
			if _, nested := container.ElementType.(tftypes.Object); !nested {
				return resolved.AtMapKey(rest) // such a key may hold dots
			}
			resolved, current = resolved.AtMapKey(step), container.ElementType
		case tftypes.List:
			index, _ := strconv.Atoi(step)
			resolved, current = resolved.AtListIndex(index), container.ElementType
		default:
			return resolved
		}
		rest = after
	}
	return resolved
}

// Sentence ends a text with a full stop.
func Sentence(text string) string {
	if strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") || strings.Contains(text, "\n") {
		return text
	}
	return text + "."
}

// EachError undoes errors.Join.
func EachError(err error) (each []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, inner := range joined.Unwrap() {
			each = append(each, EachError(inner)...)
		}
	} else if err != nil {
		each = append(each, err)
	}
	return each
}
