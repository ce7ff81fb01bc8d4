package cozystack

import (
	"context"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var (
	_ workload.VMInspector   = (*Platform)(nil)
	_ workload.PoolInspector = (*Platform)(nil)
)

// Nearly every value of a chart has an attribute, so these lists take the place of a fresh object.
// The API shows its defaults as if someone had set them.
var (
	harmlessInShape = platform.Harmless{"instanceType", "resources.cpu", "resources.memory", "gpus[].name"}
	harmlessInVM    = slices.Concat(harmlessInShape, platform.Harmless{
		"instanceProfile", "running", "subnets[].name", "networks[].name", "systemDisk", "disks[].name",
		"external", "externalMethod", "externalPorts", "sshKeys", "cloudInit",
		"resources.sockets=1", "runStrategy=" + always, "runStrategy=" + halted, "externalAllowICMP=true",
		"cpuModel=", "cloudInitSeed=",
	})
	harmlessInPool = slices.Concat(harmlessInShape, platform.Harmless{
		"cluster", "minReplicas", "maxReplicas", "ephemeralStorage", "diskSize", "storageClass", "roles",
		"kubelet.evictionHardMemory=7%", "kubelet.evictionSoftMemory=10%", "logSerialConsole=false", "maxUnhealthy=50%",
		"nodeStartupTimeout=10m", "nodeStartupTimeout=20m", "readyUnknownTimeout=5m", "readyFalseTimeout=10m",
		"maxNodeProvisionTime=30m", "podCpuLimit=", "podCpuRequest=",
	})
)

// UnmodelledOfVM implements workload.VMInspector.
func (p *Platform) UnmodelledOfVM(ctx context.Context, live workload.VM) ([]string, error) {
	m, err := p.findVM(ctx, live.Ref, live.UID)
	if err != nil {
		return nil, err
	}
	object, err := platform.ReadVerbatim(ctx, p.client, m.api.Resource, m.Namespace, m.Name)
	if err != nil {
		return nil, err
	}
	lost, err := platform.Unmodelled("spec", object.Spec, nil, harmlessInVM)
	if platform.MadeHere(object) || m.lineage == asMigrated {
		lost = amongKnownKeys("spec", lost, harmlessInVM)
	}
	return lost, err
}

// UnmodelledOfPool implements workload.PoolInspector.
func (p *Platform) UnmodelledOfPool(ctx context.Context, live workload.Pool) ([]string, error) {
	s, err := p.findPool(ctx, live.PoolRef, live.UID)
	if err != nil {
		return nil, err
	}
	if s.object == nil {
		root := "spec.nodeGroups." + live.Name
		group, _ := s.parent.entry(live.Name)
		lost, err := platform.Unmodelled(root, group, nil, harmlessInPool)
		if s.parent.Annotations[groupTokenKey(live.Name)] != "" {
			lost = amongKnownKeys(root, lost, harmlessInPool)
		}
		return lost, err
	}
	object, err := platform.ReadVerbatim(ctx, p.client, kubernetesNodes, live.Namespace, s.object.Name)
	if err != nil {
		return nil, err
	}
	var inherited software
	if s.parent.cluster != nil {
		inherited = s.parent.Spec.software
	}
	harmless := slices.Concat(harmlessInPool, platform.Harmless{"images.kubectl="})
	lost, err := platform.Unmodelled("spec", object.Spec, inherited, harmless)
	if platform.MadeHere(object) {
		// That leaves out the software too, which we copied from a cluster that may since have moved on.
		lost = amongKnownKeys("spec", lost, harmlessInPool)
	}
	return lost, err
}

// amongKnownKeys is for objects that we made, where a key that is new to us is most likely a later release's default.
func amongKnownKeys(root string, paths []string, known platform.Harmless) []string {
	keyOf := func(path string) string {
		return path[:strings.IndexAny(path+".", ".[=")]
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		key := keyOf(strings.TrimPrefix(path, root+"."))
		return !slices.ContainsFunc(known, func(entry string) bool { return keyOf(entry) == key })
	})
}
