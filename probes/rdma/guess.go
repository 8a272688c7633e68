package rdma

import (
	"slices"
	"strings"

	"okenode/probes/host"
)

// blueFields are the hca_type of NVIDIA's DPUs.
var blueFields = []string{"MT41682", "MT41686", "MT41692"}

// guess finds the fabric ports of a shape that is not in the table. It counts only a port that Oracle's
// agent has named or authenticates, or that has been up; any other may just have no cable.
func (p *Probe) guess(devices []port) (fabric, doubtful []string) {
	h := p.Host
	frontEndCards := cardsWithDefaultRoute(h, devices)
	anyManaged := slices.ContainsFunc(devices, func(d port) bool { return managedByAgent(h, d) && !d.virtual })
	for _, d := range devices {
		switch {
		case d.virtual:
		case managedByAgent(h, d):
			fabric = append(fabric, d.key())
		case anyManaged: // the agent would have set this one up too
		case frontEndCards[d.card()] || isBlueField(h, d):
		case d.up():
			fabric = append(fabric, d.key())
		case p.memory.Ports[d.key()] == nil:
			doubtful = append(doubtful, d.name)
		}
	}
	// A port that has been up stays in, unless the agent has passed it over: a front-end port can be up
	// before the fabric's have their names.
	for key := range p.memory.Ports {
		i := slices.IndexFunc(devices, func(d port) bool { return d.key() == key })
		hasInterface := i >= 0 && devices[i].netdev != ""
		if !anyManaged || !hasInterface {
			fabric = append(fabric, key)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(fabric))), doubtful
}

func managedByAgent(h *host.Host, d port) bool {
	if d.netdev == "" {
		return false
	}
	return d.namedByAgent() || h.Exists(supplicantUnit(d.netdev))
}

func isBlueField(h *host.Host, d port) bool {
	return slices.Contains(blueFields, h.Text(classDir+"/"+d.name+"/hca_type"))
}

func cardsWithDefaultRoute(h *host.Host, devices []port) map[string]bool {
	var interfaces []string
	for line := range strings.Lines(h.Text("/proc/net/route")) {
		if route := strings.Fields(line); len(route) > 1 && route[1] == "00000000" {
			interfaces = append(interfaces, route[0])
		}
	}
	cards := map[string]bool{}
	for _, d := range devices {
		if slices.Contains(interfaces, d.netdev) {
			cards[d.card()] = true
		}
	}
	return cards
}
