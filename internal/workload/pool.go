package workload

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// PoolRef names a pool. The cluster is part of the name, as on some platforms
// two clusters of one namespace can each have a pool called "gpu".
type PoolRef struct {
	Namespace string
	Cluster   string
	Name      string
}

func (r PoolRef) String() string { return r.ID().String() }

// ID names the pool in the capacity check.
func (r PoolRef) ID() model.ID {
	return model.ID{Kind: model.KindPool, Namespace: r.Namespace, Name: r.Cluster + "/" + r.Name}
}

// Pool is a set of like worker nodes of a guest cluster, on any platform. At
// create, a zero field other than Replicas asks for the platform's best;
// afterwards every field that the platform has holds the live value.
type Pool struct {
	PoolRef
	UID   types.UID
	Owner string

	// Replicas is zero beside Autoscaling. A platform without a fixed size
	// reports equal bounds as Replicas, and the provider accepts either form.
	Replicas    int
	Autoscaling Autoscaling

	// GPUs is for each node. It has no zero counts, and leaves out those that the instance type brings.
	GPUs         model.Resources
	InstanceType string
	// CPU and Memory are zero beside an instance type.
	CPU    int64
	Memory resource.Quantity
	Disk   PoolDisk
	// Networks are attached beside the platform's default network.
	Networks []string
	// NodeSelector picks the hosts that run the pool's VMs.
	NodeSelector map[string]string

	// NodeLabels and Taints are for the guest cluster's nodes.
	NodeLabels map[string]string
	Taints     []corev1.Taint

	Rollout Rollout
	// DrainTimeout is zero for no limit.
	DrainTimeout time.Duration

	HyperShift HyperShiftPool
	Cozystack  CozystackPool
	ClusterAPI ClusterAPIPool

	Status PoolStatus
}

// Bounds returns the least and the most nodes that the pool is to have.
func (p Pool) Bounds() (least, most int) {
	if p.Autoscaling.Enabled() {
		return p.Autoscaling.Min, p.Autoscaling.Max
	}
	return p.Replicas, p.Replicas
}

// Autoscaling bounds a pool whose size an autoscaler chooses. The zero value is a fixed size.
type Autoscaling struct{ Min, Max int }

// Enabled reports whether an autoscaler chooses the size.
func (a Autoscaling) Enabled() bool { return a.Max > 0 }

// PoolDisk is the root disk of each node.
type PoolDisk struct {
	Size         resource.Quantity
	StorageClass string
	// Image is what the nodes boot: a docker:// or http(s):// address, or a name that the platform knows.
	Image string
}

// Rollout says how fast a pool replaces its nodes. Each bound is a count or a
// percentage. The zero value, which could replace nothing, is "unset".
type Rollout struct{ MaxSurge, MaxUnavailable intstr.IntOrString }

// RolloutWithoutSurge needs no spare GPU, and so is the default.
var RolloutWithoutSurge = Rollout{MaxUnavailable: intstr.FromInt32(1)}

// Resolve turns percentages into counts for a pool of that size, as Cluster API does.
func (r Rollout) Resolve(replicas int) (model.Rollout, error) {
	surge, err := intstr.GetScaledValueFromIntOrPercent(&r.MaxSurge, replicas, true)
	if err != nil {
		return model.Rollout{}, Invalid("rollout.max_surge", "%v", err)
	}
	unavailable, err := intstr.GetScaledValueFromIntOrPercent(&r.MaxUnavailable, replicas, false)
	if err != nil {
		return model.Rollout{}, Invalid("rollout.max_unavailable", "%v", err)
	}
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	return model.Rollout{Surge: surge, Unavailable: unavailable}, nil
}

// The values of HyperShiftPool.UpgradeType.
const (
	UpgradeReplace = "Replace"
	UpgradeInPlace = "InPlace"
)

// HyperShiftPool holds the settings that only HyperShift has.
type HyperShiftPool struct {
	ReleaseImage        string
	UpgradeType         string
	AutoRepair          bool
	GuaranteedResources bool
	// DetachDefaultNetwork leaves the nodes with only Pool.Networks.
	DetachDefaultNetwork bool
	// VolumeDetachTimeout is zero for no limit.
	VolumeDetachTimeout time.Duration
	// Config and TuningConfig name ConfigMaps.
	Config       []string
	TuningConfig []string
}

// CozystackPool holds the settings that only Cozystack has.
type CozystackPool struct {
	// GPUOperator asks that the cluster's GPU operator add-on be on, and Read
	// reports whether it is. False asks for nothing: it never turns the add-on off.
	GPUOperator bool
	Roles       []string
}

// DefaultBootstrapKind is the kind of a ClusterAPIPool.BootstrapTemplate that names none.
const DefaultBootstrapKind = "KubeadmConfigTemplate"

