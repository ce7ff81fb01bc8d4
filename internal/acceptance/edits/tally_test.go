package edits

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
)

// outcome is how a round or an edit ended.
type outcome string

const (
	applied outcome = "applied"
	refused outcome = "refused"
	// stopped is an apply that says to plan again.
	stopped outcome = "stopped"
	// failed is an apply that failed and lost nothing.
	failed    outcome = "failed"
	violation outcome = "violation"
)

var outcomes = []outcome{applied, refused, stopped, failed, violation}

// A run of this many edits draws each kind often enough to have applied it.
const longRun = 500

// cell is a place in the table. Its row is a kind of edit or a platform.
type cell struct {
	row     string
	outcome outcome
}

// tally counts what the chains did.
type tally struct {
	mu                                sync.Mutex
	edits                             map[cell]int
	stops, replacements, deletedDisks int
}

func (t *tally) countEdit(platform, kind string, result outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.edits[cell{platform, result}]++
	t.edits[cell{kind, result}]++
}

func (t *tally) countStop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stops++
}

// countRound leaves out a chain's last round, which removes all VMs and so always deletes disks.
func (t *tally) countRound(r round) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.outcome() == applied && len(r.edit.config) > 0 {
		t.replacements += r.replacements()
		t.deletedDisks += len(r.after.lostSince(r.before))
	}
}

func (t *tally) total(row string) (count int) {
	for _, o := range outcomes {
		count += t.edits[cell{row, o}]
	}
	return count
}

func (t *tally) String() string {
	var rows []string
	for _, k := range kinds {
		rows = append(rows, k.name)
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, o := range outcomes {
		fmt.Fprintf(table, "\t%s", o)
	}
	for _, row := range append(rows, platforms...) {
		fmt.Fprintf(table, "\n%s", row)
		for _, o := range outcomes {
			fmt.Fprintf(table, "\t%d", t.edits[cell{row, o}])
		}
	}
	fmt.Fprintf(table, "\n%d VMs were replaced, %d disks were deleted as planned, and %d applies said to plan again.",
		t.replacements, t.deletedDisks, t.stops)
	_ = table.Flush() // Writing to a string cannot fail.
	return text.String()
}

// checkSample fails a run that proves nothing. A provider that refused every edit would lose no disk.
func (t *tally) checkSample(test *testing.T, edits int) {
	for _, platform := range platforms {
		count := t.edits[cell{platform, applied}]
		if 3*count < t.total(platform) {
			test.Errorf("only %d of %d edits were applied on %s, want a third", count, t.total(platform), platform)
		}
	}
	if t.replacements == 0 || t.deletedDisks == 0 {
		test.Error("the edits must replace a VM and delete a disk")
	}
	for _, k := range kinds {
		want := applied
		if k.expect == refusal {
			want = refused
		}
		if edits >= longRun && t.edits[cell{k.name, want}] == 0 {
			test.Errorf("no edit of the kind %q was %s", k.name, want)
		}
	}
}
