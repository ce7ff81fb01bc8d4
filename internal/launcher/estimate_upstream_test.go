//go:build upstream

package launcher

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
	kubevirtv1 "kubevirt.io/api/core/v1"
	instancetypev1beta1 "kubevirt.io/api/instancetype/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

func documents(t *testing.T, path string) []string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(string(content), "\n---\n")
}

func demandOf(pod *corev1.Pod) model.Demand {
	want := model.Demand{
		GPUs: model.Resources{}, Requests: model.Resources{},
		NodeSelector: pod.Spec.NodeSelector, Affinity: model.RequiredAffinity(pod.Spec.Affinity),
		Namespace: pod.Namespace, Passthrough: true,
	}
	for name, amount := range podresource.PodRequests(pod, podresource.PodResourcesOptions{}) {
		switch {
		case name == corev1.ResourceCPU:
			want.Requests[cpu] = amount.MilliValue()
		case strings.Contains(string(name), "/") && !strings.HasPrefix(string(name), "devices.kubevirt.io/"):
			want.GPUs[string(name)] = amount.Value()
		default:
			want.Requests[string(name)] = amount.Value()
		}
	}
	return want
}

func TestEstimateMatchesPodsRenderedByKubeVirt(t *testing.T) {
	dir := filepath.Join(os.Getenv("GPU_UPSTREAM_DIR"), "samples", "kubevirt")
	samples, _ := filepath.Glob(filepath.Join(dir, "launcher-pods", "*", "*.yaml"))
	if len(samples) < 26 {
		t.Fatalf("found %d samples in %s; set GPU_UPSTREAM_DIR", len(samples), dir)
	}
	instanceTypes := map[string]*instancetypev1beta1.VirtualMachineInstancetypeSpec{}
	for _, file := range []string{"instancetypes-u1.yaml", "instancetype-a100.2x.yaml"} {
		for _, doc := range documents(t, filepath.Join(dir, file)) {
			it := decode[instancetypev1beta1.VirtualMachineClusterInstancetype](t, doc)
			instanceTypes[it.Name] = &it.Spec
		}
	}

	for _, path := range samples {
		release := filepath.Base(filepath.Dir(path))
		t.Run(release+"/"+filepath.Base(path), func(t *testing.T) {
			docs := documents(t, path)
			vm, pod := decode[kubevirtv1.VirtualMachine](t, docs[0]), decode[corev1.Pod](t, docs[3])
			settings, want := "{}", demandOf(pod)
			if strings.Contains(path, "tuned-cluster") {
				settings = `{developerConfiguration: {cpuAllocationRatio: 4, memoryOvercommit: 200}, additionalGuestMemoryOverheadRatio: "1.5"}`
				want.Overcommit = 2
			}
			var instanceType *instancetypev1beta1.VirtualMachineInstancetypeSpec
			if vm.Spec.Instancetype != nil {
				instanceType = instanceTypes[vm.Spec.Instancetype.Name]
			}
			spec := Expand(&vm.Spec.Template.Spec, instanceType, nil)

			got := Estimate(vm.Namespace, spec, configFor(t, release, settings))
			got.Limits = nil // The samples ran without a quota, so they lack automatic limits.
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("estimate differs from the real pod (-pod +estimate):\n%s", diff)
			}

			blind := Estimate(vm.Namespace, spec, configFor(t, "sha256:0a1b", settings))
			if low := blind.Requests[memory]; low > want.Requests[memory] || low+blind.MemorySlack < want.Requests[memory] {
				t.Errorf("without a version, %d + %d does not bracket %d", low, blind.MemorySlack, want.Requests[memory])
			}
		})
	}
}