// ClusterAPIPool holds the settings that only Cluster API has.
type ClusterAPIPool struct {
	// BootstrapTemplate is a name, or "Kind/name" for another kind than the default.
	BootstrapTemplate string
	Version           string
	FailureDomain     string
	// GuestGPUResource is the resource name that pods of the guest cluster request.
	GuestGPUResource string
	// OpenStack is the zero value for a pool on KubeVirt.
	OpenStack OpenStackMachine
}

// OpenStackMachine describes a node on OpenStack. Its GPUs come from the flavor.
type OpenStackMachine struct {
	Flavor string
	SSHKey string
	// Image, Network, Subnet and each of SecurityGroups is a name or a UUID.
	Image          string
	Network        string
	Subnet         string
	SecurityGroups []string
}

// Workers says where the launcher pods of a pool's VMs are.
type Workers struct {
	// External says that they are in another cluster than the pool's object.
	External  bool
	Namespace string
	// Labels selects them. It is nil where there are none, or none can be told apart.
	Labels map[string]string
}

// PoolStatus is what a platform observes of a pool.
type PoolStatus struct {
	ReadyNodes int
	// GuestSelector finds the pool's nodes in the guest cluster. It is nil if no label does.
	GuestSelector map[string]string
	Workers       Workers
	// Notices are shown by each plan that leaves the pool as it is.
	Notices []Notice
	// Generation and Rolling go from UpdatePool to WaitPool: they are the object's
	// generation once written, and whether that write replaces nodes.
	Generation int64
	Rolling    bool
}

// PoolPlan is a platform's view of a create or an update.
type PoolPlan struct {
	// Node is the VM of one node once changed, in the namespace where it will run.
	// The provider estimates its launcher pod, and resolves its instance type.
	Node *kubevirtv1.VirtualMachine
	// External says that the VMs run in another cluster than the pool's object.
	External bool
	// Unchecked says, as a clause, why Node cannot be known, if it cannot.
	Unchecked string
	// Replacing holds the changes that replace the nodes that the pool has now.
	// The provider lets them through only as update_policy allows.
	Replacing Changes
	// Rollout is how they are replaced. It is nil if they only restart where they stand.
	Rollout *model.Rollout
	// GuestSelector is what PoolStatus.GuestSelector will be.
	GuestSelector map[string]string
	Notices       []Notice
}

// PoolPlatform runs pools.
type PoolPlatform interface {
	Platform
	// ServesPools reports whether the cluster has this platform's pool API.
	ServesPools(ctx context.Context) (bool, error)
	// HasCluster reports whether a guest cluster of this platform has that name.
	HasCluster(ctx context.Context, cluster Ref) (bool, error)
	// PoolSettings lists the attributes of PoolAttributes that the platform can honour.
	PoolSettings() []string

	// PoolDefaults only reads. It fills each zero field with what a new pool would get, and leaves
	// Replicas and Autoscaling alone. The defaults of InstanceType, CPU and Memory depend on each other.
	PoolDefaults(ctx context.Context, pool Pool) (Pool, error)
	// PlanPool only reads. It returns SettingErrors for values that cannot be honoured, and
	// beside a whole plan a MissingError for each object that is newly named and does not exist.
	// before is nil for a new pool, whose cluster may not exist until apply: that
	// is no error. It is not called for an unchanged pool.
	PlanPool(ctx context.Context, before *Pool, after Pool) (PoolPlan, error)
	// CreatePool returns the pool with its defaults filled in. Once the pool
	// exists the result has a UID, also beside an error. A taken name is ErrExists.
	CreatePool(ctx context.Context, pool Pool) (Pool, error)
	// ReadPool fails with ErrGone, or with ErrReplaced if uid is set and is not the pool's.
	ReadPool(ctx context.Context, ref PoolRef, uid types.UID) (Pool, error)
	// UpdatePool changes what differs, keeps everything else, and returns the
	// pool as stored. It can fail with ErrReplaced.
	UpdatePool(ctx context.Context, before, after Pool) (Pool, error)
	// WaitPool takes what CreatePool or UpdatePool returned, and reports progress
	// until all nodes are ready and of that shape. It returns the last status, also
	// beside an error. The provider adds what the scheduler says of the Workers.
	WaitPool(ctx context.Context, pool Pool, observe Observer) (PoolStatus, error)
	// DeletePool returns once the pool's object is gone; the provider then waits
	// for its Workers to go. It spares another pool of that name.
	DeletePool(ctx context.Context, pool Pool, observe Observer) error
	// ListPools names the pools that have GPUs, in one namespace or with "" in all.
	ListPools(ctx context.Context, namespace string) ([]PoolRef, error)
}
