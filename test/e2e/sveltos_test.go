//go:build e2e

package e2e

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	chartAddress = "127.0.0.1:8879"
	// shippedChart is the version in the shipped profiles, and earlierChart the one before it.
	shippedChart, earlierChart = "0.29.2", "0.29.1"
)

// operatorReleases has the release of CloudNativePG that each version of its chart installs.
var operatorReleases = map[string]string{"0.29.0": "1.30.0", earlierChart: "1.30.1", shippedChart: "1.30.2"}

// runSveltos runs its addon controller as a process, under its own ServiceAccount.
func runSveltos(t *testing.T) {
	serveCharts(t)
	const namespace = "projectsveltos"
	client := newClient(t)
	operator.run(t, "apply", "--server-side", "--filename", prepared(t, "sveltos-*/crds"))
	for _, object := range decode(t, readFile(t, prepared(t, "sveltos-*/release.yaml"))) {
		if object.GetKind() != "Deployment" {
			check(t, client.Apply(t.Context(), object))
		}
	}
	operator.run(t, "wait", "--for=condition=Established", "crd", "--all")

	token, err := client.Token(t.Context(), namespace, "addon-controller")
	check(t, err)
	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	check(t, err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: token}
	home := t.TempDir()
	check(t, clientcmd.WriteToFile(*config, filepath.Join(home, "kubeconfig")))

	log, err := os.Create(filepath.Join(state, "logs", "sveltos.log"))
	check(t, err)
	sveltos := exec.CommandContext(t.Context(), prepared(t, "sveltos-*/manager"),
		"--disable-telemetry", "--helm-chart-update-check-interval=0", "--diagnostics-address=0", "--health-addr=127.0.0.1:9440")
	sveltos.Env = []string{"NAMESPACE=" + namespace, "HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + filepath.Join(home, "kubeconfig")}
	sveltos.Stdout, sveltos.Stderr = log, log
	check(t, sveltos.Start())
	t.Cleanup(func() {
		_ = sveltos.Wait() // The end of the test kills it.
		check(t, log.Close())
	})
}

// serveCharts is a repository with a stand-in for CloudNativePG's chart, which no Go module holds.
func serveCharts(t *testing.T) {
	repository := t.TempDir()
	for version, release := range operatorReleases {
		source := t.TempDir()
		check(t, os.CopyFS(source, os.DirFS("testdata/operator-chart")))
		objects := readFile(t, prepared(t, "cnpg-"+operatorReleases[shippedChart]), "releases", "cnpg-"+release+".yaml")
		check(t, os.WriteFile(filepath.Join(source, "release.yaml"), []byte(objects), 0o600))
		helm.run(t, "package", source, "--version", version, "--app-version", release, "--destination", repository)
	}
	helm.run(t, "repo", "index", repository, "--url", "http://"+chartAddress)
	listener, err := net.Listen("tcp", chartAddress)
	check(t, err)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.FileServer(http.Dir(repository))}
	go func() { _ = server.Serve(listener) }() // It returns when the server is closed.
	t.Cleanup(func() { check(t, server.Close()) })
}

// awaitDelivered waits until Sveltos has delivered all of a profile.
func awaitDelivered(t *testing.T, profile string) {
	t.Helper()
	operator.in(project).await(t, "clustersummary/"+profile+"-capi-db-cluster", "{.status.featureSummaries[*].status}", "Provisioned")
}

func deleteProfile(t *testing.T, name string) {
	t.Helper()
	operator.run(t, "annotate", "clusterprofile", name, group+"/confirm-delete="+name)
	operator.run(t, "delete", "clusterprofile", name)
}
