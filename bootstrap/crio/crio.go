// Package crio gives CRI-O its NVIDIA handler, memlock limit and proxy.
package crio

import (
	"context"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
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
)

// Settings is the runtime part of the config.
type Settings struct {
	// NVIDIA makes the nvidia handler the default, only available to a RuntimeClass, or absent.
	NVIDIA string `yaml:"nvidia,omitempty" default:"default" oneof:"default available off"`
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
	others, err := crioconf.Read(h, dropInPath)
	if err != nil {
		return step.Plan{}, err
	}
	split := slices.IndexFunc(append(others, crioconf.File{Path: "~"}), func(f crioconf.File) bool { return f.Path != crioconf.Main && f.Path > dropInPath })
	earlier := crioconf.Merge(others[:split])
	base := baseHandler(h, earlier)
	ours, err := s.dropIn(h, earlier, base)
	if err != nil {
		return step.Plan{}, err
	}
	all := slices.Insert(slices.Clone(others), split, ours)
	final := crioconf.Merge(all)

	plan := step.Plan{Finding: s.verdict(h, final)}
	untouched := oke.TakenOver(s.Kubelet) && !h.Exists(dropInPath)
	if s.Proxy.URL == "" && untouched && final.Same(crioconf.Merge(others)) {
		return plan, final.CheckPrograms(h) // Oracle's script and the GPU Operator have said it all.
	}
	if _, wraps := ours.Crio.Runtime.Runtimes["nvidia"]; wraps {
		toolkit, err := toolkitFile(h, base.RuntimePath)
		if err != nil {
			return plan, err
		}
		if _, err := plan.Ensure(h, toolkit...); err != nil {
			return plan, err
		}
	}
	crio, err := h.Unit(ctx, unit)
	if err != nil {
		return plan, err
	}
	proxyChanged, err := s.planProxy(h, &plan, crio)
	if err != nil {
		return plan, err
	}
	change, err := step.File{Path: dropInPath, Content: ours.Text, Why: "CRI-O's settings, which it must first start with"}.Change(h)
	switch {
	case err != nil:
		return plan, err
	case change != nil:
		if untouched { // not even a CRI-O that is only starting is ours to restart
			change.Risk = result.Disruptive
		}
		plan.Changes = append(plan.Changes, s.guarded(*change, all, crio))
	case crio.State == "active" && (proxyChanged || changedSince(h, crio, dropInPath, proxyEnv)):
		plan.Add(result.Disruptive, "restart CRI-O, whose settings are newer than it", func(ctx context.Context, m *step.Machine) error {
			return m.Control(ctx, step.Restart, unit)
		})
	}
	if h.Program("crio") != "" {
		err = final.CheckPrograms(h)
	}
	return plan, err
}

// changedSince restarts nothing on the word of a clock that has been set since: forward, if the unit
// seems to have started before the boot, or back, if the file is from the future.
func changedSince(h *host.Host, u host.Unit, paths ...string) bool {
	return !u.ActiveSince.IsZero() && h.Now().Sub(u.ActiveSince) <= h.Uptime() && slices.ContainsFunc(paths, func(p string) bool {
		written, there := h.Modified(p)
		return there && written.After(u.ActiveSince) && !written.After(h.Now())
	})
}

func (s Step) dropIn(h *host.Host, earlier crioconf.Effective, base crioconf.Handler) (crioconf.File, error) {
	f := crioconf.File{Path: dropInPath}
	runtime := &f.Crio.Runtime
	if cluster.Minor(upgrade.Target(h, s.Kubelet, s.Cluster.KubernetesVersion)) >= 34 { // from there on CRI-O refuses an ambiguous short image name
		f.Crio.Image.ShortNameMode = "disabled"
	}
	if s.HasGPUs { // RDMA cannot register memory under the default limit
		kept := slices.DeleteFunc(slices.Clone(earlier.Ulimits), func(l string) bool { return strings.HasPrefix(l, "memlock=") })
		runtime.DefaultUlimits = append(kept, memlock)
	}
	if program := h.Program("nvidia-container-runtime"); program != "" && s.Settings.Ours() {
		base.RuntimePath, base.RuntimeType, base.RuntimeRoot = program, "oci", "/run/nvidia-container-runtime"
		runtime.Runtimes = map[string]crioconf.Handler{"nvidia": base}
		if s.Settings.NVIDIA == "default" {
			runtime.DefaultRuntime = "nvidia"
		}
	}
	text, err := toml.Marshal(f.Document)
	f.Text = step.Header + string(text)
	return f, err
}

func (s Step) verdict(h *host.Host, final crioconf.Effective) result.Finding {
	nvidia, declared := final.Handlers["nvidia"]
	switch {
	case s.HasGPUs && !slices.Contains(final.Ulimits, memlock):
		return result.Warning.Because("RuntimeOverridden", "%s replaces default_ulimits, so RDMA jobs cannot lock their memory", final.UlimitsFrom).
			Fix("Add %q to that list.", memlock)
	case declared && nvidia.From != dropInPath && s.Settings.Owner == "okenode" && s.Settings.Ours():
		return result.Warning.Because("RuntimeOverridden", "runtime.owner is okenode, and the nvidia handler is the one in %s", nvidia.From).
			Fix("Remove that file, and label the Node nvidia.com/gpu.deploy.container-toolkit=false; or set runtime.owner to shared.")
	case declared && nvidia.From != dropInPath:
		return result.OK.Say("the nvidia handler is the one in %s", nvidia.From)
	case !s.Settings.Ours() || !declared && (!s.HasGPUs || s.AMD):
		return result.OK.Say("CRI-O is set up, with no nvidia handler")
	case h.Program("nvidia-container-runtime") == "":
		return result.Warning.Because("ToolkitMissing", "the NVIDIA container toolkit is not installed, so CRI-O has no nvidia handler").
			Fix("Install nvidia-container-toolkit, or let the GPU Operator do it and set runtime.owner to operator.")
	case s.Settings.NVIDIA == "available":
		return result.OK.Say("the nvidia handler is there for a RuntimeClass")
	case final.DefaultRuntime != "nvidia":
		return result.Warning.Because("RuntimeOverridden", "%s makes %s the default runtime, not nvidia", final.DefaultFrom, final.DefaultRuntime).
			Fix("Remove default_runtime from that file, or set runtime.nvidia to available.")
	}
	return result.OK.Say("nvidia is CRI-O's default runtime")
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
