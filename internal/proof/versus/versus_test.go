package main

import (
	"encoding/xml"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	serveIfChild()
	os.Exit(m.Run())
}

// sampleReport has a lead in a rate, a lead in a time, and a loss.
func sampleReport() *report {
	r := &report{notes: []string{"A note."}}
	for m, samples := range map[metric][sides][]float64{
		format:   {{30, 10, 20, 90}, {5, 5, 5, 5}},
		assign:   {{4e6, 5e6, 7e6, 9e6}, {4e5, 5e5, 5e5, 6e5}},
		failover: {{2, 1, 100, 2}, {170, 150, 190, 170}},
	} {
		for s, values := range samples {
			for _, v := range values {
				r.add(m, side(s), v)
			}
		}
	}
	r.faults = []faultRecord{{"hung", [sides]handOver{{moved: true, after: 10500 * time.Millisecond}, {after: 2 * time.Minute, acknowledged: 3}}}}
	return r
}

func TestTable(t *testing.T) {
	var out strings.Builder
	sampleReport().writeTable(&out)
	assert.Equal(t, "Medians of 4 rounds: "+setting()+`

Name      logdirs       Range                   Kafka       Range               Ratio
failover  2.00 ms       1.00 to 100             170 ms      150 to 190          85.0x
assign    6,000,000 /s  4,000,000 to 9,000,000  500,000 /s  400,000 to 600,000  12.0x
format    25.0 ms       10.0 to 90.0            5.00 ms     5.00 to 5.00        0.200x

Disk  logdirs                                  Kafka
hung  moved after 10.5 s, 0 more writes taken  not moved after 120 s, 3 more writes taken

A note.
`, out.String())
}

func TestJSON(t *testing.T) {
	var out strings.Builder
	require.NoError(t, sampleReport().writeJSON(&out))
	assert.JSONEq(t, `[
		{"name": "failover", "ours": 2, "kafka": 170, "ratio": 85},
		{"name": "assign", "ours": 6e6, "kafka": 5e5, "ratio": 12},
		{"name": "format", "ours": 25, "kafka": 5, "ratio": 0.2}]`, out.String())
}

func TestChartDrawsLeadsRightOfOneAndLossesLeft(t *testing.T) {
	var out strings.Builder
	sampleReport().writeChart(&out)
	type bar struct {
		X     float64 `xml:"x,attr"`
		Width float64 `xml:"width,attr"`
	}
	var svg struct {
		Bars []bar `xml:"g>rect"`
	}
	require.NoError(t, xml.Unmarshal([]byte(out.String()), &svg))
	// From 0.1x at 130 to 100x at 470.
	assert.Equal(t, []bar{{243.3, 218.7}, {243.3, 122.3}, {164.1, 79.2}}, svg.Bars)
}

func TestFigure(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.012345: "0.0123", 0.1: "0.100", 9.996: "10.0", 406: "406", 999.6: "1,000", 1234567: "1,230,000"} {
		assert.Equal(t, want, figure(v))
	}
}

func TestSidesTakeTurnsGoingFirst(t *testing.T) {
	var order []side
	for round := range 2 {
		got, err := alternate(t.Context(), round, func(s side) (string, error) { order = append(order, s); return s.String(), nil })
		require.NoError(t, err)
		assert.Equal(t, [sides]string{ours: "logdirs", kafka: "Kafka"}, got)
	}
	assert.Equal(t, []side{ours, kafka, kafka, ours}, order)
}

func TestIdleRoundsSpreadOverThePeriod(t *testing.T) {
	for round, want := range []time.Duration{4300, 300, 1300, 2300, 3300} {
		assert.Equal(t, want*time.Millisecond, untilPhase(6200*time.Millisecond, 5*time.Second, round, 5))
	}
}

// wrongDisk fails another directory than it is told to, which holds as many replicas.
type wrongDisk struct{ ourMachine }

func (m *wrongDisk) fail(lost place, collect bool) (outcome, error) {
	return m.ourMachine.fail(place{lost.broker, lost.dir + 1}, collect)
}

func TestEachResultIsCheckedAgainstThePlan(t *testing.T) {
	size := sizes{partitions: 10_000, warmUps: 3}
	require.NoError(t, machines{&ourMachine{}, &ourMachine{}}.warm(t.Context(), size))
	assert.ErrorContains(t, machines{&ourMachine{}, &wrongDisk{}}.warm(t.Context(), size), "Kafka: 38 changes gave state")
}

func TestRigReleasesEverythingAfterAFailure(t *testing.T) {
	var released []int
	err := withRig(func(r *rig) error {
		r.Cleanup(func() { released = append(released, 1) })
		r.Cleanup(func() { r.Errorf("stuck"); r.FailNow() })
		r.Cleanup(func() { released = append(released, 3) })
		return r.try(func() { r.Errorf("no %s", "loop device"); r.FailNow() })
	})
	assert.ErrorContains(t, err, "no loop device")
	assert.Equal(t, []int{3, 1}, released)
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--rows fence,speed": `no row is named "speed": choose from failover, memory,`,
		"--rounds 0":         "at least 1",
		"fence":              "name rows with --rows",
	} {
		assert.ErrorContains(t, run(t.Context(), sizes{}, strings.Fields(args), io.Discard, io.Discard), want)
	}
}
