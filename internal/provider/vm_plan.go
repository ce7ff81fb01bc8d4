package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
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

// vmPlanner is one ModifyPlan of a VM.
type vmPlanner struct {
	*planCall[vmModel]
}

func (vmKind) plan(ctx context.Context, call *planCall[vmModel]) error {
	p := vmPlanner{call}
	if p.model == nil {
		return p.planDestroy(ctx)
	}
	if err := p.planOwner(&p.model.Owner); err != nil {
		return err
	}
	if err := p.checkTolerations(tolerationsOf(p.model.Tolerations)); err != nil {
		return err
	}
	if p.prior != nil && p.changed() {
		if causes := p.replacement(); len(causes) > 0 {
			return p.planReplace(ctx, causes)
		}
	}
	if err := p.claimName(ctx, "VM "+p.model.ref().String()); err != nil {
		return err
	}
	if p.prior != nil && p.hasOnlyRemains(ctx) {
		p.remake(append(vmStatusAttributes, "external_address", "volume_names")...)
	}
	if p.prior == nil {
		return p.planCreate(ctx)
	}
	return p.planUpdate(ctx)
}

func (p vmPlanner) planDestroy(ctx context.Context) error {
	if p.prior.DeletionProtection.ValueBool() {
		return protectedError(p.prior)
	}
	if p.inApply() {
		named, _ := p.stored.notes.read(disksNote)
		p.remember(ctx, namedDisksKey, append([]string{}, named...))
		return nil
	}
	if _, err := p.giveUpDisks(ctx, p.stored, "is destroyed", false); err != nil {
		return err
	}
	return p.checkCapacity(ctx, p.cluster, capacity.Change{Prior: p.prior.vm().ID(), Action: capacity.Destroy})
}

func protectedError(m *vmModel) error {
	return &problem{"VM is protected from deletion",
		fmt.Sprintf("%s has deletion_protection = true. To destroy or replace it, first apply deletion_protection = false. "+
			"If it is tainted, run `terraform untaint` before that.", m.ref())}
}

func (p vmPlanner) planCreate(ctx context.Context) error {
	if err := checkName(p.text("name")); err != nil && p.given("name") {
		return workload.Invalid("name", "%v. Only an imported VM may have dots in its name", err)
	}
	if err := p.planPredecessor(ctx); err != nil {
		return err
	}
	if !p.written("running") {
		p.model.Running = types.BoolValue(true)
	}
	if len(p.unknownAmong("name", "namespace")) == 0 {
		p.model.ID = types.StringValue(p.model.ref().String())
	}
	p.settle(vmEmptyByDefault...)
	p.settleAlternatives()

	vm := p.model.vm()
	vm.CloudInit.UserData += userDataOf(p.text("cloud_init_wo"))
	change := capacity.Change{ID: p.plannedID(), Action: capacity.Start}
	if !vm.Running && p.given("running") {
		change.Action = capacity.Stop
	}
	return p.consult(ctx, nil, vm, change)
}

// plannedID has no name while it is unknown, as the ledger wants it.
func (p vmPlanner) plannedID() capacity.ID {
	id := capacity.ID{Kind: capacity.KindVM, Namespace: p.text("namespace"), Name: p.text("name")}
	if id.Namespace == "" {
		id.Name = ""
	}
	return id
}

// settleAlternatives clears what the configuration has replaced by something else, which would otherwise keep its live value.
func (p vmPlanner) settleAlternatives() {
	m := p.model
	p.planSize(&m.InstanceType, &m.CPU, &m.Memory)
	if len(p.unknownAmong("instance_type", "cpu", "memory")) > 0 {
		p.knownAfterApply("instance_type", "cpu", "memory")
	}
	if p.written("cloud_init_wo") {
		m.CloudInit = types.StringNull()
	}
	p.settleDisks()
}

