package keeper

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

	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	auditInterval = time.Minute
	// repairInterval applies while a record is unreadable, so that its Project goes on soon after its removal.
	repairInterval = 10 * time.Second
	// maxNamedKeys bounds the series of unreadableKeys. The rest appear as those are removed.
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
func (k *keeper) audit(ctx context.Context, _ struct{}) (time.Duration, error) {
	k.books.forgetAll()
	books, err := k.Ledger.All(ctx)
	if err != nil {
		return 0, err
	}
	interval := auditInterval
	if reportUnreadable(books) {
		interval = repairInterval
	}
	if err := k.repairAll(ctx, "missing_charge", k.uncharged(books), k.restoreCharge); err != nil {
		return 0, err
	}
	k.Ledger.MarkAudited()

	for project, book := range books {
		for plane := range book.Inventories {
			if k.Cache.Planes.Get("", plane) == nil {
				k.planes.Add(planeKey{project: v1alpha1.Incarnation{UID: project}, name: plane})
			}
		}
	}
	return interval, k.repairAll(ctx, "orphan_reservation", k.unheld(books), k.freeOrphan)
}

func reportUnreadable(books map[types.UID]ledger.Book) (found bool) {
	var keys []string
	for _, book := range books {
		keys = append(keys, book.Unreadable...)
	}
	slices.Sort(keys)
	unreadableKeys.Reset()
	for _, key := range keys[:min(len(keys), maxNamedKeys)] {
		klog.ErrorS(ledger.ErrUnreadable, "Nothing grows in this record's Project until it is removed", "key", key)
		unreadableKeys.WithLabelValues(strings.ToValidUTF8(key, "?")).Set(1)
	}
	return len(keys) > 0
}

// repair reports whether the suspect had really drifted.
type repair func(context.Context, ledger.Reservation) (bool, error)

func (k *keeper) repairAll(ctx context.Context, kind string, suspects []ledger.Reservation, fix repair) error {
	var found float64
	var errs []error
	for _, suspect := range suspects {
		drifted, err := fix(ctx, suspect)
		// An unreadable record has its own alert, and must not hold up the audit of other Projects.
		if errors.Is(err, ledger.ErrUnreadable) || apierrors.IsStoreReadError(err) {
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

func (k *keeper) uncharged(books map[types.UID]ledger.Book) []ledger.Reservation {
	var suspects []ledger.Reservation
	for _, d := range k.Cache.Dispositions.List() {
		if d.Status.Held() && !charged(books[d.Spec.Project.UID], d) {
			suspects = append(suspects, d.Spec)
		}
	}
	return suspects
}

func charged(book ledger.Book, d *v1alpha1.ServiceDisposition) bool {
	return ledger.Covers(book.Reservations[d.Spec.Service.UID].Reserved, d.Spec.Reserved)
}

func (k *keeper) unheld(books map[types.UID]ledger.Book) []ledger.Reservation {
	var suspects []ledger.Reservation
	for _, book := range books {
		for service, r := range book.Reservations {
			if d := k.Cache.Dispositions.Get(k.HubNamespace, disposition.Name(service)); d == nil || !d.Status.Held() {
				suspects = append(suspects, r)
			}
		}
	}
	return suspects
}

// restoreCharge may race with a release and charge too much, which the next audit frees. It never charges too little.
func (k *keeper) restoreCharge(ctx context.Context, r ledger.Reservation) (bool, error) {
	book, err := k.Ledger.Of(ctx, r.Project.UID)
	if err != nil {
		return false, err
	}
	d, err := k.Client.ServicesV1alpha1().ServiceDispositions(k.HubNamespace).Get(ctx, disposition.Name(r.Service.UID), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil || !d.Status.Held() || charged(book, d) {
		return false, err
	}
	return true, k.Ledger.Restore(ctx, d.Spec)
}

// freeOrphan releases only behind a disposition that says so, and writes that first if there is none.
func (k *keeper) freeOrphan(ctx context.Context, r ledger.Reservation) (bool, error) {
	dispositions := k.Client.ServicesV1alpha1().ServiceDispositions(k.HubNamespace)
	d, err := dispositions.Get(ctx, disposition.Name(r.Service.UID), metav1.GetOptions{})
	// A charge behind a final outcome is no drift: every release passes through that state.
	drifted := apierrors.IsNotFound(err)
	if drifted {
		if orphaned, err := k.orphaned(ctx, r); !orphaned {
			return false, err
		}
		withdrawn := disposition.New(r, v1alpha1.OutcomeWithdrawn, disposition.CauseOrphanReservation, time.Now())
		d, err = dispositions.Create(ctx, withdrawn, metav1.CreateOptions{})
	}
	if err != nil || d.Status.Held() {
		return false, err
	}
	return drifted, k.Ledger.Release(ctx, r.Project, r.Service.UID)
}

// orphaned is for a reservation whose disposition was just found missing. A disposition
// is collected after its release, so a charge that is still there did not lose it that way.
func (k *keeper) orphaned(ctx context.Context, r ledger.Reservation) (bool, error) {
	service, err := k.Client.ServicesV1alpha1().ManagedServices(r.Project.Name).Get(ctx, r.Service.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, err
	}
	if err == nil && service.UID == r.Service.UID {
		// Its placement is under way.
		return false, nil
	}
	book, err := k.Ledger.Of(ctx, r.Project.UID)
	_, reserved := book.Reservations[r.Service.UID]
	return reserved, err
}
