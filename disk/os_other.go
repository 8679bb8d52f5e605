//go:build !linux && !darwin && !freebsd && !windows

package disk

import (
	"errors"
	"io"
	"os"
)

// On other systems the library builds, for use with another [FS], but [OS]
// refuses what it cannot guarantee.

const openFlags = 0

func syncDir(string) error             { return errors.ErrUnsupported }
func usage(string) (Usage, error)      { return Usage{}, errors.ErrUnsupported }
func lock(*os.File) (io.Closer, error) { return nil, errors.ErrUnsupported }
