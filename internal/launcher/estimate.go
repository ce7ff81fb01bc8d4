// Package launcher holds what all platforms share of KubeVirt: the pod that a
// VM will get, instance types, why a pod is stuck, and restarts.
package launcher

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

const (
	cpu       = string(corev1.ResourceCPU)
	memory    = string(corev1.ResourceMemory)
	ephemeral = string(corev1.ResourceEphemeralStorage)

	mega = 1_000_000
	mi   = 1 << 20

	// maxVCPUs is beyond any machine. It keeps products of absurd topologies from overflowing.
	maxVCPUs = 1 << 24
)

// Estimate predicts what the launcher pod of a VM will ask of the scheduler.
// The spec must already be expanded by its instance type and preference.
func Estimate(namespace string, spec *kubevirtv1.VirtualMachineInstanceSpec, cfg Config) model.Demand {
	g := newGuest(spec, cfg)
	low, high := cfg.releases()
	requests, limits := g.pod(low)
	highest, _ := g.pod(high)
	return model.Demand{
		GPUs:         Devices(spec),
		Requests:     requests,
		MemorySlack:  highest[memory] - requests[memory],
		Overcommit:   g.overcommit(),
		Limits:       limits,
		NodeSelector: g.nodeSelector(),
		Affinity:     g.affinity(),
		Tolerations:  spec.Tolerations,
		Namespace:    namespace,
		Passthrough:  true,
		Traits:       model.TraitsOf(podRules(spec)),
		Unmodelled:   model.Unmodelled(podRules(spec)),
	}
}

// Devices counts the GPUs and host devices that a VM requests by resource name.
func Devices(spec *kubevirtv1.VirtualMachineInstanceSpec) model.Resources {
	devices := model.Resources{}
	for _, d := range spec.Domain.Devices.GPUs {
		devices[d.DeviceName]++
	}
	for _, d := range spec.Domain.Devices.HostDevices {
		devices[d.DeviceName]++
	}
	delete(devices, "") // Devices that come from a DRA claim have no name.
	return devices
}

// guest is a VM with the defaults that KubeVirt's admission gives it.
type guest struct {
	*kubevirtv1.VirtualMachineInstanceSpec
	cfg              Config
	cpu              *kubevirtv1.CPU
	requests, limits corev1.ResourceList
	// cpuRequest is in millicores, and 0 leaves it to the allocation ratio.
	cpuRequest int64
	vCPUs      int64
	arch       string
}

func newGuest(spec *kubevirtv1.VirtualMachineInstanceSpec, cfg Config) guest {
	g := guest{
		VirtualMachineInstanceSpec: spec,
		cfg:                        cfg,
		cpu:                        cmp.Or(spec.Domain.CPU, &kubevirtv1.CPU{}),
		requests:                   spec.Domain.Resources.Requests,
		limits:                     spec.Domain.Resources.Limits,
		arch:                       cmp.Or(spec.Architecture, cfg.Architecture),
	}
	g.cpuRequest = cmp.Or(g.requests.Cpu().MilliValue(), g.limits.Cpu().MilliValue())
	if !g.cpu.DedicatedCPUPlacement {
		g.cpuRequest = cmp.Or(g.cpuRequest, cfg.CPURequest)
	}
	if g.cpu.Sockets == 0 && g.cpu.Cores == 0 && g.cpu.Threads == 0 {
		g.vCPUs = min(cmp.Or(g.limits.Cpu().Value(), ceilDiv(g.cpuRequest, 1000), 1), maxVCPUs)
		return g
	}
	g.vCPUs = 1
	for _, n := range []uint32{g.cpu.Sockets, g.cpu.Cores, g.cpu.Threads} {
		g.vCPUs = min(g.vCPUs*int64(max(n, 1)), maxVCPUs)
	}
	return g
}

// guaranteed reports whether the pod is to have the Guaranteed quality of service.
func (g guest) guaranteed() bool {
	limit := g.limits.Memory().Value()
	memoryFixed := limit > 0 && cmp.Or(g.requests.Memory().Value(), limit) == limit
	cpuFixed := g.cpuRequest > 0 && g.cpuRequest == g.limits.Cpu().MilliValue()
	return g.cpu.DedicatedCPUPlacement || memoryFixed && cpuFixed
}

