package connector

import (
	"crypto/tls"
	"crypto/x509"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
)

const maxKubeconfigBytes = 128 << 10

// Credential is all that the hub takes from a kubeconfig. Compare with ==.
type Credential struct {
	ca, certificate, key string
}

// String keeps the key out of logs.
func (Credential) String() string { return "(client certificate)" }

// ParseKubeconfig reads a tenant-writable kubeconfig. It opens no file and runs
// no program, and refuses a kubeconfig that asks for either. The address in it
// is ignored. ReasonOf explains the error, whose message is that reason alone.
func ParseKubeconfig(data []byte) (Credential, error) {
	if len(data) == 0 {
		return Credential{}, fail(remote.ReasonKubeconfigKeyMissing)
	}
	if len(data) > maxKubeconfigBytes {
		return Credential{}, fail(remote.ReasonKubeconfigInvalid)
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return Credential{}, fail(remote.ReasonKubeconfigInvalid)
	}
	if reachesOutside(config) {
		return Credential{}, fail(remote.ReasonKubeconfigUnsafe)
	}
	context := currentContext(config)
	if context == nil || config.Clusters[context.Cluster] == nil || config.AuthInfos[context.AuthInfo] == nil {
		return Credential{}, fail(remote.ReasonKubeconfigInvalid)
	}
	user := config.AuthInfos[context.AuthInfo]
	credential := Credential{
		ca:          string(config.Clusters[context.Cluster].CertificateAuthorityData),
		certificate: string(user.ClientCertificateData),
		key:         string(user.ClientKeyData),
	}
	if _, err := credential.tlsConfig(); err != nil {
		return Credential{}, err
	}
	return credential, nil
}

func currentContext(config *clientcmdapi.Config) *clientcmdapi.Context {
	if config.CurrentContext == "" && len(config.Contexts) == 1 {
		for _, only := range config.Contexts {
			return only
		}
	}
	return config.Contexts[config.CurrentContext]
}

func reachesOutside(config *clientcmdapi.Config) bool {
	for _, c := range config.Clusters {
		if c.CertificateAuthority != "" || c.ProxyURL != "" || c.InsecureSkipTLSVerify {
			return true
		}
	}
	for _, u := range config.AuthInfos {
		if u.Exec != nil || u.AuthProvider != nil || u.TokenFile != "" || u.ClientCertificate != "" || u.ClientKey != "" {
			return true
		}
	}
	return false
}

func (c Credential) tlsConfig() (*tls.Config, error) {
	roots := x509.NewCertPool()
	pair, err := tls.X509KeyPair([]byte(c.certificate), []byte(c.key))
	if err != nil || pair.Leaf.Subject.CommonName == "" || !roots.AppendCertsFromPEM([]byte(c.ca)) {
		return nil, fail(remote.ReasonKubeconfigInvalid)
	}
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}
