package gpu

import (
	"time"

	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/state"
)

// LastSampleFile is the stored lastSample.
var LastSampleFile = state.Of[lastSample](state.LastGPUSample)

type lastSample struct {
	host.Versioned
	Taken  time.Time     `json:"taken"`
	Sample sample.Sample `json:"sample"`
}

// keepLast stores nothing while all is well, since a bundle can then take a sample of its own.
func (p *Probe) keepLast(f *Facts) {
	if whole(f.bus, f.nvml) == nil && len(f.nvml.GPUs) >= len(p.last.Sample.GPUs) {
		p.last = lastSample{host.V1, p.Host.Now().UTC().Truncate(time.Second), f.nvml}
	} else if p.last.Version != 0 {
		LastSampleFile.Enqueue(p.Keep, p.last)
		p.last = lastSample{}
	}
}
