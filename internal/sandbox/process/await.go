package process

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// Await polls ready until it passes. It gives up early on a program that keeps
// dying, and then quotes the end of its log.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	spec, deaths := p.Spec(), p.Deaths()
	for {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if p.Deaths() > deaths+1 {
			return fmt.Errorf("%s exits at start-up; %s ends with:\n%s", spec.Name, spec.Log, Tail(spec.Log, 5))
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready (see %s): %w: %w", spec.Name, spec.Log, ctx.Err(), err)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// Tail returns the last lines of a log, or the reason why it cannot be read.
func Tail(path string, lines int) string {
	const window = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	// This fails on a file shorter than the window, which is then read whole.
	_, _ = file.Seek(-window, io.SeekEnd)
	data, err := io.ReadAll(file)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimRight(string(data), "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
