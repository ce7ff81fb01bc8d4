package gdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func withDefaults(vm workload.VM) workload.VM {
	vm.InstanceProfile = cmp.Or(vm.InstanceProfile, linux)
	return vm
}

// ReadVM implements workload.VMPlatform.
func (p *Platform) ReadVM(ctx context.Context, ref workload.Ref, uid types.UID) (workload.VM, error) {
	m, err := p.vms.GetByUID(ctx, ref.Namespace, ref.Name, uid)
	if err != nil {
		return workload.VM{}, err
	}
	vm := m.describe()
	guest, err := p.guests.Of(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return vm, err
	}
	vm.Status = m.status(guest)
	if vm.CloudInit, err = p.readCloudInit(ctx, m); err != nil {
		return vm, err
	}
	return vm, p.disks.Read(ctx, &vm, m.attachments())
}

// CreateVM implements workload.VMPlatform.
func (p *Platform) CreateVM(ctx context.Context, vm workload.VM, placement workload.Placement) (workload.VM, error) {
	exists := fmt.Errorf("VirtualMachine %s: %w", vm.Ref, workload.ErrExists)
	if _, found, err := p.vms.Find(ctx, vm.Namespace, vm.Name); found || err != nil {
		return vm, cmp.Or(err, exists)
	}
	vm, err := p.disks.NameBootDisk(ctx, withDefaults(vm))
	if err != nil {
		return vm, err
	}
	m := newMachine(vm)
	m.Spec.Scheduling.Affinity = placement.Apply(nil)
	made, err := p.disks.Prepare(ctx, workload.VM{}, vm, nil, m.attachments())
	if err == nil {
		err = p.writeSecret(ctx, &machine{}, workload.VM{}, vm)
	}
	if err == nil {
		m, err = p.vms.Create(ctx, m)
	}
	switch {
	case apierrors.IsAlreadyExists(err):
		return vm, exists // The disks may be those of whoever was quicker.
	case platform.Refused(err) && vm.CloudInit != workload.CloudInit{}:
		return vm, errors.Join(p.disks.Abandon(ctx, vm, made, err), p.deleteSecret(ctx, vm))
	case err != nil:
		return vm, p.disks.Abandon(ctx, vm, made, err)
	}
	vm.UID = m.UID
	return vm, p.disks.Read(ctx, &vm, m.attachments())
}

// DeleteVM relies on the platform's finalizer, which holds the VM until its guest has stopped.
func (p *Platform) DeleteVM(ctx context.Context, vm workload.VM, observe workload.Observer) error {
	m, err := p.vms.GetByUID(kube.WithoutCache(ctx), vm.Namespace, vm.Name, vm.UID)
	disks, hasSecret := p.disks.ExpectedAttachments(vm), vm.CloudInit != workload.CloudInit{}
	switch {
	case errors.Is(err, workload.ErrReplaced):
		return nil
	case errors.Is(err, workload.ErrGone):
	case err != nil:
		return err
	default:
		disks, hasSecret = m.attachments(), m.usesOurSecret()
		if err := p.spareDisks(ctx, m, vm); err != nil {
			return err
		}
	}
	// Once the VM is gone no state would know of its Secret, while an apply can write that again.
	if hasSecret {
		if err := p.deleteSecret(ctx, vm); err != nil {
			return err
		}
	}
	if err == nil {
		if err := p.remove(ctx, m, observe); err != nil {
			return err
		}
	}
	// The platform deletes its disks too, but not before a replacement needs their names.
	return p.disks.Retire(ctx, vm, disks, nil, observe)
}

func (p *Platform) remove(ctx context.Context, m *machine, observe workload.Observer) error {
	err := p.vms.DeleteAndWait(ctx, m.Namespace, m.Name, m.UID, func(live *machine) error {
		detail := fmt.Sprintf("%s, held by finalizers %v", live.Status.State, live.Finalizers)
		_, err := observe(workload.Progress{Detail: detail})
		return err
	})
	if err != nil {
		return err
	}
	return platform.AwaitGone(ctx, p.guests, m.Namespace, m.Name, observe)
}
