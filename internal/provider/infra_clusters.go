package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// infraClusterModel is a connection to a KubeVirt cluster that runs the nodes of another cluster's pools.
type infraClusterModel struct {
	connectionModel
	Exec *execModel `tfsdk:"exec"`
}

func infraClustersAttribute() schema.Attribute {
	attributes := map[string]schema.Attribute{
		"exec": schema.SingleNestedAttribute{Optional: true, Attributes: execAttributes(), MarkdownDescription: "A command that prints credentials."},
	}
	for name, attribute := range connectionAttributes() {
		description := "As the provider's `" + name + "`."
		switch attribute.GetType() {
		case types.StringType:
			attributes[name] = schema.StringAttribute{Optional: true, Sensitive: attribute.IsSensitive(), MarkdownDescription: description}
		case types.BoolType:
			attributes[name] = schema.BoolAttribute{Optional: true, MarkdownDescription: description}
		default:
			attributes[name] = stringList(description)
		}
	}
	return schema.MapNestedAttribute{
		Optional: true, NestedObject: schema.NestedAttributeObject{Attributes: attributes},
		MarkdownDescription: "Connections, by name, to external KubeVirt clusters whose hosts run the nodes of pools; a `gpu_node_pool` picks one with `infra_cluster`. " +
			"They are only read, for the capacity check and to say why a node does not start. They take nothing from the environment.",
	}
}

// connectInfra needs the provider's own connection, since only that cluster knows which pool a VM belongs to.
func connectInfra(s *lifecycle.Session, models map[string]infraClusterModel, userAgent string, options model.Options) error {
	s.InfraClusters = map[string]*connection.Cluster{}
	for name, model := range models {
		var exec []execModel
		if model.Exec != nil {
			exec = append(exec, *model.Exec)
		}
		settings, err := model.settings(exec, func(string) string { return "" })
		var hosts *connection.Cluster
		if err == nil {
			hosts, err = connection.New(settings, userAgent, lifecycle.DataDirectory(memoFolder), options, s.Cluster.Platforms...)
		}
		if err != nil {
			return workload.Invalid("infra_clusters."+name, "%v", err)
		}
		s.Cluster.Admission.AddPeer(hosts.Admission)
		for _, other := range s.InfraClusters {
			other.Admission.AddPeer(hosts.Admission)
		}
		s.InfraClusters[name] = hosts
	}
	return nil
}
