package inventory

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	goruntime "runtime"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	podresource "k8s.io/component-helpers/resource"
	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// realisticPod is about 7 kB as protobuf, most of it what a real pod carries and the inventory does not need.
func realisticPod(i, nodes int) corev1.Pod {
	spec := sandbox.Pod{Namespace: fmt.Sprintf("team-%d", i%50), Name: fmt.Sprintf("work-%d", i), Node: fmt.Sprintf("gpu-%d", i%nodes), CPU: "250m", Memory: "512Mi", Labels: map[string]string{}}
	if i/nodes%8 == 0 {
		spec.GPUs = sandbox.GPUs{WholeGPU: 2}
	}
	pod := spec.Object()
	pod.Annotations = map[string]string{}
	main := &pod.Spec.Containers[0]
	for n := range 12 {
		key := fmt.Sprintf("app.example.com/setting-%d", n)
		pod.Labels[key], pod.Annotations[key] = "a-label-value", strings.Repeat("annotation", 5)
		main.Env = append(main.Env, corev1.EnvVar{Name: fmt.Sprintf("SETTING_%d", n), Value: strings.Repeat("value", 6)})
	}
	for n := range 4 {
		name := fmt.Sprintf("volume-%d", n)
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/var/run/" + name})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}})
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	sidecar := *main.DeepCopy()
	sidecar.Name, sidecar.Resources = "sidecar", corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m")}}
	pod.Spec.Containers = append(pod.Spec.Containers, sidecar)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "work", UID: "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f"}}
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "controller", FieldsV1: metav1.NewFieldsV1(`{"f:spec":"` + strings.Repeat("x", 3000) + `"}`)}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", ImageID: strings.Repeat("i", 120), Resources: &main.Resources}, {Name: "sidecar", ImageID: strings.Repeat("i", 120)}}
	return *pod
}

func enveloped(t testing.TB, list interface{ Marshal() ([]byte, error) }) []byte {
	t.Helper()
	raw, err := list.Marshal()
	must(t, err)
	body, err := (&runtime.Unknown{Raw: raw}).Marshal()
	must(t, err)
	return append([]byte("k8s\x00"), body...)
}

