package kafkatest

import (
	"os"
	"os/exec"
	"syscall"
)

// dieWithParent covers a test that is killed or times out, and so never cleans
// up. The signal follows the thread that starts cmd, which Go ends only if a
// goroutine exits while locked to it.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// waitForLock holds f exclusively until it is closed.
func waitForLock(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_EX) }
