package pools_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hypershiftsim"
)

func TestPlanWarnsOfEachPoolInTrouble(t *testing.T) {
	const onClusterAPI = `
disk        = { image = "docker://registry.example.com/node" }
cluster_api = { bootstrap_template = "main-workers", version = "v1.33.5" }`
	for name, tc := range map[string]struct {
		cluster, settings, ready string
		kind                     sandbox.CRD
	}{
		"HyperShift":  {hypershiftsim.Cluster("main", ""), "", "replicas", hypershiftsim.NodePool},
		"Cluster API": {capi.OnKubeVirt("main"), onClusterAPI, "availableReplicas", capi.MachineDeployment},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := acctest.Shared(t)
			env.Apply(tc.cluster)
			other := env.GPU + "_OTHER"
			env.AddNodes(sandbox.Node{Name: env.Unique("host"), GPUs: sandbox.GPUs{env.GPU: 1, other: 1}})
			var hcl strings.Builder
			for name, body := range map[string]string{
				"down":    "gpus = { (local.gpu) = 2 }",
				"short":   "gpus = { (local.gpu) = 1 }\nreplicas = 2",
				"leaving": "replicas = 0",
				"empty":   "replicas = 0",
				"healthy": fmt.Sprintf("gpus = { %q = 1 }\nautoscaling = { min = 1, max = 3 }", other),
			} {
				hcl.WriteString(pool(name, body+"\nwait = false\ncapacity_check = \"off\""+tc.settings))
			}
			w := env.Workspace(acctest.Terraform, hcl.String())
			w.MustApply()
			env.Patch("leaving", tc.kind.Object(), `{"metadata": {"finalizers": ["example.com/hold"]}}`)
			acctest.Must(t, env.Cluster.Client.Delete(t.Context(), stored(env, tc.kind, "leaving")))
			for _, name := range []string{"short", "healthy"} {
				env.Await("a node of "+name, func() bool {
					ready, _, _ := unstructured.NestedInt64(stored(env, tc.kind, name).Object, "status", tc.ready)
					return ready == 1
				})
			}

			result := w.MustPlanEmpty()
			result.MustWarn("main/down is down", "0 of 1 nodes ready")
			result.MustWarn("main/short is short of ready nodes", "1 of 2 nodes ready")
			result.MustWarn("main/leaving is being deleted")
			if len(result.Warnings) != 3 {
				t.Errorf("a healthy pool has a warning:\n%s", result)
			}
		})
	}
}
