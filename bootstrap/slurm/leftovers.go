package slurm

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
)

var (
	// driverServices are the process names, as the kernel truncates them, that may keep the GPUs open on a node.
	driverServices = []string{"nvidia-persiste", "nv-fabricmanage", "nvidia-imex", "nvidia-smi", "okenode-nvml"}
	// wantedPorts are Kubernetes' own, and those that both the Slurm stack's exporters and the cluster's listen on.
	wantedPorts = []int{9100, 9400, 9500, 9600, 9700, 10248, 10249, 10250, 10256}
	pamSlurm    = regexp.MustCompile(`(?m)^[^#\n]*pam_slurm`)
)

// noteLeftovers lists what a Slurm node has that causes trouble on a Kubernetes node. okenode removes none of it.
// monitoring are the processes that have the GPUs open without computing on them.
func noteLeftovers(ctx context.Context, h *host.Host, plan *step.Plan, monitoring []host.Process) {
	if runtimes := liveServices(ctx, h, "docker", "containerd"); len(runtimes) > 0 {
		plan.Note("left running: %s. The join waits while they have containers, "+
			"and Docker's FORWARD policy can drop pods' traffic", host.Some(runtimes))
	}
	if firewalls := liveServices(ctx, h, "ufw", "firewalld", "netfilter-persistent"); len(firewalls) > 0 {
		plan.NoteLoss("Oracle's package will turn off %s, until `okenode leave`", host.Some(firewalls))
	}
	if holders := withoutDriverServices(monitoring); len(holders) > 0 {
		plan.Note("holding the GPUs open, which blocks a reset or a MIG change: %s", host.Some(holders))
	}
	if ports := portsInUse(h); len(ports) > 0 {
		plan.Note("in use, and needed by kubelet or by the cluster's exporters: %s", host.Some(ports))
	}
	if swaps := activeSwaps(h); len(swaps) > 0 {
		plan.NoteLoss("swap is on (%s), and kubelet does not start with it. Oracle's package turns it off, "+
			"until `okenode leave`; after the join, check that /etc/fstab does not turn it on at the next boot",
			host.Some(swaps))
	}
	if mounts := networkMounts(h); len(mounts) > 0 {
		plan.Note("still mounted from the old cluster's servers: %s", host.Some(mounts))
	}
	if pamSlurm.MatchString(h.Text("/etc/pam.d/sshd") + "\n" + h.Text("/etc/pam.d/common-account")) {
		plan.NoteLoss("pam_slurm in /etc/pam.d lets only users with a job log in, " +
			"and after the move nobody has one; check that you can still log in")
	}
	if h.Program("enroot") != "" {
		plan.Note("Enroot stays installed; its data on the local disks counts toward kubelet's disk pressure")
	}
}

func liveServices(ctx context.Context, h *host.Host, names ...string) []string {
	var live []string
	for _, name := range names {
		unit, _ := h.Unit(ctx, name+".service") // the step's finding reports a systemd that does not answer
		if unit.Live() {
			live = append(live, name)
		}
	}
	return live
}

func withoutDriverServices(processes []host.Process) []string {
	var others []string
	for _, process := range processes {
		if !slices.Contains(driverServices, process.Name) {
			others = append(others, process.String())
		}
	}
	return others
}

func activeSwaps(h *host.Host) []string {
	var swaps []string
	for line := range strings.Lines(h.Text("/proc/swaps")) {
		if strings.HasPrefix(line, "/") {
			swaps = append(swaps, strings.Fields(line)[0])
		}
	}
	return swaps
}

func networkMounts(h *host.Host) []string {
	var points []string
	mounts, _ := h.Mounts()
	for _, mount := range mounts {
		if slices.Contains([]string{"nfs", "nfs4", "lustre"}, mount.Type) {
			points = append(points, mount.Point)
		}
	}
	return points
}

// portsInUse describes each of wantedPorts that something listens on.
func portsInUse(h *host.Host) []string {
	var inUse []string
	sockets := h.Text("/proc/net/tcp") + "\n" + h.Text("/proc/net/tcp6")
	for _, port := range wantedPorts {
		// After the local address come the remote one, the state (0A is LISTEN), five more fields and the inode.
		listening := regexp.MustCompile(fmt.Sprintf(`:%04X \S+ 0A(?: +\S+){5} +(\d+)`, port))
		match := listening.FindStringSubmatch(sockets)
		if match == nil {
			continue
		}
		socket := "socket:[" + match[1] + "]"
		description := fmt.Sprint("port ", port)
		if users := h.Users(func(file string) bool { return file == socket }); len(users) > 0 {
			description += " by " + users[0].String()
		}
		inUse = append(inUse, description)
	}
	return inUse
}
