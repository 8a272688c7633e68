package rdma

import (
	"context"
	"strconv"
	"strings"
	"time"

	"okenode/probes/trend"
)

// details are what is read of a fabric port that is or has been up.
type details struct {
	infiniBand bool
	gbps       float64
	mtu        int
	addressing
	counts
	authentication
}

// confirmTime covers the moment in which a port authenticates again or is given a new address.
const confirmTime = 25 * time.Second

func (p *Probe) inspect(ctx context.Context, port *port, now time.Duration) {
	h, past := p.Host, p.memory.Ports[port.key()]
	past.Name = port.name
	if port.inPod || !port.up() { // it gets its full time to be set up when it is back
		past.unaddressed, past.unauthorised = trend.Streak{}, trend.Streak{}
	}
	if port.inPod || port.missing { // what a pod does to the link is not ours to count
		past.rebase()
		return
	}
	port.infiniBand = h.Text(port.dir()+"link_layer") == "InfiniBand"
	port.counts = p.count(*port, past, now)
	if !port.up() { // its rate means nothing
		return
	}
	rate, _, _ := strings.Cut(h.Text(port.dir()+"rate"), " ")
	port.gbps, _ = strconv.ParseFloat(rate, 64)
	if port.infiniBand {
		return
	}
	mtu, _ := h.Number("/sys/class/net/" + port.netdev + "/mtu")
	port.mtu, port.addressing, port.authentication = int(mtu), readAddressing(h, *port), p.authentication(ctx, *port)
	port.unaddressedLong = past.unaddressed.See(port.gid < 0, now, confirmTime)
	port.unauthorisedLong = past.unauthorised.See(port.refusal != "", now, confirmTime)
}
