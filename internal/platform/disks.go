package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// DefaultDiskSize leaves room for a GPU driver and its toolkit.
var DefaultDiskSize = resource.MustParse("32Gi")

// Disk is a disk that is an object of its own.
type Disk struct {
	metav1.ObjectMeta
	// Source is zero for a blank disk.
	Source       workload.BootSource
	Size         resource.Quantity
	StorageClass string
	// DeleteWithVM is stored only by a platform that has no Attachment.Tied for it.
	DeleteWithVM bool
}

// CloneOf names the disk that a new one copies, without its namespace.
func (d Disk) CloneOf() string { return strings.TrimPrefix(d.Source.ClonePVC, d.Namespace+"/") }

// DiskStore is a platform's API for disks.
type DiskStore interface {
	Find(ctx context.Context, namespace, name string) (disk Disk, found bool, err error)
	// MayOwn is false if there is no disk of that name with our labels. In a plan that costs no request.
	MayOwn(ctx context.Context, namespace, name string) (bool, error)
	Create(ctx context.Context, disk Disk) error
	// Change gives a disk that Find returned our labels and the size and lifetime of to.
	Change(ctx context.Context, disk, to Disk) error
	// Delete removes a disk that Find returned. With an Observer it waits until the name is free.
	Delete(ctx context.Context, disk Disk, observe workload.Observer) error
}

// Disks looks after the disks of VMs. They are made before the VM, and a VM
// takes up those that carry its labels, so that no retry loses or doubles one.
type Disks struct {
	Store  DiskStore
	Client *kube.Client
	// Resource is the disks' kind.
	Resource kube.Resource
	// VolumePrefix comes before a disk's name in that of its PVC.
	VolumePrefix string
	// Users is the platform's DiskUsers.
	Users func(ctx context.Context, vm workload.Ref) (map[string][]string, error)
	// Fixed says why a disk cannot grow, on a platform where it cannot.
	Fixed string
}

// Read fills in the VM's disks, and needs its Status to be set.
// A disk that is neither ours nor tied to the VM is read as an existing one, and so is never deleted.
func (d Disks) Read(ctx context.Context, vm *workload.VM, attached Attachments) error {
	for _, a := range attached {
		var disk Disk
		var found bool
		if !a.Existing {
			var err error
			if disk, found, err = d.Store.Find(ctx, vm.Namespace, a.Disk); err != nil {
				return err
			}
		}
		own := found && (a.Tied || disk.Labels[workload.VMLabel] == vm.Name)
		deleted := !found && !a.Existing && strings.HasPrefix(a.Disk, DiskName(vm.Name, a.key()))
		if (deleted && d.isHeld(ctx, *vm, a)) || (own && disk.DeletionTimestamp != nil && vm.Status.Instance != "") {
			vm.Status.DeletedDisks = append(vm.Status.DeletedDisks, a.key())
		} else if deleted && !a.Boot {
			continue // The next apply makes it again.
		}
		vm.Volumes = workload.SyncKeys(vm.Volumes, nil, map[string]string{a.key(): d.VolumePrefix + a.Disk})
		describe(vm, a, disk, own)
	}
	return nil
}

// isHeld reports whether the guest still has the PVC of a disk that has been deleted.
func (d Disks) isHeld(ctx context.Context, vm workload.VM, a Attachment) bool {
	return vm.Status.Instance != "" && d.Client.Lookup(ctx, kube.VolumeClaims, vm.Namespace, d.VolumePrefix+a.Disk) != kube.Absent
}

func describe(vm *workload.VM, a Attachment, disk Disk, own bool) {
	deleteWithVM := (a.Tied || disk.DeleteWithVM) && !IsKept(&disk)
	data := workload.DataDisk{PVC: a.Disk, ReadOnly: a.ReadOnly}
	switch {
	case a.Boot && own:
		vm.BootDisk = workload.BootDisk{BootSource: disk.Source, Size: disk.Size, StorageClass: disk.StorageClass, Keep: !deleteWithVM}
		return
	case a.Boot:
		vm.BootDisk.PVC = a.Disk
		return
	case own:
		data = workload.DataDisk{Size: disk.Size, StorageClass: disk.StorageClass, ReadOnly: a.ReadOnly, DeleteWithVM: deleteWithVM}
	}
	if vm.DataDisks == nil {
		vm.DataDisks = map[string]workload.DataDisk{}
	}
	vm.DataDisks[a.Key] = data
}

// step is what a change does to one disk that we manage.
type step struct {
	Attachment
	wanted Disk
	// live is nil for a disk that is to be made.
	live *Disk
	// returns marks a disk that an earlier VM of this name left behind.
	returns bool
}

