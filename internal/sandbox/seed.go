package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/servicehub/servicehub/artifacts"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// What SeedDemo creates.
const (
	GrantedProject   = "acme-prod"
	UngrantedProject = "globex-dev"
	DemoCluster      = "db-cluster"
	DemoService      = "orders-db"
)

const (
	servicesGroup   = "services.kube-dc.com"
	servicesVersion = "v1alpha1"
	family          = "postgresql"
	rowsTimeout     = 90 * time.Second
	catalogTimeout  = 30 * time.Second
)

func servicesKind(kind string) kube.Kind {
	return kube.Kind{Group: servicesGroup, Version: servicesVersion, Kind: kind}
}

// seedProjects does not wait for the clusters, which start beside the hub.
func (s *Sandbox) seedProjects(ctx context.Context) error {
	if s.options.Seed != SeedDemo {
		return nil
	}
	return once(s.dir.state("projects-seeded"), func() error {
		s.say("Starting the tenant clusters")
		for _, project := range []string{GrantedProject, UngrantedProject} {
			if err := s.AddProject(ctx, project); err != nil {
				return err
			}
			if err := s.management.Ensure(ctx, NewKdcCluster(project, DemoCluster)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Sandbox) seedCatalog(ctx context.Context) error {
	if s.options.Seed == SeedNothing {
		return nil
	}
	return once(s.dir.state("catalog-seeded"), func() error {
		s.say("Publishing the catalog")
		objects, err := kube.Load(artifacts.Manifests, "chart/files/policies/*.yaml", "clusterprofiles/*.yaml", "catalog/*.yaml")
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
		defer cancel()
		// Admission may not yet have seen an object that a later one refers to.
		return kube.Until(ctx, func() error { return s.management.Apply(ctx, objects...) })
	})
}

func (s *Sandbox) seedService(ctx context.Context) error {
	if s.options.Seed != SeedDemo {
		return nil
	}
	seeded := false
	service := newDemoService()
	if err := once(s.dir.state("service-seeded"), func() error {
		seeded = true
		cluster, err := s.Cluster(ctx, GrantedProject, DemoCluster)
		if err != nil {
			return err
		}
		if err := s.grant(ctx, cluster); err != nil {
			return err
		}
		return s.management.Ensure(ctx, service)
	}); err != nil || !seeded {
		return err
	}
	if _, err := s.Cluster(ctx, UngrantedProject, DemoCluster); err != nil {
		return err
	}
	if !s.options.registers() {
		s.say("The registrar is off, so %s waits for a data plane", DemoService)
	} else {
		s.say("Registering %s/%s and placing %s", GrantedProject, DemoCluster, DemoService)
		if err := s.management.AwaitCondition(ctx, service, "Ready"); err != nil {
			return fmt.Errorf("%w (see %s)", err, s.dir.path("logs"))
		}
	}
	return nil
}

const demoRows = `CREATE TABLE IF NOT EXISTS orders (id integer PRIMARY KEY, customer text NOT NULL, total numeric(8, 2) NOT NULL);
INSERT INTO orders VALUES (1, 'Globex', 120.00), (2, 'Initech', 75.50), (3, 'Hooli', 310.25) ON CONFLICT DO NOTHING`

// seedRows runs at the first start that has real databases. By then the user may have changed or broken the service, which must not stop the sandbox.
func (s *Sandbox) seedRows(ctx context.Context) error {
	if s.options.Seed != SeedDemo || s.databases == nil || !s.options.registers() {
		return nil
	}
	return once(s.dir.state("rows-seeded"), func() error {
		s.say("Binding %s and writing its rows", DemoService)
		attempt, cancel := context.WithTimeout(ctx, rowsTimeout)
		defer cancel()
		if err := s.writeDemoRows(attempt); err != nil && ctx.Err() == nil {
			s.say("%s gets no rows: %v", DemoService, err)
		}
		return ctx.Err()
	})
}

func (s *Sandbox) writeDemoRows(ctx context.Context) error {
	if _, err := s.management.Get(ctx, servicesKind("ManagedService"), GrantedProject, DemoService); err != nil {
		return err
	}
	kind := servicesKind("ServiceBinding")
	if err := s.management.Ensure(ctx, kind.New(GrantedProject, DemoService, kube.Fields{"spec": kube.Fields{
		"serviceRef": kube.Fields{"name": DemoService}, "role": "owner", "consumer": kube.Fields{"namespace": "default"},
	}})); err != nil {
		return err
	}
	binding, err := s.management.Get(ctx, kind, GrantedProject, DemoService)
	if err != nil {
		return err
	} else if kube.String(binding, "spec", "serviceRef", "name") != DemoService || kube.String(binding, "spec", "role") != "owner" {
		return errors.New("the binding of its name is not its owner's")
	}
	return kube.Until(ctx, func() error { return s.query(ctx, GrantedProject, DemoService, demoRows) })
}

func (s *Sandbox) query(ctx context.Context, project, binding, statements string) error {
	psql, err := PSQL(ctx, s.Dir(), project, binding, "--no-psqlrc", "--command="+statements)
	if err != nil {
		return err
	}
	if output, err := psql.CombinedOutput(); err != nil {
		return fmt.Errorf("psql: %w: %s", err, output)
	}
	return nil
}

// grant gives the two consents that a Project admin would give.
func (s *Sandbox) grant(ctx context.Context, cluster *Cluster) error {
	if err := s.management.Ensure(ctx, servicesKind("ServiceDataPlaneGrant").New(cluster.Project, cluster.Name, kube.Fields{
		"spec": kube.Fields{
			"kdcCluster": kube.Fields{"name": cluster.Name, "uid": cluster.UID},
			"families":   []string{family},
			"disclosure": "ProjectCredentialsToClusterAdministrators",
		},
	})); err != nil {
		return err
	}
	return s.management.Merge(ctx, cluster.source, kube.Fields{"metadata": kube.Fields{"annotations": kube.Fields{
		servicesGroup + "/data-plane": "enabled",
		servicesGroup + "/families":   family,
	}}})
}

func newDemoService() *kube.Object {
	return servicesKind("ManagedService").New(GrantedProject, DemoService, kube.Fields{"spec": kube.Fields{
		"classRef":     kube.Fields{"name": "postgresql"},
		"planRef":      kube.Fields{"name": "postgresql-tenant-dev"},
		"placement":    kube.Fields{"mode": "TenantCluster", "clusterRef": kube.Fields{"name": DemoCluster}},
		"connectivity": kube.Fields{"classRef": kube.Fields{"name": "tenant-native"}},
	}})
}
