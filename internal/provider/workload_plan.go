package provider

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// What the plans of VMs, pools and jobs have in common.

// planOwner requires the provider to have an owner, and plans the model's.
func (p *planCall[M]) planOwner(owner *types.String) error {
	if !p.offline {
		*owner = types.StringValue(p.owner)
	} else if p.changed() {
		p.knownAfterApply("owner")
	}
	return p.requireOwner()
}

// planSize lets an instance type take the place of cpu and memory, and the reverse.
func (p *planCall[M]) planSize(instanceType *types.String, cpu *types.Int64, memory *types.String) {
	p.exclusive([]string{"instance_type"}, []string{"cpu", "memory"}, func() { *cpu, *memory = types.Int64Null(), types.StringNull() })
	p.exclusive([]string{"cpu", "memory"}, []string{"instance_type"}, func() { *instanceType = types.StringNull() })
}

// exclusive clears the others, which would keep their live values, if one of the chosen attributes is set. An unknown one may yet turn out null.
func (p *planCall[M]) exclusive(chosen, others []string, clearOthers func()) {
	if slices.ContainsFunc(chosen, p.given) {
		clearOthers()
		p.settle(others...)
	} else if slices.ContainsFunc(chosen, p.written) {
		p.knownAfterApply(others...)
	}
}

// refuseUnsupported refuses what the user wrote among the attributes that a platform has no field for. An empty value asks for nothing.
func (c configuration) refuseUnsupported(platform string, unsupported []string) error {
	var errs []error
	for _, attribute := range unsupported {
		if c.filled(attribute) {
			errs = append(errs, workload.Invalid(attribute, "platform %s cannot honour %s. Remove it", platform, attribute))
		}
	}
	return errors.Join(errs...)
}

// warnOfMissing makes obstacles of a platform's errors about objects that this run may yet make, and returns the others.
// A warning of their own is not folded away among those of capacity, and shows also with the check off.
func (p *planCall[M]) warnOfMissing(subject fmt.Stringer, err error) error {
	var blocking []error
	for _, each := range split(withoutUnknown(p.raw, err)) {
		switch missing, ok := errors.AsType[*workload.MissingError](each); {
		case !ok:
			blocking = append(blocking, each)
		case p.predecessor != nil:
			p.obstacles = append(p.obstacles, sentence(fmt.Sprintf("For %s, %v", missing.Attribute, missing.Cause)))
		case missing.Cause.Misspelt() && p.capacityMode().Enforced():
			blocking = append(blocking, workload.Invalid(missing.Attribute,
				`%v. If the name is right and this run makes it, set capacity_check = "warn" for that run`, missing.Cause))
		default:
			cause := sentence(fmt.Sprintf("For %s, %v", subject, missing.Cause))
			p.obstacles = append(p.obstacles, cause)
			p.diags.AddAttributeWarning(pathOf(p.raw.Type(), missing.Attribute), "No such "+missing.Attribute,
				cause+" Apply will fail there, before it writes anything, unless a resource that this one depends on has made it by then.")
		}
	}
	return errors.Join(blocking...)
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}
