package lifecycle

import (
	"regexp"
	"sync"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Session is one configured provider, for the length of one plan or apply.
type Session struct {
	// Cluster is nil while offline, and beside ConnectErr.
	Cluster *connection.Cluster
	// InfraClusters are the further connections that pools can name.
	InfraClusters map[string]*connection.Cluster

	// Offline says that the provider block has values that are not known until apply.
	Offline bool
	// ConnectErr is reported by whatever first needs the cluster, so that a provider that nothing uses may go unconfigured.
	ConnectErr error

	Owner string
	// Mode is the provider's capacity_check, and ForcedMode the environment's.
	Mode, ForcedMode model.Mode

	IgnoredLabels, IgnoredAnnotations []*regexp.Regexp

	Claims claimSet
	// refreshed and planned hold an *Existing for each object, by managedResource.key and by its claim token.
	refreshed, planned sync.Map
	// Unconfirmed holds, by id, an unconfirmedVM for each VM that this apply has made and has not seen running.
	Unconfirmed sync.Map
}

// RequireCluster fails unless the cluster can be called now.
func (s *Session) RequireCluster() error {
	if s.Offline {
		return workload.Refuse("Provider configuration is not known yet",
			"This needs the cluster, but the provider block depends on values that are not known until apply. Apply those first, with -target.")
	}
	return s.ConnectErr
}

// RequireOwner fails if objects could not be marked as this state's.
func (s *Session) RequireOwner() error {
	if s.Owner != "" || s.Offline {
		return nil
	}
	return workload.Refuse("Provider has no owner",
		"The capacity check tells this state's GPUs from everyone else's by an owner label. "+
			`Set owner = "a-name-unique-to-this-state" in the provider block, or GPU_OWNER in the environment.`)
}

// WithSession gives a resource, data source, list or action the configured provider.
type WithSession struct {
	Session *Session
}

// Use takes the provider's data, which is nil until the provider has been configured.
func (w *WithSession) Use(providerData any) {
	w.Session, _ = providerData.(*Session)
}

// BeginApply says that this process is an apply. The protocol does not, until the first create, update, delete or action.
func (s *Session) BeginApply() {
	s.Cluster.Client.BeginApply()
	for _, hosts := range s.InfraClusters {
		hosts.Client.BeginApply()
	}
}

// InApply reports whether BeginApply has been called.
func (s *Session) InApply() bool { return s.Cluster != nil && s.Cluster.Client.Applying() }
