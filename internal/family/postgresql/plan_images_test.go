package postgresql

import (
	"strings"
	"testing"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func TestOnlyAnImageThatIsKnownToLackBarmanIsRefused(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, lacks := range map[string]bool{
		"ghcr.io/cloudnative-pg/postgresql:18.1-minimal-trixie":                    true,
		"ghcr.io/cloudnative-pg/postgresql:17.6-202509010807-standard-bookworm":    true,
		"ghcr.io/cloudnative-pg/postgresql:17-standard-trixie" + digest:            true,
		"ghcr.io/cloudnative-pg/postgis:18.1-3.6.1-standard-trixie":                true,
		"mirror.example.com:5000/ghcr/cloudnative-pg/postgresql:18-minimal-trixie": true,
		"postgres:17.6":                                                             true,
		"docker.io/library/postgres:17.6-alpine":                                    true,
		"ghcr.io/cloudnative-pg/postgresql:17.12-system-trixie":                     false,
		"ghcr.io/cloudnative-pg/postgresql:18.1":                                    false,
		"ghcr.io/cloudnative-pg/postgresql:16.10-bookworm" + digest:                 false,
		"registry.example.com/postgresql:17.6-minimal-trixie":                       false,
		"registry.example.com/postgres:17.6":                                        false,
		"registry.example.com/not-cloudnative-pg/postgresql:17.6-standard-bookworm": false,
	} {
		for _, method := range []v1alpha1.BackupMethod{"", v1alpha1.BackupMethodInTree, v1alpha1.BackupMethodPlugin} {
			if err := checkImage(image, method); (err != nil) != (lacks && method != v1alpha1.BackupMethodPlugin) {
				t.Errorf("%s with the method %q: got %v", image, method, err)
			}
		}
	}
}
