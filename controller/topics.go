package controller

import (
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// Topic describes a topic to create, by counts or by Replicas.
type Topic struct {
	// ID must be new to the cluster, deleted topics included. Draw it with
	// [dirid.NewV4].
	ID   dirid.ID
	Name string
	// Partitions and ReplicationFactor have the controller spread the replicas
	// over brokers and racks.
	Partitions, ReplicationFactor int
	// Replicas lists each partition's brokers instead, the preferred leader first.
	Replicas [][]int32
	// Settings are under Kafka's names. Unless they give [MinInSyncReplicas], it
	// is set to 2 for three or more replicas, and otherwise to 1.
	Settings map[string]string `json:",omitzero"`
}

// CreateTopic decides to create a topic. Every replica starts on
// [dirid.Unknown], and those on active brokers start in sync.
func (c *Controller) CreateTopic(t Topic) Decision {
	err := checkSettings(t.Settings)
	if err == nil && len(t.Settings) > 0 {
		err = c.needFormat2("a topic with settings")
	}
	if err != nil {
		return refuse(errors.WithMessagef(err, "create topic %.300q", t.Name))
	}
	op := createOp(t)
	op.Settings = withDefaults(t.Settings, op.factor()) // Format 1 leaves them out.
	return c.propose(&op)
}

// Growth asks for a topic to have more partitions.
type Growth struct {
	Topic string
	// Total is the number of partitions afterwards, so a repeated request adds none.
	Total int
	// Replicas lists the brokers of each new partition. Without it, the controller
	// spreads them.
	Replicas [][]int32 `json:",omitzero"`
}

// CreatePartitions decides to add partitions to a topic. They get as many replicas
// as its first partition has, or will have after its reassignment.
func (c *Controller) CreatePartitions(g Growth) Decision {
	id, err := c.topicNamed(g.Topic)
	if err == nil {
		err = c.needFormat2("adding partitions")
	}
	if err != nil {
		return refuse(err)
	}
	return c.propose(&growOp{id: id, total: g.Total, replicas: g.Replicas})
}

// DeleteTopic decides to delete a topic. [Controller.TopicID] finds its ID.
func (c *Controller) DeleteTopic(id dirid.ID) Decision { return c.propose(&deleteOp{id}) }

// TopicID returns the ID of the topic with this name, if there is one.
func (c *Controller) TopicID(name string) (dirid.ID, bool) {
	at, ok := c.topicByName[collisionName(name)]
	if !ok || c.topics[at].name != name {
		return dirid.ID{}, false
	}
	return c.topics[at].id, true
}

func (c *Controller) topicNamed(name string) (dirid.ID, error) {
	id, ok := c.TopicID(name)
	if !ok {
		return id, errors.WithMessagef(errcode.UnknownTopicOrPartition, "no topic is named %.300q", name)
	}
	return id, nil
}

func (r *rows) replicationFactor(t *topic) int { return r.factorOf(t.slots[0]) }

// factorOf returns how many replicas a partition has, or will after its reassignment.
func (r *rows) factorOf(slot int32) int {
	return countFunc(r.replicasOf(&r.partitions[slot]), func(rep replica) bool { return !rep.removing })
}

const nameRule = "a name is 1 to 249 ASCII letters, digits, '.', '_' and '-'"

func legalName(name string) bool {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	return name != "" && len(name) <= 249 && !strings.ContainsFunc(name, illegal)
}

func (t *table) checkNewTopic(id dirid.ID, name string, settings map[string]string) error {
	switch {
	case !legalName(name):
		return errors.WithMessage(errcode.InvalidTopic, nameRule)
	case name == "." || name == "..":
		return errors.WithMessage(errcode.InvalidTopic, "the name is reserved")
	case name == "__cluster_metadata":
		return errors.WithMessage(errcode.InvalidRequest, "the name is reserved")
	}
	if at, taken := t.topicByName[collisionName(name)]; taken {
		if other := t.topics[at].name; other != name {
			return errors.WithMessagef(errcode.InvalidTopic, "it differs from topic %q only in '.' and '_'", other)
		}
		return errcode.TopicAlreadyExists
	}
	if _, taken := t.topicByID[id]; taken || id.Reserved() {
		return errors.WithMessagef(errcode.InvalidRequest, "ID %s is reserved or in use", id)
	}
	return t.checkStorable(settings, nil)
}

// layout gives the brokers of the nth new partition. A list is valid until the
// next is asked for.
type layout func(n int) []int32

// layOut checks a request for count partitions of factor replicas each, the first
// of which gets the index first. They go on the given lists, if there are any.
func (c *Controller) layOut(first, count, factor int, lists [][]int32) (layout, error) {
	switch {
	case count > MaxPartitions-c.partitionCount():
		return nil, errors.WithMessagef(errcode.PolicyViolation, "the cluster would exceed %d partitions", MaxPartitions)
	case len(lists) > 0:
		return func(n int) []int32 { return lists[n] }, c.checkLists(first, factor, lists)
	case factor < 1 || factor > MaxReplicas:
		return nil, errors.WithMessagef(errcode.InvalidReplicationFactor, "%d replicas, want 1 to %d", factor, MaxReplicas)
	case count < 1:
		return nil, errors.WithMessagef(errcode.InvalidPartitions, "%d partitions, want at least 1", count)
	}
	return c.spread(factor)
}

func (c *Controller) checkLists(first, factor int, lists [][]int32) error {
	for n, brokers := range lists {
		err := c.checkReplicas(brokers, nil)
		switch {
		case err != nil:
		case len(brokers) != factor:
			err = errors.WithMessagef(errcode.InvalidReplicaAssignment, "%d replicas, and partition 0 has %d", len(brokers), factor)
		case !slices.ContainsFunc(brokers, func(id int32) bool { return c.brokers[id].active() }):
			err = errors.WithMessage(errcode.InvalidReplicaAssignment, "all its brokers are fenced or shutting down")
		}
		if err != nil {
			return errors.WithMessagef(err, "partition %d", first+n)
		}
	}
	return nil
}

// createPartitions adds partitions to a topic, and elects their leaders.
func (c *Controller) createPartitions(at int32, count int, brokersOf layout) {
	var replicas []replica
	for n, slot := range c.addPartitions(at, count) {
		replicas = replicas[:0]
		for i, id := range brokersOf(n) {
			rep := replica{site: c.intern(place{dirid.Unknown, id})}
			if c.isUsable(rep) {
				rep.seat = uint8(i + 1)
			}
			replicas = append(replicas, rep)
		}
		c.setReplicas(slot, replicas)
		c.settle(slot)
		c.touch(slot)
	}
	c.changes.Topics = append(c.changes.Topics, c.topics[at].id)
}

type createOp Topic

func (op *createOp) size() int { return max(op.Partitions, len(op.Replicas)) }

func (op *createOp) factor() int {
	if len(op.Replicas) > 0 {
		return len(op.Replicas[0])
	}
	return op.ReplicationFactor
}

func (op *createOp) layOut(c *Controller) (layout, error) {
	if err := c.checkNewTopic(op.ID, op.Name, op.Settings); err != nil {
		return nil, err
	}
	switch {
	case len(op.Replicas) == 0:
		return c.layOut(0, op.Partitions, op.ReplicationFactor, nil)
	case op.Partitions != 0 || op.ReplicationFactor != 0:
		return nil, errors.WithMessage(errcode.InvalidRequest, "give counts or replica lists, not both")
	}
	return c.layOut(0, len(op.Replicas), len(op.Replicas[0]), op.Replicas)
}

func (op *createOp) apply(c *Controller) Result {
	brokersOf, err := op.layOut(c)
	if err != nil {
		return Result{Err: errors.WithMessagef(err, "create topic %.300q", op.Name)}
	}
	c.createPartitions(c.addTopic(op.ID, op.Name, op.Settings), op.size(), brokersOf)
	return Result{}
}

type growOp struct {
	id       dirid.ID
	total    int
	replicas [][]int32
}

func (op *growOp) layOut(c *Controller, t *topic) (layout, error) {
	have := len(t.slots)
	switch {
	case op.total <= have:
		return nil, errors.WithMessagef(errcode.InvalidPartitions, "it has %d already, so a total of %d adds none", have, op.total)
	case len(op.replicas) > 0 && len(op.replicas) != op.total-have:
		return nil, errors.WithMessagef(errcode.InvalidReplicaAssignment, "%d replica lists for %d new partitions", len(op.replicas), op.total-have)
	}
	return c.layOut(have, op.total-have, c.replicationFactor(t), op.replicas)
}

func (op *growOp) apply(c *Controller) Result {
	at := c.topicAt(op.id)
	if at < 0 {
		return refusal(errcode.UnknownTopicID, "no topic has ID %s", op.id)
	}
	t := &c.topics[at]
	brokersOf, err := op.layOut(c, t)
	if err != nil {
		return Result{Err: errors.WithMessagef(err, "add partitions to topic %s", t.name)}
	}
	c.createPartitions(at, op.total-len(t.slots), brokersOf)
	return Result{}
}

type deleteOp struct{ id dirid.ID }

func (op *deleteOp) apply(c *Controller) Result {
	at, ok := c.topicByID[op.id]
	if !ok {
		return refusal(errcode.UnknownTopicID, "no topic has ID %s", op.id)
	}
	c.removeTopic(at)
	return Result{}
}
