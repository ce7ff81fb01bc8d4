package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// The explanation of claims that would each fit without the others.

// asked sums a part of the demand over the new pods of some objects.
func (s *scenario) asked(ids []model.ID, part func(model.Demand) model.Resources) model.Resources {
	sum := model.Resources{}
	for _, id := range ids {
		fp := s.footprints[id]
		for name, n := range part(fp.start.Demand) {
			sum[name] += times(n, fp.startedPods())
		}
	}
	return sum
}

func gpusOf(d model.Demand) model.Resources     { return d.GPUs }
func requestsOf(d model.Demand) model.Resources { return d.Requests }

// askingFor splits objects into those whose new pods have a GPU name and the rest.
func (s *scenario) askingFor(name string, ids []model.ID) (asking, rest []model.ID) {
	for _, id := range ids {
		if s.footprints[id].start.Demand.GPUs[name] > 0 {
			asking = append(asking, id)
		} else {
			rest = append(rest, id)
		}
	}
	return asking, rest
}

// contenders returns the claimants of one GPU name, if those do not fit even by themselves.
// The other claimants only share nodes with them, so the message need not list them.
func (x *explainer) contenders(ids []model.ID) []model.ID {
	for _, name := range x.proof.asked(ids, gpusOf).Names() {
		asking, rest := x.proof.askingFor(name, ids)
		withdrawn := map[model.ID]footprint{}
		for _, id := range rest {
			withdrawn[id] = x.proof.footprints[id].withoutStart()
		}
		var outcome model.Outcome
		x.proof.with(withdrawn, func() { outcome = x.proof.pack(&x.budget) })
		if outcome == model.DoesNotFit {
			return asking
		}
	}
	return ids
}

func (x *explainer) explainSeveral(ids []model.ID, family []*tally) string {
	asked, lacking := x.asked(ids, gpusOf), x.lacking(ids, x.asked(ids, requestsOf).Names())
	if asked.Total() == 0 {
		return fmt.Sprintf("This plan starts at least %s, and the nodes lack the %s for all of them.",
			listOf(ids, model.ID.String), cmp.Or(lacking, "room"))
	}
	spare := func(name string) int64 { return x.freeTo(family, name) - asked[name] }
	name := slices.MinFunc(asked.Names(), func(a, b string) int { return cmp.Compare(spare(a), spare(b)) })
	asking, rest := x.askingFor(name, ids)
	lead := fmt.Sprintf("This plan needs at least %d × %s, for %s.", asked[name], name,
		listOf(asking, func(id model.ID) string { return fmt.Sprintf("%s (%d)", id, x.asked([]model.ID{id}, gpusOf)[name]) }))
	if len(rest) > 0 {
		lead += fmt.Sprintf(" It also starts %s on the same nodes.", listOf(rest, model.ID.String))
	}
	switch total := x.freeTo(family, name); {
	case total < asked[name]:
		return sentences(lead, fmt.Sprintf("Only %s free.", isAre(total)))
	case lacking != "":
		return sentences(lead, fmt.Sprintf("%s free, but the nodes lack the %s to go with them.", isAre(total), lacking))
	default:
		return sentences(lead, fmt.Sprintf("%s free, but no arrangement gives each its GPUs on one node.", isAre(total)))
	}
}

// freeTo counts a GPU name on the nodes that are open to those of a family that want it.
func (x *explainer) freeTo(family []*tally, name string) int64 {
	filters, nodes := map[*filter]bool{}, map[int]bool{}
	for _, t := range family {
		if t.amountOf(x.world.dimension(name)) > 0 && !filters[t.filter] {
			filters[t.filter] = true
			for _, node := range t.filter.nodes {
				nodes[node] = true
			}
		}
	}
	total, _ := x.free(slices.Collect(maps.Keys(nodes)), name)
	return total
}

// lacking names the resources other than GPUs that are short. It returns "" if the GPUs alone do not fit.
func (x *explainer) lacking(ids []model.ID, names []string) string {
	fitsWithout := func(names []string) bool {
		footprints := map[model.ID]footprint{}
		for _, id := range ids {
			footprints[id] = x.varied(id, func(d model.Demand) model.Demand {
				for _, name := range names {
					d = withRequest(d, name, 0)
				}
				return d
			})
		}
		return x.fitsWith(footprints, &x.budget)
	}
	if !fitsWithout(names) {
		return ""
	}
	for _, name := range slices.Clone(names) {
		if fewer := slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name }); fitsWithout(fewer) {
			names = fewer
		}
	}
	return listOf(names, func(name string) string { return strings.Replace(name, resourceCPU, "CPU", 1) })
}
