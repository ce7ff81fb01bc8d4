// Package clusterapi runs pools as MachineDeployments, on KubeVirt or OpenStack.
package clusterapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Platform is Cluster API.
type Platform struct {
	client    *kube.Client
	launchers *launcher.Cluster
}

var (
	_ workload.PoolPlatform                  = (*Platform)(nil)
	_ workload.LeftoverFinder[workload.Pool] = (*Platform)(nil)
)

// New returns the platform. It makes no request yet.
func New(client *kube.Client, launchers *launcher.Cluster) *Platform {
	return &Platform{client: client, launchers: launchers}
}

// Name implements workload.Platform.
func (*Platform) Name() string { return "cluster_api" }

// PoolSettings implements workload.PoolPlatform. Taints belong in the bootstrap template: those of a machine are behind an alpha gate.
func (*Platform) PoolSettings() []string {
	return []string{"instance_type", "disk.storage_class", "disk.image", "networks", "node_selector", "node_labels", "rollout", "drain_timeout", "cluster_api"}
}

type unservedError struct{ kube.Resource }

func (e *unservedError) Error() string {
	return fmt.Sprintf("the cluster serves no %s of %s at %s or %s: is that part of Cluster API installed?", e.Kind, e.Group, v1beta2, v1beta1)
}

// discover returns the resource at the newest version that the cluster serves.
func (p *Platform) discover(ctx context.Context, resource kube.Resource, serves func(context.Context, kube.Resource) (bool, error)) (kube.Resource, error) {
	for _, resource.Version = range []string{v1beta2, v1beta1} {
		if served, err := serves(ctx, resource); served || err != nil {
			return resource, err
		}
	}
	return resource, &unservedError{resource}
}

// core returns the API of one of Cluster API's own kinds, which all have the same versions.
func core[T kube.Object](ctx context.Context, p *Platform, resource kube.Resource) (kube.API[T], error) {
	resource, err := p.discover(ctx, resource, p.client.ServesVersion)
	return kube.For[T](p.client, resource), err
}

// ServesPools implements workload.PoolPlatform.
func (p *Platform) ServesPools(ctx context.Context) (bool, error) {
	_, err := core[*deployment](ctx, p, machineDeployments)
	if _, unserved := errors.AsType[*unservedError](err); unserved {
		return false, nil
	}
	return err == nil, err
}

// HasCluster implements workload.PoolPlatform.
func (p *Platform) HasCluster(ctx context.Context, ref workload.Ref) (bool, error) {
	found, err := p.findCluster(ctx, ref.Namespace, ref.Name)
	return found != nil, err
}

// findCluster returns nil for a cluster that does not exist.
func (p *Platform) findCluster(ctx context.Context, namespace, name string) (*cluster, error) {
	api, err := core[*cluster](ctx, p, clusters)
	if err != nil {
		return nil, err
	}
	found, _, err := api.FindShared(ctx, namespace, name)
	return found, err
}

func withDefaults(pool workload.Pool, parent *cluster) workload.Pool {
	pool.Rollout = cmp.Or(pool.Rollout, workload.RolloutWithoutSurge)
	if parent != nil {
		pool.ClusterAPI.Version = cmp.Or(pool.ClusterAPI.Version, parent.Spec.Topology.Version)
	}
	if onOpenStack(pool) {
		return pool
	}
	return withKubeVirtDefaults(pool)
}

// PoolDefaults implements workload.PoolPlatform.
func (p *Platform) PoolDefaults(ctx context.Context, pool workload.Pool) (workload.Pool, error) {
	parent, err := p.findCluster(ctx, pool.Namespace, pool.Cluster)
	if err != nil {
		return pool, err
	}
	pool = withDefaults(pool, parent)
	sized := pool
	if pool.InstanceType != "" {
		// A template that we could not have made leaves the pool with the GPUs that it names itself.
		next, _ := p.prepare(ctx, nil, workload.Pool{}, pool)
		sized = next.sized
	}
	pool.ClusterAPI.GuestGPUResource = guestGPUResource(sized)
	return pool, nil
}

// CreatePool implements workload.PoolPlatform.
func (p *Platform) CreatePool(ctx context.Context, pool workload.Pool) (workload.Pool, error) {
	api, err := core[*deployment](ctx, p, machineDeployments)
	if err != nil {
		return workload.Pool{}, err
	}
	parent, err := p.findCluster(ctx, pool.Namespace, pool.Cluster)
	if parent == nil {
		return workload.Pool{}, cmp.Or(err, workload.NoSuchCluster(clusters.Kind, pool.PoolRef))
	}
	pool = withDefaults(pool, parent)
	next, err := p.prepare(ctx, nil, workload.Pool{}, pool)
	if err != nil {
		return workload.Pool{}, err
	}
	name, err := p.store(ctx, pool, next.blueprint)
	if err != nil {
		return workload.Pool{}, err
	}
	// An earlier try may have been cut short, and have had another shape.
	if err := p.prune(ctx, pool, name); err != nil {
		return workload.Pool{}, err
	}
	object := newDeployment(pool, api.Version)
	object.Spec.Template.Spec.InfrastructureRef = object.refer(next.Resource, name)
	object.describeNode(workload.Pool{}, next.sized, nil)
	if object, err = api.Create(ctx, object); err != nil {
		return workload.Pool{}, errors.Join(kube.AsWorkloadError(err), p.prune(ctx, pool, ""))
	}
	return next.poolOf(object)
}

