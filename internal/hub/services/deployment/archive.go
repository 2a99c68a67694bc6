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

// ArchiveName is the current engine's folder in the bucket. No two engines share one, nor do two major versions.
func ArchiveName(spec Spec) string {
	return archiveName(spec, earlierArchives(spec))
}

func nextArchiveName(spec Spec) string { return archiveName(spec, earlierArchives(spec)+1) }

func earlierArchives(spec Spec) int32 { return spec.Replacements + spec.Upgrades }

func archiveName(spec Spec, earlier int32) string {
	origin := Origin(spec)
	name := origin.Name + "-" + string(origin.UID)
	if earlier > 0 {
		name += "-r" + strconv.Itoa(int(earlier))
	}
	return name
}

// ArchiveNames has each folder that the instance has had, or may have had.
func ArchiveNames(spec Spec) (names []string) {
	for earlier := range earlierArchives(spec) + 1 {
		names = append(names, archiveName(spec, earlier))
	}
	if spec.Replacement != nil || spec.Upgrade != nil {
		names = append(names, nextArchiveName(spec))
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
