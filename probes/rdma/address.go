package rdma

import (
	"net/netip"
	"strconv"
	"strings"

	"okenode/probes/check"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// usualGID is the index that Oracle's NCCL settings name.
	usualGID = 3
	maxGIDs  = 16
)

type addressing struct {
	hasGIDs bool
	// gid is the index of a routable RoCE v2 entry, which the kernel makes of the port's address, or -1.
	gid int
	// paired is set where each address has a v1 and a v2 entry, which is what puts the first at usualGID.
	paired          bool
	unaddressedLong bool
}

func readAddressing(h *host.Host, p port) addressing {
	routable := func(index int) bool {
		name := strconv.Itoa(index)
		gid, err := netip.ParseAddr(h.Text(p.dir() + "gids/" + name))
		return err == nil && gid.Unmap().IsGlobalUnicast() && h.Text(p.dir()+"gid_attrs/types/"+name) != "IB/RoCE v1"
	}
	if routable(usualGID) {
		return addressing{hasGIDs: true, gid: usualGID}
	}
	a := addressing{hasGIDs: h.Exists(p.dir() + "gids"), gid: -1, paired: h.Text(p.dir()+"gid_attrs/types/0") == "IB/RoCE v1"}
	for index := maxGIDs - 1; index >= 0; index-- {
		if routable(index) {
			a.gid = index
		}
	}
	return a
}

// AddressCheck declares rdma.address.
var AddressCheck = check.Check[*Facts]{
	Name:    "rdma.address",
	Summary: "Every RoCE port has an address, with its GID at the index that jobs expect.",
	Reasons: []result.Reason{ReasonNoAddress, ReasonGIDMoved, ReasonInfiniBand},
	Judge:   Address,
}

// Address is the rdma.address check: each RoCE port has an address, and its GID is where jobs expect it.
func Address(f *Facts) result.Finding {
	return f.each("every port has an address and a RoCE v2 GID", func(p port) result.Finding {
		switch {
		case p.infiniBand:
			return notRoCE
		case !p.hasGIDs:
			return unread("GIDs")
		case p.gid < 0 && f.shape.AuthenticatedPorts == 0: // Oracle asks no address of the GB shapes
			return result.Skipped.Because(result.ReasonNotSupported, "this shape's ports need no address")
		case p.gid < 0 && f.guessed && !p.supplicant && !strings.HasPrefix(p.netdev, "rdma"): // it may be a spare front-end port
			return result.Warning.Because(ReasonNoAddress, "has no address").Fix("If it is not the fabric's, list those that are in rdma.ports.")
		case p.gid < 0 && (f.configuring || !p.unaddressedLong && !f.once):
			return result.Waiting.Because(ReasonNoAddress, "has no address yet")
		case p.gid < 0:
			return result.Failed.Because(ReasonNoAddress, "has no address, and so no RoCE v2 GID").Needs(result.Reboot).Fix(agentRemedy)
		case p.gid != usualGID && p.paired:
			return result.Warning.Because(ReasonGIDMoved, "has its GID at index %d, not %d", p.gid, usualGID).Fix("Jobs that set NCCL_IB_GID_INDEX=3 fail on it; leave that unset, or reboot.")
		}
		return passes
	})
}
