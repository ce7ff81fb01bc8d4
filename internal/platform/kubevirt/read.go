package kubevirt

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// ReadVM implements workload.VMPlatform.
func (p *Platform) ReadVM(ctx context.Context, ref workload.Ref, uid types.UID) (workload.VM, error) {
	object, err := p.vms.GetByUID(ctx, ref.Namespace, ref.Name, uid)
	if err != nil {
		return workload.VM{}, err
	}
	vm := describe(object)
	if vm.CloudInit, err = p.readCloudInit(ctx, object); err != nil {
		return vm, err
	}
	for _, read := range []func(context.Context, *kubevirtv1.VirtualMachine, *workload.VM) error{
		p.readStatus, p.readReferences, p.readDisks, p.readKeys, p.readExternal,
	} {
		if err := read(ctx, object, &vm); err != nil {
			return vm, err
		}
	}
	return vm, nil
}

// describe reads what the VM's own object says.
func describe(object *kubevirtv1.VirtualMachine) workload.VM {
	spec := specOf(object)
	vm := workload.VM{
		Ref:           workload.Ref{Namespace: object.Namespace, Name: object.Name},
		UID:           object.UID,
		Owner:         object.Labels[workload.OwnerLabel],
		GPUs:          gpusOf(object),
		CPU:           launcher.CPUs(spec),
		Memory:        launcher.GuestMemory(spec),
		DedicatedCPUs: spec.Domain.CPU != nil && spec.Domain.CPU.DedicatedCPUPlacement,
		Firmware:      firmwareOf(spec.Domain.Firmware),
		Networks:      launcher.ExtraNetworks(spec),
		Running:       shouldRun(object),
		NodeSelector:  spec.NodeSelector,
		Tolerations:   spec.Tolerations,
		Labels:        object.Labels,
		Annotations:   object.Annotations,
	}
	if memory := spec.Domain.Memory; memory != nil && memory.Hugepages != nil {
		vm.Hugepages, _ = resource.ParseQuantity(memory.Hugepages.PageSize) // KubeVirt has admitted it
	}
	for name, strategy := range evictionStrategies {
		if spec.EvictionStrategy != nil && *spec.EvictionStrategy == strategy {
			vm.EvictionStrategy = name
		}
	}
	return vm
}

func gpusOf(object *kubevirtv1.VirtualMachine) model.Resources {
	// Version 0.1.0 counted every host device, so the configuration of a VM that it imported names them all.
	if isImported(object) && object.Labels[workload.OwnerLabel] != "" && !launcher.HasGPURecord(&object.ObjectMeta) {
		return launcher.Devices(specOf(object))
	}
	return launcher.GPUs(&object.ObjectMeta, specOf(object))
}

// isImported reports whether the VM exists, and someone else made it.
func isImported(object *kubevirtv1.VirtualMachine) bool {
	return object.UID != "" && object.Annotations[kube.CreateTokenAnnotation] == ""
}

func firmwareOf(firmware *kubevirtv1.Firmware) string {
	switch {
	case firmware == nil || firmware.Bootloader == nil:
		return ""
	case firmware.Bootloader.EFI == nil:
		return workload.FirmwareBIOS
	case firmware.Bootloader.EFI.SecureBoot == nil || *firmware.Bootloader.EFI.SecureBoot:
		return workload.FirmwareSecureBoot
	default:
		return workload.FirmwareUEFI
	}
}

// readReferences still reports an instance type that KubeVirt has inlined, for as long as the VM has its size.
func (p *Platform) readReferences(ctx context.Context, object *kubevirtv1.VirtualMachine, vm *workload.VM) error {
	vm.InstanceProfile = object.Annotations[instanceProfileAnnotation]
	if object.Spec.Preference != nil {
		vm.InstanceProfile = object.Spec.Preference.Name
	}
	if object.Spec.Instancetype != nil {
		vm.InstanceType, vm.CPU, vm.Memory = object.Spec.Instancetype.Name, 0, resource.Quantity{}
		return nil
	}
	name := object.Annotations[instanceTypeAnnotation]
	if name == "" {
		return nil
	}
	matcher, err := p.matchInstanceType(ctx, object.Namespace, name)
	if err != nil {
		return nil //nolint:nilerr // the type is gone, so the VM has only its size
	}
	inlined, err := p.launchers.InstanceType(ctx, object.Namespace, *matcher)
	if err != nil || int64(inlined.CPU.Guest) != vm.CPU || inlined.Memory.Guest.Cmp(vm.Memory) != 0 {
		return err
	}
	vm.InstanceType, vm.CPU, vm.Memory = name, 0, resource.Quantity{}
	if inlined.CPU.DedicatedCPUPlacement != nil {
		vm.DedicatedCPUs = false
	}
	if len(inlined.NodeSelector) > 0 {
		vm.NodeSelector = nil
	}
	if inlined.Memory.Hugepages != nil {
		vm.Hugepages = resource.Quantity{}
	}
	if len(inlined.GPUs)+len(inlined.HostDevices) > 0 {
		vm.GPUs = nil
	}
	return nil
}

func (p *Platform) readStatus(ctx context.Context, object *kubevirtv1.VirtualMachine, vm *workload.VM) (err error) {
	var instance *kubevirtv1.VirtualMachineInstance
	if object.Status.Created {
		if instance, _, err = p.instances.Find(ctx, object.Namespace, object.Name); err != nil {
			return err
		}
	}
	vm.Status = statusOf(object, instance)
	vm.Status.Trouble = troubleOf(object, instance)
	if shortlist := workload.ShortlistOf(specOf(object).Affinity); vm.Running && instance != nil && vm.Status.Node == "" && len(shortlist) > 0 {
		vm.Status.Stranded, err = p.allUnusable(ctx, shortlist)
	}
	return err
}

func (p *Platform) allUnusable(ctx context.Context, hostnames []string) (bool, error) {
	nodes, err := inventory.ListNodes(ctx, p.client, kube.Selector{Labels: corev1.LabelHostname + " in (" + strings.Join(hostnames, ",") + ")"})
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return !slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
	}), err
}

// statusOf takes a nil instance for a VM that has none.
func statusOf(object *kubevirtv1.VirtualMachine, instance *kubevirtv1.VirtualMachineInstance) workload.VMStatus {
	status := workload.VMStatus{State: string(object.Status.PrintableStatus)}
	if instance == nil || instance.IsFinal() {
		return status
	}
	status.Instance, status.Node = string(instance.UID), instance.Status.NodeName
	for _, nic := range instance.Status.Interfaces {
		for _, address := range append([]string{nic.IP}, nic.IPs...) {
			if address != "" && !slices.Contains(status.IPAddresses, address) {
				status.IPAddresses = append(status.IPAddresses, address)
			}
		}
	}
	status.RestartPending = object.Annotations[platform.RestartPendingAnnotation] == status.Instance && instance.DeletionTimestamp == nil
	status.RestartRequired = status.RestartPending || slices.ContainsFunc(object.Status.Conditions, func(c kubevirtv1.VirtualMachineCondition) bool {
		return c.Type == kubevirtv1.VirtualMachineRestartRequired && c.Status == corev1.ConditionTrue
	})
	return status
}
