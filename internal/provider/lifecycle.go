package provider

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// kind is what is particular to one resource type; lifecycle does the rest. M is
// its model: framework types for scalars, plain maps, slices and struct
// pointers for the rest, and a field `Timeouts timeouts.Value`.
type kind[M any] interface {
	describe() description
	// schema has timeoutsAttribute under "timeouts".
	schema(ctx context.Context) schema.Schema

	// identify returns the values of description.identity, and importAs puts them into an empty model.
	identify(model *M) []string
	importAs(identity []string, model *M) error

	// validate checks attributes against each other, without the cluster.
	validate(config configuration) error
	plan(ctx context.Context, p *planCall[M]) error
	create(ctx context.Context, a *applyCall[M]) error
	// read fails with workload.ErrGone or ErrReplaced to drop the resource from state.
	read(ctx context.Context, r *stateCall[M]) error
	update(ctx context.Context, a *applyCall[M]) error
	delete(ctx context.Context, d *stateCall[M]) error
}

type description struct {
	// name follows "gpu_".
	name string
	// identity lists the parts of the import ID, which joins them with "/". The last may hold slashes.
	identity []identityPart
	// mutableIdentity lets an update change the identity.
	mutableIdentity bool
	// timeout is the default for create, update and delete.
	timeout time.Duration
	// keptWhenDeleted lists the attributes that keep their live values when their lines are deleted.
	keptWhenDeleted []string
	// secrets lists the attributes whose values no message may repeat.
	secrets []string
}

// lifecycle is the framework's resource for a kind.
type lifecycle[M any] struct {
	withSession
	kind kind[M]
}

var (
	_ resource.ResourceWithConfigure      = (*lifecycle[struct{}])(nil)
	_ resource.ResourceWithValidateConfig = (*lifecycle[struct{}])(nil)
	_ resource.ResourceWithModifyPlan     = (*lifecycle[struct{}])(nil)
	_ resource.ResourceWithImportState    = (*lifecycle[struct{}])(nil)
	_ resource.ResourceWithIdentity       = (*lifecycle[struct{}])(nil)
)

func resourceOf[M any](k kind[M]) func() resource.Resource {
	return func() resource.Resource { return &lifecycle[M]{kind: k} }
}

func timeoutsAttribute(ctx context.Context, fallback time.Duration) schema.Attribute {
	describe := func(verb string) string {
		return fmt.Sprintf("How long to %s, such as `90s` or `2h`. Defaults to `%.0fm`.", verb, fallback.Minutes())
	}
	attribute, _ := timeouts.Attributes(ctx, timeouts.Opts{
		Create: true, CreateDescription: describe("wait for a create"),
		Update: true, UpdateDescription: describe("wait for an update"),
		Delete: true, DeleteDescription: describe("wait for a delete"),
	}).(schema.SingleNestedAttribute)
	attribute.MarkdownDescription = "Limits on how long apply waits. A change touches nothing in the cluster."
	return attribute
}

func (l *lifecycle[M]) typeName() string { return typeName + "_" + l.kind.describe().name }

func (l *lifecycle[M]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = l.typeName()
	resp.ResourceBehavior.MutableIdentity = l.kind.describe().mutableIdentity
}

func (l *lifecycle[M]) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = l.kind.schema(ctx)
}

func (l *lifecycle[M]) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	l.use(req.ProviderData)
}

func (l *lifecycle[M]) ValidateConfig(_ context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	config := configuration{req.Config.Raw}
	err := errors.Join(config.oversized(), config.checkTimeouts(), l.kind.validate(config))
	report(&resp.Diagnostics, "Invalid "+l.typeName(), config.raw, err)
}

func (l *lifecycle[M]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	a := &applyCall[M]{call: call{l.session, configuration{req.Config.Raw}, &resp.Diagnostics, resp.Private}}
	l.apply(ctx, "create", l.kind.create, a, req.Plan, &resp.State, resp.Identity)
	if a.stored && resp.Diagnostics.HasError() {
		resp.Diagnostics.AddWarning("Resource is tainted", fmt.Sprintf(
			"%s %s exists and is in the state, but Terraform has marked it as tainted, so the next apply will destroy it and make it again. "+
				"To keep it instead, run `terraform untaint` on its address.", l.typeName(), l.importID(a.model)))
	}
}

func (l *lifecycle[M]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	a := &applyCall[M]{
		call:  call{l.session, configuration{req.Config.Raw}, &resp.Diagnostics, resp.Private},
		prior: decodeModel[M](ctx, req.State, req.State.Raw, &resp.Diagnostics),
	}
	l.apply(ctx, "update", l.updateOrRemake, a, req.Plan, &resp.State, resp.Identity)
}

