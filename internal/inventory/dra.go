package inventory

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

func draResource(plural, kind string) kube.Resource {
	return kube.Resource{Group: resourcev1.GroupName, Version: "v1", Plural: plural, Kind: kind}
}

var (
	deviceClassResource = draResource("deviceclasses", "DeviceClass")
	resourceSlices      = draResource("resourceslices", "ResourceSlice")
	resourceClaims      = draResource("resourceclaims", "ResourceClaim")
)

// deviceClasses is what is known of the extended resources that DRA serves.
type deviceClasses struct {
	names  []string
	hidden bool
}

func listDynamicNames(ctx context.Context, client *kube.Client) ([]string, error) {
	names, err := kube.Collect(ctx, client, deviceClassResource, "", kube.Selector{}, func(page *resourcev1.DeviceClassList) (names []string) {
		for _, class := range page.Items {
			names = append(names, resourcev1.ResourceDeviceClassPrefix+class.Name)
			if name := class.Spec.ExtendedResourceName; name != nil {
				names = append(names, *name)
			}
		}
		return names
	})
	return names, unlessNoDRA(ctx, client, err)
}

// unlessNoDRA drops the error of a list that failed because the cluster lacks the API.
func unlessNoDRA(ctx context.Context, client *kube.Client, err error) error {
	if apierrors.IsForbidden(err) {
		// Authorization comes first, so an API that does not exist is forbidden too.
		if served, discoveryErr := client.ServesVersion(ctx, deviceClassResource); !served {
			return discoveryErr
		}
	}
	if kube.IsUnserved(err) {
		return nil
	}
	return err
}

func (c deviceClasses) dynamic(onNodes map[string]bool) map[string]bool {
	dynamic := map[string]bool{}
	for _, name := range c.names {
		dynamic[name] = true
	}
	// NVIDIA's device class serves this name. If classes are hidden and no node offers it, that class may exist.
	if _, offered := onNodes[WholeGPU]; c.hidden && !offered {
		dynamic[WholeGPU] = true
	}
	return dynamic
}

// Device is a GPU, or a part of one, in a ResourceSlice.
type Device struct {
	Driver, Pool, Name string
	// Type is NVIDIA's: gpu, mig or vfio. One card can be listed as several alternatives.
	Type      string
	Card      Card
	Profile   string
	MemoryMiB int64
	// Claims holds the ResourceClaims that have the device, as namespace/name. It is nil where they are hidden.
	Claims []string

	node, driverVersion, parent string
	generation                  int64
}

type deviceKey struct{ driver, pool, name string }

// dynamicGPUs holds each node's devices. It is nil without the right to list ResourceSlices.
type dynamicGPUs map[string][]Device

