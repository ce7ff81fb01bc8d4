package clusterapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var emptyObject = json.RawMessage("{}")

// machineShape is the part of a pool that a kind of template holds.
type machineShape interface {
	read(pool *workload.Pool)
	write(before, after workload.Pool) error
}

// blueprint is the content of a machine template.
type blueprint struct {
	kube.Resource
	spec json.RawMessage
}

// rewrite returns the blueprint as change leaves it, with all that we do not model.
func (b blueprint) rewrite(change func(machineShape) error) (blueprint, error) {
	var err error
	switch {
	case b.Kind == kubeVirtTemplates.Kind:
		b.spec, err = kube.Rewrite(b.spec, func(s *templateSpec[kubeVirtMachine]) error { return change(&s.Template.Spec) })
	case b.Version == v1beta1:
		b.spec, err = kube.Rewrite(b.spec, func(s *templateSpec[openStackMachine[string]]) error { return change(&s.Template.Spec) })
	default:
		b.spec, err = kube.Rewrite(b.spec, func(s *templateSpec[openStackMachine[parameter]]) error { return change(&s.Template.Spec) })
	}
	return b, err
}

func (b blueprint) shape() (shape machineShape, err error) {
	_, err = b.rewrite(func(decoded machineShape) error {
		shape = decoded
		return nil
	})
	return shape, err
}

// templateAttributes are those whose change needs another template.
func templateAttributes(pool workload.Pool) []string {
	if onOpenStack(pool) {
		return []string{"cluster_api.openstack", "disk.size", "disk.storage_class"}
	}
	return workload.PoolShapeAttributes
}

// templatesOf returns the served version of a kind of template.
func (p *Platform) templatesOf(ctx context.Context, kind string) (kube.Resource, error) {
	switch kind {
	case kubeVirtTemplates.Kind:
		return kubeVirtTemplates, nil
	case openStackTemplates.Kind:
		return p.discover(ctx, openStackTemplates, p.client.Serves)
	}
	return kube.Resource{}, fmt.Errorf("the pool's machines come from a %s, and only KubeVirt and OpenStack are supported", kind)
}

// blueprintOf reads a pool's template. One that someone has deleted is empty, so that the next apply can make another.
func (p *Platform) blueprintOf(ctx context.Context, object *deployment) (blueprint, error) {
	ref := object.Spec.Template.Spec.InfrastructureRef
	resource, err := p.templatesOf(ctx, ref.Kind)
	if err != nil {
		return blueprint{}, err
	}
	stored, found, err := kube.For[*template](p.client, resource).Find(ctx, object.Namespace, ref.Name)
	if !found {
		return blueprint{resource, emptyObject}, err
	}
	return blueprint{resource, stored.Spec}, nil
}

// nextBlueprint is the template that a pool needs. object is nil for a new pool.
func (p *Platform) nextBlueprint(ctx context.Context, object *deployment, before, after workload.Pool) (current blueprint, err error) {
	if object != nil {
		current, err = p.blueprintOf(ctx, object)
	} else {
		current.spec = emptyObject
		current.Resource, err = p.templatesOf(ctx, templateKind(after))
	}
	if err != nil {
		return current, err
	}
	if current.Kind != templateKind(after) {
		return current, cannotMove(current.Kind)
	}
	return current.rewrite(func(shape machineShape) error { return shape.write(before, after) })
}

func cannotMove(kind string) error {
	return workload.Invalid("cluster_api.openstack",
		"the pool's machines come from a %s, and cannot move to other infrastructure.", kind)
}

// store makes the template, and returns its name. That is a digest of its content, so one left by an earlier try will do.
func (p *Platform) store(ctx context.Context, pool workload.Pool, b blueprint) (string, error) {
	name := fmt.Sprintf("%s-%.5x", pool.Name, sha256.Sum256(b.spec))
	labels := map[string]string{clusterLabel: pool.Cluster, workload.PoolLabel: pool.Name, workload.OwnerLabel: pool.Owner}
	api := kube.For[*template](p.client, b.Resource)
	owners, err := p.clusterAsOwner(ctx, pool.PoolRef)
	if err != nil {
		return "", err
	}
	_, err = api.Create(ctx, &template{ObjectMeta: metav1.ObjectMeta{Namespace: pool.Namespace, Name: name, Labels: labels, OwnerReferences: owners}, Spec: b.spec})
	if !apierrors.IsAlreadyExists(err) {
		return name, err
	}
	existing, err := api.Get(ctx, pool.Namespace, name)
	if err == nil && (existing.Labels[workload.PoolLabel] != pool.Name || existing.DeletionTimestamp != nil) {
		err = fmt.Errorf("the pool needs a %s named %s, but that name is taken", b.Kind, name)
	}
	return name, err
}

