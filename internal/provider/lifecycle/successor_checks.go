package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// ReportObstacles reports what would keep an object from working. It only warns unless the
// object replaces another, because the same run may yet make what is missing.
func (p *PlanCall[M]) ReportObstacles(notices ...workload.Notice) {
	for _, notice := range notices {
		p.Obstacles = append(p.Obstacles, notice.Detail)
	}
	if p.Predecessor == nil {
		p.WarnAll(notices...)
	}
}

// RequireKnown keeps an object from being destroyed for a successor that cannot be judged yet.
func (p *PlanCall[M]) RequireKnown(attributes ...string) {
	if p.Offline {
		p.Obstacles = append(p.Obstacles, "The provider block depends on values that are not known until apply, so nothing can be checked.")
	}
	if unknown := p.UnknownAmong(attributes...); len(unknown) > 0 {
		p.Obstacles = append(p.Obstacles, fmt.Sprintf("Its %s will not be known until apply, and so cannot be checked.", strings.Join(unknown, " and ")))
	}
}

// CheckNamespace looks for the namespace of a new object.
func (p *PlanCall[M]) CheckNamespace(ctx context.Context, subject fmt.Stringer) {
	if namespace := p.Text("namespace"); namespace != "" && !p.Offline && p.Cluster.Client.LacksNamespace(ctx, namespace) {
		p.ReportObstacles(workload.Notice{
			Summary: "No such namespace",
			Detail:  fmt.Sprintf("%s needs namespace %q, which the cluster does not have yet.", subject, namespace),
		})
	}
}

// CheckNewName judges the namespace and name of a new object of a built-in kind.
func (p *PlanCall[M]) CheckNewName(ctx context.Context, kind kube.Resource, ref workload.Ref) {
	if p.Prior != nil || p.Offline || p.InApply() || len(p.UnknownAmong("name", "namespace")) > 0 {
		return
	}
	p.CheckNamespace(ctx, ref)
	p.NameTaken = p.Cluster.Client.Lookup(ctx, kind, ref.Namespace, ref.Name) == kube.Present
}

// UnnamedAmong returns those of the attributes that the predecessor has a value for, and that no configuration has set.
func (p *PlanCall[M]) UnnamedAmong(ctx context.Context, attributes []string) []string {
	old := tfvalue.Configuration{Raw: tfvalue.EncodeModel(ctx, p.like, p.Predecessor.Model, p.Diags)}
	return slices.DeleteFunc(workload.Without(attributes, p.Predecessor.Lines.Attributes), func(attribute string) bool {
		return p.Written(attribute) || !old.Given(attribute) || slices.ContainsFunc(alternatives[attribute], p.Written)
	})
}

// RefuseDropping refuses a replacement that would lose settings which the configuration never named.
// attributes can be written down, and unmodelled settings have no attribute.
func RefuseDropping(subject fmt.Stringer, attributes, unmodelled []string) error {
	if len(attributes)+len(unmodelled) == 0 {
		return nil
	}
	detail := fmt.Sprintf("%s has settings that the configuration does not describe, and its replacement would not get them.", subject)
	if len(attributes) > 0 {
		detail += fmt.Sprintf("\n\nAdd these to the configuration, with their present values to keep them or with empty ones to drop them: %s.",
			strings.Join(attributes, ", "))
	}
	if len(unmodelled) > 0 {
		detail += fmt.Sprintf("\n\nNo attribute can hold these: %s. To go on without them, remove them from the object, "+
			"or destroy this resource with -target and then apply.", strings.Join(unmodelled, ", "))
	}
	return workload.Refuse("Replacement would drop settings", detail)
}
