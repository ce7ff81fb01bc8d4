package lifecycle

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/gpuplan/terraform-provider-gpu/internal/admission"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
)

const (
	ledgerTokenKey = "ledger_token"
	// A destroy starts with an ordinary plan, so a refusal blocks it too.
	overrideAdvice = "To go ahead regardless, or to destroy this configuration, set GPU_CAPACITY_CHECK=warn."
	// InUseAdvice follows a refusal to touch busy GPUs. No setting lets apply take GPUs from running work.
	InUseAdvice = "Stop that work, and apply again. To destroy this configuration and leave the node as it is, " +
		"first take this resource out of the state with `terraform state rm`, and then run `terraform destroy -refresh=false`."
)

// CapacityMode is the capacity_check in force for the resource being planned or applied.
func (c *Call) CapacityMode() model.Mode {
	return cmp.Or(c.ForcedMode, model.Mode(c.Text("capacity_check")), c.Mode)
}

// CapacityPolicy is CapacityMode, with this call's warnings.
func (c *Call) CapacityPolicy() admission.Policy {
	return admission.Policy{Mode: c.CapacityMode(), Warn: c.Warn}
}

// CheckCapacity records a planned change with the cluster that has the GPUs, and reports the verdict. hosts is nil while offline.
func (c *Call) CheckCapacity(ctx context.Context, hosts *connection.Cluster, change model.Change) error {
	if hosts == nil {
		if change.Action == model.Start || change.Action == model.Unknown {
			c.reportNotChecked(change.ID.String(), "the provider block depends on values that are not known until apply")
		}
		return nil
	}
	c.LoadPrivate(ctx, ledgerTokenKey, &change.Token)
	verdict, err := hosts.Admission.Record(ctx, c.CapacityPolicy(), change)
	if verdict.Token != "" {
		c.StorePrivate(ctx, ledgerTokenKey, verdict.Token)
	}
	return c.showVerdict(verdict, err)
}

// CheckSupply is CheckCapacity for a change to what the nodes offer.
func (c *Call) CheckSupply(ctx context.Context, supply model.Supply) error {
	return c.showVerdict(c.Cluster.Admission.RecordSupply(ctx, c.CapacityPolicy(), supply))
}

func (c *Call) showVerdict(verdict model.Verdict, err error) error {
	if err != nil {
		return err
	}
	for _, finding := range verdict.Findings {
		switch {
		case finding.Error && finding.Summary == model.SummaryInUse:
			c.Diags.AddError(finding.Summary, finding.Detail+"\n\n"+InUseAdvice)
		case finding.Error && finding.GPU != "":
			c.Diags.AddAttributeError(path.Root("gpus").AtMapKey(finding.GPU), finding.Summary, finding.Detail+"\n\n"+overrideAdvice)
		case finding.Error:
			c.Diags.AddError(finding.Summary, finding.Detail+"\n\n"+overrideAdvice)
		default:
			c.Warn(finding.Summary, finding.Detail)
		}
	}
	return nil
}

// reportNotChecked reports work that no ledger can be asked about.
func (c *Call) reportNotChecked(what, reason string) {
	detail := fmt.Sprintf("%s was not checked, because %s.", what, reason)
	if mode := c.CapacityMode(); mode == model.ModeRequire {
		c.Diags.AddError(model.SummaryNotChecked, detail+` capacity_check is "require".`)
	} else if mode != model.ModeOff {
		c.Warn(model.SummaryNotChecked, detail)
	}
}
