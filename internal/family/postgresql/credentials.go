package postgresql

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// rolesOf returns the Cluster's roles that take their password from one of the runner's Secrets.
func rolesOf(c *cluster, instance protocol.Instance) map[protocol.Role]string {
	names := map[protocol.Role]string{}
	for _, managed := range c.Spec.Managed.Roles {
		for _, role := range descriptor.Roles {
			if managed.PasswordSecret.Name == descriptor.RoleSecret(instance, role.Name) {
				names[role.Name] = managed.Name
			}
		}
	}
	return names
}

// applyPasswords makes each password once per version. The Secrets have no owner, so they outlast the Cluster.
func (a *adapter) applyPasswords(ctx context.Context, instruction protocol.Instruction, c *cluster) error {
	instance := instruction.Instance
	secrets := a.kube.CoreV1().Secrets(instance.Namespace)
	for role, username := range rolesOf(c, instance) {
		version := max(instruction.CredentialVersions[role], 1)
		secret, err := secrets.Get(ctx, descriptor.RoleSecret(instance, role), metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			secret = &corev1.Secret{ObjectMeta: objectMeta(instance, descriptor.RoleSecret(instance, role)), Type: corev1.SecretTypeBasicAuth}
			_, err = secrets.Create(ctx, withNewPassword(secret, username, version), metav1.CreateOptions{FieldManager: family.FieldManager})
		case err == nil && versionOf(secret) < version:
			_, err = secrets.Update(ctx, withNewPassword(secret, username, version), metav1.UpdateOptions{FieldManager: family.FieldManager})
		}
		if err != nil {
			return fmt.Errorf("write the password of the role %s: %w", role, err)
		}
	}
	return nil
}

func withNewPassword(secret *corev1.Secret, username string, version int64) *corev1.Secret {
	metav1.SetMetaDataLabel(&secret.ObjectMeta, reloadLabel, "true")
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, family.CredentialVersionAnnotation, strconv.FormatInt(version, 10))
	secret.Data = map[string][]byte{corev1.BasicAuthUsernameKey: []byte(username), corev1.BasicAuthPasswordKey: []byte(rand.Text())}
	return secret
}

func versionOf(secret *corev1.Secret) int64 {
	version, _ := strconv.ParseInt(secret.Annotations[family.CredentialVersionAnnotation], 10, 64)
	return max(version, 1)
}

func (a *adapter) Logins(ctx context.Context, instance protocol.Instance) (map[protocol.Role]family.Login, error) {
	c, err := a.cluster(ctx, instance)
	if errors.Is(err, errEngineMissing) {
		return nil, nil
	} else if err != nil || len(c.Status.ManagedRoles.Passwords) == 0 {
		return nil, err
	}
	secrets := a.kube.CoreV1().Secrets(instance.Namespace)
	// This Secret also holds the authority's private key, which must go nowhere.
	authority, err := secrets.Get(ctx, c.Name+"-ca", metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the certificate authority: %w", err)
	}
	logins := map[protocol.Role]family.Login{}
	for role, username := range rolesOf(c, instance) {
		secret, err := secrets.Get(ctx, descriptor.RoleSecret(instance, role), metav1.GetOptions{})
		if err != nil {
			return logins, fmt.Errorf("read the password of the role %s: %w", role, err)
		}
		if c.Status.ManagedRoles.Passwords[username].ResourceVersion != secret.ResourceVersion {
			continue
		}
		password := secret.Data[corev1.BasicAuthPasswordKey]
		at := func(endpoint family.Endpoint) map[string][]byte {
			return connection(endpoint.Host(instance), c.application().Database, username, string(password), authority.Data["ca.crt"])
		}
		logins[role] = family.Login{
			Credential: protocol.Credential{Role: role, Version: versionOf(secret), Fingerprint: protocol.Fingerprint(secret.UID, password)},
			ReadWrite:  at(readWrite),
			ReadOnly:   at(readOnly),
		}
	}
	return logins, nil
}

func connection(host, database, username, password string, authority []byte) map[string][]byte {
	uri := url.URL{
		Scheme: "postgresql", User: url.UserPassword(username, password), Host: net.JoinHostPort(host, strconv.Itoa(port)),
		Path: "/" + database, RawQuery: "sslmode=verify-full",
	}
	return map[string][]byte{
		"host": []byte(host), "port": []byte(strconv.Itoa(port)), "dbname": []byte(database), "username": []byte(username), "password": []byte(password),
		"sslmode": []byte("verify-full"), "uri": []byte(uri.String()), "ca.crt": authority,
	}
}
