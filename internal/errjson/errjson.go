// Package errjson carries an error through JSON, so that errors.Is and errcode.Of still work
// in the process that reads it.
package errjson

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

// Kind is what an error wraps.
type Kind struct {
	// Code is the Kafka error code, if there is one.
	Code errcode.Code `json:",omitzero"`
	// Causes has the messages of the other errors that a caller may test for.
	Causes []string `json:",omitzero"`
}

// maxCauses bounds the causes of an error that joins many, as a drain's can.
const maxCauses = 16

// Split returns an error's message and kind, which are zero for nil.
func Split(err error) (string, Kind) {
	if err == nil {
		return "", Kind{}
	}
	var kind Kind
	errors.As(err, &kind.Code)
	kind.collect(err)
	return err.Error(), kind
}

// collect notes the errors at the bottom of err, and the two refusals of a gate, which wrap a code.
//
//nolint:errorlint // It visits each wrapped error itself.
func (k *Kind) collect(err error) {
	if err == failure.ErrOffline || err == failure.ErrFull {
		k.note(err.Error())
		return
	}
	switch err := err.(type) {
	case nil, errcode.Code:
	case *joined:
		for _, cause := range err.kind.Causes {
			k.note(cause)
		}
	case interface{ Unwrap() error }:
		k.collect(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			k.collect(inner)
		}
	default:
		k.note(err.Error())
	}
}

func (k *Kind) note(cause string) {
	if len(k.Causes) < maxCauses && !slices.Contains(k.Causes, cause) {
		k.Causes = append(k.Causes, cause)
	}
}

// Join undoes [Split].
func Join(message string, kind Kind) error {
	if message == "" {
		return nil
	}
	return &joined{message, kind}
}

type joined struct {
	message string
	kind    Kind
}

func (e *joined) Error() string { return e.message }

func (e *joined) Is(target error) bool { return slices.Contains(e.kind.Causes, target.Error()) }

func (e *joined) Unwrap() error { return e.kind.Code.Err() }
