// Package rdma checks the ports of the cluster network.
package rdma

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// agentState is where Oracle Cloud Agent says that it has configured the fabric.
const agentState = "/var/run/oci-hpc/oci-hpc-rdma-configure.json"

// Settings is the rdma part of the config.
type Settings struct {
	// Ports overrides the shape's fabric ports, by PCI address or device name.
	Ports host.List `yaml:"ports,omitempty"`
	// BootWindow is how long after boot the ports may take to come up.
	BootWindow time.Duration `yaml:"bootWindow,omitempty" default:"30m"`
}

// Links is the rdma.link check: every fabric port is there and active.
type Links struct {
	Host     *host.Host
	Shape    instance.Shape
	Settings Settings

	wasUp bool
}

type facts struct {
	// wanted is nil where neither the shape nor the config names the fabric ports.
	wanted []string
	ports  []port
	// inPods holds the wanted PCI functions that are on the bus but may have moved into a pod.
	inPods  []string
	booting bool
}

// Check gathers the facts and judges them.
func (l *Links) Check(context.Context) result.Finding {
	h := l.Host
	f := facts{ports: listPorts(h), booting: !l.wasUp && h.Uptime() < l.Settings.BootWindow && !fabricConfigured(h)}
	switch {
	case l.Settings.Ports != nil:
		f.wanted = l.Settings.Ports
	case l.Shape.Ports == 0:
		f.wanted = []string{}
	case len(l.Shape.PortAddresses) > 0 && !namesOnly(f.ports):
		f.wanted = l.Shape.PortAddresses
	case len(l.Shape.PortNames) > 0:
		f.wanted = l.Shape.PortNames
	}
	if (f.wanted == nil || len(f.wanted) > 0) && !h.Exists("/sys/class") {
		return result.Unknown.Because("CannotProbe", "/sys/class is missing")
	}
	if movableToPods(h) && h.Containers() > 0 {
		f.inPods = slices.DeleteFunc(slices.Clone(f.wanted), func(w string) bool { return !h.Exists(pciDir + "/" + w + "/driver") })
	}
	finding := judge(f)
	l.wasUp = l.wasUp || finding.State == result.OK
	return finding
}

// namesOnly reports whether there are devices and none has a PCI address, as with soft-RoCE.
func namesOnly(ports []port) bool {
	return len(ports) > 0 && !slices.ContainsFunc(ports, func(p port) bool { return p.address != "" })
}

func fabricConfigured(h *host.Host) bool {
	var agent struct{ State string }
	return json.Unmarshal([]byte(h.Text(agentState)), &agent) == nil && agent.State == "COMPLETED"
}

func judge(f facts) result.Finding {
	if f.wanted == nil {
		return judgeUnlisted(f.ports)
	}
	if len(f.wanted) == 0 {
		return result.Skipped.Because("NoRDMA", "this machine has no fabric ports")
	}
	var devices, faults, unread []string
	reason := "PortDown"
	for _, w := range f.wanted {
		i := slices.IndexFunc(f.ports, func(p port) bool { return strings.EqualFold(p.address, w) || p.name == w })
		switch {
		case i < 0 && slices.Contains(f.inPods, w):
			unread = append(unread, w)
		case i < 0:
			reason = "PortMissing"
			devices, faults = append(devices, w), append(faults, w+" is missing")
		case f.ports[i].state == "":
			unread = append(unread, f.ports[i].name)
		case !f.ports[i].up():
			devices, faults = append(devices, f.ports[i].name), append(faults, describe(f.ports[i]))
		}
	}
	message := fmt.Sprintf("%d of %d fabric ports are up: %s", len(f.wanted)-len(faults)-len(unread), len(f.wanted), strings.Join(faults, ", "))
	switch {
	case len(faults) > 0 && f.booting:
		return result.Waiting.Because("FabricStarting", "%s", message).On(devices...)
	case len(faults) > 0:
		return result.Failed.Because(reason, "%s", message).On(devices...).
			Fix("Look at `rdma link` and the kernel log; a port that stays down needs Oracle's service. Without a cluster network, set rdma.ports to [].")
	case len(unread) > 0:
		return result.Unknown.Because("CannotProbe", "cannot read the state of %s", strings.Join(unread, ", ")).On(unread...)
	}
	return result.OK.Say("all %d fabric ports are up", len(f.wanted))
}

// judgeUnlisted cannot tell a dead fabric port from an unused front-end port, so it blames none.
func judgeUnlisted(ports []port) result.Finding {
	ports = slices.DeleteFunc(slices.Clone(ports), func(p port) bool { return p.virtual })
	if len(ports) == 0 {
		return result.Skipped.Because("NoRDMA", "this machine has no RDMA devices, and none is known to be expected")
	}
	total := len(ports)
	up := total - len(slices.DeleteFunc(ports, port.up))
	return result.Unknown.Because("FabricPortsUnknown", "%d of %d RDMA ports are up, but which ones are the fabric's is not known", up, total).
		Fix("Set instance.shape (or --shape), or list them in rdma.ports.")
}

func describe(p port) string {
	word := func(sysfs string) string {
		_, after, _ := strings.Cut(sysfs, ": ")
		return cmp.Or(after, sysfs)
	}
	name := p.name
	if also := strings.TrimSpace(p.netdev + " " + p.address); also != "" {
		name += " (" + also + ")"
	}
	return fmt.Sprintf("%s is %s/%s", name, word(p.state), word(p.physical))
}
