// Package tuning carries over the host settings of Oracle's boot script that are not CRI-O's.
package tuning

import (
	"context"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// IMEX is NVIDIA's service for NVLink between machines. It is masked on the shapes where the cluster runs it.
const IMEX = "nvidia-imex.service"

// Settings is the tuning part of the config.
type Settings struct {
	// UserNamespaces is whether a GPU machine lifts Ubuntu's restriction on them, as Enroot needs.
	UserNamespaces string `yaml:"userNamespaces,omitempty" default:"leave" oneof:"leave allow"`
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
	if err := s.planUserNamespaces(h, &plan); err != nil {
		return plan, err
	}
	_, err := plan.Ensure(h, step.File{
		Path:    "/etc/systemd/networkd.conf.d/50-okenode.conf",
		Why:     "networkd keeps the pod network's routes",
		Content: step.Header + "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n",
	})
	if err != nil {
		return plan, err
	}
	clusterRunsIMEX := strings.Contains(s.Shape.Name, ".GB200") || strings.Contains(s.Shape.Name, ".GB300")
	if !clusterRunsIMEX {
		return plan, nil
	}
	unit, err := h.Unit(ctx, IMEX)
	if unit.Live() {
		plan.Unit(step.Stop, IMEX)
	}
	plan.Link(h, step.UnitDir+"/"+IMEX, "/dev/null", "the cluster runs IMEX on this shape")
	return plan, err
}
