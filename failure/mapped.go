package failure

import (
	"runtime/debug"

	"github.com/pkg/errors"
)

// ErrMappedFault is wrapped by the error of [GuardMapped].
var ErrMappedFault = errors.New("fault in a memory-mapped file")

// GuardMapped runs access, which touches memory-mapped files on the calling
// goroutine. When the disk cannot supply a page, the kernel raises SIGBUS,
// which would end the process; GuardMapped returns an error instead, which
// [Classify] takes as fatal for the directory. Other panics, a nil dereference
// among them, pass through.
func GuardMapped(access func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = errors.Wrapf(ErrMappedFault, "address %#x", fault.Addr())
		default:
			panic(fault)
		}
	}()
	return access()
}
