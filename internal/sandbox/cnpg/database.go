package cnpg

import (
	"context"
	"fmt"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

// This file gives each instance a real server. Its data belongs to the instance's volume, and goes with that.

// Databases says where an operator runs PostgreSQL.
type Databases struct {
	Host *postgres.Host
	// Dir is the operator's own folder on the host.
	Dir string
	// Log returns the path of the log with this name.
	Log func(name string) string
}

// database is the server on one volume. Only its Cluster's reconcile uses the other fields.
type database struct {
	*postgres.Server
	// hasPod means that a pod names the server's port, and roles are as the server last took them.
	hasPod bool
	roles  string
}

// databaseOn returns nil if no server is known for a claim.
func (o *Operator) databaseOn(claim *kube.Object) *database {
	o.serversMu.Lock()
	defer o.serversMu.Unlock()
	return o.servers[claim.GetUID()]
}

// provideDatabase returns nil if the operator runs none.
func (o *Operator) provideDatabase(ctx context.Context, cluster, claim *kube.Object) (*database, error) {
	if known := o.databaseOn(claim); known != nil || o.databases == nil {
		return known, nil
	}
	certificate, err := o.serverCertificate(ctx, cluster)
	if err != nil {
		return nil, err
	}
	o.serversMu.Lock()
	defer o.serversMu.Unlock()
	log := o.databases.Log("postgresql-" + claim.GetNamespace() + "-" + claim.GetName())
	server, err := o.databases.Host.NewServer(claim.GetName(), filepath.Join(o.databases.Dir, string(claim.GetUID())), log, certificate)
	if err != nil {
		return nil, err
	}
	o.servers[claim.GetUID()] = &database{Server: server}
	// The claim may have gone while there was no folder to remove.
	o.claims.Enqueue(anyClaim)
	return o.servers[claim.GetUID()], nil
}

func (o *Operator) serverCertificate(ctx context.Context, cluster *kube.Object) (pki.Pair, error) {
	secret, err := o.client.Secret(ctx, cluster.GetNamespace(), cluster.GetName()+"-ca")
	if err != nil {
		return pki.Pair{}, err
	}
	authority, err := pki.AuthorityOf(pki.Pair{Cert: secret.Data["ca.crt"], Key: secret.Data["ca.key"]})
	if err != nil {
		return pki.Pair{}, err
	}
	var hosts []string
	for _, service := range servicesOf(cluster) {
		name := service.GetName() + "." + cluster.GetNamespace()
		hosts = append(hosts, service.GetName(), name, name+".svc", name+".svc.cluster.local")
	}
	return authority.Server(hosts...)
}

// runDatabase makes an instance's server match its Cluster. primary is nil for the primary itself.
func (o *Operator) runDatabase(ctx context.Context, cluster *kube.Object, i instance, primary *database, readyStandbys int) error {
	spec, err := specOf(cluster)
	if err != nil {
		return err
	}
	config := postgres.Config{Settings: spec.PostgreSQL.Parameters, ArchiveRefused: !o.mayArchive(cluster)}
	if config.Archive, err = o.archiveOf(ctx, cluster, spec.archive()); err != nil {
		return err
	}
	if primary != nil {
		config.Primary, config.Cut = primary.Server, cluster.GetAnnotations()[ReplicationAnnotation] == "cut"
	} else if asked := spec.PostgreSQL.Synchronous; asked.Number > 0 {
		number := asked.Number
		if asked.DataDurability == "preferred" {
			number = min(number, readyStandbys)
		}
		if number > 0 {
			config.SynchronousStandbys = fmt.Sprintf("ANY %d (*)", number)
		}
	}
	return i.database.Run(ctx, config)
}

// Resumed fails until each Cluster has been reconciled once in this run, and so has its servers back.
func (o *Operator) Resumed(ctx context.Context) error {
	clusters, err := o.client.In(crds.PostgresCluster, metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return apiresult.IgnoreNotFound(err)
	}
	for _, cluster := range clusters.Items {
		if _, done := o.reconciled.Load(cluster.GetUID()); !done {
			return fmt.Errorf("the database %s has not started", cluster.GetName())
		}
	}
	return nil
}

// closeDatabases ends the servers of the claims that match.
func (o *Operator) closeDatabases(matches func(claim types.UID) bool) {
	var closing []*database
	o.serversMu.Lock()
	for claim, server := range o.servers {
		if matches(claim) {
			closing = append(closing, server)
			delete(o.servers, claim)
		}
	}
	o.serversMu.Unlock()
	for _, server := range closing {
		server.Close()
	}
}
