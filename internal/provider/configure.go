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

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// memoFolder, in Terraform's data directory, carries each plan's packing to its apply.
const memoFolder = "gpu-plans"

func newSession(ctx context.Context, config tfsdk.Config, userAgent string, diags *diag.Diagnostics) *lifecycle.Session {
	s := &lifecycle.Session{Offline: !config.Raw.IsFullyKnown()}
	var block providerModel
	config.Raw = tfvalue.KnownPart(config.Raw)
	diags.Append(config.Get(ctx, &block)...)

	err := readOptions(s, block)
	if s.ForcedMode != "" {
		diags.AddWarning("Capacity check overridden",
			fmt.Sprintf("GPU_CAPACITY_CHECK=%s replaces every capacity_check in the configuration.", s.ForcedMode))
	}
	if err == nil && !s.Offline {
		err = connect(s, block, userAgent)
	}
	tfdiag.Report(diags, "Invalid provider configuration", config.Raw, err)
	return s
}

func readOptions(s *lifecycle.Session, block providerModel) error {
	var errs []error
	s.Owner = cmp.Or(block.Owner.ValueString(), strings.TrimSpace(os.Getenv("GPU_OWNER")), os.Getenv("TFC_WORKSPACE_ID"))
	if err := checkOwner(s.Owner); err != nil {
		errs = append(errs, fmt.Errorf("owner: %w", err))
	}

	s.Mode = model.Mode(cmp.Or(block.CapacityCheck.ValueString(), string(model.ModeError)))
	if forced := strings.ToLower(strings.TrimSpace(os.Getenv("GPU_CAPACITY_CHECK"))); slices.Contains(tfschema.CapacityModes, forced) {
		s.ForcedMode = model.Mode(forced)
	} else if forced != "" {
		errs = append(errs, fmt.Errorf("GPU_CAPACITY_CHECK is %q; write one of %s", forced, strings.Join(tfschema.CapacityModes, ", ")))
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
	s.IgnoredLabels = compile("ignore_labels", block.IgnoreLabels)
	s.IgnoredAnnotations = compile("ignore_annotations", block.IgnoreAnnotations)
	return errors.Join(errs...)
}

func connect(s *lifecycle.Session, block providerModel, userAgent string) error {
	settings, err := block.settings(block.Exec, os.Getenv)
	if err != nil {
		return err
	}
	options := model.Options{Owner: s.Owner, Exclude: block.ExcludeNodes}
	settings.Token, err = block.bearerToken(settings, os.Getenv, os.Environ())
	if err == nil {
		s.Cluster, err = connection.New(settings, userAgent, lifecycle.DataDirectory(memoFolder), options)
	}
	switch {
	case errors.Is(err, kube.ErrNoConnection):
		s.ConnectErr = workload.Refuse("No cluster connection is configured",
			"Set config_path, or host and its credentials, in the provider block, or KUBE_CONFIG_PATH or KUBE_HOST in the environment. "+
				"Inside a pod, set in_cluster = true.\n\nThe provider does not read KUBECONFIG or ~/.kube/config unasked, so that it never acts on a cluster by accident.")
	case err != nil:
		s.ConnectErr = workload.Refuse("Invalid cluster connection", tfdiag.Sentence(err.Error()))
	default:
		return connectInfra(s, block.InfraClusters, userAgent, options)
	}
	return nil
}

func checkOwner(owner string) error {
	if len(validation.IsValidLabelValue(owner)) > 0 {
		return fmt.Errorf("%q cannot be a label value. Write at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", owner)
	}
	return nil
}
