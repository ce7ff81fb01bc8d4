package provider

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The kinds of note.
const (
	// linesNote lists the attributes that the configuration set when a plan last changed nothing.
	linesNote = "lines"
	// undecidedNote lists the unknown attributes that a plan took to stay the same.
	undecidedNote = "undecided"
)

// localNotes are files about one object in Terraform's data directory. They carry to a later
// command what the plugin protocol cannot. They hold only names of attributes, and a lost one loses no data.
type localNotes struct {
	// prefix is empty where Terraform did not start this process, and so has not chosen its working directory.
	prefix string
}

func (l *lifecycle[M]) notesOf(model *M, lines writtenLines) localNotes {
	if os.Getenv("TF_PLUGIN_MAGIC_COOKIE") == "" {
		return localNotes{}
	}
	name := fmt.Sprintf("%.16x.", sha256.Sum256([]byte(l.session.owner+"\n"+l.key(model)+"\n"+lines.Token)))
	return localNotes{filepath.Join(cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform"), "gpu-notes", name)}
}

func (n localNotes) write(kind string, attributes []string) {
	if n.prefix != "" && os.MkdirAll(filepath.Dir(n.prefix), 0o755) == nil {
		_ = os.WriteFile(n.prefix+kind, []byte(strings.Join(attributes, "\n")), 0o600) // A read-only directory costs only the note.
	}
}

func (n localNotes) read(kind string) (attributes []string, found bool) {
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
	n.erase(linesNote)
	n.erase(undecidedNote)
}
