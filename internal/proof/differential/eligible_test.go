//go:build kafka

package differential

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// The two controllers write some equal states differently. These rows of the docs are
// not avoided but translated, so every comparison goes on to be exact.
const (
	lastMemberRow = "The last member of an ISR becomes unusable"
	lastKnownRow  = "A replica stops counting as complete"
)

// withEmptyISRs gives our state in Kafka's terms. Where we keep the last member of a
// leaderless ISR, Kafka lists it as eligible.
func (s state) withEmptyISRs() state {
	return s.withPartitions(func(_ ref, p *assignment.Partition) {
		if p.Leader == assignment.NoLeader {
			p.ISR, p.Eligible = nil, complete(*p)
		}
	})
}

// withLastKnown gives Kafka's state in our terms. Kafka's LastKnown has only the last
// leader. Ours must have every replica that Kafka has stopped treating as complete since
// the ISR fell below its minimum, unless the history was restarted by an unclean election.
func (s state) withLastKnown(before state, restarted func(ref) bool) state {
	return s.withPartitions(func(r ref, p *assignment.Partition) {
		p.LastKnown = nil
		if len(p.ISR) >= int(p.MinISR) || restarted(r) {
			return
		}
		old := before.Partitions[r]
		for _, id := range sorted(p.Replicas) {
			if candidate(old, id) && !slices.Contains(complete(*p), id) {
				p.LastKnown = append(p.LastKnown, id)
			}
		}
	})
}

// complete returns the brokers that are known to hold every committed record.
func complete(p assignment.Partition) []int32 { return sorted(slices.Concat(p.ISR, p.Eligible)) }

// candidate reports whether a broker could come to lead without an operator.
func candidate(p assignment.Partition, broker int32) bool {
	return slices.Contains(complete(p), broker) || slices.Contains(p.LastKnown, broker)
}

// usable reports whether a broker's replica may lead.
func (s state) usable(p assignment.Partition, broker int32) bool {
	return s.active(broker) && slices.Contains(p.Replicas, broker) && online(p, broker, s.Brokers[broker].Dirs)
}

// kafkasMinimum returns the minimum by which Kafka judges the next change to a partition.
func (s state) kafkasMinimum(p assignment.Partition) int {
	return min(s.minimum(p.Topic), len(s.Partitions[ref{p.Topic, 0}].Replicas))
}

// changes makes a risk from a test of one partition, before the step and as our
// controller would leave it. The test sees only partitions that the step changes.
func changes(test func(tr trial, old, next assignment.Partition) bool) func(trial) bool {
	return func(tr trial) bool {
		return tr.predict().some(func(next assignment.Partition) bool {
			old, existed := tr.before.Partitions[refOf(next)]
			return existed && old.PartitionEpoch != next.PartitionEpoch && test(tr, old, next)
		})
	}
}

// liveISR returns the ISR as Kafka has it.
func liveISR(p assignment.Partition) []int32 {
	if p.Leader == assignment.NoLeader {
		return nil
	}
	return p.ISR
}

// kafkaFinishes reports whether Kafka would finish a reassignment with this ISR.
func kafkaFinishes(p assignment.Partition, isr []int32) bool {
	kept := without(p.Replicas, p.Removing)
	behind := without(kept, isr)
	return moving(p) && without(p.Adding, isr) == nil && len(behind) < len(kept) && (len(p.Adding) >= len(p.Removing) || behind == nil)
}

// promoted reports whether a change elects a replica from outside Kafka's ISR.
func promoted(tr trial, old, next assignment.Partition) bool {
	_, altered := tr.step.(alter)
	return !altered && next.Leader != assignment.NoLeader && !slices.Contains(liveISR(old), next.Leader)
}

func fence(broker int32) step   { return beat{sender: sender{broker: broker}, fence: true} }
func unfence(broker int32) step { return beat{sender: sender{broker: broker}} }

func crash(broker int32) step {
	st := rejoining(broker)
	st.incarnation, st.unclean, st.timedOut = dirid.ID{2, byte(broker)}, true, true
	return st
}

var first = ref{"topic0", 0}

// twoInSync returns the steps that start four brokers and a topic with a minimum of 2.
func twoInSync(replicas [][]int32, then ...step) []step {
	return slices.Concat(joining(0, 1, 2, 3), []step{create{first.topic, replicas, 2}}, then)
}

// reporting returns a broker's report of its log's length, in a leader epoch of 1.
func reporting(broker int32, length int64) step {
	log := assignment.LogReport{State: assignment.LogAvailable, LeaderEpoch: 1, End: assignment.Position{Offset: length}}
	return assign{sender: sender{broker: broker}, refs: []ref{first}, dirs: []dirid.ID{dirid.Unknown}, log: log}
}

var onlyKafkaKeepsEligible = somePair(func(kafka, ours assignment.Partition) bool {
	demoted := without(kafka.Eligible, ours.Eligible)
	return demoted != nil && without(demoted, ours.LastKnown) == nil && kafka.Leader == ours.Leader
})

