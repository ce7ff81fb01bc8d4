package inventory

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
)

func parse[T any](t testing.TB, text string) *T {
	t.Helper()
	var out T
	if err := yaml.Unmarshal([]byte(text), &out); err != nil {
		t.Fatal(err)
	}
	return &out
}

// reading is a node on one line, with ? for what is not known.
func reading(n Node) string {
	known := func(value any) string {
		if text := fmt.Sprint(value); text != "" && text != "0" {
			return text
		}
		return "?"
	}
	parts := []string{fmt.Sprintf("%s × %s, %s GB, %s", known(n.PhysicalGPUs), known(n.Card.Model), known(n.Card.MemoryGB), known(n.Strategy))}
	if n.Sharing != "" {
		parts[0] += fmt.Sprintf(" (%s by %s)", n.Sharing, known(n.Replicas))
	}
	for _, name := range slices.Sorted(maps.Keys(n.Offers)) {
		offer := n.Offers[name]
		text := fmt.Sprintf("%s %d/%d", strings.TrimPrefix(name, "nvidia.com/"), n.Allocatable[name], n.Total(name))
		if n.Total(name) > 0 {
			text += strings.TrimRight(fmt.Sprintf(" %s %sGB %sMiB %s", offer.Usage, known(offer.MemoryGB), known(offer.MemoryMiB), offer.Profile), " ")
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

func TestSampleNodesReadAsTheirHeadersSay(t *testing.T) {
	want := map[string]string{
		"01-mig-single.yaml": "1 × NVIDIA A100-SXM4-40GB, 40 GB, mig-single; gpu 7/7 pod 5GB 4864MiB 1g.5gb",
		"02-mig-mixed.yaml": "1 × NVIDIA H100 80GB HBM3, 80 GB, mig-mixed; gpu 0/0; mig-1g.10gb 2/2 pod 10GB 9984MiB 1g.10gb; " +
			"mig-2g.20gb 1/1 pod 20GB 20096MiB 2g.20gb; mig-3g.40gb 1/1 pod 40GB 40320MiB 3g.40gb",
		"03-timeslice.yaml":      "1 × Tesla T4, 16 GB, time-slicing (time-slicing by 8); gpu 8/8 pod 16GB 15360MiB",
		"05-vm-passthrough.yaml": "1 × NVIDIA RTX A2000 12GB, 12 GB, vm-passthrough; 2571 0/0; GA106_RTX_A2000_12GB 1/1 vm 12GB ?MiB; gpu 0/0",
		"09-gke.yaml":            "1 × NVIDIA L4, 24 GB, whole; gpu 1/1 pod 24GB ?MiB",
		"11-unhealthy.yaml":      "3 × ?, ? GB, whole; gpu 2/3 pod ?GB ?MiB",
	}
	for file, want := range want {
		content, err := os.ReadFile(filepath.Join("testdata", "nodes", file))
		if err != nil {
			t.Fatal(err)
		}
		if got := reading(Describe(parse[corev1.Node](t, string(content)), launcher.ConfigOf(nil))); got != want {
			t.Errorf("%s reads as\n%s, want\n%s", file, got, want)
		}
	}
}

// pairs reads "a=1 b=2". A key without a domain is NVIDIA's.
func pairs(text string) map[string]string {
	all := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		if !strings.Contains(key, "/") {
			key = "nvidia.com/" + key
		}
		all[key] = value
	}
	return all
}

func nodeWith(labels, units string) model.Node {
	node := model.Node{Labels: pairs(labels), Ready: true, Capacity: model.Resources{}}
	for name, count := range pairs(units) {
		node.Capacity[name] = number(count)
	}
	node.Allocatable = node.Capacity
	return node
}

func TestLabelRules(t *testing.T) {
	cfg := launcher.ConfigOf(parse[kubevirtv1.KubeVirt](t, `{spec: {configuration: {permittedHostDevices: {
		pciHostDevices: [{resourceName: example.com/big, pciVendorSelector: "10DE:2321"}, {resourceName: example.com/odd, pciVendorSelector: "1da3:1020"},
			{resourceName: intel.com/qat, pciVendorSelector: "8086:6f54"}, {resourceName: nvidia.com/cx7, pciVendorSelector: "15B3:101e"},
			{resourceName: intel.com/x710, pciVendorSelector: "8086:1572"}, {resourceName: example.com/radeon, pciVendorSelector: "1002:744c"}],
		mediatedDevices: [{resourceName: example.com/small, mdevNameSelector: GRID T4-2Q}], usb: [{resourceName: example.com/dongle}]}}}}`))
	const h100 = "gpu.product=NVIDIA-H100-80GB-HBM3 gpu.memory=81559 "
	for name, tc := range map[string]struct{ labels, units, want string }{
		"whole":               {h100 + "gpu.count=8 gpu.replicas=1", "gpu=8", "8 × NVIDIA H100 80GB HBM3, 80 GB, whole; gpu 8/8 pod 80GB 81559MiB"},
		"plugin paused":       {h100 + "gpu.count=8", "gpu=0", "8 × NVIDIA H100 80GB HBM3, 80 GB, ?; gpu 0/0"},
		"labels lag":          {h100 + "gpu.count=2 gpu.replicas=1", "gpu=8", "? × NVIDIA H100 80GB HBM3, 80 GB, whole; gpu 8/8 pod 80GB 81559MiB"},
		"MPS, renamed":        {h100 + "gpu.count=2 gpu.replicas=4 gpu.sharing-strategy=mps", "gpu.shared=8", "2 × NVIDIA H100 80GB HBM3, 80 GB, mps (mps by 4); gpu.shared 8/8 pod 80GB 81559MiB"},
		"renamed, no labels":  {"", "gpu.shared=8", "? × ?, ? GB, ?; gpu.shared 8/8 pod ?GB ?MiB"},
		"shared MIG":          {"gpu.product=NVIDIA-A30-MIG-2g.12gb-SHARED gpu.count=4 gpu.replicas=3 mig.config=all-2g.12gb", "gpu=12", "2 × NVIDIA A30, 24 GB, mig-single (time-slicing by 3); gpu 12/12 pod 12GB ?MiB 2g.12gb"},
		"custom MIG layout":   {"gpu.product=NVIDIA-A30-MIG-1g.6gb gpu.count=4 mig.config=two-each", "gpu=4", "? × NVIDIA A30, 24 GB, mig-single; gpu 4/4 pod 6GB ?MiB 1g.6gb"},
		"invalid MIG":         {"gpu.product=NVIDIA-A30-MIG-INVALID gpu.count=0 gpu.memory=0", "gpu=0", "? × NVIDIA A30, 24 GB, ?; gpu 0/0"},
		"mixed beside whole":  {h100 + "gpu.count=2 gpu.replicas=1", "gpu=1 mig-1g.10gb.me=1", "2 × NVIDIA H100 80GB HBM3, 80 GB, mig-mixed; gpu 1/1 pod 80GB 81559MiB; mig-1g.10gb.me 1/1 pod 10GB ?MiB 1g.10gb+me"},
		"mixed, no labels":    {"", "mig-3g.40gb=2", "? × ?, ? GB, mig-mixed; mig-3g.40gb 2/2 pod 40GB ?MiB 3g.40gb"},
		"unlisted card":       {"gpu.product=NVIDIA-GeForce-RTX-4090 gpu.memory=24564 gpu.count=1", "gpu=1", "1 × NVIDIA GeForce RTX 4090, 24 GB, whole; gpu 1/1 pod 24GB 24564MiB"},
		"stale labels":        {h100 + "gpu.count=8 gpu.replicas=4 gpu.workload.config=vm-passthrough", "AD102GL_L40S=2 GH100_H100_NVSWITCH=4", "2 × NVIDIA L40S, 48 GB, vm-passthrough; AD102GL_L40S 2/2 vm 48GB ?MiB"},
		"two models for VMs":  {"", "AD102GL_L40S=2 20b5=1", "3 × ?, ? GB, vm-passthrough; 20b5 1/1 vm 80GB ?MiB; AD102GL_L40S 2/2 vm 48GB ?MiB"},
		"vGPU":                {"", "NVIDIA_A10-12Q=4", "? × NVIDIA A10, ? GB, vm-vgpu; NVIDIA_A10-12Q 4/4 vm 12GB ?MiB"},
		"invented PCI name":   {"", "example.com/big=2 intel.com/qat=1 example.com/dongle=1", "2 × NVIDIA H100 NVL, 94 GB, vm-passthrough; example.com/big 2/2 vm 94GB ?MiB"},
		"unknown device":      {"", "example.com/odd=2", "? × ?, ? GB, vm-passthrough; example.com/odd 2/2 vm ?GB ?MiB"},
		"unlisted PCI card":   {"", "example.com/radeon=2", "2 × ?, ? GB, vm-passthrough; example.com/radeon 2/2 vm ?GB ?MiB"},
		"InfiniBand for VMs":  {"", "example.com/big=8 cx7=8", "8 × NVIDIA H100 NVL, 94 GB, vm-passthrough; example.com/big 8/8 vm 94GB ?MiB"},
		"maybe not a GPU":     {"", "20b5=1 intel.com/x710=4", "? × ?, ? GB, vm-passthrough; intel.com/x710 4/4 vm ?GB ?MiB; 20b5 1/1 vm 80GB ?MiB"},
		"on its way to VMs":   {h100 + "gpu.count=8 gpu.replicas=4 gpu.workload.config=vm-passthrough", "gpu=0", "8 × NVIDIA H100 80GB HBM3, 80 GB, vm-passthrough; gpu 0/0"},
		"invented vGPU name":  {"", "example.com/small=8", "? × Tesla T4, ? GB, vm-vgpu; example.com/small 8/8 vm 2GB ?MiB"},
		"GDC":                 {"", "gpu-pod-NVIDIA_L4=1 gpu-vm-NVIDIA_L4=3", "4 × NVIDIA L4, 24 GB, split; gpu-pod-NVIDIA_L4 1/1 pod 24GB ?MiB; gpu-vm-NVIDIA_L4 3/3 vm 24GB ?MiB"},
		"GKE shared":          {gke + "accelerator=nvidia-l4 " + gke + "gpu-sharing-strategy=time-sharing " + gke + "max-shared-clients-per-gpu=3", "gpu=6", "2 × NVIDIA L4, 24 GB, time-slicing (time-slicing by 3); gpu 6/6 pod 24GB ?MiB"},
		"GKE MIG":             {gke + "accelerator=nvidia-tesla-a100 " + gke + "gpu-partition-size=3g.20gb", "gpu=4", "2 × NVIDIA A100-SXM4-40GB, 40 GB, mig-single; gpu 4/4 pod 20GB ?MiB 3g.20gb"},
		"AMD":                 {"amd.com/gpu.device-id=74a1 amd.com/gpu.vram=192G", "amd.com/gpu=8", "8 × AMD Instinct MI300X, 192 GB, whole; amd.com/gpu 8/8 pod 192GB ?MiB"},
		"AMD partitions":      {"amd.com/gpu.product-name=AMD_Instinct_MI300X_OAM", "amd.com/cpx_nps4=64", "? × AMD Instinct MI300X, ? GB, partitioned; amd.com/cpx_nps4 64/64 pod ?GB ?MiB"},
		"Intel":               {"gpu.intel.com/product=Flex_170 gpu.intel.com/device.count=1", "gpu.intel.com/i915=10 gpu.intel.com/i915_monitoring=1", "1 × Intel Flex 170, ? GB, time-slicing (time-slicing by 10); gpu.intel.com/i915 10/10 pod ?GB ?MiB"},
		"Intel, not shared":   {"gpu.intel.com/product=Max_1100 gpu.intel.com/device.count=2", "gpu.intel.com/i915=2", "2 × Intel Max 1100, ? GB, whole; gpu.intel.com/i915 2/2 pod ?GB ?MiB"},
		"Intel, no labels":    {"", "gpu.intel.com/xe=4", "? × ?, ? GB, ?; gpu.intel.com/xe 4/4 pod ?GB ?MiB"},
		"network and monitor": {"", "hostdev=4 mlnxnics=8 gpumem=81000 rdma/hca=1 gpu.intel.com/monitoring=1", "? × ?, ? GB, ?"},
	} {
		if got := reading(describe(nodeWith(tc.labels, tc.units), cfg)); got != tc.want {
			t.Errorf("%s reads as\n%s, want\n%s", name, got, tc.want)
		}
	}
}

func TestWithdrawnNameIsNotCountedWhileItLingers(t *testing.T) {
	node := nodeWith("gpu.present=true gpu.workload.config=vm-passthrough", "gpu=2 AD102GL_L40S=2")
	node.Allocatable = model.Resources{"nvidia.com/AD102GL_L40S": 2}
	if got := describe(node, launcher.Config{}); got.PhysicalGPUs != 2 || got.Strategy != StrategyPassthrough {
		t.Errorf("the node reads as %s", reading(got))
	}
}

func TestUnhealthyModelIsCountedBesideAnother(t *testing.T) {
	node := nodeWith("gpu.present=true", "AD102GL_L40S=2 GA102GL_A10=1")
	node.Allocatable = model.Resources{"nvidia.com/AD102GL_L40S": 2}
	got := describe(node, launcher.Config{})
	if types := new(Inventory).Types([]Node{got}, model.Options{}); got.PhysicalGPUs != 3 || len(types) != 2 {
		t.Errorf("the node reads as %s, with %d types", reading(got), len(types))
	}
}

func TestLabelsLeftOverFromPodsSayNothingOfVMs(t *testing.T) {
	const stale = "gpu.product=NVIDIA-L40S gpu.count=2 cuda.driver-version.full=580.82.07 gpu.workload.config=vm-passthrough"
	for units, want := range map[string]string{"gpu=0": "not known", "gpu=0 AD102GL_L40S=2": "0 for pods, 2 for VMs"} {
		node, got := describe(nodeWith(stale, units), launcher.Config{}), "not known"
		if pods, vms, known := node.Split(); known {
			got = fmt.Sprintf("%d for pods, %d for VMs", pods, vms)
		}
		if got != want || node.DriverVersion != "" {
			t.Errorf("%s: the split is %s, want %s; the driver is %q", units, got, want, node.DriverVersion)
		}
	}
}

func TestSlicesAreInstancesAndNeverShares(t *testing.T) {
	const a30, mixed = "gpu.product=NVIDIA-A30-MIG-1g.6gb-SHARED ", "gpu.product=NVIDIA-A30 gpu.replicas=0 "
	for name, tc := range map[string]struct {
		labels, units string
		want          map[string]int64
	}{
		"no MIG":               {"", "gpu=2", map[string]int64{}},
		"single":               {a30 + "gpu.replicas=3", "gpu=12", map[string]int64{"1g.6gb": 4}},
		"one profile shared":   {mixed + "mig-1g.6gb.replicas=4 mig-2g.12gb.replicas=1", "mig-1g.6gb.shared=8 mig-2g.12gb=1", map[string]int64{"1g.6gb": 2, "2g.12gb": 1}},
		"renamed, no labels":   {"", "mig-1g.6gb.shared=8", nil},
		"renamed, labels lag":  {mixed + "mig-1g.6gb.replicas=1", "mig-1g.6gb.shared=8", nil},
		"shared, not how much": {a30, "gpu=12", nil},
		"labels lag":           {a30 + "gpu.replicas=3", "gpu=4", nil},
	} {
		same(t, name, tc.want, describe(nodeWith(tc.labels, tc.units), launcher.Config{}).Slices)
	}
}

func TestAnyLabelsGiveSaneNumbers(t *testing.T) {
	keys := strings.Fields("gpu.product gpu.count gpu.memory gpu.replicas gpu.family gpu.sharing-strategy mig.capable mig.config mig-1g.5gb.replicas gpu.workload.config")
	values := rapid.OneOf(rapid.String(), rapid.SampledFrom(strings.Fields("0 1 7 -1 99999999999999999999 -SHARED -MIG- NVIDIA-A30-MIG-1g.6gb A30-MIG-9g.9gb-SHARED mps true")))
	names := rapid.OneOf(rapid.StringMatching(`(nvidia|amd)\.com/[A-Za-z0-9._-]{0,12}`), rapid.SampledFrom([]string{WholeGPU, WholeGPU + ".shared", migPrefix + "1g.5gb"}))
	rapid.Check(t, func(t *rapid.T) {
		node := model.Node{Labels: map[string]string{}, Capacity: rapid.MapOf(names, rapid.Int64Range(0, 64)).Draw(t, "units")}
		for key, value := range rapid.MapOf(rapid.SampledFrom(keys), values).Draw(t, "labels") {
			node.Labels[gfd+key] = value
		}
		got := describe(node, launcher.ConfigOf(nil))
		if min(got.PhysicalGPUs, got.MemoryMiB, got.Card.MemoryGB, got.Replicas) < 0 {
			t.Fatalf("a negative number in %+v", got)
		}
		if again := describe(node, launcher.ConfigOf(nil)); reading(again) != reading(got) {
			t.Fatalf("the reading depends on map order: %s, then %s", reading(got), reading(again))
		}
	})
}

func TestTypes(t *testing.T) {
	var inv Inventory
	add := func(name, labels string, cordoned bool, theirs, ours int64) {
		node := nodeWith(labels, "gpu=8 2571=0")
		node.Name, node.Cordoned, node.Used = name, cordoned, model.Resources{WholeGPU: theirs + ours}
		inv.GPUNodes = append(inv.GPUNodes, describe(node, launcher.ConfigOf(nil)))
		for owner, units := range map[string]int64{"": theirs, "us": ours} {
			inv.Holders = append(inv.Holders, model.Holder{Owner: owner, Node: name, Demand: model.Demand{GPUs: model.Resources{WholeGPU: units}}})
		}
	}
	add("a", "gpu.product=NVIDIA-L40S", false, 1, 4)
	add("b", "gpu.product=NVIDIA-L4", false, 6, 0)
	add("c", "gpu.product=NVIDIA-L4", true, 0, 1)
	add("d", "gpu.product=NVIDIA-L4", false, 0, 0)
	inv.Waiting = []model.Waiting{{Owner: "us", Demand: model.Demand{GPUs: model.Resources{WholeGPU: 2}}}}

	types := inv.Types(inv.GPUNodes, model.Options{Owner: "us", Exclude: []string{"d"}})
	if len(types) != 1 {
		t.Fatalf("got %+v, want only the name that some node has", types)
	}
	got := types[0]
	numbers := []int64{got.Total, got.Used, got.Free, got.MaxFreeOnOneNode, got.Available, got.MaxAvailableOnOneNode, got.Held, got.MemoryGB}
	if want := []int64{32, 12, 5, 3, 10, 7, 7, 24}; !slices.Equal(numbers, want) {
		t.Errorf("got %v, want %v", numbers, want)
	}
	if got.Card.Model != "" || got.Card.Architecture != "Ada Lovelace" || !slices.Equal(got.Models, []string{"NVIDIA L4", "NVIDIA L40S"}) {
		t.Errorf("two models read as %+v of %v", got.Card, got.Models)
	}
	if ownerless := inv.Types(inv.GPUNodes, model.Options{})[0]; ownerless.Available != ownerless.Free {
		t.Errorf("without an owner, %d are available and %d free", ownerless.Available, ownerless.Free)
	}
}
