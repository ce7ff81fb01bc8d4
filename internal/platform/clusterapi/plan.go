package clusterapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// revisionAttributes replace machines without a new template.
var revisionAttributes = []string{"cluster_api.version", "cluster_api.bootstrap_template", "cluster_api.failure_domain"}

// PlanPool implements workload.PoolPlatform.
func (p *Platform) PlanPool(ctx context.Context, before *workload.Pool, after workload.Pool) (plan workload.PoolPlan, err error) {
	parent, err := p.findCluster(ctx, after.Namespace, after.Cluster)
	if err != nil {
		return plan, err
	}
	var object *deployment
	var prior workload.Pool
	if before == nil {
		after, plan.GuestSelector = withDefaults(after, parent), map[string]string{guestPoolLabel: after.Name}
	} else {
		if object, err = p.get(ctx, before.PoolRef, before.UID); err != nil {
			return plan, err
		}
		prior, plan.GuestSelector = *before, object.pool().Status.GuestSelector
		err = planUpdate(&plan, prior, after, object.Status.outdated())
	}
	if err := errors.Join(err, validate(prior, after, parent)); err != nil {
		return plan, err
	}

	next, err := p.prepare(ctx, object, prior, after)
	switch {
	case err != nil:
		return plan, err
	case onOpenStack(after):
		plan.Unchecked = "its nodes run on OpenStack, whose hosts and free GPUs Kubernetes cannot see"
	case parent == nil:
		plan.Unchecked = workload.ClusterToCome(clusters.Kind, after.PoolRef)
	default:
		plan.Node, plan.External = next.node, next.workers.External
	}
	if after.Autoscaling.Enabled() && after.Autoscaling.Min == 0 && next.sized.CPU == 0 && next.workers.External {
		return plan, workload.Invalid("autoscaling.min", "to scale up from zero the autoscaler must be told a node's size, and instance type %s is in another cluster. "+
			"Write cpu and memory in its place, or a minimum of 1.", after.InstanceType)
	}
	return plan, p.checkNamed(ctx, workload.PoolChanges(prior, after), after, plan)
}

// checkNamed looks for the objects that a change names.
func (p *Platform) checkNamed(
	ctx context.Context, changes workload.Changes, pool workload.Pool, plan workload.PoolPlan,
) error {
	var errs []error
	if changes.Has("cluster_api.bootstrap_template") {
		errs = append(errs, p.checkBootstrap(ctx, pool))
	}
	if plan.Node == nil || plan.External {
		return errors.Join(errs...) // The rest belongs to the cluster that runs the VMs.
	}
	if changes.Has("disk.storage_class") {
		errs = append(errs,
			platform.CheckExists(ctx, p.client, "disk.storage_class", kube.StorageClasses, "", pool.Disk.StorageClass))
	}
	if changes.Has("instance_type") && pool.InstanceType != "" {
		_, err := p.launchers.InstanceType(ctx, plan.Node.Namespace, *plan.Node.Spec.Instancetype)
		if missing, ok := errors.AsType[*launcher.NotFoundError](err); ok {
			errs = append(errs, &workload.MissingError{Attribute: "instance_type", Cause: missing})
		}
	}
	return errors.Join(errs...)
}

// checkBootstrap lets a kind pass that is served at no version that we know, as Talos's may be.
func (p *Platform) checkBootstrap(ctx context.Context, pool workload.Pool) error {
	kind, name := splitBootstrap(pool.ClusterAPI.BootstrapTemplate)
	resource := kube.Resource{Group: bootstrapGroup, Plural: strings.ToLower(kind) + "s", Kind: kind}
	resource, err := p.discover(ctx, resource, p.client.Serves)
	if _, unserved := errors.AsType[*unservedError](err); unserved {
		return nil
	}
	if err != nil {
		return err
	}
	return platform.CheckExists(ctx, p.client, "cluster_api.bootstrap_template", resource, pool.Namespace, name)
}

func planUpdate(plan *workload.PoolPlan, before, after workload.Pool, outdated bool) error {
	changes := workload.PoolChanges(before, after)
	if declared := changes.Among("gpus", "cpu", "memory"); onOpenStack(after) && len(declared) > 0 && before.ClusterAPI.OpenStack.Flavor == after.ClusterAPI.OpenStack.Flavor {
		plan.Notices = append(plan.Notices, workload.Notice{
			Summary: "Change does not reach the nodes",
			Detail: fmt.Sprintf("The nodes of %s take their size from flavor %s, which stays the same. %s only describes the flavor to the autoscaler.",
				after.PoolRef, after.ClusterAPI.OpenStack.Flavor, declared[0]),
		})
	}
	if !workload.KeepsNodes(before, after) {
		return nil
	}
	plan.Replacing = changes.Among(slices.Concat(templateAttributes(after), revisionAttributes)...)
	return plan.Roll(before, after, outdated)
}

