package kubevirt

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/resource"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// diskReader fills in the disks of one VM.
type diskReader struct {
	*Platform
	object *kubevirtv1.VirtualMachine
	vm     *workload.VM
}

// readDisks follows readStatus.
func (p *Platform) readDisks(ctx context.Context, object *kubevirtv1.VirtualMachine, vm *workload.VM) error {
	r, boot := diskReader{p, object, vm}, bootVolumeOf(object)
	vm.DataDisks, vm.Volumes = map[string]workload.DataDisk{}, volumesOf(object)
	for _, volume := range hardDisks(specOf(object)) {
		read := r.readDataDisk
		if volume.Name == boot.Name {
			read = r.readBootDisk
		}
		if err := read(ctx, volume); err != nil {
			return err
		}
	}
	return nil
}

// volumesOf is VM.Volumes.
func volumesOf(object *kubevirtv1.VirtualMachine) map[string]string {
	volumes, boot := map[string]string{}, bootVolumeOf(object)
	for _, volume := range hardDisks(specOf(object)) {
		if claim := launcher.ClaimOf(volume); claim != "" && volume.Name != boot.Name {
			volumes[volume.Name] = claim
		}
	}
	if claim := launcher.ClaimOf(boot); claim != "" {
		volumes[workload.BootKey] = claim
	}
	return volumes
}

func (r diskReader) readBootDisk(ctx context.Context, volume kubevirtv1.Volume) error {
	boot, name := &r.vm.BootDisk, launcher.ClaimOf(volume)
	if volume.ContainerDisk != nil {
		boot.Image, boot.Ephemeral = registryScheme+volume.ContainerDisk.Image, true
		return nil
	}
	dv, hasTemplate := templateAsDisk(r.object, volume)
	if !hasTemplate {
		var found bool
		var err error
		if volume.DataVolume != nil {
			dv, found, err = r.dataVolumes.Find(ctx, r.object.Namespace, name)
		}
		if volume.DataVolume != nil && !found && r.isHeld(ctx, name) {
			r.vm.Status.DeletedDisks = append(r.vm.Status.DeletedDisks, workload.BootKey)
		}
		if !found || dv.Labels[workload.VMLabel] != r.object.Name || (!platform.IsKept(dv) && !isTiedTo(dv, r.object.UID)) {
			boot.PVC = name
			return err
		}
		boot.Keep = !isTiedTo(dv, r.object.UID)
	}
	stored, err := r.readOwn(ctx, workload.BootKey, dv)
	boot.BootSource, boot.Size, boot.StorageClass = bootSourceOf(dv.Spec, r.object.Namespace), stored.size, stored.class
	return err
}

// templateAsDisk returns the DataVolume that KubeVirt makes of a volume's template, if it has one.
func templateAsDisk(object *kubevirtv1.VirtualMachine, volume kubevirtv1.Volume) (*cdiv1.DataVolume, bool) {
	template := templateOf(object, volume)
	if template == nil {
		return nil, false
	}
	dv := &cdiv1.DataVolume{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	dv.Namespace = object.Namespace
	return dv, true
}

func (r diskReader) readDataDisk(ctx context.Context, volume kubevirtv1.Volume) error {
	name := launcher.ClaimOf(volume)
	if name == "" {
		return nil
	}
	device := deviceNamed(specOf(r.object), volume.Name)
	disk := workload.DataDisk{PVC: name, ReadOnly: device.Disk != nil && device.Disk.ReadOnly}
	r.vm.DataDisks[volume.Name] = disk
	if volume.DataVolume == nil {
		return nil
	}
	dv, found, err := r.dataVolumes.Find(ctx, r.object.Namespace, name)
	template, hasTemplate := templateAsDisk(r.object, volume)
	switch {
	case err != nil:
		return err
	case !found && hasTemplate:
		dv = template
	case !found:
		r.readDeleted(ctx, volume.Name, name)
		return nil
	}
	disk.DeleteWithVM = hasTemplate || isTiedTo(dv, r.object.UID)
	if !disk.DeleteWithVM && dv.Labels[workload.VMLabel] != r.object.Name {
		return nil
	}
	stored, err := r.readOwn(ctx, volume.Name, dv)
	disk.PVC, disk.Size, disk.StorageClass = "", stored.size, stored.class
	r.vm.DataDisks[volume.Name] = disk
	return err
}

// readDeleted leaves out a data disk of ours whose data has gone, so that the next apply makes it again.
func (r diskReader) readDeleted(ctx context.Context, key, claim string) {
	switch {
	case claim != dependentName(r.object.Name, key) || r.object.Labels[workload.VMLabel] == "":
	case r.isHeld(ctx, claim):
		r.vm.Status.DeletedDisks = append(r.vm.Status.DeletedDisks, key)
	default:
		delete(r.vm.DataDisks, key)
		delete(r.vm.Volumes, key)
	}
}

// isHeld reports whether the guest still has the PVC of a DataVolume that has been deleted.
func (r diskReader) isHeld(ctx context.Context, claim string) bool {
	return r.vm.Status.Instance != "" && r.object.Labels[workload.VMLabel] != "" &&
		r.client.Lookup(ctx, kube.VolumeClaims, r.object.Namespace, claim) == kube.Deleting
}

func (r diskReader) readOwn(ctx context.Context, key string, dv *cdiv1.DataVolume) (storage, error) {
	stored, err := r.readStorage(ctx, dv)
	if stored.deleting && r.vm.Status.Instance != "" {
		r.vm.Status.DeletedDisks = append(r.vm.Status.DeletedDisks, key)
	}
	return stored, err
}

// storage is a disk as its PVC shows it.
type storage struct {
	size     resource.Quantity
	class    string
	deleting bool
}

// readStorage looks at the PVC because a DataVolume's spec never changes, so that growth shows only there.
func (p *Platform) readStorage(ctx context.Context, dv *cdiv1.DataVolume) (storage, error) {
	requests, class := requestOf(dv.Spec)
	size := *requests.Storage()
	claim, found, err := findDependent(ctx, p.client, p.claims, dv.Labels, dv.Namespace, dv.Name)
	if !found {
		return storage{size: size, class: class}, err
	}
	if grown, err := resource.ParseQuantity(claim.Annotations[sizeAnnotation]); err == nil {
		size = grown
	}
	if actual := claim.Spec.Resources.Requests.Storage(); size.IsZero() || actual.Value() > size.Value()+size.Value()/overheadDivisor+overheadBytes {
		size = *actual
	}
	return storage{size, cmp.Or(class, *cmp.Or(claim.Spec.StorageClassName, new(""))), claim.DeletionTimestamp != nil}, nil
}
