package provider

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

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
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

type jobKind struct{}

var _ discoverable[jobModel] = jobKind{}

func (jobKind) describe() description {
	return description{name: "job", identity: namespacedIdentity, timeout: time.Hour, secrets: []string{"image"}}
}

func (jobKind) identify(m *jobModel) []string {
	return []string{m.Namespace.ValueString(), m.Name.ValueString()}
}

func (jobKind) importAs(identity []string, m *jobModel) error {
	return importNamespaced(identity, &m.Namespace, &m.Name)
}

func (jobKind) list(ctx context.Context, s *session, namespace string) (identities [][]string, err error) {
	jobs, err := s.jobs.List(ctx, namespace)
	for _, j := range jobs {
		identities = append(identities, []string{j.Namespace, j.Name})
	}
	return identities, err
}

func (jobKind) identifyManifest(object metav1.PartialObjectMetadata, _ []byte) ([]string, error) {
	if object.APIVersion != kube.Jobs.APIVersion() || object.Kind != kube.Jobs.Kind {
		return nil, fmt.Errorf("the manifest is a %s %s, not a batch/v1 Job", object.APIVersion, object.Kind)
	}
	return []string{object.Namespace, object.Name}, nil
}

func (k jobKind) plan(ctx context.Context, p *planCall[jobModel]) error {
	change := capacity.Change{Action: capacity.Destroy}
	if p.prior != nil {
		change.Prior = p.prior.job().ID()
	}
	if p.model == nil {
		return p.checkCapacity(ctx, p.cluster, change)
	}
	planned := p.model.job()
	if err := errors.Join(p.planOwner(&p.model.Owner), p.checkTolerations(planned.Tolerations)); err != nil {
		return err
	}
	runs := p.prior == nil || k.planRerun(ctx, p)
	if change.ID = planned.ID(); len(p.unknownAmong("name", "namespace")) > 0 {
		change.ID.Name = ""
	}
	if err := p.claimName(ctx, "job "+planned.String()); err != nil {
		return err
	}
	p.checkNewName(ctx, kube.Jobs, planned.Ref)
	// A job that has finished loses nothing to a successor that must wait.
	if p.predecessor != nil && !p.predecessor.model.job().State.Finished() {
		k.checkNeeds(ctx, p, planned)
	}

	unknown := p.unknownAmong("namespace", "gpus", "cpu", "memory", "parallelism", "node_selector", "tolerations", "runtime_class")
	switch {
	case !runs:
		change.Action = capacity.Keep
	case len(unknown) > 0:
		change.Action, change.Reason = capacity.Unknown, unknown[0]+" is not known until apply"
	case p.offline:
		change.Action = capacity.Unknown
	default:
		if len(p.unknownAmong("volumes")) > 0 {
			planned.Volumes = nil // The prior ones could tie the job to a node that the new ones do not.
		}
		claim, err := p.jobs.Claim(ctx, planned)
		if err = cmp.Or(err, k.warnOfSharing(ctx, p, planned)); err != nil {
			return err
		}
		change.Action, change.Claim = capacity.Start, claim
	}
	return p.checkCapacity(ctx, p.cluster, change)
}

