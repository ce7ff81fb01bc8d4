package kubevirt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// A Service forwards only the ports that it lists. The cozy-proxy add-on, which
// works on any cluster, forwards a whole address for one that is marked like this.
const (
	proxyLabel        = "service.kubernetes.io/service-proxy-name"
	wholeIPProxy      = "cozy-proxy"
	wholeIPAnnotation = "networking.cozystack.io/wholeIP"
	wholeIPPort       = 65535
)

// serviceName starts with a letter, which a VM's name need not.
func serviceName(vm string) string {
	if vm != "" && vm[0] <= '9' {
		vm = "vm-" + vm
	}
	return dependentName(vm, "external")
}

func (p *Platform) writeExternal(ctx context.Context, object *kubevirtv1.VirtualMachine, vm workload.VM) error {
	if !vm.External.Enabled() {
		return remove(ctx, p.services, vm, serviceName(vm.Name))
	}
	fresh := &corev1.Service{Spec: corev1.ServiceSpec{ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal}}
	return ensure(ctx, p.services, vm, serviceName(vm.Name), fresh, func(service *corev1.Service) {
		tie(service, vm, true)
		service.Spec.Type, service.Spec.Selector = corev1.ServiceTypeLoadBalancer, map[string]string{podLabel(object): vm.Name}
		shapeService(service, vm.External)
	})
}

// podLabel is the label whose value on the VM's pod is the VM's name. An imported VM's pod lacks ours until it
// restarts. KubeVirt's holds the hostname up to its first dot, which other VMs may share unless it is the whole name.
func podLabel(object *kubevirtv1.VirtualMachine) string {
	imported := object.Annotations[kube.CreateTokenAnnotation] == ""
	if hostname, _, _ := strings.Cut(cmp.Or(specOf(object).Hostname, object.Name), "."); imported && hostname == object.Name {
		return kubevirtv1.VirtualMachineNameLabel
	}
	return workload.VMLabel
}

func shapeService(service *corev1.Service, external workload.External) {
	numbers := external.Ports
	delete(service.Labels, proxyLabel)
	platform.Annotate(service, wholeIPAnnotation, platform.Flag(external.WholeIP))
	if external.WholeIP {
		numbers, service.Labels[proxyLabel] = []int32{wholeIPPort}, wholeIPProxy
	}
	service.Spec.LoadBalancerSourceRanges = external.SourceRanges
	service.Spec.Ports = servicePorts(service.Spec.Ports, numbers)
}

// servicePorts keeps each entry whose number stays as it is. That keeps its node port too, and so its connections.
func servicePorts(ports []corev1.ServicePort, numbers []int32) []corev1.ServicePort {
	ports = slices.DeleteFunc(ports, func(port corev1.ServicePort) bool { return !slices.Contains(numbers, port.Port) })
	for _, number := range numbers {
		if !slices.ContainsFunc(ports, func(port corev1.ServicePort) bool { return port.Port == number }) {
			ports = append(ports, corev1.ServicePort{
				Protocol: corev1.ProtocolTCP, Port: number, TargetPort: intstr.FromInt32(number),
			})
		}
	}
	// Where there are several entries, each needs a name of its own.
	for i, port := range ports {
		if port.Name != "" {
			continue
		}
		name := fmt.Sprintf("%s-%d", strings.ToLower(string(port.Protocol)), port.Port)
		for slices.ContainsFunc(ports, func(other corev1.ServicePort) bool { return other.Name == name }) {
			name += "x"
		}
		ports[i].Name = name
	}
	slices.SortStableFunc(ports, func(a, b corev1.ServicePort) int { return cmp.Compare(a.Port, b.Port) })
	return ports
}

// readExternal knows only our own Service. Others that select the VM are their makers' business.
func (p *Platform) readExternal(ctx context.Context, object *kubevirtv1.VirtualMachine, vm *workload.VM) error {
	if object.Labels[workload.VMLabel] == "" {
		return nil
	}
	service, found, err := findDependent(ctx, p.client, p.services, object.Labels, object.Namespace, serviceName(object.Name))
	if !found || !belongsTo(service, *vm) || service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return err
	}
	vm.Status.ExternalAddress = platform.ExternalAddress(service)
	vm.External = workload.External{WholeIP: service.Annotations[wholeIPAnnotation] == "true", SourceRanges: service.Spec.LoadBalancerSourceRanges}
	if !vm.External.WholeIP {
		for _, port := range service.Spec.Ports {
			vm.External.Ports = append(vm.External.Ports, port.Port)
		}
		slices.Sort(vm.External.Ports)
		vm.External.Ports = slices.Compact(vm.External.Ports)
	}
	return nil
}

func (p *Platform) planWholeIP(ctx context.Context, vm workload.VM) ([]workload.Notice, error) {
	if len(vm.External.SourceRanges) > 0 {
		return nil, workload.Invalid("external.source_ranges", "on kubevirt, whole_ip is open to every source. List ports instead, or remove source_ranges")
	}
	installed, err := p.wholeIPProxy.Get(ctx, func(ctx context.Context) (bool, error) {
		found, err := kube.For[*metav1.PartialObjectMetadata](p.client, kube.DaemonSets).List(ctx, "", kube.Selector{Labels: "app.kubernetes.io/name=" + wholeIPProxy})
		return len(found) > 0, err
	})
	switch {
	case apierrors.IsForbidden(err):
		return []workload.Notice{{
			Summary: "Whole-IP forwarding not checked",
			Detail:  fmt.Sprintf("%s is reachable only if the cluster runs cozy-proxy, and its DaemonSets may not be listed.", vm.Ref),
		}}, nil
	case err == nil && !installed:
		return nil, workload.Invalid("external.whole_ip", "on kubevirt, whole_ip needs the cozy-proxy add-on, which this cluster lacks. Install it, or list ports instead")
	default:
		return nil, err
	}
}

func (pl *planner) checkExternal(ctx context.Context) error {
	if !pl.changes.Has("external") || !pl.after.External.Enabled() {
		return nil
	}
	if pl.before.Running {
		instance, found, err := pl.instances.Find(ctx, pl.after.Namespace, pl.after.Name)
		if err != nil {
			return err
		}
		if found && podLabel(pl.object) == workload.VMLabel && instance.Labels[workload.VMLabel] == "" {
			pl.notice("External access begins at the next start", "%s has run since before it was imported, under a hostname that other VMs may share. "+
				"So that only this VM is exposed, its address leads nowhere until it restarts. Change restart_trigger to restart it.", pl.after.Ref)
		}
	}
	if !pl.after.External.WholeIP {
		return nil
	}
	notices, err := pl.planWholeIP(ctx, pl.after)
	pl.notices = append(pl.notices, notices...)
	return err
}
