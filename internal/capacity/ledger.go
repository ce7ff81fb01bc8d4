package capacity

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// Ledger judges a plan one call at a time. Use one for each provider process
// and cluster. It is safe for concurrent use.
//
// Terraform never says which call is the last, so the ledger keeps a lower
// bound: objects of our owner are taken to leave until a call shows them. Each
// call can only raise the bound, and the last makes it exact, in any order.
type Ledger struct {
	opts         model.Options
	readSnapshot func(context.Context) (*model.Snapshot, error)

	mu       sync.Mutex
	entries  map[model.ID]*entry
	supplies map[string]model.Supply
	// unjudged holds the sources of the supplies that may have come to conflict with running work.
	unjudged []string
	// unnamed holds the placeholder IDs of objects whose name is unknown, by token.
	unnamed map[string]model.ID
	// needsCheck is set once a call has brought something to check. Until then no plan is packed.
	needsCheck bool

	snapshot *model.Snapshot
	users    *users
	// plan is nil until it is needed, and again after the snapshot or the supply has changed.
	plan   *plan
	report report
}

// NewLedger returns an empty ledger. It calls readSnapshot at the first growth, and
// again only if that failed. The snapshot is never modified.
func NewLedger(opts model.Options, readSnapshot func(context.Context) (*model.Snapshot, error)) *Ledger {
	return &Ledger{
		opts: opts, readSnapshot: readSnapshot,
		entries: map[model.ID]*entry{}, supplies: map[string]model.Supply{}, unnamed: map[string]model.ID{},
		report: report{
			reported: map[string]bool{},
			solving:  binpack.Budget{Left: runSteps}, advising: binpack.Budget{Left: adviceSteps},
		},
	}
}

// Record adds one ModifyPlan call and judges the plan so far. Call it for every
// instance, unchanged ones too. The error is that of the snapshot function.
func (l *Ledger) Record(ctx context.Context, c model.Change) (model.Verdict, error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	replacing, token := c.Token != "" && c.Prior == (model.ID{}), c.Token
	if !replacing {
		token = rand.Text()
	}
	switch {
	case c.Action == model.Destroy && c.Prior != (model.ID{}):
		c.ID = c.Prior
	case c.ID.Name == "":
		c.ID = l.placeholderID(c.ID, token)
	}
	if c.Reason != "" && c.Mode != model.ModeOff {
		l.report.objectNotChecked(c.Mode, c.ID, c.Reason, "It is checked again at apply.")
	}
	if c.Action == model.Start && c.Mode == model.ModeOff {
		c.Action = model.Unknown
		// Unchecked or not, a pool that is only scaled keeps the nodes that it has.
		if c.ID.Kind == model.KindPool && c.Prior == c.ID && c.Claim.Rollout == nil {
			c.Action, c.Claim = model.Resize, model.Claim{Replicas: c.Claim.Replicas, MaxReplicas: c.Claim.MaxReplicas}
		}
	}

	if c.Prior != (model.ID{}) && c.Prior != c.ID {
		l.enter(model.Change{ID: c.Prior, Prior: c.Prior, Action: model.Destroy}, true)
	}
	l.enter(c, replacing)
	l.needsCheck = l.needsCheck || c.Action == model.Start || c.Mode != model.ModeOff && c.Claim.Demand.GPUs.Total() > 0
	// Work of unknown size has nothing to pack, but the excluded names must be checked before it starts.
	l.needsCheck = l.needsCheck || placesWork(c) && len(l.opts.Exclude) > 0

	verdict, err := l.judge(ctx, c.ID)
	// Any call that has a prior state may be the first of a replacement.
	if c.Prior != (model.ID{}) {
		verdict.Token = token
	}
	return verdict, err
}

// RecordSupply adds a planned change of supply and judges the plan so far.
func (l *Ledger) RecordSupply(ctx context.Context, s model.Supply) (model.Verdict, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.supplies[s.Source], l.plan = s, nil
	l.unjudged = append(l.unjudged, s.Source)
	return l.judge(ctx, model.ID{})
}

// Forget drops the snapshot, so that the next call takes another.
func (l *Ledger) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.snapshot, l.plan = nil, nil
}

func (l *Ledger) placeholderID(id model.ID, token string) model.ID {
	if _, ok := l.unnamed[token]; !ok {
		id.Name = fmt.Sprintf("(name not yet known, %d)", len(l.unnamed)+1)
		l.unnamed[token] = id
	}
	return l.unnamed[token]
}

// precedence orders the actions so that a release never erases a claim or a pin,
// whichever call comes first.
var precedence = map[model.Action]int{
	model.Destroy: 0, model.Stop: 1, model.Unknown: 2, model.Keep: 3, model.Resize: 3, model.Start: 4,
}

func (l *Ledger) enter(c model.Change, replacing bool) {
	e := l.entries[c.ID]
	if e == nil {
		e = &entry{Change: c}
		l.entries[c.ID] = e
	} else if precedence[c.Action] >= precedence[e.Action] {
		e.Change = c
	}
	if !replacing {
		e.destroyed = e.destroyed || c.Action == model.Destroy
		e.created = e.created || c.Prior == (model.ID{}) && c.Action != model.Destroy
	}
	if e.destroyed && e.created {
		l.report.warn(model.SummaryMoved+c.ID.String(), model.SummaryMoved, fmt.Sprintf(
			"This plan destroys %s at one address and creates it at another. The two steps race, and the old object and its disks are lost. If it has only a new address, add a moved block.", c.ID))
	}
	if l.plan != nil {
		l.plan.update(c.ID)
	}
}

