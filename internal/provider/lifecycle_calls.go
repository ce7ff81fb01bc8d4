package provider

import (
	"context"
	"encoding/json"
	"math/big"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// configuration is what the user wrote. Attributes are dotted, as in workload.SettingError.
type configuration struct {
	raw tftypes.Value
}

// written reports whether the attribute is set, even to a value that is not known yet.
func (c configuration) written(attribute string) bool { return !valueAt(c.raw, attribute).IsNull() }

// given reports whether the attribute is set to a known value.
func (c configuration) given(attribute string) bool {
	value := valueAt(c.raw, attribute)
	return value.IsKnown() && !value.IsNull()
}

// filled reports whether the attribute is set to a known value other than false, "" or an empty collection.
func (c configuration) filled(attribute string) bool {
	if !c.given(attribute) {
		return false
	}
	value := valueAt(c.raw, attribute)
	empties := []tftypes.Value{nullOf(value), tftypes.NewValue(tftypes.Bool, false), tftypes.NewValue(tftypes.String, "")}
	return !slices.ContainsFunc(empties, func(empty tftypes.Value) bool { return equivalent(value, empty) })
}

// unknownAmong returns those of the attributes that are not wholly known until apply.
func (c configuration) unknownAmong(attributes ...string) []string {
	return slices.DeleteFunc(slices.Clone(attributes), func(attribute string) bool { return valueAt(c.raw, attribute).IsFullyKnown() })
}

// text returns a string attribute, or "" if it is null or unknown. It is the only way to a write-only one.
func (c configuration) text(attribute string) (text string) {
	if c.given(attribute) {
		_ = valueAt(c.raw, attribute).As(&text) // the schema has fixed the type
	}
	return text
}

// number returns a whole number, or 0 if it is null or unknown.
func (c configuration) number(attribute string) int64 {
	var number big.Float
	if c.given(attribute) {
		_ = valueAt(c.raw, attribute).As(&number) // the schema has fixed the type
	}
	whole, _ := number.Int64()
	return whole
}

// privateState is the framework's store of bytes beside a resource's state.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// call is what every call to a resource has.
type call struct {
	*session
	// configuration is empty in read and delete.
	configuration

	diags   *diag.Diagnostics
	private privateState
}

func (c *call) warn(summary, detail string) { c.diags.AddWarning(summary, detail) }

func (c *call) notify(notices ...workload.Notice) {
	for _, notice := range notices {
		c.warn(notice.Summary, notice.Detail)
	}
}

// recall reads what remember stored under the key, and reports whether there was any. Without it, into stays as it is.
func (c *call) recall(ctx context.Context, key string, into any) bool {
	data, diags := c.private.GetKey(ctx, key)
	c.diags.Append(diags...)
	if len(data) == 0 {
		return false
	}
	if err := json.Unmarshal(data, into); err != nil {
		c.diags.AddError("Cannot read private state", key+": "+err.Error())
	}
	return true
}

func (c *call) forget(ctx context.Context, key string) {
	c.diags.Append(c.private.SetKey(ctx, key, nil)...)
}

// remember stores a value in the private state, which is a stored format.
func (c *call) remember(ctx context.Context, key string, value any) {
	data, err := json.Marshal(value)
	if err != nil {
		c.diags.AddError("Cannot write private state", key+": "+err.Error())
		return
	}
	c.diags.Append(c.private.SetKey(ctx, key, data)...)
}

// planCall is one ModifyPlan. The session may be offline.
type planCall[M any] struct {
	call
	// prior is nil for a create, and must not be changed.
	prior *M
	// model is nil for a destroy. It holds the configuration, with prior's values
	// where that is silent or unknown, and null failing those. Setting a field plans
	// it, unless the user wrote it. Replace its maps and pointers; they may be prior's.
	model *M

	// stored has prior, and is nil for a create.
	stored *existing[M]
	// predecessor is the object that a new one replaces, if any.
	predecessor *existing[M]
	// deleted lists the attributes whose lines have been deleted. They are null in the model.
	deleted []string

	// like has the resource's schema.
	like tfsdk.State
	// writtenRaw is the configuration before replaceIfChanged has assumed anything of it.
	writtenRaw, priorRaw, planRaw tftypes.Value
	overlay                       planOverlay
	replaceFor                    path.Paths
	// causes need a replacement, and undecided attributes may.
	causes, undecided []string
	// stoppedLate says that this is an apply which has found a replacement that its plan did not show.
	stoppedLate bool
	// obstacles and nameTaken say why a new object cannot be made as things stand.
	obstacles []string
	nameTaken bool
}

// changed reports whether the configuration differs from the prior state at all.
func (p *planCall[M]) changed() bool { return !p.planRaw.Equal(p.priorRaw) }

// differs reports whether an attribute of an existing resource changes, or may.
func (p *planCall[M]) differs(attribute string) bool {
	return p.prior != nil && !equivalent(valueAt(p.priorRaw, attribute), valueAt(p.planRaw, attribute))
}

// knownAfterApply plans computed attributes as unknown, unless the user wrote them.
// "name.*" keeps the keys of a map, and makes its values unknown.
func (p *planCall[M]) knownAfterApply(attributes ...string) {
	p.overlay.unknown = append(p.overlay.unknown, attributes...)
}

// settle plans attributes that are null in the model as null. A create otherwise leaves them unknown.
func (p *planCall[M]) settle(attributes ...string) {
	p.overlay.settled = append(p.overlay.settled, attributes...)
}

// applyCall is one Create or Update.
type applyCall[M any] struct {
	call
	// prior is nil for a create.
	prior *M
	// model holds the plan, with null where that is unknown. Only those places reach the state.
	model *M

	stored bool
}

// commit says that the change is in the cluster, so that the state takes the model even if the call then fails.
func (a *applyCall[M]) commit() { a.stored = true }

// stateCall is one Read or Delete.
type stateCall[M any] struct {
	call
	// model holds the prior state. A read updates it; replace its maps and pointers, and do not edit them.
	model *M
	// importing marks the read that follows an import, when the model has only its identity and defaults.
	importing bool
}
