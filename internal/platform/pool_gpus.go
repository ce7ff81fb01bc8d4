package platform

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// gpuNamesAnnotation, on a pool's object, lists the keys of its gpus. It is a stored format.
const gpuNamesAnnotation = workload.Domain + "gpu-names"

// RecordGPUs records which devices count as a pool's GPUs, whatever their names look like.
func RecordGPUs(pool *metav1.ObjectMeta, gpus model.Resources) {
	metav1.SetMetaDataAnnotation(pool, gpuNamesAnnotation, strings.Join(slices.Sorted(maps.Keys(gpus)), ","))
}

// IsPoolGPU reports whether a host device of a pool's nodes belongs in its gpus attribute.
func IsPoolGPU(pool *metav1.ObjectMeta, deviceName string) bool {
	names, recorded := pool.Annotations[gpuNamesAnnotation]
	switch {
	case !recorded && pool.Labels[workload.OwnerLabel] != "":
		return true // Version 0.1 counted every host device, and its configurations name them all.
	case slices.Contains(strings.Split(names, ","), deviceName):
		return true
	case !strings.Contains(deviceName, "/"):
		return true // HyperShift's own example names a GPU so. No node can offer it, so an edit must be able to replace it.
	}
	var spec kubevirtv1.VirtualMachineInstanceSpec
	spec.Domain.Devices.HostDevices = []kubevirtv1.HostDevice{{DeviceName: deviceName}}
	return len(launcher.GPUs(&metav1.ObjectMeta{}, &spec)) > 0
}
