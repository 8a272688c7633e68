// Package fakegpu gives a fakehost GPUs: the real NVML child, on the stand-ins for NVIDIA's library and tools.
package fakegpu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"okenode/probes/gpu"
	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/test/fakehost"
	"okenode/test/standin/nvml"
)

const (
	// StatePath holds the stand-in's state. Without it there is no driver.
	StatePath = "/etc/nvml-standin"
	// Driver is the version that Set loads.
	Driver = "570.148.08"
	// Library is what a CDI spec mounts, but for its version.
	Library = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so."
)

var built string

// Main is for TestMain. It builds the child and the stand-ins.
func Main(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if built, err = os.MkdirTemp("", "okenode-nvml"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(built)) }()
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", built, "okenode/cmd/okenode-nvml")
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	if _, err := nvml.Build(context.Background(), built); err != nil {
		return err
	}
	if err := nvml.BuildTools(context.Background(), built, built); err != nil {
		return err
	}
	m.Run()
	return nil
}

// GPUs are one host's. The environment names that host, so a test has one at a time.
type GPUs struct {
	t     *testing.T
	h     *fakehost.Host
	count int
	boots int
}

// New puts count GPUs on the host's bus, with a driver and the toolkit. Words and lines are as for Set.
func New(t *testing.T, h *fakehost.Host, count int, words string, lines ...string) *GPUs {
	g := &GPUs{t: t, h: h, count: count}
	t.Setenv("LD_LIBRARY_PATH", built)
	t.Setenv(nvml.RootVariable, h.Root)
	t.Setenv(nvml.StateVariable, h.Path(StatePath))
	for _, line := range g.lines() {
		dir := "/sys/bus/pci/devices/" + strings.Fields(line)[1]
		h.WriteFile(dir+"/vendor", "0x10de\n")
		h.WriteFile(dir+"/class", "0x030200\n")
	}
	h.WriteFile("/proc/uptime", "100 0\n")
	h.WriteFile(Library+Driver, "stand-in")
	h.WriteProgram("/usr/bin/nvidia-ctk")
	h.OnChange("nvidia-ctk", g.Tool)
	h.OnChange("nvidia-smi", g.Tool)
	h.OnChange("flock ", g.Child)
	h.Volatile = append(h.Volatile, gpu.ChangePauseFile.Path) // it tells the time
	g.boot()
	g.Set(words, lines...)
	return g
}

func (g *GPUs) lines() []string {
	return strings.Split(strings.TrimSpace(nvml.H100State(g.count)), "\n")[1:]
}

// Set gives each GPU the stand-in's words, and ends the state with the lines. The layouts stay.
func (g *GPUs) Set(words string, lines ...string) {
	g.h.WriteFile(StatePath, "driver "+Driver+"\n"+strings.Join(g.lines(), " "+words+"\n")+" "+words+"\n"+strings.Join(lines, "\n")+"\n")
}

// Reboot ends what a reboot does: the instances, and all that lies in memory.
func (g *GPUs) Reboot() {
	for _, dir := range []string{"/dev", "/run", "/var/run"} {
		g.h.Remove(dir)
	}
	g.boot()
}

func (g *GPUs) boot() {
	g.boots++
	g.h.WriteFile("/proc/sys/kernel/random/boot_id", fmt.Sprint(g.boots))
	g.h.WriteFile(gpu.LockPath, "")
}

// Tool is the reply of nvidia-smi or nvidia-ctk.
func (g *GPUs) Tool(argv []string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(filepath.Join(built, argv[0]), argv[1:]...)
	cmd.Stderr, cmd.Env = &stderr, []string{nvml.RootVariable + "=" + g.h.Root, nvml.StateVariable + "=" + g.h.Path(StatePath)}
	out, err := cmd.Output()
	if err != nil {
		return string(out), &host.ExitError{Program: argv[0], Status: err.Error(), Output: stderr.String()}
	}
	return string(out), nil
}

// Child is the reply of the job that carries out orders. As in a job, its two outputs are one.
func (g *GPUs) Child(argv []string) (string, error) {
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		return string(out), &host.ExitError{Program: argv[0], Status: err.Error(), Output: string(out)}
	}
	return string(out), nil
}

// NVML returns a way to the driver that has seen nothing yet.
func (g *GPUs) NVML() *gpu.NVML {
	return &gpu.NVML{Host: g.h.Host, Timeout: time.Minute, Program: filepath.Join(built, "okenode-nvml")}
}

// Order fails the test unless the driver takes the orders. With none it only looks.
func (g *GPUs) Order(orders ...sample.Order) sample.Sample {
	g.t.Helper()
	if len(orders) > 0 {
		out, err := g.Child(g.NVML().OrderCommand(orders))
		if err := errors.Join(err, gpu.OrderOutcome(out)); err != nil {
			g.t.Fatalf("the orders %+v end in %v", orders, err)
		}
	}
	now, err := g.NVML().FreshSample(g.t.Context())
	if err != nil {
		g.t.Fatal(err)
	}
	return now
}

// Cut gives the GPUs one of the Operator's layouts, as a person might.
func (g *GPUs) Cut(name string) {
	g.t.Helper()
	now := g.Order()
	layouts, err := layout.File{}.Resolve(name, layout.OfSample(now))
	if err != nil {
		g.t.Fatal(err)
	}
	var orders []sample.Order
	for i, l := range layouts {
		orders = append(orders, sample.Order{Address: now.GPUs[i].Address, Layout: *l})
	}
	g.Order(orders...)
}
