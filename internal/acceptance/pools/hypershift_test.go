package pools_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hypershiftsim"
)

// hyperShiftRules are those of the guide, for apply.
var hyperShiftRules = []rbacv1.PolicyRule{
	sandbox.Allow("hypershift.openshift.io", []string{"hostedclusters"}, "get"),
	sandbox.Allow("hypershift.openshift.io", []string{"nodepools"}, "get", "list", "watch", "create", "patch", "delete"),
}

func TestHyperShiftExamples(t *testing.T) {
	t.Parallel()
	const a100 = "nvidia.com/GA100_A100_PCIE_80GB"
	env := within(acctest.Shared(t), "clusters")
	env.Apply(hypershiftsim.Cluster("example", ""))
	addHosts(env, a100, 4, 4)
	user := env.User("hypershift", sandbox.Grant{Rules: slices.Concat(hyperShiftRules, checkRules)})

	w := env.Example(acctest.Terraform, "guides/hypershift").As(user)
	w.MustApply().MustNotWarn()
	hasFields(t, stored(env, hypershiftsim.NodePool, "example-gpu"), fmt.Sprintf(`
metadata: {labels: {gpuplan.io/owner: %s}}
spec:
  clusterName: example
  replicas: 3
  autoScaling: null
  release: {image: %q}
  management: {upgradeType: Replace, replace: {strategy: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}
  platform:
    type: KubeVirt
    kubevirt:
      compute: {cores: 2, memory: 16Gi}
      rootVolume: {type: Persistent, persistent: {size: 32Gi}}
      hostDevices: [{deviceName: %s, count: 2}]`, env.Owner, hypershiftsim.Release, a100))
	hasNodes(t, env, "clusters-example", a100, 2, 2, 2)
	w.Attr("gpu_node_pool.workers", "platform").Is("hypershift")
	w.Attr("gpu_node_pool.workers", "guest_node_selector", "hypershift.openshift.io/nodePool").Is("example-gpu")
	reimport(t, w, "gpu_node_pool.workers", "clusters/example/example-gpu")

	// The pool keeps its release when the cluster is upgraded.
	env.Patch("example", hypershiftsim.HostedCluster.Object(), `{"spec":{"release":{"image":"registry.example.com/ocp-release:4.20.0-x86_64"}}}`)
	w.MustPlanEmpty()

	other := env.Example(acctest.Terraform, "resources/gpu_node_pool").As(user)
	other.Env["GPU_OWNER"] += "-other"
	byIdentity := other.Read("import-by-identity.tf")
	other.Write("import-by-identity.tf", "").Write("import-by-string-id.tf", "").MustApply().MustNotWarn()
	hasFields(t, stored(env, hypershiftsim.NodePool, "inference"), `
spec:
  replicas: null
  autoScaling: {min: 1, max: 2}
  nodeDrainTimeout: 10m0s
  nodeLabels: {workload: inference}
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]`)
	env.Patch("inference", hypershiftsim.NodePool.Object(), `{"metadata":{"annotations":{"`+hypershiftsim.AutoscalerAnnotation+`":"2"}}}`)
	env.Await("the autoscaler's node", func() bool {
		ready, _, _ := unstructured.NestedInt64(stored(env, hypershiftsim.NodePool, "inference").Object, "status", "replicas")
		return ready == 2
	})
	if drift := other.MustPlanEmpty().Drift; len(drift) > 0 {
		t.Errorf("the autoscaler's move shows as drift: %v", drift)
	}
	other.Write("terraform.tfstate", "").Write("import-by-identity.tf", byIdentity).MustApply()

	query := env.Example(acctest.Terraform, "list-resources/gpu_node_pool").As(user).Config(`provider "gpu" {}`)
	found := query.Run("query", "-no-color").MustSucceed().Stdout
	for _, id := range []string{"clusters/example/example-gpu", "clusters/example/inference"} {
		if !strings.Contains(found, id) {
			t.Errorf("the query does not find %s:\n%s", id, found)
		}
	}

	w.MustDestroy()
	hasNodes(t, env, "clusters-example", a100, 1, 1)
}

