// Package tuning carries over the host settings of Oracle's boot script that are not CRI-O's.
package tuning

import (
	"context"
	"os"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

const (
	usernsKey  = "kernel.apparmor_restrict_unprivileged_userns"
	usernsLive = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	// IMEX is masked where the cluster runs it.
	IMEX = "nvidia-imex.service"
)

// Settings is the tuning part of the config.
type Settings struct {
	// UserNamespaces is whether a GPU machine lifts Ubuntu's restriction on them, as Enroot needs.
	UserNamespaces string `yaml:"userNamespaces,omitempty" default:"allow" oneof:"allow leave"`
}

// Step is the tuning step.
type Step struct {
	Settings Settings
	Shape    instance.Shape
	HasGPUs  bool
}

// Plan never restarts networking: the boot volume may be on iSCSI.
func (s Step) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("the host settings are in place")}
	sysctl := step.File{Path: "/etc/sysctl.d/90-okenode.conf", Why: "user namespaces for Enroot"}
	allow := s.HasGPUs && s.Settings.UserNamespaces == "allow"
	if allow { // The dash is for kernels that lack the key.
		sysctl.Content = step.Header + "-" + usernsKey + " = 0\n"
	}
	_, err := plan.Ensure(h, sysctl, step.File{
		Path:    "/etc/systemd/networkd.conf.d/50-okenode.conf",
		Why:     "networkd keeps the pod network's routes",
		Content: step.Header + "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n",
	})
	if err != nil {
		return plan, err
	}
	if allow && h.Text(usernsLive) == "1" {
		plan.Add(result.Safe, "set "+usernsKey+" to 0", func(_ context.Context, m *step.Machine) error {
			return os.WriteFile(m.Path(usernsLive), []byte("0\n"), 0o644)
		})
	}
	if !strings.Contains(s.Shape.Name, ".GB200") && !strings.Contains(s.Shape.Name, ".GB300") {
		return plan, nil
	}
	unit, err := h.Unit(ctx, IMEX)
	if unit.Live() {
		plan.Unit(step.Stop, IMEX)
	}
	plan.Link(h, step.UnitDir+"/"+IMEX, "/dev/null", "the cluster runs IMEX on this shape")
	return plan, err
}
