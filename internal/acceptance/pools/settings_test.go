package pools_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform/clusterapi"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform/hypershift"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hypershiftsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const nic = "mellanox.com/cx7"

type inspectedPlatform interface {
	workload.PoolPlatform
	workload.PoolInspector
}

// undo makes a pool with the settings that adorn adds, and takes them away. It must then be as if made without them.
func undo(t *testing.T, env *acctest.Env, platform inspectedPlatform, plain workload.Pool, adorn func(*workload.Pool)) workload.Pool {
	t.Helper()
	ctx := t.Context()
	plain.PoolRef, plain.Owner = workload.PoolRef{Namespace: env.Namespace, Cluster: "main", Name: "undone"}, env.Owner
	full := plain
	full.GPUs, full.CPU, full.Memory = map[string]int64{env.GPU: 1}, 4, resource.MustParse("16Gi")
	full.Disk.Size, full.Disk.StorageClass, full.DrainTimeout = resource.MustParse("50Gi"), "fast", time.Minute
	full.NodeLabels, full.Rollout = map[string]string{"node-role.kubernetes.io/gpu": ""}, workload.Rollout{MaxSurge: intstr.FromInt32(2)}
	adorn(&full)
	full, err := platform.CreatePool(ctx, full)
	acctest.Must(t, err)
	wanted, err := platform.PoolDefaults(ctx, plain)
	acctest.Must(t, err)
	_, err = platform.PlanPool(ctx, &full, wanted)
	acctest.Must(t, err)
	_, err = platform.UpdatePool(ctx, full, wanted)
	acctest.Must(t, err)
	undone, err := platform.ReadPool(ctx, full.PoolRef, full.UID)
	env.MustList(workload.PoolChanges(undone, wanted), err)

	plain.Name = "plain"
	fresh, err := platform.CreatePool(ctx, plain)
	env.MustList(workload.PoolChanges(undone, fresh), err)
	lost, err := platform.UnmodelledOfPool(ctx, undone)
	env.MustList(lost, err)
	return undone
}

func TestHyperShiftDefaultsAndUnmodelledSettings(t *testing.T) {
	env := hostedEnv(t)
	platform := hypershift.New(env.ProviderClient())
	live := undo(t, env, platform, workload.Pool{}, func(p *workload.Pool) {
		p.Disk.Image, p.Networks, p.NodeSelector = "docker://example.com/node", []string{"ns/net"}, map[string]string{"rack": "a"}
		p.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		p.HyperShift = workload.HyperShiftPool{
			ReleaseImage: "registry.example.com/ocp-release:4.18.0-x86_64", AutoRepair: true, GuaranteedResources: true,
			DetachDefaultNetwork: true, VolumeDetachTimeout: time.Minute, Config: []string{"a"}, TuningConfig: []string{"b"},
		}
	})
	env.Patch("undone", hypershiftsim.NodePool.Object(), `{"spec": {"platform": {"kubevirt": {
		"rootVolume": {"persistent": {"volumeMode": "Block"}}, "hostDevices": [{"deviceName": "`+nic+`"}]}}}}`)
	lost, err := platform.UnmodelledOfPool(t.Context(), live)
	env.MustList(lost, err, "spec.platform.kubevirt.rootVolume.persistent.volumeMode", "spec.platform.kubevirt.hostDevices[0]")
}

func clusterAPIEnv(t *testing.T, cluster string) (*acctest.Env, *clusterapi.Platform, workload.Pool) {
	t.Parallel()
	env := acctest.Shared(t)
	env.Apply(cluster)
	api := env.ProviderClient()
	plain := workload.Pool{ClusterAPI: workload.ClusterAPIPool{BootstrapTemplate: "main-workers", Version: "v1.33.5"}}
	return env, clusterapi.New(api, launcher.New(api)), plain
}

func TestClusterAPIDefaultsOnKubeVirt(t *testing.T) {
	env, platform, plain := clusterAPIEnv(t, capi.OnKubeVirt("main"))
	plain.Disk.Image = "docker://example.com/node"
	live := undo(t, env, platform, plain, func(p *workload.Pool) {
		p.Networks, p.NodeSelector = []string{"ns/net"}, map[string]string{"rack": "a"}
		p.ClusterAPI.FailureDomain, p.ClusterAPI.GuestGPUResource = "az1", "example.com/gpu"
	})
	env.Patch("undone", capi.MachineDeployment.Object(), `{"spec": {"template": {"spec": {"minReadySeconds": 30}}}}`)
	lost, err := platform.UnmodelledOfPool(t.Context(), live)
	env.MustList(lost, err, "MachineDeployment.spec.template.spec.minReadySeconds")
}

func TestClusterAPIDefaultsOnOpenStack(t *testing.T) {
	env, platform, plain := clusterAPIEnv(t, capi.OnOpenStack("main"))
	plain.ClusterAPI.OpenStack = workload.OpenStackMachine{Flavor: "gpu", Image: "ubuntu"}
	undo(t, env, platform, plain, func(p *workload.Pool) {
		machine := &p.ClusterAPI.OpenStack
		machine.SSHKey, machine.Network, machine.Subnet, machine.SecurityGroups = "ops", "net", "subnet", []string{"ssh"}
	})
}

