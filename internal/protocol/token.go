package protocol

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// ErrSignature means that no trusted key signed the instruction.
var ErrSignature = errors.New("the instruction is not signed by a trusted key")

// Signed is an instruction whose signature was verified. The caller still has
// to compare its audience and sequence with its own.
type Signed struct {
	Audience    Audience
	Instruction Instruction
}

// claims has no expiry: the two clocks are unrelated, and the sequence number
// already stops a replay.
type claims struct {
	jwt.RegisteredClaims
	Version int `json:"version"`
	// Instruction stays raw until the signature has been verified.
	Instruction json.RawMessage `json:"instruction"`
}

// Sign returns a KindInstruction payload. Equal arguments give an equal payload.
func Sign(key ed25519.PrivateKey, audience Audience, i Instruction) (string, error) {
	if !audience.valid() {
		return "", fmt.Errorf("audience %q is not valid", audience)
	}
	if err := i.Validate(); err != nil {
		return "", err
	}
	body, err := json.Marshal(i)
	if err != nil {
		return "", fmt.Errorf("encode the instruction: %w", err)
	}
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims{
		RegisteredClaims: jwt.RegisteredClaims{Audience: jwt.ClaimStrings{audience.String()}},
		Version:          Version,
		Instruction:      body,
	})
	token.Header["kid"] = KeyID(PublicKey(key))
	payload, err := token.SignedString(key)
	if len(payload) > MaxPayloadBytes {
		return "", ErrTooLarge
	}
	return payload, err
}

// PublicKey returns the public half of a key.
func PublicKey(key ed25519.PrivateKey) ed25519.PublicKey {
	return ed25519.PublicKey(key[ed25519.SeedSize:])
}

// Verify reads a KindInstruction payload that one of keys must have signed.
func Verify(payload string, keys []ed25519.PublicKey) (Signed, error) {
	if len(payload) > MaxPayloadBytes {
		return Signed{}, ErrTooLarge
	}
	parser := jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithStrictDecoding())
	var c claims
	_, err := parser.ParseWithClaims(strings.TrimSpace(payload), &c, func(t *jwt.Token) (any, error) {
		id, _ := t.Header["kid"].(string)
		for _, key := range keys {
			if KeyID(key) == id {
				return key, nil
			}
		}
		return nil, ErrSignature
	})
	if err != nil {
		return Signed{}, ErrSignature
	}
	if c.Version < 1 || c.Version > Version {
		return Signed{}, ErrUnsupportedVersion
	}
	var i Instruction
	if len(c.Audience) != 1 || json.Unmarshal(c.Instruction, &i) != nil || i.Validate() != nil {
		return Signed{}, ErrMalformed
	}
	audience, ok := parseAudience(c.Audience[0])
	if !ok {
		return Signed{}, ErrMalformed
	}
	return Signed{Audience: audience, Instruction: i}, nil
}
