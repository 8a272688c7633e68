package rdma

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"okenode/probes/check"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	supplicantDir = "/var/run/wpa_supplicant/"
	// supplicantTimeout, for each of 16 ports, stays inside the look's deadline.
	supplicantTimeout = time.Second
)

func supplicantUnit(netdev string) string {
	return "/etc/systemd/system/wpa_supplicant-wired@" + netdev + ".service"
}

type authentication struct {
	// supplicant is set where the port has one of its own, running or not.
	supplicant bool
	// refusal is why the port is not authorised; authErr is why that cannot be told.
	refusal          string
	authErr          error
	unauthorisedLong bool
}

// supplicantStatus is all that is kept of a reply, which also names the identity and its session.
type supplicantStatus struct{ State, Port string }

func (p *Probe) authentication(ctx context.Context, port port) (a authentication) {
	h, socket := p.Host, supplicantDir+port.netdev
	a.supplicant = port.netdev != "" && (h.Exists(socket) || h.Exists(supplicantUnit(port.netdev)))
	if !a.supplicant && p.Shape.AuthenticatedPorts <= 0 {
		return a
	} else if h.Partial() || port.netdev == "" {
		a.authErr = errors.New("its supplicant was not asked")
		return a
	}
	status, err := host.Ask(h, "supplicant of "+port.netdev, func(h *host.Host) (supplicantStatus, error) {
		all, err := askSupplicant(ctx, h.Path(socket))
		// The outer error names our socket, which differs each time.
		return supplicantStatus{State: all["Supplicant PAE state"], Port: all["suppPortStatus"]}, cmp.Or(errors.Unwrap(err), err)
	})
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ECONNREFUSED):
		a.refusal = "no wpa_supplicant runs for " + port.netdev
	case errors.Is(err, os.ErrDeadlineExceeded):
		a.refusal = "its wpa_supplicant does not answer"
	case errors.Is(err, os.ErrPermission):
		a.authErr = errors.New("only root can ask its supplicant")
	case err != nil:
		a.authErr = err
	case status.State != "AUTHENTICATED" && status.Port != "Authorized": // it stays authorised while it authenticates again
		a.refusal = fmt.Sprintf("its supplicant is in the state %q", result.Plain(status.State, 30))
	}
	return a
}

var clients atomic.Uint32

func askSupplicant(ctx context.Context, socket string) (map[string]string, error) {
	// The reply needs an address to go to. An abstract one leaves no file behind.
	dialer := net.Dialer{LocalAddr: &net.UnixAddr{Net: "unixgram", Name: fmt.Sprintf("@okenode-%d-%d", os.Getpid(), clients.Add(1))}}
	conn, err := dialer.DialContext(ctx, "unixgram", socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(supplicantTimeout)) // it fails only on a closed socket
	if _, err := conn.Write([]byte("STATUS")); err != nil {
		return nil, err
	}
	reply := make([]byte, 4096)
	n, err := conn.Read(reply)
	return host.Pairs(string(reply[:n])), err
}

// AuthCheck declares rdma.auth.
var AuthCheck = check.Check[*Facts]{
	Name:    "rdma.auth",
	Summary: "Every fabric port has passed 802.1X authentication.",
	Reasons: []result.Reason{ReasonNotAuthenticated, ReasonNo8021X},
	Judge:   Auth,
}

// Auth is the rdma.auth check: each port has passed 802.1X, without which the switch drops its traffic.
func Auth(f *Facts) result.Finding {
	// On some shapes only half of the ports authenticate. Those that are out of sight may be among them.
	lacking := f.shape.AuthenticatedPorts
	for _, p := range f.ports {
		if p.supplicant || p.inPod || !p.up() {
			lacking--
		}
	}
	return f.each("every port has passed 802.1X", func(p port) result.Finding {
		switch {
		case !p.supplicant && lacking <= 0:
			return result.Skipped.Because(ReasonNo8021X, "the ports do not use 802.1X")
		case p.authErr != nil:
			return result.Unknown.Because(result.ReasonCannotProbe, "may not be authenticated: %v", p.authErr)
		case p.refusal == "":
			return passes
		case f.configuring || !p.unauthorisedLong && !f.once:
			return result.Waiting.Because(ReasonNotAuthenticated, "is not authenticated yet")
		}
		return result.Failed.Because(ReasonNotAuthenticated, "is not authenticated: %s", p.refusal).
			Fix("See `journalctl -u 'wpa_supplicant-wired@*'`. If many nodes have it at once, the fault is the fabric's: tell Oracle.")
	})
}
