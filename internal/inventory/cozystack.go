package inventory

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
)

var cozystackOptions = kube.Resource{Group: "core.cozystack.io", Version: "v1alpha1", Plural: "options", Kind: "Option"}

type cozystackOption struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Items []struct {
			Value string `json:"value"`
		} `json:"items"`
	} `json:"spec"`
}

// cozystackGPUs is permittedHostDevices as Cozystack shows it to tenants. An absent list reads as an empty one.
func cozystackGPUs(ctx context.Context, client *kube.Client, namespace string) ([]string, error) {
	if served, err := client.ServesVersion(ctx, cozystackOptions); !served {
		return nil, err
	}
	option, err := kube.For[*cozystackOption](client, cozystackOptions).Get(ctx, namespace, "gpu")
	if err != nil {
		return nil, unlessHidden(err)
	}
	var names []string
	for _, item := range option.Spec.Items {
		names = append(names, item.Value)
	}
	return names, nil
}

// unlessHidden drops an error that means "not for you to see" or "no such thing here".
func unlessHidden(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// askCozystack fills in the permitted devices where the KubeVirt object could not be read.
func (r *Reader) askCozystack(ctx context.Context, cfg *launcher.Config, namespace string) error {
	if cfg.Permitted != nil || cfg.Version != nil {
		return nil
	}
	names, err := cozystackGPUs(ctx, r.client, namespace)
	if err != nil {
		return fmt.Errorf("reading Cozystack's GPU options in %s: %w", namespace, err)
	}
	if len(names) > 0 {
		cfg.Permitted, cfg.HostDevices = map[string]bool{}, map[string]launcher.HostDevice{}
	}
	for _, name := range names {
		cfg.Permitted[name], cfg.HostDevices[name] = true, launcher.HostDevice{}
	}
	return nil
}
