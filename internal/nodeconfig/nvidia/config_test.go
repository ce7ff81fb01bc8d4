package nvidia

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
)

func migModels() []catalog.Model {
	return slices.DeleteFunc(catalog.Models(), func(m catalog.Model) bool { return m.MIG == nil })
}

// drawLayout draws a card with a layout that it can hold.
func drawLayout(t *rapid.T) (catalog.Model, Layout) {
	model := rapid.SampledFrom(migModels()).Draw(t, "model")
	layout := Layout{MIG: MIG{}}
	for _, offer := range rapid.SliceOfN(rapid.SampledFrom(model.MIG.Profiles), 0, 3).Draw(t, "profiles") {
		more := maps.Clone(layout.MIG)
		more[offer.Profile] = rapid.Int64Range(1, offer.Max).Draw(t, "count")
		if model.MIG.Check(more) == nil {
			layout.MIG = more
		}
	}
	if strategy := rapid.SampledFrom([]inventory.Strategy{"", inventory.StrategyTimeSlicing, inventory.StrategyMPS}).Draw(t, "sharing"); strategy != "" {
		layout.Sharing = Sharing{Strategy: strategy, Replicas: rapid.Int64Range(2, 48).Draw(t, "replicas"), Rename: rapid.Bool().Draw(t, "rename")}
	}
	return model, layout
}

const theirFile = `# Theirs.
version: v1
mig-configs:
  all-disabled:
    - devices: all
      mig-enabled: false
  by-index: # one card of each
    - devices: [0]
      mig-enabled: false
    - device-filter: ["0x233010DE"]
      devices: [1]
      mig-enabled: true
      mig-devices: {"3g.40gb": 2}
`

func TestLabelsMeanTheLayoutThatTheyWereMadeFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		model, layout := drawLayout(t)
		s := &settings{clusterPolicy: &clusterPolicy{}}
		s.Spec.MIG.Strategy = rapid.SampledFrom([]string{single, mixed}).Draw(t, "strategy")
		n, err := s.name(layout, nil)
		if err != nil {
			t.Fatal(err)
		}
		if strings.HasPrefix(n.migName, entryPrefix) {
			data := map[string]string{migFileKey: theirFile}
			if err := defineMIG(data, n.migName, layout.MIG, catalog.Model{}); err != nil {
				t.Fatal(err)
			}
			s.migFile, _ = parseMIGFile(data[migFileKey])
			if err := migStore.remove(data, n.migName); err != nil || data[migFileKey] != theirFile {
				t.Fatalf("their file has become %s: %v", data[migFileKey], err)
			}
		}
		s.pluginFiles = map[string]string{n.pluginKey: n.pluginText}

		h := &host{model: model}
		h.Labels = n.labels()
		for _, value := range h.Labels {
			if problems := validation.IsValidLabelValue(value); len(problems) > 0 {
				t.Fatalf("%s: %v", value, problems)
			}
		}
		if got := s.layoutOf(h); got == nil || !got.Equal(layout) || len(s.relabelling(h, n)) > 0 {
			t.Fatalf("the labels %v mean %+v", h.Labels, got)
		}
	})
}

func TestMIGFileAsPeopleSaveIt(t *testing.T) {
	h100, _ := catalog.ByPCIID("10de:2330")
	layout := MIG{catalog.Profile{Compute: 1, MemoryGB: 10, Variant: "+me"}: 1}
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(theirFile, "\n", "\r\n"),
		"BOM":  "\ufeff" + theirFile,
		"JSON": `{"version": "v1", "mig-configs": {"by-index": [{"devices": [0], "mig-enabled": false}]}}`,
	} {
		data := map[string]string{migFileKey: text}
		if err := defineMIG(data, "ours", layout, h100); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		file, _ := parseMIGFile(data[migFileKey])
		if got, _ := file.layout("ours", h100); !maps.Equal(got, layout) || file["by-index"] == nil {
			t.Errorf("%s has become %s", name, data[migFileKey])
		}
		if _, uniform := file.layout("by-index", h100); uniform {
			t.Errorf("%s: a layout that varies by card was taken for one layout", name)
		}
	}
	if err := defineMIG(map[string]string{migFileKey: "version: v1"}, "ours", layout, h100); err == nil {
		t.Error("a file without layouts was accepted")
	}
}

func TestTargetSurvivesItsImportID(t *testing.T) {
	name := rapid.StringMatching(`[a-z][a-z0-9]{0,5}(\.[a-z]{1,3})?`)
	key := rapid.StringMatching(`([a-z]{1,5}\.com/)?[a-zA-Z]{1,5}`)
	rapid.Check(t, func(t *rapid.T) {
		target := Target{Nodes: rapid.SliceOfNDistinct(name, 1, 4, rapid.ID).Draw(t, "nodes")}
		if rapid.Bool().Draw(t, "selects") {
			target = Target{Selector: rapid.MapOfN(key, rapid.StringMatching(`[a-zA-Z0-9]{0,4}`), 1, 3).Draw(t, "selector")}
		}
		got, err := ParseTarget(strings.ReplaceAll(target.String(), ",", ", "))
		if err != nil || !slices.Equal(got.Nodes, slices.Sorted(slices.Values(target.Nodes))) || !maps.Equal(got.Selector, target.Selector) {
			t.Fatalf("%s reads as %+v: %v", target, got, err)
		}
	})
	for _, text := range []string{"n1,", "Node One", "a=b,c", "a!=b"} {
		if got, err := ParseTarget(text); err == nil {
			t.Errorf("%q reads as %+v", text, got)
		}
	}
}

