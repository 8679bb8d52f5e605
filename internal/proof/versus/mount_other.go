//go:build !linux

package main

import "fmt"

func (r *rig) mount() (breakable, error) {
	return breakable{}, fmt.Errorf("%w: that needs Linux", errNoMounts)
}
