package launcher

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kubevirtv1 "kubevirt.io/api/core/v1"
	instancetypev1beta1 "kubevirt.io/api/instancetype/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// KubeVirt's resources.
var (
	KubeVirts               = kube.Resource{Group: "kubevirt.io", Version: "v1", Plural: "kubevirts", Kind: "KubeVirt"}
	VirtualMachines         = kube.Resource{Group: "kubevirt.io", Version: "v1", Plural: "virtualmachines", Kind: "VirtualMachine"}
	VirtualMachineInstances = kube.Resource{Group: "kubevirt.io", Version: "v1", Plural: "virtualmachineinstances", Kind: "VirtualMachineInstance"}
)

// Cluster reads what one cluster's KubeVirt does to VMs. Its requests do not
// grow with the number of VMs. It is safe for concurrent use.
type Cluster struct {
	client         *kube.Client
	config, recent kube.Memo[Config]
	instanceTypes  *resolver[instancetypev1beta1.VirtualMachineInstancetypeSpec]
	preferences    *resolver[instancetypev1beta1.VirtualMachinePreferenceSpec]
}

// New returns a Cluster. It makes no request yet.
func New(client *kube.Client) *Cluster {
	return &Cluster{
		client:        client,
		recent:        kube.Memo[Config]{MaxAge: missMaxAge},
		instanceTypes: newResolver[instancetypev1beta1.VirtualMachineInstancetypeSpec](client, "instance type", "Instancetype"),
		preferences:   newResolver[instancetypev1beta1.VirtualMachinePreferenceSpec](client, "preference", "Preference"),
	}
}

// Config is ReadConfig, read once.
func (c *Cluster) Config(ctx context.Context) (Config, error) {
	return c.config.Get(ctx, c.ReadConfig)
}

// ReadConfig reads the KubeVirt object afresh, unless a plan has just done so.
// It gives the defaults where there is none, or no right to read it.
func (c *Cluster) ReadConfig(ctx context.Context) (Config, error) {
	return c.recent.GetUnlessApplying(ctx, c.client, c.listConfig)
}

func (c *Cluster) listConfig(ctx context.Context) (Config, error) {
	// The object's name and namespace vary by distribution.
	found, err := kube.For[*kubevirtv1.KubeVirt](c.client, KubeVirts).List(ctx, "", kube.Selector{})
	switch {
	case err != nil && !kube.IsUnserved(err) && !apierrors.IsForbidden(err):
		return Config{}, fmt.Errorf("reading KubeVirt's configuration: %w", err)
	case len(found) == 0:
		return ConfigOf(nil), nil
	}
	for _, kv := range found {
		// The operator leaves all but one object undeployed.
		if kv.Status.ObservedKubeVirtVersion != "" {
			return ConfigOf(kv), nil
		}
	}
	return ConfigOf(found[0]), nil
}

// InstanceType returns the live instance type that a matcher names, or a
// *NotFoundError. The result is shared, and must not be changed.
func (c *Cluster) InstanceType(ctx context.Context, namespace string, matcher kubevirtv1.InstancetypeMatcher) (*instancetypev1beta1.VirtualMachineInstancetypeSpec, error) {
	return c.instanceTypes.resolve(ctx, reference{namespace: namespace, kind: matcher.Kind, name: matcher.Name})
}

// Preference is InstanceType for a preference.
func (c *Cluster) Preference(ctx context.Context, namespace string, matcher kubevirtv1.PreferenceMatcher) (*instancetypev1beta1.VirtualMachinePreferenceSpec, error) {
	return c.preferences.resolve(ctx, reference{namespace: namespace, kind: matcher.Kind, name: matcher.Name})
}

// Spec returns the template of a VM, stored or not, as Expand leaves it. It
// fails with a *NotFoundError for an instance type or preference that does not
// exist, and with a Forbidden error for an instance type that may not be read.
func (c *Cluster) Spec(ctx context.Context, vm *kubevirtv1.VirtualMachine) (*kubevirtv1.VirtualMachineInstanceSpec, error) {
	var instanceType *instancetypev1beta1.VirtualMachineInstancetypeSpec
	var preference *instancetypev1beta1.VirtualMachinePreferenceSpec
	var err error
	if m := vm.Spec.Instancetype; m != nil && m.Name != "" {
		instanceType, err = c.instanceTypes.resolve(ctx, referenceOf(vm, m.Kind, m.Name, m.RevisionName, vm.Status.InstancetypeRef))
		if err != nil {
			return nil, err
		}
	}
	if m := vm.Spec.Preference; m != nil && m.Name != "" {
		// A preference changes too little of the pod to be worth giving up the check for.
		preference, err = c.preferences.resolve(ctx, referenceOf(vm, m.Kind, m.Name, m.RevisionName, vm.Status.PreferenceRef))
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	return Expand(templateOf(vm), instanceType, preference), nil
}

func templateOf(vm *kubevirtv1.VirtualMachine) *kubevirtv1.VirtualMachineInstanceSpec {
	return &cmp.Or(vm.Spec.Template, &kubevirtv1.VirtualMachineInstanceTemplateSpec{}).Spec
}

// Demand estimates the launcher pod of a VM's next start, without this
// provider's own placement terms and without the affinity of its volumes. It fails as Spec does,
// and then gives the part of the demand that no instance type or preference can take away.
func (c *Cluster) Demand(ctx context.Context, vm *kubevirtv1.VirtualMachine) (model.Demand, error) {
	spec, err := c.Spec(ctx, vm)
	if err != nil {
		own := templateOf(vm)
		return model.Demand{
			GPUs: Devices(own), NodeSelector: own.NodeSelector, Tolerations: own.Tolerations,
			Namespace: vm.Namespace, Traits: model.TraitsOf(podRules(own)), Passthrough: true,
		}, err
	}
	cfg, err := c.Config(ctx)
	if err != nil {
		return model.Demand{}, err
	}
	spec.Affinity = workload.WithoutPlacement(spec.Affinity)
	return Estimate(vm.Namespace, spec, cfg), nil
}
