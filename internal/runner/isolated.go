package runner

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/panics"
	"github.com/servicehub/servicehub/internal/protocol"
)

// isolated turns an adapter's panic into a failure of that call. The runner goes on
// serving the other families, and still records that this family's instances are unwell.
type isolated struct {
	family.Adapter
}

func (a isolated) Watch(ctx context.Context, changed func(types.UID)) {
	defer panics.Recover(new(error))
	a.Adapter.Watch(ctx, changed)
}

func (a isolated) ProbeAdmission(ctx context.Context) (err error) {
	defer panics.Recover(&err)
	return a.Adapter.ProbeAdmission(ctx)
}

func (a isolated) FindOperator(ctx context.Context) (operator family.Operator, err error) {
	defer panics.Recover(&err)
	return a.Adapter.FindOperator(ctx)
}

// Observe reports a panic as an unreadable engine. Otherwise the record would go on showing the last health.
func (a isolated) Observe(ctx context.Context, instance protocol.Instance) (engine protocol.Engine, notes []protocol.Note) {
	defer panics.Recover(new(error))
	engine = family.Unavailable(protocol.ReasonReadFailed) //nolint:wastedassign // It is the result if Observe panics.
	return a.Adapter.Observe(ctx, instance)
}

func (a isolated) Apply(ctx context.Context, instruction protocol.Instruction, mayCreate bool) (err error) {
	defer panics.Recover(&err)
	return a.Adapter.Apply(ctx, instruction, mayCreate)
}

func (a isolated) FinalBackup(ctx context.Context, instance protocol.Instance, sequence int64) (id string, err error) {
	defer panics.Recover(&err)
	return a.Adapter.FinalBackup(ctx, instance, sequence)
}

func (a isolated) Backups(ctx context.Context, instance protocol.Instance) (backups []protocol.PublishedBackup, err error) {
	defer panics.Recover(&err)
	return a.Adapter.Backups(ctx, instance)
}

func (a isolated) Logins(ctx context.Context, instance protocol.Instance) (logins map[protocol.Role]family.Login, err error) {
	defer panics.Recover(&err)
	return a.Adapter.Logins(ctx, instance)
}

func (a isolated) RemoveEngine(ctx context.Context, instruction protocol.Instruction) (err error) {
	defer panics.Recover(&err)
	return a.Adapter.RemoveEngine(ctx, instruction)
}

func (a isolated) DropKeptVolumes(ctx context.Context, instance protocol.Instance) (err error) {
	defer panics.Recover(&err)
	return a.Adapter.DropKeptVolumes(ctx, instance)
}
