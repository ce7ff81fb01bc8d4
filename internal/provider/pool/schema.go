package pool

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	// maxPoolNodes is the size of the largest cluster that Kubernetes supports.
	maxPoolNodes = 5000
	poolTimeout  = 60 * time.Minute

	poolPolicyRefuse = "refuse"
	poolPolicyRoll   = "roll"

	replacesPool        = " A change destroys the pool and makes another, as `update_policy` allows."
	replacesNodes       = " A change replaces the nodes, as `update_policy` allows."
	declaredOnOpenStack = " On OpenStack it only declares what the flavor has, for the autoscaler. Elsewhere a change replaces the nodes, as `update_policy` allows."
	keepsNodes          = " A change replaces no node."
)

func (kind) Schema(ctx context.Context) schema.Schema {
	return schema.Schema{
		MarkdownDescription: "A pool of GPU worker nodes for a guest cluster on HyperShift, Cozystack or Cluster API. The provider connects to the management cluster. " +
			"Plan refuses a pool that the hosts cannot run, and a rollout that would never finish. " +
			"An attribute that was never set takes the platform's default at create, and afterwards keeps its live value. " +
			"Deleting a line returns its attribute to what a new pool would get, as `update_policy` allows.",
		Attributes: map[string]schema.Attribute{
			"name":      tfschema.RequiredString("The pool's name, which on HyperShift and Cluster API is that of its object."+replacesPool, tfschema.CheckObjectName),
			"namespace": tfschema.RequiredString("The namespace of the cluster's object."+replacesPool, tfschema.CheckName),
			"cluster":   tfschema.RequiredString("The name of the HostedCluster, Cozystack Kubernetes or Cluster API Cluster. It may be made in the same run."+replacesPool, tfschema.CheckObjectName),
			"platform": tfschema.LiveString("`hypershift`, `cozystack` or `cluster_api`. Detected from `cluster` at create."+replacesPool,
				tfschema.OneOf(connection.PlatformNames[workload.PoolPlatform](connection.NewPlatforms(nil, nil))...)),
			"infra_cluster": schema.StringAttribute{Optional: true, MarkdownDescription: "The key, in the provider's `infra_clusters`, of the KubeVirt cluster " +
				"whose hosts run the nodes. Without it, a pool on external infrastructure is not checked. A change touches nothing in the cluster."},

			"replicas": schema.Int64Attribute{
				Optional: true, Computed: true, Validators: tfschema.Between(0, maxPoolNodes),
				MarkdownDescription: "A fixed number of nodes, from 0 to 5000. Without this or `autoscaling`, a new pool has 1. A change adds or drains nodes, and keeps the others.",
			},
			"autoscaling": tfschema.LiveObject("Lets the cluster's autoscaler choose the size, in place of `replicas`. Its moves are not drift."+keepsNodes, map[string]schema.Attribute{
				"min": schema.Int64Attribute{Required: true, Validators: tfschema.Between(0, maxPoolNodes), MarkdownDescription: "The fewest nodes. These must fit. A higher value adds nodes."},
				"max": schema.Int64Attribute{Required: true, Validators: tfschema.Between(1, maxPoolNodes), MarkdownDescription: "The most nodes. Plan warns if they would not fit. A lower value may drain nodes."},
			}),

			"gpus":          tfschema.GPUsAttribute("The GPUs of each node: the hosts' resource name, and a count of up to 1024." + declaredOnOpenStack),
			"instance_type": tfschema.LiveString("A KubeVirt instance type, in place of `cpu` and `memory`. Not on HyperShift or OpenStack."+replacesNodes, tfschema.CheckString(tfschema.CheckObjectName)),
			"cpu": schema.Int64Attribute{
				Optional: true, Computed: true, Validators: tfschema.Between(1, tfschema.MaxCPUs),
				MarkdownDescription: "The vCPUs of each node." + declaredOnOpenStack,
			},
			"memory": tfschema.LiveString("The memory of each node, such as `16Gi`."+declaredOnOpenStack, tfschema.CheckString(tfschema.CheckSize)),
			"disk": tfschema.LiveObject("The root disk of each node, which goes with its node."+replacesNodes, map[string]schema.Attribute{
				"size":          tfschema.LiveString("Its size, such as `32Gi`."+replacesNodes, tfschema.CheckString(tfschema.CheckSize)),
				"storage_class": tfschema.LiveString("Its storage class, or on OpenStack its volume type." + replacesNodes),
				"image": tfschema.LiveString("What the nodes boot: a `docker://` address, or on Cluster API also an `https://` one. " +
					"Required for Cluster API on KubeVirt; HyperShift defaults to the release's image." + replacesNodes),
			}),
			"networks":      tfschema.LiveList("Multus networks, as `namespace/name`, beside the default one. Not on Cozystack or OpenStack."+replacesNodes, tfschema.CheckReference),
			"node_selector": tfschema.LabelsAttribute("Labels of the hosts that may run the nodes. Not on Cozystack or OpenStack."+replacesNodes, true),

			"node_labels": tfschema.LabelsAttribute("Labels for the guest cluster's nodes. On HyperShift a change reaches only nodes that join later; on Cluster API it reaches all, "+
				"and keys must be under `node.cluster.x-k8s.io`, `node-role.kubernetes.io` or `node-restriction.kubernetes.io`. Not on Cozystack.", true),
			"taints": taintsAttribute(),
			"rollout": tfschema.LiveObject("How nodes are replaced. Defaults to no surge and one node unavailable, which needs no spare GPU. Not on Cozystack. "+
				"A change replaces no node, unless an imported `OnDelete` pool has outdated ones, which go as `update_policy` allows.", map[string]schema.Attribute{
				"max_surge":       rolloutBound("How many nodes may exist beyond the pool's size. Each needs GPUs of its own."),
				"max_unavailable": rolloutBound("How many nodes may be missing from the pool's size."),
			}),
			"drain_timeout": tfschema.LiveString("How long a node may take to drain before it is deleted anyway, such as `10m`. `0s`, the default, waits for ever. Not on Cozystack."+keepsNodes,
				tfschema.CheckString(checkTimeout)),
			"update_policy": tfschema.ChoiceAttribute("What to do with a change that replaces or restarts the nodes: `refuse` it at plan (the default), or `roll` through them. "+
				"A change touches nothing in the cluster.", poolPolicyRefuse, poolPolicyRoll),

			"hypershift":  hyperShiftAttribute(),
			"cozystack":   cozystackPoolAttribute(),
			"cluster_api": clusterAPIAttribute(),

			"wait":           tfschema.FlagAttribute("Whether apply waits until every node is ready and of the new shape. Defaults to `true`. A change touches nothing in the cluster.", true),
			"capacity_check": tfschema.CapacityCheckAttribute(),
			"timeouts":       tfschema.TimeoutsAttribute(ctx, poolTimeout),

			"id":    tfschema.ComputedString("`namespace/cluster/name`, which is also the import ID."),
			"uid":   tfschema.ComputedString("Tells this pool from any other that is later made under its name, which is then left alone."),
			"owner": tfschema.OwnerAttribute(),
			"guest_node_selector": schema.MapAttribute{
				Computed: true, ElementType: types.StringType,
				MarkdownDescription: "Labels that find the pool's nodes in the guest cluster, for a `node_selector` there. Null where no label does.",
			},
		},
	}
}

