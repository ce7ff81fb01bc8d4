package cozystack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// initialNodes is the size that the chart gives every group up to v1.5.
const initialNodes = 2

// PlanPool implements workload.PoolPlatform. Workers run in the tenant's
// namespace, so a pool can be checked before its cluster exists.
func (p *Platform) PlanPool(ctx context.Context, before *workload.Pool, after workload.Pool) (workload.PoolPlan, error) {
	plan := workload.PoolPlan{GuestSelector: guestSelector(after.Cozystack.Roles)}
	parent, err := p.parent(ctx, after.PoolRef)
	if err != nil {
		return plan, err
	}
	s := sizeOfPool(after)
	errs := []error{s.validate(), checkAgainstCluster(parent, after)}
	if before == nil {
		errs = append(errs, checkPoolName(parent.generation, after.PoolRef))
	} else if workload.KeepsNodes(*before, after) {
		_, most := after.Bounds()
		plan.Replacing, plan.Rollout = replacing(*before, after), &model.Rollout{Surge: most, Unavailable: 1, Fixed: true}
	}
	if err := errors.Join(errs...); err != nil {
		return plan, err
	}
	plan.Node = kubeVirtVM(after.Namespace, s, after.GPUs)
	plan.Notices, err = p.checkSize(ctx, after.PoolRef, s, after.GPUs)
	plan.Notices = append(plan.Notices, sizeNotices(parent, before, after)...)
	if parent.cluster == nil || !parent.Spec.Addons.GPUOperator.Enabled {
		plan.Notices = append(plan.Notices, operatorNotices(after)...)
	}
	if before == nil || before.Disk.StorageClass != after.Disk.StorageClass {
		err = errors.Join(err,
			platform.CheckExists(ctx, p.client, "disk.storage_class", kube.StorageClasses, "", after.Disk.StorageClass))
	}
	return plan, err
}

func replacing(before, after workload.Pool) workload.Changes {
	return workload.PoolChanges(before, after).Among(slices.Concat(workload.PoolShapeAttributes, []string{"cozystack.roles"})...)
}

func checkPoolName(g generation, ref workload.PoolRef) error {
	switch {
	case g.nodePools:
		return checkName("name", kubernetesNodes, nodePoolName(ref))
	case len(validation.IsDNS1123Label(deploymentOf(ref))) > 0:
		return workload.Invalid("name", "Cozystack labels the nodes %q, which must be at most 63 lower-case letters, digits and hyphens.", deploymentOf(ref))
	}
	return nil
}

// checkAgainstCluster is also for apply, as the cluster may not have existed at plan.
func checkAgainstCluster(parent groups, pool workload.Pool) error {
	old := parent.generation.virtualMachines || (parent.cluster != nil && parent.oldDiskKey())
	if old && pool.Disk.StorageClass != "" {
		return workload.Invalid("disk.storage_class", "before v1.4, Cozystack keeps a node's disk on its host and cannot put it in class %q.", pool.Disk.StorageClass)
	}
	return nil
}

// operatorNotices warns of GPUs that no pod could use.
func operatorNotices(pool workload.Pool) []workload.Notice {
	if len(pool.GPUs) == 0 || pool.Cozystack.GPUOperator {
		return nil
	}
	return []workload.Notice{{Summary: "GPU operator is off", Detail: fmt.Sprintf(
		"The nodes of %s offer no nvidia.com/gpu while the GPU operator add-on of cluster %s is off, unless you install a driver yourself. "+
			"Turn it on with cozystack = { gpu_operator = true } in any of the cluster's pools.", pool.PoolRef, pool.Cluster)}}
}

// sizeNotices say where the number of nodes will not be the one asked for.
func sizeNotices(parent groups, before *workload.Pool, after workload.Pool) []workload.Notice {
	least, most := after.Bounds()
	startsWithTwo := parent.generation.virtualMachines || (parent.cluster != nil && parent.beforeTalos())
	switch {
	case before == nil && startsWithTwo && least < initialNodes:
		return []workload.Notice{{Summary: "Pool starts with more nodes than its minimum", Detail: fmt.Sprintf(
			"Up to v1.5, Cozystack starts every pool with %d nodes. %s asks for %d, and only those are checked. "+
				"The others take GPUs that are free until the autoscaler removes them.", initialNodes, after.PoolRef, least)}}
	case before != nil && most < before.Status.ReadyNodes:
		return []workload.Notice{{Summary: "Pool shrinks only as its nodes fall idle", Detail: fmt.Sprintf(
			"%s has %d nodes and may now have %d. Cozystack leaves that to the autoscaler, which removes only idle nodes: their GPUs stay held until then.",
			after.PoolRef, before.Status.ReadyNodes, most)}}
	case before != nil && startsWithTwo && before.Status.ReadyNodes > initialNodes:
		return []workload.Notice{{Summary: "Pool may lose nodes for a while", Detail: fmt.Sprintf(
			"Up to v1.5, any change to a Cozystack cluster can set its pools back to %d nodes until the autoscaler acts. %s has %d.",
			initialNodes, after.PoolRef, before.Status.ReadyNodes)}}
	}
	return nil
}
