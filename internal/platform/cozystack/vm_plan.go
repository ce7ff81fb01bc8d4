package cozystack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/spelling"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// planner collects the findings about one change. before is zero for a new VM.
type planner struct {
	*Platform
	before, after workload.VM
	changes       workload.Changes
	// object is the live VM, or the draft of a new one.
	object stored
	// was and will are the VM's disks, and replacing those of a VM that has its name now.
	was, will, replacing platform.Attachments
	notices              []workload.Notice
}

// PlanVM implements workload.VMPlatform.
func (p *Platform) PlanVM(ctx context.Context, before *workload.VM, after workload.VM) (workload.VMPlan, error) {
	pl := &planner{Platform: p, after: p.disks.Resolve(ctx, after)}
	if err := pl.load(ctx, before); err != nil {
		return workload.VMPlan{}, err
	}
	pl.changes = workload.VMChanges(pl.before, pl.after)
	notices, err := p.checkShape(ctx, pl.changes, pl.after)
	pl.notices = notices
	err = errors.Join(pl.checkKind(), err, pl.checkBootSource(ctx), pl.checkDisks(ctx), pl.checkNetwork(ctx))
	pl.checkGuest()
	plan := workload.VMPlan{Notices: pl.notices}
	if after.Running {
		err = errors.Join(err, platform.Estimate(ctx, &plan, p.launchers, p.volumes, pl.rendered(), pl.claims()))
	}
	return plan, err
}

func (pl *planner) load(ctx context.Context, before *workload.VM) (err error) {
	if before != nil {
		pl.before = pl.disks.Resolve(ctx, *before)
		pl.object, err = pl.findVM(ctx, before.Ref, before.UID)
		if err == nil {
			pl.was = pl.object.attachments()
			pl.will = pl.was.Changed(pl.before, pl.after)
		}
		return err
	}
	g, err := pl.generation(ctx)
	if err != nil {
		return err
	}
	if pl.after, err = pl.disks.NameBootDisk(ctx, vmWithDefaults(pl.after, g)); err != nil {
		return err
	}
	pl.object, pl.will = pl.draft(g, pl.after)
	if pl.object.isVirtualMachine() {
		return nil
	}
	if pl.client.Lookup(ctx, vmInstances, pl.after.Namespace, pl.after.Name) == kube.Absent {
		return nil
	}
	other, found, err := pl.object.api.FindOwned(ctx, pl.after.Namespace, pl.after.Name)
	if found {
		pl.replacing = pl.object.at(other).attachments()
	}
	return err
}

func (pl *planner) isNew() bool { return pl.before.UID == "" }

func (pl *planner) notice(summary, format string, args ...any) {
	pl.notices = append(pl.notices, workload.Notice{Summary: summary, Detail: fmt.Sprintf(format, args...)})
}

// rendered is the VM that the chart will make, which states its memory as a request.
func (pl *planner) rendered() *kubevirtv1.VirtualMachine {
	s := sizeOfVM(pl.after)
	vm := kubeVirtVM(pl.after.Namespace, s, pl.after.GPUs)
	spec := &vm.Spec.Template.Spec
	spec.Domain.Devices.Interfaces = []kubevirtv1.Interface{*kubevirtv1.DefaultBridgeNetworkInterface()}
	if s.instanceType == "" {
		spec.Domain.Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: s.memory}
		spec.Domain.CPU.Model = pl.object.Spec.CPUModel
	}
	return vm
}

// claims names the volumes that exist already, and so may tie the VM to nodes.
func (pl *planner) claims() (names []string) {
	if pl.object.isVirtualMachine() && !pl.isNew() {
		return []string{pl.object.release()}
	}
	for _, a := range pl.will {
		if !pl.isNew() || !a.Tied {
			names = append(names, releaseOf(vmDisks, a.Disk))
		}
	}
	return names
}

// checkKind refuses what the kind that holds the VM cannot do.
func (pl *planner) checkKind() error {
	const advice = "Only a new VM can, which is then made as a VMInstance."
	switch {
	case pl.isNew():
		return checkName("name", pl.object.api.Resource, pl.after.Name)
	case !pl.object.isVirtualMachine():
		return nil
	case !pl.after.Running:
		return workload.Invalid("running", "%s is a Cozystack VirtualMachine, whose chart ignores running = false. %s", pl.after.Ref, advice)
	case pl.after.BootDisk.Keep:
		return workload.Invalid("boot_disk.delete_with_vm", "%s is a Cozystack VirtualMachine, whose disk always goes with it. %s", pl.after.Ref, advice)
	case len(pl.after.DataDisks) > 0:
		return workload.Invalid("data_disks", "%s is a Cozystack VirtualMachine, which cannot have data_disks. %s", pl.after.Ref, advice)
	}
	return nil
}

