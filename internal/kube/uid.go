package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// CheckUID fails with workload.ErrReplaced if the object has another uid, and so is a later one of the same name.
// An empty uid, as on import, matches any object.
func CheckUID(object metav1.Object, uid types.UID) error {
	if uid != "" && object.GetUID() != uid {
		return workload.ErrReplaced
	}
	return nil
}

// GetByUID is Get and CheckUID. It fails with workload.ErrGone if there is no object.
func (a API[T]) GetByUID(ctx context.Context, namespace, name string, uid types.UID) (T, error) {
	object, err := a.Get(ctx, namespace, name)
	if err == nil {
		err = CheckUID(object, uid)
	}
	if err != nil {
		var none T
		return none, AsWorkloadError(err)
	}
	return object, nil
}

// EditByUID is Edit, and fails as GetByUID does. An empty uid matches no object, so none is changed by name alone.
func (a API[T]) EditByUID(ctx context.Context, namespace, name string, uid types.UID, change func(T) error) (T, error) {
	object, err := a.Edit(ctx, namespace, name, func(live T) error {
		if live.GetUID() != uid {
			return workload.ErrReplaced
		}
		return change(live)
	})
	return object, AsWorkloadError(err)
}

// absenceGrace is how long a watch may lack an object before the server is asked about it.
const absenceGrace = time.Second

// Follow is Until for one object that carries the owned labels. It fails as GetByUID does.
func (a API[T]) Follow(ctx context.Context, namespace, name string, uid types.UID, check func(T) (done bool, err error), also ...Source) error {
	mirror, err := a.Watch(ctx, namespace, a.client.owned)
	if err != nil {
		return err
	}
	seenAt := time.Now()
	err = Until(ctx, func() (bool, error) {
		object, found := mirror.Get(name)
		if !found || object.GetUID() != uid {
			if time.Since(seenAt) < absenceGrace {
				return false, nil
			}
			object, err = a.GetByUID(WithoutCache(ctx), namespace, name, uid)
			if err != nil {
				return false, err
			}
		}
		seenAt = time.Now()
		return check(object)
	}, append(also, mirror)...)
	return AsWorkloadError(err)
}

// AsWorkloadError translates the errors about a workload's own object that the provider acts on.
func AsWorkloadError(err error) error {
	switch {
	case IsGone(err):
		return workload.ErrGone
	case apierrors.IsAlreadyExists(err):
		return workload.ErrExists
	}
	return err
}
