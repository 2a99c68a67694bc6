package management

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/servicehub/servicehub/internal/kubedc"
)

func TestSubscribersHearOnlyOfCreationsAndDeletions(t *testing.T) {
	labels := map[string]string{kubedc.LabelProject: ""}
	project, plain := kubedc.Project{Name: "acme", UID: "1", Labels: labels}, kubedc.Project{Name: "acme", UID: "1"}
	for name, c := range map[string]struct {
		before, after kubedc.Project
		// want are the signalled subscriptions. "" is the one for any Project's deletion.
		want []string
	}{
		"created":                    {after: project, want: []string{"acme"}},
		"relabelled":                 {before: project, after: plain},
		"deleted":                    {before: project, want: []string{"acme", ""}},
		"recreated during a gap":     {project, kubedc.Project{Name: "acme", UID: "2"}, []string{"acme", ""}},
		"deleted, but not a Project": {before: plain, want: []string{"acme"}},
	} {
		var p Projects
		var got []string
		for _, namespace := range []string{"acme", "globex", ""} {
			signal, cancel := p.Subscribe(namespace)
			p.notify(c.before, c.after)
			cancel()
			if len(signal) > 0 {
				got = append(got, namespace)
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
