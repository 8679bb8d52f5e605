//go:build kafka

package differential

import (
	"reflect"
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// difference is a deliberate one. Its name is its row in docs/differences.md.
type difference struct {
	name string
	// risk tells from the step and the state before it whether it may happen.
	risk func(trial) bool
	// shows tells whether the two sides parted in the way that the docs say.
	shows func(trial) bool
	// opening leads up to a difference that random steps reach too seldom. Its last
	// step may show it.
	opening []step
}

// joining returns the steps that make brokers active, each with two directories.
func joining(brokers ...int32) (steps []step) {
	for _, id := range brokers {
		steps = append(steps, rejoining(id), beat{sender: sender{broker: id}})
	}
	return steps
}

func rejoining(id int32) register {
	return register{broker: id, incarnation: dirid.ID{1, byte(id)}, dirs: []dirid.ID{dirOf(id, 0), dirOf(id, 1)}}
}

// on makes a risk for one type of step.
func on[S step](risk func(trial, S) bool) func(trial) bool {
	return func(tr trial) bool {
		st, ok := tr.step.(S)
		return ok && risk(tr, st)
	}
}

// somePair makes a check that some partition passes on the two sides.
func somePair(test func(kafka, ours assignment.Partition) bool) func(trial) bool {
	return func(tr trial) bool {
		return tr.kafka.some(func(p assignment.Partition) bool { return test(p, tr.ours.Partitions[refOf(p)]) })
	}
}

// online reports whether a broker's replica would be online with these dirs.
func online(p assignment.Partition, broker int32, dirs []dirid.ID) bool {
	dir, _ := p.Dir(broker)
	return dir.Online(dirs)
}

// failing reports whether a heartbeat takes a replica offline that is or could be in sync.
func (s state) failing(st beat) bool {
	return s.some(func(p assignment.Partition) bool {
		dir, _ := p.Dir(st.broker)
		return candidate(p, st.broker) && slices.Contains(st.offline, dir) && slices.Contains(s.Brokers[st.broker].Dirs, dir)
	})
}

// again reports whether a registration comes from an active incarnation, and
// turns a replica online or offline that is or could be in sync.
func (s state) again(st register, toOnline bool) bool {
	b := s.Brokers[st.broker]
	return s.active(st.broker) && b.Incarnation == st.incarnation && s.some(func(p assignment.Partition) bool {
		return candidate(p, b.ID) && online(p, b.ID, b.Dirs) != toOnline && online(p, b.ID, st.dirs) == toOnline
	})
}

func subset(some, all []dirid.ID) bool {
	return len(some) > 0 && !slices.ContainsFunc(some, func(dir dirid.ID) bool { return !slices.Contains(all, dir) })
}

func moving(p assignment.Partition) bool { return len(p.Adding)+len(p.Removing) > 0 }

// repeated returns the partitions that a step names more than once.
func repeated(st step) (twice []ref) {
	var refs []ref
	switch st := st.(type) {
	case assign:
		refs = st.refs
	case alter:
		for _, p := range st.proposals {
			refs = append(refs, p.ref)
		}
	}
	for i, r := range refs {
		if slices.Contains(refs[:i], r) {
			twice = append(twice, r)
		}
	}
	return twice
}

var (
	onlyOursElects = somePair(func(kafka, ours assignment.Partition) bool {
		return kafka.Leader == assignment.NoLeader && ours.Leader != assignment.NoLeader
	})
	onlyKafkaElects = somePair(func(kafka, ours assignment.Partition) bool {
		return kafka.Leader != assignment.NoLeader && ours.Leader == assignment.NoLeader
	})
	kafkaCountsMore = somePair(func(kafka, ours assignment.Partition) bool { return kafka.PartitionEpoch > ours.PartitionEpoch })
)

var differences = slices.Concat(brokerDifferences, eligibilityDifferences)

var brokerDifferences = []difference{
	{
		name: "New replica on a broker with one directory",
		risk: func(tr trial) bool {
			var added []int32
			switch st := tr.step.(type) {
			case create:
				added = slices.Concat(st.replicas...)
			case grow:
				added = slices.Concat(st.replicas...)
			case reassign:
				added = slices.DeleteFunc(slices.Clone(st.replicas), func(id int32) bool {
					return slices.Contains(tr.before.Partitions[st.ref].Replicas, id)
				})
			}
			return slices.ContainsFunc(added, func(id int32) bool { return len(tr.before.Brokers[id].Dirs) == 1 })
		},
		shows: somePair(func(kafka, ours assignment.Partition) bool {
			return slices.Contains(ours.Dirs, dirid.Unknown) && !slices.Equal(kafka.Dirs, ours.Dirs) && slices.Equal(kafka.ISR, ours.ISR)
		}),
	},
	{
		name: "Unfencing and a failure in one heartbeat",
		risk: on(func(tr trial, st beat) bool {
			return tr.before.Brokers[st.broker].Fenced && !st.fence && !st.shutDown && !st.behind && tr.before.failing(st)
		}),
		shows: onlyKafkaElects,
	},
	{
		name: "Fencing or shutdown and a failure in one heartbeat",
		risk: on(func(tr trial, st beat) bool {
			return tr.before.active(st.broker) && (st.fence || st.shutDown) && tr.before.failing(st)
		}),
		shows: kafkaCountsMore,
	},
	{
		name: "The last directory fails",
		risk: on(func(tr trial, st beat) bool { return subset(tr.before.Brokers[st.broker].Dirs, st.offline) }),
		shows: on(func(tr trial, st beat) bool {
			ours := tr.ours.Brokers[st.broker]
			return ours.Fenced && ours.Dirs == nil && slices.Equal(tr.kafka.Brokers[st.broker].Dirs, tr.before.Brokers[st.broker].Dirs)
		}),
	},
	{
		name: "A directory fails whose ID another broker gave for its replica",
		opening: append(joining(0, 1), create{"topic0", [][]int32{{0, 1}}, 1},
			assign{sender: sender{broker: 1}, refs: []ref{first}, dirs: []dirid.ID{dirOf(0, 0)}}),
		risk: on(func(tr trial, st beat) bool {
			return tr.before.some(func(p assignment.Partition) bool {
				own, _ := p.Dir(st.broker)
				return p.InSync(st.broker) && slices.ContainsFunc(p.Dirs, func(dir dirid.ID) bool {
					return dir != own && slices.Contains(st.offline, dir) && slices.Contains(tr.before.Brokers[st.broker].Dirs, dir)
				})
			})
		}),
		shows: kafkaCountsMore,
	},
	{
		name: "Registering again without a directory",
		risk: on(func(tr trial, st register) bool { return tr.before.again(st, false) }),
		shows: on(func(tr trial, st register) bool {
			return somePair(func(kafka, ours assignment.Partition) bool { return kafka.InSync(st.broker) && !ours.InSync(st.broker) })(tr)
		}),
	},
	{
		name:  "Registering again with a directory that is back",
		risk:  on(func(tr trial, st register) bool { return tr.before.again(st, true) }),
		shows: onlyOursElects,
	},
	{
		name: "Registering again with cordoned directories",
		risk: on(func(tr trial, st register) bool {
			b := tr.before.Brokers[st.broker]
			return b.Incarnation == st.incarnation && b.CordonedDirs != nil
		}),
		shows: on(func(tr trial, st register) bool {
			return tr.kafka.Brokers[st.broker].CordonedDirs == nil && tr.ours.Brokers[st.broker].CordonedDirs != nil
		}),
	},
	{
		name: "A fenced broker restarts",
		risk: on(func(tr trial, st register) bool {
			b := tr.before.Brokers[st.broker]
			return b.Fenced && b.Incarnation != st.incarnation && tr.sessions[st.broker].heard
		}),
		shows: func(tr trial) bool { return tr.kafka.Code == errcode.DuplicateBrokerRegistration },
	},
	{
		name: "A registration changes while another broker shuts down",
		opening: append(joining(0, 1), create{"topic0", [][]int32{{0}}, 1}, beat{sender: sender{broker: 0}, shutDown: true},
			beat{sender: sender{broker: 1}, offline: []dirid.ID{dirOf(1, 0)}}),
		risk: on(func(tr trial, st beat) bool {
			for id, other := range tr.before.Brokers {
				if b := tr.before.Brokers[st.broker]; b.ShuttingDown && !b.Fenced && id != b.ID && tr.sessions[id].changed && !other.Fenced {
					return true
				}
			}
			return false
		}),
		shows: func(tr trial) bool { return tr.ours.Heartbeat.ShouldShutDown && !tr.kafka.Heartbeat.ShouldShutDown },
	},
	{
		name:    "Registering again during a controlled shutdown",
		opening: append(joining(0), create{"topic0", [][]int32{{0}}, 1}, beat{sender: sender{broker: 0}, shutDown: true}, rejoining(0)),
		risk:    on(func(tr trial, st beat) bool { return tr.sessions[st.broker].interrupted }),
		shows:   func(tr trial) bool { return tr.ours.Heartbeat != tr.kafka.Heartbeat },
	},
	{
		name: "Unfencing after a controlled shutdown",
		opening: append(joining(0), create{"topic0", [][]int32{{0}}, 1}, beat{sender: sender{broker: 0}, shutDown: true},
			beat{sender: sender{broker: 0}, shutDown: true}),
		risk: on(func(tr trial, st beat) bool {
			b := tr.before.Brokers[st.broker]
			return b.Fenced && b.ShuttingDown && !st.fence && !st.shutDown && !st.behind &&
				tr.before.some(func(p assignment.Partition) bool { return candidate(p, b.ID) })
		}),
		shows: onlyKafkaElects,
	},
	{
		name: "A replica that could lead is assigned to an online directory",
		risk: on(func(tr trial, st assign) bool {
			for i, r := range st.refs {
				p := tr.before.Partitions[r]
				if p.Leader == assignment.NoLeader && candidate(p, st.broker) && tr.before.active(st.broker) &&
					st.dirs[i].Online(tr.before.Brokers[st.broker].Dirs) {
					return true
				}
			}
			return false
		}),
		shows: onlyOursElects,
	},
	{
		name: "A leader adds an offline replica to the ISR",
		risk: on(func(tr trial, st alter) bool {
			return slices.ContainsFunc(st.proposals, func(p proposal) bool {
				return slices.ContainsFunc(p.isr, func(member sender) bool {
					return tr.before.active(member.broker) && !online(tr.before.Partitions[p.ref], member.broker, tr.before.Brokers[member.broker].Dirs)
				})
			})
		}),
		shows: func(tr trial) bool {
			for i, code := range tr.ours.Codes {
				if code == errcode.IneligibleReplica && (tr.kafka.Codes[i] == errcode.None || tr.kafka.Codes[i] == errcode.NewLeaderElected) {
					return true
				}
			}
			return false
		},
	},
	{
		name: "One partition twice in a request",
		risk: func(tr trial) bool { return repeated(tr.step) != nil },
		shows: func(tr trial) bool {
			return tr.kafka.Code == tr.ours.Code && !somePair(func(kafka, ours assignment.Partition) bool {
				return !reflect.DeepEqual(kafka, ours) && !slices.Contains(repeated(tr.step), refOf(kafka))
			})(tr)
		},
	},
	{
		name: "An unchanged ISR after an unclean election",
		opening: append(joining(0, 1), create{"topic0", [][]int32{{0, 1}}, 1}, beat{sender: sender{broker: 1}, fence: true},
			beat{sender: sender{broker: 0}, fence: true}, beat{sender: sender{broker: 1}}, elect{ref{"topic0", 0}, true}),
		risk: on(func(tr trial, st alter) bool {
			return slices.ContainsFunc(st.proposals, func(p proposal) bool { return tr.recovering[p.ref] && len(p.isr) == 1 })
		}),
		shows: kafkaCountsMore,
	},
	{
		name: "An election from outside the ISR finishes a reassignment",
		opening: append(joining(0, 1), create{"topic0", [][]int32{{0}}, 1}, reassign{ref{"topic0", 0}, []int32{1}},
			beat{sender: sender{broker: 0}, fence: true}),
		risk: changes(func(tr trial, old, next assignment.Partition) bool {
			return promoted(tr, old, next) && moving(old) && (!moving(next) || kafkaFinishes(next, next.ISR))
		}),
		shows: somePair(func(kafka, ours assignment.Partition) bool {
			return moving(kafka) && !moving(ours) && kafka.Leader == ours.Leader
		}),
	},
	{
		name: "A reassignment replaces one under way",
		risk: on(func(tr trial, st reassign) bool { return st.replicas != nil && moving(tr.before.Partitions[st.ref]) }),
		shows: somePair(func(kafka, ours assignment.Partition) bool {
			return !slices.Equal(kafka.Adding, ours.Adding) || !slices.Equal(kafka.Removing, ours.Removing) || !slices.Equal(kafka.Replicas, ours.Replicas)
		}),
	},
	{
		name: "A reassignment keeps a replica on a fully cordoned broker",
		risk: on(func(tr trial, st reassign) bool {
			return slices.ContainsFunc(st.replicas, func(id int32) bool {
				b := tr.before.Brokers[id]
				return subset(b.Dirs, b.CordonedDirs) && slices.Contains(tr.before.Partitions[st.ref].Replicas, id)
			})
		}),
		shows: func(tr trial) bool {
			return tr.kafka.Code == errcode.InvalidReplicaAssignment && tr.ours.Code == errcode.None
		},
	},
}
