package workload

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Changes names the attributes that differ between two versions of a VM or a pool, by value.
type Changes []string

// Has reports whether any of the attributes changed.
func (c Changes) Has(attributes ...string) bool {
	return slices.ContainsFunc(attributes, func(attribute string) bool { return slices.Contains(c, attribute) })
}

// Among returns the changes to the given attributes.
func (c Changes) Among(attributes ...string) Changes {
	return slices.DeleteFunc(slices.Clone(c), func(changed string) bool { return !slices.Contains(attributes, changed) })
}

// Compare adds the attribute if its values differ. Quantities compare by value, and nil equals empty.
func (c *Changes) Compare(attribute string, before, after any) {
	if !equality.Semantic.DeepEqual(before, after) {
		*c = append(*c, attribute)
	}
}

// DemandAttributes are the attributes of a VM that decide where it fits.
var DemandAttributes = []string{
	"gpus", "instance_type", "instance_profile", "cpu", "memory", "dedicated_cpus", "hugepages", "node_selector", "tolerations",
}

// RestartAttributes are those whose changes reach a VM only through a restart.
// We judge this ourselves, as KubeVirt raises no RestartRequired for some of them.
var RestartAttributes = append([]string{"firmware", "networks", "data_disks"}, DemandAttributes...)

// NeedRestart returns the changes among RestartAttributes.
func (c Changes) NeedRestart() Changes { return c.Among(RestartAttributes...) }

// VMChanges compares two versions of a VM. "data_disks" means that disks are
// attached differently; "data_disks.storage", that only a size or lifetime changed.
func VMChanges(before, after VM) Changes {
	var c Changes
	c.Compare("owner", before.Owner, after.Owner)
	c.Compare("gpus", before.GPUs, after.GPUs)
	c.Compare("instance_type", before.InstanceType, after.InstanceType)
	c.Compare("instance_profile", before.InstanceProfile, after.InstanceProfile)
	c.Compare("cpu", before.CPU, after.CPU)
	c.Compare("memory", before.Memory, after.Memory)
	c.Compare("dedicated_cpus", before.DedicatedCPUs, after.DedicatedCPUs)
	c.Compare("hugepages", before.Hugepages, after.Hugepages)
	c.Compare("firmware", before.Firmware, after.Firmware)
	c.Compare("boot_disk.size", before.BootDisk.Size, after.BootDisk.Size)
	c.Compare("boot_disk.delete_with_vm", before.BootDisk.Keep, after.BootDisk.Keep)
	c.Compare("data_disks", attachments(before.DataDisks), attachments(after.DataDisks))
	c.Compare("data_disks.storage", before.DataDisks, after.DataDisks)
	c.Compare("cloud_init", before.CloudInit, after.CloudInit)
	c.Compare("ssh_keys", before.SSHKeys, after.SSHKeys)
	c.Compare("ssh_user", before.SSHUser, after.SSHUser)
	c.Compare("networks", before.Networks, after.Networks)
	c.Compare("external", before.External, after.External)
	c.Compare("running", before.Running, after.Running)
	c.Compare("node_selector", before.NodeSelector, after.NodeSelector)
	c.Compare("tolerations", before.Tolerations, after.Tolerations)
	c.Compare("eviction_strategy", before.EvictionStrategy, after.EvictionStrategy)
	c.Compare("labels", before.Labels, after.Labels)
	c.Compare("annotations", before.Annotations, after.Annotations)
	return c
}

func attachments(disks map[string]DataDisk) map[string]DataDisk {
	attached := make(map[string]DataDisk, len(disks))
	for name, disk := range disks {
		attached[name] = DataDisk{PVC: disk.PVC, ReadOnly: disk.ReadOnly}
	}
	return attached
}

// CheckDiskChanges refuses the changes to a VM's disks that no platform can make without losing data.
func CheckDiskChanges(before, after VM) error {
	errs := []error{CheckGrowth("boot_disk.size", before.BootDisk.Size, after.BootDisk.Size)}
	for _, name := range slices.Sorted(maps.Keys(after.DataDisks)) {
		if old, existed := before.DataDisks[name]; existed {
			errs = append(errs, CheckDataDiskChange(name, old, after.DataDisks[name]))
		}
	}
	return errors.Join(errs...)
}

// CheckDataDiskChange refuses a smaller size or another class for a data disk that exists.
func CheckDataDiskChange(name string, before, after DataDisk) error {
	if before.PVC != "" || after.PVC != "" {
		return nil
	}
	if before.StorageClass != "" && after.StorageClass != "" && before.StorageClass != after.StorageClass {
		return Invalid("data_disks."+name+".storage_class",
			"the disk is of class %q, and a disk cannot change its class. Add a disk of class %q under another name and copy the data.",
			before.StorageClass, after.StorageClass)
	}
	return CheckGrowth("data_disks."+name+".size", before.Size, after.Size)
}

// CheckGrowth refuses a disk size below the present one.
func CheckGrowth(attribute string, before, after resource.Quantity) error {
	if after.IsZero() || after.Cmp(before) >= 0 {
		return nil
	}
	return Invalid(attribute, "the disk is %s, and cannot shrink to %s without losing data. Write %[1]q or more.", before.String(), after.String())
}

// SyncKeys returns live with the entries of after set, and without those that only before has.
func SyncKeys(live, before, after map[string]string) map[string]string {
	synced := map[string]string{}
	maps.Copy(synced, live)
	for key := range before {
		delete(synced, key)
	}
	maps.Copy(synced, after)
	return synced
}

// Without returns the names that are not among the others.
func Without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}
