package kube

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func TestCreateRecognisesItsLostWrite(t *testing.T) {
	for name, script := range map[string]func(*fake) []http.HandlerFunc{
		"reset":                  func(f *fake) []http.HandlerFunc { return []http.HandlerFunc{f.after(reset)} },
		"timeout":                func(f *fake) []http.HandlerFunc { return []http.HandlerFunc{f.after(say(504, ""))} },
		"garbled":                func(f *fake) []http.HandlerFunc { return []http.HandlerFunc{f.after(say(201, "{"))} },
		"a quota that it filled": func(f *fake) []http.HandlerFunc { return []http.HandlerFunc{f.after(reset), refuse(forbidden)} },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			f.script(script(f)...)
			created, err := f.Create(WithCache(bounded(t)), named("a"))
			must(t, err)
			same(t, "uid", created.UID, f.stored("a").UID)
		})
	}
}

func TestCreateNeverAdopts(t *testing.T) {
	f := newFake(t, "a")
	_, err := f.Create(bounded(t), named("a"))
	same(t, "exists", apierrors.IsAlreadyExists(err), true)
	same(t, "requests", f.methods(), "POST")

	f.script(reset)
	_, err = f.Create(bounded(t), named("a"))
	same(t, "exists, after a lost request", apierrors.IsAlreadyExists(err), true)
}

func TestCreateSaysWhatMayExist(t *testing.T) {
	for name, later := range map[string]http.HandlerFunc{"outage": reset, "rights revoked": refuse(forbidden)} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			f.impatient()
			f.thenAlways(f.after(reset), later)
			_, err := f.Create(bounded(t), named("a"))
			same(t, "unconfirmed", errors.Is(err, workload.ErrUnconfirmed), true)
			failsWith(t, err, "Widget ml/a may or may not have been made")
			// Callers delete the disks of a VM that was refused.
			same(t, "refused", apierrors.IsForbidden(err), false)
		})
	}
}

func TestCreateThatWasRefusedIsCertain(t *testing.T) {
	f := newFake(t)
	f.thenAlways(refuse(apierrors.NewTooManyRequests("", 0)), refuse(forbidden))
	_, err := f.Create(bounded(t), named("a"))
	same(t, "refused", apierrors.IsForbidden(err), true)
}

func TestInterruptedCreate(t *testing.T) {
	f := newFake(t)
	ctx, cancel := context.WithCancel(t.Context())
	f.script(func(w http.ResponseWriter, r *http.Request) { cancel(); f.serve(w, r) })
	_, err := f.Create(ctx, named("answered"))
	must(t, err)

	_, err = f.Create(ctx, named("late"))
	same(t, "a create after the interrupt fails", errors.Is(err, context.Canceled), true)
	same(t, "and makes", f.stored("late"), nil)

	f.client.timing.interrupt = time.Millisecond
	ctx, cancel = context.WithCancel(t.Context())
	f.script(f.after(func(w http.ResponseWriter, r *http.Request) { cancel(); hang(w, r) }))
	_, err = f.Create(ctx, named("unanswered"))
	same(t, "unconfirmed", errors.Is(err, workload.ErrUnconfirmed), true)
}

func grow(object *widget) error {
	object.Size = 2
	return nil
}

func TestEditKeepsAnotherClientsChange(t *testing.T) {
	f := newFake(t, "a")
	f.script(nil, func(w http.ResponseWriter, r *http.Request) {
		f.change(func() { f.put(f.objects["a"]).Labels["theirs"] = "kept" })
		f.serve(w, r)
	})
	edited, err := f.Edit(bounded(t), ns, "a", grow)
	must(t, err)
	same(t, "requests", f.methods(), "GET PATCH GET PATCH")
	same(t, "size", edited.Size, 2)
	same(t, "their label", edited.Labels["theirs"], "kept")
}

func TestEditWithALostReplyWritesOnce(t *testing.T) {
	f := newFake(t, "a")
	f.script(nil, f.after(reset))
	edited, err := f.Edit(bounded(t), ns, "a", grow)
	must(t, err)
	same(t, "requests", f.methods(), "GET PATCH PATCH GET")
	same(t, "version", edited.ResourceVersion, "2")
}

func TestEndlessConflictsEnd(t *testing.T) {
	f := newFake(t, "a")
	f.impatient()
	f.inject(func(r *http.Request, _ int) http.HandlerFunc {
		if r.Method == http.MethodGet {
			return nil
		}
		return refuse(conflict)
	})
	_, err := f.Edit(bounded(t), ns, "a", grow)
	same(t, "edit", apierrors.IsConflict(err), true)
	_, err = f.Delete(bounded(t), ns, "a", "")
	same(t, "delete", apierrors.IsConflict(err), true)
}

func TestDeleteOutlastsFaults(t *testing.T) {
	f := newFake(t, "a")
	f.script(refuse(conflict), nil, f.after(reset))
	_, err := f.Delete(bounded(t), ns, "a", f.stored("a").UID)
	must(t, err)
	same(t, "stored", f.stored("a"), nil)
}

func TestDeleteSparesASuccessorThatTheCacheHasNotSeen(t *testing.T) {
	f := newFake(t, "a")
	ctx := WithCache(bounded(t))
	old, err := f.Get(ctx, ns, "a")
	must(t, err)
	f.change(func() { f.put(named("a")) })
	_, err = f.Delete(ctx, ns, "a", old.UID)
	must(t, err)
	same(t, "spared", f.stored("a") != nil, true)
}

func TestNameNeverAddressesMoreThanAnObject(t *testing.T) {
	f := newFake(t)
	for _, name := range []string{"", ".", ".."} {
		_, err := f.Delete(bounded(t), ns, name, "")
		failsWith(t, err, "is not the name of a Widget")
	}
	same(t, "requests", f.methods(), "")
	same(t, "slashes stay in the name", strings.TrimPrefix(f.path(ns, "../b"), collection), "/..%2Fb")
}

func TestUIDGuardSparesAnotherObject(t *testing.T) {
	f := newFake(t, "a")
	uid := f.stored("a").UID
	for what, c := range map[string]struct {
		name      string
		uid       types.UID
		get, edit error
	}{
		"another uid": {"a", "earlier", workload.ErrReplaced, workload.ErrReplaced},
		"no uid":      {"a", "", nil, workload.ErrReplaced},
		"no object":   {"b", uid, workload.ErrGone, workload.ErrGone},
	} {
		_, err := f.GetByUID(bounded(t), ns, c.name, c.uid)
		same(t, "get with "+what, err, c.get)
		_, err = f.EditByUID(bounded(t), ns, c.name, c.uid, grow)
		same(t, "edit with "+what, err, c.edit)
	}
	same(t, "size after the refused edits", f.stored("a").Size, 0)

	_, err := f.EditByUID(bounded(t), ns, "a", uid, grow)
	must(t, err)
	same(t, "size", f.stored("a").Size, 2)
}
