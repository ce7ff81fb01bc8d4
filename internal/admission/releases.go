package admission

import (
	"sync"
	"time"
)

// Releases tracks the deletes, stops and shrinks of this apply, whose GPUs other claims may be waiting for.
type Releases struct {
	mu       sync.Mutex
	inFlight int
	// ended counts the releases that are over.
	ended int
	last  time.Time
}

// Begin marks a release as in flight until the result is called.
func (r *Releases) Begin() (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inFlight++
	r.last = time.Now()
	return sync.OnceFunc(r.end)
}

func (r *Releases) end() {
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

func (r *Releases) state() releaseState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return releaseState{busy: r.inFlight > 0 || time.Since(r.last) < releaseGap, ended: r.ended}
}

// Busy reports whether a release is in flight or has only just ended.
func (r *Releases) Busy() bool { return r.state().busy }

// Yield reports whether a waiting claim should now give its slot back to
// Terraform. The others wait another spell, as one slot may be enough for a release.
func (r *Releases) Yield() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inFlight > 0 || time.Since(r.last) < releaseGap {
		return false
	}
	r.last = time.Now()
	return true
}
