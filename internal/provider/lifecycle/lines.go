package lifecycle

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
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

func (c *Call) loadLines(ctx context.Context) (lines writtenLines) {
	if !c.LoadPrivate(ctx, writtenLinesKey, &lines) {
		// Version 0.1.0 recorded only the lines that let people into a VM.
		var released struct {
			Granted []string `json:"granted"`
		}
		c.LoadPrivate(ctx, "vm", &released)
		lines.Attributes = released.Granted
	}
	return lines
}

// UpgradeLines stores the lines under their own key. Call it before replacing the private state in which version 0.1.0 kept them.
func (c *Call) UpgradeLines(ctx context.Context) {
	c.StorePrivate(ctx, writtenLinesKey, c.loadLines(ctx))
}

// writtenAmong lists, in order, the attributes that the configuration sets and that are computed when it does not.
func writtenAmong(c tfvalue.Configuration, attributes map[string]schema.Attribute) (written []string) {
	var visit func(prefix string, attributes map[string]schema.Attribute, value tftypes.Value)
	visit = func(prefix string, attributes map[string]schema.Attribute, value tftypes.Value) {
		for name, child := range tfvalue.Children(value) {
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
	visit("", attributes, c.Raw)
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
func (p *PlanCall[M]) undoDeletedLines(kept []string) {
	for _, attribute := range workload.Without(p.Stored.Lines.Attributes, kept) {
		if planned := tfvalue.ValueAt(p.planRaw, attribute); !p.Written(attribute) && !planned.IsNull() {
			p.Deleted = append(p.Deleted, attribute)
			p.planRaw = tfvalue.WithValueAt(p.planRaw, attribute, tfvalue.NullOf(planned))
		}
	}
}

// TakeDefaults gives the attributes whose lines have been deleted their values in the model of a new object.
func (p *PlanCall[M]) TakeDefaults(ctx context.Context, fresh *M) {
	planned, defaults := tfvalue.EncodeModel(ctx, p.like, p.Model, p.Diags), tfvalue.EncodeModel(ctx, p.like, fresh, p.Diags)
	for _, attribute := range p.Deleted {
		// Without cpu and memory, for example, the default may be an instance_type.
		for _, each := range append([]string{attribute}, alternatives[attribute]...) {
			if !p.Written(each) && tfvalue.ValueAt(planned, each).IsNull() {
				planned = tfvalue.WithValueAt(planned, each, tfvalue.ValueAt(defaults, each))
			}
		}
	}
	*p.Model = *tfvalue.DecodeModel[M](ctx, p.like, planned, p.Diags)
}

func (l *managedResource[M]) recordApply(ctx context.Context, a *ApplyCall[M], like tfsdk.State) {
	if a.Prior != nil {
		l.notesOf(a.Prior, a.loadLines(ctx)).remove()
	}
	a.StorePrivate(ctx, writtenLinesKey, writtenLines{Attributes: writtenAmong(a.Configuration, attributesOf(like)), Token: rand.Text()})
}

// noteLines keeps the lines of a configuration that changes nothing. Terraform does not call
// such a resource at apply, so they reach the state through a note that the next refresh reads.
func (p *PlanCall[M]) noteLines(planned tftypes.Value) {
	written := writtenAmong(tfvalue.Configuration{Raw: p.writtenRaw}, attributesOf(p.like))
	if !slices.Equal(written, p.Stored.Lines.Attributes) && planned.Equal(p.priorRaw) {
		p.Stored.Notes.write(linesNote, written)
	}
}

// recordRefresh takes up the note of noteLines, and lets the plan of a successor find the object.
func (l *managedResource[M]) recordRefresh(ctx context.Context, r *StateCall[M]) {
	stored := l.existingOf(r.Model, r.loadLines(ctx))
	if noted, found := stored.Notes.Read(linesNote); found && !slices.Equal(noted, stored.Lines.Attributes) {
		stored.Lines.Attributes = noted
		r.StorePrivate(ctx, writtenLinesKey, stored.Lines)
	}
	l.Session.refreshed.Store(l.key(r.Model), stored)
}

// alternatives lists, for an attribute, those that take its place.
var alternatives = map[string][]string{
	"instance_type": {"cpu", "memory"}, "cpu": {"instance_type"}, "memory": {"instance_type"},
	"replicas": {"autoscaling"}, "autoscaling": {"replicas"}, "cloud_init": {"cloud_init_wo"},
}
