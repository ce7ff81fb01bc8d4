// Package lifecycle is what every resource shares: Terraform's calls, import, timeouts, and the rules for
// replacements, unknown values and deleted lines. A resource is a Kind, which works on a plain Go model.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// ProviderName comes before the name of every type.
const ProviderName = "gpu"

// Kind is what is particular to one resource type; this package does the rest. M is
// its model: framework types for scalars, plain maps, slices and struct
// pointers for the rest, and a field `Timeouts timeouts.Value`.
type Kind[M any] interface {
	Describe() Description
	// Schema has TimeoutsAttribute under "timeouts".
	Schema(ctx context.Context) schema.Schema

	// Identify returns the values of Description.Identity, and ImportAs puts them into an empty model.
	Identify(model *M) []string
	ImportAs(identity []string, model *M) error

	// Validate checks attributes against each other, without the cluster.
	Validate(config tfvalue.Configuration) error
	Plan(ctx context.Context, p *PlanCall[M]) error
	Create(ctx context.Context, a *ApplyCall[M]) error
	// Read fails with workload.ErrGone or ErrReplaced to drop the resource from state.
	Read(ctx context.Context, r *StateCall[M]) error
	Update(ctx context.Context, a *ApplyCall[M]) error
	Delete(ctx context.Context, d *StateCall[M]) error
}

// Description holds the facts about a kind that the lifecycle needs.
type Description struct {
	// Name follows "gpu_".
	Name string
	// Identity lists the parts of the import ID, which joins them with "/". The last may hold slashes.
	Identity []IdentityPart
	// MutableIdentity lets an update change the identity.
	MutableIdentity bool
	// Timeout is the default for create, update and delete.
	Timeout time.Duration
	// KeptWhenDeleted lists the attributes that keep their live values when their lines are deleted.
	KeptWhenDeleted []string
	// Secrets lists the attributes whose values no message may repeat.
	Secrets []string
}

// managedResource is the framework's resource for a kind.
type managedResource[M any] struct {
	WithSession
	kind Kind[M]
}

var (
	_ resource.ResourceWithConfigure      = (*managedResource[struct{}])(nil)
	_ resource.ResourceWithValidateConfig = (*managedResource[struct{}])(nil)
	_ resource.ResourceWithModifyPlan     = (*managedResource[struct{}])(nil)
	_ resource.ResourceWithImportState    = (*managedResource[struct{}])(nil)
	_ resource.ResourceWithIdentity       = (*managedResource[struct{}])(nil)
)

// ResourceOf returns the constructor of a kind's resource.
func ResourceOf[M any](k Kind[M]) func() resource.Resource {
	return func() resource.Resource { return &managedResource[M]{kind: k} }
}

func (l *managedResource[M]) typeName() string { return ProviderName + "_" + l.kind.Describe().Name }

func (l *managedResource[M]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = l.typeName()
	resp.ResourceBehavior.MutableIdentity = l.kind.Describe().MutableIdentity
}

func (l *managedResource[M]) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = l.kind.Schema(ctx)
}

func (l *managedResource[M]) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	l.Use(req.ProviderData)
}

func (l *managedResource[M]) ValidateConfig(_ context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	config := tfvalue.Configuration{Raw: req.Config.Raw}
	err := errors.Join(config.Oversized(), config.CheckTimeouts(), l.kind.Validate(config))
	tfdiag.Report(&resp.Diagnostics, "Invalid "+l.typeName(), config.Raw, err)
}

func (l *managedResource[M]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	a := &ApplyCall[M]{Call: &Call{l.Session, tfvalue.Configuration{Raw: req.Config.Raw}, &resp.Diagnostics, resp.Private}}
	l.apply(ctx, "create", l.kind.Create, a, req.Plan, &resp.State, resp.Identity)
	if a.Stored && resp.Diagnostics.HasError() {
		resp.Diagnostics.AddWarning("Resource is tainted", fmt.Sprintf(
			"%s %s exists and is in the state, but Terraform has marked it as tainted, so the next apply will destroy it and make it again. "+
				"To keep it instead, run `terraform untaint` on its address.", l.typeName(), l.importID(a.Model)))
	}
}

func (l *managedResource[M]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	a := &ApplyCall[M]{
		Call:  &Call{l.Session, tfvalue.Configuration{Raw: req.Config.Raw}, &resp.Diagnostics, resp.Private},
		Prior: tfvalue.DecodeModel[M](ctx, req.State, req.State.Raw, &resp.Diagnostics),
	}
	l.apply(ctx, "update", l.updateOrRecreate, a, req.Plan, &resp.State, resp.Identity)
}

func (l *managedResource[M]) apply(
	ctx context.Context, verb string, do func(context.Context, *ApplyCall[M]) error,
	a *ApplyCall[M], plan tfsdk.Plan, state *tfsdk.State, identity *tfsdk.ResourceIdentity,
) {
	ctx, redact := l.guardSecrets(ctx, a.Diags, a.Raw, state.Raw)
	defer redact()
	a.Model = tfvalue.DecodeModel[M](ctx, *state, plan.Raw, a.Diags)
	if a.Diags.HasError() {
		return
	}
	err := l.within(ctx, verb, plan.Raw, func(ctx context.Context) error { return do(ctx, a) })
	switch {
	case errors.Is(err, workload.ErrExists):
		err = l.suggestImport(a.Model, "Object already exists", err, "It was left as it is. "+
			"If this resource manages it already, remove create_before_destroy, which needs a new name for each replacement. "+
			"Otherwise, to manage it here, import it at this resource's address:")
	case errors.Is(err, workload.ErrUnconfirmed) && a.Prior == nil && !a.Stored:
		err = l.suggestImport(a.Model, "Object may exist", err,
			"The resource is not in the state, yet it may hold GPUs. Apply again. If that finds it, import it at this resource's address:")
	}
	if err == nil || a.Stored {
		// What the plan promised stands, and the next refresh shows where the cluster disagrees.
		state.Raw = tfvalue.UnknownToNull(tfvalue.FillUnknown(plan.Raw, tfvalue.EncodeModel(ctx, *state, a.Model, a.Diags)))
		l.setIdentity(ctx, identity, a.Model)
		l.recordApply(ctx, a, *state)
	}
	tfdiag.Report(a.Diags, fmt.Sprintf("Cannot %s %s %s", verb, l.typeName(), l.importID(a.Model)), a.Raw, err)
}

