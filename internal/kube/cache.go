package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

type cacheAllowed struct{}

// WithCache lets Get, Find and FindOwned answer from one list of this provider
// instance's objects of that kind, so that a plan's requests do not grow with its
// size. Objects written through this client since are read afresh.
func WithCache(ctx context.Context) context.Context {
	return context.WithValue(ctx, cacheAllowed{}, true)
}

// WithoutCache undoes WithCache, for objects that never carry the owned labels.
func WithoutCache(ctx context.Context) context.Context {
	return context.WithValue(ctx, cacheAllowed{}, nil)
}

// encoded is an object that stays JSON until it is asked for. The framework's garbage makes the
// collector run often, and each run would otherwise walk every object of a large fleet.
type encoded struct {
	metav1.PartialObjectMetadata
	text []byte
}

// UnmarshalJSON implements json.Unmarshaler.
func (e *encoded) UnmarshalJSON(text []byte) error {
	var object struct {
		Metadata struct{ Namespace, Name string }
	}
	err := json.Unmarshal(text, &object)
	e.Namespace, e.Name, e.text = object.Metadata.Namespace, object.Metadata.Name, bytes.Clone(text)
	return err
}

// FindOwned is Find for an object that matters only if it carries the owned
// labels, so that under WithCache its absence costs no request. It may still
// return an object that lacks them.
func (a API[T]) FindOwned(ctx context.Context, namespace, name string) (object T, found bool, err error) {
	if object, found, listed := a.cached(ctx, namespace, name); listed {
		return object, found, nil
	}
	return a.Find(ctx, namespace, name)
}

// cached looks for the object among the owned ones. If they cannot be listed,
// the caller's own request finds out whether that matters.
func (a API[T]) cached(ctx context.Context, namespace, name string) (object T, found, listed bool) {
	if ctx.Value(cacheAllowed{}) == nil || a.client.owned.Labels == "" {
		return object, false, false
	}
	if _, stale := a.client.written.Load(a.path(namespace, name)); stale {
		return object, false, false
	}
	scope := ""
	if a.client.tenant.Load() {
		scope = namespace
	}
	owned, err := a.ownedIn(ctx, scope)
	if apierrors.IsForbidden(err) && scope != namespace {
		a.client.tenant.Store(true)
		owned, err = a.ownedIn(ctx, namespace)
	}
	if err != nil {
		return object, false, false
	}
	text, found := owned[types.NamespacedName{Namespace: namespace, Name: name}]
	if !found {
		return object, false, true
	}
	object, err = a.decodeObject(text, name)
	return object, err == nil, err == nil
}

func (a API[T]) ownedIn(ctx context.Context, namespace string) (map[types.NamespacedName][]byte, error) {
	return a.client.ownedSets.Get(ctx, a.path(namespace, ""), func(ctx context.Context) (map[types.NamespacedName][]byte, error) {
		items, err := For[*encoded](a.client, a.Resource).List(ctx, namespace, a.client.owned)
		byName := make(map[types.NamespacedName][]byte, len(items))
		for _, item := range items {
			byName[types.NamespacedName{Namespace: item.Namespace, Name: item.Name}] = item.text
		}
		return byName, err
	})
}

func (a API[T]) markWritten(namespace, name string) {
	a.client.written.Store(a.path(namespace, name), struct{}{})
}

// inPlan reports whether a read may be answered by one that was made for another resource of the same plan.
func (c *Client) inPlan(ctx context.Context) bool {
	return ctx.Value(cacheAllowed{}) != nil && !c.Applying()
}

type sharedKey struct {
	path   string
	goType reflect.Type
}

// FindShared is Find for an object that is not ours and that many resources name, such as a pool's cluster.
// It is read once, and must not be changed. An apply asks again about an absent one, which it may have made since.
func (a API[T]) FindShared(ctx context.Context, namespace, name string) (object T, found bool, err error) {
	key, asked := sharedKey{a.path(namespace, name), reflect.TypeFor[T]()}, false
	kept, err := a.client.shared.Get(ctx, key, func(ctx context.Context) (any, error) {
		asked = true
		return a.Get(WithoutCache(ctx), namespace, name)
	})
	if err != nil && !asked && !a.client.inPlan(ctx) {
		return a.Find(WithoutCache(ctx), namespace, name)
	}
	object, _ = kept.(T)
	if IsGone(err) {
		return object, false, nil
	}
	return object, err == nil, err
}
