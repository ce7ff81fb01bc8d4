package capacity

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/binpack"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// explainer words one refusal.
type explainer struct {
	// scenario is what the message shows. proof is the scenario that was proven not to fit.
	*scenario
	proof   *scenario
	subject model.ID
	takers  map[*model.Waiting]model.ID
	// rebuild makes the scenario again in another world.
	rebuild  func(*world) *scenario
	planning bool
	// budget pays for checking the suggestions.
	budget binpack.Budget
}

// explain also returns the subject's GPU name if the cluster does not know it.
func (x *explainer) explain() (detail, gpu string) {
	x.budget = binpack.Budget{Left: solveSteps}
	var id model.ID
	key, over := x.proof.overQuota()
	switch {
	case len(x.proof.impossible) > 0:
		id = x.pickSubject(sortedIDs(x.proof.impossible))
		detail = x.explainImpossible(id)
	case over:
		id, detail = x.explainQuota(key)
	default:
		id, detail = x.explainShortage()
	}
	start := x.footprints[id].start
	if start == nil {
		return detail, ""
	}
	unknown := x.world.unknownName(start.Demand)
	if unknown != "" {
		detail = x.world.misspelt(x.needs(id), unknown)
		if id == x.subject {
			gpu = unknown
		}
	}
	_, above := x.world.aboveQuota(&start.Demand)
	if x.planning && x.world.suppliable(start.Demand) && (unknown != "" || !over && !above) {
		detail = paragraphs(detail, supplyAdvice)
	}
	return detail, gpu
}

// pickSubject returns the object that the message is about: that of the current call, if it is among ids.
func (x *explainer) pickSubject(ids []model.ID) model.ID {
	if len(ids) == 0 || slices.Contains(ids, x.subject) {
		return x.subject
	}
	return ids[len(ids)-1]
}

func (x *explainer) needs(id model.ID) string {
	fp := x.footprints[id]
	switch each := describe(fp.start.Demand); {
	case id.Kind == model.KindPool && len(fp.stay) > 0:
		return fmt.Sprintf("Pool %s needs %s, each with %s on one host.", id, counted(fp.startedPods(), "more node"), each)
	case id.Kind == model.KindPool:
		return fmt.Sprintf("Pool %s needs %s, each with %s on one host.", id, counted(fp.startedPods(), "node"), each)
	case id.Kind == model.KindJob:
		return fmt.Sprintf("Each pod of job %s needs %s on one node.", id, each)
	default:
		return fmt.Sprintf("%s needs %s on one node.", id, each)
	}
}

func (x *explainer) explainImpossible(id model.ID) string {
	d := x.footprints[id].start.Demand
	if name := x.world.forbidden(d); name != "" {
		permitted := "no device"
		if len(x.world.permitted) > 0 {
			permitted = "only " + listOf(slices.Sorted(maps.Keys(x.world.permitted)), itself)
		}
		return paragraphs(
			sentences(x.needs(id), fmt.Sprintf("It can never start: KubeVirt does not permit %s. Its permittedHostDevices lists %s.", name, permitted)),
			"Permit the device with a gpu_host_device resource, or ask the cluster's administrator to.")
	}
	if key, above := x.world.aboveQuota(&d); above {
		return sentences(x.needs(id), fmt.Sprintf("It can never start: it counts as %s of %s, and ResourceQuota %s/%s allows %s.",
			quantity(key.name, quotaUsage(&d, key.name)), key.name,
			key.quota.Namespace, key.quota.Name, quantity(key.name, key.hard())))
	}
	return paragraphs(sentences(x.needs(id), x.whyNever(d)), x.picture(d))
}

