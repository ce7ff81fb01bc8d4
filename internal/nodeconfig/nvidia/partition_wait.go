package nvidia

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
)

const (
	// retryName is in no MIG file. The manager answers it with "failed", and leaves the cards as they are.
	retryName = entryPrefix + "retry"
	// answerTime is how long the MIG manager gets to set any state. Asking a slow one again does no harm.
	answerTime = 10 * time.Second
	// putBackTime bounds the write that ends a retry, which is also made after an interrupt.
	putBackTime = 10 * time.Second
)

var (
	errMIGFailed = errors.New("the MIG manager failed")
	errMIGSilent = errors.New("the MIG manager has not answered")
)

// awaitWithRetries waits for one node. It retries a failed layout once, and then while the manager may lack its name.
// It also retries when no answer comes, because a busy manager misses a label that changes and changes back.
func (r *rollout) awaitWithRetries(ctx context.Context, st step, node *corev1.Node) error {
	for pause := time.Duration(0); ; pause = min(2*pause+time.Second/2, 15*time.Second) {
		err := r.awaitLayout(ctx, st, node)
		mayPass := errors.Is(err, errMIGFailed) && (pause == 0 || time.Now().Before(r.retryUntil))
		if !mayPass && !errors.Is(err, errMIGSilent) {
			return err
		}
		retryErr := kube.Sleep(ctx, pause)
		if retryErr == nil {
			node, retryErr = r.retry(ctx, st, node)
		}
		if retryErr != nil {
			return errors.Join(err, retryErr)
		}
	}
}

func (r *rollout) awaitLayout(ctx context.Context, st step, node *corev1.Node) error {
	deadline := time.Now().Add(answerTime)
	return r.await(ctx, st, node, func(h *host) (string, error) {
		cause := r.settings.partitionCause(h, st.layout)
		switch state := h.migState(); {
		case !r.settings.Spec.MIGManager.on(true):
			// Nothing would answer a retry.
		case state == stateFailed:
			return "", fmt.Errorf("%w on node %s: %s", errMIGFailed, h.Name, cause)
		case state == "" && time.Now().After(deadline):
			return "", fmt.Errorf("%w on node %s: %s", errMIGSilent, h.Name, cause)
		}
		return cause, nil
	})
}

// retry goes by way of retryName, because the manager acts only when the label's value changes.
func (r *rollout) retry(ctx context.Context, st step, node *corev1.Node) (*corev1.Node, error) {
	// A failure restarts the plugin, so pods may have moved in.
	idle := r.settings.supplyOf(st)
	idle.Idle = nodeconfig.Offered(st.Node, inventory.UsagePod)
	supply := model.Supply{Source: r.Supply.Source, Nodes: []model.NodeSupply{idle}}
	if err := r.cluster.AwaitIdle(ctx, supply); err != nil {
		return nil, err
	}
	wanted := node.Labels[migLabel]
	node, err := r.swapMIGName(ctx, st.Name, wanted, retryName)
	if err == nil {
		err = r.awaitRefusal(ctx, st, node)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), putBackTime)
	defer cancel()
	node, putBackErr := r.swapMIGName(ctx, st.Name, retryName, wanted)
	return node, errors.Join(err, putBackErr)
}

// awaitRefusal waits for the manager to see retryName. A success is a late answer to the name before it.
func (r *rollout) awaitRefusal(ctx context.Context, st step, node *corev1.Node) error {
	deadline := time.Now().Add(answerTime)
	return r.await(ctx, st, node, func(h *host) (string, error) {
		if h.migState() == stateFailed || time.Now().After(deadline) {
			return "", nil
		}
		return "the MIG manager is being asked again. " + r.settings.lookAt("nvidia-mig-manager", h), nil
	})
}

// swapMIGName leaves a node alone that has been given another name meanwhile.
func (r *rollout) swapMIGName(ctx context.Context, name, from, to string) (*corev1.Node, error) {
	return r.cluster.NodeAPI().Edit(ctx, "", name, func(node *corev1.Node) error {
		if node.Labels[migLabel] == from {
			relabel(node, map[string]string{migLabel: to}, nil)
		}
		return nil
	})
}

func (r *rollout) await(ctx context.Context, st step, since *corev1.Node, check func(*host) (string, error)) error {
	among := kube.Selector{}
	if len(r.steps) == 1 {
		among = kube.Named(st.Name)
	}
	var h *host
	return r.cluster.AwaitNode(ctx, among, since, func(node *corev1.Node) (string, error) {
		if h == nil || h.object != node {
			// The labels lag while the layout changes, so the count from before stands.
			h = hostOf(node)
			h.Count = st.Count
		}
		if st.release && (!h.Ready || r.cluster.IsConfigured(nodeSubject(h.Name)) ||
			r.settings.workloadOf(h.Labels) != container) {
			return "", nil
		}
		return check(h)
	})
}
