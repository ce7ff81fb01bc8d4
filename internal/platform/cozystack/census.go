package cozystack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// outline is the little that a list needs of a spec. The server checks nothing,
// so it takes any JSON: one tenant's typing error must not fail another's plan.
type outline struct {
	Cluster    string
	GPUs       []json.RawMessage
	Disks      []named
	NodeGroups map[string]outline
}

func (o *outline) UnmarshalJSON(data []byte) error {
	type plain outline
	_ = json.Unmarshal(data, (*plain)(o)) // A field of the wrong type stays empty.
	return nil
}

// listed is one VM or pool.
type listed struct {
	ref     workload.PoolRef
	owner   string
	hasGPUs bool
}

func (p *Platform) outlines(ctx context.Context, kind kube.Resource, namespace string) ([]*app[outline], error) {
	if served, err := p.client.Serves(ctx, kind); !served {
		return nil, err
	}
	return kube.For[*app[outline]](p.client, kind).List(ctx, namespace, kube.Selector{})
}

func (p *Platform) listVMs(ctx context.Context, namespace string) (vms []listed, err error) {
	for _, kind := range []kube.Resource{virtualMachines, vmInstances} {
		objects, err := p.outlines(ctx, kind, namespace)
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			vms = append(vms, listed{workload.PoolRef{Namespace: o.Namespace, Name: o.Name}, o.Labels[workload.OwnerLabel], len(o.Spec.GPUs) > 0})
		}
	}
	return vms, nil
}

// listPools lets an object of a pool's own stand for the entry that it leaves behind.
func (p *Platform) listPools(ctx context.Context, namespace string) (map[workload.PoolRef]listed, error) {
	clusters, clusterErr := p.outlines(ctx, kuberneteses, namespace)
	objects, err := p.outlines(ctx, kubernetesNodes, namespace)
	pools := map[workload.PoolRef]listed{}
	for _, c := range clusters {
		ref := workload.PoolRef{Namespace: c.Namespace, Cluster: c.Name, Name: defaultGroup}
		pools[ref] = listed{ref: ref}
		for name, group := range c.Spec.NodeGroups {
			ref.Name = name
			pools[ref] = listed{ref, c.Annotations[groupOwnerKey(name)], len(group.GPUs) > 0}
		}
	}
	for _, o := range objects {
		if name, ok := strings.CutPrefix(o.Name, o.Spec.Cluster+"-"); ok {
			ref := workload.PoolRef{Namespace: o.Namespace, Cluster: o.Spec.Cluster, Name: name}
			pools[ref] = listed{ref, cmp.Or(o.Labels[workload.OwnerLabel], pools[ref].owner), len(o.Spec.GPUs) > 0}
		}
	}
	return pools, errors.Join(clusterErr, err)
}

// ListVMs implements workload.VMPlatform.
func (p *Platform) ListVMs(ctx context.Context, namespace string) (refs []workload.Ref, err error) {
	vms, err := p.listVMs(ctx, namespace)
	for _, vm := range vms {
		if vm.hasGPUs {
			refs = append(refs, workload.Ref{Namespace: vm.ref.Namespace, Name: vm.ref.Name})
		}
	}
	return refs, err
}

// ListPools implements workload.PoolPlatform.
func (p *Platform) ListPools(ctx context.Context, namespace string) (refs []workload.PoolRef, err error) {
	pools, err := p.listPools(ctx, namespace)
	for ref, pool := range pools {
		if pool.hasGPUs {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, func(a, b workload.PoolRef) int { return strings.Compare(a.String(), b.String()) })
	return refs, err
}

// Census implements workload.Platform.
func (p *Platform) Census(ctx context.Context, namespace string) (workload.Census, error) {
	if served, err := p.client.ServesVersion(ctx, vmInstances); !served {
		return workload.Census{}, err
	}
	vms, err := p.listVMs(ctx, namespace)
	if err != nil {
		return workload.Census{}, err
	}
	pools, err := p.listPools(ctx, namespace)
	if err != nil {
		return workload.Census{}, err
	}

	owners, deployments := map[model.ID]string{}, map[workload.Ref]model.ID{}
	for _, vm := range vms {
		if vm.owner != "" {
			owners[model.ID{Kind: model.KindVM, Namespace: vm.ref.Namespace, Name: vm.ref.Name}] = vm.owner
		}
	}
	for ref, pool := range pools {
		deployments[workload.Ref{Namespace: ref.Namespace, Name: deploymentOf(ref)}] = ref.ID()
		if pool.owner != "" {
			owners[ref.ID()] = pool.owner
		}
	}
	return workload.Census{Owners: owners, HolderOf: func(l workload.Launcher) (model.ID, bool) {
		for _, kind := range []kube.Resource{virtualMachines, vmInstances} {
			if name, ok := strings.CutPrefix(l.VM, releasePrefixes[kind]); ok && l.Labels[releaseLabel] == l.VM {
				return model.ID{Kind: model.KindVM, Namespace: l.Namespace, Name: name}, true
			}
		}
		id, found := deployments[workload.Ref{Namespace: l.Namespace, Name: l.Labels[deploymentLabel]}]
		return id, found
	}}, nil
}
