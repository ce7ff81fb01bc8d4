package upgrade

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
)

const (
	existingFile   = "existing.yaml"
	firstApplyFile = "first_apply_override.tf"
)

// record gives each case a sandbox of its own, so that all that the provider wrote there is the case's.
func record(t *testing.T, release string) {
	if os.Getenv("GPU_PROVIDER_BINARY") == "" {
		t.Fatalf("to record %s, set GPU_PROVIDER_BINARY to a build of that release", release)
	}
	for _, cases := range groups {
		for _, c := range cases {
			t.Run("record "+c.name, func(t *testing.T) { startCluster(t).open(t, release, c).record() })
		}
	}
}

func (f fixture) record() {
	if f.has(existingFile) {
		f.Apply(f.read(existingFile))
	}
	w := f.Workspace(acctest.Terraform, f.read(configFile))
	if f.has(firstApplyFile) {
		w.Write(firstApplyFile, f.read(firstApplyFile)).MustApply()
		w.Write(firstApplyFile, "")
	}
	w.MustApply()
	w.MustPlanEmpty()

	var documents []string
	for _, object := range f.writtenObjects() {
		document, err := yaml.Marshal(f.trim(&object))
		acctest.Must(f.t, err)
		documents = append(documents, string(document))
	}
	f.write(objectsFile, strings.Join(documents, "---\n"))
	f.write(stateFile, w.Read(stateFile))
}

func (f fixture) has(name string) bool {
	_, err := os.Stat(filepath.Join(f.dir, name))
	return err == nil
}

func (f fixture) write(name, content string) {
	acctest.Must(f.t, os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o644))
}

// writtenObjects returns all that the provider made or edited, with owners before what they own.
func (f fixture) writtenObjects() (objects []unstructured.Unstructured) {
	served, err := discovery.NewDiscoveryClientForConfigOrDie(f.Cluster.Config).ServerPreferredResources()
	acctest.Must(f.t, err)
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "create"}}, served) {
		for _, resource := range group.APIResources {
			list := &unstructured.UnstructuredList{}
			list.SetAPIVersion(group.GroupVersion)
			list.SetKind(resource.Kind + "List")
			acctest.Must(f.t, f.Cluster.Client.List(f.t.Context(), list))
			for _, object := range list.Items {
				// Cozystack stores each application as a HelmRelease, which does not say who wrote it.
				if resource.Kind == cozystacksim.HelmReleases.Kind || len(providerFields(&object)) > 0 {
					objects = append(objects, object)
				}
			}
		}
	}
	slices.SortFunc(objects, func(a, b unstructured.Unstructured) int {
		return cmp.Or(
			cmp.Compare(len(a.GetOwnerReferences()), len(b.GetOwnerReferences())),
			cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// providerFields returns the JSON in which the API server lists the fields that the provider set.
func providerFields(object metav1.Object) (fields []byte) {
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == "terraform-provider-gpu" {
			fields = append(fields, entry.FieldsV1.GetRawBytes()...)
		}
	}
	return fields
}

// trim drops what the API server and the controllers make again. Of the status, it keeps what load waits for.
func (f fixture) trim(object *unstructured.Unstructured) map[string]any {
	remove := func(path ...string) { unstructured.RemoveNestedField(object.Object, path...) }
	switch object.GetKind() {
	case "Node":
		object.SetLabels(setByProvider(object, object.GetLabels()))
		object.SetAnnotations(setByProvider(object, object.GetAnnotations()))
		remove("spec")
	case "Service":
		remove("spec", "clusterIP")
		remove("spec", "clusterIPs")
	case "Job":
		remove("spec", "selector")
		remove("spec", "template", "metadata", "labels", batchv1.ControllerUidLabel)
		remove("spec", "template", "metadata", "labels", "controller-uid")
	}
	for _, field := range []string{"creationTimestamp", "finalizers", "generation", "managedFields", "resourceVersion"} {
		remove("metadata", field)
	}
	object.Object["status"] = f.progressOf(object)
	return object.Object
}

// setByProvider narrows an object's labels or annotations to the provider's.
func setByProvider(object metav1.Object, entries map[string]string) map[string]string {
	fields := providerFields(object)
	maps.DeleteFunc(entries, func(key, _ string) bool { return !bytes.Contains(fields, []byte(`"f:`+key+`"`)) })
	return entries
}
