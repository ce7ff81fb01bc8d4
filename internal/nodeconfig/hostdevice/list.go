package hostdevice

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// ErrNoKubeVirt means that the cluster has no object that could hold the list.
var ErrNoKubeVirt = errors.New("the cluster has no KubeVirt object, whose permittedHostDevices would hold the entry. Install KubeVirt first")

const hyperConverged = "HyperConverged"

// holders can own the list. HyperConverged comes first, as its operator reverts edits of the KubeVirt object.
var holders = []kube.Resource{
	{Group: "hco.kubevirt.io", Version: "v1", Plural: "hyperconvergeds", Kind: hyperConverged},
	{Group: "hco.kubevirt.io", Version: "v1beta1", Plural: "hyperconvergeds", Kind: hyperConverged},
	launcher.KubeVirts,
}

// entry has the fields of both kinds of holder. It is part of a stored format.
type entry struct {
	PCIVendorSelector string `json:"pciVendorSelector,omitempty"`
	PCIDeviceSelector string `json:"pciDeviceSelector,omitempty"`
	MDevNameSelector  string `json:"mdevNameSelector,omitempty"`
	ResourceName      string `json:"resourceName"`
	External          bool   `json:"externalResourceProvider,omitempty"`
	Disabled          bool   `json:"disabled,omitempty"`
	// others is a JSON object of the fields that a newer API adds, or empty. As a string it keeps entries comparable.
	others string
}

// plainEntry is an entry without its JSON methods.
type plainEntry entry

// UnmarshalJSON implements json.Unmarshaler.
func (e *entry) UnmarshalJSON(data []byte) (err error) {
	if err := json.Unmarshal(data, (*plainEntry)(e)); err != nil {
		return err
	}
	e.others, err = fieldsBut(data,
		"pciVendorSelector", "pciDeviceSelector", "mdevNameSelector", "resourceName", "externalResourceProvider", "disabled")
	return err
}

// MarshalJSON implements json.Marshaler.
func (e entry) MarshalJSON() ([]byte, error) {
	data, err := json.Marshal(plainEntry(e))
	if err != nil || e.others == "" {
		return data, err
	}
	return jsonpatch.MergePatch(data, []byte(e.others))
}

// fieldsBut returns a JSON object less some fields, or "" if it has no others.
func fieldsBut(object []byte, names ...string) (string, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(object, &fields); err != nil {
		return "", err
	}
	for _, name := range names {
		delete(fields, name)
	}
	if len(fields) == 0 {
		return "", nil
	}
	rest, err := json.Marshal(fields)
	return string(rest), err
}

func (e entry) device() Device {
	return Device{ResourceName: e.ResourceName, PCIID: cmp.Or(e.PCIVendorSelector, e.PCIDeviceSelector), MDevName: e.MDevNameSelector, External: e.External}
}

type list struct {
	PCI      []entry `json:"pciHostDevices,omitempty"`
	Mediated []entry `json:"mediatedDevices,omitempty"`
	// The two holders call the USB devices differently. We only count them.
	USB      []entry `json:"usb,omitempty"`
	USBHosts []entry `json:"usbHostDevices,omitempty"`
	// otherKinds is 1 if the list has kinds of device that a newer API adds.
	otherKinds int
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *list) UnmarshalJSON(data []byte) error {
	type plainList list
	others, err := fieldsBut(data, "pciHostDevices", "mediatedDevices", "usb", "usbHostDevices")
	l.otherKinds = min(len(others), 1)
	return errors.Join(err, json.Unmarshal(data, (*plainList)(l)))
}

// entries returns the PCI and mediated entries. The list may be nil.
func (l *list) entries() []entry {
	if l == nil {
		return nil
	}
	return slices.Concat(l.PCI, l.Mediated)
}

// find returns the entry of a resource name. Of several, it prefers the one with the same selector.
func (l *list) find(like Device) (found entry, ok bool) {
	for _, e := range l.entries() {
		if e.ResourceName == like.ResourceName && (!ok || e.device().Selector() == like.Selector()) {
			found, ok = e, true
		}
	}
	return found, ok
}

