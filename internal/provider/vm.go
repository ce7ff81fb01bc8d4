package provider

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

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// vmTimeout allows for the import of a large image.
const vmTimeout = 30 * time.Minute

// vmKind is gpu_virtual_machine.
type vmKind struct{}

var _ discoverable[vmModel] = vmKind{}

const vmNotesKey = "vm"

// vmNotes is a VM's private state.
type vmNotes struct {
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

func (vmKind) describe() description {
	return description{
		name: "virtual_machine", identity: namespacedIdentity, timeout: vmTimeout,
		keptWhenDeleted: vmKeptWhenDeleted, secrets: []string{"boot_disk.image", "cloud_init", "cloud_init_wo"},
	}
}

func (vmKind) identify(m *vmModel) []string {
	return []string{m.Namespace.ValueString(), m.Name.ValueString()}
}

func (vmKind) importAs(identity []string, m *vmModel) error {
	return importNamespaced(identity, &m.Namespace, &m.Name)
}

func (vmKind) identifyManifest(object metav1.PartialObjectMetadata, _ []byte) ([]string, error) {
	if object.Kind != "VirtualMachine" && object.Kind != "VMInstance" {
		return nil, fmt.Errorf("the source manages a %s, which is not a VM", object.Kind)
	}
	return []string{object.Namespace, object.Name}, nil
}

func (c *cluster) vmPlatform(ctx context.Context, name string) (workload.VMPlatform, error) {
	return choosePlatform(ctx, c.platforms, name, workload.VMPlatform.ServesVMs)
}

// servedVMPlatforms is for VMs that others made: a cluster of one platform can also hold plain KubeVirt VMs.
func (c *cluster) servedVMPlatforms(ctx context.Context) (served []workload.VMPlatform, err error) {
	for _, platform := range platformsOf[workload.VMPlatform](c.platforms) {
		if serves, err := platform.ServesVMs(ctx); err != nil {
			return nil, err
		} else if serves {
			served = append(served, platform)
		}
	}
	if len(served) == 0 {
		_, err = c.vmPlatform(ctx, "")
	}
	return served, err
}

// findVM reads a VM from whichever platform has it.
func (c *cluster) findVM(ctx context.Context, ref workload.Ref) (workload.VMPlatform, workload.VM, error) {
	platforms, err := c.servedVMPlatforms(ctx)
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

func (c *cluster) readVM(ctx context.Context, m *vmModel) (workload.VMPlatform, workload.VM, error) {
	if m.Platform.IsNull() {
		return c.findVM(ctx, m.ref())
	}
	platform, err := c.vmPlatform(ctx, m.Platform.ValueString())
	if err != nil {
		return nil, workload.VM{}, err
	}
	vm, err := platform.ReadVM(ctx, m.ref(), k8stypes.UID(m.UID.ValueString()))
	return platform, vm, err
}

func (vmKind) read(ctx context.Context, r *stateCall[vmModel]) error {
	platform, live, err := r.readVM(ctx, r.model)
	if err != nil {
		return checkRemains(ctx, platform, r.model.vm(), err)
	}
	r.model.Platform = types.StringValue(platform.Name())
	var notes vmNotes
	if r.recall(ctx, vmNotesKey, &notes); notes.WriteOnly {
		live.CloudInit.UserData = ""
	}
	r.model.refresh(live, platform, r.session)
	r.warnOfTrouble(live)

	if r.importing || notes.RestartPending != live.Status.RestartPending || notes.Stranded != live.Status.Stranded {
		// The notes of version 0.1.0 hold its lines too, which must outlast this write.
		r.remember(ctx, writtenLinesKey, r.recallLines(ctx))
		notes.RestartPending, notes.Stranded, notes.Imported = live.Status.RestartPending, live.Status.Stranded, notes.Imported || r.importing
		r.remember(ctx, vmNotesKey, notes)
	}
	return nil
}

// warnOfTrouble names the VM in each summary, as Terraform shows only one of the warnings that share a summary.
func (c *call) warnOfTrouble(live workload.VM) {
	c.notify(live.Status.Notices...)
	if trouble := live.Status.Trouble; trouble != "" {
		c.warn(fmt.Sprintf("VM %s needs attention", live.Ref), sentence(fmt.Sprintf("%s is not as the state describes it: %s", live.Ref, trouble)))
	}
	if deleted := live.Status.DeletedDisks; len(deleted) > 0 {
		c.warn(fmt.Sprintf("A disk of VM %s was deleted outside Terraform", live.Ref), deletedDisksDetail(live, deleted))
	}
}

func (vmKind) list(ctx context.Context, s *session, namespace string) (identities [][]string, err error) {
	platforms, err := s.servedVMPlatforms(ctx)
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
