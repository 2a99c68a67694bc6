// Package shipped registers the families that the hub and the runner are built with.
package shipped

import (
	_ "github.com/servicehub/servicehub/internal/family/postgresql"
)
