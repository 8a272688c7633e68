package rdma

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
	"okenode/test/standin/h100"
)

type files = probetest.Files

var shape = instance.ShapeNamed("BM.GPU.H100.8")

const active, down = "4: ACTIVE\n", "1: DOWN\n"

// device lays out an RDMA device as the kernel does. Without an address it is soft-RoCE.
func device(name, address, state string) files {
	parent, f := "/devices/virtual", files{}
	if address != "" {
		parent = "/devices/pci0000:00/" + address
		f = files{
			"/sys" + parent + "/uevent": "DRIVER=mlx5_core\nPCI_SLOT_NAME=" + address + "\n", "/sys" + parent + "/net/ens0/mtu": "4220\n",
			"/sys" + parent + "/infiniband/" + name + "/device": "-> ../../../" + address,
		}
	}
	dir := parent + "/infiniband/" + name
	physical := map[string]string{active: "5: LinkUp\n", down: "3: Disabled\n"}[state]
	return f.With(files{classDir + "/" + name: "-> ../.." + dir, "/sys" + dir + "/ports/1/state": state, "/sys" + dir + "/ports/1/phys_state": physical})
}

// bareFabric is the state of each port of a healthy H100, whose second front-end port is unused and down.
func bareFabric() files {
	f := device("mlx5_2", "0000:1f:00.0", active).With(device("mlx5_11", "0000:9a:00.0", down))
	for i, name := range shape.PortNames {
		maps.Copy(f, device(name, shape.PortAddresses[i], active))
	}
	return f
}

func TestEveryFabricPortMustBeUp(t *testing.T) {
	oneDown, early := bareFabric().With(device("mlx5_3", "0000:2a:00.0", down)), files{"/proc/uptime": "600 0"}
	missing := bareFabric()
	delete(missing, classDir+"/mlx5_3")
	vf := idleVF()
	allUp := result.OK.Say("all 16 fabric ports are up")
	isDown := result.Failed.Because(result.Reason{Code: "PortDown"}, "15 of 16 fabric ports are up: mlx5_3 (ens0 0000:2a:00.0) is DOWN/Disabled").On("mlx5_3")
	starting := result.Waiting.Because(result.Reason{Code: "FabricStarting"}, "15 of 16").On("mlx5_3")
	for name, c := range map[string]struct {
		tree  files
		shape string
		ports host.List
		want  result.Finding
	}{
		"front-end port down":  {tree: bareFabric(), want: allUp},
		"virtual function":     {tree: bareFabric().With(vf), want: allUp},
		"renamed":              {tree: missing.With(device("rocep42s0", "0000:2a:00.0", active)), want: allUp},
		"port down":            {tree: oneDown, want: isDown},
		"port missing":         {tree: missing, want: result.Failed.Because(result.Reason{Code: "PortMissing"}, "0000:2a:00.0 is missing").On("0000:2a:00.0")},
		"state unreadable":     {tree: bareFabric().With(device("mlx5_3", "0000:2a:00.0", "")), want: result.Unknown.Because(result.Reason{Code: "CannotProbe"}, "mlx5_3").On("mlx5_3")},
		"in the boot window":   {tree: oneDown.With(early), want: starting},
		"past the boot window": {tree: oneDown.With(files{"/proc/uptime": "1801 0"}), want: isDown},
		"agent at work":        {tree: oneDown.With(early, files{agentState: `{"state": "IN_PROGRESS"}`}), want: starting},
		"agent done":           {tree: oneDown.With(early, files{agentState: `{"state": "COMPLETED"}`}), want: isDown},
		"shape has only names": {tree: oneDown, shape: "BM.GPU.GB200-v2.4", want: result.Failed.Because(result.Reason{Code: "PortDown"}, "3 of 4").On("mlx5_3")},
		"host has only names":  {tree: device("mlx5_0", "", active).With(device("mlx5_2", "", down)), shape: "BM.GPU.L40S.4", want: result.Failed.Because(result.Reason{Code: "PortDown"}, "mlx5_2 is DOWN").On("mlx5_2")},
		"shape has no fabric":  {tree: oneDown, shape: "BM.GPU.A10.4", want: result.Skipped.Because(result.Reason{Code: "NoRDMA"}, "no fabric ports")},
		"unknown shape":        {tree: bareFabric().With(vf), shape: "BM.GPU.NEW.8", want: result.Unknown.Because(result.Reason{Code: "FabricPortsUnknown"}, "whether mlx5_11 should be up").Fix("rdma.ports")},
		"unknown, no devices":  {tree: files{"/sys/class/net/lo/mtu": ""}, shape: "BM.GPU.NEW.8", want: result.Skipped.Because(result.Reason{Code: "NoRDMA"}, "no fabric ports")},
		"ports listed":         {tree: oneDown, ports: host.List{"mlx5_0", "0000:D5:00.1"}, want: result.OK.Say("all 2")},
		"listed port down":     {tree: bareFabric(), ports: host.List{"mlx5_11"}, want: result.Failed.Because(result.Reason{Code: "PortDown"}, "0 of 1").On("mlx5_11")},
		"no ports listed":      {tree: oneDown, ports: host.List{}, want: result.Skipped.Because(result.Reason{Code: "NoRDMA"}, "no fabric ports")},
		"no sysfs":             {want: result.Unknown.Because(result.Reason{Code: "CannotProbe"}, "/sys/class")},
	} {
		t.Run(name, func(t *testing.T) {
			p := Probe{Host: probetest.Host(t, c.tree), Shape: shape, Settings: Settings{Ports: c.ports, BootWindow: 30 * time.Minute}}
			if c.shape != "" {
				p.Shape = instance.ShapeNamed(c.shape)
			}
			probetest.Want(t, Link(p.Look(t.Context())), c.want)
		})
	}
}