func (x *explainer) explainQuota(key quotaKey) (model.ID, string) {
	var ids []model.ID
	var asked int64
	asks := map[model.ID]int64{}
	for _, id := range sortedIDs(x.footprints) {
		fp := x.footprints[id]
		if fp.start == nil || x.world.charge(key, &fp.start.Demand) == 0 {
			continue
		}
		asks[id] = times(quotaUsage(&fp.start.Demand, key.name), max(1, fp.startedPods()))
		ids, asked = append(ids, id), asked+asks[id]
	}
	id := x.pickSubject(ids)
	amount := func(n int64) string { return quantity(key.name, n) }
	who := fmt.Sprintf("%s needs %s of %s.", id, amount(asked), key.name)
	if len(ids) > 1 {
		who = fmt.Sprintf("This plan needs at least %s of %s, for %s.", amount(asked), key.name,
			listOf(ids, func(id model.ID) string { return fmt.Sprintf("%s (%s)", id, amount(asks[id])) }))
	}
	others := max(0, x.used(key)-asked)
	limit := fmt.Sprintf("ResourceQuota %s/%s allows %s, and other work counts for %s, which leaves %s.",
		key.quota.Namespace, key.quota.Name, amount(key.hard()), amount(others), amount(max(0, key.hard()-others)))
	if others == 0 {
		limit = fmt.Sprintf("ResourceQuota %s/%s allows only %s.", key.quota.Namespace, key.quota.Name, amount(key.hard()))
	}
	return id, paragraphs(sentences(who, limit), x.suggest(id, len(ids) > 1))
}

func (x *explainer) explainShortage() (model.ID, string) {
	family := x.proof.refuted
	ids := x.proof.claimants(family, true)
	// A claim that would not fit even by itself is simpler to explain.
	if alone := slices.DeleteFunc(slices.Clone(ids), x.fitsAlone); len(alone) > 0 {
		ids = []model.ID{x.pickSubject(alone)}
	} else {
		ids = x.contenders(ids)
	}
	id := x.pickSubject(ids)
	if x.footprints[id].start == nil {
		return id, "Work that is already waiting does not fit beside what this plan leaves running."
	}
	d := x.footprints[id].start.Demand
	var lead string
	switch {
	case len(ids) > 1:
		lead = x.explainSeveral(ids, family)
	case !x.world.canEverHold(d):
		lead = sentences(x.needs(id), x.whyNever(d))
	default:
		lead = sentences(x.needs(id), x.whyNotNow(id))
	}
	if len(ids) > 1 || x.fitsAlone(id) {
		lead = sentences(lead, x.earlierClaims(family))
	}
	return id, paragraphs(lead, x.picture(d), x.suggest(id, len(ids) > 1))
}

func (x *explainer) fitsAlone(id model.ID) bool {
	fp := x.proof.footprints[id]
	return x.proof.room.slots(x.world.shape(fp.start.Demand), fp.startedPods()) >= fp.startedPods()
}

// whyNever says why no node could run the pod even if it were empty.
func (x *explainer) whyNever(d model.Demand) string {
	f, need := x.world.filter(d), d.Need()
	nodes := slices.Clone(x.world.nodes)
	for _, name := range d.GPUs.Names() {
		nodes = slices.DeleteFunc(nodes, func(n node) bool { return n.Capacity[name] <= 0 && n.Allocatable[name] <= 0 })
		if len(nodes) == 0 {
			return "It can never fit: no node offers " + listOf(d.GPUs.Names(), itself) + "."
		}
	}
	nodes = slices.DeleteFunc(nodes, func(n node) bool { return f.mismatch(&n).cause != noCause })
	if len(nodes) == 0 {
		return "It can never fit: every node that could hold it is ruled out by a node selector, an affinity or a taint."
	}
	for _, name := range slices.Concat(d.GPUs.Names(), need.Names()) {
		var most, mostHealthy int64
		for _, n := range nodes {
			most, mostHealthy = max(most, n.Capacity[name]), max(mostHealthy, n.Allocatable[name])
		}
		switch {
		case mostHealthy >= need[name]:
			nodes = slices.DeleteFunc(nodes, func(n node) bool { return n.Allocatable[name] < need[name] })
		case d.GPUs[name] == 0:
			return fmt.Sprintf("It can never fit: its pod needs %s, and no such node has more than %s.", amountOf(name, need[name]), quantity(name, mostHealthy))
		case most >= need[name]:
			return fmt.Sprintf("Some are unhealthy, and no node has more than %d that work.", mostHealthy)
		default:
			return fmt.Sprintf("It can never fit: no node that it may use has more than %d.", max(most, mostHealthy))
		}
	}
	return ""
}

