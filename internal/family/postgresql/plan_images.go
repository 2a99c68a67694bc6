package postgresql

import (
	"fmt"
	"regexp"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// withoutBarman matches the images that are known to lack the Barman Cloud tools. The name of any
// other image says nothing: whoever built it may have added them.
//
// CloudNativePG's tags that name no flavour, such as 18.1 and 17.4-bookworm, are system images and have the tools.
var withoutBarman = []*regexp.Regexp{
	// CloudNativePG's flavours minimal and standard, from its registry or from a mirror that keeps the path.
	regexp.MustCompile(`(^|/)cloudnative-pg/(postgresql|postgis):[^@]*-(minimal|standard)(-|@|$)`),
	// Docker's official image.
	regexp.MustCompile(`^(docker\.io/)?(library/)?postgres:`),
}

// checkImage refuses an image that is known to be unable to archive with the method. The plugin brings its own tools.
func checkImage(image string, method v1alpha1.BackupMethod) error {
	for _, known := range withoutBarman {
		if method != v1alpha1.BackupMethodPlugin && known.MatchString(image) {
			return fmt.Errorf("the image %s has no Barman, which the backup method InTree needs: "+
				"use one with -system- in its tag, or set backupMethod to Plugin in the family bundle", image)
		}
	}
	return nil
}
