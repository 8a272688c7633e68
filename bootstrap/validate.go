package bootstrap

import (
	"maps"
	"slices"

	"okenode/bootstrap/storage"
	"okenode/probes/settings"
)

// Validate normalises the steps' sections of the config, and reports their mistakes.
func (s *Settings) Validate(c *settings.Collector) {
	s.Cluster.Validate(c)
	s.Node.Validate(c)
	s.Bootstrap.Validate(c, storage.ParseDir)
	s.Repos.Validate(c)
	s.Proxy.Validate(c)
	s.Storage.Validate(c)
	s.Slurm.Validate(c)
	s.Hooks.Validate(c)

	known := Names()
	for _, name := range slices.Sorted(maps.Keys(s.Steps)) {
		c.CheckName("steps", "step", name, known)
	}
}
