package nvidia

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// pluginConfig is one key of the device plugin's ConfigMap.
type pluginConfig struct {
	Version string `json:"version"`
	Sharing struct {
		TimeSlicing *replication `json:"timeSlicing,omitempty"`
		MPS         *replication `json:"mps,omitempty"`
	} `json:"sharing,omitzero"`
}

type replication struct {
	RenameByDefault bool         `json:"renameByDefault,omitempty"`
	FailAboveOne    bool         `json:"failRequestsGreaterThanOne,omitempty"`
	Resources       []replicated `json:"resources"`
}

type replicated struct {
	Name     string `json:"name"`
	Replicas int64  `json:"replicas"`
}

// pluginText is the configuration that shares a layout's devices, under any MIG strategy:
// the plugin skips a name that the node does not have. A node reads one key alone,
// so the text carries all other settings of the key that it stands in for.
func pluginText(l Layout, replaced string) (string, error) {
	document, err := yaml.YAMLToJSON([]byte(replaced))
	if err != nil || json.Unmarshal(document, &pluginConfig{}) != nil {
		// A key that the plugin cannot read has no settings.
		document = []byte("{}")
	}
	document, err = kube.Rewrite(document, func(config *pluginConfig) error {
		config.share(l)
		return nil
	})
	if err != nil {
		return "", err
	}
	text, err := yaml.JSONToYAML(document)
	return string(text), err
}

func (c *pluginConfig) share(l Layout) {
	shared := &replication{RenameByDefault: l.Sharing.Rename}
	names := l.MIG.devices(mixed)
	names[inventory.WholeGPU] = 1
	for _, name := range slices.Sorted(maps.Keys(names)) {
		shared.Resources = append(shared.Resources, replicated{Name: name, Replicas: l.Sharing.Replicas})
	}
	// The other settings stay in their section. This one also moves between time-slicing and MPS.
	if former := cmp.Or(c.Sharing.MPS, c.Sharing.TimeSlicing); former != nil {
		shared.FailAboveOne = former.FailAboveOne
	}
	c.Version, c.Sharing.TimeSlicing, c.Sharing.MPS = "v1", nil, nil
	switch l.Sharing.Strategy {
	case inventory.StrategyTimeSlicing:
		c.Sharing.TimeSlicing = shared
	case inventory.StrategyMPS:
		c.Sharing.MPS = shared
	}
}

// sharingOf returns what a configuration does to some devices, if it does the same to all.
func sharingOf(text string, devices model.Resources) (Sharing, bool) {
	var config pluginConfig
	if yaml.Unmarshal([]byte(text), &config) != nil {
		return Sharing{}, false
	}
	strategy, shared := inventory.StrategyTimeSlicing, config.Sharing.TimeSlicing
	if config.Sharing.MPS != nil {
		strategy, shared = inventory.StrategyMPS, config.Sharing.MPS
	}
	if shared == nil {
		return Sharing{}, true
	}
	var each []Sharing
	for name := range devices {
		// The plugin adds the domain to a name that has none.
		i := slices.IndexFunc(shared.Resources, func(r replicated) bool { return prefix+strings.TrimPrefix(r.Name, prefix) == name })
		if i < 0 {
			each = append(each, Sharing{})
		} else {
			each = append(each, Sharing{Strategy: strategy, Replicas: shared.Resources[i].Replicas, Rename: shared.RenameByDefault})
		}
	}
	each = slices.Compact(each)
	if len(each) != 1 {
		return Sharing{}, false
	}
	return each[0], true
}