func (l *lifecycle[M]) apply(
	ctx context.Context, verb string, do func(context.Context, *applyCall[M]) error,
	a *applyCall[M], plan tfsdk.Plan, state *tfsdk.State, identity *tfsdk.ResourceIdentity,
) {
	ctx, redact := l.guardSecrets(ctx, a.diags, a.raw, state.Raw)
	defer redact()
	a.model = decodeModel[M](ctx, *state, plan.Raw, a.diags)
	if a.diags.HasError() {
		return
	}
	err := l.within(ctx, verb, plan.Raw, func(ctx context.Context) error { return do(ctx, a) })
	switch {
	case errors.Is(err, workload.ErrExists):
		err = l.suggestImport(a.model, "Object already exists", err, "It was left as it is. "+
			"If this resource manages it already, remove create_before_destroy, which needs a new name for each replacement. "+
			"Otherwise, to manage it here, import it at this resource's address:")
	case errors.Is(err, workload.ErrUnconfirmed) && a.prior == nil && !a.stored:
		err = l.suggestImport(a.model, "Object may exist", err,
			"The resource is not in the state, yet it may hold GPUs. Apply again. If that finds it, import it at this resource's address:")
	}
	if err == nil || a.stored {
		// What the plan promised stands, and the next refresh shows where the cluster disagrees.
		state.Raw = unknownToNull(fillUnknown(plan.Raw, encodeModel(ctx, *state, a.model, a.diags)))
		l.setIdentity(ctx, identity, a.model)
		l.recordApply(ctx, a, *state)
	}
	report(a.diags, fmt.Sprintf("Cannot %s %s %s", verb, l.typeName(), l.importID(a.model)), a.raw, err)
}

func (l *lifecycle[M]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	r := &stateCall[M]{
		call:  call{session: l.session, diags: &resp.Diagnostics, private: resp.Private},
		model: decodeModel[M](ctx, req.State, req.State.Raw, &resp.Diagnostics),
	}
	ctx, redact := l.guardSecrets(ctx, &resp.Diagnostics, req.State.Raw)
	defer redact()
	r.recall(ctx, importingKey, &r.importing)
	if resp.Diagnostics.HasError() {
		return
	}
	prior := *r.model
	l.setIdentity(ctx, resp.Identity, r.model)
	if l.session.offline && !r.importing {
		r.warn("Not refreshed", "The provider block depends on values that are not known until apply, so changes made outside Terraform are not shown.")
		return
	}

	err := l.session.requireCluster()
	if err == nil {
		err = r.noteRemains(ctx, l.importID(&prior), l.kind.read(kube.WithCache(ctx), r))
	}
	switch {
	case errors.Is(err, workload.ErrReplaced):
		r.warn("Object was replaced outside Terraform", fmt.Sprintf(
			"%s %s was deleted, and someone made another of that name. That one is left alone; to manage it, import it.", l.typeName(), l.importID(&prior)))
		resp.State.RemoveResource(ctx)
	case errors.Is(err, workload.ErrGone):
		resp.State.RemoveResource(ctx)
	case err != nil:
		report(&resp.Diagnostics, fmt.Sprintf("Cannot read %s %s", l.typeName(), l.importID(&prior)), req.State.Raw, err)
	case !reflect.DeepEqual(&prior, r.model):
		resp.State.Raw = keepEquivalent(req.State.Raw, encodeModel(ctx, req.State, r.model, &resp.Diagnostics))
	}
	if !resp.State.Raw.IsNull() {
		l.recordRefresh(ctx, r)
	}
	if r.importing {
		r.forget(ctx, importingKey)
	}
}

func (l *lifecycle[M]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	d := &stateCall[M]{
		call:  call{session: l.session, diags: &resp.Diagnostics, private: resp.Private},
		model: decodeModel[M](ctx, req.State, req.State.Raw, &resp.Diagnostics),
	}
	if resp.Diagnostics.HasError() {
		return
	}
	ctx, redact := l.guardSecrets(ctx, &resp.Diagnostics, req.State.Raw)
	defer redact()
	err := l.checkSuccessor(ctx, d)
	if err == nil {
		err = l.within(ctx, "delete", req.State.Raw, func(ctx context.Context) error { return l.kind.delete(ctx, d) })
	}
	if err == nil {
		l.notesOf(d.model, d.recallLines(ctx)).remove()
	}
	report(&resp.Diagnostics, fmt.Sprintf("Cannot delete %s %s", l.typeName(), l.importID(d.model)), req.State.Raw, err)
}

// within runs an operation under the timeout that the plan or state gives it.
func (l *lifecycle[M]) within(ctx context.Context, verb string, values tftypes.Value, do func(context.Context) error) error {
	if err := l.session.requireCluster(); err != nil {
		return err
	}
	timeout := l.kind.describe().timeout
	if written, err := time.ParseDuration(configuration{values}.text("timeouts." + verb)); err == nil {
		timeout = written
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s (timeouts.%s)", timeout, verb))
	defer cancel()
	return do(ctx)
}

func (l *lifecycle[M]) suggestImport(model *M, summary string, err error, advice string) error {
	return &problem{summary, fmt.Sprintf("%s\n\n%s\n\n  terraform import '%s.NAME' '%s'", sentence(err.Error()), advice, l.typeName(), l.importID(model))}
}

func (l *lifecycle[M]) importID(model *M) string { return strings.Join(l.kind.identify(model), "/") }

// key tells an object from those of other types.
func (l *lifecycle[M]) key(model *M) string { return l.typeName() + " " + l.importID(model) }

func (l *lifecycle[M]) setIdentity(ctx context.Context, identity *tfsdk.ResourceIdentity, model *M) {
	parts := map[string]tftypes.Value{}
	for i, value := range l.kind.identify(model) {
		parts[l.kind.describe().identity[i].name] = tftypes.NewValue(tftypes.String, value)
	}
	identity.Raw = tftypes.NewValue(identity.Schema.Type().TerraformType(ctx), parts)
}
