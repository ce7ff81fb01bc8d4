package admission

import (
	"context"
	"fmt"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// Record adds a planned change to the ledger, and returns its verdict. During apply, whose
// changes have outdated the ledger's snapshot, it gives an empty one.
func (c *Checker) Record(ctx context.Context, asked Policy, change model.Change) (model.Verdict, error) {
	change.Mode = asked.Mode
	c.CoverNamespace(change.Claim.Demand.Namespace)
	if change.Action == model.Start {
		c.Placer.Expect(change.ID, change.Claim)
	}
	if c.client.Applying() {
		return model.Verdict{}, c.checkDuringApply(ctx, asked, change)
	}
	noted := change
	noted.Token = ""
	c.memo.add(ctx, noted)
	return described(c.ledger.Record(ctx, change))
}

// CoverNamespace makes the ledger see a namespace, which is all that a tenant can.
func (c *Checker) CoverNamespace(namespace string) {
	if c.includeNamespace(namespace) {
		c.ledger.Forget()
	}
}

// checkDuringApply is for jobs, as VMs and pools make their own live check just after this call.
// A job may queue for GPUs that this apply has supplied and that have yet to show.
func (c *Checker) checkDuringApply(ctx context.Context, asked Policy, change model.Change) error {
	if change.Action != model.Start || change.ID.Kind != model.KindJob || asked.Mode == model.ModeOff || c.supplied.Load() {
		return nil
	}
	_, err := c.FindRoom(ctx, asked, change.ID, change.Claim)
	return err
}

// RecordSupply is record for a change to what the nodes offer.
func (c *Checker) RecordSupply(ctx context.Context, asked Policy, supply model.Supply) (model.Verdict, error) {
	c.supplied.Store(true)
	if c.client.Applying() {
		return model.Verdict{}, nil // The change itself is about to wait for the GPUs to be idle.
	}
	supply.Mode = asked.Mode
	return described(c.ledger.RecordSupply(ctx, supply))
}

func described(verdict model.Verdict, err error) (model.Verdict, error) {
	if err != nil {
		return verdict, fmt.Errorf("reading the cluster for the capacity check: %w", err)
	}
	return verdict, nil
}
