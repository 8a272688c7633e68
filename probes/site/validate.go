package site

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"okenode/probes/settings"
)

const (
	// maxConfigured keeps every check's result within the Node's annotation.
	maxConfigured    = 16
	shortestInterval = 10 * time.Second
)

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,31}$`)

// Validate normalises health.site, and reports its mistakes.
func Validate(c *settings.Collector, checks []Check) {
	if len(checks) > maxConfigured {
		c.Check("health.site", fmt.Errorf("has %d checks, and the limit is %d; let one program run several",
			len(checks), maxConfigured))
	}
	taken := map[string]bool{}
	for i := range checks {
		key, entry := fmt.Sprintf("health.site[%d]", i), &checks[i]
		entry.Name = strings.ToLower(entry.Name)
		switch {
		case entry.Name == "":
			c.Check(key, errors.New("needs a name, such as name: rttcc"))
		case !validName.MatchString(entry.Name):
			c.Check(key+".name",
				errors.New("is not a name of up to 32 letters, digits, - and _; write one such as rttcc"))
		case taken[entry.Name]:
			c.Check(key+".name", errors.New("is the name of an earlier check; give each its own"))
		}
		taken[entry.Name] = true

		if entry.Interval != 0 && entry.Interval < shortestInterval {
			c.Check(key+".interval", fmt.Errorf("is shorter than the limit of %v; raise it", shortestInterval))
		}
		c.Check(key, settings.CheckCommand(entry.Command))
	}
}
