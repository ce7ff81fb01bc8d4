package cozystack

import (
	"encoding/json"
	"errors"
	"maps"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

const (
	// releaseLabel names the Helm release of a VM's pod and Service.
	releaseLabel = "app.kubernetes.io/instance"
	// deploymentLabel names the pool of a worker's pod.
	deploymentLabel = "cluster.x-k8s.io/deployment-name"
	launcherPods    = "kubevirt.io=virt-launcher"

	// maxReleaseName is Helm's limit on a kind's prefix and an object's name together.
	maxReleaseName = 53
)

var (
	virtualMachines = appResource("VirtualMachine", "virtualmachines")
	vmInstances     = appResource("VMInstance", "vminstances")
	vmDisks         = appResource("VMDisk", "vmdisks")
	kuberneteses    = appResource("Kubernetes", "kuberneteses")
	kubernetesNodes = appResource("KubernetesNodes", "kubernetesnodeses")
	options         = kube.Resource{Group: "core.cozystack.io", Version: "v1alpha1", Plural: "options", Kind: "Option"}

	releasePrefixes = map[kube.Resource]string{
		virtualMachines: "virtual-machine-", vmInstances: "vm-instance-", vmDisks: "vm-disk-",
		kuberneteses: "kubernetes-", kubernetesNodes: "kubernetes-nodes-",
	}
)

func appResource(kind, plural string) kube.Resource {
	return kube.Resource{Group: "apps.cozystack.io", Version: "v1alpha1", Plural: plural, Kind: kind}
}

// releaseOf names an application's Helm release, and so what it renders.
func releaseOf(kind kube.Resource, name string) string { return releasePrefixes[kind] + name }

// app is an application of any kind. Its spec is the values of a Helm chart.
type app[S any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              S `json:"spec"`
	Status            struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status,omitzero"`
}

// verdict is Helm's, and says nothing of whether a machine runs.
func (a *app[S]) verdict() metav1.Condition {
	if ready := meta.FindStatusCondition(a.Status.Conditions, "Ready"); ready != nil {
		return *ready
	}
	return metav1.Condition{Status: metav1.ConditionUnknown}
}

type (
	// machine is a VirtualMachine or a VMInstance.
	machine  = app[machineSpec]
	disk     = app[diskSpec]
	cluster  = app[clusterSpec]
	nodePool = app[nodePoolSpec]
)

type named struct {
	Name string `json:"name,omitempty"`
}

// entry is a GPU or a network. It carries the fields that we do not know, so that they outlast a change of its name.
type entry struct {
	Name   string
	others map[string]json.RawMessage
}

func (e *entry) UnmarshalJSON(data []byte) error {
	var known named
	err := errors.Join(json.Unmarshal(data, &known), json.Unmarshal(data, &e.others))
	e.Name = known.Name
	return err
}

func (e entry) MarshalJSON() ([]byte, error) {
	fields := map[string]json.RawMessage{}
	maps.Copy(fields, e.others)
	if e.Name != "" {
		fields["name"], _ = json.Marshal(e.Name) // A string always encodes.
	}
	return json.Marshal(fields)
}

// shape sizes a VM or a worker. An empty instance type is sent, or the default one would clash with the resources.
type shape struct {
	InstanceType string `json:"instanceType"`
	Resources    struct {
		CPU     resource.Quantity `json:"cpu,omitzero"`
		Sockets resource.Quantity `json:"sockets,omitzero"`
		Memory  resource.Quantity `json:"memory,omitzero"`
	} `json:"resources"`
	// GPUs has one entry for each device. One that names a device class has no name.
	GPUs []entry `json:"gpus,omitempty"`
}

type machineSpec struct {
	shape
	InstanceProfile string `json:"instanceProfile"`
	CPUModel        string `json:"cpuModel,omitempty"`
	// Running gave way to RunStrategy in v1.0, and Subnets to Networks in v1.3.
	Running     *bool   `json:"running,omitempty"`
	RunStrategy string  `json:"runStrategy,omitempty"`
	Subnets     []entry `json:"subnets,omitempty"`
	Networks    []entry `json:"networks,omitempty"`
	// SystemDisk is a VirtualMachine's. Disks are a VMInstance's, in boot order.
	SystemDisk systemDisk `json:"systemDisk,omitzero"`
	Disks      []named    `json:"disks,omitempty"`

	External       bool     `json:"external"`
	ExternalMethod string   `json:"externalMethod,omitempty"`
	ExternalPorts  []int32  `json:"externalPorts,omitempty"`
	SSHKeys        []string `json:"sshKeys,omitempty"`
	CloudInit      string   `json:"cloudInit,omitempty"`
}

type storage struct {
	Storage      resource.Quantity `json:"storage,omitzero"`
	StorageClass string            `json:"storageClass,omitempty"`
}

type systemDisk struct {
	Image string `json:"image,omitempty"`
	storage
}

type diskSpec struct {
	Source diskSource `json:"source,omitzero"`
	storage
}

type diskSource struct {
	Image named `json:"image,omitzero"`
	Disk  named `json:"disk,omitzero"`
	HTTP  struct {
		URL string `json:"url"`
	} `json:"http,omitzero"`
}

type clusterSpec struct {
	// NodeGroups stay raw: the server checks nothing, and another's bad group is not ours to fail on.
	NodeGroups map[string]json.RawMessage `json:"nodeGroups,omitzero"`
	Addons     struct {
		GPUOperator struct {
			Enabled bool `json:"enabled"`
		} `json:"gpuOperator"`
	} `json:"addons"`
	StorageClass string `json:"storageClass,omitempty"`
	software
}

// software is what a pool must share with its cluster, and does not inherit.
type software struct {
	Version string          `json:"version,omitempty"`
	Talos   json.RawMessage `json:"talos,omitempty"`
	Images  struct {
		Kubectl string `json:"kubectl"`
	} `json:"images,omitzero"`
}

type groupSpec struct {
	shape
	MinReplicas int `json:"minReplicas"`
	MaxReplicas int `json:"maxReplicas"`
	// EphemeralStorage gave way to DiskSize in v1.4, where it fails the whole cluster.
	EphemeralStorage resource.Quantity `json:"ephemeralStorage,omitzero"`
	DiskSize         resource.Quantity `json:"diskSize,omitzero"`
	StorageClass     string            `json:"storageClass,omitempty"`
	Roles            []string          `json:"roles,omitempty"`
}

type nodePoolSpec struct {
	Cluster string `json:"cluster"`
	groupSpec
	software
}
