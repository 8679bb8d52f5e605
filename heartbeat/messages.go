package heartbeat

import "github.com/logdirs/logdirs/dirid"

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
}

// Listener is an address that a broker advertises.
type Listener struct {
	Name     string
	Host     string
	Port     uint16
	Protocol Protocol
}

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
}

// Response is Kafka's BrokerHeartbeat response.
type Response struct {
	CaughtUp       bool
	Fenced         bool
	ShouldShutDown bool
}
