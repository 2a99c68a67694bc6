package connector

import (
	"crypto/ed25519"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/randfill"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/connector/tenanttest"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
)

func (f *fixture) token() string { return f.tenant.Payload(instructionRef) }

func (f *fixture) sign(key ed25519.PrivateKey, plane string, generation, sequence int64) string {
	return must(protocol.Sign(key, protocol.Audience{Plane: plane, Generation: generation}, *f.intent(sequence).Instruction))
}

func TestBackupKeysArriveBeforeTheInstruction(t *testing.T) {
	f := newFixture(t).enrol()
	before := len(f.writes())
	intent := f.intent(1)
	intent.BackupKeys = &remote.BackupKeys{AccessKeyID: "id", SecretAccessKey: "secret"}
	f.SetInstance(planeName, instanceUID, intent)
	await(t, "the delivery", 1, f.delivered)
	expect(t, "writes", []string{"POST " + secretsPath, "POST " + configMapsPath}, f.writes()[before:before+2])
}

func TestIntentsCompareWithEveryFieldFilled(t *testing.T) {
	filled := func(seed int64) (intent remote.Intent) {
		randfill.NewWithSeed(seed).NilChance(0).Fill(&intent)
		return intent
	}
	if !semantic.DeepEqual(filled(1), filled(1)) || semantic.DeepEqual(filled(1), filled(2)) {
		t.Error("only equal intents must compare as equal")
	}
}

func TestAnInstructionThatIsNotTheHubsLatestIsReplaced(t *testing.T) {
	f := newFixture(t).enrol()
	f.SetInstance(planeName, instanceUID, f.intent(5))
	want := f.sign(newKey(1), planeName, 2, 5)
	await(t, "the delivery", want, f.token)
	for name, planted := range map[string]string{
		"garbage":               "garbage",
		"an earlier sequence":   f.sign(newKey(1), planeName, 2, 4),
		"an earlier generation": f.sign(newKey(1), planeName, 1, 5),
		"a forged later one":    f.sign(newKey(9), planeName, 2, 6),
		"another plane's":       f.sign(newKey(1), "dp-other", 2, 6),
	} {
		f.tenant.Put(instructionRef, planted)
		await(t, "the repair of "+name, want, f.token)
	}
	f.tenant.Remove(configMapsPath + "/" + instructionRef.Name())
	await(t, "the repair of a deletion", want, f.token)
}

func TestTheHubsOwnLaterInstructionIsReportedAndKept(t *testing.T) {
	f := newFixture(t)
	later := f.sign(newKey(1), planeName, 2, 9)
	f.tenant.Put(instructionRef, later)
	f.SetInstance(planeName, instanceUID, f.intent(5))
	f.enrol()
	await(t, "the observation", remote.InstanceObservation{Delivered: 9, DeliveryFailure: remote.ReasonSuperseded, StatusPresence: observed.Absent}, f.instance)
	expect(t, "the instruction", later, f.token())
	expect(t, "the sequence read back", 9, f.Instructions(planeName)[0].Instruction.Sequence)
	expect(t, "the generation read back", 2, f.Plane(planeName).SignedGeneration)

	f.SetInstance(planeName, instanceUID, f.intent(10))
	await(t, "the next delivery", remote.InstanceObservation{Delivered: 10, StatusPresence: observed.Absent}, f.instance)
}

func TestDeliveryNeedsManageModeAndThePlanesGenerationAndBinding(t *testing.T) {
	for name, change := range map[string]func(*Plane, *remote.Intent){
		"another generation": func(_ *Plane, i *remote.Intent) { i.Generation-- },
		"another binding":    func(_ *Plane, i *remote.Intent) { i.Binding.ControlPlaneUID = "other" },
		"no instruction":     func(_ *Plane, i *remote.Intent) { i.Instruction = nil },
		"poll mode":          func(p *Plane, _ *remote.Intent) { p.Mode = remote.Poll },
		"release mode":       func(p *Plane, _ *remote.Intent) { p.Mode = remote.Release },
	} {
		f := newFixture(t)
		intent := f.intent(1)
		intent.VerifyNamespace = "svc-db"
		change(&f.spec, &intent)
		f.SetInstance(planeName, instanceUID, intent)
		f.SetPlane(planeName, f.spec)
		f.awaitMorePolls()
		expect(t, "the instruction with "+name, "", f.token())
	}
}

