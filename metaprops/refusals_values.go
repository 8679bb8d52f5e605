package metaprops

import (
	_ "embed" // for the types
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/logdirs/logdirs/disk"
)

// types has a line for each of Kafka's settings that is a number, a truth value or a choice: its
// key, its type, and then its least and greatest value or its choices, as far as it has any.
//
//go:embed types.txt
var types string

// badValues finds the settings that are not of their type. The usual cause is a unit or a
// comment after a number.
func (c ServerConfig) badValues() (flaws []disk.Flaw) {
	for line := range strings.Lines(types) {
		fields := strings.Fields(line)
		if e, known := c.known(fields[0]); known {
			if want := e.wanted(fields[1], fields[2:]); want != "" {
				flaws = append(flaws, e.flaw("is %.40q: want %s", e.value, want))
			}
		}
	}
	return flaws
}

// wanted describes what the value should be, or returns "" if it is that.
func (e entry) wanted(kind string, limits []string) string {
	isForeign := func(item string) bool { return !slices.Contains(limits, item) }
	switch kind {
	case "BOOLEAN":
		if !strings.EqualFold(e.value, "true") && !strings.EqualFold(e.value, "false") {
			return "true or false"
		}
	case "STRING":
		if isForeign(e.value) {
			return "one of " + strings.Join(limits, ", ")
		}
	case "LIST":
		if slices.ContainsFunc(e.list(), isForeign) {
			return "some of " + strings.Join(limits, ", ")
		}
	default:
		return e.wantedNumber(kind, limits)
	}
	return ""
}

func (e entry) wantedNumber(kind string, limits []string) string {
	n, err := strconv.ParseFloat(e.value, 64)
	if bits, whole := map[string]int{"SHORT": 16, "INT": 32, "LONG": 64}[kind]; whole {
		if _, err := strconv.ParseInt(e.value, 10, bits); err != nil {
			return "a whole number that fits " + strconv.Itoa(bits) + " bits, and nothing else on the line"
		}
	} else if err != nil {
		return "a number, and nothing else on the line"
	}
	bounds := [2]float64{math.Inf(-1), math.Inf(1)}
	for i, limit := range limits {
		bounds[i], _ = strconv.ParseFloat(limit, 64) // The table holds only numbers here.
	}
	switch {
	case n < bounds[0]:
		return limits[0] + " or more"
	case n > bounds[1]:
		return limits[1] + " or less"
	}
	return ""
}

// valueConflicts finds the numbers that are wrong only beside another, or beside its default.
func (c ServerConfig) valueConflicts() (flaws []disk.Flaw) {
	number := func(key string, byDefault int64) int64 {
		if n, err := strconv.ParseInt(c.entries[key].value, 10, 64); err == nil {
			return n
		}
		return byDefault
	}
	const wait = "replica.fetch.wait.max.ms"
	for _, key := range []string{"replica.socket.timeout.ms", "replica.lag.time.max.ms"} {
		if number(key, 30000) < number(wait, 500) {
			flaws = append(flaws, c.setting(key).flaw("is less than %s: raise it", wait))
		}
	}
	const buffer, threads = "log.cleaner.dedupe.buffer.size", "log.cleaner.threads"
	if number(buffer, 128<<20)/max(number(threads, 1), 1) <= 1<<20 {
		flaws = append(flaws, c.setting(buffer).flaw("must be over 1 MiB for each of %s", threads))
	}
	if e := c.firstSet("log.retention.ms", c.firstSet("log.retention.minutes", "log.retention.hours").key); number(e.key, 1) == 0 {
		flaws = append(flaws, e.flaw("is 0: want 1 or more, or -1 for no limit"))
	}
	if number(keyBrokerID, 0) == -1 && number(keyNodeID, -1) >= 0 {
		flaws = append(flaws, c.entries[keyBrokerID].flaw("differs from %s: remove the line", keyNodeID))
	}
	return flaws
}
