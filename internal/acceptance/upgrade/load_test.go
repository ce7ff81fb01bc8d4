package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// progress is the part of a status that says that an object is up, whatever its kind.
type progress struct {
	PrintableStatus   string              `json:"printableStatus,omitempty"`
	State             string              `json:"state,omitempty"`
	Phase             string              `json:"phase,omitempty"`
	Allocated         bool                `json:"allocated,omitempty"`
	Replicas          int                 `json:"replicas,omitempty"`
	AvailableReplicas int                 `json:"availableReplicas,omitempty"`
	NumberReady       int                 `json:"numberReady,omitempty"`
	Succeeded         int                 `json:"succeeded,omitempty"`
	Allocatable       corev1.ResourceList `json:"allocatable,omitempty"`
	Conditions        []condition         `json:"conditions,omitempty"`
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

func (f fixture) progressOf(object *unstructured.Unstructured) *progress {
	status, err := sandbox.Convert[progress](object.Object["status"])
	acctest.Must(f.t, err)
	status.Allocatable = gpusOf(status.Allocatable)
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c condition) bool {
		return c.Type != "Ready" && c.Type != "Complete"
	})
	return status
}

func gpusOf(resources corev1.ResourceList) corev1.ResourceList {
	gpus := corev1.ResourceList{}
	for name, amount := range resources {
		if strings.HasPrefix(string(name), "nvidia.com/") && !amount.IsZero() {
			gpus[name] = amount
		}
	}
	return gpus
}

// uidMap leads from the uids of the recording to those that this API server chose.
type uidMap map[string]string

func (m uidMap) apply(text string) string {
	for recorded, live := range m {
		text = strings.ReplaceAll(text, recorded, live)
	}
	return text
}

// load puts the recorded objects in the cluster, waits until they run, and returns the state that goes with them.
func (f fixture) load() (state string) {
	uids := uidMap{}
	objects := f.recordedObjects()
	for _, recorded := range objects {
		// An owner may be one that the provider neither made nor edited, such as a pool's cluster.
		for _, ref := range recorded.GetOwnerReferences() {
			owner, err := f.ownerOf(recorded, ref)
			acctest.Must(f.t, err)
			uids[string(ref.UID)] = string(owner.GetUID())
		}
		object := recorded.DeepCopy()
		object.SetUID("")
		delete(object.Object, "status")
		manifest, err := object.MarshalJSON()
		acctest.Must(f.t, err)
		f.Apply(uids.apply(string(manifest)))
		live, err := f.live(recorded)
		acctest.Must(f.t, err)
		uids[string(recorded.GetUID())] = string(live.GetUID())
	}
	for _, recorded := range objects {
		f.awaitProgress(recorded)
	}
	f.awaitPods(f.podCount)
	return uids.apply(f.read(stateFile))
}

func (f fixture) recordedObjects() []*unstructured.Unstructured {
	objects, err := sandbox.ParseYAML(f.read(objectsFile))
	acctest.Must(f.t, err)
	return objects
}

func (f fixture) awaitProgress(recorded *unstructured.Unstructured) {
	f.await(func() error {
		live, err := f.live(recorded)
		if err != nil {
			return err
		}
		if diff := cmp.Diff(f.progressOf(recorded), f.progressOf(live), cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("%s %s is not up (-recorded +live):\n%s", live.GetKind(), live.GetName(), diff)
		}
		return nil
	})
}

// live reads the cluster's object of the same kind and name.
func (f fixture) live(like *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object := like.DeepCopy()
	return object, f.Cluster.Client.Get(f.t.Context(), client.ObjectKeyFromObject(like), object)
}

func (f fixture) ownerOf(object metav1.Object, ref metav1.OwnerReference) (*unstructured.Unstructured, error) {
	owner := &unstructured.Unstructured{}
	owner.SetAPIVersion(ref.APIVersion)
	owner.SetKind(ref.Kind)
	owner.SetNamespace(object.GetNamespace())
	owner.SetName(ref.Name)
	return f.live(owner)
}

func (f fixture) await(check func() error) {
	f.t.Helper()
	acctest.Must(f.t, sandbox.Await(f.t.Context(), check))
}
