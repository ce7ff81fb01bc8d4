package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// nodePool is gpu_node_pool.
type nodePool struct{}

var _ discoverable[nodePoolModel] = nodePool{}

const poolRecordKey = "pool"

// poolRecord is what the private state holds of a pool, where its changes are not drift.
type poolRecord struct {
	ReadyNodes int               `json:"ready_nodes,omitempty"`
	Notices    []workload.Notice `json:"notices,omitempty"`
}

func (c *call) recallPool(ctx context.Context) (record poolRecord) {
	c.recall(ctx, poolRecordKey, &record)
	return record
}

func (c *call) rememberPool(ctx context.Context, pool workload.Pool) {
	c.remember(ctx, poolRecordKey, poolRecord{ReadyNodes: pool.Status.ReadyNodes, Notices: pool.Status.Notices})
}

// storedPool returns a pool as the state has it.
func (c *call) storedPool(ctx context.Context, state *nodePoolModel) workload.Pool {
	pool := state.pool()
	pool.Status.ReadyNodes = c.recallPool(ctx).ReadyNodes
	return pool
}

func (nodePool) describe() description {
	return description{
		name: "node_pool", timeout: poolTimeout,
		identity: []identityPart{
			{"namespace", "The namespace of the cluster's object."}, {"cluster", "The cluster's name."}, {"name", "The pool's name."},
		},
		keptWhenDeleted: []string{"platform"}, secrets: []string{"disk.image", "hypershift.release_image"},
	}
}

func (nodePool) identify(m *nodePoolModel) []string { return poolIdentity(m.ref()) }

func poolIdentity(ref workload.PoolRef) []string {
	return []string{ref.Namespace, ref.Cluster, ref.Name}
}

func (nodePool) importAs(identity []string, m *nodePoolModel) error {
	m.Namespace, m.Cluster, m.Name = types.StringValue(identity[0]), types.StringValue(identity[1]), types.StringValue(identity[2])
	return cmp.Or(checkName(identity[0]), checkObjectName(identity[1]), checkObjectName(identity[2]))
}

func (nodePool) validate(config configuration) error {
	errs := []error{
		config.conflict("Write a fixed size or a range.", "replicas", "autoscaling"),
		config.conflict("The instance type sets the size.", "instance_type", "cpu"),
		config.conflict("The instance type sets the size.", "instance_type", "memory"),
	}
	if name := config.text("name"); len(name) > 63 {
		errs = append(errs, workload.Invalid("name", "the name becomes a label value, so it can have at most 63 characters. This has %d", len(name)))
	}
	if config.given("autoscaling.min") && config.given("autoscaling.max") {
		if least, most := config.number("autoscaling.min"), config.number("autoscaling.max"); least > most {
			errs = append(errs, workload.Invalid("autoscaling.max", "the maximum of %d is below the minimum of %d", most, least))
		}
	}
	isZero := func(attribute string) bool { return strings.TrimSuffix(config.text(attribute), "%") == "0" }
	if isZero("rollout.max_surge") && isZero("rollout.max_unavailable") {
		errs = append(errs, workload.Invalid("rollout", "with max_surge and max_unavailable both 0, no node could ever be replaced. Write max_unavailable = 1, which needs no spare GPU"))
	}
	return errors.Join(errs...)
}

// poolPlatform returns the platform of that name, or else the one that has the cluster. It returns nil if none does.
func (s *session) poolPlatform(ctx context.Context, name string, ref workload.PoolRef) (workload.PoolPlatform, error) {
	var forbidden error
	platform, err := choosePlatform(ctx, s.platforms, name, func(platform workload.PoolPlatform, ctx context.Context) (found bool, err error) {
		if found, err = platform.ServesPools(ctx); found {
			found, err = platform.HasCluster(ctx, workload.Ref{Namespace: ref.Namespace, Name: ref.Cluster})
		}
		// One management cluster can serve several platforms, and a role seldom grants them all.
		if apierrors.IsForbidden(err) {
			forbidden, err = cmp.Or(forbidden, err), nil
		}
		return found, err
	})
	if _, none := errors.AsType[*noPlatformError](err); none {
		return nil, forbidden
	}
	return platform, err
}

// requirePoolPlatform is poolPlatform for when the cluster must exist.
func (s *session) requirePoolPlatform(ctx context.Context, m *nodePoolModel) (workload.PoolPlatform, error) {
	platform, err := s.poolPlatform(ctx, m.Platform.ValueString(), m.ref())
	if platform == nil && err == nil {
		err = workload.NoSuchCluster("HostedCluster, Cozystack Kubernetes or Cluster API Cluster", m.ref())
	}
	return platform, err
}

func (nodePool) read(ctx context.Context, r *stateCall[nodePoolModel]) error {
	platform, err := r.requirePoolPlatform(ctx, r.model)
	if err != nil {
		return err
	}
	live, err := platform.ReadPool(ctx, r.model.ref(), r.model.uid())
	if err != nil {
		return checkRemains(ctx, platform, r.model.pool(), err)
	}
	r.model.refresh(platform.Name(), live)
	r.rememberPool(ctx, live)
	return nil
}

func (nodePool) list(ctx context.Context, s *session, namespace string) (identities [][]string, err error) {
	var forbidden error
	listed := false
	for _, platform := range platformsOf[workload.PoolPlatform](s.platforms) {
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

func (nodePool) identifyManifest(object metav1.PartialObjectMetadata, manifest []byte) ([]string, error) {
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
