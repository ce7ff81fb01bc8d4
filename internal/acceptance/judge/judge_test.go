// Package judge_test holds the capacity check and the placer against two judges
// that share no code with them: the real kube-scheduler, and an exhaustive search.
//
// It drives the provider's Go packages and makes plain pods in place of VMs,
// which is what makes a thousand cases affordable.
package judge_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	// nodesPerCluster trades the start of a control plane against the scheduler's pass over all nodes.
	nodesPerCluster = 640
	sampleCases     = "40"
)

// TestJudge tries a sample. With GPU_JUDGE_CASES it tries that many cases, and prints the table of the capacity guide.
func TestJudge(t *testing.T) {
	asked := os.Getenv("GPU_JUDGE_CASES")
	cases, err := strconv.Atoi(cmp.Or(asked, sampleCases))
	acctest.Must(t, err)
	forTable := asked != ""
	results := newScoreboard()
	for _, batch := range batches(drawTrials(cases)) {
		t.Run(fmt.Sprintf("cases %d to %d", batch[0].id, batch[len(batch)-1].id), func(t *testing.T) {
			c := newCourt(t, batch, results)
			accepted := c.sit()
			// No check depends on this round, which only fills a column.
			if forTable {
				c.applyUnhinted(accepted)
			}
		})
	}
	results.check(t)
	if forTable {
		t.Log("\n" + results.String())
	}
}

// batches groups the trials that share a cluster.
func batches(trials []*trial) (all [][]*trial) {
	var start, nodes int
	for i, t := range trials {
		nodes += len(t.hosts)
		if nodes >= nodesPerCluster || i == len(trials)-1 {
			all = append(all, trials[start:i+1])
			start, nodes = i+1, 0
		}
	}
	return all
}

// court tries a batch of cases on one cluster.
type court struct {
	*testing.T
	cluster   *sandbox.Cluster
	inventory *inventory.Reader
	trials    []*trial
	results   scoreboard
	barriers  int
}

func newCourt(t *testing.T, trials []*trial, results scoreboard) *court {
	cluster, err := sandbox.Start(t.Context(), sandbox.Options{NoKubelet: true})
	acctest.Must(t, err)
	t.Cleanup(func() { acctest.Must(t, cluster.Stop()) })
	api, err := kube.New(cluster.Config, "")
	acctest.Must(t, err)
	return &court{T: t, cluster: cluster, inventory: inventory.New(api, launcher.New(api)), trials: trials, results: results}
}

func (c *court) sit() (accepted []*trial) {
	acctest.Must(c, c.cluster.AddNamespace(c.Context(), namespace))
	acctest.Must(c, c.cluster.AddNodes(c.Context(), gather(c.trials, (*trial).nodes)...))
	c.create(gather(c.trials, (*trial).residents))
	before := c.look()
	c.compareFilters(before)
	for _, t := range c.trials {
		if c.judgePlan(t, t.own(before)) {
			accepted = append(accepted, t)
		}
	}

	// Releases come first here. The tests with the CLIs cover their racing with creates.
	c.remove("leaves")
	after := c.look()
	c.applyPacked(accepted, after)
	return accepted
}

func gather[T any](trials []*trial, each func(*trial) []T) (all []T) {
	for _, t := range trials {
		all = append(all, each(t)...)
	}
	return all
}

func (c *court) look() model.Snapshot {
	seen, err := c.inventory.Read(c.Context())
	acctest.Must(c, err)
	return seen.Snapshot
}

func (c *court) record(t *trial, snapshot *model.Snapshot, changes ...model.Change) (outcome model.Outcome, warned bool) {
	ledger := capacity.NewLedger(model.Options{Owner: t.owner()}, func(context.Context) (*model.Snapshot, error) { return snapshot, nil })
	for _, change := range changes {
		verdict, err := ledger.Record(c.Context(), change)
		acctest.Must(c, err)
		outcome = verdict.Outcome
		warned = warned || slices.ContainsFunc(verdict.Findings, func(f model.Finding) bool { return f.Summary == model.SummaryOrder })
	}
	return outcome, warned
}

