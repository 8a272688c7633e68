package slurm

import (
	"okenode/probes/settings"
)

// Validate normalises the slurm section, and reports its mistakes.
func (s *Settings) Validate(c *settings.Collector) {
	c.Parse("slurm.node", &s.Node, ParseNode)
}
