package launcher

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kubevirtv1 "kubevirt.io/api/core/v1"
)

func takeName(taken map[string]bool, prefix string) string {
	for i := 1; ; i++ {
		if name := fmt.Sprintf("%s%d", prefix, i); !taken[name] {
			taken[name] = true
			return name
		}
	}
}

// CPUs counts the vCPUs that a VM states, or gives 0 if it states none.
func CPUs(spec *kubevirtv1.VirtualMachineInstanceSpec) int64 {
	if cpu := spec.Domain.CPU; cpu != nil && cpu.Sockets|cpu.Cores|cpu.Threads != 0 {
		return int64(max(cpu.Sockets, 1)) * int64(max(cpu.Cores, 1)) * int64(max(cpu.Threads, 1))
	}
	resources := spec.Domain.Resources
	return cmp.Or(resources.Limits.Cpu().Value(), resources.Requests.Cpu().Value())
}

// SetCPUs makes CPUs report count. Zero clears the way for an instance type.
func SetCPUs(spec *kubevirtv1.VirtualMachineInstanceSpec, count int64) {
	domain, before := &spec.Domain, CPUs(spec)
	rescale(domain.Resources, corev1.ResourceCPU, before, count)
	if count == 0 {
		if cpu := domain.CPU; cpu != nil {
			// The model, the features and the like are no part of the size.
			cpu.Sockets, cpu.Cores, cpu.Threads, cpu.MaxSockets = 0, 0, 0, 0
			if reflect.ValueOf(*cpu).IsZero() {
				domain.CPU = nil
			}
		}
		return
	}
	domain.CPU = cmp.Or(domain.CPU, &kubevirtv1.CPU{})
	cpu := domain.CPU
	// Only a level of the topology that does not divide the new count is given up.
	if count%int64(max(cpu.Threads, 1)) != 0 {
		cpu.Threads = 0
	}
	cores := count / int64(max(cpu.Threads, 1))
	if cores%int64(max(cpu.Sockets, 1)) != 0 {
		cpu.Sockets = 0
	}
	cpu.Cores = uint32(cores / int64(max(cpu.Sockets, 1)))
}

// GuestMemory is the memory that a VM states, or zero if it states none.
func GuestMemory(spec *kubevirtv1.VirtualMachineInstanceSpec) resource.Quantity {
	if memory := spec.Domain.Memory; memory != nil && memory.Guest != nil {
		return *memory.Guest
	}
	if requested := spec.Domain.Resources.Requests.Memory(); !requested.IsZero() {
		return *requested
	}
	return *spec.Domain.Resources.Limits.Memory()
}

// SetGuestMemory makes GuestMemory report amount. Zero clears the way for an instance type.
func SetGuestMemory(spec *kubevirtv1.VirtualMachineInstanceSpec, amount resource.Quantity) {
	domain, before := &spec.Domain, GuestMemory(spec)
	rescale(domain.Resources, corev1.ResourceMemory, before.Value(), amount.Value())
	if amount.IsZero() {
		domain.Memory = nil
		return
	}
	domain.Memory = cmp.Or(domain.Memory, &kubevirtv1.Memory{})
	domain.Memory.Guest = &amount
}

// rescale keeps a request or a limit in proportion to the guest's size, and so keeps its overcommit or its guarantee.
func rescale(resources kubevirtv1.ResourceRequirements, name corev1.ResourceName, before, after int64) {
	for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		amount, stated := list[name]
		switch {
		case !stated:
		case after == 0 || before == 0:
			delete(list, name)
		case name == corev1.ResourceCPU:
			list[name] = *resource.NewMilliQuantity(amount.MilliValue()*after/before, amount.Format)
		default:
			list[name] = *resource.NewQuantity(int64(float64(amount.Value())/float64(before)*float64(after)), amount.Format)
		}
	}
}

// ExtraNetworks names the Multus networks that a VM has beside its default one.
func ExtraNetworks(spec *kubevirtv1.VirtualMachineInstanceSpec) (names []string) {
	for _, network := range spec.Networks {
		if isExtra(network) {
			names = append(names, network.Multus.NetworkName)
		}
	}
	return names
}

func isExtra(network kubevirtv1.Network) bool {
	return network.Multus != nil && !network.Multus.Default
}

// SetExtraNetworks makes ExtraNetworks report names. A network that stays, or takes the place of
// another, keeps that interface with its binding and MAC address. One that is added is bridged.
func SetExtraNetworks(spec *kubevirtv1.VirtualMachineInstanceSpec, names []string) {
	devices := &spec.Domain.Devices
	// KubeVirt adds the pod's network only to a VM that lists no other.
	if autoattach := devices.AutoattachPodInterface; len(spec.Networks) == 0 && len(names) > 0 && (autoattach == nil || *autoattach) {
		spec.Networks = []kubevirtv1.Network{*kubevirtv1.DefaultPodNetwork()}
		devices.Interfaces = []kubevirtv1.Interface{*kubevirtv1.DefaultBridgeNetworkInterface()}
	}
	existing, taken := ExtraNetworks(spec), map[string]bool{}
	var extras []kubevirtv1.Network
	for _, network := range spec.Networks {
		taken[network.Name] = true
		if isExtra(network) {
			extras = append(extras, network)
		}
	}
	spec.Networks = slices.DeleteFunc(spec.Networks, isExtra)
	for i, entry := range Match(existing, names) {
		name := names[i]
		if entry >= 0 {
			extras[entry].Multus.NetworkName = name
			spec.Networks = append(spec.Networks, extras[entry])
			continue
		}
		bridge := *kubevirtv1.DefaultBridgeNetworkInterface()
		bridge.Name = takeName(taken, "net")
		devices.Interfaces = append(devices.Interfaces, bridge)
		spec.Networks = append(spec.Networks, kubevirtv1.Network{
			Name: bridge.Name, NetworkSource: kubevirtv1.NetworkSource{Multus: &kubevirtv1.MultusNetwork{NetworkName: name}},
		})
	}
	devices.Interfaces = slices.DeleteFunc(devices.Interfaces, func(i kubevirtv1.Interface) bool {
		return !slices.ContainsFunc(spec.Networks, func(n kubevirtv1.Network) bool { return n.Name == i.Name })
	})
}