func TestTheBootWindowEndsOnceThePortsHaveBeenUp(t *testing.T) {
	h := probetest.Host(t, device("rxe0", "", active).With(files{"/proc/uptime": "60 0"}))
	p := Probe{Host: h, Settings: Settings{Ports: host.List{"rxe0"}, BootWindow: time.Hour}}
	probetest.Want(t, Link(p.Look(t.Context())), result.OK.Say("all 1"))
	probetest.Write(t, h, files{classDir + "/rxe0/ports/1/state": down})
	probetest.Want(t, Link(p.Look(t.Context())), result.Failed.Because(result.Reason{Code: "PortDown"}, "rxe0 is DOWN").On("rxe0"))
}

func TestACapturedTreeMayHaveDirectoriesForLinks(t *testing.T) {
	h := probetest.Captured(t, files{classDir + "/mlx5_9/ports/1/state": active, classDir + "/mlx5_9/device/uevent": "PCI_SLOT_NAME=0000:50:00.0\n"})
	p := Probe{Host: h, Shape: instance.ShapeNamed("BM.GPU.T1.2")}
	probetest.Want(t, Link(p.Look(t.Context())), result.OK.Say("all 1"))
}

func TestAHealthyMachinePassesEveryCheck(t *testing.T) {
	m := newMachine(t, files(h100.Files()), frontEnd(), idleVF())
	m.supplicants(16)
	f := m.look(day)
	for name, check := range everyCheck {
		if got := check(f); got.State != result.OK && name != "acs" { // the stand-in has no PCIe switches
			t.Errorf("%s: %+v", name, got)
		}
	}
	devices, readings := f.Inventory()
	if len(devices) != 16 || devices[2] != (result.Device{ID: "mlx5_3", Address: "0000:2a:00.0", Interface: "rdma2"}) ||
		len(readings) != 48 || !slices.Contains(readings, result.Reading{Name: "port_rate_bits_per_second", Device: "mlx5_3", Value: 200e9}) {
		t.Errorf("got %v and %v", devices, readings)
	}
}