// pod sums the containers of the launcher pod.
func (g guest) pod(r release) (requests, limits model.Resources) {
	requests, limits = g.virtualizationDevices(), model.Resources{}
	for name, amount := range g.requests {
		requests[string(name)] = amount.Value()
	}
	requests[ephemeral] += 50 * mega
	g.addCPU(requests, limits)
	g.addMemory(requests, limits, r)

	devices := g.Domain.Devices
	if ptr.Deref(devices.AutoattachSerialConsole, true) && ptr.Deref(devices.LogSerialConsole, !g.cfg.NoConsoleLog) {
		g.addSidecar(requests, limits, kubevirtv1.GuestConsoleLog, size{5, 35 * mega}, size{15, 60 * mega})
	}
	for _, volume := range g.Volumes {
		if volume.ContainerDisk != nil && r.diskSidecars {
			g.addSidecar(requests, limits, kubevirtv1.ContainerDisk, size{1, 1 * mega}, size{10, 40 * mega})
			requests[ephemeral] += 50 * mega
		}
	}
	return requests, limits
}

func (g guest) addCPU(requests, limits model.Resources) {
	threads := g.vCPUs
	if io := g.Domain.IOThreads; io != nil {
		threads += int64(ptr.Deref(io.SupplementalPoolThreadCount, 0))
	}
	if g.cpu.DedicatedCPUPlacement {
		if g.cpu.IsolateEmulatorThread {
			threads++
		}
		requests[cpu], limits[cpu] = threads*1000, threads*1000
		return
	}
	requests[cpu] = cmp.Or(g.cpuRequest, ceilDiv(threads*1000, g.cfg.CPUAllocationRatio))
	limits[cpu] = g.limits.Cpu().MilliValue()
	if limits[cpu] == 0 && g.autoLimits() {
		limits[cpu] = threads * 1000
	}
}

// autoLimits reports whether KubeVirt sets the limits that a quota asks for.
// Only such a quota reads them, so they may be counted without looking for one.
func (g guest) autoLimits() bool { return g.cfg.since(5, 0) }

// size is millicores and bytes.
type size struct{ cpu, memory int64 }

func (s size) overridden(by corev1.ResourceList) size {
	return size{cmp.Or(by.Cpu().MilliValue(), s.cpu), cmp.Or(by.Memory().Value(), s.memory)}
}

func (g guest) addSidecar(requests, limits model.Resources, kind kubevirtv1.SupportContainerType, request, limit size) {
	for _, configured := range g.cfg.Sidecars {
		if configured.Type == kind {
			request, limit = request.overridden(configured.Resources.Requests), limit.overridden(configured.Resources.Limits)
		}
	}
	if g.guaranteed() {
		request = limit
	}
	requests[cpu] += request.cpu
	requests[memory] += request.memory
	limits[cpu] += limit.cpu
	limits[memory] += limit.memory
}

// virtualizationDevices are those that virt-handler advertises on each node it serves.
func (g guest) virtualizationDevices() model.Resources {
	const prefix = "devices.kubevirt.io/"
	devices := g.Domain.Devices
	virtio := slices.ContainsFunc(devices.Interfaces, func(i kubevirtv1.Interface) bool {
		return i.Model == "" || i.Model == kubevirtv1.VirtIO
	})
	needed := model.Resources{}
	for name, wanted := range map[string]bool{
		"kvm":         !g.cfg.Emulation,
		"tun":         len(devices.Interfaces) > 0 || ptr.Deref(devices.AutoattachPodInterface, true),
		"vhost-net":   virtio && !g.cfg.Emulation,
		"vhost-vsock": ptr.Deref(devices.AutoattachVSOCK, false),
		"sev":         g.sev(),
	} {
		if wanted {
			needed[prefix+name] = 1
		}
	}
	return needed
}

func (g guest) sev() bool {
	return g.Domain.LaunchSecurity != nil && g.Domain.LaunchSecurity.SEV != nil
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
