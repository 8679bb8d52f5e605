//go:build !linux && !windows

package failure

import "syscall"

func platformFatal() []error { return nil }

func platformNoSpace() []error { return nil }

func platformMedium() []syscall.Errno { return nil }