func TestPortsThatAppearLateAreWaitedForAndFound(t *testing.T) {
	for name, lost := range map[string]bool{"all come": false, "one never comes": true} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, files{"/sys/class/net/lo/mtu": "65536"})
			m.want(time.Minute, Link, result.Waiting.Because(result.Reason{Code: "FabricStarting"}, "0 of 16").On(shape.PortAddresses...))
			m.want(time.Minute, Agent, result.Waiting.Because(result.Reason{Code: "AgentNotDone"}, "yet"))
			m.write(fabric(), frontEnd())
			linked, done := result.OK.Say("all 16"), result.OK.Say("all 16")
			if lost {
				m.remove(classDir + "/mlx5_3")
				linked = result.Waiting.Because(result.Reason{Code: "FabricStarting"}, "15 of 16").On("0000:2a:00.0")
				done = result.Failed.Because(result.Reason{Code: "PortMissing"}, "0000:2a:00.0 is missing").On("0000:2a:00.0")
			}
			m.want(4*time.Minute, Link, linked)
			m.write(agentDone)
			m.want(5*time.Minute, Link, done)
			m.want(5*time.Minute, Agent, result.OK.Say("has configured"))
			m.remove(agentState) // the window ends without the agent too
			m.want(31*time.Minute, Link, done)
		})
	}
}

func TestALostCardIsNamedThoughTheOthersTakeItsName(t *testing.T) {
	tree := files{}
	for i, address := range shape.PortAddresses[1:] {
		maps.Copy(tree, h100.Port(fmt.Sprint("mlx5_", i), address, fmt.Sprint("rdma", i)))
	}
	newMachine(t, tree).want(day, Link, result.Failed.Because(result.Reason{Code: "PortMissing"}, "15 of 16").On("0000:0c:00.0"))
}

func TestTheAgentMayBounceAPortThatWasUp(t *testing.T) {
	m := newMachine(t, fabric())
	m.want(time.Minute, Link, result.OK.Say("all 16"))
	m.write(portDown("mlx5_3"))
	m.want(90*time.Second, Link, result.Waiting.Because(result.Reason{Code: "FabricStarting"}, "15 of 16").On("mlx5_3"))
	m.want(31*time.Minute, Link, result.Failed.Because(result.Reason{Code: "PortDown"}, "mlx5_3 (rdma2 0000:2a:00.0) is DOWN/Polling").On("mlx5_3"))
	// One cause is told once.
	for _, check := range []judgeFunc{Rate, Flaps, Errors, Address, MTU} {
		m.want(31*time.Minute, check, result.NotChecked("rdma.link").On("mlx5_3"))
	}
	m.write(portUp("mlx5_3"))
	m.want(32*time.Minute, Link, result.OK.Say("all 16"))
}

func TestAPortInAPodIsNoFault(t *testing.T) {
	const device, netdev = classDir + "/mlx5_3", pciDir + "/0000:2a:00.0/net/rdma2"
	for name, c := range map[string]struct {
		taken []string
		ports host.List
	}{
		"its interface":     {taken: []string{netdev}},
		"the whole device":  {taken: []string{netdev, device}},
		"one known by name": {taken: []string{netdev, device}, ports: shape.PortNames},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, fabric(), agentDone, podRuns, inPort("mlx5_3", "gid_attrs/ndevs/0", "net1"))
			m.Settings.Ports = c.ports
			m.supplicants(16)
			m.look(day)
			m.write(inPort("mlx5_3", "gids/3", noGID))
			m.remove(append(c.taken, supplicantDir+"rdma2")...)
			m.look(day + time.Minute)
			m.look(day + 2*time.Minute)
			f := m.look(day + 3*time.Minute)
			probetest.Want(t, Link(f), result.OK.Say("15 fabric ports are up, and pods have taken the other 1"))
			for _, check := range []judgeFunc{Link, Rate, Flaps, Errors, Address, MTU, Auth} {
				if got := check(f); got.State != result.OK || got.StateOf("mlx5_3") != result.Skipped {
					t.Errorf("got %+v", got)
				}
			}
			// It comes back with what the pod did to it.
			m.remove(device, "/sys/class/net/rdma2", pciDir+"/0000:2a:00.0/", pciDir+"/0000:2a:00.0")
			m.write(files(h100.Port("mlx5_3", "0000:2a:00.0", "rdma2")))
			m.write(drops("rdma2", 9), inPort("mlx5_3", "counters/symbol_error", "900"))
			m.want(day+time.Hour, Flaps, result.OK.Say("no port"))
			m.want(day+time.Hour, Errors, result.OK.Say("no error"))
		})
	}
}

