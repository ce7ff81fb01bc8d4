package cozystack

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/podstatus"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

type podSet = map[types.UID]bool

// recordOutgoing remembers the workers that a change is to replace. No status tells them from new ones.
func (p *Platform) recordOutgoing(ctx context.Context, ref workload.PoolRef) error {
	pods, err := p.workers.Fresh(ctx, ref.Namespace, deploymentOf(ref))
	outgoing := podSet{}
	for _, pod := range pods {
		outgoing[pod.UID] = true
	}
	p.outgoing.Store(ref, outgoing)
	return err
}

type workerCount struct{ current, ready, outgoing int }

func countWorkers(pods []*corev1.Pod, outgoing podSet) (count workerCount) {
	for _, pod := range pods {
		switch {
		case !platform.HoldsRoom(pod):
		case outgoing[pod.UID]:
			count.outgoing++
		case pod.DeletionTimestamp == nil:
			count.current++
			if platform.Runs(pod) {
				count.ready++
			}
		}
	}
	return count
}

func (s storedPool) health(pods []*corev1.Pod) workload.PoolHealth {
	var deleted *metav1.Time
	var verdict metav1.Condition
	if s.object != nil {
		deleted, verdict = s.object.DeletionTimestamp, s.object.verdict()
	} else {
		deleted, verdict = s.parent.DeletionTimestamp, s.parent.verdict()
	}
	health := workload.PoolHealth{Deleting: deleted != nil, Rolling: countRevisions(pods) > 1}
	if verdict.Status == metav1.ConditionFalse {
		health.Blocked, health.Cause = true, verdict.Message
		return health
	}
	for _, pod := range pods {
		if progress := podstatus.Of(pod); progress.Phase == workload.Unschedulable {
			health.Cause = progress.Detail
		}
	}
	return health
}

// countRevisions goes by the workers' names.
// Cluster API ends each with five random characters, and the rest names the revision.
func countRevisions(pods []*corev1.Pod) int {
	const randomLength = 5
	revisions := map[string]bool{}
	for _, pod := range pods {
		instance := metav1.GetControllerOfNoCopy(pod)
		if instance != nil && platform.HoldsRoom(pod) && pod.DeletionTimestamp == nil {
			revisions[instance.Name[:max(0, len(instance.Name)-randomLength)]] = true
		}
	}
	return len(revisions)
}

// WaitPool implements workload.PoolPlatform. A node counts as ready once its VM runs: a tenant sees no Machines.
func (p *Platform) WaitPool(ctx context.Context, pool workload.Pool, observe workload.Observer) (workload.PoolStatus, error) {
	kind, name := kubernetesNodes, nodePoolName(pool.PoolRef)
	if asNodeGroup.marks(pool.UID) {
		kind, name = kuberneteses, pool.Cluster
	}
	releases, err := kube.For[*app[outline]](p.client, kind).Watch(ctx, pool.Namespace, kube.Named(name))
	if err != nil {
		return pool.Status, err
	}
	pods, err := p.workers.Watch(ctx, pool.Namespace)
	if err != nil {
		return pool.Status, err
	}
	recorded, _ := p.outgoing.LoadAndDelete(pool.PoolRef)
	outgoing, _ := recorded.(podSet)
	least, _ := pool.Bounds()

	err = kube.Until(ctx, func() (bool, error) {
		count := countWorkers(p.workers.In(pods, deploymentOf(pool.PoolRef)), outgoing)
		pool.Status.ReadyNodes = count.ready
		release, found := releases.Get(name)
		if found && !strings.Contains(string(pool.UID), string(release.UID)) {
			return observe(workload.Progress{Phase: workload.Blocked, Detail: workload.ErrReplaced.Error()})
		}
		if found && kind == kuberneteses {
			_, found = release.Spec.NodeGroups[pool.Name]
		}
		if !found {
			return observe(workload.Progress{Phase: workload.Blocked, Detail: fmt.Sprintf("something else has removed the pool from %s %s", kind.Kind, name)})
		}
		return observe(poolProgress(release.verdict(), count, least))
	}, releases, pods)
	return pool.Status, err
}

func poolProgress(verdict metav1.Condition, count workerCount, least int) workload.Progress {
	if progress, installed := helmProgress(verdict); !installed {
		return progress
	}
	progress := workload.Progress{Detail: workload.NodesReady(count.ready, least)}
	switch {
	case count.outgoing > 0:
		progress.Detail += fmt.Sprintf(", and %d have yet to be replaced", count.outgoing)
	case count.ready >= least:
		progress.Phase = workload.Done
	}
	return progress
}