// steps checks every disk before any is touched. With replacing, a VM of this name is to be deleted first.
func (d Disks) steps(ctx context.Context, before, after workload.VM, was, will, replacing Attachments) (steps []step, err error) {
	var errs []error
	for _, a := range will {
		wanted, managed := a.wanted(after)
		if !managed {
			continue
		}
		s := step{Attachment: a, wanted: wanted}
		if !a.Boot && slices.ContainsFunc(will, func(other Attachment) bool { return other.Boot && other.Disk == a.Disk }) {
			return nil, workload.Invalid(a.Attribute(), "%s %s is the name of the boot disk. Choose another name.", d.Resource.Kind, a.Disk)
		}
		if strings.Contains(s.wanted.CloneOf(), "/") {
			return nil, workload.Invalid("boot_disk.clone_pvc", "only a %s of the VM's own namespace can be cloned, and %q is in another.", d.Resource.Kind, s.wanted.CloneOf())
		}
		live, found, err := d.find(ctx, after.Namespace, a.Disk, was.Has(a.Disk))
		if err != nil {
			return nil, err
		}
		_, wasManaged := a.wanted(before)
		if found && !replacing.takes(live) {
			s.live, s.returns = &live, !was.Has(a.Disk) || !wasManaged
			errs = append(errs, d.check(s, after), d.checkUnshared(ctx, s, after))
		}
		steps = append(steps, s)
	}
	return steps, errors.Join(errs...)
}

// find looks afresh at a disk that is not attached, as the platform may just have deleted it with its VM.
func (d Disks) find(ctx context.Context, namespace, name string, attached bool) (Disk, bool, error) {
	if attached {
		return d.Store.Find(ctx, namespace, name)
	}
	if may, err := d.Store.MayOwn(ctx, namespace, name); !may {
		return Disk{}, false, err
	}
	return d.Store.Find(kube.WithoutCache(ctx), namespace, name)
}

// takes reports whether deleting a VM with this list deletes the disk.
func (list Attachments) takes(disk Disk) bool {
	for _, a := range list {
		if a.Disk == disk.Name {
			return !a.Existing && (a.Tied || disk.DeleteWithVM) && !IsKept(&disk)
		}
	}
	return false
}

func (d Disks) check(s step, vm workload.VM) error {
	live, wanted := s.live, s.wanted
	switch {
	case s.returns && !BelongsTo(live, vm):
		return Taken(d.Resource.Kind, vm, live.Name)
	case s.returns && live.DeletionTimestamp != nil:
		return fmt.Errorf("%s %s/%s is still being deleted. Apply again once it is gone", d.Resource.Kind, vm.Namespace, live.Name)
	case s.returns && (live.Source != wanted.Source || cmp.Or(wanted.StorageClass, live.StorageClass) != live.StorageClass):
		return workload.Invalid(s.Attribute(), "an earlier VM of this name left %s %s, which has another source or class. Delete it, or use it as it is with pvc = %[2]q.",
			d.Resource.Kind, live.Name)
	case d.Fixed != "" && wanted.Size.Cmp(live.Size) > 0:
		return workload.Invalid(s.Attribute()+".size", "the disk is %s and cannot grow to %s: %s.", &live.Size, &wanted.Size, d.Fixed)
	}
	return workload.CheckGrowth(s.Attribute()+".size", live.Size, wanted.Size)
}

// checkUnshared keeps a disk from coming back to a VM while another uses it.
func (d Disks) checkUnshared(ctx context.Context, s step, vm workload.VM) error {
	if !s.returns || !BelongsTo(s.live, vm) {
		return nil
	}
	users, err := d.Users(ctx, vm.Ref)
	if others := users[d.VolumePrefix+s.Disk]; len(others) > 0 {
		return DiskInUse(s.Attribute(), s.Disk, others)
	}
	return err
}

// Plan refuses what Prepare would, and says which disks come back. For a new
// VM, was is nil, and replacing is the list of a VM that has its name now.
func (d Disks) Plan(ctx context.Context, before, after workload.VM, was, will, replacing Attachments) (notices []workload.Notice, err error) {
	steps, err := d.steps(ctx, before, after, was, will, replacing)
	for _, s := range steps {
		if s.returns {
			notices = append(notices, workload.Notice{Summary: "A kept disk comes back", Detail: fmt.Sprintf(
				"%s gets the existing disk %s (%s) as %s, with its data.", after.Ref, s.Disk, &s.live.Size, s.Attribute())})
		}
	}
	return notices, err
}

// Prepare makes, grows and labels disks, and returns those that it made, also beside an error.
func (d Disks) Prepare(ctx context.Context, before, after workload.VM, was, will Attachments) (made Attachments, err error) {
	steps, err := d.steps(ctx, before, after, was, will, nil)
	if err != nil {
		return nil, err
	}
	for _, s := range steps {
		if s.wanted.Size.IsZero() {
			s.wanted.Size = cmp.Or(s.live, &Disk{Size: DefaultDiskSize}).Size
		}
		if s.live == nil {
			made = append(made, s.Attachment)
			err = d.Store.Create(ctx, s.wanted)
		} else {
			err = d.Store.Change(ctx, *s.live, s.wanted)
		}
		if err != nil {
			return made, fmt.Errorf("writing %s %s: %w", d.Resource.Kind, s.Disk, err)
		}
	}
	return made, nil
}
