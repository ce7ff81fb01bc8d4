package cozystack

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// helmGrace is how long a release may keep failing before a restart is given up.
const helmGrace = 15 * time.Second

const leftHalted = "the VM may be halted for a restart, which the next apply finishes: %w"

// UpdateVM implements workload.VMPlatform.
func (p *Platform) UpdateVM(ctx context.Context, update workload.VMUpdate) (ending string, err error) {
	before, after := p.disks.Resolve(ctx, update.Before), p.disks.Resolve(ctx, update.After)
	changes := workload.VMChanges(before, after)
	m, err := p.findVM(ctx, before.Ref, before.UID)
	if err != nil {
		return "", err
	}
	if _, err := p.checkShape(ctx, changes, after); err != nil {
		return "", err
	}
	was := m.attachments()
	will := was.Changed(before, after)
	if _, err := p.disks.Prepare(ctx, before, after, was, will); err != nil {
		return "", err
	}
	pods, err := p.guests.Fresh(ctx, m.Namespace, m.release())
	if err != nil {
		return "", err
	}
	instance := platform.Guest(pods).Instance()
	// Also without a pod, as an instance that could not get one keeps its old request.
	restarts := update.Restart && after.Running

	object, err := edit(ctx, m.api, m, func(object *machine) {
		live := m.at(object)
		live.set(before, after)
		if changes.Has("data_disks") {
			live.attach(live.attachments().Changed(before, after))
		}
		if instance != "" && (restarts || len(changes.NeedRestart()) > 0) {
			platform.Annotate(&live.ObjectMeta, platform.RestartPendingAnnotation, instance)
		}
		if restarts && live.canCycle() {
			platform.Annotate(&live.ObjectMeta, platform.ResumeAnnotation, live.strategy())
			live.setStrategy(halted)
		}
	})
	if err != nil && restarts && m.canCycle() {
		return "", fmt.Errorf(leftHalted, err)
	}
	if err != nil {
		return "", err
	}
	m = m.at(object)
	switch {
	case m.Annotations[platform.ResumeAnnotation] != "":
		ending, err = instance, p.resume(ctx, m)
	case restarts:
		ending, err = instance, p.restart(ctx, m, instance)
	}
	return ending, cmp.Or(err, p.disks.Retire(ctx, before, was, will, nil))
}

func (m stored) isInstalled() bool { return m.verdict().Status == metav1.ConditionTrue }

// canCycle reports whether halting the VM and then restoring its strategy restarts
// it. Every tenant may do that, while its service account may not ask KubeVirt.
func (m stored) canCycle() bool {
	return !m.isVirtualMachine() && (m.strategy() == always || m.strategy() == rerunOnFailure)
}

// resume starts a VM that was halted for a restart, once its guest has stopped.
func (p *Platform) resume(ctx context.Context, m stored) error {
	stopErr := p.awaitRelease(ctx, m, func(live stored, guest platform.Guest) bool { return live.isInstalled() && guest.Gone() })
	_, err := edit(ctx, m.api, m, func(object *machine) {
		if strategy := object.Annotations[platform.ResumeAnnotation]; strategy != "" {
			m.at(object).setStrategy(strategy)
			platform.Annotate(&object.ObjectMeta, platform.ResumeAnnotation, "")
		}
	})
	if err != nil {
		return fmt.Errorf(leftHalted, cmp.Or(stopErr, err))
	}
	return stopErr
}

// restart asks KubeVirt, once Helm has given it the change.
func (p *Platform) restart(ctx context.Context, m stored, instance string) error {
	if err := p.awaitRelease(ctx, m, func(live stored, _ platform.Guest) bool { return live.isInstalled() }); err != nil {
		return err
	}
	err := p.launchers.Restart(ctx, workload.Ref{Namespace: m.Namespace, Name: m.release()})
	if apierrors.IsConflict(err) && instance == "" {
		return nil // There is no instance to restart.
	}
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("the change is stored and takes effect at the next start. To restart this %s, the tenant's `use` role is needed: %w", m.api.Kind, err)
	}
	return err
}

// awaitRelease waits for something to become true of a VM, from m's version on, and fails if Helm keeps failing.
func (p *Platform) awaitRelease(ctx context.Context, m stored, done func(stored, platform.Guest) bool) error {
	pods, err := p.guests.Watch(ctx, m.Namespace)
	if err != nil {
		return err
	}
	written, healthyAt := write[machineSpec]{stored: m.machine}, time.Now()
	return m.api.Follow(ctx, m.Namespace, m.Name, m.UID, func(live *machine) (bool, error) {
		if written.compare(live) < 0 {
			return false, nil
		}
		if verdict := live.verdict(); verdict.Status != metav1.ConditionFalse {
			healthyAt = time.Now()
		} else if time.Since(healthyAt) > helmGrace {
			return false, fmt.Errorf("the VM was not restarted: %s", verdict.Message)
		}
		return done(m.at(live), pods.ControlledBy(m.release())), nil
	}, pods)
}
