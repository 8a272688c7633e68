// Package crio gives CRI-O its NVIDIA handler, memlock limit and proxy.
package crio

import (
	"context"
	"slices"
	"strings"

	"okenode/bootstrap/mig"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/crioconf"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// dropInPath sorts after the package's files and before the GPU Operator's 99-nvidia.conf.
	dropInPath  = crioconf.DropInDir + "/50-okenode.conf"
	proxyEnv    = "/etc/crio/okenode-proxy.env"
	proxyDropIn = step.UnitDir + "/" + unit + ".d/30-okenode-proxy.conf"
	unit        = "crio.service"
	memlock     = "memlock=-1:-1"
	// handlerName is that of NVIDIA's runtime handler, in our drop-in and in the GPU Operator's.
	handlerName = "nvidia"
)

// Settings is the runtime part of the config.
type Settings struct {
	// NVIDIA makes the nvidia handler available to a RuntimeClass, the default for every pod, or absent.
	NVIDIA string `yaml:"nvidia,omitempty" default:"available" oneof:"available default off"`
	// Owner says who sets up the handler and the CDI spec. Where it is shared, the GPU Operator's drop-in outranks ours.
	Owner string `yaml:"owner,omitempty" default:"shared" oneof:"shared okenode operator"`
}

// Ours reports whether okenode sets the runtime up for NVIDIA's GPUs.
func (s Settings) Ours() bool { return s.NVIDIA != "off" && s.Owner != "operator" }

// Step is the runtime step. It works every path out afresh, so a CRI-O upgrade is followed.
type Step struct {
	Settings  Settings
	Cluster   cluster.Settings
	Proxy     step.Proxy
	Kubelet   cluster.Kubelet
	ExtraArgs string
	HasGPUs   bool
	// AMD is set where the GPUs are not NVIDIA's, so that no toolkit is missed.
	AMD bool
}

// Plan is the same before CRI-O is installed, but for the paths that its package brings.
func (s Step) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	current, err := readSetup(h)
	if err != nil {
		return step.Plan{}, err
	}
	wanted, err := s.wantedSetup(h, current)
	if err != nil {
		return step.Plan{}, err
	}
	untouched := oke.TakenOver(s.Kubelet) && !h.Exists(dropInPath)
	if s.Proxy.URL == "" && untouched && wanted.effective().Same(current.effective()) {
		// Oracle's script and the GPU Operator have already set everything up.
		return step.Plan{Finding: s.verdict(h, current)}, current.effective().CheckPrograms(h)
	}
	crio, err := h.Unit(ctx, unit)
	if err != nil {
		return step.Plan{}, err
	}

	running := s.runningRouting(ctx, h, crio, current)
	change := s.routingChange(h, running, current, wanted)
	if change.none() {
		return s.planSetup(h, crio, current, wanted, s.verdict(h, wanted))
	}
	if gate, _ := h.Unit(ctx, mig.Gate); gate.Live() && gate.State != "active" {
		return step.Only(result.Waiting.Because(step.ReasonGateRunning, "%s is still setting CRI-O up for this boot", mig.Gate))
	}
	obstacle, err := s.obstacle(ctx, h, crio, change)
	if err != nil {
		return step.Plan{}, err
	}
	if obstacle != "" {
		return s.planPostponed(h, crio, running, current, wanted, pending(change, obstacle))
	}
	plan, err := s.planSetup(h, crio, current, wanted, s.verdict(h, wanted))
	requireNoContainers(plan.Changes)
	return plan, err
}

// planPostponed makes every change but that of the routing, which is left to the next boot.
func (s Step) planPostponed(
	h *host.Host, crio host.Unit, running routing, current, wanted setup, warning result.Finding,
) (step.Plan, error) {
	kept, err := s.keepRouting(h, running, current, wanted)
	if err != nil {
		return step.Plan{}, err
	}
	if !running.changeTo(s.routingOf(h, kept)).none() {
		// Someone else's file has changed since CRI-O started, so even a plain restart would lose containers.
		return step.Only(warning)
	}
	if handler, ours := kept.handler(); ours && h.Program(handler.RuntimePath) == "" && kept.isDefault() {
		return step.Only(result.Blocked.
			Because(crioconf.ReasonRuntimePathMissing, "CRI-O's default runtime is %s, which does not exist", handler.RuntimePath).
			Fix("Install the NVIDIA Container Toolkit again, or drain the node and reboot it."))
	}
	return s.planSetup(h, crio, current, kept, warning)
}

// planSetup writes the files of next, and restarts CRI-O if it needs that to see them.
func (s Step) planSetup(h *host.Host, crio host.Unit, current, next setup, verdict result.Finding) (step.Plan, error) {
	plan := step.Plan{Finding: verdict}
	if _, err := plan.Ensure(h, next.sideFiles(current)...); err != nil {
		return plan, err
	}
	proxyChanged, err := s.planProxy(h, &plan, crio)
	if err != nil {
		return plan, err
	}
	write, err := next.dropInFile().Change(h)
	switch {
	case err != nil:
		return plan, err
	case write != nil:
		if !h.Exists(dropInPath) && oke.TakenOver(s.Kubelet) {
			write.Risk = result.Disruptive // not even a CRI-O that is only starting is ours to restart
		}
		plan.Changes = append(plan.Changes, s.guarded(*write, next.files(), crio))
	case crio.State == "active" && (proxyChanged || changedSince(h, crio, dropInPath, proxyEnv)):
		plan.Add(result.Disruptive, "restart CRI-O, whose settings are newer than it", restartCRIO)
	}
	if h.Program("crio") != "" {
		err = next.effective().CheckPrograms(h)
	}
	return plan, err
}

func restartCRIO(ctx context.Context, m *step.Machine) error {
	return m.Control(ctx, step.Restart, unit)
}

// changedSince restarts nothing on the word of a clock that has been set since: forward, if the unit
// seems to have started before the boot, or back, if the file is from the future.
func changedSince(h *host.Host, u host.Unit, paths ...string) bool {
	return !u.ActiveSince.IsZero() && h.Now().Sub(u.ActiveSince) <= h.Uptime() && slices.ContainsFunc(paths, func(p string) bool {
		written, there := h.Modified(p)
		return there && written.After(u.ActiveSince) && !written.After(h.Now())
	})
}

func (s Step) planProxy(h *host.Host, plan *step.Plan, crio host.Unit) (changed bool, err error) {
	env := step.File{Path: proxyEnv, Why: "CRI-O's proxy", Secret: true}
	dropIn := step.File{Path: proxyDropIn, Why: "CRI-O's proxy"}
	wanted := s.Proxy.URL != ""
	if wanted {
		direct := append([]string{"localhost", "127.0.0.1", "169.254.169.254", s.Cluster.Endpoint}, s.Proxy.NoProxy...)
		env.Content = step.Header + step.EnvLine("HTTP_PROXY", s.Proxy.URL) + step.EnvLine("HTTPS_PROXY", s.Proxy.URL) + step.EnvLine("NO_PROXY", strings.Join(direct, ","))
		dropIn.Content = step.Header + "[Service]\nEnvironmentFile=-" + proxyEnv + "\n"
	}
	changed, err = plan.Ensure(h, env, dropIn)
	if crio.Loaded && slices.Contains(crio.DropIns, proxyDropIn) != wanted {
		plan.Reload()
		changed = true
	}
	return changed, err
}
