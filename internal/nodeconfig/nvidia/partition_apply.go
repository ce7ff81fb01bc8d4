package nvidia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
)

const (
	// volumeSync is how long the kubelet may take to show the MIG manager an edited ConfigMap.
	volumeSync = 150 * time.Second
	// parallelWrites bounds the patches in flight, and mostReported the nodes in an error.
	parallelWrites = 16
	mostReported   = 5
)

func nodeSubject(node string) string { return "partitioned/" + node }

func partitionSubject(id string) string { return "partition/" + id }

// rollout carries out a PartitionPlan.
type rollout struct {
	*Operator
	*PartitionPlan
	wanted *Partition
	// retryUntil is when the manager is sure to have the edited ConfigMap. A failure before then may pass.
	retryUntil time.Time
}

// ApplyPartition moves from one target to a partition, as PlanPartition describes.
// It calls written once the state should take the partition, even if an error follows.
func (o *Operator) ApplyPartition(ctx context.Context, prior *Target, wanted *Partition, written func(Outcome)) error {
	plan, err := o.PlanPartition(ctx, prior, wanted)
	if err != nil {
		return err
	}
	r := &rollout{Operator: o, PartitionPlan: plan, wanted: wanted}
	if wanted != nil {
		o.cluster.MarkConfigured(partitionSubject(wanted.id()))
		for _, name := range plan.Nodes {
			o.cluster.MarkConfigured(nodeSubject(name))
		}
	}
	busy := plan.Supply
	busy.Nodes = slices.DeleteFunc(slices.Clone(busy.Nodes), func(n model.NodeSupply) bool { return len(n.Idle) == 0 })
	if err := o.cluster.AwaitIdle(ctx, busy); err != nil {
		return err
	}
	if prior == nil {
		// From here on there may be something for destroy to undo.
		written(plan.Outcome)
	}
	if err := r.defineNames(ctx); err != nil {
		return err
	}
	nodes, err := r.writeNodes(ctx, prior)
	if err != nil {
		return err
	}
	written(plan.Outcome)
	if err := r.awaitNodes(ctx, nodes); err != nil {
		return err
	}
	return r.pruneNames(ctx, prior)
}

func (r *rollout) defineNames(ctx context.Context) error {
	n := r.naming
	if r.wanted == nil {
		// The manager's file may be someone's own, and lack the name that undoes MIG.
		n.migName = allDisabled
	}
	var user storeUser
	models := []catalog.Model{{}}
	if r.wanted != nil {
		user = storeUser{id: r.wanted.id(), token: r.wanted.Token}
	}
	if len(n.MIG) > 0 && !strings.HasPrefix(n.migName, entryPrefix) {
		// A built-in name has an entry for each model.
		models = nil
		for _, st := range r.steps {
			if !st.release && !slices.Contains(models, st.model) {
				models = append(models, st.model)
			}
		}
	}
	if len(n.MIG) > 0 || slices.ContainsFunc(r.steps, func(st step) bool { return st.labels[migLabel] != "" }) {
		changed, err := r.define(ctx, migStore, user, n.migName, func(data map[string]string) error {
			errs := []error{defineMIG(data, allDisabled, nil, catalog.Model{})}
			for _, model := range models {
				errs = append(errs, defineMIG(data, n.migName, n.MIG, model))
			}
			return errors.Join(errs...)
		})
		if err != nil {
			return err
		}
		// Another partition of this apply may have added the name a moment ago.
		if changed || strings.HasPrefix(n.migName, entryPrefix) && r.settings.migFile[n.migName] == nil {
			r.retryUntil = time.Now().Add(volumeSync)
		}
	}
	return r.definePluginKeys(ctx, user)
}

