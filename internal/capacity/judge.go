package capacity

import (
	"fmt"
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// judge reports what the plan so far shows. Subject is the object of the latest call.
func (p *plan) judge(r *report, subject model.ID) {
	r.solving.Left += callSteps
	r.advising.Left += callSteps / 5
	for _, id := range p.unjudged {
		p.judgeAlone(r, id, id == subject)
	}
	p.unjudged = nil

	if r.refused {
		return
	}
	fits := p.judgeRoom(r, view{}, subject)
	if fits && p.advisory {
		fits = p.judgeRoom(r, view{advisory: true}, subject)
	}
	if !fits {
		return
	}
	p.judgeJobs(r)
	p.judgeSlack(r)
	p.judgeMaxima(r)
	if p.world.Blind != "" {
		return
	}
	fits = p.judgeShrinks(r)
	if fits && r.advising.Left > 0 {
		p.judgeOrder(r)
	}
}

// judgeAlone says what holds for an object whatever else the plan does.
func (p *plan) judgeAlone(r *report, id model.ID, current bool) {
	w, e := p.world, p.entries[id]
	if stuck := w.stuck(id); stuck != nil && e.Action == model.Keep && id.Kind != model.KindJob {
		r.warn(model.SummaryStuck+id.String(), model.SummaryStuck, fmt.Sprintf(
			"%s should be running, but cannot get its %s. This plan leaves it as it is and keeps no room for it.",
			id, describe(stuck.Demand)))
	}
	starts := e.Action == model.Start && w.startedIn(view{advisory: true, jobs: true}, id, e).start != nil
	// A pool that is only scaled keeps its GPU names, and may shrink even if they have left the cluster.
	scaled := e.Action == model.Start && e.Prior != model.ID{} && !e.rolls()
	if name := w.unknownName(e.Claim.Demand); name != "" && !starts && !scaled && e.Mode != model.ModeOff && !r.refused {
		needs := fmt.Sprintf("%s needs %s when it starts.", id, describe(e.Claim.Demand))
		detail := paragraphs(w.misspelt(needs, name), supplyAdvice)
		if !current {
			name = ""
		}
		r.refuse(e.Mode.Enforced(), detail, name)
	}
	if starts {
		w.judgeUnchecked(r, id, e)
	}
}

// judgeUnchecked reports each reason why a start is not checked, even if a packing exists.
func (w *world) judgeUnchecked(r *report, id model.ID, e *entry) {
	if name, first := w.lockedOut(e.Claim.Demand); name != "" {
		r.notChecked(e.Mode, "lockout of "+name, fmt.Sprintf(
			"%s will never start unless %s gets a gpu_host_device too: %s starts KubeVirt's permittedHostDevices, which locks out every device that it does not list. "+
				"If this configuration has one for that device, refer to it in gpus or add depends_on. Terraform then plans and applies it first.", id, name, first))
	}
	if reason := w.whyQuotaUnchecked(&e.Claim.Demand); reason != "" {
		r.objectNotChecked(e.Mode, id, reason, "")
	}
	switch d := e.Claim.Demand; {
	case w.Blind != "":
		r.objectNotChecked(e.Mode, id, w.Blind, "Only quotas and permitted devices were checked.")
	case w.whyUncounted(d) != "":
		r.objectNotChecked(e.Mode, id, w.whyUncounted(d), "")
	case d.Unmodelled != "":
		r.objectNotChecked(e.Mode, id, "it uses "+d.Unmodelled+", which the check does not model",
			"There is room for it otherwise.")
	}
}

// judgeRoom reports whether the plan fits under a view, rollouts included.
func (p *plan) judgeRoom(r *report, v view, subject model.ID) bool {
	if v.advisory && r.reported[model.SummaryDoesNotFit] {
		return false
	}
	s := p.scenario(v)
	switch s.check(&r.solving) {
	case model.DoesNotFit:
		detail, gpu := p.explain(v, s, subject)
		r.refuse(!v.advisory, detail, gpu)
		return false
	case model.NotChecked:
		r.notChecked(p.strictest, "budget",
			"The plan comes so close to filling the cluster that the search for a packing reached its limit, "+
				"having neither found one nor ruled one out. Each claim is checked again at apply.")
		return false
	case model.Fits:
	}
	return p.judgeRollouts(r, v)
}

// judgeRollouts reports whether no rollout is proven to stall.
func (p *plan) judgeRollouts(r *report, v view) bool {
	s, sure := p.scenario(v), map[model.ID]bool{}
	for _, id := range p.rolling {
		if e := p.entries[id]; e.Mode.Enforced() != v.advisory {
			switch outcome, detail := s.rollout(id, e.Claim).judge(); outcome {
			case model.DoesNotFit:
				r.refuse(!v.advisory, detail, "")
				return false
			case model.NotChecked:
				r.notChecked(e.Mode, "rollout of "+id.String(), detail)
			case model.Fits:
				sure[id] = true
			}
		}
	}
	if len(sure) < 2 {
		return true
	}
	if stalled := p.stalledTogether(v, sure); len(stalled) > 0 {
		r.notChecked(p.strictest, "rollouts", fmt.Sprintf(
			"The new nodes of the pools %s fit, but each rollout may wait for room that the old nodes of another hold, and then none finishes. "+
				"Raise max_unavailable in the rollout of one of them, or scale it down first.", listOf(stalled, model.ID.String)))
	}
	return true
}

// stalledTogether returns the pools whose rollouts may wait for each other. Judged alone, each counted on the
// others' old nodes being gone. Here all old nodes stay at first, and the pools finish one by one while any can.
func (p *plan) stalledTogether(v view, pools map[model.ID]bool) []model.ID {
	end := p.scenario(v)
	v.unrolled = true
	s, stalled := p.scenario(v), slices.Clone(p.rolling)
	for before := 0; len(stalled) != before; {
		before = len(stalled)
		stalled = slices.DeleteFunc(stalled, func(id model.ID) bool {
			old := s.set(id, end.footprints[id])
			outcome, _ := s.rollout(id, p.entries[id].Claim).judge()
			if pools[id] && outcome != model.Fits {
				s.set(id, old)
				return false
			}
			return true
		})
	}
	for _, id := range p.rolling {
		s.set(id, p.world.footprintIn(v, id, p.entries[id], p.takers))
	}
	return stalled
}

// explain words a refusal that the lower bound has proven. It shows the cluster
// as the user knows it, with the objects that no call has shown yet in place.
func (p *plan) explain(v view, proof *scenario, subject model.ID) (detail, gpu string) {
	v.unshownStay = true
	x := explainer{
		proof: proof, scenario: p.build(v), subject: subject, takers: p.takers, planning: true,
		rebuild: func(w *world) *scenario { return newPlan(w, p.entries).build(v) },
	}
	return x.explain()
}

func (p *plan) judgeJobs(r *report) {
	if !p.jobs || r.reported[model.SummaryQueued] {
		return
	}
	s := p.scenario(view{advisory: true, jobs: true})
	if s.check(&r.solving) != model.DoesNotFit {
		return
	}
	jobs := s.claimants(s.refuted, true)
	if s.refuted == nil {
		jobs = sortedIDs(s.footprints)
	}
	jobs = slices.DeleteFunc(jobs, func(id model.ID) bool {
		return id.Kind != model.KindJob || s.footprints[id].start == nil
	})
	r.warn(model.SummaryQueued, model.SummaryQueued, fmt.Sprintf(
		"Not all pods of %s can run at once beside what is running and what this plan starts. They will queue until room is free, and one that starts first delays the plan's other work.",
		listOf(jobs, model.ID.String)))
}

func (p *plan) judgeSlack(r *report) {
	if !p.slack || r.reported[model.SummaryTightMemory] {
		return
	}
	s := p.scenario(view{advisory: true, slack: true})
	if s.check(&r.solving) != model.DoesNotFit {
		return
	}
	what := "This plan"
	if ids := s.claimants(s.refuted, true); len(ids) > 0 {
		what = "The plan for " + listOf(ids, model.ID.String)
	}
	r.warn(model.SummaryTightMemory, model.SummaryTightMemory,
		what+" fits at the lowest estimate of KubeVirt's memory overhead, but not at the highest. The overhead depends on KubeVirt's version. Ask for about 1% less memory to be sure.")
}

// judgeShrinks reports whether the plan fits even with every pod of the shrinking pools in place.
func (p *plan) judgeShrinks(r *report) bool {
	const key = "shrinking pools"
	if len(p.shrinking) == 0 || p.scenario(view{advisory: true, shrunk: allSurvivors}).pack(&r.solving) == model.Fits {
		return true
	}
	if r.reported[key+string(p.strictest)] {
		return false
	}
	s := p.scenario(view{advisory: true, shrunk: noSurvivors})
	var pools []shrink
	for _, id := range p.shrinking {
		pools = append(pools, shrink{p.world.hosts(p.world.live(id)), s.footprints[id].keep})
	}
	if !s.fitsEveryChoice(pools, &r.solving) {
		r.reported[key+string(p.strictest)] = true
		r.notChecked(p.strictest, key, fmt.Sprintf(
			"This plan needs room that %s will free by shrinking. It fits if the right nodes go, but the platform chooses them. To be sure, shrink in one apply and use the room in the next.",
			listOf(p.shrinking, func(id model.ID) string { return "pool " + id.String() })))
	}
	return false
}

func (p *plan) judgeMaxima(r *report) {
	open := slices.DeleteFunc(slices.Clone(p.scaling), func(id model.ID) bool {
		return r.reported[model.SummaryAutoscaling+id.String()]
	})
	if len(open) == 0 || p.scenario(view{advisory: true, maxima: true}).check(&r.solving) == model.Fits {
		return
	}
	// Pools may share their spare room, so each maximum is judged by itself.
	for _, id := range open {
		c := p.entries[id].Claim
		fitsAt := func(s *scenario, size int) (outcome model.Outcome) {
			e := *p.entries[id]
			e.Claim.MaxReplicas = size
			r.advising.Spend(len(p.world.nodes))
			scaled := p.world.startedIn(view{advisory: true, maxima: true}, id, &e)
			s.with(map[model.ID]footprint{id: scaled}, func() { outcome = s.check(&r.solving) })
			return outcome
		}
		if r.advising.Left <= 0 || fitsAt(p.scenario(view{advisory: true}), c.MaxReplicas) != model.DoesNotFit {
			continue
		}
		s := p.build(view{advisory: true, unshownStay: true})
		least := p.entries[id].size(len(p.world.live(id)))
		most := mostThat(int64(least), int64(c.MaxReplicas), func(size int64) bool {
			return fitsAt(s, int(size)) == model.Fits
		})
		r.warn(model.SummaryAutoscaling+id.String(), model.SummaryAutoscaling, fmt.Sprintf(
			"Pool %s may scale to %s of %s each, but there is room for at most %d. Nodes beyond that will wait until room is free.",
			id, counted(c.MaxReplicas, "node"), describe(c.Demand), most))
	}
}

// mostThat returns the highest number above low and below high for which ok
// holds, or low. Once ok fails it must fail for all higher numbers.
func mostThat(low, high int64, ok func(int64) bool) int64 {
	for high-low > 1 {
		if middle := low + (high-low)/2; ok(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
