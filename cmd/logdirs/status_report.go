package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/dirid"
)

// clusterStatus is what status prints, and its JSON.
type clusterStatus struct {
	Offset          int64               `json:"offset"`
	Controllers     []controllerStatus  `json:"controllers"`
	Brokers         []brokerStatus      `json:"brokers"`
	TopicIDs        map[string]dirid.ID `json:"topicIds"`
	Partitions      int                 `json:"partitions"`
	UnderReplicated int                 `json:"underReplicated"`
	// Halted says why the controller refuses every change, if it does.
	Halted string `json:"halted,omitempty"`
	// TopicMinimums has each topic's min.insync.replicas.
	TopicMinimums map[string]int `json:"topicMinIsr"`
	// BelowMinimum lists the partitions that have a leader and cannot commit.
	BelowMinimum []partitionStatus `json:"belowMinIsr"`
	Leaderless   []partitionStatus `json:"leaderless"`
	// FailedDirs lists the replicas of each offline directory.
	FailedDirs []failedDir `json:"offlineDirectories"`

	fromKafka bool
}

type controllerStatus struct {
	Address   string      `json:"address"`
	Role      quorum.Role `json:"role"`
	Reachable bool        `json:"reachable"`
	// Offset and Lag are null for a member that does not answer.
	Offset *int64 `json:"offset"`
	Lag    *int64 `json:"lag"`
}

type brokerStatus struct {
	ID          int32             `json:"id"`
	State       string            `json:"state"`
	Rack        string            `json:"rack"`
	Addresses   []string          `json:"addresses"`
	Directories []directoryStatus `json:"directories"`
}

type directoryStatus struct {
	ID       dirid.ID `json:"id"`
	State    string   `json:"state"`
	Replicas int      `json:"replicas"`
	Leaders  int      `json:"leaders"`
	GivenUp  int      `json:"givenUp"`
}

type partitionStatus struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Replicas  []int32 `json:"replicas"`
	ISR       []int32 `json:"isr"`
	MinISR    int32   `json:"minIsr"`
	Eligible  []int32 `json:"eligible"`
	LastKnown []int32 `json:"lastKnown"`
	// Cause says what a partition without a leader waits for.
	Cause string `json:"cause,omitempty"`
}

func describePartition(p assignment.Partition) partitionStatus {
	list := func(ids []int32) []int32 { return append([]int32{}, ids...) } // JSON gets [], not null.
	return partitionStatus{
		Topic: p.Topic, Partition: p.Index, Replicas: p.Replicas, MinISR: max(p.MinISR, 1),
		ISR: list(p.ISR), Eligible: list(p.Eligible), LastKnown: list(p.LastKnown),
	}
}

// registry holds the brokers' registrations by ID.
type registry map[int32]assignment.Broker

func registryOf(metadata assignment.Update) registry {
	r := registry{}
	for _, b := range metadata.Brokers {
		r[b.ID] = b
	}
	return r
}

const (
	stateActive = "active"
	stateOnline = "online"
)

func (r registry) brokerState(id int32) string {
	switch b, registered := r[id]; {
	case !registered:
		return "unregistered"
	case b.Fenced:
		return "fenced"
	case b.ShuttingDown:
		return "shutting down"
	}
	return stateActive
}

func (r registry) dirState(broker int32, dir dirid.ID) string {
	switch b := r[broker]; {
	case dir == dirid.Lost:
		return "lost"
	case dir.Reserved():
		return "unassigned"
	case !slices.Contains(b.Dirs, dir):
		return "offline"
	case slices.Contains(b.CordonedDirs, dir):
		return "cordoned"
	}
	return stateOnline
}

// locate returns the directory of a broker's replica, and whether the broker has
// given the replica up although that directory is online.
func (r registry) locate(p assignment.Partition, broker int32) (dir dirid.ID, givenUp bool) {
	dir, _ = p.Dir(broker)
	return r.resolve(broker, dir)
}

// resolve is locate for a replica that is recorded on dir.
func (r registry) resolve(broker int32, dir dirid.ID) (actual dirid.ID, givenUp bool) {
	if shadow := assignment.Shadow(dir); slices.Contains(r[broker].Dirs, shadow) && !slices.Contains(r[broker].Dirs, dir) {
		return shadow, true
	}
	return dir, false
}

// cause says what a partition without a leader waits for.
func (r registry) cause(p assignment.Partition) string {
	var causes []string
	for _, id := range p.ISR {
		causes = append(causes, r.obstacle(p, id, "the last in-sync copy"))
	}
	for _, id := range p.Eligible {
		causes = append(causes, r.obstacle(p, id, "an eligible copy"))
	}
	if len(causes) > 0 {
		return strings.Join(causes, "; ")
	}
	for _, id := range p.LastKnown {
		if obstacle := r.obstacle(p, id, "a last known copy"); obstacle != "" {
			causes = append(causes, obstacle)
		}
	}
	if len(causes) == 0 {
		causes = []string{"not all of them have reported how far they reach"}
	}
	return "no copy is known to be complete, so it waits for every last known one: " + strings.Join(causes, "; ")
}

// obstacle says what keeps a broker's copy from leading, or nothing if it is usable.
func (r registry) obstacle(p assignment.Partition, broker int32, which string) string {
	dir, givenUp := r.locate(p, broker)
	_, registered := r[broker]
	switch state := r.dirState(broker, dir); {
	case givenUp || state == "lost":
		return fmt.Sprintf("broker %d has lost or given up %s", broker, which)
	case registered && state == "offline":
		return fmt.Sprintf("%s is on broker %d, in the offline directory %s", which, broker, dir)
	case r.brokerState(broker) == stateActive:
		return ""
	}
	return fmt.Sprintf("%s is on broker %d, which is %s", which, broker, r.brokerState(broker))
}
