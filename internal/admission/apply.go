package admission

import (
	"context"
	"fmt"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	// releaseGap is how long a claim waits for Terraform to start the next release.
	releaseGap = 500 * time.Millisecond
	// Each look lists the whole cluster, so the pause between two doubles from roomRecheck to longestRoomPause.
	roomRecheck      = 200 * time.Millisecond
	longestRoomPause = 15 * time.Second
	// A release cuts a pause short only after restFactor times the length of a look, which spares a large cluster.
	restFactor = 4
)

// SummaryStillPending heads the warning about work that apply has left queued.
const SummaryStillPending = "GPU work is still pending"

// Room is the answer of the live check.
type Room struct {
	capacity.Placement
	// Deferred says that this state's own objects hold the GPUs. Waiting for them
	// could take the slot that Terraform needs to release them, so the work is left queued.
	Deferred bool
	// unknownNodes describes the names in exclude_nodes that match no node, if any.
	unknownNodes string
}

// FindRoom is the live check that comes before any object is made or restarted.
// Unless it fails, call Placer.Release if the work is then not started.
func (c *Checker) FindRoom(ctx context.Context, asked Policy, id model.ID, claim model.Claim) (Room, error) {
	if asked.Mode == model.ModeOff && !claim.Hinted {
		return Room{}, nil
	}
	c.FollowPlan(id)
	c.includeNamespace(claim.Demand.Namespace)
	found, err := c.awaitRoom(ctx, id, claim)
	if err == nil {
		err = asked.checkExcluded(found)
	}
	if err == nil {
		found.Deferred, err = asked.acceptRoom(c.Options.Owner, id, found.Placement)
	}
	if err != nil {
		c.Placer.Withdraw(id, claim)
		return Room{}, err
	}
	return found, nil
}

// checkExcluded covers a plan that could not check exclude_nodes, as when it was not known. It refuses only a restart,
// which loses nothing. Other work may be the successor of an object that has just been destroyed.
func (p Policy) checkExcluded(found Room) error {
	switch mode := p.Mode; {
	case found.unknownNodes == "", mode == model.ModeOff:
	case found.Restart && mode.Enforced():
		return workload.Refuse(model.SummaryUnknownNode, found.unknownNodes)
	default:
		p.Warn(model.SummaryUnknownNode, found.unknownNodes)
	}
	return nil
}

// acceptRoom decides whether the work goes ahead with what was found.
func (p Policy) acceptRoom(owner string, id model.ID, found capacity.Placement) (deferred bool, err error) {
	switch mode := p.Mode; {
	case found.Outcome == model.NotChecked && mode == model.ModeRequire:
		return false, workload.Refuse(model.SummaryNotChecked, found.Detail)
	case found.Outcome != model.DoesNotFit, mode == model.ModeOff:
		return false, nil
	case found.OwnHold:
		p.Warn(SummaryStillPending, fmt.Sprintf(
			"%s is queued for GPUs that other objects of owner %s hold. "+
				"It starts once they are released, which the rest of this apply should do.\n\n%s",
			id, owner, found.Detail))
		return true, nil
	case mode == model.ModeWarn:
		p.Warn(model.SummaryDoesNotFit, found.Detail)
		return false, nil
	default:
		return false, workload.Refuse(model.SummaryDoesNotFit, found.Detail)
	}
}

// awaitRoom places a claim. It believes "no room" only of a fresh look, with nothing on its way out.
func (c *Checker) awaitRoom(ctx context.Context, id model.ID, claim model.Claim) (Room, error) {
	var since time.Time
	for pause := roomRecheck; ; pause = min(2*pause, longestRoomPause) {
		before := c.Releases.state()
		snapshot, err := c.snapshot(ctx, since)
		if err != nil {
			return Room{}, fmt.Errorf("looking for room for %s: %w", id, err)
		}
		found := c.Placer.Place(snapshot, id, claim)
		if c.endsWait(found, before.busy, !since.IsZero()) {
			return Room{Placement: found, unknownNodes: snapshot.UnknownNodes}, nil
		}
		since, err = c.pauseForRoom(ctx, pause, before)
		if err != nil {
			return Room{}, fmt.Errorf("waiting for GPUs to be released for %s: %w\n\n%s", id, err, found.Detail)
		}
	}
}

// endsWait reports whether a placement is final. busy is whether a release was under way when the look began.
func (c *Checker) endsWait(found capacity.Placement, busy, fresh bool) bool {
	switch {
	case found.Outcome != model.DoesNotFit:
		return !found.OwnHold || !busy
	case !fresh, busy, found.Leaving:
		return false
	case found.OwnHold:
		return c.Releases.Yield()
	default:
		return !c.Releases.Busy()
	}
}

// pauseForRoom sleeps until the pause is over or the releases have changed. It returns the
// earliest time at which a look can have begun and yet show something new.
func (c *Checker) pauseForRoom(ctx context.Context, pause time.Duration, before releaseState) (time.Time, error) {
	start := time.Now()
	rest := min(restFactor*c.snapshotTime(), pause)
	for {
		unchangedAt := time.Now()
		if err := kube.Sleep(ctx, roomRecheck); err != nil {
			return start, err
		}
		switch slept := time.Since(start); {
		case slept < rest:
		case c.Releases.state() != before:
			return unchangedAt, nil
		case slept >= pause:
			// A look that another waiting claim has taken meanwhile will do.
			return start, nil
		}
	}
}

// FollowPlan has the placer follow the packing of the plan that claimed room for the object.
func (c *Checker) FollowPlan(id model.ID) { c.memo.load(id, c.Placer.Foresee) }

// AwaitsRelease reports whether the claim waits for GPUs that this state's own objects hold.
// It is false where the cluster cannot be read.
func (c *Checker) AwaitsRelease(ctx context.Context, id model.ID, claim model.Claim) bool {
	snapshot, err := c.snapshot(ctx, time.Time{})
	return err == nil && c.Placer.AwaitsRelease(snapshot, id, claim)
}
