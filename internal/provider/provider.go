// Package provider is the provider block, and the list of the types that it offers.
package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/data"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/node"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/pool"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/vm"
)

var (
	_ provider.ProviderWithActions       = (*gpuProvider)(nil)
	_ provider.ProviderWithListResources = (*gpuProvider)(nil)
)

type gpuProvider struct {
	version string
}

// New returns the provider's constructor.
func New(version string) func() provider.Provider {
	return func() provider.Provider { return &gpuProvider{version: version} }
}

func (p *gpuProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = lifecycle.ProviderName, p.version
}

func (p *gpuProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = providerSchema()
}

func (p *gpuProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	s := newSession(ctx, req.Config, "terraform-provider-gpu/"+p.version, &resp.Diagnostics)
	resp.ResourceData, resp.DataSourceData, resp.ListResourceData, resp.ActionData = s, s, s, s
}

func (p *gpuProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		lifecycle.DiscoverableResourceOf(vm.Kind),
		lifecycle.DiscoverableResourceOf(job.Kind),
		lifecycle.ResourceOf(node.DevicePlugin),
		lifecycle.DiscoverableResourceOf(pool.Kind),
		lifecycle.ResourceOf(node.Allocation),
		lifecycle.ResourceOf(node.Partition),
		lifecycle.ResourceOf(node.HostDevice),
	}
}

func (p *gpuProvider) DataSources(context.Context) []func() datasource.DataSource {
	return data.Sources()
}

func (p *gpuProvider) ListResources(context.Context) []func() list.ListResource {
	return []func() list.ListResource{
		lifecycle.ListResourceOf(vm.Kind),
		lifecycle.ListResourceOf(job.Kind),
		lifecycle.ListResourceOf(pool.Kind),
	}
}

func (p *gpuProvider) Actions(context.Context) []func() action.Action {
	return []func() action.Action{
		vm.NewRestartAction,
	}
}
