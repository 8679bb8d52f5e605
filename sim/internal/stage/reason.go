package stage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/logdirs/logdirs/controller"
)

// Reason is why a step had no effect.
type Reason string

// Applied is the lack of a reason: the step had its effect.
const Applied Reason = ""

// The reasons that both players give.
const (
	AlreadySo     Reason = "it is so already"
	NotRunning    Reason = "the broker is not running"
	Running       Reason = "the broker is running already"
	NobodyLeft    Reason = "no broker would be left"
	NoTopic       Reason = "no such topic"
	NoPartition   Reason = "no such partition"
	NoOpenCopy    Reason = "the broker has no open copy"
	NotAdmitted   Reason = "no leader admitted the write"
	NothingHeld   Reason = "no request is held"
	Paused        Reason = "the controller is paused"
	NoFault       Reason = "the disk has no fault"
	NotBlank      Reason = "the disk is not blank"
	NotListed     Reason = "the disk is not in log.dirs"
	Listed        Reason = "the disk is in log.dirs already"
	NotInService  Reason = "the disk is not mounted and in service"
	Unreachable   Reason = "the disk is unmounted or hangs"
	JustMoved     Reason = "a folder has just been moved to the disk by hand"
	TargetHasIt   Reason = "the target has that folder already"
	FolderHasGone Reason = "the folder has gone"
	UnfitTarget   Reason = "the target is full, another broker's, not in log.dirs, or has no ID"
	// OnlyKilled starts the reason of a step that kills the broker before it looks.
	OnlyKilled Reason = "the broker is left stopped, but "
)

// Unless returns why, unless the step changed something.
func Unless(changed bool, why Reason) Reason {
	if changed {
		return Applied
	}
	return why
}

// Set sets a field, which is no effect if it had that value.
func Set[T comparable](field *T, value T) Reason {
	before := *field
	*field = value
	return Unless(before != value, AlreadySo)
}

// Any returns the reason of a step on several brokers, which has an effect if it has one on any.
func Any(whys []Reason) Reason { return Unless(slices.Contains(whys, Applied), whys[0]) }

// Refusal returns the reason for an error, if there is one. Its paths read the same on any machine.
func Refusal(by string, err error) Reason {
	if err == nil {
		return Applied
	}
	return Reason(fmt.Sprintf("the %s refused: %s", by, strings.ReplaceAll(err.Error(), `\`, "/")))
}

// Answer returns the controller's refusal of an operator's request, or nil.
func Answer(r controller.Result) error {
	if r.Err == nil && len(r.Codes) > 0 {
		return r.Codes[0].Err()
	}
	return r.Err
}
