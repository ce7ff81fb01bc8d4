package clusterapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const someUUID = "0c5e7f1a-9d2b-4c3e-8f4a-1b2c3d4e5f60"

func drawPool(t *rapid.T, openStack bool) workload.Pool {
	pick := func(values ...string) string { return rapid.SampledFrom(values).Draw(t, "choice") }
	number := func(least int) int { return rapid.IntRange(least, 3).Draw(t, "number") }
	size := func() resource.Quantity { return resource.MustParse(fmt.Sprint(number(1), "Gi")) }
	word := rapid.SampledFrom([]string{"a", "b", "c"})
	pool := workload.Pool{
		PoolRef: workload.PoolRef{Namespace: "ns", Cluster: "main", Name: "gpu"}, Owner: pick("a", "b"), Replicas: number(0),
		GPUs: rapid.MapOfN(word, rapid.Int64Range(1, 3), 0, 2).Draw(t, "gpus"), CPU: int64(number(1)), Memory: size(),
		Disk:         workload.PoolDisk{Size: size(), StorageClass: pick("", "fast")},
		NodeLabels:   rapid.MapOfN(rapid.SampledFrom([]string{"node-role.kubernetes.io/gpu", "team.node.cluster.x-k8s.io/name"}), word, 0, 2).Draw(t, "labels"),
		Rollout:      workload.Rollout{MaxSurge: intstr.FromInt(number(0)), MaxUnavailable: intstr.Parse(pick("1", "50%"))},
		DrainTimeout: time.Duration(number(0)) * time.Minute,
		ClusterAPI: workload.ClusterAPIPool{
			BootstrapTemplate: pick("workers", "TalosConfigTemplate/workers"), Version: pick("v1.33.5", "v1.34.0"),
			FailureDomain: pick("", "az1"), GuestGPUResource: pick("nvidia.com/gpu", "amd.com/gpu"),
		},
	}
	if number(0) > 1 {
		pool.Replicas, pool.Autoscaling = 0, workload.Autoscaling{Min: number(0), Max: 3}
	}
	sized := number(0) > 0
	if !sized {
		pool.Disk = workload.PoolDisk{}
	}
	if openStack {
		pool.ClusterAPI.OpenStack = workload.OpenStackMachine{
			Flavor: pick("gpu", someUUID), Image: pick("ubuntu", someUUID), SSHKey: pick("", "ops"), Network: pick("", "net", someUUID),
			Subnet: pick("", "subnet", someUUID), SecurityGroups: rapid.SliceOfN(word, 0, 2).Draw(t, "groups"),
		}
		return pool
	}
	pool.Disk.Image = pick("docker://a", "docker://b")
	if sized {
		pool.Disk.Image = pick(pool.Disk.Image, "https://example.com/a.img")
	}
	pool.Networks, pool.NodeSelector = rapid.SliceOfN(word, 0, 3).Draw(t, "networks"), rapid.MapOfN(word, word, 0, 2).Draw(t, "selector")
	if number(0) > 1 {
		pool.InstanceType, pool.CPU, pool.Memory = pick("u1.large", "u1.xlarge"), 0, resource.Quantity{}
	}
	return pool
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		version, openStack := rapid.SampledFrom([]string{v1beta1, v1beta2}).Draw(t, "version"), rapid.Bool().Draw(t, "OpenStack")
		current := blueprint{kubeVirtTemplates, emptyObject}
		if openStack {
			current.Resource = kube.Resource{Kind: openStackTemplates.Kind, Version: version}
		}
		var object *deployment
		var before workload.Pool
		for range 3 {
			after := drawPool(t, openStack)
			if object == nil {
				object = newDeployment(after, version)
			} else {
				object.set(before, after)
			}
			object.describeNode(before, after, workload.PoolChanges(before, after))
			var err error
			if current, err = current.rewrite(func(shape machineShape) error { return shape.write(before, after) }); err != nil {
				t.Fatal(err)
			}
			read, err := poolOf(object, current)
			if lost := workload.PoolChanges(read, after); err != nil || len(lost) > 0 {
				t.Fatalf("%v differ (%v) in %s", lost, err, current.spec)
			}
			if lost, err := current.unmodelled(read); err != nil || len(lost) > 0 {
				t.Fatalf("%v count as someone else's (%v) in %s", lost, err, current.spec)
			}
			before = after
		}
	})
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestOpenStackTemplateKeepsWhatIsNotModelled(t *testing.T) {
	const spec = `
template: {spec: {
  flavor: %s, image: {imageRef: {name: golden}}, identityRef: {name: cloud, cloudName: lab},
  rootVolume: {sizeGiB: 50, availabilityZone: {from: Machine}},
  securityGroups: [{filter: {name: %[2]s}}, {filter: {name: ssh, projectID: ops}}, {filter: {tags: [gpu]}}],
  ports: [{network: {filter: {name: %[2]s}}, vnicType: direct,
    fixedIPs: [{subnet: {filter: {name: %[2]s}}}, {subnet: {filter: {name: v6}}}]}, {network: {filter: {tags: [storage]}}}]}}`
	current := blueprint{kube.Resource{Kind: openStackTemplates.Kind, Version: v1beta1}, decode[json.RawMessage](t, fmt.Sprintf(spec, "small", "old"))}
	before, err := poolOf(&deployment{}, current)
	if err != nil {
		t.Fatal(err)
	}
	after := before
	after.ClusterAPI.OpenStack.Flavor, after.ClusterAPI.OpenStack.Network = "large", "new"
	after.ClusterAPI.OpenStack.Subnet, after.ClusterAPI.OpenStack.SecurityGroups = "new", []string{"new", "ssh"}
	next, err := current.rewrite(func(shape machineShape) error { return shape.write(before, after) })
	if want := decode[json.RawMessage](t, fmt.Sprintf(spec, "large", "new")); err != nil || string(next.spec) != string(want) {
		t.Errorf("got %s (%v), want %s", next.spec, err, want)
	}
}

