package kubevirt

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// How the DataVolumes and PVCs behind a VM's disks are made and grown.

// CDI makes a PVC larger than was asked, for file system overhead and for a
// class's minimum. Only an excess beyond these is someone's own expansion.
const (
	overheadDivisor = 8
	overheadBytes   = 4 << 30
)

// newDataDisks names the data disks that the change has us make, or take back.
func newDataDisks(before, after workload.VM) []string {
	before.BootDisk, after.BootDisk = workload.BootDisk{}, workload.BootDisk{}
	return workload.NewDisks(before, after)
}

// keptDisk finds a data disk that an earlier VM of this name left behind.
func (p *Platform) keptDisk(ctx context.Context, vm workload.VM, name string) (disk workload.DataDisk, found bool, err error) {
	dv, found, err := p.dataVolumes.FindOwned(ctx, vm.Namespace, dependentName(vm.Name, name))
	if !found || !belongsTo(dv, vm) || len(dv.OwnerReferences) > 0 {
		return disk, false, err
	}
	stored, err := p.readStorage(ctx, dv)
	return workload.DataDisk{Size: stored.size, StorageClass: stored.class}, true, err
}

// keptBootDisk finds the boot disk that an earlier VM of this name kept, and that a new one gets back. It is zero without one.
func (p *Platform) keptBootDisk(ctx context.Context, vm workload.VM) (workload.BootDisk, error) {
	if !vm.Owns(workload.BootKey) || !vm.BootDisk.Keep {
		return workload.BootDisk{}, nil
	}
	candidates, err := p.keptBootDisks.Of(ctx, vm.Namespace, vm.Name)
	if err != nil || len(candidates) == 0 {
		return workload.BootDisk{}, err
	}
	users, err := p.DiskUsers(ctx, vm.Ref)
	if err != nil {
		return workload.BootDisk{}, err
	}
	newestFirst := func(a, b *cdiv1.DataVolume) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) }
	for _, dv := range slices.SortedStableFunc(slices.Values(candidates), newestFirst) {
		if !belongsTo(dv, vm) || len(dv.OwnerReferences) > 0 || dv.DeletionTimestamp != nil || !platform.IsFree(p, vm, dv.Name, users) {
			continue
		}
		stored, err := p.readStorage(ctx, dv)
		if err != nil || platform.CanComeBack(vm.BootDisk, bootSourceOf(dv.Spec, vm.Namespace), stored.class) {
			return workload.BootDisk{Name: dv.Name, Size: stored.size, StorageClass: stored.class}, err
		}
	}
	return workload.BootDisk{}, nil
}

// withBootDisk returns a new VM with the kept boot disk that comes back to it, if any.
func withBootDisk(vm workload.VM, kept workload.BootDisk) workload.VM {
	vm.BootDisk.Name = kept.Name
	if vm.BootDisk.Size.IsZero() {
		vm.BootDisk.Size = kept.Size
	}
	return vm
}

// makeBootDisk makes, or grows, the boot disk that a new VM is to keep.
func (p *Platform) makeBootDisk(ctx context.Context, vm workload.VM, kept workload.BootDisk) error {
	switch {
	case !vm.Owns(workload.BootKey) || !vm.BootDisk.Keep:
		return nil
	case kept.Name != "":
		return p.grow(ctx, vm.Namespace, kept.Name, kept.Size, vm.BootDisk.Size)
	}
	fresh := &cdiv1.DataVolume{Spec: bootDataVolume(vm)}
	return ensure(ctx, p.dataVolumes, vm, vm.Volumes[workload.BootKey], fresh, func(dv *cdiv1.DataVolume) { platform.MarkKept(dv, true) })
}

func (p *Platform) checkDiskFree(ctx context.Context, vm workload.VM, name string) error {
	name = dependentName(vm.Name, name)
	dv, found, err := p.dataVolumes.Find(ctx, vm.Namespace, name)
	switch {
	case err != nil:
		return err
	case !found:
		return checkFree(ctx, p.claims, vm, name)
	case !belongsTo(dv, vm):
		return platform.Taken(dataVolumes.Kind, vm, name)
	case dv.DeletionTimestamp != nil:
		return fmt.Errorf("DataVolume %s/%s is still being deleted. Apply again once it is gone", vm.Namespace, name)
	default:
		return nil
	}
}

