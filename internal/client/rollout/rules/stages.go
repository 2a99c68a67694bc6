package rules

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Stages are the sizes of the first stages, as numbers of services or as percentages. A last stage has the rest.
// The services of each plan and major version go through them by themselves, because their success says nothing of the others.
type Stages []intstr.IntOrString

// ParseStages reads a text such as "1,10%".
func ParseStages(text string) (stages Stages, err error) {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		digits, isPercentage := strings.CutSuffix(item, "%")
		if size, err := strconv.ParseInt(digits, 10, 32); err != nil || size < 1 || isPercentage && size > 100 {
			return nil, fmt.Errorf("%q is neither a number of services nor a percentage; write the stages as in 1,10%%", item)
		}
		stages = append(stages, intstr.Parse(item))
	}
	return stages, nil
}

// at returns the stage of the service that has so many before it, and how many have moved when that stage ends.
func (s Stages) at(before, total int) (stage, end int) {
	for i := range s {
		size, _ := intstr.GetScaledValueFromIntOrPercent(&s[i], total, true) // ParseStages has checked it
		if end += size; before < end {
			return i + 1, min(end, total)
		}
	}
	return len(s) + 1, total
}

// assign numbers the moves of one group.
func (s Stages) assign(moves []Move) {
	var moving []*Move
	for i := range moves {
		if moves[i].Skip == "" {
			moving = append(moving, &moves[i])
		}
	}
	for before, move := range moving {
		move.Stage, _ = s.at(before, len(moving))
	}
}

// groupsOf cuts moves that are in a survey's order into those of each plan and major version.
func groupsOf(moves []Move) iter.Seq[[]Move] {
	return func(yield func([]Move) bool) {
		for rest := moves; len(rest) > 0; {
			end := slices.IndexFunc(rest, func(m Move) bool { return m.Plan != rest[0].Plan || m.major != rest[0].major })
			if end < 0 {
				end = len(rest)
			}
			if !yield(rest[:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}
