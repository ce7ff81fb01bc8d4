package capacity

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

const (
	mostSuggestions = 4
	// mostTries bounds the nodes, taints and GPU names that one kind of suggestion tries.
	mostTries = 3
)

// suggest lists changes that the packer has shown to make the claims so far fit.
// Among several claims, it varies only one and names it.
func (x *explainer) suggest(id model.ID, several bool) string {
	if x.world.Blind != "" || x.footprints[id].start == nil {
		return ""
	}
	var found []string
	for _, try := range []func(model.ID) string{
		x.fewerGPUs, x.fewerNodes, x.lessMemory, x.uncordoned, x.tolerating, x.unselected, x.otherGPU,
	} {
		if suggestion := try(id); suggestion != "" && len(found) < mostSuggestions {
			found = append(found, suggestion)
		}
	}
	subject := "It"
	if several {
		if len(found) == 0 && x.fitsWith(map[model.ID]footprint{id: x.footprints[id].withoutStart()}, &x.budget) {
			return fmt.Sprintf("The others so far would fit without %s.", id)
		}
		subject = fmt.Sprintf("Beside the others so far, %s", id)
	}
	switch len(found) {
	case 0:
		return ""
	case 1, 2:
		return fmt.Sprintf("%s would fit %s.", subject, strings.Join(found, " or "))
	}
	return fmt.Sprintf("%s would fit %s, or %s.", subject, strings.Join(found[:len(found)-1], ", "), found[len(found)-1])
}

// varied is an object's footprint with another demand. That replaces all of its pods, also those that would have stayed.
func (x *explainer) varied(id model.ID, vary func(model.Demand) model.Demand) footprint {
	fp := x.footprints[id]
	c := *fp.start
	c.Demand = vary(c.Demand)
	return x.world.withStart(footprint{}, c, max(1, len(fp.stay)+fp.startedPods()))
}

func (x *explainer) fitsVaried(id model.ID, vary func(model.Demand) model.Demand) bool {
	return x.fitsWith(map[model.ID]footprint{id: x.varied(id, vary)}, &x.budget)
}

// soleGPU returns the demand's GPU name, if it has exactly one.
func (x *explainer) soleGPU(id model.ID) (string, int64) {
	gpus := x.footprints[id].start.Demand.GPUs
	if names := gpus.Names(); len(names) == 1 {
		return names[0], gpus[names[0]]
	}
	return "", 0
}

func withGPUs(name string, n int64) func(model.Demand) model.Demand {
	return func(d model.Demand) model.Demand {
		d.GPUs = model.Resources{name: n}
		return d
	}
}

func (x *explainer) fewerGPUs(id model.ID) string {
	name, asked := x.soleGPU(id)
	if most := mostThat(0, asked, func(n int64) bool { return x.fitsVaried(id, withGPUs(name, n)) }); most > 0 {
		return "with " + counted(int(most), "GPU")
	}
	return ""
}

func (x *explainer) fewerNodes(id model.ID) string {
	fp := x.footprints[id]
	most := mostThat(0, int64(fp.startedPods()), func(n int64) bool {
		return x.fitsWith(map[model.ID]footprint{id: x.world.withStart(fp.withoutStart(), *fp.start, int(n))}, &x.budget)
	})
	if most == 0 {
		return ""
	}
	return "with " + counted(len(fp.stay)+int(most), "node")
}

func (x *explainer) lessMemory(id model.ID) string {
	const gi = 1 << 30
	d := x.footprints[id].start.Demand
	// The pod requests more than the user wrote, so the suggestion is a difference and not a new size.
	whole := d.Requests[resourceMemory] / gi
	kept := mostThat(whole/4, whole, func(n int64) bool {
		return x.fitsVaried(id, func(d model.Demand) model.Demand {
			return withRequest(d, resourceMemory, d.Requests[resourceMemory]-(whole-n)*gi)
		})
	})
	if kept == whole/4 {
		return ""
	}
	return fmt.Sprintf("with %.0fGi less memory", math.Ceil(float64(whole-kept)*max(1, d.Overcommit)))
}

// blocked returns the nodes that have room for an object's pod, by what keeps it off them.
func (x *explainer) blocked(id model.ID, causes ...cause) (nodes []int, obstacles []obstacle) {
	shape := x.world.shape(x.footprints[id].start.Demand)
	for i := range x.world.nodes {
		if o := shape.filter.obstacle(&x.world.nodes[i]); slices.Contains(causes, o.cause) && x.room.holds(shape, i) {
			nodes, obstacles = append(nodes, i), append(obstacles, o)
		}
	}
	return nodes, obstacles
}

func (x *explainer) uncordoned(id model.ID) string {
	w := x.world
	nodes, obstacles := x.blocked(id, causeCordoned, causeExcluded, causeNotReady)
	for i, node := range nodes[:min(len(nodes), mostTries)] {
		snapshot, opts, name := *w.Snapshot, w.opts, w.nodes[node].Name
		snapshot.Nodes = slices.Clone(snapshot.Nodes)
		n := &snapshot.Nodes[slices.IndexFunc(snapshot.Nodes, func(n model.Node) bool { return n.Name == name })]
		var remedy string
		var lifted []string
		switch obstacles[i].cause {
		case causeExcluded:
			remedy, opts.Exclude = "out of exclude_nodes", slices.DeleteFunc(slices.Clone(opts.Exclude), func(other string) bool { return other == name })
		case causeCordoned:
			remedy, n.Cordoned, lifted = "uncordoned", false, []string{corev1.TaintNodeUnschedulable}
		default:
			remedy, n.Ready, lifted = "ready again", true, []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}
		}
		n.Taints = slices.DeleteFunc(slices.Clone(n.Taints), func(t corev1.Taint) bool { return slices.Contains(lifted, t.Key) })
		if x.rebuild(newWorld(&snapshot, opts, w.supplies)).check(&x.budget) == model.Fits {
			return fmt.Sprintf("with %s %s", name, remedy)
		}
	}
	return ""
}

