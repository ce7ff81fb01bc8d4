// Package pool is the resource gpu_node_pool.
package pool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

type kind struct{}

// Kind is gpu_node_pool.
var Kind lifecycle.Discoverable[Model] = kind{}

const privateKey = "pool"

// privateState is what the private state holds of a pool, where its changes are not drift.
type privateState struct {
	ReadyNodes int               `json:"ready_nodes,omitempty"`
	Notices    []workload.Notice `json:"notices,omitempty"`
}

func loadPoolState(ctx context.Context, c *lifecycle.Call) (record privateState) {
	c.LoadPrivate(ctx, privateKey, &record)
	return record
}

func storePoolState(ctx context.Context, c *lifecycle.Call, pool workload.Pool) {
	c.StorePrivate(ctx, privateKey, privateState{ReadyNodes: pool.Status.ReadyNodes, Notices: pool.Status.Notices})
}

// storedPool returns a pool as the state has it.
func storedPool(ctx context.Context, c *lifecycle.Call, state *Model) workload.Pool {
	pool := state.pool()
	pool.Status.ReadyNodes = loadPoolState(ctx, c).ReadyNodes
	return pool
}

func (kind) Describe() lifecycle.Description {
	return lifecycle.Description{
		Name: "node_pool", Timeout: poolTimeout,
		Identity: []lifecycle.IdentityPart{
			{Name: "namespace", Description: "The namespace of the cluster's object."}, {Name: "cluster", Description: "The cluster's name."}, {Name: "name", Description: "The pool's name."},
		},
		KeptWhenDeleted: []string{"platform"}, Secrets: []string{"disk.image", "hypershift.release_image"},
	}
}

func (kind) Identify(m *Model) []string { return poolIdentity(m.ref()) }

func poolIdentity(ref workload.PoolRef) []string {
	return []string{ref.Namespace, ref.Cluster, ref.Name}
}

func (kind) ImportAs(identity []string, m *Model) error {
	m.Namespace, m.Cluster, m.Name = types.StringValue(identity[0]), types.StringValue(identity[1]), types.StringValue(identity[2])
	return cmp.Or(tfschema.CheckName(identity[0]), tfschema.CheckObjectName(identity[1]), tfschema.CheckObjectName(identity[2]))
}

func (kind) Validate(config tfvalue.Configuration) error {
	errs := []error{
		config.Conflict("Write a fixed size or a range.", "replicas", "autoscaling"),
		config.Conflict("The instance type sets the size.", "instance_type", "cpu"),
		config.Conflict("The instance type sets the size.", "instance_type", "memory"),
	}
	if name := config.Text("name"); len(name) > 63 {
		errs = append(errs, workload.Invalid("name", "the name becomes a label value, so it can have at most 63 characters. This has %d", len(name)))
	}
	if config.Given("autoscaling.min") && config.Given("autoscaling.max") {
		if least, most := config.Number("autoscaling.min"), config.Number("autoscaling.max"); least > most {
			errs = append(errs, workload.Invalid("autoscaling.max", "the maximum of %d is below the minimum of %d", most, least))
		}
	}
	isZero := func(attribute string) bool { return strings.TrimSuffix(config.Text(attribute), "%") == "0" }
	if isZero("rollout.max_surge") && isZero("rollout.max_unavailable") {
		errs = append(errs, workload.Invalid("rollout", "with max_surge and max_unavailable both 0, no node could ever be replaced. Write max_unavailable = 1, which needs no spare GPU"))
	}
	return errors.Join(errs...)
}

