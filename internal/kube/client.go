// Package kube is the provider's one Kubernetes client: authentication,
// discovery, retries, cached reads and shared watches.
//
// It sits on client-go's transport and not on its clientset, whose scheme costs
// every Terraform command start-up time, and whose typed updates drop the
// fields that a newer server has added.
package kube

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-log/tflog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	mediaJSON       = "application/json"
	mediaMergePatch = "application/merge-patch+json"
	mediaProtobuf   = "application/vnd.kubernetes.protobuf"

	maxRedirects = 10
)

// Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	http  *http.Client
	base  *url.URL
	owned Selector

	timing timing
	health health
	// tenant is set once a cluster-wide list has been forbidden.
	tenant   atomic.Bool
	applying atomic.Bool

	groups    Memo[metav1.APIGroupList]
	resources Memos[string, metav1.APIResourceList]
	ownedSets Memos[string, map[types.NamespacedName][]byte] // by collection
	written   sync.Map                                       // paths that are stale in ownedSets
	editLocks sync.Map                                       // object path → *sync.Mutex
	mirrors   mirrors

	directories    Memos[string, map[string]Presence] // by collection
	lacksNamespace Memos[string, bool]
	shared         Memos[sharedKey, any]
}

// New returns a client. ownedLabels is the label selector of the objects that
// this provider instance manages, which are read and watched in bulk; it may be empty.
func New(config *rest.Config, ownedLabels string) (*Client, error) {
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	client := &Client{
		http: &http.Client{Transport: transport, CheckRedirect: checkRedirect},
		base: base, owned: Selector{Labels: ownedLabels}, timing: standardTiming,
	}
	client.groups.MaxAge, client.resources.MaxAge = discoveryMaxAge, discoveryMaxAge
	client.directories.MaxAge, client.lacksNamespace.MaxAge = directoryMaxAge, directoryMaxAge
	return client, nil
}

// checkRedirect refuses to turn a write into a GET, whose success would pass for
// the write's, and to leave the host, as the transport would take the credentials along.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if next.Method != first.Method || next.URL.Host != first.URL.Host || next.URL.Scheme != first.URL.Scheme || len(via) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// Host is the address of the API server, without credentials.
func (c *Client) Host() string { return c.base.Redacted() }

// BeginApply records that this process is an apply, which Terraform's protocol never says. Every write calls it.
func (c *Client) BeginApply() { c.applying.Store(true) }

// Applying reports whether BeginApply has been called. From then on, what a plan reads once is read afresh.
func (c *Client) Applying() bool { return c.applying.Load() }

type request struct {
	method      string
	path        string
	query       url.Values
	accept      string
	contentType string
	body        []byte
	// object is the name that path addresses, if it addresses one object.
	object string
	// failed, if set, hears of each attempt that fails.
	failed func(error)
}

// do sends a request until it succeeds or fails for good, and returns the reply's body.
func (c *Client) do(ctx context.Context, req request) ([]byte, error) {
	if req.method != http.MethodGet {
		c.BeginApply()
	}
	var retry retrier
	for {
		body, err := c.attempt(ctx, req)
		if err == nil {
			return body, nil
		}
		if req.failed != nil {
			req.failed(err)
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%s %s: %w", req.method, req.path, context.Cause(ctx))
		}
		if !retry.pause(ctx, err, c.patience(err)) {
			return nil, lastFailure(ctx, err)
		}
	}
}

// lastFailure is the error of an operation that is retried no more.
func lastFailure(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return fmt.Errorf("%w while retrying after: %s", cause, err.Error())
	}
	return err
}

func (c *Client) attempt(ctx context.Context, req request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timing.request)
	defer cancel()
	stream, err := c.open(ctx, req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stream.Close() }()
	return io.ReadAll(stream)
}

// open sends a request once and returns the body of a successful reply.
func (c *Client) open(ctx context.Context, req request) (io.ReadCloser, error) {
	address := c.base.JoinPath(req.path)
	address.RawQuery = req.query.Encode()
	httpReq, err := http.NewRequestWithContext(ctx, req.method, address.String(), bytes.NewReader(req.body))
	if err != nil {
		return nil, err
	}
	httpReq.Header.Set("Accept", mediaJSON)
	if req.accept != "" {
		httpReq.Header.Set("Accept", req.accept)
	}
	if req.contentType != "" {
		httpReq.Header.Set("Content-Type", req.contentType)
	}

	resp, err := c.http.Do(httpReq)
	c.health.record(err)
	if err != nil {
		return nil, err
	}
	// Bodies are never logged: they carry cloud-init and keys.
	tflog.Trace(ctx, "Kubernetes request", map[string]any{"method": req.method, "uri": address.RequestURI(), "status": resp.StatusCode})
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	return nil, statusError(req, resp)
}
