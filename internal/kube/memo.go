package kube

import (
	"context"
	"sync"
	"time"
)

// Memo shares one read among all who ask for it. The zero value is ready, and keeps its result for ever.
type Memo[V any] struct {
	// MaxAge, if set, is how long a result is kept.
	MaxAge time.Duration

	mu     sync.Mutex
	readAt time.Time
	value  V
	err    error
}

// Get returns the kept result, or else calls read. It keeps a failure too, so
// that a thousand resources do not each ask again, unless ctx ending caused it.
func (m *Memo[V]) Get(ctx context.Context, read func(context.Context) (V, error)) (V, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.readAt.IsZero() && (m.MaxAge == 0 || time.Since(m.readAt) < m.MaxAge) {
		return m.value, m.err
	}
	value, err := read(ctx)
	if err == nil || ctx.Err() == nil {
		m.readAt, m.value, m.err = time.Now(), value, err
	}
	return value, err
}

// GetUnlessApplying is Get in a plan. In an apply, which may change what was read, it always calls read.
func (m *Memo[V]) GetUnlessApplying(ctx context.Context, c *Client, read func(context.Context) (V, error)) (V, error) {
	if c.Applying() {
		return read(ctx)
	}
	return m.Get(ctx, read)
}

// Forget makes the next Get read again.
func (m *Memo[V]) Forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readAt = time.Time{}
}

// Memos is a Memo for each key. The zero value is ready.
type Memos[K comparable, V any] struct {
	// MaxAge, if set, is how long each result is kept.
	MaxAge time.Duration

	memos sync.Map // K → *Memo[V]
}

// Get is Memo.Get for one key.
func (m *Memos[K, V]) Get(ctx context.Context, key K, read func(context.Context) (V, error)) (V, error) {
	stored, _ := m.memos.LoadOrStore(key, &Memo[V]{MaxAge: m.MaxAge})
	memo, _ := stored.(*Memo[V])
	return memo.Get(ctx, read)
}
