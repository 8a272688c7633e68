// Package gpu checks the GPUs through sysfs and the NVML child. This file gathers the facts.
package gpu

import (
	"cmp"
	"context"
	"slices"
	"time"

	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/probes/state"
	"okenode/probes/trend"
)

// Settings is the gpu part of the config.
type Settings struct {
	// Expected overrides the shape's count.
	Expected *int `yaml:"expected,omitempty"`
	// BootWindow is how long after boot a missing driver or an untrained link is no fault.
	BootWindow time.Duration `yaml:"bootWindow,omitempty" default:"30m"`
	Timeout    time.Duration `yaml:"timeout,omitempty" default:"30s"`
	// Labels and Taint are what the node registers with.
	Labels string          `yaml:"labels,omitempty" default:"on" oneof:"on off"`
	Taint  string          `yaml:"taint,omitempty" default:"on" oneof:"on off"`
	MIG    layout.Settings `yaml:"mig,omitempty"`
}

const (
	// failureLimit is the number of failed samples in a row that turns not knowing into a fault.
	failureLimit = 3
	// settleTime is how long links and the fabric get after a driver has come late or a pause has ended.
	settleTime = 10 * time.Minute
	// sustained, within rateWindow, tells a slowdown or heat that is a fault from one that follows a burst of load.
	sustained = 5 * time.Minute
)

// Probe looks at the GPUs, and remembers what one look cannot tell.
type Probe struct {
	Host     *host.Host
	Shape    instance.Shape
	Settings Settings
	Keep     state.Queue
	// Program is the NVML child; the installed one if empty.
	Program string

	nvml         NVML
	failures     int
	driverAbsent trend.Streak
	known        *identities
	last         lastSample
	trends       map[string]*trends
	foreign      map[string]bool
	// settleUntil is an uptime. linksUp and fabricUp end that wait early.
	settleUntil       time.Duration
	linksUp, fabricUp bool
	// changed is the uptime at which the last MIG change ended.
	changed time.Duration
	module  struct {
		finding result.Finding
		loaded  bool
		at      time.Duration
	}
}

type trends struct {
	narrow, hot, silent, halfCut trend.Streak
	replays, linkErrors          trend.Counter
	// slowTime counts the time spent slowed, so that a slowdown that comes and goes adds up.
	slowTime        trend.Counter
	slowFor, looked time.Duration
	slowedBy        string
	ranFree         bool
}

// Facts is one look at the GPUs.
type Facts struct {
	shape     instance.Shape
	expected  int
	addresses []string // where the GPUs should be, if that is known
	bus       []Device
	// blind is why nothing was looked at.
	blind error

	nvml               sample.Sample
	nvmlErr            error
	persistent         bool
	versions           versions
	manager            manager
	module             result.Finding
	runtime            runtime
	booting, driverDue bool
	// These last until what they wait for has been seen once.
	linksTraining, fabricStarting bool
	// once is set in a single look, which cannot wait to see whether something lasts.
	once bool

	// gpus are those that answer; all adds the lost and the missing.
	gpus []seen
	all  []result.Device
}

// seen is a GPU's sample, with what the earlier ones add.
type seen struct {
	sample.GPU
	// These have lasted.
	narrow, hot, silent, halfCut bool
	// slowedBy is set for an hour after a sustained slowdown, which the cordon itself would end by emptying the node.
	slowedBy string
	// ranFree is set once it has been seen without a slowdown.
	ranFree bool
	// These are the highest recent rises within rateWindow.
	replays, linkErrors uint64
}

const rateWindow = 10 * time.Minute

