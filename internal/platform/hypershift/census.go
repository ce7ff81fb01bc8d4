package hypershift

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// workerKey is what the VMs of one pool have in common. Pool names repeat between clusters.
type workerKey struct{ namespace, pool, infraID string }

func keyOf(namespace string, labels map[string]string) workerKey {
	return workerKey{namespace: namespace, pool: labels[poolLabel], infraID: labels[infraIDLabel]}
}

// Census implements workload.Platform. It also knows the VMs that run in another cluster.
func (p *Platform) Census(ctx context.Context, namespace string) (workload.Census, error) {
	if served, err := p.ServesPools(ctx); !served {
		return workload.Census{}, err
	}
	objects, err := p.pools.List(ctx, namespace, kube.Selector{})
	if err != nil {
		return workload.Census{}, err
	}
	holders, owners := map[workerKey]model.ID{}, map[model.ID]string{}
	for _, object := range objects {
		pool, err := p.poolOf(ctx, object)
		// Someone else's cluster on external infrastructure need not be readable.
		if err != nil && !apierrors.IsForbidden(err) {
			return workload.Census{}, err
		}
		if where := pool.Status.Workers; where.Labels != nil {
			holders[keyOf(where.Namespace, where.Labels)] = pool.ID()
		}
		if pool.Owner != "" {
			owners[pool.ID()] = pool.Owner
		}
	}
	return workload.Census{Owners: owners, HolderOf: func(launcher workload.Launcher) (model.ID, bool) {
		key := keyOf(launcher.Namespace, launcher.Labels)
		id, found := holders[key]
		if !found {
			key.infraID = ""
			id, found = holders[key]
		}
		return id, found
	}}, nil
}
