package clusterapi

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// machineNamespaceLabel is on a VM and its pod, which can be in another namespace or cluster than the machine.
const machineNamespaceLabel = "capk." + group + "/kubevirt-machine-namespace"

// Census implements workload.Platform. It also knows the VMs that run in another cluster.
func (p *Platform) Census(ctx context.Context, namespace string) (workload.Census, error) {
	if served, err := p.ServesPools(ctx); !served {
		return workload.Census{}, err
	}
	objects, err := p.list(ctx, namespace)
	objects = slices.DeleteFunc(objects, func(d *deployment) bool { return d.Spec.Template.Spec.InfrastructureRef.Kind != kubeVirtTemplates.Kind })
	if len(objects) == 0 {
		return workload.Census{}, err
	}
	pools, owners := map[workload.PoolRef]bool{}, map[model.ID]string{}
	for _, object := range objects {
		pools[object.ref()] = true
		if owner := object.Labels[workload.OwnerLabel]; owner != "" {
			owners[object.ref().ID()] = owner
		}
	}
	poolOfVM, err := p.poolsOfVMs(ctx, namespace)
	return workload.Census{Owners: owners, HolderOf: func(launcher workload.Launcher) (model.ID, bool) {
		home := cmp.Or(launcher.Labels[machineNamespaceLabel], launcher.Namespace)
		name := cmp.Or(poolOfVM[workload.Ref{Namespace: home, Name: launcher.VM}], launcher.Labels[workload.PoolLabel])
		ref := workload.PoolRef{Namespace: home, Cluster: launcher.Labels[clusterLabel], Name: name}
		return ref.ID(), pools[ref]
	}}, err
}

// poolsOfVMs is for the VMs from templates that we did not make, which have no label that names their pool.
func (p *Platform) poolsOfVMs(ctx context.Context, namespace string) (map[workload.Ref]string, error) {
	api, err := core[*machine](ctx, p, machines)
	if err != nil {
		return nil, err
	}
	found, err := api.List(ctx, namespace, kube.Selector{Labels: deploymentLabel})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	pools := make(map[workload.Ref]string, len(found))
	for _, m := range found {
		// A VM has the name of its KubevirtMachine.
		pools[workload.Ref{Namespace: m.Namespace, Name: m.Spec.InfrastructureRef.Name}] = m.Labels[deploymentLabel]
	}
	return pools, nil
}
