package nodeconfig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-log/tflog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// OwnPatience is how long another resource of this apply gets to make way.
const OwnPatience = time.Minute

// Await calls check until it gives no cause to wait. It logs each new cause, and names the last when time runs out.
func Await(ctx context.Context, subject string, check func() (cause string, err error), sources ...kube.Source) error {
	var last string
	err := kube.Until(ctx, func() (bool, error) {
		cause, err := check()
		if cause != last && cause != "" {
			tflog.Info(ctx, "Waiting for "+subject+": "+cause)
		}
		last = cause
		return cause == "", err
	}, sources...)
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case errors.Is(context.Cause(ctx), context.Canceled):
		return fmt.Errorf("interrupted while waiting for %s: %s", subject, last)
	default:
		return fmt.Errorf("%w while waiting for %s: %s", context.Cause(ctx), subject, last)
	}
}

// CauseUnseen is the cause to wait while a watch lags behind a write.
const CauseUnseen = "the change has yet to show"

// Behind reports whether a watched object is older than the one that a write returned.
func Behind(watched, written metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(watched.GetResourceVersion(), written.GetResourceVersion())
	return err == nil && order < 0
}

// AwaitNode is Await for a node that has just been written or read, among those that a selector watches.
// It fails with a *NoNodeError if the node goes.
func (c *Cluster) AwaitNode(
	ctx context.Context, among kube.Selector, since *corev1.Node, check func(*corev1.Node) (cause string, err error), more ...kube.Source,
) error {
	nodes, err := c.NodeAPI().Watch(ctx, "", among)
	if err != nil {
		return err
	}
	return Await(ctx, "node "+since.Name, func() (string, error) {
		node, found := nodes.Get(since.Name)
		if !found {
			// A shared watch may not have heard of a new node yet.
			_, err := c.Node(ctx, since.Name)
			return CauseUnseen, err
		}
		if Behind(node, since) {
			return CauseUnseen, nil
		}
		return check(node)
	}, append(more, nodes)...)
}

// IsNoNode reports whether the error is that a node does not exist.
func IsNoNode(err error) bool {
	_, is := errors.AsType[*NoNodeError](err)
	return is || kube.IsGone(err)
}

// CauseNotReady is the cause to wait for a node whose kubelet is down.
const CauseNotReady = "it is not ready"

// NotReady is the warning for a node that is given its settings and not waited for.
func NotReady(node string) workload.Notice {
	return workload.Notice{
		Summary: "Node is not ready",
		Detail:  fmt.Sprintf("Node %s is not ready, so apply does not wait for it. Its GPU settings take effect when it returns.", node),
	}
}

// AnyAmount stands for a number of units that is not known.
const AnyAmount = -1

// OfferMismatch says how a node's GPUs differ from the wanted ones, or "" if they do not. Any other name
// of that usage must no longer be offered. An unhealthy card among good ones is not a mismatch.
func OfferMismatch(node inventory.Node, wanted model.Resources, usage inventory.Usage) string {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		has, want := node.Allocatable[name], wanted[name]
		switch {
		case want == AnyAmount && has == 0:
			return "it offers no " + name
		case want != AnyAmount && has != want && (has == 0 || want == 0 || node.Total(name) != want):
			return fmt.Sprintf("it offers %d × %s, not %d", has, name, want)
		}
	}
	for _, name := range Offered(node, usage) {
		if _, stays := wanted[name]; !stays && node.Allocatable[name] > 0 {
			return fmt.Sprintf("it still offers %d × %s", node.Allocatable[name], name)
		}
	}
	return ""
}

// Offered lists a node's resource names of one usage, withdrawn ones included.
func Offered(node inventory.Node, usage inventory.Usage) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(node.Offers)), func(name string) bool { return node.Offers[name].Usage != usage })
}

// InUseError is a change that was not made because something uses the GPUs.
type InUseError struct{ Detail string }

func (e *InUseError) Error() string { return e.Detail }

// AwaitIdle is the last look before a change takes GPUs away, whatever capacity_check says. It waits
// for pods that are ending, and a while for this state's own work, which the same apply may be removing.
func (c *Cluster) AwaitIdle(ctx context.Context, supply model.Supply) error {
	if len(supply.Nodes) == 0 {
		return nil
	}
	start := time.Now()
	var busy string
	err := kube.Poll(ctx, 250*time.Millisecond, 8*time.Second, func() (bool, error) {
		busy = ""
		inv, err := c.inventory.Read(ctx)
		if err != nil {
			return false, err
		}
		if inv.Blind != "" {
			return false, fmt.Errorf("cannot tell whether the GPUs are in use, because %s. Nothing was changed", inv.Blind)
		}
		busy = capacity.CheckSupply(&inv.Snapshot, supply)
		if busy == "" {
			return true, nil
		}
		mayPass := slices.ContainsFunc(inv.Holders, func(h model.Holder) bool {
			ours := c.Owner != "" && h.Owner == c.Owner && time.Since(start) < OwnPatience
			return (ours || h.Leaving) && slices.ContainsFunc(supply.Nodes, func(n model.NodeSupply) bool { return n.Node == h.Node })
		})
		tflog.Info(ctx, "Waiting for GPUs to be free: "+busy)
		return !mayPass, nil
	})
	if busy != "" {
		return &InUseError{Detail: busy}
	}
	return err
}
