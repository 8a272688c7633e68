// Package hostsettings puts back what Oracle's package and bootstrap turn off: swap, the firewall with
// its rules, and irqbalance.
//
// Those programs are closed source, so the settings are recorded before and after a join, and the difference
// is what they turned off. `okenode leave` restores that where nobody has changed it since. The package
// does its work only on its first install, so a later join turns the same things off again itself.
package hostsettings

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/state"
)

var (
	beforeFile   = state.Of[snapshot](state.HostSettingsBefore)
	afterFile    = state.Of[snapshot](state.HostSettingsAfter)
	restoredFile = state.Of[record](state.HostSettingsRestored)
)

const (
	// dir keeps the site's firewall rules out of bundles, which take the files directly in StateDir.
	dir = host.StateDir + "/host-settings"

	maxConfigFile = 4 << 20
	ufwConfig     = "/etc/ufw/ufw.conf"
	selinuxConfig = "/etc/selinux/config"
	selinuxMode   = "/sys/fs/selinux/enforce"
)

var (
	firewalls = []string{
		"ufw.service", "firewalld.service", "netfilter-persistent.service",
		"nftables.service", "iptables.service", "ip6tables.service",
	}
	units = slices.Concat(firewalls, []string{"irqbalance.service", "swap.target"})

	// configFiles are patterns. All but SELinux's belong to a firewall.
	configFiles = []string{
		ufwConfig, "/etc/ufw/*.rules", "/etc/iptables/rules.v[46]", "/etc/firewalld/zones/*.xml",
		"/etc/nftables.conf", "/etc/sysconfig/iptables", "/etc/sysconfig/ip6tables", selinuxConfig,
	}
)

// snapshot is the settings at one moment.
type snapshot struct {
	host.Versioned
	// Inferred is set where nothing was recorded before the join, and this is what the machine still showed of it.
	Inferred bool `json:"inferred,omitempty"`
	// Units holds those that are installed.
	Units map[string]unitState `json:"units,omitempty"`
	Swap  swapState            `json:"swap"`
	// Files holds each config file's content.
	Files map[string][]byte `json:"files,omitempty"`
	// Rules holds the output of iptables-save and ip6tables-save, by family.
	Rules map[string]string `json:"rules,omitempty"`
	// RuleErrors holds why a family's rules could not be read.
	RuleErrors       map[string]string `json:"ruleErrors,omitempty"`
	SELinuxEnforcing bool              `json:"selinuxEnforcing,omitempty"`
}

type unitState struct {
	Enabled bool `json:"enabled,omitempty"`
	Active  bool `json:"active,omitempty"`
	Masked  bool `json:"masked,omitempty"`
}

// record is the settings on both sides of a join.
type record struct {
	host.Versioned
	Before snapshot `json:"before"`
	After  snapshot `json:"after"`
}

func takeSnapshot(ctx context.Context, h *host.Host) (snapshot, error) {
	s := snapshot{
		Versioned: host.V1, // Save does not stamp a snapshot that is inside a record
		Units:     map[string]unitState{}, Files: map[string][]byte{},
		Rules: map[string]string{}, RuleErrors: map[string]string{},
		SELinuxEnforcing: h.Text(selinuxMode) == "1",
	}
	for _, name := range units {
		unit, err := h.Unit(ctx, name)
		if err != nil {
			return s, err
		}
		masked := h.Link(step.UnitDir+"/"+name) == "/dev/null"
		if unit.Loaded || masked {
			s.Units[name] = unitState{Enabled: unit.Enabled, Active: unit.Live(), Masked: masked}
		}
	}
	for _, pattern := range configFiles {
		for _, name := range h.Glob(pattern) {
			content, err := h.ReadAtMost(name, maxConfigFile)
			if err == nil { // one that cannot be read is not restored, which must not hold up a join
				s.Files[name] = content
			}
		}
	}
	for _, family := range families {
		rules, err := saveRules(ctx, h, family)
		if err != nil {
			s.RuleErrors[family] = err.Error()
		} else if rules != "" {
			s.Rules[family] = rules
		}
	}
	var err error
	s.Swap, err = readSwap(h)
	return s, err
}

// private stores a file that only root may read, as the records hold the firewall's rules.
type private struct{ machine *step.Machine }

func (p private) WriteState(path string, data []byte) error {
	return p.machine.Write(step.File{Path: path, Content: string(data), Secret: true})
}

// readIfPresent returns nothing for a missing file.
func readIfPresent(h *host.Host, path string) (string, error) {
	data, err := h.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

// writeConfig keeps an existing file's mode, and makes a new one private.
func writeConfig(m *step.Machine, path string, content []byte) error {
	return m.Write(step.File{Path: path, Content: string(content), Secret: !m.Exists(path)})
}
