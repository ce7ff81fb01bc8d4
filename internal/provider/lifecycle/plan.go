package lifecycle

import (
	"cmp"
	"context"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
)

// destroyAdvice follows a refusal to change an object, because a destroy starts with an ordinary plan.
const destroyAdvice = "If you are destroying this configuration, `terraform destroy -refresh=false` skips this check."

func (l *managedResource[M]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	ctx, redact := l.guardSecrets(ctx, &resp.Diagnostics, req.Config.Raw, req.State.Raw)
	defer redact()
	p := l.newPlanCall(ctx, req, resp)
	if resp.Diagnostics.HasError() {
		return
	}
	proposed := tfvalue.CloneModel(p.Model)
	err := cmp.Or(l.Session.ConnectErr, p.requireRead(ctx))
	if err == nil {
		err = l.plan(kube.WithCache(ctx), p)
	}
	if p.Model != nil && (p.Stored != nil || p.Predecessor != nil) && !p.stoppedLate && !p.InApply() {
		tfdiag.ReportWithAdvice(&resp.Diagnostics, "Cannot plan "+l.typeName(), req.Config.Raw, err, destroyAdvice)
	} else {
		tfdiag.Report(&resp.Diagnostics, "Cannot plan "+l.typeName(), req.Config.Raw, err)
	}
	if p.Model == nil || resp.Diagnostics.HasError() {
		return
	}

	resp.Plan.Raw, resp.RequiresReplace = p.planRaw, p.replaceFor
	if !reflect.DeepEqual(proposed, p.Model) {
		modelRaw := tfvalue.EncodeModel(ctx, req.State, p.Model, &resp.Diagnostics)
		resp.Plan.Raw = p.overlay.Apply("", p.planRaw, req.Config.Raw, tfvalue.UnknownToNull(modelRaw))
	} else if len(p.overlay.Unknown)+len(p.overlay.Null) > 0 {
		resp.Plan.Raw = p.overlay.Apply("", p.planRaw, req.Config.Raw, tfvalue.UnknownToNull(p.planRaw))
	}
	if p.Stored != nil {
		p.noteLines(resp.Plan.Raw)
	}
}

func (l *managedResource[M]) newPlanCall(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) *PlanCall[M] {
	p := &PlanCall[M]{
		Call:       &Call{l.Session, tfvalue.Configuration{Raw: req.Config.Raw}, &resp.Diagnostics, resp.Private},
		like:       req.State,
		writtenRaw: req.Config.Raw,
		priorRaw:   req.State.Raw,
		planRaw:    req.Plan.Raw,
		Prior:      tfvalue.DecodeModel[M](ctx, req.State, req.State.Raw, &resp.Diagnostics),
	}
	if p.Prior != nil {
		p.Stored = l.existingOf(p.Prior, p.loadLines(ctx))
	}
	if p.Prior != nil && !req.Plan.Raw.IsNull() {
		p.planRaw = tfvalue.KeepUnset(req.Plan.Raw, req.Config.Raw, req.State.Raw)
		p.undoDeletedLines(l.kind.Describe().KeptWhenDeleted)
	}
	if p.Prior != nil && !p.Changed() {
		p.Model = tfvalue.CloneModel(p.Prior)
	} else {
		p.Model = tfvalue.DecodeModel[M](ctx, req.State, tfvalue.FillUnknown(p.planRaw, req.State.Raw), &resp.Diagnostics)
	}
	return p
}

// plan asks the kind, and holds every kind to the same rules for a replacement.
func (l *managedResource[M]) plan(ctx context.Context, p *PlanCall[M]) error {
	switch {
	case p.Model == nil:
		return l.planEnd(ctx, p)
	case p.Prior == nil:
		p.Predecessor = l.findPredecessor(ctx, p)
		return l.planNew(ctx, p)
	}
	// Under -replace this call looks like any other, and only the token leads from it to the next.
	l.Session.planned.Store(p.Token(ctx, ClaimTokenKey), p.Stored)
	err := l.kind.Plan(ctx, p)
	if len(p.replaceFor) == 0 {
		l.warnOfUndecided(p)
		return err
	}
	if err := cmp.Or(l.refuseLateReplacement(p), err); err != nil {
		return err
	}
	return l.planNew(ctx, p.successorCall(ctx))
}
