package kraft

import "time"

// SetResignsWithin changes how long a client doubts a leader of an earlier epoch.
func (c *Client) SetResignsWithin(d time.Duration) { c.resignsWithin = d }

// SetSilence changes how long heartbeats may work while a Watch gets nothing.
func (c *Client) SetSilence(d time.Duration) { c.silence = d }
