package kube

import (
	"context"
	"errors"
	"math"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// timing holds every duration that the client waits out.
type timing struct {
	// outage is how long a request is retried while the API server may be restarting or overloaded.
	outage time.Duration
	// serverError is shorter, as a 500 or 503 that lasts is a broken webhook or aggregated API.
	serverError time.Duration
	// firstContact lets a wrong address or credential fail fast, yet survives a
	// reset connection, and gives a credential plugin its chance to renew a token.
	firstContact time.Duration
	// request bounds one attempt. It is just over the API server's own limit.
	request time.Duration
	// silence is how long a watch may say nothing before it is taken for dead.
	silence time.Duration
	// relist keeps a watch that fails at once, as a forbidden one does, from spinning.
	relist time.Duration
	// interrupt is how long a create in flight may hold up an interrupt.
	interrupt time.Duration
}

var standardTiming = timing{
	outage: time.Minute, serverError: 15 * time.Second, firstContact: 2 * time.Second, request: 70 * time.Second,
	silence: 30 * time.Second, relist: time.Second, interrupt: time.Second,
}

const (
	firstPause = 20 * time.Millisecond
	longPause  = 2 * time.Second
)

// health is what all requests together have learnt about the server.
type health struct {
	mu sync.Mutex
	// reached tells an outage from a wrong address.
	reached bool
	// silentSince is the first failure since the last reply, if any.
	silentSince time.Time
	// downAt is when nothing last listened at the address.
	downAt time.Time
}

// record takes the outcome of sending a request.
func (h *health) record(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.reached, h.silentSince = true, time.Time{}
		return
	}
	if h.silentSince.IsZero() {
		h.silentSince = time.Now()
	}
	if isUnreachable(err) {
		h.downAt = time.Now()
	}
}

// patience is how long to keep retrying after err: zero if it is final.
func (c *Client) patience(err error) time.Duration {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	h, t := &c.health, c.timing
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		// An outage is waited out once, not once for each resource of a large apply.
		if !h.reached || (!h.silentSince.IsZero() && time.Since(h.silentSince) > t.outage) {
			return t.firstContact
		}
		return t.outage
	}
	switch code := status.ErrStatus.Code; {
	case code == http.StatusTooManyRequests:
		return t.outage
	case code == http.StatusUnauthorized:
		return t.firstContact
	case code == http.StatusForbidden && time.Since(h.downAt) < t.serverError:
		// A server that has just started forbids everything until it has loaded its roles.
		return t.firstContact
	case errors.As(err, new(gatewayError)):
		return t.outage
	case code >= http.StatusInternalServerError:
		return t.serverError
	default:
		return 0
	}
}

// retrier paces the attempts at one operation.
type retrier struct {
	// deadlines has one entry for each patience, so that a long outage
	// does not use up the little that the next kind of failure gets.
	deadlines map[time.Duration]time.Time
	pauses    wait.Backoff
}

// pause waits before another attempt, and reports whether to make one.
func (r *retrier) pause(ctx context.Context, err error, patience time.Duration) bool {
	if r.deadlines == nil {
		r.deadlines = map[time.Duration]time.Time{}
	}
	if _, met := r.deadlines[patience]; !met {
		r.deadlines[patience] = time.Now().Add(patience)
		// Jitter adds up to as much again, so that requests which failed together are not retried together.
		r.pauses = doubling(firstPause/2, longPause/2)
		r.pauses.Jitter = 1
	}
	if !time.Now().Before(r.deadlines[patience]) {
		return false
	}
	delay := r.pauses.Step()
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		delay = max(delay, min(time.Duration(seconds)*time.Second, patience))
	}
	return Sleep(ctx, delay) == nil
}

func doubling(first, longest time.Duration) wait.Backoff {
	return wait.Backoff{Duration: first, Factor: 2, Cap: longest, Steps: math.MaxInt}
}

// Poll is Until for a check that makes requests. The pause between calls doubles from first to longest.
func Poll(ctx context.Context, first, longest time.Duration, check func() (done bool, err error)) error {
	pauses := doubling(first, longest)
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		if err := Sleep(ctx, pauses.Step()); err != nil {
			return err
		}
	}
}

// Sleep waits for the delay, or returns why ctx ended first.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(delay):
		return nil
	}
}

// withGrace returns a context that ends a grace after ctx does.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		time.AfterFunc(grace, func() { cancel(context.Cause(ctx)) })
	})
	return longer, func() { stop(); cancel(nil) }
}
