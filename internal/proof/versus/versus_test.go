package main

import (
	"encoding/xml"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// sampleReport has a lead in a time, a lead in a rate, and a loss.
func sampleReport() *report {
	r := &report{}
	for _, each := range []row{
		{metric: failover, samples: [sides][]float64{{2, 1, 100, 2}, {170, 150, 190, 170}}},
		{metric: assign, samples: [sides][]float64{{4e6, 5e6, 7e6, 9e6}, {4e5, 5e5, 5e5, 6e5}}},
		{metric: format, samples: [sides][]float64{{30, 10, 20, 90}, {5, 5, 5}}},
		{metric: create, samples: [sides][]float64{ours: {7}}},
	} {
		for s, values := range each.samples {
			for _, v := range values {
				r.add(each.metric, side(s), v)
			}
		}
	}
	return r
}

func TestTable(t *testing.T) {
	var out strings.Builder
	writeHeading(&out)
	for _, r := range sampleReport().results {
		r.write(&out)
	}
	assert.Equal(t, "Medians: "+setting()+`

Name                 logdirs           Range                   Rounds  Kafka             Range                   Rounds  Ratio
failover             2.00 ms           1.00 to 100             4       170 ms            150 to 190              4       85.0x
assign               6,000,000 /s      4,000,000 to 9,000,000  4       500,000 /s        400,000 to 600,000      4       12.0x
format               25.0 ms           10.0 to 90.0            4       5.00 ms           5.00 to 5.00            3       0.200x
create               7.00 ms           7.00 to 7.00            1       -                 -                       0       -
`, out.String())
}

func TestASideThatIsGivenUpOnPlaysNoMore(t *testing.T) {
	b := &bench{sizes: sizes{patience: time.Minute}, rows: []string{pauseHung.name}, log: io.Discard}
	for round := range 3 {
		require.NoError(t, b.timeTurns(t.Context(), pauseHung, round, func(s side) (time.Duration, error) {
			return [sides]time.Duration{ours: time.Second, kafka: time.Minute}[s], nil
		}))
	}
	assert.Equal(t, []row{{pauseHung, [sides][]float64{{1000, 1000, 1000}, {60_000}}, [sides]bool{kafka: true}}}, b.results)
}

func TestLongestGapIsThatOfTheWorstPartition(t *testing.T) {
	acks := map[int32][]ack{
		0: {{came: 0}, {came: 50}, {came: 60}, {came: 70}, {came: 80}, {came: 90}},
		1: {{came: 45}, {came: 55}, {came: 85}, {came: 500}},
	}
	assert.EqualValues(t, 30, longestGap(acks, 58, 100), "a gap that ended before the fault does not count")
	assert.EqualValues(t, 115, longestGap(acks, 58, 200), "one that is open at the end does")
}

func TestLatencyCountsFromWhenARecordWasDue(t *testing.T) {
	acks := map[int32][]ack{0: {{due: 5, came: 9000}, {due: 210, came: 9000}}}
	for i := range time.Duration(200) {
		acks[1] = append(acks[1], ack{due: 10 + i, came: 11 + 2*i})
	}
	assert.EqualValues(t, 198, latency99(acks, 10, 210))
}

func TestReadingBackFindsALostRecord(t *testing.T) {
	read := func(serials ...int) (unread, error) {
		left := unread{3: {{serial: 1, offset: 0}, {serial: 2, offset: 2}}}
		for offset, serial := range serials {
			if serial == 0 {
				continue
			}
			if err := left.strike(&kgo.Record{Partition: 3, Offset: int64(offset), Value: value(serial, smallRecord)}, smallRecord); err != nil {
				return left, err
			}
		}
		return left, nil
	}
	left, err := read(1, 2, 2, 3)
	require.NoError(t, err, "a record may be stored twice")
	assert.Empty(t, left)
	left, err = read(1, 2)
	require.NoError(t, err)
	assert.Len(t, left[3], 1, "the log ends too soon")
	_, err = read(1, 2, 3)
	assert.ErrorContains(t, err, "acknowledged at offset 2", "another record has its place")
	_, err = read(1, 2, 0, 2)
	assert.ErrorContains(t, err, "acknowledged at offset 2", "its offset is skipped")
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
	// From 0.1x at 150 to 100x at 470.
	assert.Equal(t, []bar{{256.7, 205.8}, {256.7, 115.1}, {182.1, 74.6}}, svg.Bars)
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
		"--rounds -1":        "must not be negative",
		"--side both":        `no side is named "both"`,
		"fence":              "name rows with --rows",
	} {
		assert.ErrorContains(t, run(t.Context(), sizes{}, strings.Fields(args), io.Discard, io.Discard), want)
	}
}
