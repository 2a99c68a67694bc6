package sandbox

import (
	"encoding/xml"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

// The object store serves the two S3 calls that a runner removes an archive with. The databases use the buckets' folders directly.

const maxListedObjects = 1000

type s3Object struct {
	Key string
}

func replyXML[T any](w http.ResponseWriter, status int, name string, body T) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	_ = xml.NewEncoder(w).EncodeElement(body, xml.StartElement{Name: xml.Name{Local: name}}) // It fails only if the client has left.
}

func replyError(w http.ResponseWriter, status int, code string) {
	replyXML(w, status, "Error", struct{ Code string }{code})
}

// withBucket admits a request that is signed with the ID of the bucket's current key. It does not check the signature itself.
func (s *Sandbox) withBucket(serve func(w http.ResponseWriter, r *http.Request, dir string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		project, isOurs := strings.CutSuffix(r.PathValue("bucket"), "-"+bucketClaim)
		keys, err := s.management.Secret(r.Context(), project, bucketClaim)
		switch {
		case !isOurs || err != nil:
			replyError(w, http.StatusNotFound, "NoSuchBucket")
		case !strings.Contains(r.Header.Get("Authorization"), "Credential="+string(keys.Data["AWS_ACCESS_KEY_ID"])+"/"):
			replyError(w, http.StatusForbidden, "InvalidAccessKeyId")
		default:
			serve(w, r, postgres.Bucket(bucketOf(project)))
		}
	}
}

func (s *Sandbox) listObjects(w http.ResponseWriter, r *http.Request, dir string) {
	var keys []string
	if s.databases != nil {
		var err error
		if keys, err = s.databases.Files(dir); err != nil {
			replyError(w, http.StatusInternalServerError, "InternalError")
			return
		}
	}
	keys = slices.DeleteFunc(keys, func(key string) bool {
		return !strings.HasPrefix(key, r.FormValue("prefix")) || key <= r.FormValue("continuation-token")
	})
	var page struct {
		Contents              []s3Object
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
	}
	if page.IsTruncated = len(keys) > maxListedObjects; page.IsTruncated {
		keys, page.NextContinuationToken = keys[:maxListedObjects], keys[maxListedObjects-1]
	}
	for _, key := range keys {
		page.Contents = append(page.Contents, s3Object{key})
	}
	replyXML(w, http.StatusOK, "ListBucketResult", page)
}

func (s *Sandbox) deleteObjects(w http.ResponseWriter, r *http.Request, dir string) {
	var asked struct{ Object []s3Object }
	if xml.NewDecoder(r.Body).Decode(&asked) != nil || slices.ContainsFunc(asked.Object, func(o s3Object) bool { return !filepath.IsLocal(o.Key) }) {
		replyError(w, http.StatusBadRequest, "MalformedXML")
		return
	}
	for _, object := range asked.Object {
		if s.databases != nil && s.databases.RemoveFile(path.Join(dir, object.Key)) != nil {
			replyError(w, http.StatusInternalServerError, "InternalError")
			return
		}
	}
	replyXML(w, http.StatusOK, "DeleteResult", struct{ Deleted []s3Object }{asked.Object})
}
