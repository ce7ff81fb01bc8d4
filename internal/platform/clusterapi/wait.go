package clusterapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// WaitPool implements workload.PoolPlatform. Once the rollout is over it deletes the old templates.
func (p *Platform) WaitPool(ctx context.Context, pool workload.Pool, observe workload.Observer) (workload.PoolStatus, error) {
	status := pool.Status
	api, err := core[*deployment](ctx, p, machineDeployments)
	if err != nil {
		return status, err
	}
	setAPI, err := core[*deployment](ctx, p, machineSets)
	if err != nil {
		return status, err
	}
	sets, err := setAPI.Watch(ctx, pool.Namespace, kube.Selector{})
	if err != nil {
		return status, err
	}
	err = api.Follow(ctx, pool.Namespace, pool.Name, pool.UID, func(object *deployment) (bool, error) {
		if object.Generation < pool.Status.Generation {
			return false, nil
		}
		status.ReadyNodes = object.Status.AvailableReplicas
		return observe(object.progress(sets.ControlledBy(pool.Name), pool.Status.Rolling))
	}, sets)
	// The first generation has had only one template.
	if err != nil || pool.Status.Generation == 1 {
		return status, err
	}
	return status, p.prune(ctx, pool, "")
}

// progress heeds neither the phase nor Available, which both hold while machines are not up or are of the old shape.
func (d *deployment) progress(sets []*deployment, rolling bool) workload.Progress {
	status, wanted := d.Status, ptr.Deref(d.Spec.Replicas, d.autoscaling().Min)
	count := workload.NodesReady(status.AvailableReplicas, wanted)
	conditions := slices.Concat(status.V1Beta2.Conditions, status.Conditions)
	switch {
	case d.DeletionTimestamp != nil:
		return workload.Progress{Phase: workload.Failed, Detail: "someone is deleting the MachineDeployment"}
	case d.Spec.Paused || meta.IsStatusConditionTrue(conditions, "Paused"):
		return workload.Progress{Phase: workload.Blocked, Detail: count + "; the MachineDeployment or its Cluster is paused"}
	case status.ObservedGeneration < d.Generation:
		return workload.Progress{Detail: count + "; Cluster API has not yet acted on the change"}
	}

	// The count of current machines lags behind observedGeneration, so the MachineSets decide.
	old := 0
	for _, set := range sets {
		if !set.Spec.Template.Spec.sameAs(d.Spec.Template.Spec.machineRevision) {
			old += max(set.Status.Replicas, ptr.Deref(set.Spec.Replicas, 0))
		}
	}
	least, most := wanted, wanted
	if bounds := d.autoscaling(); bounds.Enabled() && !rolling {
		// Nodes beyond the minimum are the autoscaler's concern.
		least, most = bounds.Min, bounds.Max
	}
	if old == 0 && status.Replicas <= most && min(status.upToDate(), status.AvailableReplicas) >= least {
		return workload.Progress{Phase: workload.Done, Detail: count}
	}
	progress := workload.Progress{Detail: count}
	if old > 0 {
		progress.Detail += fmt.Sprintf(", %d still to replace", old)
	}
	if cause := causeAmong(conditions); cause != "" {
		progress.Detail += "; " + cause
		// A missing template, or a server that OpenStack could not place and will not try again.
		if strings.Contains(cause, "does not exist") && strings.Contains(cause, "blocked") || strings.Contains(cause, "No valid host") {
			progress.Phase = workload.Blocked
		}
	}
	return progress
}

func (d *deployment) health() workload.PoolHealth {
	status := d.Status
	health := workload.PoolHealth{Deleting: d.DeletionTimestamp != nil, Rolling: status.outdated()}
	var causes []string
	if health.Rolling {
		causes = append(causes, fmt.Sprintf("%d of %d machines are up to date", status.upToDate(), status.Replicas))
	}
	if cause := causeAmong(slices.Concat(status.V1Beta2.Conditions, status.Conditions)); cause != "" {
		causes = append(causes, cause)
	}
	health.Cause = strings.Join(causes, "; ")
	return health
}

func (s deploymentStatus) upToDate() int { return cmp.Or(s.UpToDateReplicas, s.UpdatedReplicas) }

func (s deploymentStatus) outdated() bool { return s.upToDate() < s.Replicas }

// causeAmong quotes the condition that says most about why machines are not up.
func causeAmong(conditions []metav1.Condition) string {
	scaling := meta.FindStatusCondition(conditions, "ScalingUp")
	if scaling != nil && scaling.Status == metav1.ConditionTrue && strings.Contains(scaling.Message, "blocked") {
		return oneLine(scaling.Message)
	}
	for _, name := range []string{"MachinesReady", "MachineSetReady"} {
		if c := meta.FindStatusCondition(conditions, name); c != nil && c.Status != metav1.ConditionTrue && c.Message != "" {
			return oneLine(c.Message)
		}
	}
	return ""
}

func oneLine(message string) string { return strings.Join(strings.Fields(message), " ") }
