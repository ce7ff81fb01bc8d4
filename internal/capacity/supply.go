package capacity

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

func (w *world) applySupplies() {
	for _, s := range w.supplies {
		for _, change := range s.Nodes {
			if i, ok := w.nodeIndex[change.Node]; ok {
				w.nodes[i].apply(change)
			}
		}
		for _, name := range s.Forbid {
			delete(w.permitted, name)
		}
	}
	for _, s := range w.supplies {
		for _, name := range s.Permit {
			// Without a list all is permitted. That stays so, as later calls may add more to it.
			if w.permitted != nil {
				w.permitted[name] = true
			}
		}
	}
}

func (n *node) apply(change model.NodeSupply) {
	n.Allocatable, n.Capacity = overlaid(n.Allocatable, change.Allocatable), overlaid(n.Capacity, change.Allocatable)
	n.Labels = overlaid(n.Labels, change.Labels)
	maps.DeleteFunc(n.Labels, func(key, _ string) bool {
		value, changed := change.Labels[key]
		return changed && value == ""
	})
}

func overlaid[M ~map[K]V, K comparable, V any](under, over M) M {
	result := M{}
	maps.Copy(result, under)
	maps.Copy(result, over)
	return result
}

func includesName(names []string, name string) bool {
	return slices.Contains(names, name) || slices.Contains(names, model.AnyGPU)
}

// mayAppear reports that planned supply could bring a resource name to any node.
func (w *world) mayAppear(name string) bool {
	return slices.ContainsFunc(w.supplies, func(s model.Supply) bool { return includesName(s.Unknown, name) })
}

// lockedOut applies where this plan creates permittedHostDevices. It returns a device of the demand that
// the new list lacks so far, and the supply that creates the list. A later call may yet add the device.
func (w *world) lockedOut(d model.Demand) (name, source string) {
	first := slices.IndexFunc(w.supplies, func(s model.Supply) bool { return len(s.Permit) > 0 })
	if !d.Passthrough || w.permitted != nil || first < 0 {
		return "", ""
	}
	for _, name := range d.GPUs.Names() {
		permits := func(s model.Supply) bool { return slices.Contains(s.Permit, name) }
		if !w.mayAppear(name) && !slices.ContainsFunc(w.supplies, permits) {
			return name, w.supplies[first].Source
		}
	}
	return "", ""
}

// whyUncounted says why the room for a demand cannot be counted, if it cannot.
func (w *world) whyUncounted(d model.Demand) string {
	if len(w.Dynamic) == 0 && len(w.supplies) == 0 {
		return ""
	}
	for _, name := range d.GPUs.Names() {
		if w.Dynamic[name] {
			return name + " may be served through dynamic resource allocation, which the check does not count"
		}
		for _, s := range w.supplies {
			unknownOn := func(n model.NodeSupply) bool { return includesName(n.Unknown, name) && w.accepts(d, n.Node) }
			if includesName(s.Unknown, name) || slices.ContainsFunc(s.Nodes, unknownOn) {
				return fmt.Sprintf("how many %s there will be is not known until %s is applied", name, s.Source)
			}
		}
	}
	return ""
}

// accepts reports whether a node passes the filter, or has yet to join the cluster.
func (w *world) accepts(d model.Demand, name string) bool {
	node, ok := w.nodeIndex[name]
	if ok {
		_, ok = slices.BinarySearch(w.filter(d).nodes, node)
		return ok
	}
	return true
}

// CheckSupply is the live check before a change of supply is made: it reports
// the pods that still use what the change takes away, or "" if there are none.
func CheckSupply(s *model.Snapshot, supply model.Supply) string {
	detail, _ := newUsers(s).conflict(supply, func(*model.Holder) bool { return true })
	return detail
}

// users indexes a snapshot for the question of who uses a node's GPUs.
type users struct {
	allocatable map[string]model.Resources
	holders     map[string][]*model.Holder
	holding     map[model.ID]bool
}

func newUsers(s *model.Snapshot) users {
	u := users{map[string]model.Resources{}, map[string][]*model.Holder{}, map[model.ID]bool{}}
	for _, n := range s.Nodes {
		u.allocatable[n.Name] = n.Allocatable
	}
	for i, h := range s.Holders {
		u.holders[h.Node] = append(u.holders[h.Node], &s.Holders[i])
		u.holding[h.ID] = true
	}
	return u
}

// conflict describes the GPUs that a supply takes from pods that stay.
func (u users) conflict(s model.Supply, stays func(*model.Holder) bool) (detail string, holders []*model.Holder) {
	var lines []string
	for _, change := range s.Nodes {
		staying := slices.DeleteFunc(slices.Clone(u.holders[change.Node]), func(h *model.Holder) bool { return !stays(h) })
		used := model.Resources{}
		for _, h := range staying {
			for name, n := range h.Demand.GPUs {
				used[name] += n
			}
		}
		for _, name := range used.Names() {
			left, changed := change.Allocatable[name]
			shrinks := changed && left < used[name] && (u.allocatable[change.Node] == nil || left < u.allocatable[change.Node][name])
			if !shrinks && !includesName(change.Idle, name) {
				continue
			}
			using := slices.DeleteFunc(slices.Clone(staying), func(h *model.Holder) bool { return h.Demand.GPUs[name] == 0 })
			lines = append(lines, fmt.Sprintf("  %s  %d × %s in use by %s", change.Node, used[name], name, describeHolders(using, name, "")))
			holders = append(holders, using...)
		}
	}
	if len(lines) == 0 {
		return "", nil
	}
	if extra := len(lines) - mostRows; extra > 0 {
		lines = append(lines[:mostRows], fmt.Sprintf("  and %d more", extra))
	}
	return fmt.Sprintf("%s would take away GPUs that are in use.\n\n%s", s.Source, strings.Join(lines, "\n")), holders
}
