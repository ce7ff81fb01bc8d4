package gdc

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The values of instance_profile.
const (
	linux   = "linux"
	windows = "windows"
)

var osTypes = map[string]string{linux: "Linux", windows: "Windows"}

func (m *machine) ref() workload.Ref { return workload.Ref{Namespace: m.Namespace, Name: m.Name} }

// owner prefers the annotation, which stands in for the label where a new label would restart the VM.
func (m *machine) owner() string {
	return cmp.Or(m.Annotations[workload.OwnerLabel], m.Labels[workload.OwnerLabel])
}

// restartsOnChange reports whether the platform would restart the guest for a change of its labels or spec.
func (m *machine) restartsOnChange() bool { return m.Spec.AutoRestart && m.Status.State != stopped }

func (m *machine) shouldRun() bool {
	if m.Annotations[platform.ResumeAnnotation] != "" {
		return true
	}
	return cmp.Or(m.Spec.RunningState, m.Status.State) != stopped
}

func (m *machine) status(guest platform.Guest) workload.VMStatus {
	status := guest.Status(m.Annotations)
	status.State, status.Trouble = m.Status.State, m.trouble(guest)
	for _, nic := range m.Status.Interfaces {
		for _, address := range nic.IPAddresses {
			if prefix, err := netip.ParsePrefix(address); err == nil {
				address = prefix.Addr().String()
			}
			status.IPAddresses = append(status.IPAddresses, address)
		}
	}
	return status
}

func (m *machine) trouble(guest platform.Guest) string {
	switch state := m.Status.State; {
	case m.DeletionTimestamp != nil:
		return platform.Deleting(m)
	case !m.shouldRun():
		return guest.Trouble(false, state)
	// As in a wait, the platform's word is enough where no pod is seen.
	case state == string(kubevirtv1.VirtualMachineStatusPaused), state == running && guest.Pod() == nil:
		return ""
	case state == errorConfiguration && !guest.Gone():
		return "the platform cannot give it its settings: " + m.Status.Reason
	case guest.Pod() == nil:
		return platform.NotRunning(state, m.Status.Reason)
	default:
		return guest.Trouble(true, state)
	}
}

func (m *machine) attachments() (list platform.Attachments) {
	for _, d := range m.Spec.Disks {
		list = append(list, platform.Attachment{Disk: d.Name, Boot: d.Boot, Tied: d.AutoDelete, ReadOnly: d.ReadOnly})
	}
	return list.WithAnnotation(m)
}

func (m *machine) attach(list platform.Attachments) {
	drivers := map[string]string{}
	for _, d := range m.Spec.Disks {
		drivers[d.Name] = d.Driver
	}
	m.Spec.Disks = nil
	for _, a := range list {
		m.Spec.Disks = append(m.Spec.Disks, attachedDisk{Name: a.Disk, Boot: a.Boot, AutoDelete: a.Tied, ReadOnly: a.ReadOnly, Driver: drivers[a.Disk]})
	}
	list.WriteAnnotation(&m.ObjectMeta)
}

// describe reads what the VM's own object says.
func (m *machine) describe() workload.VM {
	spec := &m.Spec
	vm := workload.VM{
		Ref: m.ref(), UID: m.UID, Owner: m.owner(),
		GPUs: spec.GPU.resources(), InstanceType: spec.Compute.TypeName, InstanceProfile: strings.ToLower(spec.OSType),
		CPU: spec.Compute.CPU.VCPUs, Memory: spec.Compute.Memory.Capacity,
		DedicatedCPUs: spec.Compute.Advanced.DedicatedCPUs,
		Firmware:      spec.Firmware.Bootloader.firmware(),
		Running:       m.shouldRun(),
		NodeSelector:  spec.Scheduling.NodeSelector, Tolerations: spec.Scheduling.Tolerations,
		Labels: m.Labels, Annotations: m.Annotations,
	}
	vm.Hugepages, _ = resource.ParseQuantity(spec.Compute.Advanced.HugePageSize) // It is zero without one.
	for i, nic := range spec.Interfaces {
		if i != spec.defaultInterface() {
			vm.Networks = append(vm.Networks, nic.Network)
		}
	}
	return vm
}

func (g gpu) resources() model.Resources {
	if g.Quantity == 0 {
		return nil
	}
	return model.Resources{g.Model: g.Quantity}
}

func (b bootloader) firmware() string {
	switch {
	case b.Type == "":
		return ""
	case b.Type == "bios":
		return workload.FirmwareBIOS
	case b.SecureBoot != nil && !*b.SecureBoot:
		return workload.FirmwareUEFI
	default:
		return workload.FirmwareSecureBoot
	}
}

