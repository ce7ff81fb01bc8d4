package kube

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// directoryMaxAge is short because another resource of the same apply may make an object.
	directoryMaxAge = 10 * time.Second
	// mediaMetadataList leaves out all but the metadata, so that a list of Secrets holds no secret.
	mediaMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Presence says whether an object exists.
type Presence int

// The answers of Lookup.
const (
	// Unseen means that the cluster would not say, as when the kind may not be listed.
	Unseen Presence = iota
	Absent
	Present
	// Deleting is present, and on its way out.
	Deleting
)

// Exists reports whether the object is known to hold its name.
func (p Presence) Exists() bool { return p == Present || p == Deleting }

func presenceOf(object *metav1.PartialObjectMetadata) Presence {
	if object.DeletionTimestamp != nil {
		return Deleting
	}
	return Present
}

// Lookup says whether anyone's object has a name. Under WithCache, one list answers for a whole namespace.
func (c *Client) Lookup(ctx context.Context, resource Resource, namespace, name string) Presence {
	if served, _ := c.ServesVersion(ctx, resource); !served {
		return Unseen
	}
	if ctx.Value(cacheAllowed{}) == nil {
		return c.lookupOne(ctx, resource, namespace, name)
	}
	directory, err := c.Directory(ctx, resource, namespace)
	if err != nil {
		return Unseen
	}
	return max(directory[name], Absent)
}

// Directory returns the names in a collection, from a recent list that all callers share. It must not be changed.
func (c *Client) Directory(ctx context.Context, resource Resource, namespace string) (map[string]Presence, error) {
	path := resource.path(namespace, "")
	return c.directories.Get(ctx, path, func(ctx context.Context) (map[string]Presence, error) {
		req := request{method: http.MethodGet, path: path, query: Selector{}.query(), accept: mediaMetadataList}
		objects, _, err := For[*metav1.PartialObjectMetadata](c, resource).listWith(ctx, req)
		directory := make(map[string]Presence, len(objects))
		for _, object := range objects {
			directory[object.Name] = presenceOf(object)
		}
		return directory, err
	})
}

func (c *Client) lookupOne(ctx context.Context, resource Resource, namespace, name string) Presence {
	object, found, err := For[*metav1.PartialObjectMetadata](c, resource).Find(WithoutCache(ctx), namespace, name)
	switch {
	case err != nil:
		return Unseen
	case !found:
		return Absent
	default:
		return presenceOf(object)
	}
}

// LacksNamespace reports whether the cluster is known to have no such namespace, or to be deleting it.
func (c *Client) LacksNamespace(ctx context.Context, name string) bool {
	lacks, _ := c.lacksNamespace.Get(ctx, name, func(ctx context.Context) (bool, error) {
		namespace, err := For[*metav1.PartialObjectMetadata](c, Namespaces).Get(WithoutCache(ctx), "", name)
		if err != nil {
			return subjectOf(err).Name == name && apierrors.IsNotFound(err), nil
		}
		return namespace.DeletionTimestamp != nil, nil
	})
	return lacks
}
