package connector

import (
	"time"

	"github.com/servicehub/servicehub/internal/protocol"
)

// The limits on one tenant cluster. None depends on its nodes or pods, which
// the hub never reads. docs/operators/security.md lists them.
const (
	maxHeaderBytes = 64 << 10
	maxErrorBytes  = 16 << 10
	maxPolicyBytes = 64 << 10
	// maxObjectBytes is above the largest ConfigMap that an API server stores.
	maxObjectBytes = 2 << 20
	maxPageBytes   = 8 << 20
	maxListBytes   = 64 << 20
	pageSize       = 50
	maxObjects     = protocol.MaxObjects
	listTimeout    = time.Minute

	eventsPerSecond     = 100
	eventBurst          = maxObjects
	watchBytesPerSecond = 1 << 20
	watchByteBurst      = 32 << 20

	// These limit the work caused by a cluster that keeps undoing the hub's writes or changing its report.
	reconcilesPerSecond    = 10
	reconcileBurst         = 20
	notificationsPerSecond = 4
	notificationBurst      = 40

	maxNotes    = 96
	maxWarnings = 8

	// Checking the runner-state guard and the backup guard takes five requests. At every poll, that would be
	// most of an idle hub's work.
	pollsPerPolicyCheck = 8

	firstRetry = 250 * time.Millisecond
)