func taintsAttribute() schema.Attribute {
	return schema.ListNestedAttribute{
		Optional: true, Computed: true,
		MarkdownDescription: "Taints for the guest cluster's nodes. Only on HyperShift, where a change reaches only nodes that join later.",
		NestedObject: schema.NestedAttributeObject{Validators: tfschema.Requiring("key", "effect"), Attributes: map[string]schema.Attribute{
			"key":   schema.StringAttribute{Optional: true, Validators: tfschema.ValidatedBy(tfschema.CheckLabelKey), MarkdownDescription: "The taint's key. Required." + keepsNodes},
			"value": schema.StringAttribute{Optional: true, Validators: tfschema.ValidatedBy(tfschema.CheckLabelValue), MarkdownDescription: "Its value." + keepsNodes},
			"effect": schema.StringAttribute{
				Optional: true, Validators: []validator.String{tfschema.OneOf("NoSchedule", "PreferNoSchedule", "NoExecute")},
				MarkdownDescription: "`NoSchedule`, `PreferNoSchedule` or `NoExecute`. Required." + keepsNodes,
			},
		}},
	}
}

func hyperShiftAttribute() schema.Attribute {
	const reconfigures = " A change replaces the nodes, or on an `InPlace` pool restarts them, as `update_policy` allows."
	return tfschema.LiveObject("Settings that only HyperShift has. Each says what a change to it does.", map[string]schema.Attribute{
		"release_image": tfschema.LiveString("The OpenShift release of the nodes. Unset, it is copied from the HostedCluster once, at create."+reconfigures, tfschema.CheckString(checkWord)),
		"upgrade_type": tfschema.LiveString("`Replace` (the default) or `InPlace`. An `InPlace` pool cannot change the shape of its nodes. A change is refused.",
			tfschema.OneOf(workload.UpgradeReplace, workload.UpgradeInPlace)),
		"auto_repair":            tfschema.LiveBool("Whether HyperShift replaces unhealthy nodes. Defaults to `false`." + keepsNodes),
		"guaranteed_resources":   tfschema.LiveBool("Whether each node reserves all of its CPU and memory on its host. Defaults to `false`." + replacesNodes),
		"attach_default_network": tfschema.LiveBool("Whether nodes join the hosts' pod network. Defaults to `true`; `false` needs `networks`." + replacesNodes),
		"volume_detach_timeout":  tfschema.LiveString("How long a drained node waits for its volumes to detach. `0s`, the default, waits for ever."+keepsNodes, tfschema.CheckString(checkTimeout)),
		"config":                 tfschema.LiveList("ConfigMaps that hold MachineConfigs and the like."+reconfigures, tfschema.CheckObjectName),
		"tuning_config":          tfschema.LiveList("ConfigMaps that hold Tuned objects or a PerformanceProfile."+reconfigures, tfschema.CheckObjectName),
	})
}

