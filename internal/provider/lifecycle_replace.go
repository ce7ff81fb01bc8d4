package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The rules for a replacement: nothing is destroyed for a successor that cannot be made, or because of a value that is unknown.
//
// Terraform plans a replacement in two calls, one for the change and one for the new object, and drops the warnings
// of the second. So the lifecycle plans the new object during the first call too.

// existing is an object that the state has. It is the predecessor of a new one if Terraform destroys it to make way for that.
type existing[M any] struct {
	model *M
	lines writtenLines
	notes localNotes
}

func (l *lifecycle[M]) existingOf(model *M, lines writtenLines) *existing[M] {
	return &existing[M]{model: model, lines: lines, notes: l.notesOf(model, lines)}
}

// successorKey holds a successorRecord. The private state of a plan reaches the Delete of the object that it replaces.
const successorKey = "successor"

// successorRecord tells Delete about the new object. The plan of a tainted resource
// whose name changes is never shown the old object, and so cannot refuse for its sake.
type successorRecord struct {
	ID        string   `json:"id"`
	Obstacles []string `json:"obstacles,omitempty"`
	NameTaken bool     `json:"name_taken,omitempty"`
	// Made says that the successor came first. ID is then empty if the notes of the plans are lost or disagree.
	Made bool `json:"made,omitempty"`
}

// replaceIfChanged plans a replacement if any of the attributes differ for certain, and returns those that do.
// One that only may differ, as its value is unknown, is taken to stay the same for the rest of the call.
func (p *planCall[M]) replaceIfChanged(attributes ...string) (changed []string) {
	assumed := fillUnknown(p.planRaw, p.priorRaw)
	for _, attribute := range attributes {
		prior := valueAt(p.priorRaw, attribute)
		switch {
		case !p.differs(attribute):
		case equivalent(prior, valueAt(assumed, attribute)):
			p.undecided = append(p.undecided, unknownPartOf(p.writtenRaw, attribute))
			p.raw = withValueAt(p.raw, attribute, prior)
		default:
			changed = append(changed, attribute)
			p.replaceFor.Append(pathOf(p.planRaw.Type(), attribute))
		}
	}
	p.causes = append(p.causes, changed...)
	return changed
}

// unknownPartOf names the attribute, or its parent if all of that is unknown.
func unknownPartOf(config tftypes.Value, attribute string) string {
	if parent, _, _ := strings.Cut(attribute, "."); !valueAt(config, parent).IsKnown() {
		return parent
	}
	return attribute
}

// noteUndecided warns that apply may stop, and leaves it the note by which it knows to.
func (l *lifecycle[M]) noteUndecided(p *planCall[M]) {
	if len(p.undecided) == 0 {
		return
	}
	undecided := slices.Compact(slices.Sorted(slices.Values(p.undecided)))
	p.warn("Apply may stop for a new plan", fmt.Sprintf(
		"The %s of %s will not be known until apply. This plan takes it to stay the same, and replaces nothing. "+
			"If it turns out to differ, apply stops before it changes that resource, and the next plan shows the replacement.",
		strings.Join(undecided, " and "), l.key(p.stored.model)))
	p.stored.notes.write(undecidedNote, undecided)
}

// refuseLateReplacement stops an apply that finds a replacement where its plan had an update.
// Terraform would stop too, but would call that a bug in the provider.
func (l *lifecycle[M]) refuseLateReplacement(p *planCall[M]) error {
	if _, refreshed := l.session.refreshed.Load(l.key(p.stored.model)); refreshed {
		return nil // Only a plan refreshes.
	}
	_, expected := p.stored.notes.read(undecidedNote)
	if !expected && !p.inApply() {
		return nil
	}
	// Without the note, a plan with -refresh=false is not taken for an apply.
	p.stored.notes.erase(undecidedNote)
	p.stoppedLate = true
	return &problem{"Replacement was not in the plan", fmt.Sprintf(
		"The %s of %s was not known at plan, and has changed. That needs a replacement, which the plan did not show. "+
			"The resource is as it was. Run plan again to see the replacement.", strings.Join(p.causes, " and "), l.key(p.stored.model))}
}

// findPredecessor returns nil for an object that replaces none, as far as the provider can see.
func (l *lifecycle[M]) findPredecessor(ctx context.Context, p *planCall[M]) *existing[M] {
	var token string
	p.recall(ctx, claimTokenKey, &token)
	found, linked := l.session.planned.Load(token)
	if !linked {
		// A tainted object is refreshed, and then only its successor is planned.
		found, _ = l.session.refreshed.Load(l.key(p.model))
	}
	old, _ := found.(*existing[M])
	return old
}

// successorCall is the call for the new object, as Terraform will make it.
func (p *planCall[M]) successorCall(ctx context.Context) *planCall[M] {
	attributes := attributesOf(p.like)
	planned := mapChildren(p.writtenRaw, func(name string, value tftypes.Value) tftypes.Value {
		if value.IsNull() {
			return tftypes.NewValue(value.Type(), defaultOf(ctx, attributes[name]))
		}
		return value
	})
	return &planCall[M]{
		call:        call{p.session, configuration{p.writtenRaw}, p.diags, p.private},
		like:        p.like,
		model:       decodeModel[M](ctx, p.like, planned, p.diags),
		predecessor: p.stored,
		priorRaw:    nullOf(planned),
		planRaw:     planned,
	}
}

