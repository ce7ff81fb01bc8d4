package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
)

// Strategy is how a node offers its GPUs.
type Strategy string

// The strategies.
const (
	StrategyWhole       Strategy = "whole"
	StrategyMIGSingle   Strategy = "mig-single"
	StrategyMIGMixed    Strategy = "mig-mixed"
	StrategyPartitioned Strategy = "partitioned"
	StrategyTimeSlicing Strategy = "time-slicing"
	StrategyMPS         Strategy = "mps"
	StrategyPassthrough Strategy = "vm-passthrough"
	StrategyVGPU        Strategy = "vm-vgpu"
	// StrategySplit gives some cards to pods and some to VMs.
	StrategySplit Strategy = "split"
	StrategyDRA   Strategy = "dra"
)

// Card is what is known of a physical GPU. A zero field is not known.
type Card struct {
	Vendor       string
	Model        string
	Architecture string
	MemoryGB     int64
	INT8TOPS     float64
	MIGCapable   *bool
	// MIG is the catalogue's table for the card, if it has one.
	MIG *catalog.MIG
}

func cardOf(m catalog.Model) Card {
	return Card{
		Vendor: m.Vendor, Model: m.Name, Architecture: m.Architecture, MemoryGB: m.MemoryGB, INT8TOPS: m.INT8TOPS,
		MIGCapable: new(m.MIG != nil), MIG: m.MIG,
	}
}

// common is what is true of every one of the cards.
func common(cards []Card) Card {
	if len(cards) == 0 {
		return Card{}
	}
	all := cards[0]
	for _, card := range cards[1:] {
		keepIfSame(&all.Vendor, card.Vendor)
		keepIfSame(&all.Model, card.Model)
		keepIfSame(&all.Architecture, card.Architecture)
		keepIfSame(&all.MemoryGB, card.MemoryGB)
		keepIfSame(&all.INT8TOPS, card.INT8TOPS)
		keepIfSame(&all.MIG, card.MIG)
		if card.MIGCapable == nil || all.MIGCapable != nil && *all.MIGCapable != *card.MIGCapable {
			all.MIGCapable = nil
		}
	}
	return all
}

func keepIfSame[T comparable](value *T, other T) {
	if *value != other {
		var unknown T
		*value = unknown
	}
}

// Offer is one GPU resource name on one node.
type Offer struct {
	Usage Usage
	Card  Card
	// Profile is the MIG profile of each unit, if it is a MIG instance.
	Profile string
	// Mediated marks a vGPU.
	Mediated bool
	// MemoryGB is the nominal memory that one unit can address, and MemoryMiB the driver's figure.
	MemoryGB, MemoryMiB int64
}

// wholeCard reports whether a unit is no slice of a card. It may still be shared.
func (o Offer) wholeCard() bool { return o.Profile == "" && !o.Mediated }

// surelyGPU is false for a device that is listed only because KubeVirt permits it, as it may a disk or a network card.
func (o Offer) surelyGPU() bool {
	return o.Card.Model != "" || o.Card.Vendor == catalog.NVIDIA || o.Card.Vendor == catalog.AMD
}

// Node is a node with what it reveals of its GPUs. A zero field is not known.
type Node struct {
	model.Node
	Card         Card
	PhysicalGPUs int64
	// MemoryMiB is the driver's figure for one card.
	MemoryMiB     int64
	DriverVersion string
	Strategy      Strategy
	// Sharing is StrategyTimeSlicing or StrategyMPS where each device is offered Replicas times.
	Sharing  Strategy
	Replicas int64
	// Slices counts MIG instances by profile, however often each is shared. It is nil if that is not known.
	Slices map[string]int64
	// Offers holds the GPU resource names, also those that the kubelet keeps listed at 0.
	Offers map[string]Offer
	// Devices holds the GPUs that a DRA driver offers. Only Reader.WithDevices fills it.
	Devices []Device
}

// HasGPUs reports whether the node offers GPUs, once did, or is labelled as having some.
func (n *Node) HasGPUs() bool {
	return len(n.Offers) > 0 || len(n.Devices) > 0 || n.Card.Vendor != ""
}

// Describe reads a node. Its Used is left empty.
func Describe(node *corev1.Node, cfg launcher.Config) Node {
	return describe(schedulerView(node), cfg)
}

func schedulerView(node *corev1.Node) model.Node {
	return model.Node{
		Name:     node.Name,
		Labels:   node.Labels,
		Taints:   node.Spec.Taints,
		Cordoned: node.Spec.Unschedulable,
		Ready: slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}),
		Capacity:    amounts(node.Status.Capacity),
		Allocatable: amounts(node.Status.Allocatable),
	}
}

func describe(node model.Node, cfg launcher.Config) Node {
	labelled := readLabels(node.Labels)
	n := Node{Node: node, Offers: map[string]Offer{}}
	for _, names := range []model.Resources{node.Capacity, node.Allocatable} {
		for name := range names {
			if _, seen := n.Offers[name]; seen {
				continue
			}
			if usage, isGPU := usageOf(name, cfg); isGPU {
				n.Offers[name] = labelled.complete(name, offerNamed(name, usage, cfg))
			}
		}
	}

	live := n.liveNames()
	cards := make([]Card, len(live))
	for i, name := range live {
		cards[i] = n.Offers[name].Card
	}
	n.Card = common(cards)
	if len(live) == 0 {
		n.Card = labelled.card
	}
	// The labels of a node that serves VMs go stale. They are trusted only until it offers a device to VMs.
	switch {
	case slices.ContainsFunc(live, func(name string) bool { return n.Offers[name].Usage == UsagePod }), len(live) == 0 && labelled.workload == "":
		n.readPodSettings(live, labelled)
	case len(live) > 0:
		labelled = nodeLabels{}
	}
	n.Strategy = n.strategy(live, labelled)
	n.PhysicalGPUs = n.countCards(live, labelled)
	n.Slices = n.countSlices(live)
	return n
}

