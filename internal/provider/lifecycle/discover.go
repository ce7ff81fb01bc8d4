package lifecycle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	listschema "github.com/hashicorp/terraform-plugin-framework/list/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Discoverable is a kind whose objects `terraform query` can find, and `moved` can take from a manifest resource.
type Discoverable[M any] interface {
	Kind[M]
	// List returns the identity of each object, in one namespace or with "" in all.
	List(ctx context.Context, s *Session, namespace string) ([][]string, error)
	// IdentifyManifest returns the identity of the object that a JSON manifest
	// describes, or an error if it is not one of this kind's.
	IdentifyManifest(object metav1.PartialObjectMetadata, manifest []byte) ([]string, error)
}

var (
	_ list.ListResourceWithConfigure = (*discoverableResource[struct{}])(nil)
	_ resource.ResourceWithMoveState = (*discoverableResource[struct{}])(nil)
)

type discoverableResource[M any] struct {
	managedResource[M]
	discoverable Discoverable[M]
}

// DiscoverableResourceOf is ResourceOf for a kind that `moved` can take from a manifest resource.
func DiscoverableResourceOf[M any](k Discoverable[M]) func() resource.Resource {
	return func() resource.Resource { return &discoverableResource[M]{managedResource[M]{kind: k}, k} }
}

// ListResourceOf returns the constructor of a kind's list resource.
func ListResourceOf[M any](k Discoverable[M]) func() list.ListResource {
	return func() list.ListResource { return &discoverableResource[M]{managedResource[M]{kind: k}, k} }
}

func (l *discoverableResource[M]) ListResourceConfigSchema(_ context.Context, _ list.ListResourceSchemaRequest, resp *list.ListResourceSchemaResponse) {
	resp.Schema = listschema.Schema{
		MarkdownDescription: fmt.Sprintf("Finds the objects with GPUs that `%s` can import. Terraform only.", l.typeName()),
		Attributes: map[string]listschema.Attribute{
			"namespace": listschema.StringAttribute{
				Optional: true, Validators: tfschema.ValidatedBy(tfschema.CheckName), MarkdownDescription: "Where to look. Defaults to all namespaces.",
			},
		},
	}
}

func (l *discoverableResource[M]) List(ctx context.Context, req list.ListRequest, stream *list.ListResultsStream) {
	stream.Results = func(yield func(list.ListResult) bool) {
		var identities [][]string
		err := l.Session.RequireCluster()
		if err == nil {
			identities, err = l.discoverable.List(ctx, l.Session, tfvalue.Configuration{Raw: req.Config.Raw}.Text("namespace"))
		}
		if err != nil {
			var failed list.ListResult
			tfdiag.Report(&failed.Diagnostics, "Cannot list "+l.typeName(), req.Config.Raw, err)
			yield(failed)
			return
		}
		for _, identity := range identities {
			result := req.NewListResult(ctx)
			result.DisplayName = strings.Join(identity, "/")
			err := l.fillResult(ctx, identity, req.IncludeResource, &result)
			if errors.Is(err, workload.ErrGone) {
				continue
			}
			tfdiag.Report(&result.Diagnostics, fmt.Sprintf("Cannot read %s %s", l.typeName(), result.DisplayName), req.Config.Raw, err)
			if !yield(result) {
				return
			}
		}
	}
}

func (l *discoverableResource[M]) fillResult(ctx context.Context, identity []string, withResource bool, result *list.ListResult) error {
	like := tfsdk.State{Schema: result.Resource.Schema}
	model, err := l.modelOf(ctx, identity, like, &result.Diagnostics)
	if err != nil {
		return err
	}
	l.setIdentity(ctx, result.Identity, model)
	if !withResource {
		return nil
	}
	r := &StateCall[M]{Call: &Call{Session: l.Session, Diags: &result.Diagnostics, Private: NoPrivateState{}}, Model: model, Importing: true}
	bare := tfvalue.EncodeModel(ctx, like, model, &result.Diagnostics)
	if err := l.kind.Read(ctx, r); err != nil {
		return err
	}
	// As after an import, or configuration generated from this would differ from the state.
	result.Resource.Raw = tfvalue.KeepEquivalent(bare, tfvalue.EncodeModel(ctx, like, model, &result.Diagnostics))
	return nil
}

// MoveState takes only the identity from the source, so that the result is that of an import.
func (l *discoverableResource[M]) MoveState(context.Context) []resource.StateMover {
	return []resource.StateMover{{StateMover: func(ctx context.Context, req resource.MoveStateRequest, resp *resource.MoveStateResponse) {
		// The type name decides, as OpenTofu shortens the source provider's address.
		if req.SourceTypeName != "kubernetes_manifest" && req.SourceTypeName != "kubectl_manifest" {
			return
		}
		identity, err := l.identifySource(req.SourceRawState.JSON)
		if err == nil {
			err = l.adopt(ctx, identity, &resp.TargetState, resp.TargetIdentity, resp.TargetPrivate, &resp.Diagnostics)
		}
		tfdiag.Report(&resp.Diagnostics, fmt.Sprintf("Cannot move %s to %s", req.SourceTypeName, l.typeName()), resp.TargetState.Raw, err)
	}}}
}

func (l *discoverableResource[M]) identifySource(rawState []byte) ([]string, error) {
	var source struct {
		// kubernetes_manifest
		Manifest struct {
			Value json.RawMessage `json:"value"`
		} `json:"manifest"`
		// kubectl_manifest, whose namespace may override the body's
		Body      string `json:"yaml_body"`
		Namespace string `json:"namespace"`
	}
	if err := json.Unmarshal(rawState, &source); err != nil {
		return nil, err
	}
	manifest := []byte(source.Manifest.Value)
	if source.Body != "" {
		converted, err := yaml.YAMLToJSON([]byte(source.Body))
		if err != nil {
			return nil, err
		}
		manifest = converted
	}
	var object metav1.PartialObjectMetadata
	if err := json.Unmarshal(manifest, &object); err != nil {
		return nil, fmt.Errorf("the source's state holds no manifest: %w", err)
	}
	object.Namespace = cmp.Or(source.Namespace, object.Namespace, metav1.NamespaceDefault)
	return l.discoverable.IdentifyManifest(object, manifest)
}

// NoPrivateState stands in where a read has no resource to keep anything for.
type NoPrivateState struct{}

// GetKey finds nothing.
func (NoPrivateState) GetKey(context.Context, string) ([]byte, diag.Diagnostics) { return nil, nil }

// SetKey stores nothing.
func (NoPrivateState) SetKey(context.Context, string, []byte) diag.Diagnostics { return nil }