func (p *Platform) makeDataDisk(ctx context.Context, vm workload.VM, name string) error {
	disk := vm.DataDisks[name]
	kept, isBack, err := p.keptDisk(ctx, vm, name)
	if err != nil {
		return err
	}
	fresh := &cdiv1.DataVolume{Spec: cdiv1.DataVolumeSpec{
		Source:  &cdiv1.DataVolumeSource{Blank: &cdiv1.DataVolumeBlankImage{}},
		Storage: storageOf(disk.Size, disk.StorageClass),
	}}
	claim := dependentName(vm.Name, name)
	if err := ensure(ctx, p.dataVolumes, vm, claim, fresh, func(dv *cdiv1.DataVolume) { tie(dv, vm, disk.DeleteWithVM) }); err != nil || !isBack {
		return err
	}
	return p.grow(ctx, vm.Namespace, claim, kept.Size, disk.Size)
}

// changeDisks grows the disks that stay. object is the VM before the change.
func (p *Platform) changeDisks(ctx context.Context, object *kubevirtv1.VirtualMachine, before, after workload.VM) error {
	spec := specOf(object)
	errs := []error{p.grow(ctx, after.Namespace, launcher.ClaimOf(bootVolumeOf(object)), before.BootDisk.Size, after.BootDisk.Size)}
	for name, old := range before.DataDisks {
		if disk, kept := after.DataDisks[name]; kept && disk.PVC == "" && old.PVC == "" {
			errs = append(errs, p.grow(ctx, after.Namespace, launcher.ClaimOf(volumeNamed(spec, name)), old.Size, disk.Size))
		}
	}
	return errors.Join(errs...)
}

// grownRequest keeps the overhead that CDI put into a PVC's request. A file system's is a share of the size, and grows with it.
func grownRequest(claim corev1.PersistentVolumeClaimSpec, before, after resource.Quantity) resource.Quantity {
	overhead := claim.Resources.Requests.Storage().Value() - before.Value()
	if overhead <= 0 || before.IsZero() {
		return after
	}
	if claim.VolumeMode == nil || *claim.VolumeMode == corev1.PersistentVolumeFilesystem {
		const mebibyte = 1 << 20
		share := min(float64(overhead)/float64(before.Value()), 1.0/overheadDivisor)
		overhead = max(overhead, int64(math.Ceil(share*float64(after.Value())/mebibyte))*mebibyte)
	}
	return *resource.NewQuantity(after.Value()+overhead, resource.BinarySI)
}

func (p *Platform) grow(ctx context.Context, namespace, name string, before, after resource.Quantity) error {
	if after.Cmp(before) <= 0 {
		return nil
	}
	_, err := p.claims.Edit(ctx, namespace, name, func(claim *corev1.PersistentVolumeClaim) error {
		if claim.Annotations[sizeAnnotation] == after.String() {
			return nil
		}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: grownRequest(claim.Spec, before, after)}
		platform.Annotate(claim, sizeAnnotation, after.String())
		return nil
	})
	if err != nil {
		return fmt.Errorf("growing disk %s to %s: %w", name, after.String(), err)
	}
	return nil
}

// OwnVolume implements workload.VolumeNamer.
func (*Platform) OwnVolume(vm, key string) string {
	if key == workload.BootKey {
		return ""
	}
	return dependentName(vm, key)
}

// ExistingVolume implements workload.VolumeNamer.
func (*Platform) ExistingVolume(name string) string { return name }

// DiskUsers implements workload.VMPlatform.
func (p *Platform) DiskUsers(ctx context.Context, vm workload.Ref) (map[string][]string, error) {
	return p.volumes.Users(ctx, vm.Namespace, vm.Name)
}