// ReadPool implements workload.PoolPlatform.
func (p *Platform) ReadPool(ctx context.Context, ref workload.PoolRef, uid types.UID) (workload.Pool, error) {
	object, err := p.get(ctx, ref, uid)
	if err != nil {
		return workload.Pool{}, err
	}
	if manager := object.manager(); manager != "" && uid == "" {
		return workload.Pool{}, fmt.Errorf("MachineDeployment %s/%s is managed by %s, which would undo every change", ref.Namespace, ref.Name, manager)
	}
	current, err := p.blueprintOf(ctx, object)
	if err != nil {
		return workload.Pool{}, err
	}
	pool, err := poolOf(object, current)
	pool.Status.Notices = object.health().Notices(pool)
	return pool, err
}

func (p *Platform) get(ctx context.Context, ref workload.PoolRef, uid types.UID) (*deployment, error) {
	api, err := core[*deployment](ctx, p, machineDeployments)
	if err != nil {
		return nil, err
	}
	object, err := api.GetByUID(ctx, ref.Namespace, ref.Name, uid)
	if err != nil {
		return nil, err
	}
	return object, platform.CheckPoolCluster(ref, object.ref())
}

func poolOf(object *deployment, current blueprint) (workload.Pool, error) {
	pool := object.pool()
	shape, err := current.shape()
	if err != nil {
		return pool, err
	}
	shape.read(&pool)
	if vm, onKubeVirt := shape.(*kubeVirtMachine); onKubeVirt {
		pool.GPUs = vm.gpus(&object.ObjectMeta)
	}
	if current.Kind == openStackTemplates.Kind {
		object.readDeclared(&pool)
	}
	pool.ClusterAPI.GuestGPUResource = cmp.Or(object.Annotations[gpuTypeAnnotation], guestGPUResource(pool))
	return pool, nil
}

// UpdatePool implements workload.PoolPlatform.
func (p *Platform) UpdatePool(ctx context.Context, before, after workload.Pool) (workload.Pool, error) {
	object, err := p.get(ctx, before.PoolRef, before.UID)
	if err != nil {
		return workload.Pool{}, err
	}
	next, err := p.prepare(ctx, object, before, after)
	if err != nil {
		return workload.Pool{}, err
	}
	revision := object.Spec.Template.Spec.machineRevision
	changes, rotated := workload.PoolChanges(before, after), ""
	if changes.Has(templateAttributes(after)...) {
		if rotated, err = p.store(ctx, after, next.blueprint); err != nil {
			return workload.Pool{}, err
		}
	}
	api, err := core[*deployment](ctx, p, machineDeployments)
	if err != nil {
		return workload.Pool{}, err
	}
	object, err = api.EditByUID(ctx, before.Namespace, before.Name, before.UID, func(object *deployment) error {
		object.set(before, after)
		if rotated != "" {
			object.Spec.Template.Spec.InfrastructureRef = object.refer(next.Resource, rotated)
		}
		if changes.Has("autoscaling", "gpus", "instance_type", "cpu", "memory", "disk.size", "node_labels", "cluster_api.guest_gpu_resource") {
			object.describeNode(before, next.sized, changes)
		}
		return nil
	})
	if err != nil {
		return workload.Pool{}, err
	}
	pool, err := next.poolOf(object)
	pool.Status.Rolling = !object.Spec.Template.Spec.sameAs(revision)
	// Nothing else clears away those of earlier rollouts that had no wait, or that were cut short.
	return pool, cmp.Or(err, p.prune(ctx, after, object.Spec.Template.Spec.InfrastructureRef.Name))
}

// DeletePool implements workload.PoolPlatform.
func (p *Platform) DeletePool(ctx context.Context, pool workload.Pool, observe workload.Observer) error {
	api, err := core[*deployment](ctx, p, machineDeployments)
	if err != nil {
		return err
	}
	if err := p.retire(ctx, pool); err != nil {
		return err
	}
	err = api.DeleteAndWait(ctx, pool.Namespace, pool.Name, pool.UID, func(object *deployment) error {
		_, err := observe(workload.Draining(object.Status.Replicas, pool.DrainTimeout))
		return err
	})
	if err != nil {
		return err
	}
	return p.prune(ctx, pool, "")
}

// Leftovers implements workload.LeftoverFinder. Cluster API makes the Cluster an owner of each template, so none goes with its pool.
// They hold no data, so only those count that our own delete has left: a pool that someone else deleted is simply gone.
func (p *Platform) Leftovers(ctx context.Context, pool workload.Pool) (names []string, err error) {
	api, unused, err := p.unusedTemplates(ctx, pool, "")
	for _, old := range unused {
		if old.Annotations[retiredAnnotation] == string(pool.UID) {
			names = append(names, api.Kind+" "+old.Name)
		}
	}
	return names, err
}

// ListPools implements workload.PoolPlatform. On OpenStack it finds only the pools that declare their GPUs.
func (p *Platform) ListPools(ctx context.Context, namespace string) (refs []workload.PoolRef, err error) {
	objects, err := p.list(ctx, namespace)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		current, err := p.blueprintOf(ctx, object)
		if err != nil {
			return nil, err
		}
		pool, err := poolOf(object, current)
		if err != nil {
			return nil, err
		}
		if len(pool.GPUs) > 0 || (pool.InstanceType != "" && p.typeBringsGPUs(ctx, pool)) {
			refs = append(refs, pool.PoolRef)
		}
	}
	return refs, nil
}

// list returns the MachineDeployments that could be ours.
func (p *Platform) list(ctx context.Context, namespace string) (objects []*deployment, err error) {
	api, err := core[*deployment](ctx, p, machineDeployments)
	if err != nil {
		return nil, err
	}
	all, err := api.List(ctx, namespace, kube.Selector{})
	for _, object := range all {
		if kind := object.Spec.Template.Spec.InfrastructureRef.Kind; object.manager() == "" && (kind == kubeVirtTemplates.Kind || kind == openStackTemplates.Kind) {
			objects = append(objects, object)
		}
	}
	return objects, err
}
