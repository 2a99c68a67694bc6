// Package process keeps a child program running until it is told to stop.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const restartDelay = 500 * time.Millisecond

// Spec says how to run a program.
type Spec struct {
	Name string
	Path string
	Args []string
	// Env is added to the parent's environment, less its settings for proxies and clients.
	Env []string
	Dir string
	// Log is the file that the program's output is appended to.
	Log string
	// PIDFile, if set, holds the process ID while the program runs.
	PIDFile string
	// Grace is how long Stop waits after StopSignal, which is SIGTERM by default. Zero kills at once.
	Grace      time.Duration
	StopSignal syscall.Signal
	// User is nil to run the program as this process's user.
	User *syscall.Credential
	// Files are open in the program, from descriptor 3 on.
	Files []*os.File
}

// Process is a supervised program. One that dies is started again.
type Process struct {
	lifecycle sync.Mutex // serialises Start and Stop
	stop      chan struct{}
	done      chan struct{}

	mu      sync.Mutex
	spec    Spec
	current *os.Process
	paused  bool
	deaths  int
}

// New returns a process that has not been started.
func New(spec Spec) *Process { return &Process{spec: spec} }

// Spec returns what the next launch will use.
func (p *Process) Spec() Spec {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.spec
}

// SetArgs replaces the arguments from the next launch on.
func (p *Process) SetArgs(args []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spec.Args = args
}

// Start launches the program, unless it is already supervised.
func (p *Process) Start() error {
	p.lifecycle.Lock()
	defer p.lifecycle.Unlock()
	if p.stop != nil {
		return nil
	}
	stop, done, launched := make(chan struct{}), make(chan struct{}), make(chan error)
	go p.supervise(stop, done, launched)
	if err := <-launched; err != nil {
		return fmt.Errorf("start %s: %w", p.Spec().Name, err)
	}
	p.stop, p.done = stop, done
	return nil
}

// Stop ends the program and keeps it down until the next Start.
func (p *Process) Stop() {
	p.lifecycle.Lock()
	defer p.lifecycle.Unlock()
	if p.stop == nil {
		return
	}
	close(p.stop)
	<-p.done
	p.stop, p.done = nil, nil
}

// Kill sends SIGKILL and returns once the program is dead. It is then started
// again, as after any crash.
func (p *Process) Kill() error {
	victim, err := p.signal(syscall.SIGKILL)
	for err == nil && p.PID() == victim {
		time.Sleep(5 * time.Millisecond)
	}
	return err
}

// Pause freezes the program with its connections open.
func (p *Process) Pause() error {
	_, err := p.signal(syscall.SIGSTOP)
	return err
}

// Resume undoes Pause.
func (p *Process) Resume() error {
	_, err := p.signal(syscall.SIGCONT)
	return err
}

// PID returns the process ID, or 0 while the program is down.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		return 0
	}
	return p.current.Pid
}

// Running reports whether the program is up and not paused.
func (p *Process) Running() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current != nil && !p.paused
}

// Deaths counts the exits that Stop did not ask for.
func (p *Process) Deaths() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.deaths
}

func (p *Process) signal(sig syscall.Signal) (pid int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		return 0, fmt.Errorf("%s is not running", p.spec.Name)
	}
	p.paused = sig == syscall.SIGSTOP
	return p.current.Pid, p.current.Signal(sig)
}

func (p *Process) supervise(stop <-chan struct{}, done chan<- struct{}, launched chan<- error) {
	// Linux sends the parent-death signal when the forking thread ends, so that
	// thread must stay with this goroutine.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(done)

	exited, err := p.launch()
	launched <- err
	if err != nil {
		return
	}
	for {
		select {
		case <-stop:
			p.terminate(exited)
			return
		case <-exited:
		}
		if err == nil {
			p.mu.Lock()
			p.deaths++
			p.mu.Unlock()
		}
		select {
		case <-stop:
			return
		case <-time.After(restartDelay):
		}
		// After a failed launch, exited is still the closed channel, so the loop tries again.
		var next <-chan struct{}
		if next, err = p.launch(); err == nil {
			exited = next
		}
	}
}

// launch returns a channel that is closed once the program has exited.
func (p *Process) launch() (<-chan struct{}, error) {
	spec := p.Spec()
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := spec.command(context.Background())
	cmd.Stdout, cmd.Stderr = log, log
	release, err := startTied(cmd)
	if err != nil {
		fmt.Fprintln(log, "cannot start:", err)
		return nil, err
	}
	if err := p.record(cmd.Process); err != nil {
		fmt.Fprintln(log, "cannot write the pid file:", err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The program's log says why it ended.
		release()
		_ = p.record(nil) // A pid file that is left behind is replaced at the next launch.
	}()
	return exited, nil
}

func (p *Process) record(current *os.Process) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current, p.paused = current, false
	file := p.spec.PIDFile
	switch {
	case file == "":
		return nil
	case current == nil:
		return os.Remove(file)
	}
	// The rename keeps readers from seeing an empty file.
	err := os.WriteFile(file+".new", []byte(strconv.Itoa(current.Pid)+"\n"), 0o600)
	return errors.Join(err, os.Rename(file+".new", file))
}

// terminate ignores signal errors: they mean that the program is already gone.
func (p *Process) terminate(exited <-chan struct{}) {
	if spec := p.Spec(); spec.Grace > 0 {
		_, _ = p.signal(cmp.Or(spec.StopSignal, syscall.SIGTERM))
		_, _ = p.signal(syscall.SIGCONT)
		select {
		case <-exited:
		case <-time.After(spec.Grace):
		}
	}
	_, _ = p.signal(syscall.SIGKILL)
	<-exited
}

// inheritedEnv drops the settings that would send a child's traffic to the
// user's proxy or database, or to the cluster that the sandbox itself runs in.
func inheritedEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasSuffix(name, "_PROXY") || name == "KUBECONFIG" || strings.HasPrefix(name, "KUBERNETES_") || strings.HasPrefix(name, "PG")
	})
}
