package rdma

import (
	"cmp"
	"encoding/binary"
	"os"
	"path"
	"testing"
	"time"

	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

func snap(version string) files {
	return files{"/snap/oracle-cloud-agent/current/meta/snap.yaml": "name: oracle-cloud-agent\nversion: " + version + "\n"}
}

func TestTheAgentsStateAndVersion(t *testing.T) {
	rpm := files{"/usr/libexec/oracle-cloud-agent/agent": "", "/usr/bin/rpm": ""}
	for name, c := range map[string]struct {
		tree  files
		at    time.Duration
		setup func(*machine)
		want  result.Finding
	}{
		"done":            {agentDone.With(snap("1.39.0-2")), day, nil, result.OK.Say("Oracle Cloud Agent 1.39.0 has configured")},
		"version unknown": {agentDone.With(snap("edge")), day, nil, result.OK.Say("Oracle Cloud Agent has configured")},
		"old snap":        {agentDone.With(snap("'1.9.0'")), day, nil, result.Warning.Because(result.Reason{Code: "AgentOld"}, "1.9.0 is older than 1.39.0")},
		"old rpm": {agentDone.With(rpm), day, func(m *machine) {
			probetest.Must(m.t, os.Chmod(m.Host.Path("/usr/bin/rpm"), 0o755))
			m.Host.System = probetest.Output{"rpm --query --queryformat %{VERSION} oracle-cloud-agent": "1.38.0"}
		}, result.Warning.Because(result.Reason{Code: "AgentOld"}, "1.38.0")},
		"not started yet":   {nil, time.Minute, nil, result.Waiting.Because(result.Reason{Code: "AgentNotDone"}, "yet")},
		"half written":      {files{agentState: `{"state": "COMP`}, time.Minute, nil, result.Waiting.Because(result.Reason{Code: "AgentNotDone"}, "yet")},
		"never started":     {nil, day, nil, result.Warning.Because(result.Reason{Code: "AgentNotDone"}, "its state is missing")},
		"never done":        {files{agentState: `{"state": "FAILED\nbadly"}`}, day, nil, result.Warning.Because(result.Reason{Code: "AgentNotDone"}, "its state is FAILED badly")},
		"plugins off":       {nil, time.Minute, func(m *machine) { m.Instance.ClusterNetwork = false }, result.Skipped.Because(result.Reason{Code: "NoAgent"}, "")},
		"shape has no gate": {files{agentState: `{"state": "IN_PROGRESS"}`}, time.Minute, func(m *machine) { m.Shape.AuthenticatedPorts = 0 }, result.Skipped.Because(result.Reason{Code: "NoAgent"}, "")},
	} {
		t.Run(name, func(t *testing.T) {
			m := onePort(t, c.tree)
			if c.setup != nil {
				c.setup(m)
			}
			m.want(c.at, Agent, c.want)
		})
	}
}

func TestWhatIsCostlyIsReadOnlyNowAndThen(t *testing.T) {
	m := onePort(t, agentDone)
	for _, l := range []struct {
		at              time.Duration
		installed, seen string
	}{
		{time.Minute, "1.40.0", "1.40.0"}, {75 * time.Second, "1.41.0", "1.40.0"}, {2 * time.Minute, "1.41.0", "1.41.0"},
		{day, "1.42.0", "1.42.0"}, {day + 9*time.Minute, "1.43.0", "1.42.0"}, {day + 10*time.Minute, "1.43.0", "1.43.0"},
	} {
		m.write(snap(l.installed))
		m.want(l.at, Agent, result.OK.Say("%s", l.seen))
	}
}

func TestGPUDirectNeedsPeermemOrDmabuf(t *testing.T) {
	const open, closed = "NVIDIA UNIX Open Kernel Module for x86_64  570.148.08", "NVIDIA UNIX x86_64 Kernel Module  570.148.08"
	driver := func(flavour, kernel string) files {
		return files{"/sys/module/nvidia/version": "", "/proc/driver/nvidia/version": "NVRM version: " + flavour, "/proc/sys/kernel/osrelease": kernel + "\n"}
	}
	neither := result.Warning.Because(result.Reason{Code: "NoGPUDirect"}, "neither")
	for name, c := range map[string]struct {
		tree files
		want result.Finding
	}{
		"peermem":            {driver(closed, "5.15.0-1074-oracle").With(files{"/sys/module/nvidia_peermem/refcnt": "0"}), result.OK.Say("peermem")},
		"the old peermem":    {driver(closed, "5.4.0").With(files{"/sys/module/nv_peer_mem/refcnt": "0"}), result.OK.Say("peermem")},
		"dma-buf":            {driver(open, "5.15.0-302.167.6.el8uek.x86_64"), result.OK.Say("dma-buf")},
		"a kernel too old":   {driver(open, "5.4.17-2136.el8uek.x86_64"), neither},
		"the closed modules": {driver(closed, "6.8.0-1018-oracle"), neither},
		"no driver":          {nil, result.Skipped.Because(result.Reason{Code: "NoNVIDIADriver"}, "")},
	} {
		t.Run(name, func(t *testing.T) {
			m := onePort(t)
			m.look(day) // a module that is loaded later shows at the next look
			m.write(c.tree)
			m.want(day, GPUDirect, c.want)
		})
	}
}

// config is a bridge's configuration space, in which error reporting leads to one more capability.
func config(id, control, next uint16) string {
	space := make([]byte, 4096)
	binary.LittleEndian.PutUint32(space[0x100:], 0x148<<20|1<<16|0x0001)
	binary.LittleEndian.PutUint32(space[0x148:], uint32(next)<<20|1<<16|uint32(id))
	binary.LittleEndian.PutUint16(space[0x14c:], 0x7f) // what it is capable of is not what is on
	binary.LittleEndian.PutUint16(space[0x14e:], control)
	return string(space)
}

func TestACSIsReadFromTheBridgesBetweenAGPUAndAPort(t *testing.T) {
	const acs, upstream = 0x000d, "pci0000:00/0000:00:01.0/0000:08:00.0"
	function := func(dir, file, content string) files {
		return files{pciDir + "/" + path.Base(dir): "-> ../../../devices/" + dir, "/sys/devices/" + dir + "/" + file: content}
	}
	on := result.Warning.Because(result.Reason{Code: "ACSEnabled"}, "such as 0000:09:00.0")
	for name, c := range map[string]struct {
		config, shape, gpuUnder string
		want                    result.Finding
	}{
		"off":                    {config: config(acs, 0, 0), want: result.OK.Say("no bridge")},
		"only source validation": {config: config(acs, 0b0001, 0), want: portOK},
		"requests redirected":    {config: config(acs, 0b0100, 0), want: on},
		"completions redirected": {config: config(acs, 0b1000, 0), want: on},
		"no such capability":     {config: config(0x0019, 0xffff, 0), want: portOK},
		"a list that loops":      {config: config(0x0019, 0xffff, 0x100), want: portOK},
		"read without root":      {config: config(acs, 0, 0)[:64], want: result.Unknown.Because(result.Reason{Code: "CannotProbe"}, "0000:09:00.0")},
		"no switch in common":    {config: config(acs, 0x1d, 0), gpuUnder: "pci0000:80/0000:80:01.0", want: result.Skipped.Because(result.Reason{Code: "NotSupported"}, "no GPU shares")},
		"a virtual machine":      {config: config(acs, 0x1d, 0), shape: "VM.GPU.A100.80G.1", want: result.Skipped.Because(result.Reason{Code: "NotSupported"}, "need ACS")},
		"Grace":                  {config: config(acs, 0x1d, 0), shape: "BM.GPU.GB200.4", want: result.Skipped.Because(result.Reason{Code: "NotSupported"}, "need ACS")},
		"ConnectX-8":             {config: config(acs, 0x1d, 0), shape: "BM.GPU.B300.8", want: result.Skipped.Because(result.Reason{Code: "NotSupported"}, "need ACS")},
	} {
		t.Run(name, func(t *testing.T) {
			gpu := cmp.Or(c.gpuUnder, upstream+"/0000:09:01.0") + "/0000:0f:00.0"
			m := onePort(t)
			m.remove(pciDir + "/0000:0c:00.0")
			m.write(function(upstream+"/0000:09:00.0/0000:0c:00.0", "vendor", "0x15b3"), function(upstream+"/0000:09:00.0", "config", c.config),
				function(gpu, "vendor", "0x10de").With(function(gpu, "class", "0x030200")), function(upstream+"/0000:09:01.0", "config", config(acs, 0, 0)),
				// The root port and a disk's bridge are not on the way.
				function(path.Dir(upstream), "config", config(acs, 0x1d, 0)), function(upstream+"/0000:09:02.0", "config", config(acs, 0x1d, 0)))
			m.Shape.Name = cmp.Or(c.shape, m.Shape.Name)
			m.want(day, ACS, c.want)
		})
	}
}
