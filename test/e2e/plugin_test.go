//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// pluginScenario backs up through the Barman Cloud plugin.
type pluginScenario struct {
	// adopter starts with in-tree backups, of which inTree is one.
	adopter *database
	inTree  string
	db      *database
}

func (s *pluginScenario) steps() []step {
	return []step{
		{"a service says that the plugin is missing, and runs once it is installed", s.install},
		{"a backup through the plugin restores to a time", s.restore},
		{"a service moves to the plugin, and its earlier backup restores to a time after that", s.adopt},
		{"a MajorUpgrade moves the plugin to a new archive, which restores", s.upgradeMajor},
	}
}

func (s *pluginScenario) install(t *testing.T) {
	s.adopter = newDatabase(t, "adopter", devPlan)
	s.adopter.query(t, "INSERT INTO orders VALUES (1)")
	s.inTree = s.adopter.awaitBackups(t, v1alpha1.BackupScheduled, 1)[0]

	operator.patch(t, "servicefamilybundle/postgresql", `{"spec": {"backupMethod": "Plugin"}}`)
	createService(t, "plugged", devPlan, `parameters: {postgresql: {parameters: {statement_timeout: 2s}}}`)
	(&database{name: "plugged"}).awaitCondition(t, v1alpha1.ConditionReconciled, "False BackupPluginMissing")
	installPlugin(t)
	s.db = awaitDatabase(t, "plugged")
	expect(t, "the method", s.db.tenant().get(t, "backups", "{.items[0].spec.method}"), "plugin")
}

// installPlugin applies its release manifest, with certificates in place of cert-manager's.
func installPlugin(t *testing.T) {
	const image = "localhost/e2e/barman-plugin:1"
	loadImages.run(t, "plugin")
	client := newClient(t)
	// Each side trusts just the other's certificate, so both are self-signed.
	for _, side := range []string{"server", "client"} {
		base := filepath.Join(t.TempDir(), side)
		command{args: []string{"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=barman-cloud-" + side}}.run(t,
			"-addext", "subjectAltName=DNS:barman-cloud", "-addext", "extendedKeyUsage="+side+"Auth", "-keyout", base+".key", "-out", base+".crt")
		operator.in("cnpg-system").run(t, "create", "secret", "tls", "barman-cloud-"+side+"-tls", "--key", base+".key", "--cert", base+".crt")
	}
	release := strings.ReplaceAll(readFile(t, prepared(t, "barman-plugin-*/release.yaml")), "ghcr.io/cloudnative-pg/plugin-barman-cloud-testing:main", image)
	for _, object := range decode(t, release) {
		if object.GetKind() == "Secret" {
			object.Object["data"] = kube.Fields{"SIDECAR_IMAGE": []byte(image)}
		}
		if object.GroupVersionKind().Group != "cert-manager.io" {
			check(t, client.Apply(t.Context(), object))
		}
	}
}

func (s *pluginScenario) restore(t *testing.T) {
	s.db.query(t, "CREATE TABLE orders (id bigint); INSERT INTO orders VALUES (1)")
	restored := s.db.restoreWith(t, s.db.backUpSlowly(t), "2", "restored")
	restored.expectRows(t, "1,2")
	restored.delete(t, v1alpha1.DeletionDelete)
	s.db.delete(t, v1alpha1.DeletionSnapshotAndDelete)
	s.db.awaitBackups(t, v1alpha1.BackupFinal, 1)
}

func (s *pluginScenario) adopt(t *testing.T) {
	operator.in(project).run(t, "annotate", s.adopter.service(), v1alpha1.AnnotationAdoptCatalog+"=true", v1alpha1.AnnotationAdoptWindow+"=Immediate")
	s.adopter.tenant().await(t, "pod/adopter-1", "{.spec.initContainers[*].name}", "bootstrap-controller plugin-barman-cloud")
	s.adopter.awaitSetting(t, "archive_mode", "on")
	s.adopter.awaitReady(t)
	s.adopter.restoreWith(t, s.inTree, "2", "across").expectRows(t, "1,2")
}

func (s *pluginScenario) upgradeMajor(t *testing.T) {
	placed(t, "across").delete(t, v1alpha1.DeletionDelete)
	old := onEarlierImage(t, "upgraded", devPlan)
	old.query(t, "INSERT INTO orders VALUES (1)")
	backup := old.startMajorUpgrade(t).awaitSuccess(t).Result[v1alpha1.ResultBackupName]
	restored := old.restoreWith(t, backup, "2", "newer")
	restored.expectMajor(t, "18")
	restored.expectRows(t, "1,2")
}
