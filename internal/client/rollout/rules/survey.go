package rules

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Options are what the operator asks for.
type Options struct {
	// Plans and Selector choose the services. Without them, all are chosen.
	Plans    []string
	Selector labels.Selector
	// Skip names services to leave out, as PROJECT/SERVICE.
	Skip   []string
	Stages Stages
	// Immediate does not wait for maintenance windows.
	Immediate bool
	// KeepImage asks for no minor upgrade.
	KeepImage bool
	// ReadyTimeout is how long a service may be unready after a change.
	ReadyTimeout time.Duration
}

func (o Options) chooses(s *service) bool {
	return isRunning(s) && !s.Spec.Scratch() && (len(o.Plans) == 0 || slices.Contains(o.Plans, s.Spec.PlanRef.Name)) &&
		(o.Selector == nil || o.Selector.Matches(labels.Set(s.Labels)))
}

// Move is what a rollout is to do to one service. The operator confirms it, and nothing else is done.
type Move struct {
	Project, Service string
	UID              types.UID
	Plan             string
	Edition          Edition
	// Adoption is nil if the service has the current plan and class.
	Adoption *v1alpha1.CatalogUpdate
	// Upgrade is the change of image that follows, if one does.
	Upgrade *v1alpha1.Change
	// Window is nil if neither the service nor its plan has one.
	Window *v1alpha1.MaintenanceWindow
	// Repair is for a service that an earlier edition has left unready. It moves although it is not Ready.
	Repair bool
	// Immediate does not wait for the window. Besides Options.Immediate, that holds for a repair of instances that cannot start.
	Immediate bool
	// Stage counts from 1. It is where the service is expected: it moves up if another is skipped.
	Stage int
	// Skip says why the service does not move.
	Skip string

	major string
	// rank orders the services of a plan and major version: those that have been started come first.
	rank int
}

// Name is PROJECT/SERVICE.
func (m Move) Name() string { return m.Project + "/" + m.Service }

// Restarts reports whether the move interrupts the service, and so belongs in its window.
func (m Move) Restarts() bool {
	return m.Upgrade != nil || m.Adoption != nil && m.Adoption.Restarts
}

// Changes lists what the instance takes on, in order.
func (m Move) Changes() (changes []v1alpha1.Change) {
	if m.Adoption != nil {
		changes = slices.Clone(m.Adoption.Changes)
	}
	if m.Upgrade != nil {
		changes = append(changes, *m.Upgrade)
	}
	return changes
}

// Survey returns the moves, plan by plan and in their order, and the number of chosen services that need none.
func Survey(f Fleet, o Options) (moves []Move, current int) {
	var needed []Move
	for _, s := range f.Services {
		if !o.chooses(s) {
			continue
		}
		if move, moves := f.moveOf(s, o); moves {
			needed = append(needed, move)
		} else {
			current++
		}
	}
	slices.SortFunc(needed, func(a, b Move) int {
		return cmp.Or(cmp.Compare(a.Plan, b.Plan), cmp.Compare(a.major, b.major), cmp.Compare(a.rank, b.rank), cmp.Compare(a.Project, b.Project), cmp.Compare(a.Service, b.Service))
	})
	for group := range groupsOf(needed) {
		// Finished services matter only as the stages behind those that are yet to move.
		if !slices.ContainsFunc(group, func(m Move) bool { return m.rank != rankFinished && m.Skip == "" }) {
			all := len(group)
			group = slices.DeleteFunc(group, func(m Move) bool { return m.rank == rankFinished })
			current += all - len(group)
		}
		o.Stages.assign(group)
		moves = append(moves, group...)
	}
	return moves, current
}

const (
	rankFinished = iota
	rankStarted
	rankRepair
	// rankRestarts goes before rankQueued, so that the first stages try the change that can do the most harm.
	rankRestarts
	rankQueued
)

