package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
)

const (
	gfd = "nvidia.com/"
	gke = "cloud.google.com/gke-"

	// Some releases of GPU feature discovery give memory in bytes. No card has this many MiB.
	leastMemoryInBytes = 1 << 24
)

// nodeLabels is what a node's labels say of the GPUs that it offers to pods.
type nodeLabels struct {
	labels map[string]string

	card Card
	// count and memoryMiB describe cards, or under a profile its instances.
	count, memoryMiB int64
	// profile is the MIG profile of every unit of nvidia.com/gpu, if any.
	profile     string
	partitioned bool
	sharing     Strategy
	replicas    int64
	driver      string
	// workload is set on a node that NVIDIA's operator has given to VMs.
	workload Strategy
}

func readLabels(labels map[string]string) nodeLabels {
	l := nodeLabels{labels: labels}
	if workload := Strategy(labels[gfd+"gpu.workload.config"]); workload == StrategyPassthrough || workload == StrategyVGPU {
		l.workload = workload
	}
	switch {
	case labels[gfd+"gpu.product"] != "":
		l.readFeatureDiscovery()
	case labels[gke+"accelerator"] != "":
		l.readGKE()
	case cmp.Or(l.amd("product-name"), l.amd("device-id")) != "":
		l.readAMD()
	case labels["gpu.intel.com/product"] != "":
		l.readIntel()
	case HasNVIDIALabel(labels):
		l.card.Vendor = catalog.NVIDIA
	}
	return l
}

// HasNVIDIALabel reports whether a node's labels say that it has an NVIDIA card.
func HasNVIDIALabel(labels map[string]string) bool {
	return labels[gfd+"gpu.present"] == "true" ||
		labels[gfd+"gpu.product"] != "" ||
		labels["feature.node.kubernetes.io/pci-10de.present"] == "true" ||
		labels["feature.node.kubernetes.io/pci-0302_10de.present"] == "true" ||
		labels["feature.node.kubernetes.io/pci-0300_10de.present"] == "true" ||
		labels["vm.cluster.gke.io.gpu"] == "true" ||
		strings.HasPrefix(labels[gke+"accelerator"], "nvidia-")
}

func (l *nodeLabels) readFeatureDiscovery() {
	product := catalog.ParseProduct(l.labels[gfd+"gpu.product"])
	l.card = nvidiaCard(product.Card)
	l.count, l.memoryMiB = number(l.labels[gfd+"gpu.count"]), mebibytes(l.labels[gfd+"gpu.memory"])
	l.profile = product.MIG
	if l.profile != "" {
		if profile, err := catalog.ParseProfile(l.profile); err == nil {
			l.profile = profile.String()
		}
	} else if l.card.MemoryGB == 0 {
		l.card.MemoryGB = (l.memoryMiB + 512) / 1024
	}
	if family := l.labels[gfd+"gpu.family"]; l.card.Architecture == "" && family != "undefined" {
		l.card.Architecture = titled(family)
	}
	if capable, labelled := l.labels[gfd+"mig.capable"]; labelled || l.profile != "" {
		l.card.MIGCapable = new(capable == "true" || l.profile != "")
	}

	l.driver = l.labels[gfd+"cuda.driver-version.full"]
	if major := l.labels[gfd+"cuda.driver.major"]; l.driver == "" && major != "" {
		l.driver = strings.TrimRight(major+"."+l.labels[gfd+"cuda.driver.minor"]+"."+l.labels[gfd+"cuda.driver.rev"], ".")
	}
	l.readSharing(product.Shared)
}

// readSharing looks at whole GPUs and at each profile of the mixed strategy.
func (l *nodeLabels) readSharing(shared bool) {
	var factors []int64
	for key, value := range l.labels {
		unit, ok := strings.CutSuffix(key, ".replicas")
		if n := number(value); ok && n > 1 && (unit == WholeGPU || strings.HasPrefix(unit, migPrefix)) {
			factors = append(factors, n)
		}
	}
	if len(factors) == 0 && !shared {
		return
	}
	// Releases that lack the strategy's label also lack MPS.
	l.sharing = StrategyTimeSlicing
	if l.labels[gfd+"gpu.sharing-strategy"] == string(StrategyMPS) {
		l.sharing = StrategyMPS
	}
	if len(factors) > 0 && slices.Min(factors) == slices.Max(factors) {
		l.replicas = factors[0]
	}
}

