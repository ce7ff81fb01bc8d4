package admission

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

func memoChange(name string, action model.Action) model.Change {
	return model.Change{ID: model.ID{Kind: model.KindVM, Namespace: "ml", Name: name}, Action: action}
}

// plannedIn stands for one provider process that plans these changes.
func plannedIn(t *testing.T, dataDir, owner string, changes ...model.Change) *Memo {
	m := NewMemo(filepath.Join(dataDir, "gpu-plans"), "https://cluster.example", owner)
	for _, change := range changes {
		m.add(t.Context(), change)
	}
	return m
}

func recalled(m *Memo, claim model.Change) (plans [][]model.Change) {
	m.load(claim.ID, func(found ...[]model.Change) { plans = found })
	return plans
}

func TestMemoReachesItsApplyAlone(t *testing.T) {
	dir, release, claim := t.TempDir(), memoChange("old", model.Destroy), memoChange("new", model.Start)
	plannedIn(t, dir, "prod", memoChange("kept", model.Keep), release)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Fatalf("a plan that starts nothing left %v", entries)
	}

	plannedIn(t, dir, "prod", release, memoChange("kept", model.Keep), claim)
	plannedIn(t, dir, "prod", memoChange("another plan's", model.Start))
	plannedIn(t, dir, "staging", claim)
	plannedIn(t, dir, "prod", claim)
	want := [][]model.Change{{claim}, {release, claim}}
	if diff := cmp.Diff(want, recalled(plannedIn(t, dir, "prod", claim), claim)); diff != "" {
		t.Error(diff)
	}
	if again := recalled(plannedIn(t, dir, "prod", claim), claim); again != nil {
		t.Errorf("a spent memo was read again: %v", again)
	}
}

func TestMemosArePrunedAndMayBeLost(t *testing.T) {
	dir, claim := t.TempDir(), memoChange("new", model.Start)
	var last *Memo
	for range 2 * memosKept {
		last = plannedIn(t, dir, "prod", claim)
	}
	if got := len(last.paths()); got != memosKept {
		t.Errorf("%d memos are kept", got)
	}

	damaged := plannedIn(t, t.TempDir(), "prod", claim)
	if _, err := damaged.file.WriteString(`{"ID": {`); err != nil {
		t.Fatal(err)
	}
	unwritable := damaged.file.Name()
	for _, dir := range []string{filepath.Dir(damaged.dir), unwritable} {
		if plan := recalled(plannedIn(t, dir, "prod", claim), claim); plan != nil {
			t.Errorf("got %v from %s", plan, dir)
		}
	}
}
