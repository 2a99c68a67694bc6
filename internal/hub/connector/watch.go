package connector

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/program/panics"
	"github.com/servicehub/servicehub/internal/protocol"
)

const configMapsPath = namespacesPath + "/" + protocol.Namespace + "/configmaps"

// listAndWatch replaces the cache, and returns the stream of later changes.
func (s *session) listAndWatch(ctx context.Context) (io.ReadCloser, error) {
	fresh, resourceVersion, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	query := url.Values{"labelSelector": {protocol.KindLabel}, "watch": {"true"}, "resourceVersion": {resourceVersion}}
	events, err := s.client.open(ctx, http.MethodGet, configMapsPath+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	s.locked(func() {
		for uid, p := range s.progress {
			if s.cache.receipt(uid) != fresh.receipt(uid) {
				p.invalidateNamespace()
			}
		}
		// A listed heartbeat may be of any age, so it starts the timeout but does not count as fresh.
		if s.cache == nil {
			s.expectHeartbeat()
		}
		s.cache = fresh
		s.plane.refreshAll()
	})
	return events, nil
}

func (s *session) list(ctx context.Context) (*messageCache, string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	fresh := newMessageCache()
	query := url.Values{"labelSelector": {protocol.KindLabel}, "limit": {strconv.Itoa(pageSize)}}
	items, bytes := 0, 0
	for {
		var page struct {
			Metadata struct {
				ResourceVersion string `json:"resourceVersion"`
				Continue        string `json:"continue"`
			} `json:"metadata"`
			// The decoder drops what does not fit an array, however many items arrive.
			Items [maxObjects + 1]*object `json:"items"`
		}
		size, err := s.client.call(ctx, http.MethodGet, configMapsPath+"?"+query.Encode(), nil, &page, maxPageBytes)
		if err != nil {
			return nil, "", err
		}
		before := items
		for _, o := range &page.Items {
			if o == nil {
				continue
			}
			items++
			if msg, ok := parseMessage(o, s.plane.name, s.keys.Published); ok {
				if err := fresh.apply(msg); err != nil {
					return nil, "", err
				}
			}
		}
		items = max(items, before+1) // so that empty pages cannot go on for ever
		switch bytes += size; {
		case items > maxObjects:
			return nil, "", fail(remote.ReasonTooManyObjects)
		case bytes > maxListBytes:
			return nil, "", fail(remote.ReasonResponseTooLarge)
		case page.Metadata.ResourceVersion == "":
			return nil, "", fail(remote.ReasonMalformedResponse)
		case page.Metadata.Continue == "":
			return fresh, page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// follow feeds the cache until the stream ends, and returns why it did.
func (s *session) follow(events io.ReadCloser) (err error) {
	defer panics.Recover(&err)
	defer func() { _ = events.Close() }()
	eventBudget := rate.NewLimiter(eventsPerSecond, eventBurst)
	byteBudget := rate.NewLimiter(watchBytesPerSecond, watchByteBurst)
	lines := bufio.NewScanner(events)
	lines.Buffer(nil, maxObjectBytes)
	for lines.Scan() {
		s.restartSilence()
		if !eventBudget.Allow() || !byteBudget.AllowN(time.Now(), len(lines.Bytes())) {
			return fail(remote.ReasonEventFlood)
		}
		var event struct {
			Type   watch.EventType `json:"type"`
			Object object          `json:"object"`
		}
		if json.Unmarshal(lines.Bytes(), &event) != nil {
			if lines.Err() != nil {
				break // the connection broke in the middle of an event
			}
			return fail(remote.ReasonMalformedResponse)
		}
		if event.Type == watch.Error {
			break
		}
		if msg, ok := parseMessage(&event.Object, s.plane.name, s.keys.Published); ok {
			msg.deleted = event.Type == watch.Deleted
			if err := s.receive(msg); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fail(remote.ReasonResponseTooLarge)
	}
	return fail(remote.ReasonWatchInterrupted)
}

func (s *session) receive(msg message) (err error) {
	uid := msg.ref.Instance
	s.locked(func() {
		previousBeat, previousReceipt := s.cache.heartbeat, s.cache.receipt(uid)
		err = s.cache.apply(msg)
		switch msg.ref.Kind {
		case protocol.KindHeartbeat:
			before := s.heartbeat
			if !msg.deleted && msg.sum != previousBeat && msg.heartbeat.Generation == s.spec.Generation {
				s.heartbeat = remote.HeartbeatFresh
				s.expectHeartbeat()
			}
			if s.heartbeat == before {
				return // most events are beats that change no observation
			}
		case protocol.KindReport:
		default:
			if p := s.progress[uid]; p != nil && s.cache.receipt(uid) != previousReceipt {
				p.invalidateNamespace()
			}
			s.wake()
		}
		s.plane.refreshPlane()
		s.plane.refreshInstance(uid)
	})
	return err
}
