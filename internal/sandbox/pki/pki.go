// Package pki issues the sandbox's certificates.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const lifetime = 10 * 365 * 24 * time.Hour

// Pair is a certificate and its key, both in PEM.
type Pair struct{ Cert, Key []byte }

// Write stores the pair as base.crt and base.key.
func (p Pair) Write(base string) error {
	return errors.Join(os.WriteFile(base+".key", p.Key, 0o600), os.WriteFile(base+".crt", p.Cert, 0o600))
}

// TLS returns the pair in the form that a server or client presents.
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair(p.Cert, p.Key) }

// Authority is a certificate authority.
type Authority struct {
	Pair
	signer tls.Certificate
}

// NewAuthority makes an authority that lives only in memory.
func NewAuthority(name string) (*Authority, error) {
	pair, err := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	return AuthorityOf(pair)
}

// OpenAuthority loads base.crt and base.key, making them on first use.
func OpenAuthority(base, name string) (*Authority, error) {
	cert, err := os.ReadFile(base + ".crt")
	if errors.Is(err, fs.ErrNotExist) {
		authority, err := NewAuthority(name)
		if err != nil {
			return nil, err
		}
		return authority, authority.Write(base)
	}
	key, keyErr := os.ReadFile(base + ".key")
	if err := errors.Join(err, keyErr); err != nil {
		return nil, err
	}
	authority, err := AuthorityOf(Pair{Cert: cert, Key: key})
	if err != nil {
		return nil, fmt.Errorf("load %s.crt: %w", base, err)
	}
	return authority, nil
}

// AuthorityOf returns the authority that has this certificate and key.
func AuthorityOf(pair Pair) (*Authority, error) {
	signer, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	return &Authority{Pair: pair, signer: signer}, nil
}

// Pool returns a pool that trusts this authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.signer.Leaf)
	return pool
}

// Server issues a serving certificate for host names and IP addresses.
func (a *Authority) Server(hosts ...string) (Pair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "sandbox server"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return issue(template, a)
}

// ServerConfig is Server for a listener in this process.
func (a *Authority) ServerConfig(hosts ...string) (*tls.Config, error) {
	pair, err := a.Server(hosts...)
	if err != nil {
		return nil, err
	}
	cert, err := pair.TLS()
	return &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}, err
}

// WriteServer is Server for a child process, which reads base.crt and base.key.
func (a *Authority) WriteServer(base string, hosts ...string) error {
	pair, err := a.Server(hosts...)
	if err != nil {
		return err
	}
	return pair.Write(base)
}

// Client issues a certificate for a Kubernetes user.
func (a *Authority) Client(user string, groups ...string) (Pair, error) {
	return issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, a)
}

// WriteClient is Client for a child process, which reads base.crt and base.key.
func (a *Authority) WriteClient(base, user string) error {
	pair, err := a.Client(user)
	if err != nil {
		return err
	}
	return pair.Write(base)
}

// issue signs with issuer, or with the new key itself if issuer is nil.
func issue(template *x509.Certificate, issuer *Authority) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = template.NotBefore.Add(lifetime)
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		signer = issuer.signer
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), Key: keyPEM}, err
}
