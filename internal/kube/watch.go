package kube

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// mirrorLinger bridges the gap between one resource's wait and the next.
	mirrorLinger = 10 * time.Second
	// recheckInterval lets a check act on the passing of time. It costs no request.
	recheckInterval = 250 * time.Millisecond
)

// Source is something whose changes end a pause in Until. Every Mirror is one.
type Source interface {
	listen(wake chan<- struct{}) (stop func())
	failure() error
}

type mirrorKey struct {
	collection string
	selector   Selector
	goType     reflect.Type
}

type sharedMirror struct {
	Source
	users int
	stop  context.CancelFunc
}

// mirrors are the watches that a client has open.
type mirrors struct {
	mu   sync.Mutex
	open map[mirrorKey]*sharedMirror
}

// Owned selects the objects of this provider instance. Waits that use it share one watch.
func (c *Client) Owned() Selector { return c.owned }

// SelectorFor returns the most widely shared selector that finds an object with this name and these labels.
func (c *Client) SelectorFor(name string, objectLabels map[string]string) Selector {
	if owned, err := labels.Parse(c.owned.Labels); err == nil && !owned.Empty() && owned.Matches(labels.Set(objectLabels)) {
		return c.owned
	}
	return Named(name)
}

// Watch returns a mirror that stays current until ctx ends. All callers with the
// same arguments share one watch. The namespace is empty only for a cluster-scoped resource.
func (a API[T]) Watch(ctx context.Context, namespace string, selector Selector) (*Mirror[T], error) {
	key := mirrorKey{collection: a.path(namespace, ""), selector: selector, goType: reflect.TypeFor[T]()}
	source := a.client.mirrors.acquire(ctx, key, func(ctx context.Context) Source {
		mirror := &Mirror[T]{notifier: notifier{listeners: map[chan<- struct{}]struct{}{}, synced: make(chan struct{})}}
		go mirror.run(ctx, a, namespace, selector)
		return mirror
	})
	mirror, _ := source.(*Mirror[T])
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-mirror.synced:
		return mirror, mirror.failure()
	}
}

func (m *mirrors) acquire(ctx context.Context, key mirrorKey, start func(context.Context) Source) Source {
	m.mu.Lock()
	defer m.mu.Unlock()
	shared := m.open[key]
	if shared == nil || shared.failure() != nil {
		lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
		shared = &sharedMirror{Source: start(lifetime), stop: stop}
		if m.open == nil {
			m.open = map[mirrorKey]*sharedMirror{}
		}
		m.open[key] = shared
	}
	shared.users++
	context.AfterFunc(ctx, func() {
		time.AfterFunc(mirrorLinger, func() { m.release(key, shared) })
	})
	return shared.Source
}

func (m *mirrors) release(key mirrorKey, shared *sharedMirror) {
	m.mu.Lock()
	defer m.mu.Unlock()
	shared.users--
	if shared.users > 0 {
		return
	}
	shared.stop()
	if m.open[key] == shared {
		delete(m.open, key)
	}
}

// Until calls check now, whenever a source changes, and a few times a second,
// until it is done or fails. So check should read mirrors, not the API server.
func Until(ctx context.Context, check func() (done bool, err error), sources ...Source) error {
	wake := make(chan struct{}, 1)
	for _, source := range sources {
		defer source.listen(wake)()
	}
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		for _, source := range sources {
			if err := source.failure(); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-wake:
		case <-ticker.C:
		}
	}
}

// DeleteAndWait is Delete, and then WaitGone if finalizers still hold the object.
func (a API[T]) DeleteAndWait(
	ctx context.Context, namespace, name string, uid types.UID, lingering func(T) error,
) error {
	lingers, err := a.Delete(ctx, namespace, name, uid)
	if err != nil || !lingers {
		return err
	}
	return a.WaitGone(ctx, namespace, name, uid, lingering)
}

// WaitGone waits until the object with that uid no longer exists. It calls
// lingering, which may be nil, with each state that it sees meanwhile.
func (a API[T]) WaitGone(ctx context.Context, namespace, name string, uid types.UID, lingering func(T) error) error {
	selector := a.client.owned
	if selector.Labels == "" {
		selector = Named(name)
	}
	return Poll(ctx, firstPause, longPause, func() (bool, error) {
		mirror, err := a.Watch(ctx, namespace, selector)
		if err != nil {
			return false, err
		}
		if err := Until(ctx, func() (bool, error) {
			object, found := mirror.Get(name)
			if gone := !found || object.GetUID() != uid; gone || lingering == nil {
				return gone, nil
			}
			return false, lingering(object)
		}, mirror); err != nil {
			return false, err
		}

		// The mirror also lacks an object that is not ours or is very new. So ask the server, and watch by name next.
		selector = Named(name)
		live, found, err := a.Find(WithoutCache(ctx), namespace, name)
		return !found || live.GetUID() != uid, err
	})
}
