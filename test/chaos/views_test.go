package chaos

import (
	"context"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/test/chaos/history"
)

const reconnectDelay = 250 * time.Millisecond

// watchViews follows both views of the present Project, through the aggregator.
func (t *tenant) watchViews(project types.UID) (stop func()) {
	ctx, cancel := context.WithCancel(t.t.Context())
	var watching sync.WaitGroup
	for view, kind := range map[history.View]string{history.DataPlanes: "DataPlane", history.Dispositions: "Disposition"} {
		client := t.objects.In(kube.Kind{Group: v1alpha1.GroupName, Version: v1alpha1.SchemeGroupVersion.Version, Kind: kind}, t.project)
		watching.Go(func() {
			for sleep(ctx, reconnectDelay) {
				t.listAndWatch(ctx, client, view, project)
			}
		})
	}
	t.background.Go(watching.Wait)
	return func() {
		cancel()
		watching.Wait()
	}
}

// listAndWatch resumes after every broken connection, until the server asks for a new list.
func (r *run) listAndWatch(ctx context.Context, client dynamic.ResourceInterface, view history.View, project types.UID) {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.GetName())
	}
	version := list.GetResourceVersion()
	judged := r.history.Listed(view, project, r.revision(version), names)
	defer judged.Close()

	for !apierrors.IsResourceExpired(err) && sleep(ctx, reconnectDelay) {
		var watcher watch.Interface
		if watcher, err = client.Watch(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true}); err != nil {
			continue
		}
		for event := range watcher.ResultChan() {
			if event.Type == watch.Error {
				err = apierrors.FromObject(event.Object)
				break
			}
			shown := event.Object.(metav1.Object)
			version = shown.GetResourceVersion()
			if event.Type != watch.Bookmark {
				judged.Delivered(history.Event{Type: event.Type, Name: shown.GetName(), Revision: r.revision(version)})
			}
		}
		watcher.Stop()
	}
}

func (r *run) revision(resourceVersion string) int64 {
	revision, err := strconv.ParseInt(resourceVersion, 10, 64)
	if err != nil {
		r.history.Report(history.WatchesAreWhole, "a view has the resource version %q", resourceVersion)
	}
	return revision
}
