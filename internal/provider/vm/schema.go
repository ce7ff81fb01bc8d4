package vm

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	placementPack = "pack"

	maxSSHKey = 16 << 10
	maxListed = 100

	needsRestart = " A change needs a restart; see `update_policy`."
	replacesVM   = " A change replaces the VM."
	providerOnly = " A change touches nothing in the cluster."
)

func (kind) Schema(ctx context.Context) schema.Schema {
	return schema.Schema{
		MarkdownDescription: "A virtual machine with GPUs. Plan refuses it if the nodes cannot run it.\n\n" +
			"An optional attribute that was never set takes the platform's best value at create, and keeps the live value afterwards. " +
			"Deleting a line returns its attribute to what a new VM would get, as `update_policy` allows. " +
			"Only `running`, `platform`, and a disk's source, size and class stay as they are.",
		Attributes: map[string]schema.Attribute{
			"name":      schema.StringAttribute{Required: true, Validators: tfschema.ValidatedBy(tfschema.CheckVMName), MarkdownDescription: "The VM's name, a DNS label. An imported VM's may also have dots." + replacesVM},
			"namespace": schema.StringAttribute{Required: true, Validators: tfschema.ValidatedBy(tfschema.CheckName), MarkdownDescription: "The VM's namespace." + replacesVM},
			"platform":  tfschema.LiveString("`kubevirt`, `cozystack` or `gdc`. Detected at create, then fixed." + replacesVM),

			"gpus": tfschema.GPUsAttribute("Resource name to count, such as `{ \"nvidia.com/H100_94GB\" = 4 }`, beside any that the instance type brings. " +
				"`0` and `{}` are valid. All of a VM's GPUs sit on one node." + needsRestart),
			"instance_type":    tfschema.LiveString("The VM's size by name, such as `u1.xlarge`, in place of `cpu` and `memory`."+needsRestart, tfschema.CheckString(tfschema.CheckObjectName)),
			"instance_profile": tfschema.LiveString("The guest's preferred devices, such as `ubuntu`: a KubeVirt preference."+needsRestart, tfschema.OrEmpty(tfschema.CheckObjectName)),
			"cpu": schema.Int64Attribute{
				Optional: true, Computed: true, Validators: tfschema.Between(1, tfschema.MaxCPUs),
				MarkdownDescription: "The number of vCPUs." + needsRestart,
			},
			"memory":         tfschema.LiveString("The guest's memory, such as `128Gi`."+needsRestart, tfschema.CheckString(tfschema.CheckSize)),
			"dedicated_cpus": tfschema.LiveBool("Pin each vCPU to a CPU of its own, on a node with the CPU manager." + needsRestart),
			"hugepages":      tfschema.LiveString("Back the memory with hugepages of this size, `2Mi` or `1Gi`; `\"\"` for none."+needsRestart, tfschema.OrEmpty(tfschema.CheckSize)),
			"firmware": tfschema.LiveString("`bios`, `uefi` or `uefi_secure_boot`."+needsRestart,
				tfschema.OneOf(workload.FirmwareBIOS, workload.FirmwareUEFI, workload.FirmwareSecureBoot)),

			"boot_disk":  bootDiskAttribute(),
			"data_disks": dataDisksAttribute(),

			"cloud_init": schema.StringAttribute{
				Optional: true, Computed: true, Sensitive: true, Validators: tfschema.ValidatedBy(checkCloudInit),
				MarkdownDescription: "User data for cloud-init or Ignition, up to 512 KiB; `\"\"` removes it. " +
					"Base64 and gzip, as from `cloudinit_config`, are decoded, and a byte order mark is dropped. " +
					"A change never restarts the VM, and cloud-init runs most of it only at first boot.",
			},
			"cloud_init_wo": schema.StringAttribute{
				Optional: true, Sensitive: true, WriteOnly: true, Validators: tfschema.ValidatedBy(checkCloudInit),
				MarkdownDescription: "`cloud_init` that stays out of the state. Feed it from an ephemeral value to keep it out of plan files too. " +
					"A change is sent only when `cloud_init_wo_version` changes.",
			},
			"cloud_init_wo_version": schema.Int64Attribute{Optional: true, MarkdownDescription: "Change this to send `cloud_init_wo` again."},
			"ssh_keys": schema.ListAttribute{
				Optional: true, Computed: true, ElementType: types.StringType,
				Validators: []validator.List{listvalidator.SizeAtMost(maxListed), listvalidator.ValueStringsAre(tfschema.CheckString(checkSSHKey))},
				MarkdownDescription: "Public keys, installed at first boot. A change never restarts the VM: it reaches the guest through " +
					"qemu-guest-agent, and the plan says when it cannot.",
			},
			"ssh_user": tfschema.LiveString("The account whose `authorized_keys` the guest agent replaces with `ssh_keys`. Defaults to the usual account "+
				"of the distribution that the image or profile names. A change applies from the next start.", tfschema.CheckString(checkUser)),

			"networks": schema.ListAttribute{
				Optional: true, Computed: true, ElementType: types.StringType,
				Validators:          []validator.List{listvalidator.SizeAtMost(maxListed), listvalidator.ValueStringsAre(tfschema.CheckString(tfschema.CheckReference))},
				MarkdownDescription: "More networks beside the default one: Multus network attachments, as `name` or `namespace/name`." + needsRestart,
			},
			"external": externalAttribute(),

			"running": tfschema.LiveBool("Whether the VM should run. A change starts or stops it; a stopped VM holds no GPUs. " +
				"Unset, the VM is started once and its power is then left alone."),
			"node_selector": tfschema.LabelsAttribute("Labels that the VM's node must have."+needsRestart, true),
			"tolerations":   tfschema.TolerationsAttribute("Taints that the VM's node may have. None is added for you."+needsRestart, true),
			"eviction_strategy": tfschema.LiveString("What a node drain does: `live_migrate_if_possible` (the default) and `none` let it stop the VM; `live_migrate` "+
				"and `external` block it, as a VM with a GPU cannot migrate. A change applies from the next start.",
				tfschema.OneOf(workload.EvictionMigrateIfPossible, workload.EvictionNone, workload.EvictionMigrate, workload.EvictionExternal)),
			"labels": tfschema.LabelsAttribute("Labels for the VM, changed in place, and for its pod from the next start. Other keys are left alone.", false),
			"annotations": schema.MapAttribute{
				Optional: true, ElementType: types.StringType, Validators: []validator.Map{mapvalidator.KeysAre(tfschema.CheckString(tfschema.CheckLabelKey))},
				MarkdownDescription: "Annotations for the VM, changed in place. Other keys are left alone.",
			},

			"update_policy": tfschema.ChoiceAttribute("What to do when a change needs a running VM restarted: `refuse` it at plan (the default), `restart` the VM, "+
				"or store it for the `next_start`. Changing this to `restart` carries out a restart that is still due.", workload.PolicyRefuse, workload.PolicyRestart, workload.PolicyNextStart),
			"restart_trigger": schema.StringAttribute{
				Optional: true, MarkdownDescription: "Any text. A change to a new value restarts a running VM, whatever `update_policy` says. The first value after an import does not.",
			},
			"placement": tfschema.ChoiceAttribute("`pack` (the default) steers the VM to the node that keeps the most room for large VMs, where the platform allows; "+
				"`scheduler` leaves it to Kubernetes, which spreads VMs out. A change applies from the next start.", placementPack, "scheduler"),
			"wait":                tfschema.FlagAttribute("Whether apply waits until the VM runs or has stopped. Defaults to `true`."+providerOnly, true),
			"deletion_protection": tfschema.FlagAttribute("Refuse to destroy or replace the VM. Defaults to `false`."+providerOnly, false),
			"capacity_check":      tfschema.CapacityCheckAttribute(),
			"timeouts":            tfschema.TimeoutsAttribute(ctx, vmTimeout),

			"id":               tfschema.ComputedString("`namespace/name`."),
			"uid":              tfschema.ComputedString("The object's uid, by which another VM of the same name is told from this one."),
			"owner":            tfschema.OwnerAttribute(),
			"status":           tfschema.ComputedString("The platform's word for the VM's state, such as `Running`."),
			"node":             tfschema.ComputedString("The node that the VM runs on."),
			"ip_addresses":     schema.ListAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "The VM's addresses inside the cluster."},
			"external_address": tfschema.ComputedString("The address at which `external` is reachable."),
			"volume_names": schema.MapAttribute{
				Computed: true, ElementType: types.StringType,
				MarkdownDescription: "The PVC of each disk, under `boot` or its key in `data_disks`. Use it for snapshots, and as another VM's `pvc` or `clone_pvc`.",
			},
			"restart_required": schema.BoolAttribute{Computed: true, MarkdownDescription: "Whether the VM has stored changes that it gets at its next start."},
		},
	}
}

func bootDiskAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		Optional: true, Computed: true,
		MarkdownDescription: "The disk to start from, with one of `image`, `data_source`, `clone_pvc` and `pvc`. Unless it is a `pvc` or `delete_with_vm` is `false`, it is deleted with the VM.",
		Attributes: map[string]schema.Attribute{
			"image":         tfschema.LiveString("An image to import: `docker://…`, `https://…`, or on Cozystack an image's name."+replacesVM, tfschema.CheckString(checkBootImage)),
			"data_source":   tfschema.LiveString("A CDI DataSource to clone, as `name` or `namespace/name`."+replacesVM, tfschema.CheckString(tfschema.CheckReference)),
			"clone_pvc":     tfschema.LiveString("A PVC to clone, as `name` or `namespace/name`."+replacesVM, tfschema.CheckString(tfschema.CheckReference)),
			"pvc":           tfschema.LiveString("An existing disk to use as it is. It is never deleted. A change replaces the VM.", tfschema.CheckString(tfschema.CheckObjectName)),
			"size":          tfschema.LiveString("The disk's size; on KubeVirt, `32Gi` for an image by default. It grows in place, and never shrinks.", tfschema.CheckString(tfschema.CheckSize)),
			"storage_class": tfschema.LiveString("The disk's storage class."+replacesVM, tfschema.CheckString(tfschema.CheckObjectName)),
			"delete_with_vm": tfschema.LiveBool("Whether the disk is deleted when the VM is destroyed or replaced. Unset means `true`. A disk that is kept comes back " +
				"to the next VM of the same name and owner that has the same source and also sets `false`. Changed in place."),
			"ephemeral": tfschema.LiveBool("Run a `docker://` image without a volume, so that whatever the guest writes is lost when it stops. A change replaces the VM."),
		},
	}
}

