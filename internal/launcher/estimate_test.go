package launcher

import (
	"fmt"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	kubevirtv1 "kubevirt.io/api/core/v1"
	instancetypev1beta1 "kubevirt.io/api/instancetype/v1beta1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

type vmiSpec = kubevirtv1.VirtualMachineInstanceSpec

func decode[T any](t rapid.TB, text string) *T {
	t.Helper()
	var out T
	if err := yaml.Unmarshal([]byte(text), &out); err != nil {
		t.Fatal(err)
	}
	return &out
}

func configFor(t rapid.TB, release, settings string) Config {
	t.Helper()
	return ConfigOf(decode[kubevirtv1.KubeVirt](t, fmt.Sprintf(
		"{spec: {configuration: %s}, status: {observedKubeVirtVersion: %q, defaultArchitecture: amd64}}", settings, release)))
}

func TestEstimateSizes(t *testing.T) {
	const (
		plain   = `{domain: {cpu: {cores: 4}, memory: {guest: 16Gi}, devices: {%s}}}`
		gpu     = `gpus: [{deviceName: nvidia.com/A}]`
		sidecar = 35 * mega
	)
	for name, tc := range map[string]struct {
		release, settings, spec string
		cpu, memory             int64
	}{
		"no GPU":               {"v1.9.0", "{}", fmt.Sprintf(plain, ""), 405, 16676*mi + sidecar},
		"a GPU adds 1Gi":       {"v1.9.0", "{}", fmt.Sprintf(plain, gpu), 405, 17700*mi + sidecar},
		"page tables":          {"v1.6.3", "{}", fmt.Sprintf(plain, gpu), 405, 18593349633 + sidecar},
		"no more page tables":  {"v1.6.4", "{}", fmt.Sprintf(plain, gpu), 405, 17700*mi + sidecar},
		"v1.5":                 {"v1.5.3", "{}", fmt.Sprintf(plain, gpu), 405, 18593349633 - 16*mi + sidecar},
		"v1.4":                 {"1.4.1-150600.5", "{}", fmt.Sprintf(plain, gpu), 405, 18593349633 - 21*mi + sidecar},
		"headless, no log":     {"v1.9.0", "{}", fmt.Sprintf(plain, "autoattachGraphicsDevice: false, logSerialConsole: false"), 400, 16644 * mi},
		"log off in cluster":   {"v1.9.0", "{virtualMachineOptions: {disableSerialConsoleLog: {}}}", fmt.Sprintf(plain, ""), 400, 16676 * mi},
		"TPM and SR-IOV":       {"v1.9.0", "{}", fmt.Sprintf(plain, "tpm: {}, interfaces: [{sriov: {}}]"), 405, 17753*mi + sidecar},
		"cluster CPU request":  {"v1.9.0", "{cpuRequest: 2}", fmt.Sprintf(plain, ""), 2005, 16676*mi + sidecar},
		"stock CPU request":    {"v1.9.0", "{cpuRequest: 100m}", fmt.Sprintf(plain, ""), 405, 16676*mi + sidecar},
		"resized sidecar":      {"v1.9.0", "{supportContainerResources: [{type: guest-console-log, resources: {requests: {memory: 1M}}}]}", fmt.Sprintf(plain, ""), 405, 16676*mi + mega},
		"tuned cluster":        {"v1.9.0", `{developerConfiguration: {cpuAllocationRatio: 4, memoryOvercommit: 200}, additionalGuestMemoryOverheadRatio: "1.5"}`, fmt.Sprintf(plain, gpu), 1005, 10659823608 + sidecar},
		"dedicated":            {"v1.9.0", "{}", `{domain: {cpu: {cores: 8, dedicatedCpuPlacement: true, isolateEmulatorThread: true}, memory: {guest: 32Gi}, devices: {` + gpu + `}}}`, 9015, 34216*mi + 60*mega},
		"hugepages":            {"v1.9.0", "{}", `{domain: {cpu: {cores: 8}, memory: {guest: 32Gi, hugepages: {pageSize: 1Gi}}, devices: {` + gpu + `}}}`, 805, 1348*mi + sidecar},
		"limits only":          {"v1.9.0", "{}", `{domain: {resources: {limits: {cpu: 4, memory: 16Gi}}}}`, 4015, 16776*mi + 60*mega},
		"overhead uncommitted": {"v1.9.0", "{}", `{domain: {memory: {guest: 1Gi}, resources: {overcommitGuestOverhead: true}}}`, 105, 1024*mi + sidecar},
	} {
		t.Run(name, func(t *testing.T) {
			got := Estimate("ml", decode[vmiSpec](t, tc.spec), configFor(t, tc.release, tc.settings))
			if got.Requests[cpu] != tc.cpu || got.Requests[memory] != tc.memory || got.MemorySlack != 0 {
				t.Errorf("got %dm, %d + %d bytes; want %dm, %d bytes", got.Requests[cpu], got.Requests[memory], got.MemorySlack, tc.cpu, tc.memory)
			}
		})
	}
}

func TestEstimateWithoutAVersionBracketsEveryRelease(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := &vmiSpec{Volumes: []kubevirtv1.Volume{{VolumeSource: kubevirtv1.VolumeSource{ContainerDisk: &kubevirtv1.ContainerDiskSource{}}}}}
		spec.Domain.CPU = &kubevirtv1.CPU{Cores: rapid.Uint32().Draw(t, "cores"), Sockets: rapid.Uint32().Draw(t, "sockets"), DedicatedCPUPlacement: rapid.Bool().Draw(t, "dedicated")}
		spec.Domain.Memory = &kubevirtv1.Memory{Guest: resource.NewQuantity(rapid.Int64Range(1, math.MaxInt64).Draw(t, "memory"), resource.BinarySI)}
		release := fmt.Sprintf("v1.%d.%d", rapid.IntRange(1, 10).Draw(t, "minor"), rapid.IntRange(0, 6).Draw(t, "patch"))

		exact := Estimate("ml", spec, configFor(t, release, "{}")).Requests
		blind := Estimate("ml", spec, ConfigOf(nil))
		if low := blind.Requests[memory]; low <= 0 || low > exact[memory] || low+blind.MemorySlack < exact[memory] {
			t.Fatalf("%d + %d does not bracket %d", low, blind.MemorySlack, exact[memory])
		}
		if low := blind.Requests[cpu]; low <= 0 || low > exact[cpu] {
			t.Fatalf("%dm is no lower bound of %dm", low, exact[cpu])
		}
	})
}

