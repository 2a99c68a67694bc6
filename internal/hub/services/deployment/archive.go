package deployment

import (
	"strconv"
	"strings"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const archiveScheme = "s3://"

// Origin is the service that the instance was made for. Its archives and its backup records are named after that one.
func Origin(spec Spec) v1alpha1.Incarnation {
	origin := spec.Service
	if spec.Adoption != nil {
		origin.UID = spec.Adoption.InstanceUID
	}
	return origin
}

// ArchiveName is the current engine's folder in the bucket. No two engines share one.
func ArchiveName(spec Spec) string {
	return archiveName(spec, spec.Replacements)
}

func archiveName(spec Spec, replacements int32) string {
	origin := Origin(spec)
	name := origin.Name + "-" + string(origin.UID)
	if replacements > 0 {
		name += "-r" + strconv.Itoa(int(replacements))
	}
	return name
}

// ArchiveNames has the folder of each engine that the instance has had, or may have had.
func ArchiveNames(spec Spec) (names []string) {
	for replacements := range spec.Replacements + 1 {
		names = append(names, archiveName(spec, replacements))
	}
	if spec.Replacement != nil {
		names = append(names, archiveName(spec, spec.Replacements+1))
	}
	return names
}

// ArchivePath is the whole address of the current engine's folder.
func ArchivePath(spec Spec) string {
	return archivePath(spec.Bucket, ArchiveName(spec))
}

func archivePath(bucket, name string) string {
	return archiveScheme + bucket + "/" + name
}

// SplitArchivePath takes such an address apart.
func SplitArchivePath(path string) (bucket, name string) {
	bucket, name, _ = strings.Cut(strings.TrimPrefix(path, archiveScheme), "/")
	return bucket, name
}
