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
	// supplicantTimeout, for each of 16 ports, stays inside the probe's deadline.
	supplicantTimeout = time.Second
)

func supplicantUnit(netdev string) string {
	return "/etc/systemd/system/wpa_supplicant-wired@" + netdev + ".service"
}

type authentication struct {
	// hasSupplicant is set where the port has a wpa_supplicant of its own, running or not.
	hasSupplicant bool
	// authFailure is why the port is not authorised, and authErr why that cannot be told.
	authFailure string
	authErr     error
	// authFailureConfirmed is set once the failure has lasted for confirmTime.
	authFailureConfirmed bool
}

// supplicantStatus is all that is kept of a reply, which also names the identity and its session.
type supplicantStatus struct{ State, Port string }

// authorised stays true while the port authenticates again.
func (s supplicantStatus) authorised() bool {
	return s.State == "AUTHENTICATED" || s.Port == "Authorized"
}

var supplicantQuery = host.Query[supplicantStatus]{ID: "rdma.supplicant", NeedsMachine: true}

func (p *Probe) readAuthentication(ctx context.Context, port port) (a authentication) {
	h, socket := p.Host, supplicantDir+port.netdev
	if port.netdev != "" {
		a.hasSupplicant = h.Exists(socket) || h.Exists(supplicantUnit(port.netdev))
	}
	if !a.hasSupplicant && p.Shape.AuthenticatedPorts <= 0 {
		return a
	}
	if h.FilesOnly() || port.netdev == "" {
		a.authErr = errors.New("its supplicant was not asked")
		return a
	}
	status, err := supplicantQuery.Get(h, port.netdev, func(h *host.Host) (supplicantStatus, error) {
		all, err := askSupplicant(ctx, h.Path(socket))
		status := supplicantStatus{State: all["Supplicant PAE state"], Port: all["suppPortStatus"]}
		// The outer error names our socket, which differs each time.
		return status, cmp.Or(errors.Unwrap(err), err)
	})
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ECONNREFUSED):
		a.authFailure = "no wpa_supplicant runs for " + port.netdev
	case errors.Is(err, os.ErrDeadlineExceeded):
		a.authFailure = "its wpa_supplicant does not answer"
	case errors.Is(err, os.ErrPermission):
		a.authErr = errors.New("only root can ask its supplicant")
	case err != nil:
		a.authErr = err
	case !status.authorised():
		a.authFailure = fmt.Sprintf("its supplicant is in the state %q", result.Plain(status.State, 30))
	}
	return a
}

var clients atomic.Uint32

func askSupplicant(ctx context.Context, socket string) (map[string]string, error) {
	// The reply needs an address to go to. An abstract one leaves no file behind.
	replyTo := fmt.Sprintf("@okenode-%d-%d", os.Getpid(), clients.Add(1))
	dialer := net.Dialer{LocalAddr: &net.UnixAddr{Net: "unixgram", Name: replyTo}}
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
	// On some shapes only half of the ports authenticate. Those that cannot be inspected may be among them.
	missingSupplicants := f.shape.AuthenticatedPorts
	for _, p := range f.ports {
		uninspected := p.inPod || !p.up()
		if p.hasSupplicant || uninspected {
			missingSupplicants--
		}
	}
	return f.judgePorts("every port has passed 802.1X", func(p port) result.Finding {
		switch {
		case !p.hasSupplicant && missingSupplicants <= 0:
			return result.Skipped.Because(ReasonNo8021X, "the ports do not use 802.1X")
		case p.authErr != nil:
			return result.Unknown.Because(result.ReasonCannotProbe, "may not be authenticated: %v", p.authErr)
		case p.authFailure == "":
			return portOK
		case f.mayStillSettle(p.authFailureConfirmed):
			return result.Waiting.Because(ReasonNotAuthenticated, "is not authenticated yet")
		}
		return result.Failed.Because(ReasonNotAuthenticated, "is not authenticated: %s", p.authFailure)
	})
}
