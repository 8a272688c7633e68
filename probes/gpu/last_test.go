package gpu

import (
	"testing"

	"okenode/probes/internal/probetest"
)

func TestTheSampleFromBeforeALossIsKept(t *testing.T) {
	m := healthy(t, lastGPU("rows=3"))
	if m.Look(t.Context()); m.Host.Exists(LastSampleFile.Path) {
		t.Error("a healthy machine stores a sample")
	}
	for _, state := range []string{lastGPU("lost"), "init 999\n"} {
		m.set(state).Look(t.Context())
		kept, err := LastSampleFile.Load(m.Host)
		probetest.Must(t, err)
		if gpus := kept.Sample.GPUs; len(gpus) != 8 || gpus[7].RemappedRows.Value.Used != 3 || kept.Taken.IsZero() {
			t.Errorf("got %+v", kept)
		}
	}
}
