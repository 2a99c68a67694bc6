package console

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// subject is the service that a form is about. Its offering is nil if the plan is not published.
type subject struct {
	*jobs.Service
	offering *v1alpha1.ServiceOffering
}

func (v *visit) readSubject(ctx context.Context) (s subject, err error) {
	if s.Service, err = v.Hub.ManagedServices(v.project.Name).Get(ctx, v.name, metav1.GetOptions{}); err == nil {
		s.offering, err = v.Offering(ctx, s.Spec.PlanRef.Name)
	}
	return s, err
}

// onService reads the service in the path for a form.
func onService(build func(*visit, *form, subject)) formBuilder {
	return func(ctx context.Context, v *visit, f *form) error {
		s, err := v.readSubject(ctx)
		if err == nil {
			f.Back, f.Identity, f.section = v.projectURL("databases", v.name), string(s.UID), "databases"
			build(v, f, s)
		}
		return err
	}
}

func bindForm(v *visit, f *form, s subject) {
	f.Title, f.Submit, f.needs = "Connect an application to "+s.Name, "Create binding", createBindings
	f.Intro = "A binding puts the address and a password into a Secret, beside your application. This console never sees the password."
	g, roles := f.group(""), jobs.Roles(s.Service)
	namespace := g.add(field{Kind: textField, Name: "to", Label: "Namespace", Required: true, Placeholder: "default", Help: "Where the application runs, in cluster " + cmp.Or(s.Status.Cluster, "of the database") + "."})
	secret := g.add(field{Kind: textField, Name: "secret", Label: "Name of the Secret", Placeholder: s.Name})
	role := g.add(field{Kind: selectField, Name: "role", Label: "Role", Initial: roles[0], Options: optionsOf(roles), Help: "Bindings of one role share its password."})
	endpoint := &field{}
	if len(s.Status.Endpoints) > 1 {
		endpoint = g.add(field{Kind: selectField, Name: "endpoint", Label: "Connect to", Options: []option{{Label: "The primary"}, {Value: v1alpha1.EndpointReadOnly, Label: "The standbys, read-only"}}})
	}
	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		return v.project.Bind(ctx, s.Service, jobs.BindRequest{Namespace: namespace.Value, Role: role.Value, Endpoint: endpoint.Value, Secret: secret.Value})
	}
	f.next = func() string { return f.Back + "#connect" }
}

func unbindForm(ctx context.Context, v *visit, f *form) error {
	binding, err := v.Hub.ServiceBindings(v.project.Name).Get(ctx, v.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	f.Title, f.Submit, f.Danger, f.needs, f.section = "Delete binding "+v.name, "Delete binding", true, deleteBindings, "databases"
	f.Back, f.Identity = v.projectURL("databases", binding.Spec.ServiceRef.Name), string(binding.UID)
	f.workOut = func(context.Context) (*jobs.Job, error) { return v.project.Unbind(binding), nil }
	return nil
}

func moveBindingsForm(v *visit, f *form, s subject) {
	f.Title, f.Submit, f.needs = "Move the applications to "+s.Name, "Move applications", editBindings
	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		if s.Spec.RestoreFrom == nil {
			return nil, &Notice{Text: "This database was not restored from another."}
		}
		return v.project.MoveBindings(ctx, s.Spec.RestoreFrom.Service, s.Service)
	}
}

func settingsForm(v *visit, f *form, s subject) {
	f.Title, f.Submit, f.needs = "Settings of "+s.Name, "Save settings", editServices
	spec := s.Spec
	request := addRequest(f, s)
	safety := f.group("Safety")
	protect := safety.add(protectionField(spec.DeletionProtection))
	var limit string
	if spec.Storage != nil && spec.Storage.AutoGrow != nil {
		limit = spec.Storage.AutoGrow.MaxSize.String()
	}
	grow := safety.add(field{Kind: textField, Name: "auto-grow", Label: "Grow the disk by itself, up to", Initial: limit, Placeholder: "Never", Help: "A size such as 100Gi. The disk then grows by half whenever it is three quarters full."})
	policy := safety.add(policyField("deletion-policy", "When this database is deleted", append(slices.Clone(policiesOf(s.offering)), spec.DeletionPolicy), spec.DeletionPolicy))
	window := addWindow(f.group("Maintenance window"), s)
	parameters := addParameters(f, s.offering, spec.Parameters)

	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		settings := jobs.Settings{
			Protect: ifChanged(protect, protect.Value == on), AutoGrowTo: ifChanged(grow, grow.Value), DeletionPolicy: ifChanged(policy, v1alpha1.DeletionPolicy(policy.Value)),
			ApplyImmediately: ifChanged(window.immediately, window.immediately.Value == on), Parameters: parameters.changed(),
			Plan: ifChanged(request.plan, request.plan.Value), Cluster: ifChanged(request.cluster, request.cluster.Value), Size: request.size.typed(),
		}
		if window.day.Value == "" && (window.hour.changed() || window.minutes.changed()) {
			return nil, jobs.BadInput("window-day", "must be chosen for a window of your own")
		}
		if window.day.changed() || window.hour.changed() || window.minutes.changed() {
			settings.Window = &jobs.Window{Day: window.day.Value, StartHour: window.hour.Value, DurationMinutes: window.minutes.Value}
		}
		return v.project.Configure(ctx, s.Service, settings)
	}
}

