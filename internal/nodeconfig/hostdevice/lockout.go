package hostdevice

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// users is who requests which device, running or not.
type users struct {
	byDevice map[string][]user
	// hidden says why there may be more.
	hidden string
}

type user struct{ name, owner string }

// LockoutError is a first entry that would leave out devices that VMs use.
type LockoutError struct{ Detail string }

func (e *LockoutError) Error() string { return e.Detail }

// checkLockout goes by the request alone. Terraform plans resources in no fixed order, so other entries cannot count.
func (d *Devices) checkLockout(ctx context.Context, h holder, request Request) ([]workload.Notice, error) {
	all, err := d.users.GetUnlessApplying(ctx, d.cluster.Client, d.listUsers)
	if err != nil {
		return nil, err
	}
	var stranded, lines []string
	for _, name := range slices.Sorted(maps.Keys(all.byDevice)) {
		if name != request.ResourceName && !slices.Contains(request.AllowLockout, name) {
			stranded = append(stranded, fmt.Sprintf("%q", name))
			lines = append(lines, fmt.Sprintf("  %s   %s", name, abridged(all.byDevice[name])))
		}
	}
	if len(stranded) == 0 && all.hidden != "" {
		return []workload.Notice{{
			Summary: "Devices in use not checked",
			Detail: fmt.Sprintf("%s permits every device now, and will permit only the listed ones. "+
				"Whether VMs use others is not known: %v.", h, all.hidden),
		}}, nil
	}
	if len(stranded) == 0 {
		return nil, nil
	}
	return nil, &LockoutError{Detail: fmt.Sprintf(
		"%s has no permittedHostDevices, so VMs may use any device. With %s as its first entry they may use only the listed ones, "+
			"and these VMs could not start again:\n\n%s\n\n"+
			"Give each of those devices a gpu_host_device too. One resource cannot see the others at plan, so also add to this one:\n\n  allow_lockout = [%s]",
		h, request.ResourceName, strings.Join(lines, "\n"), strings.Join(stranded, ", "))}
}

// warnStranded names other people's VMs that use a device. This state's own are the capacity check's concern.
func (d *Devices) warnStranded(ctx context.Context, name string) ([]workload.Notice, error) {
	all, err := d.users.GetUnlessApplying(ctx, d.cluster.Client, d.listUsers)
	if err != nil {
		return nil, err
	}
	ours := map[string]bool{}
	for _, u := range all.byDevice[name] {
		ours[u.name] = ours[u.name] || u.owner != "" && u.owner == d.cluster.Owner
	}
	others := slices.DeleteFunc(slices.Clone(all.byDevice[name]), func(u user) bool { return ours[u.name] })
	if len(others) == 0 {
		return nil, nil
	}
	return []workload.Notice{{
		Summary: "VMs use a device that loses its entry",
		Detail:  fmt.Sprintf("While permittedHostDevices lacks %s, these VMs keep running but cannot start again: %s.", name, abridged(others)),
	}}, nil
}

func abridged(all []user) string {
	const most = 4
	var vms []string
	for _, u := range all {
		vms = append(vms, u.name)
	}
	slices.Sort(vms)
	vms = slices.Compact(vms)
	if len(vms) <= most {
		return strings.Join(vms, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(vms[:most], ", "), len(vms)-most)
}

func (u *users) add(vm kube.Object, spec *kubevirtv1.VirtualMachineInstanceSpec) {
	for name := range launcher.Devices(spec) {
		u.byDevice[name] = append(u.byDevice[name], user{name: vm.GetNamespace() + "/" + vm.GetName(), owner: vm.GetLabels()[workload.OwnerLabel]})
	}
}

// unlessHidden keeps a lack of rights from hiding what can be seen.
func (u *users) unlessHidden(err error) error {
	if apierrors.IsForbidden(err) {
		u.hidden, err = err.Error(), nil
	}
	return err
}

func (d *Devices) listUsers(ctx context.Context) (*users, error) {
	all := &users{byDevice: map[string][]user{}}
	vms, err := kube.For[*kubevirtv1.VirtualMachine](d.cluster.Client, launcher.VirtualMachines).List(ctx, "", kube.Selector{})
	if err := all.unlessHidden(err); err != nil {
		return nil, err
	}
	for _, vm := range vms {
		spec, err := d.launchers.Spec(ctx, vm)
		if err == nil {
			all.add(vm, spec)
		} else if _, cannotStart := errors.AsType[*launcher.NotFoundError](err); !cannotStart && all.unlessHidden(err) != nil {
			return nil, err
		}
	}
	// An instance may have no VM, or still run with devices that its VM has dropped.
	instances, err := kube.For[*kubevirtv1.VirtualMachineInstance](d.cluster.Client, launcher.VirtualMachineInstances).List(ctx, "", kube.Selector{})
	for _, instance := range instances {
		all.add(instance, &instance.Spec)
	}
	return all, all.unlessHidden(err)
}
