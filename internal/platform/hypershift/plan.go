package hypershift

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var (
	// shapeAttributes reach only VMs that are made afterwards.
	shapeAttributes = slices.Concat(workload.PoolShapeAttributes, []string{"hypershift.guaranteed_resources", "hypershift.attach_default_network"})
	// softwareAttributes can also be brought to a node where it stands.
	softwareAttributes = []string{"hypershift.release_image", "hypershift.config", "hypershift.tuning_config"}
)

// PlanPool implements workload.PoolPlatform.
func (p *Platform) PlanPool(ctx context.Context, before *workload.Pool, after workload.Pool) (workload.PoolPlan, error) {
	plan := workload.PoolPlan{GuestSelector: guestSelector(after.Name)}
	var err error
	var prior workload.Pool
	live := &nodePool{}
	if before == nil {
		after = withDefaults(after)
	} else {
		prior = *before
		if live, err = p.pools.Get(ctx, after.Namespace, after.Name); err != nil {
			return plan, err
		}
		err = planUpdate(&plan, *before, after, live.rolling())
	}
	if err := errors.Join(err, validate(after)); err != nil {
		return plan, err
	}

	cluster, found, err := p.clusters.FindShared(ctx, after.Namespace, after.Cluster)
	if err != nil {
		return plan, err
	}
	missing := p.checkNamed(ctx, prior, after, cluster)
	if !found {
		plan.Unchecked = workload.ClusterToCome(hostedClusters.Kind, after.PoolRef)
		return plan, missing
	}
	if kind := cluster.Spec.Platform.Type; kind != platformKubeVirt {
		return plan, workload.Invalid("cluster", "HostedCluster %s runs on %s, and only those on KubeVirt are supported.", after.Cluster, kind)
	}
	if cluster.Annotations[patchAnnotation] != "" || live.Annotations[patchAnnotation] != "" {
		plan.Unchecked = fmt.Sprintf("the annotation %s can change anything in the pool's VMs", patchAnnotation)
		return plan, missing
	}
	where := workers(after.PoolRef, cluster.Spec.Platform.KubeVirt, "")
	_, devices := live.devices()
	maps.Copy(devices, after.GPUs)
	plan.Node, plan.External = nodeVM(after, devices, where.Namespace), where.External
	return plan, missing
}

// checkNamed looks for the objects that a change names. cluster is nil if it does not exist yet.
func (p *Platform) checkNamed(ctx context.Context, before, after workload.Pool, cluster *hostedCluster) error {
	changes, own := workload.PoolChanges(before, after), after.HyperShift
	var errs []error
	check := func(attribute string, kind kube.Resource, namespace string, names ...string) {
		if changes.Has(attribute) {
			errs = append(errs, platform.CheckExists(ctx, p.client, attribute, kind, namespace, names...))
		}
	}
	check("hypershift.config", kube.ConfigMaps, after.Namespace, own.Config...)
	check("hypershift.tuning_config", kube.ConfigMaps, after.Namespace, own.TuningConfig...)
	if runsHere := cluster != nil && cluster.Spec.Platform.KubeVirt.Credentials == nil; runsHere {
		check("disk.storage_class", kube.StorageClasses, "", after.Disk.StorageClass)
	}
	return errors.Join(errs...)
}

func planUpdate(plan *workload.PoolPlan, before, after workload.Pool, outdated bool) error {
	changes := workload.PoolChanges(before, after)
	if changes.Has("hypershift.upgrade_type") {
		return workload.Invalid("hypershift.upgrade_type", "the pool is of type %s, which HyperShift cannot change. Add a pool of type %s under another name, then remove this one.",
			before.HyperShift.UpgradeType, after.HyperShift.UpgradeType)
	}
	if !workload.KeepsNodes(before, after) {
		return nil
	}
	if late := changes.Among("node_labels", "taints"); len(late) > 0 {
		plan.Notices = append(plan.Notices, workload.Notice{
			Summary: "Change reaches only new nodes",
			Detail:  fmt.Sprintf("HyperShift applies %s once, when a node joins. The nodes that %s has now stay as they are.", strings.Join(late, " and "), after.PoolRef),
		})
	}
	plan.Replacing = changes.Among(slices.Concat(shapeAttributes, softwareAttributes)...)
	if after.HyperShift.UpgradeType != workload.UpgradeInPlace {
		return plan.Roll(before, after, outdated)
	}
	if reshaped := changes.Among(shapeAttributes...); len(reshaped) > 0 {
		return workload.Invalid(reshaped[0], "%s is an InPlace pool: HyperShift would report the change as done, and leave its VMs as they are. "+
			"Add a pool under another name and then remove this one, or make the change with replicas = 0 and then scale up.", after.PoolRef)
	}
	return nil
}

