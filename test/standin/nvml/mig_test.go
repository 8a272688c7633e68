package nvml

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"okenode/test/lab/overlay"
	"okenode/test/lab/process"
)

const (
	inUse       = " => In use by another client"
	noRoom      = " => Insufficient Resources"
	invalid     = " => Invalid Argument"
	unsupported = " => Not Supported"
	stayPending = " => pending: In use by another client"

	reset     = "nvidia-smi -r -i 0000:0f:00.0"
	makeNodes = "nvidia-ctk system create-device-nodes --control-devices --load-kernel-modules"
	makeLinks = "nvidia-ctk system create-dev-char-symlinks --create-all"
	generate  = "nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml"
)

// machine is a temporary root with one stand-in GPU.
type machine struct {
	*testing.T
	bin, root string
}

func (m machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

// run runs a tool, or has testdata/client.c make a call. A failed tool's output starts with its exit status.
func (m machine) run(command string) string {
	args := []string{"client", command}
	if strings.HasPrefix(command, "nvidia-") {
		args = strings.Fields(command)
	}
	cmd := exec.Command(filepath.Join(m.bin, args[0]), args[1:]...)
	cmd.Env = []string{RootVariable + "=" + m.root}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%v: %s", err, out)
	}
	return strings.TrimSpace(string(out))
}

// play does steps, each in a process of its own. A step is "state WORDS;LINE;...", "open NODE" in another
// process, or "COMMAND => START OF ITS OUTPUT". A command with no arrow must print nothing.
func (m machine) play(steps ...string) {
	m.Helper()
	for i, step := range steps {
		switch verb, rest, _ := strings.Cut(step, " "); verb {
		case "state":
			state := strings.TrimSpace(H100State(1)) + " " + strings.ReplaceAll(rest, ";", "\n")
			m.must(overlay.Write(m.root+"/etc/nvml-standin", []byte(state)))
		case "open":
			m.must(os.MkdirAll(m.root+"/proc/1/fd", 0o755))
			m.must(os.Symlink(rest, fmt.Sprint(m.root, "/proc/1/fd/", i)))
		default:
			command, want, prints := strings.Cut(step, " => ")
			if got := m.run(command); !strings.HasPrefix(got, want) || !prints && got != "" {
				m.Fatalf("step %d, %s: got %q", i, step, got)
			}
		}
	}
}

func TestStandIns(t *testing.T) {
	bin := t.TempDir()
	m := machine{T: t}
	library, err := Build(t.Context(), bin)
	m.must(err)
	m.must(BuildTools(t.Context(), bin, bin))
	m.must(process.Run(t.Context(), "gcc", "-I", headerDir(t), "-o", bin+"/client", "testdata/client.c", library, "-Wl,-rpath,"+bin))
	on := func(name string, test func(machine)) {
		t.Run(name, func(t *testing.T) { test(machine{t, bin, t.TempDir()}) })
	}
	for name, steps := range scripts {
		on(name, func(m machine) { m.play(steps...) })
	}
	on("profiles get NVIDIA's names", profileNames)
	on("processes take turns", concurrentCreation)
	on("the CDI spec follows the layout", specFollowsLayout)
}

