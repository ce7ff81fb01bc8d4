package capacity

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Options are the provider settings that a Ledger and a Placer share.
type Options struct {
	// Owner marks the objects of this state.
	Owner string
	// Exclude holds nodes to treat as cordoned.
	Exclude []string
}

// Ledger judges a plan one call at a time. Use one for each provider process
// and cluster. It is safe for concurrent use.
//
// Terraform never says which call is the last, so the ledger keeps a lower
// bound: objects of our owner are taken to leave until a call shows them. Each
// call can only raise the bound, and the last makes it exact, in any order.
type Ledger struct {
	opts Options
	look func(context.Context) (*Snapshot, error)

	mu       sync.Mutex
	entries  map[ID]*entry
	supplies map[string]Supply
	// unjudged holds the sources of the supplies that may have come to conflict with running work.
	unjudged []string
	// unnamed holds the stand-in IDs of objects whose name is unknown, by token.
	unnamed map[string]ID
	grown   bool

	snapshot *Snapshot
	users    *users
	// plan is nil until it is needed, and again after the snapshot or the supply has changed.
	plan   *plan
	report report
}

// NewLedger returns an empty ledger. It calls look at the first growth, and
// again only if that failed. The snapshot is never modified.
func NewLedger(opts Options, look func(context.Context) (*Snapshot, error)) *Ledger {
	return &Ledger{
		opts: opts, look: look, entries: map[ID]*entry{}, supplies: map[string]Supply{}, unnamed: map[string]ID{},
		report: report{said: map[string]bool{}, solving: budget{runSteps}, advising: budget{adviceSteps}},
	}
}

// Record adds one ModifyPlan call and judges the plan so far. Call it for every
// instance, unchanged ones too. The error is that of the snapshot function.
func (l *Ledger) Record(ctx context.Context, c Change) (Verdict, error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	replacing, token := c.Token != "" && c.Prior == (ID{}), c.Token
	if !replacing {
		token = rand.Text()
	}
	switch {
	case c.Action == Destroy && c.Prior != (ID{}):
		c.ID = c.Prior
	case c.ID.Name == "":
		c.ID = l.standIn(c.ID, token)
	}
	if c.Reason != "" && c.Mode != ModeOff {
		l.report.notChecked(c.Mode, c.ID, c.Reason, "It is checked again at apply.")
	}
	if c.Action == Start && c.Mode == ModeOff {
		c.Action = Unknown
		// Unchecked or not, a pool that is only scaled keeps the nodes that it has.
		if c.ID.Kind == KindPool && c.Prior == c.ID && c.Claim.Rollout == nil {
			c.Action, c.Claim = Resize, Claim{Replicas: c.Claim.Replicas, MaxReplicas: c.Claim.MaxReplicas}
		}
	}

	if c.Prior != (ID{}) && c.Prior != c.ID {
		l.enter(Change{ID: c.Prior, Prior: c.Prior, Action: Destroy}, true)
	}
	l.enter(c, replacing)
	l.grown = l.grown || c.Action == Start || c.Mode != ModeOff && c.Claim.Demand.GPUs.total() > 0
	// Work of unknown size has nothing to pack, but the excluded names must be checked before it starts.
	l.grown = l.grown || c.placesWork() && len(l.opts.Exclude) > 0

	verdict, err := l.judge(ctx, c.ID)
	// Any call that has a prior state may be the first of a replacement.
	if c.Prior != (ID{}) {
		verdict.Token = token
	}
	return verdict, err
}

// RecordSupply adds a planned change of supply and judges the plan so far.
func (l *Ledger) RecordSupply(ctx context.Context, s Supply) (Verdict, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.supplies[s.Source], l.plan = s, nil
	l.unjudged = append(l.unjudged, s.Source)
	return l.judge(ctx, ID{})
}

// Forget drops the snapshot, so that the next call takes another.
func (l *Ledger) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.snapshot, l.plan = nil, nil
}

func (l *Ledger) standIn(id ID, token string) ID {
	if _, ok := l.unnamed[token]; !ok {
		id.Name = fmt.Sprintf("(name not yet known, %d)", len(l.unnamed)+1)
		l.unnamed[token] = id
	}
	return l.unnamed[token]
}