func (p vmPlanner) planUpdate(ctx context.Context) error {
	var notes vmNotes
	p.recall(ctx, vmNotesKey, &notes)
	mayRestart := p.model.UpdatePolicy.ValueString() == policyRestart || len(p.unknownAmong("update_policy")) > 0
	restartDue := notes.Stranded || (notes.RestartPending && mayRestart)
	stored := p.prior.vm()
	change := capacity.Change{ID: stored.ID(), Prior: stored.ID(), Action: capacity.Keep}
	if !p.changed() && p.model.Owner.Equal(p.prior.Owner) && !restartDue {
		return errors.Join(p.claimParts(ctx, p.prior.namer(), stored, stored), p.checkCapacity(ctx, p.cluster, change))
	}
	p.planDefaults(ctx)

	p.settleAlternatives()
	update := newVMChange(p.prior, p.model, p.configuration, notes)
	if err := errors.Join(workload.CheckDiskChanges(update.before, update.after), p.checkBootDiskChange(update)); err != nil {
		return err
	}
	p.expectStatus(update, restartDue)
	p.noteEffects(update)
	if err := p.planDiskChanges(ctx, update); err != nil {
		return err
	}

	var err error
	if change.Action, err = p.action(ctx, update); err != nil {
		return err
	}
	return p.consult(ctx, &update.before, update.after, change)
}

// planDefaults fills in what a new VM would get in place of the lines that have been deleted.
func (p vmPlanner) planDefaults(ctx context.Context) {
	if len(p.deleted) == 0 {
		return
	}
	platform, fresh := unconnectedVMPlatform(p.prior.Platform.ValueString()), *p.model
	fresh.refresh(platform.VMDefaults(fresh.vm()), platform, p.session)
	p.takeDefaults(ctx, &fresh)
	if slices.Contains(p.deleted, "ssh_user") && len(p.unknownAmong("ssh_keys", "instance_profile")) > 0 {
		p.knownAfterApply("ssh_user")
	}
}

// expectStatus must not look at the cluster: apply plans again, and may not then unknow a value.
func (p vmPlanner) expectStatus(update vmChange, restartDue bool) {
	mayChange := func(attributes ...string) bool {
		return update.changes.Has(attributes...) || len(p.unknownAmong(attributes...)) > 0
	}
	if restartDue || update.triggered || mayChange(workload.RestartAttributes...) || mayChange("running", "restart_trigger") {
		p.knownAfterApply(vmStatusAttributes...)
	}
	if mayChange("cloud_init", "cloud_init_wo_version", "ssh_keys", "ssh_user", "eviction_strategy") {
		p.knownAfterApply("restart_required")
	}
	if mayChange("external") {
		p.knownAfterApply("external_address")
	}
}

func (p vmPlanner) noteEffects(update vmChange) {
	if update.changes.Has("cloud_init") {
		p.warn("Cloud-init change does not reach the running system", fmt.Sprintf(
			"The new user data of %s is stored, and the VM is not restarted. A guest that has booted before runs only the modules that run at every boot. "+
				"To run all of it, the VM needs a new boot disk.", update.after.Ref))
	}
	if external := update.after.External; external.Enabled() && len(update.before.External.SourceRanges) > 0 && !p.written("external.source_ranges") && p.written("external") {
		p.warn(fmt.Sprintf("VM %s will be open to every address", update.after.Ref), "Its external no longer has source_ranges, so anyone may connect.")
	}
	if !update.triggered && p.given("restart_trigger") && p.differs("restart_trigger") {
		p.warn("Restart trigger is only recorded", fmt.Sprintf(
			"%s has just been imported, so its first restart_trigger does not restart it. The next change to it does.", update.after.Ref))
	}
}

