package provider

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/hostdevice"
)

const hostDeviceTimeout = 5 * time.Minute

type hostDeviceModel struct {
	ResourceName types.String   `tfsdk:"resource_name"`
	PCIID        types.String   `tfsdk:"pci_id"`
	MDevName     types.String   `tfsdk:"mdev_name"`
	External     types.Bool     `tfsdk:"external_resource_provider"`
	AllowLockout []string       `tfsdk:"allow_lockout"`
	Timeouts     timeouts.Value `tfsdk:"timeouts"`

	HeldBy types.String `tfsdk:"held_by"`
}

// hostDeviceKind is gpu_host_device.
type hostDeviceKind struct{}

var _ kind[hostDeviceModel] = hostDeviceKind{}

var hostDeviceSettings = []string{"pci_id", "mdev_name", "external_resource_provider"}

func (hostDeviceKind) describe() description {
	return description{
		name: "host_device", timeout: hostDeviceTimeout,
		identity: []identityPart{{"resource_name", "The entry's resource name, such as `nvidia.com/GH100_H100_SXM5_80GB`."}},
	}
}

func (hostDeviceKind) schema(ctx context.Context) schema.Schema {
	const edits = " A change edits the entry, and leaves running VMs alone."
	return schema.Schema{
		MarkdownDescription: "Lets KubeVirt VMs use a device: one entry of `permittedHostDevices`, on the HyperConverged object where there is one, " +
			"and else on the KubeVirt object. Other entries are kept. It takes over an entry that exists, and destroy puts back what it found.",
		Attributes: map[string]schema.Attribute{
			"resource_name": schema.StringAttribute{
				Required: true, Validators: checked(checkDeviceName),
				MarkdownDescription: "The name under which nodes advertise the device and VMs request it. Refer to it in a VM's `gpus`, " +
					"so that the VM is planned after this resource. A change replaces the entry.",
			},
			"pci_id": liveString("The vendor and device, as `lspci -nn` shows them, such as `10de:2330`. "+
				"Unset, it is that of the existing entry, or of the card that `resource_name` stands for."+edits, checkString(checkPCIID)),
			"mdev_name": liveString("The mediated device type of a vGPU, such as `NVIDIA A10-12Q`, in place of `pci_id`. "+
				"Unset, it follows from a `resource_name` such as `nvidia.com/NVIDIA_A10-12Q`."+edits, checkString(checkMDevName)),
			"external_resource_provider": liveBool("Whether another device plugin advertises the device. If not, KubeVirt advertises the matching devices that are bound " +
				"to `vfio-pci`. Unset, it is true where a node already offers the name or NVIDIA's GPU Operator will." + edits),
			"allow_lockout": schema.SetAttribute{
				Optional: true, ElementType: types.StringType,
				MarkdownDescription: "The list's first entry locks out every other device, and is refused if VMs use any. Name those devices here once they have a " +
					"`gpu_host_device` of their own, or may be locked out. A change touches nothing in the cluster.",
			},
			"timeouts": timeoutsAttribute(ctx, hostDeviceTimeout),

			"held_by": computedString("The object that holds the list, such as `KubeVirt kubevirt/kubevirt`."),
		},
	}
}

func checkDeviceName(name string) error {
	if !strings.Contains(name, "/") || len(validation.IsQualifiedName(name)) > 0 {
		return fmt.Errorf(`%.80q is not a resource name. Write a domain, a slash and at most 63 letters, digits, '-', '_' and '.', such as "nvidia.com/AD102GL_L40S"`, name)
	}
	return nil
}

var pciID = regexp.MustCompile(`^[[:xdigit:]]{4}:[[:xdigit:]]{4}$`)

func checkPCIID(id string) error {
	if !pciID.MatchString(id) {
		return fmt.Errorf(`%.40q is not a PCI id. Write the vendor and the device as four hexadecimal digits each, such as "10de:2330", and not the card's address on the bus`, id)
	}
	return nil
}

func checkMDevName(name string) error {
	if name == "" || name != strings.TrimSpace(name) || len(name) > validation.DNS1123SubdomainMaxLength {
		return fmt.Errorf(`%.80q is not the name of a mediated device type, such as "NVIDIA A10-12Q"`, name)
	}
	return nil
}

func (hostDeviceKind) identify(m *hostDeviceModel) []string {
	return []string{m.ResourceName.ValueString()}
}

func (hostDeviceKind) importAs(identity []string, m *hostDeviceModel) error {
	m.ResourceName = types.StringValue(identity[0])
	return checkDeviceName(identity[0])
}

func (hostDeviceKind) validate(config configuration) error {
	return config.conflict("A device is either passed through whole or mediated", "pci_id", "mdev_name")
}

// device is zero for a nil model.
func (m *hostDeviceModel) device() hostdevice.Device {
	if m == nil {
		return hostdevice.Device{}
	}
	return hostdevice.Device{
		ResourceName: m.ResourceName.ValueString(), PCIID: m.PCIID.ValueString(), MDevName: m.MDevName.ValueString(), External: m.External.ValueBool(),
	}
}

