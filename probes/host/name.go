package host

import (
	"net/netip"
	"strings"
)

// IsNamed reports whether name is this machine's host name, with or without a domain, or one of its
// IPv4 addresses. Loopback does not count, as every machine has it.
func (h *Host) IsNamed(name string) bool {
	if address, err := netip.ParseAddr(name); err == nil {
		routes := strings.Join(strings.Fields(h.Text("/proc/net/fib_trie")), " ")
		return !address.IsLoopback() && strings.Contains(routes, "-- "+name+" /32 host LOCAL")
	}
	ours, _, _ := strings.Cut(h.Text("/proc/sys/kernel/hostname"), ".")
	theirs, _, _ := strings.Cut(name, ".")
	return ours != "" && strings.EqualFold(ours, theirs)
}
