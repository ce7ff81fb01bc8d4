package provider

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// A view is reused for this many times as long as it took, so that looking takes a small share of an apply.
// The upper limit is the most that a fit may lag behind the end of a look, however slow that was.
const (
	viewReuseFactor = 20
	minViewAge      = 2 * time.Second
	maxViewAge      = 10 * time.Second
)

// cluster is one connection, with all that is shared among the resources that use it.
type cluster struct {
	client    *kube.Client
	options   capacity.Options
	launchers *launcher.Cluster
	platforms []workload.Platform
	inventory *inventory.Reader
	jobs      *job.Runner
	ledger    *capacity.Ledger
	placer    *capacity.Placer
	releases  releases
	memo      *memo
	// placing is set by the first request for room, which only an apply makes.
	placing atomic.Bool
	// supplied is set once this process has planned a change to what nodes offer.
	supplied atomic.Bool

	nodeConfig nodeConfig
	// peers are the provider's other connections. exclude_nodes may name the nodes of any.
	peers []*cluster

	// read takes a new view.
	read   func(ctx context.Context, namespaces []string) (*inventory.Inventory, error)
	viewMu sync.Mutex
	view   view
}

// view is the latest look at the cluster.
type view struct {
	*inventory.Inventory
	startedAt, expiresAt time.Time
	took                 time.Duration
	// namespaces are those that claims have named, which is all that a tenant can see.
	namespaces []string
}

func newCluster(settings kube.Settings, userAgent string, options capacity.Options) (*cluster, error) {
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

	c := &cluster{client: client, options: options, launchers: launcher.New(client), placer: capacity.NewPlacer(options)}
	c.platforms = newPlatforms(client, c.launchers)
	c.jobs = job.NewRunner(client)
	c.inventory = inventory.New(client, c.launchers, c.platforms...)
	c.nodeConfig = newNodeConfig(c)
	c.memo = newMemo(config.Host, options.Owner)
	c.read = c.readInventory
	c.ledger = capacity.NewLedger(options, func(ctx context.Context) (*capacity.Snapshot, error) { return c.look(ctx, time.Time{}) })
	return c, nil
}

// applying reports that this process has shown itself to be an apply. The protocol never says so.
func (c *cluster) applying() bool { return c.placing.Load() || c.client.HasWritten() }

// mustSee makes later looks cover a namespace, and reports whether the last one missed it.
func (c *cluster) mustSee(namespace string) (missed bool) {
	c.viewMu.Lock()
	defer c.viewMu.Unlock()
	if namespace == "" || slices.Contains(c.view.namespaces, namespace) {
		return false
	}
	c.view.namespaces = append(c.view.namespaces, namespace)
	if missed = c.view.Inventory != nil && !c.view.Covers(namespace); missed {
		c.view.expiresAt = time.Time{}
	}
	return missed
}

// look returns a recent snapshot that was begun no earlier than since.
func (c *cluster) look(ctx context.Context, since time.Time) (*capacity.Snapshot, error) {
	c.viewMu.Lock()
	defer c.viewMu.Unlock()
	if now := time.Now(); now.After(c.view.expiresAt) || c.view.startedAt.Before(since) {
		seen, err := c.read(ctx, c.view.namespaces)
		if err != nil {
			return nil, err
		}
		c.view.Inventory, c.view.startedAt, c.view.took = seen, now, time.Since(now)
		c.view.expiresAt = time.Now().Add(min(max(minViewAge, viewReuseFactor*c.view.took), maxViewAge))
	}
	return &c.view.Snapshot, nil
}

// lookTime is how long the latest look took.
func (c *cluster) lookTime() time.Duration {
	c.viewMu.Lock()
	defer c.viewMu.Unlock()
	return c.view.took
}

func (c *cluster) readInventory(ctx context.Context, namespaces []string) (*inventory.Inventory, error) {
	read := c.inventory.Read
	if !c.applying() {
		read = c.inventory.Shared
	}
	shared, err := read(ctx, namespaces...)
	if err != nil {
		return nil, err
	}
	seen := *shared
	seen.UnknownNodes, err = c.unknownNodes(ctx, shared)
	return &seen, err
}

// unknownNodes describes the names in exclude_nodes that match no node. Without the right to list nodes it finds none.
func (c *cluster) unknownNodes(ctx context.Context, seen *inventory.Inventory) (string, error) {
	if len(c.options.Exclude) == 0 || seen.NodesHidden {
		return "", nil
	}
	nodes := seen.NodeNames()
	for _, peer := range c.peers {
		if capacity.ExplainUnknownNodes(c.options.Exclude, nodes) == "" {
			break
		}
		supply, err := peer.inventory.Supply(ctx)
		if err != nil {
			return "", fmt.Errorf("looking for the nodes of exclude_nodes in the provider's other clusters: %w", err)
		}
		nodes = append(nodes, supply.NodeNames()...)
	}
	return capacity.ExplainUnknownNodes(c.options.Exclude, nodes), nil
}
