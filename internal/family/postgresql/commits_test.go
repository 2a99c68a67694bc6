package postgresql

import (
	"testing"
	"time"
)

func TestTheArchiveReachesOnlyToItsLastCommit(t *testing.T) {
	const second = 1_000_000
	// Each step is the primary's clock, its count of transactions, its last commit and the end of its archive, in seconds, and then the result.
	for name, steps := range map[string][][5]float64{
		"a commit that is archived later": {{10, 1, 9.5, 0, 0}, {20, 1, 9.5, 5, 0}, {30, 1, 9.5, 25, 9}, {900, 1, 9.5, 800, 9}},
		"a commit on the second":          {{10, 1, 9, 9.5, 8}},
		"a writer that never stops":       {{10, 1, 9.5, 0, 0}, {20, 2, 19.5, 15, 9}, {23, 3, 22.5, 21, 9}, {36, 4, 35.5, 21, 19}},
		"a restart, which forgets":        {{10, 1, 9.5, 9.8, 9}, {20, 1, 0, 9.8, 9}},
		"no commit timestamps":            {{10, 1, 0, 5, 0}, {13, 2, 0, 12, 0}, {16, 2, 0, 15, 9}, {19, 2, 0, 18, 9}},
	} {
		var log commitLog
		for i, step := range steps {
			p := progress{clock: microseconds(step[0] * second), transactions: int64(step[1]), lastCommit: microseconds(step[2] * second), archivedUntil: microseconds(step[3] * second)}
			standby := sample{queried: true, standby: true, progress: progress{clock: p.clock + 1, lastCommit: p.clock, archivedUntil: p.clock + 1}}
			got := log.add(&reading{at: time.Unix(int64(step[0]), 0), samples: map[string]sample{"primary": {queried: true, progress: p}, "standby": standby}})
			if want := step[4]; got.IsZero() != (want == 0) || want != 0 && got.Unix() != int64(want) {
				t.Errorf("%s, step %d: got %s, want second %v", name, i, got, want)
			}
		}
	}
}
