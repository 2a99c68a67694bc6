// Package observed describes the result of reading something from another system.
package observed

// Presence is the result of looking for one thing. The zero value is
// Unreadable, so that an observation nobody made never counts as absence.
type Presence int

const (
	// Unreadable means that the read failed or has not happened yet.
	Unreadable Presence = iota
	// Absent means that the API server answered that the thing does not exist.
	Absent
	// Present means that the thing was read.
	Present
)

func (p Presence) String() string {
	switch p {
	case Absent:
		return "absent"
	case Present:
		return "present"
	default:
		return "unreadable"
	}
}
