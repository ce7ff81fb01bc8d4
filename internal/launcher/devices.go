package launcher

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// namedGPUsAnnotation lists a VM's host devices that count as GPUs only because its configuration says so.
// It is a stored format.
const namedGPUsAnnotation = workload.Domain + "gpu-host-devices"

func anyWord(words string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(^|[^a-z])(` + words + `)([^a-z]|$)`) })
}

var (
	gpuWord = anyWord(`[vp]?gpu|tesla|geforce|quadro|radeon|instinct|mi[0-9]{2,3}[a-z]?|graphics`)
	// otherWord marks the devices that are offered beside GPUs, often under a GPU's own name: GH100_H100_NVSWITCH.
	otherWord = anyWord(`nvswitch|audio|usb|qat|nvme|nic|rdma|roce|mellanox|mlnx|connectx|cx[0-9]|bluefield|ethernet`)
)

// isGPU reports whether a resource name shows that it stands for a GPU.
func isGPU(name string) bool {
	domain, device, _ := strings.Cut(name, "/")
	if otherWord().MatchString(device) {
		return false
	}
	// NVIDIA's plugin names cards and vGPU types in capitals, and its network operator names devices in lower case.
	if gpuWord().MatchString(device) || (domain == "nvidia.com" && device != strings.ToLower(device)) {
		return true
	}
	_, isResource := catalog.ByResource(name)
	_, isProduct := catalog.ByProduct(device)
	return isResource || isProduct
}

// gpuEntries points at the device name of each entry that is a GPU: all under gpus, and those under
// hostDevices that are named or look like one. It leaves out those from a DRA claim, which have no device name.
func gpuEntries(devices *kubevirtv1.Devices, named []string) (entries []*string) {
	for i := range devices.GPUs {
		entries = append(entries, &devices.GPUs[i].DeviceName)
	}
	for i, device := range devices.HostDevices {
		if isGPU(device.DeviceName) || slices.Contains(named, device.DeviceName) {
			entries = append(entries, &devices.HostDevices[i].DeviceName)
		}
	}
	return slices.DeleteFunc(entries, func(name *string) bool { return *name == "" })
}

func namedGPUs(vm *metav1.ObjectMeta) []string {
	return strings.Split(vm.Annotations[namedGPUsAnnotation], ",")
}

// GPUs is a VM's gpus attribute. Unlike Devices, it leaves out host devices such as network cards.
func GPUs(vm *metav1.ObjectMeta, spec *kubevirtv1.VirtualMachineInstanceSpec) model.Resources {
	gpus := model.Resources{}
	for _, name := range gpuEntries(&spec.Domain.Devices, namedGPUs(vm)) {
		gpus[*name]++
	}
	return gpus
}

// SetGPUs makes GPUs report want. An entry that stays, or changes its type, keeps its list, name and settings.
// Host devices that are no GPUs are left alone, unless want names them.
func SetGPUs(vm *metav1.ObjectMeta, spec *kubevirtv1.VirtualMachineInstanceSpec, want model.Resources) {
	devices, wanted := &spec.Domain.Devices, EachDevice(want)
	entries := gpuEntries(devices, append(namedGPUs(vm), wanted...))
	// No resource can have this name.
	const surplus = "/"
	existing := make([]string, len(entries))
	for i, name := range entries {
		existing[i] = *name
		*name = surplus
	}
	var added []string
	for w, e := range Match(existing, wanted) {
		if e < 0 {
			added = append(added, wanted[w])
		} else {
			*entries[e] = wanted[w]
		}
	}
	devices.GPUs = slices.DeleteFunc(devices.GPUs, func(d kubevirtv1.GPU) bool { return d.DeviceName == surplus })
	devices.HostDevices = slices.DeleteFunc(devices.HostDevices, func(d kubevirtv1.HostDevice) bool {
		return d.DeviceName == surplus
	})
	addGPUs(devices, added)
	if HasGPURecord(vm) || len(unlikeGPUs(devices, want)) > 0 {
		RecordGPUs(vm, spec, want)
	}
}

// SetDevices is SetGPUs for a spec that is never read back, such as one that is only estimated.
func SetDevices(spec *kubevirtv1.VirtualMachineInstanceSpec, want model.Resources) {
	SetGPUs(&metav1.ObjectMeta{}, spec, want)
}

// EachDevice repeats each resource name by its count, in the order of the names.
func EachDevice(counts model.Resources) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		for range counts[name] {
			names = append(names, name)
		}
	}
	return names
}

func addGPUs(devices *kubevirtv1.Devices, deviceNames []string) {
	taken := map[string]bool{}
	for _, gpu := range devices.GPUs {
		taken[gpu.Name] = true
	}
	for _, device := range devices.HostDevices {
		taken[device.Name] = true
	}
	for _, deviceName := range deviceNames {
		devices.GPUs = append(devices.GPUs, kubevirtv1.GPU{Name: takeName(taken, "gpu"), DeviceName: deviceName})
	}
}

// RecordGPUs records that the host devices which gpus names count as GPUs, whatever their names look like.
func RecordGPUs(vm *metav1.ObjectMeta, spec *kubevirtv1.VirtualMachineInstanceSpec, gpus model.Resources) {
	metav1.SetMetaDataAnnotation(vm, namedGPUsAnnotation, strings.Join(unlikeGPUs(&spec.Domain.Devices, gpus), ","))
}

// HasGPURecord reports whether RecordGPUs has marked the VM, if only with an empty list.
func HasGPURecord(vm *metav1.ObjectMeta) bool { return metav1.HasAnnotation(*vm, namedGPUsAnnotation) }

// unlikeGPUs names the host devices that are among gpus, and do not look like GPUs.
func unlikeGPUs(devices *kubevirtv1.Devices, gpus model.Resources) (names []string) {
	for _, device := range devices.HostDevices {
		if name := device.DeviceName; gpus[name] > 0 && !isGPU(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
