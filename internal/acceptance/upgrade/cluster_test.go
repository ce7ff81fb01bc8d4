package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/clusterapisim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcgpusim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hypershiftsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/nvidiasim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/pluginsim"
)

const (
	configFile  = "main.tf"
	stateFile   = "terraform.tfstate"
	objectsFile = "objects.yaml"
)

// Without this entry, the first gpu_host_device would lock the VMs out of their GPUs.
const permitHostGPUs = `
apiVersion: kubevirt.io/v1
kind: KubeVirt
metadata: {name: kubevirt, namespace: kubevirt}
spec:
  configuration:
    permittedHostDevices:
      pciHostDevices:
        - {pciVendorSelector: "10DE:2321", resourceName: nvidia.com/H100_94GB, externalResourceProvider: true}
`

const existingClaim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s}
spec: {accessModes: [ReadWriteOnce], storageClassName: standard, resources: {requests: {storage: 10Gi}}}
`

// cluster is a sandbox with every platform, as it was before any release ran on it. The fixtures rely on its names.
type cluster struct {
	env       *acctest.Env
	cozystack *cozystacksim.Simulator
}

func startCluster(t *testing.T) cluster {
	cozystack := cozystacksim.New(cozystacksim.Options{Release: cozystacksim.V16, Images: []string{"ubuntu-24.04"}})
	capi := clusterapisim.New(clusterapisim.V1Beta2)
	env := acctest.Private(t, kubevirtsim.New(kubevirtsim.Options{}), cozystack, gdcsim.New(), hypershiftsim.New(), capi,
		nvidiasim.New(nvidiasim.Options{SandboxWorkloads: true}), gdcgpusim.New(), pluginsim.New())

	env.Apply(permitHostGPUs)
	env.AddNodes(
		sandbox.Node{Name: "host", GPUs: sandbox.GPUs{"nvidia.com/H100_94GB": 16}},
		nvidiasim.Node("passthrough", nvidiasim.H100, 2), nvidiasim.Node("shared", nvidiasim.H100, 2),
		gdcgpusim.Node("split", gdcgpusim.A100, 2), pluginsim.Node("bare", 2))
	env.Cluster.OnPod(func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
		for _, variable := range pod.Spec.Containers[0].Env {
			behavior.Log += fmt.Sprintf("%s is %s\n", variable.Name, variable.Value)
		}
	})

	vms := within(t, env, "vms")
	for _, name := range []string{"dataset", "golden", "own-root"} {
		vms.Apply(fmt.Sprintf(existingClaim, name))
	}
	pools := within(t, env, "pools")
	pools.Apply(hypershiftsim.Cluster("hosted", ""))
	pools.Apply(capi.OnKubeVirt("edge"))
	pools.Apply(capi.OnOpenStack("lab"))

	for _, name := range []string{"passthrough", "shared", "split"} {
		env.Await(name+" to offer GPUs", func() bool {
			var node corev1.Node
			env.Get(name, &node)
			return len(gpusOf(node.Status.Allocatable)) > 0
		})
	}
	return cluster{env, cozystack}
}

// within returns a part of the same sandbox in a namespace with a fixed name.
func within(t *testing.T, other *acctest.Env, namespace string) *acctest.Env {
	env := acctest.On(t, other.Cluster)
	env.AddNamespaces(namespace)
	env.Namespace, env.Owner = namespace, namespace
	return env
}

// fixture is a case of one release in a sandbox.
type fixture struct {
	*acctest.Env
	upgradeCase
	t   *testing.T
	dir string
}

func (c cluster) open(t *testing.T, release string, of upgradeCase) fixture {
	if of.cozystack != nil {
		c.cozystack.Switch(*of.cozystack)
	}
	dir := filepath.Join("testdata", release, of.name)
	return fixture{Env: within(t, c.env, of.name), upgradeCase: of, t: t, dir: dir}
}

func (f fixture) read(name string) string {
	f.t.Helper()
	content, err := os.ReadFile(filepath.Join(f.dir, name))
	acctest.Must(f.t, err)
	return string(content)
}
