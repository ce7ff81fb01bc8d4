package edits

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// machine is the configuration of one VM. A zero field has no line.
type machine struct {
	// label is the name of the resource block.
	label                     string
	name, namespace, platform string
	cpu, gpus                 int
	instanceType              string
	boot                      disk
	disks                     map[string]disk
	node, team                string
	stopped                   bool
	createFirst               bool
	// indirect names the attribute that comes from a terraform_data.
	// It is unknown in a plan that changes its value or the revision.
	indirect string
	revision int
}

// disk is a boot disk or a data disk.
type disk struct {
	image, dataSource, clonePVC, pvc string
	storageClass                     string
	gibibytes                        int
	// deleteWithVM is "true", "false" or unset.
	deleteWithVM string
}

func (m *machine) address() string { return "gpu_virtual_machine." + m.label }

// deletes reports whether a data disk, or "boot", is to go with the VM.
func (m *machine) deletes(key string) bool {
	if key == "boot" {
		return m.boot.pvc == "" && m.boot.deleteWithVM != "false"
	}
	return m.disks[key].deleteWithVM == "true"
}

// config is the VMs of a workspace.
type config []*machine

func (c config) clone() config {
	var copies config
	for _, m := range c {
		copied := *m
		copied.disks = maps.Clone(m.disks)
		copies = append(copies, &copied)
	}
	return copies
}

// attaches reports whether a VM has this disk as a pvc.
func (c config) attaches(claim string) bool {
	for _, m := range c {
		disks := append(slices.Collect(maps.Values(m.disks)), m.boot)
		if slices.ContainsFunc(disks, func(d disk) bool { return d.pvc == claim }) {
			return true
		}
	}
	return false
}

func (c config) hcl(gpu string) string {
	var text strings.Builder
	for _, m := range c {
		text.WriteString(m.hcl(gpu))
	}
	return text.String()
}

func (m *machine) hcl(gpu string) string {
	b := &body{owner: m}
	b.text("name", m.name)
	b.text("namespace", m.namespace)
	b.text("platform", m.platform)
	b.text("instance_type", m.instanceType)
	b.addIf(m.instanceType == "", `cpu = %d`, m.cpu)
	b.addIf(m.instanceType == "", `memory = "%dGi"`, 2*m.cpu)
	b.addIf(m.gpus > 0, `gpus = { %q = %d }`, gpu, m.gpus)
	b.add(`boot_disk = %s`, m.boot.hcl(m))
	var disks []string
	for _, key := range slices.Sorted(maps.Keys(m.disks)) {
		disks = append(disks, fmt.Sprintf("%q = %s", key, m.disks[key].hcl(m)))
	}
	b.addIf(len(disks) > 0, `data_disks = { %s }`, strings.Join(disks, ", "))
	b.addIf(m.node != "", `node_selector = { "kubernetes.io/hostname" = %q }`, m.node)
	b.addIf(m.team != "", `labels = { team = %q }`, m.team)
	b.add(`running = %t`, !m.stopped)
	b.add(`update_policy = "restart"`)
	b.add(`timeouts = { create = "1m", update = "1m", delete = "1m" }`)
	b.addIf(m.createFirst, `lifecycle { create_before_destroy = true }`)

	text := fmt.Sprintf("resource \"gpu_virtual_machine\" %q {\n  %s\n}\n", m.label, strings.Join(b.lines, "\n  "))
	if m.indirect == "" {
		return text
	}
	values := map[string]string{"name": m.name, "namespace": m.namespace, "platform": m.platform, "image": m.boot.image}
	return text + fmt.Sprintf("resource \"terraform_data\" %q {\n  input = { %s = %q, revision = %d }\n}\n",
		m.label, m.indirect, values[m.indirect], m.revision)
}

func (d disk) hcl(owner *machine) string {
	b := &body{owner: owner}
	b.text("image", d.image)
	b.text("data_source", d.dataSource)
	b.text("clone_pvc", d.clonePVC)
	b.text("pvc", d.pvc)
	b.text("storage_class", d.storageClass)
	b.addIf(d.gibibytes > 0, `size = "%dGi"`, d.gibibytes)
	b.addIf(d.deleteWithVM != "", `delete_with_vm = %s`, d.deleteWithVM)
	return "{ " + strings.Join(b.lines, ", ") + " }"
}

// body collects the lines of a block or of an object.
type body struct {
	owner *machine
	lines []string
}

func (b *body) add(format string, args ...any) {
	b.lines = append(b.lines, fmt.Sprintf(format, args...))
}

func (b *body) addIf(wanted bool, format string, args ...any) {
	if wanted {
		b.add(format, args...)
	}
}

func (b *body) text(attribute, value string) {
	switch {
	case value == "":
	case attribute == b.owner.indirect:
		b.add("%s = terraform_data.%s.output.%[1]s", attribute, b.owner.label)
	default:
		b.add("%s = %q", attribute, value)
	}
}
