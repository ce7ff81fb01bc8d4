package cozystack

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	// defaultGroup is the group that the chart makes unasked.
	defaultGroup = "md0"
	// maxRewrites bounds the retries when another writer keeps undoing a change.
	maxRewrites = 10
)

// groupOwnerKey is the annotation on a cluster that holds a group's owner. It is a stored format.
func groupOwnerKey(group string) string { return workload.Domain + "pool." + group }

// groupTokenKey is the annotation that stands in for the uid of a group that this provider made. It is a stored format.
func groupTokenKey(group string) string { return workload.Domain + "made." + group }

// groups is the nodeGroups of a cluster, which other pools and other tools also edit.
type groups struct {
	*cluster
	generation generation
}

// oldDiskKey reports whether the chart reads ephemeralStorage: if it does, the server adds that key to every group.
func (g groups) oldDiskKey() bool {
	for _, raw := range g.Spec.NodeGroups {
		var group struct{ EphemeralStorage json.RawMessage }
		if json.Unmarshal(raw, &group) != nil || group.EphemeralStorage == nil {
			return false
		}
	}
	return g.generation.virtualMachines || (!g.generation.options && len(g.Spec.NodeGroups) > 0)
}

// beforeTalos is true up to v1.5, when Helm always adds the default group and every group starts with two nodes.
func (g groups) beforeTalos() bool { return g.Spec.Talos == nil }

// entry returns a group, which for the default one may be only implied.
func (g groups) entry(name string) (json.RawMessage, bool) {
	if raw, found := g.Spec.NodeGroups[name]; found {
		return raw, true
	}
	implied := g.beforeTalos() || (g.Spec.NodeGroups != nil && len(g.Spec.NodeGroups) == 0)
	if name != defaultGroup || !implied {
		return nil, false
	}
	group := groupSpec{shape: shape{InstanceType: defaultInstanceType}, MaxReplicas: 10, Roles: []string{"ingress-nginx"}}
	*group.diskSize(g.oldDiskKey()) = defaultWorkerDisk
	raw, _ := json.Marshal(&group) // These types always encode.
	return raw, true
}

// uid is the cluster's, and the group's token if it has one.
func (g groups) uid(name string) types.UID {
	return asNodeGroup.mark(g.UID) + types.UID(strings.TrimSuffix("/"+g.Annotations[groupTokenKey(name)], "/"))
}

// has reports whether the group of that name can be the one with that uid. Another tool may have erased its token.
func (g groups) has(name string, uid types.UID) bool {
	return strings.HasPrefix(string(uid), string(g.uid(name)))
}

func (g groups) pool(ref workload.PoolRef) (workload.Pool, error) {
	raw, found := g.entry(ref.Name)
	if !found {
		return workload.Pool{}, workload.ErrGone
	}
	var group groupSpec
	if err := json.Unmarshal(raw, &group); err != nil {
		return workload.Pool{}, fmt.Errorf("reading spec.nodeGroups.%s of Kubernetes %s: %w", ref.Name, g.Name, err)
	}
	pool := group.pool(ref, g.oldDiskKey())
	pool.UID, pool.Owner = g.uid(ref.Name), g.Annotations[groupOwnerKey(ref.Name)]
	pool.Cozystack.GPUOperator = g.Spec.Addons.GPUOperator.Enabled
	if ref.Name == defaultGroup {
		pool.Status.Workers.Labels = nil // They can outlive the entry, so a delete must not wait for them.
	}
	return pool, nil
}

// set changes one group, and leaves the others as they are.
func (g groups) set(before, after workload.Pool) (err error) {
	oldDiskKey := g.oldDiskKey()
	raw, found := g.entry(after.Name)
	change := func(group *groupSpec) error { group.set(before, after, oldDiskKey); return nil }
	if found {
		raw, err = kube.Rewrite(raw, change)
	} else {
		var group groupSpec
		group.set(before, after, oldDiskKey)
		raw, err = json.Marshal(&group)
	}
	if err != nil {
		return err
	}
	if len(g.Spec.NodeGroups) == 0 {
		// From v1.6 the first entry would delete the default group and its nodes.
		g.Spec.NodeGroups = map[string]json.RawMessage{}
		g.Spec.NodeGroups[defaultGroup], _ = g.entry(defaultGroup)
	}
	g.Spec.NodeGroups[after.Name] = raw
	metav1.SetMetaDataAnnotation(&g.ObjectMeta, groupOwnerKey(after.Name), after.Owner)
	g.enableOperator(after)
	return nil
}

func (g groups) enableOperator(pool workload.Pool) {
	if pool.Cozystack.GPUOperator {
		g.Spec.Addons.GPUOperator.Enabled = true
	}
}

func (g groups) remove(name string) {
	delete(g.Spec.NodeGroups, name)
	delete(g.Annotations, groupOwnerKey(name))
	delete(g.Annotations, groupTokenKey(name))
}

// editGroups makes an idempotent change to a cluster, and makes it again until
// it lasts: the server patches a cached copy, and the last writer wins. Once
// the change has been stored the result has a cluster, also beside an error.
func (p *Platform) editGroups(ctx context.Context, parent groups, change func(groups) error) (groups, error) {
	result := groups{generation: parent.generation}
	for range maxRewrites {
		w, err := p.patchLocked(ctx, parent, change)
		if w.stored != nil {
			result.cluster = w.stored
		}
		if err != nil || !w.sent {
			return result, err
		}
		if err := cmp.Or(kube.Sleep(ctx, cacheLag), w.awaitFlux(ctx)); err != nil {
			return result, err
		}
	}
	return result, fmt.Errorf("something else keeps undoing the change to Kubernetes %s/%s. A tool that replaces its whole spec erases node groups and add-ons",
		parent.Namespace, parent.Name)
}

// patchLocked keeps this provider's own writes to a cluster from undoing each other.
func (p *Platform) patchLocked(
	ctx context.Context, parent groups, change func(groups) error,
) (write[clusterSpec], error) {
	stored, _ := p.clusterLocks.LoadOrStore(parent.UID, new(sync.Mutex))
	lock, _ := stored.(*sync.Mutex)
	lock.Lock()
	defer lock.Unlock()
	w, err := patch(ctx, p.clusters, parent, func(live *cluster) error { return change(groups{live, parent.generation}) })
	if err != nil {
		return w, err
	}
	return w, w.awaitVisible(ctx)
}

func (p *Platform) createGroup(ctx context.Context, parent groups, pool workload.Pool) (workload.Pool, error) {
	token := rand.Text()
	stored, err := p.editGroups(ctx, parent, func(live groups) error {
		if _, taken := live.entry(pool.Name); taken && live.Annotations[groupTokenKey(pool.Name)] != token {
			return groupExists(pool.PoolRef)
		}
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, groupTokenKey(pool.Name), token)
		return live.set(workload.Pool{}, pool)
	})
	if stored.cluster == nil || errors.Is(err, workload.ErrExists) {
		return workload.Pool{}, err
	}
	created, readErr := stored.pool(pool.PoolRef)
	return created, errors.Join(err, readErr)
}

func groupExists(ref workload.PoolRef) error {
	return fmt.Errorf("node group %s of Kubernetes %s/%s: %w", ref.Name, ref.Namespace, ref.Cluster, workload.ErrExists)
}