func bootloaderOf(firmware string) bootloader {
	switch firmware {
	case "":
		return bootloader{}
	case workload.FirmwareBIOS:
		return bootloader{Type: "bios", SecureBoot: new(false)}
	default:
		return bootloader{Type: "uefi", SecureBoot: new(firmware == workload.FirmwareSecureBoot)}
	}
}

// defaultInterface need not be marked where it is the only one.
func (s *machineSpec) defaultInterface() int {
	return max(0, slices.IndexFunc(s.Interfaces, func(n nic) bool { return n.Default }))
}

// setNetworks keeps the default interface, and that of each network that stays or takes the place of another.
func (s *machineSpec) setNetworks(networks []string) {
	primary := s.defaultInterface()
	interfaces := []nic{s.Interfaces[primary]}
	interfaces[0].Default = interfaces[0].Default || len(networks) > 0
	spare := slices.Delete(slices.Clone(s.Interfaces), primary, primary+1)
	existing := make([]string, len(spare))
	for i, n := range spare {
		existing[i] = n.Network
	}
	next := 0
	for i, match := range launcher.Match(existing, networks) {
		network := networks[i]
		if match >= 0 {
			kept := spare[match]
			if kept.Network != network {
				kept.Network, kept.IPAddresses = network, nil
			}
			interfaces = append(interfaces, kept)
			continue
		}
		for slices.ContainsFunc(slices.Concat(s.Interfaces, interfaces), func(n nic) bool { return n.Name == "eth"+strconv.Itoa(next) }) {
			next++
		}
		interfaces = append(interfaces, nic{Name: "eth" + strconv.Itoa(next), Network: network})
	}
	s.Interfaces = interfaces
}

func (s *machineSpec) setSize(vm workload.VM) {
	size := &s.Compute
	size.TypeName = vm.InstanceType
	if vm.InstanceType != "" {
		size.compute = compute{}
		return
	}
	size.CPU.VCPUs, size.Memory.Capacity = vm.CPU, vm.Memory
	size.Advanced.DedicatedCPUs, size.Advanced.HugePageSize = vm.DedicatedCPUs, ""
	if !vm.Hugepages.IsZero() {
		size.Advanced.HugePageSize = vm.Hugepages.String()
	}
	size.Guaranteed = size.Guaranteed || vm.DedicatedCPUs || !vm.Hugepages.IsZero()
}

func newMachine(vm workload.VM) *machine {
	m := &machine{Spec: machineSpec{Interfaces: []nic{{Name: "eth0", Network: "pod-network", Default: true}}}}
	m.Namespace, m.Name = vm.Namespace, vm.Name
	if !vm.Running {
		m.Spec.RunningState = stopped
	}
	m.attach(platform.NewAttachments(vm))
	m.set(workload.VM{}, vm)
	return m
}

// set writes what differs, but for power. A new VM is a change from the zero VM.
func (m *machine) set(before, after workload.VM) {
	spec, changes := &m.Spec, workload.VMChanges(before, after)
	m.setMetadata(before, after)
	if changes.Has("gpus") {
		spec.GPU = gpu{}
		for model, count := range after.GPUs {
			spec.GPU = gpu{model, count}
		}
	}
	if changes.Has("instance_type", "cpu", "memory", "dedicated_cpus", "hugepages") {
		spec.setSize(after)
	}
	if changes.Has("instance_profile") {
		spec.OSType = osTypes[cmp.Or(after.InstanceProfile, linux)] // The platform requires one.
	}
	if changes.Has("firmware") {
		spec.Firmware.Bootloader = bootloaderOf(after.Firmware)
	}
	if changes.Has("networks") && len(spec.Interfaces) > 0 {
		spec.setNetworks(after.Networks)
	}
	if changes.Has("data_disks", "data_disks.storage", "boot_disk.delete_with_vm") {
		m.attach(m.attachments().Changed(before, after))
	}
	if changes.Has("node_selector") {
		spec.Scheduling.NodeSelector = after.NodeSelector
	}
	if changes.Has("tolerations") {
		spec.Scheduling.Tolerations = after.Tolerations
	}
	if changes.Has("cloud_init") {
		m.pointAtSecret(after)
	}
}

func (m *machine) setMetadata(before, after workload.VM) {
	platform.SetMetadata(&m.ObjectMeta, before, after)
	if m.restartsOnChange() {
		if m.owner() != after.Owner {
			platform.Annotate(&m.ObjectMeta, workload.OwnerLabel, after.Owner)
		}
		return
	}
	platform.Annotate(&m.ObjectMeta, workload.OwnerLabel, "")
	platform.Mark(&m.ObjectMeta, after)
}
