package hostdevice

import (
	"encoding/json"
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
)

func TestEachKeeperGetsItsOwnSpelling(t *testing.T) {
	const hco = `{"permittedHostDevices":{"pciHostDevices":[{"pciDeviceSelector":"10de:2330","resourceName":"a/b"}]}}`
	for i, want := range []string{
		`{"virtualization":` + hco + `}`,
		hco,
		`{"configuration":{"permittedHostDevices":{"pciHostDevices":[{"pciVendorSelector":"10de:2330","resourceName":"a/b"}]}}}`,
	} {
		h := holder{object: &object{}, resource: holders[i]}
		r, d := h.records(), &Devices{cluster: &nodeconfig.Cluster{}}
		// The entry starts as a mediated one, and must leave that list.
		mediated, pci := Device{ResourceName: "a/b", MDevName: "GRID T4-2Q"}, Device{ResourceName: "a/b", PCIID: "10de:2330"}
		for _, wanted := range []Device{mediated, pci} {
			if err := d.put(h, &r, mediated, wanted); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := json.Marshal(h.Spec); string(got) != want {
			t.Errorf("%s has the spec %s, want %s", holders[i].APIVersion(), got, want)
		}
		if found := r.Entries["a/b"].Found; found != nil || !r.Unrestricted {
			t.Errorf("%s records %+v, but there was no list", holders[i].APIVersion(), r)
		}
	}
}
