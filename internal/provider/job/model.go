package job

import (
	"math"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"k8s.io/apimachinery/pkg/api/resource"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Model is a job as Terraform holds it.
type Model struct {
	Name             types.String               `tfsdk:"name"`
	Namespace        types.String               `tfsdk:"namespace"`
	Image            types.String               `tfsdk:"image"`
	Command          []string                   `tfsdk:"command"`
	Args             []string                   `tfsdk:"args"`
	WorkingDir       types.String               `tfsdk:"working_dir"`
	Env              map[string]string          `tfsdk:"env"`
	EnvFromSecrets   []string                   `tfsdk:"env_from_secrets"`
	GPUs             map[string]int64           `tfsdk:"gpus"`
	CPU              types.Float64              `tfsdk:"cpu"`
	Memory           types.String               `tfsdk:"memory"`
	ShmSize          types.String               `tfsdk:"shm_size"`
	Volumes          map[string]jobVolumeModel  `tfsdk:"volumes"`
	Parallelism      types.Int64                `tfsdk:"parallelism"`
	Retries          types.Int64                `tfsdk:"retries"`
	ImagePullSecrets []string                   `tfsdk:"image_pull_secrets"`
	ServiceAccount   types.String               `tfsdk:"service_account"`
	RuntimeClass     types.String               `tfsdk:"runtime_class"`
	NodeSelector     map[string]string          `tfsdk:"node_selector"`
	Tolerations      []tfschema.TolerationModel `tfsdk:"tolerations"`
	Triggers         map[string]string          `tfsdk:"triggers"`

	Labels        map[string]string `tfsdk:"labels"`
	TTLSeconds    types.Int64       `tfsdk:"ttl_seconds_after_finished"`
	Wait          types.Bool        `tfsdk:"wait"`
	CapacityCheck types.String      `tfsdk:"capacity_check"`
	Timeouts      timeouts.Value    `tfsdk:"timeouts"`

	Owner     types.String `tfsdk:"owner"`
	UID       types.String `tfsdk:"uid"`
	Status    types.String `tfsdk:"status"`
	Succeeded types.Bool   `tfsdk:"succeeded"`
	Logs      types.String `tfsdk:"logs"`
}

type jobVolumeModel struct {
	MountPath types.String `tfsdk:"mount_path"`
	SubPath   types.String `tfsdk:"sub_path"`
	PVC       types.String `tfsdk:"pvc"`
	ConfigMap types.String `tfsdk:"config_map"`
	Secret    types.String `tfsdk:"secret"`
	ReadOnly  types.Bool   `tfsdk:"read_only"`
}

// job narrows numbers that the schema has bounded.
func (m *Model) job() job.Job {
	j := job.Job{
		Ref: workload.Ref{Namespace: m.Namespace.ValueString(), Name: m.Name.ValueString()},
		UID: k8stypes.UID(m.UID.ValueString()), Owner: m.Owner.ValueString(), State: job.State(m.Status.ValueString()),
		Image: m.Image.ValueString(), Command: m.Command, Args: m.Args, WorkingDir: m.WorkingDir.ValueString(), Env: m.Env, EnvSecrets: m.EnvFromSecrets,
		GPUs: tfschema.GPUsOf(m.GPUs), CPU: *resource.NewMilliQuantity(int64(math.Round(m.CPU.ValueFloat64()*1000)), resource.DecimalSI),
		Memory: tfschema.QuantityOf(m.Memory), ShmSize: tfschema.QuantityOf(m.ShmSize), Volumes: map[string]job.Volume{},
		Parallelism: int32(m.Parallelism.ValueInt64()), Retries: int32(m.Retries.ValueInt64()),
		ImagePullSecrets: m.ImagePullSecrets, ServiceAccount: m.ServiceAccount.ValueString(), RuntimeClass: m.RuntimeClass.ValueString(),
		NodeSelector: m.NodeSelector, Tolerations: tfschema.TolerationsOf(m.Tolerations), Labels: m.Labels,
	}
	if !m.TTLSeconds.IsNull() {
		j.TTLSeconds = new(int32(m.TTLSeconds.ValueInt64()))
	}
	for name, v := range m.Volumes {
		j.Volumes[name] = job.Volume{
			MountPath: v.MountPath.ValueString(), SubPath: v.SubPath.ValueString(), ReadOnly: v.ReadOnly.ValueBool(),
			PVC: v.PVC.ValueString(), ConfigMap: v.ConfigMap.ValueString(), Secret: v.Secret.ValueString(),
		}
	}
	return j
}

// importRun fills in what the job runs. Only an import does: no one can edit a
// Job's pods, so a later difference is a webhook's, and would run the job at every apply.
func (m *Model) importRun(live job.Job) {
	m.Image, m.Command, m.Args, m.WorkingDir = types.StringValue(live.Image), live.Command, live.Args, tfschema.StringOrNull(live.WorkingDir)
	m.Env, m.EnvFromSecrets, m.GPUs = live.Env, live.EnvSecrets, live.GPUs
	m.Memory, m.ShmSize = tfschema.RefreshQuantity(m.Memory, live.Memory), tfschema.RefreshQuantity(m.ShmSize, live.ShmSize)
	if !live.CPU.IsZero() {
		m.CPU = types.Float64Value(float64(live.CPU.MilliValue()) / 1000)
	}
	m.Parallelism, m.Retries = types.Int64Value(int64(live.Parallelism)), types.Int64Value(int64(live.Retries))
	m.ImagePullSecrets, m.ServiceAccount, m.RuntimeClass = live.ImagePullSecrets, tfschema.StringOrNull(live.ServiceAccount), tfschema.StringOrNull(live.RuntimeClass)
	m.NodeSelector, m.Tolerations = live.NodeSelector, tfschema.TolerationModels(live.Tolerations)
	m.Volumes = map[string]jobVolumeModel{}
	for name, v := range live.Volumes {
		m.Volumes[name] = jobVolumeModel{
			MountPath: types.StringValue(v.MountPath), SubPath: tfschema.StringOrNull(v.SubPath), ReadOnly: tfschema.RefreshBool(types.BoolNull(), v.ReadOnly),
			PVC: tfschema.StringOrNull(v.PVC), ConfigMap: tfschema.StringOrNull(v.ConfigMap), Secret: tfschema.StringOrNull(v.Secret),
		}
	}
}

func (m *Model) setTTL(seconds *int32) {
	m.TTLSeconds = types.Int64Null()
	if seconds != nil {
		m.TTLSeconds = types.Int64Value(int64(*seconds))
	}
}

func (m *Model) setState(state job.State) {
	m.Status, m.Succeeded = types.StringValue(string(state)), types.BoolValue(state == job.Succeeded)
}
