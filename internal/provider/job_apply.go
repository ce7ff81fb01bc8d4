package provider

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// jobPatience is how long a queued job waits for a release to begin. It is far
// above releaseSpell, because a job that gives way leaves its result unseen.
// Each time that the job finds no release to wait for, it doubles, because finding that out lists the whole cluster.
const (
	jobPatience        = 5 * time.Second
	longestJobPatience = time.Minute
)

func (jobKind) create(ctx context.Context, a *applyCall[jobModel]) error {
	a.model.Owner = types.StringValue(a.owner)
	planned := a.model.job()
	a.memo.recall(planned.ID(), a.placer.Foresee)
	created, err := a.jobs.Create(ctx, planned)
	if err != nil {
		return err
	}
	a.model.UID = types.StringValue(string(created.UID))
	a.model.setState(created.State)
	a.commit()
	if !a.model.Wait.ValueBool() {
		return nil
	}

	outcome, err := a.awaitJob(ctx, created)
	if a.model.setState(outcome.State); outcome.State.Finished() && outcome.LogErr == nil {
		a.model.Logs = types.StringValue(outcome.Log)
	}
	switch {
	case err != nil:
		return err
	case !outcome.State.Finished():
		a.remember(ctx, jobLeftQueuedKey, true)
		a.warn(summaryStillPending, fmt.Sprintf(
			"%s is queued for GPUs that other objects of owner %s hold, and waiting for it could keep Terraform from releasing them. "+
				"It starts once they are released. A later refresh fills in its status and logs.", created.Ref, a.owner))
	case outcome.Failure != "":
		return &problem{"GPU job failed", fmt.Sprintf("%s failed: %s", created.Ref, outcome.Failure)}
	case outcome.LogErr != nil:
		a.warn("Job log not read", sentence(fmt.Sprintf("%s succeeded, but logs is null: %v", created.Ref, outcome.LogErr)))
	}
	return nil
}

// awaitJob waits for the job's end, unless it has to give its slot back to Terraform.
func (c *call) awaitJob(ctx context.Context, j job.Job) (outcome job.Outcome, err error) {
	queuedAt, queued, patience := time.Now(), false, jobPatience
	err = c.await(ctx, "job "+j.String()+" to finish", func(observe workload.Observer) (err error) {
		outcome, err = c.jobs.Wait(ctx, j, func(progress workload.Progress) (bool, error) {
			if queued = progress.Phase == workload.Unschedulable; !queued {
				queuedAt = time.Now()
				return observe(progress)
			}
			if time.Since(queuedAt) > patience && !c.releases.busy() {
				if !c.awaitsRelease(ctx, j) {
					queuedAt, patience = time.Now(), min(2*patience, longestJobPatience)
				} else if c.releases.yield() {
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

// awaitsRelease is false where the cluster cannot be read, which is no reason to fail a job.
func (c *call) awaitsRelease(ctx context.Context, j job.Job) bool {
	if c.capacityMode() == capacity.ModeOff {
		return false
	}
	claim, err := c.jobs.Claim(ctx, j)
	if err != nil {
		return false
	}
	snapshot, err := c.look(ctx, time.Time{})
	return err == nil && c.placer.AwaitsRelease(snapshot, j.ID(), claim)
}
