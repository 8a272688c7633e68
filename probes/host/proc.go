package host

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"okenode/probes/result"
)

// Uptime is the time since boot. Where it is not known, every boot window counts as over.
func (h *Host) Uptime() time.Duration {
	first, _, _ := strings.Cut(h.Text("/proc/uptime"), " ")
	seconds, err := strconv.ParseFloat(first, 64)
	if err != nil {
		return math.MaxInt64
	}
	return time.Duration(seconds * float64(time.Second))
}

// Sleep reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// BootID differs in every boot.
func (h *Host) BootID() string { return h.Text("/proc/sys/kernel/random/boot_id") }

// Process is a running program.
type Process struct {
	PID  int
	Name string
}

// String is safe to print. Any user can give a process any name.
func (p Process) String() string { return fmt.Sprintf("%s (pid %d)", result.OneLine(p.Name), p.PID) }

// isOneOf is true of any process if there are no names.
func (p Process) isOneOf(names []string) bool {
	return len(names) == 0 || slices.Contains(names, p.Name)
}

func keepNamed(all []Process, names []string) []Process {
	return slices.DeleteFunc(all, func(p Process) bool { return !p.isOneOf(names) })
}

// Processes returns those that have one of the names, or all if no name is given.
func (h *Host) Processes(names ...string) []Process { return h.source().processes(h, names) }

// crioMonitors stay with each of CRI-O's containers, and outlive CRI-O itself.
var crioMonitors = []string{"conmon", "crio-conmon", "conmonrs", "crio-conmonrs"}

// Containers counts CRI-O's running containers.
func (h *Host) Containers() int { return len(h.Processes(crioMonitors...)) }

// Monitors returns the process behind each running container, Docker's and containerd's too.
func (h *Host) Monitors() []Process {
	return h.Processes(append([]string{"containerd-shim"}, crioMonitors...)...)
}

// Args returns a process's command line.
func (h *Host) Args(p Process) []string {
	return strings.Split(strings.TrimRight(h.Text(fmt.Sprintf("/proc/%d/cmdline", p.PID)), "\x00"), "\x00")
}

// User is a process with some of the files that it has open.
type User struct {
	Process
	Files []string
}

// Users returns the processes that have a wanted file open, or as their working directory.
func (h *Host) Users(wanted func(file string) bool) []User { return h.source().users(h, wanted) }
