package controller

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// MinInSyncReplicas names the one topic setting on which the controller acts. It
// only stores the others, for the brokers to read.
const MinInSyncReplicas = "min.insync.replicas"

// Settings beyond these limits are refused.
const (
	// MaxSettings is the most settings of a topic.
	MaxSettings = 256
	// MaxSettingsSize is the most bytes in the names and values of a topic's settings.
	MaxSettingsSize = 64 << 10
	// MaxClusterSettingsSize is the same for all topics together.
	MaxClusterSettingsSize = 256 << 20
)

// SettingsChange changes some settings of a topic and leaves the others alone.
type SettingsChange struct {
	Topic string
	Set   map[string]string `json:",omitzero"`
	// Remove names settings to take away. Removing [MinInSyncReplicas] sets it to
	// what a new topic would get.
	Remove []string `json:",omitzero"`
}

// AlterTopicSettings decides to change a topic's settings, all of them or none.
func (c *Controller) AlterTopicSettings(change SettingsChange) Decision {
	id, err := c.topicNamed(change.Topic)
	if err != nil {
		return refuse(err)
	}
	if err := c.needFormat2("changing a topic's settings"); err != nil {
		return refuse(err)
	}
	if err := change.check(); err != nil {
		return refuse(errors.WithMessagef(err, "topic %s", change.Topic))
	}
	return c.propose(&configureOp{id: id, set: change.Set, remove: change.Remove})
}

func (change SettingsChange) check() error {
	if len(change.Remove) > MaxSettings {
		return errors.WithMessagef(errcode.InvalidConfig, "%d settings to remove, and the limit is %d", len(change.Remove), MaxSettings)
	}
	for _, name := range change.Remove {
		if _, both := change.Set[name]; both {
			return errors.WithMessagef(errcode.InvalidRequest, "%.300q is both set and removed", name)
		}
	}
	return checkSettings(change.Set)
}

type configureOp struct {
	id     dirid.ID
	set    map[string]string
	remove []string
}

func (op *configureOp) apply(c *Controller) Result {
	at := c.topicAt(op.id)
	if at < 0 {
		return refusal(errcode.UnknownTopicID, "no topic has ID %s", op.id)
	}
	t := &c.topics[at]
	next := map[string]string{}
	maps.Copy(next, t.settings)
	for _, name := range op.remove {
		delete(next, name)
	}
	maps.Copy(next, op.set)
	if slices.Contains(op.remove, MinInSyncReplicas) {
		next = withDefaults(next, c.replicationFactor(t))
	}
	if err := c.checkStorable(next, t.settings); err != nil {
		return Result{Err: errors.WithMessagef(err, "topic %s", t.name)}
	}
	if maps.Equal(next, t.settings) {
		return Result{}
	}
	minimum := t.minISR()
	c.putSettings(t, next)
	c.changes.Topics = append(c.changes.Topics, t.id)
	if t.minISR() != minimum {
		for _, slot := range t.slots {
			c.followMinimum(slot)
		}
	}
	return Result{}
}

// followMinimum follows a change to a topic's minimum. A lower one can empty the
// lists of eligible and last known replicas, and let a reassignment finish.
//
// A higher one needs no care. A leader that has not heard of it commits only what
// its whole ISR has, and cannot see a replica leave that without hearing of it.
func (c *Controller) followMinimum(slot int32) {
	p := &c.partitions[slot]
	old := p.minISR
	c.capMinimum(p)
	if p.minISR != old {
		c.touch(slot)
	}
	leader := c.leaderOf(p)
	finished, dropped := c.finishReassignment(slot)
	if changed, _ := c.settle(slot); changed || finished {
		c.bump(slot, dropped || c.leaderOf(p) != leader)
	}
}

// minISR returns the topic's setting, or 1 for a topic from format 1, which has none.
func (t *topic) minISR() int {
	n, _ := strconv.Atoi(t.settings[MinInSyncReplicas])
	return max(n, 1)
}

// capMinimum works out a partition's minimum from its topic and its replicas.
func (r *rows) capMinimum(p *partition) {
	established := countFunc(r.replicasOf(p), func(rep replica) bool { return !rep.adding })
	p.minISR = uint8(min(r.topics[p.topic].minISR(), max(established, 1)))
}

// withDefaults returns settings, or a copy with the minimum that they lack.
func withDefaults(settings map[string]string, replicationFactor int) map[string]string {
	if _, given := settings[MinInSyncReplicas]; given {
		return settings
	}
	whole := map[string]string{MinInSyncReplicas: "1"}
	if replicationFactor >= 3 {
		whole[MinInSyncReplicas] = "2"
	}
	maps.Copy(whole, settings)
	return whole
}

// putSettings gives a topic a map that nobody will modify. Topics that have only a
// default minimum share one, since a map is larger than all else that a topic keeps.
func (t *table) putSettings(to *topic, settings map[string]string) {
	t.settingsSize += sizeOf(settings) - sizeOf(to.settings)
	switch minimum := settings[MinInSyncReplicas]; {
	case len(settings) == 0:
		settings = nil
	case len(settings) == 1 && (minimum == "1" || minimum == "2"):
		if t.defaultSettings[minimum] == nil {
			t.defaultSettings[minimum] = settings
		}
		settings = t.defaultSettings[minimum]
	}
	to.settings = settings
}

