package provider

import (
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/node"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/pool"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/vm"
)

// importIDs checks that an ID reads back as it was written, also with the white space of a paste, and that no other is taken for it.
func importIDs[M any](k lifecycle.Kind[M], valid string) func(*testing.T) {
	read := func(id string) (string, error) {
		identity, err := lifecycle.RequestedIdentity(k.Describe(), resource.ImportStateRequest{ID: id})
		model := new(M)
		if err == nil {
			err = k.ImportAs(identity, model)
		}
		return strings.Join(k.Identify(model), "/"), err
	}
	ids := rapid.StringMatching(strings.ReplaceAll(valid, "NAME", `[a-z0-9]([-a-z0-9]{0,10}[a-z0-9])?`))
	return rapid.MakeCheck(func(t *rapid.T) {
		id := ids.Draw(t, "id")
		if got, err := read(" " + id + "\r\n"); err != nil || got != id {
			t.Fatalf("%q reads as %q, %v", id, got, err)
		}
		at := rapid.IntRange(0, len(id)).Draw(t, "at")
		damaged := id[:at] + rapid.SampledFrom([]string{"/", "//", "/../", " ", "%2F", "?", "\x00", "é"}).Draw(t, "damage") + id[at:]
		meant := strings.NewReplacer(" =", "=", "= ", "=").Replace(strings.TrimSpace(damaged))
		if got, err := read(damaged); err == nil && (got != meant || strings.ContainsAny(got, " %?\x00é") || strings.Contains(got, "..")) {
			t.Fatalf("%q is taken for %q", damaged, got)
		}
	})
}

func TestImportIDs(t *testing.T) {
	t.Run("virtual_machine", importIDs(vm.Kind, `NAME/NAME(\.NAME)?`))
	t.Run("job", importIDs(job.Kind, `NAME/NAME`))
	t.Run("device_plugin", importIDs(node.DevicePlugin, `NAME/NAME`))
	t.Run("node_pool", importIDs(pool.Kind, `NAME/NAME/NAME`))
	t.Run("allocation", importIDs(node.Allocation, `NAME(\.NAME)?`))
	t.Run("partition", importIDs(node.Partition, `NAME|NAME=NAME`))
	t.Run("host_device", importIDs(node.HostDevice, `NAME\.com/[A-Z][A-Z0-9_]{0,10}[A-Z0-9]`))
}

// absurdValues has a value of the type for each place in it, with an absurd text or number there and null elsewhere.
func absurdValues(of tftypes.Type) map[string]tftypes.Value {
	values := map[string]tftypes.Value{}
	within := func(element tftypes.Type, step string, wrap func(tftypes.Value) any) {
		for place, value := range absurdValues(element) {
			values[step+place] = tftypes.NewValue(of, wrap(value))
		}
	}
	switch container := of.(type) {
	case tftypes.Object:
		for name, attribute := range container.AttributeTypes {
			within(attribute, "."+name, func(value tftypes.Value) any {
				attributes := map[string]tftypes.Value{}
				for other, otherType := range container.AttributeTypes {
					attributes[other] = tftypes.NewValue(otherType, nil)
				}
				attributes[name] = value
				return attributes
			})
		}
	case tftypes.Map:
		within(container.ElementType, "", func(value tftypes.Value) any { return map[string]tftypes.Value{"1g.10gb": value} })
	case tftypes.List:
		within(container.ElementType, "", func(value tftypes.Value) any { return []tftypes.Value{value} })
	case tftypes.Set:
		within(container.ElementType, "", func(value tftypes.Value) any { return []tftypes.Value{value} })
	default:
		if of.Is(tftypes.String) {
			values[""] = tftypes.NewValue(of, absurdText)
		} else if of.Is(tftypes.Number) {
			values[""] = tftypes.NewValue(of, big.NewFloat(1e10))
		}
	}
	return values
}

var (
	absurdText  = strings.Repeat("!", 1<<20+1)
	namesALimit = regexp.MustCompile(`limit is|between \S+ and|from 0 to|(?i:read-only)`)
)

func TestEveryAttributeRefusesAnAbsurdValue(t *testing.T) {
	server := providerserver.NewProtocol6(New("test")())()
	schemas, err := server.GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil {
		t.Fatal(err)
	}
	for name, schema := range schemas.ResourceSchemas {
		values := absurdValues(schema.ValueType())
		delete(values, ".cloud_init_wo_version") // It is no size, and may well be a timestamp.
		for _, place := range slices.Sorted(maps.Keys(values)) {
			config, err := tfprotov6.NewDynamicValue(schema.ValueType(), values[place])
			if err != nil {
				t.Fatal(err)
			}
			reply, err := server.ValidateResourceConfig(t.Context(), &tfprotov6.ValidateResourceConfigRequest{TypeName: name, Config: &config})
			if err != nil {
				t.Fatal(err)
			}
			if !slices.ContainsFunc(reply.Diagnostics, func(d *tfprotov6.Diagnostic) bool { return len(d.Detail) < 1000 && namesALimit.MatchString(d.Detail) }) {
				t.Errorf("%s%s names no limit", name, place)
			}
		}
	}
}
