package connector

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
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
		Enrolment: l.enrolment, Guard: l.guard, Heartbeat: l.heartbeat, Release: l.release,
		BackupAdmission: l.backupAdmission, Notes: l.collectNotes(),
	}
	if l.mirror != nil {
		o.Report, o.ReportHealth = l.mirror.reportFor(protocol.Trust{Audience: l.audience(), Config: p.config})
		o.Unverified = l.mirror.unverified()
		if pin := l.mirror.pin; pin != nil && pin.Audience.Plane == p.name {
			o.PinnedGeneration = pin.Audience.Generation
		}
		for _, held := range l.mirror.instructions {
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
		o.Actions = progress.errands
	}
	if l.mirror == nil {
		return o
	}
	if own := l.mirror.instructions[uid].own; own != nil && own.Audience == l.audience() {
		o.Delivered = own.Instruction.Sequence
	}
	switch status, found := l.mirror.statuses[uid]; {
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
	if l == nil || l.mirror == nil || l.connection.State != remote.Healthy {
		return nil
	}
	signed := []protocol.Signed{}
	for _, uid := range slices.Sorted(maps.Keys(l.mirror.instructions)) {
		if own := l.mirror.instructions[uid].own; own != nil {
			signed = append(signed, *own)
		}
	}
	return signed
}

func (p *plane) messages() map[types.UID]int {
	if p.link == nil || p.link.mirror == nil {
		return nil
	}
	counts := map[types.UID]int{}
	for uid := range p.link.mirror.instructions {
		counts[uid]++
	}
	for uid := range p.link.mirror.statuses {
		counts[uid]++
	}
	return counts
}

// collectNotes puts the plane's notes before those of its instances, which are
// therefore the first to be cut.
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
			instances = keepFirst(instances, []protocol.Note{protocol.NewNote(protocol.SourceAPIServer, instanceSubject(uid), string(detail))})
		}
	}
	if l.mirror != nil {
		own = append(own, l.mirror.reportNotes...)
		for _, status := range l.mirror.statuses {
			if status != nil {
				instances = keepFirst(instances, status.Notes)
			}
		}
	}
	own = append(own, instances[:min(len(instances), maxNotes-len(own))]...)
	slices.SortFunc(own, compareNotes)
	return slices.Compact(own)
}

// keepFirst adds to a sorted list of at most maxNotes. It runs at every event,
// over thousands of notes if the tenant wishes, and drops most after one comparison.
func keepFirst(sorted, more []protocol.Note) []protocol.Note {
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
