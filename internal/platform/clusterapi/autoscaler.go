package clusterapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The cluster autoscaler's annotations on a MachineDeployment. Those of capacity let it scale up from zero.
const (
	minSizeAnnotation = group + "/cluster-api-autoscaler-node-group-min-size"
	maxSizeAnnotation = group + "/cluster-api-autoscaler-node-group-max-size"

	capacityPrefix     = "capacity.cluster-autoscaler.kubernetes.io/"
	cpuAnnotation      = capacityPrefix + "cpu"
	memoryAnnotation   = capacityPrefix + "memory"
	diskAnnotation     = capacityPrefix + "ephemeral-disk"
	gpuCountAnnotation = capacityPrefix + "gpu-count"
	gpuTypeAnnotation  = capacityPrefix + "gpu-type"
	labelsAnnotation   = capacityPrefix + "labels"
)

// declaredGPUsAnnotation holds gpus as JSON on OpenStack, where no object shows them. It is a stored format.
const declaredGPUsAnnotation = workload.Domain + "gpus"

func (d *deployment) autoscaling() workload.Autoscaling {
	least, minErr := strconv.Atoi(d.Annotations[minSizeAnnotation])
	most, maxErr := strconv.Atoi(d.Annotations[maxSizeAnnotation])
	if minErr != nil || maxErr != nil {
		return workload.Autoscaling{}
	}
	return workload.Autoscaling{Min: least, Max: most}
}

func (d *deployment) setSize(pool workload.Pool) {
	if !pool.Autoscaling.Enabled() {
		delete(d.Annotations, minSizeAnnotation)
		delete(d.Annotations, maxSizeAnnotation)
		d.Spec.Replicas = &pool.Replicas
		return
	}
	d.annotate(minSizeAnnotation, strconv.Itoa(pool.Autoscaling.Min))
	d.annotate(maxSizeAnnotation, strconv.Itoa(pool.Autoscaling.Max))
	// The size is the autoscaler's, but neither it nor a patch brings a pool back into range.
	if d.Spec.Replicas != nil {
		d.Spec.Replicas = new(min(max(*d.Spec.Replicas, pool.Autoscaling.Min), pool.Autoscaling.Max))
	}
}

// annotate removes an annotation that would be empty, or state a capacity of zero.
func (d *deployment) annotate(key, value string) {
	if value == "0" && strings.HasPrefix(key, capacityPrefix) {
		value = ""
	}
	platform.Annotate(&d.ObjectMeta, key, value)
}

// describeNode tells the autoscaler what a node would offer. The pool's size includes that of its instance type.
// A figure that is there, which someone may have tuned, changes only with the attributes that it comes from.
func (d *deployment) describeNode(before, pool workload.Pool, changes workload.Changes) {
	describe := func(key, value string, attributes ...string) {
		if d.Annotations[key] == "" || changes.Has(attributes...) {
			d.annotate(key, value)
		}
	}
	guestResource := guestGPUResource(pool)
	gpus := countFor(guestResource, pool.GPUs)
	describe(cpuAnnotation, strconv.FormatInt(pool.CPU, 10), "cpu", "instance_type")
	describe(memoryAnnotation, pool.Memory.String(), "memory", "instance_type")
	describe(diskAnnotation, pool.Disk.Size.String(), "disk.size")
	describe(gpuTypeAnnotation, guestResource, "cluster_api.guest_gpu_resource")
	describe(gpuCountAnnotation, strconv.FormatInt(gpus, 10), "gpus", "instance_type", "cluster_api.guest_gpu_resource")
	// Others may have listed labels that the bootstrap template gives.
	listed, _ := labels.ConvertSelectorToLabelsMap(d.Annotations[labelsAnnotation])
	d.annotate(labelsAnnotation, labels.Set(workload.SyncKeys(listed, before.NodeLabels, d.guestLabels())).String())
	if onOpenStack(pool) {
		declared, _ := json.Marshal(pool.GPUs) // A map of numbers cannot fail.
		d.annotate(declaredGPUsAnnotation, string(declared))
	}
}

// readDeclared fills in the size that the annotations declare for a flavor. What does not parse is undeclared.
func (d *deployment) readDeclared(pool *workload.Pool) {
	pool.CPU, _ = strconv.ParseInt(d.Annotations[cpuAnnotation], 10, 64)
	pool.Memory, _ = resource.ParseQuantity(d.Annotations[memoryAnnotation])
	if json.Unmarshal([]byte(d.Annotations[declaredGPUsAnnotation]), &pool.GPUs) == nil {
		return
	}
	if count, _ := strconv.ParseInt(d.Annotations[gpuCountAnnotation], 10, 64); count > 0 && d.Annotations[gpuTypeAnnotation] != "" {
		pool.GPUs = model.Resources{d.Annotations[gpuTypeAnnotation]: count}
	}
}

// guestGPUResource defaults to what the vendor's device plugin calls a whole GPU.
func guestGPUResource(pool workload.Pool) string {
	vendor := "nvidia.com"
	if names := slices.Collect(maps.Keys(pool.GPUs)); slices.ContainsFunc(names, inDomain("amd.com")) && !slices.ContainsFunc(names, inDomain(vendor)) {
		vendor = "amd.com"
	}
	return cmp.Or(pool.ClusterAPI.GuestGPUResource, vendor+"/gpu")
}

func inDomain(domain string) func(string) bool {
	return func(name string) bool { return strings.HasPrefix(name, domain+"/") }
}

// countFor leaves out the devices of other vendors, such as network cards, unless there are only those.
func countFor(guestResource string, devices model.Resources) int64 {
	vendor, _, _ := strings.Cut(guestResource, "/")
	var all, vendors int64
	for name, count := range devices {
		all += count
		if inDomain(vendor)(name) {
			vendors += count
		}
	}
	return cmp.Or(vendors, all)
}
