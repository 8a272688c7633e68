// Package rdma checks the ports of the cluster network. This file gathers the facts.
package rdma

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/probes/trend"
)

// memoryPath holds the memory, which a reboot therefore ends.
const memoryPath = host.RunDir + "/ports.json"

// Settings is the rdma part of the config.
type Settings struct {
	// Ports overrides the shape's fabric ports, by PCI address or device name.
	Ports host.List `yaml:"ports,omitempty"`
	// BootWindow is how long after boot the ports may take to come up, and may flap.
	BootWindow time.Duration `yaml:"bootWindow,omitempty" default:"30m"`
	// MTU overrides the shape's.
	MTU int `yaml:"mtu,omitempty"`
}

// Probe looks at the fabric ports, and remembers what one look cannot tell.
type Probe struct {
	Host     *host.Host
	Shape    instance.Shape
	Instance instance.Instance
	Settings Settings
	Keep     host.Keep

	memory memory
	setup  setup
}

type memory struct {
	host.Versioned
	// AllUp is set once every port has been up, which ends the wait for them.
	AllUp bool `json:"allUp,omitempty"`
	// Ports are those that have been up, by PCI address or else by name.
	Ports map[string]*history `json:"ports"`
}

type history struct {
	Name   string                    `json:"name"`
	Downs  trend.Counter             `json:"downs"`
	Errors map[string]*trend.Counter `json:"errors,omitempty"`

	unauthorised, unaddressed trend.Streak
	// refused are counters that this function does not give; each try logs a firmware error.
	refused []string
}

// Facts is one look at the fabric ports.
type Facts struct {
	shape instance.Shape
	mtu   int
	// moot is the finding of every check on a machine that has nothing to judge.
	moot  result.Finding
	ports []port
	// guessed is set where neither the shape nor the config names the ports. doubtful are then
	// the ports that have never been up and may just be unused.
	guessed  bool
	doubtful []string
	agent    agent
	// linking lasts until the ports have been up, and configuring until Oracle's agent has done.
	linking, configuring bool
	// once is set in a single look, which cannot wait to see whether something lasts.
	once bool
	setup
}

// Look gathers the facts.
func (p *Probe) Look(ctx context.Context) *Facts {
	h, now := p.Host, p.Host.Uptime()
	if p.memory.Ports == nil {
		if p.memory, _ = host.Load[memory](h, memoryPath); p.memory.Ports == nil { // a damaged file is as good as none
			p.memory = memory{Versioned: host.V1, Ports: map[string]*history{}}
		}
	}
	f := &Facts{shape: p.Shape, mtu: cmp.Or(p.Settings.MTU, p.Shape.PortMTU), agent: readAgent(h), once: p.Keep == nil}
	f.configuring = now < p.Settings.BootWindow && f.agent.State != completed
	f.linking = f.configuring && !p.memory.AllUp
	if p.choose(f, listPorts(h)); f.moot.State != "" {
		return f
	}
	for i := range f.ports {
		if port := &f.ports[i]; port.up() || p.memory.Ports[port.key()] != nil && !port.missing {
			p.memory.Ports[port.key()] = cmp.Or(p.memory.Ports[port.key()], &history{Name: port.name})
			p.inspect(ctx, port, now)
		}
	}
	if p.unconnected(f) {
		f.moot = result.Skipped.Because("NoClusterNetwork", "this machine was launched without a cluster network")
		return f
	}
	p.memory.AllUp = p.memory.AllUp || !slices.ContainsFunc(f.ports, func(p port) bool { return !p.up() })
	host.Save(p.Keep, memoryPath, p.memory)
	if time.Since(p.setup.read) > setupLasts || now < p.Settings.BootWindow {
		p.setup = readSetup(ctx, h, f, p.setup)
	}
	f.setup = p.setup
	return f
}

func (p port) key() string { return cmp.Or(p.address, p.name) }

