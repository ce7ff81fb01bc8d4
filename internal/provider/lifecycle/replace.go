package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The rules for a replacement: nothing is destroyed for a successor that cannot be made, or because of a value that is unknown.
//
// Terraform plans a replacement in two calls, one for the change and one for the new object, and drops the warnings
// of the second. So the lifecycle plans the new object during the first call too.

// Existing is an object that the state has. It is the predecessor of a new one if Terraform destroys it to make way for that.
type Existing[M any] struct {
	Model *M
	Lines writtenLines
	Notes localNotes
}

func (l *managedResource[M]) existingOf(model *M, lines writtenLines) *Existing[M] {
	return &Existing[M]{Model: model, Lines: lines, Notes: l.notesOf(model, lines)}
}

// SuccessorKey holds a SuccessorRecord. The private state of a plan reaches the Delete of the object that it replaces.
const SuccessorKey = "successor"

// SuccessorRecord tells Delete about the new object. The plan of a tainted resource
// whose name changes is never shown the old object, and so cannot refuse for its sake.
type SuccessorRecord struct {
	ID        string   `json:"id"`
	Obstacles []string `json:"obstacles,omitempty"`
	NameTaken bool     `json:"name_taken,omitempty"`
	// Made says that the successor came first. ID is then empty if the notes of the plans are lost or disagree.
	Made bool `json:"made,omitempty"`
}

// ReplaceIfChanged plans a replacement if any of the attributes differ for certain, and returns those that do.
// One that only may differ, as its value is unknown, is taken to stay the same for the rest of the call.
func (p *PlanCall[M]) ReplaceIfChanged(attributes ...string) (changed []string) {
	assumed := tfvalue.FillUnknown(p.planRaw, p.priorRaw)
	for _, attribute := range attributes {
		prior := tfvalue.ValueAt(p.priorRaw, attribute)
		switch {
		case !p.Differs(attribute):
		case tfvalue.Equivalent(prior, tfvalue.ValueAt(assumed, attribute)):
			p.undecided = append(p.undecided, unknownPartOf(p.writtenRaw, attribute))
			p.Raw = tfvalue.WithValueAt(p.Raw, attribute, prior)
		default:
			changed = append(changed, attribute)
			p.replaceFor.Append(tfdiag.PathOf(p.planRaw.Type(), attribute))
		}
	}
	p.Causes = append(p.Causes, changed...)
	return changed
}

// unknownPartOf names the attribute, or its parent if all of that is unknown.
func unknownPartOf(config tftypes.Value, attribute string) string {
	if parent, _, _ := strings.Cut(attribute, "."); !tfvalue.ValueAt(config, parent).IsKnown() {
		return parent
	}
	return attribute
}

// warnOfUndecided warns that apply may stop, and leaves it the note by which it knows to.
func (l *managedResource[M]) warnOfUndecided(p *PlanCall[M]) {
	if len(p.undecided) == 0 {
		return
	}
	undecided := slices.Compact(slices.Sorted(slices.Values(p.undecided)))
	p.Warn("Apply may stop for a new plan", fmt.Sprintf(
		"The %s of %s will not be known until apply. This plan takes it to stay the same, and replaces nothing. "+
			"If it turns out to differ, apply stops before it changes that resource, and the next plan shows the replacement.",
		strings.Join(undecided, " and "), l.key(p.Stored.Model)))
	p.Stored.Notes.write(undecidedNote, undecided)
}

// refuseLateReplacement stops an apply that finds a replacement where its plan had an update.
// Terraform would stop too, but would call that a bug in the provider.
func (l *managedResource[M]) refuseLateReplacement(p *PlanCall[M]) error {
	if _, refreshed := l.Session.refreshed.Load(l.key(p.Stored.Model)); refreshed {
		return nil // Only a plan refreshes.
	}
	_, expected := p.Stored.Notes.Read(undecidedNote)
	if !expected && !p.InApply() {
		return nil
	}
	// Without the note, a plan with -refresh=false is not taken for an apply.
	p.Stored.Notes.erase(undecidedNote)
	p.stoppedLate = true
	return workload.Refuse("Replacement was not in the plan", fmt.Sprintf(
		"The %s of %s was not known at plan, and has changed. That needs a replacement, which the plan did not show. "+
			"The resource is as it was. Run plan again to see the replacement.", strings.Join(p.Causes, " and "), l.key(p.Stored.Model)))
}