// planNew plans an object that does not exist yet.
func (l *lifecycle[M]) planNew(ctx context.Context, p *planCall[M]) error {
	if err := l.kind.plan(ctx, p); err != nil {
		return err
	}
	record := successorRecord{ID: l.importID(p.model), Obstacles: p.obstacles, NameTaken: p.nameTaken}
	p.remember(ctx, successorKey, record)
	if p.predecessor == nil {
		return nil
	}
	if err := l.refuseFor(p.predecessor.model, record); err != nil {
		return err
	}
	p.predecessor.notes.narrow(successorNote, []string{record.ID})
	return nil
}

// planEnd plans a destroy. During apply, Terraform asks for one only of an object whose successor create_before_destroy has made.
func (l *lifecycle[M]) planEnd(ctx context.Context, p *planCall[M]) error {
	// A delete that failed has left the record of that time in the private state.
	p.forget(ctx, successorKey)
	if p.inApply() {
		ids, _ := p.stored.notes.read(successorNote)
		p.remember(ctx, successorKey, successorRecord{ID: strings.Join(ids, ""), Made: true})
	}
	return l.kind.plan(ctx, p)
}

// checkSuccessor is the last guard before an object is deleted.
func (l *lifecycle[M]) checkSuccessor(ctx context.Context, d *stateCall[M]) error {
	var record successorRecord
	d.recall(ctx, successorKey, &record)
	return l.refuseFor(d.model, record)
}

func (l *lifecycle[M]) refuseFor(old *M, successor successorRecord) error {
	reasons := slices.Clone(successor.Obstacles)
	if successor.NameTaken && successor.ID != l.importID(old) {
		reasons = append(reasons, fmt.Sprintf("Another object has the name %s. Choose another name, or remove that object.", successor.ID))
	}
	if len(reasons) == 0 {
		return nil
	}
	return &problem{"Replacement cannot be made", fmt.Sprintf(
		"%s is left as it is, because it would be destroyed for a successor that cannot be made:\n\n- %s\n\n"+
			"Correct the configuration. If this run makes or decides what is needed, apply that first with -target.",
		l.key(old), strings.Join(reasons, "\n- "))}
}

// obstruct reports what would keep an object from working. It only warns unless the
// object replaces another, because the same run may yet make what is missing.
func (p *planCall[M]) obstruct(notices ...workload.Notice) {
	for _, notice := range notices {
		p.obstacles = append(p.obstacles, notice.Detail)
	}
	if p.predecessor == nil {
		p.notify(notices...)
	}
}

// requireKnown keeps an object from being destroyed for a successor that cannot be judged yet.
func (p *planCall[M]) requireKnown(attributes ...string) {
	if p.offline {
		p.obstacles = append(p.obstacles, "The provider block depends on values that are not known until apply, so nothing can be checked.")
	}
	if unknown := p.unknownAmong(attributes...); len(unknown) > 0 {
		p.obstacles = append(p.obstacles, fmt.Sprintf("Its %s will not be known until apply, and so cannot be checked.", strings.Join(unknown, " and ")))
	}
}

// checkNamespace looks for the namespace of a new object.
func (p *planCall[M]) checkNamespace(ctx context.Context, subject fmt.Stringer) {
	if namespace := p.text("namespace"); namespace != "" && !p.offline && p.client.LacksNamespace(ctx, namespace) {
		p.obstruct(workload.Notice{
			Summary: "No such namespace",
			Detail:  fmt.Sprintf("%s needs namespace %q, which the cluster does not have yet.", subject, namespace),
		})
	}
}

// checkNewName judges the namespace and name of a new object of a built-in kind.
func (p *planCall[M]) checkNewName(ctx context.Context, kind kube.Resource, ref workload.Ref) {
	if p.prior != nil || p.offline || p.applying() || len(p.unknownAmong("name", "namespace")) > 0 {
		return
	}
	p.checkNamespace(ctx, ref)
	p.nameTaken = p.client.Lookup(ctx, kind, ref.Namespace, ref.Name) == kube.Present
}

// unnamedAmong returns those of the attributes that the predecessor has a value for, and that no configuration has set.
func (p *planCall[M]) unnamedAmong(ctx context.Context, attributes []string) []string {
	old := configuration{encodeModel(ctx, p.like, p.predecessor.model, p.diags)}
	return slices.DeleteFunc(without(attributes, p.predecessor.lines.Attributes), func(attribute string) bool {
		return p.written(attribute) || !old.given(attribute) || slices.ContainsFunc(alternatives[attribute], p.written)
	})
}

// alternatives lists, for an attribute, those that take its place.
var alternatives = map[string][]string{
	"instance_type": {"cpu", "memory"}, "cpu": {"instance_type"}, "memory": {"instance_type"},
	"replicas": {"autoscaling"}, "autoscaling": {"replicas"}, "cloud_init": {"cloud_init_wo"},
}

// refuseDropping refuses a replacement that would lose settings which the configuration never named.
// attributes can be written down, and unmodelled settings have no attribute.
func refuseDropping(subject fmt.Stringer, attributes, unmodelled []string) error {
	if len(attributes)+len(unmodelled) == 0 {
		return nil
	}
	detail := fmt.Sprintf("%s has settings that the configuration does not describe, and its replacement would not get them.", subject)
	if len(attributes) > 0 {
		detail += fmt.Sprintf("\n\nAdd these to the configuration, with their present values to keep them or with empty ones to drop them: %s.",
			strings.Join(attributes, ", "))
	}
	if len(unmodelled) > 0 {
		detail += fmt.Sprintf("\n\nNo attribute can hold these: %s. To go on without them, remove them from the object, "+
			"or destroy this resource with -target and then apply.", strings.Join(unmodelled, ", "))
	}
	return &problem{"Replacement would drop settings", detail}
}
