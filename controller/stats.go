package controller

// Stats counts what a controller's state holds.
type Stats struct {
	// Offset is that of the last applied record.
	Offset int64
	// ActiveBrokers are registered and unfenced.
	ActiveBrokers, FencedBrokers int
	Topics, Partitions           int
	// Leaderless counts the partitions with no leader, and UnderMinISR the others whose ISR is below
	// min.insync.replicas.
	Leaderless, UnderMinISR int
	// Halted is set while [Controller.Halted] returns an error.
	Halted bool
}

// Stats makes one pass over the partitions, and allocates nothing.
func (c *Controller) Stats() Stats {
	s := Stats{Offset: c.offset, Topics: len(c.topicByID), Partitions: c.partitionCount(), Halted: c.Halted() != nil}
	for _, b := range c.brokers {
		if b.Fenced {
			s.FencedBrokers++
		} else {
			s.ActiveBrokers++
		}
	}
	for i := range c.partitions {
		switch p := &c.partitions[i]; {
		case p.count == 0:
		case p.leader == noLeader:
			s.Leaderless++
		case countFunc(c.replicasOf(p), seated) < int(p.minISR):
			s.UnderMinISR++
		}
	}
	return s
}
