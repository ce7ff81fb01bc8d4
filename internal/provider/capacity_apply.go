package provider

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

const (
	// releaseSpell is how long a claim waits for Terraform to start the next release.
	releaseSpell = 500 * time.Millisecond
	// Each look lists the whole cluster, so the pause between two doubles from roomRecheck to longestRoomPause.
	roomRecheck      = 200 * time.Millisecond
	longestRoomPause = 15 * time.Second
	// A release cuts a pause short only after restFactor times the length of a look, which spares a large cluster.
	restFactor = 4
)

const summaryStillPending = "GPU work is still pending"

// releases tracks the deletes, stops and shrinks of this apply, whose GPUs other claims may be waiting for.
type releases struct {
	mu       sync.Mutex
	inFlight int
	// ended counts the releases that are over.
	ended int
	last  time.Time
}

// begin marks a release as in flight until the result is called.
func (r *releases) begin() (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inFlight++
	r.last = time.Now()
	return sync.OnceFunc(r.end)
}

func (r *releases) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inFlight--
	r.ended++
	r.last = time.Now()
}

// releaseState is what a waiting claim knows of the releases without asking the cluster.
type releaseState struct {
	// busy says that a release is in flight or has only just ended.
	busy  bool
	ended int
}

func (r *releases) state() releaseState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return releaseState{busy: r.inFlight > 0 || time.Since(r.last) < releaseSpell, ended: r.ended}
}

func (r *releases) busy() bool { return r.state().busy }

// yield reports whether a waiting claim should now give its slot back to
// Terraform. The others wait another spell, as one slot may be enough for a release.
func (r *releases) yield() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inFlight > 0 || time.Since(r.last) < releaseSpell {
		return false
	}
	r.last = time.Now()
	return true
}

// room is the answer of the live check.
type room struct {
	capacity.Placement
	// deferred says that this state's own objects hold the GPUs. Waiting for them
	// could take the slot that Terraform needs to release them, so the work is left queued.
	deferred bool
	// unknownNodes describes the names in exclude_nodes that match no node, if any.
	unknownNodes string
}

// findRoom is the live check that comes before any object is made or restarted.
// Unless it fails, call hosts.placer.Release if the work is then not started.
func (c *call) findRoom(ctx context.Context, hosts *cluster, id capacity.ID, claim capacity.Claim) (room, error) {
	mode := c.capacityMode()
	if mode == capacity.ModeOff && !claim.Hinted {
		return room{}, nil
	}
	hosts.placing.Store(true)
	hosts.memo.recall(id, hosts.placer.Foresee)
	hosts.mustSee(claim.Demand.Namespace)
	found, err := hosts.awaitRoom(ctx, id, claim)
	if err == nil {
		err = c.checkExcluded(found)
	}
	if err == nil {
		found.deferred, err = c.acceptRoom(id, found.Placement)
	}
	if err != nil {
		hosts.placer.Withdraw(id, claim)
		return room{}, err
	}
	return found, nil
}

// checkExcluded covers a plan that could not check exclude_nodes, as when it was not known. It refuses only a restart,
// which loses nothing. Other work may be the successor of an object that has just been destroyed.
func (c *call) checkExcluded(found room) error {
	switch mode := c.capacityMode(); {
	case found.unknownNodes == "", mode == capacity.ModeOff:
	case found.Restart && mode.Enforced():
		return &problem{capacity.SummaryUnknownNode, found.unknownNodes}
	default:
		c.warn(capacity.SummaryUnknownNode, found.unknownNodes)
	}
	return nil
}

// acceptRoom decides whether the work goes ahead with what was found.
func (c *call) acceptRoom(id capacity.ID, found capacity.Placement) (deferred bool, err error) {
	switch mode := c.capacityMode(); {
	case found.Outcome == capacity.NotChecked && mode == capacity.ModeRequire:
		return false, &problem{capacity.SummaryNotChecked, found.Detail}
	case found.Outcome != capacity.DoesNotFit, mode == capacity.ModeOff:
		return false, nil
	case found.OwnHold:
		c.warn(summaryStillPending, fmt.Sprintf(
			"%s is queued for GPUs that other objects of owner %s hold. "+
				"It starts once they are released, which the rest of this apply should do.\n\n%s",
			id, c.owner, found.Detail))
		return true, nil
	case mode == capacity.ModeWarn:
		c.warn(capacity.SummaryDoesNotFit, found.Detail)
		return false, nil
	default:
		return false, &problem{capacity.SummaryDoesNotFit, found.Detail}
	}
}

// awaitRoom places a claim. It believes "no room" only of a fresh look, with nothing on its way out.
func (c *cluster) awaitRoom(ctx context.Context, id capacity.ID, claim capacity.Claim) (room, error) {
	var since time.Time
	for pause := roomRecheck; ; pause = min(2*pause, longestRoomPause) {
		before := c.releases.state()
		snapshot, err := c.look(ctx, since)
		if err != nil {
			return room{}, fmt.Errorf("looking for room for %s: %w", id, err)
		}
		found := c.placer.Place(snapshot, id, claim)
		if c.endsWait(found, before.busy, !since.IsZero()) {
			return room{Placement: found, unknownNodes: snapshot.UnknownNodes}, nil
		}
		since, err = c.pauseForRoom(ctx, pause, before)
		if err != nil {
			return room{}, fmt.Errorf("waiting for GPUs to be released for %s: %w\n\n%s", id, err, found.Detail)
		}
	}
}

// endsWait reports whether a placement is final. busy is whether a release was under way when the look began.
func (c *cluster) endsWait(found capacity.Placement, busy, fresh bool) bool {
	switch {
	case found.Outcome != capacity.DoesNotFit:
		return !found.OwnHold || !busy
	case !fresh, busy, found.Leaving:
		return false
	case found.OwnHold:
		return c.releases.yield()
	default:
		return !c.releases.busy()
	}
}

// pauseForRoom sleeps until the pause is over or the releases have changed. It returns the
// earliest time at which a look can have begun and yet show something new.
func (c *cluster) pauseForRoom(ctx context.Context, pause time.Duration, before releaseState) (time.Time, error) {
	start := time.Now()
	rest := min(restFactor*c.lookTime(), pause)
	for {
		unchangedAt := time.Now()
		if err := kube.Sleep(ctx, roomRecheck); err != nil {
			return start, err
		}
		switch slept := time.Since(start); {
		case slept < rest:
		case c.releases.state() != before:
			return unchangedAt, nil
		case slept >= pause:
			// A look that another waiting claim has taken meanwhile will do.
			return start, nil
		}
	}
}