func onlyKafkaFails(tr trial) bool {
	return tr.kafka.Code == errcode.UnknownServerError && tr.ours.Code == errcode.None
}

var eligibilityDifferences = []difference{
	{
		name: "A topic is given no `min.insync.replicas`",
		risk: func(tr trial) bool {
			switch st := tr.step.(type) {
			case create:
				return st.minimum == 0
			case setMinimum:
				return st.minimum == 0
			}
			return false
		},
		shows: func(tr trial) bool {
			for name, kafka := range tr.kafka.Topics {
				if kafka.Settings == nil && tr.ours.Topics[name].Settings[controller.MinInSyncReplicas] != "" {
					return true
				}
			}
			return false
		},
	},
	{
		name:    "The minimum exceeds the number of replicas of some partitions",
		opening: twoInSync([][]int32{{0, 1}, {2, 3}}, reassign{first, []int32{0}}),
		risk: changes(func(tr trial, old, next assignment.Partition) bool {
			inSync := len(liveISR(next))
			if promoted(tr, old, next) {
				inSync = 0 // Kafka fills its list before the election.
			}
			left := without(slices.Concat(complete(old), old.LastKnown), slices.Concat(liveISR(next), without(old.Replicas, next.Replicas)))
			kafkaLists := inSync < tr.before.kafkasMinimum(old)
			return left != nil && kafkaLists != (len(liveISR(next)) < int(next.MinISR))
		}),
		shows: somePair(func(kafka, ours assignment.Partition) bool {
			return slices.Equal(kafka.ISR, ours.ISR) && (kafka.Eligible == nil) != (ours.Eligible == nil)
		}),
	},
	{
		name:    "A reassignment ends below the minimum",
		opening: twoInSync([][]int32{{0, 1}}),
		risk: changes(func(tr trial, old, next assignment.Partition) bool {
			return without(complete(old), next.Replicas) != nil && len(liveISR(next)) < tr.before.kafkasMinimum(old)
		}),
		shows: somePair(func(kafka, ours assignment.Partition) bool {
			return without(kafka.Eligible, kafka.Replicas) != nil && without(ours.Eligible, ours.Replicas) == nil
		}),
	},
	{
		name:    "An eligible replica is assigned to `LOST`",
		opening: twoInSync([][]int32{{0, 1}}),
		risk: changes(func(_ trial, old, next assignment.Partition) bool {
			return slices.ContainsFunc(without(next.LastKnown, old.LastKnown), func(id int32) bool {
				dir, _ := next.Dir(id)
				return dir == dirid.Lost
			})
		}),
		shows: onlyKafkaKeepsEligible,
	},
	{
		name:    "A broker is unregistered while it is or becomes eligible",
		opening: twoInSync([][]int32{{0, 1}}),
		risk: changes(func(tr trial, old, next assignment.Partition) bool {
			return slices.ContainsFunc(without(next.LastKnown, old.LastKnown), func(id int32) bool {
				_, registered := tr.predict().Brokers[id]
				return !registered
			})
		}),
		shows: onlyKafkaKeepsEligible,
	},
	{
		name:    "The last member of an ISR registers after it was unregistered",
		opening: twoInSync([][]int32{{0}}, unregister{0}),
		risk: on(func(tr trial, st register) bool {
			_, registered := tr.before.Brokers[st.broker]
			return !registered && !st.unclean && tr.before.some(func(p assignment.Partition) bool { return p.InSync(st.broker) })
		}),
		shows: on(func(tr trial, st register) bool {
			return somePair(func(kafka, ours assignment.Partition) bool {
				return slices.Equal(without(ours.Eligible, kafka.Eligible), []int32{st.broker})
			})(tr)
		}),
	},
	{
		name:    "No replica is in sync or eligible, and the last leader returns",
		opening: twoInSync([][]int32{{0, 1}}, fence(1), fence(0), crash(0), crash(1)),
		risk: func(tr trial) bool {
			next := tr.predict()
			return next.some(func(p assignment.Partition) bool {
				old := tr.before.Partitions[refOf(p)]
				last, known := tr.lastLeaders[refOf(p)]
				if _, asked := tr.step.(elect); asked || !known {
					return false
				}
				if p.Leader == assignment.NoLeader {
					return complete(p) == nil && next.usable(p, last)
				}
				return slices.Contains(old.LastKnown, p.Leader) && p.Leader != last
			})
		},
		shows: onlyKafkaElects,
	},
	{
		name: "Every last known replica has reported its log",
		opening: twoInSync([][]int32{{0, 1}}, fence(1), fence(0), crash(0), crash(1), reporting(0, 5), reporting(1, 9),
			unfence(1), unfence(0)),
		risk:  func(trial) bool { return false }, // Random steps carry no reports.
		shows: somePair(func(kafka, ours assignment.Partition) bool { return kafka.Leader == 0 && ours.Leader == 1 }),
	},
	{
		name: "An unclean election among replicas that have reported their logs",
		opening: twoInSync([][]int32{{0, 1, 2, 3}}, fence(1), fence(2), fence(3), fence(0), unfence(1), unfence(2),
			reporting(1, 5), reporting(2, 9), elect{first, true}),
		risk:  func(trial) bool { return false },
		shows: somePair(func(kafka, ours assignment.Partition) bool { return kafka.Leader == 1 && ours.Leader == 2 }),
	},
	{
		name:    "`min.insync.replicas` is set while replicas are eligible",
		opening: twoInSync([][]int32{{0, 1}}, fence(1), fence(0)),
		risk: on(func(tr trial, st setMinimum) bool {
			return tr.predict().some(func(p assignment.Partition) bool {
				old := tr.before.Partitions[refOf(p)]
				// If both empty the list of eligible replicas, both raise the epoch.
				bothClear := old.Eligible != nil && p.Eligible == nil && p.LastKnown == nil
				return p.Topic == st.topic && (p.Leader == assignment.NoLeader || len(old.Eligible)+len(old.LastKnown) > 0 && !bothClear)
			})
		}),
		shows: somePair(func(kafka, ours assignment.Partition) bool { return kafka.Eligible == nil && ours.Eligible != nil }),
	},
	{
		name: "A reassignment would leave fewer than the minimum in sync",
		opening: twoInSync([][]int32{{0, 1}}, fence(1), reassign{first, []int32{1, 2}},
			alter{sender{broker: 0}, []proposal{{ref: first, partitionEpoch: 2, isr: []sender{{broker: 0}, {broker: 2}}}}}),
		risk: func(tr trial) bool {
			return tr.predict().some(func(p assignment.Partition) bool { return kafkaFinishes(p, liveISR(p)) })
		},
		shows: somePair(func(kafka, ours assignment.Partition) bool { return !moving(kafka) && moving(ours) }),
	},
	{
		name: "A reassignment is cancelled while the ISR needs its new replicas",
		opening: twoInSync([][]int32{{0, 1}}, fence(1), reassign{first, []int32{0, 1, 2, 3}},
			alter{sender{broker: 0}, []proposal{{ref: first, partitionEpoch: 2, isr: []sender{{broker: 0}, {broker: 2}}}}}),
		risk: on(func(tr trial, st reassign) bool {
			p := tr.before.Partitions[st.ref]
			return st.replicas == nil && without(liveISR(p), p.Adding) != nil && moving(tr.predict().Partitions[st.ref])
		}),
		shows: func(tr trial) bool {
			return tr.kafka.Code == errcode.None && tr.ours.Code == errcode.InvalidReplicaAssignment
		},
	},
	{
		name:    "A partition without a leader is reassigned, or its reassignment cancelled",
		opening: twoInSync([][]int32{{0}}, reassign{first, []int32{1}}, fence(0)),
		risk: on(func(tr trial, st reassign) bool {
			old, next := tr.before.Partitions[st.ref], tr.predict().Partitions[st.ref]
			return old.Leader == assignment.NoLeader && !moving(next) && (moving(old) || len(old.Replicas) != len(next.Replicas))
		}),
		shows: somePair(func(kafka, ours assignment.Partition) bool {
			return kafka.Leader == assignment.NoLeader && moving(kafka) && !moving(ours)
		}),
	},
	{
		name: "A directory fails that held a partition which was deleted while it had no leader",
		opening: twoInSync([][]int32{{0}}, assign{sender: sender{broker: 0}, refs: []ref{first}, dirs: []dirid.ID{dirOf(0, 0)}},
			fence(0), remove{first.topic}, unfence(0), beat{sender: sender{broker: 0}, offline: []dirid.ID{dirOf(0, 0)}}),
		risk: on(func(tr trial, st beat) bool {
			return slices.ContainsFunc(st.offline, func(dir dirid.ID) bool {
				return slices.Contains(tr.orphans, dir) && slices.Contains(tr.before.Brokers[st.broker].Dirs, dir)
			})
		}),
		shows: onlyKafkaFails,
	},
	{
		name:    "A broker restarts uncleanly after a new minimum ended its eligibility in a topic that is now deleted",
		opening: twoInSync([][]int32{{0, 1}}, fence(1), setMinimum{first.topic, 1}, remove{first.topic}, crash(1)),
		risk: func(tr trial) bool {
			switch st := tr.step.(type) {
			case register:
				return st.unclean && slices.Contains(tr.cleared, st.broker)
			case unregister:
				return slices.Contains(tr.cleared, st.broker)
			}
			return false
		},
		shows: onlyKafkaFails,
	},
	{
		name:    "Partitions are added while the others differ in their number of replicas",
		opening: twoInSync([][]int32{{0}}, reassign{first, []int32{1}}),
		risk: on(func(tr trial, st grow) bool {
			return tr.before.some(func(p assignment.Partition) bool {
				return p.Topic == st.topic && len(p.Replicas) != tr.before.replicationFactor(st.topic)
			})
		}),
		shows: func(tr trial) bool {
			return tr.kafka.Code == errcode.InvalidReplicaAssignment && tr.ours.Code == errcode.None
		},
	},
}
