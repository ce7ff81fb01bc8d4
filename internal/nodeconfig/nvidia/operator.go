// Package nvidia drives the NVIDIA GPU Operator: which workload a node's GPUs
// serve, and how they are partitioned and shared.
package nvidia

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
)

// The operator's node labels.
const (
	prefix = "nvidia.com/"

	workloadLabel  = prefix + "gpu.workload.config"
	vgpuLabel      = prefix + "vgpu.config"
	migLabel       = prefix + "mig.config"
	sharingLabel   = prefix + "device-plugin.config"
	productLabel   = prefix + "gpu.product"
	countLabel     = prefix + "gpu.count"
	operandsLabel  = prefix + "gpu.deploy.operands"
	migDeployLabel = prefix + "gpu.deploy.mig-manager"

	// stateSuffix makes the label in which a manager answers the one that it watches.
	stateSuffix  = ".state"
	stateSuccess = "success"
	stateFailed  = "failed"
)

var clusterPolicies = kube.Resource{Group: "nvidia.com", Version: "v1", Plural: "clusterpolicies", Kind: "ClusterPolicy"}

type configReference struct {
	Name    string `json:"name,omitempty"`
	Default string `json:"default,omitempty"`
}

type operand struct {
	Enabled *bool           `json:"enabled,omitempty"`
	Config  configReference `json:"config"`
}

// on applies the operator's default for an operand that is not mentioned.
func (o operand) on(byDefault bool) bool { return *cmp.Or(o.Enabled, &byDefault) }

type clusterPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		MIG struct {
			Strategy string `json:"strategy"`
		} `json:"mig"`
		MIGManager          operand `json:"migManager"`
		DevicePlugin        operand `json:"devicePlugin"`
		SandboxDevicePlugin operand `json:"sandboxDevicePlugin"`
		VFIOManager         operand `json:"vfioManager"`
		VGPUManager         operand `json:"vgpuManager"`
		VGPUDeviceManager   operand `json:"vgpuDeviceManager"`
		SandboxWorkloads    struct {
			Enabled         bool   `json:"enabled"`
			DefaultWorkload string `json:"defaultWorkload"`
			Mode            string `json:"mode"`
		} `json:"sandboxWorkloads"`
	} `json:"spec"`
	Status struct {
		State     string `json:"state"`
		Namespace string `json:"namespace"`
	} `json:"status"`
}

// Operator is one cluster's GPU Operator. It implements nodeconfig.Allocator, and is safe for concurrent use.
type Operator struct {
	cluster    *nodeconfig.Cluster
	policies   kube.API[*clusterPolicy]
	configMaps kube.API[*corev1.ConfigMap]

	active  kube.Memo[*clusterPolicy]
	configs kube.Memo[*settings]
	// editing keeps one partition from withdrawing a ConfigMap while another adds to it.
	editing sync.Mutex
	// returning holds the nodes that this plan gives back to pods.
	returning sync.Map
}

// New returns an Operator. It makes no request yet.
func New(cluster *nodeconfig.Cluster) *Operator {
	return &Operator{
		cluster:    cluster,
		policies:   kube.For[*clusterPolicy](cluster.Client, clusterPolicies),
		configMaps: kube.For[*corev1.ConfigMap](cluster.Client, kube.ConfigMaps),
		active:     kube.Memo[*clusterPolicy]{MaxAge: nodeconfig.MaxAge},
		configs:    kube.Memo[*settings]{MaxAge: nodeconfig.MaxAge},
	}
}

// policy returns the ClusterPolicy that the operator heeds, or nil.
func (o *Operator) policy(ctx context.Context) (*clusterPolicy, error) {
	return o.active.GetUnlessApplying(ctx, o.cluster.Client, func(ctx context.Context) (*clusterPolicy, error) {
		if served, err := o.cluster.Client.ServesVersion(ctx, clusterPolicies); !served {
			return nil, err
		}
		all, err := o.policies.List(ctx, "", kube.Selector{})
		if err != nil && !kube.IsUnserved(err) {
			return nil, fmt.Errorf("reading the GPU Operator's ClusterPolicy: %w", err)
		}
		if i := slices.IndexFunc(all, func(p *clusterPolicy) bool { return p.Status.State != "ignored" }); i >= 0 {
			return all[i], nil
		}
		return nil, nil
	})
}

