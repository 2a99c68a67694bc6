// Package schedule checks backup schedules.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// maxBytes has room for a list of every minute and every hour.
const maxBytes = 256

// Check accepts five cron fields, read in UTC, whose runs are at least minInterval apart.
func Check(expression string, minInterval time.Duration) error {
	if len(expression) > maxBytes {
		return fmt.Errorf("may have at most %d characters", maxBytes)
	}
	// The parser also takes a time zone in front and the @ forms; the engine must get neither.
	if len(strings.Fields(expression)) != 5 || strings.ContainsAny(expression, "@=") {
		return errors.New(`must be five cron fields (minute, hour, day, month, weekday), such as "0 2 * * *"`)
	}
	runs, err := cron.ParseStandard(expression)
	if err != nil {
		return fmt.Errorf("is not a cron schedule: %q", err.Error())
	}

	// Eight years hold every pairing of days that a schedule can pick, leap days included.
	start := time.Date(2028, time.January, 1, 0, 0, 0, 0, time.UTC)
	end := start.AddDate(8, 0, 0)
	previous := runs.Next(start.Add(-time.Second))
	if previous.IsZero() {
		return errors.New("never runs")
	}
	for next := runs.Next(previous); !next.IsZero() && next.Before(end); previous, next = next, runs.Next(next) {
		if gap := next.Sub(previous); gap < minInterval {
			return fmt.Errorf("runs %.0f minutes apart; the plan allows no less than %.0f", gap.Minutes(), minInterval.Minutes())
		}
		// The times of day repeat, so no gap is shorter than those of two days in a row.
		if next.YearDay() == previous.YearDay()+1 && next.Year() == previous.Year() {
			break
		}
	}
	return nil
}

// Next returns the first run after a time. It is zero for a schedule that Check refuses.
func Next(expression string, after time.Time) time.Time {
	runs, err := cron.ParseStandard(expression)
	if err != nil {
		return time.Time{}
	}
	return runs.Next(after.UTC())
}
