package rules

import (
	"slices"
)

// Round has a step for each move, in the same order.
type Round []Step

// Decide returns what to do now. Once a service has failed, that is only to call off what has not begun.
func Decide(moves []Move, f Fleet, o Options) Round {
	round := Standing(moves, f, o)
	if round.Count(Failed) > 0 {
		return f.callOff(moves, round)
	}
	first := 0
	for group := range groupsOf(moves) {
		f.fillStage(group, round[first:first+len(group)], o)
		first += len(group)
	}
	return round
}

// Stop returns what to do so that nothing more starts.
func Stop(moves []Move, f Fleet, o Options) Round {
	return f.callOff(moves, Standing(moves, f, o))
}

// Standing returns where each service stands, before any other is started.
func Standing(moves []Move, f Fleet, o Options) Round {
	round := make(Round, len(moves))
	for i, m := range moves {
		round[i] = f.step(m, o)
	}
	return round
}

// fillStage starts queued services until the current stage is full. A stage ends when so many services are Done,
// so one that is skipped proves nothing, and the next takes its place.
func (f Fleet) fillStage(moves []Move, round Round, o Options) {
	total := 0
	for _, m := range moves {
		if m.Stage > 0 {
			total++
		}
	}
	_, end := o.Stages.at(round.Count(Done), total)
	room := end - round.Count(Done, Waiting, Moving)
	for i := 0; i < len(moves) && room > 0; i++ {
		if round[i].State != Queued {
			continue
		}
		// A service that has an earlier request to lose keeps its place.
		if round[i].Action == None {
			round[i] = f.begin(moves[i])
		}
		if round[i].State != Skipped {
			room--
		}
	}
}

func (f Fleet) callOff(moves []Move, round Round) Round {
	for i, m := range moves {
		switch step, s := &round[i], f.Services[m.UID]; {
		case step.State == Skipped, step.State == Done, step.State == Failed:
		case f.hasRequests(s), step.Action == Start, step.Action == Upgrade:
			*step = Step{State: Queued, Action: when(f.hasRequests(s) || !m.Repair, CallOff)}
		}
	}
	return round
}

// Count returns the number of services in the states.
func (r Round) Count(states ...State) (count int) {
	for _, step := range r {
		if slices.Contains(states, step.State) {
			count++
		}
	}
	return count
}

// Writes reports whether any step has an action.
func (r Round) Writes() bool {
	return slices.ContainsFunc(r, func(step Step) bool { return step.Action != None })
}

// Idle reports whether nothing happens before a maintenance window opens, if ever.
func (r Round) Idle() bool {
	return !r.Writes() && r.Count(Moving) == 0 && (r.Count(Waiting) > 0 || r.Count(Queued) == 0)
}
