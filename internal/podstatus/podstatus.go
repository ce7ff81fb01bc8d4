// Package podstatus says why a pod does not run, and what it printed.
package podstatus

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The size of a log's tail.
const (
	TailLines = 100
	TailBytes = 16 << 10
	// fetchBytes bounds the request. The server cuts the end off, so it is far above TailBytes.
	fetchBytes = 8 << 20
)

const (
	crashLoop = "CrashLoopBackOff"
	// missing is in what the scheduler and the kubelet say of a claim, Secret or ConfigMap that does not exist.
	missing = `" not found`
	// lasting is how long the kubelet must have repeated that. One event may
	// outlive its cause while the pod goes on to pull a large image.
	lasting = 30 * time.Second
)

// startFailures are the reasons for a waiting container that a person must cure.
var startFailures = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"}

// Problem says why a pod is not starting, in the scheduler's or the kubelet's own words.
func Problem(pod *corev1.Pod) (workload.Progress, bool) {
	if pod.DeletionTimestamp != nil {
		return workload.Progress{}, false
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type != corev1.PodScheduled || condition.Reason != corev1.PodReasonUnschedulable {
			continue
		}
		// The scheduler says the same of a volume that is still being provisioned.
		if strings.Contains(condition.Message, "unbound immediate PersistentVolumeClaims") {
			return workload.Progress{Phase: workload.Working, Detail: condition.Message}, true
		}
		return workload.Progress{Phase: workload.Unschedulable, Detail: condition.Message}, true
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Message != "" {
		return workload.Progress{Phase: workload.Blocked, Detail: joined(pod.Status.Reason, pod.Status.Message)}, true
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && slices.Contains(startFailures, waiting.Reason) {
			return workload.Progress{Phase: workload.Blocked, Detail: joined(waiting.Reason, waiting.Message)}, true
		}
	}
	return workload.Progress{}, false
}

// Of grades a pod that has not ended. It is Working once the pod is on its way or runs.
func Of(pod *corev1.Pod) workload.Progress {
	progress, troubled := Problem(pod)
	if pod.Spec.NodeName == "" {
		if strings.Contains(progress.Detail, missing) {
			progress.Phase = workload.Blocked
		}
		progress.Detail = joined("pod "+pod.Name+" has no node", progress.Detail)
		return progress
	}
	switch {
	case troubled:
	case Crashes(pod):
		progress = workload.Progress{Phase: workload.Blocked, Detail: crashLoop}
	default:
		return workload.Progress{Detail: placed(pod, "is "+strings.ToLower(string(pod.Status.Phase)))}
	}
	progress.Detail = placed(pod, "is in "+progress.Detail)
	return progress
}

// Crashes reports whether a container of the pod keeps ending and being restarted.
func Crashes(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && s.State.Waiting.Reason == crashLoop
	})
}

// Ending says how a failed pod ended. The kubelet's and the container's own messages pass through hide.
func Ending(pod *corev1.Pod, hide func(string) string) string {
	// The kubelet gives a reason here when it refused or evicted the pod.
	if pod.Status.Reason != "" {
		return placed(pod, "failed with "+joined(pod.Status.Reason, hide(pod.Status.Message)))
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if end := container.State.Terminated; end != nil && end.ExitCode != 0 {
			cause := joined(end.Reason, hide(end.Message))
			return placed(pod, fmt.Sprintf("exited with code %d (%s)", end.ExitCode, cause))
		}
	}
	return placed(pod, "failed")
}

func placed(pod *corev1.Pod, state string) string {
	return fmt.Sprintf("pod %s on node %s %s", pod.Name, pod.Spec.NodeName, state)
}

func joined(reason, message string) string {
	return strings.Trim(reason+": "+strings.TrimSpace(message), ": ")
}

// Warnings follows the warning events of a namespace, which alone say why a
// controller cannot make a pod, or a kubelet cannot mount its volume.
type Warnings struct{ events *kube.Mirror[*corev1.Event] }

