package nvidiasim

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	defaultMIGConfig = "default-mig-parted-config"
	allDisabled      = "all-disabled"
	paused           = "paused-for-mig-change"
)

type migFile struct {
	Version string                `json:"version"`
	Configs map[string][]migEntry `json:"mig-configs"`
}

type migEntry struct {
	// Filter is a string or a list of them.
	Filter  any              `json:"device-filter,omitempty"`
	Devices any              `json:"devices"`
	Enabled bool             `json:"mig-enabled"`
	Layout  map[string]int64 `json:"mig-devices,omitempty"`
}

func (e migEntry) covers(card Card) bool {
	list, _ := e.Filter.([]any)
	return e.Devices == "all" && (e.Filter == nil || slices.Contains(append(list, e.Filter), any(card.Filter)))
}

// builtIn is the file that the manager generates for some cards.
func builtIn(cards ...Card) (string, error) {
	file := migFile{Version: "v1", Configs: map[string][]migEntry{allDisabled: {{Devices: "all"}}, "all-enabled": {{Devices: "all", Enabled: true}}}}
	for _, card := range cards {
		layouts := map[string]map[string]int64{"all-balanced": card.Balanced}
		for name, profile := range card.Profiles {
			layouts["all-"+labelForm(name)] = map[string]int64{name: profile.Max}
		}
		for name, layout := range layouts {
			file.Configs[name] = append(file.Configs[name], migEntry{Filter: []string{card.Filter}, Devices: "all", Enabled: true, Layout: layout})
		}
	}
	text, err := yaml.Marshal(file)
	return string(text), err
}

func (s *simulator) publish(ctx context.Context, name string, cards ...Card) error {
	text, err := builtIn(cards...)
	if err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(s.cluster.Client.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}, Data: map[string]string{"config.yaml": text},
	}))
}

// migManager acts when its pod starts and when the label's value changes, and at no other time.
// Changes do not queue, so it misses a value that comes and goes while it is busy.
type migManager struct {
	config    volume
	published bool
	// seen is the last value of the label, and noticed says that it has yet to be acted on.
	seen    string
	noticed bool
	// applying is set while the state is pending.
	applying *migEntry
	// answeredLate is when the fault MIGAnswersLate struck.
	answeredLate time.Time
}

func (t *turn) runMIGManager(ctx context.Context) error {
	m := &t.manager
	if !t.runsMIGManager() || t.fault() == MIGManagerDown {
		return nil
	}
	generated := t.node.Name + "-mig-config"
	if !m.published {
		if err := t.publish(ctx, generated, t.Card); err != nil {
			return err
		}
		m.published = true
	}
	started, err := t.mount(ctx, &m.config, cmp.Or(t.policy.MIGManager.Config.Name, generated))
	switch asked := t.label("mig.config"); {
	case err != nil || m.config.data == nil:
		return err
	case m.applying != nil:
		t.finishMIGChange()
	case t.fault() == MIGAnswersLate && m.answeredLate.IsZero():
		if asked != m.seen {
			m.answeredLate, t.again = time.Now(), true
			t.beginMIGChange(m.seen)
		}
	case !started && time.Since(m.answeredLate) < 10*beat:
		t.again = true
	case started || asked != m.seen:
		// The old state stays for a moment.
		m.seen, m.noticed, t.again = asked, asked != "", true
	case m.noticed:
		m.noticed = false
		t.beginMIGChange(asked)
	}
	return nil
}

func (t *turn) beginMIGChange(name string) {
	var file migFile
	err := yaml.Unmarshal([]byte(t.manager.config.data["config.yaml"]), &file)
	entries := file.Configs[name]
	i := slices.IndexFunc(entries, func(e migEntry) bool { return e.covers(t.Card) })
	switch {
	case err != nil || file.Version != "v1" || i < 0:
		t.set("mig.config.state", "failed")
	case entries[i].Enabled == (t.layout != nil) && maps.Equal(entries[i].Layout, t.layout):
		t.set("mig.config.state", "success")
	default:
		t.manager.applying, t.again = &entries[i], true
		t.set("mig.config.state", "pending")
		t.set("gpu.deploy.device-plugin", paused)
		t.set("gpu.deploy.gpu-feature-discovery", paused)
	}
}

func (t *turn) finishMIGChange() {
	if t.fault() == MIGHangs {
		return
	}
	entry := t.manager.applying
	t.manager.applying, t.again = nil, true
	t.set("gpu.deploy.device-plugin", true)
	t.set("gpu.deploy.gpu-feature-discovery", true)
	if t.fault() == MIGFails || !t.holds(entry.Layout) {
		t.set("mig.config.state", "failed")
		return
	}
	t.layout = nil
	if entry.Enabled {
		t.layout = map[string]int64{}
		maps.Copy(t.layout, entry.Layout)
	}
	t.set("mig.config.state", "success")
}
