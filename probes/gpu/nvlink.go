package gpu

import (
	"okenode/probes/instance"
	"okenode/probes/result"
)

func (g seen) linksUp() (n int) {
	for _, up := range g.Links.Value {
		if up {
			n++
		}
	}
	return n
}

// NVLink is the gpu.nvlink check: each GPU has the shape's links, or else as many as the best of its peers.
func NVLink(f *Facts) result.Finding {
	want := f.shape.NVLinks
	if want == instance.NotKnown {
		want = 0 // a PCIe card without a bridge shows every link down
		for _, g := range f.gpus {
			want = max(want, g.linksUp())
		}
	}
	fabric := Fabric(f)
	fabricDown := fabric.Holds() && !fabric.Is(ReasonQueryFailed)
	return f.each("every NVLink is up", func(g seen) result.Finding {
		switch up := g.linksUp(); {
		case want == 0, len(f.all) == 1 && f.expected <= 1: // a lone GPU has nobody to link to
			return result.Skipped.Because(ReasonNoNVLink, "this machine has no NVLink")
		case g.MIG.Value:
			return result.Skipped.Because(ReasonMIGEnabled, "MIG turns NVLink off")
		case !g.Links.Known():
			return unlessSilent(g.Links.Code)
		case up == 0 && fabricDown:
			return result.NotChecked("gpu.fabric")
		case up < want && f.linksTraining:
			return result.Waiting.Because(ReasonNVLinkDown, "has %d of its %d NVLinks up; they may still be training", up, want)
		case up < want:
			return result.Failed.Because(ReasonNVLinkDown, "has %d of its %d NVLinks up", up, want).Needs(result.Reboot).
				Fix("Drain and reboot the node. If a link stays down, ask Oracle to service the host.")
		case g.linkErrors > 0:
			return result.Warning.Because(ReasonNVLinkErrors, "had to recover an NVLink within the last hour").Fix("If this returns, see `nvidia-smi nvlink --errorcounters` and tell Oracle.")
		}
		return result.Finding{State: result.OK}
	})
}