func (n *Node) readPodSettings(live []string, labelled nodeLabels) {
	n.DriverVersion, n.Sharing, n.Replicas = labelled.driver, labelled.sharing, labelled.replicas
	if labelled.profile == "" {
		n.MemoryMiB = labelled.memoryMiB
	}
	// Intel's plugin multiplies its units by a factor that no label gives.
	if n.Card.Vendor == catalog.Intel && len(live) == 1 && labelled.count > 0 {
		if units := n.Total(live[0]); units > labelled.count && units%labelled.count == 0 {
			n.Sharing, n.Replicas = StrategyTimeSlicing, units/labelled.count
		}
	}
}

// Total is how many units of a resource name the node has, unhealthy ones included.
func (n *Node) Total(name string) int64 { return max(n.Capacity[name], n.Allocatable[name]) }

// Free is how many healthy units no pod requests.
func (n *Node) Free(name string) int64 { return max(n.Allocatable[name]-n.Used[name], 0) }

func (n *Node) liveNames() []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(n.Offers)), func(name string) bool { return n.Total(name) == 0 })
	if !HasNVIDIALabel(n.Labels) {
		return names
	}
	// When an operator offers the cards under another name, the kubelet counts the old one as unhealthy for five more minutes.
	return slices.DeleteFunc(slices.Clone(names), func(old string) bool {
		return n.Allocatable[old] == 0 && slices.ContainsFunc(names, func(name string) bool {
			return n.Allocatable[name] > 0 && !otherCards(n.Offers[old], n.Offers[name])
		})
	})
}

// otherCards reports whether two offers pass through different models.
func otherCards(a, b Offer) bool {
	named := func(o Offer) bool { return o.Usage == UsageVM && o.wholeCard() && o.Card.Model != "" }
	return named(a) && named(b) && a.Card.Model != b.Card.Model
}

func (n *Node) strategy(live []string, labelled nodeLabels) Strategy {
	var pods, vms, mediated, mixed, partitioned, renamed bool
	for _, name := range live {
		offer := n.Offers[name]
		pods, vms = pods || offer.Usage == UsagePod, vms || offer.Usage == UsageVM
		mediated = mediated || offer.Mediated
		mixed = mixed || strings.HasPrefix(name, migPrefix)
		partitioned = partitioned || isAMDPartition(name)
		renamed = renamed || strings.HasSuffix(name, sharedSuffix)
	}
	switch {
	case pods && vms:
		return StrategySplit
	case mediated:
		return StrategyVGPU
	case vms:
		return StrategyPassthrough
	case !pods:
		return labelled.workload
	case mixed:
		return StrategyMIGMixed
	case labelled.profile != "":
		return StrategyMIGSingle
	case partitioned || labelled.partitioned:
		return StrategyPartitioned
	case renamed:
		return n.Sharing // Only a label tells which kind.
	case n.Card.Vendor == catalog.Intel && n.Total(live[0]) != labelled.count:
		return n.Sharing
	}
	return cmp.Or(n.Sharing, StrategyWhole)
}

func isAMDPartition(name string) bool {
	device, ok := strings.CutPrefix(name, amdDomain+"/")
	return ok && amdPartition().MatchString(device) && !strings.HasPrefix(device, "spx")
}

func (n *Node) countSlices(live []string) map[string]int64 {
	instances := map[string]int64{}
	for _, name := range live {
		profile, replicas := n.Offers[name].Profile, int64(1)
		if profile == "" {
			continue
		}
		if n.Shares(name) {
			// Under the mixed strategy each profile has labels of its own.
			replicas = cmp.Or(number(n.Labels[strings.TrimSuffix(name, sharedSuffix)+".replicas"]), n.Replicas)
			if replicas < 2 || n.Total(name)%replicas != 0 {
				return nil
			}
		}
		instances[profile] += n.Total(name) / replicas
	}
	return instances
}

// Split is how many of the cards serve pods, and how many VMs, if that is known.
func (n *Node) Split() (pods, vms int64, known bool) {
	live := n.liveNames()
	for _, name := range live {
		if n.Offers[name].Usage == UsageVM {
			vms += n.Total(name)
		}
	}
	return n.PhysicalGPUs - vms, vms, n.PhysicalGPUs > 0 && len(live) > 0
}

// countCards returns 0 where the node's units do not prove a number of cards.
func (n *Node) countCards(live []string, labelled nodeLabels) int64 {
	var podUnits, vmUnits int64
	countable := !labelled.partitioned
	for _, name := range live {
		offer := n.Offers[name]
		switch {
		case offer.Mediated, offer.Usage == UsageVM && !offer.surelyGPU():
			return 0
		case offer.Usage == UsageVM:
			vmUnits += n.Total(name)
		case strings.HasPrefix(name, migPrefix), isAMDPartition(name):
			countable = false
		default:
			podUnits += n.Total(name)
			countable = countable && vendorOf(name) != catalog.Intel && (n.Replicas > 0 || !strings.HasSuffix(name, sharedSuffix))
		}
	}
	devices := podUnits / max(n.Replicas, 1)
	switch {
	case countable && labelled.count > 0 && devices > labelled.count:
		// The labels lag, or describe one of several models.
		return 0
	case labelled.profile != "":
		return labelled.cardsOf(cmp.Or(labelled.count, devices))
	case labelled.count > 0 && vmUnits == 0:
		return labelled.count
	case !countable, n.Sharing != "" && n.Replicas == 0, podUnits%max(n.Replicas, 1) != 0:
		return 0
	}
	return devices + vmUnits
}
