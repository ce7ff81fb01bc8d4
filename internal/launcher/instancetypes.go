package launcher

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/spelling"
)

// Another resource of the same apply may add or edit an instance type.
const (
	listMaxAge = 30 * time.Second
	missMaxAge = 2 * time.Second
)

var controllerRevisions = kube.Resource{Group: "apps", Version: "v1", Plural: "controllerrevisions", Kind: "ControllerRevision"}

// NotFoundError is an instance type or a preference that does not exist.
type NotFoundError struct {
	// What is "instance type" or "preference".
	What string
	// Namespace is empty for a cluster-wide one.
	Namespace string
	Name      string
	Nearest   []string
}

func (e *NotFoundError) Error() string {
	where := "the cluster"
	if e.Namespace != "" {
		where = "namespace " + e.Namespace
	}
	text := fmt.Sprintf("%s has no %s %q", where, e.What, e.Name)
	if len(e.Nearest) > 0 {
		text += "; the nearest names are " + strings.Join(e.Nearest, ", ")
	}
	return text
}

// Misspelt reports whether the name is too like one that exists to be taken for that of an object yet to be made.
func (e *NotFoundError) Misspelt() bool {
	return slices.ContainsFunc(e.Nearest, func(known string) bool { return spelling.Resembles(e.Name, known) })
}

// reference is a VM's mention of an instance type or a preference.
type reference struct {
	namespace, kind, name string
	// revision is the ControllerRevision in which KubeVirt keeps the VM's own copy, if any.
	vm, revision string
}

func referenceOf(vm *kubevirtv1.VirtualMachine, kind, name, revision string, status *kubevirtv1.InstancetypeStatusRef) reference {
	if revision == "" && status != nil && status.Name == name && status.ControllerRevisionRef != nil {
		revision = status.ControllerRevisionRef.Name
	}
	return reference{namespace: vm.Namespace, kind: kind, name: name, vm: vm.Name, revision: revision}
}

type stored[S any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              S `json:"spec"`
}

type storedRevision[S any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Data              stored[S] `json:"data"`
}

type scopedName struct{ namespace, name string }

// resolver looks up instance types or preferences, whose spec is S.
type resolver[S any] struct {
	what                    string
	clusterWide, namespaced kube.API[*stored[S]]
	revisionAPI             kube.API[*storedRevision[S]]

	lists     kube.Memos[string, map[string]*stored[S]]
	misses    kube.Memos[scopedName, *stored[S]]
	revisions kube.Memos[scopedName, *storedRevision[S]]
}

func newResolver[S any](client *kube.Client, what, kindSuffix string) *resolver[S] {
	api := func(kind string) kube.API[*stored[S]] {
		return kube.For[*stored[S]](client, kube.Resource{Group: "instancetype.kubevirt.io", Version: "v1beta1", Plural: strings.ToLower(kind) + "s", Kind: kind})
	}
	s := &resolver[S]{
		what:        what,
		clusterWide: api("VirtualMachineCluster" + kindSuffix),
		namespaced:  api("VirtualMachine" + kindSuffix),
		revisionAPI: kube.For[*storedRevision[S]](client, controllerRevisions),
	}
	s.lists.MaxAge, s.misses.MaxAge = listMaxAge, missMaxAge
	return s
}

// resolve prefers the VM's own copy, which edits of the live object do not reach.
func (s *resolver[S]) resolve(ctx context.Context, ref reference) (*S, error) {
	live, err := s.live(ctx, ref)
	// A revision's name is the VM's, then what it copied, ending in uid and generation.
	current := err == nil && strings.HasSuffix(ref.revision, fmt.Sprintf("-%s-%d", live.UID, live.Generation))
	if ref.revision != "" && !current {
		copied := scopedName{ref.namespace, strings.TrimPrefix(ref.revision, ref.vm+"-")}
		revision, err := s.revisions.Get(ctx, copied, func(ctx context.Context) (*storedRevision[S], error) {
			return s.revisionAPI.Get(kube.WithoutCache(ctx), ref.namespace, ref.revision)
		})
		if err == nil {
			return &revision.Data.Spec, nil
		}
		if !apierrors.IsForbidden(err) && !kube.IsGone(err) {
			return nil, fmt.Errorf("reading the VM's copy of %s %s: %w", s.what, ref.name, err)
		}
	}
	if err != nil {
		return nil, err
	}
	return &live.Spec, nil
}

func (s *resolver[S]) live(ctx context.Context, ref reference) (*stored[S], error) {
	api, namespace := s.clusterWide, ""
	// KubeVirt takes the kind in any case, singular or plural.
	if strings.EqualFold(strings.TrimSuffix(ref.kind, "s"), s.namespaced.Kind) {
		api, namespace = s.namespaced, ref.namespace
	}
	// Whatever the list fails with, the request for the one name finds out whether it matters.
	listed, _ := s.lists.Get(ctx, namespace, func(ctx context.Context) (map[string]*stored[S], error) {
		items, err := api.List(ctx, namespace, kube.Selector{})
		byName := make(map[string]*stored[S], len(items))
		for _, item := range items {
			byName[item.Name] = item
		}
		return byName, err
	})
	if item, found := listed[ref.name]; found {
		return item, nil
	}
	item, err := s.misses.Get(ctx, scopedName{namespace, ref.name}, func(ctx context.Context) (*stored[S], error) {
		return api.Get(kube.WithoutCache(ctx), namespace, ref.name)
	})
	if kube.IsGone(err) {
		return nil, &NotFoundError{What: s.what, Namespace: namespace, Name: ref.name, Nearest: spelling.Nearest(ref.name, maps.Keys(listed), 3)}
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", s.what, ref.name, err)
	}
	return item, nil
}