// checkNeeds looks for the objects without which the job's pods cannot start.
func (jobKind) checkNeeds(ctx context.Context, p *planCall[jobModel], planned job.Job) {
	p.requireKnown("name", "namespace", "volumes", "env_from_secrets", "service_account", "runtime_class")
	if p.offline || len(p.obstacles) > 0 {
		return
	}
	need := func(kind kube.Resource, namespace, name string) {
		if name != "" && p.client.Lookup(ctx, kind, namespace, name) == kube.Absent {
			p.obstacles = append(p.obstacles, fmt.Sprintf("%s needs %s %q, which the cluster does not have.", planned.Ref, kind.Kind, name))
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
func (jobKind) warnOfSharing(ctx context.Context, p *planCall[jobModel], planned job.Job) error {
	for _, name := range slices.Sorted(maps.Keys(planned.GPUs)) {
		if planned.GPUs[name] < 2 || p.capacityMode() == capacity.ModeOff {
			continue
		}
		supply, err := p.inventory.Supply(ctx)
		if err != nil {
			return err
		}
		for _, node := range matching(supply.GPUNodes, planned.NodeSelector) {
			if node.Allocatable[name] >= planned.GPUs[name] && node.Shares(name) {
				p.warn("Job asks for several shares of a GPU", fmt.Sprintf(
					"%s asks for %d × %s, which node %s shares. Several shares need not be several GPUs, and the device plugin refuses such a pod "+
						"under MPS or failRequestsGreaterThanOne. Ask for 1, or select nodes with whole GPUs.", planned.Ref, planned.GPUs[name], name, node.Name))
				break
			}
		}
	}
	return nil
}

// planRerun plans a replacement if the job must run again. Another spelling of the same run does not.
func (jobKind) planRerun(ctx context.Context, p *planCall[jobModel]) bool {
	if !p.changed() {
		return false
	}
	var imported bool
	var changed []string
	if p.recall(ctx, jobImportedKey, &imported); !imported {
		changed = p.replaceIfChanged("triggers")
	}
	prior := p.prior.job()
	candidates := jobRunAttributes
	if job.SameRun(prior, p.model.job()) {
		candidates = p.unknownAmong(jobRunAttributes...)
	}
	changed = append(changed, p.replaceIfChanged(candidates...)...)
	if len(changed) > 0 && !prior.State.Finished() {
		p.warn("Unfinished job will be stopped", fmt.Sprintf("%s has not finished. The change of %s stops it and runs it again.", prior.Ref, strings.Join(changed, ", ")))
	}
	return len(changed) > 0
}

func (k jobKind) read(ctx context.Context, r *stateCall[jobModel]) error {
	known := r.model.job()
	live, err := r.jobs.Read(ctx, known)
	if !r.importing && (errors.Is(err, workload.ErrGone) || errors.Is(err, workload.ErrReplaced)) {
		return k.readRemoved(ctx, r)
	}
	if err != nil {
		return err
	}
	if r.importing {
		r.model.importRun(live)
		r.remember(ctx, jobImportedKey, true)
	}
	if r.importing || known.TTLSeconds != nil {
		r.model.setTTL(live.TTLSeconds)
	}
	r.model.UID, r.model.Owner = types.StringValue(string(live.UID)), stringOrNull(live.Owner)
	r.model.Labels = refreshKeys(r.model.Labels, live.Labels, r.ignoredLabels)
	r.model.setState(live.State)

	if live.State.Finished() && !known.State.Finished() {
		log, err := r.jobs.Log(ctx, live)
		if err == nil {
			r.model.Logs = types.StringValue(log)
		} else if !errors.Is(err, job.ErrNoPod) {
			r.warn("Job log not read", sentence(fmt.Sprintf("%s has finished, but logs is null: %v", live.Ref, err)))
		}
	}
	// A failure that apply waited for has been reported, and has tainted the resource.
	var leftQueued bool
	if r.recall(ctx, jobLeftQueuedKey, &leftQueued); live.State == job.Failed && (leftQueued || !r.model.Wait.ValueBool()) {
		r.warn("GPU job has failed", fmt.Sprintf("%s has failed; see its logs attribute. %s", live.Ref, rerunAdvice))
	}
	return nil
}

// readRemoved keeps the job in the state. Nothing shows for sure that one which is
// gone did not finish, and a second run could overwrite the results of the first.
func (jobKind) readRemoved(ctx context.Context, r *stateCall[jobModel]) error {
	known := r.model.job()
	if known.State.Finished() {
		return nil
	}
	state, err := r.jobs.Fate(ctx, known)
	if err != nil {
		return err
	}
	switch r.model.setState(state); state {
	case job.Removed:
		r.warn("Job's end was not seen", fmt.Sprintf("%s is gone, and may have finished first, so it is not run again. %s", known.Ref, rerunAdvice))
	case job.Failed:
		r.warn("GPU job has failed", fmt.Sprintf("%s has failed, and has been cleaned up with its log. %s", known.Ref, rerunAdvice))
	}
	return nil
}

func (jobKind) update(ctx context.Context, a *applyCall[jobModel]) error {
	a.model.Owner = types.StringValue(a.owner)
	if err := a.jobs.Update(ctx, a.prior.job(), a.model.job()); err != nil {
		return err
	}
	a.remember(ctx, jobImportedKey, false)
	return nil
}

func (jobKind) delete(ctx context.Context, d *stateCall[jobModel]) error {
	defer d.releases.begin()()
	return d.jobs.Delete(ctx, d.model.job())
}