func (l *managedResource[M]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	r := &StateCall[M]{
		Call:  &Call{Session: l.Session, Diags: &resp.Diagnostics, Private: resp.Private},
		Model: tfvalue.DecodeModel[M](ctx, req.State, req.State.Raw, &resp.Diagnostics),
	}
	ctx, redact := l.guardSecrets(ctx, &resp.Diagnostics, req.State.Raw)
	defer redact()
	r.LoadPrivate(ctx, importingKey, &r.Importing)
	if resp.Diagnostics.HasError() {
		return
	}
	prior := tfvalue.CloneModel(r.Model)
	l.setIdentity(ctx, resp.Identity, r.Model)
	if l.Session.Offline && !r.Importing {
		r.Warn("Not refreshed", "The provider block depends on values that are not known until apply, so changes made outside Terraform are not shown.")
		return
	}

	err := l.Session.RequireCluster()
	if err == nil {
		err = r.recordLeftovers(ctx, l.importID(prior), l.kind.Read(kube.WithCache(ctx), r))
	}
	switch {
	case errors.Is(err, workload.ErrReplaced):
		r.Warn("Object was replaced outside Terraform", fmt.Sprintf(
			"%s %s was deleted, and someone made another of that name. That one is left alone; to manage it, import it.", l.typeName(), l.importID(prior)))
		resp.State.RemoveResource(ctx)
	case errors.Is(err, workload.ErrGone):
		resp.State.RemoveResource(ctx)
	case err != nil:
		tfdiag.Report(&resp.Diagnostics, fmt.Sprintf("Cannot read %s %s", l.typeName(), l.importID(prior)), req.State.Raw, err)
	case !reflect.DeepEqual(prior, r.Model):
		resp.State.Raw = tfvalue.KeepEquivalent(req.State.Raw, tfvalue.EncodeModel(ctx, req.State, r.Model, &resp.Diagnostics))
	}
	if !resp.State.Raw.IsNull() {
		l.recordRefresh(ctx, r)
	}
	if r.Importing {
		r.deletePrivate(ctx, importingKey)
	}
}

func (l *managedResource[M]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	d := &StateCall[M]{
		Call:  &Call{Session: l.Session, Diags: &resp.Diagnostics, Private: resp.Private},
		Model: tfvalue.DecodeModel[M](ctx, req.State, req.State.Raw, &resp.Diagnostics),
	}
	if resp.Diagnostics.HasError() {
		return
	}
	ctx, redact := l.guardSecrets(ctx, &resp.Diagnostics, req.State.Raw)
	defer redact()
	err := l.checkSuccessor(ctx, d)
	if err == nil {
		err = l.within(ctx, "delete", req.State.Raw, func(ctx context.Context) error { return l.kind.Delete(ctx, d) })
	}
	if err == nil {
		l.notesOf(d.Model, d.loadLines(ctx)).remove()
	}
	tfdiag.Report(&resp.Diagnostics, fmt.Sprintf("Cannot delete %s %s", l.typeName(), l.importID(d.Model)), req.State.Raw, err)
}

// within runs an operation under the timeout that the plan or state gives it.
func (l *managedResource[M]) within(ctx context.Context, verb string, values tftypes.Value, do func(context.Context) error) error {
	if err := l.Session.RequireCluster(); err != nil {
		return err
	}
	l.Session.BeginApply()
	timeout := l.kind.Describe().Timeout
	if written, err := time.ParseDuration(tfvalue.Configuration{Raw: values}.Text("timeouts." + verb)); err == nil {
		timeout = written
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s (timeouts.%s)", timeout, verb))
	defer cancel()
	return do(ctx)
}

func (l *managedResource[M]) suggestImport(model *M, summary string, err error, advice string) error {
	return workload.Refuse(summary, fmt.Sprintf("%s\n\n%s\n\n  terraform import '%s.NAME' '%s'", tfdiag.Sentence(err.Error()), advice, l.typeName(), l.importID(model)))
}

func (l *managedResource[M]) importID(model *M) string {
	return strings.Join(l.kind.Identify(model), "/")
}

// key tells an object from those of other types.
func (l *managedResource[M]) key(model *M) string { return l.typeName() + " " + l.importID(model) }

func (l *managedResource[M]) setIdentity(ctx context.Context, identity *tfsdk.ResourceIdentity, model *M) {
	parts := map[string]tftypes.Value{}
	for i, value := range l.kind.Identify(model) {
		parts[l.kind.Describe().Identity[i].Name] = tftypes.NewValue(tftypes.String, value)
	}
	identity.Raw = tftypes.NewValue(identity.Schema.Type().TerraformType(ctx), parts)
}
