package gdc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// diskStore is the platform.DiskStore of VirtualMachineDisks.
type diskStore struct{ api kube.API[*disk] }

// sourceOf is zero for an image of a scheme that the platform lacks.
func sourceOf(image string) (source diskSource) {
	switch scheme, _, _ := strings.Cut(image, "://"); scheme {
	case "docker":
		source.Registry.URL = image
	case "gs":
		source.GCS.URL = image
	case "http", "https":
		source.HTTP.URL = image
	}
	return source
}

func (s diskStore) Find(ctx context.Context, namespace, name string) (platform.Disk, bool, error) {
	object, found, err := s.api.Find(ctx, namespace, name)
	if !found {
		return platform.Disk{}, false, err
	}
	source := object.Spec.Source
	return platform.Disk{
		ObjectMeta: object.ObjectMeta,
		Source:     workload.BootSource{Image: cmp.Or(source.Registry.URL, source.HTTP.URL, source.GCS.URL), ClonePVC: workload.Qualify(source.Disk.Name, namespace)},
		Size:       object.Spec.Size, StorageClass: object.Spec.StorageClass,
	}, true, nil
}

func (s diskStore) MayOwn(ctx context.Context, namespace, name string) (bool, error) {
	_, found, err := s.api.FindOwned(ctx, namespace, name)
	return found, err
}

func (s diskStore) Create(ctx context.Context, d platform.Disk) error {
	object := &disk{ObjectMeta: d.ObjectMeta}
	object.Spec.Size, object.Spec.StorageClass, object.Spec.Source = d.Size, d.StorageClass, sourceOf(d.Source.Image)
	object.Spec.Source.Disk.Name = d.CloneOf()
	_, err := s.api.Create(ctx, object)
	return err
}

func (s diskStore) Change(ctx context.Context, d, to platform.Disk) error {
	_, err := s.api.Edit(ctx, d.Namespace, d.Name, func(live *disk) error {
		live.Labels = workload.SyncKeys(live.Labels, nil, to.Labels)
		platform.MarkKept(live, platform.IsKept(&to))
		return nil
	})
	return err
}

func (s diskStore) Delete(ctx context.Context, d platform.Disk, observe workload.Observer) error {
	if observe == nil {
		_, err := s.api.Delete(ctx, d.Namespace, d.Name, d.UID)
		return err
	}
	return s.api.DeleteAndWait(ctx, d.Namespace, d.Name, d.UID, func(*disk) error {
		_, err := observe(workload.Progress{Detail: "disk " + d.Name + " is being deleted"})
		return err
	})
}

// OwnVolume implements workload.VolumeNamer.
func (p *Platform) OwnVolume(vm, key string) string { return p.disks.OwnVolume(vm, key) }

// ExistingVolume implements workload.VolumeNamer.
func (p *Platform) ExistingVolume(name string) string { return p.disks.ExistingVolume(name) }

// DiskUsers implements workload.VMPlatform.
func (p *Platform) DiskUsers(ctx context.Context, vm workload.Ref) (map[string][]string, error) {
	users, err := p.volumes.Users(ctx, vm.Namespace, vm.Name)
	if err != nil {
		return nil, err
	}
	byVolume, err := p.vmsByVolume.Get(ctx, vm.Namespace, func(ctx context.Context) (map[string][]string, error) {
		machines, err := p.vms.List(ctx, vm.Namespace, kube.Selector{})
		byVolume := map[string][]string{}
		for _, m := range machines {
			for _, disk := range m.Spec.Disks {
				byVolume[disk.Name] = append(byVolume[disk.Name], m.Name)
			}
		}
		return byVolume, err
	})
	platform.AddStoppedUsers(users, vm, byVolume)
	return users, err
}

// spareDisks keeps the platform from deleting with the VM any disk that is not to go with it.
func (p *Platform) spareDisks(ctx context.Context, m *machine, vm workload.VM) error {
	if slices.Equal(m.attachments(), m.attachments().Sparing(vm)) {
		return nil
	}
	if err := p.edit(ctx, m, func(live *machine) { live.attach(live.attachments().Sparing(vm)) }); err != nil {
		return fmt.Errorf("keeping the disks that are not to go with the VM: %w", err)
	}
	return nil
}
