package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubevirtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcgpusim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hcosim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/nvidiasim"
)

// scope is the objects of one kind in one namespace, or with "" in all.
type scope struct {
	kind      schema.GroupVersionKind
	namespace string
}

// scopes holds all that one test can leave in the next one's way.
// An object comes before those that it would make again.
var scopes = []scope{
	{gdcsim.VirtualMachines.Object().GroupVersionKind(), ""},
	{kubevirtv1.VirtualMachineGroupVersionKind, ""},
	{kubevirtv1.VirtualMachineInstanceGroupVersionKind, ""},
	{batchv1.SchemeGroupVersion.WithKind("Job"), ""},
	{appsv1.SchemeGroupVersion.WithKind("DaemonSet"), ""},
	{corev1.SchemeGroupVersion.WithKind("Pod"), ""},
	{corev1.SchemeGroupVersion.WithKind("Node"), ""},
	{gdcgpusim.GPUAllocation.Object().GroupVersionKind(), gdcgpusim.Namespace},
	{hcosim.HyperConverged("v1beta1").Object().GroupVersionKind(), "kubevirt"},
	{kubevirtv1.KubeVirtGroupVersionKind, "kubevirt"},
	{nvidiasim.ClusterPolicy.Object().GroupVersionKind(), ""},
	{corev1.SchemeGroupVersion.WithKind("ConfigMap"), nvidiasim.Namespace},
}

func (r *rig) objectsOf(ctx context.Context, s scope) map[string]*unstructured.Unstructured {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(s.kind)
	acctest.Must(r.t, r.Cluster.Client.List(ctx, list, client.InNamespace(s.namespace)))
	objects := map[string]*unstructured.Unstructured{}
	for _, object := range list.Items {
		objects[object.GetNamespace()+"/"+object.GetName()] = &object
	}
	return objects
}

// restoreAfterTest puts the cluster back as it is now, however the test ends.
// It must come before the test's first command, so that every command has been ended by then.
func (r *rig) restoreAfterTest() {
	before := map[scope]map[string]*unstructured.Unstructured{}
	for _, s := range scopes {
		before[s] = r.objectsOf(r.t.Context(), s)
	}
	r.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.t.Context()), time.Minute)
		defer cancel()
		// A simulator may write once more, so this ends only with a pass that finds nothing to do.
		acctest.Must(r.t, sandbox.Await(ctx, func() error {
			var errs []error
			for _, s := range scopes {
				for name, live := range r.objectsOf(ctx, s) {
					errs = append(errs, r.restore(ctx, live, before[s][name]))
				}
			}
			return errors.Join(errs...)
		}))
	})
}

// restore deletes an object that is new, and reverts one that has changed. It returns nil only if it had nothing to do.
func (r *rig) restore(ctx context.Context, live, before *unstructured.Unstructured) error {
	left := fmt.Errorf("%s %s is not as the test found it", live.GetKind(), live.GetName())
	if before == nil {
		background := client.PropagationPolicy(metav1.DeletePropagationBackground)
		return errors.Join(left, r.Cluster.Client.Delete(ctx, live, client.GracePeriodSeconds(0), background))
	}
	reverted := before.DeepCopy()
	reverted.SetResourceVersion(live.GetResourceVersion())
	reverted.SetManagedFields(nil)
	err := r.Cluster.Client.Update(ctx, reverted)
	if err == nil && reverted.GetResourceVersion() == live.GetResourceVersion() {
		return nil
	}
	return errors.Join(left, err)
}

func TestWhatATestLeavesIsGoneForTheNext(t *testing.T) {
	r := newRig(t)
	before := r.operatorConfig()
	t.Run("ends without a destroy", func(t *testing.T) {
		r := newRig(t)
		r.join(nvidiasim.Node("n1", nvidiasim.H100, 1))
		r.Apply(stoppedVM)
		partition := partitionOf("n1", on("n1"), `mig = { "2g.20gb" = 2 }`, "time_slicing = { replicas = 5 }")
		device := hostDeviceOf("h100", h100VM, `allow_lockout = ["amd.com/MI300X"]`)
		r.workspace(acctest.Terraform, partition+device).MustApply()
	})
	r.mustHaveConfig(before)
	r.mustPermit(nil)
	var vms kubevirtv1.VirtualMachineList
	acctest.Must(t, r.Cluster.Client.List(t.Context(), &vms))
	if len(vms.Items) > 0 || r.Exists("n1", &corev1.Node{}) || r.kubeVirt().Annotations["gpuplan.io/host-devices"] != "" {
		t.Errorf("the VM, the node or the record of host devices is left")
	}
}
