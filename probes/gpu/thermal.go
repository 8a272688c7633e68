package gpu

import (
	"fmt"

	"okenode/probes/gpu/sample"
	"okenode/probes/result"
)

// Reasons for lowered clocks. The others, the power cap among them, only follow the load.
const (
	hardwareSlowdown = 0x8
	softwareThermal  = 0x20
	hardwareThermal  = 0x40
	powerBrake       = 0x80
)

func slowdown(g sample.GPU) string {
	switch events := g.ClockEvents.Value; {
	case events&powerBrake != 0:
		return "the power brake"
	case events&hardwareThermal != 0:
		return "heat"
	case events&hardwareSlowdown != 0:
		return "its hardware"
	}
	return ""
}

// heat goes by the GPU's own limits, of which 0 is none.
func heat(g sample.GPU) string {
	switch core, memory := g.TemperatureLimit.Value, g.MemoryLimit.Value; {
	case core > 0 && g.Temperature.Value > core:
		return fmt.Sprintf("is above its limit of %d C", core)
	case memory > 0 && g.MemoryTemperature.Value > uint64(memory):
		return fmt.Sprintf("has memory above its limit of %d C", memory)
	case g.ClockEvents.Value&softwareThermal != 0:
		return "lowers its clocks to stay cool"
	}
	return ""
}

// Thermal is the gpu.thermal check: no slowdown or heat that lasts.
func Thermal(f *Facts) result.Finding {
	return f.each("no lasting slowdown or heat", func(g seen) result.Finding {
		switch slow, hot := slowdown(g.GPU), heat(g.GPU); {
		case g.slowedBy != "":
			return result.Failed.Because(ReasonSlowdown, "was slowed by %s for over five minutes out of ten", g.slowedBy).Needs(result.Service).Fix(result.ServiceRemedy)
		case slow != "" && f.once:
			return result.Warning.Because(ReasonSlowdown, "is slowed by %s right now", slow).Fix("It is a fault if it lasts five minutes; look again.")
		case !g.ranFree: // or a GPU that is always slow would pass at each start, and at the join
			return result.Waiting.Because(ReasonSlowdown, "has been slowed by %s since the first look; looking again", slow)
		case g.hot || hot != "" && f.once:
			return result.Warning.Because(ReasonHot, "%s", hot).Fix("If the other GPUs stay cool under the same load, ask Oracle to look at the cooling.")
		}
		return unlessSilent(g.ClockEvents.Code, g.Temperature.Code)
	})
}
