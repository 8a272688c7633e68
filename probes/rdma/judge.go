package rdma

import "okenode/probes/result"

// Findings about one port that several checks give.
var (
	portOK     = result.Finding{State: result.OK}
	inPod      = result.Skipped.Because(ReasonInPod, "a pod has taken the port")
	noBaseline = result.Skipped.Because(ReasonOneLook, "a single run cannot tell; the daemon follows the counters")
	notRoCE    = result.Skipped.Because(ReasonInfiniBand, "it does not apply to InfiniBand")
)

func unreadable(what string) result.Finding {
	return result.Unknown.Because(result.ReasonCannotProbe, "does not show its %s", what)
}

// withoutPorts is what the checks other than rdma.link say where there are no ports to judge.
func (f *Facts) withoutPorts() result.Finding {
	if f.noFabric.State == result.Skipped {
		return f.noFabric
	}
	return result.NotChecked("rdma.link")
}

// judgePorts judges every port that is up and is the host's. It puts the port's name before judge's message.
func (f *Facts) judgePorts(okMessage string, judge func(port) result.Finding) result.Finding {
	if len(f.ports) == 0 || !f.hasFabric() {
		return f.withoutPorts()
	}
	var findings []result.Finding
	for _, p := range f.ports {
		findings = append(findings, judgePort(p, judge).On(p.name))
	}
	return result.Merge(result.OK.Say("%s", okMessage), findings...)
}

func judgePort(p port, judge func(port) result.Finding) result.Finding {
	if p.inPod {
		return inPod
	}
	if !p.up() {
		return result.NotChecked("rdma.link")
	}
	finding := judge(p)
	if finding.State.Rank() > result.OK.Rank() && !finding.BlockedByOtherCheck() {
		finding.Message = p.name + " " + finding.Message
	}
	return finding
}

// mayStillSettle reports whether a port's problem deserves more time before it counts as a fault.
func (f *Facts) mayStillSettle(confirmed bool) bool {
	if f.configuring {
		return true
	}
	return !confirmed && !f.singleRun
}
