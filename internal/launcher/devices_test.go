package launcher

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

func TestOnlyEvidenceMakesAHostDeviceAGPU(t *testing.T) {
	for name, want := range map[string]bool{
		"nvidia.com/GH100_H100_SXM5_80GB": true, "nvidia.com/NVIDIA_A10-4Q": true, "nvidia.com/2330": true,
		"nvidia.com/pgpu": true, "nvidia.com/l40s": true, "amd.com/MI300X": true, "example.com/big-gpu": true,

		"mellanox.com/cx7_ib": false, "nvidia.com/GH100_H100_NVSWITCH": false, "nvidia.com/hostdev": false,
		"nvidia.com/MT2910_CONNECTX7": false, "nvidia.com/GA102_HIGH_DEFINITION_AUDIO_CONTROLLER": false,
		"devices.kubevirt.io/nvme": false, "intel.com/qat": false, "example.com/card": false, "": false,
	} {
		if got := isGPU(name); got != want {
			t.Errorf("%q: got %t", name, got)
		}
	}
}

func TestASwappedGPUKeepsItsEntry(t *testing.T) {
	withType := func(name string) *vmiSpec {
		return decode[vmiSpec](t, `domain: {devices: {
			gpus: [{name: main, tag: render, deviceName: `+name+`, virtualGPUOptions: {display: {enabled: false}}}],
			hostDevices: [{name: ib, deviceName: mellanox.com/cx7}, {name: stays, deviceName: nvidia.com/L4},
				{name: second, tag: compute, deviceName: `+name+`}]}}`)
	}
	spec := withType("nvidia.com/NVIDIA_A10-4Q")
	SetDevices(spec, model.Resources{"nvidia.com/NVIDIA_A10-12Q": 2, "nvidia.com/L4": 1})
	if diff := cmp.Diff(withType("nvidia.com/NVIDIA_A10-12Q"), spec); diff != "" {
		t.Error(diff)
	}
}

func TestSetGPUsIsReadBackAndLeavesOtherDevices(t *testing.T) {
	const nic = "mellanox.com/cx7"
	rapid.Check(t, func(t *rapid.T) {
		var vm metav1.ObjectMeta
		spec := decode[vmiSpec](t, `domain: {devices: {gpus: [{name: gpu2, claimName: dra}], hostDevices: [
			{name: gpu3, deviceName: `+nic+`}, {name: gpu1, deviceName: a/gpu}, {name: odd, deviceName: a/card}]}}`)
		cardNamed := false
		for range 3 {
			want := rapid.MapOf(rapid.SampledFrom([]string{"a/gpu", "a/card", "b"}), rapid.Int64Range(1, 3)).Draw(t, "gpus")
			SetGPUs(&vm, spec, want)
			cardNamed = cardNamed || want["a/card"] > 0
			all := model.Resources{nic: 1}
			if !cardNamed {
				all["a/card"] = 1
			}
			maps.Copy(all, want)

			devices, names := spec.Domain.Devices, map[string]bool{}
			for _, gpu := range devices.GPUs {
				names[gpu.Name] = true
			}
			for _, device := range devices.HostDevices {
				names[device.Name] = true
			}
			if !maps.Equal(GPUs(&vm, spec), want) || !maps.Equal(Devices(spec), all) {
				t.Fatalf("asked for %v, got %+v", want, devices)
			}
			if len(names) != len(devices.GPUs)+len(devices.HostDevices) || devices.GPUs[0].ClaimRequest == nil {
				t.Fatalf("a name is used twice, or the claim is lost: %+v", devices)
			}
		}
	})
}
