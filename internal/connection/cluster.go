// Package connection puts together all that talks to one cluster, and holds the list of platforms.
package connection

import (
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/admission"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/gdc"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/hostdevice"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig/nvidia"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Cluster is one connection, with all that is shared among the resources that use it.
type Cluster struct {
	Client     *kube.Client
	Launchers  *launcher.Cluster
	Platforms  []workload.Platform
	Inventory  *inventory.Reader
	Jobs       *job.Runner
	NodeConfig NodeConfig
	Admission  *admission.Checker
}

// New makes no request yet. managers are the platforms of another cluster whose pools have their VMs in this one.
func New(settings kube.Settings, userAgent, dataDirectory string, options model.Options, managers ...workload.Platform) (*Cluster, error) {
	config, err := settings.RESTConfig()
	if err != nil {
		return nil, err
	}
	config.UserAgent = userAgent
	var owned string
	if options.Owner != "" {
		owned = workload.OwnerLabel + "=" + options.Owner
	}
	client, err := kube.New(config, owned)
	if err != nil {
		return nil, err
	}

	c := &Cluster{Client: client, Launchers: launcher.New(client), Jobs: job.NewRunner(client)}
	c.Platforms = NewPlatforms(client, c.Launchers)
	c.Inventory = inventory.New(client, c.Launchers, slices.Concat(managers, c.Platforms)...)
	c.NodeConfig = newNodeConfig(c, options.Owner)
	c.Admission = admission.New(client, c.Inventory, options, admission.NewMemo(dataDirectory, config.Host, options.Owner))
	return c, nil
}

// NodeConfig holds what changes the GPUs that nodes offer.
type NodeConfig struct {
	Nodes       *nodeconfig.Cluster
	Operator    *nvidia.Operator
	Allocations *nodeconfig.Allocations
	HostDevices *hostdevice.Devices
}

func newNodeConfig(c *Cluster, owner string) NodeConfig {
	nodes := nodeconfig.New(c.Client, c.Inventory, owner)
	operator := nvidia.New(nodes)
	return NodeConfig{
		Nodes: nodes, Operator: operator,
		Allocations: nodeconfig.NewAllocations(nodes, gdc.New(nodes), operator),
		HostDevices: hostdevice.New(nodes, c.Launchers, operator.ServesVMs),
	}
}
