package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/servicehub/servicehub/internal/hub/controller/fairshare"
)

type projectKey string

func (k projectKey) Project() string { return string(k[:1]) }

func TestOrderOfService(t *testing.T) {
	// A key's letter is its Project. It is urgent from the time that it is added with a "!".
	for name, c := range map[string]struct{ added, want string }{
		"Projects are served round-robin":      {"a1 a2 a3 a4 b1 c1 b2", "a1 b1 c1 a2 b2 a3 a4"},
		"an urgent key overtakes a resync":     {"a1 b1 c1 d1!", "d1 a1 b1 c1"},
		"urgent keys do not starve a resync":   {"a1! a2! a3! a4! b1 c1", "a1 b1 a2 c1 a3 a4"},
		"urgent keys are round-robin too":      {"a1! a2! a3! b1!", "a1 b1 a2 a3"},
		"a waiting key becomes urgent":         {"a1 b1 b2 c1 b1! c1!", "b1 a1 c1 b2"},
		"a key that is added twice waits once": {"a1 a1 b1! b1! c1", "b1 a1 c1"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var served []string
			var urgent []projectKey
			var loop *Loop[projectKey]
			loop = NewLoopWithUrgency("order", func(_ context.Context, key projectKey) (time.Duration, error) {
				if served = append(served, string(key)); loop.queue.Len() == 0 {
					stop()
				}
				return 0, nil
			}, func(key projectKey) bool { return slices.Contains(urgent, key) })
			for added := range strings.FieldsSeq(c.added) {
				key, marked := strings.CutSuffix(added, "!")
				if marked {
					urgent = append(urgent, projectKey(key))
				}
				loop.Add(projectKey(key))
			}
			loop.Run(ctx, 1)
			if got := strings.Join(served, " "); got != c.want {
				t.Errorf("served %s, want %s", got, c.want)
			}
		})
	}
}

func TestAPanicFailsOnlyItsReconcile(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var served []string
	loop := NewLoop("panics", func(_ context.Context, key string) (time.Duration, error) {
		if served = append(served, key); len(served) == 1 {
			panic("a bug")
		} else if len(served) == 3 {
			stop()
		}
		return 0, nil
	})
	loop.Add("bad")
	loop.Add("good")
	loop.Run(ctx, 1)
	if got := strings.Join(served, " "); got != "bad good bad" || loop.meter.failures != 1 {
		t.Errorf("served %s, with %d failures", got, loop.meter.failures)
	}
}

func TestAProjectThatCausesEndlessWritesSlowsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const period, bytesEach = 100 * time.Second, 1 << 20
		ctx, stop := context.WithTimeout(t.Context(), period)
		defer stop()
		served := map[projectKey]int{}
		loop := NewLoop("writes", func(ctx context.Context, key projectKey) (time.Duration, error) {
			if served[key]++; key == "a1" {
				fairshare.ChargeWrite(ctx, bytesEach)
			}
			return 10 * time.Millisecond, nil
		})
		loop.Add("a1")
		loop.Add("b1")
		loop.Run(ctx, 1)
		share := (writeBurstBytes + writeBytesPerSecond*int(period.Seconds())) / bytesEach
		if served["a1"] < share-2 || served["a1"] > share+2 || served["b1"] < 9999 {
			t.Errorf("served %v; want a1 about %d times, and b1 every 10 ms", served, share)
		}
	})
}

func TestAResyncLeavesWorkersForUrgentKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var started atomic.Int32
		finish := make(chan struct{})
		loop := NewLoopWithUrgency("resync", func(context.Context, int) (time.Duration, error) {
			started.Add(1)
			<-finish
			return 0, nil
		}, func(key int) bool { return key < 0 })
		limit := loop.priority.routineLimit
		expect := func(when string, want int) {
			t.Helper()
			if synctest.Wait(); int(started.Load()) != want {
				t.Errorf("%s, %d reconciles have started, want %d", when, started.Load(), want)
			}
		}
		for key := range 3 * limit {
			loop.Add(key)
		}
		go loop.Run(ctx, 2*limit)
		expect("in a resync", limit)
		if depth := loop.meter.depth(); depth != 2*limit {
			t.Errorf("the depth is %d, want %d", depth, 2*limit)
		}
		loop.Add(-1)
		expect("with an urgent key", limit+1)
		close(finish)
		expect("in the end", 3*limit+1)
	})
}

func TestAProjectThatCausesEndlessResyncsSlowsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const period, keys, changes = 100 * time.Second, 100, 1000
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		served := map[string]int{}
		loop := NewLoop("paced", func(_ context.Context, key projectKey) (time.Duration, error) {
			served[key.Project()]++
			served[string(key)]++
			return 0, nil
		})
		done := make(chan struct{})
		go func() { defer close(done); loop.Run(ctx, 1) }()
		for range changes {
			for i := range keys {
				loop.AddPaced(projectKey(fmt.Sprint("a", i)))
			}
			loop.AddPaced("b1")
			time.Sleep(period / changes)
		}
		stop()
		<-done
		share := pacedBurst + pacedPerSecond*int(period.Seconds())
		if served["a"] < share-keys || served["a"] > share || served["b"] != changes {
			t.Errorf("served a %d times and b %d times; want about %d and %d", served["a"], served["b"], share, changes)
		}
		if last := served[fmt.Sprint("a", keys-1)]; last < share/keys-1 {
			t.Errorf("the last key of a was served only %d times", last)
		}
	})
}
