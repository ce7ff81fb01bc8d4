// Package admission decides whether work fits a cluster, and where it goes. At plan it records each change with the
// ledger and leaves a memo of the packing. At apply it looks again, follows that memo, and waits for
// the GPUs that the same apply releases. It knows nothing of Terraform.
package admission

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// A view is reused for this many times as long as it took, so that looking takes a small share of an apply.
// The upper limit is the most that a fit may lag behind the end of a look, however slow that was.
const (
	viewReuseFactor = 20
	minViewAge      = 2 * time.Second
	maxViewAge      = 10 * time.Second
)

// Checker decides whether work fits one cluster: at plan through the ledger, and at apply through a live look.
type Checker struct {
	client   *kube.Client
	reader   *inventory.Reader
	Options  model.Options
	ledger   *capacity.Ledger
	Placer   *capacity.Placer
	Releases Releases
	memo     *Memo
	// supplied is set once this process has planned a change to what nodes offer.
	supplied atomic.Bool
	// peers check the provider's other connections. exclude_nodes may name the nodes of any.
	peers []*Checker

	// read takes a new view.
	read   func(ctx context.Context, namespaces []string) (*inventory.Inventory, error)
	viewMu sync.Mutex
	view   view
}

// New makes no request yet.
func New(client *kube.Client, reader *inventory.Reader, options model.Options, memo *Memo) *Checker {
	c := &Checker{client: client, reader: reader, Options: options, Placer: capacity.NewPlacer(options), memo: memo}
	c.read = c.readInventory
	c.ledger = capacity.NewLedger(options, func(ctx context.Context) (*model.Snapshot, error) { return c.snapshot(ctx, time.Time{}) })
	return c
}

// AddPeer tells two checkers of each other's nodes.
func (c *Checker) AddPeer(other *Checker) {
	c.peers = append(c.peers, other)
	other.peers = append(other.peers, c)
}

// Policy is what one resource asks of the check.
type Policy struct {
	Mode model.Mode
	// Warn shows the user what the mode lets pass.
	Warn func(summary, detail string)
}

// view is the latest look at the cluster.
type view struct {
	*inventory.Inventory
	startedAt, expiresAt time.Time
	took                 time.Duration
	// namespaces are those that claims have named, which is all that a tenant can see.
	namespaces []string
}

// includeNamespace makes later looks cover a namespace, and reports whether the last one missed it.
func (c *Checker) includeNamespace(namespace string) (missed bool) {
	c.viewMu.Lock()
	defer c.viewMu.Unlock()
	if namespace == "" || slices.Contains(c.view.namespaces, namespace) {
		return false
	}
	c.view.namespaces = append(c.view.namespaces, namespace)
	missed = c.view.Inventory != nil && !c.view.Covers(namespace)
	if missed {
		c.view.expiresAt = time.Time{}
	}
	return missed
}

// snapshot returns a recent snapshot that was begun no earlier than since.
func (c *Checker) snapshot(ctx context.Context, since time.Time) (*model.Snapshot, error) {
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

// snapshotTime is how long the latest look took.
func (c *Checker) snapshotTime() time.Duration {
	c.viewMu.Lock()
	defer c.viewMu.Unlock()
	return c.view.took
}

func (c *Checker) readInventory(ctx context.Context, namespaces []string) (*inventory.Inventory, error) {
	read := c.reader.Read
	if !c.client.Applying() {
		read = c.reader.Shared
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
func (c *Checker) unknownNodes(ctx context.Context, seen *inventory.Inventory) (string, error) {
	if len(c.Options.Exclude) == 0 || seen.NodesHidden {
		return "", nil
	}
	nodes := seen.NodeNames()
	for _, peer := range c.peers {
		if capacity.ExplainUnknownNodes(c.Options.Exclude, nodes) == "" {
			break
		}
		supply, err := peer.reader.Supply(ctx)
		if err != nil {
			return "", fmt.Errorf("looking for the nodes of exclude_nodes in the provider's other clusters: %w", err)
		}
		nodes = append(nodes, supply.NodeNames()...)
	}
	return capacity.ExplainUnknownNodes(c.Options.Exclude, nodes), nil
}
