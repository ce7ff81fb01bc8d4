package platform

import (
	"context"
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

type memoryStore map[string]Disk

func (s memoryStore) Find(_ context.Context, _, name string) (Disk, bool, error) {
	disk, found := s[name]
	return disk, found, nil
}

func (s memoryStore) MayOwn(context.Context, string, string) (bool, error) { return true, nil }

func (s memoryStore) Create(_ context.Context, disk Disk) error {
	s[disk.Name] = disk
	return nil
}

func (s memoryStore) Change(ctx context.Context, _, to Disk) error { return s.Create(ctx, to) }

func (s memoryStore) Delete(_ context.Context, disk Disk, _ workload.Observer) error {
	delete(s, disk.Name)
	return nil
}

// reread is a list after a round trip through a VM's object.
func reread(list Attachments) (read Attachments) {
	var object metav1.ObjectMeta
	list.WriteAnnotation(&object)
	for _, a := range list {
		read = append(read, Attachment{Disk: a.Disk, Boot: a.Boot})
	}
	return read.WithAnnotation(&object)
}

func drawDataDisks(t *rapid.T) map[string]workload.DataDisk {
	disks, size := map[string]workload.DataDisk{}, resource.MustParse("1Gi")
	for _, key := range []string{"x", "y", "z"} {
		// The last names the very disk that we would make under this key.
		forms := []workload.DataDisk{{Size: size}, {Size: size, DeleteWithVM: true}, {PVC: "theirs-" + key}, {PVC: DiskName("vm", key)}}
		if i := rapid.IntRange(-1, len(forms)-1).Draw(t, key); i >= 0 {
			disks[key] = forms[i]
		}
	}
	return disks
}

func TestDisksReadBackAndOnlyThoseToGoWithTheVMAreDeleted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		ctx, store := t.Context(), memoryStore{"theirs-x": {}, "theirs-y": {}, "theirs-z": {}}
		noUsers := func(context.Context, workload.Ref) (map[string][]string, error) { return nil, nil }
		disks, precious := Disks{Store: store, Users: noUsers}, map[string]bool{"theirs-x": true, "theirs-y": true, "theirs-z": true}
		var before workload.VM
		var was Attachments
		for range 4 {
			after := workload.VM{Ref: workload.Ref{Name: "vm"}, Owner: "me", DataDisks: drawDataDisks(t)}
			after.BootDisk.Image, after.BootDisk.Size = "os", DefaultDiskSize
			will := was.Changed(before, after)
			if was == nil {
				will = NewAttachments(after)
			}
			_, err := disks.Prepare(ctx, before, after, was, will)
			must(err)
			must(disks.Retire(ctx, before, was, will, nil))
			for key, disk := range after.DataDisks {
				if _, exists := store[DiskName("vm", key)]; exists && disk.PVC != "theirs-"+key {
					precious[DiskName("vm", key)] = !disk.DeleteWithVM
				}
			}
			before, was = after, reread(will)

			read := workload.VM{Ref: after.Ref, Owner: after.Owner}
			must(disks.Read(ctx, &read, was))
			if changes := workload.VMChanges(after, read); len(changes) > 0 {
				t.Fatalf("%v differ: %v", changes, read.DataDisks)
			}
		}
		must(disks.Retire(ctx, before, was, nil, nil))
		maps.DeleteFunc(precious, func(_ string, keep bool) bool { return !keep })
		if got, want := slices.Sorted(maps.Keys(store)), slices.Sorted(maps.Keys(precious)); !slices.Equal(got, want) {
			t.Fatalf("the disks %v are left, want %v", got, want)
		}
	})
}
