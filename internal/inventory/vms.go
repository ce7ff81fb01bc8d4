package inventory

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// skipped stands in for JSON that is not worth decoding.
type skipped struct{}

// UnmarshalJSON implements json.Unmarshaler.
func (skipped) UnmarshalJSON([]byte) error { return nil }

type leanMeta struct {
	metav1.ObjectMeta `json:",inline"`
	ManagedFields     skipped `json:"managedFields"`
	Annotations       skipped `json:"annotations"`
}

// listedVM is a KubeVirt VM whose spec is decoded only if it has no pod.
type listedVM struct {
	metav1.TypeMeta `json:",inline"`
	leanMeta        `json:"metadata"`
	Spec            json.RawMessage `json:"spec"`
	Status          struct {
		Created             bool                                          `json:"created"`
		PrintableStatus     kubevirtv1.VirtualMachinePrintableStatus      `json:"printableStatus"`
		StateChangeRequests []kubevirtv1.VirtualMachineStateChangeRequest `json:"stateChangeRequests"`
		InstancetypeRef     *kubevirtv1.InstancetypeStatusRef             `json:"instancetypeRef"`
		PreferenceRef       *kubevirtv1.InstancetypeStatusRef             `json:"preferenceRef"`
	} `json:"status"`
}

func (v *listedVM) id() model.ID {
	return model.ID{Kind: model.KindVM, Namespace: v.Namespace, Name: v.Name}
}

func listVMs(ctx context.Context, client *kube.Client, namespace string) ([]*listedVM, error) {
	vms, err := kube.For[*listedVM](client, launcher.VirtualMachines).List(ctx, namespace, kube.Selector{})
	if kube.IsUnserved(err) {
		return nil, nil
	}
	return vms, err
}

// ifStarting returns the whole VM if KubeVirt will give it a pod without being asked again, and otherwise nil.
func (v *listedVM) ifStarting() (*kubevirtv1.VirtualMachine, error) {
	vm := &kubevirtv1.VirtualMachine{ObjectMeta: v.ObjectMeta}
	vm.Status.InstancetypeRef, vm.Status.PreferenceRef = v.Status.InstancetypeRef, v.Status.PreferenceRef
	if err := json.Unmarshal(v.Spec, &vm.Spec); err != nil {
		return nil, fmt.Errorf("decoding VM %s: %w", v.id(), err)
	}
	// Admission refuses the specs for which there is no strategy.
	strategy, _ := vm.RunStrategy()
	stopped := v.Status.PrintableStatus == kubevirtv1.VirtualMachineStatusStopped || v.Status.PrintableStatus == kubevirtv1.VirtualMachineStatusStopping
	asked := slices.ContainsFunc(v.Status.StateChangeRequests, func(r kubevirtv1.VirtualMachineStateChangeRequest) bool {
		return r.Action == kubevirtv1.StartRequest
	})
	starts := map[kubevirtv1.VirtualMachineRunStrategy]bool{
		kubevirtv1.RunStrategyAlways:         true,
		kubevirtv1.RunStrategyRerunOnFailure: asked || !stopped,
		kubevirtv1.RunStrategyOnce:           !stopped,
		kubevirtv1.RunStrategyManual:         asked || v.Status.Created && !stopped,
	}[strategy]
	if !starts || vm.Spec.Template == nil || v.DeletionTimestamp != nil {
		return nil, nil
	}
	return vm, nil
}

// waitingVMs are those that should run and have no pod, such as while a disk is imported.
func (r *Reader) waitingVMs(ctx context.Context, s *listing, resolver *workResolver) ([]model.Waiting, error) {
	hasPod := make(map[model.ID]bool, len(s.pods.pods))
	for i := range s.pods.pods {
		// A VM that is restarting will want the room of its old pod back.
		if pod := &s.pods.pods[i]; !pod.leaving {
			hasPod[pod.id] = true
		}
	}
	var waiting []model.Waiting
	for _, listed := range s.vms {
		if hasPod[listed.id()] {
			continue
		}
		vm, err := listed.ifStarting()
		if err != nil {
			return nil, err
		}
		if vm == nil {
			continue
		}
		spec, err := r.launchers.Spec(ctx, vm)
		if _, missing := errors.AsType[*launcher.NotFoundError](err); missing || apierrors.IsForbidden(err) {
			continue // It cannot start, or its size is hidden: either way it proves no shortage.
		}
		if err != nil {
			return nil, err
		}
		id, owner := resolver.resolve(listed.id(), vm.Spec.Template.ObjectMeta.Labels)
		waiting = append(waiting, model.Waiting{
			ID: id, Owner: owner, Demand: launcher.Estimate(vm.Namespace, spec, s.config),
			Since: vm.CreationTimestamp.Time, Hint: workload.HintOf(spec.Affinity),
		})
	}
	return waiting, nil
}

// workResolver says whose work a pod or a KubeVirt VM is.
type workResolver struct {
	censuses []workload.Census
	vms      map[model.ID]*listedVM
}

func newWorkResolver(s *listing) *workResolver {
	n := &workResolver{censuses: slices.Concat(s.censuses...), vms: make(map[model.ID]*listedVM, len(s.vms))}
	for _, vm := range s.vms {
		n.vms[vm.id()] = vm
	}
	return n
}

// resolve returns the work that a pod or VM belongs to, and its owner. The owner label
// of an object wins over that of its pod, which dates from the last start.
func (n *workResolver) resolve(id model.ID, podLabels map[string]string) (work model.ID, owner string) {
	work, owner = id, podLabels[workload.OwnerLabel]
	if id.Kind != model.KindVM {
		return work, owner
	}
	if vm := n.vms[id]; vm != nil {
		owner = cmp.Or(vm.Labels[workload.OwnerLabel], owner)
	}
	for _, census := range n.censuses {
		if census.HolderOf == nil {
			continue
		}
		if holder, ok := census.HolderOf(workload.Launcher{Namespace: id.Namespace, VM: id.Name, Labels: podLabels}); ok {
			work = holder
			break
		}
	}
	for _, census := range n.censuses {
		owner = cmp.Or(census.Owners[work], owner)
	}
	return work, owner
}