// Profile ids: 19 is 1g, 20 1g+me, 15 1g with double memory, 14 2g, 9 3g, 5 4g and 0 7g.
var scripts = map[string][]string{
	"no instance with MIG off": {"state", "mode => 0 0", "create 19" + unsupported, "set 2" + invalid, "set 1", "mode => 1 1", "create 19"},
	"no MIG":                   {"state model=a10", "mode" + unsupported, "set 1" + unsupported, "profiles" + unsupported},
	"seven slices":             slices.Concat([]string{"state mig=1"}, slices.Repeat([]string{"create 19"}, 7), []string{"create 19" + noRoom}),
	"one with media engines":   {"state mig=1", "create 20", "create 20" + noRoom, "create 19"},
	"an index is not an id":    {"state mig=1", "create 1" + invalid},
	"small ones first":         {"state mig=1", "create 19", "create 19", "create 14", "create 9" + noRoom},
	"large ones first":         {"state mig=1", "create 9", "create 14", "create 19", "create 19"},
	"placement": {
		"state mig=1", "place 19 7:1" + invalid, "place 14 1:2" + invalid, "place 9 0:3" + invalid,
		"place 9 0:4", "place 19 3:1" + noRoom, "place 0 0:8" + noRoom, "place 15 6:2", "place 19 6:1" + noRoom, "place 14 4:2",
	},
	"compute instances must fit": {
		"state mig=1", "place 9 4:4", "compute 3 in 4" + unsupported, "compute 1 in 4", "compute 1 in 4" + noRoom, "compute 0 in 4", "compute 0 in 4" + noRoom,
	},
	"taking apart goes from the inside": {
		"state mig=1", "create 0", "compute 4 in 0", "destroy 0" + inUse, "uncompute 4 in 0", "set 0" + inUse, "destroy 0", "destroy 0" + invalid, "set 0", "mode => 0 0",
	},
	"busy": {
		"state busy=1", "set 1" + inUse, "mode => 0 0", "state", "set 1", "place 9 0:4", "place 9 4:4", "compute 2 in 0",
		"state busy=1", "uncompute 2 in 0" + inUse, "destroy 4" + inUse, reset + " => exit status 255",
	},
	"a failing profile":  {"state mig=1 create_fails=2", "create 9 => Unknown Error", "create 14"},
	"an old driver":      {"state ;oldprofiles", "profiles" + unsupported, "set 1", "profiles => 81559"},
	"Hopper at a reboot": {"state held=1;boot 1", "set 1", "create 0", "state ;boot 2", "mode => 0 0", "set 1", "create 0"},
	"A100 at a reboot":   {"state model=a100-40;boot 1", "set 1", "create 0", "state model=a100-40;boot 2", "mode => 1 1", "create 0"},
	"a held A100": {
		"state model=a100-80 held=1", "set 1" + stayPending, "mode => 0 1", "create 0" + unsupported,
		reset + " => exit status 255: The following GPUs could not be reset:\n  GPU 00000000:0F:00.0: In use by another client",
		"state model=a100-80", "mode => 0 1", reset + " => GPU 00000000:0F:00.0 was successfully reset.", "mode => 1 1",
		"create 0", reset + " => GPU", "create 0",
	},
	"a holder's file": {"state model=a100-80;holder /none;holder /dev/nvidia-uvm", "set 1", makeNodes, "set 0" + stayPending},
	"an open node":    {"state model=a100-80", makeNodes, "open /dev/nvidia1", "set 1", "open /dev/nvidia0", "set 0" + stayPending},
	"an A100 in a virtual machine": {
		"state model=a100-80;noreset;boot 1", "set 1 => pending: GPU requires reset", reset + " => exit status 3", "mode => 0 1",
		"state model=a100-80;noreset;boot 2", "mode => 1 1",
	},
	"no driver": {"nvidia-smi -L => exit status 9", generate + " => exit status 1", makeNodes + " => exit status 1", makeLinks + " => exit status 1"},
	"bad arguments": {
		"state", "nvidia-smi -q => exit status 2", "nvidia-smi -r -i 0000:0f:00.0,0000:01:00.0 => exit status 6",
		"nvidia-ctk => exit status 1", "nvidia-ctk cdi generate => exit status 1", "nvidia-ctk system create-device-nodes => exit status 1",
	},
	"the list": {
		"state mig=1 model=h200 name=H200", "place 9 0:4", "compute 0 in 0",
		"nvidia-smi -L => GPU 0: H200 (UUID: GPU-00000000-0000-4000-8000-000000000000)\n  MIG 1c.3g.71gb  Device  0: (UUID: MIG-",
	},
}

