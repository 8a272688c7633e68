package rdma

import (
	"maps"
	"testing"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

type files = probetest.Files

var h100 = instance.ShapeNamed("BM.GPU.H100.8")

const active, down = "4: ACTIVE\n", "1: DOWN\n"

// device lays out an RDMA device as the kernel does. Without an address it is soft-RoCE.
func device(name, address, state string) files {
	parent, f := "/devices/virtual", files{}
	if address != "" {
		parent = "/devices/pci0000:00/" + address
		f = files{
			"/sys" + parent + "/uevent": "DRIVER=mlx5_core\nPCI_SLOT_NAME=" + address + "\n", "/sys" + parent + "/net/rdma0/mtu": "4220\n",
			"/sys" + parent + "/infiniband/" + name + "/device": "-> ../../../" + address,
		}
	}
	dir := parent + "/infiniband/" + name
	physical := map[string]string{active: "5: LinkUp\n", down: "3: Disabled\n"}[state]
	return f.With(files{classDir + "/" + name: "-> ../.." + dir, "/sys" + dir + "/ports/1/state": state, "/sys" + dir + "/ports/1/phys_state": physical})
}

// fabric is a healthy H100, whose second front-end port is unused and down.
func fabric() files {
	f := device("mlx5_2", "0000:1f:00.0", active).With(device("mlx5_11", "0000:9a:00.0", down))
	for i, name := range h100.PortNames {
		maps.Copy(f, device(name, h100.PortAddresses[i], active))
	}
	return f
}

func TestEveryFabricPortMustBeUp(t *testing.T) {
	oneDown, early := fabric().With(device("mlx5_3", "0000:2a:00.0", down)), files{"/proc/uptime": "600 0"}
	missing := fabric()
	delete(missing, classDir+"/mlx5_3")
	vf := device("mlx5_20", "0000:0c:00.2", down).With(files{"/sys/devices/pci0000:00/0000:0c:00.2/physfn": "-> ../0000:0c:00.0"})
	allUp := result.OK.Say("all 16 fabric ports are up")
	portDown := result.Failed.Because("PortDown", "15 of 16 fabric ports are up: mlx5_3 (rdma0 0000:2a:00.0) is DOWN/Disabled").On("mlx5_3")
	starting := result.Waiting.Because("FabricStarting", "15 of 16").On("mlx5_3")
	for name, c := range map[string]struct {
		tree  files
		shape string
		ports host.List
		want  result.Finding
	}{
		"front-end port down":  {tree: fabric(), want: allUp},
		"virtual function":     {tree: fabric().With(vf), want: allUp},
		"renamed":              {tree: missing.With(device("rocep42s0", "0000:2a:00.0", active)), want: allUp},
		"port down":            {tree: oneDown, want: portDown},
		"port missing":         {tree: missing, want: result.Failed.Because("PortMissing", "0000:2a:00.0 is missing").On("0000:2a:00.0")},
		"state unreadable":     {tree: fabric().With(device("mlx5_3", "0000:2a:00.0", "")), want: result.Unknown.Because("CannotProbe", "mlx5_3").On("mlx5_3")},
		"in the boot window":   {tree: oneDown.With(early), want: starting},
		"past the boot window": {tree: oneDown.With(files{"/proc/uptime": "1801 0"}), want: portDown},
		"agent at work":        {tree: oneDown.With(early, files{agentState: `{"state": "IN_PROGRESS"}`}), want: starting},
		"agent done":           {tree: oneDown.With(early, files{agentState: `{"state": "COMPLETED"}`}), want: portDown},
		"shape has only names": {tree: oneDown, shape: "BM.GPU.GB200-v2.4", want: result.Failed.Because("PortDown", "3 of 4").On("mlx5_3")},
		"host has only names":  {tree: device("mlx5_0", "", active).With(device("mlx5_2", "", down)), shape: "BM.GPU.L40S.4", want: result.Failed.Because("PortDown", "mlx5_2 is DOWN").On("mlx5_2")},
		"shape has no fabric":  {tree: oneDown, shape: "BM.GPU.A10.4", want: result.Skipped.Because("NoRDMA", "no fabric ports")},
		"unknown shape":        {tree: fabric().With(vf), shape: "BM.GPU.NEW.8", want: result.Unknown.Because("FabricPortsUnknown", "17 of 18").Fix("rdma.ports")},
		"unknown, no devices":  {tree: files{"/sys/class/net/lo/mtu": ""}, shape: "BM.GPU.NEW.8", want: result.Skipped.Because("NoRDMA", "no RDMA devices")},
		"ports listed":         {tree: oneDown, ports: host.List{"mlx5_0", "0000:D5:00.1"}, want: result.OK.Say("all 2")},
		"listed port down":     {tree: fabric(), ports: host.List{"mlx5_11"}, want: result.Failed.Because("PortDown", "0 of 1").On("mlx5_11")},
		"no ports listed":      {tree: oneDown, ports: host.List{}, want: result.Skipped.Because("NoRDMA", "no fabric ports")},
		"no sysfs":             {want: result.Unknown.Because("CannotProbe", "/sys/class")},
	} {
		t.Run(name, func(t *testing.T) {
			l := Links{Host: probetest.Host(t, c.tree), Shape: h100, Settings: Settings{Ports: c.ports, BootWindow: 30 * time.Minute}}
			if c.shape != "" {
				l.Shape = instance.ShapeNamed(c.shape)
			}
			probetest.Want(t, l.Check(t.Context()), c.want)
		})
	}
}

func TestTheBootWindowEndsOnceThePortsHaveBeenUp(t *testing.T) {
	h := probetest.Host(t, device("rxe0", "", active).With(files{"/proc/uptime": "60 0"}))
	l := Links{Host: h, Settings: Settings{Ports: host.List{"rxe0"}, BootWindow: time.Hour}}
	probetest.Want(t, l.Check(t.Context()), result.OK.Say("all 1"))
	probetest.Write(t, h, files{classDir + "/rxe0/ports/1/state": down})
	probetest.Want(t, l.Check(t.Context()), result.Failed.Because("PortDown", "rxe0 is DOWN").On("rxe0"))
}

func TestACapturedTreeMayHaveDirectoriesForLinks(t *testing.T) {
	h := probetest.Captured(t, files{classDir + "/mlx5_9/ports/1/state": active, classDir + "/mlx5_9/device/uevent": "PCI_SLOT_NAME=0000:50:00.0\n"})
	l := Links{Host: h, Shape: instance.ShapeNamed("BM.GPU.T1.2")}
	probetest.Want(t, l.Check(t.Context()), result.OK.Say("all 1"))
}
