package kube

import (
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubeconfigs may name this auth provider
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"
)

// ErrNoConnection means that no setting names a cluster.
var ErrNoConnection = errors.New("no cluster connection is configured")

// Settings say how to reach a cluster. They mean what they mean in the
// hashicorp/kubernetes provider: explicit values override the kubeconfig.
type Settings struct {
	InCluster bool

	ConfigPaths     []string
	Context         string
	ContextAuthInfo string
	ContextCluster  string

	Host          string
	Insecure      bool
	TLSServerName string
	ClusterCA     string
	ProxyURL      string

	Username          string
	Password          string
	Token             string
	ClientCertificate string
	ClientKey         string
	Exec              *Exec
}

// Exec is a command that prints credentials.
type Exec struct {
	APIVersion string
	Command    string
	Args       []string
	Env        map[string]string
}

// HasCredentials reports whether the settings themselves, apart from any kubeconfig, say who connects.
func (s Settings) HasCredentials() bool {
	return s.Token != "" || s.ClientCertificate != "" || s.Username != "" || s.Exec != nil
}

// RESTConfig resolves the settings. Unlike client-go's defaults it never falls
// back to localhost, KUBECONFIG or the pod's service account.
func (s Settings) RESTConfig() (*rest.Config, error) {
	config, err := s.resolve()
	if err != nil {
		return nil, err
	}
	if s.Token != "" {
		config.BearerTokenFile = "" // client-go would prefer the kubeconfig's tokenFile
	}
	if config.BearerTokenFile != "" {
		// client-go rereads a rotated token only once a minute, even after a 401.
		source := transport.NewCachedFileTokenSource(config.BearerTokenFile)
		config.Wrap(transport.ResettableTokenSourceWrapTransport(source))
		config.BearerToken, config.BearerTokenFile = "", ""
	}
	return config, nil
}

func (s Settings) resolve() (*rest.Config, error) {
	if s.InCluster {
		if s.Host != "" || len(s.ConfigPaths) > 0 || s.HasCredentials() {
			return nil, errors.New("in_cluster cannot be combined with host, config_path, config_paths or credentials, here or in KUBE_* variables")
		}
		return rest.InClusterConfig()
	}
	if s.Host == "" && len(s.ConfigPaths) == 0 {
		return nil, ErrNoConnection
	}
	overrides, err := s.overrides()
	if err != nil {
		return nil, err
	}
	rules, err := loadingRules(s.ConfigPaths)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := rules.Load()
	if err != nil {
		return nil, err
	}
	// An OIDC login writes its renewed tokens back to the files.
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, s.Context, overrides, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		files := strings.Join(s.ConfigPaths, ", ")
		name := cmp.Or(s.Context, kubeconfig.CurrentContext)
		if context := kubeconfig.Contexts[name]; context != nil {
			return nil, fmt.Errorf("the context %q names the cluster %q, for which %s has no server", name, context.Cluster, files)
		}
		return nil, fmt.Errorf("%s selects no cluster: check that it exists and has a current-context, or set config_context", files)
	}
	return config, err
}

func loadingRules(paths []string) (*clientcmd.ClientConfigLoadingRules, error) {
	var rules clientcmd.ClientConfigLoadingRules
	for _, path := range paths {
		expanded, err := expandHome(path)
		if err != nil {
			return nil, err
		}
		rules.Precedence = append(rules.Precedence, expanded)
	}
	// As in kubectl, a single file must exist, while a list may have gaps.
	if len(paths) == 1 {
		rules.ExplicitPath = rules.Precedence[0]
	}
	return &rules, nil
}

func expandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(filepath.ToSlash(path), "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("expanding %s: %w", path, err)
	}
	return filepath.Join(home, path[1:]), nil
}

func (s Settings) overrides() (*clientcmd.ConfigOverrides, error) {
	authority, authorityErr := readPEM("cluster_ca_certificate", s.ClusterCA)
	certificate, certificateErr := readPEM("client_certificate", s.ClientCertificate)
	key, keyErr := readPEM("client_key", s.ClientKey)
	host := trim(s.Host)
	if host != "" && !strings.Contains(host, "://") {
		host = "https://" + host
	}
	return &clientcmd.ConfigOverrides{
		CurrentContext: s.Context,
		Context:        clientcmdapi.Context{AuthInfo: s.ContextAuthInfo, Cluster: s.ContextCluster},
		ClusterInfo: clientcmdapi.Cluster{
			Server:                   host,
			InsecureSkipTLSVerify:    s.Insecure,
			TLSServerName:            s.TLSServerName,
			CertificateAuthorityData: authority,
			ProxyURL:                 s.ProxyURL,
		},
		AuthInfo: clientcmdapi.AuthInfo{
			Username:              s.Username,
			Password:              s.Password,
			Token:                 trim(s.Token),
			ClientCertificateData: certificate,
			ClientKeyData:         key,
			Exec:                  s.Exec.config(),
		},
	}, errors.Join(authorityErr, certificateErr, keyErr)
}

// trim drops what file() keeps: a byte order mark and the final newline.
func trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }

var pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END [A-Z0-9 ]+-----`)

// readPEM also takes PEM as it is put where only one line fits, such as a variable of
// HCP Terraform: in base64, or with its line breaks escaped or lost.
// An unset value stays nil, so that it overrides nothing. The error quotes nothing, as it may be a key.
func readPEM(setting, text string) (clean []byte, err error) {
	text = trim(text)
	if text == "" {
		return nil, nil
	}
	if decoded, err := decodeBase64(text); err == nil {
		text = string(decoded)
	}
	invalid := fmt.Errorf("%s is neither PEM, from -----BEGIN to the -----END line, nor PEM in base64. For a path, write file(\"…\")", setting)
	for _, block := range pemBlock.FindAllStringSubmatch(text, -1) {
		body, err := decodeBase64(block[2])
		if err != nil {
			return nil, invalid
		}
		clean = append(clean, pem.EncodeToMemory(&pem.Block{Type: block[1], Bytes: body})...)
	}
	if clean == nil {
		return nil, invalid
	}
	return clean, nil
}

func decodeBase64(text string) ([]byte, error) {
	text = strings.NewReplacer(`\n`, "", `\r`, "").Replace(text)
	return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
}

func (e *Exec) config() *clientcmdapi.ExecConfig {
	if e == nil {
		return nil
	}
	config := &clientcmdapi.ExecConfig{
		APIVersion:      cmp.Or(e.APIVersion, "client.authentication.k8s.io/v1"),
		Command:         e.Command,
		Args:            e.Args,
		InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		config.Env = append(config.Env, clientcmdapi.ExecEnvVar{Name: name, Value: e.Env[name]})
	}
	return config
}
