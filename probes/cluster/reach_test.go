package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"
	"time"

	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

// serve returns the port of a TLS server on loopback. An empty version is a refusal to tell it.
func serve(t *testing.T, id identity, version string, clockAhead time.Duration) int {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(clockAhead).UTC().Format(http.TimeFormat))
		if version == "" || r.URL.Path != "/version" {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		_, _ = fmt.Fprintf(w, `{"gitVersion": %q}`, version)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{id.Certificate}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}

// closedPort is bound without listening, so it refuses and nobody else can take it.
func closedPort(t *testing.T) int {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	probetest.Must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	probetest.Must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(fd)
	probetest.Must(t, err)
	return address.(*syscall.SockaddrInet4).Port
}

func TestReachNamesTheBrokenLink(t *testing.T) {
	ca, otherCA := issue(t, "cluster", nil), issue(t, "other", nil)
	good := issue(t, "api", &ca)
	elsewhere := issue(t, "api", &ca, func(c *x509.Certificate) { c.IPAddresses = []net.IP{{192, 0, 2, 1}} })
	future := issue(t, "api", &ca, func(c *x509.Certificate) { c.NotBefore = c.NotAfter.AddDate(-1, 0, 0) })
	open, shut, alsoShut := serve(t, good, "v1.34.1", 0), closedPort(t), closedPort(t)
	for name, c := range map[string]struct {
		api, bootstrap int
		want           result.Finding
	}{
		"all well":              {open, open, result.OK.Say("answers on ports %d and %[1]d", open)},
		"version kept secret":   {serve(t, good, "", 0), open, result.OK.Say("answers")},
		"API port closed":       {shut, open, result.Failed.Because(result.Reason{Code: "APIPortClosed"}, "TCP %d: connect: connection refused", shut).Fix("Allow TCP %d from", shut)},
		"bootstrap port closed": {open, shut, result.Failed.Because(result.Reason{Code: "BootstrapPortClosed"}, "TCP %d:", shut).Fix("Allow TCP %d from", shut)},
		"both closed":           {shut, alsoShut, result.Failed.Because(result.Reason{Code: "APIPortClosed"}, "TCP %d and %d:", shut, alsoShut)},
		"wrong CA":              {serve(t, issue(t, "api", &otherCA), "", 0), open, result.Blocked.Because(result.Reason{Code: "WrongCA"}, "CN=cluster").Fix("cluster.ca")},
		"bootstrap's own CA":    {open, serve(t, issue(t, "api", &otherCA), "", 0), result.OK.Say("answers")},
		"wrong host":            {serve(t, elsewhere, "", 0), open, result.Blocked.Because(result.Reason{Code: "WrongEndpoint"}, "192.0.2.1").Fix("cluster.endpoint")},
		"clock behind":          {serve(t, good, "", time.Hour), open, result.Failed.Because(result.Reason{Code: "ClockSkew"}, "differs").Fix("chronyc")},
		"clock ahead":           {serve(t, good, "", -time.Hour), open, result.Failed.Because(result.Reason{Code: "ClockSkew"}, "differs")},
		"certificate too new":   {serve(t, future, "", 0), open, result.Failed.Because(result.Reason{Code: "ClockSkew"}, "from 2119-01-02").Fix("chronyc")},
		"kubelet too new":       {serve(t, good, "v1.33.5", 0), open, result.Blocked.Because(result.Reason{Code: "VersionSkew"}, "1.34.2 cannot join a control plane at v1.33.5").Fix("between 1.30 and 1.33")},
		"kubelet three behind":  {serve(t, good, "v1.37.0", 0), open, result.OK.Say("answers")},
		"kubelet four behind":   {serve(t, good, "v1.38.0", 0), open, result.Blocked.Because(result.Reason{Code: "VersionSkew"}, "v1.38.0").Fix("between 1.35 and 1.38")},
	} {
		t.Run(name, func(t *testing.T) {
			s := Settings{Endpoint: "127.0.0.1", Port: c.api, BootstrapPort: c.bootstrap, CA: b64(ca.certPEM), KubernetesVersion: "1.34.2"}
			probetest.Want(t, Reach(t.Context(), s), c.want)
		})
	}
}

func TestNetworkErrorsAreToldApart(t *testing.T) {
	dial := func(err error) error { return &net.OpError{Op: "dial", Net: "tcp", Err: err} }
	noNet, noHost := dial(os.NewSyscallError("connect", syscall.ENETUNREACH)), dial(os.NewSyscallError("connect", syscall.EHOSTUNREACH))
	noName, dropped := dial(&net.DNSError{Err: "no such host", Name: "api.invalid"}), dial(context.DeadlineExceeded)
	alert := &net.OpError{Op: "remote error", Err: errors.New("tls: internal error")}
	for name, c := range map[string]struct {
		contact
		want result.Finding
	}{
		"no network":             {contact{apiErr: noNet, bootstrapErr: noNet}, result.Failed.Because(result.Reason{Code: "NoRoute"}, "10.0.0.10 from here: connect: network is unreachable").Fix("route table")},
		"no host":                {contact{apiErr: noHost, bootstrapErr: noHost}, result.Failed.Because(result.Reason{Code: "NoRoute"}, "no route to host")},
		"no such name":           {contact{apiErr: noName, bootstrapErr: noName}, result.Failed.Because(result.Reason{Code: "NoRoute"}, "no such host")},
		"one port rejected":      {contact{apiErr: noHost}, result.Failed.Because(result.Reason{Code: "APIPortClosed"}, "TCP 6443:")},
		"both dropped":           {contact{apiErr: dropped, bootstrapErr: dropped}, result.Failed.Because(result.Reason{Code: "APIPortClosed"}, "TCP 6443 and 12250:")},
		"bootstrap dropped":      {contact{bootstrapErr: dropped}, result.Failed.Because(result.Reason{Code: "BootstrapPortClosed"}, "TCP 12250:")},
		"bootstrap speaks TLS":   {contact{bootstrapErr: alert}, result.OK.Say("6443 and 12250")},
		"API alert is not a CA":  {contact{apiErr: alert}, result.Failed.Because(result.Reason{Code: "APIPortClosed"}, "tls: internal error")},
		"clock within the limit": {contact{clockAhead: 5 * time.Minute}, result.OK.Say("answers")},
		"clock past the limit":   {contact{clockAhead: -6 * time.Minute}, result.Failed.Because(result.Reason{Code: "ClockSkew"}, "by 6m0s")},
	} {
		t.Run(name, func(t *testing.T) {
			probetest.Want(t, c.judge(Settings{Endpoint: "10.0.0.10", Port: 6443, BootstrapPort: 12250}, nil), c.want)
		})
	}
}
