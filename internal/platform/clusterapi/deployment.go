package clusterapi

import (
	"maps"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// guestPoolLabel is in a domain that Cluster API copies from machines to their nodes.
const guestPoolLabel = "node." + group + "/pool"

func newDeployment(pool workload.Pool, version string) *deployment {
	object := &deployment{ObjectMeta: metav1.ObjectMeta{Namespace: pool.Namespace, Name: pool.Name, Labels: map[string]string{clusterLabel: pool.Cluster}}}
	object.APIVersion = group + "/" + version
	spec := &object.Spec
	spec.ClusterName, spec.Template.Spec.ClusterName = pool.Cluster, pool.Cluster
	spec.Selector.MatchLabels = map[string]string{clusterLabel: pool.Cluster, deploymentLabel: pool.Name}
	spec.Template.Metadata.Labels = workload.SyncKeys(spec.Selector.MatchLabels, nil, map[string]string{guestPoolLabel: pool.Name})
	object.set(workload.Pool{}, pool)
	object.setSize(pool)
	return object
}

func (d *deployment) legacy() bool { return d.APIVersion == group+"/"+v1beta1 }

// set writes what differs, but for the machine template and the autoscaler's picture of a node.
func (d *deployment) set(before, after workload.Pool) {
	machine, changes := &d.Spec.Template.Spec, workload.PoolChanges(before, after)
	setters := map[string]func(){
		"owner":         func() { metav1.SetMetaDataLabel(&d.ObjectMeta, workload.OwnerLabel, after.Owner) },
		"replicas":      func() { d.setSize(after) },
		"autoscaling":   func() { d.setSize(after) },
		"rollout":       func() { d.strategy().set(after.Rollout) },
		"drain_timeout": func() { d.setDrainTimeout(after.DrainTimeout) },
		"node_labels": func() {
			d.Spec.Template.Metadata.Labels = workload.SyncKeys(d.Spec.Template.Metadata.Labels, before.NodeLabels, after.NodeLabels)
		},
		"cluster_api.version":            func() { machine.Version = after.ClusterAPI.Version },
		"cluster_api.failure_domain":     func() { machine.FailureDomain = after.ClusterAPI.FailureDomain },
		"cluster_api.bootstrap_template": func() { d.setBootstrap(after.ClusterAPI.BootstrapTemplate) },
	}
	for _, attribute := range changes {
		if set, ok := setters[attribute]; ok {
			set()
		}
	}
	platform.RecordGPUs(&d.ObjectMeta, after.GPUs)
}

func (d *deployment) strategy() *strategy {
	if d.legacy() {
		return &d.Spec.Strategy
	}
	return &d.Spec.Rollout.Strategy
}

func (s *strategy) set(rollout workload.Rollout) {
	s.Type = "RollingUpdate"
	s.RollingUpdate.MaxSurge, s.RollingUpdate.MaxUnavailable = &rollout.MaxSurge, &rollout.MaxUnavailable
}

// rollout is the zero value for a pool whose nodes are replaced only as someone deletes them.
func (s *strategy) rollout() workload.Rollout {
	if s.Type == "OnDelete" {
		return workload.Rollout{}
	}
	return workload.Rollout{
		MaxSurge:       ptr.Deref(s.RollingUpdate.MaxSurge, intstr.FromInt32(1)),
		MaxUnavailable: ptr.Deref(s.RollingUpdate.MaxUnavailable, intstr.FromInt32(0)),
	}
}

func (d *deployment) setDrainTimeout(timeout time.Duration) {
	if machine := &d.Spec.Template.Spec; d.legacy() {
		machine.NodeDrainTimeout = &metav1.Duration{Duration: timeout}
	} else {
		machine.Deletion.NodeDrainTimeoutSeconds = new(int64(timeout / time.Second))
	}
}

func (m machineSpec) drainTimeout() time.Duration {
	if m.NodeDrainTimeout != nil {
		return m.NodeDrainTimeout.Duration
	}
	return time.Duration(ptr.Deref(m.Deletion.NodeDrainTimeoutSeconds, 0)) * time.Second
}

func splitBootstrap(template string) (kind, name string) {
	kind, name, qualified := strings.Cut(template, "/")
	if !qualified {
		return workload.DefaultBootstrapKind, template
	}
	return kind, name
}

func (d *deployment) setBootstrap(template string) {
	kind, name := splitBootstrap(template)
	// Cluster API corrects the version to the one that the kind's CRD names.
	bootstrap := &d.Spec.Template.Spec.Bootstrap
	bootstrap.ConfigRef, bootstrap.DataSecretName = d.refer(kube.Resource{Group: bootstrapGroup, Version: v1beta1, Kind: kind}, name), ""
}

func (d *deployment) refer(resource kube.Resource, name string) reference {
	if d.legacy() {
		return reference{APIVersion: resource.APIVersion(), Kind: resource.Kind, Name: name}
	}
	return reference{APIGroup: resource.Group, Kind: resource.Kind, Name: name}
}

func (d *deployment) ref() workload.PoolRef {
	return workload.PoolRef{Namespace: d.Namespace, Cluster: d.Spec.ClusterName, Name: d.Name}
}

// manager names the controller that would undo our changes, if there is one.
func (d *deployment) manager() string {
	_, topology := d.Labels["topology."+group+"/owned"]
	switch {
	case topology:
		return "its Cluster's topology"
	case d.Annotations["hypershift.openshift.io/nodePool"] != "":
		return "a HyperShift NodePool"
	case d.Labels["helm.toolkit.fluxcd.io/name"] != "":
		return "a HelmRelease"
	}
	return ""
}

// pool leaves out what the machine template says.
func (d *deployment) pool() workload.Pool {
	machine := d.Spec.Template.Spec
	pool := workload.Pool{
		PoolRef: d.ref(), UID: d.UID, Owner: d.Labels[workload.OwnerLabel],
		Autoscaling:  d.autoscaling(),
		NodeLabels:   d.guestLabels(),
		Rollout:      d.strategy().rollout(),
		DrainTimeout: machine.drainTimeout(),
		ClusterAPI:   workload.ClusterAPIPool{Version: machine.Version, FailureDomain: machine.FailureDomain},
		Status:       workload.PoolStatus{ReadyNodes: d.Status.AvailableReplicas, Generation: d.Generation},
	}
	if !pool.Autoscaling.Enabled() {
		pool.Replicas = ptr.Deref(d.Spec.Replicas, 0)
	}
	if bootstrap := machine.Bootstrap.ConfigRef; bootstrap.Name != "" {
		pool.ClusterAPI.BootstrapTemplate = strings.TrimPrefix(bootstrap.Kind+"/"+bootstrap.Name, workload.DefaultBootstrapKind+"/")
	}
	if pool.NodeLabels[guestPoolLabel] == d.Name {
		delete(pool.NodeLabels, guestPoolLabel)
		pool.Status.GuestSelector = map[string]string{guestPoolLabel: d.Name}
	}
	return pool
}

func (d *deployment) guestLabels() map[string]string {
	labels := maps.Clone(d.Spec.Template.Metadata.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return !reachesNodes(key) })
	return labels
}

// reachesNodes reports whether Cluster API copies a machine's label to its node.
func reachesNodes(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	within := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	return domain == "node-role.kubernetes.io" || within("node-restriction.kubernetes.io") || within("node."+group)
}
