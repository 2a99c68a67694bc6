package console

import (
	"context"

	"github.com/servicehub/servicehub/internal/client/jobs"
)

// onCluster sets what the forms of a cluster share.
func onCluster(ctx context.Context, v *visit, f *form) error {
	cluster, err := v.project.Cluster(ctx, v.name)
	f.Back, f.section, f.Identity = v.projectURL("clusters"), "clusters", string(cluster.UID)
	return err
}

func grantForm(reinstate bool) formBuilder {
	return func(ctx context.Context, v *visit, f *form) error {
		f.Title, f.Submit, f.needs = "Grant cluster "+v.name, "Grant cluster", createGrants
		f.Intro = "With your grant, the platform installs a database operator and its own agent in the cluster, and may then run your databases there. You can withdraw it at any time."
		if reinstate {
			f.Title, f.Submit, f.Intro = "Reinstate cluster "+v.name, "Reinstate cluster", "A new grant before the deadline returns the cluster to service, with all its databases."
		}
		f.workOut = func(ctx context.Context) (*jobs.Job, error) {
			job, err := v.project.Grant(ctx, jobs.GrantRequest{Cluster: v.name, Reinstate: reinstate})
			if err != nil {
				return nil, err
			}
			return &job.Job, nil
		}
		return onCluster(ctx, v, f)
	}
}

func withdrawForm(ctx context.Context, v *visit, f *form) error {
	f.Title, f.Submit, f.Danger, f.needs = "Withdraw cluster "+v.name, "Withdraw cluster", true, deleteGrants
	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		job, err := v.project.Withdraw(ctx, v.name)
		if err != nil {
			return nil, err
		}
		return &job.Job, nil
	}
	return onCluster(ctx, v, f)
}
