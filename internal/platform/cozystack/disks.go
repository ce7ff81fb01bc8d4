package cozystack

import (
	"cmp"
	"context"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// deleteWithVMAnnotation, on a VMDisk, is a stored format. Cozystack itself never deletes one with its VM.
const deleteWithVMAnnotation = workload.Domain + "delete-with-vm"

// diskStore is the platform.DiskStore of VMDisks.
type diskStore struct{ api kube.API[*disk] }

func isURL(image string) bool {
	return strings.HasPrefix(image, "https://") || strings.HasPrefix(image, "http://")
}

func (s diskStore) Find(ctx context.Context, namespace, name string) (platform.Disk, bool, error) {
	object, found, err := s.api.Find(ctx, namespace, name)
	if !found {
		return platform.Disk{}, false, err
	}
	source := object.Spec.Source
	return platform.Disk{
		ObjectMeta: object.ObjectMeta,
		Source:     workload.BootSource{Image: cmp.Or(source.Image.Name, source.HTTP.URL), ClonePVC: workload.Qualify(source.Disk.Name, namespace)},
		Size:       object.Spec.Storage, StorageClass: object.Spec.StorageClass,
		DeleteWithVM: object.Annotations[deleteWithVMAnnotation] != "",
	}, true, nil
}

func (s diskStore) MayOwn(ctx context.Context, namespace, name string) (bool, error) {
	_, found, err := s.api.FindOwned(ctx, namespace, name)
	return found, err
}

func (s diskStore) Create(ctx context.Context, d platform.Disk) error {
	object := &disk{ObjectMeta: d.ObjectMeta, Spec: diskSpec{storage: storage{d.Size, d.StorageClass}}}
	platform.Annotate(&object.ObjectMeta, deleteWithVMAnnotation, platform.Flag(d.DeleteWithVM))
	if source := &object.Spec.Source; isURL(d.Source.Image) {
		source.HTTP.URL = d.Source.Image
	} else {
		source.Image.Name, source.Disk.Name = d.Source.Image, d.CloneOf()
	}
	_, err := create(ctx, s.api, object)
	return err
}

func (s diskStore) Change(ctx context.Context, d, to platform.Disk) error {
	_, err := edit(ctx, s.api, &d, func(live *disk) {
		live.Labels = workload.SyncKeys(live.Labels, nil, to.Labels)
		platform.MarkKept(live, platform.IsKept(&to))
		platform.Annotate(&live.ObjectMeta, deleteWithVMAnnotation, platform.Flag(to.DeleteWithVM))
		if to.Size.Cmp(live.Spec.Storage) > 0 {
			live.Spec.Storage = to.Size
		}
	})
	return err
}

func (s diskStore) Delete(ctx context.Context, d platform.Disk, observe workload.Observer) error {
	return remove(ctx, s.api, &d, observe)
}

// OwnVolume implements workload.VolumeNamer.
func (p *Platform) OwnVolume(vm, key string) string { return p.disks.OwnVolume(vm, key) }

// ExistingVolume implements workload.VolumeNamer.
func (p *Platform) ExistingVolume(name string) string { return p.disks.ExistingVolume(name) }

// DiskUsers implements workload.VMPlatform.
func (p *Platform) DiskUsers(ctx context.Context, vm workload.Ref) (map[string][]string, error) {
	users, err := p.volumes.Users(ctx, vm.Namespace, releaseOf(vmInstances, vm.Name), releaseOf(virtualMachines, vm.Name))
	if err != nil {
		return nil, err
	}
	byVolume, err := p.vmsByVolume.Get(ctx, vm.Namespace, func(ctx context.Context) (map[string][]string, error) {
		instances, err := p.outlines(ctx, vmInstances, vm.Namespace)
		byVolume := map[string][]string{}
		for _, instance := range instances {
			for _, disk := range instance.Spec.Disks {
				volume := releaseOf(vmDisks, disk.Name)
				byVolume[volume] = append(byVolume[volume], instance.Name)
			}
		}
		return byVolume, err
	})
	platform.AddStoppedUsers(users, vm, byVolume)
	return users, err
}

// IsInseparable implements workload.DiskBinder.
func (*Platform) IsInseparable(volume string) bool {
	return strings.HasPrefix(volume, releasePrefixes[virtualMachines])
}