// Look gathers the facts.
func (p *Probe) Look(ctx context.Context) *Facts {
	h, now := p.Host, p.Host.Uptime()
	if p.trends == nil {
		p.trends, p.foreign = map[string]*trends{}, map[string]bool{}
	}
	f := &Facts{shape: p.Shape, expected: p.Shape.GPUs, addresses: p.Shape.GPUAddresses, booting: now < p.Settings.BootWindow, once: p.Keep == nil}
	if n := p.Settings.Expected; n != nil && *n != f.expected {
		f.expected, f.addresses = *n, nil
	}
	// A GPU that is being reset reads as lost, so a pause covers the bus too.
	if f.blind = Paused(h); f.blind == nil {
		f.bus, f.blind = onBus(h, p.foreign)
	} else {
		p.trends = nil // what rose or held across the gap says nothing
	}
	// A whole change may lie between two looks.
	if change := ChangePauseFile.LoadOrZero(h); change.Uptime > p.changed && change.Uptime <= now {
		p.changed, p.trends = change.Uptime, map[string]*trends{}
		p.settleUntil, p.linksUp, p.fabricUp = change.Uptime+settleTime, false, false
	}
	if f.nvidia() {
		p.nvml.Host, p.nvml.Program = h, cmp.Or(p.Program, p.nvml.Program)
		f.nvml, f.nvmlErr = p.nvml.ask(ctx, p.Settings.Timeout, sample.Request{}, Paused)
		p.keepLast(f)
		f.runtime = lookAtRuntime(h)
		p.lookAtModule(ctx, f, now)
	}
	answered := f.blind == nil && f.nvmlErr == nil
	if p.failures++; answered && (f.nvml.Code == sample.Success || NoDriver(f.nvml)) || h.FilesOnly() || f.blind != nil {
		p.failures = 0
	}
	f.persistent = p.failures >= failureLimit
	// The GPU Operator brings a driver long after a join by hand, and takes it away to upgrade it.
	absent := answered && NoDriver(f.nvml)
	f.driverDue = !f.once && !p.driverAbsent.See(absent, now, p.Settings.BootWindow) || f.booting
	if f.nvml.Code == sample.VersionMismatch {
		f.versions = driverVersions(ctx, h)
	}
	if len(f.bus) == 0 && f.expected == instance.NotKnown && !p.Shape.HasGPUs() {
		f.expected = 0
	}
	for _, g := range f.nvml.GPUs {
		if g.Address != "" && g.Code != sample.GPUIsLost {
			f.gpus = append(f.gpus, p.follow(g, f, now))
		}
	}
	p.identify(f)

	if len(f.gpus) == 0 {
		p.settleUntil, p.linksUp, p.fabricUp = now+settleTime, false, false
		return f
	}
	f.manager = lookAtManager(ctx, h, f)
	// Links that are skipped may be ones that have not begun to train.
	fabricUp := Fabric(f).State.Passes()
	p.linksUp, p.fabricUp = p.linksUp || fabricUp && NVLink(f).State == result.OK, p.fabricUp || fabricUp
	settling := f.booting || now < p.settleUntil
	f.linksTraining, f.fabricStarting = settling && !p.linksUp, settling && !p.fabricUp
	return f
}

func (f *Facts) nvidia() bool {
	return slices.ContainsFunc(f.bus, func(d Device) bool { return d.NVIDIA })
}

func (p *Probe) follow(g sample.GPU, f *Facts, now time.Duration) seen {
	t := cmp.Or(p.trends[g.Address], &trends{})
	p.trends[g.Address] = t
	if g.Replays.Known() {
		t.replays.See(uint64(g.Replays.Value), now)
	}
	if g.LinkErrors.Known() {
		t.linkErrors.See(g.LinkErrors.Value, now)
	}
	if cause := slowdown(g); cause == "" {
		t.ranFree = true
	} else if t.slowTime.Last != nil {
		t.slowFor, t.slowedBy = t.slowFor+min(now-t.looked, 90*time.Second), cause
	}
	t.slowTime.See(uint64(t.slowFor), now)
	slowedBy := ""
	if t.looked = now; t.slowTime.Peak(rateWindow) > uint64(sustained) {
		slowedBy = t.slowedBy
	}
	return seen{
		GPU:      g,
		ranFree:  t.ranFree,
		narrow:   t.narrow.See(g.Width.Known() && g.Width.Value < wantedWidth(f.shape, g), now, 0),
		slowedBy: slowedBy,
		silent:   t.silent.See(g.Unanswered > 0, now, 2*time.Minute),
		halfCut:  t.halfCut.See(halfCut(g).State != "", now, migGrace) || f.once,
		hot:      t.hot.See(heat(g) != "", now, sustained),
		replays:  t.replays.Peak(rateWindow), linkErrors: t.linkErrors.Peak(rateWindow),
	}
}