func profileNames(m machine) {
	for model, want := range map[string]string{
		"a100-40": "1g.5gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb 1g.5gb 1g.10gb",
		"a100-80": "1g.10gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb 1g.10gb 1g.20gb",
		"h100":    "1g.10gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb 1g.10gb 1g.20gb",
		"h200":    "1g.18gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb 1g.18gb 1g.35gb",
	} {
		m.play("state model=" + model)
		lines := strings.Split(m.run("profiles"), "\n")
		var total float64
		_, err := fmt.Sscan(lines[0], &total)
		m.must(err)
		var names, shapes []string
		for _, line := range lines[1:] {
			var index, id, width, count int
			var memory float64
			var placements string
			_, err := fmt.Sscan(line, &index, &id, &width, &count, &memory, &placements)
			m.must(err)
			names = append(names, fmt.Sprintf("%dg.%.0fgb", width, math.Round(math.Ceil(memory/total*8)/8*math.Ceil(total/1024))))
			shapes = append(shapes, fmt.Sprintf("%d=%d x%d %s", index, id, count, placements))
		}
		want += "; 0=19 x7 0123456:1, 1=14 x3 024:2, 2=9 x2 04:4, 3=5 x1 0:4, 4=0 x1 0:8, 7=20 x1 0123456:1, 9=15 x4 0246:2"
		if got := strings.Join(names, " ") + "; " + strings.Join(shapes, ", "); got != want {
			m.Errorf("%s has %s", model, got)
		}
	}
}

func concurrentCreation(m machine) {
	m.play("state mig=1;slow 20")
	outcomes := make([]string, 12)
	var clients sync.WaitGroup
	for i := range outcomes {
		clients.Go(func() { outcomes[i] = m.run("create 19") })
	}
	clients.Wait()
	if got := strings.Join(outcomes, ""); got != strings.Repeat("Insufficient Resources", 5) {
		m.Errorf("got %q", outcomes)
	}
}

// spec generates the CDI spec, and returns a line with each device's nodes and one with the common nodes.
func (m machine) spec() string {
	m.run(generate)
	data, err := os.ReadFile(m.root + "/var/run/cdi/nvidia.yaml")
	m.must(err)
	type device struct {
		Name  string
		Edits struct {
			Nodes []struct{ Path string } `yaml:"deviceNodes"`
		} `yaml:"containerEdits"`
	}
	var spec struct {
		Devices []device
		Common  device `yaml:",inline"`
	}
	m.must(yaml.Unmarshal(data, &spec))
	var lines []string
	for _, d := range append(spec.Devices, spec.Common) {
		line, _, _ := strings.Cut(d.Name, "-")
		for _, node := range d.Edits.Nodes {
			_, err := os.Stat(m.root + node.Path)
			m.must(err)
			line += " " + strings.TrimPrefix(filepath.Base(node.Path), "nvidia")
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func specFollowsLayout(m machine) {
	m.play("state", makeLinks+" => exit status 1")
	if got := m.spec(); got != "0 0\nGPU 0\nall 0\n ctl" {
		m.Errorf("a whole GPU, before UVM is loaded:\n%s", got)
	}
	m.play(makeNodes, makeLinks, makeLinks, "set 1", generate+" => exit status 1", "place 9 4:4", "compute 0 in 4", "compute 0 in 4")
	want := "0:0 0 -cap21 -cap22\n0:1 0 -cap21 -cap23\nMIG 0 -cap21 -cap22\nMIG 0 -cap21 -cap23\nall 0 -cap21 -cap22 -cap23\n ctl -uvm -uvm-tools -modeset"
	if got := m.spec(); got != want {
		m.Errorf("two MIG devices:\n%s", got)
	}
	for link, want := range map[string]string{"195:255": "/dev/nvidiactl", "195:0": "/dev/nvidia0", "508:23": "/dev/nvidia-caps/nvidia-cap23"} {
		if got, err := os.Readlink(m.root + "/dev/char/" + link); got != want {
			m.Errorf("%s links to %q: %v", link, got, err)
		}
	}
}