func sizeOf(settings map[string]string) (size int) {
	for name, value := range settings {
		size += len(name) + len(value)
	}
	return size
}

// checkStorable is the part of the checks that applying repeats, on the settings
// that are to replace old. It is therefore fixed by the format.
func (t *table) checkStorable(settings, old map[string]string) error {
	if err := checkSize(settings); err != nil {
		return err
	}
	if t.settingsSize+sizeOf(settings)-sizeOf(old) > MaxClusterSettingsSize {
		return errors.WithMessagef(errcode.PolicyViolation, "the settings of all topics would exceed %d bytes", MaxClusterSettingsSize)
	}
	if value, given := settings[MinInSyncReplicas]; given {
		return checkValue(MinInSyncReplicas, value)
	}
	return nil
}

func checkSize(settings map[string]string) error {
	if len(settings) > MaxSettings {
		return errors.WithMessagef(errcode.InvalidConfig, "%d settings, and the limit is %d", len(settings), MaxSettings)
	}
	if size := sizeOf(settings); size > MaxSettingsSize {
		return errors.WithMessagef(errcode.InvalidConfig, "the settings take %d bytes, and the limit is %d", size, MaxSettingsSize)
	}
	return nil
}

// checkSettings checks what an operator has given. Only deciding calls it, so a
// later version can know more names without a new format.
func checkSettings(settings map[string]string) error {
	if err := checkSize(settings); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !legalName(name) {
			return errors.WithMessagef(errcode.InvalidConfig, "setting %.300q: "+nameRule, name)
		}
		if err := checkValue(name, settings[name]); err != nil {
			return err
		}
	}
	return nil
}

func checkValue(name, value string) error {
	rule, known := settingRules[name]
	if !known {
		rule = settingRule{"UTF-8 text", utf8.ValidString}
	}
	if !rule.accepts(value) {
		return errors.WithMessagef(errcode.InvalidConfig, "%s is %.100q, want %s", name, value, rule.want)
	}
	return nil
}

type settingRule struct {
	want    string
	accepts func(value string) bool
}

// settingRules has the types and ranges of Kafka's topic settings.
var settingRules = map[string]settingRule{
	MinInSyncReplicas:                 between(1, math.MaxInt32),
	"cleanup.policy":                  listOf("compact", "delete"),
	"compression.type":                oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
	"delete.retention.ms":             between(0, math.MaxInt64),
	"file.delete.delay.ms":            between(0, math.MaxInt64),
	"flush.messages":                  between(1, math.MaxInt64),
	"flush.ms":                        between(0, math.MaxInt64),
	"index.interval.bytes":            between(0, math.MaxInt32),
	"local.retention.bytes":           between(-2, math.MaxInt64),
	"local.retention.ms":              between(-2, math.MaxInt64),
	"max.compaction.lag.ms":           between(1, math.MaxInt64),
	"max.message.bytes":               between(0, math.MaxInt32),
	"message.timestamp.after.max.ms":  between(0, math.MaxInt64),
	"message.timestamp.before.max.ms": between(0, math.MaxInt64),
	"message.timestamp.type":          oneOf("CreateTime", "LogAppendTime"),
	"min.cleanable.dirty.ratio":       {"a number from 0 to 1", isRatio},
	"min.compaction.lag.ms":           between(0, math.MaxInt64),
	"preallocate":                     {"true or false", isBoolean},
	"remote.storage.enable":           {"true or false", isBoolean},
	"retention.bytes":                 between(math.MinInt64, math.MaxInt64),
	"retention.ms":                    between(-1, math.MaxInt64),
	"segment.bytes":                   between(1<<20, math.MaxInt32),
	"segment.index.bytes":             between(4, math.MaxInt32),
	"segment.jitter.ms":               between(0, math.MaxInt64),
	"segment.ms":                      between(1, math.MaxInt64),
	"unclean.leader.election.enable": {
		"false, since only an operator starts an unclean election", func(value string) bool { return strings.EqualFold(value, "false") },
	},
}

func between(least, most int64) settingRule {
	want := "a whole number from " + strconv.FormatInt(least, 10) + " to " + strconv.FormatInt(most, 10)
	return settingRule{want, func(value string) bool {
		n, err := strconv.ParseInt(value, 10, 64)
		return err == nil && least <= n && n <= most
	}}
}

func oneOf(choices ...string) settingRule {
	return settingRule{"one of " + strings.Join(choices, ", "), func(value string) bool { return slices.Contains(choices, value) }}
}

func listOf(choices ...string) settingRule {
	return settingRule{"a list of " + strings.Join(choices, " and ") + ", with commas", func(value string) bool {
		unknown := func(item string) bool { return !slices.Contains(choices, strings.TrimSpace(item)) }
		return value == "" || !slices.ContainsFunc(strings.Split(value, ","), unknown)
	}}
}

func isRatio(value string) bool {
	x, err := strconv.ParseFloat(value, 64)
	return err == nil && x >= 0 && x <= 1
}

func isBoolean(value string) bool {
	return strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
}