func TestScaleFromZeroCountsOnlyGPUs(t *testing.T) {
	object := decode[*deployment](t, "metadata: {annotations: {"+labelsAnnotation+": cluster-api/accelerator=mi300}}")
	object.describeNode(workload.Pool{}, workload.Pool{CPU: 8, GPUs: map[string]int64{"amd.com/MI300X": 2, "mellanox.com/cx7": 1}}, nil)
	want := map[string]string{cpuAnnotation: "8", gpuCountAnnotation: "2", gpuTypeAnnotation: "amd.com/gpu", labelsAnnotation: "cluster-api/accelerator=mi300"}
	if !maps.Equal(object.Annotations, want) {
		t.Errorf("got %v, want %v", object.Annotations, want)
	}
}

func TestProgress(t *testing.T) {
	const (
		settled    = "observedGeneration: 2, replicas: 2, availableReplicas: 2, "
		autoscaled = minSizeAnnotation + `: "1", ` + maxSizeAnnotation + `: "5"`
		overshot   = "observedGeneration: 2, replicas: 2, availableReplicas: 1, upToDateReplicas: 2"
	)
	for name, tc := range map[string]struct {
		annotations, status string
		oldMachines         int
		rolling             bool
		want                workload.Phase
		detail              string
	}{
		"done":                   {status: settled + "upToDateReplicas: 2", want: workload.Done},
		"done in v1beta1":        {status: settled + "updatedReplicas: 2", want: workload.Done},
		"change not seen":        {status: "observedGeneration: 1, replicas: 2, availableReplicas: 2, upToDateReplicas: 2", detail: "not yet acted"},
		"counts that lag":        {status: settled + "upToDateReplicas: 2", oldMachines: 2, detail: "2 still to replace"},
		"running but not booted": {status: "observedGeneration: 2, phase: Running, replicas: 2, upToDateReplicas: 2", detail: "0 of 2 nodes ready"},
		"overshot":               {annotations: autoscaled, status: overshot, want: workload.Done},
		"last node of a rollout": {annotations: autoscaled, status: overshot, rolling: true},
		"paused":                 {status: `conditions: [{type: Paused, status: "True"}]`, want: workload.Blocked},
		"no bootstrap template": {
			status: `observedGeneration: 2, v1beta2: {conditions: [{type: ScalingUp, status: "True", message: "Scaling up is blocked because KubeadmConfigTemplate does not exist"}]}`,
			want:   workload.Blocked, detail: "KubeadmConfigTemplate",
		},
	} {
		object := decode[*deployment](t, fmt.Sprintf("{metadata: {generation: 2, annotations: {%s}}, spec: {replicas: 2}, status: {%s}}", tc.annotations, tc.status))
		old := decode[*deployment](t, fmt.Sprintf("{spec: {template: {spec: {version: v1.0.0}}}, status: {replicas: %d}}", tc.oldMachines))
		if got := object.progress([]*deployment{old}, tc.rolling); got.Phase != tc.want || !strings.Contains(got.Detail, tc.detail) {
			t.Errorf("%s: got %+v, want phase %v and %q", name, got, tc.want, tc.detail)
		}
	}
}
