//go:build kafka && linux

package compattest

import (
	"sync"
	"testing"

	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

type scenario struct {
	name string
	run  func(*testing.T, *cluster)
}

// TestGuaranteesUnderKafkasController runs nodes against a controller with
// Kafka's default settings, which include eligible leader replicas.
func TestGuaranteesUnderKafkasController(t *testing.T) {
	if !kafkatest.AtLeast(4, 1) {
		t.Skip("eligible leader replicas are on by default from Kafka 4.1") //nolint:forbidigo // Only KAFKA_VERSION selects an older one.
	}
	// The scenarios mostly wait for Kafka's timeouts, so all run at once, whatever
	// -parallel says.
	var running sync.WaitGroup
	defer running.Wait()
	shared := newCluster(t, kafkatest.Options{})
	for _, s := range []scenario{
		{"a directory fails before its replica is recorded", failureBeforeRecording},
		{"untracked replicas are on a disk that is dead at start-up", untrackedOnADeadDisk},
		{"a directory fails while its node is fenced", failureWhileFenced},
		{"every directory stalls and one returns", everyDirectoryStalls},
		{"a late heartbeat names a directory that has returned", lateHeartbeat},
		{"one directory fails while another returns", failureDuringRegistration},
		{"a replica is added by a reassignment", addedByReassignment},
		{"the last in-sync copy restarts on a blank disk", func(t *testing.T, c *cluster) { lastCopyOnABlankDisk(t, c, true) }},
		{"the last known leader restarts on a blank disk", func(t *testing.T, c *cluster) { lastCopyOnABlankDisk(t, c, false) }},
		{"a sole copy is deleted by hand", func(t *testing.T, c *cluster) { soleCopyDeleted(t, c, true) }},
		{"the last known leader's copy is deleted by hand", func(t *testing.T, c *cluster) { soleCopyDeleted(t, c, false) }},
		{"an eligible replica restarts while it is being filled", restartDuringRefill},
		{"a node does not vouch for a Kafka broker before it", takeOverFromKafka},
		{"every copy is lost", everyCopyLost},
		{"a replica is moved by hand to a disk that then dies", movedToADeadDisk},
		{"an outdated copy is on a repaired disk", outdatedCopyOnARepairedDisk},
		{"the source of a move fails after the target is recorded", moveSourceFails},
		{"a node crashes after the target of a move is recorded", moveCrashes},
		{"all replicas fill at once", allReplicasFill},
		{"one write stays stuck", stuckWrite},
		{"the watchdog stops a leader that cannot report", watchdogFires},
		{"a disk is replaced live", liveReplacement},
		{"the leader dies during a live replacement", leaderDiesDuringReplacement},
		{"an expansion lands while an eligible replica is rebuilt", expansionOfAnEligibleReplica},
		{"an expansion lands just before a rebuilt replica is recorded", expansionBeforeTheReport},
		{"only an eligible replica survives, and it has restarted", restartedEligibleReplica},
		{"a late assignment lands after its successor", lateAssignment},
		{"Kafka accepts a late proposal after it refused the repeat", proposalAfterItsRefusal},
		{"a removed replica stays eligible", removedReplicaStaysEligible},
		{"nothing is written below the minimum", belowTheMinimum},
		{"unsynced records outlive two clean stops and a power cut", cleanStopsAndAPowerCut},
	} {
		running.Go(func() { t.Run(s.name, func(t *testing.T) { s.run(t, shared) }) })
	}
	// Whenever any broker is unfenced, Kafka holds an election for every partition
	// without a leader. These need a cluster where nobody else does that for them.
	running.Go(func() {
		t.Run("alone", func(t *testing.T) {
			own := newCluster(t, kafkatest.Options{})
			for _, s := range []scenario{
				{"a report lands after the unfencing", reportAfterUnfencing},
				{"a sole copy returns while running", soleCopyReturns},
				{"a loss is accepted", lossAccepted},
			} {
				t.Run(s.name, func(t *testing.T) { s.run(t, own) })
			}
		})
	})
	running.Go(func() {
		t.Run("storage stalls under the brokers and the controller", func(t *testing.T) {
			everythingStalls(t, newCluster(t, kafkatest.Options{}))
		})
	})
}
