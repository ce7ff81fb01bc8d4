package admission

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// memosKept allows for a few saved plans that wait to be applied.
const memosKept = 8

// Memo carries a plan's claims and releases to its apply, which the plugin
// protocol cannot: apply is another process, and is shown one change at a time.
// It is a file in Terraform's data directory. It only ever informs placement and
// patience, and without it apply goes by what it has seen so far.
type Memo struct {
	// dir is empty where Terraform did not start this process, and so has not chosen its working directory.
	dir, prefix string

	mu sync.Mutex
	// Nothing is written until a change claims room, so most plans leave no file.
	held []model.Change
	file *os.File
	// others holds the files of earlier processes that have not been ruled out, newest first.
	others  []memoFile
	applied bool
}

type memoFile struct {
	path    string
	changes []model.Change
}

// NewMemo keeps its files in dir, or with "" keeps none.
func NewMemo(dir, host, owner string) *Memo {
	return &Memo{dir: dir, prefix: fmt.Sprintf("%.8x-", sha256.Sum256([]byte(host+"\n"+owner)))}
}

// add adds a planned change. A directory that cannot be written costs only the memo.
func (m *Memo) add(ctx context.Context, change model.Change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dir == "" || m.applied || change.Action == model.Keep {
		return
	}
	m.held = append(m.held, change)
	if m.file == nil && !claimsRoom(change) {
		return
	}
	if err := m.write(); err != nil {
		tflog.Info(ctx, "Apply will not know this plan's packing", map[string]any{"error": err.Error()})
		m.dir = ""
	}
}

func claimsRoom(c model.Change) bool {
	return c.Action == model.Start || c.Action == model.Unknown
}

func (m *Memo) write() (err error) {
	if m.file == nil {
		if err := os.MkdirAll(m.dir, 0o755); err != nil {
			return err
		}
		paths := m.paths()
		for _, path := range paths[min(memosKept-1, len(paths)):] {
			_ = os.Remove(path) // The next plan tries again.
		}
		name := fmt.Sprintf("%s%016x.jsonl", m.prefix, time.Now().UnixNano())
		if m.file, err = os.Create(filepath.Join(m.dir, name)); err != nil {
			return err
		}
	}
	// No call is known to be the last, so each goes to disk at once.
	for _, change := range m.held {
		if err := json.NewEncoder(m.file).Encode(change); err != nil {
			return err
		}
	}
	m.held = nil
	return nil
}

// paths lists the memos of this cluster and owner, newest first.
func (m *Memo) paths() []string {
	entries, _ := os.ReadDir(m.dir) // No directory, no memos.
	var paths []string
	for _, entry := range slices.Backward(entries) {
		if strings.HasPrefix(entry.Name(), m.prefix) {
			paths = append(paths, filepath.Join(m.dir, entry.Name()))
		}
	}
	return paths
}

// load hands use the plans that claim room for an object, newest first. It does so
// once, and holds back other callers meanwhile. It deletes them all, as this apply makes the
// other saved plans stale. Being asked shows that this process is an apply, whose own notes are of no use.
func (m *Memo) load(id model.ID, use func(...[]model.Change)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.applied && m.dir != "" {
		if m.file != nil {
			m.file.Close()
			os.Remove(m.file.Name())
		}
		for _, path := range m.paths() {
			m.others = append(m.others, memoFile{path, readMemo(path)})
		}
	}
	m.applied = true
	var plans [][]model.Change
	for _, other := range m.others {
		if slices.ContainsFunc(other.changes, func(c model.Change) bool { return c.ID == id && claimsRoom(c) }) {
			plans = append(plans, other.changes)
			os.Remove(other.path)
		}
	}
	if len(plans) > 0 {
		use(plans...)
		m.others = nil
	}
}

// readMemo returns nothing of a damaged file, as part of a plan would hide its other releases.
func readMemo(path string) []model.Change {
	content, err := os.ReadFile(path)
	var changes []model.Change
	for decoder := json.NewDecoder(bytes.NewReader(content)); err == nil && decoder.More(); {
		changes = append(changes, model.Change{})
		err = decoder.Decode(&changes[len(changes)-1])
	}
	if err != nil {
		return nil
	}
	return changes
}
