package node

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
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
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

type hostDeviceKind struct{}

// HostDevice is gpu_host_device.
var HostDevice lifecycle.Kind[hostDeviceModel] = hostDeviceKind{}

var hostDeviceSettings = []string{"pci_id", "mdev_name", "external_resource_provider"}

func (hostDeviceKind) Describe() lifecycle.Description {
	return lifecycle.Description{
		Name: "host_device", Timeout: hostDeviceTimeout,
		Identity: []lifecycle.IdentityPart{{Name: "resource_name", Description: "The entry's resource name, such as `nvidia.com/GH100_H100_SXM5_80GB`."}},
	}
}

func (hostDeviceKind) Schema(ctx context.Context) schema.Schema {
	const edits = " A change edits the entry, and leaves running VMs alone."
	return schema.Schema{
		MarkdownDescription: "Lets KubeVirt VMs use a device: one entry of `permittedHostDevices`, on the HyperConverged object where there is one, " +
			"and else on the KubeVirt object. Other entries are kept. It takes over an entry that exists, and destroy puts back what it found.",
		Attributes: map[string]schema.Attribute{
			"resource_name": schema.StringAttribute{
				Required: true, Validators: tfschema.ValidatedBy(checkDeviceName),
				MarkdownDescription: "The name under which nodes advertise the device and VMs request it. Refer to it in a VM's `gpus`, " +
					"so that the VM is planned after this resource. A change replaces the entry.",
			},
			"pci_id": tfschema.LiveString("The vendor and device, as `lspci -nn` shows them, such as `10de:2330`. "+
				"Unset, it is that of the existing entry, or of the card that `resource_name` stands for."+edits, tfschema.CheckString(checkPCIID)),
			"mdev_name": tfschema.LiveString("The mediated device type of a vGPU, such as `NVIDIA A10-12Q`, in place of `pci_id`. "+
				"Unset, it follows from a `resource_name` such as `nvidia.com/NVIDIA_A10-12Q`."+edits, tfschema.CheckString(checkMDevName)),
			"external_resource_provider": tfschema.LiveBool("Whether another device plugin advertises the device. If not, KubeVirt advertises the matching devices that are bound " +
				"to `vfio-pci`. Unset, it is true where a node already offers the name or NVIDIA's GPU Operator will." + edits),
			"allow_lockout": schema.SetAttribute{
				Optional: true, ElementType: types.StringType,
				MarkdownDescription: "The list's first entry locks out every other device, and is refused if VMs use any. Name those devices here once they have a " +
					"`gpu_host_device` of their own, or may be locked out. A change touches nothing in the cluster.",
			},
			"timeouts": tfschema.TimeoutsAttribute(ctx, hostDeviceTimeout),

			"held_by": tfschema.ComputedString("The object that holds the list, such as `KubeVirt kubevirt/kubevirt`."),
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

func (hostDeviceKind) Identify(m *hostDeviceModel) []string {
	return []string{m.ResourceName.ValueString()}
}

func (hostDeviceKind) ImportAs(identity []string, m *hostDeviceModel) error {
	m.ResourceName = types.StringValue(identity[0])
	return checkDeviceName(identity[0])
}

func (hostDeviceKind) Validate(config tfvalue.Configuration) error {
	return config.Conflict("A device is either passed through whole or mediated", "pci_id", "mdev_name")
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

func (m *hostDeviceModel) request(config tfvalue.Configuration, exists bool) hostdevice.Request {
	request := hostdevice.Request{
		ResourceName: m.ResourceName.ValueString(), PCIID: m.PCIID.ValueString(), MDevName: m.MDevName.ValueString(),
		External: m.External.ValueBoolPointer(), Exists: exists, AllowLockout: m.AllowLockout,
	}
	// Writing one kind of selector drops the other from the state.
	if config.Written("pci_id") {
		request.MDevName = ""
	} else if config.Written("mdev_name") {
		request.PCIID = ""
	}
	return request
}

func (m *hostDeviceModel) refresh(live hostdevice.Device, heldBy string) {
	if m.device().Selector() != live.Selector() {
		m.PCIID, m.MDevName = tfschema.StringOrNull(live.PCIID), tfschema.StringOrNull(live.MDevName)
	}
	m.External, m.HeldBy = types.BoolValue(live.External), types.StringValue(heldBy)
}

func (k hostDeviceKind) Plan(ctx context.Context, p *lifecycle.PlanCall[hostDeviceModel]) error {
	if p.Model == nil || len(p.ReplaceIfChanged("resource_name")) > 0 {
		// The new entry of a replacement comes in a call of its own.
		if p.Offline {
			return nil
		}
		supply, notices, err := p.Cluster.NodeConfig.HostDevices.PlanRestore(ctx, p.Prior.device())
		p.WarnAll(notices...)
		return errors.Join(err, checkOffer(ctx, p.Call, supply))
	}
	switch unchanged := p.Prior != nil && !slices.ContainsFunc(hostDeviceSettings, p.Differs); {
	case unchanged && p.Offline:
		return nil
	case unchanged:
		return k.claimEntry(ctx, p, !p.Model.External.ValueBool())
	case p.Offline || len(p.UnknownAmong("resource_name", "allow_lockout"))+len(p.UnknownAmong(hostDeviceSettings...)) > 0:
		p.KnownAfterApply("pci_id", "mdev_name")
		return checkUnknownOffer(ctx, p.Call, "gpu_host_device")
	}

	request := p.Model.request(p.Configuration, p.Prior != nil)
	request.ResetSelector = slices.Contains(p.Deleted, "pci_id") || slices.Contains(p.Deleted, "mdev_name")
	request.ResetExternal = slices.Contains(p.Deleted, "external_resource_provider")
	plan, err := p.Cluster.NodeConfig.HostDevices.Plan(ctx, request)
	if err != nil {
		return lockout(err)
	}
	p.WarnAll(plan.Notices...)
	m := p.Model
	m.PCIID, m.MDevName = tfschema.StringOrNull(plan.PCIID), tfschema.StringOrNull(plan.MDevName)
	m.refresh(plan.Device, plan.HeldBy)
	p.PlanNull("pci_id", "mdev_name")
	if plan.Guessed {
		p.KnownAfterApply("external_resource_provider")
	}
	if err := k.claimEntry(ctx, p, plan.Exclusive); err != nil {
		return err
	}
	return checkOffer(ctx, p.Call, plan.Supply)
}

func (hostDeviceKind) claimEntry(ctx context.Context, p *lifecycle.PlanCall[hostDeviceModel], exclusive bool) error {
	device := p.Model.device()
	subjects := []string{"the entry for " + device.ResourceName}
	if exclusive {
		subjects = append(subjects, "the name of the device "+device.Selector())
	}
	return p.Claim(ctx, "a gpu_host_device for "+device.ResourceName, subjects...)
}

func lockout(err error) error {
	if stranded, ok := errors.AsType[*hostdevice.LockoutError](err); ok {
		return workload.Refuse("Devices in use would be locked out", stranded.Detail)
	}
	return err
}

func (k hostDeviceKind) Create(ctx context.Context, a *lifecycle.ApplyCall[hostDeviceModel]) error {
	return k.Update(ctx, a)
}

func (hostDeviceKind) Update(ctx context.Context, a *lifecycle.ApplyCall[hostDeviceModel]) error {
	if a.Model.device() == a.Prior.device() {
		return nil
	}
	return lockout(a.Cluster.NodeConfig.HostDevices.Apply(ctx, a.Prior.device(), a.Model.request(a.Configuration, a.Prior != nil), func(plan *hostdevice.Plan) {
		a.Model.refresh(plan.Device, plan.HeldBy)
		a.MarkStored()
	}))
}

func (hostDeviceKind) Read(ctx context.Context, r *lifecycle.StateCall[hostDeviceModel]) error {
	live, heldBy, err := r.Cluster.NodeConfig.HostDevices.Read(ctx, r.Model.device())
	if errors.Is(err, hostdevice.ErrNoKubeVirt) && !r.Importing {
		warnAbsent(r.Call, "gpu_host_device "+r.Model.ResourceName.ValueString(), err)
		return nil
	}
	if err == nil {
		r.Model.refresh(live, heldBy)
	}
	return err
}

func (hostDeviceKind) Delete(ctx context.Context, d *lifecycle.StateCall[hostDeviceModel]) error {
	return d.Cluster.NodeConfig.HostDevices.Restore(ctx, d.Model.device())
}
