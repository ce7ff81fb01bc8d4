package provider

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// power is what an update does to a VM's instance.
type power int

const (
	powerKeep power = iota
	powerStart
	powerStop
	powerRestart
	// powerLater keeps the instance, which then lags behind what is stored.
	powerLater
)

// vmChange is an update of a VM, as both plan and apply see it.
type vmChange struct {
	before, after workload.VM
	changes       workload.Changes
	policy        string
	triggered     bool
}

func newVMChange(prior, planned *vmModel, config configuration, notes vmNotes) vmChange {
	c := vmChange{before: prior.vm(), after: planned.vm(), policy: planned.UpdatePolicy.ValueString()}
	if c.after.CloudInit.WriteOnly && !planned.CloudInitVersion.Equal(prior.CloudInitVersion) {
		// To a platform, no data would mean that it keeps what it has.
		c.after.CloudInit.UserData = cmp.Or(userDataOf(config.text("cloud_init_wo")), "#cloud-config\n")
	}
	for key, disk := range c.after.DataDisks {
		// Another spelling of the same disk is no change.
		if old := c.before.DataDisks[key]; sameVolume(old.PVC, disk.PVC, c.after.Namespace, prior.namer()) {
			disk.PVC = old.PVC
			c.after.DataDisks[key] = disk
		}
	}
	c.changes = workload.VMChanges(c.before, c.after)
	// The first plan after an import brings every trigger with it, and is no reason to restart.
	adopted := prior.RestartTrigger.IsNull() && notes.Imported
	c.triggered = !planned.RestartTrigger.IsNull() && !planned.RestartTrigger.Equal(prior.RestartTrigger) && !adopted
	return c
}

// power decides by the VM's live status, which may be newer than the state.
func (c vmChange) power(status workload.VMStatus) (power, error) {
	needRestart := c.changes.NeedRestart()
	due := len(needRestart) > 0 || (status.RestartPending && c.policy == policyRestart)
	switch {
	case !c.after.Running && c.before.Running:
		return powerStop, nil
	case !c.after.Running:
		return powerKeep, nil
	case !c.before.Running:
		return powerStart, nil
	case c.triggered || status.Stranded:
		return powerRestart, nil
	case !due:
		return powerKeep, nil
	case c.policy == policyRestart, status.Node == "":
		// A VM without a node has nothing to lose, and would wait for its old request for ever.
		return powerRestart, nil
	case c.policy == policyNextStart:
		return powerLater, nil
	}
	return powerKeep, &problem{
		summary: "Change needs a restart",
		detail: "Changing " + strings.Join(needRestart, " and ") + " needs a restart of " + c.after.String() + ", which is running, and update_policy is \"refuse\".\n\n" +
			`Set update_policy = "restart" to restart it now, or "next_start" to store the change until it next starts. Or stop it with running = false.`,
	}
}

// checkDeletedDisks refuses to touch a VM whose guest holds the last of a deleted disk, unless the change gives that disk up.
func (c vmChange) checkDeletedDisks(status workload.VMStatus, power power) error {
	held := slices.DeleteFunc(slices.Clone(status.DeletedDisks), func(key string) bool { return !c.after.Owns(key) })
	if len(held) == 0 || (len(c.changes) == 0 && power == powerKeep) {
		return nil
	}
	return &problem{"Change could lose a deleted disk's data", deletedDisksDetail(c.before, held)}
}

func deletedDisksDetail(vm workload.VM, keys []string) string {
	return fmt.Sprintf("Someone has deleted %s. The guest of %s still holds the data, which is lost when it stops or restarts. "+
		"Copy the data out first. Then remove a data disk from data_disks, or for a boot disk replace the VM.", describeDisks(vm, keys), vm.Ref)
}

func isHinted(platform workload.VMPlatform, placement string) bool {
	return placement == placementPack && slices.Contains(platform.VMSettings(), "placement")
}
