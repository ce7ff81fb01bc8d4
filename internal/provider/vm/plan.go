package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var (
	vmStatusAttributes = []string{"status", "node", "ip_addresses", "restart_required"}
	// vmClaimAttributes must be known for a VM's claim to be.
	vmClaimAttributes = append([]string{"namespace", "platform", "running"}, workload.DemandAttributes...)
	// vmEmptyByDefault are the attributes that no platform fills in at create.
	vmEmptyByDefault = []string{
		"gpus", "dedicated_cpus", "hugepages", "data_disks", "cloud_init", "ssh_keys", "networks", "external", "node_selector", "tolerations",
	}
)

// planner is one ModifyPlan of a VM.
type planner struct {
	*lifecycle.PlanCall[Model]
}

func (kind) Plan(ctx context.Context, call *lifecycle.PlanCall[Model]) error {
	p := planner{call}
	if p.Model == nil {
		return p.planDestroy(ctx)
	}
	if err := p.PlanOwner(&p.Model.Owner); err != nil {
		return err
	}
	if err := tfschema.CheckTolerations(p.Configuration, tfschema.TolerationsOf(p.Model.Tolerations)); err != nil {
		return err
	}
	if p.Prior != nil && p.Changed() {
		if causes := p.replacement(); len(causes) > 0 {
			return p.planReplace(ctx, causes)
		}
	}
	if err := p.ClaimName(ctx, "VM "+p.Model.ref().String()); err != nil {
		return err
	}
	if p.Prior != nil && p.HasOnlyLeftovers(ctx) {
		p.PlanRecreate(append(vmStatusAttributes, "external_address", "volume_names")...)
	}
	if p.Prior == nil {
		return p.planCreate(ctx)
	}
	return p.planUpdate(ctx)
}

func (p planner) planDestroy(ctx context.Context) error {
	if p.Prior.DeletionProtection.ValueBool() {
		return protectedError(p.Prior)
	}
	if p.InApply() {
		named, _ := p.Stored.Notes.Read(lifecycle.DisksNote)
		p.StorePrivate(ctx, namedDisksKey, append([]string{}, named...))
		return nil
	}
	if _, err := p.giveUpDisks(ctx, p.Stored, "is destroyed", false); err != nil {
		return err
	}
	return p.CheckCapacity(ctx, p.Cluster, model.Change{Prior: p.Prior.vm().ID(), Action: model.Destroy})
}

func protectedError(m *Model) error {
	return workload.Refuse("VM is protected from deletion",
		fmt.Sprintf("%s has deletion_protection = true. To destroy or replace it, first apply deletion_protection = false. "+
			"If it is tainted, run `terraform untaint` before that.", m.ref()))
}

func (p planner) planCreate(ctx context.Context) error {
	if err := tfschema.CheckName(p.Text("name")); err != nil && p.Given("name") {
		return workload.Invalid("name", "%v. Only an imported VM may have dots in its name", err)
	}
	if err := p.planPredecessor(ctx); err != nil {
		return err
	}
	if !p.Written("running") {
		p.Model.Running = types.BoolValue(true)
	}
	if len(p.UnknownAmong("name", "namespace")) == 0 {
		p.Model.ID = types.StringValue(p.Model.ref().String())
	}
	p.PlanNull(vmEmptyByDefault...)
	p.clearAlternatives()

	vm := p.Model.vm()
	vm.CloudInit.UserData += userDataOf(p.Text("cloud_init_wo"))
	change := model.Change{ID: p.plannedID(), Action: model.Start}
	if !vm.Running && p.Given("running") {
		change.Action = model.Stop
	}
	return p.checkWithPlatform(ctx, nil, vm, change)
}

// plannedID has no name while it is unknown, as the ledger wants it.
func (p planner) plannedID() model.ID {
	id := model.ID{Kind: model.KindVM, Namespace: p.Text("namespace"), Name: p.Text("name")}
	if id.Namespace == "" {
		id.Name = ""
	}
	return id
}

// clearAlternatives clears what the configuration has replaced by something else, which would otherwise keep its live value.
func (p planner) clearAlternatives() {
	m := p.Model
	p.PlanSize(&m.InstanceType, &m.CPU, &m.Memory)
	if len(p.UnknownAmong("instance_type", "cpu", "memory")) > 0 {
		p.KnownAfterApply("instance_type", "cpu", "memory")
	}
	if p.Written("cloud_init_wo") {
		m.CloudInit = types.StringNull()
	}
	p.clearDiskAlternatives()
}

