package capacity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// mostListed is how many names a sentence gives before it counts the rest.
const mostListed = 5

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func isAre(n int64) string {
	if n == 1 {
		return "1 is"
	}
	return fmt.Sprintf("%d are", n)
}

func sentences(parts ...string) string  { return joinSome(parts, " ") }
func paragraphs(parts ...string) string { return joinSome(parts, "\n\n") }

func joinSome(parts []string, separator string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// listOf gives "a", "a and b", "a, b and c", and at length "a, b, c, d, e and 7 more".
func listOf[T any](values []T, name func(T) string) string {
	var names []string
	for _, v := range values[:min(len(values), mostListed)] {
		names = append(names, name(v))
	}
	if rest := len(values) - mostListed; rest > 0 {
		names = append(names, fmt.Sprintf("%d more", rest))
	}
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}

func itself(s string) string { return s }

// quantity writes an amount of a resource, or of a quota's limit on one, in the unit that people use.
func quantity(name string, n int64) string {
	decimal := func(unit int64) string {
		return strings.TrimSuffix(strconv.FormatFloat(float64(n)/float64(unit), 'f', 1, 64), ".0")
	}
	name = strings.TrimPrefix(strings.TrimPrefix(name, "requests."), "limits.")
	switch {
	case name == resourceCPU:
		return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64)
	case name != resourceMemory && name != "ephemeral-storage" && !strings.HasPrefix(name, "hugepages-"), n == 0:
		return strconv.FormatInt(n, 10)
	case n < 1<<30:
		return decimal(1<<20) + "Mi"
	}
	return decimal(1<<30) + "Gi"
}

// amountOf gives "4 × nvidia.com/gpu", "16Gi of memory" or "2.5 CPU".
func amountOf(name string, n int64) string {
	switch {
	case name == resourceCPU:
		return quantity(name, n) + " CPU"
	case name == resourcePods:
		return counted(int(n), "pod slot")
	case strings.Contains(name, "/"):
		return fmt.Sprintf("%d × %s", n, name)
	}
	return quantity(name, n) + " of " + name
}

// describe names a demand by its GPUs, or by its CPU and memory if it has none.
func describe(d model.Demand) string {
	need, names := d.Need(), d.GPUs.Names()
	if len(names) == 0 {
		names = model.Resources{resourceCPU: need[resourceCPU], resourceMemory: need[resourceMemory]}.Names()
	}
	if len(names) == 0 {
		names = []string{resourcePods}
	}
	return listOf(names, func(name string) string { return amountOf(name, need[name]) })
}
