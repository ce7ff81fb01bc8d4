package connection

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

// NewPlatforms makes no request. A platform comes before those that it is built
// on, since the first one that a cluster serves, or that claims a VM, wins:
// hypershift, cozystack, gdc, clusterapi, kubevirt.
func NewPlatforms(client *kube.Client, launchers *launcher.Cluster) []workload.Platform {
	return []workload.Platform{
		hypershift.New(client),
		cozystack.New(client, launchers),
		gdc.New(client, launchers),
		clusterapi.New(client, launchers),
		kubevirt.New(client, launchers),
	}
}

// PlatformsOf returns the platforms that implement P.
func PlatformsOf[P workload.Platform](platforms []workload.Platform) (matching []P) {
	for _, platform := range platforms {
		if p, ok := platform.(P); ok {
			matching = append(matching, p)
		}
	}
	return matching
}

// PlatformNames lists the values of a resource's platform attribute.
func PlatformNames[P workload.Platform](platforms []workload.Platform) (names []string) {
	for _, platform := range PlatformsOf[P](platforms) {
		names = append(names, platform.Name())
	}
	slices.Sort(names)
	return names
}

// ChoosePlatform returns the platform of that name, or without a name the first that detect accepts.
func ChoosePlatform[P workload.Platform](ctx context.Context, platforms []workload.Platform, name string, detect func(P, context.Context) (bool, error)) (P, error) {
	var none P
	for _, platform := range PlatformsOf[P](platforms) {
		if name == platform.Name() {
			return platform, nil
		}
		if name == "" {
			if found, err := detect(platform, ctx); found || err != nil {
				return platform, err
			}
		}
	}
	names := strings.Join(PlatformNames[P](platforms), ", ")
	if name != "" {
		return none, workload.Invalid("platform", "%q is not a platform for this resource. Write one of %s", name, names)
	}
	return none, &NoPlatformError{names}
}

// NoPlatformError means that the cluster serves none of the platforms that were tried.
type NoPlatformError struct{ tried string }

func (e *NoPlatformError) Error() string {
	return "the cluster has none of these platforms: " + e.tried
}

// UnconnectedVMPlatform is for the methods that make no request, which also work while offline.
// It returns nil for a name that is no platform's.
func UnconnectedVMPlatform(name string) workload.VMPlatform {
	for _, platform := range unconnectedVMPlatforms() {
		if platform.Name() == name {
			return platform
		}
	}
	return nil
}

var unconnectedVMPlatforms = sync.OnceValue(func() []workload.VMPlatform { return PlatformsOf[workload.VMPlatform](NewPlatforms(nil, nil)) })
