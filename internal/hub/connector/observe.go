package connector

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
)

// The functions in this file derive observations from state, under the plane's lock.

func (p *plane) observePlane() remote.PlaneObservation {
	l := p.link
	if l == nil {
		return remote.PlaneObservation{}
	}
	o := remote.PlaneObservation{
		Mode: l.spec.Mode, Generation: l.spec.Generation, Binding: l.spec.Binding,
		Connection: l.connection, KubeSystemUID: l.kubeSystemUID,
		Enrolment: l.enrolment, StateGuard: l.stateGuard, Heartbeat: l.heartbeat, Release: l.remoteRelease,
		BackupAdmission: l.backupAdmission, Notes: l.collectNotes(),
	}
	if l.cache != nil {
		o.Report, o.ReportHealth = l.cache.reportFor(protocol.Trust{Audience: l.audience(), Config: p.config})
		o.Unverified = l.cache.unverified()
		if pin := l.cache.pin; pin != nil && pin.Audience.Plane == p.name {
			o.PinnedGeneration = pin.Audience.Generation
		}
		for _, held := range l.cache.instructions {
			if held.own != nil {
				o.SignedGeneration = max(o.SignedGeneration, held.own.Audience.Generation)
			}
		}
	}
	return o
}

func (p *plane) observeInstance(uid types.UID) remote.InstanceObservation {
	var o remote.InstanceObservation
	l, i := p.link, p.instances[uid]
	if l == nil || l.connection.State != remote.Healthy || (i != nil && i.intent.Binding != l.spec.Binding) {
		return o
	}
	if progress := l.progress[uid]; progress != nil {
		o.Namespace, o.DeliveryFailure = progress.namespace, ReasonOf(progress.refused)
		o.Actions = progress.actionResults
	}
	if l.cache == nil {
		return o
	}
	if own := l.cache.instructions[uid].own; own != nil && own.Audience == l.audience() {
		o.Delivered = own.Instruction.Sequence
	}
	switch status, found := l.cache.statuses[uid]; {
	case !found:
		o.StatusPresence = observed.Absent
	case status != nil:
		o.StatusPresence, o.Status = observed.Present, *status
		o.Status.Notes = nil
	}
	return o
}

func (p *plane) instructions() []protocol.Signed {
	l := p.link
	if l == nil || l.cache == nil || l.connection.State != remote.Healthy {
		return nil
	}
	signed := []protocol.Signed{}
	for _, uid := range slices.Sorted(maps.Keys(l.cache.instructions)) {
		if own := l.cache.instructions[uid].own; own != nil {
			signed = append(signed, *own)
		}
	}
	return signed
}

func (p *plane) messages() map[types.UID]int {
	if p.link == nil || p.link.cache == nil {
		return nil
	}
	counts := map[types.UID]int{}
	for uid := range p.link.cache.instructions {
		counts[uid]++
	}
	for uid := range p.link.cache.statuses {
		counts[uid]++
	}
	return counts
}

// collectNotes returns at most maxNotes. It drops the instances' notes before the plane's.
func (l *link) collectNotes() []protocol.Note {
	var own, instances []protocol.Note
	for subject, text := range l.errors {
		own = append(own, protocol.NewNote(protocol.SourceAPIServer, subject, string(text)))
	}
	for request, text := range l.warnings {
		own = append(own, protocol.NewNote(protocol.SourceWarning, request, string(text)))
	}
	for uid, progress := range l.progress {
		if detail := failureOf(progress.refused).detail; detail != "" {
			instances = keepLowest(instances, []protocol.Note{protocol.NewNote(protocol.SourceAPIServer, instanceSubject(uid), string(detail))})
		}
	}
	if l.cache != nil {
		own = append(own, l.cache.reportNotes...)
		for _, status := range l.cache.statuses {
			if status != nil {
				instances = keepLowest(instances, status.Notes)
			}
		}
	}
	own = append(own, instances[:min(len(instances), maxNotes-len(own))]...)
	slices.SortFunc(own, compareNotes)
	return slices.Compact(own)
}

// keepLowest merges notes into a sorted list, and keeps the first maxNotes. It runs at every event,
// possibly over thousands of notes, so it rejects most with one comparison.
func keepLowest(sorted, more []protocol.Note) []protocol.Note {
	for _, note := range more {
		if len(sorted) < maxNotes || compareNotes(note, sorted[maxNotes-1]) < 0 {
			at, _ := slices.BinarySearchFunc(sorted, note, compareNotes)
			sorted = slices.Insert(sorted[:min(len(sorted), maxNotes-1)], at, note)
		}
	}
	return sorted
}

func instanceSubject(uid types.UID) string { return "instance " + string(uid) }

func compareNotes(a, b protocol.Note) int {
	return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Text, b.Text))
}
