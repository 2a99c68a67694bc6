// Package signing keeps the Ed25519 keys with which the hub signs instructions.
//
// They live in one Secret. Every entry named <name>.pem is published to the
// runners, and the entry "active" names the one that signs. So a rotation is
// three edits: add a key, make it active, remove the old one.
package signing

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	// SecretName is the Secret in the hub namespace that holds the keys.
	SecretName = "servicehub-signing-keys"

	activeEntry = "active"
	keySuffix   = ".pem"
	pemType     = "PRIVATE KEY"
)

// Keys is one state of the Secret. The zero value has no keys.
type Keys struct {
	Active ed25519.PrivateKey
	// Published includes the public half of Active.
	Published []ed25519.PublicKey
}

func parse(data map[string][]byte) (Keys, error) {
	active := strings.TrimSuffix(strings.TrimSpace(string(data[activeEntry])), keySuffix)
	var keys Keys
	for _, entry := range slices.Sorted(maps.Keys(data)) {
		if entry == activeEntry {
			continue
		}
		name, ok := strings.CutSuffix(entry, keySuffix)
		if !ok {
			return Keys{}, fmt.Errorf("entry %q is neither %q nor a key named <name>%s", entry, activeEntry, keySuffix)
		}
		key, err := parseKey(data[entry])
		if err != nil {
			return Keys{}, fmt.Errorf("entry %q: %w", entry, err)
		}
		keys.Published = append(keys.Published, protocol.PublicKey(key))
		if name == active {
			keys.Active = key
		}
	}
	if keys.Active == nil {
		// The value is not quoted: somebody may have pasted a key there.
		return Keys{}, fmt.Errorf("entry %q does not name one of the keys", activeEntry)
	}
	return keys, nil
}

func parseKey(data []byte) (ed25519.PrivateKey, error) {
	if block, _ := pem.Decode(data); block != nil && block.Type == pemType {
		parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok && err == nil {
			return key, nil
		}
	}
	return nil, errors.New("not an Ed25519 private key in PEM form; make one with: openssl genpkey -algorithm ed25519")
}

func generate() (map[string][]byte, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	const name = "initial"
	return map[string][]byte{
		activeEntry:      []byte(name),
		name + keySuffix: pem.EncodeToMemory(&pem.Block{Type: pemType, Bytes: der}),
	}, nil
}