func (l *nodeLabels) readGKE() {
	accelerator := l.labels[gke+"accelerator"]
	if model, ok := catalog.ByGKEAccelerator(accelerator); ok {
		l.card = cardOf(model)
	} else if product, ok := strings.CutPrefix(accelerator, "nvidia-"); ok {
		l.card = nvidiaCard("NVIDIA-" + strings.ToUpper(product))
	}
	l.profile = l.labels[gke+"gpu-partition-size"]
	l.sharing = map[string]Strategy{"time-sharing": StrategyTimeSlicing, "mps": StrategyMPS}[strings.ToLower(l.labels[gke+"gpu-sharing-strategy"])]
	if l.sharing != "" {
		l.replicas = number(l.labels[gke+"max-shared-clients-per-gpu"])
	}
}

func (l *nodeLabels) amd(key string) string {
	return cmp.Or(l.labels["amd.com/gpu."+key], l.labels["beta.amd.com/gpu."+key])
}

func (l *nodeLabels) readAMD() {
	l.card = Card{Vendor: catalog.AMD, Model: spaced(l.amd("product-name")), MIGCapable: new(false)}
	if model, ok := catalog.ByPCIID("1002:" + l.amd("device-id")); ok {
		l.card = cardOf(model)
	} else if model, ok := catalog.ByProduct(strings.TrimSuffix(l.card.Model, " OAM")); ok {
		l.card = cardOf(model)
	}
	partition := l.labels["amd.com/compute-memory-partition"]
	l.partitioned = partition != "" && !strings.HasPrefix(partition, "spx")
	if !l.partitioned {
		l.card.MemoryGB = number(strings.TrimSuffix(l.amd("vram"), "G"))
	}
	l.driver = l.amd("driver-version")
}

func (l *nodeLabels) readIntel() {
	l.card = Card{Vendor: catalog.Intel, Model: "Intel " + spaced(l.labels["gpu.intel.com/product"]), MIGCapable: new(false)}
	l.count = number(l.labels["gpu.intel.com/device.count"])
}

// complete adds what the labels say to an offer. They never describe a VM's
// devices: nothing renews them on such a node, so they are left over from before.
func (l *nodeLabels) complete(name string, offer Offer) Offer {
	if offer.Usage != UsagePod || offer.Card.Model != "" || offer.Card.Vendor != l.card.Vendor {
		return offer
	}
	offer.Card = l.card
	switch {
	case strings.HasPrefix(name, migPrefix):
		offer.MemoryMiB = mebibytes(l.labels[strings.TrimSuffix(name, sharedSuffix)+".memory"])
		offer.Profile = cmp.Or(offer.Profile, strings.TrimPrefix(strings.TrimSuffix(name, sharedSuffix), migPrefix))
	case l.profile != "":
		offer.MemoryMiB = l.memoryMiB
		if profile, err := catalog.ParseProfile(l.profile); err == nil {
			offer.Profile, offer.MemoryGB = l.profile, profile.MemoryGB
		}
	case !isAMDPartition(name):
		offer.MemoryGB, offer.MemoryMiB = l.card.MemoryGB, l.memoryMiB
	}
	return offer
}

// cardsOf infers how many cards hold that many instances of the node's one
// profile. Only the stock layouts are known to fill each card.
func (l *nodeLabels) cardsOf(instances int64) int64 {
	profile, err := catalog.ParseProfile(l.profile)
	if err != nil || l.card.MIG == nil {
		return 0
	}
	offer, known := l.card.MIG.Offer(profile)
	layout := l.labels[gfd+"mig.config"]
	if stock := layout == "" || layout == "all-"+profile.Label(); !known || !stock && offer.Max > 1 || instances%offer.Max != 0 {
		return 0
	}
	return instances / offer.Max
}

func mebibytes(label string) int64 {
	n := number(label)
	if n >= leastMemoryInBytes {
		return n >> 20
	}
	return n
}

// titled turns "ada-lovelace" into "Ada Lovelace".
func titled(label string) string {
	words := strings.Fields(spaced(label))
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, " ")
}
