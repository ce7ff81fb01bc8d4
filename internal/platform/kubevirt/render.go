package kubevirt

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var evictionStrategies = map[string]kubevirtv1.EvictionStrategy{
	workload.EvictionNone:              kubevirtv1.EvictionStrategyNone,
	workload.EvictionMigrate:           kubevirtv1.EvictionStrategyLiveMigrate,
	workload.EvictionMigrateIfPossible: kubevirtv1.EvictionStrategyLiveMigrateIfPossible,
	workload.EvictionExternal:          kubevirtv1.EvictionStrategyExternal,
}

// withDefaults fills in what is best for a new VM.
func withDefaults(vm workload.VM) workload.VM {
	// OpenShift's default, LiveMigrate, would block drains, as a VM with a GPU cannot migrate.
	vm.EvictionStrategy = cmp.Or(vm.EvictionStrategy, workload.EvictionMigrateIfPossible)
	if boot := &vm.BootDisk; boot.Image != "" && !boot.Ephemeral && boot.Size.IsZero() {
		boot.Size = platform.DefaultDiskSize
	}
	if len(vm.SSHKeys) > 0 && vm.SSHUser == "" {
		vm.SSHUser = guessUser(vm)
	}
	return vm
}

// newVM returns the object for a VM that does not exist yet.
func (p *Platform) newVM(ctx context.Context, vm workload.VM) (*kubevirtv1.VirtualMachine, error) {
	object := &kubevirtv1.VirtualMachine{
		ObjectMeta: metav1.ObjectMeta{Namespace: vm.Namespace, Name: vm.Name},
		Spec: kubevirtv1.VirtualMachineSpec{
			RunStrategy: new(kubevirtv1.RunStrategyHalted),
			Template:    &kubevirtv1.VirtualMachineInstanceTemplateSpec{},
		},
	}
	spec := specOf(object)
	spec.Networks = []kubevirtv1.Network{*kubevirtv1.DefaultPodNetwork()}
	spec.Domain.Devices.Interfaces = []kubevirtv1.Interface{*kubevirtv1.DefaultMasqueradeNetworkInterface()}
	addBootDisk(object, vm)
	err := p.render(ctx, object, workload.VM{BootDisk: vm.BootDisk}, vm)
	fitBuses(spec, p.profileOf(ctx, object))
	return object, err
}

// render makes the change from before to after in the object, and touches nothing else.
// Beside a *workload.MissingError the object is whole, and good for a plan.
func (p *Platform) render(ctx context.Context, object *kubevirtv1.VirtualMachine, before, after workload.VM) error {
	if object.Spec.Template == nil {
		return errors.New("the VM has no spec.template")
	}
	changes, spec := workload.VMChanges(before, after), specOf(object)
	renderMetadata(object, before, after)
	if isImported(object) {
		launcher.RecordGPUs(&object.ObjectMeta, spec, before.GPUs)
	}
	if inlined := before.InstanceType != "" && object.Spec.Instancetype == nil; inlined && changes.Has("instance_type") {
		p.clearInlined(ctx, spec, before)
	}
	missing := p.renderReferences(ctx, object, changes, after)
	renderCompute(object, changes, after)
	if changes.Has(profileAttributes...) {
		fitTopology(spec.Domain.CPU, p.profileOf(ctx, object))
	}
	renderDisks(object, before, after)
	renderGuest(spec, changes, before, after)

	if changes.Has("firmware") {
		renderFirmware(&spec.Domain, after.Firmware)
	}
	if changes.Has("networks") {
		launcher.SetExtraNetworks(spec, after.Networks)
	}
	if changes.Has("node_selector") {
		spec.NodeSelector = after.NodeSelector
	}
	if changes.Has("tolerations") {
		spec.Tolerations = after.Tolerations
	}
	if changes.Has("eviction_strategy") {
		spec.EvictionStrategy = nil
		if strategy, chosen := evictionStrategies[after.EvictionStrategy]; chosen {
			spec.EvictionStrategy = &strategy
		}
	}
	if changes.Has("running") {
		renderPower(object, after.Running)
	}
	return missing
}

// clearInlined takes out of a VM what KubeVirt copied from its instance type, and keeps the VM's own settings.
// What attributes model is left to renderCompute.
func (p *Platform) clearInlined(ctx context.Context, spec *kubevirtv1.VirtualMachineInstanceSpec, vm workload.VM) {
	matcher, _ := p.matchInstanceType(ctx, vm.Namespace, vm.InstanceType)
	old, err := p.launchers.InstanceType(ctx, vm.Namespace, *matcher)
	if err != nil {
		spec.Domain.CPU = nil // All of it may be the old type's.
		return
	}
	if len(old.HostDevices) > 0 {
		spec.Domain.Devices.HostDevices = nil
	}
	cpu := cmp.Or(spec.Domain.CPU, &kubevirtv1.CPU{})
	cpu.Sockets, cpu.Cores, cpu.Threads, cpu.MaxSockets = 0, 0, 0, 0
	if old.CPU.Model != nil {
		cpu.Model = ""
	}
	if old.CPU.DedicatedCPUPlacement != nil {
		cpu.DedicatedCPUPlacement = false
	}
	if old.CPU.IsolateEmulatorThread != nil {
		cpu.IsolateEmulatorThread = false
	}
	if old.CPU.NUMA != nil {
		cpu.NUMA = nil
	}
	if old.CPU.Realtime != nil {
		cpu.Realtime = nil
	}
}

