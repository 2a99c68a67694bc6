package protocol

import (
	"encoding/base64"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAClaimedSizeIsWellFormedOrZero(t *testing.T) {
	instruction := revision()
	instruction.Size = Size{Instances: 2, CPU: resource.MustParse("500m"), Memory: resource.MustParse("2Gi"), Storage: resource.MustParse("10G"), StorageClass: "standard"}
	signed, err := Sign(strangersKey, Audience{Plane: "dp-1", Generation: 1}, instruction)
	if diff := cmp.Diff(instruction.Size, ClaimedSize(signed)); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}

	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) + "." }
	forged := func(members string) string {
		return encode(`{"alg":"EdDSA"}`) + encode(`{"instruction":{"size":{"instances":1,"cpu":"1","memory":"1Gi","storage":"1Gi","storageClass":"a"`+members+`}}}`)
	}
	if ClaimedSize(forged("")).Instances != 1 {
		t.Error("an unsigned size is not read")
	}
	for _, payload := range []string{"", "a.b.c", forged(`,"cpu":"1e-2000000000"`), forged(`,"memory":"-1"`), forged(`,"storage":"9Pi"`),
		forged(`,"instances":-1`), forged(`,"instances":2000000000`), forged(`,"storageClass":"call 555-0100"`)} {
		if got := ClaimedSize(payload); got.Instances != 0 {
			t.Errorf("%s claims %+v", payload, got)
		}
	}
}
