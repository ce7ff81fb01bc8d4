package admission

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
)

// oneNode is a cluster of one node with four GPUs. It counts how often it is listed.
type oneNode struct {
	*Checker
	mode model.Mode

	mu       sync.Mutex
	holder   *model.Holder
	failure  error
	lookTime time.Duration
	looks    int
}

var wholeNode = model.Claim{Demand: model.Demand{GPUs: model.Resources{"nvidia.com/gpu": 4}}, Hinted: true}

// newOneNode gives the GPUs to a pool of an owner, or leaves them free if the owner is empty.
func newOneNode(holderOwner string) *oneNode {
	n := &oneNode{}
	n.holdFor(holderOwner)
	n.Checker = &Checker{Placer: capacity.NewPlacer(model.Options{Owner: "us"}), memo: &Memo{}, read: n.list}
	n.mode = model.ModeError
	return n
}

func (n *oneNode) holdFor(owner string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.holder = nil
	if owner != "" {
		id := model.ID{Kind: model.KindPool, Namespace: "ml", Name: "pool"}
		n.holder = &model.Holder{ID: id, Owner: owner, Node: "a", Demand: wholeNode.Demand}
	}
}

func (n *oneNode) list(context.Context, []string) (*inventory.Inventory, error) {
	time.Sleep(n.lookTime)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.looks++
	all := model.Resources{"nvidia.com/gpu": 4, "pods": 10}
	seen := &inventory.Inventory{}
	seen.Nodes = []model.Node{{Name: "a", Ready: true, Capacity: all, Allocatable: all}}
	if n.holder != nil {
		seen.Holders, seen.Nodes[0].Used = []model.Holder{*n.holder}, n.holder.Demand.GPUs
	}
	return seen, n.failure
}

func (n *oneNode) ask(ctx context.Context, name string, claim model.Claim) (Room, error) {
	return n.FindRoom(ctx, Policy{Mode: n.mode, Warn: func(string, string) {}}, model.ID{Kind: model.KindVM, Namespace: "ml", Name: name}, claim)
}

func (n *oneNode) mustFit(t *testing.T, name string, claim model.Claim) {
	found, err := n.ask(t.Context(), name, claim)
	if err != nil || found.Outcome != model.Fits {
		t.Errorf("want room for %s, got %+v and %v", name, found, err)
	}
}

func TestWaitingForADrainSeldomLists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newOneNode("us")
		drained := n.Releases.Begin()
		quarter := model.Claim{Demand: model.Demand{GPUs: model.Resources{"nvidia.com/gpu": 1}}, Hinted: true}
		var waiting sync.WaitGroup
		for _, name := range []string{"a", "b", "c", "d"} {
			waiting.Go(func() { n.mustFit(t, name, quarter) })
			time.Sleep(3 * time.Second)
		}
		time.Sleep(10 * time.Minute)
		n.holdFor("")
		drained()
		drainedAt := time.Now()
		waiting.Wait()

		t.Logf("%d looks", n.looks)
		if n.looks > 200 {
			t.Errorf("four VMs listed the cluster %d times in ten minutes", n.looks)
		}
		if late := time.Since(drainedAt); late > roomRecheck {
			t.Errorf("the VMs noticed the end of the release after %v", late)
		}
	})
}

func TestAFailedSearchKeepsNoRoom(t *testing.T) {
	t.Run("a look fails", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			n := newOneNode("us")
			drained := n.Releases.Begin()
			time.AfterFunc(time.Second, func() {
				n.mu.Lock()
				defer n.mu.Unlock()
				n.failure = errors.New("no answer")
			})
			if _, err := n.ask(t.Context(), "failed", wholeNode); err == nil {
				t.Fatal("want an error")
			}
			n.failure = nil
			n.holdFor("")
			drained()
			n.mustFit(t, "next", wholeNode)
		})
	})
	t.Run("a check is required and cannot be made", func(t *testing.T) {
		n := newOneNode("")
		n.read = func(context.Context, []string) (*inventory.Inventory, error) {
			quota := model.Quota{Namespace: "ml", Hard: model.Resources{"requests.nvidia.com/gpu": 4}}
			return &inventory.Inventory{Snapshot: model.Snapshot{Blind: "hidden", Quotas: []model.Quota{quota}}}, nil
		}
		wholeQuota := wholeNode
		wholeQuota.Demand.Namespace = "ml"
		n.mode = model.ModeRequire
		if _, err := n.ask(t.Context(), "failed", wholeQuota); err == nil {
			t.Fatal("want an error")
		}
		n.mode = model.ModeError
		if found, err := n.ask(t.Context(), "next", wholeQuota); err != nil || found.Deferred {
			t.Errorf("the quota is still taken: %+v, %v", found, err)
		}
	})
}

func TestAFitDoesNotRestOnAnOldView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newOneNode("")
		n.lookTime = 5 * time.Second
		n.mustFit(t, "without GPUs", model.Claim{})
		n.holdFor("them")
		time.Sleep(11 * time.Second)
		if found, err := n.ask(t.Context(), "late", wholeNode); err == nil {
			t.Errorf("after %d looks, got %+v on a node that is full", n.looks, found)
		}
	})
}
