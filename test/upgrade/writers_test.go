//go:build upgrade

package upgrade

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/generated/clientset/versioned"
	informers "github.com/servicehub/servicehub/pkg/generated/informers/externalversions/services/v1alpha1"
)

const writeInterval = 100 * time.Millisecond

// errRefused marks a failed write that may be tried again.
var errRefused = errors.New("refused")

// writer repeats a write until it is stopped, or until the write fails for good.
type writer struct {
	*project
	service               string
	acknowledged, refused atomic.Int64
	stop                  func()
}

// startWriter numbers the writes from one. A refused write is repeated under its number.
func (p *project) startWriter(service string, write func(n int64) error) *writer {
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	w := &writer{project: p, service: service, stop: func() { cancel(); running.Wait() }}
	p.t.Cleanup(w.stop)
	running.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			switch err := write(w.acknowledged.Load() + 1); {
			case err == nil:
				w.acknowledged.Add(1)
			case errors.Is(err, errRefused):
				w.refused.Add(1)
			case ctx.Err() == nil:
				p.t.Errorf("writing to %s: %v", service, err)
				cancel()
			}
		}, writeInterval)
	})
	return w
}

func (w *writer) awaitMore() {
	w.t.Helper()
	before := w.acknowledged.Load()
	w.eventually(w.service+" takes writes", func() error {
		if w.acknowledged.Load() == before {
			return errors.New("it has taken none")
		}
		return nil
	})
}

// rowWriter never connects again, so any restart of the database fails the test.
type rowWriter struct{ *writer }

func (p *project) writeRows(service string) *rowWriter {
	psql, err := sandbox.PSQL(p.t.Context(), p.Dir(), p.name, service, "--no-psqlrc", "--set=ON_ERROR_STOP=1")
	p.check(err)
	var problems bytes.Buffer
	psql.Stderr = &problems
	statements, inErr := psql.StdinPipe()
	output, outErr := psql.StdoutPipe()
	p.check(errors.Join(inErr, outErr, psql.Start()))
	answers := bufio.NewScanner(output)
	return &rowWriter{p.startWriter(service, func(n int64) error {
		if _, err := fmt.Fprintf(statements, "INSERT INTO rows VALUES (%d);\n", n); err != nil || !answers.Scan() {
			return fmt.Errorf("psql has ended with %w: %s", psql.Wait(), &problems)
		}
		return nil
	})}
}

func (w *rowWriter) finish() int64 {
	w.t.Helper()
	w.stop()
	written := w.acknowledged.Load()
	if count := w.sql(w.service, "SELECT count(*) FROM rows WHERE n > 0"); count != strconv.FormatInt(written, 10) {
		w.t.Errorf("%s has %s of %d rows", w.service, count, written)
	}
	return written
}

// editWriter counts in an annotation, through the aggregator.
type editWriter struct{ *writer }

const editsAnnotation = "edits"

func (p *project) writeEdits(service string) *editWriter {
	client := p.client().ServicesV1alpha1().ManagedServices(p.name)
	return &editWriter{p.startWriter(service, func(n int64) error {
		current, err := client.Get(p.t.Context(), service, metav1.GetOptions{})
		if err != nil {
			return errRefused
		}
		// A write that was refused may have been stored all the same.
		if stored, _ := strconv.ParseInt(current.Annotations[editsAnnotation], 10, 64); stored < n-1 {
			return fmt.Errorf("edit %d was acknowledged, and the hub has edit %d", n-1, stored)
		}
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%d"}}}`, editsAnnotation, n)
		if _, err := client.Patch(p.t.Context(), service, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return errRefused
		}
		return nil
	})}
}

func (w *editWriter) finish() int64 {
	w.awaitMore()
	w.stop()
	return w.acknowledged.Load()
}

func (p *project) client() versioned.Interface {
	config, err := p.Config(sandbox.Admin.Context(p.name))
	p.check(err)
	config.Timeout = time.Minute
	return versioned.NewForConfigOrDie(config)
}

// expectReady fails the test if one of the services shows another phase before stop is called.
func (p *project) expectReady(names ...string) (stop func()) {
	client := p.client()
	var reported sync.Map
	check := func(object any) {
		if s := object.(*v1alpha1.ManagedService); slices.Contains(names, s.Name) && s.Status.Phase != v1alpha1.ServiceReady {
			if _, again := reported.LoadOrStore(s.Name, nil); !again {
				p.t.Errorf("%s has become %s: %v", s.Name, s.Status.Phase, meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionReady))
			}
		}
	}
	informer := informers.NewManagedServiceInformer(client, p.name, 0, nil)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: check, UpdateFunc: func(_, object any) { check(object) }})
	p.check(err)
	ctx, cancel := context.WithCancel(p.t.Context())
	var watching sync.WaitGroup
	watching.Go(func() { informer.RunWithContext(ctx) })
	stop = func() { cancel(); watching.Wait() }
	p.t.Cleanup(stop)
	return stop
}
