package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// pageSize bounds the memory that one reply takes.
const pageSize = 500

// Selector narrows a list or a watch. The zero value selects everything.
type Selector struct {
	Labels string
	Fields string
}

// Named selects the object of one name.
func Named(name string) Selector { return Selector{Fields: "metadata.name=" + name} }

func (s Selector) query() url.Values {
	query := url.Values{}
	if s.Labels != "" {
		query.Set("labelSelector", s.Labels)
	}
	if s.Fields != "" {
		query.Set("fieldSelector", s.Fields)
	}
	return query
}

// List returns every matching object, in all namespaces if namespace is empty.
func (a API[T]) List(ctx context.Context, namespace string, selector Selector) ([]T, error) {
	items, _, err := a.list(ctx, namespace, selector)
	return items, err
}

func (a API[T]) list(ctx context.Context, namespace string, selector Selector) (items []T, resourceVersion string, err error) {
	return a.listWith(ctx, request{method: http.MethodGet, path: a.path(namespace, ""), query: selector.query()})
}

func (a API[T]) listWith(ctx context.Context, req request) (items []T, resourceVersion string, err error) {
	type list struct {
		Kind     string          `json:"kind"`
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []T             `json:"items"`
	}
	items, err = collect(ctx, a.client, a.Resource, req, func(body []byte) ([]T, string, error) {
		page, err := decode[list](body, nil)
		if err != nil {
			return nil, "", err
		}
		// A gateway's own JSON would otherwise pass for an empty list.
		if (page.Items == nil && !strings.HasSuffix(page.Kind, "List")) || slices.ContainsFunc(page.Items, isNil) {
			return nil, "", fmt.Errorf("the reply of %s is not a list of %s", a.client.Host(), a.Plural)
		}
		for _, item := range page.Items {
			item.SetManagedFields(nil)
		}
		resourceVersion = page.Metadata.ResourceVersion
		return page.Items, page.Metadata.Continue, nil
	})
	return items, resourceVersion, err
}

// ProtobufList is a pointer to a built-in list type, such as corev1.PodList, or
// to a leaner stand-in that decodes the same bytes.
type ProtobufList[L any] interface {
	*L
	Unmarshal(data []byte) error
	GetContinue() string
}

// Collect lists a built-in resource as protobuf, and holds on only to what keep
// makes of each page. keep may see an object twice, so it must have no side effects.
func Collect[L any, P ProtobufList[L], R any](
	ctx context.Context, client *Client, resource Resource, namespace string, selector Selector, keep func(P) []R,
) ([]R, error) {
	req := request{method: http.MethodGet, path: resource.path(namespace, ""), query: selector.query(), accept: mediaProtobuf}
	return collect(ctx, client, resource, req, func(body []byte) ([]R, string, error) {
		page := P(new(L))
		if err := decodeProtobuf(body, page); err != nil {
			return nil, "", fmt.Errorf("decoding %s: %w", resource.Plural, err)
		}
		return keep(page), page.GetContinue(), nil
	})
}

// collect reads every page or fails: it never returns part of a list.
func collect[R any](
	ctx context.Context, client *Client, resource Resource, req request, read func(body []byte) (items []R, next string, err error),
) ([]R, error) {
	req.query.Set("limit", strconv.Itoa(pageSize))
	var all []R
	var retry retrier
	for {
		body, err := client.do(ctx, req)
		if isExpired(err) && retry.pause(ctx, err, client.timing.outage) {
			all = nil
			req.query.Del("continue")
			continue
		}
		if IsUnserved(err) {
			return nil, client.confirmUnserved(ctx, resource, err)
		}
		if err != nil {
			return nil, err
		}
		items, next, err := read(body)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if next == "" {
			return all, nil
		}
		req.query.Set("continue", next)
	}
}

func isExpired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

func decodeProtobuf(body []byte, into interface{ Unmarshal(data []byte) error }) error {
	payload, ok := bytes.CutPrefix(body, []byte("k8s\x00"))
	if !ok {
		return errors.New("the reply is not Kubernetes protobuf")
	}
	// With the reply's own buffer to append to, the envelope does not make a second copy of a large page.
	envelope := runtime.Unknown{Raw: payload[:0]}
	if err := envelope.Unmarshal(payload); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}
