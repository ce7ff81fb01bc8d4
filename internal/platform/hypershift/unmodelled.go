package hypershift

import (
	"context"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var _ workload.PoolInspector = (*Platform)(nil)

var harmless = slices.Concat(
	platform.Harmless{
		"arch=amd64", "pausedUntil=false", "nodeDrainTimeout", "nodeVolumeDetachTimeout",
		"management.inPlace", "management.replace.rollingUpdate", "management.replace.strategy=" + strategyRollingUpdate,
	},
	platform.Harmless{
		"attachDefaultNetwork", "compute.qosClass", "hostDevices[].count", "networkInterfaceMultiqueue=Enable",
		"rootVolume.cacheStrategy.type=None",
	}.Under("platform.kubevirt"),
)

// UnmodelledOfPool implements workload.PoolInspector.
func (p *Platform) UnmodelledOfPool(ctx context.Context, live workload.Pool) ([]string, error) {
	stored, err := platform.ReadVerbatim(ctx, p.client, nodePools, live.Namespace, live.Name)
	if err != nil {
		return nil, err
	}
	pool, err := p.ReadPool(ctx, live.PoolRef, live.UID)
	if err != nil {
		return nil, err
	}
	var lost []string
	if stored.Annotations[patchAnnotation] != "" {
		lost = append(lost, "metadata.annotations."+patchAnnotation)
	}
	if stored.Untouched() {
		return lost, nil
	}
	inSpec, err := platform.Unmodelled("spec", stored.Spec, &newNodePool(withDefaults(pool)).Spec, harmless)
	return append(lost, inSpec...), err
}
