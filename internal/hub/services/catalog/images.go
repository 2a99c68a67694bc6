package catalog

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// MajorOf returns the major version that an image's tag starts with, or nothing.
func MajorOf(pinned v1alpha1.PinnedCatalog, image string) string {
	major, _, _ := strings.Cut(family.Named(pinned.Class.Family).ImageVersion(image), ".")
	return major
}

// NewestImage returns the plan's newest image of a major version, or nothing if it has none. Of two equal releases it takes the first.
func NewestImage(pinned v1alpha1.PinnedCatalog, major string) (newest string) {
	release := func(image string) *version.Version {
		if parsed, err := version.ParseGeneric(family.Named(pinned.Class.Family).ImageVersion(image)); err == nil {
			return parsed
		}
		// A tag such as 17 names no release.
		return version.MajorMinor(0, 0)
	}
	for _, image := range pinned.Plan.AllowedImages {
		if MajorOf(pinned, image) == major && (newest == "" || release(image).GreaterThan(release(newest))) {
			newest = image
		}
	}
	return newest
}
