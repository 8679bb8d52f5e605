package logdirs

import (
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

// ErrClosed is what [Node.Err] returns after [Node.Close].
var ErrClosed = errors.New("node is closed")

// ErrorCode returns the Kafka error code with which to answer a client whose
// request met err. It is NOT_LEADER_OR_FOLLOWER for a replica that is elsewhere or not
// ready, or whose node has stopped. It is KAFKA_STORAGE_ERROR for an offline or full
// directory, and for any error without a code, such as a filesystem's or a storage
// engine's. Clients retry after both.
func ErrorCode(err error) errcode.Code {
	var watchdog *failure.TimeoutError
	switch code := errcode.Of(err); {
	case code == errcode.HistoryMismatch:
		return errcode.NotLeaderOrFollower
	case code != errcode.UnknownServerError || errors.Is(err, errcode.UnknownServerError):
		return code
	case errors.Is(err, ErrClosed), errors.As(err, &watchdog):
		return errcode.NotLeaderOrFollower
	}
	return errcode.KafkaStorageError
}