// cannedCluster serves nodes and pages of pods from memory. A nil page is an error.
func cannedCluster(t testing.TB, nodes int, pages [][]byte) *rest.Config {
	t.Helper()
	var nodeList corev1.NodeList
	for _, spec := range sandbox.Nodes(nodes, sandbox.Node{Name: "gpu", GPUs: sandbox.GPUs{WholeGPU: 8}, Labels: pairs("gpu.product=NVIDIA-H200 gpu.count=8")}) {
		node := spec.Object()
		for n := range 100 {
			node.Labels[fmt.Sprintf("feature.node.kubernetes.io/cpu-cpuid.FLAG%d", n)] = "true"
			node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{strings.Repeat("i", 100)}})
		}
		nodeList.Items = append(nodeList.Items, *node)
	}
	nodePage, noQuotas := enveloped(t, &nodeList), enveloped(t, &corev1.ResourceQuotaList{})

	mux := http.NewServeMux()
	mux.HandleFunc("/apis", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"kind":"APIGroupList"}`)) })
	mux.HandleFunc("/api/v1/nodes", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(nodePage) })
	mux.HandleFunc("/api/v1/resourcequotas", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(noQuotas) })
	mux.HandleFunc("/api/v1/pods", func(w http.ResponseWriter, r *http.Request) {
		if page, _ := strconv.Atoi(r.FormValue("continue")); pages[page] != nil {
			w.Header().Set("Content-Length", strconv.Itoa(len(pages[page])))
			_, _ = w.Write(pages[page])
			return
		}
		http.Error(w, "no such page", http.StatusBadRequest)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func podPages(t testing.TB, nodes, pages, perPage int) [][]byte {
	t.Helper()
	bodies := make([][]byte, pages)
	for page := range bodies {
		var list corev1.PodList
		for i := range perPage {
			list.Items = append(list.Items, realisticPod(page*perPage+i, nodes))
		}
		if page+1 < pages {
			list.Continue = strconv.Itoa(page + 1)
		}
		bodies[page] = enveloped(t, &list)
	}
	return bodies
}

func TestPagesAddUpAndABrokenOneIsAnError(t *testing.T) {
	pages := podPages(t, 2, 3, 8)
	reader, _ := readerFor(t, cannedCluster(t, 2, pages))
	inv, err := reader.Read(t.Context())
	must(t, err)
	same(t, "use", model.Resources{"pods": 12, "cpu": 3600, "memory": 6 << 30, WholeGPU: 4}, inv.Nodes[0].Used)

	for name, page := range map[string][]byte{"refused": nil, "cut short": pages[1][:len(pages[1])/2]} {
		reader, _ := readerFor(t, cannedCluster(t, 2, [][]byte{pages[0], page, pages[2]}))
		if inv, err := reader.Read(t.Context()); err == nil || inv != nil {
			t.Errorf("a page that is %s gave an inventory", name)
		}
	}
}

func TestPrunedPodsRequestWhatWholeOnesDo(t *testing.T) {
	size := rapid.Custom(func(t *rapid.T) corev1.ResourceList {
		list := corev1.ResourceList{}
		names := rapid.SampledFrom([]corev1.ResourceName{"cpu", "memory", "hugepages-1Gi", WholeGPU})
		for name, n := range rapid.MapOf(names, rapid.Int64Range(1, 9)).Draw(t, "size") {
			list[name] = *resource.NewQuantity(n, resource.DecimalSI)
		}
		return list
	})
	rapid.Check(t, func(t *rapid.T) {
		pod := realisticPod(1, 1)
		pod.Spec.Containers[0].Resources.Requests, pod.Spec.Overhead = size.Draw(t, "main"), size.Draw(t, "overhead")
		pod.Status.ContainerStatuses[0].Resources = &pod.Spec.Containers[0].Resources
		for i, sidecar := range rapid.SliceOfN(rapid.Bool(), 0, 3).Draw(t, "init containers") {
			container := corev1.Container{Name: strconv.Itoa(i), Resources: corev1.ResourceRequirements{Requests: size.Draw(t, "init")}}
			if sidecar {
				container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			}
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
		}
		if rapid.Bool().Draw(t, "pod-level") {
			pod.Spec.Resources = &corev1.ResourceRequirements{Requests: size.Draw(t, "pod")}
		}
		if reason := rapid.SampledFrom([]string{"", corev1.PodReasonDeferred, corev1.PodReasonInfeasible}).Draw(t, "resize"); reason != "" {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodResizePending, Reason: reason})
			pod.Status.ContainerStatuses[0].Resources = &corev1.ResourceRequirements{Requests: size.Draw(t, "actual")}
		}

		want := amounts(podresource.PodRequests(&pod, podresource.PodResourcesOptions{UseStatusResources: true}))
		want["pods"] = 1
		var tally podTally
		wire, err := (&corev1.PodList{Items: []corev1.Pod{pod}}).Marshal()
		if err == nil {
			err = tally.Unmarshal(wire)
		}
		if got := tally.used[pod.Spec.NodeName]; err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

// BenchmarkRead reads 1,000 nodes and 30,000 pods from a server that has its replies ready.
func BenchmarkRead(b *testing.B) {
	const nodes = 1000
	pages := podPages(b, nodes, 30, 1000)
	reader, _ := readerFor(b, cannedCluster(b, nodes, pages))
	heap := func() float64 {
		var stats goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / 1e6
	}
	before := heap()
	b.ReportAllocs()
	var inv *Inventory
	for b.Loop() {
		var err error
		inv, err = reader.Read(b.Context())
		must(b, err)
	}
	b.ReportMetric(heap()-before, "MB-kept")
	b.ReportMetric(float64(len(pages[0]))/1000, "B/pod")
	b.ReportMetric(float64(len(inv.Holders)), "holders")
}
