package gdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// PlanVM implements workload.VMPlatform.
func (p *Platform) PlanVM(ctx context.Context, before *workload.VM, after workload.VM) (plan workload.VMPlan, err error) {
	var draft *machine
	if before == nil {
		after = withDefaults(after)
		draft, plan.Notices, err = p.planCreate(ctx, after)
	} else {
		draft, plan.Notices, err = p.planUpdate(ctx, *before, after)
	}
	plan.Notices = append(plan.Notices, platform.IgnitionNotice(*cmp.Or(before, &workload.VM{}), after)...)
	err = errors.Join(err, validate(after))
	if draft != nil && after.Running {
		err = errors.Join(err, p.estimate(ctx, &plan, draft, before == nil))
	}
	return plan, err
}

func (p *Platform) estimate(ctx context.Context, plan *workload.VMPlan, draft *machine, isNew bool) error {
	size, devices, unknown, err := p.sizeOf(ctx, &draft.Spec)
	plan.Unchecked = unknown
	if err != nil || unknown != "" {
		return err
	}
	var claims []string
	for _, a := range draft.attachments() {
		if !isNew || !a.Tied {
			claims = append(claims, a.Disk)
		}
	}
	return platform.Estimate(ctx, plan, p.launchers, p.volumes, draft.kubeVirtVM(size, devices), claims)
}

func (p *Platform) planCreate(ctx context.Context, vm workload.VM) (*machine, []workload.Notice, error) {
	var replacing platform.Attachments
	other, found, err := p.vms.FindOwned(ctx, vm.Namespace, vm.Name)
	if err != nil {
		return nil, nil, err
	}
	if found {
		replacing = other.attachments()
	}
	if vm, err = p.disks.NameBootDisk(ctx, vm); err != nil {
		return nil, nil, err
	}
	draft := newMachine(vm)
	notices, err := p.disks.Plan(ctx, workload.VM{}, vm, nil, draft.attachments(), replacing)
	return draft, notices, errors.Join(err, checkBootSource(vm.BootDisk.BootSource))
}

// planUpdate starts from the live object, whose rules count even if we do not model them.
func (p *Platform) planUpdate(ctx context.Context, before, after workload.VM) (*machine, []workload.Notice, error) {
	live, err := p.vms.GetByUID(ctx, before.Namespace, before.Name, before.UID)
	if err != nil {
		return nil, nil, err
	}
	draft := &machine{ObjectMeta: *live.DeepCopy(), Spec: live.Spec}
	draft.set(before, after)
	notices, err := p.disks.Plan(ctx, before, after, live.attachments(), draft.attachments(), nil)

	// These never restart a VM by themselves, so they can only go along with a change that does.
	stops := live.needStop(before, after)
	if live.Status.State == running && after.Running && len(stops) > 0 && len(stops.NeedRestart()) == 0 {
		err = errors.Join(err, workload.Invalid(stops[0],
			"gdc cannot make this change of %s while %s runs. Apply it with running = false, then start the VM again.", stops[0], after.Ref))
	}
	return draft, notices, err
}

func checkBootSource(boot workload.BootSource) error {
	switch {
	case boot == workload.BootSource{}:
		return workload.Invalid("boot_disk", `on gdc a new VM needs one of image, clone_pvc and pvc, `+
			`such as boot_disk = { image = "docker://quay.io/containerdisks/ubuntu:24.04" }.`)
	case boot.Image != "" && sourceOf(boot.Image) == diskSource{}:
		return workload.Invalid("boot_disk.image", "gdc cannot boot such an image. An image starts with docker://, https:// or gs://.")
	}
	return nil
}