// findPredecessor returns nil for an object that replaces none, as far as the provider can see.
func (l *managedResource[M]) findPredecessor(ctx context.Context, p *PlanCall[M]) *Existing[M] {
	var token string
	p.LoadPrivate(ctx, ClaimTokenKey, &token)
	found, linked := l.Session.planned.Load(token)
	if !linked {
		// A tainted object is refreshed, and then only its successor is planned.
		found, _ = l.Session.refreshed.Load(l.key(p.Model))
	}
	old, _ := found.(*Existing[M])
	return old
}

// successorCall is the call for the new object, as Terraform will make it.
func (p *PlanCall[M]) successorCall(ctx context.Context) *PlanCall[M] {
	attributes := attributesOf(p.like)
	planned := tfvalue.MapChildren(p.writtenRaw, func(name string, value tftypes.Value) tftypes.Value {
		if value.IsNull() {
			return tftypes.NewValue(value.Type(), defaultOf(ctx, attributes[name]))
		}
		return value
	})
	return &PlanCall[M]{
		Call:        &Call{p.Session, tfvalue.Configuration{Raw: p.writtenRaw}, p.Diags, p.Private},
		like:        p.like,
		Model:       tfvalue.DecodeModel[M](ctx, p.like, planned, p.Diags),
		Predecessor: p.Stored,
		priorRaw:    tfvalue.NullOf(planned),
		planRaw:     planned,
	}
}

// planNew plans an object that does not exist yet.
func (l *managedResource[M]) planNew(ctx context.Context, p *PlanCall[M]) error {
	if err := l.kind.Plan(ctx, p); err != nil {
		return err
	}
	record := SuccessorRecord{ID: l.importID(p.Model), Obstacles: p.Obstacles, NameTaken: p.NameTaken}
	p.StorePrivate(ctx, SuccessorKey, record)
	if p.Predecessor == nil {
		return nil
	}
	if err := l.refuseFor(p.Predecessor.Model, record); err != nil {
		return err
	}
	p.Predecessor.Notes.Narrow(successorNote, []string{record.ID})
	return nil
}

// planEnd plans a destroy. During apply, Terraform asks for one only of an object whose successor create_before_destroy has made.
func (l *managedResource[M]) planEnd(ctx context.Context, p *PlanCall[M]) error {
	// A delete that failed has left the record of that time in the private state.
	p.deletePrivate(ctx, SuccessorKey)
	if p.InApply() {
		ids, _ := p.Stored.Notes.Read(successorNote)
		p.StorePrivate(ctx, SuccessorKey, SuccessorRecord{ID: strings.Join(ids, ""), Made: true})
	}
	return l.kind.Plan(ctx, p)
}

// checkSuccessor is the last guard before an object is deleted.
func (l *managedResource[M]) checkSuccessor(ctx context.Context, d *StateCall[M]) error {
	var record SuccessorRecord
	d.LoadPrivate(ctx, SuccessorKey, &record)
	return l.refuseFor(d.Model, record)
}

func (l *managedResource[M]) refuseFor(old *M, successor SuccessorRecord) error {
	reasons := slices.Clone(successor.Obstacles)
	if successor.NameTaken && successor.ID != l.importID(old) {
		reasons = append(reasons, fmt.Sprintf("Another object has the name %s. Choose another name, or remove that object.", successor.ID))
	}
	if len(reasons) == 0 {
		return nil
	}
	return workload.Refuse("Replacement cannot be made", fmt.Sprintf(
		"%s is left as it is, because it would be destroyed for a successor that cannot be made:\n\n- %s\n\n"+
			"Correct the configuration. If this run makes or decides what is needed, apply that first with -target.",
		l.key(old), strings.Join(reasons, "\n- ")))
}
