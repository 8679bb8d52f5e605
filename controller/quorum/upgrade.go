package quorum

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/errcode"
)

// A quorum keeps to its stored format until everyone is known to run a version that
// has the latest. An older member would stop at the first record that it cannot
// read. An older broker would commit below the minimum ISR, and so make it unsafe
// to elect an eligible replica.

// upgradeInterval is how often the active member looks whether it can upgrade.
const upgradeInterval = time.Second

// upgradedBrokers remembers which brokers knew the latest format at their last call
// to the active member.
type upgradedBrokers struct {
	mu  sync.Mutex
	ids map[int32]bool
}

func (u *upgradedBrokers) reset() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ids = map[int32]bool{}
}

func (u *upgradedBrokers) set(id int32, upgraded bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ids[id] = upgraded
}

// lacking returns the given brokers that are not known to be upgraded.
func (u *upgradedBrokers) lacking(ids []int32) []int32 {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.DeleteFunc(ids, func(id int32) bool { return u.ids[id] })
}

// callFrom answers a request whose sender gave a format in its header. It refuses a
// broker that is older than the stored format, and until the upgrade notes what each
// registered broker knows.
func (m *Mount) callFrom(ctx context.Context, req controller.Request, header string) (engine.Reply, error) {
	var id int32
	switch {
	case req.Register != nil:
		id = req.Register.BrokerID
	case req.Heartbeat != nil:
		id = req.Heartbeat.BrokerID
	default:
		return m.call(ctx, req)
	}
	known, _ := strconv.Atoi(header) // A broker that knows only format 1 sends none.
	stored := m.machine.machine.Format()
	if max(known, 1) < stored {
		return engine.Reply{}, errors.WithMessagef(errcode.UnsupportedVersion,
			"broker %d runs a version of logdirs from before this cluster's format %d: upgrade it", id, stored)
	}
	reply, err := m.call(ctx, req)
	// After most refusals, an older process may still be running as that broker. An
	// unclean registration is refused as unsupported only if none is.
	isTheBroker := err == nil || errors.Is(err, errcode.UnsupportedVersion)
	if stored < controller.LatestFormat && isTheBroker && slices.Contains(m.machine.machine.BrokerIDs(), id) {
		m.upgraded.set(id, known >= controller.LatestFormat)
	}
	return reply, err
}

// Upgrade moves a stored state to [controller.LatestFormat], for good. The host calls
// it on the leader once every member of its raft group runs this version. It is
// refused, with [errcode.UnsupportedVersion], until every registered broker has
// called this leader from this version too. A new state needs no such call, and a
// [Member] upgrades by itself.
func (m *Mount) Upgrade(ctx context.Context) error {
	t := term{m, m.raft.CurrentTerm()}
	if m.active.Load() == nil {
		return errors.WithStack(errNotActive)
	}
	return t.upgrade(ctx)
}

func (m *Mount) checkBrokers() error {
	if old := m.upgraded.lacking(m.machine.machine.BrokerIDs()); len(old) > 0 {
		return errors.WithMessagef(errcode.UnsupportedVersion, "brokers %v are not known to be upgraded: start them on this version, or unregister them", old)
	}
	return nil
}

func (t term) upgrade(ctx context.Context) error {
	record := t.machine.machine.Upgrade()
	if record == nil {
		return nil
	}
	if err := t.checkBrokers(); err != nil {
		return err
	}
	if _, err := t.Commit(ctx, record); err != nil {
		return err
	}
	t.machine.logger.Info("the cluster now uses the latest format", "format", controller.LatestFormat)
	return nil
}

// upgradeIfNew starts a cluster without records in the latest format, before its
// first call. A founder that has yet to start is taken to run this version.
func (t term) upgradeIfNew(ctx context.Context) error {
	if t.machine.machine.Offset() > 0 {
		return nil
	}
	isOlder := func(s MemberStatus) bool { return s.Reachable && s.Format < controller.LatestFormat }
	if t.member != nil && slices.ContainsFunc(t.member.survey(ctx), isOlder) {
		return nil
	}
	return t.upgrade(ctx)
}

// upgradeWhenReady upgrades a quorum of members as soon as it can, and says
// meanwhile whom it waits for.
func (t term) upgradeWhenReady(ctx context.Context) {
	var said string
	for t.machine.machine.Format() < controller.LatestFormat {
		pause(ctx, upgradeInterval)
		if ctx.Err() != nil {
			return
		}
		if err := t.upgradeMembers(ctx); err != nil && ctx.Err() == nil && err.Error() != said {
			said = err.Error()
			t.machine.logger.Warn("the cluster keeps its older format for now", "reason", said)
		}
	}
}

func (t term) upgradeMembers(ctx context.Context) error {
	ready := func(members []MemberStatus) error {
		for _, s := range members {
			if s.Format < controller.LatestFormat {
				return errors.Errorf("member %s runs an older version or does not answer", s.Addr)
			}
		}
		return nil
	}
	// The first survey may wait for a silent member, so it must not keep an operator
	// from removing that one. The second keeps an older member from being added.
	if err := ready(t.member.survey(ctx)); err != nil {
		return err
	}
	if err := t.checkBrokers(); err != nil {
		return err
	}
	select {
	case t.member.changing <- struct{}{}:
		defer func() { <-t.member.changing }()
	default:
		return errors.New("a change of members is under way")
	}
	if err := ready(t.member.survey(ctx)); err != nil {
		return err
	}
	return t.upgrade(ctx)
}
