package nvidia

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

var errNoOperator = errors.New("the cluster has no ClusterPolicy of the NVIDIA GPU Operator, which does the partitioning. Install the operator first")

// entryPrefix starts the names that this provider adds to ConfigMaps. The rest is a hash of the
// content, because the operator's daemons heed a change of name and never an edit.
const entryPrefix = "gpuplan-"

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:5])
}

// settings is what the names in a node's labels mean.
type settings struct {
	*clusterPolicy
	// migFile is nil while the manager uses its built-in names.
	migFile migFile
	// pluginFiles is nil while the plugin has no ConfigMap.
	pluginFiles map[string]string
}

// readSettings fails with errNoOperator on a cluster without one.
func (o *Operator) readSettings(ctx context.Context) (*settings, error) {
	return o.configs.GetUnlessApplying(ctx, o.cluster.Client, func(ctx context.Context) (*settings, error) {
		p, err := o.managingPolicy(ctx)
		if err != nil {
			return nil, err
		}
		if p.Status.Namespace == "" {
			return nil, fmt.Errorf("ClusterPolicy %s has no status.namespace yet. Is the GPU Operator running?", p.Name)
		}
		s := &settings{clusterPolicy: p}
		if s.pluginFiles, err = o.readStore(ctx, p, pluginStore); err != nil {
			return nil, err
		}
		files, err := o.readStore(ctx, p, migStore)
		if files == nil || err != nil {
			return s, err
		}
		if s.migFile, err = parseMIGFile(files[migFileKey]); err != nil {
			return nil, fmt.Errorf("reading ConfigMap %s/%s: %w", p.Status.Namespace, migStore.inForce(p), err)
		}
		if s.migFile == nil {
			s.migFile = migFile{}
		}
		return s, nil
	})
}

func (o *Operator) readStore(ctx context.Context, p *clusterPolicy, st store) (map[string]string, error) {
	name := st.inForce(p)
	if name == "" {
		return nil, nil
	}
	configMap, found, err := o.configMaps.Find(kube.WithoutCache(ctx), p.Status.Namespace, name)
	if err != nil {
		return nil, fmt.Errorf("reading ConfigMap %s/%s: %w", p.Status.Namespace, name, err)
	}
	if !found || configMap.Data == nil {
		return map[string]string{}, nil
	}
	return configMap.Data, nil
}

// hostOf also counts the cards behind the instances of a custom layout.
func (s *settings) hostOf(node *corev1.Node) *host {
	h := hostOf(node)
	if h.Count > 0 || h.migState() != stateSuccess {
		return h
	}
	profile, err := catalog.ParseProfile(catalog.ParseProduct(h.Labels[productLabel]).MIG)
	if layout, _ := s.migOf(h); err == nil && layout[profile] > 0 && h.number(countLabel)%layout[profile] == 0 {
		h.Count = h.number(countLabel) / layout[profile]
	}
	return h
}

// migOf returns the layout that a node's label asks for, if it is known.
func (s *settings) migOf(h *host) (MIG, bool) {
	switch name := h.Labels[migLabel]; {
	case name == "":
		return nil, h.Strategy != inventory.StrategyMIGSingle && h.Strategy != inventory.StrategyMIGMixed
	case s.migFile != nil && name != allDisabled:
		return s.migFile.layout(name, h.model)
	default:
		return builtIn(name, h.model.MIG)
	}
}

// sharingOf returns what a node's label, or else the cluster's default, does to the devices of a layout.
func (s *settings) sharingOf(key string, layout MIG) (Sharing, bool) {
	key = cmp.Or(key, s.Spec.DevicePlugin.Config.Default)
	if s.pluginFiles == nil || key == "" {
		// Without a ConfigMap a label does nothing, but one of ours has lost its meaning.
		return Sharing{}, !strings.HasPrefix(key, entryPrefix)
	}
	text, defined := s.pluginFiles[key]
	sharing, uniform := sharingOf(text, layout.devices(s.Spec.MIG.Strategy))
	return sharing, defined && uniform
}

// layoutOf returns nil for a layout that is not known, or that differs from card to card.
func (s *settings) layoutOf(h *host) *Layout {
	mig, known := s.migOf(h)
	sharing, uniform := s.sharingOf(h.Labels[sharingLabel], mig)
	if !known || !uniform {
		return nil
	}
	return &Layout{MIG: mig, Sharing: sharing}
}

