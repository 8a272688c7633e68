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
	// driverServices belong to the driver, and stay.
	driverServices = []string{"nvidia-persiste", "nv-fabricmanage", "nvidia-imex", "nvidia-smi", "okenode-nvml"}
	// wantedPorts are those of the Slurm stack's exporters, which pods on the host's network take too, and Kubernetes' own.
	wantedPorts = []int{9100, 9400, 9500, 9600, 9700, 10248, 10249, 10250, 10256}
	pamAdopt    = regexp.MustCompile(`(?m)^[^#\n]*pam_slurm`)
)

// noteLeftovers lists what a Slurm node has and a Kubernetes node trips over. okenode removes none of it.
func noteLeftovers(ctx context.Context, h *host.Host, plan *step.Plan, watching []host.Process) {
	note := func(found []string, format string) {
		if len(found) > 0 {
			plan.Note(format, host.Some(found))
		}
	}
	noteLoss := func(found []string, format string) {
		if len(found) > 0 {
			plan.NoteLoss(format, host.Some(found))
		}
	}
	live := func(units ...string) []string {
		return slices.DeleteFunc(units, func(name string) bool {
			u, _ := h.Unit(ctx, name+".service") // the step's verdict tells of a systemd that does not answer
			return !u.Live()
		})
	}
	note(live("docker", "containerd"), "left running: %s. The join waits while they have containers, and Docker's FORWARD policy can drop pods' traffic")
	noteLoss(live("ufw", "firewalld", "netfilter-persistent"), "Oracle's package will turn off %s, until `okenode leave`")
	var holders, swaps, shared []string
	for _, p := range watching {
		if !slices.Contains(driverServices, p.Name) {
			holders = append(holders, p.String())
		}
	}
	note(holders, "holding the GPUs open, which blocks a reset or a MIG change: %s")
	note(listeners(h), "taken, and wanted by kubelet or by the cluster's exporters: %s")
	for line := range strings.Lines(h.Text("/proc/swaps")) {
		if strings.HasPrefix(line, "/") {
			swaps = append(swaps, strings.Fields(line)[0])
		}
	}
	noteLoss(swaps, "swap is on (%s), and kubelet does not start with it. Oracle's package turns it off, "+
		"until `okenode leave`; after the join, see that /etc/fstab does not turn it on at the next boot")
	mounts, _ := h.Mounts()
	for _, m := range mounts {
		if m.Type == "nfs" || m.Type == "nfs4" || m.Type == "lustre" {
			shared = append(shared, m.Point)
		}
	}
	note(shared, "still mounted from the old cluster's servers: %s")
	if pamAdopt.MatchString(h.Text("/etc/pam.d/sshd") + "\n" + h.Text("/etc/pam.d/common-account")) {
		plan.NoteLoss("pam_slurm in /etc/pam.d lets only users with a job log in, and soon nobody has one; check that you can")
	}
	if h.Program("enroot") != "" {
		plan.Note("Enroot stays installed; its data on the local disks counts toward kubelet's disk pressure")
	}
}

func listeners(h *host.Host) (taken []string) {
	sockets := h.Text("/proc/net/tcp") + "\n" + h.Text("/proc/net/tcp6")
	for _, port := range wantedPorts {
		// After the local address come the remote one, the state (0A is LISTEN), five more fields and the inode.
		m := regexp.MustCompile(fmt.Sprintf(`:%04X \S+ 0A(?: +\S+){5} +(\d+)`, port)).FindStringSubmatch(sockets)
		if m == nil {
			continue
		}
		name := fmt.Sprint("port ", port)
		if users := h.Users(func(file string) bool { return file == "socket:["+m[1]+"]" }); len(users) > 0 {
			name += " by " + users[0].String()
		}
		taken = append(taken, name)
	}
	return taken
}
