package cozystack

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// wholeIPAnnotation tells cozy-proxy to forward every port. Before v1.4 the charts set it to "true" even for a list of ports.
const wholeIPAnnotation = "networking.cozystack.io/wholeIP"

const openPortsAdvice = "Write external = { whole_ip = true }, which says what the platform does, and close the other ports with a firewall in the guest"

// filtersPorts reports whether the platform can be shown to forward only the ports that a VM lists.
// Discovery shows v1.5 and later. v1.4 shows only in the Service of a VM that has such a list.
func (p *Platform) filtersPorts(ctx context.Context, g generation, namespace string) (bool, error) {
	if g.options || g.virtualMachines {
		return g.options, nil
	}
	return p.filtering.Get(ctx, namespace, func(ctx context.Context) (bool, error) {
		services, err := kube.For[*corev1.Service](p.client, kube.Services).List(ctx, namespace, kube.Selector{Labels: releaseLabel})
		return slices.ContainsFunc(services, func(s *corev1.Service) bool { return s.Annotations[wholeIPAnnotation] == "false" }), err
	})
}

// checkPorts refuses a new or changed list of ports that the platform might open wider than was asked.
func (p *Platform) checkPorts(ctx context.Context, g generation, before, after workload.VM) error {
	if len(after.External.Ports) == 0 || slices.Equal(before.External.Ports, after.External.Ports) {
		return nil
	}
	if filters, err := p.filtersPorts(ctx, g, after.Namespace); filters || err != nil {
		return err
	}
	return workload.Invalid("external.ports", "before v1.4, Cozystack opens every port of a VM, whatever ports it lists, "+
		"and nothing shows that this platform is newer. %s", openPortsAdvice)
}

// portNotices warns of a list of ports that a VM already has.
func (p *Platform) portNotices(ctx context.Context, g generation, vm workload.VM) ([]workload.Notice, error) {
	if len(vm.External.Ports) == 0 {
		return nil, nil
	}
	if filters, err := p.filtersPorts(ctx, g, vm.Namespace); filters || err != nil {
		return nil, err
	}
	return []workload.Notice{{
		Summary: fmt.Sprintf("Every port of VM %s may be exposed", vm.Ref),
		Detail:  "Before v1.4, Cozystack opens every port of a VM, whatever ports it lists. " + openPortsAdvice + ".",
	}}, nil
}
