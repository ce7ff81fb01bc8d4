package lifecycle

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// What the plans of VMs, pools and jobs have in common.

// PlanOwner requires the provider to have an owner, and plans the model's.
func (p *PlanCall[M]) PlanOwner(owner *types.String) error {
	if !p.Offline {
		*owner = types.StringValue(p.Owner)
	} else if p.Changed() {
		p.KnownAfterApply("owner")
	}
	return p.RequireOwner()
}

// PlanSize lets an instance type take the place of cpu and memory, and the reverse.
func (p *PlanCall[M]) PlanSize(instanceType *types.String, cpu *types.Int64, memory *types.String) {
	p.Exclusive([]string{"instance_type"}, []string{"cpu", "memory"}, func() { *cpu, *memory = types.Int64Null(), types.StringNull() })
	p.Exclusive([]string{"cpu", "memory"}, []string{"instance_type"}, func() { *instanceType = types.StringNull() })
}

// Exclusive clears the others, which would keep their live values, if one of the chosen attributes is set. An unknown one may yet turn out null.
func (p *PlanCall[M]) Exclusive(chosen, others []string, clearOthers func()) {
	if slices.ContainsFunc(chosen, p.Given) {
		clearOthers()
		p.PlanNull(others...)
	} else if slices.ContainsFunc(chosen, p.Written) {
		p.KnownAfterApply(others...)
	}
}

// WarnOfMissing makes obstacles of a platform's errors about objects that this run may yet make, and returns the others.
// A warning of their own is not folded away among those of capacity, and shows also with the check off.
func (p *PlanCall[M]) WarnOfMissing(subject fmt.Stringer, err error) error {
	var blocking []error
	for _, each := range tfdiag.EachError(tfdiag.WithoutUnknown(p.Raw, err)) {
		switch missing, ok := errors.AsType[*workload.MissingError](each); {
		case !ok:
			blocking = append(blocking, each)
		case p.Predecessor != nil:
			p.Obstacles = append(p.Obstacles, tfdiag.Sentence(fmt.Sprintf("For %s, %v", missing.Attribute, missing.Cause)))
		case missing.Cause.Misspelt() && p.CapacityMode().Enforced():
			blocking = append(blocking, workload.Invalid(missing.Attribute,
				`%v. If the name is right and this run makes it, set capacity_check = "warn" for that run`, missing.Cause))
		default:
			cause := tfdiag.Sentence(fmt.Sprintf("For %s, %v", subject, missing.Cause))
			p.Obstacles = append(p.Obstacles, cause)
			p.Diags.AddAttributeWarning(tfdiag.PathOf(p.Raw.Type(), missing.Attribute), "No such "+missing.Attribute,
				cause+" Apply will fail there, before it writes anything, unless a resource that this one depends on has made it by then.")
		}
	}
	return errors.Join(blocking...)
}
