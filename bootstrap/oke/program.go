package oke

import (
	"context"
	"fmt"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// program is one of Oracle's ways to join, as the plan names it.
type program string

const (
	okeBootstrap program = "oke bootstrap"
	// installScript comes with the Oracle Linux images for OKE.
	installScript program = "/etc/oke/oke-install.sh"
	// initScript is in the metadata of a managed pool's nodes, and names the cluster itself.
	initScript program = "the metadata's oke_init_script"

	initScriptPath = host.RunDir + "/oke-init.sh"
	// imageUnit runs the image's script with no flags, so a node that it joins has no taints.
	imageUnit = "oke-init.service"
)

// findProgram returns the available program that takes the most flags, or "".
// willInstall says that Oracle's package, which has `oke`, is going to be installed.
func findProgram(h *host.Host, inst instance.Instance, willInstall bool) program {
	switch {
	case h.Program("oke") != "":
		return okeBootstrap
	case h.Exists(string(installScript)):
		return installScript
	case willInstall:
		return okeBootstrap
	case inst.HasInitScript:
		return initScript
	}
	return ""
}

// CanJoin reports whether the machine has one of Oracle's ways to join, without any install.
func CanJoin(h *host.Host, inst instance.Instance) bool { return findProgram(h, inst, false) != "" }

// chooseProgram prefers the image's script wherever it can do the job, as Oracle supports only that on those images.
func (s *Step) chooseProgram(h *host.Host) program {
	found := findProgram(h, s.Instance, !s.NoPackage)
	if found != okeBootstrap || !hasInstallScript(h) {
		return found
	}
	// The script only starts oke.service, which on a node has run already.
	joined, _ := s.Kubelet.Joined()
	if joined {
		return okeBootstrap
	}
	if s.Cluster.Port != cluster.DefaultPort || !s.scriptFitsConfig(h) {
		return okeBootstrap
	}
	return installScript
}

// scriptFitsConfig reports whether Oracle's scripts do what the config asks. They have no flag for
// crioExtraArgs or manageGPUServices.
func (s *Step) scriptFitsConfig(h *host.Host) bool {
	if s.Settings.CrioExtraArgs != "" {
		return false
	}
	return s.Settings.ManageGPUServices == nil || *s.Settings.ManageGPUServices == scriptManagesGPUServices(h)
}

// command returns the program and its arguments. The error is a finding.
func (s *Step) command(h *host.Host, hardwareLabels map[string]string) (program, []string, error) {
	var args []string
	p := s.chooseProgram(h)
	switch p {
	case "":
		return p, nil, result.Blocked.Because(ReasonNoJoinProgram,
			"this machine cannot join: it has neither `oke` nor %s, its metadata has no oke_init_script, "+
				"and no step installs Oracle's package", installScript).Err()
	case okeBootstrap:
		return p, s.flags(h, hardwareLabels), nil
	case installScript: // it takes no port, and no = before a value
		args = []string{"--apiserver-endpoint", s.Cluster.Endpoint, "--kubelet-ca-cert", s.Cluster.CA}
	}
	if !s.scriptFitsConfig(h) {
		return p, nil, result.Blocked.Because(ReasonFlagNotSupported,
			"this machine joins with %s, which takes neither bootstrap.crioExtraArgs nor bootstrap.manageGPUServices",
			p).Err()
	}
	if extra := s.kubeletArgs(h, hardwareLabels); extra != "" {
		args = append(args, "--kubelet-extra-args", extra)
	}
	return p, args, nil
}

// prepare returns the command line that runs the program. It first fetches the metadata's script, if that is the one.
func (p program) prepare(ctx context.Context, m *step.Machine) ([]string, error) {
	switch p {
	case okeBootstrap:
		return strings.Fields(string(p)), nil
	case installScript:
		return []string{"bash", string(p)}, nil
	}
	script, err := instance.InitScript(ctx, m.Host)
	if err != nil {
		return nil, err
	}
	return []string{"bash", initScriptPath}, m.Write(step.File{Path: initScriptPath, Content: script, Secret: true})
}

// unitOutput returns what oke.service has logged since a time. The script runs the bootstrap there, so that is
// where a refusal shows.
func unitOutput(ctx context.Context, h *host.Host, since time.Time) string {
	// Without the journal, the script's own failure is reported.
	from := fmt.Sprint("--since=@", since.Unix())
	out, _ := h.Run(ctx, "journalctl", "--unit=oke.service", "--output=cat", "--lines=200", from)
	return out
}

// planImageUnit keeps the image's own unit from joining the node as well, now or at the next boot.
func planImageUnit(ctx context.Context, h *host.Host, plan *step.Plan) error {
	if !h.Exists(step.UnitDir + "/" + imageUnit) {
		return nil
	}
	u, err := h.Unit(ctx, imageUnit)
	if u.Enabled {
		plan.Disable(imageUnit)
	}
	if u.Live() {
		plan.Unit(step.Stop, imageUnit)
	}
	return err
}
