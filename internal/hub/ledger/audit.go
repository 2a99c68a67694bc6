package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/ledger/accounting"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	auditInterval = time.Minute
	// repairInterval applies while a record is unreadable, so that its Project is unblocked soon after the record is removed.
	repairInterval = 10 * time.Second
	// maxNamedKeys bounds the series of the metric unreadableKeys. Further keys appear once the first are removed.
	maxNamedKeys = 20
)

var drift = metrics.NewGaugeVec(&metrics.GaugeOpts{
	Name: "kdc_services_ledger_drift",
	Help: "Differences between the ledger and the dispositions that the last audit found and set out to repair, by kind.",
}, []string{"kind"})

var unreadableKeys = metrics.NewGaugeVec(&metrics.GaugeOpts{
	Name: "kdc_services_ledger_unreadable_record",
	Help: "1 for each record of the ledger that the last audit could not read, by its key in etcd.",
}, []string{"key"})

func init() {
	legacyregistry.MustRegister(drift, unreadableKeys)
}

// audit finds suspects in the cache, and confirms each with uncached reads before it repairs anything.
func (r *reconciler) audit(ctx context.Context, _ struct{}) (time.Duration, error) {
	r.Ledger.cache.forgetAll()
	books, err := r.Ledger.All(ctx)
	if err != nil {
		return 0, err
	}
	interval := auditInterval
	if reportUnreadable(books) {
		interval = repairInterval
	}
	if err := r.repairAll(ctx, "missing_charge", r.uncharged(books), r.restoreCharge); err != nil {
		return 0, err
	}
	r.Ledger.MarkAudited()

	return interval, errors.Join(r.repairAll(ctx, "orphan_reservation", r.unheld(books), r.freeOrphan), r.dropOrphanInventories(ctx, books))
}

// dropOrphanInventories is for planes that went without the registrar, as when an operator has removed their finalizer.
func (r *reconciler) dropOrphanInventories(ctx context.Context, books map[types.UID]accounting.Book) error {
	var errs []error
	for project, book := range books {
		for plane := range book.Inventories {
			if r.Cache.Planes.Get("", plane) == nil {
				errs = append(errs, r.Ledger.SetInventory(ctx, v1alpha1.Incarnation{UID: project}, plane, nil))
			}
		}
	}
	return errors.Join(errs...)
}

func reportUnreadable(books map[types.UID]accounting.Book) (found bool) {
	var keys []string
	for _, book := range books {
		keys = append(keys, book.Unreadable...)
	}
	slices.Sort(keys)
	unreadableKeys.Reset()
	for _, key := range keys[:min(len(keys), maxNamedKeys)] {
		klog.ErrorS(ErrUnreadable, "Nothing grows in this record's Project until it is removed", "key", key)
		unreadableKeys.WithLabelValues(strings.ToValidUTF8(key, "?")).Set(1)
	}
	return len(keys) > 0
}

// repair reports whether the suspect had really drifted.
type repair func(context.Context, accounting.Reservation) (bool, error)

func (r *reconciler) repairAll(ctx context.Context, kind string, suspects []accounting.Reservation, fix repair) error {
	var found float64
	var errs []error
	for _, suspect := range suspects {
		drifted, err := fix(ctx, suspect)
		// An unreadable record has its own alert, and must not hold up the audit of other Projects.
		if errors.Is(err, ErrUnreadable) || apierrors.IsStoreReadError(err) {
			continue
		}
		if drifted {
			found++
			klog.InfoS("The ledger had drifted", "kind", kind, "project", suspect.Project.Name, "service", suspect.Service.Name)
		}
		errs = append(errs, err)
	}
	drift.WithLabelValues(kind).Set(found)
	return errors.Join(errs...)
}

func (r *reconciler) uncharged(books map[types.UID]accounting.Book) []accounting.Reservation {
	var suspects []accounting.Reservation
	for _, d := range r.Cache.Dispositions.List() {
		if d.Status.Held() && !charged(books[d.Spec.Project.UID], d) {
			suspects = append(suspects, d.Spec)
		}
	}
	return suspects
}

func charged(book accounting.Book, d *v1alpha1.ServiceDisposition) bool {
	// During an adoption, the instance's one charge is with either of its two dispositions.
	_, withPredecessor := book.PredecessorOf(d.Spec)
	return withPredecessor || book.Adopted(d.Spec.Service.UID) || accounting.Covers(book.Reservations[d.Spec.Service.UID].Reserved, d.Spec.Reserved)
}

func (r *reconciler) unheld(books map[types.UID]accounting.Book) []accounting.Reservation {
	var suspects []accounting.Reservation
	for _, book := range books {
		for service, reservation := range book.Reservations {
			if d := r.Cache.Dispositions.Get(r.HubNamespace, disposition.Name(service)); d == nil || !d.Status.Held() {
				suspects = append(suspects, reservation)
			}
		}
	}
	return suspects
}

// restoreCharge may race with a release and charge too much, which the next audit frees. It never charges too little.
func (r *reconciler) restoreCharge(ctx context.Context, reservation accounting.Reservation) (bool, error) {
	book, err := r.Ledger.Of(ctx, reservation.Project.UID)
	if err != nil {
		return false, err
	}
	d, err := apiresult.Found(r.Client.ServicesV1alpha1().ServiceDispositions(r.HubNamespace).Get(ctx, disposition.Name(reservation.Service.UID), metav1.GetOptions{}))
	if err != nil || d == nil || !d.Status.Held() || charged(book, d) {
		return false, err
	}
	return true, r.Ledger.Restore(ctx, d.Spec)
}

// freeOrphan releases a reservation only if its disposition holds nothing. If there is no disposition, it first writes a Withdrawn one.
func (r *reconciler) freeOrphan(ctx context.Context, reservation accounting.Reservation) (bool, error) {
	dispositions := r.Client.ServicesV1alpha1().ServiceDispositions(r.HubNamespace)
	d, err := dispositions.Get(ctx, disposition.Name(reservation.Service.UID), metav1.GetOptions{})
	// A charge whose disposition is final is not drift: the outcome is always recorded before the charge is released.
	drifted := apierrors.IsNotFound(err)
	if drifted {
		if orphaned, err := r.orphaned(ctx, reservation); !orphaned {
			return false, err
		}
		withdrawn := disposition.New(reservation, v1alpha1.OutcomeWithdrawn, disposition.CauseOrphanReservation, time.Now())
		d, err = dispositions.Create(ctx, withdrawn, metav1.CreateOptions{})
	}
	// The charge of an Adopted disposition is not released. It moves to the successor's.
	if err != nil || d.Status.Held() || d.Status.Outcome == v1alpha1.OutcomeAdopted {
		return false, err
	}
	return drifted, r.Ledger.Release(ctx, reservation.Project, reservation.Service.UID)
}

// orphaned reports whether a reservation without a disposition has no service either. It reads the
// Book again, because the disposition may be missing only because it was released and then collected.
func (r *reconciler) orphaned(ctx context.Context, reservation accounting.Reservation) (bool, error) {
	service, err := apiresult.Found(r.Client.ServicesV1alpha1().ManagedServices(reservation.Project.Name).Get(ctx, reservation.Service.Name, metav1.GetOptions{}))
	if underWay := service != nil && service.UID == reservation.Service.UID; err != nil || underWay {
		return false, err
	}
	book, err := r.Ledger.Of(ctx, reservation.Project.UID)
	_, reserved := book.Reservations[reservation.Service.UID]
	return reserved, err
}
