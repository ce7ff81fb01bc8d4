package gdc

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// unenforced, in platform.ResumeAnnotation, stands for a VM without a runningState.
const unenforced = "Unset"

// needStop returns the changes that the platform takes only while the VM is stopped, or else answers with a restart.
func (m *machine) needStop(before, after workload.VM) workload.Changes {
	changes := workload.VMChanges(before, after)
	stops := changes.NeedRestart()
	if !m.usesOurSecret() {
		stops = append(stops, changes.Among("cloud_init")...)
	}
	if m.Spec.AutoRestart {
		stops = append(stops, changes.Among("labels")...)
	}
	return stops
}

// UpdateVM stops the VM around an edit, as the platform refuses one while it runs.
func (p *Platform) UpdateVM(ctx context.Context, update workload.VMUpdate) (ending string, err error) {
	before, after := update.Before, update.After
	m, err := p.vms.GetByUID(ctx, before.Namespace, before.Name, before.UID)
	if err != nil {
		return "", err
	}
	stops := m.needStop(before, after)
	if len(stops) > 0 && m.Status.State == running && after.Running && !update.Restart {
		return "", workload.Invalid("update_policy", `gdc takes a change of %s only while the VM is stopped. Write "restart".`, strings.Join(stops, ", "))
	}
	was := m.attachments()
	will := was.Changed(before, after)
	if _, err := p.disks.Prepare(ctx, before, after, was, will); err != nil {
		return "", err
	}
	if err := p.writeSecret(ctx, m, before, after); err != nil {
		return "", err
	}

	if m.Status.State != stopped && (len(stops) > 0 || update.Restart || update.Placement != nil) {
		if ending, err = p.stop(ctx, m, after.Running); err != nil {
			return "", err
		}
	}
	err = p.edit(ctx, m, func(live *machine) {
		live.set(before, after)
		if update.Placement != nil {
			live.Spec.Scheduling.Affinity = update.Placement.Apply(live.Spec.Scheduling.Affinity)
		}
		switch {
		case before.Running && !after.Running:
			live.halt()
			platform.Annotate(&live.ObjectMeta, platform.ResumeAnnotation, "")
		case !before.Running && after.Running:
			live.markToResume()
		}
	})
	// Also after a refused edit, which must not leave the VM stopped.
	if err := cmp.Or(err, p.resume(ctx, m)); err != nil {
		return "", err
	}
	return ending, p.disks.Retire(ctx, before, was, will, nil)
}

// halt stops the VM, and has it remember if its power was enforced.
func (m *machine) halt() {
	if m.Spec.RunningState == running {
		platform.Annotate(&m.ObjectMeta, platform.PowerAnnotation, running)
	}
	m.Spec.RunningState = stopped
}

// markToResume has resume start the VM, with the runningState that it had before we stopped it.
func (m *machine) markToResume() {
	platform.Annotate(&m.ObjectMeta, platform.ResumeAnnotation, cmp.Or(m.Annotations[platform.PowerAnnotation], unenforced))
}

func (p *Platform) edit(ctx context.Context, m *machine, change func(*machine)) error {
	_, err := p.vms.EditByUID(ctx, m.Namespace, m.Name, m.UID, func(live *machine) error {
		change(live)
		return nil
	})
	return err
}

// stop returns once the VM can be edited, with the instance that it ended.
func (p *Platform) stop(ctx context.Context, m *machine, toResume bool) (ended string, err error) {
	pods, err := p.guests.Watch(ctx, m.Namespace)
	if err != nil {
		return "", err
	}
	ended = platform.Guest(pods.ControlledBy(m.Name)).Instance()
	if err := p.edit(ctx, m, func(live *machine) {
		if toResume && live.Spec.RunningState != stopped {
			platform.Annotate(&live.ObjectMeta, platform.ResumeAnnotation, cmp.Or(live.Spec.RunningState, unenforced))
		}
		live.halt()
	}); err != nil {
		return "", err
	}
	if err := p.vms.Follow(ctx, m.Namespace, m.Name, m.UID, func(live *machine) (bool, error) {
		return live.Spec.RunningState == stopped && live.Status.State == stopped && platform.Guest(pods.ControlledBy(m.Name)).Gone(), nil
	}, pods); err != nil {
		return "", fmt.Errorf("stopping the VM in order to change it; the next apply goes on from here: %w", err)
	}
	return ended, nil
}

// resume starts a VM that is marked for it. One whose power was not enforced is let go again once it is starting.
func (p *Platform) resume(ctx context.Context, m *machine) error {
	var state string
	if err := p.edit(ctx, m, func(live *machine) {
		state = live.Annotations[platform.ResumeAnnotation]
		if state != "" {
			live.Spec.RunningState = running
			platform.Annotate(&live.ObjectMeta, platform.PowerAnnotation, "")
			platform.Annotate(&live.ObjectMeta, platform.ResumeAnnotation, "")
		}
	}); err != nil || state != unenforced {
		return err
	}
	var reached string
	if err := p.vms.Follow(ctx, m.Namespace, m.Name, m.UID, func(live *machine) (bool, error) {
		reached = live.Status.State
		return live.Spec.RunningState == running && reached != stopped, nil
	}); err != nil {
		return fmt.Errorf("starting the VM: %w", err)
	}
	if reached == errorConfiguration {
		return nil // The start has yet to reach the guest, and would be lost.
	}
	return p.edit(ctx, m, func(live *machine) { live.Spec.RunningState = "" })
}
