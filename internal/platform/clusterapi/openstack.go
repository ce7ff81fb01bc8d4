package clusterapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const gibibyte = 1 << 30

func onOpenStack(pool workload.Pool) bool { return pool.ClusterAPI.OpenStack.Flavor != "" }

// openStackMachine is what an OpenStackMachineTemplate says of each machine.
// The flavor, F, is a name in v1beta1 and a parameter in v1beta2.
type openStackMachine[F string | parameter] struct {
	Flavor         F           `json:"flavor,omitzero"`
	FlavorID       string      `json:"flavorID,omitempty"` // v1beta1
	Image          parameter   `json:"image,omitzero"`
	SSHKeyName     string      `json:"sshKeyName,omitempty"`
	SecurityGroups []parameter `json:"securityGroups,omitempty"`
	// Ports have no names by which an edit could keep what we do not model.
	Ports []json.RawMessage `json:"ports,omitempty"`
	// RootVolume goes whole when its size does, as the API requires a size.
	RootVolume *openStackVolume `json:"rootVolume,omitempty"`
}

type openStackVolume struct {
	SizeGiB int64  `json:"sizeGiB,omitempty"`
	Type    string `json:"type,omitempty"`
}

type port struct {
	Network  parameter         `json:"network,omitzero"`
	FixedIPs []json.RawMessage `json:"fixedIPs,omitempty"`
}

type fixedIP struct {
	Subnet parameter `json:"subnet,omitzero"`
}

// parameter picks an OpenStack object.
type parameter struct {
	ID       string          `json:"id,omitempty"`
	Filter   *filter         `json:"filter,omitempty"`
	ImageRef json.RawMessage `json:"imageRef,omitempty"`
}

type filter struct {
	Name string `json:"name,omitempty"`
}

var uuidPattern = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

func (p parameter) String() string {
	if p.Filter != nil {
		return p.Filter.Name
	}
	return p.ID
}

// set leaves a parameter that already reads so as it is, with any filters that we do not model.
func (p *parameter) set(nameOrID string) {
	switch {
	case nameOrID == p.String():
	case nameOrID == "" || uuidPattern.MatchString(nameOrID):
		*p = parameter{ID: nameOrID}
	default:
		*p = parameter{Filter: &filter{Name: nameOrID}}
	}
}

func (m *openStackMachine[F]) flavor() parameter {
	switch flavor := any(m.Flavor).(type) {
	case parameter:
		return flavor
	case string:
		if flavor != "" {
			return parameter{Filter: &filter{Name: flavor}}
		}
	}
	return parameter{ID: m.FlavorID}
}

func (m *openStackMachine[F]) setFlavor(nameOrID string) {
	wanted := m.flavor()
	wanted.set(nameOrID)
	switch flavor := any(&m.Flavor).(type) {
	case *parameter:
		*flavor = wanted
	case *string:
		*flavor, m.FlavorID = "", wanted.ID
		if wanted.Filter != nil {
			*flavor = wanted.Filter.Name
		}
	}
}

func (m *openStackMachine[F]) read(pool *workload.Pool) {
	machine := workload.OpenStackMachine{Flavor: m.flavor().String(), Image: m.Image.String(), SSHKey: m.SSHKeyName}
	for _, securityGroup := range m.SecurityGroups {
		if name := securityGroup.String(); name != "" {
			machine.SecurityGroups = append(machine.SecurityGroups, name)
		}
	}
	if first := (port{}); len(m.Ports) > 0 && json.Unmarshal(m.Ports[0], &first) == nil {
		machine.Network = first.Network.String()
		if address := (fixedIP{}); len(first.FixedIPs) > 0 && json.Unmarshal(first.FixedIPs[0], &address) == nil {
			machine.Subnet = address.Subnet.String()
		}
	}
	pool.ClusterAPI.OpenStack = machine
	if root := m.RootVolume; root != nil {
		pool.Disk.Size = *resource.NewQuantity(root.SizeGiB*gibibyte, resource.BinarySI)
		pool.Disk.StorageClass = root.Type
	}
}

