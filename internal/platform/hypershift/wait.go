package hypershift

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const notPaused = "ReconciliationActive"

var (
	// blocking conditions stop the controller while they are false.
	blocking = []string{
		notPaused, "ValidReleaseImage", "ValidPlatformImage", "ValidPlatformConfig", "ValidTuningConfig",
		"ValidArchPlatform", "ValidMachineTemplate", "UpdateManagementEnabled",
	}
	updating = []string{"UpdatingPlatformMachineTemplate", "UpdatingConfig", "UpdatingVersion"}
	// healthy must all be true. Ready alone proves nothing: old nodes keep it true through a stuck rollout.
	healthy = []string{"AllMachinesReady", "AllNodesHealthy", "Ready"}
)

// WaitPool implements workload.PoolPlatform.
func (p *Platform) WaitPool(ctx context.Context, pool workload.Pool, observe workload.Observer) (workload.PoolStatus, error) {
	status := pool.Status
	err := p.pools.Follow(ctx, pool.Namespace, pool.Name, pool.UID, func(object *nodePool) (bool, error) {
		if object.Generation < pool.Status.Generation {
			return false, nil
		}
		status.ReadyNodes = object.Status.Replicas
		return observe(object.progress())
	})
	return status, err
}

// condition returns nil for one that speaks of an earlier spec.
func (o *nodePool) condition(name string) *metav1.Condition {
	if found := meta.FindStatusCondition(o.Status.Conditions, name); found != nil && found.ObservedGeneration >= o.Generation {
		return found
	}
	return nil
}

func (o *nodePool) rolling() bool {
	return slices.ContainsFunc(updating, func(name string) bool { return meta.IsStatusConditionTrue(o.Status.Conditions, name) })
}

func (o *nodePool) progress() workload.Progress {
	least, most := o.pool().Bounds()
	count := workload.NodesReady(o.Status.Replicas, least)
	if o.DeletionTimestamp != nil {
		return workload.Progress{Phase: workload.Failed, Detail: "someone is deleting the NodePool"}
	}
	if c := o.blocker(); c != nil {
		return workload.Progress{Phase: workload.Blocked, Detail: count + "; " + describe(c)}
	}
	if pending := o.pending(most); pending != "" {
		return workload.Progress{Detail: count + "; " + pending}
	}
	if o.Status.Replicas < least || o.Status.Replicas > most {
		return workload.Progress{Detail: count}
	}
	return workload.Progress{Phase: workload.Done, Detail: count}
}

func (o *nodePool) health() workload.PoolHealth {
	health := workload.PoolHealth{Deleting: o.DeletionTimestamp != nil, Rolling: o.rolling()}
	if c := o.blocker(); c != nil {
		// Someone who pauses a pool means to.
		health.Blocked, health.Cause = c.Type != notPaused, describe(c)
	} else if !health.Deleting {
		_, most := o.pool().Bounds()
		health.Cause = o.pending(most)
	}
	return health
}

// blocker returns the condition that stops the controller, or nil.
func (o *nodePool) blocker() *metav1.Condition {
	for _, name := range blocking {
		if c := o.condition(name); c != nil && c.Status == metav1.ConditionFalse {
			return c
		}
	}
	return nil
}

// pending says what the conditions show to be unfinished, if anything.
func (o *nodePool) pending(mostNodes int) string {
	const unseen = "HyperShift has not yet acted on the change"
	// This one is no fault on a cluster that is still starting, so it is only reported.
	if c := o.condition("ValidMachineConfig"); c != nil && c.Status == metav1.ConditionFalse && mostNodes > 0 {
		return describe(c)
	}
	if mostNodes == 0 {
		// With no machines the condition is false, for the reason AsExpected.
		if c := o.condition("AllMachinesReady"); c == nil || c.Status == metav1.ConditionTrue || c.Reason != "AsExpected" {
			return "the last nodes are being removed"
		}
		return ""
	}
	var reasons []string
	for _, name := range updating {
		switch c := o.condition(name); {
		case c == nil && meta.FindStatusCondition(o.Status.Conditions, name) != nil:
			return unseen
		case c != nil && c.Status == metav1.ConditionTrue:
			reasons = append(reasons, describe(c))
		}
	}
	for _, name := range healthy {
		c := o.condition(name)
		if c == nil {
			return unseen
		}
		// Nodes beyond the minimum are the autoscaler's concern.
		if auto := o.Spec.AutoScaling; c.Status != metav1.ConditionTrue && (auto == nil || o.Status.Replicas < auto.Min || len(reasons) > 0) {
			reasons = append(reasons, describe(c))
			break
		}
	}
	return strings.Join(reasons, "; ")
}

func describe(c *metav1.Condition) string {
	return fmt.Sprintf("%s is %s (%s)", c.Type, c.Status, strings.Join(strings.Fields(c.Reason+": "+c.Message), " "))
}
