// Package cdi runs the host's nvidia-ctk to create what a container needs to get a GPU and keep it:
// the CDI spec, the device nodes, and their links.
package cdi

import (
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

// StepName is the name of the cdi step.
const StepName = "cdi"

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

// skip returns why the step has nothing to do on this machine, if it has not.
func (s Step) skip(h *host.Host) (finding result.Finding, skipped bool) {
	switch {
	case !s.Wanted:
		return result.Skipped.Because(step.ReasonNotOurs, "there is no NVIDIA runtime for okenode to set up"), true
	case gpu.OperatorLibrary(h) != "":
		const message = "the driver is the GPU Operator's, and so is its CDI spec"
		return result.Skipped.Because(step.ReasonNotOurs, message), true
	case h.Program(toolkit) == "":
		return result.Skipped.Because(crioconf.ReasonToolkitMissing, "%s is not installed", toolkit), true
	}
	return result.Finding{}, false
}

// Plan does not touch the GPUs during a pause.
func (s Step) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	if finding, skipped := s.skip(h); skipped {
		return step.Only(finding)
	}
	if err := gpu.Paused(h); err != nil {
		return step.Only(result.Skipped.Because(gpu.ReasonPaused, "%v", err))
	}
	now, err := s.NVML.Sample(ctx)
	if err != nil {
		return step.Plan{}, err
	}
	if gpu.NoDriver(now) {
		return step.Only(result.Skipped.Because(gpu.ReasonDriverNotLoaded, "the spec follows when there is a driver"))
	}
	if err := gpu.AllAnswer(h, now); err != nil {
		plan := step.Plan{Finding: result.Skipped.Because(ReasonGPUsUnwell, "%v", err)}
		addDeviceNodes(h, &plan) // pods can still get the other GPUs
		return plan, nil
	}
	return s.Renew(h, now), nil
}

// Renew plans the device nodes and the spec for the GPUs of a sample.
func (s Step) Renew(h *host.Host, now sample.Sample) step.Plan {
	if finding, skipped := s.skip(h); skipped {
		return step.Plan{Finding: finding}
	}
	spec, devices := current(h), cdi.Names(now)
	plan := step.Plan{
		Finding: result.OK.Say("%s has %d devices, for driver %s", spec.Path, len(devices), now.Driver),
		Goal:    fmt.Sprint(now.Driver, devices),
	}
	addDeviceNodes(h, &plan)
	if len(devices) == 0 { // nvidia-ctk would refuse to write a spec
		plan.Message = "there is no device for a spec"
		if h.Exists(spec.Path) {
			remove := func(_ context.Context, m *step.Machine) error { return s.Withdraw(m) }
			plan.Add(result.Safe, "remove "+spec.Path+": its devices are gone", remove)
		}
		return plan
	}
	if why := whyOutdated(h, spec, now); why != "" {
		addToolkitRun(&plan, why, "cdi", "generate", "--output="+spec.Path)
	}
	return plan
}

// whyOutdated returns why the spec must be written again, or "".
func whyOutdated(h *host.Host, spec cdi.Spec, now sample.Sample) string {
	if !h.Exists(spec.Path) {
		return "there is no spec"
	}
	if why := spec.Stale(now); why != "" {
		return "the spec " + why
	}
	if !namesUVM.MatchString(h.Text(spec.Path)) {
		return "the spec lacks " + uvm
	}
	return ""
}

func addToolkitRun(plan *step.Plan, why string, args ...string) {
	argv := append([]string{toolkit}, args...)
	plan.Add(result.Safe, "run "+strings.Join(argv, " ")+": "+why, func(ctx context.Context, m *step.Machine) error {
		_, err := m.Run(ctx, argv...)
		return err
	})
}

// addDeviceNodes adds the device nodes and their links in /dev/char, which need no sample.
func addDeviceNodes(h *host.Host, plan *step.Plan) {
	noUVM := !h.Exists(uvm)
	if noUVM {
		addToolkitRun(plan, "CUDA needs "+uvm,
			"system", "create-device-nodes", "--control-devices", "--load-kernel-modules")
	}
	if noUVM || !linked(h) {
		addToolkitRun(plan, "without the links a reload of systemd takes GPUs from containers",
			"system", "create-dev-char-symlinks", "--create-all")
	}
}

// Withdraw removes the spec, whose devices are about to go.
func (s Step) Withdraw(m *step.Machine) error {
	if _, skipped := s.skip(m.Host); skipped || !s.Managed {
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