func (l *Ledger) judge(ctx context.Context, subject model.ID) (model.Verdict, error) {
	if l.snapshot == nil && (l.needsCheck || l.takesSupply()) {
		snapshot, err := l.readSnapshot(ctx)
		if err != nil {
			return model.Verdict{Outcome: model.NotChecked}, err
		}
		l.snapshot, l.users = snapshot, nil
	}
	if l.snapshot != nil {
		l.judgeSupplies(subject)
		l.judgeExcluded(subject)
	}
	if l.needsCheck && !l.report.refused {
		if l.plan == nil {
			supplies := slices.SortedFunc(maps.Values(l.supplies), func(a, b model.Supply) int {
				return strings.Compare(a.Source, b.Source)
			})
			l.plan = newPlan(newWorld(l.snapshot, l.opts, supplies), l.entries)
		}
		l.plan.judge(&l.report, subject)
	}
	return l.report.flush(), nil
}

func (l *Ledger) takesSupply() bool {
	for _, s := range l.supplies {
		if s.Mode != model.ModeOff && len(s.Nodes) > 0 {
			return true
		}
	}
	return false
}

// judgeSupplies refuses supply that is taken from work that stays. Terraform
// deletes a dependent before it changes what that depends on, but updates it
// only afterwards, so only a destroy frees GPUs in time.
func (l *Ledger) judgeSupplies(subject model.ID) {
	if len(l.supplies) == 0 {
		return
	}
	if l.users == nil {
		l.users = new(newUsers(l.snapshot))
	}
	sources := l.unjudged
	l.unjudged = nil
	if l.users.holding[subject] {
		sources = slices.Sorted(maps.Keys(l.supplies))
	}
	stays := func(h *model.Holder) bool {
		if e := l.entries[h.ID]; e != nil {
			return !h.Leaving && e.Action != model.Destroy && !e.destroyed
		}
		return !h.Leaving && (h.Owner == "" || h.Owner != l.opts.Owner)
	}
	for _, source := range sources {
		s := l.supplies[source]
		if s.Mode == model.ModeOff || len(s.Nodes) == 0 {
			continue
		}
		detail, holders := l.users.conflict(s, stays)
		switch {
		case detail != "":
			l.report.refuseSupply(s.Mode, detail+"\n\n"+l.supplyRemedy(holders))
		case l.snapshot.Blind != "":
			l.report.notChecked(s.Mode, l.snapshot.Blind, fmt.Sprintf(
				"Whether %s takes away GPUs that are in use was not checked: %s.", s.Source, l.snapshot.Blind))
		}
	}
}

func (l *Ledger) supplyRemedy(holders []*model.Holder) string {
	for _, h := range holders {
		if e := l.entries[h.ID]; e != nil && e.Action != model.Keep {
			return fmt.Sprintf("This plan also changes %s, but Terraform may do that only after the GPUs are taken. Use two applies: first stop or shrink it, then take the GPUs.", h.ID)
		}
	}
	return "Stop or remove that work first."
}

// adviceSteps is what a run starts with for the checks that can only warn of order and autoscaling.
const adviceSteps = 12_000_000

// report collects a run's findings, so that each is reported once.
type report struct {
	reported map[string]bool
	pending  []model.Finding
	// refused is set by the run's one error for want of room.
	refused bool
	// doesNotFit and unchecked decide the Outcome of every later verdict.
	doesNotFit, unchecked bool
	solving, advising     binpack.Budget
}

// addOnce adds a finding, unless one with this key has been added before.
func (r *report) addOnce(key string, f model.Finding) {
	if !r.reported[key] {
		r.reported[key], r.pending = true, append(r.pending, f)
	}
}

func (r *report) warn(key, summary, detail string) {
	r.addOnce(key, model.Finding{Summary: summary, Detail: detail})
}

func (r *report) refuse(enforced bool, detail, gpu string) {
	r.doesNotFit = true
	if !enforced {
		r.addOnce(model.SummaryDoesNotFit, model.Finding{Summary: model.SummaryDoesNotFit, Detail: detail, GPU: gpu})
		return
	}
	r.refused = true
	r.pending = append(r.pending, model.Finding{Error: true, Summary: model.SummaryDoesNotFit, Detail: detail, GPU: gpu})
}

func (r *report) refuseSupply(mode model.Mode, detail string) {
	r.doesNotFit = true
	r.addOnce(fmt.Sprint(model.SummaryInUse, mode.Enforced()),
		model.Finding{Error: mode.Enforced(), Summary: model.SummaryInUse, Detail: detail})
}

// objectNotChecked reports a reason once, with the first object that it applies to.
func (r *report) objectNotChecked(mode model.Mode, id model.ID, reason, advice string) {
	r.notChecked(mode, reason, sentences(fmt.Sprintf("Whether %s fits was not checked: %s.", id, reason), advice))
}

func (r *report) notChecked(mode model.Mode, key, detail string) {
	r.unchecked = true
	required := mode == model.ModeRequire
	if required {
		detail += "\n\nThis is an error because capacity_check is \"require\"."
	}
	r.addOnce(fmt.Sprint(model.SummaryNotChecked, required, key),
		model.Finding{Error: required, Summary: model.SummaryNotChecked, Detail: detail})
}

func (r *report) flush() model.Verdict {
	v := model.Verdict{Findings: r.pending}
	r.pending = nil
	switch {
	case r.doesNotFit:
		v.Outcome = model.DoesNotFit
	case r.unchecked:
		v.Outcome = model.NotChecked
	}
	return v
}
