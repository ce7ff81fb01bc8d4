// Package vm is the resource gpu_virtual_machine, and the action that restarts one. Package workload has the
// rules for restarting a VM and for the fate of its disks, and each platform carries them out.
package vm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// vmTimeout allows for the import of a large image.
const vmTimeout = 30 * time.Minute

type kind struct{}

// Kind is gpu_virtual_machine.
var Kind lifecycle.Discoverable[Model] = kind{}

const privateKey = "vm"

// privateState is a VM's private state.
type privateState struct {
	// RestartPending and Stranded are as in workload.VMStatus, at the last refresh.
	RestartPending bool `json:"restart_pending,omitempty"`
	Stranded       bool `json:"stranded,omitempty"`
	// WriteOnly says that the user data was last set by cloud_init_wo, even if the platform's mark of that is lost.
	WriteOnly bool `json:"write_only,omitempty"`
	// Imported holds from an import until the first apply.
	Imported bool `json:"imported,omitempty"`
}

// vmKeptWhenDeleted are the attributes whose undoing would cost a disk or change the VM's power.
var vmKeptWhenDeleted = append([]string{"running", "platform", "boot_disk.size", "boot_disk.storage_class"}, bootSources...)

func (kind) Describe() lifecycle.Description {
	return lifecycle.Description{
		Name: "virtual_machine", Identity: lifecycle.NamespacedIdentity, Timeout: vmTimeout,
		KeptWhenDeleted: vmKeptWhenDeleted, Secrets: []string{"boot_disk.image", "cloud_init", "cloud_init_wo"},
	}
}

func (kind) Identify(m *Model) []string {
	return []string{m.Namespace.ValueString(), m.Name.ValueString()}
}

func (kind) ImportAs(identity []string, m *Model) error {
	return lifecycle.ImportNamespaced(identity, &m.Namespace, &m.Name)
}

func (kind) IdentifyManifest(object metav1.PartialObjectMetadata, _ []byte) ([]string, error) {
	if object.Kind != "VirtualMachine" && object.Kind != "VMInstance" {
		return nil, fmt.Errorf("the source manages a %s, which is not a VM", object.Kind)
	}
	return []string{object.Namespace, object.Name}, nil
}

func vmPlatform(ctx context.Context, c *connection.Cluster, name string) (workload.VMPlatform, error) {
	return connection.ChoosePlatform(ctx, c.Platforms, name, workload.VMPlatform.ServesVMs)
}

// servedVMPlatforms is for VMs that others made: a cluster of one platform can also hold plain KubeVirt VMs.
func servedVMPlatforms(ctx context.Context, c *connection.Cluster) (served []workload.VMPlatform, err error) {
	for _, platform := range connection.PlatformsOf[workload.VMPlatform](c.Platforms) {
		if serves, err := platform.ServesVMs(ctx); err != nil {
			return nil, err
		} else if serves {
			served = append(served, platform)
		}
	}
	if len(served) == 0 {
		_, err = vmPlatform(ctx, c, "")
	}
	return served, err
}

// findVM reads a VM from whichever platform has it.
func findVM(ctx context.Context, c *connection.Cluster, ref workload.Ref) (workload.VMPlatform, workload.VM, error) {
	platforms, err := servedVMPlatforms(ctx, c)
	if err != nil {
		return nil, workload.VM{}, err
	}
	for _, platform := range platforms {
		if vm, err := platform.ReadVM(ctx, ref, ""); !errors.Is(err, workload.ErrGone) {
			return platform, vm, err
		}
	}
	return nil, workload.VM{}, workload.ErrGone
}

func readVM(ctx context.Context, c *connection.Cluster, m *Model) (workload.VMPlatform, workload.VM, error) {
	if m.Platform.IsNull() {
		return findVM(ctx, c, m.ref())
	}
	platform, err := vmPlatform(ctx, c, m.Platform.ValueString())
	if err != nil {
		return nil, workload.VM{}, err
	}
	vm, err := platform.ReadVM(ctx, m.ref(), k8stypes.UID(m.UID.ValueString()))
	return platform, vm, err
}

func (kind) Read(ctx context.Context, r *lifecycle.StateCall[Model]) error {
	platform, live, err := readVM(ctx, r.Cluster, r.Model)
	if err != nil {
		return lifecycle.CheckLeftovers(ctx, platform, r.Model.vm(), err)
	}
	r.Model.Platform = types.StringValue(platform.Name())
	var private privateState
	r.LoadPrivate(ctx, privateKey, &private)
	if private.WriteOnly {
		live.CloudInit.UserData = ""
	}
	r.Model.refresh(live, platform, r.Session)
	warnOfTrouble(r.Call, live)

	if r.Importing || private.RestartPending != live.Status.RestartPending || private.Stranded != live.Status.Stranded {
		r.UpgradeLines(ctx)
		private.RestartPending, private.Stranded, private.Imported = live.Status.RestartPending, live.Status.Stranded, private.Imported || r.Importing
		r.StorePrivate(ctx, privateKey, private)
	}
	return nil
}

// warnOfTrouble names the VM in each summary, as Terraform shows only one of the warnings that share a summary.
func warnOfTrouble(c *lifecycle.Call, live workload.VM) {
	c.WarnAll(live.Status.Notices...)
	if trouble := live.Status.Trouble; trouble != "" {
		c.Warn(fmt.Sprintf("VM %s needs attention", live.Ref), tfdiag.Sentence(fmt.Sprintf("%s is not as the state describes it: %s", live.Ref, trouble)))
	}
	if deleted := live.Status.DeletedDisks; len(deleted) > 0 {
		c.Warn(fmt.Sprintf("A disk of VM %s was deleted outside Terraform", live.Ref), workload.DeletedDisksDetail(live, deleted))
	}
}

func (kind) List(ctx context.Context, s *lifecycle.Session, namespace string) (identities [][]string, err error) {
	platforms, err := servedVMPlatforms(ctx, s.Cluster)
	if err != nil {
		return nil, err
	}
	for _, platform := range platforms {
		refs, err := platform.ListVMs(ctx, namespace)
		// A tenant of a platform may not see the KubeVirt VMs beneath it.
		if err != nil && (platform == platforms[0] || !apierrors.IsForbidden(err)) {
			return nil, err
		}
		for _, ref := range refs {
			identities = append(identities, []string{ref.Namespace, ref.Name})
		}
	}
	slices.SortFunc(identities, slices.Compare)
	return slices.CompactFunc(identities, slices.Equal), nil
}
