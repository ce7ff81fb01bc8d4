package platform

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// disksAnnotation, on a VM, holds what its list of disks has no field for. It is a stored format.
const disksAnnotation = workload.Domain + "disks"

// Attachment is an entry in a VM's list of disks.
type Attachment struct {
	// Disk names the disk's object.
	Disk string `json:"-"`
	Boot bool   `json:"-"`
	// Tied says that the platform itself counts the disk as part of the VM.
	Tied     bool `json:"-"`
	ReadOnly bool `json:"-"`

	// Key is the disk's key in data_disks.
	Key string `json:"key,omitempty"`
	// Existing marks a disk that the user named with pvc, which is never deleted.
	Existing bool `json:"existing,omitempty"`
}

// Attachments is a VM's list of disks.
type Attachments []Attachment

// WithAnnotation completes a list read from the VM's spec. A disk that someone else attached is keyed by its name.
func (list Attachments) WithAnnotation(object metav1.Object) Attachments {
	var recorded map[string]Attachment
	_ = json.Unmarshal([]byte(object.GetAnnotations()[disksAnnotation]), &recorded) // Without them the defaults hold.
	for i := range list {
		a := &list[i]
		a.Existing = recorded[a.Disk].Existing && !a.Tied
		// A data disk that was added to a VM without disks comes first, where a boot disk would.
		a.Boot = a.Boot && recorded[a.Disk].Key == ""
		if !a.Boot {
			a.Key = cmp.Or(recorded[a.Disk].Key, a.Disk)
		}
	}
	return list
}

// WriteAnnotation stores what WithAnnotation reads.
func (list Attachments) WriteAnnotation(object *metav1.ObjectMeta) {
	recorded := map[string]Attachment{}
	for _, a := range list {
		recorded[a.Disk] = a
	}
	text, _ := json.Marshal(recorded) // Strings and booleans always encode.
	Annotate(object, disksAnnotation, string(text))
}

// DiskName names a disk that we make for a VM. It is a stored format.
func DiskName(vm, key string) string {
	if key == workload.BootKey {
		key = "boot"
	}
	return vm + "-" + key
}

// NewAttachments is the list of a VM that is yet to be made.
func NewAttachments(vm workload.VM) Attachments {
	boot := Attachment{Disk: cmp.Or(vm.BootDisk.PVC, vm.BootDisk.Name, DiskName(vm.Name, workload.BootKey)), Boot: true}
	boot.Existing = vm.BootDisk.PVC != ""
	boot.Tied = !boot.Existing && !vm.BootDisk.Keep
	return Attachments{boot}.Changed(workload.VM{}, vm)
}

// Changed returns the list once the VM's disks have changed. Disks that stay keep their order, and new ones follow.
func (list Attachments) Changed(before, after workload.VM) Attachments {
	changed := slices.DeleteFunc(slices.Clone(list), func(a Attachment) bool {
		_, had := before.DataDisks[a.Key]
		_, has := after.DataDisks[a.Key]
		return !a.Boot && had && !has
	})
	for i, a := range changed {
		if a.Boot && !a.Existing && before.BootDisk.Keep != after.BootDisk.Keep {
			changed[i].Tied = !after.BootDisk.Keep
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after.DataDisks)) {
		disk := after.DataDisks[key]
		a := Attachment{
			Disk: cmp.Or(disk.PVC, DiskName(after.Name, key)), Key: key,
			Existing: disk.PVC != "", Tied: disk.PVC == "" && disk.DeleteWithVM, ReadOnly: disk.ReadOnly,
		}
		i := slices.IndexFunc(changed, func(other Attachment) bool { return !other.Boot && other.Key == key })
		if i < 0 {
			changed = append(changed, a)
			continue
		}
		if old, had := before.DataDisks[key]; had && old.PVC == "" && disk.PVC == "" {
			a.Disk = changed[i].Disk
		}
		changed[i] = a
	}
	return changed
}

// Has reports whether a disk is in the list.
func (list Attachments) Has(disk string) bool {
	return slices.ContainsFunc(list, func(a Attachment) bool { return a.Disk == disk })
}

// Attribute is the part of the configuration that describes the disk.
func (a Attachment) Attribute() string {
	if a.Boot {
		return "boot_disk"
	}
	return "data_disks." + a.Key
}

// key is the disk's key in VM.Volumes.
func (a Attachment) key() string {
	if a.Boot {
		return workload.BootKey
	}
	return a.Key
}

// wanted returns the disk as the VM describes it. managed is false for an existing disk that the VM only names.
func (a Attachment) wanted(vm workload.VM) (disk Disk, managed bool) {
	disk.ObjectMeta = metav1.ObjectMeta{Namespace: vm.Namespace, Name: a.Disk}
	Mark(&disk.ObjectMeta, vm)
	if boot := vm.BootDisk; a.Boot {
		disk.Source, disk.Size, disk.StorageClass, disk.DeleteWithVM = boot.BootSource, boot.Size, boot.StorageClass, !boot.Keep
		MarkKept(&disk, boot.Keep)
		return disk, boot.PVC == ""
	}
	data, found := vm.DataDisks[a.Key]
	disk.Size, disk.StorageClass, disk.DeleteWithVM = data.Size, data.StorageClass, data.DeleteWithVM
	return disk, found && data.PVC == ""
}
