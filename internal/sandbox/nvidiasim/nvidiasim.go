// Package nvidiasim plays the NVIDIA GPU Operator and its operands: the workload
// switch, the MIG manager, the device plugins and GPU feature discovery.
package nvidiasim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

const (
	// Namespace is the operator's.
	Namespace = "gpu-operator"
	// PolicyName names the ClusterPolicy.
	PolicyName = "cluster-policy"

	// FaultAnnotation gives a node one of the faults below, for as long as it lasts.
	FaultAnnotation = "nvidia.sandbox.test/fault"
	// MIGFails makes every change of layout end in the state failed.
	MIGFails = "mig-fails"
	// MIGHangs leaves a change of layout pending.
	MIGHangs = "mig-hangs"
	// MIGAnswersLate has the manager still at work on the old value when the label first changes.
	// It gives that answer, and is then slow to look at the label again.
	MIGAnswersLate = "mig-answers-late"
	// MIGManagerDown keeps the manager from doing anything.
	MIGManagerDown = "mig-manager-down"
	// PluginDown keeps the device plugins from starting, whatever the labels say.
	PluginDown = "plugin-down"

	prefix = "nvidia.com/"
	// beat is how long an operand takes over each step. Until then its labels are stale.
	beat = 100 * time.Millisecond
	// volumeLag is how long an edited ConfigMap takes to reach a running pod.
	volumeLag = 5 * beat
)

// ClusterPolicy is the operator's configuration.
var ClusterPolicy = sandbox.CRD{
	Group: "nvidia.com", Version: "v1", Kind: "ClusterPolicy", Plural: "clusterpolicies",
	ClusterScoped: true, Status: true, Upstream: "crds/nvidia/nvidia.com_clusterpolicies.yaml",
}

// Options are Helm values. Patch the ClusterPolicy to change them later.
type Options struct {
	// MIGStrategy defaults to single.
	MIGStrategy      string
	SandboxWorkloads bool
}

type simulator struct {
	options Options
	cluster *sandbox.Cluster
	hosts   sync.Map // node UID → *host
}

// New returns the simulator. It acts only on nodes made by Node.
func New(options Options) sandbox.Simulator { return &simulator{options: options} }

func (s *simulator) CRDs() []sandbox.CRD { return []sandbox.CRD{ClusterPolicy} }

const policyManifest = `
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: cluster-policy}
spec:
  operator: {}
  daemonsets: {}
  driver: {}
  toolkit: {}
  dcgm: {}
  dcgmExporter: {}
  gfd: {}
  nodeStatusExporter: {}
  mig: {strategy: %s}
  migManager: {enabled: true, config: {name: "", default: all-disabled}}
  devicePlugin: {enabled: true}
  sandboxWorkloads: {enabled: %t, defaultWorkload: container}
  sandboxDevicePlugin: {enabled: true}
  vfioManager: {enabled: true}
  vgpuManager: {enabled: true}
  vgpuDeviceManager: {enabled: true}
status: {state: ready, namespace: gpu-operator}
`

func (s *simulator) Start(ctx context.Context, c *sandbox.Cluster) error {
	s.cluster = c
	if err := c.AddNamespace(ctx, Namespace); err != nil {
		return err
	}
	if err := s.publish(ctx, defaultMIGConfig, H100, A100); err != nil {
		return err
	}
	if err := c.Apply(ctx, "", fmt.Sprintf(policyManifest, cmp.Or(s.options.MIGStrategy, "single"), s.options.SandboxWorkloads)); err != nil {
		return err
	}
	return sandbox.Control(c, &corev1.Node{}, s.step,
		sandbox.Watch{Kind: ClusterPolicy.Object(), Keys: s.everyNode}, sandbox.Watch{Kind: &corev1.ConfigMap{}, Keys: s.everyNode})
}

func (s *simulator) everyNode(ctx context.Context, changed client.Object) (keys []client.ObjectKey) {
	var nodes corev1.NodeList
	if namespace := changed.GetNamespace(); namespace != "" && namespace != Namespace || s.cluster.Cached.List(ctx, &nodes) != nil {
		return nil
	}
	for _, node := range nodes.Items {
		keys = append(keys, client.ObjectKey{Name: node.Name})
	}
	return keys
}

type operand struct {
	Enabled bool
	Config  struct{ Name, Default string }
}

