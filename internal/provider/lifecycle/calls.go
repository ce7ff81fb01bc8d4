package lifecycle

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// privateState is the framework's store of bytes beside a resource's state.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// Call is what every call to a resource has.
type Call struct {
	*Session
	// Configuration is empty in read and delete.
	tfvalue.Configuration

	Diags   *diag.Diagnostics
	Private privateState
}

// Warn shows the user a warning.
func (c *Call) Warn(summary, detail string) { c.Diags.AddWarning(summary, detail) }

// WarnAll shows a warning for each notice.
func (c *Call) WarnAll(notices ...workload.Notice) {
	for _, notice := range notices {
		c.Warn(notice.Summary, notice.Detail)
	}
}

// LoadPrivate reads what StorePrivate stored under the key, and reports whether there was any. Without it, into stays as it is.
func (c *Call) LoadPrivate(ctx context.Context, key string, into any) bool {
	data, diags := c.Private.GetKey(ctx, key)
	c.Diags.Append(diags...)
	if len(data) == 0 {
		return false
	}
	if err := json.Unmarshal(data, into); err != nil {
		c.Diags.AddError("Cannot read private state", key+": "+err.Error())
	}
	return true
}

func (c *Call) deletePrivate(ctx context.Context, key string) {
	c.Diags.Append(c.Private.SetKey(ctx, key, nil)...)
}

// StorePrivate stores a value in the private state, which is a stored format.
func (c *Call) StorePrivate(ctx context.Context, key string, value any) {
	data, err := json.Marshal(value)
	if err != nil {
		c.Diags.AddError("Cannot write private state", key+": "+err.Error())
		return
	}
	c.Diags.Append(c.Private.SetKey(ctx, key, data)...)
}

// PlanCall is one ModifyPlan. The session may be offline.
type PlanCall[M any] struct {
	*Call
	// Prior is nil for a create, and must not be changed.
	Prior *M
	// Model is nil for a destroy. It holds the configuration, with Prior's values
	// where that is silent or unknown, and null failing those. Setting a field plans
	// it, unless the user wrote it.
	Model *M

	// Stored has Prior, and is nil for a create.
	Stored *Existing[M]
	// Predecessor is the object that a new one replaces, if any.
	Predecessor *Existing[M]
	// Deleted lists the attributes whose lines have been deleted. They are null in the model.
	Deleted []string

	// like has the resource's schema.
	like tfsdk.State
	// writtenRaw is the configuration before ReplaceIfChanged has assumed anything of it.
	writtenRaw, priorRaw, planRaw tftypes.Value
	overlay                       tfvalue.PlanOverlay
	replaceFor                    path.Paths
	// Causes need a replacement, and undecided attributes may.
	Causes, undecided []string
	// stoppedLate says that this is an apply which has found a replacement that its plan did not show.
	stoppedLate bool
	// Obstacles and NameTaken say why a new object cannot be made as things stand.
	Obstacles []string
	NameTaken bool
}

// Changed reports whether the configuration differs from the prior state at all.
func (p *PlanCall[M]) Changed() bool { return !p.planRaw.Equal(p.priorRaw) }

// Differs reports whether an attribute of an existing resource changes, or may.
func (p *PlanCall[M]) Differs(attribute string) bool {
	return p.Prior != nil && !tfvalue.Equivalent(tfvalue.ValueAt(p.priorRaw, attribute), tfvalue.ValueAt(p.planRaw, attribute))
}

// KnownAfterApply plans computed attributes as unknown, unless the user wrote them.
// "name.*" keeps the keys of a map, and makes its values unknown.
func (p *PlanCall[M]) KnownAfterApply(attributes ...string) {
	p.overlay.Unknown = append(p.overlay.Unknown, attributes...)
}

// PlanNull plans attributes that are null in the model as null. A create otherwise leaves them unknown.
func (p *PlanCall[M]) PlanNull(attributes ...string) {
	p.overlay.Null = append(p.overlay.Null, attributes...)
}

// ApplyCall is one Create or Update.
type ApplyCall[M any] struct {
	*Call
	// Prior is nil for a create.
	Prior *M
	// Model holds the plan, with null where that is unknown. Only those places reach the state.
	Model *M

	// Stored is set by MarkStored.
	Stored bool
}

// MarkStored says that the change is in the cluster, so that the state takes the model even if the call then fails.
func (a *ApplyCall[M]) MarkStored() { a.Stored = true }

// StateCall is one Read or Delete.
type StateCall[M any] struct {
	*Call
	// Model holds the prior state. A read updates it.
	Model *M
	// Importing marks the read that follows an import, when the model has only its identity and defaults.
	Importing bool
}
