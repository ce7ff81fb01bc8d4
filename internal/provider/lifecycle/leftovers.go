package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// A destroy that is cut short can leave parts of a VM or pool after its object has gone. The resource
// then stays in the state, as nothing else knows of them: a destroy deletes them, and an update makes
// the object again around them. A replacement would not do for that, as it would delete a boot disk.

// leftoversKey marks such a resource in its private state.
const leftoversKey = "remains"

// leftoversError is what a read returns in place of workload.ErrGone. It names the parts.
type leftoversError []string

func (e leftoversError) Error() string { return "it is gone, and has left " + strings.Join(e, " and ") }

// CheckLeftovers passes on the error of a read, unless the object is gone and parts of it are not.
func CheckLeftovers[W any](ctx context.Context, platform workload.Platform, last W, readErr error) error {
	finder, ok := platform.(workload.LeftoverFinder[W])
	if !ok || !errors.Is(readErr, workload.ErrGone) {
		return readErr
	}
	switch parts, err := finder.Leftovers(ctx, last); {
	case err != nil:
		return err
	case len(parts) > 0:
		return leftoversError(parts)
	}
	return readErr
}

// HasOnlyLeftovers reports whether the last refresh found the object gone and parts of it left.
func (c *Call) HasOnlyLeftovers(ctx context.Context) (marked bool) {
	c.LoadPrivate(ctx, leftoversKey, &marked)
	return marked
}

// recordLeftovers records what a read has found, and returns its error unless that is about leftovers.
func (c *Call) recordLeftovers(ctx context.Context, id string, readErr error) error {
	if leftovers, found := errors.AsType[leftoversError](readErr); found {
		c.StorePrivate(ctx, leftoversKey, true)
		c.Warn("Object is gone, but parts of it remain", fmt.Sprintf(
			"%s stays in the state although %v. Destroying or replacing the resource deletes what is left. "+
				"Otherwise apply makes the object again, and takes that up.", id, leftovers))
		return nil
	}
	if readErr == nil && c.HasOnlyLeftovers(ctx) {
		c.StorePrivate(ctx, leftoversKey, false)
	}
	return readErr
}

// PlanRecreate turns the plan of an update into that of a create.
func (p *PlanCall[M]) PlanRecreate(computed ...string) {
	p.Prior = nil
	p.KnownAfterApply("uid")
	p.KnownAfterApply(computed...)
}

// updateOrRecreate is the kind's update, or its create if the plan was that of PlanRecreate.
func (l *managedResource[M]) updateOrRecreate(ctx context.Context, a *ApplyCall[M]) error {
	if !a.HasOnlyLeftovers(ctx) {
		return l.kind.Update(ctx, a)
	}
	a.Prior = nil
	err := l.kind.Create(ctx, a)
	a.StorePrivate(ctx, leftoversKey, !a.Stored)
	return err
}
