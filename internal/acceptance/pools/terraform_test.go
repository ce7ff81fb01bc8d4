package pools_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hypershiftsim"
)

// The source's state has the form that its provider writes, but names this one, so that the test needs no other.
func TestMovedFromAManifest(t *testing.T) {
	env := hostedEnv(t)
	manifest := func(name string) []byte {
		content, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{apiVersion: hypershift.openshift.io/v1beta1, kind: NodePool, metadata: {name: %s, namespace: %s},
  spec: {clusterName: main, replicas: 0, release: {image: %q}, management: {upgradeType: Replace}, platform: {type: KubeVirt, kubevirt: {}}}}`,
			name, env.Namespace, hypershiftsim.Release))
		acctest.Must(t, err)
		env.Apply(string(content))
		return content
	}
	body, err := json.Marshal(string(manifest("b")))
	acctest.Must(t, err)
	const source = `{"mode": "managed", "type": %q, "name": "old", "provider": "provider[\"registry.terraform.io/gpuplan/gpu\"]", "instances": [{"attributes": %s}]}`
	w := env.Workspace(acctest.Terraform, pool("a", "")+pool("b", "")+`
moved {
  from = kubernetes_manifest.old
  to   = gpu_node_pool.a
}
moved {
  from = kubectl_manifest.old
  to   = gpu_node_pool.b
}`)
	w.Write("terraform.tfstate", fmt.Sprintf(`{"version": 4, "serial": 1, "lineage": "moved", "resources": [`+source+`,`+source+`]}`,
		"kubernetes_manifest", fmt.Sprintf(`{"manifest": {"value": %s}}`, manifest("a")), "kubectl_manifest", fmt.Sprintf(`{"yaml_body": %s}`, body)))

	w.MustApply().MustNotWarn()
	for _, name := range []string{"a", "b"} {
		hasFields(t, stored(env, hypershiftsim.NodePool, name), fmt.Sprintf(`
metadata: {uid: %s, labels: {gpuplan.io/owner: %s}}
spec: {replicas: 0, management: {replace: {rollingUpdate: {maxSurge: 1}}}}`, w.Attr("gpu_node_pool."+name, "uid"), env.Owner))
	}
}

// Each value reaches the pool unknown, as it does from another resource, and some turn out null.
func TestValuesThatArriveLate(t *testing.T) {
	env := hostedEnv(t, 2)
	w := env.Workspace(acctest.Terraform, `
resource "terraform_data" "late" {
  input = { name = "first", size = { replicas = 2, autoscaling = null }, gpus = { (local.gpu) = 1 }, memory = "8Gi", nothing = null }
}
resource "gpu_node_pool" "a" {
  name          = terraform_data.late.output.name
  namespace     = local.namespace
  cluster       = "main"
  replicas      = terraform_data.late.output.size.replicas
  autoscaling   = terraform_data.late.output.size.autoscaling
  gpus          = terraform_data.late.output.gpus
  memory        = terraform_data.late.output.memory
  instance_type = terraform_data.late.output.nothing
  rollout       = terraform_data.late.output.nothing
  disk          = { size = terraform_data.late.output.nothing }
  hypershift    = { release_image = terraform_data.late.output.nothing }
}`)
	w.MustApply().MustWarn(notChecked, "until apply")
	w.Attr("gpu_node_pool.a", "disk", "size").Is("32Gi")

	// Apply makes the judgements that plan could not, before it writes anything.
	w.Replace("8Gi", "16Gi").Replace("name          = terraform_data.late.output.name", `name = "first"`).Apply().MustFail("would replace the pool's nodes", "memory")
	w.Replace("16Gi", "8Gi").Replace("replicas = 2, autoscaling = null", "replicas = null, autoscaling = { min = 2, max = 2 }").MustApply()
	hasFields(t, stored(env, hypershiftsim.NodePool, "first"), fmt.Sprintf(`
metadata: {uid: %s}
spec: {replicas: null, autoScaling: {min: 2, max: 2}, platform: {kubevirt: {compute: {memory: 8Gi}}}}`, w.Attr("gpu_node_pool.a", "uid")))

	// The consent to replace nodes may arrive late too.
	const latePolicy = "update_policy = terraform_data.policy.output\n"
	w.Write("policy.tf", `resource "terraform_data" "policy" { input = "roll" }`)
	w.Replace("memory        = terraform_data.late.output.memory", latePolicy+`memory = "9Gi"`).MustPlan()
	w.Write("policy.tf", "").Replace(latePolicy, "")

	// A pool under a new name needs the GPUs of the old one.
	w.Replace(`  name = "first"`, `  name = "second"`+"\nupdate_policy = \"roll\"").MustApply().MustDo(map[string]string{"gpu_node_pool.a": "replace"})
	hasNodes(t, env, env.Namespace+"-main", env.GPU, 1, 1)
}