func TestALostDeviceIsNotTakenForOneInAPod(t *testing.T) {
	const function = pciDir + "/0000:2a:00.0"
	for name, gone := range map[string][]string{
		"no pod runs":           {function + "/net/rdma2", "/proc/77"},
		"its function is gone":  {function},
		"its driver let go":     {function + "/net/rdma2", function + "/driver"},
		"its interface is left": nil,
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, fabric(), podRuns)
			m.look(day)
			m.remove(append(gone, classDir+"/mlx5_3")...)
			m.want(day, Link, result.Failed.Because(result.Reason{Code: "PortMissing"}, "mlx5_3 (0000:2a:00.0) is missing").On("mlx5_3"))
		})
	}
}

func TestOnlyAMachineWithAClusterNetworkNeedsItsPorts(t *testing.T) {
	off := instance.Instance{ID: "ocid1.instance"}
	none, fault := result.Skipped.Because(result.Reason{Code: "NoClusterNetwork"}, "without"), result.Failed.Because(result.Reason{Code: "PortDown"}, "0 of 16").On(shape.PortNames...)
	unaddressed := files{}
	for _, name := range shape.PortNames {
		maps.Copy(unaddressed, inPort(name, "gids/3", noGID))
	}
	dark := portDown(shape.PortNames...)
	for name, c := range map[string]struct {
		instance instance.Instance
		tree     files
		ports    host.List
		at       time.Duration
		want     result.Finding
	}{
		"plugins off":               {off, dark, nil, day, none},
		"plugins off, at boot":      {off, dark, nil, time.Minute, none},
		"plugins off, links up":     {off, unaddressed, nil, day, none},
		"plugins off, set up":       {off, nil, nil, day, result.OK.Say("all 16")},
		"plugins on":                {withPlugins, dark, nil, day, fault},
		"no metadata":               {instance.Instance{}, dark, nil, day, none},
		"no metadata, at boot":      {instance.Instance{}, dark, nil, time.Minute, result.Waiting.Because(result.Reason{Code: "FabricStarting"}, "0 of 16").On(shape.PortNames...)},
		"no metadata, but an agent": {instance.Instance{}, dark.With(agentDone), nil, day, fault},
		"ports listed":              {off, dark, shape.PortNames, day, fault},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, fabric(), frontEnd(), c.tree)
			m.Instance, m.Settings.Ports = c.instance, c.ports
			f := m.look(c.at)
			probetest.Want(t, Link(f), c.want)
			if c.want.State == result.Skipped {
				for _, check := range everyCheck {
					probetest.Want(t, check(f), none)
				}
			}
		})
	}
}

func TestAClusterNetworkThatWorkedIsNotForgottenWhenItFails(t *testing.T) {
	m := newMachine(t, fabric(), portDown("mlx5_3"))
	m.Instance.ClusterNetwork = false
	m.look(day)
	m.write(portDown(shape.PortNames...))
	m.restart()
	m.want(day, Link, result.Failed.Because(result.Reason{Code: "PortDown"}, "0 of 16").On(shape.PortNames...))
}