// Inventory returns the GPUs, the dead ones too, and their measurements.
func (f *Facts) Inventory() ([]result.Device, []result.Reading) {
	var readings []result.Reading
	for _, g := range f.gpus {
		add := func(name string, code sample.Code, value float64) {
			if code == sample.Success {
				readings = append(readings, result.Reading{Name: name, Device: g.Address, Value: value})
			}
		}
		add("gpu_temperature_celsius", g.Temperature.Code, float64(g.Temperature.Value))
		add("gpu_memory_temperature_celsius", g.MemoryTemperature.Code, float64(g.MemoryTemperature.Value))
		add("gpu_uncorrected_ecc_errors_total", g.Uncorrected.Code, float64(g.Uncorrected.Value))
		add("gpu_remapped_rows", g.Rows.Code, float64(g.Rows.Value.Used))
		add("gpu_nvlinks_up", g.Links.Code, float64(g.linksUp()))
		add("gpu_nvlink_recoveries_total", g.LinkErrors.Code, float64(g.LinkErrors.Value))
		add("gpu_pcie_lanes", g.Width.Code, float64(g.Width.Value))
		add("gpu_pcie_replays_total", g.Replays.Code, float64(g.Replays.Value))
	}
	return f.all, readings
}

// notAsked is the finding of a check that has nothing to judge, for a cause that gpu.driver tells.
func (f *Facts) notAsked() result.Finding {
	if driver := Driver(f); driver.State == result.Skipped || driver.BlockedByOtherCheck() {
		return driver
	}
	return result.NotChecked("gpu.driver")
}

// each judges every GPU that answers, unless one cause keeps them all from being judged.
func (f *Facts) each(fine string, judge func(seen) result.Finding) result.Finding {
	if Driver(f).State != result.OK {
		return f.notAsked()
	}
	var findings []result.Finding
	for _, d := range f.all {
		finding := result.NotChecked("gpu.count")
		if i := slices.IndexFunc(f.gpus, func(g seen) bool { return g.Address == d.ID }); i >= 0 {
			if finding = judge(f.gpus[i]); finding.State.Rank() > result.OK.Rank() && !finding.BlockedByOtherCheck() {
				finding.Message = "GPU " + d.ID + " " + finding.Message
			}
			if finding.Is(ReasonQueryFailed) && f.gpus[i].silent {
				finding.State, finding.Action, finding.Remedy = result.Failed, result.Reboot, result.RebootRemedy
			}
		}
		findings = append(findings, finding.On(d.ID))
	}
	return result.Merge(result.OK.Say("%s", fine), findings...)
}

// unlessSilent is the verdict on a GPU in which nothing bad was seen: ok only if the queries were answered.
func unlessSilent(codes ...sample.Code) result.Finding {
	finding := result.Skipped.Because(result.ReasonNotSupported, "this GPU or driver does not report it")
	for _, code := range codes {
		if code == sample.Success {
			finding = result.Finding{State: result.OK}
		} else if graveCodes[code].State.Bad() {
			return result.NotChecked("gpu.recovery")
		} else if !code.Inapplicable() {
			return result.Unknown.Because(ReasonQueryFailed, "does not say: NVML fails with code %d", code)
		}
	}
	return finding
}
