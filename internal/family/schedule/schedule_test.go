package schedule

import (
	"strings"
	"testing"
	"time"
)

func TestCheck(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		expression string
		least      time.Duration
		problem    string
	}{
		{"0 2 * * *", day, ""},
		{strings.Repeat("x", 17_000) + " 2 * * *", day, "at most 256 characters"},
		{"0 1 * * 0", 7 * day, ""},
		{"0 0 29 2 *", day, ""},
		{"0 * * * *", time.Hour, ""},
		{"*/30 * * * *", time.Hour, "runs 30 minutes apart"},
		{"0 0,23 * * *", 2 * time.Hour, "runs 60 minutes apart"},
		{"0 0 1,31 * *", 2 * day, "runs 1440 minutes apart"},
		{"0 0 30 2 *", time.Hour, "never runs"},
		{"0 0 2 * * *", time.Hour, "five cron fields"},
		{"@daily", time.Hour, "five cron fields"},
		{"TZ=UTC 0 2 * *", time.Hour, "five cron fields"},
		{"0 25 * * *", time.Hour, "not a cron schedule"},
	} {
		err := Check(c.expression, c.least)
		if (err == nil) != (c.problem == "") || (err != nil && !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%q: got %v, want %q", c.expression, err, c.problem)
		}
	}
}