func TestAnUnknownShapeBlamesOnlyPortsThatAreSurelyTheFabrics(t *testing.T) {
	named, plain := files(h100.Port("mlx5_0", "0000:0c:00.0", "rdma0")), files(h100.Port("mlx5_0", "0000:0c:00.0", "ens1"))
	spare, failed := files(h100.Port("mlx5_5", "0000:41:00.0", "ens5")), result.Failed.Because(result.Reason{Code: "PortDown"}, "0 of 1").On("mlx5_0")
	one := result.OK.Say("all 1 fabric ports are up; the shape is not known")
	for name, c := range map[string]struct {
		tree, then files
		plugins    bool
		want       result.Finding
	}{
		"named by the agent":        {named.With(spare), portDown("mlx5_5"), true, one},
		"named, and down":           {named, portDown("mlx5_0"), true, failed},
		"with a supplicant, down":   {plain.With(files{supplicantUnit("ens1"): ""}), portDown("mlx5_0"), true, failed},
		"a BlueField":               {plain.With(spare), portDown("mlx5_5").With(files{classDir + "/mlx5_5/hca_type": "MT41692\n"}), true, one},
		"perhaps without a cable":   {plain.With(spare), portDown("mlx5_5"), true, result.Unknown.Because(result.Reason{Code: "FabricPortsUnknown"}, "whether mlx5_5 should")},
		"only the front end":        {nil, nil, false, result.Skipped.Because(result.Reason{Code: "NoRDMA"}, "no fabric ports")},
		"plugins on, and no device": {nil, nil, true, result.Unknown.Because(result.Reason{Code: "FabricPortsUnknown"}, "shows no fabric port")},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, c.tree, frontEnd(), idleVF(), c.then)
			m.Shape, m.Instance.ClusterNetwork = instance.ShapeNamed("BM.GPU.NEW.8"), c.plugins
			m.want(day, Link, c.want)
		})
	}
	t.Run("one that has been up", func(t *testing.T) {
		m := newMachine(t, plain, frontEnd())
		m.Shape = instance.ShapeNamed("BM.GPU.NEW.8")
		m.want(day, Link, one)
		m.write(portDown("mlx5_0"))
		m.want(day, Link, failed)
		m.remove(classDir + "/mlx5_0")
		m.restart()
		m.want(day, Link, result.Failed.Because(result.Reason{Code: "PortMissing"}, "mlx5_0 (0000:0c:00.0) is missing").On("mlx5_0"))
	})
}

func TestAShapeWithOnlyACountWaitsForThatMany(t *testing.T) {
	m := newMachine(t, frontEnd())
	m.Shape = instance.ShapeNamed("BM.GPU.MI355X-v0.8")
	for i := range 8 {
		m.want(time.Minute, Link, result.Waiting.Because(result.Reason{Code: "FabricStarting"}, "the shape has %d more", 8-i))
		m.write(files(h100.Port(fmt.Sprint("ionic_", i), shape.PortAddresses[2*i], fmt.Sprint("rdma", i))))
	}
	m.want(time.Minute, Link, result.OK.Say("all 8"))
}