type policy struct {
	MIG                                           struct{ Strategy string }
	MIGManager, DevicePlugin, SandboxDevicePlugin operand
	SandboxWorkloads                              struct {
		Enabled         bool
		DefaultWorkload string
	}
}

// host is what a node remembers and its object does not show.
type host struct {
	hardware
	workload string
	// layout is on every card. It is nil while MIG mode is off.
	layout  map[string]int64
	manager migManager
	plugin  devicePlugin
	vgpu    string
	// busyUntil holds the next step back.
	busyUntil time.Time
}

// turn is one look of a node's operands at the cluster.
type turn struct {
	*simulator
	*host
	policy policy
	node   *corev1.Node
	// again asks for another turn after a beat.
	again bool
}

func (s *simulator) step(ctx context.Context, node *corev1.Node) (time.Duration, error) {
	plugged, ok := node.Annotations[hardwareAnnotation]
	if !ok {
		return 0, nil
	}
	stored, _ := s.hosts.LoadOrStore(node.UID, &host{})
	t := &turn{simulator: s, host: stored.(*host), node: &corev1.Node{}}
	if wait := time.Until(t.busyUntil); wait > 0 {
		return wait, nil
	}
	if err := json.Unmarshal([]byte(plugged), &t.hardware); err != nil {
		return 0, err
	}
	// Operands remember what they have seen, so the cache's lag would mislead them.
	if err := s.cluster.Client.Get(ctx, client.ObjectKeyFromObject(node), t.node); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	if err := t.readPolicy(ctx); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	if err := t.play(ctx); err != nil || !t.again {
		return 0, client.IgnoreNotFound(err)
	}
	t.busyUntil = time.Now().Add(beat)
	return beat, nil
}

func (t *turn) readPolicy(ctx context.Context) error {
	object := ClusterPolicy.Object()
	if err := t.cluster.Cached.Get(ctx, types.NamespacedName{Name: PolicyName}, object); err != nil {
		return err
	}
	spec, err := sandbox.Convert[policy](object.Object["spec"])
	if err == nil {
		t.policy = *spec
	}
	return err
}

func (t *turn) play(ctx context.Context) error {
	before := t.node.DeepCopy()
	t.deployOperands()
	var devices sandbox.GPUs
	if sandbox.IsReady(t.node) {
		var err error
		if devices, err = t.runOperands(ctx); err != nil {
			return err
		}
	}
	if !maps.Equal(before.Labels, t.node.Labels) {
		if err := t.cluster.Client.Patch(ctx, t.node, client.MergeFrom(before)); err != nil {
			return err
		}
	}
	if devices == nil {
		return nil
	}
	return t.cluster.Advertise(ctx, t.node, prefix, devices)
}

// runOperands returns what the node offers, or nil while the kubelet has yet to hear of a change.
func (t *turn) runOperands(ctx context.Context) (sandbox.GPUs, error) {
	if workload := t.wantedWorkload(); workload != t.workload {
		t.workload, t.manager, t.plugin, t.vgpu, t.again = workload, migManager{}, devicePlugin{}, "", true
		return sandbox.GPUs{}, nil
	}
	if t.workload != container {
		return t.runSandboxPlugin(), nil
	}
	if err := t.runMIGManager(ctx); err != nil {
		return nil, err
	}
	return t.runDevicePlugin(ctx)
}

func (t *turn) label(key string) string { return t.node.Labels[prefix+key] }

func (t *turn) set(key string, value any) { t.node.Labels[prefix+key] = fmt.Sprint(value) }

func (t *turn) fault() string { return t.node.Annotations[FaultAnnotation] }

// volume is a ConfigMap as a pod has it mounted.
type volume struct {
	name    string
	data    map[string]string
	staleAt time.Time
}

// mount brings a volume up to date, and reports whether its pod has just started.
// A pod starts anew when the policy names another ConfigMap.
func (t *turn) mount(ctx context.Context, v *volume, name string) (started bool, err error) {
	var source corev1.ConfigMap
	if err := t.cluster.Cached.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: name}, &source); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	switch {
	case v.name != name || v.data == nil:
		*v = volume{name: name, data: source.Data}
		return v.data != nil, nil
	case maps.Equal(v.data, source.Data) || source.Data == nil:
	case v.staleAt.IsZero():
		v.staleAt, t.again = time.Now(), true
	case time.Since(v.staleAt) < volumeLag:
		t.again = true
	default:
		*v = volume{name: name, data: source.Data}
	}
	return false, nil
}
