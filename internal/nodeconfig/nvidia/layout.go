package nvidia

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The MIG strategies that expose instances.
const (
	single = "single"
	mixed  = "mixed"
)

// The most MPS clients on one card, from compute capability 7.5 on and before it.
const (
	MaxMPSReplicas    = 48
	maxOldMPSReplicas = 16
)

// MIG counts the instances of each profile on one card. It is empty for whole cards, and holds no zero.
type MIG map[catalog.Profile]int64

// Sharing offers each card or instance several times. The zero value does not.
type Sharing struct {
	// Strategy is inventory.StrategyTimeSlicing or StrategyMPS.
	Strategy inventory.Strategy
	Replicas int64
	// Rename appends .shared to the resource names.
	Rename bool
}

// Layout is how every card of a node is partitioned. The zero value is whole cards.
type Layout struct {
	MIG     MIG
	Sharing Sharing
}

// Equal reports whether two layouts are the same.
func (l Layout) Equal(other Layout) bool {
	return maps.Equal(l.MIG, other.MIG) && l.Sharing == other.Sharing
}

func (m MIG) profiles() []catalog.Profile {
	return slices.SortedFunc(maps.Keys(m), func(a, b catalog.Profile) int { return strings.Compare(a.String(), b.String()) })
}

// devices counts what the plugin finds on one card, before sharing.
func (m MIG) devices(strategy string) model.Resources {
	if len(m) == 0 || strategy != single && strategy != mixed {
		return model.Resources{inventory.WholeGPU: 1}
	}
	devices := model.Resources{}
	for profile, count := range m {
		if strategy == single {
			devices[inventory.WholeGPU] += count
		} else {
			devices[profile.Resource()] = count
		}
	}
	return devices
}

// units is what a node of that many cards advertises. With a count of 0, the amounts are nodeconfig.AnyAmount.
func (l Layout) units(strategy string, cards int64) model.Resources {
	units := model.Resources{}
	for name, count := range l.MIG.devices(strategy) {
		if l.Sharing.Rename {
			name += ".shared"
		}
		units[name] = cmp.Or(cards*count*max(l.Sharing.Replicas, 1), nodeconfig.AnyAmount)
	}
	return units
}

// checkLayout refuses what the operator's settings rule out on any node.
func (p *clusterPolicy) checkLayout(l Layout) error {
	strategy := cmp.Or(p.Spec.MIG.Strategy, "none")
	switch hasMIG := len(l.MIG) > 0; {
	case !p.Spec.DevicePlugin.on(true):
		return fmt.Errorf("nothing would offer the GPUs, because devicePlugin.enabled is false in ClusterPolicy %s", p.Name)
	case hasMIG && !p.Spec.MIGManager.on(true):
		return workload.Invalid("mig", "nothing would apply the layout, because migManager.enabled is false in ClusterPolicy %s", p.Name)
	case hasMIG && strategy != single && strategy != mixed:
		return workload.Invalid("mig", "the cluster's MIG strategy is %s, which exposes no instance. Set the GPU Operator's Helm value mig.strategy to single or mixed", strategy)
	case len(l.MIG) > 1 && strategy == single:
		return workload.Invalid("mig", "the cluster's MIG strategy is single, which exposes one profile on a node, and this layout has %d. "+
			"Use one profile, or set the GPU Operator's Helm value mig.strategy to mixed", len(l.MIG))
	case l.Sharing.Strategy == inventory.StrategyMPS && hasMIG:
		return workload.Invalid("mps", "MPS does not work on cards in MIG mode. Use time_slicing to share MIG instances")
	case l.Sharing.Strategy == inventory.StrategyMPS && strategy == mixed:
		return workload.Invalid("mps", "the device plugin refuses MPS while the cluster's MIG strategy is mixed, even on cards without MIG. "+
			"Use time_slicing, or set the GPU Operator's Helm value mig.strategy to single")
	}
	return nil
}

