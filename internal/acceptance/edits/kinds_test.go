package edits

import (
	"fmt"
	"slices"
)

// expectation is what a kind of edit must lead to, beyond losing nothing.
type expectation int

const (
	anything expectation = iota
	// inPlace edits are refused, or update their VM and replace none.
	inPlace
	// refusal edits name something that is missing or taken, in a replacement.
	refusal
)

// kind is a sort of edit.
type kind struct {
	name   string
	expect expectation
	// change makes the edit. It returns false if the VMs that were drawn do not allow it.
	change func(*edit) bool
}

var kinds = []kind{
	{"resize", inPlace, resize},
	{"stop or start", inPlace, switchPower},
	{"add lines", inPlace, addLines},
	{"delete a line", inPlace, deleteLine},
	{"rename", anything, rename},
	{"rename with the boot disk", anything, renameWithBootDisk},
	{"new image", anything, newImage},

	{"add a disk", inPlace, func(e *edit) bool { return e.attach(e.vm, e.blankDisk()) }},
	{"grow a disk", inPlace, growDisk},
	{"remove a disk", inPlace, removeDisk},
	{"switch delete_with_vm", inPlace, switchLifetime},
	{"move a disk", inPlace, moveDisk},
	{"lend a disk", inPlace, lendDisk},
	{"attach a kept disk", inPlace, attachKeptDisk},
	{"boot from another VM's disk", anything, bootFromOther},

	{"unknown, the same", inPlace, unknownSame},
	{"unknown, changed", anything, unknownChanged},

	{"typo in instance_type", refusal, misspellInstanceType},
	{"typo in storage_class", refusal, misspellStorageClass},
	{"typo in data_source", refusal, misspellDataSource},
	{"typo in pvc", refusal, misspellPVC},
	{"typo in clone_pvc", refusal, misspellClonePVC},
	{"typo in namespace", refusal, misspellNamespace},
	{"name that is taken", refusal, takeName},

	{"taint", anything, taint},
	{"-replace", anything, forceReplacement},
	{"create_before_destroy", anything, createFirst},
	{"state rm and import", inPlace, reimport},
	{"add a VM", anything, addVM},
	{"remove a VM", anything, removeVM},
}

func resize(e *edit) bool {
	switch {
	case e.vm.instanceType != "":
		e.vm.instanceType = ""
	case e.oneIn(3):
		// GDC takes no GPUs beside a type.
		e.vm.instanceType, e.vm.gpus = instanceType, 0
	case e.oneIn(2):
		e.vm.gpus = e.vm.gpus%2 + 1
	default:
		e.vm.cpu = e.vm.cpu%8 + 2
	}
	return true
}

func switchPower(e *edit) bool {
	e.vm.stopped = !e.vm.stopped
	return true
}

func addLines(e *edit) bool {
	e.vm.team = fmt.Sprintf("team-%08x", e.rand.Uint32())
	if e.vm.platform != cozystack {
		e.vm.node = e.node
	}
	return true
}

func deleteLine(e *edit) bool {
	before := e.vm.hcl("")
	switch pick(e.rand, []string{"gpus", "node_selector", "labels", "data_disks"}) {
	case "gpus":
		e.vm.gpus = 0
	case "node_selector":
		e.vm.node = ""
	case "labels":
		e.vm.team = ""
	case "data_disks":
		clear(e.vm.disks)
	}
	return e.vm.hcl("") != before
}

func rename(e *edit) bool {
	e.vm.name = e.freeName()
	return true
}

func renameWithBootDisk(e *edit) bool {
	bootFrom(e, e.claimOf(e.vm, "boot"))
	return rename(e)
}

func bootFrom(e *edit, claim string) {
	e.vm.boot = pick(e.rand, []disk{{pvc: claim}, {clonePVC: claim}})
}

func newImage(e *edit) bool {
	e.vm.boot = e.imageDisk()
	return true
}

// editDisk changes the boot disk or a data disk, if the provider made it and it has a size.
func editDisk(e *edit, change func(d *disk, isBoot bool)) bool {
	key := pickKey(e.rand, e.vm.disks)
	if key == "" || e.oneIn(2) {
		sized := e.vm.boot.gibibytes > 0
		change(&e.vm.boot, true)
		return sized
	}
	d := e.vm.disks[key]
	sized := d.gibibytes > 0
	change(&d, false)
	e.vm.disks[key] = d
	return sized
}

func growDisk(e *edit) bool {
	return editDisk(e, func(d *disk, _ bool) { d.gibibytes += 5 })
}