func TestInfiniBandIsJudgedByItsOwnStatesAndCounters(t *testing.T) {
	for name, names := range map[string][]string{"as listed": {"mlx5_0", "mlx5_1", "mlx5_3", "mlx5_4"}, "renamed by udev": {"ibp3s0", "ibP2p3s0", "ibP16p3s0", "ibP18p3s0"}} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, frontEnd())
			m.Shape, m.Instance.ClusterNetwork = instance.ShapeNamed("BM.GPU.GB200-v2.4"), false
			for i, name := range names {
				m.write(files(h100.Port(name, fmt.Sprintf("001%d:03:00.0", i), fmt.Sprint("ib", i))))
				m.write(inPort(name, "link_layer", "InfiniBand"), inPort(name, "rate", "400 Gb/sec (4X NDR)"), inPort(name, "gids/3", noGID), inPort(name, "counters/link_downed", "0"))
			}
			m.want(time.Minute, Link, result.OK.Say("all 4"))
			m.want(time.Minute, Agent, result.Skipped.Because(result.Reason{Code: "NoAgent"}, "does not wait"))
			m.want(day, Rate, result.OK.Say("400 Gb/s"))
			m.want(day, Address, notRoCE)
			m.want(day, MTU, notRoCE)
			m.want(day, Auth, result.Skipped.Because(result.Reason{Code: "No8021X"}, "802.1X"))
			m.write(inPort(names[1], "counters/link_downed", "1"))
			m.want(day, Flaps, result.Warning.Because(result.Reason{Code: "PortDropped"}, "dropped").On(names[1]))
			m.write(inPort(names[1], "state", "2: INIT"))
			m.want(day, Link, result.Failed.Because(result.Reason{Code: "PortDown"}, "is INIT/LinkUp").On(names[1]))
		})
	}
}

func TestSoftRoCEFindsItsInterfaceThroughItsGIDs(t *testing.T) {
	m := newMachine(t, device("mlx5_0", "", active), agentDone, podRuns, drops("rdma0", 0), files{"/sys/class/net/rdma0/mtu": "4220"},
		inPort("mlx5_0", "gid_attrs/ndevs/0", "rdma0"), inPort("mlx5_0", "rate", "2.5 Gb/sec (1X SDR)"), inPort("mlx5_0", "link_layer", "Ethernet"),
		inPort("mlx5_0", "gid_attrs/types/0", "RoCE v2"), inPort("mlx5_0", "gids/1", someGID))
	m.Settings.Ports = host.List{"mlx5_0"}
	m.supplicants(1)
	for _, check := range []judgeFunc{Link, Rate, Flaps, Address, MTU, Auth} {
		m.want(day, check, portOK)
	}
	m.want(day, Errors, result.Skipped.Because(result.Reason{Code: "NotSupported"}, "no error counters"))
}