// firstLabel returns the first key, among those of the obstacles of one cause, whose removal helps.
func (x *explainer) firstLabel(id model.ID, c cause, lift func(d model.Demand, key string) model.Demand) string {
	_, obstacles := x.blocked(id, c)
	keys := map[string]bool{}
	for _, o := range obstacles {
		key := o.label.key
		// The user did not write the selectors and taints of Kubernetes and KubeVirt, and should not lift them.
		if keys[key] || len(keys) == mostTries || strings.Contains(key, "kubevirt.io/") || strings.HasPrefix(key, "node.kubernetes.io/") && c == causeTaint {
			continue
		}
		keys[key] = true
		if x.fitsVaried(id, func(d model.Demand) model.Demand { return lift(d, key) }) {
			return key
		}
	}
	return ""
}

func (x *explainer) tolerating(id model.ID) string {
	if id.Kind == model.KindPool {
		return "" // A pool has no such setting.
	}
	key := x.firstLabel(id, causeTaint, func(d model.Demand, key string) model.Demand {
		d.Tolerations = append(slices.Clip(d.Tolerations), corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
		return d
	})
	if key == "" {
		return ""
	}
	return "with a toleration for " + key
}

func (x *explainer) unselected(id model.ID) string {
	key := x.firstLabel(id, causeSelector, func(d model.Demand, key string) model.Demand {
		d.NodeSelector = maps.Clone(d.NodeSelector)
		delete(d.NodeSelector, key)
		return d
	})
	if key == "" {
		return ""
	}
	return fmt.Sprintf("without %s in node_selector", key)
}

func (x *explainer) otherGPU(id model.ID) string {
	w, d := x.world, x.footprints[id].start.Demand
	asked, n := x.soleGPU(id)
	tries := 0
	for _, name := range slices.Sorted(maps.Keys(w.GPUNames)) {
		if n == 0 || name == asked || w.GPUNames[name] != d.Passthrough || tries == mostTries {
			continue
		}
		other := withGPUs(name, n)(d)
		node := x.room.best(pod{shape: w.shape(other), spread: true}, w.shape(other).nodes, false)
		if node < 0 {
			continue
		}
		tries++
		if w.whyUncounted(other) == "" && x.fitsVaried(id, withGPUs(name, n)) {
			return fmt.Sprintf("as %s (%d free on %s)", name, x.room.column(w.dimension(name))[node], w.nodes[node].Name)
		}
	}
	return ""
}

// rearranged describes a packing that has room for a stranded VM, and moves few of the movable ones.
func (x *explainer) rearranged(id model.ID, movable func(model.ID) bool) string {
	w, b := x.world, &binpack.Budget{Left: solveSteps}
	places := map[model.ID]footprint{}
	for _, holders := range x.holdersByNode() {
		for _, h := range holders {
			fp := x.footprint(h.ID)
			if h.ID.Kind == model.KindVM && len(fp.stay) == 1 && movable(h.ID) &&
				w.whyUncounted(h.Demand) == "" && len(w.shape(h.Demand).nodes) > 0 {
				places[h.ID] = fp
			}
		}
	}
	free := func(other model.ID) footprint {
		return w.withStart(footprint{}, model.Claim{Demand: places[other].stay[0].Demand}, 1)
	}
	ids := sortedIDs(places)
	for _, other := range ids {
		x.set(other, free(other))
	}
	if len(x.footprints[id].items) == 0 || x.check(b) != model.Fits {
		return ""
	}
	// The largest are pinned first, which leaves the moving to the small ones.
	slices.SortStableFunc(ids, func(a, b model.ID) int { return int(x.footprints[b].gpus() - x.footprints[a].gpus()) })
	moved := slices.DeleteFunc(ids, func(other model.ID) bool {
		x.set(other, places[other])
		if x.pack(b) == model.Fits {
			return true
		}
		x.set(other, free(other))
		return false
	})
	if len(moved) == 0 || x.pack(&binpack.Budget{Left: solveSteps}) != model.Fits {
		return ""
	}

	spots := x.assignedNodes()
	var lines []string
	for _, other := range append([]model.ID{id}, moved[:min(len(moved), mostRows)]...) {
		shape := x.footprints[other].items[0].shape
		line := fmt.Sprintf("  %s on %s", other, w.nodes[spots[shape][0]].Name)
		spots[shape] = spots[shape][1:]
		if other != id {
			line += fmt.Sprintf(" (now on %s)", places[other].stay[0].Node)
		}
		lines = append(lines, line)
	}
	if rest := len(moved) - mostRows; rest > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more moved", rest))
	}
	return paragraphs("It is stranded by where this owner's other VMs are. This packing works:", strings.Join(lines, "\n"),
		"Running VMs are never moved. To get there, stop those that move, then start them in the apply that creates this one.")
}