func (c *court) compareFilters(snapshot model.Snapshot) {
	bound := c.schedule("probe", gather(c.trials, (*trial).probes))
	for _, t := range c.trials {
		own := t.own(snapshot)
		// Nothing leaves during a probe, so no pod may pass for ours.
		for i := range own.Holders {
			own.Holders[i].Owner = ""
		}
		for _, pod := range t.probes() {
			outcome, _ := c.record(t, own, t.start("probe", t.probe, pod))
			s := c.results[t.family]
			if s.probes++; outcome == model.Fits {
				s.probesThatFit++
			}
			if (outcome == model.Fits) != (bound[pod.Name] != "") {
				s.disagreements++
				c.Errorf("%s: we say %q, and the scheduler chose %q", pod.Name, outcome, bound[pod.Name])
			}
		}
	}
}

func (c *court) judgePlan(t *trial, snapshot *model.Snapshot) (accepted bool) {
	s, exists := c.results[t.family], t.packingExists()
	outcome, warned := c.record(t, snapshot, t.plan()...)
	s.cases++
	switch {
	case outcome == model.NotChecked:
		s.notChecked++
		c.Errorf("case %d was not checked", t.id)
	case outcome == model.Fits && !exists:
		s.falseAcceptances++
		c.Errorf("case %d was accepted, but no packing exists", t.id)
	case outcome == model.DoesNotFit && exists:
		s.falseRefusals++
		c.Errorf("case %d was refused, but a packing exists", t.id)
	}
	if outcome == model.Fits {
		s.accepted++
		s.warned += count(warned)
		t.warned = warned
	}
	return outcome == model.Fits
}

// place does what apply does at a parallelism: it starts so many VMs together, and
// then one as each ends. Zero gives it the plan's memo. It stops at a VM that finds no room.
func (t *trial) place(snapshot *model.Snapshot, parallelism int) (pods []*corev1.Pod) {
	placer, starts := capacity.NewPlacer(model.Options{Owner: t.owner()}), t.starts()
	if parallelism == 0 {
		placer.Foresee(t.plan())
	}
	for _, coming := range starts[:min(len(starts), parallelism)] {
		placer.Expect(coming.ID, coming.Claim)
	}
	for i, change := range starts {
		found := placer.Place(snapshot, change.ID, change.Claim)
		if found.Outcome != model.Fits {
			break
		}
		pod := t.pod(t.fleet[i], "pack")
		pod.Spec.Affinity = workload.Placement{Node: found.Node, Hostnames: found.Required}.Apply(pod.Spec.Affinity)
		pods = append(pods, pod)
	}
	return pods
}

func (c *court) applyPacked(trials []*trial, snapshot model.Snapshot) {
	placed := map[*trial][]*corev1.Pod{}
	for _, t := range trials {
		own, s := t.own(snapshot), c.results[t.family]
		// Pods appear as their disks finish importing, which is not the order of placing.
		placed[t] = shuffled(t, t.place(own, 0))
		s.wholeByTens += count(len(t.place(own, 10)) == len(t.fleet))
		singly := len(t.place(own, 1)) == len(t.fleet)
		s.wholeSingly += count(singly)
		s.unwarned += count(!singly && !t.warned)
	}
	bound := c.schedule("pack", gather(trials, func(t *trial) []*corev1.Pod { return placed[t] }))
	for _, t := range trials {
		s := c.results[t.family]
		for _, pod := range placed[t] {
			s.hints++
			s.shortlisted += count(len(workload.ShortlistOf(pod.Spec.Affinity)) > 0)
			s.hintsFollowed += count(bound[pod.Name] == workload.HintOf(pod.Spec.Affinity))
		}
		whole := len(placed[t]) == len(t.fleet) && allBound(placed[t], bound)
		if s.wholePacked += count(whole); !whole {
			c.Logf("case %d did not run whole: %d of %d placed", t.id, len(placed[t]), len(t.fleet))
		}
	}
}

