package console

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// An operation is a form that makes ServiceOperations.
type operation struct {
	Path, Label string
	// Effect defaults to that of the first type.
	Effect string
	// types are those that the form can make. It is offered if the plan allows one.
	types []v1alpha1.OperationType
	form  formBuilder
}

// An offer is an operation on a database's page.
type offer struct {
	operation
	// Unavailable says why it cannot be asked for now.
	Unavailable   string
	NeedsApproval bool
}

// operations has a form for every OperationType, in the order of the page.
func operations() []operation {
	simple := func(path, label string, t v1alpha1.OperationType) operation {
		return operation{Path: path, Label: label, types: []v1alpha1.OperationType{t}, form: onService(operationForm(label, t))}
	}
	return []operation{
		simple("backup", "Back up now", v1alpha1.OperationBackup),
		{Path: "restore", Label: "Restore to a new database", types: []v1alpha1.OperationType{v1alpha1.OperationRestoreToNew}, form: restoreForm},
		{Path: "resize", Label: "Resize", form: onService(resizeForm), Effect: "Changes the CPU, memory, disk or number of instances.",
			types: []v1alpha1.OperationType{v1alpha1.OperationResize, v1alpha1.OperationExpandStorage, v1alpha1.OperationScale}},
		{Path: "upgrade", Label: "Upgrade", form: onService(upgradeForm), Effect: "Moves to a newer minor or major version.",
			types: []v1alpha1.OperationType{v1alpha1.OperationMinorUpgrade, v1alpha1.OperationMajorUpgrade}},
		simple("rotate", "Rotate a password", v1alpha1.OperationRotateCredentials),
		simple("verify", "Verify a backup", v1alpha1.OperationVerifyBackup),
		simple("restart", "Restart", v1alpha1.OperationRestart),
		simple("switchover", "Switch over", v1alpha1.OperationSwitchover),
		simple("hibernate", "Hibernate", v1alpha1.OperationHibernate),
		simple("resume", "Resume", v1alpha1.OperationResume),
		simple("failover", "Fail over", v1alpha1.OperationFailover),
		{Path: "restore-in-place", Label: "Restore in place", types: []v1alpha1.OperationType{v1alpha1.OperationRestoreInPlace}, form: restoreInPlaceForm},
	}
}

// offers is true of every type for a plan that is not published. The dry run then has the last word.
func offers(offering *v1alpha1.ServiceOffering, t v1alpha1.OperationType) bool {
	return offering == nil || slices.Contains(offering.Spec.Operations.Allowed, t)
}

func offersFor(service *jobs.Service, offering *v1alpha1.ServiceOffering) (all []offer) {
	hibernated := service.Status.Phase == v1alpha1.ServiceHibernated || service.Status.EngineDetails["hibernated"] == "true"
	// A Resume also calls off a Hibernate that has not finished.
	last := ptr.Deref(service.Status.OperationSummary, v1alpha1.OperationSummary{}).Last
	stuck := last != nil && last.Type == v1alpha1.OperationHibernate && last.Phase == v1alpha1.OperationFailed
	for _, o := range operations() {
		t := o.types[0]
		allowed := slices.DeleteFunc(slices.Clone(o.types), func(t v1alpha1.OperationType) bool { return !offers(offering, t) })
		if len(allowed) == 0 || t == v1alpha1.OperationResume && !hibernated && !stuck || t == v1alpha1.OperationHibernate && hibernated {
			continue
		}
		shown := offer{operation: o, NeedsApproval: offering != nil && !slices.ContainsFunc(allowed, func(t v1alpha1.OperationType) bool {
			return slices.Contains(offering.Spec.Operations.AutoApprove, t)
		})}
		if o.Effect == "" {
			shown.Effect = jobs.OperationEffects[t]
		}
		switch {
		case hibernated && !slices.Contains([]v1alpha1.OperationType{v1alpha1.OperationResume, v1alpha1.OperationRestoreToNew, v1alpha1.OperationVerifyBackup}, t):
			shown.Unavailable = "Resume it first"
		case (t == v1alpha1.OperationSwitchover || t == v1alpha1.OperationFailover) && service.Status.EffectiveConfiguration.Size.Instances == 1:
			shown.Unavailable = "Needs a standby"
		case t == v1alpha1.OperationMinorUpgrade && offering != nil && len(jobs.Upgrades(service, offering)) == 0:
			shown.Unavailable = "No newer version"
		}
		all = append(all, shown)
	}
	return all
}

// startOperation sets what the forms of all operations share.
func startOperation(f *form, title, submit string) {
	f.Title, f.Submit, f.needs = title, submit, createOperations
	f.next = func() string { return f.Back + "#activity" }
}

