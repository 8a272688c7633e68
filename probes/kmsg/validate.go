package kmsg

import (
	"fmt"
	"maps"
	"slices"

	"okenode/probes/settings"
)

// Validate reports the mistakes in health.classes.
func (s *Settings) Validate(c *settings.Collector) {
	const section = "health.classes"
	keyOfReason := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Classes)) {
		key := section + "." + name
		reason, known := ParseReason(name)
		switch {
		case !known:
			c.CheckName(section, "reason", name, append([]string{"Xid79", "SXid12028"}, Reasons()...))
		case keyOfReason[reason] != "":
			c.Check(key, fmt.Errorf("is the same as %s; keep one of the two", keyOfReason[reason]))
		default:
			keyOfReason[reason] = key
		}
	}
}