// WatchWarnings starts to follow them until ctx ends. Without the right to, it follows none.
func WatchWarnings(ctx context.Context, client *kube.Client, namespace string) (Warnings, error) {
	events, err := kube.For[*corev1.Event](client, kube.Events).Watch(ctx, namespace, kube.Selector{Fields: "type=" + corev1.EventTypeWarning})
	if apierrors.IsForbidden(err) {
		return Warnings{}, nil
	}
	return Warnings{events}, err
}

// Latest returns the message of the newest warning about an object that has one of the reasons, or "".
func (w Warnings) Latest(object metav1.Object, reasons ...string) string {
	return w.latest(object, reasons...).Message
}

func (w Warnings) latest(object metav1.Object, reasons ...string) *corev1.Event {
	latest := &corev1.Event{}
	if w.events == nil {
		return latest
	}
	for _, event := range w.events.All() {
		if event.InvolvedObject.UID == object.GetUID() && slices.Contains(reasons, event.Reason) && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
	}
	return latest
}

// Explain is Of, with the kubelet's last complaint about a pod that has not started.
func (w Warnings) Explain(pod *corev1.Pod) workload.Progress {
	progress := Of(pod)
	if progress.Phase != workload.Working || pod.Status.Phase != corev1.PodPending {
		return progress
	}
	if event := w.latest(pod, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"); event.Message != "" {
		progress.Detail += "; the kubelet last reported: " + event.Message
		if strings.Contains(event.Message, missing) && event.LastTimestamp.Sub(event.FirstTimestamp.Time) >= lasting {
			progress.Phase = workload.Blocked
		}
	}
	return progress
}

// Tail returns the end of what a pod's container printed, as valid UTF-8.
func Tail(ctx context.Context, client *kube.Client, pod *corev1.Pod, container string) (string, error) {
	query := url.Values{"container": {container}, "tailLines": {strconv.Itoa(TailLines)}, "limitBytes": {strconv.Itoa(fetchBytes)}}
	log, err := kube.For[*corev1.Pod](client, kube.Pods).Subresource(ctx, http.MethodGet, pod.Namespace, pod.Name, "log", query, nil)
	if err != nil {
		return "", fmt.Errorf("reading the log of pod %s: %w", pod.Name, err)
	}
	return strings.ToValidUTF8(string(log[max(0, len(log)-TailBytes):]), "\uFFFD"), nil
}

// Quote is a pod's log for the end of an error message, or why there is none.
func Quote(pod *corev1.Pod, log string, err error) string {
	log = strings.TrimRight(log, "\n")
	switch {
	case err != nil:
		return "\n\nThere is no log to show: " + err.Error()
	case log == "":
		return fmt.Sprintf("\n\nThe log of pod %s is empty.", pod.Name)
	}
	// Terraform rewraps the lines of a diagnostic unless they are indented.
	return fmt.Sprintf("\n\nThe log of pod %s ends:\n\n  %s", pod.Name, strings.ReplaceAll(log, "\n", "\n  "))
}

// AwaitGone waits until no pod that the selector finds is controlled by the object.
func AwaitGone(ctx context.Context, client *kube.Client, controller metav1.Object, selector kube.Selector) error {
	pods, err := kube.For[*corev1.Pod](client, kube.Pods).Watch(ctx, controller.GetNamespace(), selector)
	if err != nil {
		return err
	}
	var left []*corev1.Pod
	err = kube.Until(ctx, func() (bool, error) {
		left = Controlled(pods, controller)
		return len(left) == 0, nil
	}, pods)
	if err != nil && len(left) > 0 {
		return fmt.Errorf("%w: %s", err, placed(left[0], "has not gone"))
	}
	return err
}

// Controlled returns the pods of an object, and not those of an earlier one of its name.
func Controlled(pods *kube.Mirror[*corev1.Pod], controller metav1.Object) []*corev1.Pod {
	return slices.DeleteFunc(pods.ControlledBy(controller.GetName()), func(pod *corev1.Pod) bool { return !metav1.IsControlledBy(pod, controller) })
}
