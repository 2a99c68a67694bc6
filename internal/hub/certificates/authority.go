package certificates

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	year        = 365 * 24 * time.Hour
	lifetime    = 10 * year
	renewBefore = year
	// clockSkew is how far another node's clock may lag.
	clockSkew = time.Hour
)

// keyPair is a certificate and its key, in PEM.
type keyPair struct{ certificate, key []byte }

type authority struct {
	pem         []byte
	certificate *x509.Certificate
	key         crypto.PrivateKey
}

func newAuthority(name string, now time.Time) (keyPair, error) {
	template := newTemplate(name, now)
	template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
	return generate(template, nil)
}

func parseAuthority(pair keyPair) (*authority, error) {
	parsed, err := tls.X509KeyPair(pair.certificate, pair.key)
	if err != nil {
		return nil, err
	}
	if !parsed.Leaf.IsCA {
		return nil, errors.New("its certificate may not sign others")
	}
	return &authority{pem: pair.certificate, certificate: parsed.Leaf, key: parsed.PrivateKey}, nil
}

// sign makes a certificate for both ends of a connection, as an etcd member needs.
func (a *authority) sign(name string, hosts []string, now time.Time) (keyPair, error) {
	template := newTemplate(name, now)
	template.DNSNames, template.KeyUsage = hosts, x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	return generate(template, a)
}

// vouchesFor reports whether the authority has signed the pair for all the hosts, and both are valid at that time.
func (a *authority) vouchesFor(pair keyPair, hosts []string, at time.Time) bool {
	parsed, err := tls.X509KeyPair(pair.certificate, pair.key)
	if err != nil {
		return false
	}
	roots := x509.NewCertPool()
	roots.AddCert(a.certificate)
	_, err = parsed.Leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: at})
	return err == nil && !slices.ContainsFunc(hosts, func(host string) bool { return parsed.Leaf.VerifyHostname(host) != nil })
}

func newTemplate(name string, now time.Time) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-clockSkew), NotAfter: now.Add(lifetime), BasicConstraintsValid: true}
}

// generate makes a key and its certificate. Without a signer, the certificate signs itself.
func generate(template *x509.Certificate, signer *authority) (pair keyPair, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pair, err
	}
	if signer == nil {
		signer = &authority{certificate: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, key.Public(), signer.key)
	if err != nil {
		return pair, err
	}
	if pair.certificate, err = cert.EncodeCertificates(&x509.Certificate{Raw: der}); err != nil {
		return pair, err
	}
	pair.key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pair, err
}
