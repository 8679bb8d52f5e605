package live

import (
	"context"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
)

const (
	// The pause between two looks at the broker doubles between these while no move ends.
	shortestPause = 2 * time.Millisecond
	longestPause  = 250 * time.Millisecond
	// stallTimeout is how long moves may go without copying a byte.
	stallTimeout = 5 * time.Minute
)

// stage is how far a move has come.
type stage int

const (
	copying stage = iota
	arrived
	// gone means that the replica has left the broker, or its topic was deleted.
	gone
)

// flight is a move that the broker has been asked for.
type flight struct {
	Move
	stage  stage
	copied int64
	// doubts counts the looks in a row that found it neither under way nor ended.
	doubts int
}

// Observer hears of a plan as it is carried out, on the goroutine that runs it.
type Observer struct {
	// Progress gets the bytes that have been copied, and those planned.
	Progress func(copied, total int64)
	// Moved gets each move that is complete.
	Moved func(Move)
}

// Run carries out the plan. A drain goes on until its directories are empty, so it
// also moves the replicas that were created there meanwhile.
func (p *Plan) Run(ctx context.Context, observer Observer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &runner{Tool: p.tool, Observer: observer}
	if p.drained == nil {
		return r.run(ctx, p)
	}
	cordoned, err := r.Broker.cordon(ctx, p.drained)
	if err != nil {
		return err
	}
	for rest := p; ; {
		if err := r.run(ctx, rest); err != nil {
			return err
		}
		rest, err = r.PlanDrain(ctx, p.drained)
		if err != nil {
			return err
		}
		if len(rest.Moves) == 0 {
			break
		}
	}
	return p.remarkOnCordons(ctx, cordoned)
}

func (p *Plan) remarkOnCordons(ctx context.Context, byTheDrain bool) error {
	dirs, err := p.tool.Broker.look(ctx, nil)
	for _, d := range dirs {
		switch {
		case !slices.Contains(p.drained, d.Path):
		case byTheDrain:
			p.Remarks = append(p.Remarks, d.Path+" stays cordoned")
		case !d.Cordoned:
			p.Remarks = append(p.Remarks, d.Path+" is not cordoned, so Kafka will put its next partitions there: add it to cordoned.log.dirs")
		}
	}
	return err
}

// runner keeps a few moves under way until none is left.
type runner struct {
	Tool
	Observer
	waiting []Move
	flights []*flight
	// ended and total are the bytes of the moves that have ended, and of all.
	ended, total int64
}

func (r *runner) run(ctx context.Context, p *Plan) error {
	r.waiting = p.Moves[p.resumed:]
	for i, m := range p.Moves {
		r.total += m.Bytes
		if i < p.resumed {
			r.flights = append(r.flights, &flight{Move: m})
		}
	}
	pause, lastCopied, lastAdvance := shortestPause, int64(0), time.Now()
	for len(r.waiting)+len(r.flights) > 0 {
		dirs, err := r.Broker.look(ctx, r.flights)
		ended, copied := r.report()
		if err != nil {
			return err
		}
		if ended {
			pause = shortestPause
		}
		if ended || copied != lastCopied {
			lastCopied, lastAdvance = copied, time.Now()
		} else if len(r.flights) > 0 && time.Since(lastAdvance) > stallTimeout {
			return errors.Errorf("the broker has copied nothing of %s for %s: see its log", r.flights[0].Partition, stallTimeout)
		}
		if err := r.launch(ctx, dirs); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		}
	}
	return nil
}

// report tells the observer what the last look found, and forgets the moves that have ended.
func (r *runner) report() (anyEnded bool, copied int64) {
	r.flights = slices.DeleteFunc(r.flights, func(f *flight) bool {
		if f.stage == copying {
			copied += f.copied
			return false
		}
		if f.stage == arrived {
			r.Moved(f.Move)
		}
		r.ended += f.Bytes
		anyEnded = true
		return true
	})
	copied += r.ended
	r.Progress(min(copied, r.total), r.total)
	return anyEnded, copied
}

// launch begins as many moves as the limit allows. Clients write and operators cordon
// while a plan runs, so each move is checked again, against the directories as they are now.
// A refusal waits until the moves under way have ended, since they may have been the cause.
func (r *runner) launch(ctx context.Context, dirs []Dir) error {
	under := len(r.flights)
	for len(r.waiting) > 0 && len(r.flights) < r.Parallel {
		if err := r.check(r.waiting[0], dirs); err != nil {
			if len(r.flights) == 0 {
				return errors.WithMessagef(err, "stopped before %s", r.waiting[0].Partition)
			}
			break
		}
		r.flights, r.waiting = append(r.flights, &flight{Move: r.waiting[0]}), r.waiting[1:]
	}
	if len(r.flights) == under {
		return nil
	}
	return r.Broker.begin(ctx, r.flights[under:])
}

func (r *runner) check(m Move, dirs []Dir) error {
	now := r.online(dirs)
	from, to := indexOf(now, m.From), indexOf(now, m.To)
	switch {
	case from < 0:
		return errors.Errorf("%s has gone offline", m.From)
	case to < 0:
		return errors.Errorf("%s has gone offline", m.To)
	case from == to:
		return nil
	}
	// No broker says which directories share a filesystem, so any two of one size may.
	for _, f := range r.flights {
		if other := indexOf(now, f.To); other >= 0 && now.Dirs[other].Usage.Bytes == now.Dirs[to].Usage.Bytes {
			now.Dirs[to].Usage.FreeBytes -= max(f.Bytes-f.copied, 0)
		}
	}
	return now.Check([]plan.Move{{Replica: plan.Replica{Partition: m.Partition, Bytes: m.Bytes}, From: from, To: to}})
}