func (p planner) planUpdate(ctx context.Context) error {
	var private privateState
	p.LoadPrivate(ctx, privateKey, &private)
	mayRestart := p.Model.UpdatePolicy.ValueString() == workload.PolicyRestart || len(p.UnknownAmong("update_policy")) > 0
	restartDue := private.Stranded || (private.RestartPending && mayRestart)
	stored := p.Prior.vm()
	change := model.Change{ID: stored.ID(), Prior: stored.ID(), Action: model.Keep}
	if !p.Changed() && p.Model.Owner.Equal(p.Prior.Owner) && !restartDue {
		return errors.Join(p.claimParts(ctx, p.Prior.namer(), stored, stored), p.CheckCapacity(ctx, p.Cluster, change))
	}
	p.planDefaults(ctx)

	p.clearAlternatives()
	update := newVMChange(p.Prior, p.Model, p.Configuration, private)
	if err := errors.Join(workload.CheckDiskChanges(update.Before, update.After), p.checkBootDiskChange(update)); err != nil {
		return err
	}
	p.expectStatus(update, restartDue)
	p.warnOfEffects(update)
	if err := p.planDiskChanges(ctx, update); err != nil {
		return err
	}

	var err error
	if change.Action, err = p.action(ctx, update); err != nil {
		return err
	}
	return p.checkWithPlatform(ctx, &update.Before, update.After, change)
}

// planDefaults fills in what a new VM would get in place of the lines that have been deleted.
func (p planner) planDefaults(ctx context.Context) {
	if len(p.Deleted) == 0 {
		return
	}
	platform, fresh := connection.UnconnectedVMPlatform(p.Prior.Platform.ValueString()), *p.Model
	fresh.refresh(platform.VMDefaults(fresh.vm()), platform, p.Session)
	p.TakeDefaults(ctx, &fresh)
	if slices.Contains(p.Deleted, "ssh_user") && len(p.UnknownAmong("ssh_keys", "instance_profile")) > 0 {
		p.KnownAfterApply("ssh_user")
	}
}

// expectStatus must not look at the cluster: apply plans again, and may not then unknow a value.
func (p planner) expectStatus(update workload.VMChange, restartDue bool) {
	mayChange := func(attributes ...string) bool {
		return update.Changes.Has(attributes...) || len(p.UnknownAmong(attributes...)) > 0
	}
	if restartDue || update.Triggered || mayChange(workload.RestartAttributes...) || mayChange("running", "restart_trigger") {
		p.KnownAfterApply(vmStatusAttributes...)
	}
	if mayChange("cloud_init", "cloud_init_wo_version", "ssh_keys", "ssh_user", "eviction_strategy") {
		p.KnownAfterApply("restart_required")
	}
	if mayChange("external") {
		p.KnownAfterApply("external_address")
	}
}

func (p planner) warnOfEffects(update workload.VMChange) {
	if update.Changes.Has("cloud_init") {
		p.Warn("Cloud-init change does not reach the running system", fmt.Sprintf(
			"The new user data of %s is stored, and the VM is not restarted. A guest that has booted before runs only the modules that run at every boot. "+
				"To run all of it, the VM needs a new boot disk.", update.After.Ref))
	}
	if external := update.After.External; external.Enabled() && len(update.Before.External.SourceRanges) > 0 && !p.Written("external.source_ranges") && p.Written("external") {
		p.Warn(fmt.Sprintf("VM %s will be open to every address", update.After.Ref), "Its external no longer has source_ranges, so anyone may connect.")
	}
	if !update.Triggered && p.Given("restart_trigger") && p.Differs("restart_trigger") {
		p.Warn("Restart trigger is only recorded", fmt.Sprintf(
			"%s has just been imported, so its first restart_trigger does not restart it. The next change to it does.", update.After.Ref))
	}
}

