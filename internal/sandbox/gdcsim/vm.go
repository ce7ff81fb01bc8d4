package gdcsim

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

const (
	finalizer    = group + "/vm-finalizer"
	stateRunning = "Running"
	stateStopped = "Stopped"
	// renderedFrom is a digest of the spec and labels that a KubeVirt VM and its instance were made from.
	renderedFrom = "sandbox." + group + "/spec"
	// recheck is how often a VM looks for a dependency that is missing.
	recheck = 300 * time.Millisecond
)

func (s *Simulator) reconcileVM(ctx context.Context, o object) (time.Duration, error) {
	spec, err := sandbox.Convert[vmSpec](o.Object["spec"])
	if err != nil {
		return 0, err
	}
	vm, instance := &kubevirtv1.VirtualMachine{}, &kubevirtv1.VirtualMachineInstance{}
	exists, vmErr := s.find(ctx, o.GetNamespace(), o.GetName(), vm)
	started, instanceErr := s.find(ctx, o.GetNamespace(), o.GetName(), instance)
	switch err := errors.Join(vmErr, instanceErr); {
	case err != nil:
		return 0, err
	case o.GetDeletionTimestamp() != nil && exists:
		return 0, client.IgnoreNotFound(s.cluster.Client.Delete(ctx, vm))
	case o.GetDeletionTimestamp() != nil && started:
		return 0, nil
	case o.GetDeletionTimestamp() != nil:
		return 0, s.finalize(ctx, o, spec)
	case controllerutil.AddFinalizer(o, finalizer):
		return 0, s.cluster.Client.Update(ctx, o)
	}

	template, err := s.template(ctx, o, spec)
	if missing, ok := errors.AsType[*missingError](err); ok {
		// A VM whose disk has gone can still be stopped.
		if spec.RunningState == stateStopped && exists && *vm.Spec.RunStrategy != kubevirtv1.RunStrategyHalted {
			vm.Spec.RunStrategy = new(kubevirtv1.RunStrategyHalted)
			return 0, s.cluster.Client.Update(ctx, vm)
		}
		status := &vmStatus{State: "ErrorConfiguration", Reason: missing.reason, Message: missing.Error()}
		if spec.RunningState == stateStopped && !started {
			status.State = stateStopped
		}
		return recheck, s.setStatus(ctx, o, status)
	}
	if err != nil {
		return 0, err
	}
	if changed, err := s.sync(ctx, o, spec, template, vm); changed || err != nil {
		return 0, err
	}
	if started && spec.AutoRestart && instance.Annotations[renderedFrom] != template.ObjectMeta.Annotations[renderedFrom] && instance.DeletionTimestamp == nil {
		return 0, client.IgnoreNotFound(s.cluster.Client.Delete(ctx, instance))
	}
	return 0, s.setStatus(ctx, o, statusOf(vm, instance))
}

// sync writes the KubeVirt VM. Without a runningState it starts once, and its power is then left alone.
func (s *Simulator) sync(
	ctx context.Context, o object, spec *vmSpec, template *kubevirtv1.VirtualMachineInstanceTemplateSpec, vm *kubevirtv1.VirtualMachine,
) (changed bool, err error) {
	content, err := json.Marshal([]any{synced(*spec), o.GetLabels()})
	if err != nil {
		return false, err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	template.ObjectMeta.Annotations = map[string]string{renderedFrom: digest}
	strategy := kubevirtv1.RunStrategyAlways
	if spec.RunningState == stateStopped {
		strategy = kubevirtv1.RunStrategyHalted
	}
	if !metav1.IsControlledBy(vm, o) {
		return true, s.cluster.Client.Create(ctx, &kubevirtv1.VirtualMachine{
			ObjectMeta: childOf(o), Spec: kubevirtv1.VirtualMachineSpec{RunStrategy: &strategy, Template: template},
		})
	}
	if spec.RunningState == "" {
		strategy = *vm.Spec.RunStrategy
	}
	if strategy == *vm.Spec.RunStrategy && vm.Spec.Template.ObjectMeta.Annotations[renderedFrom] == digest {
		return false, nil
	}
	vm.Spec.RunStrategy, vm.Spec.Template = &strategy, template
	return true, s.cluster.Client.Update(ctx, vm)
}

func statusOf(vm *kubevirtv1.VirtualMachine, instance *kubevirtv1.VirtualMachineInstance) *vmStatus {
	status := &vmStatus{State: cmp.Or(string(vm.Status.PrintableStatus), "Pending")}
	for _, condition := range vm.Status.Conditions {
		if condition.Type != kubevirtv1.VirtualMachineReady && condition.Message != "" && !vm.Status.Ready && status.State != stateStopped {
			status.Reason, status.Message = condition.Reason, condition.Message
		}
	}
	for _, nic := range instance.Status.Interfaces {
		status.Interfaces = append(status.Interfaces, interfaceStatus{Name: nic.Name, IPAddresses: []string{nic.IP + "/32"}})
	}
	return status
}

// finalize lets a VM go once its instance has, with the disks that are to go with it.
func (s *Simulator) finalize(ctx context.Context, o object, spec *vmSpec) error {
	if !controllerutil.RemoveFinalizer(o, finalizer) {
		return nil
	}
	for _, attached := range spec.Disks {
		if !attached.AutoDelete {
			continue
		}
		disk := VirtualMachineDisks.Object()
		disk.SetNamespace(o.GetNamespace())
		disk.SetName(attached.Name)
		if err := client.IgnoreNotFound(s.cluster.Client.Delete(ctx, disk)); err != nil {
			return err
		}
	}
	return client.IgnoreNotFound(s.cluster.Client.Update(ctx, o))
}
