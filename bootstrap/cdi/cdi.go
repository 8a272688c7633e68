// Package cdi has the host's nvidia-ctk write what a container needs to get a GPU, and to keep it.
package cdi

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"okenode/bootstrap/step"
	"okenode/probes/crioconf"
	"okenode/probes/gpu"
	"okenode/probes/gpu/cdi"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	toolkit = "nvidia-ctk"
	uvm     = "/dev/nvidia-uvm"
)

var namesUVM = regexp.MustCompile(uvm + `([^-]|$)`) // and not only nvidia-uvm-tools

// Step is the cdi step. All that it makes is gone with a reboot.
type Step struct {
	NVML *gpu.NVML
	// Wanted is set on a machine with NVIDIA's GPUs whose runtime is ours to set up.
	Wanted bool
	// Managed is set unless steps.cdi keeps okenode from changing anything, which a MIG change must respect too.
	Managed bool
}

func (s Step) aside(h *host.Host) (result.Finding, bool) {
	switch {
	case !s.Wanted:
		return result.Skipped.Because(step.ReasonNotOurs, "there is no NVIDIA runtime for okenode to set up"), true
	case gpu.OperatorLibrary(h) != "":
		return result.Skipped.Because(step.ReasonNotOurs, "the driver is the GPU Operator's, and so is its CDI spec"), true
	case h.Program(toolkit) == "":
		return result.Skipped.Because(crioconf.ReasonToolkitMissing, "%s is not installed", toolkit), true
	}
	return result.Finding{}, false
}

// Plan stays away from the GPUs during a pause.
func (s Step) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	if finding, aside := s.aside(h); aside {
		return step.Only(finding)
	} else if err := gpu.Paused(h); err != nil {
		return step.Only(result.Skipped.Because(gpu.ReasonPaused, "%v", err))
	}
	now, err := s.NVML.Look(ctx)
	if err != nil {
		return step.Plan{}, err
	} else if gpu.NoDriver(now) {
		return step.Only(result.Skipped.Because(gpu.ReasonDriverNotLoaded, "the spec follows when there is a driver"))
	} else if err := gpu.Whole(h, now); err != nil {
		plan := step.Plan{Finding: result.Skipped.Because(ReasonGPUsUnwell, "%v", err)}
		link(h, &plan) // pods can still get the other GPUs
		return plan, nil
	}
	return s.Renew(h, now), nil
}

// Renew plans for the GPUs of a sample.
func (s Step) Renew(h *host.Host, now sample.Sample) step.Plan {
	if finding, aside := s.aside(h); aside {
		return step.Plan{Finding: finding}
	}
	spec, devices := current(h), cdi.Names(now)
	plan := step.Plan{Finding: result.OK.Say("%s has %d devices, for driver %s", spec.Path, len(devices), now.Driver), Goal: fmt.Sprint(now.Driver, devices)}
	link(h, &plan)
	why := "there is no spec"
	if h.Exists(spec.Path) {
		if why = spec.Stale(now); why != "" {
			why = "the spec " + why
		}
	}
	switch {
	case len(devices) == 0: // nvidia-ctk would refuse
		if plan.Message = "there is no device for a spec"; h.Exists(spec.Path) {
			plan.Add(result.Safe, "remove "+spec.Path+": its devices are gone", func(_ context.Context, m *step.Machine) error { return s.Withdraw(m) })
		}
	case why != "" || !namesUVM.MatchString(h.Text(spec.Path)):
		run(&plan, cmp.Or(why, "the spec lacks "+uvm), "cdi", "generate", "--output="+spec.Path)
	}
	return plan
}

func run(plan *step.Plan, why string, args ...string) {
	plan.Add(result.Safe, "run "+toolkit+" "+strings.Join(args, " ")+": "+why, func(ctx context.Context, m *step.Machine) error {
		_, err := m.Run(ctx, append([]string{toolkit}, args...)...)
		return err
	})
}

// link adds the device nodes and their links, which need no sample.
func link(h *host.Host, plan *step.Plan) {
	noUVM := !h.Exists(uvm)
	if noUVM {
		run(plan, "CUDA needs "+uvm, "system", "create-device-nodes", "--control-devices", "--load-kernel-modules")
	}
	if noUVM || !linked(h) {
		run(plan, "without the links a reload of systemd takes GPUs from containers", "system", "create-dev-char-symlinks", "--create-all")
	}
}

// Withdraw removes the spec, whose devices are about to go.
func (s Step) Withdraw(m *step.Machine) error {
	if _, aside := s.aside(m.Host); aside || !s.Managed {
		return nil
	}
	return m.Remove(current(m.Host).Path)
}

// current returns the spec under /var/run, whatever its name.
func current(h *host.Host) cdi.Spec {
	for _, spec := range cdi.Read(h) {
		if path.Dir(spec.Path) == cdi.RunDir {
			return spec
		}
	}
	return cdi.Spec{Path: cdi.DefaultPath}
}

var deviceLinksQuery = host.Query[bool]{ID: "gpu.device-links"}

// linked reports whether systemd can find each of the driver's devices by its number.
func linked(h *host.Host) bool {
	all, _ := deviceLinksQuery.Get(h, "", func(h *host.Host) (bool, error) { return allLinked(h), nil })
	return all
}

func allLinked(h *host.Host) bool {
	for _, node := range append(h.Glob("/dev/nvidia[0-9]*"), uvm) {
		if info, err := os.Stat(h.Path(node)); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			number := info.Sys().(*syscall.Stat_t).Rdev
			if !h.Exists(fmt.Sprintf("/dev/char/%d:%d", unix.Major(number), unix.Minor(number))) {
				return false
			}
		}
	}
	return h.Exists("/dev/char/195:255") // nvidiactl's number is fixed
}