// renderMetadata labels the template too, which is what reaches the instance and its pod.
func renderMetadata(object *kubevirtv1.VirtualMachine, before, after workload.VM) {
	for _, meta := range []*metav1.ObjectMeta{&object.ObjectMeta, &object.Spec.Template.ObjectMeta} {
		meta.Labels = workload.SyncKeys(meta.Labels, before.Labels, after.Labels)
		platform.Mark(meta, after)
	}
	object.Annotations = workload.SyncKeys(object.Annotations, before.Annotations, after.Annotations)
}

func (p *Platform) renderReferences(ctx context.Context, object *kubevirtv1.VirtualMachine, changes workload.Changes, after workload.VM) error {
	var errs [2]error
	if changes.Has("instance_type") {
		object.Spec.Instancetype = nil
		platform.Annotate(object, instanceTypeAnnotation, after.InstanceType)
		if after.InstanceType != "" {
			object.Spec.Instancetype, errs[0] = p.matchInstanceType(ctx, after.Namespace, after.InstanceType)
		}
	}
	if changes.Has("instance_profile") {
		object.Spec.Preference = nil
		platform.Annotate(object, instanceProfileAnnotation, after.InstanceProfile)
		if after.InstanceProfile != "" {
			matcher := &kubevirtv1.PreferenceMatcher{Name: after.InstanceProfile}
			matcher.Kind, errs[1] = kindOf("instance_profile", "Preference", func(kind string) error {
				_, err := p.launchers.Preference(ctx, after.Namespace, kubevirtv1.PreferenceMatcher{Name: matcher.Name, Kind: kind})
				return err
			})
			object.Spec.Preference = matcher
		}
	}
	return errors.Join(errs[:]...)
}

func (p *Platform) matchInstanceType(ctx context.Context, namespace, name string) (*kubevirtv1.InstancetypeMatcher, error) {
	kind, err := kindOf("instance_type", "Instancetype", func(kind string) error {
		_, err := p.launchers.InstanceType(ctx, namespace, kubevirtv1.InstancetypeMatcher{Name: name, Kind: kind})
		return err
	})
	return &kubevirtv1.InstancetypeMatcher{Name: name, Kind: kind}, err
}

// kindOf picks the cluster-wide kind, unless only the namespace has the name.
// KubeVirt would admit a name that neither has, and never start the VM.
func kindOf(attribute, suffix string, find func(kind string) error) (string, error) {
	clusterWide, namespaced := "VirtualMachineCluster"+suffix, "VirtualMachine"+suffix
	missing, isMissing := errors.AsType[*launcher.NotFoundError](find(clusterWide))
	switch {
	case !isMissing:
		return clusterWide, nil
	case find(namespaced) == nil:
		return namespaced, nil
	default:
		return clusterWide, &workload.MissingError{Attribute: attribute, Cause: missing}
	}
}

func renderCompute(object *kubevirtv1.VirtualMachine, changes workload.Changes, after workload.VM) {
	spec := specOf(object)
	// A new instance type also clears what KubeVirt may have inlined of the old one.
	if changes.Has("gpus", "instance_type") {
		launcher.SetGPUs(&object.ObjectMeta, spec, after.GPUs)
	}
	if changes.Has("cpu", "instance_type") {
		launcher.SetCPUs(spec, after.CPU)
	}
	if changes.Has("memory", "instance_type") {
		launcher.SetGuestMemory(spec, after.Memory)
	}
	domain := &spec.Domain
	if changes.Has("dedicated_cpus", "instance_type") && (after.DedicatedCPUs || domain.CPU != nil) {
		domain.CPU = cmp.Or(domain.CPU, &kubevirtv1.CPU{})
		domain.CPU.DedicatedCPUPlacement = after.DedicatedCPUs
	}
	switch {
	case !changes.Has("hugepages", "instance_type"):
	case !after.Hugepages.IsZero():
		domain.Memory = cmp.Or(domain.Memory, &kubevirtv1.Memory{})
		domain.Memory.Hugepages = &kubevirtv1.Hugepages{PageSize: after.Hugepages.String()}
	case domain.Memory != nil:
		domain.Memory.Hugepages = nil
	}
}

// renderFirmware keeps the uuid and serial, by which a guest knows that it is the same machine.
func renderFirmware(domain *kubevirtv1.DomainSpec, firmware string) {
	domain.Firmware = cmp.Or(domain.Firmware, &kubevirtv1.Firmware{})
	switch firmware {
	case "":
		domain.Firmware.Bootloader = nil
		return
	case workload.FirmwareBIOS:
		domain.Firmware.Bootloader = &kubevirtv1.Bootloader{BIOS: &kubevirtv1.BIOS{}}
		return
	}
	efi := cmp.Or(cmp.Or(domain.Firmware.Bootloader, &kubevirtv1.Bootloader{}).EFI, &kubevirtv1.EFI{})
	efi.SecureBoot = new(firmware == workload.FirmwareSecureBoot)
	domain.Firmware.Bootloader = &kubevirtv1.Bootloader{EFI: efi}
	if *efi.SecureBoot {
		domain.Features = cmp.Or(domain.Features, &kubevirtv1.Features{})
		domain.Features.SMM = &kubevirtv1.FeatureState{Enabled: new(true)}
	}
}
