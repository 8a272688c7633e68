package report

import (
	"fmt"
	"strconv"
	"strings"

	"okenode/probes/host"
)

// Process is what /proc/PID/stat says of a process.
type Process struct {
	// State is the kernel's letter for it, such as S for sleeping.
	State string
	// Start is when it started, in clock ticks since boot. It tells the process from a later one with the same PID.
	Start uint64
}

// ReadProcess reports false if there is no such process, or /proc hides it from this user.
func ReadProcess(h *host.Host, pid int) (Process, bool) {
	// The fields that follow the name, which is field 2 and may hold spaces and parentheses. See proc_pid_stat(5).
	const stateField, startField = 3, 22
	stat := h.Text(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	if len(fields) <= startField-stateField {
		return Process{}, false
	}
	start, err := strconv.ParseUint(fields[startField-stateField], 10, 64)
	return Process{State: fields[0], Start: start}, err == nil
}

// HasExited reports whether only the process's exit status is left, for its parent to collect.
func (p Process) HasExited() bool { return p.State == "Z" || p.State == "X" }

// IsSuspended reports whether a signal such as SIGSTOP has stopped the process.
func (p Process) IsSuspended() bool { return p.State == "T" }