func operationForm(label string, t v1alpha1.OperationType) func(*visit, *form, subject) {
	return func(v *visit, f *form, s subject) {
		startOperation(f, label+": "+s.Name, label)
		g, role, standby, backup, when := f.group(""), &field{}, &field{}, &field{}, &field{}
		switch t {
		case v1alpha1.OperationRotateCredentials:
			roles := jobs.Roles(s.Service)
			role = g.add(field{Kind: selectField, Name: "role", Label: "Role", Initial: roles[0], Options: optionsOf(roles)})
		case v1alpha1.OperationSwitchover, v1alpha1.OperationFailover:
			f.Danger = t == v1alpha1.OperationFailover
			standby = g.add(field{Kind: textField, Name: "standby", Label: "Standby to promote", Placeholder: "The one that has most", Help: "The primary is " + s.Status.EngineDetails["currentPrimary"] + "."})
		case v1alpha1.OperationVerifyBackup:
			backup = g.add(field{Kind: textField, Name: "backup", Label: "Backup", Placeholder: "The newest"})
		case v1alpha1.OperationRestart:
			when = g.add(whenField())
		default:
		}
		f.workOut = func(context.Context) (*jobs.Job, error) {
			return v.project.Operate(s.Service, jobs.OperationRequest{
				Type: t, InWindow: when.Value == on, Parameters: v1alpha1.OperationParameters{Role: role.Value, TargetInstance: standby.Value, BackupID: backup.Value},
			}), nil
		}
	}
}

func whenField() field {
	return field{Kind: switchField, Name: "in-window", Label: "Wait for the maintenance window"}
}

func resizeForm(v *visit, f *form, s subject) {
	startOperation(f, "Resize "+s.Name, "Resize")
	var running *v1alpha1.ServiceSize
	if configuration := s.Status.EffectiveConfiguration; configuration != nil {
		running = &configuration.Size
		f.Intro = "It has " + sizeText(*running) + ". What you leave empty stays as it is."
	}
	size, when := addSize(f.group(""), s.offering, running), f.group("").add(whenField())
	f.workOut = func(context.Context) (*jobs.Job, error) {
		return v.project.Resize(s.Service, size.typed(), when.Value == on)
	}
}

func upgradeForm(v *visit, f *form, s subject) {
	startOperation(f, "Upgrade "+s.Name, "Upgrade")
	f.Intro = "It runs version " + jobs.Version(s.Service) + "."
	target := field{Kind: cardsField, Name: "to", Label: "New version"}
	for _, release := range jobs.Upgrades(s.Service, s.offering) {
		card := option{Value: release.Image, Label: release.Version, Text: "A major upgrade, with downtime."}
		if fmt.Sprint(release.Major()) == s.Status.EffectiveConfiguration.EngineVersion {
			card.Text, target.Initial = "A minor upgrade, with a restart.", release.Image
		}
		target.Options = append(target.Options, card)
	}
	if len(target.Options) == 0 {
		target.Kind, target.Help = textField, "The plan lists no newer version. An image can be named in full."
	} else if target.Initial == "" {
		target.Initial = target.Options[0].Value
	}
	g := f.group("")
	to, when := g.add(target), g.add(whenField())
	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		return v.project.Upgrade(ctx, s.Service, to.Value, when.Value == on)
	}
}

// onOperation reads the operation in the path for a form.
func onOperation(build func(*visit, *form, *v1alpha1.ServiceOperation)) formBuilder {
	return func(ctx context.Context, v *visit, f *form) error {
		o, err := v.Hub.ServiceOperations(v.project.Name).Get(ctx, v.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		f.Identity, f.needs = string(o.UID), editOperations
		build(v, f, o)
		return nil
	}
}

func cancelForm(v *visit, f *form, o *v1alpha1.ServiceOperation) {
	f.Title, f.Submit = "Cancel the "+strings.ToLower(words(string(o.Spec.Type)))+" of "+o.Spec.ServiceRef.Name, "Cancel the operation"
	f.Back, f.section = v.projectURL("databases", o.Spec.ServiceRef.Name), "databases"
	f.workOut = func(context.Context) (*jobs.Job, error) { return v.project.Cancel(o) }
}

func approveForm(v *visit, f *form, o *v1alpha1.ServiceOperation) {
	f.Title, f.Submit = "Approve the "+strings.ToLower(words(string(o.Spec.Type)))+" of "+o.Spec.ServiceRef.Name, "Approve"
	f.Back, f.section = v.server.url("operator"), "operator"
	f.Refuse = v.projectURL("operations", o.Name, "cancel")
	f.workOut = func(context.Context) (*jobs.Job, error) { return v.project.Approve(o), nil }
}