// checkShape is also for apply, as plan lets an instance type or a profile pass that is yet to be made.
func (p *Platform) checkShape(ctx context.Context, changes workload.Changes, vm workload.VM) ([]workload.Notice, error) {
	if !changes.Has(workload.DemandAttributes...) {
		return nil, nil
	}
	s := sizeOfVM(vm)
	if err := s.validate(); err != nil {
		return nil, err
	}
	notices, err := p.checkSize(ctx, vm.Ref, s, vm.GPUs)
	if vm.InstanceProfile != "" && changes.Has("instance_profile") {
		_, profileErr := p.launchers.Preference(ctx, "", kubevirtv1.PreferenceMatcher{Name: vm.InstanceProfile})
		err = errors.Join(err, missingAs("instance_profile", profileErr))
	}
	return notices, err
}

func (pl *planner) checkBootSource(ctx context.Context) error {
	boot := pl.after.BootDisk.BootSource
	switch {
	case !pl.isNew() || pl.object.isVirtualMachine() || boot.PVC != "" || isURL(boot.Image):
		return nil
	case boot == workload.BootSource{}:
		return workload.Invalid("boot_disk", `on cozystack a new VM needs one of image, clone_pvc and pvc, such as boot_disk = { image = "ubuntu-24.04" }.`)
	case boot.ClonePVC != "" && pl.object.generation.virtualMachines:
		return workload.Invalid("boot_disk.clone_pvc", "Cozystack cannot clone disk %q before v1.3.", boot.ClonePVC)
	case strings.ContainsAny(boot.Image, ":/"):
		return workload.Invalid("boot_disk.image", "Cozystack cannot boot such an image. Write the name of one of its images, or an https:// address.")
	case boot.Image == "" || !pl.object.generation.options:
		return nil
	}
	images, err := pl.goldenImages(ctx, pl.after.Namespace)
	if len(images) > 0 && !slices.Contains(images, boot.Image) {
		near := spelling.Nearest(boot.Image, slices.Values(images), 5)
		if len(near) == 0 {
			near = images
		}
		return workload.Invalid("boot_disk.image", "Cozystack has no image %q. It has %s.", boot.Image, strings.Join(near, ", "))
	}
	return err
}

func (pl *planner) checkDisks(ctx context.Context) error {
	var errs []error
	for _, a := range pl.will {
		if a.ReadOnly {
			errs = append(errs, workload.Invalid(a.Attribute()+".read_only", "Cozystack cannot attach a disk with read_only = true."))
		}
		if !a.Existing && !pl.was.Has(a.Disk) {
			errs = append(errs, checkName(a.Attribute(), vmDisks, a.Disk))
		}
	}
	notices, err := pl.disks.Plan(ctx, pl.before, pl.after, pl.was, pl.will, pl.replacing)
	pl.notices = append(pl.notices, notices...)
	return errors.Join(append(errs, err)...)
}

func (pl *planner) checkNetwork(ctx context.Context) error {
	external := pl.after.External
	if i := slices.IndexFunc(pl.after.Networks, func(name string) bool { return strings.Contains(name, "/") }); i >= 0 {
		return workload.Invalid("networks", "Cozystack attaches only networks of the VM's namespace, so write %q without a namespace.", pl.after.Networks[i])
	}
	if external.WholeIP && len(external.Ports) > 0 {
		return workload.Invalid("external.ports", "with whole_ip, Cozystack forwards every port. Write one or the other.")
	}
	return pl.checkPorts(ctx, pl.object.generation, pl.before, pl.after)
}

func (pl *planner) checkGuest() {
	pl.notices = append(pl.notices, platform.IgnitionNotice(pl.before, pl.after)...)
	if pl.changes.Has("cloud_init") && pl.after.CloudInit != (workload.CloudInit{}) {
		pl.notice("Cloud-init can be read from the VM", "Cozystack keeps cloud-init in the %s %s itself and not in a Secret, also from cloud_init_wo. "+
			"Anyone who can view the tenant can read it, so keep passwords and tokens out of it.", pl.object.api.Kind, pl.after.Ref)
	}
	if pl.changes.Has("ssh_keys") && !pl.isNew() {
		pl.notice("SSH keys may not reach the guest", "Cozystack hands keys to cloud-init, which reads them only at first boot. %s keeps the keys that it has.", pl.after.Ref)
	}
}

// VMDefaults implements workload.VMPlatform.
func (*Platform) VMDefaults(vm workload.VM) workload.VM { return vmWithDefaults(vm, generation{}) }

// HasVM implements workload.VMPlatform.
func (p *Platform) HasVM(ctx context.Context, ref workload.Ref) bool {
	return slices.ContainsFunc([]kube.Resource{vmInstances, virtualMachines}, func(kind kube.Resource) bool {
		served, _ := p.client.Serves(ctx, kind)
		return served && p.client.Lookup(ctx, kind, ref.Namespace, ref.Name).Exists()
	})
}

// Obstacles implements workload.VMPlatform.
func (p *Platform) Obstacles(ctx context.Context, before, after workload.VM) ([]workload.Notice, error) {
	before, after = p.disks.Resolve(ctx, before), p.disks.Resolve(ctx, after)
	dependencies := platform.Dependencies{Client: p.client, Disks: vmDisks, Networks: platform.NetworkAttachments}
	taken, err := p.disks.TakenNames(ctx, before, after)
	return append(dependencies.Missing(ctx, before, after), taken...), err
}
