package cozystack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// VMSettings implements workload.VMPlatform.
func (*Platform) VMSettings() []string {
	return []string{
		"gpus", "instance_type", "instance_profile", "cpu", "memory",
		"boot_disk.image", "boot_disk.clone_pvc", "boot_disk.pvc", "boot_disk.size", "boot_disk.storage_class", "data_disks",
		"cloud_init", "cloud_init_wo", "ssh_keys", "networks", "external.ports", "external.whole_ip", "running", "labels", "annotations", "next_start",
	}
}

// ServesVMs implements workload.VMPlatform.
func (p *Platform) ServesVMs(ctx context.Context) (bool, error) {
	return p.client.Serves(ctx, vmInstances)
}

// stored is a VM's object, with what it takes to read it.
type stored struct {
	*machine
	api        kube.API[*machine]
	generation generation
	lineage    lineage
}

func (m stored) isVirtualMachine() bool { return m.api.Resource == virtualMachines }

func (m stored) release() string { return releaseOf(m.api.Resource, m.Name) }

// systemVolume is the VM.Volumes of a VirtualMachine, whose one disk is part of its release.
func (m stored) systemVolume() map[string]string {
	if !m.isVirtualMachine() {
		return nil
	}
	return map[string]string{workload.BootKey: m.release()}
}

// at is the same VM at another version.
func (m stored) at(object *machine) stored {
	m.machine = object
	return m
}

// kindOf returns where the VM with that uid is stored now, without its object.
func (p *Platform) kindOf(g generation, uid types.UID) stored {
	kind, l := vmInstances, lineage("")
	switch {
	case asVirtualMachine.marks(uid) && g.virtualMachines:
		kind, l = virtualMachines, asVirtualMachine
	case asVirtualMachine.marks(uid), asMigrated.marks(uid):
		l = asMigrated
	}
	return stored{api: kube.For[*machine](p.client, kind), generation: g, lineage: l}
}

// findVM looks in the successor kind for a VM that a platform upgrade has moved. Without a uid it looks in both.
func (p *Platform) findVM(ctx context.Context, ref workload.Ref, uid types.UID) (m stored, err error) {
	g, err := p.generation(ctx)
	if err != nil {
		return m, err
	}
	if uid == "" && g.virtualMachines {
		m = p.kindOf(g, asVirtualMachine.mark(""))
		m.machine, err = m.api.Get(ctx, ref.Namespace, ref.Name)
		if !kube.IsGone(err) {
			return m, err
		}
	}
	m = p.kindOf(g, uid)
	m.machine, err = m.api.Get(ctx, ref.Namespace, ref.Name)
	moved := asVirtualMachine.marks(uid) && !m.isVirtualMachine()
	switch {
	case moved && kube.IsGone(err):
		return m, p.checkNotMoving(ctx, ref)
	case err != nil:
		return m, kube.AsWorkloadError(err)
	case moved && len(m.Spec.Disks) == 0:
		return m, halfMoved(ref)
	case moved && m.Spec.Disks[0].Name != ref.Name, !moved && uid != "" && uid != m.lineage.mark(m.UID):
		return m, workload.ErrReplaced
	}
	return m, nil
}

// checkNotMoving believes that a VM of neither kind is gone only if its Service is too.
func (p *Platform) checkNotMoving(ctx context.Context, ref workload.Ref) error {
	for _, kind := range []kube.Resource{virtualMachines, vmInstances} {
		if services, err := p.services.Of(ctx, ref.Namespace, releaseOf(kind, ref.Name)); err != nil || len(services) > 0 {
			return cmp.Or(err, halfMoved(ref))
		}
	}
	return workload.ErrGone
}

func halfMoved(ref workload.Ref) error {
	return fmt.Errorf("an upgrade of Cozystack has taken VirtualMachine away, and VMInstance %s does not show the VM that it became. "+
		"The VM stays in the state. Ask the platform's operator whether the migration has finished", ref)
}

// ReadVM implements workload.VMPlatform.
func (p *Platform) ReadVM(ctx context.Context, ref workload.Ref, uid types.UID) (workload.VM, error) {
	m, err := p.findVM(ctx, ref, uid)
	if err != nil {
		return workload.VM{}, err
	}
	return p.read(ctx, m)
}

func (p *Platform) read(ctx context.Context, m stored) (workload.VM, error) {
	vm := m.describe()
	guest, err := p.guests.Of(ctx, m.Namespace, m.release())
	if err != nil {
		return vm, err
	}
	vm.Running, vm.Status = m.shouldRun(guest), m.status(guest)
	if vm.External.Enabled() {
		services, err := p.services.Of(ctx, m.Namespace, m.release())
		if err != nil {
			return vm, err
		}
		vm.Status.ExternalAddress = platform.ExternalAddress(services...)
	}
	if vm.Status.Notices, err = p.portNotices(ctx, m.generation, vm); err != nil {
		return vm, err
	}
	vm.Volumes = m.systemVolume()
	return vm, p.disks.Read(ctx, &vm, m.attachments())
}

// draft returns the object of a new VM, and its disks unless it has only a system disk.
func (p *Platform) draft(g generation, vm workload.VM) (stored, platform.Attachments) {
	var m stored
	var disks platform.Attachments
	object := &machine{}
	object.Namespace, object.Name = vm.Namespace, vm.Name
	if boot := &vm.BootDisk; g.virtualMachines && fitsVirtualMachine(vm) {
		m = p.kindOf(g, asVirtualMachine.mark("")).at(object)
		m.Spec.SystemDisk = systemDisk{boot.Image, storage{platform.DefaultDiskSize, cmp.Or(boot.StorageClass, defaultStorageClass)}}
	} else {
		m, disks = p.kindOf(g, "").at(object), platform.NewAttachments(vm)
		m.attach(disks)
	}
	m.set(workload.VM{}, vm)
	return m, disks
}

