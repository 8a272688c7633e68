package rdma

import (
	"maps"
	"slices"
	"strings"
)

var blueFields = []string{"MT41682", "MT41686", "MT41692"}

// guess finds the fabric ports of a shape that is not in the table. It blames only a port that Oracle's
// agent has named or authenticates, or that has been up; any other may just have no cable.
func (p *Probe) guess(devices []port) (fabric, doubtful []string) {
	h := p.Host
	var front []string
	for line := range strings.Lines(h.Text("/proc/net/route")) {
		if route := strings.Fields(line); len(route) > 1 && route[1] == "00000000" {
			front = append(front, route[0])
		}
	}
	card := func(d port) string { return strings.Split(d.key(), ".")[0] }
	managed := func(d port) bool {
		return strings.HasPrefix(d.netdev, "rdma") || d.netdev != "" && h.Exists(supplicantUnit(d.netdev))
	}
	anyManaged := slices.ContainsFunc(devices, func(d port) bool { return managed(d) && !d.virtual })
	for _, d := range devices {
		frontEnd := slices.ContainsFunc(devices, func(o port) bool { return card(o) == card(d) && slices.Contains(front, o.netdev) })
		switch {
		case d.virtual:
		case managed(d):
			fabric = append(fabric, d.key())
		case anyManaged || frontEnd || slices.Contains(blueFields, h.Text(classDir+"/"+d.name+"/hca_type")):
		case d.up():
			fabric = append(fabric, d.key())
		case p.memory.Ports[d.key()] == nil:
			doubtful = append(doubtful, d.name)
		}
	}
	for key := range maps.Keys(p.memory.Ports) {
		// A front-end port can be up before the fabric's have their names.
		if i := slices.IndexFunc(devices, func(d port) bool { return d.key() == key }); i < 0 || !anyManaged || devices[i].netdev == "" {
			fabric = append(fabric, key)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(fabric))), doubtful
}
