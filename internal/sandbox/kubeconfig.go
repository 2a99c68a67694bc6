package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// OperatorContext is the kubeconfig's context for the platform operator.
const OperatorContext = "operator"

// kubeconfigFile is the user's kubeconfig. Each edit starts from the file, so
// that what the user did to it, such as use-context, is kept.
type kubeconfigFile struct {
	mu   sync.Mutex
	path string
}

func (k *kubeconfigFile) edit(change func(*clientcmdapi.Config)) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	file, err := clientcmd.LoadFromFile(k.path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = clientcmdapi.NewConfig(), nil
	}
	if err != nil {
		return err
	}
	change(file)
	if file.Contexts[file.CurrentContext] == nil {
		file.CurrentContext = OperatorContext
	}
	if err := clientcmd.WriteToFile(*file, k.path+".new"); err != nil {
		return err
	}
	return os.Rename(k.path+".new", k.path)
}

func (k *kubeconfigFile) set(namespace string, contexts map[string]*rest.Config) error {
	return k.edit(func(file *clientcmdapi.Config) {
		for name, config := range contexts {
			addContext(file, name, namespace, config)
		}
	})
}

func (k *kubeconfigFile) remove(names ...string) error {
	return k.edit(func(file *clientcmdapi.Config) {
		for _, name := range names {
			delete(file.Contexts, name)
			delete(file.Clusters, name)
			delete(file.AuthInfos, name)
		}
	})
}

func (k *kubeconfigFile) config(name string) (*rest.Config, error) {
	file, err := clientcmd.LoadFromFile(k.path)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	return kube.Direct(config), nil
}

func addContext(file *clientcmdapi.Config, name, namespace string, config *rest.Config) {
	file.Clusters[name] = &clientcmdapi.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName}
	file.AuthInfos[name] = &clientcmdapi.AuthInfo{ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken}
	file.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: namespace}
}

// encodeKubeconfig returns a kubeconfig with one context.
func encodeKubeconfig(name string, config *rest.Config) ([]byte, error) {
	file := clientcmdapi.NewConfig()
	addContext(file, name, "", config)
	file.CurrentContext = name
	return clientcmd.Write(*file)
}

func writeKubeconfig(path string, config *rest.Config) error {
	data, err := encodeKubeconfig("default", config)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func tokenConfig(host string, ca []byte, token string) *rest.Config {
	return &rest.Config{Host: host, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: ca}}
}
