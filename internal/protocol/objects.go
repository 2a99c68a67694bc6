// Package protocol defines what the hub and a runner exchange.
//
// Every message is a labelled ConfigMap in one namespace of the tenant
// cluster, so one watch serves each side. The hub writes the trust bundle and
// signed instructions; the runner writes everything else.
//
// The tenant administers that cluster, so the parsers return only values of a
// strict shape. Free text comes out of them in a Note and nowhere else. Roles and
// backup IDs are checked only as identifiers here; package family narrows them.
package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Version rises only with a change that the other side must not ignore. Both
// sides skip unknown fields, so adding an optional one needs no new version.
const Version = 1

const (
	// Namespace holds the runner and every message.
	Namespace = "kube-dc-service-runner"
	// RunnerUser is the identity that the runner has in the tenant cluster.
	RunnerUser = "system:serviceaccount:" + Namespace + ":runner"
	// KindLabel marks an object as runner state. Its value is a Kind.
	KindLabel = "services.kube-dc.com/runner-state"
	// InstanceLabel ties an instance's namespace, engine objects and pods to the
	// UID of its ManagedService.
	InstanceLabel = "services.kube-dc.com/instance-uid"
	// PayloadKey is the ConfigMap key that holds the message.
	PayloadKey = "payload"
	// MaxPayloadBytes bounds one message.
	MaxPayloadBytes = 128 << 10
	// MaxObjects bounds the messages in one cluster.
	MaxObjects = 4096
	// MessagesPerInstance counts the instruction and the runner's record.
	MessagesPerInstance = 2
)

// Keys of a KindBackupKeys Secret.
const (
	AccessKeyIDKey     = "AWS_ACCESS_KEY_ID"
	SecretAccessKeyKey = "AWS_SECRET_ACCESS_KEY"
)

// Kind says which message an object holds.
type Kind string

// The kinds that the hub writes.
const (
	KindTrust       Kind = "trust"
	KindInstruction Kind = "instruction"
	KindBackupKeys  Kind = "backup-keys" // a Secret
	// KindBackupAdmission is the signed record that the backup guard is enforced.
	KindBackupAdmission Kind = "backup-admission"
)

// The kinds that the runner writes.
const (
	KindPin       Kind = "pin"
	KindHeartbeat Kind = "heartbeat"
	KindReport    Kind = "report"
	KindStatus    Kind = "status"
	// KindRecovery is a Secret with the keys of an instance's archive, which release 0.1.0 left in clusters.
	KindRecovery Kind = "recovery"
)

// Ref names one message. Instance is empty for a kind that exists once per plane.
type Ref struct {
	Kind     Kind
	Instance types.UID
}

// Name is the name of the object that holds the message.
func (r Ref) Name() string {
	if r.Instance == "" {
		return "runner-" + string(r.Kind)
	}
	return string(r.Kind) + "-" + string(r.Instance)
}

// ParseRef reverses Name for the kinds that are ConfigMaps.
func ParseRef(name string) (Ref, bool) {
	for _, kind := range []Kind{KindTrust, KindBackupAdmission, KindPin, KindHeartbeat, KindReport} {
		if ref := (Ref{Kind: kind}); name == ref.Name() {
			return ref, true
		}
	}
	for _, kind := range []Kind{KindInstruction, KindStatus} {
		if uid, ok := strings.CutPrefix(name, string(kind)+"-"); ok && uidPattern.MatchString(uid) {
			return Ref{Kind: kind, Instance: types.UID(uid)}, true
		}
	}
	return Ref{}, false
}

// ObjectMeta is the metadata of the object that holds the message.
func (r Ref) ObjectMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: r.Name(), Namespace: Namespace, Labels: map[string]string{KindLabel: string(r.Kind)}}
}

// ConfigMap wraps a payload for the tenant cluster.
func (r Ref) ConfigMap(payload string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: r.ObjectMeta(),
		Data:       map[string]string{PayloadKey: payload},
	}
}

// The parsers return these errors bare, because a decoder's own error quotes
// its input.
var (
	ErrTooLarge           = errors.New("the message is too large")
	ErrMalformed          = errors.New("the message is malformed")
	ErrUnsupportedVersion = errors.New("the message has an unsupported protocol version")
)

type message interface {
	Trust | Pin | Heartbeat | Report | InstanceStatus
}

type envelope[T any] struct {
	Version int `json:"version"`
	Body    T   `json:"body"`
}

// Encode returns the payload for a message. Equal messages give equal payloads.
func Encode[T message](m T) string {
	return string(mustMarshal(envelope[T]{Version: Version, Body: m}))
}

func mustMarshal(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("%T holds only plain values, yet: %v", v, err))
	}
	return data
}

// decode parses a payload and lets vet drop or refuse what is not strict.
func decode[T message](payload string, vet func(*T) bool) (T, error) {
	var none, body T
	if len(payload) > MaxPayloadBytes {
		return none, ErrTooLarge
	}
	var outer envelope[json.RawMessage]
	if json.Unmarshal([]byte(payload), &outer) != nil || outer.Version < 1 {
		return none, ErrMalformed
	}
	if outer.Version > Version {
		return none, ErrUnsupportedVersion
	}
	if json.Unmarshal(outer.Body, &body) != nil || !vet(&body) {
		return none, ErrMalformed
	}
	return body, nil
}
