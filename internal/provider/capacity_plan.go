package provider

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
)

const (
	ledgerTokenKey = "ledger_token"
	// A destroy starts with an ordinary plan, so a refusal blocks it too.
	overrideAdvice = "To go ahead regardless, or to destroy this configuration, set GPU_CAPACITY_CHECK=warn."
	// No setting lets apply take GPUs from running work.
	inUseAdvice = "Stop that work, and apply again. To destroy this configuration and leave the node as it is, " +
		"first take this resource out of the state with `terraform state rm`, and then run `terraform destroy -refresh=false`."
)

// capacityMode is the capacity_check in force for the resource being planned or applied.
func (c *call) capacityMode() capacity.Mode {
	return cmp.Or(c.forcedMode, capacity.Mode(c.text("capacity_check")), c.mode)
}

// checkCapacity records a planned change with the ledger of the cluster that
// has the GPUs, and reports the verdict. It fills in Mode and Token. hosts is nil while offline.
func (c *call) checkCapacity(ctx context.Context, hosts *cluster, change capacity.Change) error {
	change.Mode = c.capacityMode()
	if hosts == nil {
		if change.Action == capacity.Start || change.Action == capacity.Unknown {
			c.notChecked(change.ID.String(), "the provider block depends on values that are not known until apply")
		}
		return nil
	}
	if hosts.mustSee(change.Claim.Demand.Namespace) {
		hosts.ledger.Forget()
	}
	if change.Action == capacity.Start {
		hosts.placer.Expect(change.ID, change.Claim)
	}
	if hosts.applying() {
		return c.checkDuringApply(ctx, hosts, change)
	}
	hosts.memo.note(ctx, change)
	c.recall(ctx, ledgerTokenKey, &change.Token)
	verdict, err := hosts.ledger.Record(ctx, change)
	if verdict.Token != "" {
		c.remember(ctx, ledgerTokenKey, verdict.Token)
	}
	return c.showVerdict(verdict, err)
}

// checkDuringApply stands in for the ledger, whose snapshot apply has outdated.
// VMs and pools make their own live check just after this call. A job may
// queue for GPUs that this apply has supplied and that have yet to show.
func (c *call) checkDuringApply(ctx context.Context, hosts *cluster, change capacity.Change) error {
	if change.Action != capacity.Start || change.ID.Kind != capacity.KindJob || change.Mode == capacity.ModeOff || hosts.supplied.Load() {
		return nil
	}
	_, err := c.findRoom(ctx, hosts, change.ID, change.Claim)
	return err
}

// checkSupply is checkCapacity for a change to what the nodes offer. It fills in Mode.
func (c *call) checkSupply(ctx context.Context, supply capacity.Supply) error {
	if c.supplied.Store(true); c.applying() {
		return nil // The change itself is about to wait for the GPUs to be idle.
	}
	supply.Mode = c.capacityMode()
	return c.showVerdict(c.ledger.RecordSupply(ctx, supply))
}

func (c *call) showVerdict(verdict capacity.Verdict, err error) error {
	if err != nil {
		return fmt.Errorf("reading the cluster for the capacity check: %w", err)
	}
	for _, finding := range verdict.Findings {
		switch {
		case finding.Error && finding.Summary == capacity.SummaryInUse:
			c.diags.AddError(finding.Summary, finding.Detail+"\n\n"+inUseAdvice)
		case finding.Error && finding.GPU != "":
			c.diags.AddAttributeError(path.Root("gpus").AtMapKey(finding.GPU), finding.Summary, finding.Detail+"\n\n"+overrideAdvice)
		case finding.Error:
			c.diags.AddError(finding.Summary, finding.Detail+"\n\n"+overrideAdvice)
		default:
			c.warn(finding.Summary, finding.Detail)
		}
	}
	return nil
}

// notChecked reports work that no ledger can be asked about.
func (c *call) notChecked(what, reason string) {
	detail := fmt.Sprintf("%s was not checked, because %s.", what, reason)
	if mode := c.capacityMode(); mode == capacity.ModeRequire {
		c.diags.AddError(capacity.SummaryNotChecked, detail+` capacity_check is "require".`)
	} else if mode != capacity.ModeOff {
		c.warn(capacity.SummaryNotChecked, detail)
	}
}
