package metrics

import (
	"okenode/probes/settings"
)

// Validate normalises the metrics section, and reports its mistakes.
func (s *Settings) Validate(c *settings.Collector) {
	c.Parse("metrics.listen", &s.Listen, ParseListen)
	c.Parse("metrics.textfile", &s.Textfile, ParseTextfile)
}
