package kube

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func TestListStartsOverWhenAPageExpires(t *testing.T) {
	f := newFake(t, "a", "b", "c", "d", "e")
	f.script(nil, nil, refuse(expired), nil, reset)
	items, err := f.List(bounded(t), ns, Selector{})
	must(t, err)
	same(t, "items", namesOf(items), "a b c d e")
}

func TestListIsNeverPartial(t *testing.T) {
	for name, second := range map[string]http.HandlerFunc{
		"outage": reset, "403": refuse(forbidden), "404": http.NotFound, "always expired": refuse(expired),
		"garbled": say(http.StatusOK, `{"items":[{`), "no list": say(http.StatusOK, `{}`), "null item": say(http.StatusOK, `{"items":[null]}`),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, "a", "b", "c")
			f.impatient()
			f.inject(func(r *http.Request, _ int) http.HandlerFunc {
				if r.URL.Query().Has("continue") {
					return second
				}
				return nil
			})
			if items, err := f.List(bounded(t), ns, Selector{}); err == nil || items != nil {
				t.Errorf("got %q, %v", namesOf(items), err)
			}
			_, found, err := f.FindOwned(WithCache(bounded(t)), ns, "c")
			must(t, err)
			same(t, "the cache finds what was on that page", found, true)
		})
	}
}

func TestCacheAnswersFromOneList(t *testing.T) {
	f := newFake(t, "a", "b")
	ctx := WithCache(bounded(t))
	for name, want := range map[string]bool{"a": true, "b": true, "c": false} {
		_, found, err := f.FindOwned(ctx, ns, name)
		must(t, err)
		same(t, name, found, want)
	}
	same(t, "requests", f.methods(), "GET")

	// Absence from the list is not the object's own 404.
	f.change(func() { f.put(named("c")) })
	_, err := f.Get(ctx, ns, "c")
	must(t, err)
}

func TestCacheHidesNoWrite(t *testing.T) {
	f := newFake(t, "edited", "deleted")
	ctx := WithCache(bounded(t))
	_, err := f.Get(ctx, ns, "edited")
	must(t, err)
	same(t, "applying after a read", f.client.Applying(), false)

	// Each write goes through and is reported as refused.
	f.inject(func(r *http.Request, _ int) http.HandlerFunc {
		if r.Method == http.MethodGet {
			return nil
		}
		return f.after(refuse(forbidden))
	})
	_, createErr := f.Create(ctx, named("created"))
	_, editErr := f.Edit(ctx, ns, "edited", grow)
	_, deleteErr := f.Delete(ctx, ns, "deleted", "")
	same(t, "all failed", createErr != nil && editErr != nil && deleteErr != nil, true)
	same(t, "applying after a write", f.client.Applying(), true)
	for name, want := range map[string]bool{"created": true, "edited": true, "deleted": false} {
		object, found, err := f.FindOwned(ctx, ns, name)
		must(t, err)
		same(t, name+" found", found, want)
		same(t, name+" grown", found && object.Size == 2, name == "edited")
	}
}

func TestCacheHidesNoError(t *testing.T) {
	f := newFake(t, "a")
	f.thenAlways(refuse(forbidden))
	_, _, err := f.FindOwned(WithCache(bounded(t)), ns, "a")
	same(t, "forbidden", apierrors.IsForbidden(err), true)
}

func TestMemoKeepsNoInterrupt(t *testing.T) {
	var memo Memo[int]
	read := func(ctx context.Context) (int, error) { return 1, ctx.Err() }
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := memo.Get(ended, read)
	same(t, "interrupted", errors.Is(err, context.Canceled), true)
	_, err = memo.Get(t.Context(), read)
	must(t, err)
}

// awaitNames waits until a mirror holds exactly these objects.
func awaitNames(t *testing.T, mirror *Mirror[*widget], want string) {
	t.Helper()
	must(t, Until(bounded(t), func() (bool, error) { return namesOf(mirror.All()) == want, nil }, mirror))
}

func TestWatchIsSharedAndAppliesEvents(t *testing.T) {
	f := newFake(t, "a")
	f.script(nil, stream(event{"BOOKMARK", widget{}}, event{"ADDED", named("b")}, event{"DELETED", named("a")}))
	for range 3 {
		mirror, err := f.Watch(bounded(t), ns, f.client.Owned())
		must(t, err)
		awaitNames(t, mirror, "b")
	}
	same(t, "requests", f.methods(), "GET GET")
}

func TestBrokenWatchMissesNothing(t *testing.T) {
	for name, broken := range map[string]http.HandlerFunc{
		"expired": stream(event{"ERROR", statusOf(expired)}), "410": refuse(expired), "forbidden": refuse(forbidden), "reset": reset,
		"closed": say(http.StatusOK, ""), "no object": stream(event{"ADDED", nil}), "silent": stream(), "unanswered": hang,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, "a")
			if name == "silent" || name == "unanswered" {
				f.client.timing.silence = 200 * time.Millisecond
			}
			f.script(f.serveThen(func() { delete(f.objects, "a"); f.put(named("b")) }), broken)
			mirror, err := f.Watch(bounded(t), ns, f.client.Owned())
			must(t, err)
			awaitNames(t, mirror, "b")
		})
	}
}

// serveThen changes the store just after a reply.
func (f *fake) serveThen(change func()) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f.serve(w, r)
		f.change(change)
	}
}

func TestWaitFailsWithItsWatchAndTheNextStartsAfresh(t *testing.T) {
	f := newFake(t, "a")
	f.thenAlways(nil, refuse(forbidden))
	err := f.WaitGone(bounded(t), ns, "a", f.stored("a").UID, nil)
	same(t, "forbidden", apierrors.IsForbidden(err), true)

	f.script()
	_, err = f.Watch(bounded(t), ns, f.client.Owned())
	must(t, err)
}

func TestWaitGoneAsksTheServerLast(t *testing.T) {
	f := newFake(t, "a")
	f.script(say(http.StatusOK, `{"items":[]}`))
	stillThere := errors.New("still there")
	err := f.WaitGone(WithCache(bounded(t)), ns, "a", f.stored("a").UID, func(*widget) error { return stillThere })
	same(t, "error", err, stillThere)
}

func TestFollowNoticesAnotherObject(t *testing.T) {
	f := newFake(t, "a")
	err := f.Follow(bounded(t), ns, "a", "an earlier uid", func(*widget) (bool, error) { return true, nil })
	same(t, "error", err, workload.ErrReplaced)
}

func TestOnlyAPlanRemembersThatASharedObjectIsAbsent(t *testing.T) {
	f := newFake(t)
	find := func() bool {
		_, found, err := f.FindShared(WithCache(bounded(t)), ns, "a")
		must(t, err)
		return found
	}
	same(t, "found before it is made", find(), false)
	f.change(func() { f.put(named("a")) })
	same(t, "found in the same plan", find(), false)
	same(t, "requests of the plan", f.methods(), "GET")

	f.client.BeginApply()
	same(t, "found in an apply", find(), true)
}
