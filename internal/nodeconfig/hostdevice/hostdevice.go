// Package hostdevice edits single entries of KubeVirt's permittedHostDevices,
// on the KubeVirt or the HyperConverged object, whichever owns the list.
package hostdevice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Device is one entry. It has either a PCIID or an MDevName.
type Device struct {
	ResourceName string
	PCIID        string
	MDevName     string
	// External says that another device plugin advertises the device, and not KubeVirt.
	External bool
}

// Devices is one cluster's list. It is safe for concurrent use.
type Devices struct {
	cluster   *nodeconfig.Cluster
	launchers *launcher.Cluster
	// nvidiaPlugin reports whether NVIDIA's plugin advertises the cards of VM nodes.
	nvidiaPlugin func(context.Context) (bool, error)

	held  kube.Memo[holder]
	users kube.Memo[*users]
	// removed has External for each entry that this apply has taken out, for its replacement.
	removed sync.Map
}

// New returns the Devices of a cluster. It makes no request yet.
func New(cluster *nodeconfig.Cluster, launchers *launcher.Cluster, nvidiaPlugin func(context.Context) (bool, error)) *Devices {
	d := &Devices{cluster: cluster, launchers: launchers, nvidiaPlugin: nvidiaPlugin}
	d.held.MaxAge, d.users.MaxAge = nodeconfig.MaxAge, nodeconfig.MaxAge
	return d
}

// Read returns the entry of a resource name and the object that holds it, or workload.ErrGone.
func (d *Devices) Read(ctx context.Context, like Device) (live Device, heldBy string, err error) {
	h, err := d.holder(ctx)
	if err != nil {
		return Device{}, "", err
	}
	e, found := h.list().find(like)
	if !found || e.Disabled {
		return Device{}, "", workload.ErrGone
	}
	return e.device(), h.String(), nil
}

// Request is an entry as it was written. What it leaves out is filled in.
type Request struct {
	ResourceName, PCIID, MDevName string
	External                      *bool
	// Exists says that the entry is already in this state.
	Exists bool
	// ResetSelector and ResetExternal work out what is left out from the name, and not from the entry that is there.
	ResetSelector, ResetExternal bool
	// AllowLockout holds the names in use that the first entry may leave out.
	AllowLockout []string
}

// Plan is what applying a request would do.
type Plan struct {
	Device
	// Guessed says that External may turn true before apply, when a node starts to advertise the name.
	Guessed bool
	// Exclusive says that no other entry may have the same selector.
	Exclusive bool
	HeldBy    string
	// Supply has no Source if the name is already permitted.
	Supply  model.Supply
	Notices []workload.Notice
}

// Plan fills in and checks a request.
func (d *Devices) Plan(ctx context.Context, request Request) (*Plan, error) {
	h, err := d.holder(ctx)
	if err != nil {
		return nil, err
	}
	device := Device{ResourceName: request.ResourceName, PCIID: request.PCIID, MDevName: request.MDevName}
	plan := &Plan{Device: device, HeldBy: h.String()}
	live, found := h.list().find(plan.Device)
	if err := d.fillIn(ctx, plan, request, live, found); err != nil {
		return nil, err
	}
	if found && !request.Exists {
		if err := d.checkTakeover(h, plan.Device, live.device()); err != nil {
			return nil, err
		}
	}
	plan.Exclusive = !plan.External || h.resource.Kind == hyperConverged
	// An entry of our own may be on its way out.
	if other, found := h.conflicting(plan.Device); found && !d.owns(h, other.ResourceName) {
		return nil, h.conflictError(plan.Device, other)
	}
	if h.list() == nil {
		if plan.Notices, err = d.checkLockout(ctx, h, request); err != nil {
			return nil, err
		}
	}
	if !found || live.Disabled || live.device() != plan.Device {
		plan.Supply = model.Supply{Source: "gpu_host_device " + plan.ResourceName, Permit: []string{plan.ResourceName}}
		if !plan.External {
			// KubeVirt will advertise whatever matching devices the hosts have bound to vfio-pci.
			plan.Supply.Unknown = plan.Supply.Permit
		}
	}
	return plan, nil
}

// vgpuResource is how NVIDIA's plugin names a vGPU type.
var vgpuResource = regexp.MustCompile(`^nvidia\.com/((?:NVIDIA|GRID)_.+-[0-9]+[ABCQ])$`)

