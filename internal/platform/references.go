package platform

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/spelling"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// References checks that the objects which settings name exist. It lists each
// kind once in a namespace, and asks again only about a name that the list lacks.
type References struct {
	client *kube.Client
	listed kube.Memos[collection, []string]
}

// collection is the objects of one kind in one namespace.
type collection struct {
	kind      kube.Resource
	namespace string
}

// NewReferences makes no request yet.
func NewReferences(client *kube.Client) *References { return &References{client: client} }

// Check returns a *workload.MissingError for each name that is known to have no object.
// An empty name passes, and so does a kind that may not be listed.
func (r *References) Check(
	ctx context.Context, attribute string, kind kube.Resource, namespace string, names ...string,
) error {
	var errs []error
	for _, name := range names {
		if name == "" {
			continue
		}
		absence, err := r.lookFor(ctx, collection{kind, namespace}, name)
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("looking for %s %s: %w", kind.Kind, name, err)
		}
		if absence != nil {
			errs = append(errs, &workload.MissingError{Attribute: attribute, Cause: absence})
		}
	}
	return errors.Join(errs...)
}

// lookFor returns nil for an object that exists.
func (r *References) lookFor(ctx context.Context, in collection, name string) (*absentError, error) {
	api := kube.For[*metav1.PartialObjectMetadata](r.client, in.kind)
	list := func(ctx context.Context, selector kube.Selector) (names []string, err error) {
		objects, err := api.List(ctx, in.namespace, selector)
		for _, object := range objects {
			names = append(names, object.Name)
		}
		return names, err
	}
	known, err := r.listed.Get(ctx, in, func(ctx context.Context) ([]string, error) { return list(ctx, kube.Selector{}) })
	if err != nil || slices.Contains(known, name) {
		return nil, err
	}
	// Another resource of the same apply may have made it since.
	made, err := list(ctx, kube.Named(name))
	if err != nil || len(made) > 0 {
		return nil, err
	}
	return &absentError{collection: in, name: name, nearest: spelling.Nearest(name, slices.Values(known), 3)}, nil
}

type absentError struct {
	collection
	name    string
	nearest []string
}

func (e *absentError) Error() string {
	where := "the cluster"
	if e.namespace != "" {
		where = "namespace " + e.namespace
	}
	text := fmt.Sprintf("%s has no %s %q", where, e.kind.Kind, e.name)
	if len(e.nearest) > 0 {
		text += "; the nearest names are " + strings.Join(e.nearest, ", ")
	}
	return text
}

// Misspelt is never true, as users name these objects themselves, and workers-2 often follows workers-1.
func (*absentError) Misspelt() bool { return false }
