package launcher

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// maxMemory is beyond any machine. It keeps sums of absurd sizes from overflowing.
const maxMemory = 1 << 54

// guestMemory is what the guest sees, and what the pod requests for that.
func (g guest) guestMemory() (size, request int64) {
	stated := cmp.Or(bytesOf(g.requests.Memory()), bytesOf(g.limits.Memory()))
	size = cmp.Or(bytesOf(cmp.Or(g.Domain.Memory, &kubevirtv1.Memory{}).Guest), stated)
	return size, cmp.Or(stated, size*100/g.cfg.MemoryOvercommit)
}

func (g guest) overcommit() float64 {
	if size, request := g.guestMemory(); 0 < request && request < size {
		return float64(size) / float64(request)
	}
	return 0
}

// addMemory sets the memory and hugepages of the compute container.
func (g guest) addMemory(requests, limits model.Resources, r release) {
	mem := cmp.Or(g.Domain.Memory, &kubevirtv1.Memory{})
	explicit, limit := bytesOf(g.requests.Memory()), bytesOf(g.limits.Memory())
	guestSize, request := g.guestMemory()

	mapped := explicit
	if r.guestPageTables {
		mapped = request
	}
	overhead := g.overhead(r, mapped)

	var inHugepages int64
	if mem.Hugepages != nil {
		inHugepages = min(request, guestSize)
		requests[corev1.ResourceHugePagesPrefix+mem.Hugepages.PageSize] = inHugepages
	}
	requests[memory] = request - inHugepages
	if mem.Hugepages != nil || !g.Domain.Resources.OvercommitGuestOverhead {
		requests[memory] += overhead
	}

	switch {
	case limit > 0 && !g.cpu.DedicatedCPUPlacement:
		limits[memory] = limit - inHugepages + overhead
	case g.cpu.DedicatedCPUPlacement || g.autoLimits():
		// An automatic limit is a multiple of the request that each namespace may lower to 1.
		limits[memory] = requests[memory]
	}
}

// overhead is the memory that the launcher needs beside the guest's. Page tables cover mapped bytes.
func (g guest) overhead(r release, mapped int64) int64 {
	devices := g.Domain.Devices
	probes := execProbes(g.LivenessProbe, g.ReadinessProbe)
	sriov := slices.ContainsFunc(devices.Interfaces, func(i kubevirtv1.Interface) bool { return i.SRIOV != nil })
	metrics := slices.ContainsFunc(g.Volumes, func(v kubevirtv1.Volume) bool { return v.DownwardMetrics != nil })

	const ioThread = 8 * mi
	total := r.processes + ioThread + g.vCPUs*8*mi + ceilDiv(mapped, 1000)*1000/512
	for _, term := range []struct {
		applies bool
		bytes   int64
	}{
		{ptr.Deref(devices.AutoattachGraphicsDevice, true), r.graphics},
		{len(devices.GPUs) > 0 || len(devices.HostDevices) > 0 || sriov, 1024 * mi},
		{g.guaranteed(), 100 * mi},
		{g.arch == "arm64", 128 * mi},
		{devices.TPM != nil && ptr.Deref(devices.TPM.Enabled, true), 53 * mi},
		{g.sev(), 256 * mi},
		{metrics, 1 * mi},
		{probes > 0, (100 + 10*probes) * mi},
	} {
		if term.applies {
			total += term.bytes
		}
	}
	return total + int64(float64(ceilDiv(total, 1000))*(g.cfg.OverheadRatio-1))*1000
}

func execProbes(probes ...*kubevirtv1.Probe) (n int64) {
	for _, p := range probes {
		if p != nil && p.Exec != nil {
			n++
		}
	}
	return n
}

func bytesOf(q *resource.Quantity) int64 {
	switch {
	case q == nil:
		return 0
	case q.CmpInt64(maxMemory) > 0:
		return maxMemory
	}
	return q.Value()
}