func validate(vm workload.VM) error {
	var errs []error
	refuse := func(attribute string, refused bool, format string, args ...any) {
		if refused {
			errs = append(errs, workload.Invalid(attribute, format, args...))
		}
	}
	refuse("gpus", len(vm.GPUs) > 1, "gdc gives a VM GPUs of one model, and this has %s.", strings.Join(slices.Sorted(maps.Keys(vm.GPUs)), " and "))
	refuse("instance_profile", !slices.Contains([]string{"", linux, windows}, vm.InstanceProfile),
		"on gdc this is the VM's osType, so write %q or %q in place of %q.", linux, windows, vm.InstanceProfile)
	typed := vm.InstanceType != ""
	beside := fmt.Sprintf("gdc takes %%s from VirtualMachineType %s, and not beside it. Set cpu and memory instead of instance_type.", vm.InstanceType)
	refuse("gpus", typed && len(vm.GPUs) > 0, beside, "GPUs")
	refuse("dedicated_cpus", typed && vm.DedicatedCPUs, beside, "dedicated CPUs")
	refuse("hugepages", typed && !vm.Hugepages.IsZero(), beside, "hugepages")
	refuse("cpu", !typed && vm.CPU == 0, `on gdc a VM needs a size. Set cpu and memory, such as cpu = 4, or instance_type.`)
	refuse("memory", !typed && vm.CPU > 0 && vm.Memory.IsZero(), `set memory beside cpu, such as memory = "16Gi".`)
	return errors.Join(errs...)
}

// kubeVirtVM is as much of the VM that the platform makes for KubeVirt as decides where it fits.
func (m *machine) kubeVirtVM(size compute, devices gpu) *kubevirtv1.VirtualMachine {
	rules := m.Spec.Scheduling
	spec := kubevirtv1.VirtualMachineInstanceSpec{NodeSelector: rules.NodeSelector, Affinity: rules.Affinity, Tolerations: rules.Tolerations}
	spec.Domain.CPU = &kubevirtv1.CPU{DedicatedCPUPlacement: size.Advanced.DedicatedCPUs}
	spec.Domain.Memory = &kubevirtv1.Memory{Guest: &size.Memory.Capacity}
	if page := size.Advanced.HugePageSize; page != "" {
		spec.Domain.Memory.Hugepages = &kubevirtv1.Hugepages{PageSize: page}
	}
	launcher.SetCPUs(&spec, size.CPU.VCPUs)
	launcher.SetDevices(&spec, devices.resources())
	return &kubevirtv1.VirtualMachine{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace},
		Spec:       kubevirtv1.VirtualMachineSpec{Template: &kubevirtv1.VirtualMachineInstanceTemplateSpec{Spec: spec}},
	}
}

// VMDefaults implements workload.VMPlatform.
func (*Platform) VMDefaults(vm workload.VM) workload.VM { return withDefaults(vm) }

// HasVM implements workload.VMPlatform.
func (p *Platform) HasVM(ctx context.Context, ref workload.Ref) bool {
	return p.client.Lookup(ctx, virtualMachines, ref.Namespace, ref.Name).Exists()
}

// Obstacles implements workload.VMPlatform.
func (p *Platform) Obstacles(ctx context.Context, before, after workload.VM) ([]workload.Notice, error) {
	notices := platform.Dependencies{Client: p.client, Disks: virtualMachineDisks}.Missing(ctx, before, after)
	if name := after.InstanceType; name != "" && name != before.InstanceType && p.client.Lookup(ctx, virtualMachineTypes, "", name) == kube.Absent {
		notices = append(notices, workload.Notice{Summary: "No such instance_type", Detail: fmt.Sprintf(
			"%s asks for VirtualMachineType %q, which the cluster does not have yet. It cannot start until it does.", after.Ref, name)})
	}
	taken, err := p.disks.TakenNames(ctx, before, after)
	notices = append(notices, taken...)
	if err != nil || after.CloudInit == (workload.CloudInit{}) || before.CloudInit != (workload.CloudInit{}) {
		return notices, err
	}
	taken, err = platform.TakenName(ctx, p.client, kube.Secrets, after, secretName(after.Name))
	return append(notices, taken...), err
}
