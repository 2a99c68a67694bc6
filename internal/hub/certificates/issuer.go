// Package certificates gives the hub and its etcd their certificates where no cert-manager does.
// They are made in the cluster, so that rendering the chart needs no access to it and holds no key.
package certificates

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
)

// caKey is where a certificate's Secret has its authority, as with cert-manager.
const caKey = "ca.crt"

// Authorities maps the name of each authority to what it signs. The name of an
// authority or a certificate is also its common name, and the name of its Secret.
type Authorities map[string]Hosts

// Hosts maps the name of each certificate to its host names.
type Hosts map[string][]string

// Issuer keeps authorities and certificates in Secrets.
type Issuer struct {
	Secrets corev1client.SecretInterface
	// Annotations are put on every Secret, also on one that exists.
	Annotations map[string]string
}

// Ensure creates what is missing, and renews the certificates that do not fit or are about to expire.
// It never replaces an authority. If two calls race, one fails with a conflict.
func (i Issuer) Ensure(ctx context.Context, authorities Authorities, now time.Time) error {
	for _, caName := range slices.Sorted(maps.Keys(authorities)) {
		hosts := authorities[caName]
		names := slices.Sorted(maps.Keys(hosts))
		ca, err := i.ensureAuthority(ctx, caName, names, now)
		if err != nil {
			return fmt.Errorf("authority %s: %w", caName, err)
		}
		for _, name := range names {
			if err := i.ensureCertificate(ctx, ca, name, hosts[name], now); err != nil {
				return fmt.Errorf("certificate %s: %w", name, err)
			}
		}
	}
	return nil
}

func (i Issuer) ensureAuthority(ctx context.Context, name string, signed []string, now time.Time) (*authority, error) {
	secret, err := i.Secrets.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if err := i.requireAbsent(ctx, signed); err != nil {
			return nil, err
		}
		pair, err := newAuthority(name, now)
		if err != nil {
			return nil, err
		}
		if secret, err = i.create(ctx, name, pair.data()); err != nil {
			return nil, err
		}
	case err != nil:
		return nil, err
	}
	ca, err := parseAuthority(pairIn(secret))
	if err != nil {
		return nil, err
	}
	return ca, i.annotate(ctx, secret)
}

// requireAbsent keeps a new authority from cutting off the pods that use the certificates of a lost one.
func (i Issuer) requireAbsent(ctx context.Context, signed []string) error {
	for _, name := range signed {
		switch _, err := i.Secrets.Get(ctx, name, metav1.GetOptions{}); {
		case err == nil:
			return fmt.Errorf("its Secret is gone, but that of its certificate %s is not: put it back, or delete the Secrets %v to get a new authority", name, signed)
		case !apierrors.IsNotFound(err):
			return err
		}
	}
	return nil
}

func (i Issuer) ensureCertificate(ctx context.Context, ca *authority, name string, hosts []string, now time.Time) error {
	secret, err := i.Secrets.Get(ctx, name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if err != nil && !missing {
		return err
	}
	if !missing && bytes.Equal(secret.Data[caKey], ca.pem) && ca.vouchesFor(pairIn(secret), hosts, now.Add(renewBefore)) {
		return i.annotate(ctx, secret)
	}

	pair, err := ca.sign(name, hosts, now)
	if err != nil {
		return err
	}
	data := pair.data()
	data[caKey] = ca.pem
	if missing {
		_, err = i.create(ctx, name, data)
		return err
	}
	klog.InfoS("Renewing a certificate", "secret", name)
	secret.Data = data
	return i.update(ctx, secret)
}

func (i Issuer) create(ctx context.Context, name string, data map[string][]byte) (*corev1.Secret, error) {
	klog.InfoS("Creating a Secret", "secret", name)
	return i.Secrets.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: i.Annotations},
		Type:       corev1.SecretTypeTLS,
		Data:       data,
	}, metav1.CreateOptions{})
}

func (i Issuer) annotate(ctx context.Context, secret *corev1.Secret) error {
	if maps.Equal(secret.Annotations, labels.Merge(secret.Annotations, i.Annotations)) {
		return nil
	}
	return i.update(ctx, secret)
}

func (i Issuer) update(ctx context.Context, secret *corev1.Secret) error {
	secret.Annotations = labels.Merge(secret.Annotations, i.Annotations)
	_, err := i.Secrets.Update(ctx, secret, metav1.UpdateOptions{})
	return err
}

func pairIn(secret *corev1.Secret) keyPair {
	return keyPair{certificate: secret.Data[corev1.TLSCertKey], key: secret.Data[corev1.TLSPrivateKeyKey]}
}

func (p keyPair) data() map[string][]byte {
	return map[string][]byte{corev1.TLSCertKey: p.certificate, corev1.TLSPrivateKeyKey: p.key}
}