// action is the update's effect on the room that the VM holds.
func (p vmPlanner) action(ctx context.Context, update vmChange) (capacity.Action, error) {
	status := workload.VMStatus{Node: p.prior.Node.ValueString()}
	if !p.offline {
		platform, live, err := p.readVM(ctx, p.prior)
		if err != nil {
			return 0, err
		}
		status = live.Status
		if power, _ := update.power(status); power == powerLater && !slices.Contains(platform.VMSettings(), policyNextStart) {
			return 0, workload.Invalid("update_policy", `platform %s cannot honour "next_start", as it changes only a VM that is stopped. Write "restart"`, platform.Name())
		}
	}
	power, err := update.power(status)
	if err = cmp.Or(err, update.checkDeletedDisks(status, power)); err != nil {
		return 0, err
	}
	p.noteRestart(update, power, status)
	switch {
	case power == powerLater:
		p.warn("Change waits for the next start", fmt.Sprintf(
			"%s keeps running as it is, and keeps its GPUs. Whether it fits with the new %s is not checked until this provider starts it.",
			update.after.Ref, strings.Join(update.changes.NeedRestart(), " and ")))
		return capacity.Keep, nil
	case power == powerStart, power == powerRestart:
		return capacity.Start, nil
	case power == powerStop:
		return capacity.Stop, nil
	case len(p.unknownAmong(vmClaimAttributes...)) > 0:
		return capacity.Start, nil
	default:
		return capacity.Keep, nil
	}
}

// noteRestart names a VM whose guest the update restarts, or may.
func (p vmPlanner) noteRestart(update vmChange, power power, status workload.VMStatus) {
	ref := update.after.Ref
	unknown := p.unknownAmong("restart_trigger")
	if update.policy == policyRestart {
		unknown = append(unknown, p.unknownAmong(workload.RestartAttributes...)...)
	}
	switch {
	case status.Node == "" || !update.after.Running:
	case power == powerRestart:
		p.warn(fmt.Sprintf("VM %s will restart", ref), "Its guest is shut down and started again, which ends whatever runs in it.")
	case len(unknown) > 0:
		p.warn(fmt.Sprintf("VM %s may restart", ref), fmt.Sprintf("Its %s will not be known until apply. If that differs, the VM restarts.", strings.Join(unknown, " and ")))
	}
}

// consult has the platform check the VM, and the ledger its claim.
func (p vmPlanner) consult(ctx context.Context, before *workload.VM, after workload.VM, change capacity.Change) error {
	notChecked := func(reason string) error {
		if change.Action == capacity.Start {
			change.Action, change.Reason = capacity.Unknown, reason
		}
		return p.checkCapacity(ctx, p.cluster, change)
	}
	if p.offline {
		return p.checkCapacity(ctx, nil, change)
	}
	unknown := p.unknownAmong(vmClaimAttributes...)
	if len(p.unknownAmong("platform", "namespace")) > 0 {
		return notChecked(strings.Join(unknown, " and ") + " is not known until apply")
	}
	platform, err := p.vmPlatform(ctx, p.model.Platform.ValueString())
	if _, absent := errors.AsType[*noPlatformError](err); absent {
		p.obstacles = append(p.obstacles, sentence(err.Error()))
		return notChecked(err.Error()) // this run may yet install one
	}
	if err != nil {
		return err
	}
	p.model.Platform = types.StringValue(platform.Name())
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
	p.notify(plan.Notices...)
	if blocking := p.warnOfMissing(after.Ref, err); blocking != nil {
		return blocking
	}
	switch starts := change.Action == capacity.Start; {
	case starts && plan.Demand.GPUs == nil:
		return notChecked(cmp.Or(plan.Unchecked, "some of its settings are not known until apply"))
	case starts:
		change.Reason = plan.Unchecked
		change.Claim = capacity.Claim{Demand: plan.Demand, Hinted: isHinted(platform, p.model.Placement.ValueString())}
	case before == nil || !maps.Equal(before.GPUs, after.GPUs):
		// It claims nothing now, but its GPU names are still checked.
		change.Claim.Demand = capacity.Demand{GPUs: after.GPUs, Namespace: after.Namespace, Passthrough: true}
	}
	return p.checkCapacity(ctx, p.cluster, change)
}

func (p vmPlanner) checkSettings(platform workload.VMPlatform) error {
	// Without an affinity field, "pack" just has nothing to add.
	excused := []string{"placement", policyNextStart}
	return p.refuseUnsupported(platform.Name(), without(workload.VMSettings, slices.Concat(platform.VMSettings(), excused)))
}
