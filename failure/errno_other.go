//go:build !linux && !windows

package failure

func platformFatal() []error { return nil }

func platformNoSpace() []error { return nil }
