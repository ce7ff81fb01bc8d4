package judge_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// trial is a cluster and a plan in plain numbers, so that the oracle needs none of the provider's code.
type trial struct {
	id     int
	family *family
	hosts  []host
	// running is what is on the hosts before the plan, and fleet what the plan starts.
	running []resident
	fleet   []want
	// probe is offered to each host in turn, to compare the filters.
	probe want
	rng   *rand.Rand
	// warned records that the plan warned of order.
	warned bool
}

type host struct {
	model, gpus, unhealthy, memoryGi, cpus int64
	zone                                   string
	cordoned, notReady                     bool
	// taint is the effect of the host's taint, if it has one.
	taint string
}

type want struct {
	name                        string
	model, gpus, memoryGi, cpus int64
	// zone is required by a node selector, and notZone ruled out by an affinity.
	zone, notZone string
	tolerant      bool
}

type resident struct {
	want
	host int
	fate fate
}

type fate int

const (
	foreign fate = iota
	kept
	destroyed
	// resized VMs are in the fleet too, with another size.
	resized
)

// family is one row of the results.
type family struct {
	name string
	// share is its number of cases in a thousand.
	share int
	build func(*trial)
	// promised says that every accepted fleet must run whole even if apply does not know the plan.
	promised bool
	// atLeast is the share of accepted fleets that must do so otherwise.
	atLeast float64
	// large says that the scheduler scores only a sample of its nodes, so each pod needs a list of hostnames.
	large bool
}

var families = []*family{
	{name: "1, 2, 4, 8 on 8 empty nodes, 75%", share: 50, promised: true, build: func(t *trial) { t.cluster(8, false).buddies(75) }},
	{name: "1, 2, 4, 8 on 8 empty nodes, 100%", share: 50, promised: true, build: func(t *trial) { t.cluster(8, false).buddies(100) }},
	{name: "1, 2, 4, 8 on 8 partly used nodes, 100%", share: 96, promised: true, build: func(t *trial) { t.cluster(8, true).buddies(100) }},
	{
		name: "1, 2, 4, 8 on 300 nodes, 100%", share: 4, promised: true, large: true,
		build: func(t *trial) { t.cluster(300, t.id%2 == 0).buddies(100) },
	},
	{name: "1 to 8 on 8 partly used nodes, 75%", share: 130, atLeast: 0.99, build: func(t *trial) { t.cluster(8, true).anySizes(75) }},
	{name: "1 to 8 on 8 partly used nodes, 90%", share: 130, atLeast: 0.95, build: func(t *trial) { t.cluster(8, true).anySizes(90) }},
	{name: "1 to 8 on 8 partly used nodes, 100%", share: 130, build: func(t *trial) { t.cluster(8, true).anySizes(100) }},
	{name: "1 to 8 with selectors, 80%", share: 100, build: func(t *trial) { t.cluster(8, true).anySizes(80).selectors() }},
	{name: "1 to 8 with uneven memory, 80%", share: 100, build: func(t *trial) { t.cluster(8, true).anySizes(80).unevenMemory() }},
	{name: "taints, two models, VMs resized and destroyed", share: 210, build: (*trial).anything},
}

// drawTrials gives each family its share of the cases, and at least one.
func drawTrials(cases int) (trials []*trial) {
	for _, f := range families {
		for range max(1, f.share*cases/1000) {
			trials = append(trials, newTrial(len(trials), f))
		}
	}
	return trials
}

func newTrial(id int, f *family) *trial {
	t := &trial{id: id, family: f, rng: rand.New(rand.NewPCG(uint64(id), 0))}
	f.build(t)
	t.rng.Shuffle(len(t.fleet), func(i, j int) { t.fleet[i], t.fleet[j] = t.fleet[j], t.fleet[i] })
	t.probe = t.fleet[0]
	return t
}

func (t *trial) between(low, high int64) int64 { return low + t.rng.Int64N(high-low+1) }
func (t *trial) oneIn(n int) bool              { return t.rng.IntN(n) == 0 }
func (t *trial) zone() string                  { return []string{"east", "west"}[t.rng.IntN(2)] }

func (t *trial) sized(gpus int64) want {
	return want{name: fmt.Sprint("t", t.id, "-vm", len(t.running)+len(t.fleet)), gpus: gpus, memoryGi: 16 * gpus, cpus: gpus}
}

