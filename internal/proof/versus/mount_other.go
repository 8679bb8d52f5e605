//go:build !linux

package main

func (r *rig) mount() (breakable, error) {
	return breakable{}, r.try(func() { r.Skipf("that needs Linux") })
}
