package replication

// Change is a change to the records that a [Log] has allowed. Do it, and call [Log.End].
// Call [Log.Abort] if nothing was done, and [Log.Close] if the I/O failed. A log allows one
// change at a time.
type Change struct {
	Kind ChangeKind
	// At is where the change begins. For [Append], its Epoch is the leader epoch to store
	// with the records.
	At Position
}

// ChangeKind says what a [Change] does.
type ChangeKind uint8

const (
	// Nothing needs no I/O, and no call to End.
	Nothing ChangeKind = iota
	// Append adds a client's records.
	Append
	// Replicate adds the leader's records.
	Replicate
	// Truncate removes the records from At.Offset on, and syncs. If that offset lies outside
	// the log it removes them all, and the next record has that offset.
	Truncate
)

// End says that the change under way is done. For [Append], records is how many offsets
// it took. The result is the log's new end.
func (l *Log) End(records int64) Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	change := l.change
	end := Position{Epoch: change.At.Epoch, Offset: change.At.Offset + max(records, 0)}
	if l.state != Ready {
		return end
	}
	switch change.Kind {
	case Nothing:
		return l.end()
	case Append:
		if records > 0 {
			l.extend(end)
		}
	case Replicate:
		for _, each := range l.incoming {
			l.extend(each)
		}
		end = l.end()
	case Truncate:
		l.truncate(change.At.Offset)
		end = l.end()
		l.committed = min(max(l.committed, l.start), end.Offset)
		l.hold(end.Offset)
	}
	if l.set.cfg.Durability == Unsynced {
		l.hold(end.Offset)
	}
	l.finish()
	return end
}

// Abort says that the change under way has not touched the records.
func (l *Log) Abort() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == Ready {
		l.kept = l.held
		l.finish()
	}
}

func (l *Log) finish() {
	l.change, l.incoming = Change{}, nil
	l.wakeTurns(1)
	l.moved()
}

// BeginSync reports whether there are records to sync, and no sync is under way. If so,
// sync the log and call [Log.EndSync], or [Log.Close] if that fails. Ask after each change
// and each sync. Records that are appended meanwhile share the next one.
func (l *Log) BeginSync() bool {
	if l.syncingTo.Load() != 0 {
		return false // Whoever ends that sync asks again.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	end := l.end().Offset
	if l.state != Ready || l.held == end || l.syncingTo.Load() != 0 || l.change.Kind == Truncate {
		return false
	}
	l.syncingTo.Store(end)
	return true
}

// EndSync says that the sync has succeeded.
func (l *Log) EndSync() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == Ready && l.syncingTo.Load() != 0 {
		l.hold(l.syncingTo.Swap(0))
		l.moved()
	}
}

// hold counts the records before an offset for replication.
func (l *Log) hold(offset int64) {
	l.held, l.kept = offset, offset
	if l.leader == nil {
		l.catchUp()
	}
}
