package sim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/core"
)

// Timeouts are a cluster's settings of time, named as in logdirs.Config. Zero means the
// default. Each is from 1 s to 2 minutes, but the heartbeat interval may be as short as 100 ms.
type Timeouts struct {
	// BrokerHeartbeatInterval is 2 s by default, and must be less than BrokerSessionTimeout,
	// which is 9 s.
	BrokerHeartbeatInterval, BrokerSessionTimeout time.Duration
	// LogDirFailureTimeout is 30 s by default.
	LogDirFailureTimeout time.Duration
	// ReplicaLagTimeMax is 3 s by default: a tenth of a real broker's, to fit more into a run.
	ReplicaLagTimeMax time.Duration
	// StallTimeout is 10 s by default.
	StallTimeout time.Duration
}

// maxTimeout leaves room for several timeouts in a row within the patience of heal.
const maxTimeout = 2 * time.Minute

// timeoutSetting is one of the [Timeouts], with its word on a scenario's cluster line.
type timeoutSetting struct {
	word            string
	value           *time.Duration
	least, standard time.Duration
}

func (t *Timeouts) settings() []timeoutSetting {
	return []timeoutSetting{
		{"heartbeat-interval", &t.BrokerHeartbeatInterval, 100 * time.Millisecond, heartbeat.DefaultInterval},
		{"session-timeout", &t.BrokerSessionTimeout, time.Second, heartbeat.DefaultSessionTimeout},
		{"failure-timeout", &t.LogDirFailureTimeout, time.Second, failure.DefaultTimeout},
		{"lag-time", &t.ReplicaLagTimeMax, time.Second, 3 * time.Second},
		{"stall-timeout", &t.StallTimeout, time.Second, core.DefaultStallTimeout},
	}
}

func (s timeoutSetting) check() error {
	if *s.value < s.least || *s.value > maxTimeout {
		return errors.Errorf("%s is a duration from %s to %s, such as %s", s.word, s.least, maxTimeout, s.standard)
	}
	return nil
}

func (t Timeouts) withDefaults() Timeouts {
	for _, s := range t.settings() {
		*s.value = cmp.Or(*s.value, s.standard)
	}
	return t
}

func (t Timeouts) validate() error {
	t = t.withDefaults()
	for _, s := range t.settings() {
		if err := s.check(); err != nil {
			return err
		}
	}
	if t.BrokerHeartbeatInterval >= t.BrokerSessionTimeout {
		return errors.Errorf("heartbeat-interval (%s) must be less than session-timeout (%s)", t.BrokerHeartbeatInterval, t.BrokerSessionTimeout)
	}
	return nil
}

// parseWord takes a word of the cluster line that is none of the others.
func (t *Timeouts) parseWord(key, value string) error {
	for _, s := range t.settings() {
		if s.word == key {
			*s.value, _ = time.ParseDuration(value) // What is no duration gives zero, which is out of range.
			return s.check()
		}
	}
	return errNoCluster
}

// words returns the part of the cluster line that sets them.
func (t Timeouts) words() string {
	var text string
	for _, s := range t.settings() {
		if *s.value != 0 {
			text += fmt.Sprintf(" %s=%s", s.word, *s.value)
		}
	}
	return text
}

// request is how long a broker waits for the controller's answer, as a Node does.
func (t Timeouts) request() time.Duration { return t.BrokerSessionTimeout / 2 }

// registration outlasts the session of a broker's last process, which must end first.
func (t Timeouts) registration() time.Duration {
	return max(core.DefaultRegistrationTimeout, 2*t.BrokerSessionTimeout)
}

// noticeStuck is how long a broker that probes may take to notice a stuck operation, with a
// little slack for the probe's own latency.
func (t Timeouts) noticeStuck() time.Duration {
	return t.StallTimeout + max(t.StallTimeout/10, time.Second) + 50*time.Millisecond
}

// Timeouts returns the cluster's, with the defaults filled in.
func (p *Process) Timeouts() Timeouts { return p.cluster.timeouts }

// Timeouts returns the cluster's, with the defaults filled in.
func (l *MetadataLog) Timeouts() Timeouts { return l.cluster.timeouts }
