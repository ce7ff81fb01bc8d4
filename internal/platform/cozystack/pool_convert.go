package cozystack

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var defaultWorkerDisk = resource.MustParse("20Gi")

// deploymentOf is the value of deploymentLabel on a pool's pods, whichever kind holds the pool.
func deploymentOf(ref workload.PoolRef) string { return releaseOf(kuberneteses, nodePoolName(ref)) }

func nodePoolName(ref workload.PoolRef) string { return ref.Cluster + "-" + ref.Name }

func sizeOfPool(pool workload.Pool) size {
	return size{pool.InstanceType, pool.CPU, pool.Memory}.orDefault()
}

// guestSelector goes by roles, the only labels that Cozystack gives a pool's nodes.
func guestSelector(roles []string) map[string]string {
	if len(roles) == 0 {
		return nil
	}
	selector := map[string]string{}
	for _, role := range roles {
		selector["node-role.kubernetes.io/"+role] = ""
	}
	return selector
}

func (g *groupSpec) pool(ref workload.PoolRef, oldDiskKey bool) workload.Pool {
	s := g.size()
	pool := workload.Pool{
		PoolRef: ref, Replicas: g.MinReplicas,
		GPUs: g.gpus(), InstanceType: s.instanceType, CPU: s.cpu, Memory: s.memory,
		Disk:      workload.PoolDisk{Size: *g.diskSize(oldDiskKey), StorageClass: g.StorageClass},
		Cozystack: workload.CozystackPool{Roles: g.Roles},
		Status: workload.PoolStatus{
			GuestSelector: guestSelector(g.Roles),
			Workers:       workload.Workers{Namespace: ref.Namespace, Labels: map[string]string{deploymentLabel: deploymentOf(ref)}},
		},
	}
	if g.MinReplicas != g.MaxReplicas {
		pool.Replicas, pool.Autoscaling = 0, workload.Autoscaling{Min: g.MinReplicas, Max: g.MaxReplicas}
	}
	return pool
}

func (g *groupSpec) diskSize(oldKey bool) *resource.Quantity {
	if oldKey {
		return &g.EphemeralStorage
	}
	return &g.DiskSize
}

// set writes what differs. A new group is a change from the zero Pool, and so gets every key that a schema requires.
func (g *groupSpec) set(before, after workload.Pool, oldDiskKey bool) {
	changes := workload.PoolChanges(before, after)
	if changes.Has("replicas", "autoscaling") {
		g.MinReplicas, g.MaxReplicas = after.Bounds()
	}
	if changes.Has("gpus") {
		g.setGPUs(after.GPUs)
	}
	if changes.Has("instance_type", "cpu", "memory") {
		g.setSize(sizeOfPool(after), false)
	}
	if changes.Has("disk.size") {
		*g.diskSize(oldDiskKey) = after.Disk.Size
	}
	if changes.Has("disk.storage_class") {
		g.StorageClass = after.Disk.StorageClass
	}
	if changes.Has("cozystack.roles") {
		g.Roles = after.Cozystack.Roles
	}
}

// withDefaults gives a pool that is an object of its own the storage class that a node group would inherit.
func (g groups) withDefaults(pool workload.Pool) workload.Pool {
	pool.InstanceType = sizeOfPool(pool).instanceType
	if pool.Disk.Size.IsZero() {
		pool.Disk.Size = defaultWorkerDisk
	}
	if g.generation.nodePools && g.cluster != nil {
		pool.Disk.StorageClass = cmp.Or(pool.Disk.StorageClass, g.Spec.StorageClass, defaultStorageClass)
	}
	return pool
}

func newNodePool(pool workload.Pool, parent *cluster) *nodePool {
	object := &nodePool{Spec: nodePoolSpec{Cluster: pool.Cluster, software: parent.Spec.software}}
	object.Namespace, object.Name = pool.Namespace, nodePoolName(pool.PoolRef)
	object.Labels = map[string]string{workload.OwnerLabel: pool.Owner}
	object.Spec.set(workload.Pool{}, pool, false)
	return object
}
