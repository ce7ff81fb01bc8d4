package kubevirt

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func (pl *planner) checkDisks(ctx context.Context) error {
	before, after := pl.before, pl.after
	if len(workload.NewDisks(before, after)) > 0 {
		if served, err := pl.client.ServesVersion(ctx, dataVolumes); !served {
			return errors.Join(err, workload.Invalid("boot_disk",
				"the cluster has no CDI, which makes disks. Install it, or use existing disks (pvc) or an ephemeral boot disk"))
		}
	}
	errs := []error{pl.checkBootDisk(ctx)}
	for _, name := range slices.Sorted(maps.Keys(after.DataDisks)) {
		errs = append(errs, pl.checkDataDisk(ctx, name))
	}
	return errors.Join(errs...)
}

func (pl *planner) checkBootDisk(ctx context.Context) error {
	old, boot := pl.before.BootDisk, pl.after.BootDisk
	if pl.before.UID == "" {
		old = pl.keptBoot
		if old.Name == "" {
			return checkBootSource(boot)
		}
		pl.comesBack(old.Name, old.Size, "its boot disk")
	}
	if boot.Size.Cmp(old.Size) > 0 {
		return pl.checkExpands(ctx, "boot_disk.size", bootVolumeOf(pl.object), old.StorageClass)
	}
	return workload.CheckGrowth("boot_disk.size", old.Size, boot.Size)
}

func (pl *planner) comesBack(claim string, size resource.Quantity, role string) {
	pl.existingClaims = append(pl.existingClaims, claim)
	pl.notice("A kept disk comes back", "%s gets the existing disk %s (%s) as %s, with its data.", pl.after.Ref, claim, size.String(), role)
}

func checkBootSource(boot workload.BootDisk) error {
	isRegistry := strings.HasPrefix(boot.Image, registryScheme)
	switch {
	case boot.BootSource == workload.BootSource{}:
		return workload.Invalid("boot_disk", `on kubevirt a new VM needs one of image, data_source, clone_pvc and pvc, `+
			`such as boot_disk = { image = "docker://quay.io/containerdisks/ubuntu:24.04" }`)
	case boot.Ephemeral && !isRegistry:
		return workload.Invalid("boot_disk.image", "an ephemeral boot disk needs an image that starts with docker://")
	case boot.Image != "" && !isRegistry && !strings.HasPrefix(boot.Image, "https://") && !strings.HasPrefix(boot.Image, "http://"):
		return workload.Invalid("boot_disk.image", "on kubevirt an image starts with docker:// or https://. For a registry, put docker:// before it")
	default:
		return nil
	}
}

func (pl *planner) checkDataDisk(ctx context.Context, name string) error {
	disk, attribute := pl.after.DataDisks[name], "data_disks."+name
	old, existed := pl.before.DataDisks[name]
	if !existed {
		if err := pl.checkDiskName(name); err != nil {
			return err
		}
	}
	if disk.PVC != "" {
		return nil
	}
	if !existed || old.PVC != "" {
		kept, isBack, err := pl.keptDisk(ctx, pl.after, name)
		if !isBack {
			return err
		}
		claim := dependentName(pl.after.Name, name)
		users, err := pl.DiskUsers(ctx, pl.after.Ref)
		if len(users[claim]) > 0 {
			return platform.DiskInUse(attribute, claim, users[claim])
		}
		if err := cmp.Or(err, workload.CheckDataDiskChange(name, kept, disk)); err != nil {
			return err
		}
		old = kept
		pl.comesBack(claim, kept.Size, strconv.Quote(name))
	}
	if disk.Size.Cmp(old.Size) > 0 {
		return pl.checkExpands(ctx, attribute+".size", volumeNamed(specOf(pl.object), name), old.StorageClass)
	}
	return nil
}

// reservedVolumes are ours, and those that KubeVirt adds to the pod. It admits a disk of such a name, and then cannot make the pod.
var reservedVolumes = []string{
	bootVolume, cloudInitVolume, "private", "public", "sockets", "hugepages", "hugetblfs-dir", "container-disks",
	"ephemeral-disks", "hotplug-disks", "libvirt-runtime", "virt-bin-share-dir",
}

// checkDiskName refuses a new data disk that could not be told from another volume or device.
func (pl *planner) checkDiskName(name string) error {
	spec, taken := specOf(pl.object), volumeNamed(pl.stored, name)
	// Disks and interfaces share one set of names in libvirt.
	if slices.Contains(reservedVolumes, name) ||
		slices.ContainsFunc(spec.Networks, func(n kubevirtv1.Network) bool { return n.Name == name }) ||
		(taken.Name != "" && launcher.ClaimOf(taken) != dependentName(pl.after.Name, name)) {
		return workload.Invalid("data_disks."+name, "the VM or its pod has another volume or device named %q. Choose another name", name)
	}
	for _, other := range spec.Domain.Devices.Disks {
		if other.Name != name && other.Serial == serialOf(name) {
			return workload.Invalid("data_disks."+name, "the guest tells disks apart by the first %d characters of their names, "+
				"and disk %q starts with the same. Choose another name", maxSerial, other.Name)
		}
	}
	return nil
}

// refusesExpansion is false where the classes may not be listed.
func (pl *planner) refusesExpansion(ctx context.Context, name string) (bool, error) {
	classes, err := pl.storageClasses.Get(ctx, func(ctx context.Context) ([]*storagev1.StorageClass, error) {
		return kube.For[*storagev1.StorageClass](pl.client, kube.StorageClasses).List(ctx, "", kube.Selector{})
	})
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return slices.ContainsFunc(classes, func(class *storagev1.StorageClass) bool {
		return class.Name == name && (class.AllowVolumeExpansion == nil || !*class.AllowVolumeExpansion)
	}), err
}

func (pl *planner) checkExpands(ctx context.Context, attribute string, volume kubevirtv1.Volume, class string) error {
	refuses, err := pl.refusesExpansion(ctx, class)
	if err != nil {
		return err
	}
	if refuses {
		return workload.Invalid(attribute, "the disk cannot grow, as storage class %q does not allow volume expansion", class)
	}
	claim, found, err := pl.claims.Find(ctx, pl.after.Namespace, launcher.ClaimOf(volume))
	if err == nil && (!found || claim.Status.Phase != corev1.ClaimBound) {
		return workload.Invalid(attribute, "the disk has no volume yet, and Kubernetes resizes only one that has. Let the VM start at the old size first")
	}
	return err
}
