package kube

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestPassingFaultsAreRetried(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"429":            refuse(apierrors.NewTooManyRequests("slow down", 0)),
		"500":            refuse(apierrors.NewInternalError(io.EOF)),
		"503":            refuse(unavailable),
		"401":            refuse(apierrors.NewUnauthorized("expired")),
		"gateway's page": say(http.StatusBadGateway, "<html>"),
		"reset":          reset,
		"404 cut short":  say(http.StatusNotFound, `{"kind`, "Content-Length", "100"),
		"cut short":      say(http.StatusOK, `{"meta`, "Content-Length", "100"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, "a")
			f.script(fault, fault)
			_, err := f.Get(bounded(t), ns, "a")
			must(t, err)
			same(t, "requests", f.methods(), "GET GET GET")

			f.impatient()
			f.thenAlways(fault)
			if _, found, err := f.Find(bounded(t), ns, "a"); found || err == nil || errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a fault that lasts gave %v, %v", found, err)
			}
		})
	}
}

func TestRequestThatHangsIsSentAgain(t *testing.T) {
	f := newFake(t, "a")
	f.client.timing.request = 200 * time.Millisecond
	f.script(hang)
	_, err := f.Get(bounded(t), ns, "a")
	must(t, err)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	f := newFake(t, "a")
	f.script(say(http.StatusTooManyRequests, "", "Retry-After", "1"))
	start := time.Now()
	_, err := f.Get(bounded(t), ns, "a")
	must(t, err)
	if waited := time.Since(start); waited < time.Second {
		t.Errorf("tried again after %v", waited)
	}
}

func TestInterruptEndsAPauseAndNamesTheFault(t *testing.T) {
	f := newFake(t, "a")
	f.thenAlways(say(http.StatusTooManyRequests, "", "Retry-After", "3600"))
	ctx, cancel := context.WithCancel(t.Context())
	_, err := f.client.do(ctx, request{method: http.MethodGet, path: collection, failed: func(error) { time.AfterFunc(100*time.Millisecond, cancel) }})
	same(t, "interrupted", errors.Is(err, context.Canceled), true)
	failsWith(t, lastFailure(ctx, unavailable), "no endpoints")
}

// These are the figures of the guide to failures.
func TestPatience(t *testing.T) {
	answer := func(handler http.HandlerFunc) error {
		reply := httptest.NewRecorder()
		handler(reply, nil)
		resp := reply.Result()
		defer resp.Body.Close()
		return statusError(request{}, resp)
	}
	refused := &net.OpError{Op: "dial", Err: io.EOF}
	up := func(h *health) { h.record(nil) }
	for name, c := range map[string]struct {
		history func(*health)
		err     error
		want    time.Duration
	}{
		"wrong address":        {func(h *health) { h.record(refused) }, refused, 2 * time.Second},
		"outage":               {func(h *health) { h.record(nil); h.record(refused) }, refused, time.Minute},
		"outage waited out":    {func(h *health) { h.record(nil); h.silentSince = time.Now().Add(-time.Hour) }, refused, 2 * time.Second},
		"429":                  {up, answer(say(http.StatusTooManyRequests, "")), time.Minute},
		"empty load balancer":  {up, answer(say(http.StatusServiceUnavailable, "<html>")), time.Minute},
		"broken API":           {up, answer(refuse(unavailable)), 15 * time.Second},
		"broken aggregation":   {up, answer(say(http.StatusServiceUnavailable, "service unavailable", "Audit-Id", "1")), 15 * time.Second},
		"401":                  {up, answer(say(http.StatusUnauthorized, "")), 2 * time.Second},
		"403":                  {up, answer(refuse(forbidden)), 0},
		"403 after a restart":  {func(h *health) { h.record(refused); h.record(nil) }, answer(refuse(forbidden)), 2 * time.Second},
		"422":                  {up, answer(say(http.StatusUnprocessableEntity, "")), 0},
		"restart under way":    {up, answer(refuse(apierrors.NewInternalError(errors.New("stop/start already underway")))), 0},
		"conflict in disguise": {up, answer(refuse(apierrors.NewInternalError(errors.New(`"a" already exists`)))), 0},
	} {
		client := &Client{timing: standardTiming}
		c.history(&client.health)
		same(t, name, client.patience(c.err), c.want)
	}
}

func TestOutageLeavesATokenItsChance(t *testing.T) {
	f := newFake(t, "a")
	f.client.timing.firstContact = time.Millisecond
	f.client.health.record(nil)
	f.script(reset, reset, refuse(apierrors.NewUnauthorized("expired")))
	_, err := f.Get(bounded(t), ns, "a")
	must(t, err)
}

