package job

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/podstatus"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// ErrNoPod means that a job's log has gone with its pods.
var ErrNoPod = errors.New("the job's pods no longer exist")

// Outcome is what a wait saw last.
type Outcome struct {
	State State
	// Failure says why a job failed, and quotes its log without the values of its variables.
	Failure string
	// Log is the tail of the log of a finished job, unless LogErr says why there is none.
	Log    string
	LogErr error
}

// Wait follows a job that this provider has just made until it has finished or
// the observer stops. A job that queues for room or quota is Unschedulable.
func (r *Runner) Wait(ctx context.Context, j Job, observe workload.Observer) (Outcome, error) {
	object, err := r.follow(ctx, j, observe)
	if object != nil {
		j.State = stateOf(object)
	}
	switch {
	case errors.Is(err, workload.ErrGone), errors.Is(err, workload.ErrReplaced):
		return r.concludeRemoved(ctx, j, object)
	case err != nil || !j.State.Finished():
		return Outcome{State: j.State}, err
	}
	return r.conclude(ctx, j, object), nil
}

// follow returns the job as it was last seen, if it was.
func (r *Runner) follow(ctx context.Context, j Job, observe workload.Observer) (object *batchv1.Job, err error) {
	pods, err := r.pods.Watch(ctx, j.Namespace, r.client.Owned())
	if err != nil {
		return nil, err
	}
	warnings, err := podstatus.WatchWarnings(ctx, r.client, j.Namespace)
	if err != nil {
		return nil, err
	}
	secrets := j.envMask()
	err = r.jobs.Follow(ctx, j.Namespace, j.Name, j.UID, func(live *batchv1.Job) (bool, error) {
		object = live
		if stateOf(object).Finished() {
			return true, nil
		}
		progress := progressOf(object, podstatus.Controlled(pods, object), warnings)
		progress.Detail = secrets.hide(progress.Detail)
		return observe(progress)
	}, pods)
	return object, err
}

func (r *Runner) conclude(ctx context.Context, j Job, object *batchv1.Job) Outcome {
	outcome := Outcome{State: j.State}
	pod, err := r.podForLog(ctx, j)
	outcome.LogErr = err
	if err == nil {
		outcome.Log, outcome.LogErr = r.logOf(ctx, pod)
	}
	secrets := j.envMask()
	outcome.LogErr = secrets.hideIn(outcome.LogErr)
	switch failure := condition(object, batchv1.JobFailed); {
	case failure == nil:
	case pod == nil || pod.Status.Phase != corev1.PodFailed:
		outcome.Failure = secrets.hide(failure.Message) + ". No failed pod is left to show the log of."
	default:
		quote := podstatus.Quote(pod, secrets.hide(outcome.Log), outcome.LogErr)
		outcome.Failure = podstatus.Ending(pod, secrets.hide) + "." + quote
	}
	return outcome
}

// concludeRemoved allows for a TTL so short that the job went in the moment that it finished.
func (r *Runner) concludeRemoved(ctx context.Context, j Job, last *batchv1.Job) (Outcome, error) {
	if last != nil && condition(last, batchv1.JobSuccessCriteriaMet) != nil {
		return Outcome{State: Succeeded, LogErr: ErrNoPod}, nil
	}
	switch fate, err := r.Fate(ctx, j); {
	case err != nil:
		return Outcome{State: j.State}, err
	case fate == Succeeded:
		return Outcome{State: fate, LogErr: ErrNoPod}, nil
	case fate == Failed:
		return Outcome{State: fate, LogErr: ErrNoPod, Failure: "it was cleaned up before its log could be read."}, nil
	}
	return Outcome{State: j.State}, errors.New("the job was deleted before it had finished")
}

// progressOf reports the worst that any pod is doing.
func progressOf(object *batchv1.Job, pods []*corev1.Pod, warnings podstatus.Warnings) workload.Progress {
	if ptr.Deref(object.Spec.Suspend, false) {
		return workload.Progress{Detail: "the job is suspended, as by a queue that has not admitted it"}
	}
	progress := workload.Progress{Detail: "the job has no pod yet"}
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodPending || pod.Status.Phase == corev1.PodRunning {
			own := warnings.Explain(pod)
			if own.Phase == workload.Blocked {
				return own
			}
			if own.Phase == workload.Unschedulable {
				progress = own
			} else if progress.Phase != workload.Unschedulable {
				progress.Detail = own.Detail
			}
		}
	}
	if len(pods) >= int(ptr.Deref(object.Spec.Parallelism, 1)) {
		return progress
	}
	switch refusal := warnings.Latest(object, "FailedCreate"); {
	case strings.Contains(refusal, "exceeded quota"):
		return workload.Progress{Phase: workload.Unschedulable, Detail: refusal}
	case refusal != "" && len(pods) == 0:
		return workload.Progress{Phase: workload.Blocked, Detail: refusal}
	}
	return progress
}

// podForLog picks the pod whose log says most about a finished job.
func (r *Runner) podForLog(ctx context.Context, j Job) (*corev1.Pod, error) {
	// A fresh list, because a watch may not have heard yet how the pods ended.
	pods, err := r.pods.List(ctx, j.Namespace, podsOf(j))
	if err != nil || len(pods) == 0 {
		return nil, cmp.Or(err, ErrNoPod)
	}
	wanted := corev1.PodSucceeded
	if j.State == Failed {
		wanted = corev1.PodFailed
	}
	// Prefer a pod that ended as the job did, then one that is not being deleted, then index 0, then the newest.
	// When one pod fails the others are deleted and fail too, but their logs do not say why.
	last := func(goesLast bool) int {
		if goesLast {
			return 1
		}
		return 0
	}
	const index = batchv1.JobCompletionIndexAnnotation
	return slices.MinFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			last(a.Status.Phase != wanted)-last(b.Status.Phase != wanted),
			last(a.DeletionTimestamp != nil)-last(b.DeletionTimestamp != nil),
			last(a.Annotations[index] > "0")-last(b.Annotations[index] > "0"),
			b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
		)
	}), nil
}

func (r *Runner) logOf(ctx context.Context, pod *corev1.Pod) (string, error) {
	// A webhook may have put a sidecar first.
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == containerName })
	return podstatus.Tail(ctx, r.client, pod, pod.Spec.Containers[max(i, 0)].Name)
}

// Log returns the tail of the log of a finished job.
func (r *Runner) Log(ctx context.Context, j Job) (string, error) {
	pod, err := r.podForLog(ctx, j)
	if err != nil {
		return "", err
	}
	log, err := r.logOf(ctx, pod)
	return log, j.envMask().hideIn(err)
}

func podsOf(j Job) kube.Selector {
	return kube.Selector{Labels: batchv1.ControllerUidLabel + "=" + string(j.UID)}
}

func (j Job) meta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: j.Namespace, Name: j.Name, UID: j.UID}
}
