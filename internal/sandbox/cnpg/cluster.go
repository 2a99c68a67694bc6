package cnpg

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/pki"
)

const (
	defaultImage = "ghcr.io/cloudnative-pg/postgresql:18.4-system-trixie"
	port         = 5432
	phaseHealthy = "Cluster in healthy state"
)

var imageMajor = regexp.MustCompile(`:(\d+)[^:/]*(@.*)?$`)

// reconcileCluster makes a Cluster healthy at once, if it can be. Its writes are idempotent:
// the API server drops a patch that changes nothing.
func (o *Operator) reconcileCluster(ctx context.Context, cluster *kube.Object) error {
	if err := o.provideAccess(ctx, cluster); err != nil {
		return err
	}
	if stuckIn, err := o.bootstrap(ctx, cluster); err != nil {
		return err
	} else if stuckIn != "" {
		return o.client.SetStatus(ctx, cluster, kube.Fields{"phase": stuckIn, "readyInstances": 0})
	}
	members, err := o.membersOf(ctx, cluster)
	switch {
	case err != nil:
		return err
	case hibernates(cluster):
		return o.hibernate(ctx, cluster, members)
	case upgrades(cluster):
		return o.upgrade(ctx, cluster, members)
	}
	if err := o.endUpgrade(ctx, cluster); err != nil {
		return err
	}
	if err := o.demote(ctx, cluster); err != nil {
		return err
	}
	return o.runInstances(ctx, cluster, members)
}

func (o *Operator) runInstances(ctx context.Context, cluster *kube.Object, names []string) error {
	var instances []instance
	var failures []error
	ready, phase := 0, phaseHealthy
	// An instance that a scale-in has not removed yet runs on.
	for _, name := range names {
		i, err := o.runInstance(ctx, cluster, name, instances)
		if err != nil {
			return err
		}
		instances, failures = append(instances, i), append(failures, i.failure)
		switch {
		case i.ready():
			ready++
		case i.waiting() == crashLooping:
			phase = "Not enough disk space"
		case phase == phaseHealthy:
			phase = "Waiting for the instances to become active"
		}
	}
	primary := instances[0]
	serves := primary.database != nil && primary.ready()
	if serves {
		// Only now is it known how many standbys a commit can wait for.
		failures = append(failures, o.runDatabase(ctx, cluster, primary, nil, ready-1))
	}
	// Like the operator, it grows no volume and replaces no pod while an instance is down.
	if phase == phaseHealthy {
		if done, err := o.rollOut(ctx, cluster, instances); err != nil {
			return err
		} else if !done {
			phase = "Upgrading cluster"
		}
	}
	passwords, err := o.takePasswords(ctx, cluster, primary)
	if err != nil {
		return err
	}
	name, systemID := cluster.GetName(), kube.String(cluster, "status", "systemID")
	if serves && systemID == "" {
		if systemID, err = primary.database.SystemID(ctx); err != nil {
			return err
		}
	}
	status := kube.Fields{
		"systemID":           systemID,
		"phase":              phase,
		"phaseReason":        nil,
		"instances":          len(instances),
		"readyInstances":     ready,
		"instanceNames":      names,
		"healthyPVC":         names,
		"currentPrimary":     names[0],
		"timelineID":         1,
		"image":              imageOf(cluster),
		"pgDataImageInfo":    dataImageOf(cluster),
		"writeService":       name + "-rw",
		"readService":        name + "-r",
		"certificates":       kube.Fields{"serverCASecret": name + "-ca"},
		"managedRolesStatus": kube.Fields{"passwordStatus": passwords},
		"conditions":         o.conditionsOf(cluster),
	}
	// Writing the target at each reconcile could undo a switchover that the cache does not show yet.
	if kube.String(cluster, "status", "targetPrimary") != names[0] {
		status["targetPrimary"], status["targetPrimaryTimestamp"] = names[0], now()
	}
	return errors.Join(append(failures, o.client.SetStatus(ctx, cluster, status))...)
}

// provideAccess makes the Secrets and the Services. The Cluster's status names them once they exist.
func (o *Operator) provideAccess(ctx context.Context, cluster *kube.Object) error {
	if kube.String(cluster, "status", "writeService") != "" {
		return nil
	}
	secrets, err := secretsOf(cluster)
	if err != nil {
		return err
	}
	return o.client.Ensure(ctx, append(secrets, servicesOf(cluster)...)...)
}

func storageField(cluster *kube.Object, name, otherwise string) string {
	return cmp.Or(kube.String(cluster, "spec", "storage", name), otherwise)
}

func imageOf(cluster *kube.Object) string {
	return cmp.Or(kube.String(cluster, "spec", "imageName"), defaultImage)
}

func majorOf(cluster *kube.Object) int { return majorOfImage(imageOf(cluster)) }

// majorOfImage returns 0 for an image whose tag does not start with a version.
func majorOfImage(image string) int {
	match := imageMajor.FindStringSubmatch(image)
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	return major
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

func childOf(cluster *kube.Object, kind kube.Kind, name string, fields kube.Fields) *kube.Object {
	child := kind.New(cluster.GetNamespace(), name, fields)
	child.SetLabels(map[string]string{clusterLabel: cluster.GetName()})
	return kube.ControlledBy(cluster, child)
}

func secretsOf(cluster *kube.Object) ([]*kube.Object, error) {
	name := cluster.GetName()
	authority, err := pki.NewAuthority(name)
	if err != nil {
		return nil, err
	}
	secrets := []*kube.Object{childOf(cluster, kube.Core("Secret"), name+"-ca", kube.Fields{
		"data": kube.Fields{"ca.crt": authority.Cert, "ca.key": authority.Key},
	})}
	spec, err := specOf(cluster)
	app := spec.application()
	if err != nil || app.Secret.Name != "" {
		return secrets, err
	}
	database, user, password, host := app.Database, app.Owner, rand.Text(), name+"-rw"
	return append(secrets, childOf(cluster, kube.Core("Secret"), name+"-app", kube.Fields{
		"type": "kubernetes.io/basic-auth",
		"stringData": kube.Fields{
			"username": user, "user": user, "password": password,
			"dbname": database, "host": host, "port": strconv.Itoa(port),
			"pgpass": fmt.Sprintf("%s:%d:%s:%s:%s\n", host, port, database, user, password),
			"uri":    fmt.Sprintf("postgresql://%s:%s@%s.%s:%d/%s", user, password, host, cluster.GetNamespace(), port, database),
		},
	})), nil
}

func servicesOf(cluster *kube.Object) []*kube.Object {
	var services []*kube.Object
	for suffix, role := range map[string]string{"-rw": "primary", "-ro": "replica", "-r": ""} {
		selector := kube.Fields{clusterLabel: cluster.GetName()}
		if role != "" {
			selector[roleLabel] = role
		}
		services = append(services, childOf(cluster, kube.Core("Service"), cluster.GetName()+suffix, kube.Fields{
			"spec": kube.Fields{"selector": selector, "ports": []kube.Fields{{"name": "postgres", "port": port}}},
		}))
	}
	return services
}
