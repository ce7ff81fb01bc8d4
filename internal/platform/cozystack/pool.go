package cozystack

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// PoolSettings implements workload.PoolPlatform.
func (*Platform) PoolSettings() []string {
	return []string{"instance_type", "disk.storage_class", "cozystack"}
}

// ServesPools implements workload.PoolPlatform.
func (p *Platform) ServesPools(ctx context.Context) (bool, error) {
	return p.client.Serves(ctx, kuberneteses)
}

// HasCluster implements workload.PoolPlatform.
func (p *Platform) HasCluster(ctx context.Context, cluster workload.Ref) (bool, error) {
	_, found, err := p.clusters.FindShared(ctx, cluster.Namespace, cluster.Name)
	return found, err
}

// parent returns a pool's cluster, which is nil if there is none. It is read once in a plan.
func (p *Platform) parent(ctx context.Context, ref workload.PoolRef) (parent groups, err error) {
	if parent.generation, err = p.generation(ctx); err != nil {
		return parent, err
	}
	if p.client.Applying() {
		parent.cluster, _, err = p.clusters.Find(kube.WithoutCache(ctx), ref.Namespace, ref.Cluster)
	} else {
		parent.cluster, _, err = p.clusters.FindShared(ctx, ref.Namespace, ref.Cluster)
	}
	return parent, err
}

// storedPool is a pool where it lives: in an object of its own, or else in its cluster's groups.
type storedPool struct {
	workload.Pool
	parent groups
	object *nodePool
}

// findPool looks for an object first: an upgrade makes one of each group, and leaves the entry as if it were live.
func (p *Platform) findPool(ctx context.Context, ref workload.PoolRef, uid types.UID) (s storedPool, err error) {
	if s.parent, err = p.parent(ctx, ref); err != nil {
		return s, err
	}
	wasObject := uid != "" && !asNodeGroup.marks(uid)
	if s.parent.generation.nodePools || wasObject {
		if s.object, _, err = p.nodePools.Find(ctx, ref.Namespace, nodePoolName(ref)); err != nil {
			return s, err
		}
	}
	switch {
	case s.object != nil && s.object.Spec.Cluster == ref.Cluster:
		if wasObject && uid != s.object.UID {
			return s, workload.ErrReplaced
		}
		s.Pool = poolOfObject(ref, s.object, s.parent.cluster)
		return s, nil
	case wasObject || s.parent.cluster == nil:
		return s, workload.ErrGone
	}
	s.object = nil
	s.Pool, err = s.parent.pool(ref)
	if err == nil && uid != "" && !s.parent.has(ref.Name, uid) {
		err = workload.ErrReplaced
	}
	return s, err
}

func poolOfObject(ref workload.PoolRef, object *nodePool, parent *cluster) workload.Pool {
	parent = cmp.Or(parent, &cluster{})
	pool := object.Spec.pool(ref, false)
	pool.UID, pool.Owner = object.UID, cmp.Or(object.Labels[workload.OwnerLabel], parent.Annotations[groupOwnerKey(ref.Name)])
	pool.Cozystack.GPUOperator = parent.Spec.Addons.GPUOperator.Enabled
	return pool
}

// ReadPool implements workload.PoolPlatform.
func (p *Platform) ReadPool(ctx context.Context, ref workload.PoolRef, uid types.UID) (workload.Pool, error) {
	stored, err := p.findPool(ctx, ref, uid)
	if err != nil {
		return workload.Pool{}, err
	}
	pods, err := p.workers.Of(ctx, ref.Namespace, deploymentOf(ref))
	stored.Status.ReadyNodes = countWorkers(pods, nil).ready
	stored.Status.Notices = append(stored.health(pods).Notices(stored.Pool), operatorNotices(stored.Pool)...)
	return stored.Pool, err
}

// PoolDefaults implements workload.PoolPlatform.
func (p *Platform) PoolDefaults(ctx context.Context, pool workload.Pool) (workload.Pool, error) {
	parent, err := p.parent(ctx, pool.PoolRef)
	if err != nil {
		return pool, err
	}
	pool = parent.withDefaults(pool)
	// A pool that asks for nothing reports the add-on as it finds it.
	if parent.cluster != nil && parent.Spec.Addons.GPUOperator.Enabled {
		pool.Cozystack.GPUOperator = true
	}
	return pool, nil
}