func TestOnlyTheObjectsOwn404IsGone(t *testing.T) {
	namespaces := schema.GroupResource{Resource: "namespaces"}
	for name, c := range map[string]struct {
		answer         http.HandlerFunc
		gone, unserved bool
	}{
		"its own":                    {answer: refuse(apierrors.NewNotFound(widgetsName, "a")), gone: true},
		"a proxy's page":             {answer: say(http.StatusNotFound, "404 page not found"), unserved: true},
		"a proxy's JSON":             {answer: say(http.StatusNotFound, `{"reason":"NotFound","details":{"name":"a"}}`), unserved: true},
		"an API that is missing":     {answer: refuse(apierrors.NewGenericServerResponse(404, "", schema.GroupResource{}, "", "", 0, false)), unserved: true},
		"the namespace's":            {answer: refuse(apierrors.NewNotFound(namespaces, ns))},
		"a namespace of its name":    {answer: refuse(apierrors.NewNotFound(namespaces, "a"))},
		"another object's":           {answer: refuse(apierrors.NewNotFound(widgetsName, "b"))},
		"403":                        {answer: refuse(forbidden)},
		"a gateway's success":        {answer: say(http.StatusOK, `{"status":"ok"}`)},
		"null":                       {answer: say(http.StatusOK, `null`)},
		"a login page":               {answer: say(http.StatusOK, `<html>`)},
		"a redirect that never ends": {answer: say(http.StatusFound, "", "Location", collection+"/a")},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, "a")
			f.thenAlways(c.answer)
			_, getErr := f.Get(WithCache(bounded(t)), ns, "a")
			_, editErr := f.Edit(bounded(t), ns, "a", func(*widget) error { return nil })
			_, deleteErr := f.Delete(bounded(t), ns, "a", "")
			for _, err := range []error{getErr, editErr} {
				same(t, "failed", err != nil, true)
				same(t, "gone", IsGone(err), c.gone)
				same(t, "unserved", IsUnserved(err), c.unserved)
			}
			same(t, "deleted", deleteErr == nil, c.gone)
			_, err := f.List(bounded(t), ns, Selector{})
			same(t, "a list failed, and not as gone", err != nil && !IsGone(err), true)
			_, err = f.Create(bounded(t), named("a"))
			same(t, "a create failed, and not as gone", err != nil && !IsGone(err), true)
		})
	}
}

func TestRedirectDoesNotPassForAWrite(t *testing.T) {
	f := newFake(t, "a")
	f.script(say(http.StatusMovedPermanently, "", "Location", collection+"/a"))
	_, err := f.Delete(bounded(t), ns, "a", "")
	failsWith(t, err, "redirected")

	f.script(say(http.StatusTemporaryRedirect, "", "Location", collection+"/a"))
	_, err = f.Delete(bounded(t), ns, "a", "")
	must(t, err)
	same(t, "stored", f.stored("a"), nil)
}

func TestRedirectDoesNotLeaveTheHost(t *testing.T) {
	f := newFake(t, "a")
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was asked") }))
	defer other.Close()
	f.script(say(http.StatusFound, "", "Location", other.URL))
	_, err := f.Get(bounded(t), ns, "a")
	failsWith(t, err, "redirected to "+other.URL)
}

func TestDiscoveryBesideABrokenAPI(t *testing.T) {
	f := newFake(t)
	f.impatient()
	f.inject(func(r *http.Request, _ int) http.HandlerFunc {
		switch strings.TrimPrefix(r.URL.Path, "/apis") {
		case "":
			return say(http.StatusOK, `{"kind":"APIGroupList","groups":[{"versions":[
				{"groupVersion":"example.com/v1"},{"groupVersion":"broken.example.com/v1"},{"groupVersion":"lost.example.com/v1"}]}]}`)
		case "/example.com/v1":
			return say(http.StatusOK, `{"resources":[{"name":"widgets"}]}`)
		case "/broken.example.com/v1":
			return refuse(unavailable)
		default:
			return http.NotFound
		}
	})
	for _, c := range []struct {
		group, plural string
		served, fails bool
	}{
		{group: "example.com", plural: "widgets", served: true},
		{group: "example.com", plural: "gadgets"},
		{group: "absent.example.com", plural: "widgets"},
		{group: "broken.example.com", plural: "widgets", fails: true},
		{group: "lost.example.com", plural: "widgets", fails: true},
	} {
		served, err := f.client.Serves(bounded(t), Resource{Group: c.group, Version: "v1", Plural: c.plural})
		same(t, c.group+" "+c.plural+" served", served, c.served)
		same(t, c.group+" "+c.plural+" failed", err != nil && !IsUnserved(err), c.fails)
	}

	for group, want := range map[string]bool{"example.com": false, "absent.example.com": true, "lost.example.com": false} {
		_, err := For[*widget](f.client, Resource{Group: group, Version: "v1", Plural: "widgets"}).List(bounded(t), ns, Selector{})
		same(t, "a list's 404 means that there is no "+group, IsUnserved(err), want)
	}

	f.client.groups.Forget()
	f.script(say(http.StatusOK, `{}`))
	_, err := f.client.ServesVersion(bounded(t), widgets)
	failsWith(t, err, "not a Kubernetes API server")
}
