package cozystack

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func drawGPUs(t *rapid.T) map[string]int64 {
	return rapid.MapOf(rapid.SampledFrom([]string{"x.io/a", "x.io/b", "x.io/c"}), rapid.Int64Range(1, 8)).Draw(t, "gpus")
}

func drawSize(t *rapid.T) size {
	if rapid.Bool().Draw(t, "typed") {
		return size{instanceType: rapid.SampledFrom([]string{"u1.large", "u1.xlarge"}).Draw(t, "type")}
	}
	return size{cpu: rapid.Int64Range(1, 256).Draw(t, "cpu"), memory: *resource.NewQuantity(rapid.Int64Range(1, 99).Draw(t, "memory")<<30, resource.BinarySI)}
}

func drawVM(t *rapid.T) workload.VM {
	s := drawSize(t)
	return workload.VM{
		Ref: workload.Ref{Name: "a"}, UID: "1", Owner: "me", GPUs: drawGPUs(t), InstanceType: s.instanceType, CPU: s.cpu, Memory: s.memory,
		CloudInit: workload.CloudInit{UserData: rapid.String().Draw(t, "cloud-init")},
		Networks:  rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 0, 2).Draw(t, "networks"),
		External:  rapid.SampledFrom([]workload.External{{}, {WholeIP: true}, {Ports: []int32{22, 80}}}).Draw(t, "external"),
		Running:   rapid.Bool().Draw(t, "running"),
	}
}

func TestAVMReadsBackAsItWasLastWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := stored{generation: rapid.SampledFrom([]generation{{virtualMachines: true}, {}, {options: true}}).Draw(t, "generation")}
		document, before := json.RawMessage(`{}`), workload.VM{}
		for range 3 {
			after := drawVM(t)
			document, _ = kube.Rewrite(document, func(object *machine) error { m.at(object).set(before, after); return nil })
			m.machine = &machine{}
			if err := json.Unmarshal(document, m.machine); err != nil {
				t.Fatal(err)
			}
			read := m.describe()
			read.Running, read.Labels = m.shouldRun(nil), nil
			if changes := workload.VMChanges(after, read); len(changes) > 0 {
				t.Fatalf("%v differ in %s", changes, document)
			}
			before = after
		}
	})
}

func TestAGroupChangesAlone(t *testing.T) {
	const theirs = `{"ephemeralStorage":"1Gi","minReplicas":"a typing error"}`
	rapid.Check(t, func(t *rapid.T) {
		g := groups{&cluster{}, rapid.SampledFrom([]generation{{virtualMachines: true}, {options: true}}).Draw(t, "generation")}
		g.Spec.NodeGroups = map[string]json.RawMessage{"theirs": []byte(theirs)}
		var before workload.Pool
		for range 3 {
			s := drawSize(t)
			after := groups{}.withDefaults(workload.Pool{
				PoolRef: workload.PoolRef{Name: "p"}, Owner: "me", GPUs: drawGPUs(t), InstanceType: s.instanceType, CPU: s.cpu, Memory: s.memory,
				Replicas: rapid.IntRange(0, 3).Draw(t, "replicas"),
			})
			if err := g.set(before, after); err != nil {
				t.Fatal(err)
			}
			read, err := g.pool(after.PoolRef)
			if changes := workload.PoolChanges(after, read); err != nil || len(changes) > 0 || string(g.Spec.NodeGroups["theirs"]) != theirs {
				t.Fatalf("%v, %v differ in %s", err, changes, g.Spec.NodeGroups)
			}
			before = after
		}
	})
}

func TestGPUsThatStayKeepTheirPlaceAndSoDoThoseOfAClass(t *testing.T) {
	got, err := kube.Rewrite([]byte(`{"gpus":[{"name":"b"},{"className":"c","count":2},{"name":"a"},{"name":"b"}]}`), func(s *shape) error {
		s.setGPUs(map[string]int64{"a": 2, "b": 1})
		return nil
	})
	if want := `{"gpus":[{"name":"b"},{"className":"c","count":2},{"name":"a"},{"name":"a"}]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
}

func TestASwappedEntryKeepsItsPlaceAndItsOtherFields(t *testing.T) {
	const spec = `{"spec":{"gpus":[{"name":%q,"tag":"x"},{"name":"b"}],"networks":[{"mac":"y","name":%q}]}}`
	got, err := kube.Rewrite(fmt.Appendf(nil, spec, "a", "blue"), func(object *machine) error {
		object.Spec.setGPUs(map[string]int64{"b": 1, "c": 1})
		stored{machine: object}.setNetworks([]string{"green"})
		return nil
	})
	if want := fmt.Sprintf(spec, "c", "green"); err != nil || string(got) != want {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
}

// From v1.0 to v1.4 discovery is the same, and only the defaults in a reply tell the keys apart.
func TestTheDiskSizeKeyFollowsTheServersDefaults(t *testing.T) {
	for md0, want := range map[string]string{`{"ephemeralStorage":"20Gi"}`: "ephemeralStorage", `{"diskSize":"20Gi"}`: "diskSize"} {
		g := groups{cluster: &cluster{Spec: clusterSpec{NodeGroups: map[string]json.RawMessage{defaultGroup: []byte(md0)}}}}
		var group map[string]any
		if err := errors.Join(g.set(workload.Pool{}, groups{}.withDefaults(workload.Pool{PoolRef: workload.PoolRef{Name: "p"}})), json.Unmarshal(g.Spec.NodeGroups["p"], &group)); err != nil {
			t.Fatal(err)
		}
		if keys := slices.Sorted(maps.Keys(group)); !slices.Equal(keys, []string{want, "instanceType", "maxReplicas", "minReplicas", "resources"}) {
			t.Errorf("beside %s the group has %v", md0, keys)
		}
	}
}