// checkLayout refuses what the node's cards cannot do, and warns where it cannot tell.
func (h *host) checkLayout(l Layout) ([]workload.Notice, error) {
	capability := 10*h.number(prefix+"gpu.compute.major") + h.number(prefix+"gpu.compute.minor")
	if l.Sharing.Strategy == inventory.StrategyMPS && l.Sharing.Replicas > maxOldMPSReplicas && capability > 0 && capability < 75 {
		return nil, workload.Invalid("mps.replicas", "the %s of node %s takes at most %d MPS clients", h.cardName(), h.Name, maxOldMPSReplicas)
	}
	if len(l.MIG) == 0 {
		return nil, nil
	}
	// The node's own label outranks the catalogue.
	if capable := h.Labels[prefix+"mig.capable"]; capable == "false" || capable == "" && h.model.Name != "" && h.model.MIG == nil {
		return nil, workload.Invalid("mig", "the %s of node %s has no MIG. Use time_slicing or mps to share it", h.cardName(), h.Name)
	}
	if h.Labels[migDeployLabel] == "false" {
		return nil, workload.Invalid("mig", "no MIG manager runs on node %s, because it has the label %s=false", h.Name, migDeployLabel)
	}
	if h.model.MIG == nil {
		return unchecked("The provider does not know the MIG profiles of the %s", h.cardName()), nil
	}
	var notices []workload.Notice
	listed := MIG{}
	for _, profile := range l.MIG.profiles() {
		nearest := h.model.MIG.Nearest(profile)
		listed[nearest] += l.MIG[profile]
		if nearest != profile {
			notices = unchecked("The provider knows no profile %s on the %s, but names vary a little by board and driver", profile, h.cardName())
		}
	}
	if err := h.model.MIG.Check(listed); err != nil {
		return nil, workload.Invalid("mig", "the layout does not suit the %s of node %s: %v", h.cardName(), h.Name, err)
	}
	return notices, nil
}

func (h *host) cardName() string { return cmp.Or(h.model.Name, h.Product, "GPU") }

func unchecked(format string, args ...any) []workload.Notice {
	return []workload.Notice{{Summary: "MIG layout not checked", Detail: fmt.Sprintf(format, args...) + ". If the layout does not fit, apply will fail."}}
}

// discoveryLabels are those of GPU feature discovery that tell one layout from another with the same units.
func (h *host) discoveryLabels(l Layout, strategy string) map[string]string {
	labels := map[string]string{}
	for name := range l.MIG.devices(strategy) {
		labels[name+".sharing-strategy"] = string(cmp.Or(l.Sharing.Strategy, "none"))
	}
	if product := catalog.ParseProduct(h.Labels[productLabel]).Card; product != "" && (strategy != mixed || len(l.MIG) == 0) {
		if strategy == single && len(l.MIG) == 1 {
			product += "-MIG-" + l.MIG.profiles()[0].Label()
		}
		if l.Sharing.Replicas > 0 && !l.Sharing.Rename {
			product += "-SHARED"
		}
		labels[productLabel] = product
	}
	return labels
}

// migState is success on a node where no manager has anything to do.
func (h *host) migState() string {
	if h.Labels[migLabel] == "" || h.Labels[migDeployLabel] != "true" {
		return stateSuccess
	}
	return h.Labels[migLabel+stateSuffix]
}

func (h *host) migChanging() bool { return h.migState() != stateSuccess && h.migState() != stateFailed }

// partitionCause says why a node does not yet offer a layout, which is nil if it is not known.
func (p *clusterPolicy) partitionCause(h *host, l *Layout) string {
	if !h.Ready {
		return nodeconfig.CauseNotReady
	}
	if state := h.migState(); state != stateSuccess && p.Spec.MIGManager.on(true) {
		return fmt.Sprintf("%s is %q for %s. %s", migLabel+stateSuffix, state, h.Labels[migLabel], p.lookAt("nvidia-mig-manager", h))
	}
	if l == nil {
		return p.allocationCause(h)
	}
	strategy := p.Spec.MIG.Strategy
	if cause := nodeconfig.OfferMismatch(h.Node, l.units(strategy, h.Count), inventory.UsagePod); cause != "" {
		return cause + ". " + p.lookAt("nvidia-device-plugin-daemonset", h)
	}
	labels := h.discoveryLabels(*l, strategy)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if live, has := h.Labels[key]; has && !sameDiscovery(key, live, labels[key]) {
			return fmt.Sprintf("its label %s is still %q. %s", key, live, p.lookAt("gpu-feature-discovery", h))
		}
	}
	return ""
}

// sameDiscovery compares products by their profile alone, as a long one is cut short.
func sameDiscovery(key, live, wanted string) bool {
	if key != productLabel {
		return live == wanted
	}
	a, _ := catalog.ParseProfile(catalog.ParseProduct(live).MIG)
	b, _ := catalog.ParseProfile(catalog.ParseProduct(wanted).MIG)
	return len(wanted) > 63 || a.Compute == b.Compute && a.MemoryGB == b.MemoryGB
}