// WithDevices returns inv.GPUNodes with the GPUs that DRA drivers offer, and the nodes that have only those.
// Without the right to see those, seen is false.
func (r *Reader) WithDevices(ctx context.Context, inv *Inventory) (nodes []Node, seen bool, err error) {
	if r.client.Applying() {
		r.devices.Forget()
	}
	devices, err := r.devices.Get(ctx, r.readDevices)
	if err != nil || len(devices) == 0 {
		return inv.GPUNodes, devices != nil, err
	}
	nodes = slices.Clone(inv.GPUNodes)
	for _, node := range inv.otherNodes {
		if len(devices[node.Name]) > 0 {
			nodes = append(nodes, Node{Node: node})
		}
	}
	for i := range nodes {
		nodes[i].addDevices(devices[nodes[i].Name])
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, true, nil
}

func (n *Node) addDevices(devices []Device) {
	n.Devices = devices
	if len(devices) == 0 || len(n.liveNames()) > 0 {
		return
	}
	var cards []Card
	physical := map[string]bool{}
	n.Slices = map[string]int64{}
	for _, device := range devices {
		cards = append(cards, device.Card)
		physical[device.parent] = true
		if device.Profile != "" {
			n.Slices = nil // It may be an instance, or one of the alternatives that the driver could make.
		}
	}
	n.Strategy, n.DriverVersion = StrategyDRA, cmp.Or(n.DriverVersion, devices[0].driverVersion)
	if n.Card.Model == "" {
		n.Card = common(cards)
	}
	if !physical[""] {
		n.PhysicalGPUs = int64(len(physical))
	}
}

func (r *Reader) readDevices(ctx context.Context) (dynamicGPUs, error) {
	group, ctx := errgroup.WithContext(ctx)
	l := &listGroup{group: group}
	var devices []Device
	var allocations []allocation
	var slicesHidden, claimsHidden bool
	l.start("resource slices", &slicesHidden, func() (err error) {
		devices, err = kube.Collect(ctx, r.client, resourceSlices, "", kube.Selector{}, devicesOf)
		return unlessNoDRA(ctx, r.client, err)
	})
	l.start("resource claims", &claimsHidden, func() (err error) {
		allocations, err = kube.Collect(ctx, r.client, resourceClaims, "", kube.Selector{}, allocationsOf)
		return unlessNoDRA(ctx, r.client, err)
	})
	if err := group.Wait(); err != nil || slicesHidden {
		return nil, err
	}

	claims := map[deviceKey][]string{}
	for _, a := range allocations {
		claims[a.device] = append(claims[a.device], a.claim)
	}
	newest := map[deviceKey]int64{}
	for _, d := range devices {
		pool := deviceKey{driver: d.Driver, pool: d.Pool}
		newest[pool] = max(newest[pool], d.generation)
	}
	slices.SortFunc(devices, func(a, b Device) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Name, b.Name)) })
	byNode := dynamicGPUs{}
	for _, d := range devices {
		// A device without a name stands for a slice that has none.
		if d.Name == "" || d.generation < newest[deviceKey{driver: d.Driver, pool: d.Pool}] {
			continue
		}
		if !claimsHidden {
			d.Claims = append([]string{}, claims[deviceKey{d.Driver, d.Pool, d.Name}]...)
		}
		byNode[d.node] = append(byNode[d.node], d)
	}
	return byNode, nil
}

func devicesOf(page *resourcev1.ResourceSliceList) (devices []Device) {
	for _, slice := range page.Items {
		spec := slice.Spec
		vendor, isGPU := map[string]string{"gpu.nvidia.com": catalog.NVIDIA, "gpu.amd.com": catalog.AMD, "gpu.intel.com": catalog.Intel}[spec.Driver]
		if !isGPU {
			continue
		}
		blank := Device{Driver: spec.Driver, Pool: spec.Pool.Name, generation: spec.Pool.Generation, Card: Card{Vendor: vendor}}
		devices = append(devices, blank)
		for _, listed := range spec.Devices {
			device := blank
			device.node = ptr.Deref(cmp.Or(listed.NodeName, spec.NodeName), "")
			device.read(listed)
			devices = append(devices, device)
		}
	}
	return devices
}

func (d *Device) read(listed resourcev1.Device) {
	text := func(name resourcev1.QualifiedName) string {
		attribute := listed.Attributes[name]
		return ptr.Deref(cmp.Or(attribute.StringValue, attribute.VersionValue), "")
	}
	memory := listed.Capacity["memory"].Value
	d.Name, d.Type, d.Profile, d.MemoryMiB = listed.Name, text("type"), text("profile"), memory.Value()>>20
	d.driverVersion, d.parent = text("driverVersion"), cmp.Or(text("parentUUID"), text("uuid"))
	d.Card.Model = text("productName")
	if d.Card.Vendor == catalog.NVIDIA && d.Card.Model != "" {
		d.Card = nvidiaCard(d.Card.Model)
	}
	d.Card.Architecture = cmp.Or(d.Card.Architecture, text("architecture"))
}

type allocation struct {
	device deviceKey
	claim  string
}

func allocationsOf(page *resourcev1.ResourceClaimList) (allocations []allocation) {
	for _, claim := range page.Items {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			// Administrative access, as for monitoring, does not take the device.
			if !ptr.Deref(result.AdminAccess, false) {
				allocations = append(allocations, allocation{deviceKey{result.Driver, result.Pool, result.Device}, claim.Namespace + "/" + claim.Name})
			}
		}
	}
	return allocations
}
