package kubevirt

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// CreateVM implements workload.VMPlatform.
func (p *Platform) CreateVM(ctx context.Context, vm workload.VM, placement workload.Placement) (workload.VM, error) {
	kept, err := p.keptBootDisk(ctx, vm)
	if err != nil {
		return vm, err
	}
	vm = withDefaults(withBootDisk(vm, kept))
	object, err := p.newVM(ctx, vm)
	if err != nil {
		return vm, err
	}
	specOf(object).Affinity = placement.Apply(nil)
	exists := fmt.Errorf("VirtualMachine %s: %w", vm.Ref, workload.ErrExists)
	if err := p.checkNamesFree(ctx, object, workload.VM{}, vm); err != nil {
		if _, found, _ := p.vms.Find(ctx, vm.Namespace, vm.Name); found {
			return vm, exists
		}
		return vm, err
	}

	created, err := p.vms.Create(ctx, object)
	if apierrors.IsAlreadyExists(err) {
		return vm, exists
	}
	if err != nil {
		return vm, err
	}
	vm.UID, vm.Status, vm.Volumes = created.UID, statusOf(created, nil), volumesOf(created)
	return vm, errors.Join(p.makeBootDisk(ctx, vm, kept), p.writeDependents(ctx, created, workload.VM{}, vm))
}

// checkNamesFree comes before the VM refers to a dependent, or it could boot with someone else's Secret or disk.
func (p *Platform) checkNamesFree(ctx context.Context, object *kubevirtv1.VirtualMachine, before, after workload.VM) error {
	var errs []error
	for name := range guestSecrets(specOf(object), workload.VMChanges(before, after), after) {
		errs = append(errs, checkFree(ctx, p.secrets, after, name))
	}
	if after.External.Enabled() && !before.External.Enabled() {
		errs = append(errs, checkFree(ctx, p.services, after, serviceName(after.Name)))
	}
	for _, name := range newDataDisks(before, after) {
		errs = append(errs, p.checkDiskFree(ctx, after, name))
	}
	return errors.Join(errs...)
}

// writeDependents takes the VM's object as it is after the change.
func (p *Platform) writeDependents(ctx context.Context, object *kubevirtv1.VirtualMachine, before, after workload.VM) error {
	changes := workload.VMChanges(before, after)
	errs := []error{p.writeSecrets(ctx, after, guestSecrets(specOf(object), changes, after))}
	for _, name := range newDataDisks(before, after) {
		errs = append(errs, p.makeDataDisk(ctx, after, name))
	}
	if changes.Has("external") {
		errs = append(errs, p.writeExternal(ctx, object, after))
	}
	return errors.Join(errs...)
}

// UpdateVM writes the VM's object after all that it refers to, so that a failure leaves it whole.
func (p *Platform) UpdateVM(ctx context.Context, update workload.VMUpdate) (ending string, err error) {
	before, after := update.Before, update.After
	old, err := p.vms.GetByUID(ctx, before.Namespace, before.Name, before.UID)
	if err != nil {
		return "", err
	}
	if err := p.prepare(ctx, old, before, after); err != nil {
		return "", err
	}
	instance, hasInstance, err := p.instances.Find(ctx, after.Namespace, after.Name)
	if err != nil {
		return "", err
	}

	stored, err := p.vms.EditByUID(ctx, old.Namespace, old.Name, old.UID, func(object *kubevirtv1.VirtualMachine) error {
		if hasInstance && (update.Restart || len(workload.VMChanges(before, after).NeedRestart()) > 0) {
			platform.Annotate(object, platform.RestartPendingAnnotation, string(instance.UID))
		}
		if update.Placement != nil {
			specOf(object).Affinity = update.Placement.Apply(specOf(object).Affinity)
		}
		return p.render(ctx, object, before, after)
	})
	if err != nil {
		return "", err
	}
	if err := p.retireDisks(ctx, old, before, after); err != nil || !update.Restart || !hasInstance {
		return "", err
	}
	return string(instance.UID), p.restart(ctx, stored, instance)
}

