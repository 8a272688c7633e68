// Package rdma checks the ports of the cluster network. This file gathers the facts.
package rdma

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/probes/state"
	"okenode/probes/trend"
)

var memoryFile = state.Of[memory](state.Ports)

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
	Keep     state.Queue

	memory   memory
	setup    setup
	setupDue time.Duration
}

type memory struct {
	host.Versioned
	// AllUp is set once every port has been up, which ends the wait for them.
	AllUp bool `json:"allUp,omitempty"`
	// Connected is set once something has shown that the machine has a cluster network.
	Connected bool `json:"connected,omitempty"`
	// Looked is roughly when the last look was; the exact time would have the file written at each.
	Looked time.Duration `json:"looked"`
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
	// errorCounts stand until errorsDue.
	errorCounts errorCounts
	errorsDue   time.Duration
}

// rebase makes the next values a baseline, after a time in which the port was not ours to count.
func (h *history) rebase() {
	h.Downs.Last, h.errorsDue = nil, 0
	for _, c := range h.Errors {
		if c != nil {
			c.Last = nil
		}
	}
}

func recall(h *host.Host, now time.Duration) memory {
	m := memoryFile.LoadOrZero(h) // a damaged file is as good as none
	if m.Ports == nil {
		return memory{Versioned: host.V1, Ports: map[string]*history{}}
	}
	maps.DeleteFunc(m.Ports, func(_ string, past *history) bool { return past == nil })
	if now-m.Looked > flapWindow { // what rose while no daemon ran cannot be put in any window
		for _, past := range m.Ports {
			past.rebase()
		}
	}
	return m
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
	// It is also blind if no daemon has left it counters to compare with.
	once, blind bool
	modules
	setup
}

// Look gathers the facts.
func (p *Probe) Look(ctx context.Context) *Facts {
	h, now := p.Host, p.Host.Uptime()
	if p.memory.Ports == nil {
		p.memory = recall(h, now)
	}
	f := &Facts{shape: p.Shape, mtu: cmp.Or(p.Settings.MTU, p.Shape.PortMTU), agent: readAgent(h), once: p.Keep == nil}
	f.blind = f.once && (len(p.memory.Ports) == 0 || now-p.memory.Looked > flapWindow)
	pluginsOff := p.Instance.ID != "" && !p.Instance.ClusterNetwork
	f.agent.awaited = p.Shape.AuthenticatedPorts != 0 && f.agent.found || p.Shape.AuthenticatedPorts > 0 && !pluginsOff
	f.configuring = now < p.Settings.BootWindow && f.agent.State != completed
	f.linking = f.configuring && (!p.memory.AllUp || f.agent.awaited) // the agent bounces ports that were already up
	if p.choose(f, listPorts(h)); f.moot.State != "" {
		return f
	}
	for i := range f.ports {
		if port := &f.ports[i]; port.up() || p.memory.Ports[port.key()] != nil {
			p.memory.Ports[port.key()] = cmp.Or(p.memory.Ports[port.key()], &history{})
			p.inspect(ctx, port, now)
		}
	}
	if p.unconnected(f) {
		f.moot = result.Skipped.Because(ReasonNoClusterNetwork, "this machine was launched without a cluster network")
		return f
	}
	// A guess may not hold every port yet, which only the shape's count can tell.
	if !f.guessed || p.Shape.Ports > 0 && len(f.ports) >= p.Shape.Ports {
		p.memory.AllUp = p.memory.AllUp || !slices.ContainsFunc(f.ports, func(p port) bool { return !p.up() && !p.inPod })
	}
	p.memory.Looked = now.Truncate(flapWindow / 2)
	memoryFile.Enqueue(p.Keep, p.memory)
	if now >= p.setupDue {
		p.setup, p.setupDue = readSetup(ctx, h, f.ports), now+setupLasts
		if now < p.Settings.BootWindow {
			p.setupDue = now + time.Minute
		}
	}
	f.setup, f.modules = p.setup, readModules(h)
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
	case len(p.Shape.PortNames) > 0 && !slices.ContainsFunc(devices, port.renamed):
		wanted = p.Shape.PortNames
	default:
		f.guessed = true
		wanted, f.doubtful = p.guess(devices)
	}
	switch {
	case (f.guessed || len(wanted) > 0) && !h.Exists("/sys/class"):
		f.moot = result.Unknown.Because(result.ReasonCannotProbe, "/sys/class is missing")
	case f.guessed && len(wanted)+len(f.doubtful) == 0 && p.Shape.Ports < 0 && (p.Instance.ClusterNetwork || f.agent.found):
		f.moot = result.Unknown.Because(ReasonFabricPortsUnknown, "this machine is set up for a cluster network, and shows no fabric port").Fix(nameRemedy)
	case len(wanted)+len(f.doubtful) == 0 && p.Shape.Ports <= 0 || len(wanted) == 0 && !f.guessed:
		f.moot = result.Skipped.Because(ReasonNoRDMA, "this machine has no fabric ports")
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
		// A pod that takes the whole device takes its interface too; one that is left means that the RDMA driver is absent.
		d := p.absent(w)
		dir := pciDir + "/" + d.address
		d.inPod = h.Exists(dir+"/driver") && len(h.Glob(dir+"/net/*")) == 0 && movableToPods(h) && podsRun()
		f.ports = append(f.ports, d)
	}
}

