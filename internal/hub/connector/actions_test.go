package connector

import (
	"encoding/json"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
)

func (f *fixture) actionResults() remote.ActionResults { return f.instance().Actions }

func TestOnlyALivingNamespaceIsFoundAndARefusalIsNoAbsence(t *testing.T) {
	const name = "svc-db"
	answer := func(meta metav1.ObjectMeta) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) { _ = json.NewEncoder(w).Encode(corev1.Namespace{ObjectMeta: meta}) } // the client may have gone
	}
	refuse := func(err *apierrors.StatusError) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) { tenanttest.Refuse(w, err) }
	}
	for title, c := range map[string]struct {
		reply func(http.ResponseWriter)
		want  observed.Presence
	}{
		"living":      {answer(metav1.ObjectMeta{Name: name}), observed.Present},
		"terminating": {answer(metav1.ObjectMeta{Name: name, DeletionTimestamp: new(metav1.Now())}), observed.Absent},
		"gone":        {refuse(apierrors.NewNotFound(corev1.Resource("namespaces"), name)), observed.Absent},
		"forbidden":   {refuse(apierrors.NewForbidden(corev1.Resource("namespaces"), name, nil)), observed.Unreadable},
	} {
		t.Run(title, func(t *testing.T) {
			f := newFixture(t).enrol()
			f.tenant.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				asked := r.URL.Path == namespacesPath+"/"+name
				if asked {
					c.reply(w)
				}
				return asked
			})
			f.SetInstance(planeName, instanceUID, remote.Intent{Binding: f.spec.Binding, Actions: remote.Actions{FindNamespace: name}})
			f.awaitMorePolls()
			await(t, "the answer", remote.ActionResults{Namespace: c.want}, f.actionResults)
		})
	}
}

func TestTheBackupGuardIsLiftedOnlyUnderAReadableFenceInTheBoundCluster(t *testing.T) {
	fenced := protocol.Encode(protocol.InstanceStatus{Fenced: true})
	for name, c := range map[string]struct {
		fence   string
		rebound bool
		want    remote.BackupGuardState
	}{
		"a fence":                {fenced, false, remote.BackupGuardLifted},
		"no record":              {"", false, remote.BackupGuardFenceMissing},
		"a record with no fence": {protocol.Encode(protocol.InstanceStatus{}), false, remote.BackupGuardFenceMissing},
		"a damaged record":       {"garbage", false, remote.BackupGuardHeld},
		"another binding":        {fenced, true, remote.BackupGuardHeld},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t).enrol()
			f.tenant.AddNamespace("svc-db")
			if c.fence != "" {
				f.tenant.Put(statusRef, c.fence)
			}
			intent := remote.Intent{Binding: f.spec.Binding, Actions: remote.Actions{ReleaseBackupGuard: remote.BackupGuardRelease{Namespace: "svc-db", NeedsFence: true}}}
			if c.rebound {
				intent.Binding.ControlPlaneUID = "an earlier one"
			}
			f.SetInstance(planeName, instanceUID, intent)
			f.awaitMorePolls()
			await(t, "the answer", remote.ActionResults{Guard: c.want}, f.actionResults)
			expect(t, "whether the label was removed", c.want == remote.BackupGuardLifted, slices.Contains(f.writes(), "PATCH "+namespacesPath+"/svc-db"))
		})
	}
}

func TestTheBackupAdmissionIsSignedAgainForOtherAddresses(t *testing.T) {
	f := newFixture(t)
	record := func() string { return f.tenant.Payload(backupAdmissionRef) }
	for _, address := range []string{"192.0.2.1:6443", "192.0.2.2:6443"} {
		f.spec.ControlPlaneAddresses = []string{address}
		audience := f.enrol().trust().Audience
		await(t, "the record for "+address, must(protocol.SignBackupAdmission(newKey(1), audience, f.spec.ControlPlaneAddresses)), record)
	}
	trust, later, otherKey := f.trust(), f.trust(), f.trust()
	later.Audience.Generation++
	otherKey.Keys[0] = protocol.PublicKey(newKey(2))
	expect(t, "who takes the record", []bool{true, false, false},
		[]bool{trust.AdmitsBackups(record()), later.AdmitsBackups(record()), otherKey.AdmitsBackups(record())})
}

func TestTheBackupAdmissionIsWrittenOnlyWhenItDiffers(t *testing.T) {
	f := newFixture(t)
	f.spec.ControlPlaneAddresses = []string{"192.0.2.1:6443"}
	want := must(protocol.SignBackupAdmission(newKey(1), f.enrol().trust().Audience, f.spec.ControlPlaneAddresses))
	record := func() string { return f.tenant.Payload(backupAdmissionRef) }
	await(t, "the record", want, record)

	const dryRun = "POST " + namespacesPath
	await(t, "three proofs with no write between them", []string{dryRun, dryRun, dryRun}, func() []string {
		writes := f.writes()
		return writes[len(writes)-3:]
	})

	f.tenant.Put(backupAdmissionRef, "damaged")
	await(t, "the repair", want, record)
	f.tenant.Remove(configMapsPath + "/" + backupAdmissionRef.Name())
	await(t, "the replacement", want, record)
}
