package connector

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	api "k8s.io/client-go/tools/clientcmd/api"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
)

type kubeconfigCase struct {
	name string
	data []byte
	want remote.Reason
}

func kubeconfigCases() []kubeconfigCase {
	authority := must(pki.NewAuthority("tenant"))
	pair, other := must(authority.Client("admin")), must(authority.Client("other"))
	with := func(edit func(*api.Config, *api.Cluster, *api.AuthInfo)) []byte {
		cluster := &api.Cluster{Server: "https://ignored.example.com", CertificateAuthorityData: authority.Cert}
		user := &api.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}
		config := api.Config{
			Clusters: map[string]*api.Cluster{"c": cluster}, AuthInfos: map[string]*api.AuthInfo{"u": user},
			Contexts: map[string]*api.Context{"x": {Cluster: "c", AuthInfo: "u"}}, CurrentContext: "x",
		}
		edit(&config, cluster, user)
		return must(clientcmd.Write(config))
	}
	config := func(edit func(*api.Config)) []byte {
		return with(func(c *api.Config, _ *api.Cluster, _ *api.AuthInfo) { edit(c) })
	}
	cluster := func(edit func(*api.Cluster)) []byte {
		return with(func(_ *api.Config, c *api.Cluster, _ *api.AuthInfo) { edit(c) })
	}
	user := func(edit func(*api.AuthInfo)) []byte {
		return with(func(_ *api.Config, _ *api.Cluster, u *api.AuthInfo) { edit(u) })
	}
	return []kubeconfigCase{
		{"inline data", config(func(*api.Config) {}), ""},
		{"one context that is not current", config(func(c *api.Config) { c.CurrentContext = "" }), ""},
		{"nothing", nil, remote.ReasonKubeconfigKeyMissing},
		{"not YAML", []byte("{marker"), remote.ReasonKubeconfigInvalid},
		{"too large", []byte(strings.Repeat("#", maxKubeconfigBytes+1)), remote.ReasonKubeconfigInvalid},
		{"unknown context", config(func(c *api.Config) { c.CurrentContext = "marker" }), remote.ReasonKubeconfigInvalid},
		{"no authority", cluster(func(c *api.Cluster) { c.CertificateAuthorityData = nil }), remote.ReasonKubeconfigInvalid},
		{"another key", user(func(u *api.AuthInfo) { u.ClientKeyData = other.Key }), remote.ReasonKubeconfigInvalid},
		{"only a token", user(func(u *api.AuthInfo) { *u = api.AuthInfo{Token: "marker"} }), remote.ReasonKubeconfigInvalid},
		{"exec", user(func(u *api.AuthInfo) { u.Exec = &api.ExecConfig{Command: "marker"} }), remote.ReasonKubeconfigUnsafe},
		{"auth provider", user(func(u *api.AuthInfo) { u.AuthProvider = &api.AuthProviderConfig{Name: "oidc"} }), remote.ReasonKubeconfigUnsafe},
		{"token file", user(func(u *api.AuthInfo) { u.TokenFile = "marker" }), remote.ReasonKubeconfigUnsafe},
		{"certificate file", user(func(u *api.AuthInfo) { u.ClientCertificate = "marker" }), remote.ReasonKubeconfigUnsafe},
		{"key file", user(func(u *api.AuthInfo) { u.ClientKey = "marker" }), remote.ReasonKubeconfigUnsafe},
		{"authority file", cluster(func(c *api.Cluster) { c.CertificateAuthority = "marker" }), remote.ReasonKubeconfigUnsafe},
		{"proxy", cluster(func(c *api.Cluster) { c.ProxyURL = "http://127.0.0.1:1" }), remote.ReasonKubeconfigUnsafe},
		{"no verification", cluster(func(c *api.Cluster) { c.InsecureSkipTLSVerify = true }), remote.ReasonKubeconfigUnsafe},
		{"exec for an unused user", config(func(c *api.Config) {
			c.AuthInfos["spare"] = &api.AuthInfo{Exec: &api.ExecConfig{Command: "marker"}}
		}), remote.ReasonKubeconfigUnsafe},
	}
}

func TestOnlyInlineCertificatesAreTakenFromAKubeconfig(t *testing.T) {
	for _, c := range kubeconfigCases() {
		credential, err := ParseKubeconfig(c.data)
		expect(t, c.name, c.want, ReasonOf(err))
		expect(t, c.name+" gives a credential", c.want == "", credential != Credential{})
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	printed := fmt.Sprintf("%+v %+v", Plane{Credential: Credential{key: "hidden"}}, remote.Intent{BackupKeys: &remote.BackupKeys{SecretAccessKey: "hidden"}})
	if strings.Contains(printed, "hidden") {
		t.Errorf("a key is in %s", printed)
	}
}

func FuzzParseKubeconfig(f *testing.F) {
	for _, c := range kubeconfigCases() {
		f.Add(c.data[:min(len(c.data), 8<<10)])
	}
	reasons := []remote.Reason{remote.ReasonKubeconfigKeyMissing, remote.ReasonKubeconfigInvalid, remote.ReasonKubeconfigUnsafe}
	f.Fuzz(func(t *testing.T, data []byte) {
		credential, err := ParseKubeconfig(data)
		if err == nil {
			if _, err := credential.tlsConfig(); err != nil {
				t.Errorf("an accepted credential is unusable: %v", err)
			}
		} else if !slices.Contains(reasons, remote.Reason(err.Error())) {
			t.Errorf("the error %q is not a bare reason", err)
		}
	})
}