func (m *hostDeviceModel) request(config configuration, exists bool) hostdevice.Request {
	request := hostdevice.Request{
		ResourceName: m.ResourceName.ValueString(), PCIID: m.PCIID.ValueString(), MDevName: m.MDevName.ValueString(),
		External: m.External.ValueBoolPointer(), Exists: exists, AllowLockout: m.AllowLockout,
	}
	// Writing one kind of selector drops the other from the state.
	if config.written("pci_id") {
		request.MDevName = ""
	} else if config.written("mdev_name") {
		request.PCIID = ""
	}
	return request
}

func (m *hostDeviceModel) refresh(live hostdevice.Device, heldBy string) {
	if m.device().Selector() != live.Selector() {
		m.PCIID, m.MDevName = stringOrNull(live.PCIID), stringOrNull(live.MDevName)
	}
	m.External, m.HeldBy = types.BoolValue(live.External), types.StringValue(heldBy)
}

func (k hostDeviceKind) plan(ctx context.Context, p *planCall[hostDeviceModel]) error {
	if p.model == nil || len(p.replaceIfChanged("resource_name")) > 0 {
		// The new entry of a replacement comes in a call of its own.
		if p.offline {
			return nil
		}
		supply, notices, err := p.nodeConfig.hostDevices.PlanRestore(ctx, p.prior.device())
		p.notify(notices...)
		return errors.Join(err, p.offer(ctx, supply))
	}
	switch unchanged := p.prior != nil && !slices.ContainsFunc(hostDeviceSettings, p.differs); {
	case unchanged && p.offline:
		return nil
	case unchanged:
		return k.claimEntry(ctx, p, !p.model.External.ValueBool())
	case p.offline || len(p.unknownAmong("resource_name", "allow_lockout"))+len(p.unknownAmong(hostDeviceSettings...)) > 0:
		p.knownAfterApply("pci_id", "mdev_name")
		return p.offerUnknown(ctx, "gpu_host_device")
	}

	request := p.model.request(p.configuration, p.prior != nil)
	request.ResetSelector = slices.Contains(p.deleted, "pci_id") || slices.Contains(p.deleted, "mdev_name")
	request.ResetExternal = slices.Contains(p.deleted, "external_resource_provider")
	plan, err := p.nodeConfig.hostDevices.Plan(ctx, request)
	if err != nil {
		return lockout(err)
	}
	p.notify(plan.Notices...)
	m := p.model
	m.PCIID, m.MDevName = stringOrNull(plan.PCIID), stringOrNull(plan.MDevName)
	m.refresh(plan.Device, plan.HeldBy)
	p.settle("pci_id", "mdev_name")
	if plan.Guessed {
		p.knownAfterApply("external_resource_provider")
	}
	if err := k.claimEntry(ctx, p, plan.Exclusive); err != nil {
		return err
	}
	return p.offer(ctx, plan.Supply)
}

func (hostDeviceKind) claimEntry(ctx context.Context, p *planCall[hostDeviceModel], exclusive bool) error {
	device := p.model.device()
	subjects := []string{"the entry for " + device.ResourceName}
	if exclusive {
		subjects = append(subjects, "the name of the device "+device.Selector())
	}
	return p.claim(ctx, "a gpu_host_device for "+device.ResourceName, subjects...)
}

func lockout(err error) error {
	if stranded, ok := errors.AsType[*hostdevice.LockoutError](err); ok {
		return &problem{"Devices in use would be locked out", stranded.Detail}
	}
	return err
}

func (k hostDeviceKind) create(ctx context.Context, a *applyCall[hostDeviceModel]) error {
	return k.update(ctx, a)
}

func (hostDeviceKind) update(ctx context.Context, a *applyCall[hostDeviceModel]) error {
	if a.model.device() == a.prior.device() {
		return nil
	}
	return lockout(a.nodeConfig.hostDevices.Apply(ctx, a.prior.device(), a.model.request(a.configuration, a.prior != nil), func(plan *hostdevice.Plan) {
		a.model.refresh(plan.Device, plan.HeldBy)
		a.commit()
	}))
}

func (hostDeviceKind) read(ctx context.Context, r *stateCall[hostDeviceModel]) error {
	live, heldBy, err := r.nodeConfig.hostDevices.Read(ctx, r.model.device())
	if errors.Is(err, hostdevice.ErrNoKubeVirt) && !r.importing {
		r.warnAbsent("gpu_host_device "+r.model.ResourceName.ValueString(), err)
		return nil
	}
	if err == nil {
		r.model.refresh(live, heldBy)
	}
	return err
}

func (hostDeviceKind) delete(ctx context.Context, d *stateCall[hostDeviceModel]) error {
	return d.nodeConfig.hostDevices.Restore(ctx, d.model.device())
}
