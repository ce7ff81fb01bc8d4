package gdc

import (
	"context"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var _ workload.VMInspector = (*Platform)(nil)

var harmlessInAny = platform.Harmless{
	"runningState", "autoRestartOnConfigurationChange=false", "compute.guaranteed=false",
	"compute.advancedCompute.dedicatedCPUPlacement=false", "compute.advancedCompute.isolatedEmulatorThread=false",
	"disks[].virtualMachineDiskName", "disks[].boot", "disks[].autoDelete", "disks[].readOnly", "disks[].driver=virtio",
	"interfaces[].name", "interfaces[].default", "firmware.bootloader.enableSecureBoot",
	"cloudInit.noCloud.userData=" + noUserData,
}

// UnmodelledOfVM implements workload.VMInspector.
func (p *Platform) UnmodelledOfVM(ctx context.Context, live workload.VM) ([]string, error) {
	stored, err := platform.ReadVerbatim(ctx, p.client, virtualMachines, live.Namespace, live.Name)
	if err != nil {
		return nil, err
	}
	m, err := p.vms.GetByUID(ctx, live.Namespace, live.Name, live.UID)
	if err != nil || stored.Untouched() {
		return nil, err
	}
	fresh := newMachine(m.describe())
	if m.usesOurSecret() {
		fresh.Spec.CloudInit.NoCloud.SecretRef = m.Spec.CloudInit.NoCloud.SecretRef
	}
	if affinity := m.Spec.Scheduling.Affinity; workload.WithoutPlacement(affinity) == nil {
		fresh.Spec.Scheduling.Affinity = affinity
	}
	harmless := harmlessInAny
	if platform.MadeHere(m) {
		// Dedicated CPUs and huge pages turn it on, and it stays on once they are gone.
		harmless = slices.Concat(harmless, platform.Harmless{"compute.guaranteed"})
	}
	return platform.Unmodelled("spec", stored.Spec, &fresh.Spec, harmless)
}
