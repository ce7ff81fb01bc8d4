package gdc

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// No CRD of this API is public. The fields are those of Google's documentation and Terraform module.

const (
	group = "vm.cluster.gke.io"
	// podLabel names the VM of a launcher pod. It has no ".io".
	podLabel = "kubevirt/vm"

	running = "Running"
	stopped = "Stopped"
)

var (
	virtualMachines     = kube.Resource{Group: group, Version: "v1", Plural: "virtualmachines", Kind: "VirtualMachine"}
	virtualMachineDisks = kube.Resource{Group: group, Version: "v1", Plural: "virtualmachinedisks", Kind: "VirtualMachineDisk"}
	virtualMachineTypes = kube.Resource{Group: group, Version: "v1", Plural: "virtualmachinetypes", Kind: "VirtualMachineType"}
)

type machine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              machineSpec `json:"spec"`
	Status            struct {
		State      string `json:"state"`
		Reason     string `json:"reason"`
		Message    string `json:"message"`
		Interfaces []struct {
			IPAddresses []string `json:"ipAddresses"`
		} `json:"interfaces"`
	} `json:"status,omitzero"`
}

type machineSpec struct {
	OSType  string `json:"osType,omitempty"`
	Compute struct {
		compute
		TypeName string `json:"virtualMachineTypeName,omitempty"`
	} `json:"compute"`
	GPU        gpu            `json:"gpu,omitzero"`
	Disks      []attachedDisk `json:"disks"`
	Interfaces []nic          `json:"interfaces"`
	CloudInit  struct {
		NoCloud noCloud `json:"noCloud"`
	} `json:"cloudInit,omitzero"`
	Scheduling scheduling `json:"scheduling,omitzero"`
	Firmware   struct {
		Bootloader bootloader `json:"bootloader"`
	} `json:"firmware,omitzero"`
	// RunningState is enforced while it is set. Without it the VM starts once, and its power is left alone.
	RunningState string `json:"runningState,omitempty"`
	AutoRestart  bool   `json:"autoRestartOnConfigurationChange,omitempty"`
}

type compute struct {
	CPU struct {
		VCPUs int64 `json:"vcpus"`
	} `json:"cpu,omitzero"`
	Memory struct {
		Capacity resource.Quantity `json:"capacity"`
	} `json:"memory,omitzero"`
	Guaranteed bool `json:"guaranteed,omitempty"`
	Advanced   struct {
		DedicatedCPUs bool   `json:"dedicatedCPUPlacement,omitempty"`
		HugePageSize  string `json:"hugePageSize,omitempty"`
	} `json:"advancedCompute,omitzero"`
}

// gpu is one object and not a list, so a VM has one model.
type gpu struct {
	Model    string `json:"model"`
	Quantity int64  `json:"quantity"`
}

type attachedDisk struct {
	Name       string `json:"virtualMachineDiskName"`
	Boot       bool   `json:"boot,omitempty"`
	AutoDelete bool   `json:"autoDelete,omitempty"`
	ReadOnly   bool   `json:"readOnly,omitempty"`
	// Driver is declared so that it survives an edit of the entry.
	Driver string `json:"driver,omitempty"`
}

type nic struct {
	Name    string `json:"name"`
	Network string `json:"networkName"`
	Default bool   `json:"default,omitempty"`
	// IPAddresses are static, and belong to the network.
	IPAddresses []string `json:"ipAddresses,omitempty"`
}

type noCloud struct {
	UserData       string                      `json:"userData,omitempty"`
	UserDataBase64 []byte                      `json:"userDataBase64,omitempty"`
	SecretRef      corev1.LocalObjectReference `json:"secretRef,omitzero"`
}

type scheduling struct {
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Affinity     *corev1.Affinity    `json:"affinity,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
}

type bootloader struct {
	Type string `json:"type,omitempty"`
	// SecureBoot defaults to true.
	SecureBoot *bool `json:"enableSecureBoot,omitempty"`
}

type machineType struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		compute
		GPU gpu `json:"gpu"`
	} `json:"spec"`
}

type disk struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size         resource.Quantity `json:"size,omitzero"`
		StorageClass string            `json:"storageClassName,omitempty"`
		Source       diskSource        `json:"source,omitzero"`
	} `json:"spec"`
	Status struct {
		Phase    string `json:"phase"`
		Progress string `json:"progress"`
	} `json:"status,omitzero"`
}

type diskSource struct {
	HTTP     download                    `json:"http,omitzero"`
	GCS      download                    `json:"gcs,omitzero"`
	Registry download                    `json:"registry,omitzero"`
	Disk     corev1.LocalObjectReference `json:"virtualMachineDisk,omitzero"`
}

type download struct {
	URL string `json:"url"`
}
