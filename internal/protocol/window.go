package protocol

import "time"

// Window is a weekly or daily period, in UTC.
type Window struct {
	// Day is a weekday in English, its first three letters, or Any.
	Day             string `json:"day"`
	StartHour       int32  `json:"startHour"`
	DurationMinutes int32  `json:"durationMinutes"`
}

// Opens returns the start of the period that is open now, or else of the next one.
func (w Window) Opens(now time.Time) time.Time {
	now = now.UTC()
	// Yesterday's period may run past midnight.
	opens := time.Date(now.Year(), now.Month(), now.Day()-1, int(w.StartHour), 0, 0, 0, time.UTC)
	for range 9 {
		if w.isOn(opens.Weekday()) && now.Before(opens.Add(time.Duration(w.DurationMinutes)*time.Minute)) {
			break
		}
		opens = opens.AddDate(0, 0, 1)
	}
	return opens
}

func (w Window) isOn(day time.Weekday) bool {
	return w.Day == "Any" || w.Day == day.String() || w.Day == day.String()[:3]
}
