package clusterapi

import (
	"context"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var _ workload.PoolInspector = (*Platform)(nil)

// vmPath is where a KubevirtMachineTemplate's spec holds that of the VM.
const vmPath = "template.spec.virtualMachineTemplate.spec"

var (
	harmlessInDeployment = slices.Concat(
		platform.Harmless{
			"replicas", "selector", "paused=false", "strategy.rollingUpdate.maxSurge", "strategy.rollingUpdate.maxUnavailable",
			"minReadySeconds=0", "revisionHistoryLimit=1", "progressDeadlineSeconds=600",
		},
		platform.Harmless{
			"infrastructureRef", "bootstrap.configRef", "nodeDrainTimeout", "deletion.nodeDrainTimeoutSeconds",
		}.Under("template.spec"),
	)
	harmlessInTemplate = slices.Concat(platform.HarmlessInVM.Under(vmPath), platform.Harmless{
		"template.spec.virtualMachineBootstrapCheck.checkStrategy=ssh", "template.metadata.creationTimestamp",
	})
)

// UnmodelledOfPool implements workload.PoolInspector. Each path begins with the kind of its object.
func (p *Platform) UnmodelledOfPool(ctx context.Context, live workload.Pool) ([]string, error) {
	object, err := p.get(ctx, live.PoolRef, live.UID)
	if err != nil {
		return nil, err
	}
	current, err := p.blueprintOf(ctx, object)
	if err != nil {
		return nil, err
	}
	pool, err := poolOf(object, current)
	if err != nil {
		return nil, err
	}
	inDeployment, err := p.unmodelledInDeployment(ctx, object, pool)
	if err != nil {
		return nil, err
	}
	// A template is compared even if we made it, as it may be our copy of someone else's.
	inTemplate, err := current.unmodelled(pool)
	return append(inDeployment, inTemplate...), err
}

func (p *Platform) unmodelledInDeployment(
	ctx context.Context, object *deployment, pool workload.Pool,
) ([]string, error) {
	api, err := core[*deployment](ctx, p, machineDeployments)
	if err != nil {
		return nil, err
	}
	stored, err := platform.ReadVerbatim(ctx, p.client, api.Resource, pool.Namespace, pool.Name)
	if err != nil || stored.Untouched() {
		return nil, err
	}
	fresh := newDeployment(withDefaults(pool, nil), api.Version)
	machines := &fresh.Spec.Template.Metadata
	machines.Labels = workload.SyncKeys(machines.Labels, nil, object.Spec.Selector.MatchLabels)
	return platform.Unmodelled(api.Kind+".spec", stored.Spec, &fresh.Spec, harmlessInDeployment)
}

func (b blueprint) unmodelled(pool workload.Pool) ([]string, error) {
	live, err := b.shape()
	if err != nil {
		return nil, err
	}
	root := b.Kind + ".spec"
	var omissions []string
	fresh, err := blueprint{b.Resource, emptyObject}.rewrite(func(fresh machineShape) error {
		// It fails for a root disk that no attribute describes, which then shows as a difference.
		_ = fresh.write(workload.Pool{}, pool)
		if machine, ok := live.(*kubeVirtMachine); ok && machine.VM.Spec.Template != nil {
			machine.align(fresh, pool)
			omissions = platform.LostOmissions(root+"."+vmPath, &machine.VM.Spec.Template.Spec)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	lost, err := platform.Unmodelled(root, b.spec, fresh.spec, harmlessInTemplate)
	return append(lost, omissions...), err
}

// align gives a fresh machine this one's names.
func (m *kubeVirtMachine) align(shape machineShape, pool workload.Pool) {
	fresh, _ := shape.(*kubeVirtMachine) // Both come from one kind of template.
	fresh.VM.Namespace = pool.Namespace
	spec := &fresh.VM.Spec.Template.Spec
	platform.AlignVM(spec, &m.VM.Spec.Template.Spec, pool.GPUs)
	volume, data := rootOf(&m.VM.Spec)
	if volume == nil || len(spec.Volumes) == 0 {
		return
	}
	platform.RenameVolume(spec, rootVolume, volume.Name)
	if data != nil {
		spec.Volumes[0] = *volume
	}
}
