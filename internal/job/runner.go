package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/podstatus"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Runner runs jobs on one cluster. It is safe for concurrent use.
type Runner struct {
	client  *kube.Client
	jobs    kube.API[*batchv1.Job]
	pods    kube.API[*corev1.Pod]
	volumes *launcher.Volumes
	classes kube.Memos[string, *nodev1.RuntimeClass]
}

// NewRunner returns a Runner. It makes no request yet.
func NewRunner(client *kube.Client) *Runner {
	return &Runner{
		client: client, volumes: launcher.NewVolumes(client),
		jobs: kube.For[*batchv1.Job](client, kube.Jobs), pods: kube.For[*corev1.Pod](client, kube.Pods),
	}
}

// SameRun reports whether two jobs differ at most in spelling, and in what Update can change.
func SameRun(a, b Job) bool {
	return a.Ref == b.Ref && a.Parallelism == b.Parallelism && a.Retries == b.Retries && equality.Semantic.DeepEqual(a.podSpec(), b.podSpec())
}

// Claim is the room that a job needs.
func (r *Runner) Claim(ctx context.Context, j Job) (model.Claim, error) {
	size := model.Resources{string(corev1.ResourceCPU): j.CPU.MilliValue(), string(corev1.ResourceMemory): j.Memory.Value()}
	maps.DeleteFunc(size, func(_ string, amount int64) bool { return amount == 0 })
	claim := model.Claim{Replicas: int(j.Parallelism), Demand: model.Demand{
		GPUs: j.GPUs, Requests: size, Limits: size, NodeSelector: j.NodeSelector, Tolerations: j.podSpec().Tolerations, Namespace: j.Namespace,
	}}
	var claims []string
	for _, name := range slices.Sorted(maps.Keys(j.Volumes)) {
		if pvc := j.Volumes[name].PVC; pvc != "" {
			claims = append(claims, pvc)
		}
	}
	var err error
	claim.Demand.Affinity, err = r.volumes.Affinity(ctx, j.Namespace, claims)
	if err != nil || j.RuntimeClass == "" {
		return claim, err
	}

	class, err := r.classes.Get(ctx, j.RuntimeClass, func(ctx context.Context) (*nodev1.RuntimeClass, error) {
		return kube.For[*nodev1.RuntimeClass](r.client, kube.RuntimeClasses).Get(kube.WithoutCache(ctx), "", j.RuntimeClass)
	})
	switch {
	case kube.IsGone(err):
		// The same apply may yet make it.
		claim.Demand.Unmodelled = "the RuntimeClass " + j.RuntimeClass + ", which does not exist"
	case apierrors.IsForbidden(err):
		claim.Demand.Unmodelled = "the RuntimeClass " + j.RuntimeClass + ", which may not be read"
	case err != nil:
		return claim, fmt.Errorf("reading RuntimeClass %s: %w", j.RuntimeClass, err)
	case class.Scheduling != nil:
		claim.Demand.NodeSelector = labels.Merge(j.NodeSelector, class.Scheduling.NodeSelector)
		claim.Demand.Tolerations = append(claim.Demand.Tolerations, class.Scheduling.Tolerations...)
	}
	return claim, nil
}

// Create starts the job, and returns it with its UID and State.
func (r *Runner) Create(ctx context.Context, j Job) (Job, error) {
	object, err := r.jobs.Create(ctx, j.object())
	if apierrors.IsAlreadyExists(err) {
		return j, fmt.Errorf("job %s: %w", j.Ref, workload.ErrExists)
	}
	if err != nil {
		// An admission policy may quote what it refuses.
		return j, j.envMask().hideIn(err)
	}
	j.UID, j.State = object.UID, stateOf(object)
	return j, nil
}

// Read returns the live job of known's name, and of its UID if it has one.
func (r *Runner) Read(ctx context.Context, known Job) (Job, error) {
	find := r.jobs.Find
	if known.State.Finished() && known.Owner != "" {
		// Finished jobs are often cleaned up, and each would cost every plan a request.
		find = r.jobs.FindOwned
	}
	object, found, err := find(ctx, known.Namespace, known.Name)
	if !found {
		return known, cmp.Or(err, workload.ErrGone)
	}
	if err := kube.CheckUID(object, known.UID); err != nil {
		return known, err
	}
	return fromObject(object), nil
}

// List returns the jobs that request devices and that no other object controls.
func (r *Runner) List(ctx context.Context, namespace string) ([]Job, error) {
	objects, err := r.jobs.List(ctx, namespace, kube.Selector{})
	var jobs []Job
	for _, object := range objects {
		if j := fromObject(object); len(j.GPUs) > 0 && len(object.OwnerReferences) == 0 {
			jobs = append(jobs, j)
		}
	}
	return jobs, err
}

// Fate says how a job that no longer exists ended, while its events last. It is Removed if they do not tell.
func (r *Runner) Fate(ctx context.Context, j Job) (State, error) {
	events, err := kube.For[*corev1.Event](r.client, kube.Events).List(ctx, j.Namespace, kube.Selector{Fields: "involvedObject.uid=" + string(j.UID)})
	if err != nil && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("reading the events of job %s: %w", j.Ref, err)
	}
	for _, event := range events {
		switch event.Reason {
		case "Completed":
			return Succeeded, nil
		case batchv1.JobReasonBackoffLimitExceeded, batchv1.JobReasonDeadlineExceeded:
			return Failed, nil
		}
	}
	return Removed, nil
}

// Update sets the owner, the labels and the TTL, which is all that does not need
// another run. A job that is no longer there needs none of them.
func (r *Runner) Update(ctx context.Context, before, after Job) error {
	_, err := r.jobs.EditByUID(ctx, before.Namespace, before.Name, before.UID, func(object *batchv1.Job) error {
		maps.DeleteFunc(object.Labels, func(key, _ string) bool { _, ours := before.Labels[key]; return ours })
		object.Labels = labels.Merge(object.Labels, after.object().Labels)
		if !equality.Semantic.DeepEqual(before.TTLSeconds, after.TTLSeconds) {
			object.Spec.TTLSecondsAfterFinished = after.TTLSeconds
		}
		return nil
	})
	if errors.Is(err, workload.ErrGone) || errors.Is(err, workload.ErrReplaced) {
		return nil
	}
	return before.envMask().hideIn(err)
}

// Delete removes the job, and waits until its pods hold no GPUs.
func (r *Runner) Delete(ctx context.Context, j Job) error {
	err := r.jobs.DeleteAndWait(ctx, j.Namespace, j.Name, j.UID, nil)
	if err != nil || j.State.Finished() {
		return j.envMask().hideIn(err)
	}
	return podstatus.AwaitGone(ctx, r.client, j.meta(), podsOf(j))
}
