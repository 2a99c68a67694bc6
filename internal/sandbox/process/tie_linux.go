package process

import (
	"os/exec"
	"syscall"
)

// startTied starts cmd so that it dies with this process, even on SIGKILL. A
// process group of its own keeps Ctrl-C from it, so that the parent chooses the
// order of shutdown.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return func() {}, cmd.Start()
}