// CreateVM implements workload.VMPlatform. The disks come first, as Helm cannot render a VM without them.
func (p *Platform) CreateVM(ctx context.Context, vm workload.VM, _ workload.Placement) (workload.VM, error) {
	g, err := p.generation(ctx)
	if err != nil {
		return vm, err
	}
	if other, err := p.findVM(ctx, vm.Ref, ""); !errors.Is(err, workload.ErrGone) {
		return vm, cmp.Or(err, fmt.Errorf("%s %s: %w", other.api.Kind, vm.Ref, workload.ErrExists))
	}
	if vm, err = p.disks.NameBootDisk(ctx, vmWithDefaults(p.disks.Resolve(ctx, vm), g)); err != nil {
		return vm, err
	}
	if _, err := p.checkShape(ctx, workload.VMChanges(workload.VM{}, vm), vm); err != nil {
		return vm, err
	}
	m, disks := p.draft(g, vm)
	made, err := p.disks.Prepare(ctx, workload.VM{}, vm, nil, disks)
	if err != nil {
		return vm, p.disks.Abandon(ctx, vm, made, err)
	}
	object, err := create(ctx, m.api, m.machine)
	if object == nil {
		return vm, p.disks.Abandon(ctx, vm, made, err)
	}
	m = m.at(object)
	vm.UID, vm.Volumes = m.lineage.mark(m.UID), m.systemVolume()
	if m.isVirtualMachine() {
		vm.BootDisk = m.describe().BootDisk
	}
	return vm, cmp.Or(err, p.disks.Read(ctx, &vm, disks))
}

// DeleteVM implements workload.VMPlatform.
func (p *Platform) DeleteVM(ctx context.Context, vm workload.VM, observe workload.Observer) error {
	m, err := p.findVM(kube.WithoutCache(ctx), vm.Ref, vm.UID)
	var disks platform.Attachments
	switch {
	case errors.Is(err, workload.ErrReplaced):
		return nil
	case errors.Is(err, workload.ErrGone):
		disks, err = p.orphans(ctx, vm)
	case err == nil && m.isVirtualMachine() && vm.BootDisk.Keep:
		return fmt.Errorf("its disk %s must be kept, as something else uses it or the plan did not name it, and Cozystack deletes a VirtualMachine's disk with it. "+
			"Stop what uses the disk, or remove this resource in a plan of its own", m.release())
	case err == nil:
		// This VM's Service may be all that shows its successor that ports are filtered, so the answer is remembered first.
		if _, err := p.portNotices(ctx, m.generation, vm); err != nil {
			return err
		}
		disks, err = m.attachments(), p.uninstall(ctx, m, observe)
	}
	if err != nil {
		return err
	}
	if err := platform.AwaitGone(ctx, p.guests, vm.Namespace, releaseOf(m.api.Resource, vm.Name), observe); err != nil {
		return err
	}
	return p.disks.Retire(ctx, vm, disks, nil, observe)
}

// Leftovers implements workload.LeftoverFinder. The API stores no owner references, so nothing else deletes a VM's disks.
func (p *Platform) Leftovers(ctx context.Context, vm workload.VM) (names []string, err error) {
	orphans, err := p.orphans(ctx, vm)
	for _, a := range orphans {
		names = append(names, vmDisks.Kind+" "+a.Disk)
	}
	return names, err
}

// orphans is Disks.Orphans without the disks that something else now uses.
func (p *Platform) orphans(ctx context.Context, vm workload.VM) (platform.Attachments, error) {
	orphans, err := p.disks.Orphans(ctx, vm)
	if len(orphans) == 0 {
		return nil, err
	}
	users, err := p.DiskUsers(ctx, vm.Ref)
	if err != nil {
		return nil, err
	}
	inUse := func(a platform.Attachment) bool { return len(users[releaseOf(vmDisks, a.Disk)]) > 0 }
	return slices.DeleteFunc(orphans, inUse), nil
}

// uninstall deletes a VM. If someone changed it a moment before, the release
// lacked Flux's finalizer and all that it rendered is still there. Flux takes
// that up again under a new object of the same name, which can then be deleted.
func (p *Platform) uninstall(ctx context.Context, m stored, observe workload.Observer) error {
	verbatim, _, err := kube.For[*app[json.RawMessage]](p.client, m.api.Resource).Find(ctx, m.Namespace, m.Name)
	if err == nil {
		err = remove(ctx, m.api, m, observe)
	}
	if err != nil || verbatim == nil {
		return err
	}
	services, err := p.services.Fresh(ctx, m.Namespace, m.release())
	if err != nil || !slices.ContainsFunc(services, func(s *corev1.Service) bool { return s.DeletionTimestamp == nil }) {
		return err
	}
	again := &app[json.RawMessage]{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Labels: m.Labels}, Spec: verbatim.Spec}
	if again, err = create(ctx, kube.For[*app[json.RawMessage]](p.client, m.api.Resource), again); err != nil {
		return fmt.Errorf("taking up Helm release %s, which was deleted without being uninstalled: %w", m.release(), err)
	}
	return remove(ctx, m.api, again, observe)
}
