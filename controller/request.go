package controller

import (
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// Request is one call of a broker or an operator, as a value that a network can
// carry. At most one field is set. A request with none decides nothing.
//
// The JSON names are the quorum's wire format.
type Request struct {
	Register           *heartbeat.Registration `json:",omitempty"`
	Heartbeat          *heartbeat.Request      `json:",omitempty"`
	Assign             *assignment.Request     `json:",omitempty"`
	AlterPartition     *assignment.ISRRequest  `json:"Alter,omitempty"`
	CreateTopic        *Topic                  `json:",omitempty"`
	CreatePartitions   *Growth                 `json:",omitempty"`
	AlterTopicSettings *SettingsChange         `json:",omitempty"`
	DeleteTopic        *dirid.ID               `json:"DeleteTopicID,omitempty"`
	DeleteTopicNamed   *string                 `json:"DeleteTopic,omitempty"`
	Reassign           *Reassignment           `json:",omitempty"`
	CancelReassignment *assignment.Key         `json:"Cancel,omitempty"`
	Preview            *Election               `json:",omitempty"`
	Elect              *Election               `json:",omitempty"`
	Unregister         *int32                  `json:",omitempty"`
}

// Reassignment asks for a partition to have other replicas.
type Reassignment struct {
	assignment.Key
	Replicas []int32
}

// Decide passes a request to the method that its field is named for.
func (c *Controller) Decide(now time.Time, req Request) Decision {
	switch {
	case req.Register != nil:
		return c.Register(now, *req.Register)
	case req.Heartbeat != nil:
		return c.Heartbeat(now, *req.Heartbeat)
	case req.Assign != nil:
		return c.AssignReplicasToDirs(*req.Assign)
	case req.AlterPartition != nil:
		return c.AlterPartition(*req.AlterPartition)
	case req.CreateTopic != nil:
		return c.CreateTopic(*req.CreateTopic)
	case req.CreatePartitions != nil:
		return c.CreatePartitions(*req.CreatePartitions)
	case req.AlterTopicSettings != nil:
		return c.AlterTopicSettings(*req.AlterTopicSettings)
	case req.DeleteTopic != nil:
		return c.DeleteTopic(*req.DeleteTopic)
	case req.DeleteTopicNamed != nil:
		id, err := c.topicNamed(*req.DeleteTopicNamed)
		if err != nil {
			return refuse(err)
		}
		return c.DeleteTopic(id)
	case req.Reassign != nil:
		return c.Reassign(req.Reassign.Key, req.Reassign.Replicas)
	case req.CancelReassignment != nil:
		return c.CancelReassignment(*req.CancelReassignment)
	case req.Preview != nil:
		election, err := c.Preview(*req.Preview)
		return Decision{Result: Result{Election: election, Err: err}}
	case req.Elect != nil:
		// The preview's refusal says why, whereas a record's has only a code.
		if _, err := c.Preview(*req.Elect); err != nil {
			return refuse(err)
		}
		return c.Elect(*req.Elect)
	case req.Unregister != nil:
		return c.Unregister(*req.Unregister)
	}
	return Decision{}
}
