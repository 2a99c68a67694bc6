package integration

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/servicehub/servicehub/internal/hub/server/identity"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	encryptionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: ["*.services.kube-dc.com"]
  providers:
  - secretbox:
      keys: [{name: first, secret: %s}]
  - identity: {}
`
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
`
)

func TestTheStandardFlagsEncryptWhatIsStoredAndAuditWhoWroteIt(t *testing.T) {
	t.Parallel()
	dir, key := t.TempDir(), make([]byte, 32)
	in := func(name string) string { return filepath.Join(dir, name) }
	_, err := rand.Read(key)
	check(t, errors.Join(err,
		os.WriteFile(in("encryption"), fmt.Appendf(nil, encryptionConfig, base64.StdEncoding.EncodeToString(key)), 0o600),
		os.WriteFile(in("policy"), []byte(auditPolicy), 0o600)))
	e := privateEnv(t, withHubFlags("--snapshot-dir="+in("snapshots")))
	p, hub := e.newProject(t), e.Hubs()[0]
	expectQueriesAnswerable(t, hub)
	write := func(name string) {
		service := p.newService(name, "none")
		service.Annotations = map[string]string{"note": "written " + name}
		p.createService(t, service)
		p.awaitServiceCondition(t, name, v1alpha1.ConditionPlaced, "False", "")
	}

	write("before")
	check(t, e.RestartHub(deadline(t), "--encryption-provider-config="+in("encryption"), "--audit-policy-file="+in("policy"), "--audit-log-path="+in("log")))
	write("after")
	_, err = maintain(t, append([]string{"snapshot", in("snapshot")}, storeFlags(hub)...)...)
	check(t, err)
	stored, err := os.ReadFile(in("snapshot"))
	check(t, err)
	if early, late := bytes.Contains(stored, []byte("written before")), bytes.Contains(stored, []byte("written after")); !early || late {
		t.Errorf("readable in the snapshot: what was written before encryption %t, and after it %t", early, late)
	}
	if notes := p.kubectl(sandbox.Admin).run(t, "get", "managedservices", "-o=jsonpath={.items[*].metadata.annotations.note}"); notes != "written after written before" {
		t.Errorf("the API shows %q", notes)
	}

	admin := strings.TrimSpace(p.kubectl(sandbox.Admin).run(t, "auth", "whoami", "-o=jsonpath={.status.userInfo.username}"))
	eventually(t, "the audit log names both writers", func() error {
		log, err := os.ReadFile(in("log"))
		writers := map[string]string{}
		for line := range bytes.Lines(log) {
			var event auditv1.Event
			if json.Unmarshal(line, &event) == nil && event.ObjectRef != nil && event.ObjectRef.Name == "after" {
				writers[event.Verb] = event.User.Username
			}
		}
		if writers["create"] != admin || writers["update"] != identity.Name {
			return errors.Join(err, fmt.Errorf("it has %v", writers))
		}
		return nil
	})
}