func TestRotationPublishesAKeyBeforeItSigns(t *testing.T) {
	f := newFixture(t).enrol()
	f.SetInstance(planeName, instanceUID, f.intent(1))
	await(t, "the delivery", 1, f.delivered)
	before := len(f.writes())

	f.keyring.set(newKey(2), newKey(1))
	await(t, "the new signature", f.sign(newKey(2), planeName, 2, 1), f.token)
	expect(t, "writes", []string{
		"PUT " + configMapsPath + "/" + trustRef.Name(), "PUT " + configMapsPath + "/" + instructionRef.Name(),
	}, f.writes()[before:])

	f.keyring.set(newKey(2))
	await(t, "the old key's retirement", []ed25519.PublicKey{protocol.PublicKey(newKey(2))}, func() []ed25519.PublicKey { return f.trust().Keys })
}

func TestAMalformedStatusIsUnreadableAndNotAbsent(t *testing.T) {
	f := newFixture(t).enrol()
	presence := func() observed.Presence { return f.instance().StatusPresence }
	expect(t, "without a record", observed.Absent, presence())
	f.tenant.Put(statusRef, "garbage")
	await(t, "the malformed record", observed.Unreadable, presence)
}

func TestANamespaceIsAbsentOnlyIfTheBoundAPIServerSaysSo(t *testing.T) {
	const namespacePath = tenanttest.Namespaces + "/svc-db"
	onRead := func(answer func(http.ResponseWriter) bool) tenanttest.Interceptor {
		return func(w http.ResponseWriter, r *http.Request) bool { return r.URL.Path == namespacePath && answer(w) }
	}
	for name, c := range map[string]struct {
		prepare func(*fixture, *remote.Intent)
		want    observed.Presence
	}{
		"it exists":       {func(f *fixture, _ *remote.Intent) { f.tenant.AddNamespace("svc-db") }, observed.Present},
		"NotFound":        {func(*fixture, *remote.Intent) {}, observed.Absent},
		"another binding": {func(_ *fixture, i *remote.Intent) { i.Binding.ClusterUID = "other" }, observed.Unreadable},
		"a bare 404": {func(f *fixture, _ *remote.Intent) {
			f.tenant.Intercept(onRead(func(w http.ResponseWriter) bool { w.WriteHeader(http.StatusNotFound); return true }))
		}, observed.Unreadable},
		"the cluster is swapped during the read": {func(f *fixture, _ *remote.Intent) {
			f.tenant.Intercept(onRead(func(http.ResponseWriter) bool { f.tenant.AddNamespace("kube-system"); return false }))
		}, observed.Unreadable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			intent := remote.Intent{Binding: f.spec.Binding, VerifyNamespace: "svc-db"}
			c.prepare(f, &intent)
			f.Subscribe(func(remote.Change) {
				if c.want != observed.Absent && f.instance().Namespace == observed.Absent {
					t.Error("the namespace was reported absent")
				}
			})
			f.SetInstance(planeName, instanceUID, intent)
			f.SetPlane(planeName, f.spec)
			f.awaitMorePolls()
			await(t, "the namespace", c.want, func() observed.Presence { return f.instance().Namespace })
		})
	}
}

func destroyedStatus() string {
	return protocol.Encode(protocol.InstanceStatus{Fenced: true, Receipt: &protocol.Receipt{
		Sequence: 2, Action: protocol.ActionDelete, Outcome: protocol.OutcomeDestroyed, Reason: protocol.ReasonDeleted,
	}})
}

func TestANewReceiptInvalidatesTheLastNamespaceRead(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.PollInterval = time.Hour }).enrol()
	namespace := func() observed.Presence { return f.instance().Namespace }
	f.SetInstance(planeName, instanceUID, remote.Intent{Binding: f.spec.Binding, VerifyNamespace: "svc-db"})
	await(t, "the first read", observed.Absent, namespace)

	f.tenant.AddNamespace("svc-db")
	f.tenant.Put(statusRef, destroyedStatus())
	await(t, "the false receipt's exposure", observed.Present, func() observed.Presence {
		if o := f.instance(); o.Status.Receipt != nil && o.Namespace == observed.Absent {
			t.Fatal("a read from before the receipt confirms it")
		}
		return namespace()
	})
}

func TestOnlyTheInstructionOfAFinishedInstanceIsCollected(t *testing.T) {
	f := newFixture(t).enrol()
	intent := f.intent(2)
	intent.Instruction.Action = protocol.ActionDelete
	f.SetInstance(planeName, instanceUID, intent)
	await(t, "the delivery", 2, f.delivered)
	f.ForgetInstance(planeName, instanceUID)
	f.awaitMorePolls()
	expect(t, "a deletion without a receipt", false, slices.ContainsFunc(f.writes(), func(w string) bool { return strings.HasPrefix(w, http.MethodDelete) }))

	f.tenant.Put(statusRef, destroyedStatus())
	await(t, "the collection", "", f.token)
	expect(t, "the fence", destroyedStatus(), f.tenant.Payload(statusRef))
}
