package tfschema

import (
	"regexp"
	"testing"

	quantity "k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"
)

var suggestedSize = regexp.MustCompile(`Write (?:a unit, such as )?"(.+)"$`)

func TestSizesAreReadAsKubernetesReadsThemOrRefused(t *testing.T) {
	sizes := rapid.OneOf(
		rapid.StringMatching(` ?[0-9]{1,4}(\.[0-9]{1,3})? ?([kKmMgGtTpPeE][iI]?[bB]?)?\n?`),
		rapid.StringMatching(`[-+]?[0-9.]{0,25}([eE][-+]?[0-9]{1,10}|[KMGTPE]i)?`), rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		text := sizes.Draw(t, "size")
		err := CheckSize(text)
		if err == nil {
			if size, err := quantity.ParseQuantity(text); err != nil || size.Value() < 1<<20 || size.Value() > 1<<50 {
				t.Fatalf("%q passes as %d bytes (%v)", text, size.Value(), err)
			}
		} else if advice := suggestedSize.FindStringSubmatch(err.Error()); advice != nil && CheckSize(advice[1]) != nil {
			t.Fatalf("%q is refused with the advice %q, which is refused too", text, advice[1])
		}
	})
}
