package judge_test

import (
	"fmt"
	"strings"
	"testing"
)

// score counts one family's results.
type score struct {
	probes, probesThatFit, disagreements               int
	cases, falseRefusals, falseAcceptances, notChecked int
	// unwarned counts fleets that lost a VM when placed singly, although the plan gave no warning of order.
	accepted, warned, unwarned int
	hints, hintsFollowed       int
	// shortlisted counts the hinted pods that also require a list of hostnames.
	shortlisted int
	// The fleets that ran whole: hinted with the plan known, and left to the scheduler.
	wholePacked, wholeUnhinted int
	// The fleets that the placer finds room for without the plan. The scheduler does not see these.
	wholeByTens, wholeSingly int
}

type scoreboard map[*family]*score

func newScoreboard() scoreboard {
	b := scoreboard{}
	for _, f := range families {
		b[f] = &score{}
	}
	return b
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

func (b scoreboard) check(t *testing.T) {
	for f, s := range b {
		if s.cases == 0 {
			t.Errorf("%s: no case was tried", f.name)
		}
		if f.large && s.shortlisted < s.hints {
			t.Errorf("%s: only %d of %d pods require a list of hostnames", f.name, s.shortlisted, s.hints)
		}
		if s.wholePacked < s.accepted {
			t.Errorf("%s: only %d of %d accepted fleets ran whole", f.name, s.wholePacked, s.accepted)
		}
		if f.promised && (s.accepted < s.cases || s.warned > 0 || min(s.wholeByTens, s.wholeSingly) < s.accepted) {
			t.Errorf("%s: want every fleet accepted without a warning and placed in any order, got %+v", f.name, *s)
		}
		// A sample has too few cases for this. TestPlacementRates always has enough.
		if s.accepted >= enoughForARate {
			s.checkRate(t, f)
		}
	}
}

// enoughForARate is the number of accepted fleets below which one unlucky fleet would decide a rate.
const enoughForARate = 50

func (s *score) checkRate(t *testing.T, f *family) {
	if float64(s.wholeByTens) < f.atLeast*float64(s.accepted) {
		t.Errorf("%s: without the plan, only %d of %d fleets were placed", f.name, s.wholeByTens, s.accepted)
	}
}

// String is a Markdown table, for the guide.
func (b scoreboard) String() string {
	var text strings.Builder
	var all score
	text.WriteString("| Sizes, cluster and load | Cases | Accepted | Warned of order | `pack` | `pack`, no memo, parallelism 10 | `pack`, no memo, parallelism 1 | `scheduler` |\n")
	text.WriteString("|---|---|---|---|---|---|---|---|\n")
	for _, f := range families {
		s := b[f]
		fmt.Fprintf(&text, "| %s | %d | %d | %d | %d | %d | %d | %d |\n",
			f.name, s.cases, s.accepted, s.warned, s.wholePacked, s.wholeByTens, s.wholeSingly, s.wholeUnhinted)
		all.cases, all.falseRefusals, all.falseAcceptances = all.cases+s.cases, all.falseRefusals+s.falseRefusals, all.falseAcceptances+s.falseAcceptances
		all.notChecked, all.unwarned = all.notChecked+s.notChecked, all.unwarned+s.unwarned
		all.probes, all.probesThatFit, all.disagreements = all.probes+s.probes, all.probesThatFit+s.probesThatFit, all.disagreements+s.disagreements
		all.hints, all.hintsFollowed = all.hints+s.hints, all.hintsFollowed+s.hintsFollowed
	}
	fmt.Fprintf(&text, "\n%d cases: %d false refusals, %d false acceptances, %d not checked.\n", all.cases, all.falseRefusals, all.falseAcceptances, all.notChecked)
	fmt.Fprintf(&text, "%d pairs of a pod and a node, of which %d fit: %d disagreements with the scheduler.\n", all.probes, all.probesThatFit, all.disagreements)
	fmt.Fprintf(&text, "%d of %d pods landed on their hint.\n", all.hintsFollowed, all.hints)
	fmt.Fprintf(&text, "%d fleets lost a VM when placed one at a time with no memo, and had no warning at plan.\n", all.unwarned)
	return text.String()
}