func TestPlanNamesWhatIsMissing(t *testing.T) {
	env := hostedEnv(t, 1)
	env.Apply(capi.OnKubeVirt("edge"))
	env.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: present}}")
	result := env.Workspace(acctest.Terraform, pool("a", `
disk       = { storage_class = "absent" }
hypershift = { config = ["present", "kernel"], tuning_config = ["tuned"] }`)+`
resource "gpu_node_pool" "b" {
  name          = "b"
  namespace     = local.namespace
  cluster       = "edge"
  replicas      = 0
  instance_type = "custom"
  disk          = { image = "docker://example.com/node" }
  cluster_api   = { bootstrap_template = "edge-workers-2", version = "v1.33.5" }
}`).MustPlan()
	for _, missing := range []string{
		`StorageClass "absent"`, `ConfigMap "kernel"`, `ConfigMap "tuned"`, `instance type "custom"`, `KubeadmConfigTemplate "edge-workers-2"`,
	} {
		result.MustWarn("has no " + missing)
	}
}

func TestHyperShiftLeavesOtherHostDevicesAlone(t *testing.T) {
	env := hostedEnv(t)
	env.AddNodes(sandbox.Node{Name: env.Unique("host"), GPUs: sandbox.GPUs{env.GPU: 2, nic: 1}})
	w := env.Workspace(acctest.Terraform, pool("a", "gpus = { (local.gpu) = 1 }\nupdate_policy = \"roll\"\nwait = false"))
	w.MustApply()
	devices := func(gpus int) string {
		return fmt.Sprintf(`{"spec": {"platform": {"kubevirt": {"hostDevices": [{"deviceName": %q}, {"deviceName": %q, "count": %d}]}}}}`, nic, env.GPU, gpus)
	}
	env.Patch("a", hypershiftsim.NodePool.Object(), devices(1))
	w.MustPlanEmpty()
	w.Replace("(local.gpu) = 1", "(local.gpu) = 2").MustApply()
	hasFields(t, stored(env, hypershiftsim.NodePool, "a"), devices(2))

	// Version 0.1 left no note, and its configurations name every device.
	env.Patch("a", hypershiftsim.NodePool.Object(), `{"metadata": {"annotations": {"gpuplan.io/gpu-names": null}}}`)
	w.Replace("(local.gpu) = 2", fmt.Sprintf("(local.gpu) = 2, %q = 1", nic)).MustPlanEmpty()
}

func TestClusterAPIEditKeepsTheRest(t *testing.T) {
	env, platform, _ := clusterAPIEnv(t, capi.OnKubeVirt("main"))
	const template = `
spec: {template: {spec: {virtualMachineTemplate: {spec: {runStrategy: Always, template: {spec: {
  evictionStrategy: External,
  volumes: [{name: system, containerDisk: {image: registry.example.com/node}}],
  networks: [{name: fast, multus: {networkName: ns/fast}}, {name: pod, pod: {}}],
  domain: {cpu: {cores: %d}, memory: null, resources: {requests: {memory: 8Gi}}, devices: {
    disks: [{name: system, disk: {bus: virtio}}], interfaces: [{name: fast, sriov: {}}, {name: pod, bridge: {}}], gpus: null,
    hostDevices: [{name: card, deviceName: %s, tag: cuda}, {name: nic, deviceName: ` + nic + `}]}}}}}}}}}`
	const tuned = `metadata: {name: md-0, annotations: {capacity.cluster-autoscaler.kubernetes.io/memory: 7Gi}}`
	env.Apply("apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1\nkind: KubevirtMachineTemplate\nmetadata: {name: theirs}" +
		fmt.Sprintf(template, 2, "nvidia.com/GA102GL_A40"))
	env.Apply(fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, %s, spec: {clusterName: main, replicas: 0, selector: {},
  template: {spec: {clusterName: main, version: v1.33.5, bootstrap: {configRef: %s}, infrastructureRef: %s}}}}`,
		tuned, capi.Reference(capi.BootstrapTemplate, "main-workers"), capi.Reference(capi.KubeVirtTemplate, "theirs")))

	w := env.Workspace(acctest.Terraform, pool("md-0", "gpus = { (local.gpu) = 1 }\ncpu = 4\ncapacity_check = \"off\"")+
		fmt.Sprintf("import {\nto = gpu_node_pool.md-0\nid = \"%s/main/md-0\"\n}\n", env.Namespace))
	w.MustApply()
	hasFields(t, onlyTemplate(t, env, capi.KubeVirtTemplate, "md-0"), fmt.Sprintf(template, 4, env.GPU))
	hasFields(t, stored(env, capi.MachineDeployment, "md-0"), tuned)
	w.MustPlanEmpty().MustNotWarn()

	const devices = "KubevirtMachineTemplate.spec.template.spec.virtualMachineTemplate.spec.template.spec.domain.devices."
	lost, err := platform.UnmodelledOfPool(t.Context(), workload.Pool{PoolRef: workload.PoolRef{Namespace: env.Namespace, Cluster: "main", Name: "md-0"}})
	env.MustList(lost, err, devices+"hostDevices[card].tag", devices+"hostDevices[nic]", devices+"interfaces[fast].sriov")
}