func (f Fleet) moveOf(s *service, o Options) (m Move, needed bool) {
	plan, mark := f.Plans[s.Spec.PlanRef.Name], markOf(s)
	m = Move{
		Project: s.Namespace, Service: s.Name, UID: s.UID, Plan: s.Spec.PlanRef.Name, Edition: f.Edition(s.Spec.PlanRef.Name),
		Adoption: s.Status.CatalogUpdate, major: s.Status.EffectiveConfiguration.EngineVersion, rank: rankQueued,
	}
	if m.Edition == "" {
		m.Skip = "its plan or class no longer exists"
		return m, true
	}
	m.Window = cmp.Or(s.Spec.Maintenance.Window, plan.Spec.Maintenance)
	upgrade, offered := newerImage(s, plan), slices.Contains(plan.Spec.Operations.Allowed, v1alpha1.OperationMinorUpgrade)
	if offered && !o.KeepImage {
		m.Upgrade = upgrade
	}
	switch {
	case mark == Mark{m.Edition, Finished} && m.Adoption == nil && m.Upgrade == nil:
		m.rank = rankFinished
	case mark.Edition == m.Edition && mark.Progress != Finished:
		m.rank, m.Repair = rankStarted, mark.Progress == Repairing
	case mark.Edition != "" && mark.Progress != Finished && !isReady(s):
		// This holds even with nothing to change, so that an edit which mends nothing does not hide the failure.
		m.rank, m.Repair = rankRepair, true
	case m.Adoption == nil && m.Upgrade == nil && !f.lags(s):
		m.Skip = "its plan does not offer MinorUpgrade"
		return m, upgrade != nil && !o.KeepImage
	case m.Restarts():
		m.rank = rankRestarts
	}
	m.Immediate = o.Immediate || m.Repair && isBroken(s)

	switch {
	case slices.Contains(o.Skip, m.Name()):
		m.Skip = "--skip names it"
	case m.rank > rankStarted:
		m.Skip = cmp.Or(unfit(plan), f.obstacle(m, s))
	}
	return m, true
}

// unfit lets a disabled plan through, which only takes no new services.
func unfit(plan *v1alpha1.ManagedServicePlan) string {
	ready := meta.FindStatusCondition(plan.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || ready.Status == metav1.ConditionTrue || ready.Reason == v1alpha1.ReasonPlanNotEntitled {
		return ""
	}
	return "its plan is not Ready (" + ready.Reason + ")"
}

// obstacle says why a service cannot be started now.
func (f Fleet) obstacle(m Move, s *service) string {
	switch update := s.Status.CatalogUpdate; {
	case s.Status.Phase == v1alpha1.ServiceHibernated:
		return "it is hibernated"
	case !isReady(s) && !m.Repair, isOutOfReach(s):
		return "it is not Ready (" + condition(s, v1alpha1.ConditionReady).Reason + ")"
	case f.lags(s):
		return "the hub has not compared it with its plan yet"
	case update != nil && update.Refusal != "":
		return refusedAdoption(update)
	case m.Restarts() && m.Window == nil && !m.Immediate:
		return "it has no maintenance window, so only --now restarts it"
	default:
		return ""
	}
}

func refusedAdoption(update *v1alpha1.CatalogUpdate) string {
	return "it cannot adopt its plan: " + update.Refusal
}

// Lagging reports whether the hub has yet to take the last edit of the catalog into a status that a survey reads.
func (f Fleet) Lagging(o Options) bool {
	for _, s := range f.Services {
		if o.chooses(s) && isReady(s) && f.lags(s) {
			return true
		}
	}
	return false
}

func (f Fleet) lags(s *service) bool {
	if f.Edition(s.Spec.PlanRef.Name) == "" {
		return false
	}
	plan, compared := f.Plans[s.Spec.PlanRef.Name], s.Status.PlanRevision
	if update := s.Status.CatalogUpdate; update != nil {
		compared = update.PlanRevision
	}
	return plan.Status.ObservedGeneration < plan.Generation || compared != plan.Spec.Revision
}

// newerImage returns the change to the plan's newest release of the service's major version, from the image that an adoption leaves it with.
func newerImage(s *service, plan *v1alpha1.ManagedServicePlan) *v1alpha1.Change {
	from := s.Status.EffectiveConfiguration.Image
	if update := s.Status.CatalogUpdate; update != nil {
		if i := slices.IndexFunc(update.Changes, func(c v1alpha1.Change) bool { return c.Setting == imageSetting }); i >= 0 {
			from = update.Changes[i].To
		}
	}
	to := from
	for _, image := range plan.Spec.AllowedImages {
		if newest, candidate := releaseOf(to), releaseOf(image); newest != nil && candidate != nil && candidate.Major() == newest.Major() && candidate.GreaterThan(newest) {
			to = image
		}
	}
	if to == from {
		return nil
	}
	return &v1alpha1.Change{Setting: imageSetting, From: from, To: to}
}

const imageSetting = "image"

// releaseOf is nil for a tag such as 17, which may stand for any release.
func releaseOf(image string) *version.Version {
	name, _, _ := strings.Cut(image, "@")
	release, _ := version.ParseGeneric(name[strings.LastIndexByte(name, ':')+1:])
	return release
}
