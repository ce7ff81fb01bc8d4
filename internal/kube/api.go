package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// CreateTokenAnnotation lets Create recognise its own write when the reply was lost.
const CreateTokenAnnotation = "gpuplan.io/create-token"

// FieldManager names this provider in managedFields.
const FieldManager = "terraform-provider-gpu"

// Object is a pointer to a struct that embeds TypeMeta and ObjectMeta. It need
// declare only the fields that its user reads or writes.
type Object interface {
	metav1.Object
	GetObjectKind() schema.ObjectKind
}

// Resource names a kind of object in the API.
type Resource struct {
	Group   string
	Version string
	Plural  string
	Kind    string
}

// APIVersion is the value of apiVersion in the resource's objects.
func (r Resource) APIVersion() string { return path.Join(r.Group, r.Version) }

func (r Resource) root() string {
	if r.Group == "" {
		return "/api/" + r.Version
	}
	return "/apis/" + r.APIVersion()
}

// path addresses an object, or without a name its collection. The namespace is
// empty for a cluster-scoped resource, and for a list across all namespaces.
func (r Resource) path(namespace, name string) string {
	if namespace == "" {
		return path.Join(r.root(), r.Plural, url.PathEscape(name))
	}
	return path.Join(r.root(), "namespaces", url.PathEscape(namespace), r.Plural, url.PathEscape(name))
}

// API reads and writes one resource as T.
type API[T Object] struct {
	client *Client
	Resource
}

// For returns the API of a resource. It is cheap, and holds no state of its own.
func For[T Object](client *Client, resource Resource) API[T] {
	return API[T]{client: client, Resource: resource}
}

func decode[T any](body []byte, err error) (T, error) {
	var value T
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("decoding the API server's reply: %w", err)
	}
	return value, nil
}

// decodeObject fails on JSON that is not the named object, such as a gateway's own reply.
func (a API[T]) decodeObject(body []byte, name string) (T, error) {
	object, err := decode[T](body, nil)
	if err == nil && (isNil(object) || object.GetName() != name) {
		var none T
		return none, fmt.Errorf("the reply of %s is not the %s %s", a.client.Host(), a.Kind, name)
	}
	return object, err
}

func isNil[T Object](object T) bool { return reflect.ValueOf(object).IsNil() }

// Get returns an object; IsGone recognises the error for one that does not exist.
func (a API[T]) Get(ctx context.Context, namespace, name string) (T, error) {
	if object, found, _ := a.cached(ctx, namespace, name); found {
		return object, nil
	}
	object, _, err := a.read(ctx, namespace, name)
	return object, err
}

// Find is Get for an object that may be absent.
func (a API[T]) Find(ctx context.Context, namespace, name string) (object T, found bool, err error) {
	object, err = a.Get(ctx, namespace, name)
	if IsGone(err) {
		return object, false, nil
	}
	return object, err == nil, err
}

// at is a request to one object. It refuses a name that would address the collection or the namespace.
func (a API[T]) at(method, namespace, name string) (request, error) {
	if name == "" || name == "." || name == ".." {
		return request{}, fmt.Errorf("%q is not the name of a %s", name, a.Kind)
	}
	return request{method: method, path: a.path(namespace, name), object: name}, nil
}

// read asks the server, and also returns the object as it was sent.
func (a API[T]) read(ctx context.Context, namespace, name string) (object T, raw []byte, err error) {
	req, err := a.at(http.MethodGet, namespace, name)
	if err != nil {
		return object, nil, err
	}
	if raw, err = a.client.do(ctx, req); err != nil {
		return object, nil, err
	}
	object, err = a.decodeObject(raw, name)
	return object, raw, err
}

// write sends a request that stores the object of that name.
func (a API[T]) write(ctx context.Context, req request, namespace, name string) (object T, err error) {
	a.markWritten(namespace, name)
	req.query = url.Values{"fieldManager": {FieldManager}}
	body, err := a.client.do(ctx, req)
	if err != nil {
		return object, err
	}
	object, err = a.decodeObject(body, name)
	if err != nil && req.failed != nil {
		req.failed(err)
	}
	return object, err
}

// Create makes the object and returns it as stored. It fails with AlreadyExists only if the object
// of that name is not the one that this call wrote, and with workload.ErrUnconfirmed if it cannot tell what it did.
func (a API[T]) Create(ctx context.Context, object T) (created T, err error) {
	token := rand.Text()
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	annotations[CreateTokenAnnotation] = token
	object.SetAnnotations(annotations)
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{Group: a.Group, Version: a.Version, Kind: a.Kind})
	body, err := json.Marshal(object)
	err = cmp.Or(err, context.Cause(ctx))
	if err != nil {
		return created, err
	}

	// An interrupt must not cut off the reply, or an object would exist that no state knows.
	ctx, cancel := withGrace(ctx, a.client.timing.interrupt)
	defer cancel()
	namespace, name, unsure := object.GetNamespace(), object.GetName(), false
	created, err = a.write(ctx, request{
		method: http.MethodPost, path: a.path(namespace, ""), contentType: mediaJSON, body: body,
		failed: func(err error) { unsure = unsure || mayHaveWritten(err) },
	}, namespace, name)
	if err == nil || !unsure {
		return created, err
	}

	// Any error may be our own doing: a second attempt also fails on a quota that the first one filled.
	live, found, findErr := a.Find(WithoutCache(ctx), namespace, name)
	switch {
	case findErr != nil:
		return created, fmt.Errorf("%s %s %w: %s", a.Kind, path.Join(namespace, name), workload.ErrUnconfirmed, findErr.Error())
	case found && live.GetAnnotations()[CreateTokenAnnotation] == token:
		return live, nil
	default:
		return created, err
	}
}

// Delete asks for the object's deletion, with its dependents in the background,
// and reports whether finalizers still hold it. With a uid, it spares any other
// object of that name. An object that is already gone is no error.
func (a API[T]) Delete(ctx context.Context, namespace, name string, uid types.UID) (lingers bool, err error) {
	req, err := a.at(http.MethodDelete, namespace, name)
	if err != nil {
		return false, err
	}
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	req.contentType = mediaJSON
	if req.body, err = json.Marshal(options); err != nil {
		return false, err
	}

	a.markWritten(namespace, name)
	var retry retrier
	for {
		reply, err := decode[metav1.PartialObjectMetadata](a.client.do(ctx, req))
		if err == nil && reply.Kind == "" && reply.Name == "" {
			err = fmt.Errorf("the reply of %s does not confirm the deletion of %s %s", a.client.Host(), a.Kind, name)
		}
		if IsGone(err) {
			return false, nil
		}
		if !apierrors.IsConflict(err) {
			return reply.DeletionTimestamp != nil, err
		}
		// A failed uid precondition and a passing conflict look the same.
		if live, found, err := a.Find(ctx, namespace, name); !found || (uid != "" && live.GetUID() != uid) {
			return false, err
		}
		if !retry.pause(ctx, err, a.client.timing.outage) {
			return false, lastFailure(ctx, err)
		}
	}
}

// Subresource calls an object's subresource, such as a pod's log or a VM's
// restart, and returns the reply. A nil body sends none.
func (a API[T]) Subresource(ctx context.Context, method, namespace, name, subresource string, query url.Values, body []byte) ([]byte, error) {
	req, err := a.at(method, namespace, name)
	if err != nil {
		return nil, err
	}
	req.path, req.query, req.accept, req.body = path.Join(req.path, subresource), query, "*/*", body
	if body != nil {
		req.contentType = mediaJSON
	}
	return a.client.do(ctx, req)
}
