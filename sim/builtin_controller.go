package sim

import (
	"cmp"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
)

// NewController starts this library's controller, with the cluster's session timeout.
func NewController(log *MetadataLog) Controller {
	cfg := controller.Config{ClusterID: log.ClusterID, BrokerSessionTimeout: log.Timeouts().BrokerSessionTimeout}
	log.state = controller.New(cfg, log.Now())
	if snapshot := log.cluster.controllers.snapshot; snapshot != nil {
		restored, err := controller.Restore(cfg, snapshot, log.Now())
		log.cluster.fail(err)
		log.state = cmp.Or(restored, log.state)
	}
	c := &builtinController{log: log, state: log.state}
	for _, record := range log.Records {
		c.apply(record)
	}
	c.state.Activate(log.Now())
	c.commit(c.state.BeginTerm(log.cluster.newID()), func(Response) {
		c.begun = true
		for _, serve := range c.early {
			serve()
		}
		c.early = nil
	})
	return c
}

type builtinController struct {
	log   *MetadataLog
	state *controller.Controller
	// begun says that its term is committed. Until then requests wait in early.
	begun bool
	early []func()
}

func (c *builtinController) Serve(req Request, reply func(Response)) {
	if !c.begun {
		c.early = append(c.early, func() { c.Serve(req, reply) })
		return
	}
	offset := c.state.Offset()
	c.commit(c.state.Decide(c.log.Now(), req), func(resp Response) {
		if req.Heartbeat != nil {
			resp.Heartbeat.Offset = offset
		}
		reply(resp)
	})
}

func (c *builtinController) commit(d controller.Decision, reply func(Response)) {
	if d.Record == nil {
		reply(d.Result)
		return
	}
	c.log.Append(d.Record, func() {
		result := c.apply(d.Record)
		c.log.Publish(c.state.Update(assignment.Scope{All: true}, result.Changes))
		reply(result)
	})
}

func (c *builtinController) apply(record controller.Record) controller.Result {
	result, err := c.state.Apply(record)
	if err != nil {
		c.log.cluster.fail(err)
	}
	return result
}

func (c *builtinController) Step() time.Time {
	if !c.begun {
		return time.Time{}
	}
	if wake := c.state.Wake(); wake.IsZero() || c.log.Now().Before(wake) {
		return wake
	}
	c.commit(c.state.Tick(c.log.Now()), func(Response) {})
	return c.state.Wake()
}
