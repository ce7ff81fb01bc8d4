package vm

import (
	"cmp"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func newVMChange(prior, planned *Model, config tfvalue.Configuration, private privateState) workload.VMChange {
	c := workload.VMChange{Before: prior.vm(), After: planned.vm(), Policy: planned.UpdatePolicy.ValueString()}
	if c.After.CloudInit.WriteOnly && !planned.CloudInitVersion.Equal(prior.CloudInitVersion) {
		// To a platform, no data would mean that it keeps what it has.
		c.After.CloudInit.UserData = cmp.Or(userDataOf(config.Text("cloud_init_wo")), "#cloud-config\n")
	}
	for key, disk := range c.After.DataDisks {
		// Another spelling of the same disk is no change.
		if old := c.Before.DataDisks[key]; sameVolume(old.PVC, disk.PVC, c.After.Namespace, prior.namer()) {
			disk.PVC = old.PVC
			c.After.DataDisks[key] = disk
		}
	}
	c.Changes = workload.VMChanges(c.Before, c.After)
	// The first plan after an import brings every trigger with it, and is no reason to restart.
	adopted := prior.RestartTrigger.IsNull() && private.Imported
	c.Triggered = !planned.RestartTrigger.IsNull() && !planned.RestartTrigger.Equal(prior.RestartTrigger) && !adopted
	return c
}

func isHinted(platform workload.VMPlatform, placement string) bool {
	return placement == placementPack && slices.Contains(platform.VMSettings(), "placement")
}
