package sandbox

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

const tenantsPrefix = "/tenants/"

// HubStore says how to reach the hub's external etcd.
func (s *Sandbox) HubStore() storagebackend.TransportConfig { return s.storeAt(s.hubEtcdURLs...) }

// ClusterStore says how to reach the etcd that the management and tenant clusters share.
func (s *Sandbox) ClusterStore() storagebackend.TransportConfig { return s.storeAt(s.etcdURL) }

func (s *Sandbox) storeAt(urls ...string) storagebackend.TransportConfig {
	return storagebackend.TransportConfig{
		ServerList: urls, TrustedCAFile: s.dir.pki("etcd-ca.crt"), CertFile: s.dir.pki("etcd-client.crt"), KeyFile: s.dir.pki("etcd-client.key"),
	}
}

// SplitTenantKey splits a key of ClusterStore into the UID of a KdcCluster and
// the rest, such as namespaces/default.
func SplitTenantKey(key string) (cluster types.UID, rest string, ok bool) {
	key, isTenant := strings.CutPrefix(key, tenantsPrefix)
	uid, rest, _ := strings.Cut(key, "/")
	return types.UID(uid), rest, isTenant
}