func dataDisksAttribute() schema.Attribute {
	return schema.MapNestedAttribute{
		Optional: true, Computed: true,
		Validators: []validator.Map{mapvalidator.SizeAtMost(maxListed), mapvalidator.KeysAre(tfschema.CheckString(tfschema.CheckName))},
		MarkdownDescription: "More disks by name, each with `size` or `pvc`. A disk that the provider makes outlives the VM, and comes back to the next VM " +
			"of the same name and owner. Adding or removing one needs a restart; see `update_policy`. " +
			"A null entry means no disk, but crashes OpenTofu 1.11, so filter those out there.",
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"size": schema.StringAttribute{
				Optional: true, Validators: tfschema.ValidatedBy(tfschema.CheckSize), MarkdownDescription: "Make a blank disk of this size. It grows in place, and never shrinks.",
			},
			"pvc": schema.StringAttribute{
				Optional: true, Validators: tfschema.ValidatedBy(tfschema.CheckObjectName), MarkdownDescription: "Attach this existing disk, which is never deleted." + needsRestart,
			},
			"storage_class": tfschema.LiveString("The storage class of a blank disk. A change is refused.", tfschema.CheckString(tfschema.CheckObjectName)),
			"read_only":     schema.BoolAttribute{Optional: true, MarkdownDescription: "Keep the guest from writing to the disk." + needsRestart},
			"delete_with_vm": schema.BoolAttribute{
				Optional: true, MarkdownDescription: "Delete a blank disk when the VM is destroyed or replaced, or the disk is removed from it. Changed in place.",
			},
		}},
	}
}

func externalAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		Optional: true, Computed: true,
		MarkdownDescription: "Exposes the VM through a load balancer, with `ports` or `whole_ip`; `{}` closes it. Changed in place.",
		Attributes: map[string]schema.Attribute{
			"ports": schema.SetAttribute{
				Optional: true, ElementType: types.Int64Type, MarkdownDescription: "The TCP ports to forward. Cozystack needs v1.4 for this. Changed in place.",
				Validators: []validator.Set{setvalidator.SizeAtMost(maxListed), setvalidator.ValueInt64sAre(int64validator.Between(1, 65535))},
			},
			"whole_ip": schema.BoolAttribute{
				Optional: true, MarkdownDescription: "Forward every port. On plain KubeVirt this needs the cozy-proxy add-on. Changed in place.",
			},
			"source_ranges": schema.ListAttribute{
				Optional: true, ElementType: types.StringType, MarkdownDescription: "The CIDR ranges that may connect. Unset means anyone, and an empty list is an error. Changed in place.",
				Validators: []validator.List{listvalidator.ValueStringsAre(tfschema.CheckString(checkCIDR))},
			},
		},
	}
}
