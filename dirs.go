package logdirs

import (
	"context"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
)

// RestoreDir brings a failed directory back once its disk has been repaired or
// mounted again. The directory must have the ID that it had, and every earlier
// operation in it must have returned. A stalled directory needs no call.
//
// Like AddDir and ReplaceDir, it goes on if ctx ends first.
func (n *Node) RestoreDir(ctx context.Context, path string) error {
	err := n.await(ctx, func(done func(error)) { n.core.Restore(path, done) })
	return errors.WithMessagef(err, "restore %s", path)
}

// AddDir puts one more directory into service, and formats it if it is blank. It also takes
// a retired one back. Add it to Config.LogDirs as well, before or after.
func (n *Node) AddDir(ctx context.Context, path string) error {
	if path == "" {
		return errors.New("add a directory: the path is empty")
	}
	err := n.await(ctx, func(done func(error)) { n.core.Add(path, n.onceStored(done)) })
	return errors.WithMessagef(err, "add %s", path)
}

// ReplaceDir formats the new disk at the path of an offline directory, puts it
// into service, and retires the old one. If it fails, the old one stays. The new one
// is cordoned if the old one was.
func (n *Node) ReplaceDir(ctx context.Context, path string) error {
	err := n.await(ctx, func(done func(error)) { n.core.Replace(path, n.onceStored(done)) })
	return errors.WithMessagef(err, "replace %s", path)
}

// RetireDir takes out a directory that is offline, or online and drained. Each of
// its replicas is rebuilt elsewhere on this node while another broker leads it;
// a sole copy waits for [Node.AcceptLoss]. No replica on the disk is touched.
//
// It stays out after a restart, even if it is still in Config.LogDirs, until [Node.AddDir].
// RetireDir returns once the directories have stored that.
func (n *Node) RetireDir(path string) error {
	return errors.WithMessagef(n.store(func() error { return n.core.Retire(path) }), "retire %s", path)
}

// CordonDir keeps new replicas out of a directory, which goes on serving those it
// has. It returns once the directories have stored that for later starts.
func (n *Node) CordonDir(path string) error {
	return errors.WithMessagef(n.store(func() error { return n.core.Cordon(path, true) }), "cordon %s", path)
}

// UncordonDir undoes [Node.CordonDir]. A directory in Config.CordonedLogDirs is cordoned
// again at the next start.
func (n *Node) UncordonDir(path string) error {
	return errors.WithMessagef(n.store(func() error { return n.core.Cordon(path, false) }), "uncordon %s", path)
}

// store runs change on the core's goroutine, and waits until that will survive a restart.
func (n *Node) store(change func() error) error {
	return n.await(context.Background(), func(done func(error)) { n.onceStored(done)(change()) })
}

// onceStored holds back the news of a success until it is durable.
func (n *Node) onceStored(done func(error)) func(error) {
	return func(err error) {
		if err != nil {
			done(err)
			return
		}
		n.core.WhenStored(done)
	}
}

// AcceptLoss lets a partition whose only in-sync copy was on this node, and is
// gone, start again from an outdated copy here or else from nothing. While a
// directory that may hold it is offline, replace or retire that first.
//
// This loses acknowledged records, and other replicas would cut their logs to
// match. So it is refused while another broker has a copy on an online directory:
// an unclean election loses less.
func (n *Node) AcceptLoss(topic string, index int32) error {
	key, err := n.key(topic, index)
	if err == nil {
		err = n.do(func() error { return n.core.AcceptLoss(key) })
	}
	return errors.WithMessagef(err, "accept the loss of %s-%d", topic, index)
}

func (n *Node) key(topic string, index int32) (assignment.Key, error) {
	p, ok := n.Partition(topic, index)
	if !ok {
		return p.Key, errors.Wrap(errcode.UnknownTopicOrPartition, "this node knows no such partition")
	}
	return p.Key, nil
}
