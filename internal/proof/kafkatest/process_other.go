//go:build !linux

package kafkatest

import (
	"os"
	"os/exec"
)

// Off Linux, only Close ends a JVM, and the first install needs go test -p 1.

func dieWithParent(*exec.Cmd) {}

func waitForLock(*os.File) error { return nil }
