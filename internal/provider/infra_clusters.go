package provider

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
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
func (s *session) connectInfra(models map[string]infraClusterModel, options capacity.Options) error {
	s.infraClusters = map[string]*cluster{}
	for name, model := range models {
		var exec []execModel
		if model.Exec != nil {
			exec = append(exec, *model.Exec)
		}
		settings, err := model.settings(exec, func(string) string { return "" })
		var hosts *cluster
		if err == nil {
			hosts, err = newCluster(settings, s.userAgent, options)
		}
		if err != nil {
			return workload.Invalid("infra_clusters."+name, "%v", err)
		}
		hosts.inventory = inventory.New(hosts.client, hosts.launchers, slices.Concat(s.platforms, hosts.platforms)...)
		s.infraClusters[name] = hosts
	}
	all := append(slices.Collect(maps.Values(s.infraClusters)), s.cluster)
	for _, each := range all {
		each.peers = slices.DeleteFunc(slices.Clone(all), func(other *cluster) bool { return other == each })
	}
	return nil
}

// hostsOf returns the cluster that has a pool's GPUs: the provider's own, also beside an error, unless the pool names another.
func (s *session) hostsOf(pool *nodePoolModel) (*cluster, error) {
	name := pool.InfraCluster.ValueString()
	if hosts := s.infraClusters[name]; hosts != nil {
		return hosts, nil
	}
	if name == "" || s.offline {
		return s.cluster, nil
	}
	return s.cluster, workload.Invalid("infra_cluster", "the provider's infra_clusters has no key %q. It has: [%s]",
		name, strings.Join(slices.Sorted(maps.Keys(s.infraClusters)), ", "))
}
