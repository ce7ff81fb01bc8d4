package workload

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// The values of VM.Firmware.
const (
	FirmwareBIOS       = "bios"
	FirmwareUEFI       = "uefi"
	FirmwareSecureBoot = "uefi_secure_boot"
)

// The values of VM.EvictionStrategy.
const (
	EvictionNone              = "none"
	EvictionMigrate           = "live_migrate"
	EvictionMigrateIfPossible = "live_migrate_if_possible"
	EvictionExternal          = "external"
)

// VM is a virtual machine on any platform. At create, a zero field asks for the
// platform's best; afterwards every field holds the live value.
type VM struct {
	Ref
	UID   types.UID
	Owner string

	// GPUs has no zero counts, and leaves out those that the instance type brings.
	GPUs            model.Resources
	InstanceType    string
	InstanceProfile string
	// CPU and Memory are zero beside an instance type.
	CPU           int64
	Memory        resource.Quantity
	DedicatedCPUs bool
	Hugepages     resource.Quantity
	Firmware      string

	BootDisk  BootDisk
	DataDisks map[string]DataDisk
	// Volumes names the PVC of each disk that has one, by its key in DataDisks or by BootKey. It is only observed.
	Volumes map[string]string

	CloudInit CloudInit
	SSHKeys   []string
	SSHUser   string

	// Networks are attached beside the platform's default network.
	Networks []string
	External External

	Running          bool
	NodeSelector     map[string]string
	Tolerations      []corev1.Toleration
	EvictionStrategy string

	// Labels and Annotations are the user's. Read reports all that the object has;
	// Update sets those of after, and removes only those that before alone has.
	Labels      map[string]string
	Annotations map[string]string

	Status VMStatus
}

// ID names the VM in the capacity check.
func (vm VM) ID() model.ID {
	return model.ID{Kind: model.KindVM, Namespace: vm.Namespace, Name: vm.Name}
}

// BootSource says where a boot disk comes from. At most one field is set; none is
// on an imported VM whose source we do not model.
type BootSource struct {
	// Image is a docker:// or http(s):// address, or a name that the platform knows.
	Image string
	// DataSource and ClonePVC are "name" or "namespace/name".
	DataSource string
	ClonePVC   string
	// PVC is an existing disk, used as it is and never deleted.
	PVC string
}

// BootDisk is the disk that a VM starts from. Unless it is kept or an existing PVC, it goes with the VM.
type BootDisk struct {
	BootSource
	Size         resource.Quantity
	StorageClass string
	// Ephemeral runs Image without a volume, so that writes last until the VM stops.
	Ephemeral bool
	// Keep lets the disk outlive the VM, and come back to the next one of that name that asks to keep the same.
	Keep bool
	// Name is that of the disk's object, once a platform has chosen it for a new VM.
	Name string
}

// DataDisk is an existing PVC, or else a blank disk that the platform makes.
type DataDisk struct {
	PVC          string
	Size         resource.Quantity
	StorageClass string
	ReadOnly     bool
	DeleteWithVM bool
}

// CloudInit is a VM's user data.
type CloudInit struct {
	UserData string
	// WriteOnly data must stay out of state: the platform marks it so, and Read
	// then reports this flag without the data. In Plan and Update, WriteOnly
	// without UserData keeps what is stored.
	WriteOnly bool
}

// External exposes a VM outside the cluster. The zero value exposes nothing.
type External struct {
	// Ports are TCP, in ascending order.
	Ports        []int32
	WholeIP      bool
	SourceRanges []string
}

// Enabled reports whether anything is exposed.
func (e External) Enabled() bool { return e.WholeIP || len(e.Ports) > 0 }

// VMStatus is what a platform observes of a VM.
type VMStatus struct {
	// State is the platform's word, such as "Running".
	State           string
	Node            string
	IPAddresses     []string
	ExternalAddress string
	// Instance identifies this run of the VM, and changes at each restart. It is empty while there is none.
	Instance string
	// RestartRequired says that the guest runs with anything other than what is stored.
	RestartRequired bool
	// RestartPending says that this is due to a change in Changes.NeedRestart.
	RestartPending bool
	// Stranded says that the VM should run, has no node, and has a Placement whose Hostnames may be the cause.
	Stranded bool
	// Trouble says, as a clause, why the VM is down, stuck or being deleted. It is empty for one that is as it was asked to be.
	Trouble string
	// DeletedDisks are the keys of the VM's own disks that someone has deleted, and whose data lasts only while the guest runs.
	// A platform need not be able to describe such a disk in DataDisks.
	DeletedDisks []string
	// Notices are shown by every refresh.
	Notices []Notice
}

