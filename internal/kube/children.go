package kube

import (
	"context"
	"slices"
	"sync/atomic"
)

// fewChildren is how many parents are asked about one by one before their namespace is listed.
const fewChildren = 2

// Children finds the objects that a platform makes for ours. They carry a label
// of the platform's and none of our own, so WithCache cannot answer for them.
type Children[T Object] struct {
	api         API[T]
	label, also string
	asked       atomic.Int64
	listed      Memos[string, map[string][]T]
}

// NewChildren finds objects by the value of a label, among those that a further selector, if any, matches.
func NewChildren[T Object](api API[T], label, selector string) *Children[T] {
	if selector != "" {
		selector = "," + selector
	}
	return &Children[T]{api: api, label: label, also: selector}
}

// Fresh returns the objects whose label has that value.
func (c *Children[T]) Fresh(ctx context.Context, namespace, value string) ([]T, error) {
	return c.api.List(ctx, namespace, Selector{Labels: c.label + "=" + value + c.also})
}

// Of is Fresh, except that a plan which asks about more than a few parents shares one list of the namespace.
// The objects must not be changed.
func (c *Children[T]) Of(ctx context.Context, namespace, value string) ([]T, error) {
	if !c.api.client.inPlan(ctx) {
		return c.Fresh(ctx, namespace, value)
	}
	asked := c.asked.Add(1)
	if asked <= fewChildren {
		return c.Fresh(ctx, namespace, value)
	}
	byValue, err := c.listed.Get(ctx, namespace, func(ctx context.Context) (map[string][]T, error) {
		items, err := c.api.List(ctx, namespace, Selector{Labels: c.label + c.also})
		byValue := map[string][]T{}
		for _, item := range items {
			key := item.GetLabels()[c.label]
			byValue[key] = append(byValue[key], item)
		}
		return byValue, err
	})
	return byValue[value], err
}

// Watch mirrors the children of every parent in a namespace, so that waits share one watch.
func (c *Children[T]) Watch(ctx context.Context, namespace string) (*Mirror[T], error) {
	return c.api.Watch(ctx, namespace, Selector{Labels: c.label + c.also})
}

// In returns the objects of a mirror from Watch whose label has that value.
func (c *Children[T]) In(mirror *Mirror[T], value string) []T {
	return slices.DeleteFunc(mirror.All(), func(item T) bool { return item.GetLabels()[c.label] != value })
}
