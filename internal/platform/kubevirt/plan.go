package kubevirt

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// planner collects the findings about one change. before is zero for a new VM.
type planner struct {
	*Platform
	before, after workload.VM
	changes       workload.Changes
	// object is the VM as it will be stored, and stored is its template now.
	object *kubevirtv1.VirtualMachine
	stored *kubevirtv1.VirtualMachineInstanceSpec
	// existingClaims are the PVCs that exist already, and so may tie the VM to nodes.
	existingClaims []string
	// keptBoot is the boot disk that comes back to a new VM, if any.
	keptBoot workload.BootDisk
	notices  []workload.Notice
}

// PlanVM implements workload.VMPlatform.
func (p *Platform) PlanVM(ctx context.Context, before *workload.VM, after workload.VM) (workload.VMPlan, error) {
	pl := &planner{Platform: p, after: after, stored: &kubevirtv1.VirtualMachineInstanceSpec{}}
	err := pl.draft(ctx, before)
	if _, missing := errors.AsType[*workload.MissingError](err); err != nil && !missing {
		return workload.VMPlan{}, err
	}
	pl.changes = workload.VMChanges(pl.before, pl.after)
	err = errors.Join(err, pl.checkSize(ctx), pl.checkProfile(ctx), pl.checkDisks(ctx), pl.checkGuest(ctx), pl.checkExternal(ctx))
	plan := workload.VMPlan{Notices: pl.notices}
	// The fault may be only that a value is still unknown, which need not stop the capacity check.
	if after.Running {
		err = errors.Join(err, platform.Estimate(ctx, &plan, p.launchers, p.volumes, pl.object, pl.existingClaims))
	}
	return plan, err
}

// draft starts from the live object, whose devices and rules count even if we do not model them.
func (pl *planner) draft(ctx context.Context, before *workload.VM) (err error) {
	if before == nil {
		if pl.keptBoot, err = pl.keptBootDisk(ctx, pl.after); err != nil {
			return err
		}
		pl.after = withDefaults(withBootDisk(pl.after, pl.keptBoot))
		pl.object, err = pl.newVM(ctx, pl.after)
	} else {
		var live *kubevirtv1.VirtualMachine
		if live, err = pl.vms.GetByUID(ctx, before.Namespace, before.Name, before.UID); err != nil {
			return err
		}
		pl.before, pl.stored, pl.object = *before, specOf(live), live.DeepCopy()
		err = pl.render(ctx, pl.object, pl.before, pl.after)
	}
	for _, volume := range specOf(pl.object).Volumes {
		if claim := launcher.ClaimOf(volume); claim != "" && (before != nil || volume.DataVolume == nil) {
			pl.existingClaims = append(pl.existingClaims, claim)
		}
	}
	return err
}

func (pl *planner) notice(summary, format string, args ...any) {
	pl.notices = append(pl.notices, workload.Notice{Summary: summary, Detail: fmt.Sprintf(format, args...)})
}

func (pl *planner) checkSize(ctx context.Context) error {
	vm := pl.after
	if !pl.changes.Has(workload.DemandAttributes...) && pl.before.UID != "" {
		return nil
	}
	if vm.InstanceType != "" {
		return pl.checkBesideInstanceType(ctx)
	}
	var errs []error
	if vm.Memory.IsZero() {
		errs = append(errs, workload.Invalid("memory", `on kubevirt a VM needs a size. Set instance_type, or cpu and memory, such as memory = "16Gi"`))
	} else if vm.CPU == 0 && (pl.before.UID == "" || pl.changes.Has("instance_type", "cpu")) {
		errs = append(errs, workload.Invalid("cpu", "set cpu beside memory, such as cpu = 4"))
	}
	return errors.Join(append(errs, checkPages("memory", vm.Memory, vm.Hugepages))...)
}

func checkPages(attribute string, memory, page resource.Quantity) error {
	if page.IsZero() || memory.Value()%page.Value() == 0 {
		return nil
	}
	return workload.Invalid(attribute, "%s is not a whole number of %s hugepages", memory.String(), page.String())
}

