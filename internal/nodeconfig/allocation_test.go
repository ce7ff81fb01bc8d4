package nodeconfig

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
)

func TestResolveAcceptsExactlyTheSplitsThatAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		total := rapid.Int64Range(1, 8).Draw(t, "total")
		count := rapid.Int64Range(0, 9)
		request := SplitRequest{Pod: rapid.Ptr(count, true).Draw(t, "pod")}
		request.VM = rapid.Ptr(count, request.Pod != nil).Draw(t, "vm")
		agrees := func(s Split) bool {
			return (request.Pod == nil || *request.Pod == s.Pod) && (request.VM == nil || *request.VM == s.VM)
		}
		var possible bool
		for pod := range total + 1 {
			possible = possible || agrees(Split{Pod: pod, VM: total - pod})
		}
		split, err := request.Resolve(total)
		if possible != (err == nil) || possible && (!agrees(split) || split.Total() != total) {
			t.Fatalf("got %+v, %v", split, err)
		}
	})
}

func TestUnoffered(t *testing.T) {
	const gpu, slice = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
	type amounts = model.Resources
	for name, c := range map[string]struct {
		capacity, allocatable, wanted amounts
		cause                         string
	}{
		"done":                   {amounts{gpu: 8}, amounts{gpu: 8}, amounts{gpu: 8}, ""},
		"one card unhealthy":     {amounts{gpu: 8}, amounts{gpu: 7}, amounts{gpu: 8}, ""},
		"plugin stopped":         {amounts{gpu: 8}, amounts{gpu: 0}, amounts{gpu: 8}, "it offers 0 × nvidia.com/gpu, not 8"},
		"the layout before":      {amounts{gpu: 2}, amounts{gpu: 2}, amounts{gpu: 8}, "it offers 2 × nvidia.com/gpu, not 8"},
		"old name still offered": {amounts{gpu: 1, slice: 7}, amounts{gpu: 1, slice: 7}, amounts{slice: 7}, "it still offers 1 × nvidia.com/gpu"},
		"old name lingering":     {amounts{gpu: 1, slice: 7}, amounts{slice: 7}, amounts{slice: 7}, ""},
		"any amount, none yet":   {amounts{}, amounts{}, amounts{gpu: AnyAmount}, "it offers no nvidia.com/gpu"},
	} {
		node := inventory.Node{
			Node:   model.Node{Capacity: c.capacity, Allocatable: c.allocatable},
			Offers: map[string]inventory.Offer{gpu: {Usage: inventory.UsagePod}, slice: {Usage: inventory.UsagePod}},
		}
		if cause := OfferMismatch(node, c.wanted, inventory.UsagePod); cause != c.cause {
			t.Errorf("%s: the cause is %q, want %q", name, cause, c.cause)
		}
	}
}