// choose finds the fabric ports among the devices.
func (p *Probe) choose(f *Facts, devices []port) {
	h := p.Host
	var wanted []string
	switch {
	case p.Settings.Ports != nil:
		wanted = p.Settings.Ports
	case p.Shape.Ports == 0:
	case len(p.Shape.PortAddresses) > 0 && !namesOnly(devices):
		wanted = p.Shape.PortAddresses
	case len(p.Shape.PortNames) > 0:
		wanted = p.Shape.PortNames
	default:
		f.guessed = true
		wanted, f.doubtful = p.guess(devices)
	}
	switch {
	case (f.guessed || len(wanted) > 0) && !h.Exists("/sys/class"):
		f.moot = result.Unknown.Because("CannotProbe", "/sys/class is missing")
	case len(wanted)+len(f.doubtful) == 0 && p.Shape.Ports <= 0 || len(wanted) == 0 && !f.guessed:
		f.moot = result.Skipped.Because("NoRDMA", "this machine has no fabric ports")
	}
	podsRun := sync.OnceValue(func() bool { return h.Containers() > 0 })
	for _, w := range wanted {
		if i := slices.IndexFunc(devices, func(d port) bool { return strings.EqualFold(d.address, w) || d.name == w }); i >= 0 {
			d := devices[i]
			// A pod that takes only the interface leaves the device behind, without one.
			d.inPod = d.address != "" && d.netdev == "" && h.Text(d.dir()+"link_layer") == "Ethernet" && podsRun()
			f.ports = append(f.ports, d)
			continue
		}
		d := port{name: w, missing: true}
		if strings.Contains(w, ":") {
			d.address = strings.ToLower(w)
		}
		if known := p.memory.Ports[d.key()]; known != nil {
			d.name = known.Name
		}
		d.inPod = h.Exists(pciDir+"/"+d.address+"/driver") && movableToPods(h) && podsRun()
		f.ports = append(f.ports, d)
	}
}

// namesOnly reports whether there are devices and none has a PCI address, as with soft-RoCE.
func namesOnly(ports []port) bool {
	return len(ports) > 0 && !slices.ContainsFunc(ports, func(p port) bool { return p.address != "" })
}

// unconnected reports whether nothing says that this machine has a cluster network. The same
// shape can be launched without one, and its ports are then there but never set up.
func (p *Probe) unconnected(f *Facts) bool {
	if p.Settings.Ports != nil || p.Instance.ClusterNetwork || f.agent.found || p.Shape.AuthenticatedPorts == 0 {
		return false
	}
	if p.Instance.ID != "" { // The metadata says that Oracle's plugins are off; someone may still have set the ports up.
		return !slices.ContainsFunc(f.ports, func(p port) bool { return p.inPod || p.up() && (p.infiniBand || p.gid >= 0 || !p.hasGIDs) }) && !p.memory.AllUp
	}
	return !f.linking && len(f.ports) > 0 && len(p.memory.Ports) == 0 && !slices.ContainsFunc(f.ports, func(p port) bool { return p.missing || p.state == "" })
}

// Inventory returns the fabric ports, the missing ones too, and their measurements.
func (f *Facts) Inventory() (devices []result.Device, readings []result.Reading) {
	if f.moot.State != "" {
		return nil, nil
	}
	for _, p := range f.ports {
		devices = append(devices, result.Device{ID: p.name, Address: p.address, Interface: p.netdev})
		add := func(name string, value float64) {
			readings = append(readings, result.Reading{Name: name, Device: p.name, Value: value})
		}
		if !p.inPod {
			add("port_rate_bits_per_second", p.gbps*1e9)
		}
		if p.downs != nil {
			add("port_link_downs_total", float64(*p.downs))
		}
		if p.hasErrors {
			add("port_errors_total", float64(p.errors))
		}
	}
	return devices, readings
}

// each judges every port that is up and is the host's.
func (f *Facts) each(fine string, judge func(port) result.Finding) result.Finding {
	if f.moot.State == result.Skipped {
		return f.moot
	} else if len(f.ports) == 0 || f.moot.State != "" {
		return result.NotChecked("rdma.link")
	}
	var findings []result.Finding
	for _, p := range f.ports {
		finding := result.NotChecked("rdma.link")
		if p.inPod {
			finding = inPod
		} else if p.up() {
			if finding = judge(p); finding.State.Rank() > result.OK.Rank() && !finding.Echoes() {
				finding.Message = p.name + " " + finding.Message
			}
		}
		findings = append(findings, finding.On(p.name))
	}
	return result.Merge(result.OK.Say("%s", fine), findings...)
}

var (
	passes  = result.Finding{State: result.OK}
	inPod   = result.Skipped.Because("InPod", "a pod has taken the port")
	notRoCE = result.Skipped.Because("InfiniBand", "InfiniBand has no such thing")
)

func unread(what string) result.Finding {
	return result.Unknown.Because("CannotProbe", "does not show its %s", what)
}
