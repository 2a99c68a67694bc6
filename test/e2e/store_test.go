//go:build e2e

package e2e

import (
	"crypto/tls"
	"encoding/xml"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const checksumRefusal = "this store takes no additional checksums"

// store has the faults that a step can turn on.
var store struct{ refuseBaseBackups atomic.Bool }

// serveStore is the object store's HTTPS endpoint. Like several S3-compatible
// stores, it refuses an upload with one of the checksums that boto3 sends by default.
func serveStore(t *testing.T) {
	// The signature covers the Host header, which therefore stays.
	backend := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "127.0.0.1:8333" }}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && hasChecksum(r.Header) {
			http.Error(w, "<Error><Code>InvalidArgument</Code><Message>"+checksumRefusal+"</Message></Error>", http.StatusBadRequest)
			return
		}
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/base/") && store.refuseBaseBackups.Load() {
			http.Error(w, "<Error><Code>QuotaExceeded</Code></Error>", http.StatusForbidden)
			return
		}
		backend.ServeHTTP(w, r)
	})}
	certificate, err := tls.LoadX509KeyPair(prepared(t, "images/store.crt"), prepared(t, "images/store.key"))
	check(t, err)
	listener, err := tls.Listen("tcp", "10.244.0.1:8443", &tls.Config{Certificates: []tls.Certificate{certificate}})
	check(t, err)
	go func() { _ = server.Serve(listener) }() // It returns when the server is closed.
	t.Cleanup(func() { check(t, server.Close()) })
}

func hasChecksum(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "X-Amz-Checksum-") || name == "X-Amz-Sdk-Checksum-Algorithm" || name == "X-Amz-Trailer" {
			return true
		}
	}
	return false
}

var s3 = command{args: []string{
	"curl", "--silent", "--show-error", "--fail", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "e2e:e2e-secret", "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD",
}}

func createBucket(t *testing.T, name string) {
	s3.run(t, "--request", "PUT", "http://127.0.0.1:8333/"+name)
}

// bucketAddress returns the URL of the Project's bucket.
func bucketAddress(t *testing.T) string {
	return "http://127.0.0.1:8333/" + operator.in(project).get(t, "configmap/db-backups", "{.data.BUCKET_NAME}")
}

func bucketFiles(t *testing.T) []string {
	var listing struct {
		Keys        []string `xml:"Contents>Key"`
		IsTruncated bool
	}
	check(t, xml.Unmarshal([]byte(s3.run(t, bucketAddress(t))), &listing))
	if listing.IsTruncated {
		t.Fatal("the bucket has more files than one page lists")
	}
	return listing.Keys
}

// archives lists the folders of the bucket that hold a file.
func archives(t *testing.T) string {
	folders := sets.New[string]()
	for _, file := range bucketFiles(t) {
		folder, _, _ := strings.Cut(file, "/")
		folders.Insert(folder)
	}
	return strings.Join(sets.List(folders), " ")
}

// expectChecksumsRefused shows that the databases' image cannot upload without the adapter's settings.
func expectChecksumsRefused(t *testing.T) {
	const upload = `import boto3
s3 = boto3.client("s3", endpoint_url="https://s3.default.svc", aws_access_key_id="e2e", aws_secret_access_key="e2e-secret")
s3.put_object(Bucket="acme-prod-db-backups", Key="unset", Body=b"x")`
	_, err := operator.in("shop").try(t, "exec", "shop", "--", "python3", "-c", upload)
	expectRefusal(t, err, checksumRefusal)
}
