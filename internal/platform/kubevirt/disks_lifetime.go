package kubevirt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// A disk is tied to its VM by an owner reference, and the garbage collector then deletes it with the VM.
// KubeVirt keeps tying each disk that has a template. So to untie a disk, remove its template first.

// markKeptBootDisk labels a boot disk before it loses its template, so that it is read as the VM's own throughout.
func (p *Platform) markKeptBootDisk(ctx context.Context, object *kubevirtv1.VirtualMachine, vm workload.VM) error {
	if !vm.BootDisk.Keep || !vm.Owns(workload.BootKey) {
		return nil
	}
	claim := launcher.ClaimOf(bootVolumeOf(object))
	_, err := p.dataVolumes.Edit(ctx, vm.Namespace, claim, func(dv *cdiv1.DataVolume) error {
		platform.Mark(dv, vm)
		platform.MarkKept(dv, true)
		return nil
	})
	if err != nil {
		return fmt.Errorf("keeping disk %s: %w", claim, err)
	}
	return nil
}

// retireDisks follows the VM's edit. It deletes or unties the disks that have left, and changes the lifetime of the others.
func (p *Platform) retireDisks(ctx context.Context, old *kubevirtv1.VirtualMachine, before, after workload.VM) error {
	var errs []error
	volumes, needed := volumesOf(old), workload.NeededVolumes(p, after)
	for _, key := range before.OwnDisks() {
		claim := workload.Ref{Namespace: after.Namespace, Name: volumes[key]}
		leaves := !after.Owns(key)
		switch {
		case claim.Name == "":
		case leaves && before.DeletesWithVM(key) && !slices.Contains(needed, claim):
			// Kubernetes holds the PVC for as long as the guest still has it.
			_, err := p.dataVolumes.Delete(ctx, claim.Namespace, claim.Name, "")
			errs = append(errs, err)
		case leaves || after.DeletesWithVM(key) != before.DeletesWithVM(key):
			errs = append(errs, p.setLifetime(ctx, after, claim.Name, after.DeletesWithVM(key)))
		}
	}
	for key, disk := range before.DataDisks {
		// An imported VM may have a template for a disk that it attaches as a pvc.
		if disk.PVC != "" && after.DataDisks[key] != disk && templateOf(old, volumeNamed(specOf(old), key)) != nil {
			errs = append(errs, p.setLifetime(ctx, after, disk.PVC, false))
		}
	}
	return errors.Join(errs...)
}

// setLifetime ties a disk to the VM or unties it. It gives the PVC the labels of its DataVolume, which is how reads find it.
func (p *Platform) setLifetime(ctx context.Context, vm workload.VM, name string, tied bool) error {
	_, diskErr := p.dataVolumes.Edit(ctx, vm.Namespace, name, func(dv *cdiv1.DataVolume) error {
		platform.Mark(dv, vm)
		platform.MarkKept(dv, platform.IsKept(dv) && !tied)
		tie(dv, vm, tied)
		return nil
	})
	_, claimErr := p.claims.Edit(ctx, vm.Namespace, name, func(claim *corev1.PersistentVolumeClaim) error {
		platform.Mark(claim, vm)
		// Older CDI deletes a finished DataVolume, and ties its PVC to the VM instead.
		tie(claim, vm, tied && isTiedTo(claim, vm.UID))
		return nil
	})
	for _, err := range []error{diskErr, claimErr} {
		if err != nil && !kube.IsGone(err) {
			return fmt.Errorf("changing whether disk %s goes with the VM: %w", name, err)
		}
	}
	return nil
}

// spareDisks unties every disk that vm does not say goes with it, also one that no attribute describes.
func (p *Platform) spareDisks(ctx context.Context, vm workload.VM) error {
	object, err := p.vms.GetByUID(ctx, vm.Namespace, vm.Name, vm.UID)
	if errors.Is(err, workload.ErrGone) || errors.Is(err, workload.ErrReplaced) {
		return nil
	}
	if err != nil {
		return err
	}
	spared, err := p.tiedDisks(ctx, object, vm)
	if err != nil || len(spared) == 0 {
		return err
	}
	if err := p.markKeptBootDisk(ctx, object, vm); err != nil && !kube.IsGone(err) {
		return err
	}
	_, err = p.vms.Edit(ctx, vm.Namespace, vm.Name, func(live *kubevirtv1.VirtualMachine) error {
		live.Spec.DataVolumeTemplates = slices.DeleteFunc(live.Spec.DataVolumeTemplates,
			func(template kubevirtv1.DataVolumeTemplateSpec) bool { return slices.Contains(spared, template.Name) })
		return nil
	})
	for _, name := range spared {
		if err == nil {
			err = p.setLifetime(ctx, vm, name, false)
		}
	}
	return err
}

// tiedDisks names the disks that would go with the object, although vm does not say so.
func (p *Platform) tiedDisks(ctx context.Context, object *kubevirtv1.VirtualMachine, vm workload.VM) (names []string, err error) {
	var toDelete []string
	for key, claim := range volumesOf(object) {
		if vm.DeletesWithVM(key) {
			toDelete = append(toDelete, claim)
		}
	}
	for _, volume := range specOf(object).Volumes {
		// A volume may refer to a template's disk by its PVC too.
		claim, hasTemplate := launcher.ClaimOf(volume), templateOf(object, volume) != nil
		if (volume.DataVolume == nil && !hasTemplate) || slices.Contains(toDelete, claim) {
			continue
		}
		dv, found, err := p.dataVolumes.Find(ctx, vm.Namespace, claim)
		if err != nil {
			return nil, err
		}
		if hasTemplate || (found && isTiedTo(dv, object.UID)) {
			names = append(names, claim)
		}
	}
	return names, nil
}

// removeDataDisk also waits for the PVC, which a replacement of the VM would otherwise meet.
func (p *Platform) removeDataDisk(ctx context.Context, vm workload.VM, name string) error {
	name = dependentName(vm.Name, name)
	if err := remove(ctx, p.dataVolumes, vm, name); err != nil {
		return err
	}
	if _, kept, err := p.dataVolumes.Find(ctx, vm.Namespace, name); kept || err != nil {
		return err
	}
	claim, found, err := p.claims.Find(ctx, vm.Namespace, name)
	if !found || len(claim.OwnerReferences) == 0 {
		return err
	}
	return p.claims.WaitGone(ctx, vm.Namespace, name, claim.UID, nil)
}