// clusterAsOwner is the owner reference that Cluster API adds once it uses a template.
// Setting it at once means that a template which is never used is also deleted with its cluster.
func (p *Platform) clusterAsOwner(ctx context.Context, pool workload.PoolRef) ([]metav1.OwnerReference, error) {
	api, err := core[*cluster](ctx, p, clusters)
	if err != nil {
		return nil, err
	}
	// Read afresh: this apply may have replaced the cluster, and the old uid would get the template deleted.
	parent, found, err := api.Find(kube.WithoutCache(ctx), pool.Namespace, pool.Cluster)
	if !found {
		return nil, err
	}
	return []metav1.OwnerReference{{APIVersion: api.APIVersion(), Kind: api.Kind, Name: parent.Name, UID: parent.UID}}, nil
}

// prune deletes a pool's unused templates. Cluster API leaves them until the cluster goes.
func (p *Platform) prune(ctx context.Context, pool workload.Pool, current string) error {
	api, unused, err := p.unusedTemplates(ctx, pool, current)
	for _, old := range unused {
		if _, err := api.Delete(ctx, old.Namespace, old.Name, old.UID); err != nil {
			return fmt.Errorf("deleting the unused %s %s: %w", api.Kind, old.Name, err)
		}
	}
	return err
}

// retiredAnnotation, on a template, holds the uid of the pool whose delete has begun. It is a stored format.
const retiredAnnotation = workload.Domain + "retired-with"

// retire marks a pool's templates, so that the next run finishes a delete that is cut short.
// A role for immutable objects may well lack patch, which is no reason to keep the nodes.
func (p *Platform) retire(ctx context.Context, pool workload.Pool) error {
	api, ours, err := p.ownTemplates(ctx, pool)
	for _, old := range ours {
		if _, err := api.Edit(ctx, old.Namespace, old.Name, func(live *template) error {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, retiredAnnotation, string(pool.UID))
			return nil
		}); err != nil && !kube.IsGone(err) && !apierrors.IsForbidden(err) {
			return fmt.Errorf("marking %s %s for deletion: %w", api.Kind, old.Name, err)
		}
	}
	return err
}

// ownTemplates returns those that we made for a pool.
func (p *Platform) ownTemplates(ctx context.Context, pool workload.Pool) (api kube.API[*template], ours []*template, err error) {
	resource, err := p.templatesOf(ctx, templateKind(pool))
	if err != nil {
		return api, nil, err
	}
	api = kube.For[*template](p.client, resource)
	ours, err = api.List(ctx, pool.Namespace, kube.Selector{Labels: workload.PoolLabel + "=" + pool.Name + "," + clusterLabel + "=" + pool.Cluster})
	return api, ours, err
}

// unusedTemplates returns those of ownTemplates that nothing uses. Naming the current one, if it is known, saves requests.
func (p *Platform) unusedTemplates(ctx context.Context, pool workload.Pool, current string) (api kube.API[*template], unused []*template, err error) {
	api, ours, err := p.ownTemplates(ctx, pool)
	ours = slices.DeleteFunc(ours, func(t *template) bool { return t.Name == current })
	if len(ours) == 0 {
		return api, nil, err
	}
	used, err := p.templatesInUse(ctx, pool.Namespace)
	if err != nil {
		return api, nil, err
	}
	return api, slices.DeleteFunc(ours, func(t *template) bool { return slices.Contains(used, t.Name) }), nil
}

func templateKind(pool workload.Pool) string {
	if onOpenStack(pool) {
		return openStackTemplates.Kind
	}
	return kubeVirtTemplates.Kind
}

// templatesInUse looks at the whole namespace, as someone may have pointed another pool at a template of ours.
func (p *Platform) templatesInUse(ctx context.Context, namespace string) (names []string, err error) {
	for _, resource := range []kube.Resource{machineDeployments, machineSets} {
		api, err := core[*deployment](ctx, p, resource)
		if err != nil {
			return nil, err
		}
		users, err := api.List(ctx, namespace, kube.Selector{})
		if err != nil {
			return nil, err
		}
		for _, user := range users {
			if resource == machineDeployments || user.hasMachines() {
				names = append(names, user.Spec.Template.Spec.InfrastructureRef.Name)
			}
		}
	}
	return names, nil
}

func (d *deployment) hasMachines() bool {
	return d.Status.Replicas > 0 || ptr.Deref(d.Spec.Replicas, 0) > 0
}
