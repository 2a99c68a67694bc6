package runner

import (
	"crypto/ed25519"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/servicehub/servicehub/internal/protocol"
)

const testUID = "11111111-2222-3333-4444-555555555555"

// signable is everything that goes into a token.
type signable struct {
	key      ed25519.PrivateKey
	audience protocol.Audience
	protocol.Instruction
}

func key(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, ed25519.SeedSize))
}

var testTrust = protocol.Trust{
	Audience: protocol.Audience{Plane: "dp-one", Generation: 2},
	Keys:     []ed25519.PublicKey{protocol.PublicKey(key(1)), protocol.PublicKey(key(2))},
}

func token(t *testing.T, action protocol.Action, sequence int64, edits ...func(*signable)) string {
	one := resource.MustParse("1")
	s := signable{key(1), testTrust.Audience, protocol.Instruction{
		Action: action, Sequence: sequence, Revision: 1, Image: "postgres:17",
		Instance: protocol.Instance{UID: testUID, Name: "db", Namespace: "svc-db", Family: "postgresql"},
		Size:     protocol.Size{Instances: 1, CPU: one, Memory: one, Storage: one},
	}}
	for _, edit := range edits {
		edit(&s)
	}
	payload, err := protocol.Sign(s.key, s.audience, s.Instruction)
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func TestWhichInstructionsTheRunnerRefuses(t *testing.T) {
	const revise, detach, destroy = protocol.ActionRevision, protocol.ActionDetach, protocol.ActionDelete
	running, _ := accept(record{}, testUID, token(t, revise, 5), testTrust)
	detached, _ := accept(running, testUID, token(t, detach, 7), testTrust)
	for name, c := range map[string]struct {
		rec     record
		payload string
		want    protocol.Reason
	}{
		"the next revision":             {running, token(t, revise, 6), ""},
		"the same under another key":    {running, token(t, revise, 5, func(s *signable) { s.key = key(2) }), ""},
		"a grant after a detach":        {detached, token(t, destroy, 8), ""},
		"a wrong key":                   {running, token(t, destroy, 6, func(s *signable) { s.key = key(3) }), protocol.ReasonSignatureInvalid},
		"an unsigned deletion":          {running, `{"action":"Delete","sequence":6}`, protocol.ReasonSignatureInvalid},
		"another plane":                 {running, token(t, revise, 6, func(s *signable) { s.audience.Plane = "dp-two" }), protocol.ReasonWrongAudience},
		"a generation not yet trusted":  {running, token(t, revise, 6, func(s *signable) { s.audience.Generation = 3 }), protocol.ReasonWrongAudience},
		"an earlier generation":         {running, token(t, revise, 6, func(s *signable) { s.audience.Generation = 1 }), protocol.ReasonEarlierGeneration},
		"a replay":                      {running, token(t, revise, 4), protocol.ReasonReplayed},
		"a cancelled grant":             {detached, token(t, destroy, 6), protocol.ReasonReplayed},
		"a sequence used twice":         {running, token(t, destroy, 5), protocol.ReasonReplayed},
		"a revision after a detach":     {detached, token(t, revise, 8), protocol.ReasonFenced},
		"an adoption":                   {detached, token(t, revise, 8, func(s *signable) { s.AdoptedAt = 8 }), ""},
		"a revision after an adoption":  {detached, token(t, revise, 9, func(s *signable) { s.AdoptedAt = 8 }), ""},
		"an adoption before the detach": {detached, token(t, revise, 8, func(s *signable) { s.AdoptedAt = 6 }), protocol.ReasonFenced},
		"an unsigned adoption":          {detached, token(t, revise, 8, func(s *signable) { s.AdoptedAt, s.key = 8, key(3) }), protocol.ReasonSignatureInvalid},
		"another namespace":             {running, token(t, destroy, 6, func(s *signable) { s.Instance.Namespace = "default" }), protocol.ReasonInstructionInvalid},
		"another instance's grant": {running, token(t, destroy, 6, func(s *signable) {
			s.Instance.UID = "99999999-2222-3333-4444-555555555555"
		}), protocol.ReasonInstructionInvalid},
	} {
		got, instruction := accept(c.rec, testUID, c.payload, testTrust)
		if got.Refused != c.want || (instruction == nil) != (c.want != "") {
			t.Errorf("%s: refused as %q with instruction %v, want %q", name, got.Refused, instruction, c.want)
		}
		if c.want != "" && (!cmp.Equal(got.private, c.rec.private) || got.AcceptedSequence != c.rec.AcceptedSequence || got.Fenced != c.rec.Fenced) {
			t.Errorf("%s: the refusal changed the record to %+v", name, got)
		}
	}
}

func TestHowAnInstanceEnds(t *testing.T) {
	type result struct {
		step    ending
		outcome protocol.Outcome
		reason  protocol.Reason
	}
	detach := protocol.Instruction{Action: protocol.ActionDetach, Sequence: 9}
	grant := protocol.Instruction{Action: protocol.ActionDelete, Sequence: 9}
	snapshot := protocol.Instruction{Action: protocol.ActionDelete, Sequence: 9, FinalBackup: true}
	destroying := func(sequence int64) record { return record{private: private{NamespaceUID: "ns", Destroying: sequence}} }
	never, applied := record{}, destroying(0)
	nothing := result{endWithReceipt, protocol.OutcomeNothingApplied, protocol.ReasonNeverApplied}
	deleted := result{endWithReceipt, protocol.OutcomeDestroyed, protocol.ReasonDeleted}
	detached := result{endWithReceipt, protocol.OutcomeRetained, protocol.ReasonDetached}
	for name, c := range map[string]struct {
		rec         record
		instruction protocol.Instruction
		namespace   namespaceState
		want        result
	}{
		"a detach before any apply":            {never, detach, namespaceAbsent, nothing},
		"a grant on somebody else's namespace": {never, grant, namespaceForeign, nothing},
		"a detach":                             {applied, detach, namespaceOwned, detached},
		"a detach in time to cancel":           {destroying(8), detach, namespaceOwned, detached},
		"a detach too late":                    {destroying(8), detach, namespaceTerminating, result{step: endAfterTermination}},
		"a detach after the destruction":       {destroying(8), detach, namespaceAbsent, deleted},
		"a grant":                              {applied, grant, namespaceOwned, result{step: endByDestroying}},
		"a grant while the namespace lingers":  {destroying(9), grant, namespaceTerminating, result{step: endAfterTermination}},
		"a grant once the namespace is gone":   {destroying(9), grant, namespaceAbsent, deleted},
		"a grant that needs a backup":          {applied, snapshot, namespaceOwned, result{step: endAfterBackup}},
		"an earlier grant's backup":            {destroying(8), snapshot, namespaceOwned, result{step: endAfterBackup}},
		"a crash after the backup":             {destroying(9), snapshot, namespaceOwned, result{step: endByDestroying}},
		"a grant on a replaced namespace":      {applied, grant, namespaceForeign, result{endWithReceipt, protocol.OutcomeRetained, protocol.ReasonNamespaceConflict}},
		"a grant on a vanished namespace":      {applied, grant, namespaceAbsent, result{endWithReceipt, protocol.OutcomeDestroyed, protocol.ReasonNamespaceMissing}},
		"a detach on a vanished namespace":     {applied, detach, namespaceAbsent, result{endWithReceipt, protocol.OutcomeRetained, protocol.ReasonNamespaceMissing}},
	} {
		var got result
		if got.step, got.outcome, got.reason = nextEnding(c.rec, c.instruction, c.namespace); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestNothingThatWasAppliedIsDestroyedWithoutItsFinalBackup(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		applied int64
		state   protocol.Reason
		left    time.Duration
		step    ending
		reason  protocol.Reason
	}{
		{1, protocol.ReasonFinalBackupRunning, time.Second, endAfterBackup, protocol.ReasonFinalBackupRunning},
		{1, protocol.ReasonFinalBackupRunning, -time.Second, endWithReceipt, protocol.ReasonFinalBackupTimedOut},
		{1, protocol.ReasonFinalBackupUnrecorded, time.Second, endAfterBackup, protocol.ReasonFinalBackupUnrecorded},
		{1, protocol.ReasonFinalBackupUnrecorded, -time.Second, endWithReceipt, protocol.ReasonFinalBackupUnrecorded},
		{1, protocol.ReasonWebhookUnreachable, -time.Second, endWithReceipt, protocol.ReasonFinalBackupTimedOut},
		{1, protocol.ReasonFinalBackupFailed, time.Second, endWithReceipt, protocol.ReasonFinalBackupFailed},
		{1, protocol.ReasonEngineMissing, time.Second, endWithReceipt, protocol.ReasonFinalBackupUnavailable},
		{0, protocol.ReasonEngineMissing, time.Second, endByDestroying, ""},
	} {
		rec := record{protocol.InstanceStatus{AppliedSequence: c.applied}, private{BackupDeadline: now.Add(c.left)}}
		if step, reason := afterBackup(rec, c.state, now); step != c.step || reason != c.reason {
			t.Errorf("%+v: got %v, %q", c, step, reason)
		}
	}
	if step, _ := afterBackup(record{private: private{Provisioned: true}}, protocol.ReasonEngineMissing, now); step != endWithReceipt {
		t.Errorf("an instance that only the hub knows to have run takes the step %v", step)
	}
}

func TestOnlyOldFencesOfVanishedInstancesAreCollected(t *testing.T) {
	now := time.Now()
	ended := func(outcome protocol.Outcome, age time.Duration) protocol.InstanceStatus {
		return protocol.InstanceStatus{AcceptedSequence: 2, Receipt: &protocol.Receipt{Outcome: outcome, At: now.Add(-age)}}
	}
	for name, c := range map[string]struct {
		status protocol.InstanceStatus
		want   bool
	}{
		"a mere refusal":     {protocol.InstanceStatus{Refused: protocol.ReasonSignatureInvalid}, true},
		"running":            {protocol.InstanceStatus{AcceptedSequence: 1}, false},
		"just destroyed":     {ended(protocol.OutcomeDestroyed, time.Hour), false},
		"destroyed long ago": {ended(protocol.OutcomeDestroyed, 2*fenceRetention), true},
		"retained long ago":  {ended(protocol.OutcomeRetained, 2*fenceRetention), false},
	} {
		if got := collectable(record{InstanceStatus: c.status}, now); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestARetainedInstanceThatVanishedIsCollectedInTime(t *testing.T) {
	now := time.Now()
	retained := record{
		protocol.InstanceStatus{AcceptedSequence: 2, Fenced: true, Receipt: &protocol.Receipt{Sequence: 2, Outcome: protocol.OutcomeRetained}},
		private{NamespaceUID: "ns"},
	}
	gone := vanished(retained, now)
	if !gone.Fenced || collectable(gone, now.Add(fenceRetention-day)) || !collectable(gone, now.Add(fenceRetention+day)) {
		t.Errorf("the fence must stay for its retention, and then go: %+v", gone)
	}
	if _, outcome, _ := nextEnding(gone, protocol.Instruction{Action: protocol.ActionDetach}, namespaceAbsent); outcome != protocol.OutcomeDestroyed {
		t.Errorf("a later detach is answered with %s", outcome)
	}
}

func TestAShorterRetentionWaitsForTheBackupsThatWerePromisedMore(t *testing.T) {
	var m private
	start := time.Now()
	for _, step := range []struct{ day, asked, want int32 }{
		{0, 7, 7}, {1, 30, 30}, {10, 20, 30}, {39, 5, 30}, {58, 5, 30}, {59, 5, 5}, {60, 90, 90},
	} {
		var got int32
		if m, got = engineRetention(m, step.asked, start.Add(time.Duration(step.day)*day)); got != step.want {
			t.Errorf("%+v: got %d", step, got)
		}
	}
}

func TestAFinalBackupIsNotTakenIntoAnotherBucketThanTheHubs(t *testing.T) {
	grant := protocol.Instruction{Action: protocol.ActionDelete, Sequence: 3, FinalBackup: true, Backup: &protocol.Backup{Bucket: "new"}}
	for bucket, want := range map[string]ending{"new": endAfterBackup, "old": endWithReceipt} {
		if step, outcome, _ := nextEnding(record{private: private{Bucket: bucket}}, grant, namespaceOwned); step != want || outcome == protocol.OutcomeDestroyed {
			t.Errorf("with the engine on the %s bucket: got %v, %q", bucket, step, outcome)
		}
	}
}
