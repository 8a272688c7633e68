package gpu

import (
	"math"
	"regexp"

	"okenode/probes/gpu/sample"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// grace matches the superchips, whose data takes another path than PCIe.
var grace = regexp.MustCompile(`\bG[BH]\d00\b`)

func wantedWidth(shape instance.Shape, g sample.GPU) int {
	if grace.MatchString(g.Name) {
		return 0
	} else if shape.PCIeWidth != instance.NotKnown {
		return shape.PCIeWidth
	}
	return g.MaxWidth.Value
}

// PCIe is the gpu.pcie check. It leaves the link's generation alone, which falls while a GPU is idle.
func PCIe(f *Facts) result.Finding {
	return f.each("full width, and few replays", func(g seen) result.Finding {
		want := wantedWidth(f.shape, g.GPU)
		// DCGM's limit for a minute and a lane doubles with each generation.
		limit := 0.48 * math.Exp2(float64(max(g.MaxGeneration.Value, 3)-3)) * float64(max(g.Width.Value, 1)) * rateWindow.Minutes()
		switch {
		case grace.MatchString(g.Name):
			return result.Skipped.Because(result.ReasonNotSupported, "this GPU's data does not go over PCIe")
		case g.Width.Known() && g.Width.Value < want && (g.narrow || f.once):
			return result.Failed.Because(ReasonPCIeNarrow, "has %d of its %d PCIe lanes", g.Width.Value, want).Needs(result.Reboot).
				Fix("Drain and reboot the node. If the link stays narrow, ask Oracle to service the host.")
		case g.Width.Known() && g.Width.Value < want:
			return result.Waiting.Because(ReasonPCIeNarrow, "has %d of its %d PCIe lanes; looking again", g.Width.Value, want)
		case float64(g.replays) > limit:
			return result.Warning.Because(ReasonPCIeReplays, "had over %.0f PCIe replays in ten minutes", limit).Fix("If this returns, ask Oracle to reseat the GPU.")
		}
		return unlessSilent(g.Width.Code, g.Replays.Code)
	})
}