func TestClusterMadeInTheSameRun(t *testing.T) {
	t.Parallel()
	env := within(acctest.Shared(t), "clusters")
	addHosts(env, "nvidia.com/H100_94GB", 1)
	// The sandbox is also the guest cluster, and this is the node that the pool would add to it.
	env.AddNodes(sandbox.Node{
		Name: "guest-node", GPUs: sandbox.GPUs{"nvidia.com/gpu": 1}, NoKubeVirt: true,
		Labels: map[string]string{"hypershift.openshift.io/nodePool": "research-gpu"},
	})
	env.AddNamespaces("default")
	w := env.Example(acctest.Terraform, "guides/hypershift-new-cluster")
	w.Env["PATH"] += string(filepath.ListSeparator) + acctest.Path(t, ".tools/bin")
	w.Env["KUBECONFIG"] = env.Cluster.Kubeconfig

	w.MustApply().MustWarn(notChecked, "clusters/research does not exist yet")
	hasNodes(t, env, "clusters-research", "nvidia.com/H100_94GB", 1)
	hasFields(t, stored(env, hypershiftsim.NodePool, "research-gpu"), `spec: {release: {image: "quay.io/openshift-release-dev/ocp-release:4.19.0-x86_64"}}`)
	w.Attr("gpu_job.smoke", "node_selector", "hypershift.openshift.io/nodePool").Is("research-gpu")
	w.Run("state", "rm", "gpu_node_pool.workers").MustSucceed()
	w.Import("gpu_node_pool.workers", "clusters/research/research-gpu").MustSucceed()
	w.MustPlanEmpty()
}

// The management identity may not see nodes, so every number comes through the second connection.
func TestExternalInfrastructure(t *testing.T) {
	t.Parallel()
	const a40 = "nvidia.com/GA102GL_A40"
	env := within(acctest.Shared(t), "clusters")
	env.Apply(hypershiftsim.Cluster("remote", "remote-vms"))
	addHosts(env, a40, 4)
	w := env.Example(acctest.Terraform, "guides/hypershift-external").As(env.User("management", sandbox.Grant{Namespace: "clusters", Rules: hyperShiftRules}))
	w.Var("infra_kubeconfig", env.User("infra", sandbox.Grant{Rules: checkRules}).Kubeconfig)

	w.MustApply().MustNotWarn()
	hasNodes(t, env, "remote-vms", a40, 2, 2)
	w.Replace("replicas = 2", "replicas = 3").MustRefuse(doesNotFit, "clusters/remote/remote-gpu")
	w.Replace("replicas = 3", "replicas = 2\nupdate_policy = \"roll\"").Replace(`A40" = 2`, `A40" = 1`).MustPlan()
	w.Replace(`infra_cluster = "hosts"`, "").MustPlan().MustWarn(notChecked, "another cluster", "infra_clusters")
}

