package replication

import "github.com/logdirs/logdirs/errcode"

// ServeConsumer says what to answer a consumer that fetches from an offset, and expects a leader
// epoch or [NoEpoch]. It may read only committed records, and none outside the log.
func (l *Log) ServeConsumer(leaderEpoch int32, offset int64) (Answer, error) {
	if err := l.Leads(leaderEpoch); err != nil {
		return Answer{}, err
	}
	reach := l.Offsets()
	answer := Answer{Start: reach.Start, Committed: reach.Committed, Until: offset, Outcome: Matched}
	switch {
	case offset < reach.Start || offset > reach.End:
		answer.Outcome = OutOfRange
		return answer, errcode.OffsetOutOfRange
	case offset < reach.Committed:
		answer.Until = reach.Committed
	case reach.Committed < reach.Inherited:
		// The consumer must not take this for the end: an earlier leader may have committed more.
		return answer, errcode.OffsetNotAvailable
	}
	return answer, nil
}
