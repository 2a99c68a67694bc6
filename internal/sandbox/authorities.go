package sandbox

import (
	"errors"

	"github.com/servicehub/servicehub/internal/sandbox/pki"
)

// authorities are separate, so that each certificate is valid for one purpose only.
type authorities struct {
	// servers signs the loopback listeners, users the management cluster's users, and frontProxy the
	// aggregator. web signs the stand-ins for public hosts.
	servers, users, frontProxy, etcd, web *pki.Authority
}

func openAuthorities(dir layout) (authorities, error) {
	var a authorities
	for name, field := range map[string]**pki.Authority{
		"servers-ca": &a.servers, "users-ca": &a.users, "front-proxy-ca": &a.frontProxy, "etcd-ca": &a.etcd, "web-ca": &a.web,
	} {
		var err error
		if *field, err = pki.OpenAuthority(dir.pki(name), name); err != nil {
			return a, err
		}
	}
	return a, errors.Join(
		a.servers.WriteServer(dir.pki("server"), loopback, "localhost", hubService+"."+HubNamespace+".svc"),
		a.frontProxy.WriteClient(dir.pki("front-proxy"), frontProxyUser),
		a.etcd.WriteServer(dir.pki("etcd"), loopback),
		a.etcd.WriteClient(dir.pki("etcd-client"), "etcd-client"),
	)
}
