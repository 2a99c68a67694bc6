package protocol

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var audiencePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,252}/g[1-9][0-9]{0,14}$`)

// Audience is one registration generation of one data plane.
type Audience struct {
	// Plane is the name of the ServiceDataPlane, dp-<uid>.
	Plane      string `json:"plane"`
	Generation int64  `json:"generation"`
}

// String has the form dp-<uid>/g<generation>.
func (a Audience) String() string { return a.Plane + "/g" + strconv.FormatInt(a.Generation, 10) }

func (a Audience) valid() bool { return audiencePattern.MatchString(a.String()) }

func parseAudience(s string) (Audience, bool) {
	plane, number, _ := strings.Cut(s, "/g")
	generation, err := strconv.ParseInt(number, 10, 64)
	return Audience{Plane: plane, Generation: generation}, err == nil && audiencePattern.MatchString(s)
}

// Config is what the hub wants a runner to probe.
type Config struct {
	Families   []string `json:"families,omitempty"`
	EgressURLs []string `json:"egressURLs,omitempty"`
	// ObjectStoreEndpoint is empty when there is no single endpoint to probe.
	ObjectStoreEndpoint string `json:"objectStoreEndpoint,omitempty"`
}

// Trust enrols a runner: it says whose instructions count, and for which audience.
type Trust struct {
	Audience Audience `json:"audience"`
	// Keys holds several keys during a rotation.
	Keys   []ed25519.PublicKey `json:"keys"`
	Config Config              `json:"config"`
	// HeartbeatTimeout is how long the hub waits for a heartbeat.
	HeartbeatTimeout time.Duration `json:"heartbeatTimeoutNanos"`
}

// HeartbeatInterval lets the hub miss three heartbeats in a row.
func (t Trust) HeartbeatInterval() time.Duration { return t.HeartbeatTimeout / 4 }

// ProbeInterval is the time between two rounds of probes.
func (t Trust) ProbeInterval() time.Duration { return t.HeartbeatTimeout / 2 }

// ConfigID is a digest of the audience and the Config. A report repeats it, to show
// which Config it was made for. A key rotation does not change it.
func (t Trust) ConfigID() string {
	return digest(append([]byte(t.Audience.String()), mustMarshal(t.Config)...))
}

// KeyID names a public key in the header of an instruction.
func KeyID(key ed25519.PublicKey) string { return digest(key) }

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// ParseTrust reads a KindTrust payload.
func ParseTrust(payload string) (Trust, error) {
	return decode(payload, func(t *Trust) bool {
		for _, key := range t.Keys {
			if len(key) != ed25519.PublicKeySize {
				return false
			}
		}
		return t.Audience.valid() && len(t.Keys) > 0 && t.HeartbeatTimeout >= 100*time.Millisecond
	})
}

// Pin is the runner's record of the latest audience that it enrolled under.
type Pin struct {
	Audience Audience `json:"audience"`
	// Released says that the trust bundle was removed afterwards, which frees the
	// cluster for another plane.
	Released bool `json:"released,omitempty"`
}

// Admits reports whether a runner with this pin may enrol under an audience.
func (p Pin) Admits(a Audience) bool {
	if a.Plane != p.Audience.Plane {
		return p.Released
	}
	return a.Generation >= p.Audience.Generation
}

// ParsePin reads a KindPin payload. The plane name in it is tenant-supplied:
// compare it, and do not show it.
func ParsePin(payload string) (Pin, error) {
	return decode(payload, func(p *Pin) bool { return p.Audience.valid() })
}

// Heartbeat shows that a runner is alive. Only a change counts, at the moment
// when the hub sees it.
type Heartbeat struct {
	Generation int64 `json:"generation"`
	// At makes each heartbeat differ. The hub never compares it with its own clock.
	At time.Time `json:"at"`
}

// ParseHeartbeat reads a KindHeartbeat payload.
func ParseHeartbeat(payload string) (Heartbeat, error) {
	return decode(payload, func(h *Heartbeat) bool { return h.Generation > 0 })
}
