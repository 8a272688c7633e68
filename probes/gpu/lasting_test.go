package gpu

import (
	"testing"
	"time"

	"okenode/probes/instance"
	"okenode/probes/result"
)

func TestASlowdownThatComesAndGoesAddsUpAndOutlastsTheLoad(t *testing.T) {
	for words, cause := range map[string]string{"clock_events=0x8": "its hardware", "clock_events=0x48": "heat", "clock_events=0x88": "power brake"} {
		m, slowed := healthy(t, ""), verdicts{"thermal": failed("Slowdown", cause, result.Service)}
		for _, now := range []string{"", words, words, words, "", words, words} {
			m.set(lastGPU(now)).want(nil)
		}
		m.want(slowed)
		m.set(lastGPU("")).want(slowed)
		m.now += time.Hour
		m.want(nil)
	}
}

func TestHeatCountsOnlyOnceItLasts(t *testing.T) {
	for words, want := range map[string]result.Finding{
		"clock_events=0x20":     warns("Hot", "lowers its clocks", ""),
		"temperature=88":        warns("Hot", "limit of 87 C", ""),
		"memory_temperature=96": warns("Hot", "limit of 95 C", ""),
	} {
		t.Run(words, func(t *testing.T) {
			m := healthy(t, "")
			for range 2 { // two bursts are not one
				m.set(lastGPU("")).want(nil)
				m.set(lastGPU(words))
				for range 5 {
					m.want(nil)
				}
			}
			m.want(verdicts{"thermal": want})
			m.set(lastGPU("")).want(nil)
		})
	}
}

func TestAGPUThatIsSlowFromTheFirstLookNeverPasses(t *testing.T) {
	m := healthy(t, lastGPU("clock_events=0x80"))
	for range 6 {
		m.want(verdicts{"thermal": result.Waiting.Because(result.Reason{Code: "Slowdown"}, "power brake").On(last)})
	}
	m.want(verdicts{"thermal": failed("Slowdown", "power brake", result.Service)})
}

func TestANarrowLinkFailsOnTheThirdLook(t *testing.T) {
	for _, shape := range []string{h100.Name, "BM.GPU.H100T.8"} { // the second has no width in the table
		m := healthy(t, lastGPU("width=8"))
		m.Shape = instance.ShapeNamed(shape)
		waiting := result.Waiting.Because(result.Reason{Code: "PCIeNarrow"}, "8 of its 16").On(last)
		for _, want := range []result.Finding{waiting, waiting, failed("PCIeNarrow", "8 of its 16", result.Reboot)} {
			m.want(verdicts{"pcie": want})
		}
		m.set(lastGPU("")).want(nil)
	}
}

func TestReplaysWarnAboveTheLimitOfTheLink(t *testing.T) {
	m := healthy(t, lastGPU("replays=1000"))
	m.want(nil)
	m.set(lastGPU("replays=1300")).want(nil)
	m.now += rateWindow
	m.set(lastGPU("replays=1600")).want(nil)
	m.set(lastGPU("replays=1610")).want(verdicts{"pcie": warns("PCIeReplays", "over 307", "")})
	m.now += time.Hour
	m.want(nil)
}

func TestASingleLookSaysWhatItSees(t *testing.T) {
	for words, want := range map[string]verdicts{
		"width=8":           {"pcie": failed("PCIeNarrow", "", result.Reboot)},
		"clock_events=0x40": {"thermal": warns("Slowdown", "right now", "")},
		"temperature=88":    {"thermal": warns("Hot", "", "")},
	} {
		m := healthy(t, lastGPU(words))
		m.Keep = nil
		m.want(want)
	}
}
