// Package data is the data sources gpu_types and gpu_node_inventory.
package data

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
)

// dataSource is the framework's data source for a model M, which read fills in.
type dataSource[M any] struct {
	lifecycle.WithSession
	name   string
	schema func() schema.Schema
	read   func(context.Context, *lifecycle.Call, *M) error
}

var _ datasource.DataSourceWithConfigure = (*dataSource[struct{}])(nil)

// Sources returns the constructor of each data source.
func Sources() []func() datasource.DataSource {
	return []func() datasource.DataSource{
		dataSourceOf("gpu_types", TypesSchema, readTypes),
		dataSourceOf("gpu_node_inventory", NodeInventorySchema, readNodeInventory),
		dataSourceOf("node_gpu_inventory", NodeInventorySchema, readNodeInventory),
	}
}

func dataSourceOf[M any](name string, schema func() schema.Schema, read func(context.Context, *lifecycle.Call, *M) error) func() datasource.DataSource {
	return func() datasource.DataSource { return &dataSource[M]{name: name, schema: schema, read: read} }
}

func (d *dataSource[M]) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = d.name
}

func (d *dataSource[M]) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = d.schema()
}

func (d *dataSource[M]) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	d.Use(req.ProviderData)
}

func (d *dataSource[M]) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	c := &lifecycle.Call{Session: d.Session, Configuration: tfvalue.Configuration{Raw: req.Config.Raw}, Diags: &resp.Diagnostics}
	// Terraform takes no unknown value from a data source, and an empty result would read as "no GPUs".
	if c.Offline {
		c.Warn("GPUs not read", fmt.Sprintf(
			"The provider block depends on values that are not known until apply, so the results of %s are null for this plan and its apply. "+
				"To have it read during apply instead, give it a depends_on that names the cluster.", d.name))
		return
	}
	like := tfsdk.State{Schema: req.Config.Schema}
	model := tfvalue.DecodeModel[M](ctx, like, req.Config.Raw, c.Diags)
	if c.Diags.HasError() {
		return
	}
	err := c.RequireCluster()
	if err == nil {
		err = d.read(ctx, c, model)
	}
	tfdiag.Report(c.Diags, "Cannot read "+d.name, req.Config.Raw, err)
	if err == nil {
		resp.State.Raw = tfvalue.EncodeModel(ctx, like, model, c.Diags)
	}
}

// countIf is a number for which 0 is a real value.
func countIf(known bool, count int64) types.Int64 {
	if !known {
		return types.Int64Null()
	}
	return types.Int64Value(count)
}

func nodeSelectorFilter(description string) schema.MapAttribute {
	return schema.MapAttribute{
		Optional: true, ElementType: types.StringType, MarkdownDescription: description, Validators: tfschema.LabelsAttribute("", false).Validators,
	}
}

func textResult(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, MarkdownDescription: description}
}

func countResult(description string) schema.Int64Attribute {
	return schema.Int64Attribute{Computed: true, MarkdownDescription: description}
}

func flagResult(description string) schema.BoolAttribute {
	return schema.BoolAttribute{Computed: true, MarkdownDescription: description}
}

func namesResult(description string) schema.ListAttribute {
	return schema.ListAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: description}
}

func countsResult(description string) schema.MapAttribute {
	return schema.MapAttribute{Computed: true, ElementType: types.Int64Type, MarkdownDescription: description}
}

func listResult(description string, attributes map[string]schema.Attribute) schema.ListNestedAttribute {
	return schema.ListNestedAttribute{Computed: true, MarkdownDescription: description, NestedObject: resultObject(attributes)}
}

func mapResult(description string, attributes map[string]schema.Attribute) schema.MapNestedAttribute {
	return schema.MapNestedAttribute{Computed: true, MarkdownDescription: description, NestedObject: resultObject(attributes)}
}

// resultObject names its own type, which the framework would otherwise build anew for every value in a result.
func resultObject(attributes map[string]schema.Attribute) schema.NestedAttributeObject {
	object := schema.NestedAttributeObject{Attributes: attributes}
	object.CustomType = object.Type()
	return object
}
