package platform

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Refused reports whether the server rejected a create outright, so that nothing was made.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// Abandon deletes the disks that Prepare made for a VM that the server then
// refused. After any other failure a VM may be using them, and they stay for the next apply.
func (d Disks) Abandon(ctx context.Context, vm workload.VM, made Attachments, cause error) error {
	if !Refused(cause) {
		return cause
	}
	errs := []error{cause}
	for _, a := range made {
		a.Tied = false // There is no VM to be tied to.
		errs = append(errs, d.remove(ctx, vm, a, nil))
	}
	return errors.Join(errs...)
}

// Retire deletes the disks that leave the VM and were to go with it, and marks the
// others as kept. will is nil once the VM is deleted.
func (d Disks) Retire(ctx context.Context, vm workload.VM, was, will Attachments, observe workload.Observer) error {
	var errs []error
	for _, a := range was {
		switch wanted, managed := a.wanted(vm); {
		case !managed || a.Existing || will.Has(a.Disk):
		case wanted.DeleteWithVM:
			errs = append(errs, d.remove(ctx, vm, a, observe))
		default:
			errs = append(errs, d.keep(ctx, vm, a, wanted))
		}
	}
	return errors.Join(errs...)
}

func (d Disks) remove(ctx context.Context, vm workload.VM, a Attachment, observe workload.Observer) error {
	disk, found, err := d.Store.Find(ctx, vm.Namespace, a.Disk)
	if found && (a.Tied || BelongsTo(&disk, vm)) {
		err = d.Store.Delete(ctx, disk, observe)
	}
	if err != nil {
		return fmt.Errorf("deleting %s %s: %w", d.Resource.Kind, a.Disk, err)
	}
	return nil
}

// keep writes only to a disk that was to go with the VM, and has been spared.
func (d Disks) keep(ctx context.Context, vm workload.VM, a Attachment, wanted Disk) error {
	disk, found, err := d.Store.Find(ctx, vm.Namespace, a.Disk)
	if found && BelongsTo(&disk, vm) && (disk.DeleteWithVM || IsKept(&disk) != IsKept(&wanted)) {
		err = d.Store.Change(ctx, disk, wanted)
	}
	if err != nil {
		return fmt.Errorf("marking %s %s as kept: %w", d.Resource.Kind, a.Disk, err)
	}
	return nil
}

// Orphans returns the disks that should have been deleted with a VM that is gone.
// Both the state and the disk itself must say so.
func (d Disks) Orphans(ctx context.Context, vm workload.VM) (orphans Attachments, err error) {
	for _, a := range d.ExpectedAttachments(vm) {
		if wanted, managed := a.wanted(vm); !managed || !wanted.DeleteWithVM {
			continue
		}
		disk, found, err := d.Store.Find(ctx, vm.Namespace, a.Disk)
		if err != nil {
			return nil, err
		}
		if found && BelongsTo(&disk, vm) && disk.DeleteWithVM {
			orphans = append(orphans, a)
		}
	}
	return orphans, nil
}

// ExpectedAttachments works out the disks of a VM whose object is gone.
// None counts as tied, so only a disk with our labels can be deleted.
func (d Disks) ExpectedAttachments(vm workload.VM) Attachments {
	if name, found := strings.CutPrefix(vm.Volumes[workload.BootKey], d.VolumePrefix); found {
		vm.BootDisk.Name = name
	}
	list := NewAttachments(vm)
	for i := range list {
		list[i].Tied = false
	}
	return list
}

// Sparing returns the list after untying each disk that vm does not delete with itself.
func (list Attachments) Sparing(vm workload.VM) Attachments {
	spared := slices.Clone(list)
	for i, a := range spared {
		spared[i].Tied = a.Tied && vm.DeletesWithVM(a.key())
	}
	return spared
}
