//go:build !linux

package main

import (
	"fmt"
	"os/exec"
)

var errNotLinux = fmt.Errorf("%w: that needs Linux", errNoMounts)

func (r *rig) mount(medium) (breakable, error) { return breakable{}, errNotLinux }
func (r *rig) start(*exec.Cmd) error           { return errNotLinux }
func flush(string) error                       { return errNotLinux }