// validate takes the zero Pool as before for a new pool, and a nil parent for a cluster that does not exist yet.
func validate(before, pool workload.Pool, parent *cluster) error {
	if onOpenStack(before) && !onOpenStack(pool) {
		return cannotMove(openStackTemplates.Kind)
	}
	creating, own := before.UID == "", pool.ClusterAPI
	var errs []error
	if own.BootstrapTemplate == "" && (creating || before.ClusterAPI.BootstrapTemplate != "") {
		errs = append(errs, workload.Invalid("cluster_api.bootstrap_template", "name the %s with which nodes join cluster %s.", workload.DefaultBootstrapKind, pool.Cluster))
	}
	if own.Version == "" && (creating && parent != nil || before.ClusterAPI.Version != "") {
		errs = append(errs, workload.Invalid("cluster_api.version", `name the nodes' Kubernetes version, such as "v1.33.5". Cluster %s has no topology to take it from.`, pool.Cluster))
	}
	for _, key := range slices.Sorted(maps.Keys(pool.NodeLabels)) {
		if !reachesNodes(key) {
			errs = append(errs, workload.Invalid("node_labels."+key, "Cluster API gives nodes only the labels under node.%s, node-role.kubernetes.io and "+
				"node-restriction.kubernetes.io. Put %s among the kubelet's labels in the bootstrap template.", group, key))
		} else if key == guestPoolLabel && pool.NodeLabels[key] != before.NodeLabels[key] {
			errs = append(errs, workload.Invalid("node_labels."+key, "the provider sets this label to the pool's name. Read it from guest_node_selector."))
		}
	}
	if parent != nil && creating {
		if kind := parent.Spec.InfrastructureRef.Kind; kind != "" && (kind == kubeVirtClusters.Kind) == onOpenStack(pool) {
			return errors.Join(append(errs, workload.Invalid("cluster_api.openstack",
				"the infrastructure of cluster %s is a %s. A pool on OpenStack sets this, with a flavor and an image, and a pool on KubeVirt leaves it out.", pool.Cluster, kind))...)
		}
	}
	if onOpenStack(pool) {
		return errors.Join(append(errs, validateOpenStack(pool, creating || before.ClusterAPI.OpenStack.Image != ""))...)
	}
	return errors.Join(append(errs, validateKubeVirt(pool, creating))...)
}

// prepared is what a create or an update is to make of each machine.
type prepared struct {
	blueprint
	// sized is the pool with the size and the GPUs of its instance type, where those can be read.
	sized workload.Pool
	// node and workers are zero on OpenStack.
	node    *kubevirtv1.VirtualMachine
	workers workload.Workers
}

func (p *Platform) prepare(ctx context.Context, object *deployment, before, after workload.Pool) (prepared, error) {
	next := prepared{sized: after}
	var err error
	if object == nil || workload.PoolChanges(before, after).Has(templateAttributes(after)...) {
		next.blueprint, err = p.nextBlueprint(ctx, object, before, after)
	} else {
		next.blueprint, err = p.blueprintOf(ctx, object)
	}
	if err != nil {
		return next, err
	}
	shape, err := next.shape()
	vm, onKubeVirt := shape.(*kubeVirtMachine)
	if !onKubeVirt {
		return next, err
	}
	external, err := p.isExternal(ctx, after.PoolRef)
	if err != nil {
		return next, err
	}
	next.workers = vm.workers(after.PoolRef, external)
	next.node = &kubevirtv1.VirtualMachine{ObjectMeta: metav1.ObjectMeta{Namespace: next.workers.Namespace}, Spec: vm.VM.Spec}
	if after.InstanceType == "" || next.workers.External {
		return next, nil
	}
	// A type that cannot be read is the capacity check's to report.
	if spec, err := p.launchers.Spec(ctx, next.node); err == nil {
		next.sized.CPU, next.sized.Memory, next.sized.GPUs = launcher.CPUs(spec), launcher.GuestMemory(spec), launcher.Devices(spec)
	}
	return next, nil
}

func (next prepared) poolOf(object *deployment) (workload.Pool, error) {
	pool, err := poolOf(object, next.blueprint)
	pool.Status.Workers = next.workers
	return pool, err
}

// isExternal reports whether the cluster's KubevirtCluster sends its VMs to another cluster.
func (p *Platform) isExternal(ctx context.Context, pool workload.PoolRef) (bool, error) {
	parent, err := p.findCluster(ctx, pool.Namespace, pool.Cluster)
	if parent == nil || parent.Spec.InfrastructureRef.Kind != kubeVirtClusters.Kind {
		return false, err
	}
	api := kube.For[*kubeVirtCluster](p.client, kubeVirtClusters)
	infra, found, err := api.FindShared(ctx, pool.Namespace, parent.Spec.InfrastructureRef.Name)
	return found && infra.Spec.InfraClusterSecretRef != nil, err
}

func (p *Platform) typeBringsGPUs(ctx context.Context, pool workload.Pool) bool {
	instanceType, err := p.launchers.InstanceType(ctx, pool.Namespace, kubevirtv1.InstancetypeMatcher{Name: pool.InstanceType})
	return err == nil && len(instanceType.GPUs)+len(instanceType.HostDevices) > 0
}
