//go:build console

package integration

import (
	"encoding/base64"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

func TestConsoleNeedsOnlyAProjectAdminsToken(t *testing.T) {
	e := sharedEnv(t)
	p, other := e.newProject(t), e.newProject(t)
	c := p.newCluster(t, "db")

	k := e.kubectl()
	subject := "--serviceaccount=" + p.name + ":console"
	k.run(t, "-n", p.name, "create", "serviceaccount", "console")
	k.run(t, "-n", p.name, "create", "rolebinding", "console-kube-dc", "--role="+string(sandbox.Admin), subject)
	k.run(t, "-n", p.name, "create", "rolebinding", "console-services", "--clusterrole=servicehub:project-admin", subject)
	config := rest.AnonymousClientConfig(e.OperatorConfig())
	config.BearerToken = strings.TrimSpace(k.run(t, "-n", p.name, "create", "token", "console"))
	console := newClients(t, config)
	eventually(t, "the token is an admin's", func() error {
		if !console.may(t, "create", "services.kube-dc.com", "servicedataplanegrants", p.name) {
			return errors.New("it may not create grants")
		}
		return nil
	})

	node := exec.CommandContext(deadline(t), "node", "console.test.js")
	node.Dir = filepath.Join(sandboxtest.RepoRoot, "test", "console")
	node.Env = append(os.Environ(), "SERVER="+config.Host, "CA_DATA="+base64.StdEncoding.EncodeToString(config.CAData),
		"TOKEN="+config.BearerToken, "PROJECT="+p.name, "OTHER_PROJECT="+other.name, "CLUSTER="+c.Name)
	output, err := node.CombinedOutput()
	t.Logf("%s", output)
	check(t, err)
	p.awaitServiceCondition(t, "shop-db", "Ready", "True", "")
}

func TestConsoleCanUseAGeneratedClient(t *testing.T) {
	npm := exec.CommandContext(deadline(t), "npm", "run", "check-types")
	npm.Dir = filepath.Join(sandboxtest.RepoRoot, "test", "console")
	if output, err := npm.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}