// CreatePool implements workload.PoolPlatform.
func (p *Platform) CreatePool(ctx context.Context, pool workload.Pool) (workload.Pool, error) {
	parent, err := p.parent(ctx, pool.PoolRef)
	if err == nil && parent.cluster == nil {
		// Another resource may have made it a moment ago.
		parent.cluster, err = poll(ctx, p.clusters, &metav1.ObjectMeta{Namespace: pool.Namespace, Name: pool.Cluster}, cacheLag, func(*cluster) bool { return true })
	}
	if err != nil || parent.cluster == nil {
		return workload.Pool{}, cmp.Or(err, workload.NoSuchCluster(kuberneteses.Kind, pool.PoolRef))
	}
	pool = parent.withDefaults(pool)
	if err := checkAgainstCluster(parent, pool); err != nil {
		return workload.Pool{}, err
	}
	if parent.generation.nodePools {
		return p.createNodePool(ctx, parent, pool)
	}
	return p.createGroup(ctx, parent, pool)
}

func (p *Platform) createNodePool(ctx context.Context, parent groups, pool workload.Pool) (workload.Pool, error) {
	// Where both kinds are live, a group with workers has the name already.
	if _, listed := parent.Spec.NodeGroups[pool.Name]; listed {
		if pods, err := p.workers.Fresh(ctx, pool.Namespace, deploymentOf(pool.PoolRef)); err != nil || countWorkers(pods, nil).current > 0 {
			return workload.Pool{}, cmp.Or(err, groupExists(pool.PoolRef))
		}
	}
	object, err := create(ctx, p.nodePools, newNodePool(pool, parent.cluster))
	if object == nil {
		return workload.Pool{}, err
	}
	parent, operatorErr := p.enableOperator(ctx, parent, pool)
	return poolOfObject(pool.PoolRef, object, parent.cluster), errors.Join(err, operatorErr)
}

func (p *Platform) enableOperator(ctx context.Context, parent groups, pool workload.Pool) (groups, error) {
	if !pool.Cozystack.GPUOperator || parent.cluster == nil {
		return parent, nil
	}
	return p.editGroups(ctx, parent, func(live groups) error { live.enableOperator(pool); return nil })
}

// UpdatePool implements workload.PoolPlatform.
func (p *Platform) UpdatePool(ctx context.Context, before, after workload.Pool) (workload.Pool, error) {
	stored, err := p.findPool(ctx, before.PoolRef, before.UID)
	if err == nil && len(replacing(before, after)) > 0 {
		err = p.recordOutgoing(ctx, before.PoolRef)
	}
	if err != nil {
		return workload.Pool{}, err
	}
	if stored.object == nil {
		parent, err := p.editGroups(ctx, stored.parent, func(live groups) error {
			if _, found := live.entry(before.Name); !found {
				return workload.ErrGone
			}
			return live.set(before, after)
		})
		if err != nil {
			return workload.Pool{}, err
		}
		return parent.pool(before.PoolRef)
	}

	object, err := edit(ctx, p.nodePools, stored.object, func(live *nodePool) {
		metav1.SetMetaDataLabel(&live.ObjectMeta, workload.OwnerLabel, after.Owner)
		live.Spec.set(before, after, false)
	})
	if err != nil {
		return workload.Pool{}, err
	}
	parent, err := p.enableOperator(ctx, stored.parent, after)
	return poolOfObject(before.PoolRef, object, parent.cluster), err
}

// DeletePool implements workload.PoolPlatform. It never turns the GPU operator off.
func (p *Platform) DeletePool(ctx context.Context, pool workload.Pool, observe workload.Observer) error {
	stored, err := p.findPool(kube.WithoutCache(ctx), pool.PoolRef, pool.UID)
	if err == nil && stored.object != nil {
		err = remove(ctx, p.nodePools, stored.object, observe)
	}
	// The entry that an upgrade left behind goes too, or it would read back as a pool.
	if err == nil && stored.parent.cluster != nil && (stored.object == nil || stored.parent.Annotations[groupOwnerKey(pool.Name)] != "") {
		_, err = p.editGroups(ctx, stored.parent, func(live groups) error { live.remove(pool.Name); return nil })
	}
	if errors.Is(err, workload.ErrGone) || errors.Is(err, workload.ErrReplaced) {
		return nil
	}
	return err
}