// absent returns a port that has no device, with the name or the address that it had.
func (p *Probe) absent(wanted string) port {
	d := port{name: wanted, missing: true}
	if strings.Contains(wanted, ":") {
		d.address = strings.ToLower(wanted)
	}
	for key, past := range p.memory.Ports {
		if key == d.address || past.Name == wanted && strings.Contains(key, ":") {
			d.name, d.address = past.Name, key
		}
	}
	return d
}

// namesOnly reports whether there are devices and none has a PCI address, as with soft-RoCE.
func namesOnly(ports []port) bool {
	return len(ports) > 0 && !slices.ContainsFunc(ports, func(p port) bool { return p.address != "" })
}

// unconnected reports whether nothing says that this machine has a cluster network. The same
// shape can be launched without one, and its ports are then there but never set up.
func (p *Probe) unconnected(f *Facts) bool {
	// With Oracle's plugins off, someone may still have set the ports up.
	p.memory.Connected = p.memory.Connected || f.agent.found ||
		slices.ContainsFunc(f.ports, func(p port) bool { return p.inPod || p.up() && (p.infiniBand || p.gid >= 0 || !p.hasGIDs) })
	if p.memory.Connected || p.Settings.Ports != nil || p.Instance.ClusterNetwork || p.Shape.AuthenticatedPorts == 0 {
		return false
	}
	if p.Instance.ID != "" { // the metadata says that they are off
		return true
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

// unjudged is what the checks other than rdma.link say where there are no ports to judge.
func (f *Facts) unjudged() result.Finding {
	if f.moot.State == result.Skipped {
		return f.moot
	}
	return result.NotChecked("rdma.link")
}

// each judges every port that is up and is the host's.
func (f *Facts) each(fine string, judge func(port) result.Finding) result.Finding {
	if len(f.ports) == 0 || f.moot.State != "" {
		return f.unjudged()
	}
	var findings []result.Finding
	for _, p := range f.ports {
		finding := result.NotChecked("rdma.link")
		if p.inPod {
			finding = inPod
		} else if p.up() {
			if finding = judge(p); finding.State.Rank() > result.OK.Rank() && !finding.BlockedByOtherCheck() {
				finding.Message = p.name + " " + finding.Message
			}
		}
		findings = append(findings, finding.On(p.name))
	}
	return result.Merge(result.OK.Say("%s", fine), findings...)
}

var (
	passes  = result.Finding{State: result.OK}
	inPod   = result.Skipped.Because(ReasonInPod, "a pod has taken the port")
	oneLook = result.Skipped.Because(ReasonOneLook, "one look cannot tell; the daemon follows the counters")
	notRoCE = result.Skipped.Because(ReasonInfiniBand, "InfiniBand has no such thing")
)

func unread(what string) result.Finding {
	return result.Unknown.Because(result.ReasonCannotProbe, "does not show its %s", what)
}
