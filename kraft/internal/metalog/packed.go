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
	// lastEligible matters only because clearing it raises the partition epoch.
	lastEligible []int32
}

func (p *partition) lists() [6]*[]int32 {
	return [...]*[]int32{&p.Replicas, &p.ISR, &p.Eligible, &p.Adding, &p.Removing, &p.lastEligible}
}

func (p *partition) reset() {
	for _, list := range p.lists() {
		*list = (*list)[:0]
	}
	p.Dirs = p.Dirs[:0]
}

// export returns a copy that shares nothing with p.
func (p *partition) export(key assignment.Key, topic string) assignment.Partition {
	out := partition{Partition: p.Partition}
	out.Key, out.Topic = key, topic
	out.Dirs = append([]dirid.ID(nil), p.Dirs...)
	storage := slices.Concat(p.Replicas, p.ISR, p.Eligible, p.Adding, p.Removing)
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
	p.Leader, p.LeaderEpoch, p.PartitionEpoch = next()-1, next(), next()
	for _, list := range p.lists() {
		for range next() {
			*list = append(*list, next())
		}
	}
	for len(rest) > 0 {
		p.Dirs = append(p.Dirs, k.dirs[next()])
	}
}
