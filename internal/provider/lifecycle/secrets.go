package lifecycle

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfdiag"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
)

const hiddenValue = "(value not shown)"

// guardSecrets hides the kind's secrets in log messages, and returns the function that hides them in the diagnostics.
// The protocol does not say which values Terraform holds as sensitive, and platforms quote what they are sent.
func (l *managedResource[M]) guardSecrets(ctx context.Context, diags *diag.Diagnostics, values ...tftypes.Value) (context.Context, func()) {
	secrets := secretsIn(l.kind.Describe().Secrets, values)
	if len(secrets) == 0 {
		return ctx, func() {}
	}
	// Masking the log's fields too would write to a map that concurrent requests share.
	return tflog.MaskMessageStrings(ctx, secrets...), func() {
		for i, diagnostic := range *diags {
			(*diags)[i] = redacted(diagnostic, secrets)
		}
	}
}

// secretsIn returns the texts to hide, the longest first so that no part of one is left.
func secretsIn(attributes []string, values []tftypes.Value) (secrets []string) {
	for _, value := range values {
		for _, attribute := range attributes {
			text := tfvalue.Configuration{Raw: value}.Text(attribute)
			// A bare word, such as "ubuntu", is no address, and hiding it would garble the rest of a message.
			if !strings.ContainsAny(text, "/\n") {
				continue
			}
			secrets = append(secrets, text)
			// A kubelet quotes an image without its scheme.
			if _, rest, found := strings.Cut(text, "://"); found && strings.Contains(rest, "/") {
				secrets = append(secrets, rest)
			}
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}

func redacted(diagnostic diag.Diagnostic, secrets []string) diag.Diagnostic {
	detail := diagnostic.Detail()
	for _, secret := range secrets {
		quoted := strconv.Quote(secret)
		detail = strings.NewReplacer(secret, hiddenValue, quoted[1:len(quoted)-1], hiddenValue).Replace(detail)
	}
	return tfdiag.WithDetail(diagnostic, detail)
}
