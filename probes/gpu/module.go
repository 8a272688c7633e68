package gpu

import (
	"context"
	"time"

	"okenode/probes/check"
	"okenode/probes/gpu/module"
	"okenode/probes/result"
)

// ModuleCheck is gpu.module.
var ModuleCheck = check.Check[*Facts]{
	Name:      "gpu.module",
	Summary:   "NVIDIA's kernel module is there or can be built, for this kernel and for the next.",
	Reasons:   withSkipReasons(module.Reasons...),
	OnlyWarns: true,
	Judge:     Module,
}

// moduleInterval limits how often the package lists are read: that is slow, and they seldom change.
const moduleInterval = 10 * time.Minute

// cachedModule is the last verdict of gpu.module.
type cachedModule struct {
	finding result.Finding
	loaded  bool
	// at is an uptime.
	at time.Duration
}

func (p *Probe) probeModule(ctx context.Context, f *Facts, now time.Duration) result.Finding {
	loaded := p.Host.Exists("/sys/module/nvidia") || len(f.sample.GPUs) > 0
	fresh := p.module.finding.State != "" && now-p.module.at < moduleInterval
	if !fresh || loaded != p.module.loaded {
		p.module = cachedModule{finding: module.Judge(module.Look(ctx, p.Host, loaded)), loaded: loaded, at: now}
	}
	return p.module.finding
}

// Module judges gpu.module: a driver is there or can be built, for this kernel and for the next.
func Module(f *Facts) result.Finding {
	if f.module.State == "" {
		return f.withoutDriver()
	}
	return f.module
}
