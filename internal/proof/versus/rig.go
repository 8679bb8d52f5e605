package main

import (
	"sync"

	"github.com/pkg/errors"
)

// rig holds the mounts and processes of an experiment, and releases them last
// first: a hung disk is thawed before its broker is ended. To package faulttest
// it stands in for a test.
type rig struct {
	mu       sync.Mutex
	cleanUps []func()
	failure  error
}

// abort unwinds to try.
type abort struct{ error }

func withRig(experiment func(*rig) error) (err error) {
	r := &rig{}
	defer func() {
		for i := len(r.cleanUps) - 1; i >= 0; i-- {
			_ = r.try(r.cleanUps[i]) // A failure is kept in r.
		}
		if err == nil {
			err = r.failure
		}
	}()
	return experiment(r)
}

// try turns the ways in which step would end a test into an error.
func (r *rig) try(step func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abort:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	step()
	return nil
}

func (r *rig) Helper() {}

func (r *rig) Cleanup(release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanUps = append(r.cleanUps, release)
}

func (r *rig) Errorf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = errors.Errorf(format, args...)
}

func (r *rig) FailNow() {
	r.mu.Lock()
	defer r.mu.Unlock()
	panic(abort{r.failure})
}
