package provider

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform/clusterapi"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform/cozystack"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform/gdc"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform/hypershift"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform/kubevirt"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// newPlatforms makes no request. A platform comes before those that it is built
// on, since the first one that a cluster serves, or that claims a VM, wins:
// hypershift, cozystack, gdc, clusterapi, kubevirt.
func newPlatforms(client *kube.Client, launchers *launcher.Cluster) []workload.Platform {
	return []workload.Platform{
		hypershift.New(client),
		cozystack.New(client, launchers),
		gdc.New(client, launchers),
		clusterapi.New(client, launchers),
		kubevirt.New(client, launchers),
	}
}

// platformsOf returns the platforms that implement P.
func platformsOf[P workload.Platform](platforms []workload.Platform) (matching []P) {
	for _, platform := range platforms {
		if p, ok := platform.(P); ok {
			matching = append(matching, p)
		}
	}
	return matching
}

// platformNames lists the values of a resource's platform attribute.
func platformNames[P workload.Platform](platforms []workload.Platform) (names []string) {
	for _, platform := range platformsOf[P](platforms) {
		names = append(names, platform.Name())
	}
	slices.Sort(names)
	return names
}

// choosePlatform returns the platform of that name, or without a name the first that detect accepts.
func choosePlatform[P workload.Platform](ctx context.Context, platforms []workload.Platform, name string, detect func(P, context.Context) (bool, error)) (P, error) {
	var none P
	for _, platform := range platformsOf[P](platforms) {
		if name == platform.Name() {
			return platform, nil
		}
		if name == "" {
			if found, err := detect(platform, ctx); found || err != nil {
				return platform, err
			}
		}
	}
	names := strings.Join(platformNames[P](platforms), ", ")
	if name != "" {
		return none, workload.Invalid("platform", "%q is not a platform for this resource. Write one of %s", name, names)
	}
	return none, &noPlatformError{names}
}

type noPlatformError struct{ tried string }

func (e *noPlatformError) Error() string {
	return "the cluster has none of these platforms: " + e.tried
}

// unconnectedVMPlatform is for the methods that make no request, which also work while offline.
// It returns nil for a name that is no platform's.
func unconnectedVMPlatform(name string) workload.VMPlatform {
	for _, platform := range unconnectedVMPlatforms() {
		if platform.Name() == name {
			return platform
		}
	}
	return nil
}

var unconnectedVMPlatforms = sync.OnceValue(func() []workload.VMPlatform { return platformsOf[workload.VMPlatform](newPlatforms(nil, nil)) })
