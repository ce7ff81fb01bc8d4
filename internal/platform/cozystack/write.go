package cozystack

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	// cacheLag is how far behind a write the server's reads are taken to be.
	cacheLag = time.Second
	// fluxPatience bounds a wait for Flux to notice a write. The write stands either way.
	fluxPatience = 30 * time.Second
)

// poll reads an object until it is as wanted or patience runs out, and returns the last that it saw, if any.
func poll[S any](ctx context.Context, api kube.API[*app[S]], like metav1.Object, patience time.Duration, wanted func(*app[S]) bool) (*app[S], error) {
	deadline := time.Now().Add(patience)
	var last *app[S]
	err := kube.Poll(ctx, 25*time.Millisecond, time.Second, func() (bool, error) {
		live, found, err := api.Find(kube.WithoutCache(ctx), like.GetNamespace(), like.GetName())
		last = live
		return (found && wanted(live)) || time.Now().After(deadline), err
	})
	if err != nil {
		return nil, err
	}
	return last, nil
}

// write is a change that the server has accepted.
type write[S any] struct {
	api    kube.API[*app[S]]
	stored *app[S]
	// sent is false if nothing needed to change. renders says that Helm has work to do.
	sent, renders bool
}

func (w write[S]) compare(live *app[S]) int {
	order, err := resourceversion.CompareResourceVersion(live.ResourceVersion, w.stored.ResourceVersion)
	if err != nil {
		return 1 // Versions that have no order give nothing to wait for.
	}
	return order
}

// awaitVisible waits until reads show the write. The server patches what it reads, so a patch before then would undo it.
func (w write[S]) awaitVisible(ctx context.Context) error {
	if !w.sent {
		return nil
	}
	_, err := poll(ctx, w.api, w.stored, fluxPatience, func(live *app[S]) bool { return w.compare(live) >= 0 })
	return err
}

// awaitFlux waits until Flux has seen the write. Until then the verdict is about the old values.
// The release also lacks Flux's finalizer, so a delete would leave the machine running.
func (w write[S]) awaitFlux(ctx context.Context) error {
	if !w.sent {
		return nil
	}
	_, err := poll(ctx, w.api, w.stored, fluxPatience, func(live *app[S]) bool {
		return w.compare(live) > 0 && (!w.renders || live.verdict() != w.stored.verdict())
	})
	return err
}

// create returns the stored object, also beside an error, once it exists.
func create[S any](ctx context.Context, api kube.API[*app[S]], object *app[S]) (*app[S], error) {
	stored, err := api.Create(ctx, object)
	if apierrors.IsAlreadyExists(err) {
		// Our own write, whose reply was lost, may not have shown yet.
		live, _ := poll(ctx, api, object, cacheLag, func(*app[S]) bool { return true })
		if live != nil && live.Annotations[kube.CreateTokenAnnotation] == object.Annotations[kube.CreateTokenAnnotation] {
			return live, nil
		}
		return nil, fmt.Errorf("%s %s/%s: %w", api.Kind, object.Namespace, object.Name, workload.ErrExists)
	}
	if err != nil {
		return nil, err
	}
	return stored, write[S]{api: api, stored: stored, sent: true, renders: true}.awaitFlux(ctx)
}

// patch changes the object that has like's name and uid.
func patch[S any](ctx context.Context, api kube.API[*app[S]], like metav1.Object, change func(*app[S]) error) (write[S], error) {
	w, version := write[S]{api: api}, ""
	stored, err := api.EditByUID(ctx, like.GetNamespace(), like.GetName(), like.GetUID(), func(live *app[S]) error {
		if live.DeletionTimestamp != nil {
			return workload.ErrGone // A write would drop the finalizer in the middle of the uninstall.
		}
		before, _ := json.Marshal(&live.Spec) // It has just been decoded.
		err := change(live)
		after, _ := json.Marshal(&live.Spec)
		// After a lost reply this runs again, and finds its own change made.
		version, w.renders = cmp.Or(version, live.ResourceVersion), w.renders || !slices.Equal(before, after)
		return err
	})
	if err != nil {
		return w, err
	}
	w.stored, w.sent = stored, stored.ResourceVersion != version
	return w, nil
}

// edit is patch, and returns once Flux has taken the change up.
func edit[S any](ctx context.Context, api kube.API[*app[S]], like metav1.Object, change func(*app[S])) (*app[S], error) {
	w, err := patch(ctx, api, like, func(live *app[S]) error { change(live); return nil })
	if err != nil {
		return nil, err
	}
	return w.stored, w.awaitFlux(ctx)
}

// remove deletes an object that has just been read, as the server ignores a precondition on its uid.
// With an Observer it waits for the uninstall.
func remove[S any](ctx context.Context, api kube.API[*app[S]], object metav1.Object, observe workload.Observer) error {
	namespace, name := object.GetNamespace(), object.GetName()
	if _, err := api.Delete(ctx, namespace, name, object.GetUID()); err != nil || observe == nil {
		return err
	}
	return api.WaitGone(ctx, namespace, name, object.GetUID(), func(*app[S]) error {
		_, err := observe(workload.Progress{Detail: fmt.Sprintf("Helm is uninstalling %s %s", api.Kind, name)})
		return err
	})
}

// helmProgress reports a release that is not installed as it is stored.
func helmProgress(verdict metav1.Condition) (progress workload.Progress, installed bool) {
	switch verdict.Status {
	case metav1.ConditionTrue:
		return workload.Progress{}, true
	case metav1.ConditionFalse:
		return workload.Progress{Phase: workload.Blocked, Detail: verdict.Message}, false
	default:
		return workload.Progress{Detail: "Helm is at work"}, false
	}
}

// lineage says how an object came to be, where its uid alone would mistake a
// platform upgrade for a replacement. It prefixes the uid, and is a stored format.
type lineage string

const (
	asVirtualMachine lineage = "VirtualMachine/"
	asMigrated       lineage = "migrated/"
	asNodeGroup      lineage = "Kubernetes/"
)

func (l lineage) mark(uid types.UID) types.UID { return types.UID(l) + uid }

func (l lineage) marks(uid types.UID) bool { return strings.HasPrefix(string(uid), string(l)) }
