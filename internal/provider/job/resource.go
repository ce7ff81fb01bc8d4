// Package job is the resource gpu_job. Package internal/job runs what it describes.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Keys of a job's private state.
const (
	// jobImportedKey marks a job whose triggers are not known, as the cluster does not store them.
	jobImportedKey = "job_imported"
	// jobLeftQueuedKey marks a job whose end apply did not wait for, although it was asked to.
	jobLeftQueuedKey = "job_left_queued"
)

const rerunAdvice = "To run it again, change triggers or use -replace."

type kind struct{}

// Kind is gpu_job.
var Kind lifecycle.Discoverable[Model] = kind{}

func (kind) Describe() lifecycle.Description {
	return lifecycle.Description{Name: "job", Identity: lifecycle.NamespacedIdentity, Timeout: time.Hour, Secrets: []string{"image"}}
}

func (kind) Identify(m *Model) []string {
	return []string{m.Namespace.ValueString(), m.Name.ValueString()}
}

func (kind) ImportAs(identity []string, m *Model) error {
	return lifecycle.ImportNamespaced(identity, &m.Namespace, &m.Name)
}

func (kind) List(ctx context.Context, s *lifecycle.Session, namespace string) (identities [][]string, err error) {
	jobs, err := s.Cluster.Jobs.List(ctx, namespace)
	for _, j := range jobs {
		identities = append(identities, []string{j.Namespace, j.Name})
	}
	return identities, err
}

func (kind) IdentifyManifest(object metav1.PartialObjectMetadata, _ []byte) ([]string, error) {
	if object.APIVersion != kube.Jobs.APIVersion() || object.Kind != kube.Jobs.Kind {
		return nil, fmt.Errorf("the manifest is a %s %s, not a batch/v1 Job", object.APIVersion, object.Kind)
	}
	return []string{object.Namespace, object.Name}, nil
}

func (k kind) Plan(ctx context.Context, p *lifecycle.PlanCall[Model]) error {
	change := model.Change{Action: model.Destroy}
	if p.Prior != nil {
		change.Prior = p.Prior.job().ID()
	}
	if p.Model == nil {
		return p.CheckCapacity(ctx, p.Cluster, change)
	}
	planned := p.Model.job()
	if err := errors.Join(p.PlanOwner(&p.Model.Owner), tfschema.CheckTolerations(p.Configuration, planned.Tolerations)); err != nil {
		return err
	}
	runs := p.Prior == nil || k.planRerun(ctx, p)
	change.ID = planned.ID()
	if len(p.UnknownAmong("name", "namespace")) > 0 {
		change.ID.Name = ""
	}
	if err := p.ClaimName(ctx, "job "+planned.String()); err != nil {
		return err
	}
	p.CheckNewName(ctx, kube.Jobs, planned.Ref)
	// A job that has finished loses nothing to a successor that must wait.
	if p.Predecessor != nil && !p.Predecessor.Model.job().State.Finished() {
		k.checkNeeds(ctx, p, planned)
	}

	unknown := p.UnknownAmong("namespace", "gpus", "cpu", "memory", "parallelism", "node_selector", "tolerations", "runtime_class")
	switch {
	case !runs:
		change.Action = model.Keep
	case len(unknown) > 0:
		change.Action, change.Reason = model.Unknown, unknown[0]+" is not known until apply"
	case p.Offline:
		change.Action = model.Unknown
	default:
		if len(p.UnknownAmong("volumes")) > 0 {
			planned.Volumes = nil // The prior ones could tie the job to a node that the new ones do not.
		}
		claim, err := p.Cluster.Jobs.Claim(ctx, planned)
		err = cmp.Or(err, k.warnOfSharing(ctx, p, planned))
		if err != nil {
			return err
		}
		change.Action, change.Claim = model.Start, claim
	}
	return p.CheckCapacity(ctx, p.Cluster, change)
}

