package pool

import (
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/types"
	corev1 "k8s.io/api/core/v1"
	k8stypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Model is a pool as Terraform holds it.
type Model struct {
	Name         types.String `tfsdk:"name"`
	Namespace    types.String `tfsdk:"namespace"`
	Cluster      types.String `tfsdk:"cluster"`
	Platform     types.String `tfsdk:"platform"`
	InfraCluster types.String `tfsdk:"infra_cluster"`

	Replicas    types.Int64       `tfsdk:"replicas"`
	Autoscaling *autoscalingModel `tfsdk:"autoscaling"`

	GPUs         map[string]int64  `tfsdk:"gpus"`
	InstanceType types.String      `tfsdk:"instance_type"`
	CPU          types.Int64       `tfsdk:"cpu"`
	Memory       types.String      `tfsdk:"memory"`
	Disk         *poolDiskModel    `tfsdk:"disk"`
	Networks     []string          `tfsdk:"networks"`
	NodeSelector map[string]string `tfsdk:"node_selector"`

	NodeLabels   map[string]string `tfsdk:"node_labels"`
	Taints       []taintModel      `tfsdk:"taints"`
	Rollout      *rolloutModel     `tfsdk:"rollout"`
	DrainTimeout types.String      `tfsdk:"drain_timeout"`
	UpdatePolicy types.String      `tfsdk:"update_policy"`

	HyperShift *hyperShiftModel    `tfsdk:"hypershift"`
	Cozystack  *cozystackPoolModel `tfsdk:"cozystack"`
	ClusterAPI *clusterAPIModel    `tfsdk:"cluster_api"`

	Wait          types.Bool     `tfsdk:"wait"`
	CapacityCheck types.String   `tfsdk:"capacity_check"`
	Timeouts      timeouts.Value `tfsdk:"timeouts"`

	ID                types.String      `tfsdk:"id"`
	UID               types.String      `tfsdk:"uid"`
	Owner             types.String      `tfsdk:"owner"`
	GuestNodeSelector map[string]string `tfsdk:"guest_node_selector"`
}

type autoscalingModel struct {
	Min types.Int64 `tfsdk:"min"`
	Max types.Int64 `tfsdk:"max"`
}

type poolDiskModel struct {
	Size         types.String `tfsdk:"size"`
	StorageClass types.String `tfsdk:"storage_class"`
	Image        types.String `tfsdk:"image"`
}

type taintModel struct {
	Key    types.String `tfsdk:"key"`
	Value  types.String `tfsdk:"value"`
	Effect types.String `tfsdk:"effect"`
}

type rolloutModel struct {
	MaxSurge       types.String `tfsdk:"max_surge"`
	MaxUnavailable types.String `tfsdk:"max_unavailable"`
}

type hyperShiftModel struct {
	ReleaseImage         types.String `tfsdk:"release_image"`
	UpgradeType          types.String `tfsdk:"upgrade_type"`
	AutoRepair           types.Bool   `tfsdk:"auto_repair"`
	GuaranteedResources  types.Bool   `tfsdk:"guaranteed_resources"`
	AttachDefaultNetwork types.Bool   `tfsdk:"attach_default_network"`
	VolumeDetachTimeout  types.String `tfsdk:"volume_detach_timeout"`
	Config               []string     `tfsdk:"config"`
	TuningConfig         []string     `tfsdk:"tuning_config"`
}

type cozystackPoolModel struct {
	GPUOperator types.Bool `tfsdk:"gpu_operator"`
	Roles       []string   `tfsdk:"roles"`
}

type clusterAPIModel struct {
	BootstrapTemplate types.String    `tfsdk:"bootstrap_template"`
	Version           types.String    `tfsdk:"version"`
	FailureDomain     types.String    `tfsdk:"failure_domain"`
	GuestGPUResource  types.String    `tfsdk:"guest_gpu_resource"`
	OpenStack         *openStackModel `tfsdk:"openstack"`
}

type openStackModel struct {
	Flavor         types.String `tfsdk:"flavor"`
	Image          types.String `tfsdk:"image"`
	SSHKey         types.String `tfsdk:"ssh_key"`
	Network        types.String `tfsdk:"network"`
	Subnet         types.String `tfsdk:"subnet"`
	SecurityGroups []string     `tfsdk:"security_groups"`
}

func (m *Model) ref() workload.PoolRef {
	return workload.PoolRef{Namespace: m.Namespace.ValueString(), Cluster: m.Cluster.ValueString(), Name: m.Name.ValueString()}
}

func (m *Model) uid() k8stypes.UID { return k8stypes.UID(m.UID.ValueString()) }

func (m *Model) pool() workload.Pool {
	autoscaling, disk, cozystack := tfschema.ContentOf(m.Autoscaling), tfschema.ContentOf(m.Disk), tfschema.ContentOf(m.Cozystack)
	pool := workload.Pool{
		PoolRef:      m.ref(),
		UID:          m.uid(),
		Owner:        m.Owner.ValueString(),
		Replicas:     int(m.Replicas.ValueInt64()),
		Autoscaling:  workload.Autoscaling{Min: int(autoscaling.Min.ValueInt64()), Max: int(autoscaling.Max.ValueInt64())},
		GPUs:         tfschema.GPUsOf(m.GPUs),
		InstanceType: m.InstanceType.ValueString(),
		CPU:          m.CPU.ValueInt64(),
		Memory:       tfschema.QuantityOf(m.Memory),
		Disk:         workload.PoolDisk{Size: tfschema.QuantityOf(disk.Size), StorageClass: disk.StorageClass.ValueString(), Image: disk.Image.ValueString()},
		Networks:     m.Networks,
		NodeSelector: m.NodeSelector,
		NodeLabels:   m.NodeLabels,
		Taints:       taintsOf(m.Taints),
		DrainTimeout: durationOf(m.DrainTimeout),
		HyperShift:   tfschema.ContentOf(m.HyperShift).settings(),
		Cozystack:    workload.CozystackPool{GPUOperator: cozystack.GPUOperator.ValueBool(), Roles: cozystack.Roles},
		ClusterAPI:   tfschema.ContentOf(m.ClusterAPI).settings(),
	}
	if m.Rollout != nil {
		pool.Rollout = workload.Rollout{MaxSurge: intstr.Parse(m.Rollout.MaxSurge.ValueString()), MaxUnavailable: intstr.Parse(m.Rollout.MaxUnavailable.ValueString())}
	}
	return pool
}

// refresh takes the live values, in the model's own spelling wherever they mean the same.
func (m *Model) refresh(platform string, live workload.Pool) {
	m.Platform, m.Owner, m.GuestNodeSelector = types.StringValue(platform), tfschema.StringOrNull(live.Owner), live.Status.GuestSelector
	m.ID, m.UID = types.StringValue(live.String()), types.StringValue(string(live.UID))
	m.refreshSize(live)
	m.GPUs = tfschema.RefreshGPUs(m.GPUs, live.GPUs)
	m.InstanceType, m.CPU, m.Memory = tfschema.StringOrNull(live.InstanceType), tfschema.Int64OrNull(live.CPU), tfschema.RefreshQuantity(m.Memory, live.Memory)
	disk := tfschema.ContentOf(m.Disk)
	m.Disk = &poolDiskModel{
		Size:         tfschema.RefreshQuantity(disk.Size, live.Disk.Size),
		StorageClass: tfschema.RefreshString(disk.StorageClass, live.Disk.StorageClass),
		Image:        tfschema.RefreshString(disk.Image, live.Disk.Image),
	}
	m.Networks, m.NodeSelector, m.NodeLabels = live.Networks, live.NodeSelector, live.NodeLabels
	m.Taints = refreshTaints(m.Taints, live.Taints)
	m.DrainTimeout = refreshDuration(m.DrainTimeout, live.DrainTimeout)
	m.Rollout = nil
	if live.Rollout != (workload.Rollout{}) {
		m.Rollout = &rolloutModel{MaxSurge: types.StringValue(live.Rollout.MaxSurge.String()), MaxUnavailable: types.StringValue(live.Rollout.MaxUnavailable.String())}
	}
	switch platform {
	case "hypershift":
		m.HyperShift = tfschema.ContentOf(m.HyperShift).refreshed(live.HyperShift)
	case "cozystack":
		m.Cozystack = tfschema.ContentOf(m.Cozystack).refreshed(live.Cozystack)
	case "cluster_api":
		m.ClusterAPI = tfschema.ContentOf(m.ClusterAPI).refreshed(live.ClusterAPI)
	}
}

// refreshSize takes equal bounds and a fixed size as the same.
func (m *Model) refreshSize(live workload.Pool) {
	least, most := live.Bounds()
	if live.Autoscaling.Enabled() || (m.Autoscaling != nil && m.pool().Autoscaling == workload.Autoscaling{Min: least, Max: most}) {
		m.Replicas, m.Autoscaling = types.Int64Null(), &autoscalingModel{Min: types.Int64Value(int64(least)), Max: types.Int64Value(int64(most))}
	} else {
		m.Replicas, m.Autoscaling = types.Int64Value(int64(live.Replicas)), nil
	}
}

func (m hyperShiftModel) settings() workload.HyperShiftPool {
	return workload.HyperShiftPool{
		ReleaseImage:         m.ReleaseImage.ValueString(),
		UpgradeType:          m.UpgradeType.ValueString(),
		AutoRepair:           m.AutoRepair.ValueBool(),
		GuaranteedResources:  m.GuaranteedResources.ValueBool(),
		DetachDefaultNetwork: m.AttachDefaultNetwork.Equal(types.BoolValue(false)),
		VolumeDetachTimeout:  durationOf(m.VolumeDetachTimeout),
		Config:               m.Config,
		TuningConfig:         m.TuningConfig,
	}
}

func (m hyperShiftModel) refreshed(live workload.HyperShiftPool) *hyperShiftModel {
	return &hyperShiftModel{
		ReleaseImage:         tfschema.StringOrNull(live.ReleaseImage),
		UpgradeType:          tfschema.StringOrNull(live.UpgradeType),
		AutoRepair:           types.BoolValue(live.AutoRepair),
		GuaranteedResources:  types.BoolValue(live.GuaranteedResources),
		AttachDefaultNetwork: types.BoolValue(!live.DetachDefaultNetwork),
		VolumeDetachTimeout:  refreshDuration(m.VolumeDetachTimeout, live.VolumeDetachTimeout),
		Config:               live.Config,
		TuningConfig:         live.TuningConfig,
	}
}

// refreshed leaves a false alone, as that does not ask for the add-on to be off.
func (m cozystackPoolModel) refreshed(live workload.CozystackPool) *cozystackPoolModel {
	m.Roles = live.Roles
	if m.GPUOperator.ValueBool() || m.GPUOperator.IsNull() && live.GPUOperator {
		m.GPUOperator = types.BoolValue(live.GPUOperator)
	}
	return &m
}

func (m clusterAPIModel) settings() workload.ClusterAPIPool {
	machine := tfschema.ContentOf(m.OpenStack)
	settings := workload.ClusterAPIPool{
		BootstrapTemplate: strings.TrimPrefix(m.BootstrapTemplate.ValueString(), workload.DefaultBootstrapKind+"/"),
		FailureDomain:     m.FailureDomain.ValueString(),
		GuestGPUResource:  m.GuestGPUResource.ValueString(),
		OpenStack: workload.OpenStackMachine{
			Flavor: machine.Flavor.ValueString(), Image: machine.Image.ValueString(), SSHKey: machine.SSHKey.ValueString(),
			Network: machine.Network.ValueString(), Subnet: machine.Subnet.ValueString(), SecurityGroups: machine.SecurityGroups,
		},
	}
	if version := m.Version.ValueString(); version != "" {
		settings.Version = "v" + strings.TrimPrefix(version, "v")
	}
	return settings
}

func (m clusterAPIModel) refreshed(live workload.ClusterAPIPool) *clusterAPIModel {
	meant := m.settings()
	if meant.BootstrapTemplate != live.BootstrapTemplate {
		m.BootstrapTemplate = tfschema.StringOrNull(live.BootstrapTemplate)
	}
	if meant.Version != live.Version {
		m.Version = tfschema.StringOrNull(live.Version)
	}
	m.FailureDomain, m.GuestGPUResource = tfschema.RefreshString(m.FailureDomain, live.FailureDomain), tfschema.StringOrNull(live.GuestGPUResource)
	prior, machine := tfschema.ContentOf(m.OpenStack), live.OpenStack
	m.OpenStack = nil
	if machine.Flavor != "" {
		m.OpenStack = &openStackModel{
			Flavor: types.StringValue(machine.Flavor), Image: tfschema.RefreshString(prior.Image, machine.Image), SSHKey: tfschema.RefreshString(prior.SSHKey, machine.SSHKey),
			Network: tfschema.RefreshString(prior.Network, machine.Network), Subnet: tfschema.RefreshString(prior.Subnet, machine.Subnet), SecurityGroups: machine.SecurityGroups,
		}
	}
	return &m
}

func taintsOf(models []taintModel) (taints []corev1.Taint) {
	for _, m := range models {
		taints = append(taints, corev1.Taint{Key: m.Key.ValueString(), Value: m.Value.ValueString(), Effect: corev1.TaintEffect(m.Effect.ValueString())})
	}
	return taints
}

func refreshTaints(prior []taintModel, live []corev1.Taint) (models []taintModel) {
	if slices.Equal(taintsOf(prior), live) {
		return prior
	}
	for _, taint := range live {
		models = append(models, taintModel{Key: types.StringValue(taint.Key), Value: tfschema.StringOrNull(taint.Value), Effect: types.StringValue(string(taint.Effect))})
	}
	return models
}

// durationOf is zero for null and for "". Anything else has passed a validator.
func durationOf(text types.String) time.Duration {
	duration, _ := time.ParseDuration(text.ValueString())
	return duration
}

func refreshDuration(prior types.String, live time.Duration) types.String {
	if durationOf(prior) == live {
		return prior
	}
	return types.StringValue(live.String())
}
