package repos

import (
	"okenode/probes/settings"
)

// Validate normalises the repos section, and reports its mistakes.
func (s *Settings) Validate(c *settings.Collector) {
	c.ParseEach("repos.mirrors", s.Mirrors, ParseMirror)
	c.Parse("repos.signedBy", &s.SignedBy, settings.AbsolutePath)
}

// ValidateTrust reports each mirror that would block an install. It is apart from Validate
// because a node that has joined must keep working with such a mirror in its config.
func (s *Settings) ValidateTrust(c *settings.Collector) {
	for _, key := range s.Untrusted() {
		c.Report(key, UntrustedCause+". "+UntrustedRemedy)
	}
}
