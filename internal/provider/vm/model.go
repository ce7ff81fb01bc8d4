package vm

import (
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/types"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Model is a VM as Terraform holds it.
type Model struct {
	Name      types.String `tfsdk:"name"`
	Namespace types.String `tfsdk:"namespace"`
	Platform  types.String `tfsdk:"platform"`

	GPUs            map[string]int64 `tfsdk:"gpus"`
	InstanceType    types.String     `tfsdk:"instance_type"`
	InstanceProfile types.String     `tfsdk:"instance_profile"`
	CPU             types.Int64      `tfsdk:"cpu"`
	Memory          types.String     `tfsdk:"memory"`
	DedicatedCPUs   types.Bool       `tfsdk:"dedicated_cpus"`
	Hugepages       types.String     `tfsdk:"hugepages"`
	Firmware        types.String     `tfsdk:"firmware"`

	BootDisk  *bootDiskModel           `tfsdk:"boot_disk"`
	DataDisks map[string]dataDiskModel `tfsdk:"data_disks"`

	CloudInit          types.String `tfsdk:"cloud_init"`
	CloudInitWriteOnly types.String `tfsdk:"cloud_init_wo"`
	CloudInitVersion   types.Int64  `tfsdk:"cloud_init_wo_version"`
	SSHKeys            []string     `tfsdk:"ssh_keys"`
	SSHUser            types.String `tfsdk:"ssh_user"`

	Networks []string       `tfsdk:"networks"`
	External *externalModel `tfsdk:"external"`

	Running          types.Bool                 `tfsdk:"running"`
	NodeSelector     map[string]string          `tfsdk:"node_selector"`
	Tolerations      []tfschema.TolerationModel `tfsdk:"tolerations"`
	EvictionStrategy types.String               `tfsdk:"eviction_strategy"`
	Labels           map[string]string          `tfsdk:"labels"`
	Annotations      map[string]string          `tfsdk:"annotations"`

	UpdatePolicy       types.String   `tfsdk:"update_policy"`
	RestartTrigger     types.String   `tfsdk:"restart_trigger"`
	Placement          types.String   `tfsdk:"placement"`
	Wait               types.Bool     `tfsdk:"wait"`
	DeletionProtection types.Bool     `tfsdk:"deletion_protection"`
	CapacityCheck      types.String   `tfsdk:"capacity_check"`
	Timeouts           timeouts.Value `tfsdk:"timeouts"`

	ID              types.String      `tfsdk:"id"`
	UID             types.String      `tfsdk:"uid"`
	Owner           types.String      `tfsdk:"owner"`
	Status          types.String      `tfsdk:"status"`
	Node            types.String      `tfsdk:"node"`
	IPAddresses     []string          `tfsdk:"ip_addresses"`
	ExternalAddress types.String      `tfsdk:"external_address"`
	RestartRequired types.Bool        `tfsdk:"restart_required"`
	VolumeNames     map[string]string `tfsdk:"volume_names"`
}

type bootDiskModel struct {
	Image        types.String `tfsdk:"image"`
	DataSource   types.String `tfsdk:"data_source"`
	ClonePVC     types.String `tfsdk:"clone_pvc"`
	PVC          types.String `tfsdk:"pvc"`
	Size         types.String `tfsdk:"size"`
	StorageClass types.String `tfsdk:"storage_class"`
	Ephemeral    types.Bool   `tfsdk:"ephemeral"`
	DeleteWithVM types.Bool   `tfsdk:"delete_with_vm"`
}

type dataDiskModel struct {
	Size         types.String `tfsdk:"size"`
	PVC          types.String `tfsdk:"pvc"`
	StorageClass types.String `tfsdk:"storage_class"`
	ReadOnly     types.Bool   `tfsdk:"read_only"`
	DeleteWithVM types.Bool   `tfsdk:"delete_with_vm"`
}

type externalModel struct {
	Ports        []int32    `tfsdk:"ports"`
	WholeIP      types.Bool `tfsdk:"whole_ip"`
	SourceRanges []string   `tfsdk:"source_ranges"`
}

// userDataOf takes a text that has passed checkCloudInit, or that a platform has stored.
func userDataOf(text string) string {
	if decoded, err := workload.DecodeUserData(text); err == nil {
		return decoded
	}
	return text
}

// sshKeysOf gives one key to an entry, however a file spaces or ends its lines.
func sshKeysOf(entries []string) (keys []string) {
	for _, entry := range entries {
		for line := range strings.Lines(strings.TrimPrefix(entry, workload.ByteOrderMark)) {
			line = strings.TrimSpace(line)
			if line != "" && !strings.HasPrefix(line, "#") {
				keys = append(keys, line)
			}
		}
	}
	return keys
}

// namer takes the model of a VM that exists, and so has a platform.
func (m *Model) namer() workload.VolumeNamer {
	return connection.UnconnectedVMPlatform(m.Platform.ValueString())
}

func (m *Model) ref() workload.Ref {
	return workload.Ref{Namespace: m.Namespace.ValueString(), Name: m.Name.ValueString()}
}

func (m *Model) vm() workload.VM {
	vm := workload.VM{
		Ref:              m.ref(),
		UID:              k8stypes.UID(m.UID.ValueString()),
		Owner:            m.Owner.ValueString(),
		GPUs:             tfschema.GPUsOf(m.GPUs),
		InstanceType:     m.InstanceType.ValueString(),
		InstanceProfile:  m.InstanceProfile.ValueString(),
		CPU:              m.CPU.ValueInt64(),
		Memory:           tfschema.QuantityOf(m.Memory),
		DedicatedCPUs:    m.DedicatedCPUs.ValueBool(),
		Hugepages:        tfschema.QuantityOf(m.Hugepages),
		Firmware:         m.Firmware.ValueString(),
		BootDisk:         m.BootDisk.disk(m.Namespace.ValueString()),
		DataDisks:        map[string]workload.DataDisk{},
		Volumes:          volumesOf(m.VolumeNames),
		CloudInit:        workload.CloudInit{UserData: userDataOf(m.CloudInit.ValueString()), WriteOnly: !m.CloudInitVersion.IsNull()},
		SSHKeys:          sshKeysOf(m.SSHKeys),
		SSHUser:          m.SSHUser.ValueString(),
		Networks:         m.Networks,
		External:         m.External.external(),
		Running:          m.Running.ValueBool(),
		NodeSelector:     m.NodeSelector,
		Tolerations:      tfschema.TolerationsOf(m.Tolerations),
		EvictionStrategy: m.EvictionStrategy.ValueString(),
		Labels:           m.Labels,
		Annotations:      m.Annotations,
	}
	for name, disk := range m.DataDisks {
		vm.DataDisks[name] = workload.DataDisk{
			PVC: disk.PVC.ValueString(), Size: tfschema.QuantityOf(disk.Size), StorageClass: disk.StorageClass.ValueString(),
			ReadOnly: disk.ReadOnly.ValueBool(), DeleteWithVM: disk.DeleteWithVM.ValueBool(),
		}
	}
	return vm
}

func (m *bootDiskModel) disk(namespace string) workload.BootDisk {
	if m == nil {
		return workload.BootDisk{}
	}
	return workload.BootDisk{
		BootSource: workload.BootSource{
			Image: m.Image.ValueString(), PVC: m.PVC.ValueString(),
			DataSource: workload.Qualify(m.DataSource.ValueString(), namespace), ClonePVC: workload.Qualify(m.ClonePVC.ValueString(), namespace),
		},
		Size: tfschema.QuantityOf(m.Size), StorageClass: m.StorageClass.ValueString(), Ephemeral: m.Ephemeral.ValueBool(),
		Keep: m.asksToKeep() && m.PVC.ValueString() == "" && !m.Ephemeral.ValueBool(),
	}
}

func (m *bootDiskModel) asksToKeep() bool {
	return m != nil && m.DeleteWithVM.Equal(types.BoolValue(false))
}

func (m *externalModel) external() workload.External {
	if m == nil || (len(m.Ports) == 0 && !m.WholeIP.ValueBool()) {
		return workload.External{}
	}
	return workload.External{Ports: slices.Sorted(slices.Values(m.Ports)), WholeIP: m.WholeIP.ValueBool(), SourceRanges: m.SourceRanges}
}

// refresh takes the live VM into the model, keeping each spelling whose value is unchanged.
func (m *Model) refresh(live workload.VM, namer workload.VolumeNamer, s *lifecycle.Session) {
	changes := workload.VMChanges(m.vm(), live)
	m.ID, m.UID, m.Owner = types.StringValue(live.String()), tfschema.StringOrNull(string(live.UID)), tfschema.StringOrNull(live.Owner)

	m.GPUs = tfschema.RefreshGPUs(m.GPUs, live.GPUs)
	m.InstanceType = tfschema.RefreshString(m.InstanceType, live.InstanceType)
	m.InstanceProfile = tfschema.RefreshString(m.InstanceProfile, live.InstanceProfile)
	if changes.Has("cpu") {
		m.CPU = tfschema.Int64OrNull(live.CPU)
	}
	m.Memory = tfschema.RefreshQuantity(m.Memory, live.Memory)
	m.DedicatedCPUs = tfschema.RefreshBool(m.DedicatedCPUs, live.DedicatedCPUs)
	m.Hugepages = tfschema.RefreshQuantity(m.Hugepages, live.Hugepages)
	m.Firmware = tfschema.RefreshString(m.Firmware, live.Firmware)
	m.refreshDisks(live, namer)

	if !m.CloudInitVersion.IsNull() && !live.CloudInit.WriteOnly {
		m.CloudInitVersion = types.Int64Null() // drift, without a look at what is there now
	} else if m.CloudInitVersion.IsNull() && changes.Has("cloud_init") {
		m.CloudInit = tfschema.RefreshString(m.CloudInit, live.CloudInit.UserData)
	}
	if changes.Has("ssh_keys") {
		m.SSHKeys = live.SSHKeys
	}
	// Without keys, the platform has nowhere to store their user.
	if len(live.SSHKeys) > 0 || m.SSHUser.IsNull() {
		m.SSHUser = tfschema.RefreshString(m.SSHUser, live.SSHUser)
	}
	if changes.Has("networks") {
		m.Networks = live.Networks
	}
	if changes.Has("external") {
		m.External = nil
		if external := live.External; external.Enabled() {
			m.External = &externalModel{Ports: external.Ports, WholeIP: tfschema.RefreshBool(types.BoolNull(), external.WholeIP), SourceRanges: external.SourceRanges}
		}
	}

	m.Running = types.BoolValue(live.Running)
	if changes.Has("node_selector") {
		m.NodeSelector = live.NodeSelector
	}
	if changes.Has("tolerations") {
		m.Tolerations = tfschema.TolerationModels(live.Tolerations)
	}
	m.EvictionStrategy = tfschema.RefreshString(m.EvictionStrategy, live.EvictionStrategy)
	m.Labels = tfschema.RefreshKeys(m.Labels, live.Labels, s.IgnoredLabels)
	m.Annotations = tfschema.RefreshKeys(m.Annotations, live.Annotations, s.IgnoredAnnotations)
	m.setStatus(live.Status)
}

func (m *Model) setStatus(status workload.VMStatus) {
	m.Status, m.Node, m.ExternalAddress = tfschema.StringOrNull(status.State), tfschema.StringOrNull(status.Node), tfschema.StringOrNull(status.ExternalAddress)
	m.IPAddresses = append([]string{}, status.IPAddresses...)
	m.RestartRequired = types.BoolValue(status.RestartRequired)
}
