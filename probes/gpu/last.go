package gpu

import (
	"time"

	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/state"
)

// LastSampleFile holds the last sample before a GPU or the driver stopped answering.
var LastSampleFile = state.Of[lastSample](state.LastGPUSample)

type lastSample struct {
	host.Versioned
	Taken  time.Time     `json:"taken"`
	Sample sample.Sample `json:"sample"`
}

// keepLast stores the last good sample once a GPU or the driver stops answering.
// It stores nothing while all is well, since a bundle can then take a sample of its own.
func (p *Probe) keepLast(f *Facts) {
	noneLost := allAnswer(f.bus, f.sample) == nil && len(f.sample.GPUs) >= len(p.last.Sample.GPUs)
	if noneLost {
		p.last = lastSample{Taken: p.Host.Now().UTC().Truncate(time.Second), Sample: f.sample}
		return
	}
	if len(p.last.Sample.GPUs) > 0 {
		LastSampleFile.Enqueue(p.Keep, p.last)
		p.last = lastSample{}
	}
}
