package rdma

import (
	"okenode/probes/settings"
)

// Validate reports the mistakes in the rdma section.
func (s *Settings) Validate(c *settings.Collector) {
	c.ParseEach("rdma.ports", s.Ports, settings.OneWord)
}
