package lifecycle

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The kinds of note.
const (
	// linesNote lists the attributes that the configuration set when a plan last changed nothing.
	linesNote = "lines"
	// undecidedNote lists the unknown attributes that a plan took to stay the same.
	undecidedNote = "undecided"
	// successorNote holds the id of the object's successor. Under create_before_destroy,
	// apply plans the old object's end anew, without the plan's private state.
	successorNote = "successor"
	// DisksNote lists, for the same reason, the disks that the plan said would be deleted.
	DisksNote = "disks"
)

// localNotes are files about one object in Terraform's data directory. They carry to a later
// command what the plugin protocol cannot. They hold only names, and a lost one loses no data.
type localNotes struct {
	// prefix is empty without a data directory.
	prefix string
}

// DataDirectory names a folder of Terraform's data directory. It gives "" where
// Terraform did not start this process, and so has not chosen its working directory.
func DataDirectory(folder string) string {
	if os.Getenv("TF_PLUGIN_MAGIC_COOKIE") == "" {
		return ""
	}
	return filepath.Join(cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform"), folder)
}

func (l *managedResource[M]) notesOf(model *M, lines writtenLines) localNotes {
	dir := DataDirectory("gpu-notes")
	if dir == "" {
		return localNotes{}
	}
	name := fmt.Sprintf("%.16x.", sha256.Sum256([]byte(l.Session.Owner+"\n"+l.key(model)+"\n"+lines.Token)))
	return localNotes{filepath.Join(dir, name)}
}

func (n localNotes) write(kind string, names []string) {
	if n.prefix != "" && os.MkdirAll(filepath.Dir(n.prefix), 0o755) == nil {
		_ = os.WriteFile(n.prefix+kind, []byte(strings.Join(names, "\n")), 0o600) // A read-only directory costs only the note.
	}
}

// Narrow keeps only the names that earlier plans noted too, as apply does not say which saved plan it carries out.
func (n localNotes) Narrow(kind string, names []string) {
	if earlier, found := n.Read(kind); found {
		names = workload.Without(names, workload.Without(names, earlier))
	}
	n.write(kind, names)
}

func (n localNotes) Read(kind string) (names []string, found bool) {
	if n.prefix == "" {
		return nil, false
	}
	content, err := os.ReadFile(n.prefix + kind)
	return strings.Fields(string(content)), err == nil
}

func (n localNotes) erase(kind string) {
	if n.prefix != "" {
		_ = os.Remove(n.prefix + kind) // Most objects have none.
	}
}

// remove erases every note, once the state that they were about has changed.
func (n localNotes) remove() {
	for _, kind := range []string{linesNote, undecidedNote, successorNote, DisksNote} {
		n.erase(kind)
	}
}
