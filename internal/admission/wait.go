package admission

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// problemGrace is how long a problem may last before a wait gives up on it.
// Controllers pass through most error states on their way to success.
const problemGrace = 15 * time.Second

// Await runs a platform's wait: it logs progress, ends early on a problem that
// lasts, and words every failure with what was last seen. goal follows "waiting for".
func (c *Checker) Await(ctx context.Context, goal string, wait func(workload.Observer) error) error {
	grace := problemGrace
	if deadline, ok := ctx.Deadline(); ok {
		grace = min(grace, time.Until(deadline)/2)
	}
	var last workload.Progress
	healthyAt := time.Now()
	errLasting := errors.New("the problem has not passed")

	err := wait(func(now workload.Progress) (bool, error) {
		if now != last && now.Detail != "" {
			tflog.Info(ctx, "Waiting for "+goal+": "+now.Detail)
		}
		last = now
		if now.Phase == workload.Working || (now.Phase == workload.Unschedulable && c.Releases.Busy()) {
			healthyAt = time.Now()
		}
		if now.Phase == workload.Failed || (now.Phase != workload.Done && time.Since(healthyAt) > grace) {
			return true, errLasting
		}
		return now.Phase == workload.Done, nil
	})

	switch {
	case err == nil:
		return nil
	case errors.Is(err, errLasting) && last.Phase == workload.Unschedulable:
		return fmt.Errorf("gave up waiting for %s, as the scheduler finds no node: %s", goal, last.Detail)
	case errors.Is(err, errLasting):
		return fmt.Errorf("gave up waiting for %s: %s", goal, last.Detail)
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted")
	}
	if last.Detail == "" {
		return fmt.Errorf("waiting for %s: %w", goal, err)
	}
	return fmt.Errorf("waiting for %s: %w. Last seen: %s", goal, err, last.Detail)
}
