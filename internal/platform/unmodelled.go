package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// Verbatim is an object with all of its spec, also the fields that no Go type here declares.
type Verbatim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
}

// ReadVerbatim asks the server, as cached objects lack the record of who wrote them.
func ReadVerbatim(
	ctx context.Context, client *kube.Client, kind kube.Resource, namespace, name string,
) (*Verbatim, error) {
	object, err := kube.For[*Verbatim](client, kind).Get(kube.WithoutCache(ctx), namespace, name)
	return object, kube.AsWorkloadError(err)
}

// MadeHere reports whether this provider created the object.
func MadeHere(object metav1.Object) bool {
	return object.GetAnnotations()[kube.CreateTokenAnnotation] != ""
}

// Untouched reports whether only this provider and the named controllers have written the object's spec.
// Whatever else such a spec holds came from the cluster's webhooks, which would give it to a new object too.
func (v *Verbatim) Untouched(controllers ...string) bool {
	for _, entry := range v.ManagedFields {
		writesSpec := entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:spec"`)
		if writesSpec && entry.Manager != kube.FieldManager && !slices.Contains(controllers, entry.Manager) {
			return false
		}
	}
	return MadeHere(v) && len(v.ManagedFields) > 0
}

// Harmless lists the settings whose loss is none: those that an attribute describes, and defaults. Each is a
// path such as "disks[].name", which covers all below it, or a path with one value, such as "disks[].bus=virtio".
type Harmless []string

// Under returns the same paths below a parent.
func (h Harmless) Under(parent string) (paths Harmless) {
	for _, path := range h {
		paths = append(paths, parent+"."+path)
	}
	return paths
}

// Unmodelled names the settings of a live spec that a fresh one lacks, or has with another value.
// Both are anything that marshals to JSON. Each result begins with root.
func Unmodelled(root string, live, fresh any, harmless Harmless) ([]string, error) {
	liveTree, liveErr := treeOf(live)
	freshTree, freshErr := treeOf(fresh)
	if err := errors.Join(liveErr, freshErr); err != nil {
		return nil, err
	}
	return slices.Compact(harmless.compare(place{shown: root}, liveTree, freshTree)), nil
}

func treeOf(value any) (tree any, err error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	err = utiljson.Unmarshal(text, &tree)
	return tree, err
}

// place is a path as the user sees it, and as Harmless spells it.
type place struct{ shown, pattern string }

func (p place) field(name string) place {
	return place{p.shown + "." + name, strings.TrimPrefix(p.pattern+"."+name, ".")}
}

func (h Harmless) compare(at place, live, fresh any) (lost []string) {
	if live == nil || live == "" || slices.Contains(h, at.pattern) {
		return nil
	}
	switch live := live.(type) {
	case map[string]any:
		// Even an empty object can be a setting, as tpm is.
		freshFields, present := fresh.(map[string]any)
		if !present && (!h.reachesInto(at) || h.isForeignItem(at, live)) {
			return []string{at.shown}
		}
		for _, name := range slices.Sorted(maps.Keys(live)) {
			lost = append(lost, h.compare(at.field(name), live[name], freshFields[name])...)
		}
	case []any:
		freshItems, _ := fresh.([]any)
		for i, item := range live {
			lost = append(lost, h.compareItem(at, i, item, freshItems)...)
		}
	default:
		if !sameValue(live, fresh) && !slices.Contains(h, fmt.Sprintf("%s=%v", at.pattern, live)) {
			return []string{at.shown}
		}
	}
	return lost
}

// compareItem lets an item pass that any fresh one covers. Otherwise its counterpart is that of its name or position.
func (h Harmless) compareItem(list place, position int, item any, fresh []any) []string {
	name := nameOf(item)
	at := place{fmt.Sprintf("%s[%s]", list.shown, cmp.Or(name, fmt.Sprint(position))), list.pattern + "[]"}
	var counterpart any
	for i, candidate := range fresh {
		if len(h.compare(at, item, candidate)) == 0 {
			return nil
		}
		if nameOf(candidate) == name && (name != "" || i == position) {
			counterpart = candidate
		}
	}
	return h.compare(at, item, counterpart)
}

func (h Harmless) reachesInto(at place) bool {
	return at.pattern == "" || slices.ContainsFunc(h, func(path string) bool {
		return strings.HasPrefix(path, at.pattern+".")
	})
}

// isForeignItem is for a list item without a counterpart. If what it is called counts, then so does all of it.
func (h Harmless) isForeignItem(at place, item map[string]any) bool {
	isItem := strings.HasSuffix(at.pattern, "[]")
	return isItem && slices.ContainsFunc([]string{"name", "deviceName"}, func(key string) bool {
		return len(h.compare(at.field(key), item[key], nil)) > 0
	})
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// sameValue takes 8192Mi for 8Gi.
func sameValue(live, fresh any) bool {
	if live == fresh {
		return true
	}
	liveAmount, liveErr := resource.ParseQuantity(fmt.Sprint(live))
	freshAmount, freshErr := resource.ParseQuantity(fmt.Sprint(fresh))
	return liveErr == nil && freshErr == nil && liveAmount.Cmp(freshAmount) == 0
}