// VMPlan is a platform's view of a create or an update.
type VMPlan struct {
	// Demand is that of the VM once changed. It is set if the VM is to run.
	Demand model.Demand
	// Unchecked says why Demand cannot be known, if it cannot. Demand then holds what is sure, if anything.
	Unchecked string
	Notices   []Notice
}

// VMUpdate is a change to a VM that exists.
type VMUpdate struct {
	Before, After VM
	// Placement replaces the stored one. It is set only when the VM is about to start or restart.
	Placement *Placement
	// Restart asks for a new instance once the change is stored. Without it, a
	// running VM with Changes.NeedRestart must report RestartPending until it has one.
	Restart bool
}

// VMPlatform runs VMs.
type VMPlatform interface {
	Platform
	// ServesVMs reports whether the cluster has this platform's VM API.
	ServesVMs(ctx context.Context) (bool, error)
	// VMSettings lists the optional attributes that the platform can honour, as in
	// SettingError.Attribute; "placement" means that it can follow a Placement.
	VMSettings() []string

	// VMDefaults fills the zero fields as CreateVM would. It makes no request.
	VMDefaults(vm VM) VM
	VolumeNamer
	// DiskUsers describes, for each PVC of the VM's namespace, the other VMs and pods that list it.
	DiskUsers(ctx context.Context, vm Ref) (map[string][]string, error)
	// HasVM reports whether anyone's VM is known to have the name.
	HasVM(ctx context.Context, ref Ref) bool
	// Obstacles reports what a change names and the cluster lacks, and the names that it needs and
	// others have. What may not be read is taken to be in order. before is zero for a new VM.
	Obstacles(ctx context.Context, before, after VM) ([]Notice, error)

	// PlanVM only reads. It returns SettingErrors for values that cannot be
	// honoured. before is nil for a new VM. It is not called for an unchanged one.
	PlanVM(ctx context.Context, before *VM, after VM) (VMPlan, error)
	// CreateVM returns the VM with its defaults filled in. Once the VM's object
	// exists the result has a UID, also beside an error. A taken name is ErrExists.
	CreateVM(ctx context.Context, vm VM, placement Placement) (VM, error)
	// ReadVM fails with ErrGone, or with ErrReplaced if uid is set and is not the VM's.
	ReadVM(ctx context.Context, ref Ref, uid types.UID) (VM, error)
	// UpdateVM changes what differs and keeps everything else. It can fail with
	// ErrReplaced. It returns the instance that a restart ends, if there is one.
	// A disk that leaves the VM is deleted only if Before says that it goes with it.
	UpdateVM(ctx context.Context, update VMUpdate) (ending string, err error)
	// WaitVM reports progress towards vm.Running, where the instance named by
	// ending does not count as running. It returns the last status, also beside an error.
	WaitVM(ctx context.Context, vm VM, ending string, observe Observer) (VMStatus, error)
	// DeleteVM returns once the VM's GPUs are free. It spares another VM of that name, and
	// deletes only the disks that vm says go with it, whatever the platform has stored.
	DeleteVM(ctx context.Context, vm VM, observe Observer) error
	// ListVMs names the VMs that have GPUs, in one namespace or with "" in all.
	ListVMs(ctx context.Context, namespace string) ([]Ref, error)
}

// VMSettings lists every optional attribute of a VM that depends on the platform.
// "next_start" is that update_policy: the platform can store a change while the guest runs.
var VMSettings = []string{
	"gpus", "instance_type", "instance_profile", "cpu", "memory", "dedicated_cpus", "hugepages", "firmware",
	"boot_disk.image", "boot_disk.data_source", "boot_disk.clone_pvc", "boot_disk.pvc",
	"boot_disk.size", "boot_disk.storage_class", "boot_disk.ephemeral", "data_disks",
	"cloud_init", "cloud_init_wo", "ssh_keys", "ssh_user", "networks",
	"external.ports", "external.whole_ip", "external.source_ranges",
	"running", "node_selector", "tolerations", "eviction_strategy", "labels", "annotations", "placement", "next_start",
}
