package capacity

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/spelling"
)

const supplyAdvice = "If this configuration also provides these GPUs, with gpu_allocation, gpu_partition, gpu_host_device or gpu_device_plugin, " +
	"refer to that resource here or add depends_on. Terraform then plans it first, and its GPUs count."

// gpuNames returns the resource names that the cluster has, permits or is planned to have.
func (w *world) gpuNames() map[string]bool {
	names := map[string]bool{}
	for name := range overlaid(overlaid(w.GPUNames, w.permitted), w.Dynamic) {
		names[name] = true
	}
	for _, s := range w.supplies {
		for _, change := range s.Nodes {
			for _, name := range change.Allocatable.Names() {
				names[name] = true
			}
		}
	}
	return names
}

// unknownName returns a GPU name of the demand that is proven to mean nothing in this cluster.
func (w *world) unknownName(d model.Demand) string {
	for _, name := range d.GPUs.Names() {
		_, offered := w.GPUNames[name]
		if offered || w.gpuNames()[name] || w.whyUncounted(d) != "" || w.Blind != "" && w.forbidden(d) != name {
			continue
		}
		if !slices.ContainsFunc(w.nodes, func(n node) bool { return n.Capacity[name] > 0 || n.Allocatable[name] > 0 }) {
			return name
		}
	}
	return ""
}

func (w *world) misspelt(needs, name string) string {
	fault := fmt.Sprintf("It can never fit: no node offers %s.", name)
	if w.Blind != "" {
		fault = fmt.Sprintf("It can never start: KubeVirt's permittedHostDevices does not list %s.", name)
	}
	nearest := spelling.Nearest(name, maps.Keys(w.gpuNames()), mostListed)
	if len(nearest) == 0 {
		return sentences(needs, fault, "This cluster has no GPUs of any name.")
	}
	others := ""
	if len(nearest) > 1 {
		others = fmt.Sprintf("The cluster also has %s.", listOf(nearest[1:], itself))
	}
	return paragraphs(sentences(needs, fault), sentences(fmt.Sprintf("Did you mean %q?", nearest[0]), others))
}

// suppliable reports whether a change of supply, planned first, could make the demand fit.
func (w *world) suppliable(d model.Demand) bool {
	if d.GPUs.Total() == 0 {
		return false
	}
	for name, forVMs := range w.GPUNames {
		// Any offered GPU could be offered anew for this demand, unless both are for VMs already.
		if (!forVMs || !d.Passthrough) && slices.ContainsFunc(w.nodes, func(n node) bool { return n.Allocatable[name] > 0 }) {
			return true
		}
	}
	return w.forbidden(d) != "" || w.unknownName(d) != ""
}

// ExplainUnknownNodes describes the excluded names that are not among the nodes. It is empty if there are none.
func ExplainUnknownNodes(exclude, nodes []string) string {
	var lines []string
	for _, name := range exclude {
		if slices.Contains(nodes, name) {
			continue
		}
		line := fmt.Sprintf("exclude_nodes has %.260q, and no node has that name.", name)
		if nearest := spelling.Nearest(name, slices.Values(nodes), 1); len(nearest) > 0 {
			line += fmt.Sprintf(" Did you mean %q?", nearest[0])
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return ""
	}
	return paragraphs(strings.Join(lines, "\n"), "A misspelt name would let work start on the node that was meant. "+
		"Correct it. If the node has been removed, take its name out of exclude_nodes.")
}

// judgeExcluded objects to unknown names only where work starts. A node that has
// since been removed then blocks no plan that only keeps, stops or destroys.
func (l *Ledger) judgeExcluded(subject model.ID) {
	e := l.entries[subject]
	if l.snapshot.UnknownNodes == "" || e == nil || !placesWork(e.Change) {
		return
	}
	finding := model.Finding{Error: e.Mode.Enforced(), Summary: model.SummaryUnknownNode, Detail: l.snapshot.UnknownNodes}
	l.report.addOnce(fmt.Sprint(model.SummaryUnknownNode, finding.Error), finding)
}

// placesWork reports that the change is checked, and may bring a pod to a node.
func placesWork(c model.Change) bool {
	return c.Mode != model.ModeOff && (c.Action == model.Start || c.Action == model.Unknown)
}
