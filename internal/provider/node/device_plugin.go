package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/deviceplugin"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

type devicePluginKind struct{}

// DevicePlugin is gpu_device_plugin.
var DevicePlugin lifecycle.Kind[devicePluginModel] = devicePluginKind{}

type devicePluginModel struct {
	Name         types.String      `tfsdk:"name"`
	Namespace    types.String      `tfsdk:"namespace"`
	Image        types.String      `tfsdk:"image"`
	NodeSelector map[string]string `tfsdk:"node_selector"`
	RuntimeClass types.String      `tfsdk:"runtime_class"`
	Wait         types.Bool        `tfsdk:"wait"`
	Timeouts     timeouts.Value    `tfsdk:"timeouts"`

	UID          types.String      `tfsdk:"uid"`
	ResourceName types.String      `tfsdk:"resource_name"`
	Nodes        []string          `tfsdk:"nodes"`
	SkippedNodes map[string]string `tfsdk:"skipped_nodes"`
}

func (devicePluginKind) Describe() lifecycle.Description {
	return lifecycle.Description{Name: "device_plugin", Identity: lifecycle.NamespacedIdentity, Timeout: 10 * time.Minute, Secrets: []string{"image"}}
}

func (k devicePluginKind) Schema(ctx context.Context) schema.Schema {
	name := func(what, fallback string) schema.StringAttribute {
		return schema.StringAttribute{
			Optional: true, Computed: true, Default: stringdefault.StaticString(fallback), Validators: tfschema.ValidatedBy(tfschema.CheckName),
			MarkdownDescription: fmt.Sprintf("The DaemonSet's %s. Defaults to `%s`. A change replaces it.", what, fallback),
		}
	}
	return schema.Schema{
		MarkdownDescription: "NVIDIA's device plugin, on the GPU nodes that have no plugin yet.\n\n" +
			"It skips nodes that the GPU Operator, GKE or Google Distributed Cloud serve, Exoscale SKS nodes with the plugin built in, " +
			"and nodes that already offer GPUs. A new or upgraded node that changes the choice shows as drift. " +
			"The nodes need NVIDIA's driver and container toolkit. An update restarts the plugin's pods, which leaves running work alone.",
		Attributes: map[string]schema.Attribute{
			"name":      name("name", deviceplugin.DefaultName),
			"namespace": name("namespace", deviceplugin.DefaultNamespace),
			"image": tfschema.LiveString(fmt.Sprintf("The plugin's image. Defaults to `%s` at create, and is never upgraded unasked. A change is made in place.",
				deviceplugin.DefaultImage), tfschema.CheckString(tfschema.CheckImage)),
			"node_selector": tfschema.LabelsAttribute("Only nodes with these labels, which are then taken to have GPUs unless their instance type says otherwise. "+
				"Unset, GPU nodes are known by the labels of Node Feature Discovery or NVIDIA, the `nvidia.com/gpu` taint, or an Exoscale instance type. A change is made in place.", false),
			"runtime_class": schema.StringAttribute{
				Optional: true, Validators: tfschema.ValidatedBy(tfschema.CheckObjectName),
				MarkdownDescription: "The RuntimeClass, usually `nvidia`, where NVIDIA's runtime is not the nodes' default. GPU pods then need it too. A change is made in place.",
			},
			"wait":     tfschema.FlagAttribute("Whether apply waits until each ready node offers GPUs. Defaults to `true`. A change touches nothing in the cluster.", true),
			"timeouts": tfschema.TimeoutsAttribute(ctx, k.Describe().Timeout),

			"uid":           tfschema.ComputedString("The DaemonSet's UID."),
			"resource_name": tfschema.ComputedString("`nvidia.com/gpu`, known at plan. A job that uses it as a key of `gpus` starts after the plugin, and is planned with its GPUs in mind."),
			"nodes":         schema.SetAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "The nodes that the plugin covers."},
			"skipped_nodes": schema.MapAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "The GPU nodes that need no plugin, each with the reason."},
		},
	}
}

func (devicePluginKind) Identify(m *devicePluginModel) []string {
	return []string{m.Namespace.ValueString(), m.Name.ValueString()}
}

func (devicePluginKind) ImportAs(identity []string, m *devicePluginModel) error {
	return lifecycle.ImportNamespaced(identity, &m.Namespace, &m.Name)
}

func (devicePluginKind) Validate(tfvalue.Configuration) error { return nil }

func (m *devicePluginModel) plugin(owner string) deviceplugin.Plugin {
	return deviceplugin.Plugin{
		Ref: workload.Ref{Namespace: m.Namespace.ValueString(), Name: m.Name.ValueString()}, UID: k8stypes.UID(m.UID.ValueString()), Owner: owner,
		Image: m.Image.ValueString(), NodeSelector: m.NodeSelector, RuntimeClass: m.RuntimeClass.ValueString(),
		Coverage: deviceplugin.Coverage{Nodes: m.Nodes},
	}
}

func (m *devicePluginModel) refresh(live deviceplugin.Plugin) {
	m.UID, m.ResourceName = types.StringValue(string(live.UID)), types.StringValue(inventory.WholeGPU)
	m.Image, m.NodeSelector, m.RuntimeClass = types.StringValue(live.Image), live.NodeSelector, tfschema.StringOrNull(live.RuntimeClass)
	m.Nodes, m.SkippedNodes = live.Nodes, live.Skipped
}

