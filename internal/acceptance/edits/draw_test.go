package edits

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

const maxVMs = 3

// Names are few, so that kept disks come back. The disk db-data of web has the same name as the disk data of web-db.
var (
	vmNames  = []string{"web", "db", "web-db", "train", "infer", "batch"}
	diskKeys = []string{"data", "logs", "db-data"}
)

// edit is one change by a user: a new configuration, and the commands that go with it.
type edit struct {
	kind
	config config
	// vm is the one that the edit is about. other is a second one, or nil.
	vm, other *machine
	// stateCommand runs before the plan.
	stateCommand []string
	importBlock  string
	// forced plans with -replace for vm.
	forced bool

	// The rest is what an edit is drawn from.
	rand   *rand.Rand
	node   string
	before snapshot
}

// draw returns a random edit that is possible in the chain's configuration.
func (c *chain) draw() *edit {
	for {
		e := c.newEdit(pick(c.rand, kinds))
		order := c.rand.Perm(len(e.config))
		e.vm = e.config[order[0]]
		if len(order) > 1 {
			e.other = e.config[order[1]]
		}
		possible := e.change(e)
		if possible {
			return e
		}
	}
}

func (c *chain) newEdit(of kind) *edit {
	e := &edit{kind: of, config: c.config.clone(), rand: c.rand, node: c.node, before: c.seen}
	// If create_before_destroy stayed, no later replacement under the same name could succeed.
	for _, m := range e.config {
		m.createFirst = false
	}
	return e
}

func (e *edit) planFlags() []string {
	if e.forced {
		return []string{"-replace=" + e.vm.address()}
	}
	return nil
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// pickKey returns "" for an empty map.
func pickKey[T any](r *rand.Rand, from map[string]T) string {
	if len(from) == 0 {
		return ""
	}
	return pick(r, slices.Sorted(maps.Keys(from)))
}

func (e *edit) oneIn(n int) bool { return e.rand.IntN(n) == 0 }

// pickFree returns a value that is not taken, or "".
func (e *edit) pickFree(values []string, taken func(string) bool) string {
	free := slices.DeleteFunc(slices.Clone(values), taken)
	if len(free) == 0 {
		return ""
	}
	return pick(e.rand, free)
}

func (e *edit) freeName() string {
	return e.pickFree(vmNames, func(name string) bool {
		return slices.ContainsFunc(e.config, func(m *machine) bool { return m.name == name })
	})
}

// attach gives a VM one more data disk, unless it has its fill.
func (e *edit) attach(to *machine, d disk) bool {
	key := e.pickFree(diskKeys, func(key string) bool { return to.disks[key] != disk{} })
	if key != "" {
		to.disks[key] = d
	}
	return key != ""
}

// claimOf returns the PVC behind a VM's disk, or behind "boot".
func (e *edit) claimOf(m *machine, key string) string { return e.before.vms[m.address()].Volumes[key] }

func (e *edit) imageDisk() disk {
	image := fmt.Sprintf("https://images.example.com/os-%08x.qcow2", e.rand.Uint32())
	return disk{image: image, gibibytes: 10, deleteWithVM: pick(e.rand, []string{"", "", "false"})}
}

func (e *edit) blankDisk() disk {
	return disk{gibibytes: 5, deleteWithVM: pick(e.rand, []string{"", "true"})}
}

// addMachine adds a VM that names nothing missing, as a new VM may wait for what is missing.
func (e *edit) addMachine(namespace, platform string) {
	e.vm = &machine{
		label: fmt.Sprintf("vm_%08x", e.rand.Uint32()), name: e.freeName(), namespace: namespace, platform: platform,
		cpu: 2, gpus: 1, boot: e.imageDisk(), disks: map[string]disk{"data": e.blankDisk()}, team: "research",
	}
	if platform != cozystack {
		e.vm.node = e.node
	}
	e.config = append(e.config, e.vm)
}
