package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// session is one configured provider, for the length of one plan or apply.
type session struct {
	// cluster is nil while offline, and beside connectErr.
	*cluster
	// infraClusters are the further connections that pools can name.
	infraClusters map[string]*cluster

	// offline says that the provider block has values that are not known until apply.
	offline bool
	// connectErr is reported by whatever first needs the cluster, so that a provider that nothing uses may go unconfigured.
	connectErr error

	owner     string
	userAgent string
	// mode is the provider's capacity_check, and forcedMode the environment's.
	mode, forcedMode capacity.Mode

	ignoredLabels, ignoredAnnotations []*regexp.Regexp

	claims claims
	// refreshed and planned hold an *existing for each object, by lifecycle.key and by its claim token.
	refreshed, planned sync.Map
	// unconfirmed holds, by id, an unconfirmedVM for each VM that this apply has made and has not seen running.
	unconfirmed sync.Map
}

func newSession(ctx context.Context, config tfsdk.Config, userAgent string, diags *diag.Diagnostics) *session {
	s := &session{offline: !config.Raw.IsFullyKnown(), userAgent: userAgent}
	var model providerModel
	config.Raw = knownPart(config.Raw)
	diags.Append(config.Get(ctx, &model)...)

	err := s.readOptions(model)
	if s.forcedMode != "" {
		diags.AddWarning("Capacity check overridden",
			fmt.Sprintf("GPU_CAPACITY_CHECK=%s replaces every capacity_check in the configuration.", s.forcedMode))
	}
	if err == nil && !s.offline {
		err = s.connect(model)
	}
	report(diags, "Invalid provider configuration", config.Raw, err)
	return s
}

func (s *session) readOptions(model providerModel) error {
	var errs []error
	s.owner = cmp.Or(model.Owner.ValueString(), strings.TrimSpace(os.Getenv("GPU_OWNER")), os.Getenv("TFC_WORKSPACE_ID"))
	if err := checkOwner(s.owner); err != nil {
		errs = append(errs, fmt.Errorf("owner: %w", err))
	}

	s.mode = capacity.Mode(cmp.Or(model.CapacityCheck.ValueString(), string(capacity.ModeError)))
	if forced := strings.ToLower(strings.TrimSpace(os.Getenv("GPU_CAPACITY_CHECK"))); slices.Contains(capacityModes, forced) {
		s.forcedMode = capacity.Mode(forced)
	} else if forced != "" {
		errs = append(errs, fmt.Errorf("GPU_CAPACITY_CHECK is %q; write one of %s", forced, strings.Join(capacityModes, ", ")))
	}

	compile := func(attribute string, patterns []string) (compiled []*regexp.Regexp) {
		for _, pattern := range patterns {
			expression, err := regexp.Compile(pattern)
			if err != nil {
				errs = append(errs, workload.Invalid(attribute, "%v", err))
			}
			compiled = append(compiled, expression)
		}
		return compiled
	}
	s.ignoredLabels = compile("ignore_labels", model.IgnoreLabels)
	s.ignoredAnnotations = compile("ignore_annotations", model.IgnoreAnnotations)
	return errors.Join(errs...)
}

func (s *session) connect(model providerModel) error {
	settings, err := model.settings(model.Exec, os.Getenv)
	if err != nil {
		return err
	}
	options := capacity.Options{Owner: s.owner, Exclude: model.ExcludeNodes}
	if settings.Token, err = model.bearerToken(settings, os.Getenv, os.Environ()); err == nil {
		s.cluster, err = newCluster(settings, s.userAgent, options)
	}
	switch {
	case errors.Is(err, kube.ErrNoConnection):
		s.connectErr = &problem{"No cluster connection is configured",
			"Set config_path, or host and its credentials, in the provider block, or KUBE_CONFIG_PATH or KUBE_HOST in the environment. " +
				"Inside a pod, set in_cluster = true.\n\nThe provider does not read KUBECONFIG or ~/.kube/config unasked, so that it never acts on a cluster by accident."}
	case err != nil:
		s.connectErr = &problem{"Invalid cluster connection", sentence(err.Error())}
	default:
		return s.connectInfra(model.InfraClusters, options)
	}
	return nil
}

// requireCluster fails unless the cluster can be called now.
func (s *session) requireCluster() error {
	if s.offline {
		return &problem{"Provider configuration is not known yet",
			"This needs the cluster, but the provider block depends on values that are not known until apply. Apply those first, with -target."}
	}
	return s.connectErr
}

// requireOwner fails if objects could not be marked as this state's.
func (s *session) requireOwner() error {
	if s.owner != "" || s.offline {
		return nil
	}
	return &problem{"Provider has no owner",
		"The capacity check tells this state's GPUs from everyone else's by an owner label. " +
			`Set owner = "a-name-unique-to-this-state" in the provider block, or GPU_OWNER in the environment.`}
}

// withSession gives a resource, data source, list or action the configured provider.
type withSession struct {
	session *session
}

// use takes the provider's data, which is nil until the provider has been configured.
func (w *withSession) use(providerData any) {
	w.session, _ = providerData.(*session)
}

// inApply is cluster.applying for a session that may be offline.
func (s *session) inApply() bool { return s.cluster != nil && s.applying() }
