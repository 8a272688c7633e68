package cluster

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"okenode/probes/host"
	"okenode/probes/result"
)

// maxMinorLag is how far kubelet may trail the control plane. OKE does not check it.
const maxMinorLag = 3

// contact is what one attempt to reach both ports showed.
type contact struct {
	apiErr, bootstrapErr error
	serverVersion        string
	// clockAhead is our clock minus the API server's.
	clockAhead time.Duration
}

var reachQuery = host.Query[result.Finding]{ID: "cluster.reach", NeedsMachine: true}

// ReachFrom is Reach from the given machine. A copy of its files cannot try, and so finds no fault.
func ReachFrom(ctx context.Context, h *host.Host, s Settings) result.Finding {
	if h.FilesOnly() {
		return result.Finding{State: result.OK}
	}
	// The answer holds only for the settings that it was tried with.
	subject := fmt.Sprintf("%s %d %s %.4x", s.URL(), s.BootstrapPort, s.KubernetesVersion, sha256.Sum256([]byte(s.CA)))
	finding, err := reachQuery.Get(h, subject, func(*host.Host) (result.Finding, error) { return Reach(ctx, s), nil })
	if err != nil {
		return result.Of(err, result.Unknown, result.ReasonCannotPlan)
	}
	return finding
}

// Reach reports whether a bootstrap can work from here and, if not, which link is broken.
// It sends no credential, and never uses a proxy.
func Reach(ctx context.Context, s Settings) result.Finding {
	ctx, cancel := context.WithTimeout(ctx, s.Limits().AnswerTime)
	defer cancel()
	ca, err := ParseCA([]byte(s.CA))
	if err != nil {
		return result.Blocked.Because(ReasonInvalidConfig, "cluster.ca %v", err)
	}
	trust := ca.trust()

	var c contact
	var wg sync.WaitGroup
	wg.Go(func() {
		conn, err := (&tls.Dialer{Config: trust}).DialContext(ctx, "tcp", s.address(s.BootstrapPort))
		c.bootstrapErr = err
		if err == nil {
			_ = conn.Close()
		}
	})
	c.apiErr = c.askVersion(ctx, s.URL(), trust)
	wg.Wait()
	return c.judge(s, ca)
}

func (c *contact) askVersion(ctx context.Context, server string, trust *tls.Config) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server+"/version", nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		c.clockAhead = time.Since(date)
	}
	// A cluster that refuses anonymous requests keeps its version to itself.
	var info struct{ GitVersion string }
	_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&info)
	c.serverVersion = info.GitVersion
	return nil
}

// closed reports whether an attempt failed before the other side spoke TLS.
func closed(err error) bool {
	if err == nil {
		return false
	}
	op, isNetError := errors.AsType[*net.OpError](err)
	isAlert := isNetError && op.Op == "remote error"
	return !distrusted(err) && !isAlert
}

func distrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// judge reports the first link that is broken.
func (c contact) judge(s Settings, ca CA) result.Finding {
	if c.apiErr != nil {
		return c.judgeAPIError(s, ca)
	}
	if closed(c.bootstrapErr) {
		return portClosed(ReasonBootstrapPortClosed, s.Endpoint, c.bootstrapErr, s.BootstrapPort)
	}
	if skew, limit := c.clockAhead.Abs(), s.Limits().ClockSkew; skew > limit {
		return result.Failed.Because(ReasonClockSkew,
			"this machine's clock differs from the API server's by %v; the limit is %v",
			roundSkew(skew), limit)
	}
	oldest, newest := Minors(c.serverVersion)
	ours := Minor(s.KubernetesVersion)
	supported := oldest <= ours && ours <= newest
	if newest != 0 && !supported {
		return result.Blocked.Because(ReasonVersionSkew,
			"kubelet %s cannot join a control plane at %s", s.KubernetesVersion, c.serverVersion).
			Fix("Set cluster.kubernetesVersion between 1.%d and 1.%d"+ThenApply, oldest, newest)
	}
	return result.OK.Say("the cluster answers on ports %d and %d", s.Port, s.BootstrapPort)
}

func (c contact) judgeAPIError(s Settings, ca CA) result.Finding {
	_, unresolved := errors.AsType[*net.DNSError](c.apiErr)
	apiUnrouted := errors.Is(c.apiErr, syscall.ENETUNREACH) || errors.Is(c.apiErr, syscall.EHOSTUNREACH)
	unrouted := apiUnrouted && closed(c.bootstrapErr) // a firewall that rejects one port gives the same errors
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](c.apiErr)
	wrongHost, isWrongHost := errors.AsType[x509.HostnameError](c.apiErr)
	switch {
	case unresolved || unrouted:
		return result.Failed.Because(ReasonNoRoute, "there is no way to %s from here: %v", s.Endpoint, cause(c.apiErr))
	case closed(c.apiErr) && closed(c.bootstrapErr):
		return portClosed(ReasonAPIPortClosed, s.Endpoint, c.apiErr, s.Port, s.BootstrapPort)
	case !distrusted(c.apiErr): // a TLS alert may be temporary, and says nothing of the CA
		return portClosed(ReasonAPIPortClosed, s.Endpoint, c.apiErr, s.Port)
	case isInvalid && invalid.Reason == x509.Expired:
		return result.Failed.Because(ReasonClockSkew,
			"by this machine's clock (%s) the API server's certificate is not valid: it holds from %s to %s",
			time.Now().UTC().Format(time.DateOnly),
			invalid.Cert.NotBefore.Format(time.DateTime), invalid.Cert.NotAfter.Format(time.DateTime)).
			Fix("%s If it is right, the cluster's certificate has expired.", ReasonClockSkew.Remedy)
	case isWrongHost:
		return result.Blocked.Because(ReasonWrongEndpoint,
			"the server at %s is not known by that address: %v", s.Endpoint, wrongHost)
	}
	return result.Blocked.Because(ReasonWrongCA,
		"the API server at %s is not signed by cluster.ca (%s): %v", s.Endpoint, ca, c.apiErr)
}

// roundSkew is coarse, so that the message stays the same from one try to the next.
func roundSkew(skew time.Duration) time.Duration {
	if skew < 5*time.Minute {
		return skew.Round(5 * time.Second)
	}
	return skew.Round(time.Minute)
}

// Minors returns the range of kubelets that a control plane takes. The newest is 0 if its version is not known.
func Minors(serverVersion string) (oldest, newest int) {
	return Minor(serverVersion) - maxMinorLag, Minor(serverVersion)
}

func portClosed(reason result.Reason, host string, err error, ports ...int) result.Finding {
	var names []string
	for _, port := range ports {
		names = append(names, strconv.Itoa(port))
	}
	which := strings.Join(names, " and ")
	return result.Failed.Because(reason, "%s does not answer on TCP %s: %v", host, which, cause(err)).
		Fix("Allow TCP %s from this node to the cluster's endpoint, in the security lists "+
			"or network security groups of both, and check the route between them.", which)
}

// cause drops the addresses from a network error, whose local port differs on every try.
func cause(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