// action is the update's effect on the room that the VM holds.
func (p planner) action(ctx context.Context, update workload.VMChange) (model.Action, error) {
	status := workload.VMStatus{Node: p.Prior.Node.ValueString()}
	if !p.Offline {
		platform, live, err := readVM(ctx, p.Cluster, p.Prior)
		if err != nil {
			return 0, err
		}
		status = live.Status
		if power, _ := update.Power(status); power == workload.PowerLater && !slices.Contains(platform.VMSettings(), workload.PolicyNextStart) {
			return 0, workload.Invalid("update_policy", `platform %s cannot honour "next_start", as it changes only a VM that is stopped. Write "restart"`, platform.Name())
		}
	}
	power, err := update.Power(status)
	err = cmp.Or(err, update.CheckDeletedDisks(status, power))
	if err != nil {
		return 0, err
	}
	p.warnOfRestart(update, power, status)
	switch {
	case power == workload.PowerLater:
		p.Warn("Change waits for the next start", fmt.Sprintf(
			"%s keeps running as it is, and keeps its GPUs. Whether it fits with the new %s is not checked until this provider starts it.",
			update.After.Ref, strings.Join(update.Changes.NeedRestart(), " and ")))
		return model.Keep, nil
	case power == workload.PowerStart, power == workload.PowerRestart:
		return model.Start, nil
	case power == workload.PowerStop:
		return model.Stop, nil
	case len(p.UnknownAmong(vmClaimAttributes...)) > 0:
		return model.Start, nil
	default:
		return model.Keep, nil
	}
}

// warnOfRestart names a VM whose guest the update restarts, or may.
func (p planner) warnOfRestart(update workload.VMChange, power workload.Power, status workload.VMStatus) {
	ref := update.After.Ref
	unknown := p.UnknownAmong("restart_trigger")
	if update.Policy == workload.PolicyRestart {
		unknown = append(unknown, p.UnknownAmong(workload.RestartAttributes...)...)
	}
	switch {
	case status.Node == "" || !update.After.Running:
	case power == workload.PowerRestart:
		p.Warn(fmt.Sprintf("VM %s will restart", ref), "Its guest is shut down and started again, which ends whatever runs in it.")
	case len(unknown) > 0:
		p.Warn(fmt.Sprintf("VM %s may restart", ref), fmt.Sprintf("Its %s will not be known until apply. If that differs, the VM restarts.", strings.Join(unknown, " and ")))
	}
}

// checkWithPlatform has the platform check the VM, and the ledger its claim.
func (p planner) checkWithPlatform(ctx context.Context, before *workload.VM, after workload.VM, change model.Change) error {
	notChecked := func(reason string) error {
		if change.Action == model.Start {
			change.Action, change.Reason = model.Unknown, reason
		}
		return p.CheckCapacity(ctx, p.Cluster, change)
	}
	if p.Offline {
		return p.CheckCapacity(ctx, nil, change)
	}
	unknown := p.UnknownAmong(vmClaimAttributes...)
	if len(p.UnknownAmong("platform", "namespace")) > 0 {
		return notChecked(strings.Join(unknown, " and ") + " is not known until apply")
	}
	platform, err := vmPlatform(ctx, p.Cluster, p.Model.Platform.ValueString())
	if _, absent := errors.AsType[*connection.NoPlatformError](err); absent {
		p.Obstacles = append(p.Obstacles, tfdiag.Sentence(err.Error()))
		return notChecked(err.Error()) // this run may yet install one
	}
	if err != nil {
		return err
	}
	p.Model.Platform = types.StringValue(platform.Name())
	if err := p.checkSettings(platform); err != nil {
		return err
	}
	if err := p.checkSurroundings(ctx, platform, *cmp.Or(before, &workload.VM{}), after); err != nil {
		return err
	}
	if len(unknown) > 0 {
		return notChecked(strings.Join(unknown, " and ") + " is not known until apply")
	}

	plan, err := platform.PlanVM(ctx, before, after)
	p.WarnAll(plan.Notices...)
	if blocking := p.WarnOfMissing(after.Ref, err); blocking != nil {
		return blocking
	}
	switch starts := change.Action == model.Start; {
	case starts && plan.Demand.GPUs == nil:
		return notChecked(cmp.Or(plan.Unchecked, "some of its settings are not known until apply"))
	case starts:
		change.Reason = plan.Unchecked
		change.Claim = model.Claim{Demand: plan.Demand, Hinted: isHinted(platform, p.Model.Placement.ValueString())}
	case before == nil || !maps.Equal(before.GPUs, after.GPUs):
		// It claims nothing now, but its GPU names are still checked.
		change.Claim.Demand = model.Demand{GPUs: after.GPUs, Namespace: after.Namespace, Passthrough: true}
	}
	return p.CheckCapacity(ctx, p.Cluster, change)
}

func (p planner) checkSettings(platform workload.VMPlatform) error {
	// Without an affinity field, "pack" just has nothing to add.
	excused := []string{"placement", workload.PolicyNextStart}
	return p.RefuseUnsupported(platform.Name(), workload.Without(workload.VMSettings, slices.Concat(platform.VMSettings(), excused)))
}