func TestEstimateSelectors(t *testing.T) {
	spec := decode[vmiSpec](t, `{nodeSelector: {zone: a}, domain: {cpu: {dedicatedCpuPlacement: true, features: [{name: avx}, {name: vmx, policy: optional}]}}}`)
	got := Estimate("ml", spec, configFor(t, "v1.8.0", `{cpuModel: EPYC, developerConfiguration: {nodeSelectors: {zone: b, virt: "yes"}}}`))
	want := map[string]string{
		"zone": "a", "virt": "yes", "kubernetes.io/arch": "amd64", "kubevirt.io/schedulable": "true", "kubevirt.io/cpumanager": "true",
		"machine-type.node.kubevirt.io/q35": "true", "cpu-model.node.kubevirt.io/EPYC": "true", "cpu-feature.node.kubevirt.io/avx": "true",
	}
	if diff := cmp.Diff(want, got.NodeSelector); diff != "" || len(got.Affinity) > 0 {
		t.Errorf("affinity %v, selector:\n%s", got.Affinity, diff)
	}
}

func TestEstimateWithoutAVersionAcceptsEitherCPUManagerLabel(t *testing.T) {
	demand := Estimate("ml", decode[vmiSpec](t, `{domain: {cpu: {dedicatedCpuPlacement: true}}}`), ConfigOf(nil))
	for label, want := range map[string]bool{"cpumanager": true, "kubevirt.io/cpumanager": true, "other": false} {
		node, got := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{label: "true"}}}, true
		for _, required := range demand.Affinity {
			matches, err := schedulinghelpers.MatchNodeSelectorTerms(node, required)
			got = got && matches && err == nil
		}
		if got != want {
			t.Errorf("a node labelled %s matches: %t, want %t", label, got, want)
		}
	}
}

func TestEstimateNamesWhatItCannotModel(t *testing.T) {
	for spec, want := range map[string]string{
		`{affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}}`:  "pod anti-affinity",
		`{affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}}`:      "pod affinity",
		`{affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{}]}}}`: "",
		`{topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]}`:                      "a topology spread constraint",
		`{topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]}`:                     "",
		`{resourceClaims: [{name: c}], domain: {devices: {gpus: [{claimName: c}]}}}`:             "a DRA resource claim",
		`{schedulerName: volcano}`:           "the scheduler volcano",
		`{schedulerName: default-scheduler}`: "",
	} {
		if got := Estimate("ml", decode[vmiSpec](t, spec), ConfigOf(nil)); got.Unmodelled != want || len(got.GPUs) > 0 {
			t.Errorf("%s: got %q and GPUs %v, want %q and none", spec, got.Unmodelled, got.GPUs, want)
		}
	}
}

func TestExpand(t *testing.T) {
	spec := decode[vmiSpec](t, `{domain: {devices: {interfaces: [{name: default}], hostDevices: [{deviceName: example.com/nic}]}}}`)
	before := spec.DeepCopy()
	instanceType := decode[instancetypev1beta1.VirtualMachineInstancetypeSpec](t,
		`{cpu: {guest: 16}, memory: {guest: 8Gi, overcommitPercent: 50}, nodeSelector: {pool: gpu}, gpus: [{deviceName: nvidia.com/A}, {deviceName: nvidia.com/A}]}`)
	preference := decode[instancetypev1beta1.VirtualMachinePreferenceSpec](t, `{devices: {preferredTPM: {}, preferredInterfaceModel: e1000e}}`)

	got := Estimate("ml", Expand(spec, instanceType, preference), configFor(t, "v1.9.0", "{}"))

	const pageTables = 4294968000 / 512
	want := model.Resources{
		cpu: 1605, memory: (4096+260+16*8+1024+53)*mi + pageTables + 35*mega, ephemeral: 50 * mega,
		"devices.kubevirt.io/kvm": 1, "devices.kubevirt.io/tun": 1,
	}
	if diff := cmp.Diff(want, got.Requests) + cmp.Diff(model.Resources{"nvidia.com/A": 2, "example.com/nic": 1}, got.GPUs); diff != "" {
		t.Error(diff)
	}
	if got.NodeSelector["pool"] != "gpu" {
		t.Errorf("selector %v lacks the instance type's", got.NodeSelector)
	}
	if diff := cmp.Diff(before, spec); diff != "" {
		t.Errorf("Expand changed its argument:\n%s", diff)
	}
}

func TestConfigOfTellsAnEmptyPermittedListFromNone(t *testing.T) {
	for settings, want := range map[string]map[string]bool{
		`{}`:                         nil,
		`{permittedHostDevices: {}}`: {},
		`{permittedHostDevices: {pciHostDevices: [{resourceName: a}], mediatedDevices: [{resourceName: b}], usb: [{resourceName: c}]}}`: {"a": true, "b": true, "c": true},
	} {
		if diff := cmp.Diff(want, configFor(t, "v1.9.0", settings).Permitted); diff != "" {
			t.Errorf("%s:\n%s", settings, diff)
		}
	}
}
