package platform

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var (
	dataSources = kube.Resource{Group: "cdi.kubevirt.io", Version: "v1beta1", Plural: "datasources", Kind: "DataSource"}
	// NetworkAttachments are Multus's.
	NetworkAttachments = kube.Resource{
		Group: "k8s.cni.cncf.io", Version: "v1", Plural: "network-attachment-definitions", Kind: "NetworkAttachmentDefinition",
	}
)

// Dependencies finds the objects that a change to a VM names and the cluster lacks.
type Dependencies struct {
	Client *kube.Client
	// Disks is the kind that pvc and clone_pvc name.
	Disks kube.Resource
	// Networks is the kind that networks names. It is zero where they cannot be looked up.
	Networks kube.Resource
}

// Missing looks at what the change adds, and at every existing disk, which a running guest may hold after it was deleted.
// before is zero for a new VM.
func (r Dependencies) Missing(ctx context.Context, before, after workload.VM) (notices []workload.Notice) {
	require := func(summary string, kind kube.Resource, attribute, reference string) {
		ref := workload.Resolve(reference, after.Namespace)
		if kind == kube.StorageClasses {
			ref.Namespace = ""
		}
		if reference == "" || kind == (kube.Resource{}) {
			return
		}
		if presence := r.Client.Lookup(ctx, kind, ref.Namespace, ref.Name); presence == kube.Absent || presence == kube.Deleting {
			notices = append(notices, workload.Notice{Summary: summary, Detail: fmt.Sprintf(
				"%s asks for %s %q, which the cluster does not have. It cannot start until it does.",
				after.Ref, attribute, strings.TrimPrefix(reference, after.Namespace+"/"))})
		}
	}
	const noDisk, noClass = "Disk not found", "Storage class not found"
	require(noDisk, r.Disks, "pvc", after.BootDisk.PVC)
	if boot := after.BootDisk; before.UID == "" {
		require(noDisk, r.Disks, "clone_pvc", boot.ClonePVC)
		require("Data source not found", dataSources, "data_source", boot.DataSource)
		require(noClass, kube.StorageClasses, "storage class", boot.StorageClass)
	}
	for _, key := range slices.Sorted(maps.Keys(after.DataDisks)) {
		disk := after.DataDisks[key]
		require(noDisk, r.Disks, "pvc", disk.PVC)
		if !before.Owns(key) {
			require(noClass, kube.StorageClasses, "storage class", disk.StorageClass)
		}
	}
	for _, network := range after.Networks {
		if !slices.Contains(before.Networks, network) {
			require("Network not found", r.Networks, "network", network)
		}
	}
	return notices
}

// TakenName reports someone else's object under a name that the VM needs.
// An object that the garbage collector deletes with an earlier VM of this name is not in the way.
func TakenName(ctx context.Context, client *kube.Client, kind kube.Resource, vm workload.VM, name string) ([]workload.Notice, error) {
	if !client.Lookup(ctx, kind, vm.Namespace, name).Exists() {
		return nil, nil
	}
	object, found, err := kube.For[*metav1.PartialObjectMetadata](client, kind).Find(ctx, vm.Namespace, name)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	if !found || BelongsTo(object, vm) || slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Name == vm.Name }) {
		return nil, err
	}
	return []workload.Notice{{Summary: "Name is taken", Detail: Taken(kind.Kind, vm, name).Error() + "."}}, nil
}

// DiskInUse is the error for a disk that would come back to a VM while something else uses it.
func DiskInUse(attribute, disk string, users []string) error {
	return workload.Invalid(attribute, "an earlier VM of this name left disk %s, which %s uses now. Give this disk another name. "+
		"To share that one on purpose, write pvc = %[1]q", disk, strings.Join(users, " and "))
}

// MarkKept sets or removes the label of a boot disk that outlives its VM.
func MarkKept(object metav1.Object, kept bool) {
	labels := workload.SyncKeys(object.GetLabels(), nil, map[string]string{workload.KeptBootLabel: Flag(kept)})
	if !kept {
		delete(labels, workload.KeptBootLabel)
	}
	object.SetLabels(labels)
}

// IsKept reports whether MarkKept has labelled a boot disk.
func IsKept(object metav1.Object) bool { return object.GetLabels()[workload.KeptBootLabel] != "" }

// IgnitionNotice warns of Ignition on a platform that offers user data only as NoCloud.
func IgnitionNotice(before, after workload.VM) []workload.Notice {
	if before.CloudInit == after.CloudInit || !workload.IsIgnition(after.CloudInit.UserData) {
		return nil
	}
	return []workload.Notice{{Summary: "The guest may not read Ignition", Detail: fmt.Sprintf(
		"This platform gives %s its user data only on a NoCloud disk. Ignition reads that only in releases since late 2025, "+
			"and older ones need a config drive, which platform kubevirt provides.", after.Ref)}}
}
