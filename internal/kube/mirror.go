package kube

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// Mirror is a live copy of the objects that a selector matches in one
// namespace. Its objects are shared and must not be changed. It can lag behind
// a write, so compare generations or uids before believing it.
type Mirror[T Object] struct {
	notifier

	items      map[string]T
	controlled map[string]map[string]T // by the name of their controller
}

// notifier is the part of a Mirror that does not depend on its type.
type notifier struct {
	mu        sync.RWMutex
	err       error
	listeners map[chan<- struct{}]struct{}
	synced    chan struct{}
}

// Get returns the object of that name.
func (m *Mirror[T]) Get(name string) (T, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	object, found := m.items[name]
	return object, found
}

// All returns every object, by name.
func (m *Mirror[T]) All() []T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return sortedByName(m.items)
}

// ControlledBy returns the objects whose controller has that name, by name.
func (m *Mirror[T]) ControlledBy(name string) []T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return sortedByName(m.controlled[name])
}

func sortedByName[T Object](objects map[string]T) []T {
	return slices.SortedFunc(maps.Values(objects), func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
}

// run keeps the mirror current until ctx ends or the objects cannot be listed.
//
// client-go's reflector would retry a forbidden list for ever, and its retry watcher never lists. Neither notices a
// stream that has gone silent, and both need runtime.Objects, which the platforms' small structs are not.
func (m *Mirror[T]) run(ctx context.Context, api API[T], namespace string, selector Selector) {
	markSynced := sync.OnceFunc(func() { close(m.synced) })
	for {
		listedAt := time.Now()
		items, version, err := api.list(ctx, namespace, selector)
		m.update(func() {
			m.err = err
			if err == nil {
				m.replace(items)
			}
		})
		markSynced()
		if err != nil {
			return
		}
		m.follow(ctx, api, namespace, selector, version)
		// Once ctx has ended, the next list fails and marks the mirror as dead.
		_ = Sleep(ctx, api.client.timing.relist-time.Since(listedAt))
	}
}

// follow applies events until the watch ends. The caller then lists again, whatever the cause.
func (m *Mirror[T]) follow(ctx context.Context, api API[T], namespace string, selector Selector, version string) {
	// A proxy can drop a stream and keep its connection, and nothing but silence tells.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(api.client.timing.silence, cancel)
	defer watchdog.Stop()

	query := selector.query()
	query.Set("watch", "true")
	query.Set("resourceVersion", version)
	stream, err := api.client.open(ctx, request{method: http.MethodGet, path: api.path(namespace, ""), query: query})
	if err != nil {
		return
	}
	defer func() { _ = stream.Close() }()

	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object T               `json:"object"`
		}
		if decoder.Decode(&event) != nil || event.Type == watch.Error || isNil(event.Object) {
			return
		}
		watchdog.Reset(api.client.timing.silence)
		if event.Type == watch.Bookmark {
			continue
		}
		event.Object.SetManagedFields(nil)
		m.update(func() {
			m.remove(event.Object.GetName())
			if event.Type != watch.Deleted {
				m.add(event.Object)
			}
		})
	}
}

func (m *Mirror[T]) replace(items []T) {
	m.items, m.controlled = map[string]T{}, map[string]map[string]T{}
	for _, item := range items {
		m.add(item)
	}
}

func (m *Mirror[T]) add(object T) {
	m.items[object.GetName()] = object
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
		if m.controlled[controller.Name] == nil {
			m.controlled[controller.Name] = map[string]T{}
		}
		m.controlled[controller.Name][object.GetName()] = object
	}
}

func (m *Mirror[T]) remove(name string) {
	if object, found := m.items[name]; found {
		delete(m.items, name)
		if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
			delete(m.controlled[controller.Name], name)
		}
	}
}

// update makes a change and wakes the listeners.
func (f *notifier) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	for listener := range f.listeners {
		select {
		case listener <- struct{}{}:
		default:
		}
	}
}

func (f *notifier) listen(wake chan<- struct{}) (stop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners[wake] = struct{}{}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.listeners, wake)
	}
}

func (f *notifier) failure() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.err
}
