package replication_test

import (
	"testing"

	"github.com/logdirs/logdirs/replication"
)

func inEachDurability(b *testing.B, run func(*testing.B, *cluster)) {
	for _, d := range []replication.Durability{replication.Synced, replication.Unsynced} {
		b.Run(d.String(), func(b *testing.B) {
			b.ReportAllocs()
			run(b, newCluster(b, 3, 2, d))
		})
	}
}

// BenchmarkAppend records an append on a leader of three replicas, and a sync after every 32.
func BenchmarkAppend(b *testing.B) {
	inEachDurability(b, func(b *testing.B, c *cluster) {
		l := c.broker(1).log
		for b.Loop() {
			if _, err := l.BeginAppend(); err != nil {
				b.Fatal(err)
			}
			if l.End(1).Offset%32 == 0 && l.BeginSync() {
				l.EndSync()
			}
		}
	})
}

// BenchmarkServeFetch has two followers fetch in turn, so that every other fetch commits a record.
func BenchmarkServeFetch(b *testing.B) {
	inEachDurability(b, func(b *testing.B, c *cluster) {
		l := c.broker(1).log
		_, _ = l.BeginAppend() // The check below fails if this did.
		l.End(1 << 40)
		if l.BeginSync() {
			l.EndSync()
		}
		var n int64
		for ; b.Loop(); n++ {
			if _, err := l.ServeFetch(replication.Fetch{Partition: c.key, Follower: 2 + int32(n%2), From: at(0, 1+n/2)}); err != nil {
				b.Fatal(err)
			}
		}
		if got := l.Offsets().Committed; got != n/2 {
			b.Fatalf("%d fetches committed %d records", n, got)
		}
	})
}
