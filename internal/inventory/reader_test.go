package inventory

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform/cozystack"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const l40s = "nvidia.com/AD102GL_L40S"

// kinds installs CRDs with no controller behind them, so that objects stay as the test wrote them.
type kinds []sandbox.CRD

func (k kinds) CRDs() []sandbox.CRD                         { return k }
func (kinds) Start(context.Context, *sandbox.Cluster) error { return nil }

// pools claims the VMs that carry a label.
type pools struct{ workload.DeviceLister }

func (pools) Name() string { return "pools" }

func (pools) Census(context.Context, string) (workload.Census, error) {
	return workload.Census{
		HolderOf: func(l workload.Launcher) (model.ID, bool) {
			return model.ID{Kind: model.KindPool, Namespace: "clusters", Name: l.Labels["pool"]}, l.Labels["pool"] != ""
		},
		Owners: map[model.ID]string{{Kind: model.KindPool, Namespace: "clusters", Name: "workers"}: "platform"},
	}, nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// readerFor returns a reader, and how many requests it has made.
func readerFor(t testing.TB, config *rest.Config) (*Reader, *atomic.Int64) {
	t.Helper()
	requests := new(atomic.Int64)
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTrip(func(r *http.Request) (*http.Response, error) {
			requests.Add(1)
			return next.RoundTrip(r)
		})
	})
	client, err := kube.New(config, "")
	must(t, err)
	launchers := launcher.New(client)
	return New(client, launchers, pools{cozystack.New(client, launchers)}), requests
}

func vmYAML(name, labels, strategy, status string) string {
	return fmt.Sprintf(`
---
{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: %s, labels: {%s}}, status: {%s}, spec: {%s,
  template: {spec: {domain: {memory: {guest: 1Gi}, devices: {gpus: [{name: a, deviceName: %s}]}}}}}}`, name, labels, status, strategy, l40s)
}

func launcherPod(vm, node string, gpus int64, labels map[string]string) *corev1.Pod {
	pod := sandbox.Pod{Namespace: "ml", Node: node, GPUs: sandbox.GPUs{l40s: gpus, "devices.kubevirt.io/kvm": 1}, Labels: labels}.Object()
	// The garbage collector leaves alone what it cannot resolve, and no VMI kind is installed.
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "kubevirt.io/v1", Kind: "VirtualMachineInstance", Name: vm, UID: "1"}}
	return pod
}

const fixtures = `
{apiVersion: kubevirt.io/v1, kind: KubeVirt, metadata: {name: kubevirt}, status: {observedKubeVirtVersion: v1.9.0},
 spec: {configuration: {permittedHostDevices: {pciHostDevices: [{resourceName: nvidia.com/AD102GL_L40S, pciVendorSelector: "10de:26b9"}]}}}}
---
{apiVersion: core.cozystack.io/v1alpha1, kind: Option, metadata: {name: gpu}, spec: {items: [{value: nvidia.com/H100_94GB}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: all}, spec: {hard: {requests.nvidia.com/AD102GL_L40S: 9, requests.cpu: 2}}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: scoped}, spec: {scopes: [Terminating], hard: {pods: 0}}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {extendedResourceName: example.com/dynamic}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: old}, spec: {driver: gpu.nvidia.com, nodeName: dra,
  pool: {name: dra, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu-9}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: new}, spec: {driver: gpu.nvidia.com, nodeName: dra,
  pool: {name: dra, generation: 2, resourceSliceCount: 1}, devices: [
    {name: gpu-0, attributes: {type: {string: gpu}, uuid: {string: a}, productName: {string: NVIDIA H200}, driverVersion: {version: 580.82.7}}, capacity: {memory: {value: 140Gi}}},
    {name: gpu-0-vfio, attributes: {type: {string: vfio}, uuid: {string: a}, productName: {string: NVIDIA H200}}},
    {name: gpu-1, attributes: {type: {string: gpu}, uuid: {string: b}, productName: {string: NVIDIA H200}}}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: notebook},
 spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}},
 status: {allocation: {devices: {results: [{request: gpu, driver: gpu.nvidia.com, pool: dra, device: gpu-1}]}}}}`