// replace puts one entry in another's place, where it keeps the fields that we do not know. Either may be nil.
func (l *list) replace(old, with *entry) {
	for _, kind := range []struct {
		entries *[]entry
		takes   bool
	}{{&l.PCI, with != nil && with.MDevNameSelector == ""}, {&l.Mediated, with != nil && with.MDevNameSelector != ""}} {
		i := slices.IndexFunc(*kind.entries, func(e entry) bool { return old != nil && e == *old })
		switch {
		case i >= 0 && kind.takes:
			(*kind.entries)[i] = *with
			(*kind.entries)[i].others = old.others
		case i >= 0:
			*kind.entries = slices.Delete(*kind.entries, i, i+1)
		case kind.takes:
			*kind.entries = append(*kind.entries, *with)
		}
	}
}

func (l *list) size() int {
	return len(l.PCI) + len(l.Mediated) + len(l.USB) + len(l.USBHosts) + l.otherKinds
}

type section struct {
	// Permitted is nil while every device is allowed. An empty list allows none.
	Permitted *list `json:"permittedHostDevices,omitempty"`
}

type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		section
		Configuration  section `json:"configuration,omitzero"`
		Virtualization section `json:"virtualization,omitzero"`
	} `json:"spec"`
	Status struct {
		ObservedKubeVirtVersion string `json:"observedKubeVirtVersion,omitempty"`
	} `json:"status"`
}

// holder is the object that owns the list.
type holder struct {
	*object
	resource kube.Resource
}

func (h holder) String() string { return fmt.Sprintf("%s %s/%s", h.resource.Kind, h.Namespace, h.Name) }

func (h holder) section() *section {
	switch {
	case h.resource.Kind != hyperConverged:
		return &h.Spec.Configuration
	case h.resource.Version == "v1":
		return &h.Spec.Virtualization
	default:
		return &h.Spec.section
	}
}

func (h holder) list() *list { return h.section().Permitted }

func (h holder) entryFor(d Device) *entry {
	e := &entry{PCIVendorSelector: d.PCIID, MDevNameSelector: d.MDevName, ResourceName: d.ResourceName, External: d.External}
	if h.resource.Kind == hyperConverged {
		e.PCIVendorSelector, e.PCIDeviceSelector = "", d.PCIID
	}
	return e
}

func (d *Devices) holder(ctx context.Context) (holder, error) {
	return d.held.GetUnlessApplying(ctx, d.cluster.Client, func(ctx context.Context) (holder, error) {
		for _, resource := range holders {
			served, err := d.cluster.Client.ServesVersion(ctx, resource)
			var all []*object
			if served {
				all, err = kube.For[*object](d.cluster.Client, resource).List(ctx, "", kube.Selector{})
			}
			if err != nil && !kube.IsUnserved(err) {
				return holder{}, fmt.Errorf("looking for the %s object: %w", resource.Kind, err)
			}
			if len(all) > 0 {
				// Of several KubeVirt objects, only one is deployed.
				i := slices.IndexFunc(all, func(o *object) bool { return o.Status.ObservedKubeVirtVersion != "" })
				return holder{object: all[max(i, 0)], resource: resource}, nil
			}
		}
		return holder{}, ErrNoKubeVirt
	})
}

// recordAnnotation holds the holder's records.
const recordAnnotation = workload.Domain + "host-devices"

// records is a stored format.
type records struct {
	// Unrestricted says that there was no list before our first entry.
	Unrestricted bool `json:"unrestricted,omitempty"`
	// Entries has, by resource name, the entry that was found, or nil if there was none.
	Entries map[string]nodeconfig.Record[*entry] `json:"entries"`
}

func (h holder) records() records {
	r, _ := nodeconfig.ReadAnnotation[records](h, recordAnnotation)
	if r.Entries == nil {
		r.Entries = map[string]nodeconfig.Record[*entry]{}
	}
	return r
}

// Selector is the same for all spellings of one kind of device.
func (d Device) Selector() string {
	// KubeVirt compares mediated types with underscores for spaces.
	return cmp.Or(strings.ToLower(d.PCIID), strings.ReplaceAll(strings.TrimSpace(d.MDevName), " ", "_"))
}
