package capacity

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

const (
	h100  = "nvidia.com/H100_94GB"
	a100  = "nvidia.com/GA100_A100_PCIE_80GB"
	owner = "ml-platform-prod"
	gi    = int64(1) << 30
)

// cluster builds a snapshot.
type cluster struct{ *model.Snapshot }

// newCluster has one node for each count, named gpu-a, gpu-b and so on.
func newCluster(gpus ...int64) cluster {
	c := cluster{&model.Snapshot{GPUNames: map[string]bool{}}}
	for i, n := range gpus {
		c.add(nodeName(i), h100, n)
	}
	return c
}

func nodeName(i int) string {
	if i < 26 {
		return fmt.Sprintf("gpu-%c", 'a'+i)
	}
	return fmt.Sprintf("gpu-z%04d", i)
}

func (c cluster) add(name, gpu string, gpus int64) *model.Node {
	offer := func() model.Resources {
		return model.Resources{gpu: gpus, "cpu": 128_000, "memory": 1024 * gi, "pods": 110}
	}
	c.GPUNames[gpu] = true
	c.Nodes = append(c.Nodes, model.Node{
		Name: name, Ready: true, Labels: map[string]string{corev1.LabelHostname: name}, Capacity: offer(), Allocatable: offer(), Used: model.Resources{},
	})
	return &c.Nodes[len(c.Nodes)-1]
}

func (c cluster) node(name string) *model.Node {
	for i := range c.Nodes {
		if c.Nodes[i].Name == name {
			return &c.Nodes[i]
		}
	}
	return nil
}

func (c cluster) run(id model.ID, itsOwner, node string, d model.Demand) cluster {
	c.Holders = append(c.Holders, model.Holder{ID: id, Owner: itsOwner, Node: node, Demand: d})
	used := c.node(node).Used
	for name, n := range d.Need() {
		used[name] += n
	}
	return c
}

func (c cluster) ours(name, node string, gpus int64) cluster {
	return c.run(vm(name), owner, node, demand(gpus))
}

func (c cluster) theirs(name, node string, gpus int64) cluster {
	return c.run(vm(name), "", node, demand(gpus))
}

// pool runs a node of the pool "p" on each of the nodes.
func (c cluster) pool(gpus int64, nodes ...string) cluster {
	for _, node := range nodes {
		c.run(pool("p"), owner, node, demand(gpus))
	}
	return c
}

func (c cluster) waiting(name, itsOwner string, gpus int64, queued bool) cluster {
	c.Waiting = append(c.Waiting, model.Waiting{ID: vm(name), Owner: itsOwner, Demand: demand(gpus), Queued: queued, Since: time.Unix(int64(len(c.Waiting)), 0)})
	return c
}

func (c cluster) quota(hard, used int64) cluster {
	const limit = "requests." + h100
	c.Quotas = append(c.Quotas, model.Quota{Namespace: "ml", Name: "team", Hard: model.Resources{limit: hard}, Used: model.Resources{limit: used}})
	return c
}

func (c cluster) with(change func(cluster)) cluster {
	change(c)
	return c
}

func (c cluster) blind() cluster {
	c.Blind, c.Nodes = "this identity may not list nodes", nil
	return c
}

func (c cluster) ledger() *Ledger {
	return NewLedger(model.Options{Owner: owner}, func(context.Context) (*model.Snapshot, error) { return c.Snapshot, nil })
}

func vm(name string) model.ID   { return model.ID{Kind: model.KindVM, Namespace: "ml", Name: name} }
func pool(name string) model.ID { return model.ID{Kind: model.KindPool, Namespace: "ml", Name: name} }

func demand(gpus int64) model.Demand {
	return model.Demand{GPUs: model.Resources{h100: gpus}, Requests: model.Resources{"cpu": 400, "memory": 16 * gi}, Namespace: "ml", Passthrough: true}
}

func claim(gpus int64) model.Claim { return model.Claim{Demand: demand(gpus), Hinted: true} }

func create(name string, gpus int64, edits ...edit) model.Change {
	return edited(model.Change{ID: vm(name), Action: model.Start, Claim: claim(gpus)}, edits)
}

func update(name string, gpus int64, edits ...edit) model.Change {
	return edited(model.Change{ID: vm(name), Prior: vm(name), Action: model.Start, Claim: claim(gpus)}, edits)
}

func keep(name string) model.Change {
	return model.Change{ID: vm(name), Prior: vm(name), Action: model.Keep}
}
func stop(name string) model.Change {
	return model.Change{ID: vm(name), Prior: vm(name), Action: model.Stop}
}
func destroy(name string) model.Change { return model.Change{Prior: vm(name), Action: model.Destroy} }

func creates(gpus ...int64) []model.Change {
	var changes []model.Change
	for i, n := range gpus {
		changes = append(changes, create(fmt.Sprint("new-", i), n))
	}
	return changes
}

func newPool(name string, replicas int, gpus int64, edits ...edit) model.Change {
	return edited(model.Change{ID: pool(name), Action: model.Start, Claim: model.Claim{Demand: demand(gpus), Replicas: replicas}}, edits)
}

func scale(replicas int, gpus int64, edits ...edit) model.Change {
	return edited(newPool("p", replicas, gpus, func(c *model.Change) { c.Prior = c.ID }), edits)
}

func roll(replicas int, gpus int64, surge, unavailable int, edits ...edit) model.Change {
	return edited(scale(replicas, gpus, func(c *model.Change) { c.Claim.Rollout = &model.Rollout{Surge: surge, Unavailable: unavailable} }), edits)
}

func job(name string, pods int, gpus int64, edits ...edit) model.Change {
	return edited(newPool(name, pods, gpus, func(c *model.Change) { c.ID.Kind, c.Claim.Demand.Passthrough = model.KindJob, false }), edits)
}

type edit = func(*model.Change)

func edited(c model.Change, edits []edit) model.Change {
	for _, apply := range edits {
		apply(&c)
	}
	return c
}

// result is what a user would see of a run.
type result struct {
	outcome  model.Outcome
	findings []model.Finding
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func record(t fataler, l *Ledger, changes ...model.Change) (r result) {
	t.Helper()
	for _, c := range changes {
		verdict, err := l.Record(context.Background(), c)
		if err != nil {
			t.Fatalf("recording %v: %v", c.ID, err)
		}
		r.outcome, r.findings = verdict.Outcome, append(r.findings, verdict.Findings...)
	}
	return r
}

// String gives one line for each finding.
func (r result) String() string {
	var text strings.Builder
	for _, f := range r.findings {
		fmt.Fprintf(&text, "%s: %s: %s\n", map[bool]string{true: "error", false: "warning"}[f.Error], f.Summary, f.Detail)
	}
	return text.String()
}

func mustContain(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

// eachOrder calls try with every permutation of up to five changes, and with the rotations of more.
func eachOrder(changes []model.Change, try func([]model.Change)) {
	if len(changes) > 5 {
		for i := range changes {
			try(append(changes[i:len(changes):len(changes)], changes[:i]...))
		}
		return
	}
	var permute func(int)
	permute = func(from int) {
		if from == len(changes) {
			try(changes)
		}
		for i := from; i < len(changes); i++ {
			changes[from], changes[i] = changes[i], changes[from]
			permute(from + 1)
			changes[from], changes[i] = changes[i], changes[from]
		}
	}
	permute(0)
}
