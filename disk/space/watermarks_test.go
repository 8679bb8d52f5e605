package space_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
)

const (
	kib = int64(1) << (10 * (iota + 1))
	mib
	gib
)

func TestMarks(t *testing.T) {
	for name, c := range map[string]struct {
		marks                       space.Watermarks
		size, full, resume, reserve int64
	}{
		"16 MiB":                {space.Watermarks{}, 16 * mib, 838_860, 1_677_720, 204 * kib},
		"1 GiB":                 {space.Watermarks{}, gib, 53_687_091, 107_374_182, 8 * mib},
		"20 TB":                 {space.Watermarks{}, 20e12, 4 * gib, 8 * gib, 8 * mib},
		"percentage is higher":  {space.Watermarks{FullPercent: 10, FullBytes: gib}, 1e12, 1e11, 1e11 + 4*gib, 8 * mib},
		"bytes are higher":      {space.Watermarks{FullPercent: 1, FullBytes: 3e10, MarginBytes: mib}, 1e12, 3e10, 3e10 + mib, 256 * kib},
		"no reserve":            {space.Watermarks{ReserveBytes: space.NoReserve}, 20e12, 4 * gib, 8 * gib, 0},
		"large reserve":         {space.Watermarks{ReserveBytes: 3 * gib}, 20e12, 4 * gib, 10 * gib, 3 * gib},
		"margin beyond the end": {space.Watermarks{FullBytes: 8 * mib, MarginBytes: gib}, 16 * mib, 8 * mib, 12 * mib, mib},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, c.marks.Validate())
			free := func(n int64) disk.Usage { return disk.Usage{Bytes: c.size, FreeBytes: n} }
			assert.False(t, c.marks.Full(free(c.full), false))
			assert.True(t, c.marks.Full(free(c.full-1), false))
			assert.True(t, c.marks.Full(free(c.resume-1), true))
			assert.False(t, c.marks.Full(free(c.resume), true))
			assert.Equal(t, c.reserve, c.marks.ReserveSize(free(c.size)))
		})
	}
}

func TestInodesCountToo(t *testing.T) {
	var w space.Watermarks
	free := func(n int64) disk.Usage { return disk.Usage{Bytes: gib, FreeBytes: gib, Inodes: 1000, FreeInodes: n} }
	assert.False(t, w.Full(free(50), false))
	assert.True(t, w.Full(free(49), false))
	assert.True(t, w.Full(free(99), true))
	assert.False(t, w.Full(free(100), true))
	assert.Zero(t, w.ReserveSize(free(50)))
	assert.False(t, w.Full(disk.Usage{}, true), "a filesystem that gives no figures is not full")
}

func TestValidateNamesTheSetting(t *testing.T) {
	for name, w := range map[string]space.Watermarks{
		"FullBytes": {FullBytes: -1}, "MarginBytes is": {MarginBytes: -1},
		"FullInodes": {FullInodes: -1}, "MarginInodes": {MarginInodes: -1},
		"FullPercent is 100": {FullPercent: 100}, "FullPercent is NaN": {FullPercent: math.NaN()},
		"ReserveBytes is -2": {ReserveBytes: -2}, "more than half": {ReserveBytes: 6, MarginBytes: 10},
	} {
		assert.ErrorContains(t, w.Validate(), name)
	}
}

func TestTheReserveNeverFlipsTheState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int64{16 * mib, gib, 20e12, 100 * kib, math.MaxInt64}).Draw(t, "size")
		setting := rapid.SampledFrom([]int64{0, size / 100, size / 10, size / 2, 1, math.MaxInt64})
		w := space.Watermarks{FullBytes: setting.Draw(t, "full"), MarginBytes: setting.Draw(t, "margin"), ReserveBytes: setting.Draw(t, "reserve")}
		if w.Validate() != nil {
			w.MarginBytes = 0
		}
		free := func(n int64) disk.Usage { return disk.Usage{Bytes: size, FreeBytes: n} }
		require.Equal(t, w.FullBytes > size, w.Full(free(size), true), "an emptied disk resumes")
		for percent := range int64(101) {
			n := size / 100 * percent
			if reserve := w.ReserveSize(free(n)); reserve > 0 {
				require.False(t, w.Full(free(n-reserve), false), "making it")
			}
			if w.Full(free(n), false) {
				require.True(t, w.Full(free(n+w.ReserveSize(free(size))), true), "releasing it")
			}
		}
	})
}
