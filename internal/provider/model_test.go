package provider

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/data"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/node"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/pool"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/vm"
)

func TestModelsConvertAsTheFrameworkDoes(t *testing.T) {
	resourceConverts(t, vm.Kind)
	resourceConverts(t, pool.Kind)
	resourceConverts(t, job.Kind)
	resourceConverts(t, node.DevicePlugin)
	resourceConverts(t, node.Allocation)
	resourceConverts(t, node.Partition)
	resourceConverts(t, node.HostDevice)
	converts[data.TypesModel](t, tfsdk.State{Schema: data.TypesSchema()})
	converts[data.NodeInventoryModel](t, tfsdk.State{Schema: data.NodeInventorySchema()})
}

func resourceConverts[M any](t *testing.T, k lifecycle.Kind[M]) {
	converts[M](t, tfsdk.State{Schema: k.Schema(t.Context())})
}

func converts[M any](t *testing.T, like tfsdk.State) {
	t.Run(reflect.TypeFor[M]().Name(), rapid.MakeCheck(func(t *rapid.T) {
		ctx := context.Background()
		value := drawPlain(t, like.Schema.Type().TerraformType(ctx))
		framework, want := tfsdk.State{Schema: like.Schema, Raw: tfvalue.KnownPart(value)}, new(M)
		var diags diag.Diagnostics
		got := tfvalue.DecodeModel[M](ctx, like, value, &diags)
		if refused := framework.Get(ctx, want).HasError(); refused != diags.HasError() {
			t.Fatalf("the framework refuses %v: %t, but we say %v", value, refused, diags)
		} else if refused {
			return
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("decoded %+v, want %+v", got, want)
		}
		if clone := tfvalue.CloneModel(got); !reflect.DeepEqual(clone, want) {
			t.Fatalf("cloned %+v, want %+v", clone, want)
		}
		diags.Append(framework.Set(ctx, want)...)
		if encoded := tfvalue.EncodeModel(ctx, like, got, &diags); diags.HasError() || !encoded.Equal(framework.Raw) {
			t.Fatalf("encoded %v with %v, want %v", encoded, diags, framework.Raw)
		}
	}))
}

// drawPlain returns a value that is neither null nor unknown, though its parts may be.
func drawPlain(t *rapid.T, typ tftypes.Type) tftypes.Value {
	part := func(typ tftypes.Type) tftypes.Value {
		switch rapid.IntRange(0, 9).Draw(t, "state") {
		case 5:
			return tftypes.NewValue(typ, nil)
		case 6:
			return tftypes.NewValue(typ, tftypes.UnknownValue)
		}
		return drawPlain(t, typ)
	}
	keys := func() []string { return []string{"a", "b.c"}[:rapid.IntRange(0, 2).Draw(t, "length")] }
	named, items := map[string]tftypes.Value{}, []tftypes.Value{}
	switch typ := typ.(type) {
	case tftypes.Object:
		for _, name := range slices.Sorted(maps.Keys(typ.AttributeTypes)) {
			named[name] = part(typ.AttributeTypes[name])
		}
		return tftypes.NewValue(typ, named)
	case tftypes.Map:
		for _, key := range keys() {
			named[key] = part(typ.ElementType)
		}
		return tftypes.NewValue(typ, named)
	case tftypes.List:
		for range keys() {
			items = append(items, part(typ.ElementType))
		}
		return tftypes.NewValue(typ, items)
	case tftypes.Set:
		for range min(len(keys()), 1) {
			items = append(items, part(typ.ElementType))
		}
		return tftypes.NewValue(typ, items)
	}
	switch {
	case typ.Is(tftypes.Bool):
		return tftypes.NewValue(typ, rapid.Bool().Draw(t, "bool"))
	case typ.Is(tftypes.Number):
		return tftypes.NewValue(typ, rapid.Int32().Draw(t, "number"))
	default:
		return tftypes.NewValue(typ, rapid.SampledFrom([]string{"", "text"}).Draw(t, "string"))
	}
}
