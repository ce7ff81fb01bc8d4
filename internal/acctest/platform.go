package acctest

import (
	"slices"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
)

// ProviderClient is the provider's own client as the administrator, for a test that calls a platform without the CLI.
func (e *Env) ProviderClient() *kube.Client {
	e.t.Helper()
	client, err := kube.New(e.Cluster.Config, "")
	Must(e.t, err)
	return client
}

// MustList checks the result of a call that lists strings in no particular order.
func (e *Env) MustList(got []string, err error, want ...string) {
	e.t.Helper()
	Must(e.t, err)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		e.t.Errorf("got %q, want %q", got, want)
	}
}