func switchLifetime(e *edit) bool {
	return editDisk(e, func(d *disk, isBoot bool) {
		switch {
		case d.deleteWithVM != "":
			d.deleteWithVM = ""
		case isBoot:
			d.deleteWithVM = "false"
		default:
			d.deleteWithVM = "true"
		}
	})
}

func removeDisk(e *edit) bool {
	key := pickKey(e.rand, e.vm.disks)
	delete(e.vm.disks, key)
	return key != ""
}

// moveDisk takes a data disk from the other VM, in the same apply.
func moveDisk(e *edit) bool {
	if e.other == nil || len(e.other.disks) == 0 {
		return false
	}
	key := pickKey(e.rand, e.other.disks)
	delete(e.other.disks, key)
	return borrow(e, e.claimOf(e.other, key))
}

// lendDisk stops the other VM and attaches one of its disks, which both then list.
func lendDisk(e *edit) bool {
	if e.other == nil {
		return false
	}
	e.other.stopped = true
	key := pickKey(e.rand, e.before.vms[e.other.address()].Volumes)
	return borrow(e, e.claimOf(e.other, key))
}

func attachKeptDisk(e *edit) bool {
	claim := e.pickFree(e.before.claimNames(), e.before.isAttached)
	return claim != "" && borrow(e, claim)
}

// borrow attaches an existing disk, unless the VM has it already.
func borrow(e *edit, claim string) bool {
	return !e.before.vms[e.vm.address()].has(claim) && e.attach(e.vm, disk{pvc: claim})
}

func bootFromOther(e *edit) bool {
	if e.other == nil {
		return false
	}
	claim := e.claimOf(e.other, "boot")
	bootFrom(e, claim)
	if e.vm.boot.pvc != "" {
		e.other.stopped = true
	}
	return !e.before.vms[e.vm.address()].has(claim)
}

func unknownSame(e *edit) bool {
	e.vm.indirect = pick(e.rand, []string{"name", "namespace", "platform", "image"})
	e.vm.revision++
	return e.vm.indirect != "image" || e.vm.boot.image != ""
}

func unknownChanged(e *edit) bool {
	if e.oneIn(2) {
		e.vm.indirect = "name"
		return rename(e)
	}
	e.vm.indirect = "image"
	return newImage(e)
}

// replaceSomehow goes with a typo that would not replace the VM by itself.
func replaceSomehow(e *edit) bool {
	return pick(e.rand, []func(*edit) bool{rename, newImage, forceReplacement, createFirst})(e)
}

func misspellInstanceType(e *edit) bool {
	e.vm.instanceType, e.vm.gpus = pick(e.rand, []string{"u1.mediun", "missing"}), 0
	return replaceSomehow(e)
}

func misspellStorageClass(e *edit) bool {
	e.vm.boot = e.imageDisk()
	e.vm.boot.storageClass = "standart"
	return true
}

func misspellDataSource(e *edit) bool {
	e.vm.boot = disk{dataSource: "missing", gibibytes: 10}
	return e.vm.platform == kubevirt
}

func misspellPVC(e *edit) bool {
	if e.oneIn(2) {
		e.vm.boot = disk{pvc: "missing"}
		return true
	}
	return e.attach(e.vm, disk{pvc: "missing"}) && replaceSomehow(e)
}

func misspellClonePVC(e *edit) bool {
	e.vm.boot = disk{clonePVC: "missing"}
	return true
}

func misspellNamespace(e *edit) bool {
	e.vm.namespace += "x"
	return true
}

func takeName(e *edit) bool {
	if e.other == nil {
		return false
	}
	e.vm.name = e.other.name
	return true
}

func taint(e *edit) bool {
	e.stateCommand = []string{"taint", e.vm.address()}
	return true
}

func forceReplacement(e *edit) bool {
	e.forced = true
	return true
}

// createFirst mostly renames the VM, as two of one name cannot exist side by side.
func createFirst(e *edit) bool {
	e.vm.createFirst = true
	if e.oneIn(4) {
		return newImage(e)
	}
	return rename(e)
}

func reimport(e *edit) bool {
	e.stateCommand = []string{"state", "rm", e.vm.address()}
	e.importBlock = fmt.Sprintf("import {\n  to = %s\n  id = \"%s/%s\"\n}\n", e.vm.address(), e.vm.namespace, e.vm.name)
	return true
}

func addVM(e *edit) bool {
	e.addMachine(e.vm.namespace, e.vm.platform)
	return len(e.config) <= maxVMs
}

func removeVM(e *edit) bool {
	e.config = slices.DeleteFunc(e.config, func(m *machine) bool { return m == e.vm })
	return len(e.config) > 0
}
