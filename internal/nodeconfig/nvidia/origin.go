package nvidia

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
)

// origin is how things were before this provider made a ConfigMap.
type origin struct {
	// Reference is what the ClusterPolicy named.
	Reference string `json:"reference"`
	// Seeded holds the entries that the ConfigMap started with, each with the digest of its key's content.
	Seeded map[string]string `json:"seeded"`
	// Layouts has, for a MIG file, the digest of each built-in name as this provider last wrote it.
	Layouts map[string]string `json:"layouts,omitempty"`
}

// layoutDigests returns origin.Layouts for some data. The plugin's has none.
func layoutDigests(data map[string]string) map[string]string {
	var file struct {
		Configs map[string]json.RawMessage `json:"mig-configs"`
	}
	_ = yaml.Unmarshal([]byte(data[migFileKey]), &file) // readSettings reports a mangled file
	digests := map[string]string{}
	for name, entries := range file.Configs {
		if isBuiltIn(name) {
			digests[name] = digest(string(entries))
		}
	}
	return digests
}

// recordOwnEdit keeps what define has just added from being taken for someone else's edit.
func recordOwnEdit(configMap *corev1.ConfigMap, before map[string]string) error {
	was, _ := nodeconfig.ReadAnnotation[origin](configMap, originAnnotation)
	if was.Layouts == nil || !maps.Equal(was.Layouts, layoutDigests(before)) {
		return nil
	}
	was.Layouts = layoutDigests(configMap.Data)
	return nodeconfig.WriteAnnotation(&configMap.ObjectMeta, originAnnotation, was)
}

// editedMIG reports whether someone has changed a built-in name, or put another file beside the MIG file.
func (was origin) editedMIG(data map[string]string) bool {
	layouts := layoutDigests(data)
	return len(layouts) > 0 && len(data) > 1 || was.Layouts != nil && !maps.Equal(was.Layouts, layouts)
}