func TestWithoutSysfsNothingPasses(t *testing.T) {
	f := newMachine(t).look(day)
	for name, check := range everyCheck {
		if got := check(f); got.State != result.Unknown {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestRateMTUAndAddress(t *testing.T) {
	slow, small, bare := inPort("mlx5_3", "rate", "100 Gb/sec (2X HDR)"), files{"/sys/class/net/rdma2/mtu": "1500\n"}, inPort("mlx5_3", "gids/3", noGID)
	allSlow := files{}
	for _, name := range shape.PortNames {
		maps.Copy(allSlow, inPort(name, "rate", "100 Gb/sec (2X HDR)"))
	}
	unknown := func(m *machine) { m.Shape = instance.ShapeNamed("BM.GPU.NEW.8") }
	for name, c := range map[string]struct {
		check judgeFunc
		tree  files
		setup func(*machine)
		want  result.Finding
	}{
		"slower than its peers":  {Rate, slow, nil, result.Failed.Because(result.Reason{Code: "PortSlow"}, "mlx5_3 runs at 100 Gb/s, and its peers at 200").On("mlx5_3").Needs(result.Service)},
		"slower, unknown shape":  {Rate, slow, unknown, result.Warning.Because(result.Reason{Code: "PortSlow"}, "its peers at 200").On("mlx5_3")},
		"all slower":             {Rate, allSlow, nil, result.Warning.Because(result.Reason{Code: "PortSlow"}, "the shape has 200").On(shape.PortNames...)},
		"rate unreadable":        {Rate, inPort("mlx5_3", "rate", ""), nil, unreadable("rate").On("mlx5_3")},
		"small MTU":              {MTU, small, nil, result.Warning.Because(result.Reason{Code: "WrongMTU"}, "1500, not 4220").On("mlx5_3")},
		"small, unknown shape":   {MTU, small, unknown, result.Warning.Because(result.Reason{Code: "WrongMTU"}, "1500, not 4220").On("mlx5_3")},
		"small on purpose":       {MTU, small, func(m *machine) { m.Settings.MTU = 1500 }, result.OK.Say("at least 1500")},
		"large MTU":              {MTU, files{"/sys/class/net/rdma2/mtu": "9000\n"}, nil, result.OK.Say("at least 4220")},
		"MTU unreadable":         {MTU, files{"/sys/class/net/rdma2/mtu": ""}, nil, unreadable("MTU").On("mlx5_3")},
		"MTU not set yet":        {MTU, small.With(bare), func(m *machine) { m.Settings.BootWindow = 2 * day }, result.NotChecked("rdma.address").On("mlx5_3")},
		"no address":             {Address, bare, nil, result.Failed.Because(result.Reason{Code: "NoAddress"}, "mlx5_3 has no address").On("mlx5_3").Needs(result.Reboot)},
		"no address yet":         {Address, bare, func(m *machine) { m.Settings.BootWindow = 2 * day }, result.Waiting.Because(result.Reason{Code: "NoAddress"}, "yet").On("mlx5_3")},
		"none, unknown shape":    {Address, bare, unknown, result.Failed.Because(result.Reason{Code: "NoAddress"}, "mlx5_3").On("mlx5_3").Needs(result.Reboot)},
		"none, and none needed":  {Address, bare, func(m *machine) { m.Shape.AuthenticatedPorts = 0 }, portOK},
		"only a RoCE v1 entry":   {Address, inPort("mlx5_3", "gid_attrs/types/3", "IB/RoCE v1"), nil, result.Failed.Because(result.Reason{Code: "NoAddress"}, "mlx5_3").On("mlx5_3").Needs(result.Reboot)},
		"only an IPv6 address":   {Address, inPort("mlx5_3", "gids/3", "fd00:0000:0000:0000:0000:0000:0000:0001"), nil, portOK},
		"GID at another index":   {Address, bare.With(inPort("mlx5_3", "gids/5", someGID), inPort("mlx5_3", "gid_attrs/types/5", "RoCE v2")), nil, result.Warning.Because(result.Reason{Code: "GIDMoved"}, "index 5, not 3").On("mlx5_3")},
		"GIDs were not captured": {Address, nil, func(m *machine) { m.remove(classDir + "/mlx5_3/ports/1/gids") }, unreadable("GIDs").On("mlx5_3")},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, fabric(), c.tree)
			if m.Keep = nil; c.setup != nil {
				c.setup(m)
			}
			m.want(day, c.check, c.want)
		})
	}
}

func TestTheDaemonWaitsOutAChangeOfAddress(t *testing.T) {
	m := newMachine(t, fabric(), agentDone, inPort("mlx5_3", "gids/3", noGID))
	for _, after := range []time.Duration{0, time.Second, 2 * time.Second} { // a burst of events is not a wait
		m.want(day+after, Address, result.Waiting.Because(result.Reason{Code: "NoAddress"}, "yet").On("mlx5_3"))
	}
	m.want(day+30*time.Second, Address, result.Failed.Because(result.Reason{Code: "NoAddress"}, "mlx5_3").On("mlx5_3").Needs(result.Reboot))
}

func TestASparePortOfAnUnknownShapeNeedsNoAddress(t *testing.T) {
	m := newMachine(t, frontEnd(), files(h100.Port("mlx5_5", "0000:41:00.0", "ens5")), inPort("mlx5_5", "gids/3", noGID))
	m.Shape, m.Instance, m.Keep = instance.ShapeNamed("BM.GPU.NEW.8"), instance.Instance{}, nil
	m.want(day, Address, result.Warning.Because(result.Reason{Code: "NoAddress"}, "mlx5_5").On("mlx5_5").Fix("rdma.ports"))
}