func (r *rollout) definePluginKeys(ctx context.Context, partition storeUser) error {
	users := map[pluginEntry]storeUser{}
	for _, st := range r.steps {
		if key := st.naming.pluginKey; key == cmp.Or(st.labels[sharingLabel], st.Labels[sharingLabel]) {
			// Until the node has its label, only this keeps another partition from pruning the key.
			users[st.naming.pluginEntry] = storeUser{id: partition.id + nodesOnly + digest(key), token: partition.token}
		}
	}
	users[r.naming.pluginEntry] = partition
	delete(users, pluginEntry{})
	for entry, user := range users {
		_, err := r.define(ctx, pluginStore, user, entry.pluginKey, func(data map[string]string) error {
			// Someone may have added settings to a key that is already there.
			text, defined := data[entry.pluginKey]
			sharing, uniform := sharingOf(text, r.naming.MIG.devices(r.settings.Spec.MIG.Strategy))
			if !defined || !uniform || sharing != r.naming.Sharing {
				data[entry.pluginKey] = entry.pluginText
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// writeNodes returns each step's node as written, or nil for one that needs no wait.
func (r *rollout) writeNodes(ctx context.Context, prior *Target) ([]*corev1.Node, error) {
	nodes := make([]*corev1.Node, len(r.steps))
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for i, st := range r.steps {
		group.Go(func() error {
			node, err := r.cluster.NodeAPI().Edit(ctx, "", st.Name, func(node *corev1.Node) error {
				if !st.release {
					return r.take(node, st.naming)
				}
				if recordOf(node).isOf(prior.id(), prior.Token) && !r.cluster.IsConfigured(nodeSubject(node.Name)) {
					relabel(node, st.labels, nil)
					delete(node.Annotations, partitionAnnotation)
				}
				return nil
			})
			if err != nil && !kube.IsGone(err) {
				return fmt.Errorf("labelling node %s: %w", st.Name, err)
			}
			if err == nil && st.Ready && (!st.release || st.needed()) {
				nodes[i] = node
			}
			return nil
		})
	}
	return nodes, group.Wait()
}

// take keeps what an earlier partition found, so that a node can move from one to another.
func (r *rollout) take(node *corev1.Node, n naming) error {
	h, record := r.settings.hostOf(node), recordOf(node)
	if record.Found == nil {
		record.Found = map[string]string{}
	}
	record.Owner, record.Partition, record.Token, record.cards = r.cluster.Owner, r.wanted.id(), r.wanted.Token, h.cards
	relabel(node, r.settings.relabelling(h, n), record.Found)
	return nodeconfig.WriteAnnotation(&node.ObjectMeta, partitionAnnotation, record)
}

func (r *rollout) awaitNodes(ctx context.Context, nodes []*corev1.Node) error {
	errs := make([]error, len(nodes))
	var group errgroup.Group
	for i, node := range nodes {
		if node != nil {
			group.Go(func() error {
				if err := r.awaitWithRetries(ctx, r.steps[i], node); !nodeconfig.IsNoNode(err) {
					errs[i] = err
				}
				return errs[i]
			})
		}
	}
	if group.Wait() == nil {
		return nil
	}
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) > mostReported {
		errs = append(errs[:mostReported], fmt.Errorf("%d more nodes are not done either", len(errs)-mostReported))
	}
	return errors.Join(errs...)
}

func (r *rollout) pruneNames(ctx context.Context, prior *Target) error {
	for st, name := range map[*store]string{&migStore: r.naming.migName, &pluginStore: r.naming.pluginKey} {
		isDone := func(id, token string) bool {
			id, _, forNodes := strings.Cut(id, nodesOnly)
			if r.wanted != nil && id == r.wanted.id() {
				return forNodes || !strings.HasPrefix(name, entryPrefix)
			}
			return prior != nil && partitionRecord{Partition: id, Token: token}.isOf(prior.id(), prior.Token) &&
				!r.cluster.IsConfigured(partitionSubject(id))
		}
		if err := r.prune(ctx, *st, isDone); err != nil {
			return err
		}
	}
	return nil
}
