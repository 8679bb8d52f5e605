package errcode_test

import (
	"errors"
	"fmt"

	"github.com/logdirs/logdirs/errcode"
)

func ExampleOf() {
	err := fmt.Errorf("heartbeat of broker 3: %w", errcode.StaleBrokerEpoch)
	fmt.Println(err)
	fmt.Println(errors.Is(err, errcode.StaleBrokerEpoch), int16(errcode.Of(err)))
	// Output:
	// heartbeat of broker 3: STALE_BROKER_EPOCH
	// true 77
}