func TestImportKeepsWhatIsNotModelled(t *testing.T) {
	t.Parallel()
	env := acctest.Shared(t)
	manifest, err := os.ReadFile("testdata/hypershift-nodepool.yaml")
	acctest.Must(t, err)
	addHosts(env, env.GPU, 3)
	env = within(env, "hosted")
	env.Apply(hypershiftsim.Cluster("research", ""))
	env.Apply(string(manifest))
	const unmodelled = `
metadata: {annotations: {team: vision}}
spec:
  arch: amd64
  pausedUntil: "false"
  nodeDrainTimeout: 0s
  platform:
    kubevirt:
      networkInterfaceMultiqueue: Disable
      rootVolume: {cacheStrategy: {type: PVC}, persistent: {size: 64Gi, volumeMode: Block, accessModes: [ReadWriteMany]}}`
	env.Apply("apiVersion: hypershift.openshift.io/v1beta1\nkind: NodePool" + strings.Replace(unmodelled, "{annotations", "{name: research-gpu, annotations", 1))

	w := env.Workspace(acctest.Terraform, "import {\nto = gpu_node_pool.research\nid = \"hosted/research/research-gpu\"\n}\n")
	w.MustPlan("-generate-config-out=generated.tf")
	w.MustPlan()
	w.MustChangeOnly("gpu_node_pool.research", "owner")
	before := stored(env, hypershiftsim.NodePool, "research-gpu")
	w.MustApply()
	if after := stored(env, hypershiftsim.NodePool, "research-gpu"); after.GetGeneration() != before.GetGeneration() {
		t.Errorf("taking the pool over changed its spec to %v", after.Object["spec"])
	}

	// The manifest's device name has no domain, so no pod can ask for it. This is the repair.
	generated := w.Read("generated.tf")
	w.Write("generated.tf", "").Config(strings.NewReplacer("nvidia-a100 = 2", "(local.gpu) = 1", `"refuse"`, `"roll"`).Replace(generated))
	w.MustApply()
	after := stored(env, hypershiftsim.NodePool, "research-gpu")
	hasFields(t, after, unmodelled)
	hasFields(t, after, fmt.Sprintf(`
metadata: {uid: %s, annotations: {hypershift.openshift.io/nodepool-supports-kubevirt-topology-spread-constraints: "true"}}
spec: {platform: {kubevirt: {compute: {cores: 8, memory: 32Gi}, hostDevices: [{deviceName: %s, count: 1}]}}}`, before.GetUID(), env.GPU))
	hasNodes(t, env, "hosted-research", env.GPU, 1, 1, 1)
	w.MustPlanEmpty()
}

func TestHyperShiftChanges(t *testing.T) {
	env := hostedEnv(t, 4)
	w := env.Workspace(acctest.OpenTofu, pool("a", `
autoscaling   = { min = 1, max = 2 }
gpus          = { (local.gpu) = 1, "nvidia.com/none" = 0 }
memory        = "16384Mi"
drain_timeout = "600s"
node_labels   = {}
cozystack     = {}
hypershift    = { upgrade_type = "InPlace" }`))
	w.MustApply()
	w.MustPlanEmpty()

	w.Replace("(local.gpu) = 1", "(local.gpu) = 2").MustRefuse("InPlace", "leave its VMs as they are")
	w.Replace("(local.gpu) = 2", "(local.gpu) = 1")

	w.Replace("autoscaling   = { min = 1, max = 2 }", "replicas = 3").Replace("node_labels   = {}", `node_labels = { tier = "gpu" }`)
	w.MustApply().MustWarn("reaches only new nodes", "node_labels")
	hasFields(t, stored(env, hypershiftsim.NodePool, "a"), `spec: {replicas: 3, autoScaling: null, management: {inPlace: {maxUnavailable: 1}}}`)
	hasNodes(t, env, env.Namespace+"-main", env.GPU, 1, 1, 1)

	env.Patch("a", hypershiftsim.NodePool.Object(), `{"spec":{"replicas":1}}`)
	w.MustPlan().MustDo(map[string]string{"gpu_node_pool.a": "update"})

	// The saved plan meets a pool that someone else has made under the same name.
	env.Delete("a", hypershiftsim.NodePool.Object())
	env.Apply(fmt.Sprintf(`{apiVersion: hypershift.openshift.io/v1beta1, kind: NodePool, metadata: {name: a}, spec: {clusterName: main, replicas: 0,
  release: {image: %q}, management: {upgradeType: Replace}, platform: {type: KubeVirt, kubevirt: {}}}}`, hypershiftsim.Release))
	w.Run("apply", "-no-color", acctest.PlanFile).MustFail("another was made under its name")
	w.MustDestroy("-refresh=false")
	w.Apply().MustFail("Object already exists", env.Namespace+"/main/a")
	hasFields(t, stored(env, hypershiftsim.NodePool, "a"), `{metadata: {labels: null, deletionTimestamp: null}, spec: {replicas: 0}}`)
}

