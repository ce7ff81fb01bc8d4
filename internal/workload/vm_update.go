package workload

import (
	"fmt"
	"slices"
	"strings"
)

// Power is what an update does to a VM's instance.
type Power int

// The values of Power.
const (
	PowerKeep Power = iota
	PowerStart
	PowerStop
	PowerRestart
	// PowerLater keeps the instance, which then lags behind what is stored.
	PowerLater
)

// The values of a VM's update_policy.
const (
	PolicyRefuse    = "refuse"
	PolicyRestart   = "restart"
	PolicyNextStart = "next_start"
)

// VMChange is an update of a VM, as both plan and apply see it.
type VMChange struct {
	Before, After VM
	Changes       Changes
	Policy        string
	Triggered     bool
}

// Power says what the update does to the VM's instance. It goes by the VM's live status, which may be newer than the state.
func (c VMChange) Power(status VMStatus) (Power, error) {
	needRestart := c.Changes.NeedRestart()
	due := len(needRestart) > 0 || (status.RestartPending && c.Policy == PolicyRestart)
	switch {
	case !c.After.Running && c.Before.Running:
		return PowerStop, nil
	case !c.After.Running:
		return PowerKeep, nil
	case !c.Before.Running:
		return PowerStart, nil
	case c.Triggered || status.Stranded:
		return PowerRestart, nil
	case !due:
		return PowerKeep, nil
	case c.Policy == PolicyRestart, status.Node == "":
		// A VM without a node has nothing to lose, and would wait for its old request for ever.
		return PowerRestart, nil
	case c.Policy == PolicyNextStart:
		return PowerLater, nil
	}
	return PowerKeep, Refuse("Change needs a restart",
		"Changing "+strings.Join(needRestart, " and ")+" needs a restart of "+c.After.String()+", which is running, and update_policy is \"refuse\".\n\n"+
			`Set update_policy = "restart" to restart it now, or "next_start" to store the change until it next starts. Or stop it with running = false.`,
	)
}

// CheckDeletedDisks refuses to touch a VM whose guest holds the last of a deleted disk, unless the change gives that disk up.
func (c VMChange) CheckDeletedDisks(status VMStatus, power Power) error {
	held := slices.DeleteFunc(slices.Clone(status.DeletedDisks), func(key string) bool { return !c.After.Owns(key) })
	if len(held) == 0 || (len(c.Changes) == 0 && power == PowerKeep) {
		return nil
	}
	return Refuse("Change could lose a deleted disk's data", DeletedDisksDetail(c.Before, held))
}

// DeletedDisksDetail tells the user what to do about disks that only the running guest still holds.
func DeletedDisksDetail(vm VM, keys []string) string {
	return fmt.Sprintf("Someone has deleted %s. The guest of %s still holds the data, which is lost when it stops or restarts. "+
		"Copy the data out first. Then remove a data disk from data_disks, or for a boot disk replace the VM.", DescribeDisks(vm, keys), vm.Ref)
}

// KeepingNeeded returns before without delete_with_vm on the disks that after attaches as a pvc.
func KeepingNeeded(namer VolumeNamer, before, after VM) VM {
	return before.DeletingOnly(slices.DeleteFunc(before.OwnDisks(), func(key string) bool { return IsNeeded(namer, after, before.Volumes[key]) }))
}

// IsNeeded reports whether the VM attaches or clones the volume as an existing one.
func IsNeeded(namer VolumeNamer, vm VM, volume string) bool {
	return slices.Contains(NeededVolumes(namer, vm), Ref{Namespace: vm.Namespace, Name: volume})
}

// DescribeDisks words some of a VM's own disks, such as `data disk scratch (100Gi, PVC "train-scratch")`.
func DescribeDisks(vm VM, keys []string) string {
	descriptions := make([]string, len(keys))
	for i, key := range keys {
		name, size := "data disk "+key, vm.DataDisks[key].Size
		if key == BootKey {
			name, size = "the boot disk", vm.BootDisk.Size
		}
		var facts []string
		if !size.IsZero() {
			facts = append(facts, size.String())
		}
		if volume := vm.Volumes[key]; volume != "" {
			facts = append(facts, fmt.Sprintf("PVC %q", volume))
		}
		descriptions[i] = strings.TrimSuffix(name+" ("+strings.Join(facts, ", ")+")", " ()")
	}
	return strings.Join(descriptions, " and ")
}
