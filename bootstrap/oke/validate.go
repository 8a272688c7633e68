package oke

import (
	"fmt"
	"maps"
	"slices"

	"okenode/probes/settings"
)

// Validate normalises the node section, and reports its mistakes.
func (n *Node) Validate(c *settings.Collector) {
	c.Parse("node.name", &n.Name, ParseName)
	c.Parse("node.kubeconfig", &n.Kubeconfig, settings.AbsolutePath)
	c.ParseEach("node.taints", n.Taints, ParseTaint)
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		c.Check("node.labels."+key, CheckLabel(key, n.Labels[key]))
	}
}

// Validate normalises the bootstrap section, and reports its mistakes.
// CRI-O's --root is put on the array, so the storage step supplies parseRoot.
func (s *Settings) Validate(c *settings.Collector, parseRoot settings.Parser) {
	c.Parse("bootstrap.kubeletExtraArgs", &s.KubeletExtraArgs, ParseExtraArgs)
	c.Parse("bootstrap.crioExtraArgs", &s.CrioExtraArgs, func(text string) (string, error) {
		args, err := ParseExtraArgs(text)
		root := Settings{CrioExtraArgs: args}.CrioRoot()
		if err == nil && root != "" {
			_, err = parseRoot(root)
		}
		return args, err
	})
}

// Validate reports the mistakes in the hooks section.
func (h *Hooks) Validate(c *settings.Collector) {
	for i, hook := range h.BeforeJoin {
		c.Check(fmt.Sprintf("hooks.beforeJoin[%d]", i), settings.CheckCommand(hook.Command))
	}
	for i, hook := range h.AfterJoin {
		c.Check(fmt.Sprintf("hooks.afterJoin[%d]", i), settings.CheckCommand(hook.Command))
	}
}
