package provider

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// The rule that deleting a line undoes it. Terraform shows an attribute that was never set and one
// whose line has been deleted alike, so the private state records which ones the configuration has.

const writtenLinesKey = "written"

// writtenLines is a stored format.
type writtenLines struct {
	// Attributes are those that the configuration set, among the ones that otherwise keep their live values.
	Attributes []string `json:"attributes,omitempty"`
	// Token is new at each apply and import, and ties local notes to that version of the state.
	Token string `json:"token,omitempty"`
}

func (c *call) recallLines(ctx context.Context) (lines writtenLines) {
	if !c.recall(ctx, writtenLinesKey, &lines) {
		// Version 0.1.0 recorded only the lines that let people into a VM.
		var released struct {
			Granted []string `json:"granted"`
		}
		c.recall(ctx, vmNotesKey, &released)
		lines.Attributes = released.Granted
	}
	return lines
}

// writtenAmong lists, in order, the attributes that the configuration sets and that are computed when it does not.
func (c configuration) writtenAmong(attributes map[string]schema.Attribute) (written []string) {
	var visit func(prefix string, attributes map[string]schema.Attribute, value tftypes.Value)
	visit = func(prefix string, attributes map[string]schema.Attribute, value tftypes.Value) {
		for name, child := range children(value) {
			// A nested attribute is computed if its parent is.
			if child.IsNull() || (prefix == "" && !attributes[name].IsComputed()) {
				continue
			}
			if nested, ok := attributes[name].(schema.SingleNestedAttribute); ok && hasComputed(nested.Attributes) {
				visit(prefix+name+".", nested.Attributes, child)
			} else if !hasDefault(attributes[name]) {
				written = append(written, prefix+name)
			}
		}
	}
	visit("", attributes, c.raw)
	slices.Sort(written)
	return written
}

func attributesOf(like tfsdk.State) map[string]schema.Attribute {
	resourceSchema, _ := like.Schema.(schema.Schema)
	return resourceSchema.Attributes
}

func hasComputed(attributes map[string]schema.Attribute) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(attributes)), schema.Attribute.IsComputed)
}

func hasDefault(attribute schema.Attribute) bool {
	return defaultOf(context.Background(), attribute) != nil
}

// undoDeletedLines plans null for each attribute whose line has been deleted. The kind then fills in what a new object would get.
func (p *planCall[M]) undoDeletedLines(kept []string) {
	for _, attribute := range without(p.stored.lines.Attributes, kept) {
		if planned := valueAt(p.planRaw, attribute); !p.written(attribute) && !planned.IsNull() {
			p.deleted = append(p.deleted, attribute)
			p.planRaw = withValueAt(p.planRaw, attribute, nullOf(planned))
		}
	}
}

// takeDefaults gives the attributes whose lines have been deleted their values in the model of a new object.
func (p *planCall[M]) takeDefaults(ctx context.Context, fresh *M) {
	planned, defaults := encodeModel(ctx, p.like, p.model, p.diags), encodeModel(ctx, p.like, fresh, p.diags)
	for _, attribute := range p.deleted {
		// Without cpu and memory, for example, the default may be an instance_type.
		for _, each := range append([]string{attribute}, alternatives[attribute]...) {
			if !p.written(each) && valueAt(planned, each).IsNull() {
				planned = withValueAt(planned, each, valueAt(defaults, each))
			}
		}
	}
	*p.model = *decodeModel[M](ctx, p.like, planned, p.diags)
}

func (l *lifecycle[M]) recordApply(ctx context.Context, a *applyCall[M], like tfsdk.State) {
	if a.prior != nil {
		l.notesOf(a.prior, a.recallLines(ctx)).remove()
	}
	a.remember(ctx, writtenLinesKey, writtenLines{Attributes: a.writtenAmong(attributesOf(like)), Token: rand.Text()})
}

// noteLines keeps the lines of a configuration that changes nothing. Terraform does not call
// such a resource at apply, so they reach the state through a note that the next refresh reads.
func (p *planCall[M]) noteLines(planned tftypes.Value) {
	written := configuration{p.writtenRaw}.writtenAmong(attributesOf(p.like))
	if !slices.Equal(written, p.stored.lines.Attributes) && planned.Equal(p.priorRaw) {
		p.stored.notes.write(linesNote, written)
	}
}

// recordRefresh takes up the note of noteLines, and lets the plan of a successor find the object.
func (l *lifecycle[M]) recordRefresh(ctx context.Context, r *stateCall[M]) {
	stored := l.existingOf(r.model, r.recallLines(ctx))
	if noted, found := stored.notes.read(linesNote); found && !slices.Equal(noted, stored.lines.Attributes) {
		stored.lines.Attributes = noted
		r.remember(ctx, writtenLinesKey, stored.lines)
	}
	l.session.refreshed.Store(l.key(r.model), stored)
}
