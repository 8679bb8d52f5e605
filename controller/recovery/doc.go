// Package recovery rebuilds a lost or outdated controller from what the brokers' disks hold.
//
//  1. [Read] surveys one broker's log directories. [Survey.Encode] and [Decode] carry the
//     survey to another machine.
//  2. [NewPlan] works out the new state from the surveys, and says what it cannot know.
//  3. Create, in package local or quorum, stores the plan's snapshot.
//
// A plan elects nobody. It names the copies of each partition that may be the best, and the
// new controller compares their logs once their nodes are back. Nothing here uses a clock or a
// random source. docs/recovery.md has the rules and their reasons.
package recovery