// checkNeeds looks for the objects without which the job's pods cannot start.
func (kind) checkNeeds(ctx context.Context, p *lifecycle.PlanCall[Model], planned job.Job) {
	p.RequireKnown("name", "namespace", "volumes", "env_from_secrets", "service_account", "runtime_class")
	if p.Offline || len(p.Obstacles) > 0 {
		return
	}
	need := func(kind kube.Resource, namespace, name string) {
		if name != "" && p.Cluster.Client.Lookup(ctx, kind, namespace, name) == kube.Absent {
			p.Obstacles = append(p.Obstacles, fmt.Sprintf("%s needs %s %q, which the cluster does not have.", planned.Ref, kind.Kind, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(planned.Volumes)) {
		volume := planned.Volumes[name]
		need(kube.VolumeClaims, planned.Namespace, volume.PVC)
		need(kube.ConfigMaps, planned.Namespace, volume.ConfigMap)
		need(kube.Secrets, planned.Namespace, volume.Secret)
	}
	for _, secret := range planned.EnvSecrets {
		need(kube.Secrets, planned.Namespace, secret)
	}
	need(kube.ServiceAccounts, planned.Namespace, planned.ServiceAccount)
	need(kube.RuntimeClasses, "", planned.RuntimeClass)
}

// warnOfSharing covers what the scheduler cannot see: the plugin may refuse a pod more than one shared unit.
func (kind) warnOfSharing(ctx context.Context, p *lifecycle.PlanCall[Model], planned job.Job) error {
	for _, name := range slices.Sorted(maps.Keys(planned.GPUs)) {
		if planned.GPUs[name] < 2 || p.CapacityMode() == model.ModeOff {
			continue
		}
		supply, err := p.Cluster.Inventory.Supply(ctx)
		if err != nil {
			return err
		}
		for _, node := range inventory.Matching(supply.GPUNodes, planned.NodeSelector) {
			if node.Allocatable[name] >= planned.GPUs[name] && node.Shares(name) {
				p.Warn("Job asks for several shares of a GPU", fmt.Sprintf(
					"%s asks for %d × %s, which node %s shares. Several shares need not be several GPUs, and the device plugin refuses such a pod "+
						"under MPS or failRequestsGreaterThanOne. Ask for 1, or select nodes with whole GPUs.", planned.Ref, planned.GPUs[name], name, node.Name))
				break
			}
		}
	}
	return nil
}

// planRerun plans a replacement if the job must run again. Another spelling of the same run does not.
func (kind) planRerun(ctx context.Context, p *lifecycle.PlanCall[Model]) bool {
	if !p.Changed() {
		return false
	}
	var imported bool
	var changed []string
	p.LoadPrivate(ctx, jobImportedKey, &imported)
	if !imported {
		changed = p.ReplaceIfChanged("triggers")
	}
	prior := p.Prior.job()
	candidates := jobRunAttributes
	if job.SameRun(prior, p.Model.job()) {
		candidates = p.UnknownAmong(jobRunAttributes...)
	}
	changed = append(changed, p.ReplaceIfChanged(candidates...)...)
	if len(changed) > 0 && !prior.State.Finished() {
		p.Warn("Unfinished job will be stopped", fmt.Sprintf("%s has not finished. The change of %s stops it and runs it again.", prior.Ref, strings.Join(changed, ", ")))
	}
	return len(changed) > 0
}

func (k kind) Read(ctx context.Context, r *lifecycle.StateCall[Model]) error {
	known := r.Model.job()
	live, err := r.Cluster.Jobs.Read(ctx, known)
	if !r.Importing && (errors.Is(err, workload.ErrGone) || errors.Is(err, workload.ErrReplaced)) {
		return k.readRemoved(ctx, r)
	}
	if err != nil {
		return err
	}
	if r.Importing {
		r.Model.importRun(live)
		r.StorePrivate(ctx, jobImportedKey, true)
	}
	if r.Importing || known.TTLSeconds != nil {
		r.Model.setTTL(live.TTLSeconds)
	}
	r.Model.UID, r.Model.Owner = types.StringValue(string(live.UID)), tfschema.StringOrNull(live.Owner)
	r.Model.Labels = tfschema.RefreshKeys(r.Model.Labels, live.Labels, r.IgnoredLabels)
	r.Model.setState(live.State)

	if live.State.Finished() && !known.State.Finished() {
		log, err := r.Cluster.Jobs.Log(ctx, live)
		if err == nil {
			r.Model.Logs = types.StringValue(log)
		} else if !errors.Is(err, job.ErrNoPod) {
			r.Warn("Job log not read", tfdiag.Sentence(fmt.Sprintf("%s has finished, but logs is null: %v", live.Ref, err)))
		}
	}
	// A failure that apply waited for has been reported, and has tainted the resource.
	var leftQueued bool
	r.LoadPrivate(ctx, jobLeftQueuedKey, &leftQueued)
	if live.State == job.Failed && (leftQueued || !r.Model.Wait.ValueBool()) {
		r.Warn("GPU job has failed", fmt.Sprintf("%s has failed; see its logs attribute. %s", live.Ref, rerunAdvice))
	}
	return nil
}

// readRemoved keeps the job in the state. Nothing shows for sure that one which is
// gone did not finish, and a second run could overwrite the results of the first.
func (kind) readRemoved(ctx context.Context, r *lifecycle.StateCall[Model]) error {
	known := r.Model.job()
	if known.State.Finished() {
		return nil
	}
	state, err := r.Cluster.Jobs.Fate(ctx, known)
	if err != nil {
		return err
	}
	switch r.Model.setState(state); state {
	case job.Removed:
		r.Warn("Job's end was not seen", fmt.Sprintf("%s is gone, and may have finished first, so it is not run again. %s", known.Ref, rerunAdvice))
	case job.Failed:
		r.Warn("GPU job has failed", fmt.Sprintf("%s has failed, and has been cleaned up with its log. %s", known.Ref, rerunAdvice))
	}
	return nil
}

func (kind) Update(ctx context.Context, a *lifecycle.ApplyCall[Model]) error {
	a.Model.Owner = types.StringValue(a.Owner)
	if err := a.Cluster.Jobs.Update(ctx, a.Prior.job(), a.Model.job()); err != nil {
		return err
	}
	a.StorePrivate(ctx, jobImportedKey, false)
	return nil
}

func (kind) Delete(ctx context.Context, d *lifecycle.StateCall[Model]) error {
	defer d.Cluster.Admission.Releases.Begin()()
	return d.Cluster.Jobs.Delete(ctx, d.Model.job())
}
