package cozystack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The charts' own defaults.
const (
	defaultInstanceType = "u1.medium"
	defaultStorageClass = "replicated"
)

var driverMemory = resource.MustParse("4Gi")

// size is an instance type, or else vCPUs and memory.
type size struct {
	instanceType string
	cpu          int64
	memory       resource.Quantity
}

func (s size) orDefault() size {
	if s.instanceType == "" && s.cpu == 0 && s.memory.IsZero() {
		s.instanceType = defaultInstanceType
	}
	return s
}

func (s size) validate() error {
	switch {
	case s.instanceType != "":
		return nil
	case s.cpu == 0:
		return workload.Invalid("cpu", "Cozystack needs cpu beside memory.")
	case s.memory.IsZero():
		return workload.Invalid("memory", "Cozystack needs memory beside cpu.")
	}
	return nil
}

// size lets the resources win, as the charts do where they allow both.
func (s *shape) size() size {
	if r := &s.Resources; !r.CPU.IsZero() && !r.Memory.IsZero() {
		return size{cpu: r.CPU.Value() * max(r.Sockets.Value(), 1), memory: r.Memory}
	}
	return size{instanceType: s.InstanceType}
}

// setSize keeps the sockets if they divide the vCPUs. Only a VM has sockets, and it must.
func (s *shape) setSize(to size, hasSockets bool) {
	r := &s.Resources
	if to.instanceType != "" {
		r.CPU, r.Sockets, r.Memory = resource.Quantity{}, resource.Quantity{}, resource.Quantity{}
	} else {
		if s.size().cpu != to.cpu {
			sockets := max(r.Sockets.Value(), 1)
			if !hasSockets || to.cpu%sockets != 0 {
				sockets = 1
			}
			r.CPU = *resource.NewQuantity(to.cpu/sockets, resource.DecimalSI)
			if hasSockets {
				r.Sockets = *resource.NewQuantity(sockets, resource.DecimalSI)
			}
		}
		r.Memory = to.memory
	}
	s.InstanceType = to.instanceType
}

func (s *shape) gpus() model.Resources {
	counts := model.Resources{}
	for _, gpu := range s.GPUs {
		counts[gpu.Name]++
	}
	delete(counts, "")
	return counts
}

// setGPUs keeps the entries that stay, or change their type, in their order, which is the guest's.
func (s *shape) setGPUs(want model.Resources) {
	var existing []string
	var places []int
	for i, gpu := range s.GPUs {
		if gpu.Name != "" {
			existing, places = append(existing, gpu.Name), append(places, i)
		}
	}
	wanted := launcher.EachDevice(want)
	matches := launcher.Match(existing, wanted)
	for i, match := range matches {
		if match < 0 {
			s.GPUs = append(s.GPUs, entry{Name: wanted[i]})
		} else {
			s.GPUs[places[match]].Name = wanted[i]
		}
	}
	for i, place := range slices.Backward(places) {
		if !slices.Contains(matches, i) {
			s.GPUs = slices.Delete(s.GPUs, place, place+1)
		}
	}
}

// kubeVirtVM is as much of what a chart renders as decides where it fits.
func kubeVirtVM(namespace string, s size, gpus model.Resources) *kubevirtv1.VirtualMachine {
	vm := &kubevirtv1.VirtualMachine{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace},
		Spec:       kubevirtv1.VirtualMachineSpec{Template: &kubevirtv1.VirtualMachineInstanceTemplateSpec{}},
	}
	spec := &vm.Spec.Template.Spec
	launcher.SetDevices(spec, gpus)
	if s.instanceType != "" {
		vm.Spec.Instancetype = &kubevirtv1.InstancetypeMatcher{Name: s.instanceType}
	} else {
		launcher.SetCPUs(spec, s.cpu)
		launcher.SetGuestMemory(spec, s.memory)
	}
	return vm
}

// checkSize refuses an instance type that Helm or KubeVirt would refuse later, and warns of too little memory for a GPU.
func (p *Platform) checkSize(ctx context.Context, subject fmt.Stringer, s size, gpus model.Resources) ([]workload.Notice, error) {
	if s.instanceType != "" {
		spec, err := p.launchers.InstanceType(ctx, "", kubevirtv1.InstancetypeMatcher{Name: s.instanceType})
		if err != nil {
			return nil, missingAs("instance_type", err)
		}
		if len(spec.GPUs) > 0 && len(gpus) > 0 {
			return nil, workload.Invalid("gpus", "instance type %s brings its own GPUs, and KubeVirt allows no others beside them.", s.instanceType)
		}
		s.memory = spec.Memory.Guest
	}
	if len(gpus) == 0 || s.memory.Cmp(driverMemory) >= 0 {
		return nil, nil
	}
	return []workload.Notice{{
		Summary: "Too little memory for the GPU driver",
		Detail:  fmt.Sprintf("%s has %s of memory, and Cozystack documents that NVIDIA's driver needs %s.", subject, &s.memory, &driverMemory),
	}}, nil
}

// missingAs blames an attribute for an instance type or a profile that does not exist. One that may not be read passes.
func missingAs(attribute string, err error) error {
	if missing, ok := errors.AsType[*launcher.NotFoundError](err); ok {
		return &workload.MissingError{Attribute: attribute, Cause: missing}
	}
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// checkName refuses at plan a name that the server, or only Helm, would refuse.
func checkName(attribute string, kind kube.Resource, name string) error {
	longest := maxReleaseName - len(releasePrefixes[kind])
	if len(name) <= longest && len(validation.IsDNS1035Label(name)) == 0 {
		return nil
	}
	return workload.Invalid(attribute,
		"Cozystack cannot name a %s %q. It takes at most %d lower-case letters, digits and hyphens, with a letter first.", kind.Kind, name, longest)
}
