// Package system checks the services and settings of the host.
package system

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"okenode/probes/check"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Interval with the two services' answerTimeout shows a hang within a minute. Watch shows a death at once.
const Interval = 30 * time.Second

const (
	crioSocket    = "/var/run/crio/crio.sock"
	answerTimeout = 10 * time.Second
	maxAnswer     = 64 << 10
	// restartTime covers a restart, and bootTime the wait for the array and for `oke bootstrap`.
	restartTime = 30 * time.Second
	bootTime    = 5 * time.Minute
)

// Runtime looks at kubelet and CRI-O.
type Runtime struct {
	Host *host.Host
	// Once is set for a single look, which cannot wait to see whether something lasts.
	Once bool

	kubelet, crio history
}

// Facts is one look at them.
type Facts struct {
	isNode        bool
	kubelet, crio service
}

type service struct {
	name string
	// answer is nil if it answered.
	answer  error
	unit    host.Unit
	unitErr error
	// fresh is set if the unit has only just become active.
	fresh bool
	// settled is set once the trouble has outlasted a restart and the boot.
	settled bool
	looping bool
}

var errUnwell = errors.New("it answers that it is not well")

// Look asks each service itself, since a hung one still has an active unit.
func (r *Runtime) Look(ctx context.Context) *Facts {
	h := r.Host
	data, err := h.Read(cluster.KubeletConfig)
	if errors.Is(err, os.ErrNotExist) {
		return &Facts{}
	}
	config := struct{ HealthzPort int }{10248}
	_ = json.Unmarshal(data, &config) // one that we cannot read has kubelet's default
	look := func(name, network, address, path string, past *history) service {
		s := service{name: name}
		_, s.answer = host.Ask(h, name+" answers", func(h *host.Host) (bool, error) {
			if network == "unix" {
				address = h.Path(address)
			}
			err := get(ctx, network, address, path)
			return err == nil, err
		})
		if s.answer != nil || h.CanAsk("unit "+name+".service") {
			s.unit, s.unitErr = h.Unit(ctx, name+".service")
			s.fresh = h.Now().Sub(s.unit.ActiveSince).Abs() < restartTime
		}
		now := h.Uptime()
		s.settled = (past.down.See(s.trouble() != "", now, restartTime) || r.Once) && now > bootTime
		s.looping = past.crashLoop(s, now)
		justDiedAgain := s.fresh && s.unit.Restarts >= loopCrashes
		if r.Once && justDiedAgain && now > bootTime { // systemd's count is all that one look has
			s.looping = true
		}
		return s
	}
	return &Facts{
		isNode:  true,
		kubelet: look("kubelet", "tcp", fmt.Sprint("127.0.0.1:", config.HealthzPort), "/healthz", &r.kubelet),
		crio:    look("crio", "unix", crioSocket, "/info", &r.crio),
	}
}

func get(ctx context.Context, network, address, path string) error {
	if strings.HasSuffix(address, ":0") { // kubelet's way to turn its port off
		return syscall.ECONNREFUSED
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n", path); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxAnswer)), nil)
	if err == nil && response.StatusCode >= http.StatusInternalServerError {
		return errUnwell
	}
	return err
}

// trouble trusts the unit where nothing listens, since a flag may have moved the service's port.
func (s service) trouble() string {
	switch {
	case s.answer == nil:
		return ""
	case s.unit.State != "" && s.unit.State != "active":
		return "is " + s.unit.State
	case errors.Is(s.answer, errUnwell):
		return "answers that it is not well"
	case errors.Is(s.answer, host.ErrCaptured), errors.Is(s.answer, os.ErrPermission):
		return ""
	case !errors.Is(s.answer, syscall.ECONNREFUSED) && !errors.Is(s.answer, os.ErrNotExist):
		return "runs and does not answer"
	case s.fresh: // one that keeps crashing is active for a moment each time
		return "has just started and does not listen"
	}
	return ""
}

// KubeletCheck declares runtime.kubelet.
var KubeletCheck = check.Check[*Facts]{
	Name:    "runtime.kubelet",
	Summary: "kubelet runs, answers, and does not keep crashing.",
	Reasons: []result.Reason{
		ReasonServiceDown, ReasonCrashLoop, ReasonServiceRestarted, cluster.ReasonNotJoined,
	},
	Judge: Kubelet,
}

// Kubelet is the runtime.kubelet check.
func Kubelet(f *Facts) result.Finding { return f.judge(f.kubelet) }

// CRIOCheck declares runtime.crio.
var CRIOCheck = check.Check[*Facts]{
	Name:    "runtime.crio",
	Summary: "CRI-O runs, answers, and does not keep crashing.",
	Reasons: []result.Reason{
		ReasonServiceDown, ReasonCrashLoop, ReasonServiceRestarted, cluster.ReasonNotJoined,
	},
	Judge: CRIO,
}

// CRIO is the runtime.crio check.
func CRIO(f *Facts) result.Finding { return f.judge(f.crio) }

func (f *Facts) judge(s service) result.Finding {
	switch trouble := s.trouble(); {
	case !f.isNode:
		return result.Skipped.Because(cluster.ReasonNotJoined, "this machine is not a node")
	case s.looping:
		return result.Failed.Because(ReasonCrashLoop, "%s keeps dying and being restarted", s.name).
			Fix("See `journalctl -u %s`. This ends once it has stayed up for five minutes, or with `systemctl restart %[1]s`.", s.name)
	case trouble != "" && s.settled:
		return result.Failed.Because(ReasonServiceDown, "%s %s", s.name, trouble).Fix("See `journalctl -u %s`. okenode does not restart it.", s.name)
	case trouble != "":
		return result.Waiting.Because(ReasonServiceDown, "%s %s; it may be starting", s.name, trouble)
	case s.fresh && s.unit.Restarts > 0: // in a crash loop it may answer between two deaths
		return result.Waiting.Because(ReasonServiceRestarted, "%s has died, and systemd has just restarted it", s.name)
	case s.answer != nil && s.unit.State == "":
		return result.Unknown.Because(result.ReasonCannotProbe, "cannot tell whether %s runs: %v", s.name, cmp.Or(s.unitErr, s.answer))
	}
	return result.OK.Say("%s runs", s.name)
}