func (m *openStackMachine[F]) write(before, after workload.Pool) error {
	was, machine := before.ClusterAPI.OpenStack, after.ClusterAPI.OpenStack
	m.setFlavor(machine.Flavor)
	m.Image.set(machine.Image)
	m.SSHKeyName = machine.SSHKey
	m.RootVolume = nil
	if !after.Disk.Size.IsZero() {
		m.RootVolume = &openStackVolume{SizeGiB: after.Disk.Size.Value() / gibibyte, Type: after.Disk.StorageClass}
	}
	if !slices.Equal(was.SecurityGroups, machine.SecurityGroups) {
		m.setSecurityGroups(machine.SecurityGroups)
	}
	if was.Network == machine.Network && was.Subnet == machine.Subnet {
		return nil
	}
	return m.setFirstPort(was, machine)
}

// setSecurityGroups keeps the entries that stay as they are, and those that pick groups by other means than a name.
func (m *openStackMachine[F]) setSecurityGroups(names []string) {
	var groups []parameter
	for _, name := range names {
		var group parameter
		group.set(name)
		groups = append(groups, group)
	}
	for _, group := range m.SecurityGroups {
		if group.String() == "" {
			groups = append(groups, group)
		}
	}
	m.SecurityGroups = groups
}

func (m *openStackMachine[F]) setFirstPort(was, machine workload.OpenStackMachine) (err error) {
	if len(m.Ports) == 0 {
		m.Ports = []json.RawMessage{emptyObject}
	}
	m.Ports[0], err = kube.Rewrite(m.Ports[0], func(first *port) error {
		first.Network.set(machine.Network)
		if was.Subnet == machine.Subnet {
			return nil
		}
		return first.setSubnet(machine.Subnet)
	})
	// A machine without ports gets one on the cluster's network, as does a port that says nothing.
	if len(m.Ports) == 1 && bytes.Equal(m.Ports[0], emptyObject) {
		m.Ports = nil
	}
	return err
}

// setSubnet changes the first address and keeps the others, unless the port is to name no subnet.
func (p *port) setSubnet(subnet string) (err error) {
	if subnet == "" {
		p.FixedIPs = nil
		return nil
	}
	if len(p.FixedIPs) == 0 {
		p.FixedIPs = []json.RawMessage{emptyObject}
	}
	p.FixedIPs[0], err = kube.Rewrite(p.FixedIPs[0], func(first *fixedIP) error {
		first.Subnet.set(subnet)
		return nil
	})
	return err
}

func validateOpenStack(pool workload.Pool, needsImage bool) error {
	var errs []error
	refuse := func(set bool, attribute, reason string) {
		if set {
			errs = append(errs, workload.Invalid(attribute, "%s", reason))
		}
	}
	refuse(needsImage && pool.ClusterAPI.OpenStack.Image == "", "cluster_api.openstack.image", "name the image that the nodes boot.")
	refuse(pool.InstanceType != "", "instance_type", "a pool on OpenStack takes its size from cluster_api.openstack.flavor.")
	refuse(pool.Disk.Image != "", "disk.image", "a pool on OpenStack boots cluster_api.openstack.image.")
	refuse(len(pool.Networks) > 0, "networks", "a pool on OpenStack joins cluster_api.openstack.network.")
	refuse(len(pool.NodeSelector) > 0, "node_selector", "OpenStack picks its hosts by the flavor and by cluster_api.failure_domain.")
	refuse(pool.Disk.Size.Value()%gibibyte != 0, "disk.size", `OpenStack makes volumes of whole GiB. Write a size such as "100Gi".`)
	refuse(pool.Disk.StorageClass != "" && pool.Disk.Size.IsZero(), "disk.size", "a root volume of a given type needs a size.")
	return errors.Join(errs...)
}
