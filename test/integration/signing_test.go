package integration

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/signing"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The three patches are those of docs/operators/security.md.
func TestSigningKeysRotateWithoutAGap(t *testing.T) {
	t.Parallel()
	e := privateEnv(t)
	p := e.newProject(t)
	c := p.activeCluster(t, "db")
	service := p.readyService(t, "orders", c.Name)
	retained := p.readyService(t, "retained", c.Name)
	p.deleteUnder(t, "retained", v1alpha1.DeletionRetain)
	p.awaitNamespaceRelease(t, retained, v1alpha1.NamespaceReleased, "")
	records := e.kubectl().as(c.Context()).follow(t, "get", "configmaps", "--namespace", protocol.Namespace, "--watch",
		"--field-selector=metadata.name!="+protocol.Ref{Kind: protocol.KindStatus, Instance: retained.UID}.Name(), "-o=jsonpath={.data.payload}")
	records.await(t, "acceptedSequence")
	readiness := e.kubectl().follow(t, "get", "managedservices", "--namespace", p.name, "--field-selector=metadata.name=orders", "--watch",
		`-o=jsonpath={.status.conditions[?(@.type=="Ready")].status} `)
	readiness.await(t, "True")

	patch := func(body string) {
		e.kubectl().stdin(body).run(t, "patch", "secret", signing.SecretName, "-n", sandbox.HubNamespace, "--type=merge", "--patch-file=/dev/stdin")
	}
	next := newSigningKey(t)
	nextOnly := []ed25519.PublicKey{protocol.PublicKey(next)}
	awaitTrust := func(keys int) {
		eventually(t, fmt.Sprintf("the runner trusts %d keys, the new one among them", keys), func() error {
			trust, err := protocol.ParseTrust(c.runnerMessage(t, protocol.Ref{Kind: protocol.KindTrust}))
			if err != nil {
				return err
			}
			return expectEqual(true, len(trust.Keys) == keys && slices.ContainsFunc(trust.Keys, func(k ed25519.PublicKey) bool { return k.Equal(nextOnly[0]) }))
		})
	}
	signedByNext := func() error {
		_, err := protocol.Verify(c.runnerMessage(t, protocol.Ref{Kind: protocol.KindInstruction, Instance: service.UID}), nextOnly)
		return err
	}

	der, err := x509.MarshalPKCS8PrivateKey(next)
	check(t, err)
	encoded := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	patch(`{"data":{"next.pem":"` + encoded + `"}}`)
	awaitTrust(2)
	if signedByNext() == nil {
		t.Error("a key signs before it is active")
	}
	patch(`{"stringData":{"active":"next"}}`)
	eventually(t, "the instruction is signed again", signedByNext)
	patch(`{"data":{"initial.pem":null}}`)
	awaitTrust(1)

	p.readyService(t, "later", c.Name)
	p.awaitServiceCondition(t, "orders", v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	if strings.Contains(records.String(), `"refused"`) || strings.Trim(strings.ReplaceAll(readiness.String(), "True", ""), " ") != "" {
		t.Errorf("the rotation left a gap: Ready was %s, and the records were %s", readiness, records)
	}

	// The detach keeps the retired key's signature. It is charged once, and collected with its instance.
	c.awaitCPU(t, "24", "3")
	c.awaitCondition(t, v1alpha1.ConditionInstructionsVerified, metav1.ConditionTrue, "")
	e.kubectl().as(c.Context()).run(t, "delete", "namespace", retained.Status.InstanceNamespace)
	p.awaitOutcomeOf(t, retained, v1alpha1.OutcomeDestroyed)
	// The runner looks at a retained instance once an hour, and when it starts.
	c.Runner.Stop()
	check(t, c.Runner.Start())
	eventually(t, "the instruction is collected", func() error {
		return expectEqual("", c.runnerMessage(t, protocol.Ref{Kind: protocol.KindInstruction, Instance: retained.UID}))
	})
}