func populate(t *testing.T) *sandbox.Cluster {
	t.Helper()
	ctx := t.Context()
	c, err := sandbox.Start(ctx, sandbox.Options{
		NoKubelet: true, APIServerFlags: []string{"--feature-gates=DRAExtendedResource=true"},
		Simulators: []sandbox.Simulator{kinds{
			{Group: "kubevirt.io", Version: "v1", Kind: "KubeVirt"},
			{Group: "kubevirt.io", Version: "v1", Kind: "VirtualMachine"},
			{Group: "instancetype.kubevirt.io", Version: "v1beta1", Kind: "VirtualMachineClusterInstancetype", ClusterScoped: true},
			{Group: "core.cozystack.io", Version: "v1alpha1", Kind: "Option"},
		}},
	})
	must(t, err)
	t.Cleanup(func() { must(t, c.Stop()) })
	must(t, c.AddNamespace(ctx, "ml"))
	must(t, c.AddNodes(ctx,
		sandbox.Node{Name: "vms", GPUs: sandbox.GPUs{l40s: 8}, Unhealthy: sandbox.GPUs{l40s: 1}},
		sandbox.Node{Name: "pods", GPUs: sandbox.GPUs{WholeGPU: 4, "example.com/nic": 4}, Cordoned: true},
		sandbox.Node{Name: "dra"}, sandbox.Node{Name: "plain", NotReady: true}))
	must(t, c.AddPods(ctx,
		sandbox.Pod{Name: "init", Node: "pods", GPUs: sandbox.GPUs{WholeGPU: 1}, InitGPUs: sandbox.GPUs{WholeGPU: 2}, CPU: "500m"},
		sandbox.Pod{Name: "done", Node: "pods", GPUs: sandbox.GPUs{WholeGPU: 2}, CPU: "1", Finished: true},
		sandbox.Pod{Name: "network", Node: "pods", GPUs: sandbox.GPUs{"example.com/nic": 1}, CPU: "2", Memory: "1Gi"},
		sandbox.Pod{Name: "pending", GPUs: sandbox.GPUs{WholeGPU: 3}}))

	queued := launcherPod("queued", "", 8, nil)
	queued.Spec.Affinity = workload.Placement{Node: "vms"}.Apply(nil)
	gated := launcherPod("gated", "", 8, nil)
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	for _, pod := range []*corev1.Pod{launcherPod("train", "vms", 2, nil), launcherPod("worker-x7", "vms", 1, map[string]string{"pool": "workers"}), queued, gated} {
		must(t, c.Client.Create(ctx, pod))
	}
	const always = "runStrategy: Always"
	must(t, c.Apply(ctx, "ml", fixtures+
		vmYAML("train", workload.OwnerLabel+": us", always, "")+
		vmYAML("queued", "", always, "")+
		vmYAML("importing", workload.OwnerLabel+": them", always, "printableStatus: Provisioning")+
		vmYAML("legacy", "", "running: true", "")+
		vmYAML("halted", "", "runStrategy: Halted", "printableStatus: Provisioning")+
		vmYAML("shut-down", "", "runStrategy: RerunOnFailure", "printableStatus: Stopped")+
		vmYAML("manual", "", "runStrategy: Manual", "printableStatus: Provisioning")+
		vmYAML("asked", "", "runStrategy: Manual", "stateChangeRequests: [{action: Start}]")+
		vmYAML("typeless", "", always+", instancetype: {name: missing}", "")))
	return c
}

func work(inv *Inventory) []string {
	var lines []string
	for _, h := range inv.Holders {
		lines = append(lines, fmt.Sprintf("%s %s of %q holds %v on %s", h.ID.Kind, h.ID, h.Owner, h.Demand.GPUs, h.Node))
	}
	for _, w := range inv.Waiting {
		lines = append(lines, fmt.Sprintf("%s %s of %q wants %v, queued %t, hint %q", w.ID.Kind, w.ID, w.Owner, w.Demand.GPUs, w.Queued, w.Hint))
	}
	return slices.Sorted(slices.Values(lines))
}

var workInML = []string{
	`pool clusters/workers of "platform" holds map[nvidia.com/AD102GL_L40S:1] on vms`,
	`vm ml/asked of "" wants map[nvidia.com/AD102GL_L40S:1], queued false, hint ""`,
	`vm ml/gated of "" wants map[nvidia.com/AD102GL_L40S:8], queued true, hint ""`,
	`vm ml/importing of "them" wants map[nvidia.com/AD102GL_L40S:1], queued false, hint ""`,
	`vm ml/legacy of "" wants map[nvidia.com/AD102GL_L40S:1], queued false, hint ""`,
	`vm ml/queued of "" wants map[nvidia.com/AD102GL_L40S:8], queued true, hint "vms"`,
	`vm ml/train of "us" holds map[nvidia.com/AD102GL_L40S:2] on vms`,
}