// validate refuses at plan what the API would refuse at apply, or accept and then not act on.
func validate(pool workload.Pool) error {
	own := pool.HyperShift
	errs := []error{
		atMost("gpus", len(pool.GPUs), 10), atMost("networks", len(pool.Networks), 20), atMost("taints", len(pool.Taints), 50),
		atMost("hypershift.config", len(own.Config), 10), atMost("hypershift.tuning_config", len(own.TuningConfig), 10),
	}
	if pool.Autoscaling.Enabled() && pool.Autoscaling.Min == 0 {
		errs = append(errs, workload.Invalid("autoscaling.min", "HyperShift cannot scale a pool on KubeVirt up from zero. Write 1 or more."))
	}
	if own.UpgradeType == workload.UpgradeInPlace && pool.Rollout.MaxSurge != (intstr.IntOrString{}) {
		errs = append(errs, workload.Invalid("rollout.max_surge", "an InPlace pool updates its nodes where they stand, and so has no surge. Write 0."))
	}
	if own.DetachDefaultNetwork && len(pool.Networks) == 0 {
		errs = append(errs, workload.Invalid("hypershift.attach_default_network", "without the default network, networks must name at least one."))
	}
	if image := pool.Disk.Image; image != "" && !strings.HasPrefix(image, registryScheme) {
		errs = append(errs, workload.Invalid("disk.image", "HyperShift boots only container images, so %q must start with %s.", image, registryScheme))
	}
	for _, network := range pool.Networks {
		if _, err := workload.ParseRef(network); err != nil {
			errs = append(errs, workload.Invalid("networks", "HyperShift needs each network as namespace/name, which %q is not.", network))
		}
	}
	return errors.Join(errs...)
}

func atMost(attribute string, count, limit int) error {
	if count <= limit {
		return nil
	}
	return workload.Invalid(attribute, "HyperShift takes at most %d entries, and this has %d.", limit, count)
}

// nodeVM is as much of the VM that HyperShift makes for a node as decides where it fits.
func nodeVM(pool workload.Pool, devices model.Resources, namespace string) *kubevirtv1.VirtualMachine {
	spec := kubevirtv1.VirtualMachineInstanceSpec{NodeSelector: pool.NodeSelector}
	launcher.SetDevices(&spec, devices)
	// HyperShift passes GPUs as host devices.
	for _, gpu := range spec.Domain.Devices.GPUs {
		spec.Domain.Devices.HostDevices = append(spec.Domain.Devices.HostDevices, kubevirtv1.HostDevice{Name: gpu.Name, DeviceName: gpu.DeviceName})
	}
	spec.Domain.Devices.GPUs = nil
	spec.Domain.Devices.AutoattachPodInterface = new(!pool.HyperShift.DetachDefaultNetwork)
	launcher.SetExtraNetworks(&spec, pool.Networks)
	if pool.HyperShift.GuaranteedResources {
		size := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(pool.CPU, resource.DecimalSI), corev1.ResourceMemory: pool.Memory}
		spec.Domain.Resources = kubevirtv1.ResourceRequirements{Requests: size, Limits: size}
	} else {
		launcher.SetCPUs(&spec, pool.CPU)
		launcher.SetGuestMemory(&spec, pool.Memory)
	}
	return &kubevirtv1.VirtualMachine{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace},
		Spec:       kubevirtv1.VirtualMachineSpec{Template: &kubevirtv1.VirtualMachineInstanceTemplateSpec{Spec: spec}},
	}
}
