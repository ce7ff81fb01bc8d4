package edits

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

// snapshot is what there is to lose.
type snapshot struct {
	// claims holds the names of the PVCs that are not on their way out.
	claims map[types.UID]string
	// vms holds the VMs of the state, by address.
	vms map[string]storedVM
	// live holds the VMs of the cluster.
	live map[types.UID]bool
}

type storedVM struct {
	UID     types.UID         `json:"uid"`
	Volumes map[string]string `json:"volume_names"`
	tainted bool
}

func (vm storedVM) has(claim string) bool {
	return slices.Contains(slices.Collect(maps.Values(vm.Volumes)), claim)
}

func (s snapshot) claimNames() []string { return slices.Sorted(maps.Values(s.claims)) }

func (s snapshot) isAttached(claim string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.vms)), func(vm storedVM) bool { return vm.has(claim) })
}

// lostSince names the PVCs that have gone, even if another has taken the name.
func (s snapshot) lostSince(before snapshot) (lost []string) {
	for uid, name := range before.claims {
		if s.claims[uid] == "" {
			lost = append(lost, name)
		}
	}
	return lost
}

func (c *chain) look() snapshot {
	s := snapshot{claims: map[types.UID]string{}, vms: map[string]storedVM{}, live: map[types.UID]bool{}}
	var claims corev1.PersistentVolumeClaimList
	c.env.List(&claims)
	for _, claim := range claims.Items {
		if !c.env.IsGarbage(&claim) {
			s.claims[claim.UID] = claim.Name
		}
	}
	vms := &unstructured.UnstructuredList{}
	vms.SetGroupVersionKind(vmKinds[c.platform])
	c.env.List(vms)
	for _, vm := range vms.Items {
		s.live[vm.GetUID()] = vm.GetDeletionTimestamp() == nil
	}
	for address, instance := range c.workspace.State().Resources {
		if strings.HasPrefix(address, "gpu_virtual_machine.") {
			vm := storedVM{tainted: instance.Tainted}
			instance.Decode(&vm)
			s.vms[address] = vm
		}
	}
	return s
}

// round is one plan and what followed it.
type round struct {
	edit *edit
	// apply is nil if the plan was refused. nextPlan is nil unless the apply succeeded.
	plan, apply, nextPlan *acctest.Result
	before, after         snapshot
}

func (r round) outcome() outcome {
	switch {
	case r.apply == nil:
		return refused
	case r.apply.ExitCode == 0:
		return applied
	case slices.ContainsFunc(r.apply.Errors, saysPlanAgain):
		return stopped
	default:
		return failed
	}
}

func saysPlanAgain(d acctest.Diagnostic) bool {
	return strings.Contains(strings.ToLower(d.String()), "plan again")
}

// results returns what the commands printed, in order.
func (r round) results() []*acctest.Result {
	all := []*acctest.Result{r.plan, r.apply, r.nextPlan}
	return slices.DeleteFunc(all, func(result *acctest.Result) bool { return result == nil })
}

func (r round) violations() []string {
	return slices.Concat(r.checkDisks(), r.checkVMs(), r.checkExpectation(), r.checkCommands())
}

func (r round) checkDisks() (violations []string) {
	for _, claim := range r.after.lostSince(r.before) {
		if r.apply == nil || !r.planNames(claim) {
			violations = append(violations, "a disk has gone that the plan did not name: "+claim)
		}
		if r.edit.config.attaches(claim) {
			violations = append(violations, "a disk has gone that a VM has as a pvc: "+claim)
		}
	}
	return violations
}

func (r round) planNames(claim string) bool {
	// Under -replace the CLIs hide the provider's warnings, and the plan shows only volume_names.
	// The manual then has the user go by delete_with_vm.
	if r.edit.forced {
		for key, volume := range r.before.vms[r.edit.vm.address()].Volumes {
			if volume == claim {
				return r.edit.vm.deletes(key)
			}
		}
	}
	return slices.ContainsFunc(r.plan.Warnings, func(d acctest.Diagnostic) bool {
		return strings.Contains(d.Summary, "will be deleted") && strings.Contains(d.Detail, strconv.Quote(claim))
	})
}

func (r round) checkVMs() (violations []string) {
	lostDisks := r.after.lostSince(r.before)
	for address, old := range r.before.vms {
		gone := r.before.live[old.UID] && !r.after.live[old.UID]
		successor := r.after.vms[address]
		// A tainted successor exists, but did not start.
		made := successor.UID != old.UID && r.after.live[successor.UID] && !successor.tainted
		switch r.plan.Actions[address] {
		case "delete":
		case "replace":
			if !made && (gone || slices.ContainsFunc(lostDisks, old.has)) {
				violations = append(violations, "a VM or its disk has gone for a successor that was not made: "+address)
			}
		default:
			if gone {
				violations = append(violations, "a VM has gone that the plan kept: "+address)
			}
		}
	}
	return violations
}

func (r round) checkExpectation() []string {
	switch {
	case r.edit.expect == refusal && r.apply != nil && r.outcome() != stopped:
		return []string{"a replacement that names something missing or taken was not refused"}
	case r.edit.expect == inPlace && r.apply != nil:
		action := r.plan.Actions[r.edit.vm.address()]
		if r.replacements() > 0 || (action != "update" && action != "import") {
			return []string{fmt.Sprintf("the plan is not an update in place: %v", r.plan.Actions)}
		}
	}
	return nil
}

func (r round) replacements() (count int) {
	for address := range r.before.vms {
		if r.plan.Actions[address] == "replace" {
			count++
		}
	}
	return count
}

// The CLI's own errors say that the provider crashed or broke the protocol, or that this test wrote bad HCL.
var cliErrors = []string{"Provider produced", "Provider returned", "Plugin did not respond", "Unsupported argument"}

func (r round) checkCommands() (violations []string) {
	if r.nextPlan != nil && r.nextPlan.ExitCode != 0 {
		violations = append(violations, "the next plan is not empty")
	}
	for _, result := range r.results() {
		for _, d := range result.Errors {
			if slices.ContainsFunc(cliErrors, func(text string) bool { return strings.Contains(d.Summary, text) }) {
				violations = append(violations, "the CLI itself reports an error: "+d.Summary)
			}
		}
	}
	return violations
}
