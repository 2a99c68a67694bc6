package protocol

import (
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Upper bounds keep every sum and product of reported numbers within an int64.
const (
	maxCount       = 100_000
	maxCPUMillis   = 10_000_000
	maxMemoryBytes = 1 << 46
	maxSerial      = 1 << 53
)

var (
	uidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	// A version has no pre-release or build part, since either could carry words.
	versionPattern = regexp.MustCompile(`^[0-9]{1,6}(\.[0-9]{1,6}){0,2}$`)
	// backupIDPattern is the outer bound. Each family has a narrower pattern of its own.
	backupIDPattern = regexp.MustCompile(`^[A-Za-z0-9]{1,32}([.-][A-Za-z0-9]{1,32}){0,4}$`)
	digestPattern   = regexp.MustCompile(`^[0-9a-f]{16}$`)
)

// IsUID reports whether uid has the form that Kubernetes gives UIDs.
func IsUID(uid types.UID) bool { return uidPattern.MatchString(string(uid)) }

func matchOrEmpty[S ~string](pattern *regexp.Regexp, s S) S {
	if pattern.MatchString(string(s)) {
		return s
	}
	return ""
}

func isLabel(s string) bool     { return len(validation.IsDNS1123Label(s)) == 0 }
func isSubdomain(s string) bool { return len(validation.IsDNS1123Subdomain(s)) == 0 }

func within[N int | int32 | int64](limit N, values ...N) bool {
	return !slices.ContainsFunc(values, func(v N) bool { return v < 0 || v > limit })
}

// keep returns up to limit of the items that ok accepts, in a new slice, so
// that an oversized input is not held in memory.
func keep[T any](items []T, limit int, ok func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if len(kept) < limit && ok(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// plausibleTime returns t in whole UTC seconds, or zero if it is not between the years 2000 and 2200.
func plausibleTime(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 2000 || t.Year() > 2200 {
		return time.Time{}
	}
	return t.Truncate(time.Second)
}
