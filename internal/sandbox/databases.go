package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/sandbox/cnpg"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

const resumeTimeout = 30 * time.Second

func (l layout) databases() string { return l.state("postgresql") }

// findPostgreSQL sets s.postgreSQL, unless the sandbox is to simulate its databases. A folder that
// has had real ones never does that, since their rows would be missing from its backups.
func (s *Sandbox) findPostgreSQL(ctx context.Context) error {
	major, err := postgres.MajorIn(s.dir.databases())
	switch {
	case err != nil:
		return err
	case s.options.PostgreSQL == nil && major != 0:
		return fmt.Errorf("%s has databases, and cannot run without PostgreSQL; choose another --dir", s.dir)
	case s.options.PostgreSQL == nil:
		return nil
	}
	source := *s.options.PostgreSQL
	source.Major, source.Progress = cmp.Or(major, source.Major), s.options.Progress
	programs, err := source.Find(ctx)
	switch {
	case err == nil:
		s.postgreSQL = &programs
	case major != 0:
		return fmt.Errorf("the databases in %s need PostgreSQL %d; install it, or choose another --dir: %w", s.dir, major, err)
	case source.Dir != "" || source.Major != 0 || ctx.Err() != nil:
		return fmt.Errorf("find PostgreSQL: %w", err)
	}
	s.noPostgreSQL = err
	return nil
}

func (s *Sandbox) openDatabases(context.Context) (err error) {
	if s.noPostgreSQL != nil {
		klog.FromContext(s.ctx).Error(s.noPostgreSQL, "Found no PostgreSQL that runs")
	}
	if s.postgreSQL == nil {
		return nil
	}
	if s.databases, err = postgres.Open(s.dir.databases(), *s.postgreSQL); err != nil {
		return err
	}
	s.cleanups.add(s.databases.Close)
	return s.dir.link("psql", s.postgreSQL.Path("psql"))
}

// awaitDatabases is for a restart. One that does not come back must not keep the sandbox from starting.
func (s *Sandbox) awaitDatabases(ctx context.Context) error {
	if s.databases == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, resumeTimeout)
	defer cancel()
	for _, cluster := range s.allClusters() {
		if cluster.hollow || !exists(cluster.file(operatorMarker)) {
			continue
		}
		if err := kube.Until(ctx, func() error { return cluster.Engine.Resumed(ctx) }); err != nil {
			s.say("In %s/%s, a database is not back yet; see %s", cluster.Project, cluster.Name, s.Log("sandbox"))
		}
	}
	return nil
}

// PostgreSQL returns the version that the databases run, or nothing if they are simulated.
func (s *Sandbox) PostgreSQL() string {
	if s.databases == nil {
		return ""
	}
	return s.databases.Programs.Version
}

func (c *Cluster) volumes() string { return filepath.Join("volumes", string(c.UID)) }

func (c *Cluster) databases() *cnpg.Databases {
	if c.sandbox.databases == nil {
		return nil
	}
	return &cnpg.Databases{Host: c.sandbox.databases, Dir: c.volumes(), Log: c.sandbox.dir.log}
}

// emptyBuckets removes the backups in the bucket of each Project whose claim is deleted.
func (s *Sandbox) emptyBuckets(ctx context.Context) {
	s.management.NewLoop(crds.BucketClaim, func(_ context.Context, name cache.ObjectName, claim *kube.Object) error {
		if claim != nil || name.Name != bucketClaim {
			return nil
		}
		return s.databases.Remove(postgres.Bucket(bucketOf(name.Namespace)))
	}).Run(ctx, 1)
}