func (pl *planner) checkBesideInstanceType(ctx context.Context) error {
	vm := pl.after
	if pl.object.Spec.Instancetype == nil {
		return nil // KubeVirt has inlined it
	}
	instanceType, err := pl.launchers.InstanceType(ctx, vm.Namespace, *pl.object.Spec.Instancetype)
	if err != nil {
		return nil //nolint:nilerr // the estimate meets the same error, and knows what it means
	}
	config, err := pl.launchers.Config(ctx)
	errs := []error{err, checkPages("hugepages", instanceType.Memory.Guest, vm.Hugepages)}
	conflict := func(attribute string, conflicts bool, advice string) {
		if conflicts {
			errs = append(errs, workload.Invalid(attribute, "KubeVirt does not take %s beside instance type %s. %s", attribute, vm.InstanceType, advice))
		}
	}
	conflict("gpus", len(instanceType.GPUs) > 0 && len(specOf(pl.object).Domain.Devices.GPUs) > 0, "That type brings its own GPUs, so write gpus = {}.")
	conflict("node_selector", len(instanceType.NodeSelector) > 0 && len(vm.NodeSelector) > 0, "That type selects nodes itself, so write node_selector = {}.")
	conflict("dedicated_cpus", vm.DedicatedCPUs && instanceType.CPU.DedicatedCPUPlacement != nil, "That type decides it itself, so write dedicated_cpus = false.")
	tooOld := config.Version != nil && config.Version.LessThan(version.MajorMinor(1, 7))
	conflict("hugepages", !vm.Hugepages.IsZero() && (tooOld || instanceType.Memory.Hugepages != nil),
		`Write hugepages = "" beside a type that has them, or set cpu and memory instead.`)
	return errors.Join(errs...)
}

// checkGuest says where a change will not reach the guest.
func (pl *planner) checkGuest(ctx context.Context) error {
	if pl.before.UID == "" || !pl.changes.Has("ssh_keys", "ssh_user") || len(pl.before.SSHKeys)+len(pl.after.SSHKeys) == 0 {
		return nil
	}
	instance, running, err := pl.instances.Find(ctx, pl.after.Namespace, pl.after.Name)
	const summary = "SSH keys may not reach the guest"
	switch {
	case pl.after.SSHUser == "":
		pl.notice(summary, "%s got its keys from cloud-init, which reads them only at first boot. Set ssh_user to have the guest agent keep them current.", pl.after.Ref)
	case !running:
	case credentialOf(&instance.Spec, agentKeysSecret(pl.after.Name)) == nil || pl.changes.Has("ssh_user"):
		pl.notice(summary, "The keys of %s reach user %s after its next restart, if the guest runs qemu-guest-agent.", pl.after.Ref, pl.after.SSHUser)
	case !launcher.HasCondition(instance, kubevirtv1.VirtualMachineInstanceAgentConnected):
		pl.notice(summary, "%s has no guest agent connected, so it keeps its old keys until qemu-guest-agent runs in it.", pl.after.Ref)
	}
	return err
}

// HasVM implements workload.VMPlatform.
func (p *Platform) HasVM(ctx context.Context, ref workload.Ref) bool {
	return p.client.Lookup(ctx, launcher.VirtualMachines, ref.Namespace, ref.Name).Exists()
}

// Obstacles implements workload.VMPlatform.
func (p *Platform) Obstacles(ctx context.Context, before, after workload.VM) ([]workload.Notice, error) {
	dependencies := platform.Dependencies{Client: p.client, Disks: kube.VolumeClaims, Networks: platform.NetworkAttachments}
	notices := dependencies.Missing(ctx, before, after)
	var errs []error
	need := func(kind kube.Resource, name string) {
		taken, err := platform.TakenName(ctx, p.client, kind, after, name)
		notices, errs = append(notices, taken...), append(errs, err)
	}
	if hasCloudInit(after) && !hasCloudInit(before) {
		need(kube.Secrets, cloudInitSecret(after.Name))
	}
	if len(after.SSHKeys) > 0 && len(before.SSHKeys) == 0 {
		need(kube.Secrets, bootKeysSecret(after.Name))
		need(kube.Secrets, agentKeysSecret(after.Name))
	}
	if after.External.Enabled() && !before.External.Enabled() {
		need(kube.Services, serviceName(after.Name))
	}
	for _, key := range newDataDisks(before, after) {
		if name := dependentName(after.Name, key); p.client.Lookup(ctx, dataVolumes, after.Namespace, name).Exists() {
			need(dataVolumes, name)
		} else {
			need(kube.VolumeClaims, name)
		}
	}
	return notices, errors.Join(errs...)
}
