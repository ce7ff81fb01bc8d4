package lifecycle

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/defaults"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// importingKey marks, in private state, a resource that has been imported and not yet read.
const importingKey = "importing"

// IdentityPart is one attribute of a resource's identity.
type IdentityPart struct {
	Name        string
	Description string
}

// NamespacedIdentity is the identity of one object in a namespace.
var NamespacedIdentity = []IdentityPart{{"namespace", "The object's namespace."}, {"name", "The object's name."}}

func (l *managedResource[M]) IdentitySchema(_ context.Context, _ resource.IdentitySchemaRequest, resp *resource.IdentitySchemaResponse) {
	attributes := map[string]identityschema.Attribute{}
	for _, part := range l.kind.Describe().Identity {
		attributes[part.Name] = identityschema.StringAttribute{RequiredForImport: true, Description: part.Description}
	}
	resp.IdentitySchema = identityschema.Schema{Attributes: attributes}
}

func (l *managedResource[M]) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	identity, err := RequestedIdentity(l.kind.Describe(), req)
	if err == nil {
		err = l.adopt(ctx, identity, &resp.State, resp.Identity, resp.Private, &resp.Diagnostics)
	}
	tfdiag.Report(&resp.Diagnostics, "Invalid import ID", resp.State.Raw, err)
}

// RequestedIdentity returns the parts of an import's ID, or of its identity block.
func RequestedIdentity(described Description, req resource.ImportStateRequest) ([]string, error) {
	var names, values []string
	for _, part := range described.Identity {
		names = append(names, part.Name)
		if req.ID == "" && req.Identity != nil {
			values = append(values, tfvalue.Configuration{Raw: req.Identity.Raw}.Text(part.Name))
		}
	}
	if values == nil {
		values = strings.SplitN(strings.TrimSpace(req.ID), "/", len(names))
	}
	if len(values) != len(names) || slices.Contains(values, "") {
		return nil, fmt.Errorf("%q is not of the form %s", strings.Join(values, "/"), strings.Join(names, "/"))
	}
	return values, nil
}

// adopt starts a state from an identity alone. The read that follows fills it.
func (l *managedResource[M]) adopt(
	ctx context.Context, identity []string, state *tfsdk.State, identityOut *tfsdk.ResourceIdentity, private privateState, diags *diag.Diagnostics,
) error {
	model, err := l.modelOf(ctx, identity, *state, diags)
	if err != nil {
		return err
	}
	state.Raw = tfvalue.EncodeModel(ctx, *state, model, diags)
	l.setIdentity(ctx, identityOut, model)
	c := &Call{Diags: diags, Private: private}
	c.StorePrivate(ctx, importingKey, true)
	c.StorePrivate(ctx, writtenLinesKey, writtenLines{Token: rand.Text()})
	return nil
}

// requireRead refuses to compare the configuration with a state that holds only an
// identity, as one that was moved does until its first refresh. That would plan a replacement.
func (p *PlanCall[M]) requireRead(ctx context.Context) error {
	var unread bool
	p.LoadPrivate(ctx, importingKey, &unread)
	if !unread || p.Model == nil {
		return nil
	}
	return workload.Refuse("Resource has not been read yet", "It was moved here from another type of resource. Plan once without -refresh=false.")
}

// modelOf returns a model with an identity and the schema's defaults, which no object stores.
func (l *managedResource[M]) modelOf(ctx context.Context, identity []string, like tfsdk.State, diags *diag.Diagnostics) (*M, error) {
	resourceSchema := l.kind.Schema(ctx)
	values := map[string]tftypes.Value{}
	for name, attribute := range resourceSchema.Attributes {
		values[name] = tftypes.NewValue(attribute.GetType().TerraformType(ctx), defaultOf(ctx, attribute))
	}
	model := tfvalue.DecodeModel[M](ctx, like, tftypes.NewValue(resourceSchema.Type().TerraformType(ctx), values), diags)
	return model, l.kind.ImportAs(identity, model)
}

// defaultOf returns an attribute's default as tftypes.NewValue takes it: nil for none.
func defaultOf(ctx context.Context, attribute schema.Attribute) any {
	if text, ok := attribute.(schema.StringAttribute); ok && text.Default != nil {
		var resp defaults.StringResponse
		text.Default.DefaultString(ctx, defaults.StringRequest{}, &resp)
		return resp.PlanValue.ValueString()
	}
	if flag, ok := attribute.(schema.BoolAttribute); ok && flag.Default != nil {
		var resp defaults.BoolResponse
		flag.Default.DefaultBool(ctx, defaults.BoolRequest{}, &resp)
		return resp.PlanValue.ValueBool()
	}
	if number, ok := attribute.(schema.Int64Attribute); ok && number.Default != nil {
		var resp defaults.Int64Response
		number.Default.DefaultInt64(ctx, defaults.Int64Request{}, &resp)
		return resp.PlanValue.ValueInt64()
	}
	return nil
}

// ImportNamespaced is the ImportAs of a kind with the NamespacedIdentity.
func ImportNamespaced(identity []string, namespace, name *types.String) error {
	ref, err := workload.ParseRef(strings.Join(identity, "/"))
	*namespace, *name = types.StringValue(ref.Namespace), types.StringValue(ref.Name)
	return err
}
