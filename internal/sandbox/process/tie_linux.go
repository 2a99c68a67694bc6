package process

import (
	"os/exec"
	"syscall"
)

// startTied starts cmd so that it dies with this process, even on SIGKILL. The child gets its own process
// group, so Ctrl-C reaches only the parent, which chooses the order of shutdown.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return func() {}, cmd.Start()
}
