package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/sandbox/cnpg"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

const resumeTimeout = 30 * time.Second

func (l layout) databases() string { return l.state("postgresql") }

// findPostgreSQL returns nil if the sandbox is to simulate its databases. A folder
// that has had real ones never does that, since their rows would be missing from its backups.
func (s *Sandbox) findPostgreSQL(ctx context.Context) (*postgres.Programs, error) {
	major, err := postgres.MajorIn(s.dir.databases())
	switch {
	case err != nil:
		return nil, err
	case s.options.PostgreSQL == nil && major != 0:
		return nil, fmt.Errorf("%s has databases, and cannot run without PostgreSQL; choose another --dir", s.dir)
	case s.options.PostgreSQL == nil:
		return nil, nil
	}
	source := *s.options.PostgreSQL
	source.Progress = s.options.Progress
	if major != 0 {
		source.Major = major
	}
	programs, err := source.Find(ctx)
	switch {
	case err == nil:
		return &programs, nil
	case major != 0:
		return nil, fmt.Errorf("the databases in %s need PostgreSQL %d; install it, or choose another --dir: %w", s.dir, major, err)
	case source != postgres.Source{Progress: source.Progress} || ctx.Err() != nil:
		return nil, fmt.Errorf("find PostgreSQL: %w", err)
	}
	return nil, nil
}

func (s *Sandbox) openDatabases(programs *postgres.Programs) (err error) {
	if programs == nil {
		return nil
	}
	if s.databases, err = postgres.Open(s.dir.databases(), *programs); err != nil {
		return err
	}
	s.cleanups.add(s.databases.Close)
	return s.dir.link("psql", programs.Path("psql"))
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
