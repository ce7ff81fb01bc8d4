package cozystack

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// option is the spec of an Option, which lists the values that a tenant may choose from.
type option struct {
	Items []struct {
		Value string `json:"value"`
	} `json:"items"`
}

// optionValues is empty where the option does not exist, or may not be read.
func (p *Platform) optionValues(ctx context.Context, namespace, name string) (values []string, err error) {
	found, err := kube.For[*app[option]](p.client, options).Get(kube.WithoutCache(ctx), namespace, name)
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, item := range found.Spec.Items {
		values = append(values, item.Value)
	}
	return values, nil
}

func (p *Platform) goldenImages(ctx context.Context, namespace string) ([]string, error) {
	return p.images.Get(ctx, namespace, func(ctx context.Context) ([]string, error) { return p.optionValues(ctx, namespace, "image") })
}

// PermittedDevices implements workload.DeviceLister.
func (p *Platform) PermittedDevices(ctx context.Context, namespace string) (names []string, err error) {
	served, err := p.client.ServesVersion(ctx, options)
	if served {
		names, err = p.optionValues(ctx, namespace, "gpu")
	}
	if err != nil {
		return nil, fmt.Errorf("reading Cozystack's GPU options in %s: %w", namespace, err)
	}
	return names, nil
}