func TestCardsThatTheCatalogueLacksAreWarnedOfAndNotRefused(t *testing.T) {
	for _, c := range []struct {
		product, profiles string
		refused, warned   bool
	}{
		{"NVIDIA-GB200", "3g.93gb", false, false},
		{"NVIDIA-GB200", "3g.95gb", false, true},
		{"NVIDIA-GB200", "3g.95gb 4g.95gb", false, true},
		{"NVIDIA-GB200", "3g.95gb 3g.95gb 3g.95gb", true, false},
		{"NVIDIA-GB200", "3g.95gb 7g.186gb", true, false},
		{"NVIDIA-GB200", "3g.95gb 4g.20gb", true, false},
		{"NVIDIA-H100-80GB-HBM3", "1g.11gb", true, false},
		{"NVIDIA-R100", "1g.36gb", false, true},
	} {
		h := hostOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{productLabel: c.product, prefix + "mig.capable": "true"}}})
		layout := MIG{}
		for text := range strings.FieldsSeq(c.profiles) {
			profile, _ := catalog.ParseProfile(text)
			layout[profile]++
		}
		if notices, err := h.checkLayout(Layout{MIG: layout}); (err != nil) != c.refused || (len(notices) > 0) != c.warned {
			t.Errorf("%s on %s: %v, %v", c.profiles, c.product, notices, err)
		}
	}
}

func TestNameIsNotReadPastAnEntryThatMayApply(t *testing.T) {
	h100, _ := catalog.ByPCIID("10de:2330")
	for filter, tc := range map[string]struct {
		model   catalog.Model
		applies bool
	}{
		`"0x20B010DE"`:            {h100, false},
		`["0x233010de"]`:          {h100, true},
		`*hopper`:                 {h100, true},
		`"0x233010DE:0x16C110DE"`: {h100, true},
		`"0x232410DE"`:            {catalog.Model{}, true},
	} {
		file, err := parseMIGFile(`mig-configs:
  other: [{device-filter: &hopper ["0x233010DE"], devices: all, mig-enabled: false}]
  theirs:
    - {devices: all, mig-enabled: false}
    - {device-filter: ` + filter + `, devices: all, mig-enabled: true, mig-devices: {1g.10gb: 7}}`)
		if _, wholeCards := file.layout("theirs", tc.model); err != nil || wholeCards == tc.applies {
			t.Errorf("with the filter %s, taking the name for whole cards is %t: %v", filter, wholeCards, err)
		}
	}
}

func TestSharingKeepsTheOtherSettingsOfTheDefault(t *testing.T) {
	const theirs = "flags:\n  plugin:\n    deviceIDStrategy: index\nimex:\n  required: true\n"
	s := &settings{clusterPolicy: &clusterPolicy{}, pluginFiles: map[string]string{
		"any": "version: v1\n" + theirs + "sharing: {mps: {resources: [{name: gpu, replicas: 2}]}}",
	}}
	s.Spec.DevicePlugin.Config.Default = "any"
	for _, sharing := range []Sharing{{}, {Strategy: inventory.StrategyTimeSlicing, Replicas: 4}} {
		n, err := s.name(Layout{Sharing: sharing}, nil)
		if got, _ := sharingOf(n.pluginText, n.MIG.devices(single)); err != nil || got != sharing || !strings.Contains(n.pluginText, theirs) {
			t.Errorf("%+v is written as\n%s%v", sharing, n.pluginText, err)
		}
	}
}

// The keys are digests of these texts, and nodes and pools have them as labels.
func TestPluginText(t *testing.T) {
	const four = "    resources:\n    - name: nvidia.com/gpu\n      replicas: 4\nversion: v1\n"
	const plain = "sharing:\n  timeSlicing:\n" + four
	const slicing = "sharing:\n  timeSlicing:\n    failRequestsGreaterThanOne: "
	for replaced, want := range map[string]string{
		"":                plain,
		"version: v1":     plain,
		"not: [valid":     plain,
		"sharing: [1, 2]": plain,
		"sharing: {mps: {failRequestsGreaterThanOne: false}}":         plain,
		"sharing: {mps: {failRequestsGreaterThanOne: true}}":          slicing + "true\n" + four,
		"sharing: {timeSlicing: {failRequestsGreaterThanOne: false}}": slicing + "false\n" + four,
	} {
		got, err := pluginText(Layout{Sharing: Sharing{Strategy: inventory.StrategyTimeSlicing, Replicas: 4}}, replaced)
		if err != nil || got != want {
			t.Errorf("%q becomes\n%s%v", replaced, got, err)
		}
	}
}