// free sums a GPU name over the nodes that pass the filter, and finds the most on one of them.
func (x *explainer) free(nodes []int, name string) (total, most int64) {
	column := x.room.column(x.world.dimension(name))
	for _, node := range nodes {
		total, most = total+max(0, column[node]), max(most, column[node])
	}
	return total, most
}

// whyNotNow says why a pod that the cluster could run has no room at present.
func (x *explainer) whyNotNow(id model.ID) string {
	fp, room := x.footprints[id], x.room
	d := fp.start.Demand
	shape := x.world.shape(d)
	if slots := room.slots(shape, fp.startedPods()); slots > 0 && id.Kind == model.KindPool {
		return fmt.Sprintf("There is room for %d now.", slots)
	}
	for _, name := range d.GPUs.Names() {
		switch total, most := x.free(shape.filter.nodes, name); {
		case most >= d.GPUs[name]:
		case total == 0:
			return "None is free now on a node that it can use."
		case total < d.GPUs[name]:
			return fmt.Sprintf("Only %s free now%s.", isAre(total), x.heldClause(id, name))
		default:
			return fmt.Sprintf("%s free%s, but at most %d on any one node.", isAre(total), x.heldClause(id, name), most)
		}
	}
	short := map[string]bool{}
	for _, node := range shape.nodes {
		a, lacks := room.shortage(shape, node)
		if !lacks {
			return "There would be room, but other work comes first."
		}
		if name := x.world.dimensions[a.dim]; d.GPUs[name] == 0 {
			short[amountOf(name, shape.amountOf(a.dim))] = true
		}
	}
	lacking := strings.Join(slices.Sorted(maps.Keys(short)), " or the ")
	switch {
	case lacking == "":
		return "No node that it can use has all of them free now."
	case shape.gpus == 0:
		return fmt.Sprintf("No node has the %s free now.", lacking)
	}
	return fmt.Sprintf("The nodes that have the GPUs free lack the %s that its pod needs beside them.", lacking)
}

func (x *explainer) heldClause(id model.ID, name string) string {
	var held int64
	for _, h := range x.world.live(id) {
		held += h.Demand.GPUs[name]
	}
	if held == 0 || len(x.footprints[id].stay) > 0 {
		return ""
	}
	return fmt.Sprintf(", counting the %d that it holds", held)
}

// earlierClaims names the work that has no node yet and comes before the plan's.
func (x *explainer) earlierClaims(family []*tally) string {
	var waiting, shrinking []model.ID
	var restarts []string
	for _, id := range x.proof.claimants(family, false) {
		i := slices.IndexFunc(x.world.waiting[id], func(p *model.Waiting) bool { return x.takers[p] != model.ID{} })
		switch {
		case i >= 0:
			restarts = append(restarts, fmt.Sprintf(
				"A restart gives GPUs up for a moment, and %s, which is Pending, would take those of %s.",
				id, x.takers[x.world.waiting[id][i]]))
		case x.proof.footprints[id].shrinks:
			shrinking = append(shrinking, id)
		default:
			waiting = append(waiting, id)
		}
	}
	parts := restarts[:min(len(restarts), 2)]
	if len(waiting) > 0 {
		parts = append(parts, fmt.Sprintf(
			"Room that shows as free is also promised to work that has not started yet: %s.",
			listOf(waiting, func(id model.ID) string {
				return fmt.Sprintf("%s (%d)", id, x.proof.footprints[id].gpus())
			})))
	}
	if len(shrinking) > 0 {
		parts = append(parts, fmt.Sprintf(
			"Room that shows as free must also hold the nodes that a shrinking pool keeps, whichever those are: %s.",
			listOf(shrinking, func(id model.ID) string {
				return fmt.Sprintf("%s (%d)", id, x.proof.footprints[id].gpus())
			})))
	}
	return sentences(parts...)
}

// gpus counts the GPUs of the pods that need a node.
func (fp footprint) gpus() (total int64) {
	for _, it := range fp.items {
		total += times(it.shape.gpus, it.count)
	}
	return total
}