func TestWaitsNameTheCause(t *testing.T) {
	env := hostedEnv(t, 1)
	env.Apply(capi.OnOpenStack("lab"))
	const settings = "capacity_check = \"off\"\n"
	w := env.Workspace(acctest.Terraform,
		pool("crowded", settings+"replicas = 2\ngpus = { (local.gpu) = 1 }")+
			pool("ahead", settings+`hypershift = { release_image = "registry.example.com/ocp-release:4.99.0-x86_64" }`)+
			strings.Replace(pool("full", settings+`cluster_api = { bootstrap_template = "lab-workers", version = "1.33.5", openstack = { flavor = "sold-out", image = "ubuntu" } }`), "main", "lab", 1)+
			strings.Replace(pool("lost", settings), "main", "misspelt", 1))
	w.Env["TF_LOG_PROVIDER"], w.Env["TF_LOG_PATH"] = "info", filepath.Join(w.Dir, "provider.log")

	result := w.Apply()
	result.MustFail("main/crowded", "Insufficient "+env.GPU, "of 2 nodes ready")
	result.MustFail("main/ahead", "ValidReleaseImage", "newer than the control plane")
	result.MustFail("lab/full", "No valid host was found")
	result.MustFail(`"misspelt"`, "depends_on")
	result.MustWarn("tainted", "untaint")
	w.Attr("gpu_node_pool.crowded", "replicas").Is(2)
	if log := w.Read("provider.log"); !strings.Contains(log, "of 2 nodes ready") {
		t.Errorf("the log shows no progress:\n%s", log)
	}
}

func TestBadSettings(t *testing.T) {
	env := hostedEnv(t, 1)
	env.Apply(capi.OnKubeVirt("edge"))
	const onEdge = `cluster_api = { bootstrap_template = "edge-workers", version = "v1.33.5" }` + "\n"
	type refusal struct{ body, want string }
	run := func(refusals ...refusal) {
		var hcl strings.Builder
		for i, r := range refusals {
			block := pool(fmt.Sprint("p", i), r.body)
			if strings.Contains(r.body, "cluster_api") {
				block = strings.Replace(block, "main", "edge", 1)
			}
			hcl.WriteString(block)
		}
		result := env.Workspace(acctest.Terraform, hcl.String()).Plan()
		for _, r := range refusals {
			result.MustFail(r.want)
		}
	}
	run(
		refusal{"replicas = 1000000000", "between 0 and 5000"},
		refusal{`gpus = { "nvidia.com/gpu" = 1000000000 }`, "from 0 to 1024"},
		refusal{"replicas = 1\nautoscaling = { min = 1, max = 2 }", "autoscaling cannot be set beside replicas"},
		refusal{"autoscaling = { min = 3, max = 2 }", "The maximum of 2 is below the minimum of 3"},
		refusal{`rollout = { max_surge = "0%", max_unavailable = 0 }`, "no node could ever be replaced"},
		refusal{`rollout = { max_surge = -1, max_unavailable = 1 }`, `"-1" is neither a number of nodes`},
		refusal{`drain_timeout = "10"`, `"10" is not a time`},
		refusal{`memory = "16GB"`, `Write "16Gi"`},
	)
	run(
		refusal{`instance_type = "u1.large"`, "platform hypershift cannot honour instance_type"},
		refusal{"autoscaling = { min = 0, max = 2 }", "cannot scale a pool on KubeVirt up from zero"},
		refusal{`networks = ["storage"]`, "namespace/name"},
		refusal{`infra_cluster = "elsewhere"`, `no key "elsewhere"`},
		refusal{onEdge, "needs the image that the nodes boot"},
		refusal{onEdge + `taints = [{ key = "gpu", effect = "NoSchedule" }]`, "platform cluster_api cannot honour taints"},
		refusal{onEdge + `node_labels = { "nvidia.com/mig.config" = "all-1g.10gb" }`, "Put nvidia.com/mig.config among the kubelet's labels"},
		refusal{onEdge + `disk = { image = "https://example.com/node.img" }`, "needs a size"},
		refusal{onEdge + `disk = { image = "docker://example.com/node" }` + "\n" + `instance_type = "u1.lrage"`, "u1.large"},
		refusal{`cluster_api = { openstack = { flavor = "gpu", image = "ubuntu" } }`, "is a KubevirtCluster"},
	)
}
