package main

import (
	"fmt"

	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func (r *rig) mount() (d breakable, err error) {
	tried := func(fault func()) func() error { return func() error { return r.try(fault) } }
	err = r.try(func() {
		m := faulttest.Ext4(r, 32<<20)
		d = breakable{
			dir: m.Dir, kill: tried(m.Shutdown), hang: tried(m.Freeze), unmount: tried(m.Unmount),
			fill: tried(func() { m.Fill() }),
		}
	})
	if err != nil {
		return d, fmt.Errorf("%w: %w", errNoMounts, err)
	}
	return d, nil
}
