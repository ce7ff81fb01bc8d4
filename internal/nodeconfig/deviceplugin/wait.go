package deviceplugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/podstatus"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// withdrawalPatience is a few of the kubelet's status reports. GPUs that stay longer have another plugin.
const withdrawalPatience = 30 * time.Second

// rollout is a live view of the plugin's pods and nodes.
type rollout struct {
	plugin   Plugin
	pods     *kube.Mirror[*corev1.Pod]
	nodes    *kube.Mirror[*corev1.Node]
	warnings podstatus.Warnings
	// troubled is the pod that the last Progress blames, if any.
	troubled *corev1.Pod
}

func podsOf(set *appsv1.DaemonSet) kube.Selector {
	return kube.Selector{Labels: metav1.FormatLabelSelector(set.Spec.Selector)}
}

// Wait follows what Create or Update returned until each of its nodes that is
// ready offers GPUs. A pod that is Ready proves nothing of that. If the wait
// fails on a pod that keeps crashing, crashLog quotes its log.
func (m Manager) Wait(ctx context.Context, p Plugin, observe workload.Observer) (crashLog string, err error) {
	set, err := m.sets.Get(ctx, p.Namespace, p.Name)
	if err != nil {
		return "", err
	}
	r := rollout{plugin: p}
	if r.pods, err = kube.For[*corev1.Pod](m.client, kube.Pods).Watch(ctx, p.Namespace, podsOf(set)); err != nil {
		return "", err
	}
	if r.nodes, err = m.watchNodes(ctx); err != nil {
		return "", err
	}
	if r.warnings, err = podstatus.WatchWarnings(ctx, m.client, p.Namespace); err != nil {
		return "", err
	}

	err = m.sets.Follow(ctx, p.Namespace, p.Name, p.UID, func(live *appsv1.DaemonSet) (bool, error) {
		return observe(r.progress(live))
	}, r.pods, r.nodes)
	if pod := r.troubled; err != nil && ctx.Err() == nil && pod != nil && podstatus.Crashes(pod) && pluginContainer(&pod.Spec) != nil {
		log, logErr := podstatus.Tail(ctx, m.client, pod, pluginContainer(&pod.Spec).Name)
		crashLog = podstatus.Quote(pod, log, logErr)
	}
	return crashLog, err
}

func (m Manager) watchNodes(ctx context.Context) (*kube.Mirror[*corev1.Node], error) {
	return kube.For[*corev1.Node](m.client, kube.Nodes).Watch(ctx, "", kube.Selector{})
}

func (r *rollout) progress(set *appsv1.DaemonSet) workload.Progress {
	r.troubled = nil
	if set.Status.ObservedGeneration < r.plugin.generation {
		return workload.Progress{Detail: "the DaemonSet controller has not seen the change"}
	}
	podOn := map[string]*corev1.Pod{}
	for _, pod := range podstatus.Controlled(r.pods, set) {
		podOn[pod.Spec.NodeName] = pod
	}

	nodes := r.readyNodes()
	progress := workload.Progress{Phase: workload.Done}
	for _, node := range nodes {
		// A pod that has no node yet is under "".
		pod := cmp.Or(podOn[node.Name], podOn[""])
		switch own := r.progressOn(node, pod, set); {
		case own.Phase == workload.Done:
		case progress.Phase == workload.Done || own.Phase > progress.Phase:
			progress, r.troubled = own, pod
		}
	}
	if updated := int(set.Status.UpdatedNumberScheduled); progress.Phase == workload.Done && updated < len(nodes) && set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		return workload.Progress{Detail: fmt.Sprintf("the pods of %d of %d nodes are up to date", updated, len(nodes))}
	}
	return progress
}

// readyNodes leaves out the plugin's nodes that are dead or gone, on which nothing can be waited for.
func (r *rollout) readyNodes() (nodes []*corev1.Node) {
	for _, name := range r.plugin.Nodes {
		if node, found := r.nodes.Get(name); found && inventory.Describe(node, launcher.Config{}).Ready {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (r *rollout) progressOn(node *corev1.Node, pod *corev1.Pod, set *appsv1.DaemonSet) workload.Progress {
	if pod == nil || pod.DeletionTimestamp != nil {
		if refusal := r.warnings.Latest(set, "FailedCreate"); refusal != "" && pod == nil {
			return workload.Progress{Phase: workload.Blocked, Detail: refusal}
		}
		return workload.Progress{Detail: fmt.Sprintf("node %s has no plugin pod yet", node.Name)}
	}
	if progress := r.warnings.Explain(pod); progress.Phase != workload.Working || pod.Status.Phase != corev1.PodRunning {
		return progress
	}
	if !offersGPUs(node) {
		return workload.Progress{Detail: fmt.Sprintf("pod %s runs, but node %s offers no GPUs. Check its driver and container toolkit, and runtime_class", pod.Name, node.Name)}
	}
	return workload.Progress{Phase: workload.Done}
}

// Delete removes the DaemonSet. It waits until the ready nodes no longer offer
// its GPUs, or a plugin made next would take those for another's.
func (m Manager) Delete(ctx context.Context, p Plugin) error {
	set, found, err := m.sets.Find(ctx, p.Namespace, p.Name)
	if !found || set.UID != p.UID {
		return err
	}
	r := rollout{plugin: p}
	if r.nodes, err = m.watchNodes(ctx); err != nil {
		return err
	}
	if r.pods, err = kube.For[*corev1.Pod](m.client, kube.Pods).Watch(ctx, p.Namespace, podsOf(set)); err != nil {
		return err
	}
	if _, err := m.sets.Delete(ctx, p.Namespace, p.Name, p.UID); err != nil {
		return err
	}

	var left string
	if err := kube.Until(ctx, func() (bool, error) {
		left = r.podOnReadyNode(set)
		return left == "", nil
	}, r.pods, r.nodes); err != nil {
		return fmt.Errorf("waiting for pod %s to go: %w", left, err)
	}
	patience, cancel := context.WithTimeout(ctx, withdrawalPatience)
	defer cancel()
	err = kube.Until(patience, func() (bool, error) {
		return !slices.ContainsFunc(r.readyNodes(), func(node *corev1.Node) bool { return otherPlugin(node, true) == "" && offersGPUs(node) }), nil
	}, r.nodes)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

func (r *rollout) podOnReadyNode(set *appsv1.DaemonSet) string {
	ready := r.readyNodes()
	for _, pod := range podstatus.Controlled(r.pods, set) {
		if slices.ContainsFunc(ready, func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName }) {
			return pod.Name
		}
	}
	return ""
}
