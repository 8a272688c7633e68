package step

import (
	"okenode/probes/settings"
)

// Validate normalises the proxy section, and reports its mistakes.
func (p *Proxy) Validate(c *settings.Collector) {
	c.Parse("proxy.url", &p.URL, ParseProxyURL)
	c.ParseEach("proxy.noProxy", p.NoProxy, settings.OneWord)
}
