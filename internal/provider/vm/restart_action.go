package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/action/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var _ action.ActionWithConfigure = (*restartAction)(nil)

// restartAction is gpu_restart_virtual_machine.
type restartAction struct {
	lifecycle.WithSession
}

// NewRestartAction returns gpu_restart_virtual_machine.
func NewRestartAction() action.Action { return &restartAction{} }

func (*restartAction) Metadata(_ context.Context, _ action.MetadataRequest, resp *action.MetadataResponse) {
	resp.TypeName = lifecycle.ProviderName + "_restart_virtual_machine"
}

func (*restartAction) Schema(_ context.Context, _ action.SchemaRequest, resp *action.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Restarts a running VM of this provider's owner, and waits until it runs again. A restart gives the GPUs up for a moment, " +
			"so it is refused unless the VM will get them back. Terraform only; on OpenTofu, use `restart_trigger`.",
		Attributes: map[string]schema.Attribute{
			"namespace": schema.StringAttribute{Required: true, Validators: tfschema.ValidatedBy(tfschema.CheckName), MarkdownDescription: "The VM's namespace."},
			"name":      schema.StringAttribute{Required: true, Validators: tfschema.ValidatedBy(tfschema.CheckVMName), MarkdownDescription: "The VM's name."},
			"placement": schema.StringAttribute{
				Optional: true, Validators: []validator.String{tfschema.OneOf(placementPack, "scheduler")},
				MarkdownDescription: "As in `gpu_virtual_machine`. Defaults to `pack`.",
			},
			"capacity_check": schema.StringAttribute{
				Optional: true, Validators: []validator.String{tfschema.OneOf(tfschema.CapacityModes...)}, MarkdownDescription: "Overrides the provider's `capacity_check`.",
			},
		},
	}
}

func (a *restartAction) Configure(_ context.Context, req action.ConfigureRequest, _ *action.ConfigureResponse) {
	a.Use(req.ProviderData)
}

func (a *restartAction) Invoke(ctx context.Context, req action.InvokeRequest, resp *action.InvokeResponse) {
	c := &lifecycle.Call{Session: a.Session, Configuration: tfvalue.Configuration{Raw: req.Config.Raw}, Diags: &resp.Diagnostics, Private: lifecycle.NoPrivateState{}}
	ref := workload.Ref{Namespace: c.Text("namespace"), Name: c.Text("name")}
	ctx, cancel := context.WithTimeoutCause(ctx, vmTimeout, fmt.Errorf("timed out after %s", vmTimeout))
	defer cancel()
	err := restart(ctx, c, ref, func(message string) { resp.SendProgress(action.InvokeProgressEvent{Message: message}) })
	tfdiag.Report(&resp.Diagnostics, "Cannot restart "+ref.String(), req.Config.Raw, err)
}

func restart(ctx context.Context, c *lifecycle.Call, ref workload.Ref, progress func(string)) error {
	if err := cmp.Or(c.RequireCluster(), c.RequireOwner()); err != nil {
		return err
	}
	c.BeginApply()
	platform, vm, err := findVM(ctx, c.Cluster, ref)
	switch {
	case err != nil:
		return err
	case vm.Owner != c.Owner:
		return fmt.Errorf("the VM's owner is %q, not %q. Import and apply it here first", vm.Owner, c.Owner)
	case !vm.Running:
		return errors.New("the VM is stopped. Start it with running = true")
	}
	d := driver{Call: c, platform: platform, placement: cmp.Or(c.Text("placement"), placementPack), wait: true, mustFitNow: true}
	change := workload.VMChange{Before: vm, After: vm}
	if err := d.change(ctx, &change, workload.PowerRestart, func() { progress("Restarting " + ref.String()) }); err != nil {
		return err
	}
	progress(ref.String() + " is running")
	return nil
}