func (d *Devices) fillIn(ctx context.Context, plan *Plan, request Request, live entry, found bool) error {
	model, _ := catalog.ByResource(plan.ResourceName)
	vgpu := vgpuResource.FindStringSubmatch(plan.ResourceName)
	nameTells := vgpu != nil || model.PCIID != ""
	switch {
	case plan.Selector() != "":
	case found && (!request.ResetSelector || !nameTells):
		plan.PCIID, plan.MDevName = live.device().PCIID, live.MDevNameSelector
	case vgpu != nil:
		plan.MDevName = strings.ReplaceAll(vgpu[1], "_", " ")
	case model.PCIID != "":
		plan.PCIID = model.PCIID
	default:
		return workload.Invalid("pci_id", "the name %s does not tell which device it is. Set pci_id, as `lspci -nn` shows it on the host, or mdev_name for a vGPU", plan.ResourceName)
	}
	return d.fillInExternal(ctx, plan, request, live, found, vgpu != nil || model.Passthrough == plan.ResourceName)
}

func (d *Devices) fillInExternal(ctx context.Context, plan *Plan, request Request, live entry, found, nvidiaNamed bool) (err error) {
	removed, replaces := d.removed.Load(plan.ResourceName)
	switch {
	case request.External != nil:
		plan.External = *request.External
	case found && request.ResetExternal && !live.External:
		// KubeVirt itself advertises the name now, so only the operator can show that another plugin will.
		plan.External, err = d.advertisedByNVIDIA(ctx, plan.ResourceName, nvidiaNamed)
	case found && request.ResetExternal:
		plan.External, err = d.advertisedByOthers(ctx, plan.ResourceName, nvidiaNamed)
	case found:
		plan.External = live.External
	case replaces:
		// KubeVirt's own advertisement outlives the entry for a moment, and would be taken for another plugin's.
		plan.External = removed == true
	default:
		plan.External, err = d.advertisedByOthers(ctx, plan.ResourceName, nvidiaNamed)
		plan.Guessed = !plan.External
	}
	return err
}

// advertisedByOthers reports whether a plugin other than KubeVirt's offers the name, or will.
func (d *Devices) advertisedByOthers(ctx context.Context, name string, nvidiaNamed bool) (bool, error) {
	if advertised, err := d.advertisedByNVIDIA(ctx, name, nvidiaNamed); advertised || err != nil {
		return advertised, err
	}
	nodes, err := d.cluster.Nodes(ctx)
	for _, node := range nodes {
		for offered, amount := range node.Status.Allocatable {
			if string(offered) == name && !amount.IsZero() {
				return true, nil
			}
		}
	}
	return false, err
}

func (d *Devices) advertisedByNVIDIA(ctx context.Context, name string, nvidiaNamed bool) (bool, error) {
	if isGDCs := strings.HasPrefix(name, "nvidia.com/gpu-vm-"); isGDCs || !nvidiaNamed {
		return isGDCs, nil
	}
	return d.nvidiaPlugin(ctx)
}

func (d *Devices) checkTakeover(h holder, wanted, live Device) error {
	owner := h.records().Entries[wanted.ResourceName].Owner
	if err := d.cluster.CheckOwner("the entry for "+wanted.ResourceName, owner); err != nil {
		return err
	}
	if live.Selector() != wanted.Selector() && !d.owns(h, wanted.ResourceName) {
		return fmt.Errorf("%s already permits %s as %s, not %s. Leave the selector unset to take that entry over, or import it and then change it",
			h, wanted.ResourceName, cmp.Or(live.PCIID, live.MDevName), cmp.Or(wanted.PCIID, wanted.MDevName))
	}
	return nil
}

func (d *Devices) owns(h holder, name string) bool {
	record, found := h.records().Entries[name]
	return found && record.Owner == d.cluster.Owner
}

// conflicting finds an entry that selects the same devices under another name. KubeVirt can
// advertise them under only one, and the HyperConverged object admits each selector once.
func (h holder) conflicting(d Device) (entry, bool) {
	entries := h.list().entries()
	i := slices.IndexFunc(entries, func(e entry) bool {
		return e.ResourceName != d.ResourceName && e.device().Selector() == d.Selector() &&
			(h.resource.Kind == hyperConverged || !e.External || !d.External)
	})
	if i < 0 {
		return entry{}, false
	}
	return entries[i], true
}

var errConflict = errors.New("a device can have only one name")

func (h holder) conflictError(d Device, other entry) error {
	return fmt.Errorf("%s already lists %s as %s, and %w. Use that resource_name, or remove that entry",
		h, cmp.Or(d.PCIID, d.MDevName), other.ResourceName, errConflict)
}

func subject(name string) string { return "host-device/" + name }

