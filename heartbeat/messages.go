package heartbeat

import (
	"net"
	"strconv"

	"github.com/logdirs/logdirs/dirid"
)

// Registration is Kafka's BrokerRegistration request. The answer is the
// broker's epoch.
type Registration struct {
	BrokerID  int32
	ClusterID string
	// Incarnation is drawn once per process. Registering again under the same
	// one keeps the epoch and replaces the directories.
	Incarnation dirid.ID
	// Dirs are the usable data directories. There is at least one.
	Dirs      []dirid.ID
	Listeners []Listener
	Rack      string
	// Unclean says that the broker may have lost records which its last process
	// reported as held, because that process did not sync them and did not stop
	// cleanly. Its replicas then no longer count as complete. It matters only in an
	// incarnation's first registration.
	Unclean bool `json:",omitzero"`
	// Since is the furthest point of the controller's history that the broker has acted on.
	// A controller whose history lacks it refuses with errcode.HistoryMismatch.
	Since Mark `json:",omitzero"`
}

// Listener is an address that a broker advertises.
type Listener struct {
	Name     string
	Host     string
	Port     uint16
	Protocol Protocol
}

// Addr returns the host and port, for [net.Dial] and [net.Listen].
func (l Listener) Addr() string { return net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port))) }

// Protocol is a listener's security protocol.
type Protocol int16

// The protocols have Kafka's numbers.
const (
	Plaintext Protocol = iota
	SSL
	SASLPlaintext
	SASLSSL
)

// Request is Kafka's BrokerHeartbeat request.
type Request struct {
	BrokerID    int32
	BrokerEpoch int64
	// MetadataOffset is the last offset that the broker applied, or -1.
	MetadataOffset int64
	WantFence      bool
	WantShutDown   bool
	// OfflineDirs lists every offline directory, reported before or not.
	OfflineDirs []dirid.ID
	// CordonedDirs lists every directory that takes no new replicas.
	CordonedDirs []dirid.ID
	// Since is as in [Registration].
	Since Mark `json:",omitzero"`
}

// Response is Kafka's BrokerHeartbeat response.
type Response struct {
	CaughtUp       bool
	Fenced         bool
	ShouldShutDown bool
	// Offset is that of the controller's last record, or zero if it does not say. It shows a
	// broker whose metadata has stopped coming.
	Offset int64 `json:",omitzero"`
}
