package protocol

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
)

const testUID = "11111111-2222-3333-4444-555555555555"

var (
	hubKey       = ed25519.NewKeyFromSeed(slices.Repeat([]byte{1}, ed25519.SeedSize))
	strangersKey = ed25519.NewKeyFromSeed(slices.Repeat([]byte{2}, ed25519.SeedSize))
	trusted      = []ed25519.PublicKey{PublicKey(hubKey)}
	testAudience = Audience{Plane: "dp-" + testUID, Generation: 3}
)

func revision() Instruction {
	return Instruction{
		Action: ActionRevision, Sequence: 4, Revision: 2, Image: "postgres:17.6", EngineVersion: "17",
		Instance:   Instance{UID: testUID, Name: "orders", Namespace: "svc-orders", Family: "postgresql"},
		Size:       Size{Instances: 2, CPU: resource.MustParse("500m"), Memory: resource.MustParse("1Gi"), Storage: resource.MustParse("10Gi")},
		Parameters: json.RawMessage(`{"database":"orders"}`),
		Backup:     &Backup{Endpoint: "https://s3.example.com", Bucket: "backups", ArchiveName: "orders-1", Schedule: "0 2 * * *"},
	}
}

// handmade signs any claims, under the ID of the hub's key.
func handmade(t testing.TB, method jwt.SigningMethod, key any, version int, instruction []byte, audiences ...string) string {
	token := jwt.NewWithClaims(method, claims{jwt.RegisteredClaims{Audience: audiences}, version, instruction})
	token.Header["kid"] = KeyID(trusted[0])
	payload, err := token.SignedString(key)
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func TestASignedInstructionComesBackWithItsAudience(t *testing.T) {
	payload, err := Sign(hubKey, testAudience, revision())
	if err != nil {
		t.Fatal(err)
	}
	got, err := Verify(payload, []ed25519.PublicKey{PublicKey(strangersKey), PublicKey(hubKey)})
	if diff := cmp.Diff(Signed{testAudience, revision()}, got); err != nil || diff != "" {
		t.Errorf("error %v, difference (-want +got):\n%s", err, diff)
	}
	if got, want := testAudience.String(), "dp-"+testUID+"/g3"; got != want {
		t.Errorf("the audience is %s, want %s", got, want)
	}
}

func TestVerifyRefusesWhatTheHubDidNotSign(t *testing.T) {
	body, audience := mustMarshal(revision()), testAudience.String()
	genuine := strings.Split(handmade(t, jwt.SigningMethodEdDSA, hubKey, 1, body, audience), ".")
	other := strings.Split(handmade(t, jwt.SigningMethodEdDSA, hubKey, 1, body, "dp-other/g1"), ".")
	for name, c := range map[string]struct {
		payload string
		want    error
	}{
		"plain JSON":             {string(body), ErrSignature},
		"no signature":           {handmade(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, 1, body, audience), ErrSignature},
		"the public key as HMAC": {handmade(t, jwt.SigningMethodHS256, []byte(trusted[0]), 1, body, audience), ErrSignature},
		"another key":            {handmade(t, jwt.SigningMethodEdDSA, strangersKey, 1, body, audience), ErrSignature},
		"swapped claims":         {genuine[0] + "." + other[1] + "." + genuine[2], ErrSignature},
		"a later version":        {handmade(t, jwt.SigningMethodEdDSA, hubKey, Version+1, body, audience), ErrUnsupportedVersion},
		"two audiences":          {handmade(t, jwt.SigningMethodEdDSA, hubKey, 1, body, audience, "dp-other/g1"), ErrMalformed},
		"no generation":          {handmade(t, jwt.SigningMethodEdDSA, hubKey, 1, body, "dp-one"), ErrMalformed},
		"no instance":            {handmade(t, jwt.SigningMethodEdDSA, hubKey, 1, []byte(`{"action":"Delete","sequence":1}`), audience), ErrMalformed},
		"too large":              {strings.Repeat("a", MaxPayloadBytes+1), ErrTooLarge},
	} {
		if _, err := Verify(c.payload, trusted); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestSignNamesWhatIsWrongWithAnInstruction(t *testing.T) {
	for want, edit := range map[string]func(*Instruction){
		"sequence":     func(i *Instruction) { i.Sequence = 0 },
		"UID":          func(i *Instruction) { i.Instance.UID = "../x" },
		"namespace":    func(i *Instruction) { i.Instance.Namespace = "a/b" },
		"action":       func(i *Instruction) { i.Action = "Wipe" },
		"final backup": func(i *Instruction) { i.FinalBackup = true },
		"positive":     func(i *Instruction) { i.Size.Instances = 0 },
		"image":        func(i *Instruction) { i.Image = "" },
		"HTTPS":        func(i *Instruction) { i.Backup.Endpoint = "http://s3.example.com" },
		"archive name": func(i *Instruction) { i.Backup.ArchiveName = "../other" },
		"five fields":  func(i *Instruction) { i.Backup.Schedule = "0 0 2 * * *" },
		"too large":    func(i *Instruction) { i.Image = strings.Repeat("x", MaxPayloadBytes) },
	} {
		i := revision()
		edit(&i)
		if _, err := Sign(hubKey, testAudience, i); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

func TestTheEngineNameIsAlwaysOneThatAnOperatorAccepts(t *testing.T) {
	for name, want := range map[string]string{"orders-db": "orders-db", "1st": "db", "a.b": "db", strings.Repeat("a", 51): "db"} {
		if got := (Instance{Name: name}).EngineName(); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

// FuzzVerify tries each input as a whole token, and as claims under a good signature.
func FuzzVerify(f *testing.F) {
	f.Add(string(mustMarshal(revision())))
	f.Add(handmade(f, jwt.SigningMethodEdDSA, strangersKey, 1, mustMarshal(revision()), testAudience.String()))
	f.Fuzz(func(t *testing.T, input string) {
		if _, err := Verify(input, trusted); err == nil {
			t.Error("a token that the hub never signed was accepted")
		}
		if !json.Valid([]byte(input)) {
			return
		}
		signed, err := Verify(handmade(t, jwt.SigningMethodEdDSA, hubKey, 1, []byte(input), testAudience.String()), trusted)
		if invalid := signed.Instruction.Validate(); err == nil && invalid != nil {
			t.Errorf("an invalid instruction was accepted: %v", invalid)
		}
	})
}
