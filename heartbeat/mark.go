package heartbeat

import (
	"fmt"

	"github.com/logdirs/logdirs/dirid"
)

// Mark is a point in a controller's history. An offset alone is not one: a controller that
// was restored from a backup, or started blank, gives the same offsets to other records.
//
// The zero value is no point, and is in every history.
type Mark struct {
	// Origin tells one cluster's history from another's.
	Origin dirid.ID
	// Term is the stretch of that history in which the record at Offset was written.
	Term   dirid.ID
	Offset int64
}

// String describes the mark for an operator.
func (m Mark) String() string {
	return fmt.Sprintf("offset %d of term %s in history %s", m.Offset, m.Term, m.Origin)
}
