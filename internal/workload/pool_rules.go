package workload

import (
	"fmt"
	"time"
)

// PoolLabel names the pool that an object belongs to. It is a stored format.
const PoolLabel = Domain + "pool"

// KeepsNodes reports whether any node can live through a change.
func KeepsNodes(before, after Pool) bool {
	_, had := before.Bounds()
	_, has := after.Bounds()
	return had > 0 && has > 0
}

// Roll sets Rollout for a pool whose own settings say how its nodes are replaced.
// outdated says that earlier changes have yet to reach some nodes, which then go if the pool leaves OnDelete.
func (p *PoolPlan) Roll(before, pool Pool, outdated bool) error {
	if outdated && before.Rollout == (Rollout{}) && pool.Rollout != before.Rollout {
		p.Replacing = append(p.Replacing, "rollout")
	}
	if len(p.Replacing) == 0 {
		return nil
	}
	if pool.Rollout == (Rollout{}) {
		return Invalid(p.Replacing[0], "the strategy of %s is OnDelete, so its nodes would stay as they are until someone deleted their Machines. "+
			"Set rollout = { max_surge = 0, max_unavailable = 1 } to have them replaced.", pool.PoolRef)
	}
	least, _ := pool.Bounds()
	rollout, err := pool.Rollout.Resolve(least)
	p.Rollout = &rollout
	return err
}

// ClusterToCome is the PoolPlan.Unchecked of a pool whose cluster, of that kind, is not there at plan.
func ClusterToCome(kind string, pool PoolRef) string {
	return fmt.Sprintf("%s %s/%s does not exist yet, and it decides where the nodes run", kind, pool.Namespace, pool.Cluster)
}

// NoSuchCluster is the error for a cluster that is still not there at apply.
func NoSuchCluster(kind string, pool PoolRef) error {
	return Invalid("cluster", "there is no %s %q in namespace %s. If another resource makes it, refer to that resource here or name it in depends_on.",
		kind, pool.Cluster, pool.Namespace)
}

// NodesReady words a pool's progress.
func NodesReady(ready, wanted int) string {
	return fmt.Sprintf("%d of %d nodes ready", ready, max(ready, wanted))
}

// Draining is the progress of a pool that is being deleted.
func Draining(nodes int, drainTimeout time.Duration) Progress {
	detail := fmt.Sprintf("nodes left to drain and delete: %d", nodes)
	if drainTimeout == 0 {
		detail += "; without drain_timeout, a PodDisruptionBudget in the guest cluster can hold a node for ever"
	}
	return Progress{Detail: detail}
}
