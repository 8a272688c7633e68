package agent

import (
	"strings"
	"testing"

	"okenode/agent/kube"
	"okenode/probes/gpu/offered"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/work"
)

// withGPUs returns a loop that has just been given its work.
func withGPUs(t *testing.T, configText string) stepped {
	h := fakehost.New(t, nil)
	cfg := configOf(t, h, configText)
	b := newStepped(t, h.Host)
	b.state.takeWork(newWork{Work: Work{Config: cfg, Steps: work.NewSteps()}, gpus: findGPUs(h.Host, cfg)})
	b.publish()
	return b
}

func TestOnlyTheVendorsTaintIsMissedAndOnlyIfItIsWanted(t *testing.T) {
	for text, want := range map[string]string{
		h100Config:                               "ok ",
		h100Config + "gpu: {taint: off}":         " ",
		"instance: {shape: BM.GPU.MI300X.8}":     "warning `kubectl taint node n amd.com/gpu=present:NoSchedule`",
		"instance: {shape: VM.Standard.E5.Flex}": " ",
	} {
		b := withGPUs(t, text)
		b.sight(fine, &kube.SeenNode{Name: "n", TaintKeys: []string{"other", "nvidia.com/gpu"}})
		if res := b.report().Find(taintCheck); !strings.HasPrefix(string(res.State)+" "+res.Remedy, want) {
			t.Errorf("%s: got %+v", text, res)
		}
	}
}

func TestHealthChecksCanTurnGPUOfferedOff(t *testing.T) {
	b := withGPUs(t, h100Config+"health: {checks: {gpu.offered: off}}")
	if got := b.report().Find(offered.Check); got.State != result.Skipped || b.state.gpus.offered != nil {
		t.Errorf("got %+v", got)
	}
}
