package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/examples/internal/demo"
)

func TestRidesOutAStallAndAFailover(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), t.TempDir(), &out), &out)
	assert.Regexp(t, `(?s)node 1 leads, with \[1 2 3\] in sync
.*node 1's disk hangs.*the producer waits
.*node 2 leads, with \[2 3\] in sync
.*node 2 leads, with \[1 2 3\] in sync
.*node 2's disk dies
.*node 1 leads, with \[1 3\] in sync

\d{3,} records .* No leader buffered more than 256 KiB.
Node 1 has every one of them on disk-1..
Node 3 has every one of them on disk-3..
$`, out.String())
}

func TestVerifyFindsEveryKindOfLoss(t *testing.T) {
	logOf := func(numbers ...int64) (records []byte) {
		for _, n := range numbers {
			record := newRecord(n)
			records = append(records, record[:]...)
		}
		return records
	}
	check := func(records []byte) error { return verify(bytes.NewReader(records), 3) }

	assert.NoError(t, check(logOf(0, 1, 2)))
	assert.NoError(t, check(logOf(0, 1, 0, 1, 2, 3)), "repeated and unacknowledged records")
	assert.EqualError(t, check(logOf(0, 2, 3)), "record 1 is lost")
	assert.ErrorContains(t, check(logOf(0, 1)), "record 2 is lost")
	assert.ErrorContains(t, check(logOf(0, 1, 2)[:3*demo.RecordSize-1]), "record 2 is lost")
	damaged := logOf(0, 1, 2)
	damaged[2*demo.RecordSize-1]++
	assert.EqualError(t, check(damaged), "record 1 is damaged")
}