// naming is a layout with the label values that ask for it.
type naming struct {
	Layout
	migName string
	pluginEntry
	// byNode has the entries of the nodes whose present key has other settings than the cluster's default.
	byNode map[string]pluginEntry
}

// pluginEntry is a key of the plugin's ConfigMap, and its content. It is empty where a node needs no label.
type pluginEntry struct{ pluginKey, pluginText string }

func newPluginEntry(l Layout, replaced string) (pluginEntry, error) {
	text, err := pluginText(l, replaced)
	return pluginEntry{entryPrefix + string(cmp.Or(l.Sharing.Strategy, "unshared")) + "-" + digest(text), text}, err
}

// on returns the naming for one node.
func (n naming) on(h *host) naming {
	n.pluginEntry = cmp.Or(n.byNode[h.Name], n.pluginEntry)
	return n
}

func (s *settings) name(l Layout, hosts []*host) (naming, error) {
	n := naming{Layout: l}
	var usable bool
	n.migName, usable = builtInName(l.MIG)
	if inForce := migStore.inForce(s.clusterPolicy); usable && len(l.MIG) > 0 && inForce != "" && inForce != migStore.own {
		// Someone's own file replaces the built-in names, and may give them other meanings.
		usable = s.migFile[n.migName] != nil && !slices.ContainsFunc(hosts, func(h *host) bool {
			meant, _ := s.migFile.layout(n.migName, h.model)
			return !maps.Equal(meant, l.MIG)
		})
	}
	if !usable {
		var content strings.Builder
		for _, profile := range l.MIG.profiles() {
			fmt.Fprintf(&content, "%s=%d\n", profile, l.MIG[profile])
		}
		n.migName = entryPrefix + "mig-" + digest(content.String())
	}
	err := s.namePluginEntries(&n, hosts)
	return n, err
}

func (s *settings) namePluginEntries(n *naming, hosts []*host) error {
	defaultText := s.pluginFiles[s.Spec.DevicePlugin.Config.Default]
	common, err := newPluginEntry(n.Layout, defaultText)
	if err != nil {
		return err
	}
	if byDefault, known := s.sharingOf("", n.MIG); n.Sharing != (Sharing{}) || byDefault != n.Sharing || !known {
		n.pluginEntry = common
	}
	n.byNode = map[string]pluginEntry{}
	// Many nodes have the same key, which is costly to rewrite.
	successors := map[string]pluginEntry{defaultText: common}
	for _, h := range hosts {
		// If our key has been lost, the one that it stood in for still has the node's settings.
		text := cmp.Or(s.pluginFiles[h.Labels[sharingLabel]], s.pluginFiles[h.foundKey], defaultText)
		if _, done := successors[text]; !done {
			if successors[text], err = newPluginEntry(n.Layout, text); err != nil {
				return err
			}
		}
		if successors[text] != common {
			n.byNode[h.Name] = successors[text]
		}
	}
	return nil
}

// labels are those that give a new node the layout.
func (n naming) labels() map[string]string {
	labels := map[string]string{}
	if len(n.MIG) > 0 {
		labels[migLabel] = n.migName
	}
	if n.pluginKey != "" {
		labels[sharingLabel] = n.pluginKey
	}
	return labels
}

// relabelling returns the labels to change on a node. A name of someone else's that means the same stays.
func (s *settings) relabelling(h *host, n naming) map[string]string {
	labels := map[string]string{}
	if live, known := s.migOf(h); (!known || !maps.Equal(live, n.MIG)) && h.Labels[migLabel] != n.migName {
		labels[migLabel] = n.migName
	}
	if live, known := s.sharingOf(h.Labels[sharingLabel], n.MIG); (!known || live != n.Sharing) && h.Labels[sharingLabel] != n.pluginKey {
		labels[sharingLabel] = n.pluginKey
	}
	return labels
}

// restoration returns the labels that put back what was found, or whole cards where that no longer has a meaning.
func (s *settings) restoration(found map[string]string) map[string]string {
	labels := maps.Clone(found)
	if name, changed := found[migLabel]; changed {
		defined := s.migFile[name] != nil || s.migFile == nil && isBuiltIn(name)
		// Removing the label would leave MIG as it is.
		if !defined || strings.HasPrefix(name, entryPrefix) {
			labels[migLabel] = allDisabled
		}
	}
	if key, changed := found[sharingLabel]; changed {
		if _, defined := s.pluginFiles[key]; !defined && s.pluginFiles != nil || strings.HasPrefix(key, entryPrefix) {
			labels[sharingLabel] = ""
		}
	}
	return labels
}
