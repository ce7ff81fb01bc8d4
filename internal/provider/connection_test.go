package provider

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
)

func TestSettingsComeFromTheBlockThenTheEnvironment(t *testing.T) {
	env := map[string]string{
		"KUBE_HOST": "host", "KUBE_USER": "user", "KUBE_PASSWORD": "password", "KUBE_INSECURE": "true", "KUBE_TLS_SERVER_NAME": "name",
		"KUBE_CLIENT_CERT_DATA": "certificate", "KUBE_CLIENT_KEY_DATA": "key", "KUBE_CLUSTER_CA_CERT_DATA": "ca",
		"KUBE_CONFIG_PATHS": "a" + string(os.PathListSeparator) + "b", "KUBE_CTX": "context", "KUBE_CTX_AUTH_INFO": "auth", "KUBE_CTX_CLUSTER": "cluster",
		"KUBE_TOKEN": "token", "KUBE_PROXY_URL": "proxy", "GPU_IN_CLUSTER": "1", "KUBECONFIG": "never",
	}
	want := kube.Settings{
		Host: "host", Username: "user", Password: "password", Insecure: true, TLSServerName: "name",
		ClientCertificate: "certificate", ClientKey: "key", ClusterCA: "ca",
		ConfigPaths: []string{"a", "b"}, Context: "context", ContextAuthInfo: "auth", ContextCluster: "cluster",
		Token: "token", ProxyURL: "proxy", InCluster: true,
	}
	getenv := func(name string) string { return env[name] }
	check := func(model connectionModel, exec ...execModel) {
		t.Helper()
		if got, err := model.settings(exec, getenv); err != nil || !cmp.Equal(got, want) {
			t.Errorf("error %v, difference %s", err, cmp.Diff(want, got))
		}
	}
	check(connectionModel{})

	env["KUBE_CONFIG_PATH"], want.ConfigPaths = "one", []string{"one"}
	check(connectionModel{})

	want.ConfigPaths, want.Host, want.Token, want.Insecure = []string{"mine"}, "my-host", "", false
	want.Exec = &kube.Exec{APIVersion: "v", Command: "login", Args: []string{"now"}, Env: map[string]string{"A": "b"}}
	check(connectionModel{ConfigPaths: []string{"mine"}, Host: types.StringValue("my-host"), Token: types.StringValue(""), Insecure: types.BoolValue(false)},
		execModel{APIVersion: types.StringValue("v"), Command: types.StringValue("login"), Args: want.Exec.Args, Env: want.Exec.Env})

	env["KUBE_INSECURE"] = "yes"
	_, err := connectionModel{ConfigPath: types.StringValue("a"), ConfigPaths: []string{"b"}}.settings(make([]execModel, 2), getenv)
	for _, cause := range []string{`KUBE_INSECURE is "yes"`, "config_path and config_paths", "more than one exec"} {
		if !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}

func TestWorkloadIdentityIsSentOnlyWhenAskedFor(t *testing.T) {
	jwt := func(audience string) string {
		return "header." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"aud": %q}`, audience)) + ".signature"
	}
	environ := []string{
		"TFC_WORKLOAD_IDENTITY_TOKEN=" + jwt("vault"), "TFC_WORKLOAD_IDENTITY_TOKEN_GPU=" + jwt("gpus"),
		"TFC_WORKLOAD_IDENTITY_TOKEN_BAD=a.b.c", "OTHER_TOKEN=" + jwt("other"),
	}
	for name, c := range map[string]struct {
		attribute, variable, written string
		settings                     kube.Settings
		want, wantErr                string
	}{
		"by variable, over KUBE_TOKEN": {variable: "gpus", settings: kube.Settings{Token: "theirs"}, want: jwt("gpus")},
		"the block over the variable":  {attribute: "vault", variable: "gpus", want: jwt("vault")},
		"a written token":              {variable: "gpus", written: "mine", settings: kube.Settings{Token: "mine"}, want: "mine"},
		"not beside a kubeconfig":      {settings: kube.Settings{Host: "host", ConfigPaths: []string{"config"}}},
		"not beside a certificate":     {settings: kube.Settings{Host: "host", ClientCertificate: "certificate"}},
		"not for want of another":      {settings: kube.Settings{Host: "host"}, wantErr: "without credentials"},
		"no such audience":             {attribute: "other", wantErr: `audience "other" (it has: gpus, vault)`},
		"both written":                 {attribute: "gpus", written: "mine", wantErr: "keep one"},
	} {
		model := providerModel{Audience: tfschema.StringOrNull(c.attribute), connectionModel: connectionModel{Token: tfschema.StringOrNull(c.written)}}
		got, err := model.bearerToken(c.settings, func(string) string { return c.variable }, environ)
		if got != c.want || (err != nil) != (c.wantErr != "") || !strings.Contains(fmt.Sprint(err), c.wantErr) {
			t.Errorf("%s: got %q and %v, want %q and %q", name, got, err, c.want, c.wantErr)
		}
	}
}
