package job

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/admission"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// jobPatience is how long a queued job waits for a release to begin. It is far
// above releaseGap, because a job that gives way leaves its result unseen.
// Each time that the job finds no release to wait for, it doubles, because finding that out lists the whole cluster.
const (
	jobPatience        = 5 * time.Second
	longestJobPatience = time.Minute
)

func (kind) Create(ctx context.Context, a *lifecycle.ApplyCall[Model]) error {
	a.Model.Owner = types.StringValue(a.Owner)
	planned := a.Model.job()
	a.Cluster.Admission.FollowPlan(planned.ID())
	created, err := a.Cluster.Jobs.Create(ctx, planned)
	if err != nil {
		return err
	}
	a.Model.UID = types.StringValue(string(created.UID))
	a.Model.setState(created.State)
	a.MarkStored()
	if !a.Model.Wait.ValueBool() {
		return nil
	}

	outcome, err := awaitJob(ctx, a.Call, created)
	a.Model.setState(outcome.State)
	if outcome.State.Finished() && outcome.LogErr == nil {
		a.Model.Logs = types.StringValue(outcome.Log)
	}
	switch {
	case err != nil:
		return err
	case !outcome.State.Finished():
		a.StorePrivate(ctx, jobLeftQueuedKey, true)
		a.Warn(admission.SummaryStillPending, fmt.Sprintf(
			"%s is queued for GPUs that other objects of owner %s hold, and waiting for it could keep Terraform from releasing them. "+
				"It starts once they are released. A later refresh fills in its status and logs.", created.Ref, a.Owner))
	case outcome.Failure != "":
		return workload.Refuse("GPU job failed", fmt.Sprintf("%s failed: %s", created.Ref, outcome.Failure))
	case outcome.LogErr != nil:
		a.Warn("Job log not read", tfdiag.Sentence(fmt.Sprintf("%s succeeded, but logs is null: %v", created.Ref, outcome.LogErr)))
	}
	return nil
}

// awaitJob waits for the job's end, unless it has to give its slot back to Terraform.
func awaitJob(ctx context.Context, c *lifecycle.Call, j job.Job) (outcome job.Outcome, err error) {
	queuedAt, queued, patience := time.Now(), false, jobPatience
	err = c.Cluster.Admission.Await(ctx, "job "+j.String()+" to finish", func(observe workload.Observer) (err error) {
		outcome, err = c.Cluster.Jobs.Wait(ctx, j, func(progress workload.Progress) (bool, error) {
			queued = progress.Phase == workload.Unschedulable
			if !queued {
				queuedAt = time.Now()
				return observe(progress)
			}
			if time.Since(queuedAt) > patience && !c.Cluster.Admission.Releases.Busy() {
				if !jobAwaitsRelease(ctx, c, j) {
					queuedAt, patience = time.Now(), min(2*patience, longestJobPatience)
				} else if c.Cluster.Admission.Releases.Yield() {
					return true, nil
				}
			}
			// Waiting for room is no problem for a job.
			return observe(workload.Progress{Detail: progress.Detail})
		})
		return err
	})
	if err != nil && queued && ctx.Err() != nil {
		err = fmt.Errorf("%w\n\nThe job stays queued, and takes the GPUs as soon as they are free. To withdraw it, destroy it", err)
	}
	return outcome, err
}

// jobAwaitsRelease is false where the cluster cannot be read, which is no reason to fail a job.
func jobAwaitsRelease(ctx context.Context, c *lifecycle.Call, j job.Job) bool {
	if c.CapacityMode() == model.ModeOff {
		return false
	}
	claim, err := c.Cluster.Jobs.Claim(ctx, j)
	return err == nil && c.Cluster.Admission.AwaitsRelease(ctx, j.ID(), claim)
}