// ServesVMs reports whether the operator's own plugin advertises the cards of VM nodes.
func (o *Operator) ServesVMs(ctx context.Context) (bool, error) {
	p, err := o.policy(ctx)
	return p != nil && p.Spec.SandboxWorkloads.Enabled && p.Spec.SandboxDevicePlugin.on(false), err
}

// The values of workloadLabel.
const (
	container   = "container"
	passthrough = "vm-passthrough"
	vgpu        = "vm-vgpu"
)

// workloadOf is what the operator makes of a node's labels.
func (p *clusterPolicy) workloadOf(labels map[string]string) string {
	if p.Spec.SandboxWorkloads.Enabled {
		for _, workload := range []string{labels[workloadLabel], p.Spec.SandboxWorkloads.DefaultWorkload} {
			if workload == container || workload == passthrough || workload == vgpu {
				return workload
			}
		}
	}
	return container
}

// host is a node with its cards. A zero field is not known.
type host struct {
	inventory.Node
	object *corev1.Node
	cards
	model catalog.Model
	// foundKey is the plugin's key that the node named before a partition changed it.
	foundKey string
}

// cards is kept in our records too, because a node hides it while it serves VMs or MIG instances.
type cards struct {
	Product string `json:"product,omitempty"`
	Count   int64  `json:"count,omitempty"`
}

func hostOf(node *corev1.Node) *host {
	h := &host{Node: nodeconfig.Describe(node), object: node}
	allocated, _ := nodeconfig.ReadAnnotation[allocationRecord](node, nodeconfig.AllocationAnnotation)
	partitioned, _ := nodeconfig.ReadAnnotation[partitionRecord](node, partitionAnnotation)
	h.foundKey = partitioned.Found[sharingLabel]
	product := catalog.ParseProduct(node.Labels[productLabel])
	h.Product = cmp.Or(product.Card, allocated.Product, partitioned.Product, h.Card.Model)
	if h.Strategy == inventory.StrategySplit {
		// The operator never splits, so these are the same cards under their old and new names.
		h.PhysicalGPUs = 0
	}
	h.Count = cmp.Or(h.PhysicalGPUs, allocated.Count, partitioned.Count)
	if h.Count == 0 && h.Strategy == inventory.StrategyVGPU && product.MIG == "" {
		// The label is left over from when the node served pods.
		h.Count = h.number(countLabel)
	}
	h.model, _ = catalog.ByProduct(h.Product)
	return h
}

func (h *host) number(label string) int64 {
	n, _ := strconv.ParseInt(h.Labels[label], 10, 32) // anything else is 0: not known
	return max(n, 0)
}

func (h *host) hasNVIDIA() bool {
	return inventory.HasNVIDIALabel(h.Labels) || h.Card.Vendor == catalog.NVIDIA
}

func (h *host) checkOperands() error {
	if h.Labels[operandsLabel] == "false" {
		return fmt.Errorf("the GPU Operator leaves node %s alone, because it has the label %s=false", h.Name, operandsLabel)
	}
	return nil
}

// relabel sets labels, or removes those with an empty value. It records the original values in found.
func relabel(node *corev1.Node, labels, found map[string]string) {
	for key, value := range labels {
		if node.Labels[key] == value {
			continue
		}
		if _, recorded := found[key]; !recorded && found != nil {
			found[key] = node.Labels[key]
		}
		// A state does not say which value it is about, so the old one must go. A manager in mid-change needs its own.
		if state := node.Labels[key+stateSuffix]; state == stateSuccess || state == stateFailed {
			delete(node.Labels, key+stateSuffix)
		}
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		if value == "" {
			delete(node.Labels, key)
		}
	}
}

// relabelled returns the node as relabel would leave it.
func relabelled(node *corev1.Node, labels map[string]string) *corev1.Node {
	node = node.DeepCopy()
	relabel(node, labels, nil)
	return node
}