func (c *court) applyUnhinted(trials []*trial) {
	fleet := func(t *trial) (pods []*corev1.Pod) {
		for _, w := range t.fleet {
			pods = append(pods, t.pod(w, "plain"))
		}
		return pods
	}
	bound := c.outcomes("plain", gather(trials, fleet))
	for _, t := range trials {
		c.results[t.family].wholeUnhinted += count(allBound(fleet(t), bound))
	}
}

func allBound(pods []*corev1.Pod, bound map[string]string) bool {
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return bound[pod.Name] == "" })
}

// schedule returns the node that the scheduler gives each pod, and deletes the pods again.
func (c *court) schedule(round string, pods []*corev1.Pod) map[string]string {
	defer c.remove(round)
	return c.outcomes(round, pods)
}

func (c *court) outcomes(round string, pods []*corev1.Pod) map[string]string {
	c.catchUp()
	c.create(pods)
	return c.awaitScheduler(round, false)
}

// catchUp returns once the scheduler has seen all changes so far: it reads nodes
// and pods in order, and has bound a new pod to a new node.
func (c *court) catchUp() {
	c.barriers++
	name := fmt.Sprint("barrier", c.barriers)
	only := sandbox.GPUs{"example.com/" + name: 1}
	acctest.Must(c, c.cluster.AddNodes(c.Context(), sandbox.Node{Name: name, GPUs: only}))
	acctest.Must(c, c.cluster.AddPods(c.Context(), sandbox.Pod{Name: name, GPUs: only, Labels: map[string]string{roundLabel: name}}))
	c.awaitScheduler(name, true)
}

func (c *court) awaitScheduler(round string, mustBind bool) map[string]string {
	bound := map[string]string{}
	undecided := func(pod corev1.Pod) bool {
		return mustBind || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
	}
	acctest.Must(c, wait.PollUntilContextTimeout(c.Context(), 250*time.Millisecond, 10*time.Minute, false, func(ctx context.Context) (bool, error) {
		var unbound corev1.PodList
		err := c.cluster.Client.List(ctx, &unbound, client.MatchingLabels{roundLabel: round}, client.MatchingFields{"spec.nodeName": ""})
		return !slices.ContainsFunc(unbound.Items, undecided), err
	}))
	var pods corev1.PodList
	acctest.Must(c, c.cluster.Client.List(c.Context(), &pods, client.MatchingLabels{roundLabel: round}))
	for _, pod := range pods.Items {
		bound[pod.Name] = pod.Spec.NodeName
	}
	return bound
}

func (c *court) create(pods []*corev1.Pod) {
	c.inTens(pods, func(pod *corev1.Pod) error { return c.cluster.Client.Create(c.Context(), pod.DeepCopy()) })
}

// remove starts with the pods that have no node, which would otherwise take the room of the others.
func (c *court) remove(round string) {
	var list corev1.PodList
	acctest.Must(c, c.cluster.Client.List(c.Context(), &list, client.MatchingLabels{roundLabel: round}))
	byBinding := map[bool][]*corev1.Pod{}
	for _, pod := range list.Items {
		byBinding[pod.Spec.NodeName != ""] = append(byBinding[pod.Spec.NodeName != ""], &pod)
	}
	for _, bound := range []bool{false, true} {
		c.inTens(byBinding[bound], func(pod *corev1.Pod) error {
			return c.cluster.Client.Delete(c.Context(), pod, client.GracePeriodSeconds(0))
		})
	}
}

// inTens keeps ten requests in flight, as Terraform does.
func (c *court) inTens(pods []*corev1.Pod, request func(*corev1.Pod) error) {
	var group errgroup.Group
	group.SetLimit(10)
	for _, pod := range pods {
		group.Go(func() error { return request(pod) })
	}
	acctest.Must(c, group.Wait())
}
