package cozystack

import (
	"cmp"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The values of runStrategy that we set or act on.
const (
	always         = "Always"
	halted         = "Halted"
	rerunOnFailure = "RerunOnFailure"
)

const (
	defaultProfile = "ubuntu"
	wholeIP        = "WholeIP"
	portList       = "PortList"
)

// systemImages are the only images that a VirtualMachine can boot. The first is its default.
var systemImages = []string{"ubuntu", "cirros", "alpine", "fedora", "talos"}

func sizeOfVM(vm workload.VM) size { return size{vm.InstanceType, vm.CPU, vm.Memory}.orDefault() }

func vmWithDefaults(vm workload.VM, g generation) workload.VM {
	vm.InstanceType = sizeOfVM(vm).instanceType
	vm.InstanceProfile = cmp.Or(vm.InstanceProfile, defaultProfile)
	if g.virtualMachines && vm.BootDisk.BootSource == (workload.BootSource{}) {
		vm.BootDisk.Image = systemImages[0]
	}
	return vm
}

// fitsVirtualMachine reports whether that kind can be what the VM asks. Where it is served, VMInstance is too.
func fitsVirtualMachine(vm workload.VM) bool {
	return vm.Running && len(vm.DataDisks) == 0 && !vm.BootDisk.Keep && slices.Contains(systemImages, vm.BootDisk.Image)
}

func (m stored) strategy() string {
	switch {
	case m.isVirtualMachine():
		return always // Its chart turns running: false into true.
	case !m.generation.virtualMachines:
		return m.Spec.RunStrategy
	case m.Spec.Running != nil && !*m.Spec.Running:
		return halted
	default:
		return always
	}
}

func (m stored) setStrategy(strategy string) {
	if m.generation.virtualMachines {
		m.Spec.Running = new(strategy != halted)
	} else {
		m.Spec.RunStrategy = strategy
	}
}

func (m stored) shouldRun(guest platform.Guest) bool {
	switch cmp.Or(m.Annotations[platform.ResumeAnnotation], m.strategy()) {
	case always:
		return true
	case halted:
		return false
	default:
		// The other strategies leave power to the guest or to a person.
		return guest.Pod() != nil || m.Annotations[platform.ResumeAnnotation] != ""
	}
}

// attachments counts the disk that a platform upgrade made of a system disk as the VM's own.
func (m stored) attachments() (list platform.Attachments) {
	for i, disk := range m.Spec.Disks {
		list = append(list, platform.Attachment{Disk: disk.Name, Boot: i == 0, Tied: i == 0 && m.lineage == asMigrated && disk.Name == m.Name})
	}
	return list.WithAnnotation(m)
}

func (m stored) attach(list platform.Attachments) {
	m.Spec.Disks = nil
	for _, a := range list {
		m.Spec.Disks = append(m.Spec.Disks, named{a.Disk})
	}
	list.WriteAnnotation(&m.ObjectMeta)
}

func (m stored) networkEntries() []entry {
	if len(m.Spec.Networks) == 0 {
		return m.Spec.Subnets
	}
	return m.Spec.Networks
}

func (m stored) networks() (names []string) {
	for _, network := range m.networkEntries() {
		names = append(names, network.Name)
	}
	return names
}

// setNetworks falls back on subnets, which every release reads while networks is empty.
func (m stored) setNetworks(names []string) {
	networks := make([]entry, len(names))
	for i, match := range launcher.Match(m.networks(), names) {
		if match >= 0 {
			networks[i] = m.networkEntries()[match]
		}
		networks[i].Name = names[i]
	}
	if m.generation.options || len(m.Spec.Networks) > 0 {
		m.Spec.Networks, m.Spec.Subnets = networks, nil
	} else {
		m.Spec.Subnets = networks
	}
}

// describe reads what the VM's own object says.
func (m stored) describe() workload.VM {
	spec, s := &m.Spec, m.Spec.size()
	vm := workload.VM{
		Ref: workload.Ref{Namespace: m.Namespace, Name: m.Name},
		UID: m.lineage.mark(m.UID), Owner: m.Labels[workload.OwnerLabel],
		GPUs: spec.gpus(), InstanceType: s.instanceType, CPU: s.cpu, Memory: s.memory, InstanceProfile: spec.InstanceProfile,
		CloudInit: workload.CloudInit{UserData: spec.CloudInit},
		SSHKeys:   spec.SSHKeys, Networks: m.networks(),
		Labels: m.Labels, Annotations: m.Annotations,
	}
	if m.Annotations[platform.WriteOnlyAnnotation] != "" {
		vm.CloudInit = workload.CloudInit{WriteOnly: true}
	}
	if disk := spec.SystemDisk; m.isVirtualMachine() {
		vm.BootDisk = workload.BootDisk{BootSource: workload.BootSource{Image: disk.Image}, Size: disk.Storage, StorageClass: disk.StorageClass}
	}
	switch {
	case spec.External && spec.ExternalMethod == wholeIP:
		vm.External.WholeIP = true
	case spec.External:
		vm.External.Ports = slices.Compact(slices.Sorted(slices.Values(spec.ExternalPorts)))
	}
	return vm
}

// set writes what differs, but for the list of disks. A new VM is a change from the zero VM.
func (m stored) set(before, after workload.VM) {
	spec, changes := &m.Spec, workload.VMChanges(before, after)
	platform.SetMetadata(&m.ObjectMeta, before, after)
	platform.Mark(&m.ObjectMeta, after)
	if changes.Has("gpus") {
		spec.setGPUs(after.GPUs)
	}
	if changes.Has("instance_type", "cpu", "memory") {
		spec.setSize(sizeOfVM(after), true)
	}
	if changes.Has("instance_profile") {
		spec.InstanceProfile = after.InstanceProfile
	}
	if changes.Has("boot_disk.size") && m.isVirtualMachine() {
		spec.SystemDisk.Storage = after.BootDisk.Size
	}
	if changes.Has("cloud_init") && after.CloudInit != (workload.CloudInit{WriteOnly: true}) {
		spec.CloudInit = after.CloudInit.UserData
	}
	if changes.Has("cloud_init") {
		platform.Annotate(&m.ObjectMeta, platform.WriteOnlyAnnotation, platform.Flag(after.CloudInit.WriteOnly))
	}
	if changes.Has("ssh_keys") {
		spec.SSHKeys = after.SSHKeys
	}
	if changes.Has("networks") {
		m.setNetworks(after.Networks)
	}
	if changes.Has("external") {
		spec.setExternal(after.External)
	}
	if changes.Has("running") || before.UID == "" {
		m.setPower(after.Running)
	}
}

func (m stored) setPower(running bool) {
	// A VM that is halted for a restart has its own strategy in the annotation.
	current := platform.RunStrategy(cmp.Or(m.Annotations[platform.ResumeAnnotation], m.strategy()))
	platform.Annotate(&m.ObjectMeta, platform.ResumeAnnotation, "")
	if running {
		m.setStrategy(string(platform.Start(&m.ObjectMeta, current, current == halted)))
	} else {
		m.setStrategy(string(platform.Halt(&m.ObjectMeta, current)))
	}
}

func (m stored) awaitsRestore() bool {
	return platform.AwaitsRestore(&m.ObjectMeta, platform.RunStrategy(m.strategy()))
}

func (s *machineSpec) setExternal(external workload.External) {
	s.External = external.Enabled()
	switch {
	case external.WholeIP:
		s.ExternalMethod = wholeIP
	case s.External:
		s.ExternalMethod, s.ExternalPorts = portList, external.Ports
	}
}
