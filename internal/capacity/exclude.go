package capacity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/spelling"
)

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
func (l *Ledger) judgeExcluded(subject ID) {
	e := l.entries[subject]
	if l.snapshot.UnknownNodes == "" || e == nil || !e.placesWork() {
		return
	}
	finding := Finding{Error: e.Mode.Enforced(), Summary: SummaryUnknownNode, Detail: l.snapshot.UnknownNodes}
	l.report.say(fmt.Sprint(SummaryUnknownNode, finding.Error), finding)
}

// placesWork reports that the change is checked, and may bring a pod to a node.
func (c Change) placesWork() bool {
	return c.Mode != ModeOff && (c.Action == Start || c.Action == Unknown)
}