// poolPlatform returns the platform of that name, or else the one that has the cluster. It returns nil if none does.
func poolPlatform(ctx context.Context, s *lifecycle.Session, name string, ref workload.PoolRef) (workload.PoolPlatform, error) {
	var forbidden error
	platform, err := connection.ChoosePlatform(ctx, s.Cluster.Platforms, name, func(platform workload.PoolPlatform, ctx context.Context) (found bool, err error) {
		found, err = platform.ServesPools(ctx)
		if found {
			found, err = platform.HasCluster(ctx, workload.Ref{Namespace: ref.Namespace, Name: ref.Cluster})
		}
		// One management cluster can serve several platforms, and a role seldom grants them all.
		if apierrors.IsForbidden(err) {
			forbidden, err = cmp.Or(forbidden, err), nil
		}
		return found, err
	})
	if _, none := errors.AsType[*connection.NoPlatformError](err); none {
		return nil, forbidden
	}
	return platform, err
}

// requirePoolPlatform is poolPlatform for when the cluster must exist.
func requirePoolPlatform(ctx context.Context, s *lifecycle.Session, m *Model) (workload.PoolPlatform, error) {
	platform, err := poolPlatform(ctx, s, m.Platform.ValueString(), m.ref())
	if platform == nil && err == nil {
		err = workload.NoSuchCluster("HostedCluster, Cozystack Kubernetes or Cluster API Cluster", m.ref())
	}
	return platform, err
}

func (kind) Read(ctx context.Context, r *lifecycle.StateCall[Model]) error {
	platform, err := requirePoolPlatform(ctx, r.Session, r.Model)
	if err != nil {
		return err
	}
	live, err := platform.ReadPool(ctx, r.Model.ref(), r.Model.uid())
	if err != nil {
		return lifecycle.CheckLeftovers(ctx, platform, r.Model.pool(), err)
	}
	r.Model.refresh(platform.Name(), live)
	storePoolState(ctx, r.Call, live)
	return nil
}

func (kind) List(ctx context.Context, s *lifecycle.Session, namespace string) (identities [][]string, err error) {
	var forbidden error
	listed := false
	for _, platform := range connection.PlatformsOf[workload.PoolPlatform](s.Cluster.Platforms) {
		var refs []workload.PoolRef
		served, err := platform.ServesPools(ctx)
		if served {
			refs, err = platform.ListPools(ctx, namespace)
		}
		if apierrors.IsForbidden(err) {
			forbidden = err
			continue
		}
		if err != nil {
			return nil, err
		}
		listed = listed || served
		for _, ref := range refs {
			identities = append(identities, poolIdentity(ref))
		}
	}
	if !listed {
		return nil, forbidden
	}
	return identities, nil
}

func (kind) IdentifyManifest(object metav1.PartialObjectMetadata, manifest []byte) ([]string, error) {
	var body struct {
		Spec struct {
			ClusterName string `json:"clusterName"`
			Cluster     string `json:"cluster"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(manifest, &body); err != nil {
		return nil, err
	}
	switch kind := object.GroupVersionKind().GroupKind().String(); kind {
	case "NodePool.hypershift.openshift.io", "MachineDeployment.cluster.x-k8s.io":
		return []string{object.Namespace, body.Spec.ClusterName, object.Name}, nil
	case "KubernetesNodes.apps.cozystack.io":
		return []string{object.Namespace, body.Spec.Cluster, strings.TrimPrefix(object.Name, body.Spec.Cluster+"-")}, nil
	default:
		return nil, fmt.Errorf("the manifest is a %s, and a pool is a NodePool, a MachineDeployment or a KubernetesNodes", kind)
	}
}

// hostsOf returns the cluster that has a pool's GPUs: the provider's own, also beside an error, unless the pool names another.
func hostsOf(s *lifecycle.Session, pool *Model) (*connection.Cluster, error) {
	name := pool.InfraCluster.ValueString()
	if hosts := s.InfraClusters[name]; hosts != nil {
		return hosts, nil
	}
	if name == "" || s.Offline {
		return s.Cluster, nil
	}
	return s.Cluster, workload.Invalid("infra_cluster", "the provider's infra_clusters has no key %q. It has: [%s]",
		name, strings.Join(slices.Sorted(maps.Keys(s.InfraClusters)), ", "))
}
