package platform

import (
	"context"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/spelling"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// CheckPoolCluster fails if the live pool is in another cluster than the one asked for, as an import ID can be.
func CheckPoolCluster(want, live workload.PoolRef) error {
	if want != live {
		return fmt.Errorf("the pool belongs to cluster %s, so its import ID is %s", live.Cluster, live)
	}
	return nil
}

// CheckExists returns a *workload.MissingError for each name that is known to have no object.
// An empty name passes, and so does a kind that may not be listed.
func CheckExists(
	ctx context.Context, client *kube.Client, attribute string, kind kube.Resource, namespace string, names ...string,
) error {
	var errs []error
	for _, name := range names {
		if name == "" {
			continue
		}
		absence, err := lookFor(ctx, client, kind, namespace, name)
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
func lookFor(ctx context.Context, c *kube.Client, kind kube.Resource, namespace, name string) (*absentError, error) {
	known, err := c.Directory(ctx, kind, namespace)
	if err != nil || known[name].Exists() {
		return nil, err
	}
	// Another resource of the same apply may have made it since.
	made, err := kube.For[*metav1.PartialObjectMetadata](c, kind).List(ctx, namespace, kube.Named(name))
	if err != nil || len(made) > 0 {
		return nil, err
	}
	nearest := spelling.Nearest(name, maps.Keys(known), 3)
	return &absentError{launcher.NotFoundError{What: kind.Kind, Namespace: namespace, Name: name, Nearest: nearest}}, nil
}

type absentError struct{ launcher.NotFoundError }

// Misspelt is never true, as users name these objects themselves, and workers-2 often follows workers-1.
func (*absentError) Misspelt() bool { return false }
