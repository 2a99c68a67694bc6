package protocol

import (
	"crypto/ed25519"
	"slices"

	"github.com/golang-jwt/jwt/v5"
)

const backupAdmissionSubject = "backup-admission"

type backupAdmissionClaims struct {
	jwt.RegisteredClaims
	Addresses []string `json:"controlPlaneAddresses"`
}

// SignBackupAdmission returns a KindBackupAdmission payload: the hub's signed statement that
// the control plane at these addresses enforces the backup guard.
func SignBackupAdmission(key ed25519.PrivateKey, audience Audience, addresses []string) (string, error) {
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, backupAdmissionClaims{
		RegisteredClaims: jwt.RegisteredClaims{Subject: backupAdmissionSubject, Audience: jwt.ClaimStrings{audience.String()}},
		Addresses:        addresses,
	}).SignedString(key)
}

// AdmitsBackups reports whether payload is the hub's backup admission for this registration.
func (t Trust) AdmitsBackups(payload string) bool {
	parser := jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}),
		jwt.WithSubject(backupAdmissionSubject), jwt.WithAudience(t.Audience.String()))
	return slices.ContainsFunc(t.Keys, func(key ed25519.PublicKey) bool {
		_, err := parser.ParseWithClaims(payload, &backupAdmissionClaims{}, func(*jwt.Token) (any, error) { return key, nil })
		return err == nil
	})
}