func cozystackPoolAttribute() schema.Attribute {
	return tfschema.LiveObject("Settings that only Cozystack has. Each says what a change to it does.", map[string]schema.Attribute{
		"gpu_operator": tfschema.LiveBool("`true` turns on the cluster's GPU operator add-on, without which the nodes offer no GPU. " +
			"It serves all of the cluster's pools, so neither `false` nor a destroy turns it off." + keepsNodes),
		"roles": tfschema.LiveList("The nodes' roles, each of which becomes a label `node-role.kubernetes.io/ROLE`."+replacesNodes, tfschema.CheckLabelValue),
	})
}

func clusterAPIAttribute() schema.Attribute {
	const byNameOrID = ", by name or UUID."
	return tfschema.LiveObject("Settings that only Cluster API has. Each says what a change to it does.", map[string]schema.Attribute{
		"bootstrap_template": tfschema.LiveString("The KubeadmConfigTemplate with which nodes join, or `Kind/name` for another kind. Required at create. "+
			"Edits to the template itself reach only later nodes."+replacesNodes, tfschema.CheckString(checkBootstrapTemplate)),
		"version":        tfschema.LiveString("The nodes' Kubernetes version, such as `v1.33.5`. Required at create, unless the Cluster has a topology to copy it from."+replacesNodes, tfschema.CheckString(checkVersion)),
		"failure_domain": tfschema.LiveString("Where the machines are made, such as an availability zone." + replacesNodes),
		"guest_gpu_resource": tfschema.LiveString("What the guest cluster's pods call a GPU, so that the autoscaler can scale up from zero. "+
			"Defaults to `nvidia.com/gpu`, or `amd.com/gpu` for AMD's cards."+keepsNodes, tfschema.CheckString(tfschema.CheckLabelKey)),
		"openstack": tfschema.LiveObject("Makes the nodes on OpenStack, not on KubeVirt. It cannot be added or removed later.", map[string]schema.Attribute{
			"flavor":          schema.StringAttribute{Required: true, Validators: []validator.String{stringvalidator.LengthAtLeast(1)}, MarkdownDescription: "The flavor, which brings the GPUs" + byNameOrID + replacesNodes},
			"image":           tfschema.LiveString("The image" + byNameOrID + " Required at create." + replacesNodes),
			"ssh_key":         tfschema.LiveString("The name of a key pair." + replacesNodes),
			"network":         tfschema.LiveString("The network" + byNameOrID + " Defaults to the cluster's." + replacesNodes),
			"subnet":          tfschema.LiveString("The subnet" + byNameOrID + replacesNodes),
			"security_groups": tfschema.LiveList("Security groups beside the cluster's own"+byNameOrID+replacesNodes, checkNotBlank),
		}),
	})
}

var (
	rolloutBoundPattern = regexp.MustCompile(`^(0|[1-9]\d{0,3}|(100|[1-9]?\d)%)$`)
	versionPattern      = regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$`)
	bootstrapKind       = regexp.MustCompile(`^[A-Z]\w*Template/`)
)

func rolloutBound(description string) schema.Attribute {
	return schema.StringAttribute{
		Required: true, MarkdownDescription: description + " A number, or a percentage such as `25%`." + keepsNodes,
		Validators: tfschema.ValidatedBy(func(bound string) error {
			if !rolloutBoundPattern.MatchString(bound) {
				return fmt.Errorf(`%.40q is neither a number of nodes below 10000 nor a percentage, such as 1 or "25%%"`, bound)
			}
			return nil
		}),
	}
}

func checkTimeout(text string) error {
	if timeout, err := time.ParseDuration(text); text != "" && (err != nil || timeout < 0 || timeout%time.Second != 0 || timeout > 365*24*time.Hour) {
		return fmt.Errorf(`%.40q is not a time in whole seconds of up to a year. Write one such as "90s", "10m" or "2h"`, text)
	}
	return nil
}

func checkVersion(version string) error {
	if !versionPattern.MatchString(version) {
		return fmt.Errorf(`%.40q is not a full Kubernetes version, such as "v1.33.5"`, version)
	}
	return nil
}

func checkBootstrapTemplate(template string) error {
	return tfschema.CheckObjectName(bootstrapKind.ReplaceAllString(template, ""))
}

func checkWord(text string) error {
	if words := strings.Fields(text); len(words) != 1 || words[0] != text {
		return errors.New("it must be neither empty nor hold a space or a line break")
	}
	return nil
}

func checkNotBlank(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("it must not be empty")
	}
	return nil
}
