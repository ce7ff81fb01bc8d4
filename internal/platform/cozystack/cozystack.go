// Package cozystack runs VMs and pools as applications of Cozystack, and so of
// Hikube. It needs no more rights than a tenant has: of the machines
// themselves it sees only launcher pods and Services.
package cozystack

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Platform is Cozystack.
type Platform struct {
	client    *kube.Client
	launchers *launcher.Cluster
	volumes   *launcher.Volumes

	disks platform.Disks
	// vmsByVolume holds, for each namespace, the VMs that list each volume.
	vmsByVolume kube.Memos[string, map[string][]string]
	// filtering says, for each namespace, whether a Service there shows that the platform filters ports.
	filtering kube.Memos[string, bool]
	clusters  kube.API[*cluster]
	nodePools kube.API[*nodePool]
	images    kube.Memos[string, []string]

	guests   *kube.Children[*corev1.Pod]
	services *kube.Children[*corev1.Service]
	workers  *kube.Children[*corev1.Pod]

	// clusterLocks holds a *sync.Mutex for each cluster whose groups are being edited.
	clusterLocks sync.Map
	// outgoing holds, for each pool that is rolling, the uids of the pods that are to go.
	outgoing sync.Map
}

var (
	_ workload.VMPlatform                  = (*Platform)(nil)
	_ workload.PoolPlatform                = (*Platform)(nil)
	_ workload.LeftoverFinder[workload.VM] = (*Platform)(nil)
)

// New returns the platform. It makes no request yet.
func New(client *kube.Client, launchers *launcher.Cluster) *Platform {
	pods := kube.For[*corev1.Pod](client, kube.Pods)
	p := &Platform{
		client:    client,
		launchers: launchers,
		volumes:   launcher.NewVolumes(client),
		clusters:  kube.For[*cluster](client, kuberneteses),
		nodePools: kube.For[*nodePool](client, kubernetesNodes),
		guests:    kube.NewChildren(pods, releaseLabel, launcherPods),
		services:  kube.NewChildren(kube.For[*corev1.Service](client, kube.Services), releaseLabel, ""),
		workers:   kube.NewChildren(pods, deploymentLabel, launcherPods),
	}
	p.vmsByVolume.MaxAge = launcher.UsersMaxAge
	p.disks = platform.Disks{
		Store: diskStore{kube.For[*disk](client, vmDisks)}, Client: client, Resource: vmDisks,
		VolumePrefix: releasePrefixes[vmDisks], Users: p.DiskUsers,
	}
	return p
}

// Name implements workload.Platform.
func (*Platform) Name() string { return "cozystack" }

// generation is what discovery reveals of the release. A hosted platform tells no version.
type generation struct {
	// virtualMachines is true before v1.0, when power is `running` and not `runStrategy`.
	virtualMachines bool
	// options is true from v1.5.
	options bool
	// nodePools is true where a pool is an object of its own.
	nodePools bool
}

func (p *Platform) generation(ctx context.Context) (g generation, err error) {
	var errs [3]error
	g.virtualMachines, errs[0] = p.client.Serves(ctx, virtualMachines)
	g.nodePools, errs[1] = p.client.Serves(ctx, kubernetesNodes)
	g.options, errs[2] = p.client.Serves(ctx, options)
	return g, errors.Join(errs[:]...)
}
