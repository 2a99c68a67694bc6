package process

import (
	"os/exec"
	"syscall"
)

// startTied starts cmd so that it dies with this process, even on SIGKILL.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	return func() {}, cmd.Start()
}