func (k devicePluginKind) Plan(ctx context.Context, p *lifecycle.PlanCall[devicePluginModel]) error {
	if p.Model == nil {
		return k.planSupply(ctx, p, p.Prior, p.Prior.Nodes)
	}
	p.Model.ResourceName = types.StringValue(inventory.WholeGPU)
	p.Model.Image = types.StringValue(cmp.Or(p.Model.Image.ValueString(), deviceplugin.DefaultImage))
	ref := p.Model.plugin("").Ref
	if err := p.ClaimName(ctx, "device plugin "+ref.String()); err != nil {
		return err
	}
	if p.Prior == nil {
		p.CheckNewName(ctx, kube.DaemonSets, ref)
		return k.planSupply(ctx, p, p.Model, nil)
	}
	p.ReplaceIfChanged("name", "namespace")

	var moved []string
	if !p.Offline && len(p.UnknownAmong("node_selector")) == 0 {
		needed, err := deviceplugin.New(p.Cluster.Client).NeededBy(ctx, p.Model.plugin(""), p.Prior.Nodes)
		if err != nil {
			return err
		}
		joining, leaving := workload.Without(needed.Nodes, p.Prior.Nodes), workload.Without(p.Prior.Nodes, needed.Nodes)
		moved = slices.Concat(joining, leaving)
		if len(moved) > 0 {
			p.Warn("Device plugin coverage changes", describeCoverage(joining, leaving, needed.Skipped))
		}
	}
	if len(moved) == 0 && !p.Changed() {
		return nil
	}
	// Apply chooses again, because the same run may add or upgrade nodes.
	p.KnownAfterApply("nodes", "skipped_nodes")
	if !slices.ContainsFunc([]string{"image", "runtime_class", "node_selector"}, p.Differs) {
		if len(moved) == 0 {
			return nil
		}
		return k.planSupply(ctx, p, p.Model, moved)
	}
	return k.planSupply(ctx, p, p.Model, nil)
}

// planSupply says that the nodes, or with nil any node, may offer another number of GPUs. Only the plugin can count them.
func (k devicePluginKind) planSupply(ctx context.Context, p *lifecycle.PlanCall[devicePluginModel], m *devicePluginModel, nodes []string) error {
	if p.Offline || p.Model == nil && len(nodes) == 0 {
		return nil
	}
	supply := model.Supply{Source: "gpu_device_plugin " + strings.Join(k.Identify(m), "/")}
	for _, node := range nodes {
		supply.Nodes = append(supply.Nodes, model.NodeSupply{Node: node, Unknown: []string{inventory.WholeGPU}})
	}
	if nodes == nil {
		supply.Unknown = []string{inventory.WholeGPU}
	}
	return p.CheckSupply(ctx, supply)
}

func describeCoverage(joining, leaving []string, reasons map[string]string) string {
	var lines []string
	if len(joining) > 0 {
		lines = append(lines, "The plugin will start on "+strings.Join(joining, ", ")+".")
	}
	byReason := map[string][]string{}
	for _, node := range leaving {
		reason := cmp.Or(reasons[node], "no GPU is selected there")
		byReason[reason] = append(byReason[reason], node)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		lines = append(lines, fmt.Sprintf("The plugin will leave %s: %s.", strings.Join(byReason[reason], ", "), reason))
	}
	return strings.Join(lines, "\n")
}

func (k devicePluginKind) Create(ctx context.Context, a *lifecycle.ApplyCall[devicePluginModel]) error {
	return k.apply(ctx, a, deviceplugin.New(a.Cluster.Client).Create)
}

func (k devicePluginKind) Update(ctx context.Context, a *lifecycle.ApplyCall[devicePluginModel]) error {
	return k.apply(ctx, a, deviceplugin.New(a.Cluster.Client).Update)
}

func (devicePluginKind) apply(ctx context.Context, a *lifecycle.ApplyCall[devicePluginModel], write func(context.Context, deviceplugin.Plugin) (deviceplugin.Plugin, error)) error {
	plugin, err := write(ctx, a.Model.plugin(a.Owner))
	if err != nil {
		return err
	}
	a.Model.refresh(plugin)
	a.MarkStored()
	if len(plugin.Nodes)+len(plugin.Skipped) == 0 {
		a.Warn("Device plugin covers no node", "No node that node_selector matches shows a sign of an NVIDIA GPU. "+
			"If the GPU nodes have yet to join, apply again once they have. Otherwise label them, and set node_selector to that label.")
	}
	if !a.Model.Wait.ValueBool() {
		return nil
	}
	var crashLog string
	if err := a.Cluster.Admission.Await(ctx, "the nodes to offer GPUs", func(observe workload.Observer) (err error) {
		crashLog, err = deviceplugin.New(a.Cluster.Client).Wait(ctx, plugin, observe)
		return err
	}); err != nil {
		return fmt.Errorf("%w%s", err, crashLog)
	}
	return nil
}

func (devicePluginKind) Read(ctx context.Context, r *lifecycle.StateCall[devicePluginModel]) error {
	known := r.Model.plugin("")
	live, err := deviceplugin.New(r.Cluster.Client).Read(ctx, known.Ref, known.UID)
	if err == nil {
		r.Model.refresh(live)
	}
	return err
}

func (devicePluginKind) Delete(ctx context.Context, d *lifecycle.StateCall[devicePluginModel]) error {
	return deviceplugin.New(d.Cluster.Client).Delete(ctx, d.Model.plugin(""))
}