// strength orders the actions so that a release never erases a claim or a pin,
// whichever call comes first.
var strength = map[Action]int{Destroy: 0, Stop: 1, Unknown: 2, Keep: 3, Resize: 3, Start: 4}

func (l *Ledger) enter(c Change, replacing bool) {
	e := l.entries[c.ID]
	if e == nil {
		e = &entry{Change: c}
		l.entries[c.ID] = e
	} else if strength[c.Action] >= strength[e.Action] {
		e.Change = c
	}
	if !replacing {
		e.destroyed = e.destroyed || c.Action == Destroy
		e.created = e.created || c.Prior == (ID{}) && c.Action != Destroy
	}
	if e.destroyed && e.created {
		l.report.warn(SummaryMoved+c.ID.String(), SummaryMoved, fmt.Sprintf(
			"This plan destroys %s at one address and creates it at another. The two steps race, and the old object and its disks are lost. If it has only a new address, add a moved block.", c.ID))
	}
	if l.plan != nil {
		l.plan.update(c.ID)
	}
}

func (l *Ledger) judge(ctx context.Context, subject ID) (Verdict, error) {
	if l.snapshot == nil && (l.grown || l.takesSupply()) {
		snapshot, err := l.look(ctx)
		if err != nil {
			return Verdict{Outcome: NotChecked}, err
		}
		l.snapshot, l.users = snapshot, nil
	}
	if l.snapshot != nil {
		l.judgeSupplies(subject)
		l.judgeExcluded(subject)
	}
	if l.grown && !l.report.refused {
		if l.plan == nil {
			supplies := slices.SortedFunc(maps.Values(l.supplies), func(a, b Supply) int { return strings.Compare(a.Source, b.Source) })
			l.plan = newPlan(newWorld(l.snapshot, l.opts, supplies), l.entries)
		}
		l.plan.judge(&l.report, subject)
	}
	return l.report.flush(), nil
}

func (l *Ledger) takesSupply() bool {
	for _, s := range l.supplies {
		if s.Mode != ModeOff && len(s.Nodes) > 0 {
			return true
		}
	}
	return false
}

// judgeSupplies refuses supply that is taken from work that stays. Terraform
// deletes a dependent before it changes what that depends on, but updates it
// only afterwards, so only a destroy frees GPUs in time.
func (l *Ledger) judgeSupplies(subject ID) {
	if len(l.supplies) == 0 {
		return
	}
	if l.users == nil {
		l.users = new(newUsers(l.snapshot))
	}
	sources := l.unjudged
	if l.unjudged = nil; l.users.holding[subject] {
		sources = slices.Sorted(maps.Keys(l.supplies))
	}
	stays := func(h *Holder) bool {
		if e := l.entries[h.ID]; e != nil {
			return !h.Leaving && e.Action != Destroy && !e.destroyed
		}
		return !h.Leaving && (h.Owner == "" || h.Owner != l.opts.Owner)
	}
	for _, source := range sources {
		s := l.supplies[source]
		if s.Mode == ModeOff || len(s.Nodes) == 0 {
			continue
		}
		detail, holders := l.users.conflict(s, stays)
		switch {
		case detail != "":
			l.report.refuseSupply(s.Mode, detail+"\n\n"+l.supplyRemedy(holders))
		case l.snapshot.Blind != "":
			l.report.unseen(s.Mode, l.snapshot.Blind, fmt.Sprintf("Whether %s takes away GPUs that are in use was not checked: %s.", s.Source, l.snapshot.Blind))
		}
	}
}

func (l *Ledger) supplyRemedy(holders []*Holder) string {
	for _, h := range holders {
		if e := l.entries[h.ID]; e != nil && e.Action != Keep {
			return fmt.Sprintf("This plan also changes %s, but Terraform may do that only after the GPUs are taken. Use two applies: first stop or shrink it, then take the GPUs.", h.ID)
		}
	}
	return "Stop or remove that work first."
}