func TestReader(t *testing.T) {
	c := populate(t)
	for name, test := range map[string]func(*testing.T, *sandbox.Cluster){
		"administrator": testAdministrator, "tenant": testTenant, "nodes but no pods": testPodsHidden, "DRA": testDevices, "sharing": testSharing,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

func testAdministrator(t *testing.T, c *sandbox.Cluster) {
	reader, _ := readerFor(t, c.Config)
	inv, err := reader.Read(t.Context())
	must(t, err)

	same(t, "work", append([]string{
		`pod default/init of "" holds map[nvidia.com/gpu:2] on pods`,
		`pod default/pending of "" wants map[nvidia.com/gpu:3], queued true, hint ""`,
	}, workInML...), work(inv))
	same(t, "blindness", "", inv.Blind)
	same(t, "GPU names", map[string]bool{l40s: true, WholeGPU: false}, inv.GPUNames)
	same(t, "permitted", map[string]bool{l40s: true}, inv.Permitted)
	same(t, "served by DRA", true, inv.Dynamic["example.com/dynamic"] && !inv.Dynamic[WholeGPU])
	if len(inv.Quotas) != 2 || len(inv.Nodes) != 4 {
		t.Fatalf("got the quotas %v and %d nodes", inv.Quotas, len(inv.Nodes))
	}
	same(t, "quota", model.Resources{"requests." + l40s: 9, "requests.cpu": 2000}, inv.Quotas[0].Hard)
	plain, pods, vms := inv.Nodes[1], inv.Nodes[2], inv.Nodes[3]
	same(t, "use", model.Resources{"pods": 2, "cpu": 2500, "memory": 1 << 30, WholeGPU: 2, "example.com/nic": 1}, pods.Used)
	same(t, "states", []bool{false, true, true}, []bool{plain.Ready, pods.Cordoned, vms.Ready})
	same(t, "capacity, allocatable, used", []int64{8, 7, 3}, []int64{vms.Capacity[l40s], vms.Allocatable[l40s], vms.Used[l40s]})

	supply, err := reader.Supply(t.Context())
	must(t, err)
	same(t, "GPU names without pods", inv.GPUNames, supply.GPUNames)
}

func testTenant(t *testing.T, c *sandbox.Cluster) {
	tenant, err := c.User(t.Context(), "tenant", sandbox.Grant{Namespace: "ml", Rules: []rbacv1.PolicyRule{
		sandbox.Allow("", []string{"pods", "resourcequotas"}, "list"),
		sandbox.Allow("kubevirt.io", []string{"virtualmachines"}, "list"),
		sandbox.Allow("core.cozystack.io", []string{"options"}, "get"),
	}})
	must(t, err)
	reader, _ := readerFor(t, tenant.Config)
	elsewhere, err := reader.Shared(t.Context(), "default")
	must(t, err)
	same(t, "covers", []bool{true, false}, []bool{elsewhere.Covers("default"), elsewhere.Covers("ml")})

	inv, err := reader.Shared(t.Context(), "ml", "default", "ml")
	must(t, err)
	same(t, "blindness", "this identity may not list nodes", inv.Blind)
	same(t, "work", workInML, work(inv))
	same(t, "nodes and quotas", []int{0, 2}, []int{len(inv.Nodes), len(inv.Quotas)})
	same(t, "permitted", []string{"nvidia.com/H100_94GB"}, slices.Collect(maps.Keys(inv.Permitted)))
	if types := inv.Types(inv.GPUNodes, model.Options{}); len(types) != 1 || types[0].MemoryGB != 94 {
		t.Errorf("got the types %+v, want the permitted one", types)
	}
}

func testPodsHidden(t *testing.T, c *sandbox.Cluster) {
	viewer, err := c.User(t.Context(), "viewer", sandbox.Grant{Rules: []rbacv1.PolicyRule{sandbox.Allow("", []string{"nodes"}, "list")}})
	must(t, err)
	reader, _ := readerFor(t, viewer.Config)
	inv, err := reader.Read(t.Context())
	must(t, err)
	if !strings.Contains(inv.Blind, "pods") || len(inv.Nodes) > 0 || len(inv.GPUNodes) != 2 || inv.GPUNodes[0].Used != nil {
		t.Errorf("hidden pods must not read as free nodes: %q, %v, %v", inv.Blind, inv.Nodes, inv.GPUNodes)
	}
}

func testDevices(t *testing.T, c *sandbox.Cluster) {
	reader, _ := readerFor(t, c.Config)
	inv, err := reader.Read(t.Context())
	must(t, err)
	nodes, _, err := reader.WithDevices(t.Context(), inv)
	must(t, err)
	same(t, "the node", "2 × NVIDIA H200, 141 GB, dra, 580.82.7", reading(nodes[0])+", "+nodes[0].DriverVersion)
	var devices []string
	for _, d := range nodes[0].Devices {
		devices = append(devices, fmt.Sprint(d.Name, " ", d.Type, " ", d.MemoryMiB, " ", d.Claims))
	}
	same(t, "devices", []string{"gpu-0 gpu 143360 []", "gpu-0-vfio vfio 0 []", "gpu-1 gpu 0 [ml/notebook]"}, devices)
}

func testSharing(t *testing.T, c *sandbox.Cluster) {
	reader, requests := readerFor(t, c.Config)
	reader.shared.MaxAge = 0 // for ever, so that a slow machine changes nothing
	first, err := reader.Shared(t.Context())
	must(t, err)
	second, err := reader.Shared(t.Context(), "ml")
	must(t, err)
	// Six lists, and two requests for the instance type that does not exist.
	if first != second || requests.Load() != 8 {
		t.Errorf("two callers made %d requests", requests.Load())
	}

	_, err = kube.For[*corev1.ConfigMap](reader.client, kube.ConfigMaps).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "x"}})
	must(t, err)
	if third, err := reader.Shared(t.Context()); err != nil || third == first {
		t.Errorf("a read after a write was not fresh: %v", err)
	}
}
