package hypershift

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const registryScheme = "docker://"

// withDefaults fills in HyperShift's own defaults, but for the rollout. They are
// always sent, as the API leaves out cores once any other part of compute is given.
func withDefaults(pool workload.Pool) workload.Pool {
	pool.CPU = cmp.Or(pool.CPU, 2)
	if pool.Memory.IsZero() {
		pool.Memory = resource.MustParse("8Gi")
	}
	if pool.Disk.Size.IsZero() {
		pool.Disk.Size = resource.MustParse("32Gi")
	}
	pool.Rollout = cmp.Or(pool.Rollout, workload.RolloutWithoutSurge)
	pool.HyperShift.UpgradeType = cmp.Or(pool.HyperShift.UpgradeType, workload.UpgradeReplace)
	return pool
}

// withDefaults adds the default that comes from the cluster.
func (c *hostedCluster) withDefaults(pool workload.Pool) workload.Pool {
	pool.HyperShift.ReleaseImage = cmp.Or(pool.HyperShift.ReleaseImage, c.Spec.Release.Image)
	return withDefaults(pool)
}

func newNodePool(pool workload.Pool) *nodePool {
	object := &nodePool{ObjectMeta: metav1.ObjectMeta{Namespace: pool.Namespace, Name: pool.Name}}
	object.Spec.ClusterName = pool.Cluster
	object.Spec.Management.UpgradeType = pool.HyperShift.UpgradeType
	object.Spec.Platform.Type = platformKubeVirt
	object.Spec.Platform.KubeVirt.RootVolume.Type = "Persistent"
	object.set(pool, append(workload.PoolChanges(workload.Pool{}, pool), "replicas"))
	return object
}

// set writes only what has changed: even a new order of the same devices would replace every node.
func (o *nodePool) set(pool workload.Pool, changes workload.Changes) {
	spec, vm, own := &o.Spec, &o.Spec.Platform.KubeVirt, pool.HyperShift
	// This comes before the owner, which changes what counts as a GPU.
	if changes.Has("gpus") {
		o.setGPUs(pool.GPUs)
	}
	setters := map[string]func(){
		"owner":              func() { metav1.SetMetaDataLabel(&o.ObjectMeta, workload.OwnerLabel, pool.Owner) },
		"replicas":           func() { spec.setSize(pool) },
		"autoscaling":        func() { spec.setSize(pool) },
		"cpu":                func() { vm.Compute.Cores = pool.CPU },
		"memory":             func() { vm.Compute.Memory = pool.Memory },
		"disk.size":          func() { vm.RootVolume.Persistent.Size = pool.Disk.Size },
		"disk.storage_class": func() { vm.RootVolume.Persistent.StorageClass = pool.Disk.StorageClass },
		"disk.image": func() {
			vm.RootVolume.DiskImage.ContainerDiskImage = strings.TrimPrefix(pool.Disk.Image, registryScheme)
		},
		"networks":      func() { vm.AdditionalNetworks = references(pool.Networks) },
		"node_selector": func() { vm.NodeSelector = pool.NodeSelector },
		"node_labels":   func() { spec.NodeLabels = pool.NodeLabels },
		"taints":        func() { spec.Taints = pool.Taints },
		"rollout":       func() { spec.Management.setRollout(pool.Rollout) },
		"drain_timeout": func() { spec.NodeDrainTimeout = pool.DrainTimeout.String() },

		"hypershift.release_image":          func() { spec.Release.Image = own.ReleaseImage },
		"hypershift.auto_repair":            func() { spec.Management.AutoRepair = own.AutoRepair },
		"hypershift.guaranteed_resources":   func() { vm.Compute.QoSClass = qosClass(own.GuaranteedResources) },
		"hypershift.attach_default_network": func() { vm.AttachDefaultNetwork = new(!own.DetachDefaultNetwork) },
		"hypershift.volume_detach_timeout":  func() { spec.NodeVolumeDetachTimeout = own.VolumeDetachTimeout.String() },
		"hypershift.config":                 func() { spec.Config = references(own.Config) },
		"hypershift.tuning_config":          func() { spec.TuningConfig = references(own.TuningConfig) },
	}
	for _, attribute := range changes {
		if set, ok := setters[attribute]; ok {
			set()
		}
	}
	platform.RecordGPUs(&o.ObjectMeta, pool.GPUs)
}

// setSize writes both fields at once: with both the API refuses, and with neither every node is deleted.
func (s *nodePoolSpec) setSize(pool workload.Pool) {
	s.Replicas, s.AutoScaling = &pool.Replicas, nil
	if pool.Autoscaling.Enabled() {
		s.Replicas, s.AutoScaling = nil, &autoScaling{Min: pool.Autoscaling.Min, Max: pool.Autoscaling.Max}
	}
}

func (m *management) setRollout(rollout workload.Rollout) {
	if m.UpgradeType == workload.UpgradeInPlace {
		m.InPlace.MaxUnavailable = &rollout.MaxUnavailable
		return
	}
	m.Replace.Strategy = strategyRollingUpdate
	m.Replace.RollingUpdate = &bounds{MaxSurge: &rollout.MaxSurge, MaxUnavailable: &rollout.MaxUnavailable}
}