type requestFields struct {
	plan, cluster *field
	size          sizeFields
}

// addRequest lets a service that was never placed be mended. For any other, it adds nothing.
func addRequest(f *form, s subject) requestFields {
	if s.Status.DataPlane != "" {
		return requestFields{&field{}, &field{}, sizeFields{&field{}, &field{}, &field{}, &field{}}}
	}
	g, cluster := f.group("Request"), ptr.Deref(s.Spec.Placement.ClusterRef, v1alpha1.NameReference{})
	fields := requestFields{
		plan:    g.add(field{Kind: textField, Name: "plan", Label: "Plan", Initial: s.Spec.PlanRef.Name}),
		cluster: g.add(field{Kind: textField, Name: "on", Label: "Cluster", Initial: cluster.Name, Placeholder: "Choose for me"}),
		size:    addSize(f.group(""), s.offering, nil),
	}
	for _, size := range []*field{fields.size.instances, fields.size.cpu, fields.size.memory, fields.size.storage} {
		size.Placeholder = "As asked"
	}
	return fields
}

func ifChanged[T any](f *field, value T) *T {
	if f.changed() {
		return &value
	}
	return nil
}

type windowFields struct {
	day, hour, minutes, immediately *field
}

func addWindow(g *group, s subject) windowFields {
	own := s.Spec.Maintenance.Window
	shown := ptr.Deref(own, v1alpha1.MaintenanceWindow{StartHour: 3, DurationMinutes: 120})
	days := []string{"Any", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"}
	if own != nil && !slices.Contains(days, own.Day) {
		days = append(days, own.Day)
	}
	day := field{Kind: selectField, Name: "window-day", Label: "Day", Initial: shown.Day, Options: append([]option{{Label: "As the plan says"}}, optionsOf(days)...)}
	if s.offering != nil {
		day.Help = "The plan's window: " + windowText(s.offering.Spec.Maintenance) + "."
	}
	return windowFields{
		day:     g.add(day),
		hour:    g.add(field{Kind: numberField, Name: "window-hour", Label: "Hour, in UTC", Initial: strconv.Itoa(int(shown.StartHour))}),
		minutes: g.add(field{Kind: numberField, Name: "window-minutes", Label: "Length, in minutes", Initial: strconv.Itoa(int(shown.DurationMinutes))}),
		immediately: g.add(field{Kind: switchField, Name: "apply-immediately", Label: "Do not wait for the window", Initial: onIf(s.Spec.Maintenance.ApplyImmediately),
			Help: "A change of these settings that restarts the database then does so at once."}),
	}
}

func deleteForm(v *visit, f *form, s subject) {
	f.Title, f.Submit, f.Danger, f.needs = "Delete "+s.Name, "Delete database", true, deleteServices
	g, policy, lift := f.group(""), &field{}, &field{}
	if s.DeletionTimestamp != nil {
		f.Title, f.Submit, f.Danger, policy.Value = "Keep the data of "+s.Name, "Keep the data", false, string(v1alpha1.DeletionRetain)
	} else if jobs.HasInstance(s.Service) {
		policy = g.add(policyField("policy", "What happens to the data", append(slices.Clone(policiesOf(s.offering)), s.Spec.DeletionPolicy), s.Spec.DeletionPolicy))
	}
	if s.Spec.DeletionProtection {
		lift = g.add(liftField())
	}
	f.workOut = func(context.Context) (*jobs.Job, error) {
		return v.project.Delete(s.Service, jobs.DeleteRequest{Policy: v1alpha1.DeletionPolicy(policy.Value), LiftProtection: lift.Value == on})
	}
}

func liftField() field {
	return field{Kind: switchField, Name: "lift-protection", Label: "Turning the deletion protection off", Required: true, Help: "Somebody has protected this database against deletion."}
}
