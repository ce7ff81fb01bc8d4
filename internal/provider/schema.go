package provider

import (
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
)

type providerModel struct {
	connectionModel
	Exec          []execModel                  `tfsdk:"exec"`
	InfraClusters map[string]infraClusterModel `tfsdk:"infra_clusters"`
	Audience      types.String                 `tfsdk:"workload_identity_audience"`

	Owner             types.String `tfsdk:"owner"`
	CapacityCheck     types.String `tfsdk:"capacity_check"`
	ExcludeNodes      []string     `tfsdk:"exclude_nodes"`
	IgnoreLabels      []string     `tfsdk:"ignore_labels"`
	IgnoreAnnotations []string     `tfsdk:"ignore_annotations"`
}

func providerSchema() schema.Schema {
	attributes := map[string]schema.Attribute{
		"owner": schema.StringAttribute{
			Optional:   true,
			Validators: []validator.String{tfschema.CheckString(checkOwner)},
			MarkdownDescription: "Marks the objects of this state, so that the capacity check can tell them from everyone else's. " +
				"It must be unique to the state and a valid label value. Required for any resource that holds GPUs. " +
				"Defaults to `GPU_OWNER`, then to `TFC_WORKSPACE_ID`. A change relabels the objects; make it in a plan of its own.",
		},
		"capacity_check": schema.StringAttribute{
			Optional:   true,
			Validators: []validator.String{tfschema.OneOf(tfschema.CapacityModes...)},
			MarkdownDescription: "What to do with work that does not fit: `error` (the default), `warn`, `off`, or `require`, which also fails work that " +
				"cannot be checked. A resource's own setting wins, and `GPU_CAPACITY_CHECK` overrides both, with a warning.",
		},
		"workload_identity_audience": schema.StringAttribute{
			Optional: true,
			MarkdownDescription: "On HCP Terraform, connect with the run's workload identity token for this audience, in place of `token`. " +
				"A token for any other audience is never sent. Defaults to `GPU_WORKLOAD_IDENTITY_AUDIENCE`.",
		},
		"infra_clusters": infraClustersAttribute(),
		"exclude_nodes": stringList("Nodes to plan and place as if they were cordoned. " +
			"Work that runs there stays until it restarts. A plan that starts work is refused if a name matches no node."),
		"ignore_labels": stringList("Regular expressions for label keys whose drift is ignored. " +
			"Keys that are not in a resource's `labels` are always left alone."),
		"ignore_annotations": stringList("Regular expressions for annotation keys whose drift is ignored. " +
			"Keys that are not in a resource's `annotations` are always left alone."),
	}
	maps.Copy(attributes, connectionAttributes())
	return schema.Schema{
		MarkdownDescription: "GPU virtual machines, node pools and node set-up on Kubernetes, with a plan that refuses what cannot be scheduled.",
		Attributes:          attributes,
		Blocks: map[string]schema.Block{"exec": schema.ListNestedBlock{
			MarkdownDescription: "A command that prints credentials. At most one.",
			NestedObject:        schema.NestedBlockObject{Attributes: execAttributes()},
		}},
	}
}

func stringList(description string) schema.ListAttribute {
	return schema.ListAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description}
}