// Apply writes an entry in place of the one like prior. It calls written once the cluster has been changed.
func (d *Devices) Apply(ctx context.Context, prior Device, request Request, written func(*Plan)) error {
	d.cluster.MarkConfigured(subject(request.ResourceName))
	plan, err := d.Plan(ctx, request)
	if err != nil {
		return err
	}
	for start, like := time.Now(), cmp.Or(prior, plan.Device); ; {
		h, err := d.edit(ctx, func(h holder, r *records) error { return d.put(h, r, like, plan.Device) })
		if err == nil {
			written(plan)
			return d.awaitKubeVirt(ctx, h, plan.Device)
		}
		if !errors.Is(err, errConflict) || time.Since(start) > nodeconfig.OwnPatience || kube.Sleep(ctx, time.Second) != nil {
			return err
		}
	}
}

func (d *Devices) put(h holder, r *records, like, wanted Device) error {
	if other, found := h.conflicting(wanted); found {
		return h.conflictError(wanted, other)
	}
	if h.list() == nil {
		h.section().Permitted, r.Unrestricted = &list{}, true
	}
	var old *entry
	if live, found := h.list().find(like); found {
		old = &live
	}
	record, recorded := r.Entries[wanted.ResourceName]
	if !recorded {
		record.Found = old
	}
	record.Owner = d.cluster.Owner
	r.Entries[wanted.ResourceName] = record
	h.list().replace(old, h.entryFor(wanted))
	return nil
}

// PlanRestore returns what destroy takes away, which is nothing if the name stays permitted.
func (d *Devices) PlanRestore(ctx context.Context, device Device) (model.Supply, []workload.Notice, error) {
	h, err := d.holder(ctx)
	if err != nil {
		return model.Supply{}, nil, unlessNoKubeVirt(err)
	}
	r, name := h.records(), device.ResourceName
	record, recorded := r.Entries[name]
	if !recorded || record.Found != nil && !record.Found.Disabled ||
		h.list() == nil || r.Unrestricted && h.list().size() == 1 {
		return model.Supply{}, nil, nil
	}
	notices, err := d.warnStranded(ctx, name)
	return model.Supply{Source: "the removal of gpu_host_device " + name, Forbid: []string{name}}, notices, err
}

func unlessNoKubeVirt(err error) error {
	if errors.Is(err, ErrNoKubeVirt) {
		return nil
	}
	return err
}

// Restore puts back the entry that Apply first found, or removes it if there was none.
func (d *Devices) Restore(ctx context.Context, device Device) error {
	h, err := d.edit(ctx, func(h holder, r *records) error {
		record, recorded := r.Entries[device.ResourceName]
		if !recorded || d.cluster.IsConfigured(subject(device.ResourceName)) {
			return nil
		}
		delete(r.Entries, device.ResourceName)
		if live, found := h.list().find(device); found {
			h.list().replace(&live, record.Found)
			d.removed.Store(device.ResourceName, live.External)
		}
		// An empty list would go on locking out every device.
		if r.Unrestricted && h.list() != nil && h.list().size() == 0 {
			h.section().Permitted = nil
		}
		return nil
	})
	if err != nil {
		return unlessNoKubeVirt(err)
	}
	return d.awaitKubeVirt(ctx, h, device)
}

func (d *Devices) edit(ctx context.Context, change func(holder, *records) error) (holder, error) {
	h, err := d.holder(ctx)
	if err != nil {
		return h, err
	}
	written, err := kube.For[*object](d.cluster.Client, h.resource).Edit(ctx, h.Namespace, h.Name, func(o *object) error {
		live := holder{object: o, resource: h.resource}
		r := live.records()
		if err := change(live, &r); err != nil || len(r.Entries) == 0 {
			delete(o.Annotations, recordAnnotation)
			return err
		}
		return nodeconfig.WriteAnnotation(&o.ObjectMeta, recordAnnotation, r)
	})
	return holder{object: written, resource: h.resource}, err
}

// awaitKubeVirt waits until the HyperConverged operator has passed on what its list says of a device.
func (d *Devices) awaitKubeVirt(ctx context.Context, h holder, device Device) error {
	if h.resource.Kind != hyperConverged {
		return nil
	}
	kubeVirts, err := kube.For[*object](d.cluster.Client, launcher.KubeVirts).Watch(ctx, h.Namespace, kube.Selector{})
	if err != nil {
		return err
	}
	wanted, _ := h.list().find(device)
	if wanted.Disabled {
		wanted = entry{}
	}
	return nodeconfig.Await(ctx, "the HyperConverged operator", func() (string, error) {
		for _, kv := range kubeVirts.All() {
			live, found := kv.Spec.Configuration.Permitted.find(device)
			// A renamed resource may have put the entry back meanwhile.
			if live.device() == wanted.device() ||
				found && wanted == (entry{}) && d.cluster.IsConfigured(subject(device.ResourceName)) {
				return "", nil
			}
		}
		return fmt.Sprintf("it has not copied the change to %s from %s to the KubeVirt object", device.ResourceName, h), nil
	}, kubeVirts)
}
