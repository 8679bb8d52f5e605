package logdirs

import (
	"io/fs"
	"syscall"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

// ErrClosed is what [Node.Err] returns after [Node.Close].
var ErrClosed = errors.New("node is closed")

// ErrorCode returns the Kafka error code with which to answer a client whose
// request met err. It is KAFKA_STORAGE_ERROR for an offline or full directory
// and for any filesystem error, and NOT_LEADER_OR_FOLLOWER for a replica that is
// elsewhere or not ready, or whose node has stopped. Clients retry after both.
func ErrorCode(err error) errcode.Code {
	code := errcode.Of(err)
	var path *fs.PathError
	var errno syscall.Errno
	var watchdog *failure.TimeoutError
	switch {
	case code != errcode.UnknownServerError:
		return code
	case errors.As(err, &path), errors.As(err, &errno):
		return errcode.KafkaStorageError
	case errors.Is(err, ErrClosed), errors.As(err, &watchdog):
		return errcode.NotLeaderOrFollower
	}
	return code
}
