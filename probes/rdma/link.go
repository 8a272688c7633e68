package rdma

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"okenode/probes/check"
	"okenode/probes/result"
)

const (
	nameRemedy = "Set instance.shape (or --shape), or list the fabric ports in rdma.ports."
	portRemedy = "Look at `rdma link` and the kernel log; a port that stays down needs Oracle's service. Without a cluster network, set rdma.ports to []."
)

// LinkCheck declares rdma.link.
var LinkCheck = check.Check[*Facts]{
	Name:    "rdma.link",
	Summary: "Every port of the cluster network is present and active.",
	Reasons: []result.Reason{
		ReasonPortDown, ReasonPortMissing, ReasonFabricStarting, ReasonFabricPortsUnknown, ReasonNoRDMA,
		ReasonNoClusterNetwork, ReasonInPod,
	},
	Judge: Link,
}

// Link is the rdma.link check: every fabric port is there and active.
func Link(f *Facts) result.Finding {
	if f.moot.State != "" {
		return f.moot
	}
	var findings []result.Finding
	up := 0
	for _, p := range f.ports {
		finding := passes
		switch {
		case p.inPod:
			finding = inPod
		case p.missing:
			finding = result.Failed.Because(ReasonPortMissing, "%s is missing", p.title()).Fix(portRemedy)
		case p.state == "":
			finding = result.Unknown.Because(result.ReasonCannotProbe, "cannot read the state of %s", p.name)
		case !p.up():
			finding = result.Failed.Because(ReasonPortDown, "%s is %s/%s", p.title(), word(p.state), word(p.physical)).Fix(portRemedy)
		default:
			up++
		}
		findings = append(findings, finding.On(p.name))
	}
	if short := f.shape.Ports - len(f.ports); f.guessed && short > 0 {
		findings = append(findings, result.Failed.Because(ReasonPortMissing, "the shape has %d more", short).On(f.doubtful...).Fix(portRemedy))
	} else if len(f.doubtful) > 0 && f.shape.Ports <= 0 {
		findings = append(findings, result.Unknown.Because(ReasonFabricPortsUnknown, "whether %s should be up is not known", strings.Join(f.doubtful, ", ")).Fix(nameRemedy))
	}
	finding := result.Merge(result.OK.Say("all %d fabric ports are up", len(f.ports)), findings...)
	switch {
	case finding.State.Rank() > result.OK.Rank():
		finding.Message = fmt.Sprintf("%d of %d fabric ports are up: %s", up, len(f.ports), finding.Message)
	case slices.ContainsFunc(f.ports, func(p port) bool { return p.inPod }):
		finding.Message = fmt.Sprintf("%d fabric ports are up, and pods have taken the other %d", up, len(f.ports)-up)
	case f.guessed && f.shape.Ports <= 0:
		finding.Message += "; the shape is not known, so one that has been missing since boot would not show"
	}
	if finding.State == result.Failed && f.linking {
		finding.State, finding.Reason, finding.Remedy = result.Waiting, "FabricStarting", ""
	}
	return finding
}

// word drops the number from sysfs's "1: DOWN".
func word(sysfs string) string {
	_, after, _ := strings.Cut(sysfs, ": ")
	return cmp.Or(after, sysfs)
}

func (p port) title() string {
	if also := strings.TrimSpace(p.netdev + " " + p.address); also != "" && also != p.name {
		return p.name + " (" + also + ")"
	}
	return p.name
}

// RateCheck declares rdma.rate.
var RateCheck = check.Check[*Facts]{
	Name:    "rdma.rate",
	Summary: "Every fabric port runs at its full speed.",
	Reasons: []result.Reason{ReasonPortSlow},
	Judge:   Rate,
}

// Rate is the rdma.rate check. A port slower than its peers is at fault; if all are slow, our table may be.
func Rate(f *Facts) result.Finding {
	var fastest float64
	for _, p := range f.ports {
		fastest = max(fastest, p.gbps)
	}
	return f.each(fmt.Sprintf("every port runs at %g Gb/s", fastest), func(p port) result.Finding {
		const remedy = "Ask Oracle to look at the cable and the switch port."
		switch {
		case p.gbps == 0:
			return unread("rate")
		case p.gbps < fastest && f.guessed: // it may be a storage port
			return result.Warning.Because(ReasonPortSlow, "runs at %g Gb/s, and its peers at %g", p.gbps, fastest).Fix("If it is not the fabric's, list those that are in rdma.ports.")
		case p.gbps < fastest:
			return result.Failed.Because(ReasonPortSlow, "runs at %g Gb/s, and its peers at %g", p.gbps, fastest).Needs(result.Service).Fix(remedy)
		case p.gbps < float64(f.shape.PortGbps) && p.address != "":
			return result.Warning.Because(ReasonPortSlow, "runs at %g Gb/s, and the shape has %d", p.gbps, f.shape.PortGbps).Fix(remedy)
		}
		return passes
	})
}

// MTUCheck declares rdma.mtu.
var MTUCheck = check.Check[*Facts]{
	Name:      "rdma.mtu",
	Summary:   "Every RoCE port has the shape's MTU, or the one in rdma.mtu.",
	Reasons:   []result.Reason{ReasonWrongMTU, ReasonInfiniBand},
	OnlyWarns: true,
	Judge:     MTU,
}

// MTU is the rdma.mtu check. A smaller one costs bandwidth, and stops nothing.
func MTU(f *Facts) result.Finding {
	want := f.mtu
	for _, p := range f.ports {
		if f.mtu <= 0 {
			want = max(want, p.mtu)
		}
	}
	return f.each(fmt.Sprintf("every port has an MTU of at least %d", want), func(p port) result.Finding {
		switch {
		case p.infiniBand:
			return notRoCE
		case p.mtu == 0:
			return unread("MTU")
		case p.mtu < want && f.configuring && p.gid < 0:
			return result.NotChecked("rdma.address")
		case p.mtu < want:
			return result.Warning.Because(ReasonWrongMTU, "has an MTU of %d, not %d", p.mtu, want).Fix("Oracle Cloud Agent sets it; if yours differs on purpose, set rdma.mtu.")
		}
		return passes
	})
}
