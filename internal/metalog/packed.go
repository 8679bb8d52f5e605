package metalog

import (
	"encoding/binary"
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// partition is the working form of one partition, whose lists are reused.
type partition struct {
	assignment.Partition
	// recoveryState is Kafka's LeaderRecoveryState.
	recoveryState int8
}

// leaderRecovering is the recoveryState of a leader that was elected uncleanly.
const leaderRecovering = 1

func (p *partition) lists() [6]*[]int32 {
	return [...]*[]int32{&p.Replicas, &p.ISR, &p.Eligible, &p.Adding, &p.Removing, &p.LastKnown}
}

func (p *partition) reset() {
	for _, list := range p.lists() {
		*list = (*list)[:0]
	}
	p.Dirs, p.recoveryState = p.Dirs[:0], 0
}

// export returns a copy that shares nothing with p.
func (p *partition) export(key assignment.Key, t *topic) assignment.Partition {
	out := partition{Partition: p.Partition}
	out.Key, out.Topic, out.MinISR = key, t.name, p.capped(t.minISR)
	out.Dirs = append([]dirid.ID(nil), p.Dirs...)
	storage := slices.Concat(p.Replicas, p.ISR, p.Eligible, p.Adding, p.Removing, p.LastKnown)
	for _, list := range out.lists() {
		if n := len(*list); n > 0 {
			*list, storage = storage[:n:n], storage[n:]
		} else {
			*list = nil
		}
	}
	return out.Partition
}

// packed is a partition at rest, as about twenty bytes of varints. The empty
// value stands for no partition.
//
// Partitions outside the scope have to be kept too: a record gives only what
// changed, and may bring any of them into the scope.
type packed string

// packer converts between the two forms, and numbers the directories.
type packer struct {
	dirs    []dirid.ID
	numbers map[dirid.ID]int32
	buf     []byte
}

func (k *packer) put(v int32) { k.buf = binary.AppendUvarint(k.buf, uint64(uint32(v))) }

func (k *packer) pack(p *partition) packed {
	k.buf = k.buf[:0]
	k.put(p.Leader + 1)
	k.put(p.LeaderEpoch)
	k.put(p.PartitionEpoch)
	k.put(int32(p.recoveryState))
	for _, list := range p.lists() {
		k.put(int32(len(*list)))
		for _, broker := range *list {
			k.put(broker)
		}
	}
	for _, dir := range p.Dirs {
		number, ok := k.numbers[dir]
		if !ok {
			number = int32(len(k.dirs))
			k.numbers[dir], k.dirs = number, append(k.dirs, dir)
		}
		k.put(number)
	}
	return packed(k.buf)
}

func (k *packer) unpack(from packed, p *partition) {
	k.buf = append(k.buf[:0], from...)
	rest := k.buf
	next := func() int32 {
		v, n := binary.Uvarint(rest)
		rest = rest[n:]
		return int32(v)
	}
	p.reset()
	p.Leader, p.LeaderEpoch, p.PartitionEpoch, p.recoveryState = next()-1, next(), next(), int8(next())
	for _, list := range p.lists() {
		for range next() {
			*list = append(*list, next())
		}
	}
	for len(rest) > 0 {
		p.Dirs = append(p.Dirs, k.dirs[next()])
	}
}
