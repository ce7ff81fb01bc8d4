package provider

import (
	"cmp"
	"context"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// destroyAdvice follows a refusal to change an object, because a destroy starts with an ordinary plan.
const destroyAdvice = "If you are destroying this configuration, `terraform destroy -refresh=false` skips this check."

func (l *lifecycle[M]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	ctx, redact := l.guardSecrets(ctx, &resp.Diagnostics, req.Config.Raw, req.State.Raw)
	defer redact()
	p := l.newPlanCall(ctx, req, resp)
	if resp.Diagnostics.HasError() {
		return
	}
	var proposed M
	if p.model != nil {
		proposed = *p.model
	}
	err := cmp.Or(l.session.connectErr, p.requireRead(ctx))
	if err == nil {
		err = l.plan(kube.WithCache(ctx), p)
	}
	if p.model != nil && (p.stored != nil || p.predecessor != nil) && !p.stoppedLate && !p.inApply() {
		reportWithAdvice(&resp.Diagnostics, "Cannot plan "+l.typeName(), req.Config.Raw, err, destroyAdvice)
	} else {
		report(&resp.Diagnostics, "Cannot plan "+l.typeName(), req.Config.Raw, err)
	}
	if p.model == nil || resp.Diagnostics.HasError() {
		return
	}

	resp.Plan.Raw, resp.RequiresReplace = p.planRaw, p.replaceFor
	if !reflect.DeepEqual(&proposed, p.model) {
		modelRaw := encodeModel(ctx, req.State, p.model, &resp.Diagnostics)
		resp.Plan.Raw = p.overlay.apply("", p.planRaw, req.Config.Raw, unknownToNull(modelRaw))
	} else if len(p.overlay.unknown)+len(p.overlay.settled) > 0 {
		resp.Plan.Raw = p.overlay.apply("", p.planRaw, req.Config.Raw, unknownToNull(p.planRaw))
	}
	if p.stored != nil {
		p.noteLines(resp.Plan.Raw)
	}
}

func (l *lifecycle[M]) newPlanCall(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) *planCall[M] {
	p := &planCall[M]{
		call:       call{l.session, configuration{req.Config.Raw}, &resp.Diagnostics, resp.Private},
		like:       req.State,
		writtenRaw: req.Config.Raw,
		priorRaw:   req.State.Raw,
		planRaw:    req.Plan.Raw,
		prior:      decodeModel[M](ctx, req.State, req.State.Raw, &resp.Diagnostics),
	}
	if p.prior != nil {
		p.stored = l.existingOf(p.prior, p.recallLines(ctx))
	}
	if p.prior != nil && !req.Plan.Raw.IsNull() {
		p.planRaw = keepUnset(req.Plan.Raw, req.Config.Raw, req.State.Raw)
		p.undoDeletedLines(l.kind.describe().keptWhenDeleted)
	}
	if p.prior != nil && !p.changed() {
		p.model = new(*p.prior)
	} else {
		p.model = decodeModel[M](ctx, req.State, fillUnknown(p.planRaw, req.State.Raw), &resp.Diagnostics)
	}
	return p
}

// plan asks the kind, and holds every kind to the same rules for a replacement.
func (l *lifecycle[M]) plan(ctx context.Context, p *planCall[M]) error {
	switch {
	case p.model == nil:
		return l.planEnd(ctx, p)
	case p.prior == nil:
		p.predecessor = l.findPredecessor(ctx, p)
		return l.planNew(ctx, p)
	}
	// Under -replace this call looks like any other, and only the token leads from it to the next.
	l.session.planned.Store(p.token(ctx, claimTokenKey), p.stored)
	err := l.kind.plan(ctx, p)
	if len(p.replaceFor) == 0 {
		l.noteUndecided(p)
		return err
	}
	if err := cmp.Or(l.refuseLateReplacement(p), err); err != nil {
		return err
	}
	return l.planNew(ctx, p.successorCall(ctx))
}
