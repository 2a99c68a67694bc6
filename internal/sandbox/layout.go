package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// DirVariable names the sandbox's folder in the environment that its file "env" sets.
const DirVariable = "SERVICEHUB_SANDBOX_DIR"

// layout is the sandbox's folder.
type layout string

func (l layout) path(parts ...string) string {
	return filepath.Join(append([]string{string(l)}, parts...)...)
}

func (l layout) state(parts ...string) string { return l.path("state", filepath.Join(parts...)) }
func (l layout) pki(name string) string       { return l.state("pki", name) }
func (l layout) log(name string) string       { return l.path("logs", name+".log") }

// create fills the folder, and keeps other sandboxes out until lock is closed.
func (l layout) create(kubectl string) (lock *os.File, err error) {
	for _, dir := range []string{l.path("bin"), l.path("logs"), l.state("pki"), l.state("clusters")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	if lock, err = os.Open(l.state()); err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf("another sandbox is running in %s; stop it, or choose another --dir: %w", l, err)
	}
	if err := l.writeShellFiles(kubectl); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

func (l layout) writeShellFiles(kubectl string) error {
	if err := l.link("kubectl", kubectl); err != nil {
		return err
	}
	env := fmt.Sprintf("export KUBECONFIG=%s\nexport PATH=%s:\"$PATH\"\nexport %s=%s\n",
		ShellQuote(l.path("kubeconfig")), ShellQuote(l.path("bin")), DirVariable, ShellQuote(string(l)))
	return os.WriteFile(l.path("env"), []byte(env), 0o600)
}

// linkPlugin offers the plugin, if it is installed, and its completions to kubectl.
func (l layout) linkPlugin(plugin string) error {
	if !exists(plugin) {
		return nil
	}
	return errors.Join(l.link("kubectl-dataplane", plugin), l.link("kubectl_complete-dataplane", plugin))
}

func (l layout) link(name, program string) error {
	link := l.path("bin", name)
	if link == program {
		return nil
	}
	if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Symlink(program, link)
}

// ShellQuote returns text as one word of a POSIX shell.
func ShellQuote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// once runs a step unless the marker file shows that it has been completed, in
// this run or an earlier one. An interrupted step runs again.
func once(marker string, step func() error) error {
	if exists(marker) {
		return nil
	}
	if err := step(); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o600)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
