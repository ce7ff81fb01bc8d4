// Package hypershift runs pools as the NodePools of hosted clusters on KubeVirt.
package hypershift

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Platform is HyperShift.
type Platform struct {
	client   *kube.Client
	pools    kube.API[*nodePool]
	clusters kube.API[*hostedCluster]
}

var _ workload.PoolPlatform = (*Platform)(nil)

// New returns the platform. It makes no request yet.
func New(client *kube.Client) *Platform {
	return &Platform{
		client:   client,
		pools:    kube.For[*nodePool](client, nodePools),
		clusters: kube.For[*hostedCluster](client, hostedClusters),
	}
}

// Name implements workload.Platform.
func (*Platform) Name() string { return "hypershift" }

// PoolSettings implements workload.PoolPlatform.
func (*Platform) PoolSettings() []string {
	return []string{"disk.storage_class", "disk.image", "networks", "node_selector", "node_labels", "taints", "rollout", "drain_timeout", "hypershift"}
}

// ServesPools implements workload.PoolPlatform.
func (p *Platform) ServesPools(ctx context.Context) (bool, error) {
	return p.client.ServesVersion(ctx, nodePools)
}

// HasCluster implements workload.PoolPlatform.
func (p *Platform) HasCluster(ctx context.Context, cluster workload.Ref) (bool, error) {
	_, found, err := p.clusters.FindShared(ctx, cluster.Namespace, cluster.Name)
	return found, err
}

// PoolDefaults implements workload.PoolPlatform.
func (p *Platform) PoolDefaults(ctx context.Context, pool workload.Pool) (workload.Pool, error) {
	if pool.HyperShift.ReleaseImage != "" {
		return withDefaults(pool), nil
	}
	cluster, found, err := p.clusters.FindShared(ctx, pool.Namespace, pool.Cluster)
	if !found {
		return pool, cmp.Or(err, workload.NoSuchCluster(hostedClusters.Kind, pool.PoolRef))
	}
	return cluster.withDefaults(pool), nil
}

// CreatePool implements workload.PoolPlatform.
func (p *Platform) CreatePool(ctx context.Context, pool workload.Pool) (workload.Pool, error) {
	// The API accepts a pool without a cluster, and then never says a word about it.
	cluster, err := p.clusters.Get(kube.WithoutCache(ctx), pool.Namespace, pool.Cluster)
	if kube.IsGone(err) {
		err = workload.NoSuchCluster(hostedClusters.Kind, pool.PoolRef)
	}
	if err != nil {
		return workload.Pool{}, err
	}
	object, err := p.pools.Create(ctx, newNodePool(cluster.withDefaults(pool)))
	if err != nil {
		return workload.Pool{}, kube.AsWorkloadError(err)
	}
	pool = object.pool()
	pool.Status.Workers = workers(pool.PoolRef, cluster.Spec.Platform.KubeVirt, cluster.Spec.InfraID)
	return pool, nil
}

// ReadPool implements workload.PoolPlatform.
func (p *Platform) ReadPool(ctx context.Context, ref workload.PoolRef, uid types.UID) (workload.Pool, error) {
	object, err := p.pools.GetByUID(ctx, ref.Namespace, ref.Name, uid)
	if err != nil {
		return workload.Pool{}, err
	}
	if err := platform.CheckPoolCluster(ref, object.ref()); err != nil {
		return workload.Pool{}, err
	}
	if kind := object.Spec.Platform.Type; kind != platformKubeVirt {
		return workload.Pool{}, fmt.Errorf("NodePool %s/%s runs on %s, and only those on KubeVirt are supported", ref.Namespace, ref.Name, kind)
	}
	pool, err := p.poolOf(ctx, object)
	pool.Status.Notices = object.health().Notices(pool)
	return pool, err
}

func (p *Platform) poolOf(ctx context.Context, object *nodePool) (workload.Pool, error) {
	pool, infra, infraID := object.pool(), object.Status.Platform.KubeVirt, ""
	if infra.Credentials != nil {
		cluster, found, err := p.clusters.FindShared(ctx, pool.Namespace, pool.Cluster)
		if !found {
			return pool, err
		}
		infraID = cluster.Spec.InfraID
	}
	pool.Status.Workers = workers(pool.PoolRef, infra, infraID)
	return pool, nil
}

// workers needs the infra ID only in another cluster, where hosted clusters can share a namespace.
func workers(pool workload.PoolRef, infra infrastructure, infraID string) workload.Workers {
	if infra.Credentials == nil {
		namespace := pool.Namespace + "-" + strings.ReplaceAll(pool.Cluster, ".", "-")
		return workload.Workers{Namespace: namespace, Labels: map[string]string{poolLabel: pool.Name}}
	}
	return workload.Workers{
		External: true, Namespace: infra.Credentials.InfraNamespace, Labels: map[string]string{poolLabel: pool.Name, infraIDLabel: infraID},
	}
}

// UpdatePool implements workload.PoolPlatform.
func (p *Platform) UpdatePool(ctx context.Context, before, after workload.Pool) (workload.Pool, error) {
	object, err := p.pools.EditByUID(ctx, before.Namespace, before.Name, before.UID, func(object *nodePool) error {
		object.set(after, workload.PoolChanges(before, after))
		return nil
	})
	if err != nil {
		return workload.Pool{}, err
	}
	pool, err := p.poolOf(ctx, object)
	pool.Status.Generation = object.Generation
	return pool, err
}

// DeletePool implements workload.PoolPlatform.
func (p *Platform) DeletePool(ctx context.Context, pool workload.Pool, observe workload.Observer) error {
	return p.pools.DeleteAndWait(ctx, pool.Namespace, pool.Name, pool.UID, func(object *nodePool) error {
		_, err := observe(workload.Draining(object.Status.Replicas, pool.DrainTimeout))
		return err
	})
}

// ListPools implements workload.PoolPlatform.
func (p *Platform) ListPools(ctx context.Context, namespace string) ([]workload.PoolRef, error) {
	objects, err := p.pools.List(ctx, namespace, kube.Selector{})
	var refs []workload.PoolRef
	for _, object := range objects {
		if len(object.gpus()) > 0 {
			refs = append(refs, object.ref())
		}
	}
	return refs, err
}