// rollout is the zero value for a pool whose nodes are replaced only as someone deletes them.
func (m management) rollout() workload.Rollout {
	switch {
	case m.UpgradeType == workload.UpgradeInPlace:
		return workload.Rollout{MaxUnavailable: ptr.Deref(m.InPlace.MaxUnavailable, intstr.FromInt32(1))}
	case m.Replace.Strategy == strategyOnDelete:
		return workload.Rollout{}
	}
	given := ptr.Deref(m.Replace.RollingUpdate, bounds{})
	return workload.Rollout{MaxSurge: ptr.Deref(given.MaxSurge, intstr.FromInt32(1)), MaxUnavailable: ptr.Deref(given.MaxUnavailable, intstr.FromInt32(0))}
}

func (o *nodePool) ref() workload.PoolRef {
	return workload.PoolRef{Namespace: o.Namespace, Cluster: o.Spec.ClusterName, Name: o.Name}
}

// pool leaves out Status.Workers, which depends on the cluster.
func (o *nodePool) pool() workload.Pool {
	spec, vm := o.Spec, o.Spec.Platform.KubeVirt
	pool := workload.Pool{
		PoolRef: o.ref(), UID: o.UID, Owner: o.Labels[workload.OwnerLabel],
		Replicas:     ptr.Deref(spec.Replicas, 0),
		GPUs:         o.gpus(),
		CPU:          cmp.Or(vm.Compute.Cores, 1), // KubeVirt's default
		Memory:       vm.Compute.Memory,
		Disk:         workload.PoolDisk{Size: vm.RootVolume.Persistent.Size, StorageClass: vm.RootVolume.Persistent.StorageClass},
		Networks:     names(vm.AdditionalNetworks),
		NodeSelector: vm.NodeSelector,
		NodeLabels:   spec.NodeLabels,
		Taints:       spec.Taints,
		Rollout:      spec.Management.rollout(),
		DrainTimeout: timeout(spec.NodeDrainTimeout),
		HyperShift: workload.HyperShiftPool{
			ReleaseImage:         spec.Release.Image,
			UpgradeType:          spec.Management.UpgradeType,
			AutoRepair:           spec.Management.AutoRepair,
			GuaranteedResources:  vm.Compute.QoSClass == qosGuaranteed,
			DetachDefaultNetwork: !ptr.Deref(vm.AttachDefaultNetwork, true),
			VolumeDetachTimeout:  timeout(spec.NodeVolumeDetachTimeout),
			Config:               names(spec.Config),
			TuningConfig:         names(spec.TuningConfig),
		},
		Status: workload.PoolStatus{ReadyNodes: o.Status.Replicas, GuestSelector: guestSelector(o.Name)},
	}
	if spec.AutoScaling != nil {
		pool.Autoscaling = workload.Autoscaling{Min: spec.AutoScaling.Min, Max: spec.AutoScaling.Max}
	}
	if image := vm.RootVolume.DiskImage.ContainerDiskImage; image != "" {
		pool.Disk.Image = registryScheme + image
	}
	return pool
}

func guestSelector(pool string) map[string]string { return map[string]string{guestPoolLabel: pool} }

// devices adds up repeated names, as HyperShift does.
func (o *nodePool) devices() (gpus, others model.Resources) {
	gpus, others = model.Resources{}, model.Resources{}
	for _, device := range o.Spec.Platform.KubeVirt.HostDevices {
		if platform.IsPoolGPU(&o.ObjectMeta, device.DeviceName) {
			gpus[device.DeviceName] += cmp.Or(device.Count, 1)
		} else {
			others[device.DeviceName] += cmp.Or(device.Count, 1)
		}
	}
	return gpus, others
}

func (o *nodePool) gpus() model.Resources {
	gpus, _ := o.devices()
	return gpus
}

// setGPUs leaves the other host devices alone, unless gpus names them.
func (o *nodePool) setGPUs(gpus model.Resources) {
	vm := &o.Spec.Platform.KubeVirt
	vm.HostDevices = slices.DeleteFunc(vm.HostDevices, func(device hostDevice) bool {
		return gpus[device.DeviceName] > 0 || platform.IsPoolGPU(&o.ObjectMeta, device.DeviceName)
	})
	for _, name := range slices.Sorted(maps.Keys(gpus)) {
		vm.HostDevices = append(vm.HostDevices, hostDevice{DeviceName: name, Count: gpus[name]})
	}
}

func qosClass(guaranteed bool) string {
	if guaranteed {
		return qosGuaranteed
	}
	return qosBurstable
}

// timeout reads a malformed duration as no limit, so that the pool can still be imported and repaired.
func timeout(text string) time.Duration {
	duration, _ := time.ParseDuration(text)
	return duration
}

func references(names []string) (references []corev1.LocalObjectReference) {
	for _, name := range names {
		references = append(references, corev1.LocalObjectReference{Name: name})
	}
	return references
}

func names(references []corev1.LocalObjectReference) (names []string) {
	for _, reference := range references {
		names = append(names, reference.Name)
	}
	return names
}
