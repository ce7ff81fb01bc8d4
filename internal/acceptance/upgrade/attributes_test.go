package upgrade

import (
	"fmt"
	"regexp"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

// chosenByCluster matches the attributes that differ from one sandbox to the next. They need only have a value.
var chosenByCluster = regexp.MustCompile(`\.(ip_addresses\.\d+|external_address)$`)

// attributes holds each value of a state that is not null, by a path such as gpu_job.a.command.0.
type attributes map[string]string

func attributesOf(state acctest.State) attributes {
	all := attributes{}
	for address, instance := range state.Resources {
		var value any
		instance.Decode(&value)
		all.add(address, value)
	}
	return all
}

func (a attributes) add(path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		a[path] = "an object"
		for key, child := range value {
			a.add(path+"."+key, child)
		}
	case []any:
		a[path] = fmt.Sprintf("a list of %d", len(value))
		for i, child := range value {
			a.add(fmt.Sprintf("%s.%d", path, i), child)
		}
	default:
		a[path] = fmt.Sprint(value)
	}
}

// expectKept checks that a refresh lost nothing of the released state. It may have added attributes.
func (f fixture) expectKept(released, refreshed attributes) {
	f.t.Helper()
	for path, want := range released {
		got, ok := refreshed[path]
		switch {
		case !ok:
			f.t.Errorf("%s is lost, want %q", path, want)
		case got != want && (got == "" || !chosenByCluster.MatchString(path)):
			f.t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
}