func (p *Platform) prepare(ctx context.Context, old *kubevirtv1.VirtualMachine, before, after workload.VM) error {
	draft := old.DeepCopy()
	if err := p.render(ctx, draft, before, after); err != nil {
		return err
	}
	if old.Labels[workload.VMLabel] != "" && old.Labels[workload.OwnerLabel] != after.Owner {
		if err := p.relabelDependents(ctx, old, after); err != nil {
			return err
		}
	}
	if err := p.checkNamesFree(ctx, draft, before, after); err != nil {
		return err
	}
	if !before.BootDisk.Keep {
		if err := p.markKeptBootDisk(ctx, old, after); err != nil {
			return err
		}
	}
	return errors.Join(p.changeDisks(ctx, old, before, after), p.writeDependents(ctx, draft, before, after))
}

func (p *Platform) relabelDependents(ctx context.Context, object *kubevirtv1.VirtualMachine, vm workload.VM) error {
	errs := []error{relabel(ctx, p.services, vm, serviceName(vm.Name))}
	for _, name := range secretNames(vm.Name) {
		errs = append(errs, relabel(ctx, p.secrets, vm, name))
	}
	for _, volume := range specOf(object).Volumes {
		if volume.DataVolume != nil {
			errs = append(errs, relabel(ctx, p.dataVolumes, vm, volume.DataVolume.Name), relabel(ctx, p.claims, vm, volume.DataVolume.Name))
		}
	}
	return errors.Join(errs...)
}

func secretNames(vm string) []string {
	return []string{cloudInitSecret(vm), bootKeysSecret(vm), agentKeysSecret(vm)}
}

// restart prefers to delete the instance by uid: unlike the restart call, that can be sent twice.
// It uses the call after a failed start, because only the call resets the count of failed starts.
func (p *Platform) restart(ctx context.Context, object *kubevirtv1.VirtualMachine, instance *kubevirtv1.VirtualMachineInstance) error {
	if strategy, _ := object.RunStrategy(); strategy != kubevirtv1.RunStrategyAlways || object.Status.StartFailure != nil {
		return p.launchers.Restart(ctx, workload.Ref{Namespace: object.Namespace, Name: object.Name})
	}
	if _, err := p.instances.Delete(ctx, instance.Namespace, instance.Name, instance.UID); err != nil {
		return fmt.Errorf("restarting the VM: %w", err)
	}
	return nil
}

// DeleteVM relies on KubeVirt's finalizer, which holds the VM until its pod is gone.
func (p *Platform) DeleteVM(ctx context.Context, vm workload.VM, observe workload.Observer) error {
	cached := kube.WithCache(ctx)
	if err := p.spareDisks(cached, vm); err != nil {
		return err
	}
	err := p.vms.DeleteAndWait(ctx, vm.Namespace, vm.Name, vm.UID, func(object *kubevirtv1.VirtualMachine) error {
		detail := fmt.Sprintf("%s, held by finalizers %v", object.Status.PrintableStatus, object.Finalizers)
		_, err := observe(workload.Progress{Detail: detail})
		return err
	})
	if err != nil {
		return err
	}

	// The garbage collector would get to these too, but not before a replacement needs their names.
	var errs []error
	if hasCloudInit(vm) {
		errs = append(errs, remove(cached, p.secrets, vm, cloudInitSecret(vm.Name)))
	}
	if len(vm.SSHKeys) > 0 {
		errs = append(errs, remove(cached, p.secrets, vm, bootKeysSecret(vm.Name)), remove(cached, p.secrets, vm, agentKeysSecret(vm.Name)))
	}
	if vm.External.Enabled() {
		errs = append(errs, remove(cached, p.services, vm, serviceName(vm.Name)))
	}
	for name, disk := range vm.DataDisks {
		if disk.DeleteWithVM {
			errs = append(errs, p.removeDataDisk(ctx, vm, name))
		}
	}
	return errors.Join(errs...)
}