// cluster makes hosts of 8 GPUs. If they are partly used, half of them have 1 to 6 taken.
func (t *trial) cluster(hosts int, partlyUsed bool) *trial {
	for i := range hosts {
		t.hosts = append(t.hosts, host{gpus: 8, memoryGi: 1024, cpus: 128, zone: t.zone()})
		if partlyUsed && t.oneIn(2) {
			t.running = append(t.running, resident{want: t.sized(t.between(1, 6)), host: i})
		}
	}
	return t
}

// load is a percentage of the GPUs that are free once the plan's releases are made.
func (t *trial) load(percent int64) (gpus int64) {
	for _, room := range t.roomAtEnd() {
		gpus += room.gpus
	}
	return gpus * percent / 100
}

// buddies cuts each host's free GPUs into powers of two, so the fleet always fits.
func (t *trial) buddies(percent int64) {
	var sizes []int64
	for _, room := range t.roomAtEnd() {
		for room.gpus > 0 {
			if size := int64(1) << t.rng.IntN(4); size <= room.gpus {
				sizes, room.gpus = append(sizes, size), room.gpus-size
			}
		}
	}
	t.rng.Shuffle(len(sizes), func(i, j int) { sizes[i], sizes[j] = sizes[j], sizes[i] })
	left := t.load(percent)
	for _, size := range sizes {
		if size <= left {
			t.fleet, left = append(t.fleet, t.sized(size)), left-size
		}
	}
}

// anySizes draws sizes from 1 to 8 alike, whether or not they fit.
func (t *trial) anySizes(percent int64) *trial {
	for left := max(1, t.load(percent)); left > 0; left -= t.fleet[len(t.fleet)-1].gpus {
		t.fleet = append(t.fleet, t.sized(min(left, t.between(1, 8))))
	}
	return t
}

func (t *trial) selectors() *trial {
	for i := range t.fleet {
		switch t.rng.IntN(6) {
		case 0, 1:
			t.fleet[i].zone = t.zone()
		case 2:
			t.fleet[i].notZone = t.zone()
		}
	}
	return t
}

func (t *trial) unevenMemory() *trial {
	for i := range t.hosts {
		t.hosts[i].memoryGi = 128 * t.between(2, 8)
	}
	for i := range t.fleet {
		t.fleet[i].memoryGi = t.fleet[i].gpus * 16 * t.between(1, 6)
	}
	return t
}

func (t *trial) anything() {
	for i := range 8 {
		h := host{
			model: t.between(0, 3) / 3, gpus: 4 * t.between(1, 2), memoryGi: 128 * t.between(2, 8), cpus: 16 * t.between(1, 4),
			zone: t.zone(), cordoned: t.oneIn(12), notReady: t.oneIn(16),
		}
		if t.oneIn(4) {
			h.taint = []string{"NoSchedule", "NoExecute", "PreferNoSchedule"}[t.rng.IntN(3)]
		}
		if t.oneIn(8) {
			h.unhealthy = t.between(1, 2)
		}
		t.hosts = append(t.hosts, h)
		for left := h.gpus - h.unhealthy; left > 0 && t.oneIn(2); left -= t.running[len(t.running)-1].gpus {
			r := resident{want: t.sized(t.between(1, min(left, 4))), host: i, fate: fate(t.rng.IntN(4))}
			r.model = h.model
			t.running = append(t.running, r)
		}
	}
	for left := max(1, t.load(t.between(15, 70))); left > 0; left -= t.fleet[len(t.fleet)-1].gpus {
		w := t.sized(min(left, t.between(1, 4)))
		w.model, w.memoryGi, w.cpus = t.hosts[t.rng.IntN(8)].model, w.gpus*16*t.between(1, 5), w.gpus*t.between(1, 4)
		w.tolerant = t.oneIn(2)
		if t.oneIn(6) {
			w.zone = t.zone()
		}
		t.fleet = append(t.fleet, w)
	}
	for _, r := range t.running {
		if r.fate == resized {
			r.gpus = r.gpus%4 + 1
			t.fleet = append(t.fleet, r.want)
		}
	}
}

func (t *trial) resizes(name string) bool {
	return slices.ContainsFunc(t.running, func(r resident) bool { return r.name == name })
}
